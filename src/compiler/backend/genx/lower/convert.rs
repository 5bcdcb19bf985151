//! Conversions between floats and 64-bit integers, from those of dwords.

use super::int64;
use crate::compiler::lanes::{Builder, Compare, Op, Type, Value};

const DWORD_RANGE: f64 = (1u64 << 32) as f64;
const F32_FRACTION_BITS: i64 = 23;
const F32_BIAS: u32 = 127;

pub fn to_int64(b: &mut Builder, x: Value, is_signed: bool) -> Value {
    if !is_signed {
        return to_unsigned(b, x);
    }
    let size = b.unary(Op::Abs, x);
    let size = to_unsigned(b, size);
    let [above, below] =
        [i64::MAX, i64::MIN].map(|limit| b.binary_int(Op::MinUnsigned, size, limit));
    let (zero, float_zero) = (b.int(Type::I64, 0), b.float(b.ty(x), 0.0));
    let negative = b.binary(Op::Sub, zero, below);
    let is_negative = b.cmp(Compare::Lt, x, float_zero);
    b.select(is_negative, negative, above)
}

fn to_unsigned(b: &mut Builder, x: Value) -> Value {
    let ty = b.ty(x);
    let [down, back, limit] =
        [1.0 / DWORD_RANGE, -DWORD_RANGE, DWORD_RANGE * DWORD_RANGE].map(|c| b.float(ty, c));
    let scaled = b.binary(Op::Mul, x, down);
    let high = b.convert_unsigned(scaled, Type::I32);
    let taken = b.convert_unsigned(high, ty);
    let rest = b.op(Op::Fma, ty, &[taken, back, x]);
    let (low, all) = (b.convert_unsigned(rest, Type::I32), b.word(u32::MAX));
    let saturates = b.cmp(Compare::Le, limit, x);
    let low = b.select(saturates, all, low);
    int64::join(b, [low, high])
}

pub fn from_int64(b: &mut Builder, x: Value, ty: Type, is_signed: bool) -> Value {
    if ty == Type::F64 {
        let [low, high] = int64::halves(b, x);
        let high = if is_signed { b.convert(high, ty) } else { b.convert_unsigned(high, ty) };
        let operands = [high, b.float(ty, DWORD_RANGE), b.convert_unsigned(low, ty)];
        return b.op(Op::Fma, ty, &operands);
    }
    if !is_signed {
        return float_from_unsigned(b, x);
    }
    let size = b.unary(Op::Abs, x);
    let size = float_from_unsigned(b, size);
    let negative = b.unary(Op::Neg, size);
    let is_negative = b.cmp_int(Compare::Lt, x, 0);
    b.select(is_negative, negative, size)
}

/// Converts the top 32 bits, with the lowest of them set if any below is, so that it rounds once.
fn float_from_unsigned(b: &mut Builder, x: Value) -> Value {
    let high = int64::halves(b, x)[1];
    let zeros = b.unary(Op::LeadingZeros, high);
    let normal = int64::shift(b, Op::Shl, x, zeros);
    let [rest, top] = int64::halves(b, normal);
    let sticky = b.binary_int(Op::MinUnsigned, rest, 1);
    let top = b.or(top, sticky);
    let unscaled = b.convert_unsigned(top, Type::F32);

    let largest = b.word(F32_BIAS + 32);
    let exponent = b.binary(Op::Sub, largest, zeros);
    let scale = b.binary_int(Op::Shl, exponent, F32_FRACTION_BITS);
    let scale = b.bitcast(scale, Type::F32);
    b.binary(Op::Mul, unscaled, scale)
}
