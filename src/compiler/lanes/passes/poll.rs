//! Makes a launch end soon after it is stopped, however long its loops or its grid.
//!
//! Work is counted in *steps*, which are roughly instructions of one work-item.

use super::faults::{note_stop, state_access};
use crate::binary::Target;
use crate::binary::block::{GLOBAL_SIZE, status};
use crate::compiler::lanes::{
    AccessKind, Block, Builder, CollectiveKind, Combine, Compare, Kernel, Location, Loop, Op, Pass,
    Rewriter, Scope, Stmt, Type, Value, Values, Variance,
};

/// A loop polls if it may take more steps than this.
const MAX_UNPOLLED_STEPS: u64 = 1 << 26;
/// A polling loop looks once in about this many.
const STEPS_PER_POLL: u64 = 1 << 14;

pub fn insert_polls(kernel: &Kernel, target: Target) -> Kernel {
    let variance = Variance::of(kernel, Scope::Group);
    let leaves = target.is_cpu() || target == Target::Nvidia && !kernel.body.synchronises();
    let mut pass = Poll { variance, converged: true, leaves };
    let mut cx = Rewriter::new(kernel);
    let stopped = match polls_on_entry(kernel, target) {
        true => is_stopped(&mut cx.new, kernel.body.synchronises()),
        false => Value::FALSE,
    };
    let goes_on = cx.new.not(stopped);
    cx.branch(
        goes_on,
        false,
        |cx, truth| {
            if truth { pass.block(cx, &kernel.body) } else { Values::new() }
        },
    );
    cx.new.finish()
}

/// Whether the items that a device starts between its own looks at the status may take it more
/// than about a second.
fn polls_on_entry(kernel: &Kernel, target: Target) -> bool {
    let (items_per_look, steps_per_second): (u64, u64) = match target {
        Target::Nvidia => (1 << 32, 1 << 44),
        _ if target.is_cpu() => (1 << 18, 1 << 34),
        // The engine times each slice of the grid, and sizes the next from that.
        _ => return false,
    };
    let grid = kernel.facts.triple(GLOBAL_SIZE);
    let items = grid.map_or(u64::MAX, |sides| sides.into_iter().map(u64::from).product());
    unpolled_steps(kernel, &kernel.body) > steps_per_second / items.min(items_per_look)
}

/// The most steps that a block takes once the launch is stopped.
fn unpolled_steps(kernel: &Kernel, block: &Block) -> u64 {
    let of_stmt = |stmt: &Stmt| match stmt {
        Stmt::Loop(repeat) => {
            let trip = unpolled_steps(kernel, &repeat.body);
            bounded_steps(repeat, trip).unwrap_or(trip.max(STEPS_PER_POLL))
        }
        Stmt::If(_) => stmt.blocks().map(|side| unpolled_steps(kernel, side)).sum(),
        Stmt::Let(value) => {
            kernel.op(*value).map_or(0, |(op, _)| op.cost(kernel.ty(*value))) as u64
        }
        _ => 1,
    };
    1 + block.stmts.iter().map(of_stmt).sum::<u64>()
}

/// The steps of a loop that needs no poll.
fn bounded_steps(repeat: &Loop, trip: u64) -> Option<u64> {
    let trips = repeat.notes.max_trips?.max(1);
    trips.checked_mul(trip).filter(|&steps| steps <= MAX_UNPOLLED_STEPS)
}

struct Poll {
    variance: Variance,
    /// Whether the whole group is known to be here together.
    converged: bool,
    /// Whether a stop can end a CPU's call or a GPU's thread on the spot.
    leaves: bool,
}

impl Pass for Poll {
    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        let outside = self.converged;
        self.converged &= match stmt {
            Stmt::If(branch) => self.variance.is_uniform(branch.condition),
            Stmt::Loop(repeat) => self.variance.exit_axes(repeat) == 0,
            _ => true,
        };
        match stmt {
            Stmt::Loop(repeat)
                if bounded_steps(repeat, unpolled_steps(cx.old, &repeat.body)).is_none() =>
            {
                self.polled(cx, repeat)
            }
            _ => cx.copy(self, stmt),
        }
        self.converged = outside;
    }
}

impl Poll {
    /// Polls at the end of the body, and adds the answer to the next trip's first break, so that
    /// the loop's results are those of some exit. Or else it just leaves.
    fn polled(&mut self, cx: &mut Rewriter<'_>, old: &Loop) {
        let period =
            (STEPS_PER_POLL / unpolled_steps(cx.old, &old.body)).max(1).next_power_of_two();
        let period = cx.new.word(period as u32);
        let (extra, notes) = cx.open_loop(old, &[period, Value::FALSE]);
        let (countdown, mut stopped) = (extra[0], Some(extra[1]).filter(|_| !self.leaves));
        for stmt in &old.body.stmts {
            if let Stmt::Break(exit) = stmt
                && let Some(stopped) = stopped.take()
            {
                let (condition, values) = (cx.get(exit.condition), cx.get_all(&exit.values));
                let condition = cx.new.or(condition, stopped);
                cx.new.break_if(condition, &values);
            } else {
                self.stmt(cx, stmt);
            }
        }
        let types = cx.types(&old.results);
        if let Some(stopped) = stopped {
            let zeros: Values = types.iter().map(|&ty| cx.new.constant(ty, 0)).collect();
            cx.new.break_if(stopped, &zeros);
        }
        let mut yields = cx.get_all(&old.body.yields);
        let left = cx.new.binary_int(Op::Sub, countdown, 1);
        let is_due = match cx.new.kernel.constant(period) {
            Some(1) => Value::TRUE,
            _ => cx.new.cmp_int(Compare::Eq, left, 0),
        };
        let together = self.converged && old.body.synchronises();
        yields.extend(cx.new.branch(is_due, true, |new, truth| {
            let next = match (truth, self.leaves) {
                (false, _) => [left, Value::FALSE],
                (true, false) => [period, is_stopped(new, together)],
                (true, true) => {
                    let stopped = is_stopped(new, false);
                    note_stop(new, stopped);
                    [period, Value::FALSE]
                }
            };
            next.into_iter().collect()
        }));
        let results = cx.new.close_loop(&yields, &types, notes);
        cx.set_all(&old.results, &results);
    }
}

/// Reads the status; `together` makes the whole group agree on the answer.
fn is_stopped(new: &mut Builder, together: bool) -> Value {
    let load = state_access(new, AccessKind::Load);
    let mut state = new.access(load, Type::I32, 1)[0];
    if together {
        state = new.collective(CollectiveKind::Reduce, Combine::Or, state, Location::default());
    }
    new.cmp_int(Compare::Ne, state, status::RUNNING.into())
}
