//! Finds counted loops: those that compare an induction variable with a limit that does not change.

use crate::compiler::lanes::{Compare, Kernel, Loop, Op, Value};

/// A loop of the form `for (i = start; i < limit; i += step)`, or one like it.
#[derive(Clone, Copy, Debug)]
pub struct Counted {
    /// The position of `i` among the parameters.
    pub counter: usize,
    pub step: Value,
    pub is_subtracted: bool,
    pub limit: Value,
    /// The loop goes on while `i test limit`, or if it is not `counter_is_left`, `limit test i`.
    pub test: Compare,
    pub counter_is_left: bool,
    /// Whether it tests `i` after the step, rather than before.
    pub tests_next: bool,
}

impl Counted {
    /// The loop's form, given a comparison that holds for as long as it goes on.
    pub fn matching(
        kernel: &Kernel,
        repeat: &Loop,
        (test, a, b): (Compare, Value, Value),
    ) -> Option<Self> {
        [(a, b, true), (b, a, false)].into_iter().find_map(|(tested, limit, counter_is_left)| {
            let mut pairs = repeat.params.iter().zip(&repeat.body.yields);
            let counter = pairs.position(|(&param, &next)| tested == param || tested == next)?;
            let (step, is_subtracted) = Self::step(kernel, repeat, counter)?;
            let tests_next = tested != repeat.params[counter];
            Some(Self { counter, step, is_subtracted, limit, test, counter_is_left, tests_next })
        })
    }

    /// What is added to a parameter in each trip, or if the flag is set, subtracted.
    pub fn step(kernel: &Kernel, repeat: &Loop, position: usize) -> Option<(Value, bool)> {
        let param = Some(repeat.params[position]).filter(|&param| kernel.ty(param).is_integer())?;
        match kernel.op(repeat.body.yields[position])? {
            (Op::Add, &[a, b]) if a == param || b == param => {
                Some((if a == param { b } else { a }, false))
            }
            (Op::Sub, &[a, b]) if a == param => Some((b, true)),
            _ => None,
        }
    }

    /// The form of a loop that breaks on `condition`, if it tests its counter before adding the step,
    /// and goes on while that is below a fixed limit.
    pub fn upward(kernel: &Kernel, repeat: &Loop, condition: Value) -> Option<Self> {
        let (Op::Cmp(test), &[a, b]) = kernel.op(condition)? else { return None };
        let form = Self::matching(kernel, repeat, test.negated(a, b))?;
        let is_plain = form.counter_is_left && !form.tests_next && !form.is_subtracted;
        let is_ordered = !matches!(test, Compare::Eq | Compare::Ne);
        (is_plain && is_ordered && !repeat.defines(form.limit)).then_some(form)
    }

    /// The same, if the step is a positive constant. Also gives that constant.
    pub fn rising(kernel: &Kernel, repeat: &Loop, condition: Value) -> Option<(Self, i64)> {
        let form = Self::upward(kernel, repeat, condition)?;
        Some((form, kernel.signed_constant(form.step).filter(|step| (1..1 << 20).contains(step))?))
    }

    /// The same for a loop that is just `for (i = start; i < limit; i += step)`, with no other exit.
    pub fn plain(kernel: &Kernel, repeat: &Loop) -> Option<(Self, i64)> {
        let (_, exit, _) = repeat.split_at_test().filter(|_| repeat.breaks().count() == 1)?;
        Self::rising(kernel, repeat, exit.condition).filter(|(form, _)| !form.is_inclusive())
    }

    /// The most trips of `for (i = start; i < min(end, start + trips); i++)`. If that sum wraps, it has none.
    pub fn window(kernel: &Kernel, repeat: &Loop) -> Option<u64> {
        let (form, _) = Self::plain(kernel, repeat).filter(|it| it.1 == 1)?;
        let least = if form.is_signed() { Op::Min } else { Op::MinUnsigned };
        let (_, ends) = kernel.op(form.limit).filter(|it| it.0 == least)?;
        let start = repeat.initial[form.counter];
        let length = |&end: &Value| {
            let is_open = |value: Value, depth| depth < 2 && kernel.ty(value) == kernel.ty(start);
            let distance = kernel.affine_sum(&[(end, 1), (start, -1)], is_open);
            u16::try_from(distance.constant).ok().filter(|_| distance.terms.is_empty())
        };
        ends.iter().filter_map(length).min().map(u64::from)
    }

    pub const fn is_signed(&self) -> bool {
        matches!(self.test, Compare::Lt | Compare::Le)
    }

    /// Whether the loop also goes on with its counter at the limit.
    pub const fn is_inclusive(&self) -> bool {
        matches!(self.test, Compare::Le | Compare::BelowEq)
    }
}
