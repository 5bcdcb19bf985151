//! Makes loops that may run for long end once the launch is stopped.

use super::faults::state_access;
use crate::binary::block::{GLOBAL_SIZE, axis_word, status};
use crate::compiler::lanes::{
    AccessKind, Block, Builder, CollectiveKind, Combine, Compare, Kernel, Location, Loop, Op, Pass,
    Rewriter, Scope, Stmt, Type, Value, Values, Variance, rewrite,
};

/// A loop polls if one item may make more trips than this through it and the loops within.
const MAX_UNPOLLED_TRIPS: u64 = 1 << 26;
/// The same for all items together, where a launch cannot be stopped between groups.
const MAX_UNPOLLED_GRID_TRIPS: u64 = 1 << 44;
/// A polling loop looks once in this many trips, counting those of the loops within.
const TRIPS_PER_POLL: u64 = 4096;

/// `whole_grid` says that the device cannot stop a launch between its groups.
pub fn insert_polls(kernel: &Kernel, whole_grid: bool) -> Kernel {
    let side = |axis: usize| kernel.facts.word(axis_word(GLOBAL_SIZE, axis)).unwrap_or(u32::MAX);
    let per_item =
        (0..3).fold(MAX_UNPOLLED_GRID_TRIPS, |trips, axis| trips / u64::from(side(axis)));
    let limit = if whole_grid {
        per_item.clamp(TRIPS_PER_POLL, MAX_UNPOLLED_TRIPS)
    } else {
        MAX_UNPOLLED_TRIPS
    };
    rewrite(
        kernel,
        &mut Poll { variance: Variance::of(kernel, Scope::Group), limit, converged: true },
    )
}

struct Poll {
    variance: Variance,
    /// The most trips that one item may make unpolled.
    limit: u64,
    /// Whether the whole group is known to be here together.
    converged: bool,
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
                if self.bounded_trips(repeat, self.unpolled_trips(&repeat.body)).is_none() =>
            {
                self.polled(cx, repeat)
            }
            _ => cx.copy(self, stmt),
        }
        self.converged = outside;
    }
}

impl Poll {
    /// The most trips through the loops of a block before a stop is seen, and at least 1.
    fn unpolled_trips(&self, block: &Block) -> u64 {
        let of_stmt = |stmt: &Stmt| match stmt {
            Stmt::Loop(repeat) => {
                let inner = self.unpolled_trips(&repeat.body);
                self.bounded_trips(repeat, inner).unwrap_or(inner.max(TRIPS_PER_POLL))
            }
            _ => stmt.blocks().map(|block| self.unpolled_trips(block)).max().unwrap_or(1),
        };
        block.stmts.iter().map(of_stmt).max().unwrap_or(1).max(1)
    }

    fn bounded_trips(&self, repeat: &Loop, inner: u64) -> Option<u64> {
        repeat.notes.max_trips?.checked_mul(inner).filter(|&trips| trips <= self.limit)
    }

    /// Polls at the end of the body, and adds the answer to the next trip's first break, so that
    /// the loop's results are those of some exit.
    fn polled(&mut self, cx: &mut Rewriter<'_>, old: &Loop) {
        let period = (TRIPS_PER_POLL / self.unpolled_trips(&old.body)).max(1).next_power_of_two();
        let period = cx.new.word(period as u32);
        let (extra, notes) = cx.open_loop(old, &[period, Value::FALSE]);
        let (countdown, mut stopped) = (extra[0], Some(extra[1]));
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
            let next =
                if truth { [period, is_stopped(new, together)] } else { [left, Value::FALSE] };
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
