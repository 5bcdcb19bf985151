//! What some variants of [`Error`](crate::Error) hold.

use std::fmt;

use crate::api::{ChannelOrder, ChannelType};
use crate::binary::Target;
use crate::binary::stored::Unreadable;

/// Why a [`Bundle`](crate::Bundle) cannot be used.
///
/// ```
/// use cruller::{Bundle, BundleError, Error, Unreadable};
///
/// // SAFETY: these bytes are no bundle, so none of them can run.
/// let error = unsafe { Bundle::from_bytes(*b"a letter") }.targets().unwrap_err();
/// assert_eq!(error, Error::Bundle(BundleError::Unreadable(Unreadable::Foreign)));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BundleError {
    /// It is no bundle, is damaged, or is too new.
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    /// It has no bounds checks, and was embedded by safe code.
    #[error("it has no bounds checks, so it needs the unsafe `Bundle::from_bytes`")]
    Unchecked,
    /// It has no code that the device can run.
    #[error(
        "device `{device}` needs code for {needed}, and it has [{}]",
        Vec::from_iter(present.iter().map(|target| target.name())).join(", ")
    )]
    NoCode {
        /// The device's name.
        device: &'static str,
        /// The device's instruction set.
        needed: Target,
        /// Those that the bundle has code for.
        present: Vec<Target>,
    },
}

/// Why a [`Profile`](crate::Profile) cannot be used.
///
/// ```
/// use cruller::{Error, Profile, ProfileError, Unreadable};
///
/// let error = Profile::from_bytes(b"a letter").unwrap_err();
/// assert_eq!(error, Error::Profile(ProfileError::Unreadable(Unreadable::Foreign)));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ProfileError {
    /// It is no profile, is damaged, or is too new.
    #[error(transparent)]
    Unreadable(Unreadable),
    /// The source has changed since it was recorded, or is another.
    #[error("it does not suit kernel `{kernel}`: {reason}; record it again")]
    Stale {
        /// The kernel's name in the profile.
        kernel: String,
        /// What differs.
        reason: String,
    },
}

/// What is wrong with a [`Rect`](crate::Rect). Everything is counted in elements.
///
/// ```
/// use cruller::{Context, Error, Rect, RectError};
///
/// let ctx = Context::new()?;
/// let filled = ctx.queue().fill_rect(&mut ctx.svm(9)?, Rect::new([3, 2]).row_pitch(2), 0);
/// assert_eq!(filled.err(), Some(Error::Rect(RectError::RowPitch { columns: 3, pitch: 2 })));
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RectError {
    /// The two sides of a copy differ in size.
    #[error("cannot copy {from:?} over {to:?}")]
    SizesDiffer {
        /// The size of the source.
        from: [usize; 3],
        /// The size of the destination.
        to: [usize; 3],
    },
    /// Each row would run into the next.
    #[error("it spans {columns} columns, but the row pitch is {pitch}")]
    RowPitch {
        /// The columns up to its right edge.
        columns: usize,
        /// The row pitch.
        pitch: usize,
    },
    /// Each layer would run into the next.
    #[error("it spans {rows} rows of {row_pitch}, but the layer pitch is {pitch}")]
    LayerPitch {
        /// The rows up to its bottom edge.
        rows: usize,
        /// The row pitch.
        row_pitch: usize,
        /// The layer pitch.
        pitch: usize,
    },
}

/// Why an [`Image`](crate::Image) cannot be laid over some memory.
///
/// ```
/// use cruller::{ChannelOrder, ChannelType, Context, Error, Image, ImageError};
///
/// let texels = Context::new()?.svm::<u8>(5)?;
/// let error = Image::new(ChannelOrder::R, ChannelType::UnormInt8, [3, 2]).view(&texels).err();
/// assert_eq!(error, Some(Error::Image(ImageError::TooFewBytes { needed: 6, found: 5 })));
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ImageError {
    /// OpenCL does not define this format.
    #[error("OpenCL has no `{order:?}` images of `{channel:?}`")]
    Format {
        /// The channels.
        order: ChannelOrder,
        /// What each holds.
        channel: ChannelType,
    },
    /// It has a size of zero, no size, or more than three.
    #[error("it must have 1 to 3 sizes, none of them zero")]
    Sizes,
    /// It has as many pitches as sizes, or more.
    #[error("it must have fewer pitches than sizes")]
    TooManyPitches,
    /// Each row or slice would run into the next.
    #[error("a pitch of {pitch} texels has no room for {needed}")]
    Pitch {
        /// The pitch, in texels.
        pitch: u128,
        /// The texels that one row or slice spans.
        needed: u128,
    },
    /// It spans too many texels for an `int` to index.
    #[error("it spans more than {limit} texels")]
    TooLarge {
        /// The most that it may span.
        limit: u32,
    },
    /// The memory ends before the last texel does.
    #[error("it needs {needed} bytes, and has {found}")]
    TooFewBytes {
        /// The bytes from the first texel to the end of the last.
        needed: usize,
        /// The size of the memory.
        found: usize,
    },
    /// The memory is not aligned well enough.
    #[error("it must start at a multiple of {alignment} bytes")]
    Misaligned {
        /// What its address must be a multiple of.
        alignment: u32,
    },
}

/// What was given to a queue of a context that it does not belong to.
///
/// ```
/// use cruller::{Context, Error, ForeignObject};
///
/// let filled = Context::new()?.queue().fill(&mut Context::new()?.svm(1)?, 0);
/// assert_eq!(filled.err(), Some(Error::WrongContext(ForeignObject::Buffer)));
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ForeignObject {
    /// The memory of a command other than a launch.
    Buffer,
    /// The memory that was passed for a kernel's parameter.
    Argument {
        /// The parameter's name.
        name: String,
    },
    /// An arena that was lent to a launch.
    Arena,
    /// A kernel.
    Kernel {
        /// Its name.
        name: String,
    },
    /// A recording.
    Recording,
}

impl fmt::Display for ForeignObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Buffer => f.write_str("the buffer"),
            Self::Argument { name } => write!(f, "the buffer for `{name}`"),
            Self::Arena => f.write_str("the arena"),
            Self::Kernel { name } => write!(f, "kernel `{name}`"),
            Self::Recording => f.write_str("the recording"),
        }
    }
}
