//! Turns a group that is too narrow for a vector, so that its lanes run along a longer axis.
//!
//! Only the names of the local ids change. The grid, and the order of groups, stay the user's.

use super::{lower_global_ids, observes_groups};
use crate::compiler::lanes::{Kernel, Op, Rewriter, Stmt, Values};

/// The axis that should change places with x, if the group has under `least` items along that.
pub fn longer_axis(kernel: &Kernel, least: u32) -> Option<usize> {
    let group = kernel.group.filter(|group| group[0] < least && observes_groups(kernel))?;
    let axis = if group[2] > group[1] { 2 } else { 1 };
    // Collectives take the items in the order of their linear ids.
    let keeps_order = group[..axis].iter().all(|&side| side == 1);
    let is_allowed = !kernel.waits && (keeps_order || !kernel.body.has_collective());
    (is_allowed && group[axis] >= least).then_some(axis)
}

/// The kernel with its group's x and `axis` swapped. Afterwards no global id can be made.
pub fn turn_group(kernel: Kernel, axis: usize) -> Kernel {
    if axis == 0 {
        return kernel;
    }
    let kernel = lower_global_ids(&kernel, None);
    let mut cx = Rewriter::new(&kernel);
    cx.new.kernel.group.iter_mut().for_each(|group| group.swap(0, axis));
    let mut ids = [0, 1, 2].map(|axis| cx.new.local_id(axis));
    ids.swap(0, axis);
    cx.run(&mut |cx: &mut Rewriter<'_>, stmt: &Stmt| {
        let Stmt::Let(value) = stmt else { return None };
        let (Op::LocalId(axis), _) = cx.old.op(*value)? else { return None };
        Some(Values::from_elem(ids[usize::from(axis)], 1))
    })
}
