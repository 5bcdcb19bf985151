//! OpenCL's names for the formats of images, without their `CL_`, as tests and manifests give them.

use anyhow::{Context as _, Result};
use cruller::{ChannelOrder, ChannelType};

const ORDERS: [(&str, ChannelOrder); 13] = [
    ("R", ChannelOrder::R),
    ("A", ChannelOrder::A),
    ("RG", ChannelOrder::Rg),
    ("RA", ChannelOrder::Ra),
    ("RGBA", ChannelOrder::Rgba),
    ("BGRA", ChannelOrder::Bgra),
    ("ARGB", ChannelOrder::Argb),
    ("ABGR", ChannelOrder::Abgr),
    ("INTENSITY", ChannelOrder::Intensity),
    ("LUMINANCE", ChannelOrder::Luminance),
    ("DEPTH", ChannelOrder::Depth),
    ("sRGBA", ChannelOrder::Srgba),
    ("sBGRA", ChannelOrder::Sbgra),
];

const TYPES: [(&str, ChannelType); 12] = [
    ("SNORM_INT8", ChannelType::SnormInt8),
    ("SNORM_INT16", ChannelType::SnormInt16),
    ("UNORM_INT8", ChannelType::UnormInt8),
    ("UNORM_INT16", ChannelType::UnormInt16),
    ("SIGNED_INT8", ChannelType::SignedInt8),
    ("SIGNED_INT16", ChannelType::SignedInt16),
    ("SIGNED_INT32", ChannelType::SignedInt32),
    ("UNSIGNED_INT8", ChannelType::UnsignedInt8),
    ("UNSIGNED_INT16", ChannelType::UnsignedInt16),
    ("UNSIGNED_INT32", ChannelType::UnsignedInt32),
    ("HALF_FLOAT", ChannelType::HalfFloat),
    ("FLOAT", ChannelType::Float),
];

pub fn channel_order(name: &str) -> Result<ChannelOrder> {
    find(&ORDERS, name)
}

pub fn channel_type(name: &str) -> Result<ChannelType> {
    find(&TYPES, name)
}

fn find<T: Copy>(table: &[(&str, T)], name: &str) -> Result<T> {
    let found = table.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    found.map(|&(_, value)| value).with_context(|| {
        let names: Vec<&str> = table.iter().map(|&(known, _)| known).collect();
        format!("`{name}` is not one of {}", names.join(", "))
    })
}
