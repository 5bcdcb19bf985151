//! Intervals: what can be said of an integer without knowing it.
//!
//! Bounds checks are removed on the strength of this file, so every rule must hold for every
//! operand, wrapping included. A property test holds it to [`evaluate`].

use crate::binary::{Bounds, Facts, block};
use crate::compiler::lanes::{Compare, Op, Type, evaluate};

/// The most trailing zeros worth tracking.
const MAX_ZEROS: u32 = 16;

/// A value, read as signed, lies in `lo..=hi` and ends in at least `zeros` zero bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub lo: i64,
    pub hi: i64,
    pub zeros: u32,
}

impl Range {
    /// No target allows more items along one axis of a group.
    pub const MAX_GROUP_SIDE: i64 = 1024;

    /// What the API and a variant's facts guarantee of an integer in the launch block.
    pub fn of_launch_word(facts: &Facts, offset: u32, ty: Type) -> Self {
        let Bounds { lo, hi, zeros } = facts.bounds(offset);
        let low_word = Self { lo: lo.into(), hi: hi.into(), zeros: zeros.min(MAX_ZEROS) };
        let is_whole = ty == Type::I32 || lo >= 0 && facts.word(offset + 4) == Some(0);
        let own =
            if is_whole { low_word } else { Self { zeros: low_word.zeros, ..Self::full(ty) } };
        let is_in =
            |field: u32| ty == Type::I32 && (field..block::axis_word(field, 3)).contains(&offset);
        let guaranteed = match () {
            () if is_in(block::ENQUEUED_SIZE) || is_in(block::GROUP_SIZE) => {
                Self::between(1, Self::MAX_GROUP_SIDE)
            }
            () if is_in(block::GLOBAL_SIZE) || is_in(block::GROUP_COUNT) => {
                Self::between(1, block::MAX_GLOBAL_END.into())
            }
            () if is_in(block::GLOBAL_OFFSET) => Self::between(0, block::MAX_GLOBAL_END.into()),
            () => Self::full(ty),
        };
        guaranteed.intersect(own)
    }

    pub const fn full(ty: Type) -> Self {
        match ty {
            Type::Bool => Self::between(0, 1),
            Type::I32 => Self::between(i32::MIN as i64, i32::MAX as i64),
            _ => Self::between(i64::MIN, i64::MAX),
        }
    }

    pub const fn between(lo: i64, hi: i64) -> Self {
        Self { lo, hi, zeros: 0 }
    }

    pub fn exactly(value: i64) -> Self {
        Self { lo: value, hi: value, zeros: value.trailing_zeros().min(MAX_ZEROS) }
    }

    pub fn single(self) -> Option<i64> {
        (self.lo == self.hi).then_some(self.lo)
    }

    pub fn fits(self, ty: Type) -> bool {
        self.lo >= Self::full(ty).lo && self.hi <= Self::full(ty).hi
    }

    pub fn union(self, other: Self) -> Self {
        let zeros = self.zeros.min(other.zeros);
        Self { lo: self.lo.min(other.lo), hi: self.hi.max(other.hi), zeros }
    }

    /// What both say. If they contradict each other the code is dead, and `self` will do.
    pub fn intersect(self, other: Self) -> Self {
        let zeros = self.zeros.max(other.zeros);
        let low_bits = (1 << zeros) - 1;
        let lo = self.lo.max(other.lo).saturating_add(low_bits) & !low_bits;
        let hi = self.hi.min(other.hi) & !low_bits;
        if lo <= hi { Self { lo, hi, zeros } } else { self }
    }

    /// The range of a result that is `lo..=hi` before wrapping to `ty`.
    pub fn wrapped(ty: Type, lo: i128, hi: i128, zeros: u32) -> Self {
        let (full, zeros) = (Self::full(ty), zeros.min(MAX_ZEROS));
        if lo >= full.lo.into() && hi <= full.hi.into() {
            Self { lo: lo as i64, hi: hi as i64, zeros }
        } else {
            Self { zeros, ..full }
        }
    }

    pub fn wide(self) -> (i128, i128) {
        (self.lo.into(), self.hi.into())
    }

    /// The bounds of the same bits read as unsigned.
    fn unsigned(self, ty: Type) -> (i128, i128) {
        let modulus = 1 << ty.bits();
        match self.wide() {
            (lo, hi) if lo >= 0 => (lo, hi),
            (lo, hi) if hi < 0 => (lo + modulus, hi + modulus),
            _ => (0, modulus - 1),
        }
    }

    /// The range of `op`'s result, of type `ty`, given ranges for operands of which the first has
    /// type `from`.
    pub fn of(op: Op, ty: Type, from: Type, args: &[Self]) -> Self {
        if ty.is_float() || from.is_float() {
            return Self::full(ty);
        }
        if args.iter().all(|arg| arg.lo == arg.hi) {
            let mut bits = [0; 3];
            for (bits, arg) in bits.iter_mut().zip(args) {
                *bits = arg.lo as u64 & if op == Op::Select { u64::MAX } else { from.mask() };
            }
            if let Some(result) = evaluate(op, ty, from, &bits[..args.len()]) {
                return Self::exactly(ty.signed(result));
            }
        }
        match (op, args) {
            (Op::Select, &[condition, a, b]) => match condition.single() {
                Some(0) => b,
                Some(_) => a,
                None => a.union(b),
            },
            (Op::Cmp(test), &[a, b]) => compare(test, from, a, b)
                .map_or(Self::full(ty), |truth| Self::exactly(truth.into())),
            (_, &[a]) => unary(op, ty, from, a),
            (_, &[a, b]) => binary(op, ty, a, b),
            _ => Self::full(ty),
        }
    }
}

fn compare(test: Compare, ty: Type, a: Range, b: Range) -> Option<bool> {
    let ((a_lo, a_hi), (b_lo, b_hi)) = match test {
        Compare::Below | Compare::BelowEq => (a.unsigned(ty), b.unsigned(ty)),
        _ => (a.wide(), b.wide()),
    };
    let (always, never) = match test {
        Compare::Eq => (false, a_hi < b_lo || b_hi < a_lo),
        Compare::Ne => (a_hi < b_lo || b_hi < a_lo, false),
        Compare::Lt | Compare::Below => (a_hi < b_lo, a_lo >= b_hi),
        Compare::Le | Compare::BelowEq => (a_hi <= b_lo, a_lo > b_hi),
    };
    (always || never).then_some(always)
}

fn unary(op: Op, ty: Type, from: Type, a: Range) -> Range {
    let (lo, hi) = a.wide();
    match op {
        Op::Convert | Op::AnyLane => Range::wrapped(ty, lo, hi, a.zeros),
        Op::ConvertUnsigned => {
            let (lo, hi) = a.unsigned(from);
            Range::wrapped(ty, lo, hi, a.zeros)
        }
        Op::Opaque(_) => Range { zeros: a.zeros, ..Range::full(ty) },
        Op::Not if ty != Type::Bool => Range::wrapped(ty, !hi, !lo, 0),
        Op::Abs => Range::wrapped(ty, lo.max(-hi).max(0), hi.max(-lo), a.zeros),
        Op::LeadingZeros | Op::PopCount => Range::between(0, 32),
        _ => Range::full(ty),
    }
}

fn binary(op: Op, ty: Type, a: Range, b: Range) -> Range {
    let ((a_lo, a_hi), (b_lo, b_hi)) = (a.wide(), b.wide());
    let ((ua_lo, ua_hi), (ub_lo, ub_hi)) = (a.unsigned(ty), b.unsigned(ty));
    let common_zeros = a.zeros.min(b.zeros);
    let range = |lo: i128, hi: i128, zeros: u32| Range::wrapped(ty, lo, hi, zeros);
    let corners = |apply: fn(i128, i128) -> i128, (b_lo, b_hi): (i128, i128), zeros: u32| {
        let all = [apply(a_lo, b_lo), apply(a_lo, b_hi), apply(a_hi, b_lo), apply(a_hi, b_hi)];
        range(
            all.into_iter().fold(i128::MAX, i128::min),
            all.into_iter().fold(i128::MIN, i128::max),
            zeros,
        )
    };
    let last_bit = i128::from(ty.bits() - 1);
    let counts = if b_lo >= 0 && b_hi <= last_bit { (b_lo, b_hi) } else { (0, last_bit) };
    let all_ones = |value: i128| (1 << (128 - value.leading_zeros())) - 1;
    match op {
        Op::Add => range(a_lo + b_lo, a_hi + b_hi, common_zeros),
        Op::Sub => range(a_lo - b_hi, a_hi - b_lo, common_zeros),
        Op::Mul => corners(|a, b| a * b, (b_lo, b_hi), a.zeros + b.zeros),
        Op::MulHighUnsigned => range(0, ((ua_hi as u128 * ub_hi as u128) >> ty.bits()) as i128, 0),
        Op::Shl => corners(|a, count| a << count, counts, a.zeros + counts.0 as u32),
        Op::Shr => corners(|a, count| a >> count, counts, 0),
        Op::ShrUnsigned => range(ua_lo >> counts.1, ua_hi >> counts.0, 0),
        Op::Div if b_lo >= 0 => corners(|a, b| a / b.max(1), (b_lo, b_hi), 0),
        Op::DivUnsigned => range(ua_lo / ub_hi.max(1), ua_hi / ub_lo.max(1), 0),
        Op::Rem => {
            let most = b_hi.max(-b_lo).max(1) - 1;
            range(a_lo.clamp(-most, 0), a_hi.clamp(0, most), 0)
        }
        Op::RemUnsigned => range(0, ua_hi.min(ub_hi.max(1) - 1), 0),
        Op::Min => range(a_lo.min(b_lo), a_hi.min(b_hi), common_zeros),
        Op::Max => range(a_lo.max(b_lo), a_hi.max(b_hi), common_zeros),
        Op::MinUnsigned => range(ua_lo.min(ub_lo), ua_hi.min(ub_hi), common_zeros),
        Op::MaxUnsigned => range(ua_lo.max(ub_lo), ua_hi.max(ub_hi), common_zeros),
        Op::And => range(0, ua_hi.min(ub_hi), a.zeros.max(b.zeros)),
        Op::Or => {
            let hi = all_ones(ua_hi | ub_hi).min(ua_hi + ub_hi);
            range(ua_lo.max(ub_lo), hi, common_zeros)
        }
        // The bits above those that hold both are all copies of the sign.
        Op::Xor if a_lo.min(b_lo) < 0 => {
            let most = all_ones(a_hi.max(b_hi).max(!a_lo.min(b_lo)));
            range(!most, most, common_zeros)
        }
        Op::Xor => range(0, all_ones(ua_hi | ub_hi).min(ua_hi + ub_hi), common_zeros),
        _ => Range::full(ty),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn number() -> impl Strategy<Value = i64> {
        let near = |centre: i64| (-70i64..70).prop_map(move |step| centre.wrapping_add(step));
        prop_oneof![near(0), near(0), near(i32::MAX.into()), near(i64::MAX), any::<i64>()]
    }

    /// A value, and a range that holds it.
    fn operand(ty: Type, numbers: [i64; 3], shift: u32) -> (u64, Range) {
        let mut numbers = numbers.map(|n| ty.signed((n as u64) << shift & ty.mask()));
        numbers.sort_unstable();
        let range = Range { lo: numbers[0], hi: numbers[2], zeros: shift };
        (numbers[1] as u64 & ty.mask(), range)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_result_lies_in_its_range(
            a in [number(), number(), number()],
            b in [number(), number(), number()],
            shifts in [0..3u32, 0..3u32],
            wide in any::<bool>(),
        ) {
            use Op::*;
            let (ty, other) = if wide { (Type::I64, Type::I32) } else { (Type::I32, Type::I64) };
            let ((a, a_range), (b, b_range)) = (operand(ty, a, shifts[0]), operand(ty, b, shifts[1]));
            let binary = [
                Add, Sub, Mul, MulHigh, MulHighUnsigned, Div, DivUnsigned, Rem, RemUnsigned, Min, Max,
                MinUnsigned, MaxUnsigned, And, Or, Xor, Shl, Shr, ShrUnsigned, RotateLeft,
            ];
            let tests = [Compare::Eq, Compare::Ne, Compare::Lt, Compare::Le, Compare::Below, Compare::BelowEq];
            let cases = binary.map(|op| (op, ty, 2)).into_iter()
                .chain(tests.map(|test| (Cmp(test), Type::Bool, 2)))
                .chain([(Abs, ty, 1), (Not, ty, 1), (Convert, other, 1), (ConvertUnsigned, other, 1)]);
            for (op, result_ty, arity) in cases {
                let result = result_ty.signed(evaluate(op, result_ty, ty, &[a, b][..arity]).unwrap());
                let range = Range::of(op, result_ty, ty, &[a_range, b_range][..arity]);
                prop_assert!(
                    (range.lo..=range.hi).contains(&result) && result.trailing_zeros() >= range.zeros,
                    "{op:?} of {a_range:?} and {b_range:?}: {result} is not in {range:?}"
                );
            }
        }
    }
}
