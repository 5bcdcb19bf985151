//! Unrolls in part the counted loops that are too long to unroll whole.

use crate::compiler::lanes::{
    Compare, Counted, Kernel, Loop, LoopNotes, Op, Pass, Range, Rewriter, Scope, Stmt, Unchanged,
    Uniformity, Value, Values, rewrite,
};

/// So many trips of a shorter step cannot wrap 32 bits.
const MAX_STEP: i64 = 1 << 25;

#[derive(Clone, Copy, Debug)]
pub struct Unrolling {
    /// The size that a body may grow to.
    pub size: usize,
    /// The most trips to put in one: a power of two.
    pub trips: usize,
    /// Whether loops that items leave at different times are unrolled too.
    pub divergent: bool,
}

pub fn unroll_partly(kernel: &Kernel, limits: Unrolling) -> Kernel {
    let uniformity = Uniformity::of(kernel, Scope::Thread);
    rewrite(kernel, &mut |cx: &mut Rewriter<'_>, stmt: &Stmt| {
        if let Stmt::Loop(old) = stmt
            && !old.body.has_loop()
            && !old.body.synchronises()
            && (limits.divergent || uniformity.exit_axes(old) == 0)
            && let fitting @ 2.. = (limits.size / old.body.size(cx.old).max(1)).min(limits.trips)
        {
            unroll(cx, old, 1 << fitting.ilog2())
        } else {
            None
        }
    })
}

/// Emits a loop that makes `factor` trips at a time while that many remain, then the rest.
fn unroll(cx: &mut Rewriter<'_>, old: &Loop, factor: i64) -> Option<Values> {
    let (head, exit, _) = old.split_at_test().filter(|_| old.breaks().count() == 1)?;
    let form = Counted::upward(cx.old, old, exit.condition)?;
    let step = cx.old.signed_constant(form.step);
    let is_suited = step.map_or(!old.defines(form.step), |step| (1..MAX_STEP).contains(&step));
    is_suited.then_some(())?;
    let (initial, limit, stride) =
        (cx.get_all(&old.initial), cx.get(form.limit), cx.get(form.step));
    let span = cx.new.binary_int(Op::Mul, stride, factor - 1);
    let span = cx.new.binary_int(Op::Sub, span, form.is_inclusive().into());
    let least = if form.is_signed() { Range::full(cx.new.ty(limit)).lo } else { 0 };
    let lowest = cx.new.binary_int(Op::Add, span, least);
    let no_wrap =
        cx.new.binary(if form.is_signed() { Op::Max } else { Op::MaxUnsigned }, limit, lowest);
    let early_limit = cx.new.binary(Op::Sub, no_wrap, span);
    // With a step that is negative or vast, all the trips are left to the second loop.
    let (is_modest, none) =
        (cx.new.cmp_int(Compare::Below, stride, MAX_STEP), cx.new.int(cx.new.ty(limit), least));
    let early_limit = cx.new.select(is_modest, early_limit, none);
    let below = if form.is_signed() { Compare::Lt } else { Compare::Below };
    let params = cx.new.open_loop(&initial, &[]);
    let many_remain = cx.new.cmp(below, params[form.counter], early_limit);
    let few_remain = cx.new.not(many_remain);
    cx.new.break_if(few_remain, &params);
    let mut state = params;
    for _ in 0..factor {
        cx.set_all(&old.params, &state);
        let work = old.body.stmts.iter().filter(|stmt| !matches!(stmt, Stmt::Break(_)));
        work.for_each(|stmt| cx.copy(&mut Unchanged, stmt));
        state = cx.get_all(&old.body.yields);
    }
    let notes = LoopNotes {
        max_trips: old.notes.max_trips.map(|trips| trips / factor as u64),
        unroll: false,
    };
    let state = cx.new.close_loop(&state, &cx.types(&old.params), notes);

    let known = |value: Value| cx.new.kernel.signed_constant(value).filter(|&number| number >= 0);
    let end = known(limit).and_then(|limit| limit.checked_add(form.is_inclusive().into()));
    let distance = end.zip(known(initial[form.counter])).map(|(end, start)| (end - start).max(0));
    let trips = distance.zip(step).map(|(distance, step)| distance.saturating_add(step - 1) / step);
    // A longer step might jump the limit and wrap, and so might any that goes on at the limit.
    let is_finite =
        step.is_some_and(|step| step == 1 && !form.is_inclusive() || old.notes.max_trips.is_some());
    let left_over = trips.filter(|_| is_finite).map_or(factor - 1, |trips| trips % factor);
    Some(if left_over == 0 {
        cx.set_all(&old.params, &state);
        head.iter().for_each(|stmt| cx.copy(&mut Unchanged, stmt));
        cx.get_all(&exit.values)
    } else {
        let params = cx.new.open_loop(&state, &[]);
        cx.set_all(&old.params, &params);
        let yields = Unchanged.block(cx, &old.body);
        let max_trips = if is_finite { Some(left_over as u64) } else { old.notes.max_trips };
        cx.new.close_loop(&yields, &cx.types(&old.results), LoopNotes { max_trips, unroll: false })
    })
}
