//! Applies a variant's facts, and settles how global ids are made.

use crate::binary::block::{self, GLOBAL_SIZE, axis_word};
use crate::binary::{Bounds, Facts};
use crate::compiler::lanes::{
    Compare, Kernel, Op, Pass, Range, Rewriter, Space, Stmt, Type, Value, Values,
};

/// The kernel with `facts` recorded. The next rewrite folds them in.
pub fn specialise(kernel: Kernel, facts: &Facts) -> Kernel {
    let mut kernel =
        Kernel { facts: facts.clone(), group: facts.triple(block::GROUP_SIZE), ..kernel };
    for region in kernel.regions.iter_mut().filter(|region| region.param.is_some()) {
        let Some(size) = region.slot.map(|slot| slot + block::SLOT_SIZE) else { continue };
        region.size = facts.long(size);
        if facts.aligned {
            region.align = region.align.max(Facts::ALIGNMENT);
        }
    }
    kernel
}

/// Whether the kernel could tell one way of cutting its grid into groups from another. One that waits
/// could, by never ending.
pub fn observes_groups(kernel: &Kernel) -> bool {
    kernel.waits
        || kernel.body.any(&mut |stmt| match stmt {
            Stmt::Let(value) => match kernel.op(*value) {
                Some((Op::Launch(offset), _)) => {
                    (block::ENQUEUED_SIZE..block::WORK_DIM).contains(&offset)
                }
                op => matches!(op, Some((Op::LocalId(_) | Op::GroupId(_), _))),
            },
            Stmt::Access(access) => kernel.region(access.region).space == Space::Local,
            Stmt::Barrier { .. } | Stmt::Collective(_) | Stmt::SubGroup(_) => true,
            _ => false,
        })
}

/// Computes global ids from group and local ids. If `chosen` is given, the kernel must not
/// [observe its groups](observes_groups), and will run in whole groups of that size.
pub fn lower_global_ids(kernel: &Kernel, chosen: Option<[u32; 3]>) -> Kernel {
    let mut cx = Rewriter::new(kernel);
    if let Some(group) = chosen {
        regroup(&mut cx.new.kernel, group);
    }
    let new = &mut cx.new;
    let mut inside = Value::TRUE;
    let ids = std::array::from_fn(|axis| {
        let id = new.grid_id(axis);
        if chosen.is_some() {
            let size = new.header_word(block::GLOBAL_SIZE, axis);
            let fits = new.cmp(Compare::Below, id, size);
            inside = new.and(inside, fits);
        }
        new.global_id(axis)
    });
    with_global_ids(cx, ids, inside)
}

/// Replaces what is known of the user's groups by what is known of ours.
fn regroup(kernel: &mut Kernel, group: [u32; 3]) {
    kernel.group = Some(group);
    for (axis, side) in group.into_iter().enumerate() {
        let size = Range::of_launch_word(
            &kernel.facts,
            kernel.header_offset(GLOBAL_SIZE, axis),
            Type::I32,
        );
        let [lo, hi] = [size.lo, size.hi].map(|size| (size as u32).div_ceil(side) as i32);
        let Facts { words, bounds, .. } = &mut kernel.facts;
        words.insert(axis_word(block::ENQUEUED_SIZE, axis), side);
        words.insert(axis_word(block::GROUP_SIZE, axis), side);
        words.remove(&axis_word(block::GROUP_COUNT, axis));
        bounds.insert(axis_word(block::GROUP_COUNT, axis), Bounds { lo, hi, zeros: 0 });
    }
}

/// Copies the kernel with these global ids, to run only for the items that are `inside`.
pub(super) fn with_global_ids(mut cx: Rewriter<'_>, ids: [Value; 3], inside: Value) -> Kernel {
    let mut pass = |cx: &mut Rewriter<'_>, stmt: &Stmt| {
        let Stmt::Let(value) = stmt else { return None };
        let (Op::GlobalId(axis), _) = cx.old.op(*value)? else { return None };
        Some(Values::from_elem(ids[usize::from(axis)], 1))
    };
    cx.when(inside, |cx| _ = pass.block(cx, &cx.old.body));
    cx.new.finish()
}
