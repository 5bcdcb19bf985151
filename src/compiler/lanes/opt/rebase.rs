//! Counts from zero in a loop such as `for (i = x - 3; i <= x + 3; i++)`. Its trips are then seen to
//! be constant, and the same for every item.

use crate::compiler::lanes::{
    Compare, Counted, Loop, Op, Pass, Range, Rewriter, Stmt, Value, Values,
};

/// Ends and steps within this cannot wrap, and differ by what their low words do.
const FAR: i64 = (1 << 30) - 1;
/// How deep into the two ends their common terms are looked for.
const DEPTH: u32 = 6;

/// Emits the loop with a new counter and returns its results, if it is of that form.
pub(super) fn rebase(pass: &mut impl Pass, cx: &mut Rewriter<'_>, old: &Loop) -> Option<Values> {
    old.breaks().find_map(|exit| rebase_on(pass, cx, old, exit.condition))
}

/// The same, if `condition` compares a counter with a limit at a constant distance from its start.
fn rebase_on(
    pass: &mut impl Pass,
    cx: &mut Rewriter<'_>,
    old: &Loop,
    condition: Value,
) -> Option<Values> {
    let (form, step) = Counted::rising(cx.old, old, condition)?;
    let (start, limit) = (cx.get(old.initial[form.counter]), cx.get(form.limit));
    let lowest = if form.is_signed() { -FAR } else { 0 };
    let is_near = |range: Range| range.lo >= lowest && range.hi <= FAR;
    let is_suited = cx.new.kernel.constant(start).is_none()
        && is_near(cx.new.range(start))
        && is_near(cx.new.range(limit));
    let distance = cx.new.kernel.affine_sum(&[(limit, 1), (start, -1)], |_, depth| depth < DEPTH);
    if !(is_suited && distance.terms.is_empty() && i64::from(distance.constant as i32) < FAR) {
        return None;
    }
    // The loop goes on while the counter is less than this far from its start.
    let length = i64::from(distance.constant as i32) + i64::from(form.is_inclusive());
    let (counter, mut state) = (form.counter, cx.get_all(&old.initial));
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
