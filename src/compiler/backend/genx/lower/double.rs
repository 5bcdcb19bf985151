//! Correctly rounded division, roots and rounding of doubles, from fused multiply-adds.

use super::int64;
use crate::compiler::lanes::{Builder, Compare, Op, Type, Value};

const FRACTION_BITS: i64 = 52;
const FRACTION: i64 = (1 << FRACTION_BITS) - 1;
const BIAS: i64 = 1023;
const INFINITE_EXPONENT: i64 = 2047;
/// Enough to make any denormal normal.
const DENORMAL_SHIFT: i32 = 54;

fn double(b: &mut Builder, value: f64) -> Value {
    b.float(Type::F64, value)
}

fn fma(b: &mut Builder, x: Value, y: Value, z: Value) -> Value {
    b.op(Op::Fma, Type::F64, &[x, y, z])
}

/// `z - x * y`, rounded once.
fn residual(b: &mut Builder, x: Value, y: Value, z: Value) -> Value {
    let negated = b.unary(Op::Neg, x);
    fma(b, negated, y, z)
}

/// `size`, which has no sign, with that of the bits `sign`.
fn with_sign(b: &mut Builder, size: Value, sign: Value) -> Value {
    let [size, sign] = [size, sign].map(|value| b.bitcast(value, Type::I64));
    let sign = b.binary_int(Op::And, sign, i64::MIN);
    let bits = b.or(size, sign);
    b.bitcast(bits, Type::F64)
}

fn is_positive_and_finite(b: &mut Builder, x: Value) -> Value {
    let [zero, infinity] = [0.0, f64::INFINITY].map(|limit| double(b, limit));
    let (above, below) = (b.cmp(Compare::Lt, zero, x), b.cmp(Compare::Lt, x, infinity));
    b.and(above, below)
}

/// A positive, finite `x` as a double in `1..2` and an `I32` exponent.
fn decompose(b: &mut Builder, x: Value) -> (Value, Value) {
    let [least, scale] =
        [f64::MIN_POSITIVE, 2f64.powi(DENORMAL_SHIFT)].map(|value| double(b, value));
    let scaled = b.binary(Op::Mul, x, scale);
    let is_denormal = b.cmp(Compare::Lt, x, least);
    let normal = b.select(is_denormal, scaled, x);
    let biases = [BIAS + i64::from(DENORMAL_SHIFT), BIAS].map(|bias| b.int(Type::I32, bias));
    let bias = b.select(is_denormal, biases[0], biases[1]);

    let bits = b.bitcast(normal, Type::I64);
    let biased = b.binary_int(Op::ShrUnsigned, bits, FRACTION_BITS);
    let biased = b.convert(biased, Type::I32);
    let fraction = b.binary_int(Op::And, bits, FRACTION);
    let significand = b.binary_int(Op::Or, fraction, BIAS << FRACTION_BITS);
    (b.bitcast(significand, Type::F64), b.binary(Op::Sub, biased, bias))
}

/// The bits of a double that has this `I32` in its exponent field, and nothing else.
fn exponent_field(b: &mut Builder, biased: Value) -> Value {
    let biased = b.convert_unsigned(biased, Type::I64);
    b.binary_int(Op::Shl, biased, FRACTION_BITS)
}

pub fn divide(b: &mut Builder, x: Value, y: Value) -> Value {
    let sizes = [x, y].map(|value| b.unary(Op::Abs, value));
    let [(top, top_exponent), (bottom, bottom_exponent)] = sizes.map(|size| decompose(b, size));
    let doubled = b.binary(Op::Add, top, top);
    let exponent = b.binary(Op::Sub, top_exponent, bottom_exponent);
    let lower = b.binary_int(Op::Sub, exponent, 1);
    let is_less = b.cmp(Compare::Lt, top, bottom);
    let (top, exponent) = (b.select(is_less, doubled, top), b.select(is_less, lower, exponent));
    let quotient = extended_quotient(b, top, bottom);
    let size = round_extended(b, quotient, exponent);
    let [x_bits, y_bits] = [x, y].map(|value| b.bitcast(value, Type::I64));
    let signs = b.binary(Op::Xor, x_bits, y_bits);
    let ordinary = with_sign(b, size, signs);

    // With a zero, an infinity or a NaN it is a product, once zero and infinity are swapped in `y`.
    let [x_is_ordinary, y_is_ordinary] = sizes.map(|size| is_positive_and_finite(b, size));
    let swapped = b.binary_int(Op::Xor, y_bits, INFINITE_EXPONENT << FRACTION_BITS);
    let swapped = b.bitcast(swapped, Type::F64);
    let is_nan = b.cmp(Compare::Ne, y, y);
    let stays = b.or(y_is_ordinary, is_nan);
    let factor = b.select(stays, y, swapped);
    let special = b.binary(Op::Mul, x, factor);
    let is_ordinary = b.and(x_is_ordinary, y_is_ordinary);
    b.select(is_ordinary, ordinary, special)
}

/// A quotient in `1..2` as an integer: its first 54 bits, then a bit that says if any more are set.
fn extended_quotient(b: &mut Builder, top: Value, bottom: Value) -> Value {
    let (narrow_one, narrow) = (b.float(Type::F32, 1.0), b.convert(bottom, Type::F32));
    let estimate = b.binary(Op::Div, narrow_one, narrow);
    let [zero, one, half_ulp] = [0.0, 1.0, f64::EPSILON / 2.0].map(|value| double(b, value));
    let mut inverse = b.convert(estimate, Type::F64);
    for _ in 0..2 {
        let error = residual(b, bottom, inverse, one);
        inverse = fma(b, inverse, error, inverse);
    }
    let rough = b.binary(Op::Mul, top, inverse);
    let rest = residual(b, bottom, rough, top);
    let near = fma(b, rest, inverse, rough);

    let (rest, ulp) = (residual(b, bottom, near, top), double(b, f64::EPSILON));
    let below = b.binary(Op::Sub, near, ulp);
    let is_above = b.cmp(Compare::Lt, rest, zero);
    let floor = b.select(is_above, below, near);
    let rest = residual(b, bottom, floor, top);
    let halfway = b.binary(Op::Mul, bottom, half_ulp);

    let bits = b.bitcast(floor, Type::I64);
    let fraction = b.binary_int(Op::And, bits, FRACTION);
    let mut extended = b.binary_int(Op::Or, fraction, FRACTION + 1);
    for threshold in [halfway, zero] {
        extended = b.binary_int(Op::Shl, extended, 1);
        let set = b.binary_int(Op::Or, extended, 1);
        let is_past = b.cmp(Compare::Lt, threshold, rest);
        extended = b.select(is_past, set, extended);
    }
    extended
}

/// The bits of the double nearest to an [`extended_quotient`] times two to the `exponent`.
fn round_extended(b: &mut Builder, extended: Value, exponent: Value) -> Value {
    const EXTRA_BITS: i64 = 2;
    const DROPS_EVERYTHING: i64 = 60;
    // One less than the biased exponent, as the leading bit carries into the field.
    let field = b.binary_int(Op::Add, exponent, BIAS - 1);
    let extra = b.int(Type::I32, EXTRA_BITS);
    let dropped = b.binary(Op::Sub, extra, field);
    let dropped = b.binary(Op::Max, dropped, extra);
    let dropped = b.binary_int(Op::Min, dropped, DROPS_EVERYTHING);
    let field = b.binary_int(Op::Max, field, 0);
    let field = b.binary_int(Op::Min, field, INFINITE_EXPONENT - 1);
    let field = exponent_field(b, field);

    let (kept, width) = (int64::shift(b, Op::ShrUnsigned, extended, dropped), b.word(64));
    let remaining = b.binary(Op::Sub, width, dropped);
    let lost = int64::shift(b, Op::Shl, extended, remaining);
    let odd = b.binary_int(Op::And, kept, 1);
    let (lost, half) = (b.or(lost, odd), b.int(Type::I64, i64::MIN));
    let down = b.binary(Op::Add, field, kept);
    let up = b.binary_int(Op::Add, down, 1);
    let rounds_up = b.cmp(Compare::Below, half, lost);
    let rounded = b.select(rounds_up, up, down);
    b.binary_int(Op::MinUnsigned, rounded, INFINITE_EXPONENT << FRACTION_BITS)
}

pub fn square_root(b: &mut Builder, x: Value) -> Value {
    let (significand, exponent) = decompose(b, x);
    let (doubled, odd) =
        (b.binary(Op::Add, significand, significand), b.binary_int(Op::And, exponent, 1));
    let is_odd = b.cmp_int(Compare::Ne, odd, 0);
    let square = b.select(is_odd, doubled, significand);
    let root = root_below_two(b, square);
    let half_exponent = b.binary_int(Op::Shr, exponent, 1);
    let biased = b.binary_int(Op::Add, half_exponent, BIAS);
    let scale = exponent_field(b, biased);
    let scale = b.bitcast(scale, Type::F64);
    let ordinary = b.binary(Op::Mul, root, scale);

    let [zero, nan] = [0.0, f64::NAN].map(|value| double(b, value));
    let is_negative = b.cmp(Compare::Lt, x, zero);
    let special = b.select(is_negative, nan, x);
    let is_ordinary = is_positive_and_finite(b, x);
    b.select(is_ordinary, ordinary, special)
}

/// The root of a `square` in `1..4`.
fn root_below_two(b: &mut Builder, square: Value) -> Value {
    let narrow = b.convert(square, Type::F32);
    let estimate = b.unary(Op::Rsqrt, narrow);
    let inverse = b.convert(estimate, Type::F64);
    let [zero, half, ulp] = [0.0, 0.5, f64::EPSILON].map(|value| double(b, value));
    let (mut root, mut half_inverse) =
        (b.binary(Op::Mul, square, inverse), b.binary(Op::Mul, inverse, half));
    for _ in 0..2 {
        let error = residual(b, root, half_inverse, half);
        (root, half_inverse) =
            (fma(b, root, error, root), fma(b, half_inverse, error, half_inverse));
    }
    let rest = residual(b, root, root, square);
    let near = fma(b, rest, half_inverse, root);

    // The nearest root is the one for which `root * below < square <= root * above`.
    let (above, below) = (b.binary(Op::Add, near, ulp), b.binary(Op::Sub, near, ulp));
    let [past_above, past_below] = [above, below].map(|neighbour| {
        let rest = residual(b, near, neighbour, square);
        b.cmp(Compare::Lt, zero, rest)
    });
    let root = b.select(past_below, near, below);
    b.select(past_above, above, root)
}

/// Any of the four roundings to an integer.
pub fn to_integer(b: &mut Builder, op: Op, x: Value) -> Value {
    // From here on every double is an integer, so adding it rounds.
    let [limit, one] = [(FRACTION + 1) as f64, 1.0].map(|value| double(b, value));
    let size = b.unary(Op::Abs, x);
    let raised = b.binary(Op::Add, size, limit);
    let lowered = b.binary(Op::Sub, raised, limit);
    let has_fraction = b.cmp(Compare::Lt, size, limit);
    let nearest_size = b.select(has_fraction, lowered, size);
    let nearest = with_sign(b, nearest_size, x);
    let (is_wrong, towards, start) = match op {
        Op::Floor => (b.cmp(Compare::Lt, x, nearest), Op::Sub, nearest),
        Op::Ceil => (b.cmp(Compare::Lt, nearest, x), Op::Add, nearest),
        Op::Trunc => (b.cmp(Compare::Lt, size, nearest_size), Op::Sub, nearest_size),
        _ => return nearest,
    };
    let neighbour = b.binary(towards, start, one);
    let result = b.select(is_wrong, neighbour, start);
    let result = b.unary(Op::Abs, result);
    with_sign(b, result, x)
}
