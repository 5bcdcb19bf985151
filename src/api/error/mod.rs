//! The crate's one error type.

mod details;

use std::fmt;
use std::path::PathBuf;

#[cfg(feature = "compiler")]
use crate::compiler::CompileError;
use crate::device::{Arbitration, DeviceError};
use crate::exec::{Cause, Failure, Fault};
pub use details::{BundleError, ForeignObject, ImageError, ProfileError, RectError};

/// The result of most calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Anything that can go wrong. The message of each says all that is known.
///
/// `Debug` prints the variant and then the message, so that it reads well from `unwrap` and `main`.
///
/// For a failure that spread from another command, [`source`](std::error::Error::source) is that
/// command's error. A variant such as `Device` or `Fault` stands for the value that it holds and
/// has the same message, so that value is not also its source.
///
/// ```
/// let error = cruller::Context::open("abacus").unwrap_err();
/// assert!(matches!(error, cruller::Error::UnknownDevice { .. }));
/// assert!(error.to_string().starts_with("there is no device called `abacus`"));
/// assert_eq!(format!("{error:?}"), format!("UnknownDevice: {error}"));
/// ```
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// No device has this name.
    UnknownDevice {
        /// The name that was given.
        name: String,
        /// The names that exist.
        known: Vec<&'static str>,
    },
    /// A device is unusable, is out of memory or has failed.
    Device(DeviceError),
    /// A source file or a profile could not be read.
    File {
        /// The file.
        path: PathBuf,
        /// Why not.
        reason: String,
    },
    /// A program could not be compiled.
    #[cfg(feature = "compiler")]
    Compile(CompileError),
    /// A bundle is damaged, is not one, or has no code for the device.
    Bundle(BundleError),
    /// A profile is damaged, is not one, or does not suit the source.
    Profile(ProfileError),
    /// The program has no kernel of this name.
    UnknownKernel {
        /// The name that was given.
        name: String,
        /// The names that exist.
        known: Vec<String>,
    },
    /// A kernel's Rust signature does not match its source.
    Signature {
        /// The signature in the source.
        declared: String,
        /// The signature that was asked for.
        requested: String,
        /// The first difference.
        reason: String,
    },
    /// An argument is missing or does not suit its parameter.
    Argument {
        /// The kernel's name.
        kernel: String,
        /// The parameter's name, or the name or position that matched none.
        name: String,
        /// What is wrong.
        reason: String,
    },
    /// A kernel cannot run on this grid.
    Grid {
        /// The kernel's name.
        kernel: String,
        /// What is wrong.
        reason: String,
    },
    /// A launch needs more local memory than a work-group has.
    LocalMemory {
        /// The kernel's name.
        kernel: String,
        /// Its own arrays and its local arguments together.
        bytes: u64,
        /// The device's limit.
        limit: u32,
    },
    /// An allocation is larger than the device allows.
    TooLarge {
        /// The size that was asked for.
        bytes: u128,
        /// The device's limit.
        limit: u64,
    },
    /// A view does not lie within the elements that it was taken from.
    Range {
        /// The first element asked for.
        start: usize,
        /// The end of the range asked for.
        end: usize,
        /// How many elements there are.
        len: usize,
    },
    /// A [`Rect`](crate::Rect) does not suit its memory, or the other side of a copy.
    Rect(RectError),
    /// An [`Image`](crate::Image) is not a valid one, or does not suit its memory.
    Image(ImageError),
    /// An [`SvmPtr`](crate::SvmPtr) does not point to elements of the arena that was to follow it.
    Pointer {
        /// The address that it holds.
        address: u64,
        /// What is wrong.
        reason: &'static str,
    },
    /// An [`Arena`](crate::Arena) has no room.
    ArenaFull {
        /// The size that was asked for.
        bytes: usize,
        /// The room that is left.
        left: usize,
    },
    /// The two sides of a copy differ in length.
    Length {
        /// The length of the source.
        from: usize,
        /// The length of the destination.
        to: usize,
    },
    /// A replay was not lent some memory that its recording uses.
    NotLent {
        /// The first step that uses the buffer, counted from 1.
        step: usize,
        /// The bytes that are missing, counted from the buffer's start.
        bytes: std::ops::Range<usize>,
        /// Whether a step writes them.
        mutably: bool,
    },
    /// Memory or a kernel was given to another context's queue.
    WrongContext(ForeignObject),
    /// The device lacks a thread arbitration policy.
    Arbitration {
        /// The device's name.
        device: &'static str,
        /// The policy that was asked for.
        policy: Arbitration,
    },
    /// A kernel made a bad access, or broke another rule that is checked.
    Fault(Box<Fault>),
    /// The command was cancelled.
    Cancelled,
    /// The command was stopped at its deadline.
    DeadlineExceeded,
    /// The command did not run, as it would have read what a failed command should have written.
    Poisoned(Box<Error>),
    /// The command did not run, as an event that it named failed.
    DependencyFailed(Box<Error>),
}

impl Error {
    /// The failure that started it all: this one, unless it spread from another command.
    pub fn root(&self) -> &Self {
        match self {
            Self::Poisoned(root) | Self::DependencyFailed(root) => root,
            _ => self,
        }
    }

    /// The kernel fault at the root, if that is what it is.
    pub fn fault(&self) -> Option<&Fault> {
        match self.root() {
            Self::Fault(fault) => Some(fault),
            _ => None,
        }
    }

    /// Hands a command's failure to the user, which means that it will not be logged.
    pub(super) fn observe(failure: Failure) -> Self {
        let root = match failure.incident().observe() {
            Cause::Fault(fault) => Self::Fault(fault),
            Cause::Cancelled => Self::Cancelled,
            Cause::Deadline => Self::DeadlineExceeded,
            Cause::Device(error) => Self::Device(error),
        };
        match failure {
            Failure::Own(_) => root,
            Failure::Poisoned(_) => Self::Poisoned(Box::new(root)),
            Failure::Dependency(_) => Self::DependencyFailed(Box::new(root)),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownDevice { name, known } => {
                write!(f, "there is no device called `{name}`; this build has {}", known.join(", "))
            }
            Self::Device(error) => error.fmt(f),
            Self::File { path, reason } => write!(f, "could not read {}: {reason}", path.display()),
            #[cfg(feature = "compiler")]
            Self::Compile(error) => error.fmt(f),
            Self::Bundle(error) => write!(f, "cannot use this bundle: {error}"),
            Self::Profile(error) => write!(f, "cannot use this profile: {error}"),
            Self::UnknownKernel { name, known } => {
                let known = known.join(", ");
                write!(f, "there is no kernel called `{name}`; the program has [{known}]")
            }
            Self::Signature { declared, requested, reason } => write!(
                f,
                "signatures do not match: {reason}\n  source: {declared}\n  Rust:   {requested}"
            ),
            Self::Argument { kernel, name, reason } => {
                write!(f, "kernel `{kernel}`, argument `{name}`: {reason}")
            }
            Self::Grid { kernel, reason } => {
                write!(f, "kernel `{kernel}` cannot run on this grid: {reason}")
            }
            Self::LocalMemory { kernel, bytes, limit } => write!(
                f,
                "kernel `{kernel}` needs {bytes} bytes of local memory, but the device has {limit}"
            ),
            Self::TooLarge { bytes, limit } => {
                write!(f, "cannot allocate {bytes} bytes: the device's limit is {limit}")
            }
            Self::Range { start, end, len } => {
                write!(f, "the range {start}..{end} does not lie within {len} elements")
            }
            Self::Rect(error) => write!(f, "bad rectangle: {error}"),
            Self::Image(error) => write!(f, "bad image: {error}"),
            Self::Pointer { address, reason } => write!(f, "bad pointer {address:#x}: {reason}"),
            Self::ArenaFull { bytes, left } => {
                write!(f, "the arena is full: {bytes} bytes are needed, and {left} are left")
            }
            Self::Length { from, to } => write!(f, "cannot copy {from} elements over {to}"),
            Self::NotLent { step, bytes, mutably } => write!(
                f,
                "the replay must be lent{} bytes {bytes:?} of the buffer that step {step} is the \
                 first to use",
                if *mutably { ", mutably," } else { "" }
            ),
            Self::WrongContext(object) => write!(f, "{object} belongs to another context"),
            Self::Arbitration { device, policy } => write!(
                f,
                "device `{device}` does not support the thread arbitration policy \"{policy}\""
            ),
            Self::Fault(fault) => fault.fmt(f),
            Self::Cancelled => f.write_str("the command was cancelled"),
            Self::DeadlineExceeded => f.write_str("the command passed its deadline"),
            Self::Poisoned(root) => write!(f, "the data is poisoned by an earlier failure: {root}"),
            Self::DependencyFailed(root) => {
                write!(f, "a command that this one waited for failed: {root}")
            }
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        macro_rules! name_among {
            ($($(#[$attribute:meta])* $variant:ident)*) => {
                match self { $($(#[$attribute])* Self::$variant { .. } => stringify!($variant),)* }
            };
        }
        let variant = name_among! {
            UnknownDevice Device File #[cfg(feature = "compiler")] Compile Bundle UnknownKernel
            Signature Argument Grid LocalMemory TooLarge Range Rect Image Pointer ArenaFull Length
            NotLent WrongContext Arbitration Fault Cancelled DeadlineExceeded Poisoned
            DependencyFailed Profile
        };
        write!(f, "{variant}: {self}")
    }
}

// Not derived: `thiserror` would give the `Box` as the source, which does not downcast to `Error`.
impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Poisoned(root) | Self::DependencyFailed(root) => Some(&**root),
            _ => None,
        }
    }
}

impl From<DeviceError> for Error {
    fn from(error: DeviceError) -> Self {
        Self::Device(error)
    }
}

#[cfg(feature = "compiler")]
impl From<CompileError> for Error {
    fn from(error: CompileError) -> Self {
        Self::Compile(error)
    }
}
