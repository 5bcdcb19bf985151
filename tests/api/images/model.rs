//! The OpenCL specification's rules for formats and sampling, written plainly in `f64`.

use cruller::ChannelOrder::{self, *};
use cruller::ChannelType::{self, *};
use cruller::{Addressing, Image, Sampler, f16};

pub type Colour = [f64; 4];

pub const REAL: [ChannelType; 6] = [SnormInt8, SnormInt16, UnormInt8, UnormInt16, HalfFloat, Float];
pub const SIGNED: [ChannelType; 3] = [SignedInt8, SignedInt16, SignedInt32];
pub const UNSIGNED: [ChannelType; 3] = [UnsignedInt8, UnsignedInt16, UnsignedInt32];

#[derive(Clone, Copy, Debug)]
pub struct Format(pub ChannelOrder, pub ChannelType);

impl Format {
    /// Every format of these types, but those for depth.
    pub fn all(types: &[ChannelType]) -> Vec<Self> {
        let orders = |channel: ChannelType| {
            let mut orders = vec![R, A, Rg, Ra, Rgba];
            orders.extend([Bgra, Argb, Abgr].iter().filter(|_| channel.bytes() == 1));
            orders.extend([Intensity, Luminance].iter().filter(|_| REAL.contains(&channel)));
            orders.extend([Srgba, Sbgra].iter().filter(|_| channel == UnormInt8));
            orders.into_iter().map(move |order| Self(order, channel))
        };
        types.iter().copied().flat_map(orders).collect()
    }

    pub fn bytes(self) -> usize {
        self.0.channels() * self.1.bytes()
    }

    pub fn is_srgb(self) -> bool {
        matches!(self.0, Srgba | Sbgra)
    }

    /// The components that each stored channel supplies.
    fn components(self) -> Vec<&'static str> {
        let names = match self.0 {
            R | Depth => "r",
            A => "a",
            Rg => "r g",
            Ra => "r a",
            Rgba | Srgba => "r g b a",
            Bgra | Sbgra => "b g r a",
            Argb => "a r g b",
            Abgr => "a b g r",
            Intensity => "rgba",
            _ => "rgb",
        };
        names.split(' ').collect()
    }

    pub fn decode(self, texel: &[u8]) -> Colour {
        let mut colour = [0.0, 0.0, 0.0, 1.0];
        for (names, bytes) in self.components().into_iter().zip(texel.chunks(self.1.bytes())) {
            let mut value = decode_channel(self.1, bytes);
            if self.is_srgb() && names != "a" {
                value = if value <= 0.04045 {
                    value / 12.92
                } else {
                    ((value + 0.055) / 1.055).powf(2.4)
                };
            }
            names.chars().for_each(|name| colour["rgba".find(name).unwrap()] = value);
        }
        colour
    }

    pub fn encode(self, colour: Colour) -> Vec<u8> {
        let channel =
            |names: &str| encode_channel(self.1, colour["rgba".find(&names[..1]).unwrap()]);
        self.components().into_iter().flat_map(channel).collect()
    }
}

fn decode_channel(channel: ChannelType, bytes: &[u8]) -> f64 {
    use bytemuck::pod_read_unaligned as read;
    match channel {
        SnormInt8 => (decode_channel(SignedInt8, bytes) / 127.0).max(-1.0),
        SnormInt16 => (decode_channel(SignedInt16, bytes) / 32767.0).max(-1.0),
        UnormInt8 => decode_channel(UnsignedInt8, bytes) / 255.0,
        UnormInt16 => decode_channel(UnsignedInt16, bytes) / 65535.0,
        SignedInt8 => read::<i8>(bytes).into(),
        SignedInt16 => read::<i16>(bytes).into(),
        SignedInt32 => read::<i32>(bytes).into(),
        UnsignedInt8 => read::<u8>(bytes).into(),
        UnsignedInt16 => read::<u16>(bytes).into(),
        UnsignedInt32 => read::<u32>(bytes).into(),
        HalfFloat => read::<f16>(bytes).into(),
        _ => read::<f32>(bytes).into(),
    }
}

/// Rust's casts saturate, and make a NaN zero, as the specification asks.
fn encode_channel(channel: ChannelType, value: f64) -> Vec<u8> {
    let scaled = |unit: f32| f64::from((value as f32 * unit).round_ties_even());
    match channel {
        SnormInt8 => encode_channel(SignedInt8, scaled(127.0)),
        SnormInt16 => encode_channel(SignedInt16, scaled(32767.0)),
        UnormInt8 => encode_channel(UnsignedInt8, scaled(255.0)),
        UnormInt16 => encode_channel(UnsignedInt16, scaled(65535.0)),
        SignedInt8 => (value as i8).to_le_bytes().into(),
        SignedInt16 => (value as i16).to_le_bytes().into(),
        SignedInt32 => (value as i32).to_le_bytes().into(),
        UnsignedInt8 => (value as u8).to_le_bytes().into(),
        UnsignedInt16 => (value as u16).to_le_bytes().into(),
        UnsignedInt32 => (value as u32).to_le_bytes().into(),
        HalfFloat => f16::from_f64(value).to_le_bytes().into(),
        _ => (value as f32).to_le_bytes().into(),
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    pub addressing: Addressing,
    pub linear: bool,
    pub normalised: bool,
}

impl Sampling {
    pub fn all() -> Vec<Self> {
        use Addressing::*;
        let modes = [ClampToEdge, Border, Repeat, MirroredRepeat].map(|mode| (mode, true));
        let modes = modes.into_iter().chain([(ClampToEdge, false), (Border, false)]);
        let filters = |(addressing, normalised)| {
            [false, true].map(|linear| Self { addressing, linear, normalised })
        };
        modes.flat_map(filters).collect()
    }

    pub fn sampler(self) -> Sampler {
        let sampler = if self.linear { Sampler::linear } else { Sampler::nearest }(self.addressing);
        if self.normalised { sampler.normalised() } else { sampler }
    }

    /// The texels along one axis that make up the sample, with their weights.
    fn taps(self, at: f64, size: i64) -> Vec<(i64, f64)> {
        let at = match self.addressing {
            Addressing::Repeat => at - at.floor(),
            Addressing::MirroredRepeat => (at - 2.0 * (0.5 * at).round_ties_even()).abs(),
            _ => at,
        } * if self.normalised { size as f64 } else { 1.0 };
        let address = |texel: f64| match self.addressing {
            Addressing::Border => texel as i64,
            Addressing::Repeat => (texel as i64).rem_euclid(size),
            _ => (texel as i64).clamp(0, size - 1),
        };
        if !self.linear {
            return vec![(address(at.floor()), 1.0)];
        }
        let (below, share) = ((at - 0.5).floor(), (at - 0.5).rem_euclid(1.0));
        vec![(address(below), 1.0 - share), (address(below + 1.0), share)]
    }
}

/// Texels with a gap after each row and each slice.
pub struct Picture {
    pub format: Format,
    pub size: Vec<usize>,
    pub is_array: bool,
    pub bytes: Vec<u8>,
}

impl Picture {
    /// Texels whose colours differ, and lie between -1 and 1.
    pub fn new(format: Format, size: &[usize], is_array: bool) -> Self {
        let mut picture = Self { format, size: size.into(), is_array, bytes: Vec::new() };
        let colour = |texel: usize| [0, 1, 2, 3].map(|part| ((4 * texel + part) as f64).sin());
        let texels = 0..picture.strides()[size.len()];
        picture.bytes = texels.flat_map(|texel| format.encode(colour(texel))).collect();
        picture
    }

    fn strides(&self) -> Vec<usize> {
        let next = |stride: &mut usize, side: &usize| {
            *stride = *stride * side + 2;
            Some(*stride)
        };
        [1].into_iter().chain(self.size.iter().scan(1, next)).collect()
    }

    pub fn image(&self) -> Image {
        let Format(order, channel) = self.format;
        Image::new(order, channel, &self.size[..]).pitch(&self.strides()[1..self.size.len()])
    }

    /// Where a texel's bytes start, unless it is outside.
    pub fn offset(&self, at: &[i64]) -> Option<usize> {
        let axes = at.iter().zip(&self.size).zip(self.strides());
        let step = |((&at, &side), stride): ((&i64, &usize), usize)| {
            (0..side as i64).contains(&at).then(|| at as usize * stride * self.format.bytes())
        };
        axes.map(step).sum()
    }

    pub fn sample(&self, how: Sampling, at: &[f64]) -> Colour {
        let mut corners = vec![(Vec::new(), 1.0)];
        for (axis, (&at, &side)) in at.iter().zip(&self.size).enumerate() {
            let taps = if self.is_array && axis + 1 == self.size.len() {
                vec![((at.round_ties_even() as i64).clamp(0, side as i64 - 1), 1.0)]
            } else {
                how.taps(at, side as i64)
            };
            let extend = |(place, weight): (Vec<i64>, f64)| {
                taps.iter().map(move |&(at, share)| ([&place[..], &[at]].concat(), weight * share))
            };
            corners = corners.into_iter().flat_map(extend).collect();
        }
        corners.iter().fold([0.0; 4], |sum, (place, weight)| {
            let texel = self.offset(place).map_or(&[0; 16][..], |offset| &self.bytes[offset..]);
            let colour = self.format.decode(texel);
            std::array::from_fn(|part| sum[part] + weight * colour[part])
        })
    }
}
