//! The collectives that selection leaves: 64-bit ones, and scans of float sums, whose order must
//! not depend on the SIMD width. Items double the distance that they have combined at each step.

use super::memory;
use crate::binary::Target;
use crate::compiler::lanes::{
    Access, AccessKind, Builder, Collective, CollectiveKind, Combine, Compare, Kernel, LoopNotes,
    Op, RegionId, Rewriter, Value, Values,
};

pub fn needs_lowering(kernel: &Kernel, collective: &Collective) -> bool {
    let ty = kernel.ty(collective.operand);
    let is_float_sum = ty.is_float() && collective.combine == Combine::Add;
    ty.bits() == 64 || (is_float_sum && collective.kind != CollectiveKind::Reduce)
}

pub fn create_exchange(b: &mut Builder) -> RegionId {
    let items =
        b.kernel.group.map_or(Target::Gen9.max_group_items(), |group| group.iter().product());
    super::add_local(b, "collective", 8 * items)
}

pub fn lower(cx: &mut Rewriter<'_>, old: &Collective, exchange: RegionId) {
    let operand = cx.get(old.operand);
    let b = &mut cx.new;
    let (ty, id, items) = (b.ty(operand), b.linear_local_id(), b.group_items());
    // Every item's `value`, as item `source` has it.
    let from_item = |b: &mut Builder, value: Value, source: Value| {
        let at = |kind, index| Access::new(kind, exchange, index, ty.bits() / 8);
        let (source, one) = (b.binary_int(Op::Max, source, 0), Values::from_elem(value, 1));
        memory::in_dwords(b, &Access { data: one.clone(), ..at(AccessKind::Store, id) }, ty);
        b.barrier(false, old.location);
        let loaded =
            memory::in_dwords(b, &Access { results: one, ..at(AccessKind::Load, source) }, ty)[0];
        b.barrier(false, old.location);
        loaded
    };

    let initial = [operand, b.word(1)];
    let params = b.open_loop(&initial, &[]);
    let (own, distance) = (params[0], params[1]);
    let source = b.binary(Op::Sub, id, distance);
    let earlier = from_item(b, own, source);
    let combined = b.binary(old.combine.op(), earlier, own);
    let has_earlier = b.cmp(Compare::Le, distance, id);
    let next = [b.select(has_earlier, combined, own), b.binary_int(Op::Shl, distance, 1)];
    let is_done = b.cmp(Compare::Le, items, next[1]);
    b.break_if(is_done, &next[..1]);
    let inclusive = b.close_loop(&next, &[ty], LoopNotes::default())[0];

    let result = match old.kind {
        CollectiveKind::InclusiveScan => inclusive,
        CollectiveKind::Reduce => {
            let last = b.binary_int(Op::Sub, items, 1);
            from_item(b, inclusive, last)
        }
        CollectiveKind::ExclusiveScan => {
            let previous = b.binary_int(Op::Sub, id, 1);
            let (before, identity) =
                (from_item(b, inclusive, previous), b.constant(ty, old.combine.identity(ty)));
            let is_first = b.cmp_int(Compare::Eq, id, 0);
            b.select(is_first, identity, before)
        }
    };
    cx.set(old.result, result);
}
