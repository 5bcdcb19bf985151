//! Zeroes the arrays that stay in memory, so that they show nothing of an earlier launch.

use std::collections::BTreeSet;

use crate::compiler::lanes::first_writes::is_written_before_read;
use crate::compiler::lanes::{
    Access, AccessKind, Builder, Compare, Kernel, Location, Op, RegionId, Rewriter, Space, Type,
    Unchanged, Value, Values,
};

/// The private arrays, and local ones too if `local` is set, that may be read before being written.
pub fn arrays_to_clear(kernel: &Kernel, local: bool) -> BTreeSet<RegionId> {
    let accesses = kernel.body.accesses();
    let mut regions: BTreeSet<RegionId> =
        accesses.iter().filter(|access| access.reads()).map(|access| access.region).collect();
    regions.retain(|&id| match kernel.region(id).space {
        Space::Private => true,
        Space::Local => local && !is_written_before_read(kernel, id),
        Space::Global | Space::Workspace => false,
    });
    regions
}

/// This rounds the kernel's own arrays up to whole words, so its checks must be in place already.
pub fn clear_arrays(kernel: Kernel, regions: &BTreeSet<RegionId>) -> Kernel {
    if regions.is_empty() {
        return kernel;
    }
    let mut cx = Rewriter::new(&kernel);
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
    let unit = if region.slot.is_none() { 4 } else { 1 };
    region.size = region.size.map(|size| size.next_multiple_of(unit));
    let is_shared = region.space == Space::Local;
    // Neighbouring stores merge into one.
    let is_whole = region.size.is_some_and(|size| size.is_multiple_of(16));
    let run = if is_whole { 4 } else { 1 };
    let bytes = new.region_size(id, Type::I32);
    let (words, zero) = (new.binary_int(Op::ShrUnsigned, bytes, 2), new.word(0));
    let (first, stride) =
        if is_shared { (new.linear_local_id(), new.group_items()) } else { (zero, new.word(1)) };
    let runs = new.binary_int(Op::DivUnsigned, words, run);
    new.count(first, runs, stride, |new, index| {
        let start = new.binary_int(Op::Mul, index, run);
        for word in 0..run {
            let index = new.binary_int(Op::Add, start, word);
            new.store(id, index, zero, Value::TRUE);
        }
    });
    // An argument may end within a word.
    let odd_bytes = new.binary_int(Op::And, bytes, 3);
    let is_ragged = new.cmp(Compare::Ne, odd_bytes, zero);
    new.when(is_ragged, true, |new| {
        let start = new.binary_int(Op::Shl, words, 2);
        let start = new.binary(Op::Add, start, first);
        new.count(start, bytes, stride, |new, index| {
            let store = Access::new(AccessKind::Store, id, index, 1);
            new.access(Access { data: Values::from_elem(zero, 1), ..store }, Type::I32, 0);
        });
    });
}
