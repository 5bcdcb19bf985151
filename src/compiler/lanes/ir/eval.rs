//! The meaning of each pure operation, shared by constant folding and the interpreter.

use super::{Compare, Op, Type};

/// The bits of `op`'s result, of type `ty`, given the bits of its operands. `from` is the type of
/// the first operand. `None` for operations that depend on more than their operands.
pub fn evaluate(op: Op, ty: Type, from: Type, args: &[u64]) -> Option<u64> {
    let bits = match (op, args) {
        (Op::Select, &[condition, a, b]) => [b, a][usize::from(condition != 0)],
        (Op::Bitcast, &[a]) => a,
        (Op::FromHalf, &[a]) => half::f16::from_bits(a as u16).to_f32().to_bits().into(),
        (Op::Cmp(test), &[a, b]) => compare(test, from, a, b).into(),
        (Op::Convert, &[a]) => convert(ty, from, a, true),
        (Op::ConvertUnsigned, &[a]) => convert(ty, from, a, false),
        (_, &[a, ..]) if ty.is_float() => float(op, ty, a, &args[1..])?,
        (_, &[a, ..]) => integer(op, ty, a, args.get(1).copied().unwrap_or(0))?,
        _ => return None,
    };
    Some(bits & ty.mask())
}

fn compare(test: Compare, ty: Type, a: u64, b: u64) -> bool {
    let order = match test {
        _ if ty.is_float() => ty.float(a).partial_cmp(&ty.float(b)),
        Compare::Lt | Compare::Le => Some(ty.signed(a).cmp(&ty.signed(b))),
        _ => Some(a.cmp(&b)),
    };
    order.map_or(test == Compare::Ne, |order| match test {
        Compare::Eq => order.is_eq(),
        Compare::Ne => order.is_ne(),
        Compare::Lt | Compare::Below => order.is_lt(),
        Compare::Le | Compare::BelowEq => order.is_le(),
    })
}

fn convert(ty: Type, from: Type, a: u64, signed: bool) -> u64 {
    if from.is_float() {
        let value = from.float(a);
        return match (ty, signed) {
            (Type::I32, true) => value as i32 as u64,
            (Type::I32, false) => u64::from(value as u32),
            (Type::I64, true) => value as i64 as u64,
            (Type::I64, false) => value as u64,
            _ => ty.float_bits(value),
        };
    }
    let value = if signed { i128::from(from.signed(a)) } else { i128::from(a) };
    match ty {
        Type::F32 => (value as f32).to_bits().into(),
        Type::F64 => (value as f64).to_bits(),
        _ => value as u64,
    }
}

/// `F32` is computed in `f64`, which is wide enough that rounding twice is harmless, except for
/// the fused multiply-add.
fn float(op: Op, ty: Type, first: u64, rest: &[u64]) -> Option<u64> {
    let sign = 1 << (ty.bits() - 1);
    let a = ty.float(first);
    let [b, c] = [0, 1].map(|i| rest.get(i).map_or(0.0, |&bits| ty.float(bits)));
    Some(ty.float_bits(match op {
        Op::Neg => return Some(first ^ sign),
        Op::Abs => return Some(first & !sign),
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a * b,
        Op::Div => a / b,
        Op::Min | Op::Max | Op::MinOrSecond | Op::MaxOrSecond => {
            let takes_first = match op {
                _ if a.is_nan() || b.is_nan() => b.is_nan(),
                Op::Min => a.total_cmp(&b).is_lt(),
                Op::Max => a.total_cmp(&b).is_gt(),
                Op::MinOrSecond => a < b,
                _ => a > b,
            };
            return Some(if takes_first { first } else { rest[0] });
        }
        Op::Fma if ty == Type::F32 => (a as f32).mul_add(b as f32, c as f32).into(),
        Op::Fma => a.mul_add(b, c),
        Op::Sqrt => a.sqrt(),
        Op::Rsqrt => a.sqrt().recip(),
        Op::Floor => a.floor(),
        Op::Ceil => a.ceil(),
        Op::Trunc => a.trunc(),
        Op::Round => a.round_ties_even(),
        Op::NativeExp2 => a.exp2(),
        Op::NativeLog2 => a.log2(),
        Op::NativeSin => a.sin(),
        Op::NativeCos => a.cos(),
        _ => return None,
    }))
}

fn integer(op: Op, ty: Type, a: u64, b: u64) -> Option<u64> {
    let width = ty.bits();
    let (signed_a, signed_b) = (ty.signed(a), ty.signed(b));
    let count = b as u32 & (width - 1);
    let signed_divisor = if b == 0 { 1 } else { signed_b };
    Some(match op {
        Op::Add => a.wrapping_add(b),
        Op::Sub => a.wrapping_sub(b),
        Op::Mul => a.wrapping_mul(b),
        Op::MulHigh => ((i128::from(signed_a) * i128::from(signed_b)) >> width) as u64,
        Op::MulHighUnsigned => ((u128::from(a) * u128::from(b)) >> width) as u64,
        Op::Div => signed_a.wrapping_div(signed_divisor) as u64,
        Op::Rem => signed_a.wrapping_rem(signed_divisor) as u64,
        Op::DivUnsigned => a / b.max(1),
        Op::RemUnsigned => a % b.max(1),
        Op::Min => signed_a.min(signed_b) as u64,
        Op::Max => signed_a.max(signed_b) as u64,
        Op::MinUnsigned => a.min(b),
        Op::MaxUnsigned => a.max(b),
        Op::Abs => signed_a.unsigned_abs(),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Not => !a,
        Op::Shl => a << count,
        Op::Shr => (signed_a >> count) as u64,
        Op::ShrUnsigned => a >> count,
        Op::RotateLeft => a << count | a >> ((width - count) & (width - 1)),
        Op::LeadingZeros => (a as u32).leading_zeros().into(),
        Op::PopCount => a.count_ones().into(),
        Op::AnyLane | Op::Opaque(_) => a,
        _ if let Some([first, second]) = op.dot_signs() => {
            let byte = |word: u64, place: u32, is_signed: bool| match (word >> (8 * place)) as u8 {
                byte if is_signed => i64::from(byte as i8),
                byte => i64::from(byte),
            };
            (0..4).map(|at| byte(a, at, first) * byte(b, at, second)).sum::<i64>() as u64
        }
        _ => return None,
    })
}

/// Every place in a box, in the order of linear ids.
pub fn places([x, y, z]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..x * y * z).map(move |index| [index % x, index / x % y, index / x / y])
}

/// The number that up to eight bytes of memory hold.
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}
