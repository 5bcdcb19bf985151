//! The initial contents of a workload's buffers, bit for bit as `run_opencl.py` makes them.

use anyhow::{Result, ensure};
use rayon::prelude::*;
use serde::Deserialize;

/// The elements that one thread fills at a time.
const CHUNK: usize = 1 << 16;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Element {
    U8,
    I32,
    U32,
    F32,
    F64,
}

impl Element {
    pub fn size(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub fn holds(self, value: i64) -> bool {
        match self {
            Self::U8 => u8::try_from(value).is_ok(),
            Self::I32 => i32::try_from(value).is_ok(),
            Self::U32 => u32::try_from(value).is_ok(),
            Self::F32 | Self::F64 => true,
        }
    }

    /// Rounds to a float, or wraps to an integer.
    #[inline]
    pub fn store_integer(self, value: i64, to: &mut [u8]) {
        match self {
            Self::U8 => to[0] = value as u8,
            Self::I32 | Self::U32 => to.copy_from_slice(&(value as u32).to_le_bytes()),
            Self::F32 => to.copy_from_slice(&(value as f32).to_le_bytes()),
            Self::F64 => to.copy_from_slice(&(value as f64).to_le_bytes()),
        }
    }

    /// Rounds to a float, or truncates to an integer.
    #[inline]
    pub fn store_float(self, value: f64, to: &mut [u8]) {
        match self {
            Self::F32 => to.copy_from_slice(&(value as f32).to_le_bytes()),
            Self::F64 => to.copy_from_slice(&value.to_le_bytes()),
            _ => self.store_integer(value as i64, to),
        }
    }
}

/// How element `i` follows from its hash `h`.
#[derive(Clone, Copy, Deserialize)]
#[serde(tag = "init", rename_all = "lowercase")]
pub enum Init {
    Zero,
    Uniform { lo: f64, hi: f64 },
    Range { lo: i64, hi: i64 },
    Iota { step: i64, jitter: i64 },
    Band { per: i64, width: i64, modulo: i64 },
}

impl Init {
    /// Refuses a divisor that is not positive.
    pub fn check(self) -> Result<()> {
        match self {
            Self::Zero | Self::Uniform { .. } => {}
            Self::Range { lo, hi } => {
                ensure!(hi.checked_sub(lo) > Some(0), "`hi` must exceed `lo`")
            }
            Self::Iota { jitter, .. } => {
                ensure!((0..i64::MAX).contains(&jitter), "`jitter` must not be negative");
            }
            Self::Band { per, width, modulo } => {
                ensure!(
                    per.min(width).min(modulo) > 0,
                    "`per`, `width` and `modulo` must be positive"
                );
            }
        }
        Ok(())
    }

    /// Fills `bytes` for the argument at `position`.
    pub fn fill(self, element: Element, position: usize, bytes: &mut [u8]) {
        let size = element.size();
        bytes.par_chunks_mut(CHUNK * size).enumerate().for_each(|(chunk, bytes)| {
            for (to, i) in bytes.chunks_exact_mut(size).zip((chunk * CHUNK) as i64..) {
                self.store(element, i, hash(position as u32, i as u32).into(), to);
            }
        });
    }

    #[inline]
    fn store(self, element: Element, i: i64, h: i64, to: &mut [u8]) {
        const HASHES: f64 = (1_u64 << 32) as f64;
        let integer = match self {
            Self::Uniform { lo, hi } => {
                return element.store_float(lo + (hi - lo) * (h as f64 / HASHES), to);
            }
            Self::Zero => 0,
            Self::Range { lo, hi } => lo + h % (hi - lo),
            Self::Iota { step, jitter } => i.wrapping_mul(step).wrapping_add(h % (jitter + 1)),
            Self::Band { per, width, modulo } => (i / per + h % width) % modulo,
        };
        element.store_integer(integer, to);
    }
}

/// MurmurHash3's finaliser, on the index offset by a multiple of the golden ratio.
fn hash(position: u32, index: u32) -> u32 {
    let x = index.wrapping_add((position + 1).wrapping_mul(0x9e37_79b9));
    let x = (x ^ x >> 16).wrapping_mul(0x85eb_ca6b);
    let x = (x ^ x >> 13).wrapping_mul(0xc2b2_ae35);
    x ^ x >> 16
}
