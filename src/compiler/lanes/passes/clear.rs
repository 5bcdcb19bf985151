//! Zeroes the arrays that stay in memory, so that they show nothing of an earlier launch.

use std::collections::BTreeSet;

use super::first_writes::is_written_before_read;
use crate::compiler::lanes::{
    AccessKind, Builder, Kernel, Location, Op, RegionId, Rewriter, Space, Type, Unchanged, Value,
};

/// The private arrays, and local ones too if `local` is set, that may be read before being written.
pub fn arrays_to_clear(kernel: &Kernel, local: bool) -> BTreeSet<RegionId> {
    let accesses = kernel.body.accesses();
    let mut regions: BTreeSet<RegionId> = accesses
        .iter()
        .filter(|access| access.kind != AccessKind::Store)
        .map(|access| access.region)
        .collect();
    regions.retain(|&id| match kernel.region(id).space {
        Space::Private => true,
        Space::Local => local && !is_written_before_read(kernel, id),
        Space::Global | Space::Workspace => false,
    });
    regions
}

/// Clears arrays of a guarded kernel. Their sizes are rounded up to whole words, which the
/// alignment of whatever follows leaves room for, and which the checks must not see.
pub fn clear_arrays(kernel: &Kernel, regions: &BTreeSet<RegionId>) -> Kernel {
    let mut cx = Rewriter::new(kernel);
    for &id in regions {
        clear(&mut cx.new, id);
    }
    if regions.iter().any(|&id| kernel.region(id).space == Space::Local) {
        cx.new.barrier(false, Location::default());
    }
    cx.run(&mut Unchanged)
}

fn clear(new: &mut Builder, id: RegionId) {
    let region = &mut new.kernel.regions[id.index()];
    region.size = region.size.map(|size| size.next_multiple_of(4));
    let is_shared = region.space == Space::Local;
    // Neighbouring stores merge into one.
    let is_whole = region.size.is_some_and(|size| size.is_multiple_of(16));
    let run = if is_whole { 4 } else { 1 };
    let bytes = new.region_size(id, Type::I32);
    let rounded = new.binary_int(Op::Add, bytes, 3);
    let (words, zero) = (new.binary_int(Op::ShrUnsigned, rounded, 2), new.word(0));
    let (first, step) =
        if is_shared { (new.linear_local_id(), new.group_items()) } else { (zero, new.word(1)) };
    let runs = new.binary_int(Op::DivUnsigned, words, run);
    new.count(first, runs, step, |new, index| {
        let start = new.binary_int(Op::Mul, index, run);
        for word in 0..run {
            let index = new.binary_int(Op::Add, start, word);
            new.store(id, index, zero, Value::TRUE);
        }
    });
}
