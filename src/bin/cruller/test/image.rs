//! The `key value` pairs that describe an image or a sampler.

use anyhow::{Context as _, Result, bail, ensure};
use cruller::{Addressing, Image, Sampler};

use crate::formats;

struct Properties<'a>(&'a [&'a str]);

impl<'a> Properties<'a> {
    fn new(words: &'a [&'a str], keys: &[&str]) -> Result<Self> {
        ensure!(words.len().is_multiple_of(2), "each property needs one value");
        if let Some(key) = words.iter().step_by(2).find(|key| !keys.contains(key)) {
            bail!("`{key}` is not one of {}", keys.join(", "));
        }
        Ok(Self(words))
    }

    fn get(&self, key: &str) -> Result<&'a str> {
        let pair = self.0.chunks(2).find(|pair| pair[0] == key);
        pair.map(|pair| pair[1]).with_context(|| format!("`{key}` is missing"))
    }
}

/// The image, and its number of texels. The format has 2D images only.
pub fn parse_image(words: &[&str]) -> Result<(Image, usize)> {
    let keys @ [kind, width, height, order, channel] = [
        "image_type",
        "image_width",
        "image_height",
        "image_channel_order",
        "image_channel_data_type",
    ];
    let properties = Properties::new(words, &keys)?;
    ensure!(properties.get(kind)?.eq_ignore_ascii_case("2d"), "`{kind}` must be 2d");
    let size: [usize; 2] = [properties.get(width)?.parse()?, properties.get(height)?.parse()?];
    let order = formats::channel_order(properties.get(order)?)?;
    let channel = formats::channel_type(properties.get(channel)?)?;
    Ok((Image::new(order, channel, size), size[0].saturating_mul(size[1])))
}

pub fn parse_sampler(words: &[&str]) -> Result<Sampler> {
    let keys @ [normalised, addressing, filter] =
        ["normalized_coords", "addressing_mode", "filter_mode"];
    let properties = Properties::new(words, &keys)?;
    let addressing = match &*properties.get(addressing)?.to_ascii_uppercase() {
        "NONE" | "CLAMP_TO_EDGE" => Addressing::ClampToEdge,
        "CLAMP" => Addressing::Border,
        "REPEAT" => Addressing::Repeat,
        "MIRRORED_REPEAT" => Addressing::MirroredRepeat,
        other => bail!("`{other}` is not an addressing mode"),
    };
    let sampler = match &*properties.get(filter)?.to_ascii_uppercase() {
        "NEAREST" => Sampler::nearest(addressing),
        "LINEAR" => Sampler::linear(addressing),
        other => bail!("`{other}` is not a filter mode"),
    };
    match properties.get(normalised)? {
        "0" | "false" => Ok(sampler),
        "1" | "true" => Ok(sampler.normalised()),
        other => bail!("`{normalised}` must be 0 or 1, not `{other}`"),
    }
}
