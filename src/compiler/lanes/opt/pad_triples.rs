//! Makes aligned accesses of three elements into ones of four, which NVIDIA does in one instruction
//! rather than two.

use rustc_hash::FxHashMap;

use crate::compiler::lanes::{
    Access, AccessKind, Kernel, RegionId, Rewriter, Space, Stmt, Values, rewrite,
};

pub fn pad_triples(kernel: Kernel) -> Kernel {
    let accesses = kernel.body.accesses();
    let is_aligned = |access: &Access| access.align >= 4 * access.width;
    // The fourth element is in bounds if the region is a whole number of such accesses.
    let has_room = |access: &Access| {
        let (region, bytes) = (kernel.region(access.region), 4 * access.width);
        region.align >= bytes && region.size.is_some_and(|size| size.is_multiple_of(bytes.into()))
    };
    // For each region that is read, the width of which all its reads skip every fourth element.
    let mut skipped: FxHashMap<RegionId, Option<u32>> = FxHashMap::default();
    for read in accesses.iter().filter(|it| it.reads()) {
        let own = (is_aligned(read) && read.count() < 4).then_some(read.width);
        let common = skipped.entry(read.region).or_insert(own);
        *common = own.filter(|_| *common == own);
    }
    // It is padding if nothing can ever read it.
    let is_padded = |id: RegionId, width: u32| {
        kernel.region(id).space == Space::Local
            && skipped.get(&id).is_none_or(|&it| it == Some(width))
    };
    let is_suited = |it: &Access| {
        let is_triple = it.count() == 3 && it.width <= 4 && !it.volatile;
        is_triple
            && is_aligned(it)
            && has_room(it)
            && (it.kind == AccessKind::Load || is_padded(it.region, it.width))
    };
    if !accesses.iter().any(|it| is_suited(it)) {
        return kernel;
    }
    rewrite(&kernel, &mut |cx: &mut Rewriter<'_>, stmt: &Stmt| {
        let Stmt::Access(old) = stmt else { return None };
        let mut access = is_suited(old).then(|| cx.translate(old))?;
        access.data.extend(access.data.last().copied());
        let count = if old.writes() { 0 } else { 4 };
        let results = cx.new.access(access, cx.old.result_type(&old.results), count);
        Some(Values::from(&results[..old.results.len()]))
    })
}
