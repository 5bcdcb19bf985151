//! Makes a launch end soon after it is stopped, however long its loops or its grid.
//!
//! Time is counted in *steps*. A step is one simple instruction of one work-item, and everything else
//! is priced at its slowest: an access misses every cache, and an atomic is contended.

use crate::binary::block::status;
use crate::binary::{Layout, Target};
use crate::compiler::lanes::{
    AccessKind, Block, Builder, Compare, Failure, Intent, Kernel, Loop, Op, Pass, RegionId,
    Rewriter, Scope, Space, Stmt, Type, Unchanged, Uniformity, Value, Values,
};

/// The most steps that one thread takes between polls: 17 ms of a core that takes one each
/// nanosecond, and under a second of a small GPU whose threads all take turns.
const THREAD_STEPS: u64 = 1 << 24;
/// The steps that the slowest NVIDIA GPU that we support takes in a second.
const NVIDIA_STEPS: u64 = 1 << 39;
/// A loop that counts its trips first polls after about this many, so that a thread that starts late ends soon.
const STEPS_PER_POLL: u64 = 1 << 14;
/// Its later polls are this many times as far apart, since a GPU serves all its threads' polls one at a time.
const LATER_POLLS: u64 = 16;

/// An access to local or private memory.
const NEAR_STEPS: u64 = 4;
/// An access to global memory, whose cache line and page serve the item's neighbours too, or do not.
const DENSE_STEPS: u64 = 16;
const SCATTERED_STEPS: u64 = 512;
const ATOMIC_STEPS: u64 = 1024;
/// Some processors multiply and divide subnormal numbers in microcode.
const SUBNORMAL_STEPS: u64 = 16;

/// Cutting a grid into smaller slices than this would cost NVIDIA more than a poll in each thread.
const MIN_SLICE_ITEMS: u64 = 1 << 24;
/// On a GPU, a small loop that counts its trips is unrolled to about this size, so that it counts less often.
const COUNTED_SIZE: usize = 96;
const MAX_COUNTED_TRIPS: usize = 8;
/// In a kernel with more loops, most are for rare cases or for what unrolling leaves over.
const MAX_UNROLLED_LOOPS: usize = 4;

/// One thread runs the work-items of a `tile` in step. Also gives the most items that the device may start
/// between two of its own looks at the status.
pub fn insert_polls(kernel: &Kernel, target: Target, tile: [u32; 3]) -> (Kernel, u64) {
    let synchronises = kernel.body.synchronises();
    // A core takes the whole group to a barrier before it goes on.
    let items = match kernel.group {
        _ if !(target.is_cpu() && synchronises) => tile.into_iter().product(),
        Some(group) => group.into_iter().product(),
        None => target.max_group_items(),
    };
    let mut loops = 0;
    kernel.body.walk(&mut |stmt| loops += usize::from(matches!(stmt, Stmt::Loop(_))));
    let mut pass = Poll {
        kernel,
        target,
        uniformity: Uniformity::of(kernel, Scope::Group),
        limit: THREAD_STEPS / u64::from(items),
        // A core's poll is one comparison with its own cache. Only scalar code is quicker to count.
        steps_per_poll: if target.is_cpu() && items > 1 { 0 } else { STEPS_PER_POLL },
        unpolled: 0,
        converged: true,
        has_entry_poll: false,
        unrolls: !target.is_cpu() && loops <= MAX_UNROLLED_LOOPS,
        leaves: may_leave(kernel, target),
    };
    let mut cx = Rewriter::new(kernel);
    let mut stopped = Value::FALSE;
    let items_per_look;
    (pass.has_entry_poll, items_per_look) = pass.entry();
    match pass.has_entry_poll {
        true if target.is_cpu() => leave_if_stopped(&mut cx.new),
        true => stopped = is_stopped(&mut cx.new, synchronises),
        false => {}
    }
    let goes_on = cx.new.not(stopped);
    cx.when(goes_on, |cx| _ = pass.block(cx, &kernel.body));
    (cx.new.finish(), items_per_look)
}

/// Whether a CPU's call or a GPU's thread can end on the spot, with no other item waiting for it.
pub fn may_leave(kernel: &Kernel, target: Target) -> bool {
    target.is_cpu() || target == Target::Nvidia && !kernel.body.synchronises()
}

struct Poll<'a> {
    kernel: &'a Kernel,
    target: Target,
    uniformity: Uniformity,
    /// The most steps that one item may take between polls, and the most that it has taken by here.
    limit: u64,
    unpolled: u64,
    /// How long a loop that polls goes on between polls.
    steps_per_poll: u64,
    /// Whether the whole group is known to be here together.
    converged: bool,
    has_entry_poll: bool,
    /// Whether small loops are unrolled, so that they count less often.
    unrolls: bool,
    /// See [`may_leave`].
    leaves: bool,
}

impl Pass for Poll<'_> {
    fn block(&mut self, cx: &mut Rewriter<'_>, block: &Block) -> Values {
        let before = self.unpolled;
        block.stmts.iter().for_each(|stmt| self.stmt(cx, stmt));
        // The block's own polls do not help an item that skips it.
        self.unpolled = self.unpolled.max(before);
        cx.get_all(&block.yields)
    }

    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        if self.target.is_cpu() && self.unpolled > self.limit {
            leave_if_stopped(&mut cx.new);
            self.unpolled = 0;
        }
        let outside = self.converged;
        match stmt {
            Stmt::If(branch) => {
                self.converged &= self.uniformity.is_uniform(branch.condition);
                cx.copy(self, stmt);
            }
            Stmt::Loop(repeat) => {
                let trip = self.block_steps(&repeat.body);
                if let Some(steps) = self.bounded_steps(repeat, trip)
                    && (self.target.is_cpu() || self.unpolled + steps <= self.limit)
                {
                    cx.copy(&mut Unchanged, stmt);
                    self.unpolled += steps;
                } else {
                    self.converged &= self.uniformity.exit_axes(repeat) == 0;
                    let before = std::mem::take(&mut self.unpolled);
                    self.polled(cx, repeat, trip);
                    self.unpolled +=
                        before + if self.target.is_cpu() { self.steps_per_poll } else { 0 };
                }
            }
            _ => {
                cx.copy(self, stmt);
                self.unpolled += self.steps(stmt);
            }
        }
        self.converged = outside;
    }
}

impl Poll<'_> {
    /// Whether each thread must start with a poll, and how many items the device may start without a look.
    fn entry(&self) -> (bool, u64) {
        let (fewest, most, steps) = match self.target {
            Target::Nvidia => (MIN_SLICE_ITEMS, Layout::NVIDIA_SLICE_ITEMS, NVIDIA_STEPS),
            // The engine times each slice of the grid, and sizes the next from that.
            Target::Gen9 | Target::Gen12Lp => return (false, u64::MAX),
            _ => (Layout::CPU_RUN_ITEMS, Layout::CPU_RUN_ITEMS, THREAD_STEPS),
        };
        match steps / self.block_steps(&self.kernel.body) {
            items if items < fewest.min(self.kernel.facts.most_items()) => (true, most),
            items => (false, items.min(most)),
        }
    }

    /// The most steps that a block takes once the launch is stopped.
    fn block_steps(&self, block: &Block) -> u64 {
        1 + block.stmts.iter().map(|stmt| self.steps(stmt)).sum::<u64>()
    }

    fn steps(&self, stmt: &Stmt) -> u64 {
        match stmt {
            Stmt::Loop(repeat) => {
                let trip = self.block_steps(&repeat.body);
                self.bounded_steps(repeat, trip).unwrap_or(trip.max(STEPS_PER_POLL))
            }
            Stmt::If(branch) if self.uniformity.is_uniform(branch.condition) => {
                stmt.blocks().map(|side| self.block_steps(side)).max().unwrap_or(0)
            }
            Stmt::If(_) => stmt.blocks().map(|side| self.block_steps(side)).sum(),
            Stmt::Let(value) => match (self.kernel.op(*value), self.kernel.ty(*value)) {
                (Some((Op::Mul | Op::Fma | Op::Div | Op::Sqrt, _)), Type::F32 | Type::F64)
                    if self.target.is_cpu() =>
                {
                    SUBNORMAL_STEPS
                }
                (op, ty) => op.map_or(0, |(op, _)| op.cost(ty)) as u64,
            },
            Stmt::Access(access) if access.intent == Intent::Probe => 1,
            Stmt::Access(access) => match (self.kernel.region(access.region).space, access.kind) {
                (Space::Global, AccessKind::Load | AccessKind::Store) => {
                    if self.uniformity.is_dense(access) { DENSE_STEPS } else { SCATTERED_STEPS }
                }
                (Space::Global, _) => ATOMIC_STEPS,
                _ => NEAR_STEPS,
            },
            Stmt::Fence => ATOMIC_STEPS,
            Stmt::Barrier { .. } | Stmt::Collective(_) | Stmt::SubGroup(_) => NEAR_STEPS,
            Stmt::Break(_) | Stmt::Check(_) => 1,
        }
    }

    /// The steps of a loop that is short enough to need no poll of its own.
    fn bounded_steps(&self, repeat: &Loop, trip: u64) -> Option<u64> {
        let trips = repeat.notes.max_trips?.max(1);
        trips.checked_mul(trip).filter(|&steps| steps <= self.limit)
    }

    /// Polls after the first break, which leaves the rest of the body in one piece. It adds the answer
    /// to that break in the next trip, so that the loop's results are those of some exit. Or else it
    /// just leaves.
    fn polled(&mut self, cx: &mut Rewriter<'_>, old: &Loop, trip: u64) {
        let is_simple = !old.body.has_loop()
            && !old.body.synchronises()
            && self.steps_per_poll > trip
            && self.unrolls;
        let fitting = (COUNTED_SIZE / old.body.size(cx.old).max(1)).clamp(1, MAX_COUNTED_TRIPS);
        let copies = if is_simple { 1 << fitting.ilog2() } else { 1 };
        let trips_in = |steps: u64| (steps / trip / copies).max(1).next_power_of_two() as u32;
        let later = if self.target.is_cpu() { 1 } else { LATER_POLLS };
        let first = if self.has_entry_poll { later } else { 1 };
        let [first, period] = [first, later].map(|it| trips_in(it * self.steps_per_poll));
        // A thread that leaves at its poll can make one whole trip first, and many make no more.
        let first = if self.leaves && period > 1 { first.max(2) } else { first };
        let [first, period] = [first, period].map(|trips| cx.new.word(trips));
        let (extra, notes) = cx.open_loop(old, &[first, Value::FALSE]);
        let (countdown, stopped) = (extra[0], if self.leaves { Value::FALSE } else { extra[1] });
        let (stmts, types) = (&old.body.stmts, cx.types(&old.results));
        let position = stmts.iter().position(|stmt| matches!(stmt, Stmt::Break(_)));
        let (head, rest) = stmts.split_at(position.unwrap_or(0));
        head.iter().for_each(|stmt| self.stmt(cx, stmt));
        let (leaves, values) = match rest.first() {
            Some(Stmt::Break(exit)) => (cx.get(exit.condition), cx.get_all(&exit.values)),
            _ => (Value::FALSE, types.iter().map(|&ty| cx.new.constant(ty, 0)).collect()),
        };
        let leaves = cx.new.or(leaves, stopped);
        cx.new.break_if(leaves, &values);
        let left = cx.new.binary_int(Op::Sub, countdown, 1);
        let is_due = match cx.new.kernel.constant(period) {
            Some(1) => Value::TRUE,
            _ => cx.new.cmp_int(Compare::Eq, left, 0),
        };
        let together = self.converged && old.body.synchronises();
        let next = cx.new.branch(is_due, true, |new, truth| {
            let next = match (truth, self.leaves) {
                (false, _) => [left, Value::FALSE],
                (true, false) => [period, is_stopped(new, together)],
                (true, true) => {
                    leave_if_stopped(new);
                    [period, Value::FALSE]
                }
            };
            next.into_iter().collect()
        });
        rest[usize::from(position.is_some())..].iter().for_each(|stmt| self.stmt(cx, stmt));
        let mut yields = cx.get_all(&old.body.yields);
        for _ in 1..copies {
            cx.set_all(&old.params, &yields);
            yields = self.block(cx, &old.body);
        }
        yields.extend(next);
        let results = cx.new.close_loop(&yields, &types, notes);
        cx.set_all(&old.results, &results);
    }
}

fn leave_if_stopped(new: &mut Builder) {
    let stopped = is_stopped(new, false);
    let goes_on = new.not(stopped);
    new.check(goes_on, Failure::Stop);
}

/// Reads the status; `together` has one item read it for the whole group.
fn is_stopped(new: &mut Builder, together: bool) -> Value {
    let mut load = new.status(AccessKind::Load);
    if together {
        let item = new.linear_local_id();
        load.mask = new.cmp_int(Compare::Eq, item, 0);
    }
    let state = new.access(load, Type::I32, 1)[0];
    let is_stopped = new.cmp_int(Compare::Ne, state, status::RUNNING.into());
    if together { new.any_in_group(is_stopped) } else { is_stopped }
}

/// Whether the kernel reads the status record, to find out if it should stop.
pub fn polls(kernel: &Kernel) -> bool {
    kernel.body.accesses().iter().any(|it| it.region == RegionId::STATUS && !it.writes())
}
