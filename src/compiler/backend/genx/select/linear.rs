//! Integers that have one stride from lane to lane, so that the first lane's value gives the rest.
//!
//! Each is computed twice, for all lanes and as a scalar for the first. Whichever form the
//! kernel's accesses do not use is dead code.

use smallvec::SmallVec;

use super::Selector;
use super::source::{Span, Src};
use crate::compiler::lanes::{Op, Value};

#[derive(Clone, Copy, Debug)]
pub struct Linear {
    /// The value in the thread's first lane.
    pub first: Src,
    /// How many of its low bits are zero.
    pub zeros: u32,
    /// What each lane adds to the one before, within a half.
    pub lane_stride: i32,
    /// What the second half adds to the first.
    pub half_stride: i32,
}

impl Linear {
    fn uniform(first: Src, zeros: u32) -> Self {
        Self { first, zeros, lane_stride: 0, half_stride: 0 }
    }

    /// The same, for the product with `factor`, whose first lane is `first`.
    pub fn scaled(self, first: Src, factor: i32) -> Self {
        Self {
            first,
            zeros: (self.zeros + factor.trailing_zeros()).min(u32::BITS),
            lane_stride: self.lane_stride.wrapping_mul(factor),
            half_stride: self.half_stride.wrapping_mul(factor),
        }
    }
}

impl Selector<'_> {
    pub(super) fn linear(&mut self, value: Value) -> Option<Linear> {
        if !self.analysis.is_scalar(value) {
            return self.linears[value.index()];
        }
        Some(Linear::uniform(self.folded(value), self.ranges[value.index()].zeros))
    }

    /// The linear form of an `I32` that is not a scalar, if it has one.
    pub(super) fn derive_linear(&mut self, value: Value) -> Option<Linear> {
        if let Some((Op::LocalId(axis), _)) = self.kernel.op(value) {
            let (lane_stride, half_stride) = self.geometry.strides(axis)?;
            let first = match (lane_stride, self.geometry.group) {
                (1, Some([x, ..])) if x <= self.geometry.width => Src::ZERO,
                _ => Src::Scalar(self.local_id(axis).dst_at(Span::SCALAR).lane(0)),
            };
            let period = if lane_stride == 1 { self.geometry.width } else { 2 };
            return Some(Linear { first, zeros: period.ilog2(), lane_stride, half_stride });
        }
        let sum = self.kernel.linear(value)?;
        let constant = sum.constant as i32;
        let mut parts: SmallVec<[Linear; 2]> = SmallVec::new();
        for &(term, factor) in &sum.terms {
            let term = self.linear(term)?;
            let first = match factor {
                1 => term.first,
                -1 => self.out.dword(term.first).negated(),
                _ => self.out.multiply(term.first, Src::int(factor as i32)),
            };
            parts.push(term.scaled(first, factor as i32));
        }
        parts.push(Linear::uniform(Src::int(constant), constant.trailing_zeros()));
        parts.into_iter().reduce(|a, b| Linear {
            first: self.out.add(a.first, b.first),
            zeros: a.zeros.min(b.zeros),
            lane_stride: a.lane_stride.wrapping_add(b.lane_stride),
            half_stride: a.half_stride.wrapping_add(b.half_stride),
        })
    }
}
