//! How an image's texels are stored.

/// The channels of a texel, in the order in which they are stored.
///
/// A kernel reads a missing colour as 0 and a missing alpha as 1.
///
/// ```
/// assert_eq!(cruller::ChannelOrder::Bgra.channels(), 4);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u16)]
#[doc(alias = "cl_channel_order")]
pub enum ChannelOrder {
    /// Red.
    R = 0x10B0,
    /// Alpha.
    A = 0x10B1,
    /// Red and green.
    Rg = 0x10B2,
    /// Red and alpha.
    Ra = 0x10B3,
    /// Red, green, blue and alpha.
    Rgba = 0x10B5,
    /// Blue, green, red and alpha, of 8 bits each.
    Bgra = 0x10B6,
    /// Alpha, red, green and blue, of 8 bits each.
    Argb = 0x10B7,
    /// Alpha, blue, green and red, of 8 bits each.
    Abgr = 0x10C3,
    /// One real number that is read as all three colours and alpha.
    Intensity = 0x10B8,
    /// One real number that is read as all three colours.
    Luminance = 0x10B9,
    /// One `UnormInt16` or `Float`, for `image2d_depth_t` and `image2d_array_depth_t`.
    Depth = 0x10BD,
    /// `Rgba` of `UnormInt8` in sRGB, which a kernel reads as linear light and cannot write.
    Srgba = 0x10C1,
    /// The same in the order of `Bgra`.
    Sbgra = 0x10C2,
}

impl ChannelOrder {
    /// How many channels are stored.
    pub const fn channels(self) -> usize {
        self.targets().len()
    }

    /// Which of a colour's components each channel supplies.
    const fn targets(self) -> &'static [u16] {
        const R: u16 = 1;
        const G: u16 = 2;
        const B: u16 = 4;
        const A: u16 = 8;
        match self {
            Self::R | Self::Depth => &[R],
            Self::A => &[A],
            Self::Rg => &[R, G],
            Self::Ra => &[R, A],
            Self::Rgba | Self::Srgba => &[R, G, B, A],
            Self::Bgra | Self::Sbgra => &[B, G, R, A],
            Self::Argb => &[A, R, G, B],
            Self::Abgr => &[A, B, G, R],
            Self::Intensity => &[R | G | B | A],
            Self::Luminance => &[R | G | B],
        }
    }

    pub(crate) fn packed_targets(self) -> u16 {
        self.targets().iter().rfold(0, |later, target| later << 4 | target)
    }

    pub(crate) const fn is_srgb(self) -> bool {
        matches!(self, Self::Srgba | Self::Sbgra)
    }

    /// Whether OpenCL defines this order for that type. Every device has each such format.
    ///
    /// ```
    /// use cruller::{ChannelOrder, ChannelType};
    ///
    /// assert!(ChannelOrder::Bgra.suits(ChannelType::UnormInt8));
    /// assert!(!ChannelOrder::Bgra.suits(ChannelType::Float));
    /// ```
    #[doc(alias = "clGetSupportedImageFormats")]
    pub fn suits(self, channel: ChannelType) -> bool {
        match self {
            Self::R | Self::A | Self::Rg | Self::Ra | Self::Rgba => true,
            Self::Bgra | Self::Argb | Self::Abgr => channel.bytes() == 1,
            Self::Intensity | Self::Luminance => channel.is_real(),
            Self::Depth => matches!(channel, ChannelType::UnormInt16 | ChannelType::Float),
            Self::Srgba | Self::Sbgra => channel == ChannelType::UnormInt8,
        }
    }
}

/// The number that one channel holds.
///
/// `read_imagef` and `write_imagef` take the normalised and floating-point types. The functions
/// that end in `i` and `ui` take the integers.
///
/// ```
/// assert_eq!(cruller::ChannelType::HalfFloat.bytes(), 2);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u16)]
#[doc(alias = "cl_channel_type")]
pub enum ChannelType {
    /// An `i8` that stands for -1 to 1.
    SnormInt8 = 0x10D0,
    /// An `i16` that stands for -1 to 1.
    SnormInt16 = 0x10D1,
    /// A `u8` that stands for 0 to 1.
    UnormInt8 = 0x10D2,
    /// A `u16` that stands for 0 to 1.
    UnormInt16 = 0x10D3,
    /// An `i8`.
    SignedInt8 = 0x10D7,
    /// An `i16`.
    SignedInt16 = 0x10D8,
    /// An `i32`.
    SignedInt32 = 0x10D9,
    /// A `u8`.
    UnsignedInt8 = 0x10DA,
    /// A `u16`.
    UnsignedInt16 = 0x10DB,
    /// A `u32`.
    UnsignedInt32 = 0x10DC,
    /// An [`f16`](crate::f16).
    HalfFloat = 0x10DD,
    /// An `f32`.
    Float = 0x10DE,
}

impl ChannelType {
    /// The size of one channel.
    pub const fn bytes(self) -> usize {
        use ChannelType::*;
        match self {
            SnormInt8 | UnormInt8 | SignedInt8 | UnsignedInt8 => 1,
            SnormInt16 | UnormInt16 | SignedInt16 | UnsignedInt16 | HalfFloat => 2,
            SignedInt32 | UnsignedInt32 | Float => 4,
        }
    }

    /// What a stored 1 stands for, if the type is normalised. These are constants, since the
    /// caller's thread may round in any way.
    pub(crate) fn step(self) -> Option<f32> {
        match self {
            Self::SnormInt8 => Some(const { 1.0 / i8::MAX as f32 }),
            Self::SnormInt16 => Some(const { 1.0 / i16::MAX as f32 }),
            Self::UnormInt8 => Some(const { 1.0 / u8::MAX as f32 }),
            Self::UnormInt16 => Some(const { 1.0 / u16::MAX as f32 }),
            _ => None,
        }
    }

    pub(crate) fn is_real(self) -> bool {
        self.step().is_some() || matches!(self, Self::HalfFloat | Self::Float)
    }

    pub(crate) const fn is_signed_integer(self) -> bool {
        use ChannelType::*;
        matches!(self, SnormInt8 | SnormInt16 | SignedInt8 | SignedInt16 | SignedInt32)
    }
}
