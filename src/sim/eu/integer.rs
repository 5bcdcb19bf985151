//! Integer operations, at unlimited precision. The destination truncates or saturates.

use super::instruction::{Alu, Math, Op};
use crate::sim::bits::low_bits;

/// One lane of an arithmetic operation. For `mac` and `mach`, `c` is the accumulator.
#[inline(always)]
pub fn compute(alu: &Alu, [a, b, c]: [i128; 3]) -> i128 {
    match alu.op {
        Op::Add => a + b,
        Op::Addc => i128::from(a as u32) + i128::from(b as u32),
        Op::Subb => i128::from(a as u32) - i128::from(b as u32),
        Op::Avg => (a + b + 1) >> 1,
        Op::Mul => a.wrapping_mul(b),
        Op::Mad => a.wrapping_add(b.wrapping_mul(c)),
        Op::Dp4a => {
            let [first, second] = [(1, b), (2, c)].map(|(index, word)| {
                let is_signed = alu.sources[index].ty.is_signed();
                let widen = |byte: u8| if is_signed { i128::from(byte as i8) } else { byte.into() };
                (word as u32).to_le_bytes().map(widen)
            });
            a + first.into_iter().zip(second).map(|(x, y)| x * y).sum::<i128>()
        }
        Op::Mac => c.wrapping_add(a.wrapping_mul(b)),
        // The `mul` before it left the product with the low word in the accumulator.
        Op::Mach => c.wrapping_add(a.wrapping_mul(b & !0xffff)),
        Op::Not => !a,
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Shl | Op::Shr | Op::Asr => shift(alu, a, b),
        Op::Math(Math::Irem) => remainder(a, b),
        Op::Math(_) => a.checked_div(b).unwrap_or(-1),
        Op::Mov => a,
        _ => bit_operation(alu, a as u32, b as u32, c as u32).into(),
    }
}

/// Division by zero gives all ones.
pub fn remainder(a: i128, b: i128) -> i128 {
    a.checked_rem(b).unwrap_or(-1)
}

/// Splits the full result of `op` into what the destination and the accumulator get.
pub fn split(alu: &Alu, full: i128) -> (i128, i128) {
    match alu.op {
        Op::Addc | Op::Subb => (full, full >> 32 & 1),
        Op::Mach if alu.writes_accumulator => (full >> 32, full),
        _ => (full, full),
    }
}

#[inline(always)]
fn shift(alu: &Alu, value: i128, count: i128) -> i128 {
    let bits = alu.sources[0].ty.bits().max(alu.destination.ty.bits());
    let count = count as u32 % bits.max(32);
    match alu.op {
        Op::Shl => value << count,
        Op::Shr => (value & ((1 << bits) - 1)) >> count,
        _ => value >> count,
    }
}

fn bit_operation(alu: &Alu, a: u32, b: u32, c: u32) -> u32 {
    let ty = alu.sources[0].ty;
    let or_none = |position: u32| if position == 32 { !0 } else { position };
    match alu.op {
        Op::Rol if ty.bytes() == 2 => (a as u16).rotate_left(b).into(),
        Op::Ror if ty.bytes() == 2 => (a as u16).rotate_right(b).into(),
        Op::Rol => a.rotate_left(b),
        Op::Ror => a.rotate_right(b),
        Op::Bfrev => a.reverse_bits(),
        Op::Lzd => a.leading_zeros(),
        Op::Fbh if ty.is_signed() && (a as i32) < 0 => or_none(a.leading_ones()),
        Op::Fbh => or_none(a.leading_zeros()),
        Op::Fbl => or_none(a.trailing_zeros()),
        Op::Cbit => (a & low_bits(ty.bits())).count_ones(),
        Op::Bfi1 => low_bits(a % 32) << (b % 32),
        Op::Bfi2 => (b.unbounded_shl(a.trailing_zeros()) & a) | (c & !a),
        _ => extract(a % 32, b % 32, c, alu.destination.ty.is_signed()),
    }
}

/// `bfe`: the `width` bits of `value` from `offset` up.
fn extract(width: u32, offset: u32, value: u32, signed: bool) -> u32 {
    if width == 0 {
        return 0;
    }
    let above = 32u32.saturating_sub(width + offset);
    let (top, down) = (value << above, above + offset);
    if signed { (top as i32 >> down) as u32 } else { top >> down }
}
