//! One `arg_in` or `arg_out` line: a kernel argument, or what it should hold afterwards.

use anyhow::{Context as _, Result, bail, ensure};
use cruller::Image;
use cruller::signature::Scalar;

use super::image::{parse_image, parse_sampler};
use super::number::{Number, Tolerance};

/// A buffer larger than this is a mistake in the test.
const MOST_BYTES: usize = 1 << 30;

#[derive(Clone)]
pub struct Argument {
    pub index: usize,
    pub scalar: Scalar,
    width: usize,
    /// The length, if this is a buffer.
    pub length: Option<usize>,
    /// Set if that buffer is passed as an image.
    pub image: Option<Image>,
    /// The components as listed, which repeat to fill the argument. `NULL` lists none.
    values: Vec<Number>,
    tolerance: Tolerance,
}

impl Argument {
    /// Parses what follows the key.
    pub fn parse(text: &str) -> Result<Self> {
        let (text, tolerance) = match text.split_once("tolerance") {
            Some((text, tolerance)) => (text, Tolerance::parse(tolerance)?),
            None => (text, Tolerance::Absolute(0.0)),
        };
        let words: Vec<&str> = text.split_whitespace().collect();
        let mut image = None;
        let (index, name, length, listed) = match words[..] {
            [index, "sampler", ref properties @ ..] => {
                let bits: u32 = bytemuck::cast(parse_sampler(properties)?);
                return Self::parse(&format!("{index} uint {bits}"));
            }
            [index, "image", name, ref rest @ ..] => {
                let values = rest.iter().take_while(|word| !word.starts_with("image_")).count();
                let (described, texels) = parse_image(&rest[values..])?;
                image = Some(described);
                (index, name, Some(texels), &rest[..values])
            }
            [index, "buffer", shape, ref listed @ ..] => {
                let (name, length) = parse_shape(shape)?;
                (index, name, Some(length), listed)
            }
            [index, name, ref listed @ ..] => (index, name, None, listed),
            _ => bail!("expected an index, a type and values"),
        };
        let index = index.parse().with_context(|| format!("`{index}` is not an index"))?;
        let (scalar, width) = parse_type(name)?;
        let mut argument =
            Self { index, scalar, width, length, image, values: Vec::new(), tolerance };
        ensure!(argument.size() <= MOST_BYTES, "a buffer may have at most {MOST_BYTES} bytes");

        let listed = match listed {
            ["NULL" | "null"] if length.is_some() => &[],
            ["repeat" | "REPEAT", cycle @ ..] if !cycle.is_empty() => cycle,
            _ if listed.len() == argument.components() => listed,
            _ => bail!("expected {} values, found {}", argument.components(), listed.len()),
        };
        let parse = |word: &&str| Number::parse(word, scalar);
        argument.values = listed.iter().map(parse).collect::<Result<_>>()?;
        Ok(argument)
    }

    pub fn is_null(&self) -> bool {
        self.values.is_empty()
    }

    /// The size in bytes. A 3-vector takes the room of four.
    pub fn size(&self) -> usize {
        let element = self.width.next_power_of_two() * self.scalar.size() as usize;
        element.saturating_mul(self.length.unwrap_or(1))
    }

    fn components(&self) -> usize {
        self.width * self.length.unwrap_or(1)
    }

    /// Each component's byte offset and value.
    fn placed(&self) -> impl Iterator<Item = (usize, Number)> {
        let slot = |i| i / self.width * self.width.next_power_of_two() + i % self.width;
        let offsets = (0..self.components()).map(move |i| slot(i) * self.scalar.size() as usize);
        offsets.zip(self.values.iter().copied().cycle())
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.size()];
        self.placed().for_each(|(offset, value)| value.store(&mut bytes[offset..]));
        bytes
    }

    /// Checks `actual`, which has at least [`Self::size`] bytes, against the listed values.
    /// With `may_flush`, a denormal and a zero stand for each other.
    pub fn check(&self, actual: &[u8], may_flush: bool) -> Result<()> {
        let agree = |got: Number, want: Number| {
            self.tolerance.allows(got, want)
                || may_flush && self.tolerance.allows(got.flushed(), want.flushed())
        };
        let pairs =
            self.placed().map(|(at, want)| (Number::load(self.scalar, &actual[at..]), want));
        let mut wrong = pairs.enumerate().filter(|&(_, (got, want))| !agree(got, want));
        let Some((i, (got, want))) = wrong.next() else { return Ok(()) };
        let component =
            if self.width > 1 { format!(".s{:x}", i % self.width) } else { String::new() };
        bail!(
            "argument {}[{}]{component} is {got}, expected {want} ({} of {} values differ)",
            self.index,
            i / self.width,
            wrong.count() + 1,
            self.components()
        )
    }
}

/// Splits `float4[8]` into its type and length.
fn parse_shape(shape: &str) -> Result<(&str, usize)> {
    let parts = shape.strip_suffix(']').and_then(|shape| shape.split_once('['));
    let parsed = parts.and_then(|(name, length)| Some((name, length.parse().ok()?)));
    parsed.with_context(|| format!("`{shape}` is not of the form type[length]"))
}

fn parse_type(name: &str) -> Result<(Scalar, usize)> {
    let (base, width) =
        name.split_at(name.find(|c: char| c.is_ascii_digit()).unwrap_or(name.len()));
    match (Scalar::ALL.into_iter().find(|scalar| scalar.name() == base), width) {
        (Some(scalar), "") => Ok((scalar, 1)),
        (Some(scalar), "2" | "3" | "4" | "8" | "16") => Ok((scalar, width.parse()?)),
        _ => bail!("`{name}` is not a scalar or vector type"),
    }
}
