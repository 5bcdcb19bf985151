//! Lowers collectives for a GPU: a scan within each sub-group, whose totals meet in local memory.

use super::sub_groups::{Place, Shuffler, WARP};
use crate::binary::Target;
use crate::compiler::lanes::opt::simplify;
use crate::compiler::lanes::{
    Builder, Collective, CollectiveKind, Combine, Compare, Kernel, LoopNotes, Op, Pass, Range,
    Region, Rewriter, Space, Stmt, Type, Value, rewrite,
};

/// The lanes of Gen's narrowest thread.
const GEN_SUB_GROUP: u32 = 8;

pub fn scan_collectives(kernel: Kernel, target: Target) -> Kernel {
    let size = if target == Target::Nvidia { WARP } else { GEN_SUB_GROUP };
    let mut pass = Scan { target, size, shuffler: Shuffler::on(target), loops: 0 };
    match kernel.body.any(&mut |stmt| pass.wanted(&kernel, stmt).is_some()) {
        true => simplify(&rewrite(&kernel, &mut pass)),
        false => kernel,
    }
}

struct Scan {
    target: Target,
    /// The items in a sub-group.
    size: u32,
    shuffler: Shuffler,
    loops: usize,
}

impl Pass for Scan {
    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        let is_nvidia = self.target == Target::Nvidia;
        let wanted = self.wanted(cx.old, stmt).filter(|it| !(is_nvidia && is_vote(cx, it)));
        let Some(old) = wanted else {
            let is_loop = usize::from(matches!(stmt, Stmt::Loop(_)));
            self.loops += is_loop;
            cx.copy(self, stmt);
            return self.loops -= is_loop;
        };
        let operand = cx.get(old.operand);
        let result = self.lower(&mut cx.new, old, operand);
        if self.loops > 0 {
            // The next trip must not overwrite totals that a slow thread has yet to read.
            cx.new.barrier(false, old.location);
        }
        cx.set(old.result, result);
    }
}

/// Whether it asks if any item has a 1 rather than a 0, which NVIDIA's barrier instruction can say.
fn is_vote(cx: &mut Rewriter<'_>, old: &Collective) -> bool {
    let is_any = (old.kind, old.combine) == (CollectiveKind::Reduce, Combine::Or);
    let Range { lo, hi, .. } = cx.range(old.operand);
    is_any && cx.old.ty(old.operand) == Type::I32 && lo >= 0 && hi <= 1
}

impl Scan {
    /// Gen's instructions combine a thread's lanes directly, but not 64-bit ones. Nor can they scan a
    /// sum of floats, whose order must not depend on the SIMD width.
    fn wanted<'s>(&self, kernel: &Kernel, stmt: &'s Stmt) -> Option<&'s Collective> {
        let Stmt::Collective(collective) = stmt else { return None };
        let (ty, is_scan) =
            (kernel.ty(collective.operand), collective.kind != CollectiveKind::Reduce);
        let is_ordered = is_scan && ty.is_float() && collective.combine == Combine::Add;
        (self.target == Target::Nvidia || ty.bits() == 64 || is_ordered).then_some(collective)
    }

    fn lower(&mut self, new: &mut Builder, old: &Collective, operand: Value) -> Value {
        let (size, most) = (self.size, self.target.max_group_items() / self.size);
        let (ty, op) = (new.ty(operand), old.combine.op());
        let identity = new.constant(ty, old.combine.identity(ty));
        let (item, items) = (new.linear_local_id(), new.group_items());
        let (shuffler, place) = (self.shuffler.forget(), Place::of(new, size));
        let sub_group = new.binary_int(Op::DivUnsigned, item, size.into());
        let within = shuffler.scan(new, place, old.combine, operand);

        let totals = new.kernel.add_region(Region::array(
            "totals",
            Space::Local,
            u64::from(most * ty.bits() / 8),
            16,
        ));
        let last_item = new.binary_int(Op::Sub, items, 1);
        let own_end = new.binary_int(Op::Or, item, (size - 1).into());
        let last_here = new.binary(Op::Min, own_end, last_item);
        let is_last = new.cmp(Compare::Eq, item, last_here);
        new.store(totals, sub_group, within, is_last);
        new.barrier(false, old.location);

        let (last_sub_group, zero) =
            (new.binary_int(Op::DivUnsigned, last_item, size.into()), new.word(0));
        let state = new.open_loop(&[zero, identity], &[]);
        let done = new.cmp(Compare::Lt, last_sub_group, state[0]);
        new.break_if(done, &[state[1]]);
        let total = new.load(totals, state[0], ty);
        let counts = if old.kind == CollectiveKind::Reduce {
            Value::TRUE
        } else {
            new.cmp(Compare::Lt, state[0], sub_group)
        };
        let with_it = new.binary(op, state[1], total);
        let next = [new.binary_int(Op::Add, state[0], 1), new.select(counts, with_it, state[1])];
        let others =
            new.close_loop(&next, &[ty], LoopNotes { max_trips: Some(most.into()), unroll: false })
                [0];
        match old.kind {
            CollectiveKind::Reduce => others,
            CollectiveKind::InclusiveScan => new.binary(op, others, within),
            CollectiveKind::ExclusiveScan => {
                let before = shuffler.shift_up(new, place, old.combine, within, 1);
                new.binary(op, others, before)
            }
        }
    }
}
