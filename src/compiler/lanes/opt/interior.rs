//! Gives the groups away from the grid's edges a copy of the kernel of their own, in which tests
//! and clamps against those edges fold away.

use super::rebase::Rebase;
use crate::binary::block::{GROUP_COUNT, axis_word};
use crate::compiler::lanes::{
    Builder, Compare, Kernel, Op, Pass, Rewriter, Scope, Stmt, Uniformity, Value,
};

/// A larger kernel is not worth compiling twice.
const MAX_SIZE: usize = 3000;
/// The edge at each end of an axis is at most one part in this many.
const EDGE_SHARE: u32 = 8;
/// What losing a branch is worth, in the units of size: it also takes masks with it.
const BRANCH_SIZE: usize = 24;
/// The same for a loop that items leave at different times, which can then be unrolled.
const DIVERGENT_LOOP_SIZE: usize = 48;

/// For each axis, how many groups at either end are not interior.
type Margins = [u32; 3];

/// `is_masked` says that branches will become masks, so that even one is worth a copy.
pub fn split_interior(original: Kernel, is_masked: bool) -> Kernel {
    let (kernel, whole) = (&original, weight(&original));
    let mut margins = [0; 3];
    for axis in (0..3).filter(|_| whole <= MAX_SIZE) {
        let weight_with = |margin: u32| {
            let mut cx = Rewriter::new(kernel);
            let inside = is_interior(
                &mut cx.new,
                std::array::from_fn(|other| if other == axis { margin } else { 0 }),
            );
            cx.new.assume(inside, true);
            weight(&cx.run(&mut Rebase))
        };
        let widest = group_count(kernel, axis) / EDGE_SHARE;
        if let Some(best) = (widest > 0).then(|| weight_with(widest)).filter(|&best| best < whole) {
            let mut narrower = (0..widest.ilog2() + 1).map(|power| 1 << power);
            margins[axis] = narrower.find(|&margin| weight_with(margin) <= best).unwrap_or(widest);
        }
    }
    if margins == [0; 3] {
        return original;
    }
    let mut cx = Rewriter::new(kernel);
    let inside = is_interior(&mut cx.new, margins);
    cx.branch(inside, false, |cx, _| Rebase.block(cx, &kernel.body));
    let split = cx.new.finish();
    let saved = (2 * whole + BRANCH_SIZE).saturating_sub(weight(&split));
    if 10 * saved >= whole || is_masked && 2 * saved >= BRANCH_SIZE { split } else { original }
}

fn group_count(kernel: &Kernel, axis: usize) -> u32 {
    let count = kernel.facts.bounds(axis_word(GROUP_COUNT, axis));
    if count.lo == count.hi { count.lo as u32 } else { 0 }
}

fn weight(kernel: &Kernel) -> usize {
    let uniformity = kernel.body.has_loop().then(|| Uniformity::of(kernel, Scope::Thread));
    let mut weight = kernel.body.size(kernel);
    kernel.body.walk(&mut |stmt| match (stmt, &uniformity) {
        (Stmt::If(_), _) => weight += BRANCH_SIZE,
        (Stmt::Loop(repeat), Some(uniformity)) if uniformity.exit_axes(repeat) != 0 => {
            weight += DIVERGENT_LOOP_SIZE
        }
        _ => {}
    });
    weight
}

fn is_interior(new: &mut Builder, margins: Margins) -> Value {
    let mut inside = Value::TRUE;
    for (axis, margin) in margins.into_iter().enumerate().filter(|&(_, margin)| margin > 0) {
        let (id, count) = (new.group_id(axis), group_count(&new.kernel, axis));
        let past_edge = new.binary_int(Op::Sub, id, margin.into());
        let within = new.cmp_int(Compare::Below, past_edge, (count - 2 * margin).into());
        inside = new.and(inside, within);
    }
    inside
}
