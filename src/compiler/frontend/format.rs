//! Parses the format of a call to `printf`.

use crate::binary::printing::{Class, Conversion, Piece};

/// The most that a width or a precision may be.
const MAX_DIGITS: u16 = 4096;
/// Each length modifier, and the bits that it stands for. OpenCL lacks the last two, but vendors'
/// compilers take them.
const LENGTHS: [(&str, u32); 6] =
    [("hh", 8), ("hl", 32), ("h", 16), ("ll", 64), ("z", 64), ("l", 64)];

/// The pieces of `format`. A conversion without a length modifier has 0 `bits`.
pub fn parse(format: &[u8]) -> Result<Vec<Piece>, String> {
    let (mut pieces, mut rest) = (Vec::new(), Cursor(format));
    while !rest.0.is_empty() {
        let start = rest.0;
        pieces.push(if rest.skip("%%") {
            Piece::Text(b"%".into())
        } else if rest.skip("%") {
            Piece::Conversion(rest.conversion().map_err(|reason| {
                let read = String::from_utf8_lossy(&start[..start.len() - rest.0.len()]);
                format!("`{}` {reason}", read.escape_debug())
            })?)
        } else {
            Piece::Text(rest.take(|byte| byte != b'%').into())
        });
    }
    Ok(pieces)
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn skip(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix.as_bytes()).map(|rest| self.0 = rest).is_some()
    }

    fn take(&mut self, belongs: impl Fn(u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.iter().take_while(|&&byte| belongs(byte)).count());
        taken
    }

    /// No digits stand for zero.
    fn number(&mut self) -> Result<u16, String> {
        let digits = self.take(|byte| byte.is_ascii_digit());
        let append = |number: u16, digit: &u8| {
            Some(10 * number + u16::from(digit - b'0')).filter(|&number| number <= MAX_DIGITS)
        };
        digits.iter().try_fold(0, append).ok_or_else(|| format!("has a number above {MAX_DIGITS}"))
    }

    fn conversion(&mut self) -> Result<Conversion, String> {
        let given = self.take(|byte| Conversion::FLAGS.as_bytes().contains(&byte));
        let flags =
            Conversion::FLAGS.chars().filter(|&flag| given.contains(&(flag as u8))).collect();
        let width = self.number()?;
        let precision = self.skip(".").then(|| self.number()).transpose()?;
        let vector = self.skip("v").then(|| self.number()).transpose()?;
        let bits = LENGTHS.iter().find(|(name, _)| self.skip(name)).map_or(0, |&(_, bits)| bits);
        let letter = *self.0.split_off_first().ok_or("is not finished")? as char;
        let conversion =
            Conversion { flags, width, precision, count: vector.unwrap_or(1) as u8, bits, letter };
        match (conversion.class(), vector) {
            (None, _) => Err("is not one of OpenCL's conversions".into()),
            (_, None)
            | (Some(Class::Signed | Class::Unsigned | Class::Real), Some(2..=4 | 8 | 16)) => {
                Ok(conversion)
            }
            _ => Err("is not a vector of 2, 3, 4, 8 or 16 numbers".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_is_refused_or_within_the_limits(format in "[-%%%+ #0149.*vhlzdfscpné]{0,12}") {
            for piece in parse(format.as_bytes()).unwrap_or_default() {
                let Piece::Conversion(conversion) = piece else { continue };
                prop_assert!(conversion.class().is_some() && (1..=16).contains(&conversion.count));
                prop_assert!(conversion.width.max(conversion.precision.unwrap_or(0)) <= MAX_DIGITS);
            }
        }
    }
}
