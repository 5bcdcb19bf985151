//! Ranges that hold only where the builder now stands, because of the branches taken to get there.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Builder;
use crate::binary::block;
use crate::compiler::lanes::{Compare, Kernel, Op, Range, Type, Value};

/// How far down an expression assumptions are looked for.
const SEARCH_DEPTH: u32 = 12;

#[derive(Debug, Default)]
pub(super) struct Assumptions {
    ranges: FxHashMap<Value, Range>,
    /// Each assumption in turn, with what it replaced.
    log: Vec<(Value, Option<Range>)>,
    /// Ranges worked out under the present assumptions.
    derived: FxHashMap<Value, Range>,
}

impl Assumptions {
    pub fn len(&self) -> usize {
        self.log.len()
    }

    fn set(&mut self, value: Value, range: Range) {
        self.log.push((value, self.ranges.insert(value, range)));
        self.derived = FxHashMap::default();
    }

    /// Withdraws all but the first `keep` assumptions, and returns them in order.
    pub fn withdraw(&mut self, keep: usize) -> Vec<(Value, Range)> {
        let mut withdrawn = Vec::new();
        for (value, before) in self.log.drain(keep..).rev() {
            let range = match before {
                Some(before) => self.ranges.insert(value, before),
                None => self.ranges.remove(&value),
            };
            withdrawn.extend(range.map(|range| (value, range)));
            self.derived = FxHashMap::default();
        }
        withdrawn.reverse();
        withdrawn
    }
}

impl Builder {
    /// What holds of `value` here.
    pub fn range(&mut self, value: Value) -> Range {
        self.range_within(value, SEARCH_DEPTH)
    }

    fn range_within(&mut self, value: Value, depth: u32) -> Range {
        let mut range = self.ranges[value.index()];
        let ty = self.ty(value);
        if self.assumed.log.is_empty() || range.single().is_some() || ty.is_float() {
            return range;
        }
        if let Some(&derived) = self.assumed.derived.get(&value) {
            return derived;
        }
        if let Some(&assumed) = self.assumed.ranges.get(&value) {
            range = range.intersect(assumed);
        }
        if depth == 0 {
            return range;
        }
        if let Some((op, operands)) = self.kernel.op(value) {
            let operands: SmallVec<[Value; 3]> = operands.into();
            let ranges: SmallVec<[Range; 3]> =
                operands.iter().map(|&operand| self.range_within(operand, depth - 1)).collect();
            range = range.intersect(self.result_range(op, ty, &operands, &ranges));
        }
        self.assumed.derived.insert(value, range);
        range
    }

    /// The range of an operation's result, given its operands'.
    pub(super) fn result_range(
        &self,
        op: Op,
        ty: Type,
        operands: &[Value],
        ranges: &[Range],
    ) -> Range {
        match operands.first() {
            // Assumptions speak of this lane alone, and must not remove a check.
            Some(_) if matches!(op, Op::AnyLane | Op::Opaque(_)) => Range::full(ty),
            Some(&first) => Range::of(op, ty, self.ty(first), ranges),
            None => input_range(&self.kernel, op, ty),
        }
    }

    pub(super) fn assumed_constant(&mut self, value: Value) -> Option<Value> {
        let only = self.assumed.ranges.get(&value)?.single()?;
        Some(self.int(self.ty(value), only))
    }

    /// Runs `query` with only what was assumed in the frames down to `depth`.
    pub(super) fn as_seen_from<T>(
        &mut self,
        depth: usize,
        query: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let keep = self.frames.get(depth + 1).map_or(self.assumed.len(), |frame| frame.assumptions);
        let withdrawn = self.assumed.withdraw(keep);
        let answer = query(self);
        withdrawn.into_iter().for_each(|(value, range)| self.assumed.set(value, range));
        answer
    }

    /// Takes `condition` to be `truth` for the rest of the current block.
    pub fn assume(&mut self, condition: Value, truth: bool) {
        let known = Range::exactly(truth.into());
        if self.kernel.constant(condition).is_some()
            || self.assumed.ranges.get(&condition) == Some(&known)
        {
            return;
        }
        self.assumed.set(condition, known);
        match (self.kernel.op(condition), truth) {
            (Some((Op::Not, &[a])), _) => self.assume(a, !truth),
            (Some((Op::And, &[a, b])), true) | (Some((Op::Or, &[a, b])), false) => {
                self.assume(a, truth);
                self.assume(b, truth);
            }
            (Some((Op::Cmp(test), &[a, b])), _) if self.ty(a).is_integer() => {
                let (test, a, b) = if truth { (test, a, b) } else { test.negated(a, b) };
                self.assume_comparison(test, a, b);
            }
            _ => {}
        }
    }

    fn assume_comparison(&mut self, test: Compare, a: Value, b: Value) {
        let (left, right) = (self.range(a), self.range(b));
        let gap = i64::from(matches!(test, Compare::Lt | Compare::Below));
        let at_most = right.hi.saturating_sub(gap);
        let at_least = Range::between(left.lo.saturating_add(gap), i64::MAX);
        match test {
            Compare::Eq => {
                self.narrow(a, right);
                self.narrow(b, left);
            }
            Compare::Ne if right.single() == Some(left.lo) => {
                self.narrow(a, Range::between(left.lo.saturating_add(1), left.hi));
            }
            Compare::Ne if right.single() == Some(left.hi) => {
                self.narrow(a, Range::between(left.lo, left.hi.saturating_sub(1)));
            }
            Compare::Lt | Compare::Le => {
                self.narrow(a, Range::between(i64::MIN, at_most));
                self.narrow(b, at_least);
            }
            Compare::Below | Compare::BelowEq if right.lo >= 0 => {
                self.narrow(a, Range::between(0, at_most));
                self.narrow(b, at_least);
            }
            _ => {}
        }
    }

    /// Assumes that `value` lies in `bounds`, and what follows for the value it was made from.
    fn narrow(&mut self, value: Value, bounds: Range) {
        let before = self.range(value);
        let range = before.intersect(bounds);
        if range == before {
            return;
        }
        self.assumed.set(value, range);
        let ty = self.ty(value);
        match self.kernel.op(value) {
            Some((Op::Convert, &[a])) if ty == Type::I64 && self.ty(a) == Type::I32 => {
                self.narrow(a, range);
            }
            Some((Op::Add, &[a, b])) => {
                if let Some(step) = self.kernel.signed_constant(b) {
                    self.narrow(a, Range::of(Op::Sub, ty, ty, &[range, Range::exactly(step)]));
                }
            }
            _ => {}
        }
    }
}

/// The range of an operation with no operands, which the launch limits guarantee.
fn input_range(kernel: &Kernel, op: Op, ty: Type) -> Range {
    let word = |field: u32, axis: u8| {
        Range::of_launch_word(&kernel.facts, kernel.header_offset(field, axis.into()), Type::I32)
    };
    match op {
        Op::LocalId(axis) => {
            let side = kernel.group.map(|group| group[usize::from(axis)].into());
            Range::between(0, side.unwrap_or(word(block::ENQUEUED_SIZE, axis).hi) - 1)
        }
        Op::GroupId(axis) => {
            let last =
                (word(block::GLOBAL_SIZE, axis).hi - 1) / word(block::ENQUEUED_SIZE, axis).lo;
            Range::between(0, last.min(word(block::GROUP_COUNT, axis).hi - 1))
        }
        Op::GlobalId(axis) => {
            let (offset, size) = (word(block::GLOBAL_OFFSET, axis), word(block::GLOBAL_SIZE, axis));
            Range::between(offset.lo, (offset.hi + size.hi).min(block::MAX_GLOBAL_END.into()) - 1)
        }
        Op::Launch(offset) if ty.is_integer() => {
            let own = Range::of_launch_word(&kernel.facts, offset, ty);
            let size = kernel.largest_size_at(offset);
            size.map_or(own, |most| Range::wrapped(ty, 0, most.into(), 0).intersect(own))
        }
        _ => Range::full(ty),
    }
}
