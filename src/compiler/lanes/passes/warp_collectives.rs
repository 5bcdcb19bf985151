//! Lowers collectives for NVIDIA GPUs: a scan within each warp, whose totals meet in local memory.

use super::sub_groups::{Exchange, Seat, WARP};
use crate::binary::Target;
use crate::compiler::lanes::{
    Builder, Collective, CollectiveKind, Compare, Kernel, LoopNotes, Op, Pass, Region, Rewriter,
    Space, Stmt, Value, rewrite,
};

const MAX_WARPS: u32 = 32;

pub fn lower_warp_collectives(kernel: &Kernel) -> Kernel {
    rewrite(kernel, &mut Warps { loops: 0 })
}

struct Warps {
    loops: usize,
}

impl Pass for Warps {
    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        let Stmt::Collective(old) = stmt else {
            let is_loop = usize::from(matches!(stmt, Stmt::Loop(_)));
            self.loops += is_loop;
            cx.copy(self, stmt);
            return self.loops -= is_loop;
        };
        let operand = cx.get(old.operand);
        let result = lower(&mut cx.new, old, operand);
        if self.loops > 0 {
            // The next trip must not overwrite totals that a slow warp has yet to read.
            cx.new.barrier(false, old.location);
        }
        cx.set(old.result, result);
    }
}

fn lower(new: &mut Builder, old: &Collective, operand: Value) -> Value {
    let (ty, op) = (new.ty(operand), old.combine.op());
    let identity = new.constant(ty, old.combine.identity(ty));
    let (item, items) = (new.linear_local_id(), new.group_items());
    let (mut exchange, seat) = (Exchange::on(Target::Nvidia), Seat::of(new, WARP));
    let warp = new.binary_int(Op::DivUnsigned, item, WARP.into());
    let within = exchange.scan(new, seat, old.combine, operand);

    let totals = new.kernel.add_region(Region::array(
        "totals",
        Space::Local,
        u64::from(MAX_WARPS * ty.bits() / 8),
        16,
    ));
    let last_item = new.binary_int(Op::Sub, items, 1);
    let warp_end = new.binary_int(Op::Or, item, (WARP - 1).into());
    let last_here = new.binary(Op::Min, warp_end, last_item);
    let is_last = new.cmp(Compare::Eq, item, last_here);
    new.store(totals, warp, within, is_last);
    new.barrier(false, old.location);

    let (last_warp, zero) = (new.binary_int(Op::DivUnsigned, last_item, WARP.into()), new.word(0));
    let state = new.open_loop(&[zero, identity], &[]);
    let done = new.cmp(Compare::Lt, last_warp, state[0]);
    new.break_if(done, &[state[1]]);
    let total = new.load(totals, state[0], ty);
    let counts = if old.kind == CollectiveKind::Reduce {
        Value::TRUE
    } else {
        new.cmp(Compare::Lt, state[0], warp)
    };
    let with_it = new.binary(op, state[1], total);
    let next = [new.binary_int(Op::Add, state[0], 1), new.select(counts, with_it, state[1])];
    let others = new.close_loop(
        &next,
        &[ty],
        LoopNotes { max_trips: Some(MAX_WARPS.into()), unroll: false },
    )[0];
    match old.kind {
        CollectiveKind::Reduce => others,
        CollectiveKind::InclusiveScan => new.binary(op, others, within),
        CollectiveKind::ExclusiveScan => {
            let before = exchange.shift_up(new, seat, old.combine, within, 1);
            new.binary(op, others, before)
        }
    }
}
