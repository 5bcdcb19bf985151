//! Where both sides of an `if` end by storing to one place, stores once after it. A whole vector is
//! then written at once, in place of two masked parts.

use crate::compiler::lanes::{
    Access, AccessKind, Block, If, Intent, Kernel, Pass, Rewriter, Stmt, Type, Value, Values,
    rewrite,
};

/// How deep an index may be, and how many stores may leave one `if`.
const INDEX_DEPTH: u32 = 6;
const MAX_STORES: usize = 4;

/// It is of use only if the kernel `has_vectors`. Each store leaves a probe behind, so that a fault
/// still names its own line.
pub fn sink_stores(mut kernel: Kernel, has_vectors: bool) -> Kernel {
    let has_stores = |side: &Block| side.accesses().iter().any(|access| access.writes());
    let mut is_candidate =
        |stmt: &Stmt| matches!(stmt, Stmt::If(_)) && stmt.blocks().all(has_stores);
    let mut pass = SinkStores { changed: has_vectors && kernel.body.any(&mut is_candidate) };
    for _ in 0..MAX_STORES {
        if std::mem::take(&mut pass.changed) {
            kernel = rewrite(&kernel, &mut pass);
        }
    }
    kernel
}

struct SinkStores {
    changed: bool,
}

impl Pass for SinkStores {
    fn replace(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) -> Option<Values> {
        let (branch, store) = (as_branch(stmt)?, last_store(cx, stmt)?);
        let data = self.without_store(cx, branch);
        cx.new.access(Access { data, ..store }, Type::I32, 0);
        self.changed = true;
        Some(cx.get_all(&branch.results))
    }
}

fn as_branch(stmt: &Stmt) -> Option<&If> {
    if let Stmt::If(branch) = stmt { Some(branch).filter(|branch| !branch.cold) } else { None }
}

fn last_effect(block: &Block) -> Option<usize> {
    block.stmts.iter().rposition(|stmt| match stmt {
        Stmt::Access(access) => access.intent != Intent::Probe,
        other => !matches!(other, Stmt::Let(_)),
    })
}

/// The store that `stmt` is or ends in on every path, with its new index and its old data.
fn last_store(cx: &mut Rewriter<'_>, stmt: &Stmt) -> Option<Access> {
    if let Stmt::Access(access) = stmt {
        let is_plain = access.kind == AccessKind::Store
            && access.mask == Value::TRUE
            && !access.volatile
            && cx.old.region(access.region).writable;
        let index = compute_here(cx, access.index, INDEX_DEPTH).filter(|_| is_plain)?;
        return Some(Access { index, ..access.clone() });
    }
    let branch = as_branch(stmt)?;
    let mut of_side = |side: &Block| last_store(cx, &side.stmts[last_effect(side)?]);
    let (a, b) = (of_side(&branch.then)?, of_side(&branch.otherwise)?);
    let place = |it: &Access| (it.region, it.index, it.scale, it.displacement, it.width);
    (place(&a) == place(&b) && cx.types(&a.data) == cx.types(&b.data))
        .then(|| Access { align: a.align.min(b.align), ..a })
}

/// An old value, if pure operations make it from what is known here.
fn compute_here(cx: &mut Rewriter<'_>, old: Value, depth: u32) -> Option<Value> {
    if cx.has(old) {
        return Some(cx.get(old));
    }
    let ((op, operands), depth) = (cx.old.op(old)?, depth.checked_sub(1)?);
    let operands: Values =
        operands.iter().map(|&it| compute_here(cx, it, depth)).collect::<Option<_>>()?;
    Some(cx.new.op(op, cx.old.ty(old), &operands))
}

impl SinkStores {
    /// Copies an `if` but for its last store, and returns what that would have stored.
    fn without_store(&mut self, cx: &mut Rewriter<'_>, old: &If) -> Values {
        let condition = cx.get(old.condition);
        let results = cx.branch(condition, false, |cx, truth| {
            let (side, mut data) = (old.side(truth), Values::new());
            let last = last_effect(side);
            for (position, stmt) in side.stmts.iter().enumerate() {
                match stmt {
                    Stmt::Access(store) if Some(position) == last => {
                        let probe = Access { intent: Intent::Probe, ..cx.translate(store) };
                        data.clone_from(&probe.data);
                        cx.emit(probe);
                    }
                    Stmt::If(inner) if Some(position) == last => {
                        data = self.without_store(cx, inner)
                    }
                    _ => self.stmt(cx, stmt),
                }
            }
            cx.get_all(&side.yields).into_iter().chain(data).collect()
        });
        cx.set_all(&old.results, &results);
        results[old.results.len()..].into()
    }
}
