//! Integer division, from the hardware's 32-bit one, and Gen12's float division.

use super::int64;
use crate::compiler::lanes::{Builder, Compare, LoopNotes, Op, Type, Value};

/// Any of the four integer divisions and remainders.
pub fn integers(b: &mut Builder, op: Op, x: Value, y: Value) -> Value {
    let is_signed = matches!(op, Op::Div | Op::Rem);
    let wants_quotient = matches!(op, Op::Div | Op::DivUnsigned);
    let positive = b.kernel.signed_constant(y).filter(|&divisor| divisor > 1);
    match (op, positive) {
        (Op::Div | Op::Rem, Some(divisor)) if divisor.count_ones() == 1 => {
            return by_power_of_two(b, op, x, divisor);
        }
        // The hardware's remainder has the dividend's sign, and needs a divisor that is not 0 or -1.
        (Op::Rem, None) if b.ty(x) == Type::I32 => {
            let size = b.unary(Op::Abs, y);
            let divisor = b.binary_int(Op::MaxUnsigned, size, 1);
            return b.binary(op, x, divisor);
        }
        _ => {}
    }
    let [dividend, divisor] =
        [x, y].map(|value| if is_signed { b.unary(Op::Abs, value) } else { value });
    let divisor = b.binary_int(Op::MaxUnsigned, divisor, 1);
    let unsigned_op = if wants_quotient { Op::DivUnsigned } else { Op::RemUnsigned };
    let result = match b.kernel.constant(divisor) {
        Some(constant) if !constant.is_power_of_two() => {
            let is_half_range = is_signed || b.range(dividend).lo >= 0;
            let quotient = by_constant(b, dividend, constant, is_half_range);
            let product = b.binary(Op::Mul, quotient, divisor);
            if wants_quotient { quotient } else { b.binary(Op::Sub, dividend, product) }
        }
        None if b.ty(x) == Type::I64 => int64_unsigned(b, unsigned_op, dividend, divisor),
        _ => b.binary(unsigned_op, dividend, divisor),
    };
    if !is_signed {
        return result;
    }
    let signs = if wants_quotient && b.range(y).lo < 0 { b.binary(Op::Xor, x, y) } else { x };
    let sign = b.binary_int(Op::Shr, signs, i64::from(b.ty(x).bits()) - 1);
    let flipped = b.binary(Op::Xor, result, sign);
    b.binary(Op::Sub, flipped, sign)
}

/// A signed division or remainder. A negative dividend is raised so that it rounds towards zero.
fn by_power_of_two(b: &mut Builder, op: Op, x: Value, divisor: i64) -> Value {
    let (bits, log) = (i64::from(b.ty(x).bits()), i64::from(divisor.ilog2()));
    let sign = if log == 1 { x } else { b.binary_int(Op::Shr, x, bits - 1) };
    let bias = b.binary_int(Op::ShrUnsigned, sign, bits - log);
    let raised = b.binary(Op::Add, x, bias);
    if op == Op::Div {
        return b.binary_int(Op::Shr, raised, log);
    }
    let multiple = b.binary_int(Op::And, raised, -divisor);
    b.binary(Op::Sub, x, multiple)
}

/// The unsigned quotient, by multiplying with the inverse rounded up. That needs one bit more than
/// the type has, unless `x` is at most half of the type's range.
fn by_constant(b: &mut Builder, x: Value, divisor: u64, is_half_range: bool) -> Value {
    let (ty, divisor) = (b.ty(x), u128::from(divisor));
    let log = divisor.next_power_of_two().ilog2();
    let inverse = match is_half_range {
        true => (1 << (ty.bits() + log - 1)) / divisor + 1,
        false => (((1 << log) - divisor) << ty.bits()) / divisor + 1,
    };
    let inverse = b.constant(ty, inverse as u64);
    let mut high = match ty {
        Type::I64 => int64::multiply_high(b, x, inverse, false),
        _ => b.binary(Op::MulHighUnsigned, x, inverse),
    };
    if !is_half_range {
        let rest = b.binary(Op::Sub, x, high);
        let half = b.binary_int(Op::ShrUnsigned, rest, 1);
        high = b.binary(Op::Add, high, half);
    }
    b.binary_int(Op::ShrUnsigned, high, i64::from(log) - 1)
}

/// By the hardware where both operands fit a dword, as sizes and ids do.
fn int64_unsigned(b: &mut Builder, op: Op, x: Value, y: Value) -> Value {
    let ([x_low, x_high], [y_low, y_high]) = (int64::halves(b, x), int64::halves(b, y));
    let high = b.or(x_high, y_high);
    let is_large = b.cmp_int(Compare::Ne, high, 0);
    b.branch(is_large, true, |b, is_large| {
        let result = if is_large {
            bit_by_bit(b, op, x, y)
        } else {
            let divisor = b.binary_int(Op::MaxUnsigned, y_low, 1);
            let narrow = b.binary(op, x_low, divisor);
            b.convert_unsigned(narrow, Type::I64)
        };
        [result].into_iter().collect()
    })[0]
}

/// Long division: the dividend's bits move into the remainder as the quotient's take their place.
fn bit_by_bit(b: &mut Builder, op: Op, x: Value, y: Value) -> Value {
    let initial = [x, b.int(Type::I64, 0), b.word(0)];
    let params = b.open_loop(&initial, &[]);
    let (bits, remainder, done) = (params[0], params[1], params[2]);
    let (doubled, top) =
        (b.binary_int(Op::Shl, remainder, 1), b.binary_int(Op::ShrUnsigned, bits, 63));
    let partial = b.or(doubled, top);
    let (reduced, shifted) = (b.binary(Op::Sub, partial, y), b.binary_int(Op::Shl, bits, 1));
    let marked = b.binary_int(Op::Or, shifted, 1);
    let fits = b.cmp(Compare::BelowEq, y, partial);
    let next = [
        b.select(fits, marked, shifted),
        b.select(fits, reduced, partial),
        b.binary_int(Op::Add, done, 1),
    ];
    let is_done = b.cmp_int(Compare::Eq, next[2], 64);
    b.break_if(is_done, &[next[usize::from(op == Op::RemUnsigned)]]);
    b.close_loop(&next, &[Type::I64], LoopNotes::default())[0]
}

/// `x / y` as a product, with `y` scaled so that its inverse is a normal number. Nothing if this
/// is an inverse already.
pub fn by_inverse(b: &mut Builder, x: Value, y: Value) -> Option<Value> {
    const LIMIT: f64 = (1u128 << 96) as f64;
    const SCALE: f64 = (1u64 << 32) as f64;
    let [one, large, small, up, down] =
        [1.0, LIMIT, 1.0 / LIMIT, SCALE, 1.0 / SCALE].map(|value| b.float(Type::F32, value));
    if x == one {
        return None;
    }
    let size = b.unary(Op::Abs, y);
    let is_large = b.cmp(Compare::Lt, large, size);
    let scale = b.select(is_large, down, one);
    let is_small = b.cmp(Compare::Lt, size, small);
    let scale = b.select(is_small, up, scale);
    let scaled = b.binary(Op::Mul, y, scale);
    let inverse = b.binary(Op::Div, one, scaled);
    let product = b.binary(Op::Mul, x, inverse);
    Some(b.binary(Op::Mul, product, scale))
}
