//! Loop versioning: a loop whose counter indexes an array gets a second copy, which is taken when the
//! counter's whole range fits. The checks in that copy can then be removed.

use crate::compiler::lanes::{
    Builder, Compare, Counted, Def, Kernel, Loop, Op, Rewriter, Stmt, Type, Unchanged, Value,
    Values, rewrite,
};

/// In a larger loop the checks cost too little to be worth compiling it twice.
const MAX_SIZE: usize = 600;

pub fn version_loops(kernel: Kernel, has_checks: bool) -> Kernel {
    if has_checks && kernel.body.has_loop() { rewrite(&kernel, &mut version) } else { kernel }
}

fn version(cx: &mut Rewriter<'_>, stmt: &Stmt) -> Option<Values> {
    let Stmt::Loop(old) = stmt else { return None };
    let (form, _) =
        Counted::plain(cx.old, old).filter(|_| !old.body.has_loop() && !old.body.synchronises())?;
    (old.body.size(cx.old) <= MAX_SIZE).then_some(())?;
    let (start, limit) = (old.initial[form.counter], form.limit);
    // The host can prove the accesses of a loop whose ends it knows.
    let is_read = |end: Value| cx.old.sources(end).any(|it| *cx.old.def(it) == Def::Result);
    let has_sizes = old.body.accesses().iter().all(|it| cx.old.region(it.region).size.is_some());
    (has_sizes || is_read(start) || is_read(limit)).then_some(())?;
    let (start, limit) = (cx.get(start), cx.get(limit));
    let capacity = capacity(&mut cx.new, old, &form)?;
    let capacity = cx.new.convert(capacity, cx.new.ty(limit));
    let [start_fits, limit_fits] =
        [start, limit].map(|end| cx.new.cmp(Compare::BelowEq, end, capacity));
    let fits = cx.new.and(start_fits, limit_fits);
    let overruns = cx.new.not(fits);
    Some(cx.branch(overruns, false, |cx, _| {
        cx.copy(&mut Unchanged, stmt);
        cx.get_all(&old.results)
    }))
}

/// The counter's limit up to which every access in every trip that it alone indexes is in bounds.
fn capacity(new: &mut Builder, repeat: &Loop, form: &Counted) -> Option<Value> {
    let mut least = None;
    for stmt in &repeat.body.stmts {
        if let Stmt::Access(access) = stmt
            && access.index == repeat.params[form.counter]
            && access.displacement >= 0
            && new.kernel.is_small(access.region)
        {
            let own = new.indices_within(access, Type::I32);
            least = Some(least.map_or(own, |least| new.binary(Op::Min, least, own)));
        }
    }
    least
}
