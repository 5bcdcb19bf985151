//! The crate's one error type.

use std::path::PathBuf;

#[cfg(feature = "compiler")]
use crate::compiler::CompileError;
use crate::device::{Arbitration, DeviceError};
use crate::exec::{Cause, Failure, Fault};

/// The result of most calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Anything that can go wrong. The message of each says all that is known.
///
/// `Debug` prints the message too, so that it reads well from `unwrap` and from `main`.
///
/// ```
/// let error = cruller::Context::open("abacus").unwrap_err();
/// assert!(matches!(error, cruller::Error::UnknownDevice { .. }));
/// assert!(error.to_string().starts_with("there is no device called `abacus`"));
/// ```
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No device has this name.
    #[error("there is no device called `{name}`; this build has {}", known.join(", "))]
    UnknownDevice {
        /// The name that was given.
        name: String,
        /// The names that exist.
        known: Vec<&'static str>,
    },
    /// A device is unusable, is out of memory or has failed.
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// A source file could not be read.
    #[error("could not read {}: {reason}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// Why not.
        reason: String,
    },
    /// A program could not be compiled.
    #[cfg(feature = "compiler")]
    #[error(transparent)]
    Compile(#[from] CompileError),
    /// A bundle is damaged, is not one, or has no code for the device.
    #[error("cannot use this bundle: {0}")]
    Bundle(String),
    /// The program has no kernel of this name.
    #[error("there is no kernel called `{name}`; the program has [{}]", known.join(", "))]
    UnknownKernel {
        /// The name that was given.
        name: String,
        /// The names that exist.
        known: Vec<String>,
    },
    /// A kernel's Rust signature does not match its source.
    #[error("signatures do not match: {reason}\n  source: {declared}\n  Rust:   {requested}")]
    Signature {
        /// The signature in the source.
        declared: String,
        /// The signature that was asked for.
        requested: String,
        /// The first difference.
        reason: String,
    },
    /// An argument is missing or does not suit its parameter.
    #[error("kernel `{kernel}`, argument `{name}`: {reason}")]
    Argument {
        /// The kernel's name.
        kernel: String,
        /// The parameter's name, or the name or position that matched none.
        name: String,
        /// What is wrong.
        reason: String,
    },
    /// A kernel cannot run on this grid.
    #[error("kernel `{kernel}` cannot run on this grid: {reason}")]
    Grid {
        /// The kernel's name.
        kernel: String,
        /// What is wrong.
        reason: String,
    },
    /// A launch needs more local memory than a work-group has.
    #[error("kernel `{kernel}` needs {bytes} bytes of local memory, but the device has {limit}")]
    LocalMemory {
        /// The kernel's name.
        kernel: String,
        /// Its own arrays and its local arguments together.
        bytes: u64,
        /// The device's limit.
        limit: u32,
    },
    /// An allocation is larger than the device allows.
    #[error("cannot allocate {bytes} bytes: the device's limit is {limit}")]
    TooLarge {
        /// The size that was asked for.
        bytes: u128,
        /// The device's limit.
        limit: u64,
    },
    /// A view does not lie within the elements that it was taken from.
    #[error("the range {start}..{end} does not lie within {len} elements")]
    Range {
        /// The first element asked for.
        start: usize,
        /// The end of the range asked for.
        end: usize,
        /// How many elements there are.
        len: usize,
    },
    /// A [`Rect`](crate::Rect) does not suit its memory, or the other side of a copy.
    #[error("bad rectangle: {0}")]
    Rect(String),
    /// An [`Image`](crate::Image) is not a valid one, or does not suit its memory.
    #[error("bad image: {0}")]
    Image(String),
    /// An [`SvmPtr`](crate::SvmPtr) does not point to elements of the arena that was to follow it.
    #[error("bad pointer {address:#x}: {reason}")]
    Pointer {
        /// The address that it holds.
        address: u64,
        /// What is wrong.
        reason: &'static str,
    },
    /// An [`Arena`](crate::Arena) has no room.
    #[error("the arena is full: {bytes} bytes are needed, and {left} are left")]
    ArenaFull {
        /// The size that was asked for.
        bytes: usize,
        /// The room that is left.
        left: usize,
    },
    /// The two sides of a copy differ in length.
    #[error("cannot copy {from} elements over {to}")]
    Length {
        /// The length of the source.
        from: usize,
        /// The length of the destination.
        to: usize,
    },
    /// A replay was not lent some memory that its recording uses.
    #[error(
        "the replay must be lent{} bytes {bytes:?} of the buffer that step {step} is the first to use",
        if *.mutably { ", mutably," } else { "" }
    )]
    NotLent {
        /// The first step that uses the buffer, counted from 1.
        step: usize,
        /// The bytes that are missing, counted from the buffer's start.
        bytes: std::ops::Range<usize>,
        /// Whether a step writes them.
        mutably: bool,
    },
    /// Memory or a kernel was given to another context's queue.
    #[error("{0} belongs to another context")]
    WrongContext(String),
    /// The device lacks a thread arbitration policy.
    #[error("device `{device}` does not support the thread arbitration policy \"{policy}\"")]
    Arbitration {
        /// The device's name.
        device: &'static str,
        /// The policy that was asked for.
        policy: Arbitration,
    },
    /// A kernel made a bad access, or broke another rule that is checked.
    #[error(transparent)]
    Fault(Box<Fault>),
    /// The command was cancelled.
    #[error("the command was cancelled")]
    Cancelled,
    /// The command was stopped at its deadline.
    #[error("the command passed its deadline")]
    DeadlineExceeded,
    /// The command did not run, as it would have read what a failed command should have written.
    #[error("the data is poisoned by an earlier failure: {0}")]
    Poisoned(Box<Error>),
    /// The command did not run, as an event that it named failed.
    #[error("a command that this one waited for failed: {0}")]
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

impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}
