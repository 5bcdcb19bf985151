//! Turns a tiny private array's few accesses at places that differ between items into accesses to
//! every element, with selects. The array can then live in registers.

use super::promote::is_small_private;
use crate::compiler::lanes::{
    Access, AccessKind, Compare, Kernel, Pass, RegionId, Rewriter, Stmt, Value, Values, rewrite,
};

/// More elements cost more in selects than memory does.
const MAX_ELEMENTS: u64 = 16;
/// The most selects that one array may come to.
const MAX_SELECTS: u64 = 512;

/// The number of elements in an array, if an access to it could be done by selects.
pub(super) fn selectable(kernel: &Kernel, access: &Access) -> Option<u64> {
    let size =
        kernel.region(access.region).size.filter(|_| is_small_private(kernel, access.region))?;
    let is_plain =
        matches!(access.kind, AccessKind::Load | AccessKind::Store) && access.mask == Value::TRUE;
    let elements = size.div_ceil(access.scale.into());
    (is_plain && elements * access.count() as u64 <= MAX_ELEMENTS).then_some(elements)
}

/// The kernel with such accesses replaced, if they are all proved for some array.
pub(super) fn select_elements(kernel: &Kernel) -> Option<Kernel> {
    let mut accesses = kernel.body.accesses();
    accesses
        .retain(|it| is_small_private(kernel, it.region) && kernel.constant(it.index).is_none());
    let mut regions: Vec<RegionId> = accesses.iter().map(|access| access.region).collect();
    regions.sort_unstable();
    regions.dedup();
    regions.retain(|&region| {
        let own = accesses.iter().filter(|access| access.region == region);
        own.map(|access| selectable(kernel, access))
            .sum::<Option<u64>>()
            .is_some_and(|it| it <= MAX_SELECTS)
    });
    while !regions.is_empty() {
        let mut pass = Select { regions: &regions, unproved: Vec::new() };
        let (selected, unproved) = (rewrite(kernel, &mut pass), pass.unproved);
        if unproved.is_empty() {
            return Some(selected);
        }
        regions.retain(|region| !unproved.contains(region));
    }
    None
}

struct Select<'a> {
    regions: &'a [RegionId],
    unproved: Vec<RegionId>,
}

impl Pass for Select<'_> {
    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        let Stmt::Access(old) = stmt else { return cx.copy(self, stmt) };
        let access = cx.translate(old);
        if !self.regions.contains(&old.region) || cx.new.kernel.constant(access.index).is_some() {
            return cx.emit(access);
        }
        if !cx.new.is_proven(&access) {
            self.unproved.push(old.region);
            return cx.emit(access);
        }
        let (ty, count, new) = (cx.old.element_type(old), old.count(), &mut cx.new);
        let (range, mut results) =
            (new.range(access.index), Values::from_elem(new.unused(ty), count));
        for place in range.lo..=range.hi {
            let (is_here, index) = (
                new.cmp_int(Compare::Eq, access.index, place),
                new.int(new.ty(access.index), place),
            );
            let load =
                Access { kind: AccessKind::Load, index, data: Values::new(), ..access.clone() };
            let held = new.access(load, ty, count);
            if access.writes() {
                let data = access
                    .data
                    .iter()
                    .zip(held)
                    .map(|(&own, held)| new.select(is_here, own, held))
                    .collect();
                new.access(Access { index, data, ..access.clone() }, ty, 0);
            } else {
                results = held
                    .iter()
                    .zip(results)
                    .map(|(&held, other)| new.select(is_here, held, other))
                    .collect();
            }
        }
        cx.set_all(&old.results, &results);
    }
}
