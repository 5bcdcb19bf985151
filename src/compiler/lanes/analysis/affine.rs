//! An integer as a sum of multiples of others. Whatever takes an index apart does so through this.

use smallvec::SmallVec;

use crate::compiler::lanes::{Kernel, Op, Value};

/// The most operations that one sum is made from, as shared operands could double them at each level.
const MAX_OPERATIONS: u32 = 128;

/// It equals its integer modulo the size of the narrowest type that was looked through.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Affine {
    /// Values that are not constant, each with a factor that is not zero.
    pub terms: SmallVec<[(Value, i64); 4]>,
    pub constant: i64,
}

impl From<i64> for Affine {
    fn from(constant: i64) -> Self {
        Self { constant, ..Self::default() }
    }
}

impl Affine {
    /// A value on its own, which may be a constant.
    pub fn of(kernel: &Kernel, value: Value) -> Self {
        let alone = || Self { terms: [(value, 1)][..].into(), constant: 0 };
        kernel.signed_constant(value).map_or_else(alone, Self::from)
    }

    /// `self + factor * other`, wrapping.
    pub fn plus(mut self, factor: i64, other: &Self) -> Self {
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor));
        for &(value, own) in &other.terms {
            match self.terms.iter_mut().find(|it| it.0 == value) {
                Some((_, total)) => *total = total.wrapping_add(own.wrapping_mul(factor)),
                None => self.terms.push((value, own.wrapping_mul(factor))),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self
    }

    /// The one term, if there is nothing else.
    pub fn as_multiple(&self) -> Option<(Value, i64)> {
        if let ([term], 0) = (&self.terms[..], self.constant) { Some(*term) } else { None }
    }
}

impl Kernel {
    /// The operation that makes an integer, if it is a sum, a difference or a multiple.
    pub fn linear(&self, value: Value) -> Option<Affine> {
        let (op, &[a, b]) = self.op(value).filter(|_| self.ty(value).is_integer())? else {
            return None;
        };
        let factors = match op {
            Op::Add => [1, 1],
            Op::Sub => [1, -1],
            Op::Mul => [self.signed_constant(b)?, 0],
            Op::Shl => [1 << (self.constant(b)? % u64::from(self.ty(value).bits())), 0],
            _ => return None,
        };
        let parts = [a, b].into_iter().zip(factors);
        Some(parts.fold(Affine::default(), |sum, (part, by)| sum.plus(by, &Affine::of(self, part))))
    }

    /// If a value is the sign extension of the low bits of another: that other, and how many bits.
    pub fn sign_extended(&self, value: Value) -> Option<(Value, u32)> {
        let (Op::Shr, &[raised, by]) = self.op(value)? else { return None };
        let (Op::Shl, &[whole, same]) = self.op(raised)? else { return None };
        let bits = self.ty(value).bits();
        Some((whole, bits - self.constant(by).filter(|_| by == same)? as u32 % bits))
    }

    /// Takes an integer apart, through [linear](Self::linear) operations and conversions between
    /// integers, for as long as `opens` says so of a value and its depth.
    pub fn affine(&self, value: Value, opens: impl Fn(Value, u32) -> bool) -> Affine {
        self.affine_sum(&[(value, 1)], opens)
    }

    /// The same for a sum of multiples.
    pub fn affine_sum(&self, terms: &[(Value, i64)], opens: impl Fn(Value, u32) -> bool) -> Affine {
        let (mut sum, mut budget) = (Affine::default(), MAX_OPERATIONS);
        let mut pending: SmallVec<[_; 8]> =
            terms.iter().rev().map(|&(it, by)| (it, by, 0)).collect();
        while let Some((value, factor, depth)) = pending.pop() {
            let parts = match self.op(value).filter(|_| budget > 0 && opens(value, depth)) {
                Some((Op::Convert | Op::ConvertUnsigned, &[same]))
                    if self.ty(same).is_integer() =>
                {
                    Some(Affine { terms: [(same, 1)][..].into(), constant: 0 })
                }
                other => other.and_then(|_| self.linear(value)),
            };
            let Some(parts) = parts else {
                sum = sum.plus(factor, &Affine::of(self, value));
                continue;
            };
            budget -= 1;
            sum.constant = sum.constant.wrapping_add(parts.constant.wrapping_mul(factor));
            pending.extend(
                parts
                    .terms
                    .iter()
                    .rev()
                    .map(|&(part, by)| (part, by.wrapping_mul(factor), depth + 1)),
            );
        }
        sum
    }
}
