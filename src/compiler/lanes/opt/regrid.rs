//! Lays a kernel that cannot observe its groups over another grid with the same items, so that
//! neighbours along x touch neighbours in memory.

use super::specialise::with_global_ids;
use super::{observes_groups, simplify, specialise};
use crate::binary::block::{ENQUEUED_SIZE, GLOBAL_OFFSET, GLOBAL_SIZE, axis_word};
use crate::binary::{Facts, Regrid};
use crate::compiler::lanes::{
    Compare, Kernel, Op, Profile, Rewriter, Stmt, Type, Value, Values, rewrite,
};

/// Shorter rows would leave lanes idle.
const MIN_ROW: u32 = 16;
/// Another axis must have no more than this share of x's scattered accesses.
const BETTER_SHARE: f64 = 0.75;

/// The variant with no group or local id left, if the kernel uses them only to spell out
/// `group id * group size + local id`.
pub fn without_groups(source: &Kernel, facts: &Facts) -> Option<Kernel> {
    let is_local_id = |stmt: &Stmt| matches!(stmt, Stmt::Let(value) if matches!(source.op(*value), Some((Op::LocalId(_), _))));
    let sides =
        facts.triple(ENQUEUED_SIZE).filter(|_| facts.triple(GLOBAL_OFFSET) == Some([0; 3]))?;
    if source.body.synchronises() || !source.body.any(&mut |stmt| is_local_id(stmt)) {
        return None;
    }
    // Each local id becomes a difference, which cancels where the global id is spelled out.
    let mut from_global_id = |cx: &mut Rewriter<'_>, stmt: &Stmt| {
        let Stmt::Let(value) = stmt else { return None };
        let (Op::LocalId(axis), _) = cx.old.op(*value)? else { return None };
        let (id, group) =
            (cx.new.op(Op::GlobalId(axis), Type::I32, &[]), cx.new.group_id(axis.into()));
        let start = cx.new.binary_int(Op::Mul, group, sides[usize::from(axis)].into());
        Some(Values::from_elem(cx.new.binary(Op::Sub, id, start), 1))
    };
    let kernel = simplify(&rewrite(&specialise(source.clone(), facts), &mut from_global_id));
    (!observes_groups(&kernel)).then_some(kernel)
}

/// The grid that seems to suit the kernel better than the user's, if any does.
pub fn better_grid(kernel: &Kernel) -> Option<(Regrid, Kernel)> {
    if observes_groups(kernel) || kernel.facts == Facts::default() {
        return None;
    }
    let scattered = |kernel: &Kernel| Profile::of(kernel).scattered;
    let laid_out = |regrid: Regrid| (regrid, simplify(&lay_over(kernel, regrid)));
    if let Some([items, 1, 1]) = kernel.facts.triple(GLOBAL_SIZE) {
        let has_no_offset = kernel.facts.triple(GLOBAL_OFFSET) == Some([0; 3]);
        let row = shortest_row(kernel).filter(|&row| row <= items && has_no_offset)?;
        return Some(laid_out(Regrid::Rows(row)));
    }
    let profile = Profile::of(kernel);
    let most = Some(BETTER_SHARE * profile.scattered).filter(|&most| most > 0.0)?;
    let is_long =
        |axis: u8| kernel.typical_grid()[usize::from(axis)].is_none_or(|it| it >= MIN_ROW);
    let axes = (1..3).filter(|&axis| profile.axes >> axis & 1 == 1 && is_long(axis));
    let others = axes.map(|axis| laid_out(Regrid::Swapped(axis))).map(|it| (scattered(&it.1), it));
    others.filter(|it| it.0 <= most).min_by(|a, b| a.0.total_cmp(&b.0)).map(|it| it.1)
}

/// The least constant by which the kernel divides its id, to find its row and column.
fn shortest_row(kernel: &Kernel) -> Option<u32> {
    let mut divisors = Vec::new();
    kernel.body.walk(&mut |stmt| {
        if let Stmt::Let(value) = stmt
            && let Some((op, &[id, by])) = kernel.op(*value)
            && let Some((Op::GlobalId(0), _)) = kernel.op(id)
        {
            divisors.extend(kernel.signed_constant(by).and_then(|by| op.divisor(by)));
        }
    });
    divisors.into_iter().filter_map(|by| u32::try_from(by).ok()).filter(|&by| by >= MIN_ROW).min()
}

fn lay_over(kernel: &Kernel, regrid: Regrid) -> Kernel {
    let (mut cx, size) =
        (Rewriter::new(kernel), kernel.facts.triple(GLOBAL_SIZE).unwrap_or([1; 3]));
    match regrid {
        Regrid::Swapped(axis) => cx.new.kernel.swapped = axis.into(),
        Regrid::Rows(_) => {
            let words = (0..3).map(|axis| (axis_word(GLOBAL_SIZE, axis), regrid.size(size)[axis]));
            cx.new.kernel.facts.words.extend(words);
        }
    }
    let new = &mut cx.new;
    let mut ids = [0, 1, 2].map(|axis| new.op(Op::GlobalId(axis), Type::I32, &[]));
    let inside = match regrid {
        Regrid::Swapped(axis) => {
            ids.swap(0, axis.into());
            Value::TRUE
        }
        Regrid::Rows(row) => {
            let (row, zero) = (new.word(row), new.word(0));
            ids = [new.multiply_add(ids[1], row, ids[0]), zero, zero];
            new.cmp_int(Compare::Below, ids[0], size[0].into())
        }
    };
    with_global_ids(cx, ids, inside)
}
