//! The numbers in a test header, and when a result is close enough to one.

use std::fmt;
use std::num::FpCategory;

use anyhow::{Context as _, Result, bail};
use cruller::signature::Scalar;
use half::f16;

/// A value of one of OpenCL C's scalar types.
#[derive(Clone, Copy)]
pub struct Number {
    scalar: Scalar,
    /// Its bytes, extended with zeros.
    bits: u64,
}

impl Number {
    /// Floats are rounded to their type. Integers wrap, as the suite's files expect.
    pub fn parse(word: &str, scalar: Scalar) -> Result<Self> {
        let bits = match scalar {
            Scalar::F16 => parse_float(word).map(|value| f16::from_f64(value).to_bits().into()),
            Scalar::F32 => parse_float(word).map(|value| (value as f32).to_bits().into()),
            Scalar::F64 => parse_float(word).map(f64::to_bits),
            _ => parse_integer(word).map(|value| value as u64),
        };
        let bits = bits.with_context(|| format!("`{word}` is not a {}", scalar.name()))?;
        Ok(Self::load(scalar, &bits.to_le_bytes()))
    }

    /// The value at the start of `bytes`.
    pub fn load(scalar: Scalar, bytes: &[u8]) -> Self {
        let (mut all, size) = ([0; 8], scalar.size() as usize);
        all[..size].copy_from_slice(&bytes[..size]);
        Self { scalar, bits: u64::from_le_bytes(all) }
    }

    /// Writes the value to the start of `bytes`.
    pub fn store(self, bytes: &mut [u8]) {
        let size = self.scalar.size() as usize;
        bytes[..size].copy_from_slice(&self.bits.to_le_bytes()[..size]);
    }

    /// Zero in place of a denormal.
    pub fn flushed(self) -> Self {
        let is_denormal = match self.scalar {
            Scalar::F16 => f16::from_bits(self.bits as u16).classify() == FpCategory::Subnormal,
            Scalar::F32 => f32::from_bits(self.bits as u32).is_subnormal(),
            Scalar::F64 => f64::from_bits(self.bits).is_subnormal(),
            _ => false,
        };
        if is_denormal { Self { bits: 0, ..self } } else { self }
    }

    fn float(self) -> Option<f64> {
        match self.scalar {
            Scalar::F16 => Some(f16::from_bits(self.bits as u16).into()),
            Scalar::F32 => Some(f32::from_bits(self.bits as u32).into()),
            Scalar::F64 => Some(f64::from_bits(self.bits)),
            _ => None,
        }
    }

    /// The place among its type's values, counted from zero. For an integer that is its value.
    fn rank(self) -> i128 {
        let (bits, sign) = (i128::from(self.bits), 1 << (8 * self.scalar.size() - 1));
        match self.scalar {
            _ if bits < sign => bits,
            Scalar::F16 | Scalar::F32 | Scalar::F64 => sign - bits,
            Scalar::I8 | Scalar::I16 | Scalar::I32 | Scalar::I64 => bits - 2 * sign,
            _ => bits,
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.float() {
            Some(value) if self.scalar == Scalar::F64 => write!(f, "{value:?}"),
            Some(value) => write!(f, "{:?}", value as f32),
            None => write!(f, "{}", self.rank()),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Tolerance {
    Absolute(f64),
    Ulps(u64),
}

impl Tolerance {
    /// The suite's way of saying that the specification sets no limit.
    const ANY_VALUE: u64 = 1 << 24;

    /// Parses what follows the word `tolerance`.
    pub fn parse(text: &str) -> Result<Self> {
        let parsed = match text.split_whitespace().collect::<Vec<_>>()[..] {
            [count, "ulp"] => count.parse().ok().map(Self::Ulps),
            [limit] => parse_float(limit).filter(|limit| *limit >= 0.0).map(Self::Absolute),
            _ => None,
        };
        let Some(tolerance) = parsed else { bail!("`{}` is not a tolerance", text.trim()) };
        Ok(tolerance)
    }

    /// The two zeros are equal. A NaN or an infinity matches only its like.
    pub fn allows(self, got: Number, want: Number) -> bool {
        let steps = got.rank().abs_diff(want.rank());
        match (self, got.float().zip(want.float())) {
            (Self::Ulps(Self::ANY_VALUE), Some(_)) => true,
            (_, Some((got, want))) if !(got.is_finite() && want.is_finite()) => {
                got == want || got.is_nan() && want.is_nan()
            }
            (Self::Absolute(limit), Some((got, want))) => (got - want).abs() <= limit,
            (Self::Absolute(limit), None) => steps <= limit as u128,
            (Self::Ulps(limit), _) => steps <= limit.into(),
        }
    }
}

/// Splits off the sign, and says whether the rest had a `0x` prefix.
fn split_prefix(word: &str) -> (i8, Option<&str>) {
    let sign = if word.starts_with('-') { -1 } else { 1 };
    let rest = word.strip_prefix(['-', '+']).unwrap_or(word);
    (sign, rest.strip_prefix("0x").or_else(|| rest.strip_prefix("0X")))
}

fn parse_integer(word: &str) -> Option<i128> {
    let value = match split_prefix(word) {
        (sign, Some(digits)) => {
            i128::from(sign) * i128::from(u64::from_str_radix(digits, 16).ok()?)
        }
        (_, None) => word.parse().ok()?,
    };
    (i64::MIN.into()..=u64::MAX.into()).contains(&value).then_some(value)
}

fn parse_float(word: &str) -> Option<f64> {
    let (sign, Some(digits)) = split_prefix(word) else { return word.parse().ok() };
    let (digits, exponent) = digits.split_once(['p', 'P']).unwrap_or((digits, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mantissa = u128::from_str_radix(&[whole, fraction].concat(), 16).ok()?;
    let exponent = i32::from(exponent.parse::<i16>().ok()?) - 4 * fraction.len() as i32;
    // In two steps, as the whole power of two may be out of range when the result is not.
    let scaled = mantissa as f64 * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2);
    Some(f64::from(sign) * scaled)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(tolerance: &str, scalar: Scalar, got: &str, want: &str) -> bool {
        let [got, want] = [got, want].map(|word| Number::parse(word, scalar).unwrap());
        Tolerance::parse(tolerance).unwrap().allows(got, want)
    }

    #[test]
    fn hexadecimal_floats_parse() {
        assert_eq!(parse_float("-0x1.8p1"), Some(-3.0));
        assert_eq!(parse_float("0xdead"), Some(57005.0));
        assert_eq!(parse_float("0x0.0000000000001p-1022"), Some(f64::from_bits(1)));
        assert_eq!(parse_float("0x1.fffffffffffffp+1023"), Some(f64::MAX));
        assert_eq!(parse_float("0xp1"), None);
    }

    #[test]
    fn floats_are_compared_strictly() {
        let float = |tolerance, got, want| allows(tolerance, Scalar::F32, got, want);
        assert!(float("0", "-0", "0") && float("0 ulp", "-0", "0") && float("0", "nan", "-nan"));
        assert!(!float("9 ulp", "1", "nan") && !float("9", "nan", "1") && !float("9", "1", "inf"));
        assert!(!float("9 ulp", "0x1.fffffep127", "inf") && !float("0", "-inf", "inf"));
        assert!(float("1 ulp", "0x1.000002p0", "1") && !float("1 ulp", "0x1.000004p0", "1"));
        assert!(
            float("2 ulp", "-0x1p-149", "0x1p-149") && !float("1 ulp", "-0x1p-149", "0x1p-149")
        );
        assert!(float("0.5", "1.25", "1") && !float("0.125", "1.25", "1"));
        assert!(float("16777216 ulp", "3", "nan"));
    }

    #[test]
    fn integers_are_compared_by_their_type() {
        assert!(allows("0", Scalar::I8, "0xff", "-1") && allows("1", Scalar::I8, "-1", "0"));
        assert!(!allows("1", Scalar::U8, "255", "0"));
        assert!(!allows("0", Scalar::U64, "18446744073709551615", "18446744073709551614"));
    }
}
