//! Counts from zero in a loop such as `for (i = x - 3; i <= x + 3; i++)`. Its trips are then seen to
//! be constant, and the same for every item.

use super::addresses::constant_difference;
use crate::compiler::lanes::{Compare, Loop, Op, Pass, Range, Rewriter, Stmt, Value, Values};

/// Ends and steps within this cannot wrap, and differ by what their low words do.
const FAR: i64 = 1 << 29;

/// The pass that does nothing else.
pub(super) struct Rebase;

impl Pass for Rebase {
    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        let results = if let Stmt::Loop(old) = stmt { rebase(self, cx, old) } else { None };
        match results {
            Some(results) => cx.set_all(stmt.results(), &results),
            None => cx.copy(self, stmt),
        }
    }
}

/// A break that compares a counter with a limit at a constant distance from the counter's start.
struct Window {
    condition: Value,
    counter: usize,
    step: i64,
    /// The loop goes on while the counter is less than this far from its start.
    length: i64,
}

fn window(cx: &mut Rewriter<'_>, old: &Loop, condition: Value) -> Option<Window> {
    let (Op::Cmp(test), &[limit, index]) = cx.old.op(condition)? else { return None };
    let counter = old.params.iter().position(|&param| param == index)?;
    let (Op::Add, &[from, step]) = cx.old.op(old.body.yields[counter])? else { return None };
    let step =
        cx.old.signed_constant(step).filter(|step| from == index && (1..FAR).contains(step))?;
    let is_inside = |stmt: &Stmt| stmt.results().contains(&limit);
    if old.params.contains(&limit) || old.body.stmts.iter().any(is_inside) {
        return None;
    }
    let (start, limit) = (cx.get(old.initial[counter]), cx.get(limit));
    let (lowest, is_inclusive) = match test {
        Compare::Le | Compare::Lt => (-FAR, test == Compare::Lt),
        Compare::BelowEq | Compare::Below => (0, test == Compare::Below),
        Compare::Eq | Compare::Ne => return None,
    };
    let is_near = |range: Range| range.lo >= lowest && range.hi <= FAR;
    let is_suited = cx.new.kernel.constant(start).is_none()
        && is_near(cx.new.range(start))
        && is_near(cx.new.range(limit));
    let distance = constant_difference(&cx.new.kernel, limit, start).filter(|_| is_suited)?;
    Some(Window { condition, counter, step, length: i64::from(distance) + i64::from(is_inclusive) })
}

/// Emits the loop with a new counter and returns its results, if it is of that form.
pub(super) fn rebase(pass: &mut impl Pass, cx: &mut Rewriter<'_>, old: &Loop) -> Option<Values> {
    let Window { condition, counter, step, length } =
        old.breaks().find_map(|exit| window(cx, old, exit.condition))?;
    let initial = cx.get_all(&old.initial);
    let (start, mut state) = (initial[counter], initial);
    state[counter] = cx.new.int(cx.new.ty(start), 0);
    let mut ranges = vec![None; state.len()];
    ranges[counter] = Some(Range::between(0, length.max(0) + step - 1));
    let params = cx.new.open_loop(&state, &ranges);
    cx.set_all(&old.params, &params);
    let index = cx.new.binary(Op::Add, start, params[counter]);
    cx.set(old.params[counter], index);
    for stmt in &old.body.stmts {
        if *stmt == Stmt::Let(condition) {
            let length = cx.new.int(cx.new.ty(start), length);
            let is_done = cx.new.cmp(Compare::Le, length, params[counter]);
            cx.set(condition, is_done);
        } else {
            pass.stmt(cx, stmt);
        }
    }
    let mut yields = cx.get_all(&old.body.yields);
    yields[counter] = cx.new.binary_int(Op::Add, params[counter], step);
    Some(cx.new.close_loop(&yields, &cx.types(&old.results), old.notes))
}
