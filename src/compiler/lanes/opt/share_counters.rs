//! Gives the whole group one counter, in a loop with barriers such as
//! `for (i = start + local_id; i < end; i += size)`.
//!
//! If `start`, `end` and `size` are multiples of the group's size, all items are then seen to leave
//! together, and the barriers need no votes. Either way, `i` is a sum that costs nothing to compute
//! again, so a CPU need not keep it in memory and sees which accesses are contiguous.

use crate::compiler::lanes::{
    Compare, Kernel, Loop, Op, Pass, Range, Rewriter, Scope, Stmt, Uniformity, Value, Values,
    rewrite,
};

/// Unless `is_always_worthwhile`, a loop changes only if that makes one of its exits uniform.
pub fn share_counters(kernel: Kernel, is_always_worthwhile: bool) -> Kernel {
    if !kernel.body.any(&mut |stmt| matches!(stmt, Stmt::Loop(_)) && stmt.synchronises()) {
        return kernel;
    }
    let uniformity = Uniformity::of(&kernel, Scope::Group);
    rewrite(&kernel, &mut Share { uniformity, is_always_worthwhile })
}

struct Share {
    uniformity: Uniformity,
    is_always_worthwhile: bool,
}

/// A parameter that is `own + shared`, where only `shared` moves. These are new values.
struct Counter {
    position: usize,
    own: Value,
    start: Value,
    step: Value,
    /// The low bits of `shared` that stay zero.
    zeros: u32,
}

impl Pass for Share {
    fn replace(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) -> Option<Values> {
        let (Stmt::Loop(old), true) = (stmt, stmt.synchronises()) else { return None };
        let counters: Vec<_> =
            (0..old.params.len()).filter_map(|at| self.counter(cx, old, at)).collect();
        let mut tests = Vec::new();
        for (exit, counter) in old.breaks().flat_map(|it| counters.iter().map(move |to| (it, to))) {
            let is_shared = self.ignores_own_part(cx, old, counter, exit.condition).is_some();
            tests.extend(is_shared.then_some((exit.condition, counter.position)));
        }
        let is_due = !tests.is_empty() || (self.is_always_worthwhile && !counters.is_empty());
        is_due.then(|| self.rebuild(cx, old, &counters, &tests))
    }
}

impl Share {
    fn counter(&self, cx: &mut Rewriter<'_>, old: &Loop, position: usize) -> Option<Counter> {
        let (param, initial) = (old.params[position], old.initial[position]);
        let ty = Some(cx.old.ty(param)).filter(|ty| ty.is_integer())?;
        let (Op::Add, &[a, b]) = cx.old.op(old.body.yields[position])? else { return None };
        let step = [(a, b), (b, a)].into_iter().find(|it| it.0 == param)?.1;
        let is_uniform = |value: Value| self.uniformity.is_uniform(value);
        (is_uniform(step) && !old.defines(step) && !is_uniform(initial)).then_some(())?;
        let (own, start) = match cx.old.op(initial) {
            Some((Op::Add, &[a, b])) if is_uniform(b) => (cx.get(a), cx.get(b)),
            Some((Op::Add, &[a, b])) if is_uniform(a) => (cx.get(b), cx.get(a)),
            _ => (cx.get(initial), cx.new.int(ty, 0)),
        };
        let step = cx.get(step);
        let zeros = cx.new.range(start).zeros.min(cx.new.range(step).zeros);
        Some(Counter { position, own, start, step, zeros })
    }

    /// Whether a test is `i < end` or its opposite, and each item's own part of `i` lies in low bits
    /// that are zero in both the rest and `end`.
    fn ignores_own_part(
        &self,
        cx: &mut Rewriter<'_>,
        old: &Loop,
        counter: &Counter,
        condition: Value,
    ) -> Option<()> {
        let (index, end) = match cx.old.op(condition)? {
            (Op::Cmp(Compare::Lt | Compare::Below), &[index, end])
            | (Op::Cmp(Compare::Le | Compare::BelowEq), &[end, index]) => (index, end),
            _ => return None,
        };
        let is_fixed = self.uniformity.is_uniform(end) && !old.defines(end);
        (index == old.params[counter.position] && is_fixed).then_some(())?;
        let (own, zeros) = (cx.new.range(counter.own), counter.zeros.min(cx.range(end).zeros));
        (own.lo >= 0 && own.hi < 1 << zeros).then_some(())
    }

    /// `tests` are the conditions that may use a counter's shared part alone, each with its position.
    fn rebuild(
        &mut self,
        cx: &mut Rewriter<'_>,
        old: &Loop,
        counters: &[Counter],
        tests: &[(Value, usize)],
    ) -> Values {
        let (mut initial, mut ranges) = (cx.get_all(&old.initial), vec![None; old.params.len()]);
        for &Counter { position, start, zeros, .. } in counters {
            initial[position] = start;
            ranges[position] = Some(Range { zeros, ..Range::full(cx.new.ty(start)) });
        }
        let params = cx.new.open_loop(&initial, &ranges);
        cx.set_all(&old.params, &params);
        for &Counter { position, own, .. } in counters {
            let whole = cx.new.binary(Op::Add, own, params[position]);
            cx.set(old.params[position], whole);
        }
        for stmt in &old.body.stmts {
            let test = tests.iter().find(|it| *stmt == Stmt::Let(it.0));
            let Some((&(condition, position), (op, operands))) =
                test.and_then(|it| Some((it, cx.old.op(it.0)?)))
            else {
                self.stmt(cx, stmt);
                continue;
            };
            let shared = |&it: &Value| {
                if it == old.params[position] { params[position] } else { cx.get(it) }
            };
            let operands: Values = operands.iter().map(shared).collect();
            let new = cx.new.apply(op, &operands);
            cx.set(condition, new);
        }
        let mut yields = cx.get_all(&old.body.yields);
        for &Counter { position, step, .. } in counters {
            yields[position] = cx.new.binary(Op::Add, params[position], step);
        }

        cx.new.close_loop(&yields, &cx.types(&old.results), old.notes)
    }
}
