//! Whether a work-item may wait, in a loop, for what another item or the host writes.
//!
//! Items that run in step cannot wait for each other, and an update that is held back cannot be
//! waited for. So this is decided once, from the source, and such a kernel is not coarsened, nor
//! are its atomics privatised.

use rustc_hash::FxHashSet;

use crate::compiler::lanes::{
    Access, AccessKind, Block, Combine, Compare, Kernel, Loop, Op, RegionId, Space, Stmt, Value,
};

pub fn may_wait(kernel: &Kernel) -> bool {
    let mut writers = vec![0; kernel.regions.len()];
    for access in kernel.body.accesses() {
        writers[access.region.index()] += usize::from(access.writes());
    }
    kernel.body.any(&mut |stmt| match stmt {
        Stmt::Loop(repeat) if repeat.notes.max_trips.is_none() => waits(kernel, repeat, &writers),
        _ => false,
    })
}

/// Whether a loop's exits depend on memory that it watches. `writers` counts each region's stores.
fn waits(kernel: &Kernel, repeat: &Loop, writers: &[usize]) -> bool {
    let has_fence = repeat.body.any(&mut |stmt| matches!(stmt, Stmt::Fence));
    let mut watching = repeat.body.accesses();
    watching.retain(|access| {
        let region = kernel.region(access.region);
        match access.kind {
            _ if region.space == Space::Private || access.results.is_empty() => false,
            AccessKind::Load => access.volatile || has_fence && region.writable,
            _ => true,
        }
    });
    if watching.is_empty() || repeat.breaks().any(|exit| is_retry(kernel, repeat, exit.condition)) {
        return false;
    }
    let changing = Dependents::of(kernel, repeat, repeat.params.iter().copied());
    // A counter that hands out work, or a probe of one slot after another, makes its own progress.
    watching.retain(|access| {
        let counts = access.kind == AccessKind::Atomic(Combine::Add)
            && kernel.constant(access.data[0]).is_some_and(|term| term != 0);
        let is_only_writer = access.writes() && writers[access.region.index()] == 1;
        !(is_only_writer && (counts || changing.values.contains(&access.index)))
    });
    let seen = watching.into_iter().flat_map(|access| access.results.clone());
    let dependents = Dependents::of(kernel, repeat, seen);
    repeat.breaks().any(|exit| dependents.values.contains(&exit.condition))
}

/// Whether `condition` says that a compare-and-swap found what this item last read there. Such a
/// loop ends as soon as nobody interferes.
fn is_retry(kernel: &Kernel, repeat: &Loop, condition: Value) -> bool {
    let bits = |value: Value| match kernel.op(value) {
        Some((Op::Bitcast, &[same])) => same,
        _ => value,
    };
    let condition = match kernel.op(condition) {
        Some((Op::Not, &[differs])) => kernel.op(differs).filter(|it| it.0 == Op::Cmp(Compare::Ne)),
        other => other.filter(|it| it.0 == Op::Cmp(Compare::Eq)),
    };
    let Some((_, &[a, b])) = condition else { return false };
    let accesses = || {
        repeat.body.stmts.iter().filter_map(|stmt| match stmt {
            Stmt::Access(access) => Some(access),
            _ => None,
        })
    };
    let place = |it: &Access| (it.region, it.index, it.scale, it.displacement);
    accesses().filter(|it| it.kind == AccessKind::CompareExchange).any(|swap| {
        let (Some(&found), expected) = (swap.results.first(), bits(swap.data[0])) else {
            return false;
        };
        // C11's form replaces the expected value only on failure.
        let unless_equal = |value: Value| match kernel.op(value) {
            Some((Op::Select, &[_, x, y])) if bits(x) == expected => bits(y),
            Some((Op::Select, &[_, x, y])) if bits(y) == expected => bits(x),
            _ => bits(value),
        };
        let carried = repeat.params.iter().position(|&param| param == expected);
        let read = carried.map_or(expected, |at| unless_equal(repeat.body.yields[at]));
        [[found, expected], [expected, found]].contains(&[bits(a), bits(b)])
            && accesses().any(|it| place(it) == place(swap) && it.results.contains(&read))
    })
}

/// The values in a loop that depend on some others, through data, branches or memory.
struct Dependents<'a> {
    kernel: &'a Kernel,
    values: FxHashSet<Value>,
    regions: FxHashSet<RegionId>,
}

impl<'a> Dependents<'a> {
    fn of(kernel: &'a Kernel, repeat: &Loop, sources: impl Iterator<Item = Value>) -> Self {
        let mut this = Self { kernel, values: sources.collect(), regions: FxHashSet::default() };
        let mut known = 0;
        while std::mem::replace(&mut known, this.values.len() + this.regions.len()) != known {
            this.block(&repeat.body, false);
            this.flow(&repeat.params, &repeat.body.yields);
        }
        this
    }

    fn flow(&mut self, targets: &[Value], sources: &[Value]) {
        for (&target, source) in targets.iter().zip(sources) {
            self.values.extend(self.values.contains(source).then_some(target));
        }
    }

    /// `is_controlled` says that whether the block runs depends on those values.
    fn block(&mut self, block: &Block, is_controlled: bool) {
        for stmt in &block.stmts {
            let mut depends = stmt.operands(self.kernel).iter().any(|it| self.values.contains(it));
            match stmt {
                Stmt::Access(access) => {
                    let is_changed = access.writes() && (depends || is_controlled);
                    depends |= self.regions.contains(&access.region);
                    self.regions.extend(is_changed.then_some(access.region));
                }
                Stmt::If(branch) => stmt.blocks().for_each(|side| {
                    self.block(side, is_controlled || depends);
                    self.flow(&branch.results, &side.yields);
                }),
                Stmt::Loop(inner) => {
                    depends = inner.breaks().any(|exit| self.values.contains(&exit.condition));
                    self.flow(&inner.params, &inner.initial);
                    self.block(&inner.body, is_controlled || depends);
                    self.flow(&inner.params, &inner.body.yields);
                    inner.breaks().for_each(|exit| self.flow(&inner.results, &exit.values));
                }
                _ => {}
            }
            self.values.extend(stmt.results().iter().filter(|_| depends));
        }
    }
}
