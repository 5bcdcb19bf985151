//! Shifts by a variable count and high products, on 64-bit integers.

use crate::compiler::lanes::{Builder, Compare, Op, Type, Value};

/// The low and high halves of an `I64`.
pub fn halves(b: &mut Builder, x: Value) -> [Value; 2] {
    let high = b.binary_int(Op::ShrUnsigned, x, 32);
    [x, high].map(|half| b.convert(half, Type::I32))
}

pub fn join(b: &mut Builder, halves: [Value; 2]) -> Value {
    let [low, high] = halves.map(|half| b.convert_unsigned(half, Type::I64));
    let high = b.binary_int(Op::Shl, high, 32);
    b.or(high, low)
}

/// Shifts an `I64` by a count of either width.
pub fn shift(b: &mut Builder, op: Op, x: Value, count: Value) -> Value {
    if let Some(count) = b.kernel.signed_constant(count) {
        return b.binary_int(op, x, count);
    }
    let count = b.convert(count, Type::I32);
    let [low, high] = halves(b, x);
    // Bits leave the half `from`, and pass through the half `to`.
    let (from, to, along, against) = match op {
        Op::Shl => (low, high, Op::Shl, Op::ShrUnsigned),
        _ => (high, low, Op::ShrUnsigned, Op::Shl),
    };
    let (once, rest) = (b.binary_int(against, from, 1), b.not(count));
    let crossing = b.binary(against, once, rest);
    let staying = b.binary(along, to, count);
    let (mixed, moved) = (b.or(staying, crossing), b.binary(op, from, count));
    let fill = if op == Op::Shr { b.binary_int(Op::Shr, high, 31) } else { b.word(0) };

    let whole_half = b.binary_int(Op::And, count, 32);
    let is_short = b.cmp_int(Compare::Eq, whole_half, 0);
    let (from, to) = (b.select(is_short, moved, fill), b.select(is_short, mixed, moved));
    join(b, if op == Op::Shl { [from, to] } else { [to, from] })
}

pub fn rotate(b: &mut Builder, x: Value, count: Value) -> Value {
    let (count, zero) = (b.convert(count, Type::I32), b.word(0));
    let back = b.binary(Op::Sub, zero, count);
    let (left, right) = (shift(b, Op::Shl, x, count), shift(b, Op::ShrUnsigned, x, back));
    b.or(left, right)
}

pub fn multiply_high(b: &mut Builder, x: Value, y: Value, is_signed: bool) -> Value {
    let digits = |b: &mut Builder, value| {
        [b.binary_int(Op::And, value, u32::MAX.into()), b.binary_int(Op::ShrUnsigned, value, 32)]
    };
    let ([x0, x1], [y0, y1]) = (digits(b, x), digits(b, y));
    let lowest = b.binary(Op::Mul, x0, y0);
    let carry = digits(b, lowest)[1];
    let first = b.multiply_add(x1, y0, carry);
    let [first_low, first_high] = digits(b, first);
    let second = b.multiply_add(x0, y1, first_low);
    let second_high = digits(b, second)[1];
    let carries = b.binary(Op::Add, first_high, second_high);
    let mut high = b.multiply_add(x1, y1, carries);
    if is_signed {
        for (signed, other) in [(x, y), (y, x)] {
            let sign = b.binary_int(Op::Shr, signed, 63);
            let excess = b.and(sign, other);
            high = b.binary(Op::Sub, high, excess);
        }
    }
    high
}
