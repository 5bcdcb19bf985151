//! Replaces a masked store of a vector by a load, a select and a store of all its lanes.
//!
//! Without AVX-512 that is far quicker. It needs every lane to be in bounds, and memory that no other
//! core has.

use crate::binary::Target;
use crate::compiler::lanes::{
    Access, AccessKind, Builder, Compare, Delta, Kernel, Op, Rewriter, Scope, Space, Stmt, Type,
    Uniformity, Value, Values, rewrite,
};

/// The kernel must have been coarsened, so that its group is one vector.
pub fn write_back_masked_lanes(kernel: Kernel, target: Target) -> Kernel {
    let is_candidate = |access: &Access| {
        (access.kind, access.count(), access.volatile) == (AccessKind::Store, 1, false)
            && access.mask != Value::TRUE
            && kernel.region(access.region).space != Space::Global
    };
    let lanes = kernel.group.map_or(1, |group| group[0]);
    if target == Target::X86V4 || lanes < 2 || !kernel.body.accesses().into_iter().any(is_candidate)
    {
        return kernel;
    }
    let uniformity = Uniformity::of(&kernel, Scope::Thread);
    rewrite(&kernel, &mut |cx: &mut Rewriter<'_>, stmt: &Stmt| {
        if let Stmt::Access(old) = stmt
            && is_candidate(old)
            && !uniformity.is_uniform(old.mask)
            && cx.old.ty(old.index) == Type::I32
            && let Delta::Exact(step @ 1..=8) = uniformity.step(old.index, 0)
            && step * i64::from(old.scale) == i64::from(old.width)
            && let Some(size) = cx.old.region(old.region).size
            && let Some(room) = size.checked_sub((lanes * old.width).into())
        {
            let store = cx.translate(old);
            if cx.new.is_proven(&store) {
                write_back(&mut cx.new, store);
            } else {
                where_whole(&mut cx.new, &store, step, room as i64);
            }
            return Some(Values::new());
        }
        None
    })
}

/// Writes back if the first lane's offset is at most `room`. Each lane's index is `step` after the last.
fn where_whole(new: &mut Builder, store: &Access, step: i64, room: i64) {
    let (scale, displacement) = (i64::from(store.scale), i64::from(store.displacement));
    let (lane, skipped) = (new.local_id(0), displacement.div_euclid(scale));
    let distance = new.binary_int(Op::Mul, lane, step);
    let first = new.binary(Op::Sub, store.index, distance);
    let first = new.binary_int(Op::Add, first, skipped);
    let (first, rest) =
        (new.unary(Op::Opaque(store.region.0), first), displacement - skipped * scale);
    let overruns = new.cmp_int(Compare::Below, first, (room - rest).div_euclid(scale) + 1);
    let overruns = new.not(overruns);
    new.branch(overruns, true, |new, truth| {
        if truth {
            new.access(store.clone(), Type::I32, 0);
        } else {
            let index = new.binary(Op::Add, first, distance);
            write_back(new, Access { index, displacement: rest as i32, ..store.clone() });
        }
        Values::new()
    });
}

fn write_back(new: &mut Builder, store: Access) {
    let (ty, whole) = (new.ty(store.data[0]), Access { mask: Value::TRUE, ..store.clone() });
    let load = Access { kind: AccessKind::Load, data: Values::new(), ..whole.clone() };
    let before = new.access(load, ty, 1)[0];
    let data = Values::from_elem(new.select(store.mask, store.data[0], before), 1);
    new.access(Access { data, ..whole }, ty, 0);
}
