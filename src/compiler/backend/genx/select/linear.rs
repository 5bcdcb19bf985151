//! Integers that step evenly from lane to lane, so that their first lane says it all.
//!
//! Each is computed twice, for all lanes and as a scalar for the first. Whichever form the
//! kernel's accesses do not use is dead code.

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
    pub lane_step: i32,
    /// What the second half adds to the first.
    pub half_step: i32,
}

impl Linear {
    /// The same, for the product with `factor`, whose first lane is `first`.
    pub fn scaled(self, first: Src, factor: i32) -> Self {
        Self {
            first,
            zeros: (self.zeros + factor.trailing_zeros()).min(u32::BITS),
            lane_step: self.lane_step.wrapping_mul(factor),
            half_step: self.half_step.wrapping_mul(factor),
        }
    }
}

impl Selector<'_> {
    pub(super) fn linear(&mut self, value: Value) -> Option<Linear> {
        if !self.analysis.is_scalar(value) {
            return self.linears[value.index()];
        }
        let (first, zeros) = (self.folded(value), self.ranges[value.index()].zeros);
        Some(Linear { first, zeros, lane_step: 0, half_step: 0 })
    }

    /// The linear form of an `I32` that is not a scalar, if it has one.
    pub(super) fn derive_linear(&mut self, value: Value) -> Option<Linear> {
        match self.kernel.op(value)? {
            (Op::LocalId(axis), _) => {
                let (lane_step, half_step) = self.geometry.steps(axis)?;
                let first = match (lane_step, self.geometry.group) {
                    (1, Some([x, ..])) if x <= self.geometry.width => Src::ZERO,
                    _ => Src::Scalar(self.local_id(axis).dst_at(Span::SCALAR).lane(0)),
                };
                let period = if lane_step == 1 { self.geometry.width } else { 2 };
                Some(Linear { first, zeros: period.ilog2(), lane_step, half_step })
            }
            (op @ (Op::Add | Op::Sub), &[a, b]) => {
                let (a, mut b) = (self.linear(a)?, self.linear(b)?);
                if op == Op::Sub {
                    b = b.scaled(self.out.dword(b.first).negated(), -1);
                }
                Some(Linear {
                    first: self.out.add(a.first, b.first),
                    zeros: a.zeros.min(b.zeros),
                    lane_step: a.lane_step.wrapping_add(b.lane_step),
                    half_step: a.half_step.wrapping_add(b.half_step),
                })
            }
            _ => {
                let (a, factor) = self.constant_product(value)?;
                let a = self.linear(a)?;
                Some(a.scaled(self.out.multiply(a.first, Src::int(factor)), factor))
            }
        }
    }
}
