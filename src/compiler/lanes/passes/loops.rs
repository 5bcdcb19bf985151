//! Reshapes loops: bounds tested once, several trips at a time, and the test at the bottom.

use crate::compiler::lanes::{
    Block, Break, Compare, Kernel, Loop, LoopNotes, Op, Pass, Range, Rewriter, Scope, Stmt,
    Unchanged, Value, Values, Variance, rewrite,
};

/// The most pure work that is repeated to move a loop's test to the bottom.
const ROTATE_SIZE: usize = 16;

/// Splits a body at its first break, if only pure operations come before it.
fn split_at_test(repeat: &Loop) -> Option<(&[Stmt], &Break, &[Stmt])> {
    let position = repeat.body.stmts.iter().position(|stmt| !matches!(stmt, Stmt::Let(_)))?;
    match repeat.body.stmts.split_at(position) {
        (head, [Stmt::Break(exit), rest @ ..]) => Some((head, exit, rest)),
        _ => None,
    }
}

/// How far to unroll counted loops that are too long to unroll whole.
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
    rewrite(kernel, &mut UnrollPartly { limits, variance: Variance::of(kernel, Scope::Thread) })
}

struct UnrollPartly {
    limits: Unrolling,
    variance: Variance,
}

/// A loop of the form `for (i = start; i < limit; i += step)`.
struct Counted {
    /// The position of `i` among the parameters.
    counter: usize,
    /// The break's comparison of `limit` with `i`.
    test: Compare,
    limit: Value,
    step: i64,
}

fn counted(kernel: &Kernel, repeat: &Loop) -> Option<Counted> {
    let (head, exit, _) = split_at_test(repeat)?;
    let (Op::Cmp(test @ (Compare::Le | Compare::BelowEq)), &[limit, index]) =
        kernel.op(exit.condition)?
    else {
        return None;
    };
    let counter = repeat.params.iter().position(|&param| param == index)?;
    let (Op::Add, &[from, step]) = kernel.op(repeat.body.yields[counter])? else { return None };
    let step = kernel.signed_constant(step).filter(|step| (1..1 << 20).contains(step))?;
    let is_fixed = !repeat.params.contains(&limit) && !head.contains(&Stmt::Let(limit));
    (from == index && is_fixed && repeat.breaks().count() == 1).then_some(Counted {
        counter,
        test,
        limit,
        step,
    })
}

/// Gives a loop whose counter indexes an array a second copy, taken when the counter's whole range
/// fits. The guard pass then proves those accesses in that copy.
pub fn hoist_bounds(kernel: &Kernel) -> Kernel {
    rewrite(kernel, &mut HoistBounds)
}

struct HoistBounds;

impl Pass for HoistBounds {
    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        let Stmt::Loop(old) = stmt else { return cx.copy(self, stmt) };
        let form =
            counted(cx.old, old).filter(|_| !old.body.has_loop() && !old.body.synchronises());
        let Some((form, capacity)) =
            form.and_then(|form| capacity(cx.old, old, &form).map(|capacity| (form, capacity)))
        else {
            return cx.copy(self, stmt);
        };
        let (start, limit) = (cx.get(old.initial[form.counter]), cx.get(form.limit));
        let [start_fits, limit_fits] =
            [start, limit].map(|end| cx.new.cmp_int(Compare::BelowEq, end, capacity));
        let fits = cx.new.and(start_fits, limit_fits);
        let overruns = cx.new.not(fits);
        let results = cx.branch(overruns, false, |cx, _| {
            cx.copy(&mut Unchanged, stmt);
            cx.get_all(&old.results)
        });
        cx.set_all(&old.results, &results);
    }
}

/// The counter's limit up to which every access in every trip that it alone indexes is in bounds.
fn capacity(kernel: &Kernel, repeat: &Loop, form: &Counted) -> Option<i64> {
    let of_access = |stmt: &Stmt| match stmt {
        Stmt::Access(access)
            if access.index == repeat.params[form.counter] && access.displacement >= 0 =>
        {
            let room = kernel
                .region(access.region)
                .size?
                .checked_sub(u64::from(access.displacement as u32 + access.bytes()))?;
            i32::try_from(room / u64::from(access.scale) + 1).ok()
        }
        _ => None,
    };
    repeat.body.stmts.iter().filter_map(of_access).min().map(i64::from)
}

impl Pass for UnrollPartly {
    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        if let Stmt::Loop(old) = stmt
            && !old.body.has_loop()
            && !old.body.synchronises()
            && (self.limits.divergent || self.variance.exit_axes(old) == 0)
            && let Some(form) = counted(cx.old, old)
            && let fitting @ 2.. = (self.limits.size / old.body.size(cx.old)).min(self.limits.trips)
        {
            unroll(cx, old, &form, 1 << fitting.ilog2());
        } else {
            cx.copy(self, stmt);
        }
    }
}

/// Emits a loop that makes `factor` trips at a time while that many remain, then the rest.
fn unroll(cx: &mut Rewriter<'_>, old: &Loop, form: &Counted, factor: i64) {
    let (initial, limit) = (cx.get_all(&old.initial), cx.get(form.limit));
    let (ty, span) = (cx.new.ty(limit), (factor - 1) * form.step);
    let no_wrap = match form.test {
        Compare::Le => cx.new.binary_int(Op::Max, limit, Range::full(ty).lo + span),
        _ => cx.new.binary_int(Op::MaxUnsigned, limit, span),
    };
    let early_limit = cx.new.binary_int(Op::Sub, no_wrap, span);
    let params = cx.new.open_loop(&initial, &[]);
    let few_remain = cx.new.cmp(form.test, early_limit, params[form.counter]);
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
    let distance =
        known(limit).zip(known(initial[form.counter])).map(|(limit, start)| (limit - start).max(0));
    let left_over = distance.map_or(factor - 1, |distance| {
        (distance.saturating_add(form.step - 1) / form.step) % factor
    });
    let Some((head, exit, _)) = split_at_test(old) else { return };
    let results = if left_over == 0 {
        cx.set_all(&old.params, &state);
        head.iter().for_each(|stmt| cx.copy(&mut Unchanged, stmt));
        cx.get_all(&exit.values)
    } else {
        let params = cx.new.open_loop(&state, &[]);
        cx.set_all(&old.params, &params);
        let yields = Unchanged.block(cx, &old.body);
        let max_trips = old.notes.max_trips.map(|_| left_over as u64);
        cx.new.close_loop(&yields, &cx.types(&old.results), LoopNotes { max_trips, unroll: false })
    };
    cx.set_all(&old.results, &results);
}

/// Turns `while (test) body` into `if (test) do body while (test)`, which branches once a trip.
/// `is_tight` says that registers are too few to carry more than a counter's test round.
pub fn rotate_loops(kernel: &Kernel, is_tight: bool) -> Kernel {
    rewrite(kernel, &mut Rotate { size: if is_tight { 1 } else { ROTATE_SIZE } })
}

struct Rotate {
    size: usize,
}

impl Pass for Rotate {
    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        if let Stmt::Loop(old) = stmt
            && let Some((head, exit, rest)) = split_at_test(old)
            && !rest.is_empty()
            && (Block { stmts: head.to_vec(), yields: Values::new() }).size(cx.old) <= self.size
        {
            self.rotate(cx, old, head, exit, rest);
        } else {
            cx.copy(self, stmt);
        }
    }
}

impl Rotate {
    fn rotate(
        &mut self,
        cx: &mut Rewriter<'_>,
        old: &Loop,
        head: &[Stmt],
        exit: &Break,
        rest: &[Stmt],
    ) {
        let computed: Values = head.iter().flat_map(Stmt::results).copied().collect();
        let run_head = |cx: &mut Rewriter<'_>, state: &[Value]| {
            cx.set_all(&old.params, state);
            head.iter().for_each(|stmt| cx.copy(&mut Unchanged, stmt));
            (cx.get(exit.condition), cx.get_all(&exit.values), cx.get_all(&computed))
        };
        let initial = cx.get_all(&old.initial);
        let (skip, skipped, first) = run_head(cx, &initial);
        let results = cx.branch(skip, false, |cx, truth| {
            if truth {
                return skipped.clone();
            }
            let (carried, notes) = cx.open_loop(old, &first);
            cx.set_all(&computed, &carried);
            rest.iter().for_each(|stmt| self.stmt(cx, stmt));
            let mut yields = cx.get_all(&old.body.yields);
            let (done, values, next) = run_head(cx, &yields);
            cx.new.break_if(done, &values);
            yields.extend(next);
            cx.new.close_loop(&yields, &cx.types(&old.results), notes)
        });
        cx.set_all(&old.results, &results);
    }
}
