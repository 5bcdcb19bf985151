//! Makes the whole group reach every barrier, whatever the kernel does.
//!
//! Where a barrier stands in control flow that is not proved uniform, all items follow every path
//! to it, and those that the source would not have sent there are masked off. They add nothing to
//! a collective, or to the operations of a sub-group, which are reached in the same way.
//!
//! An item that misses a barrier which others reach is *behind*. That does no harm if it meets no
//! further one, as on GPUs. If it does, items are waiting at different barriers, which is a fault.

use crate::binary::{Facts, SiteKind, Target};
use crate::compiler::lanes::lower::WARP;
use crate::compiler::lanes::opt::promote;
use crate::compiler::lanes::{
    Block, Builder, Combine, Compare, If, Kernel, Location, Loop, Op, Pass, Region, RegionId,
    Rewriter, Scope, Space, Stmt, SubGroup, SubGroupKind, Type, Unchanged, Uniformity, Value,
    Values, rewrite,
};

/// Each such statement adds a masked copy of all that is in it.
const NESTED_VERSIONS: u32 = 2;

pub fn converge(kernel: Kernel, target: Target) -> Kernel {
    let uniformity = kernel.body.stmts.iter().any(Stmt::waits_for_group);
    let uniformity = uniformity.then(|| Uniformity::of(&kernel, Scope::Group));
    let is_needed =
        |it: &Uniformity| kernel.body.any(&mut |stmt| diverges(it, stmt) && stmt.waits_for_group());
    let Some(uniformity) = uniformity.filter(is_needed) else { return kernel };
    let mut cx = Rewriter::new(&kernel);
    let flag = cx.new.kernel.add_region(Region::array("behind", Space::Private, 4, 4));
    let zero = cx.new.word(0);
    cx.new.store(flag, zero, zero, Value::TRUE);
    // Few launches run the generic variant, and one may be waiting for it. The same goes for a CPU's
    // code for any group, in which each barrier also costs a nest of loops.
    let is_stopgap =
        kernel.facts == Facts::default() || (target.is_cpu() && kernel.group.is_none());
    let versions = if is_stopgap { 0 } else { NESTED_VERSIONS };
    let converged =
        cx.run(&mut Converge { uniformity, meeting: Meeting::Group { flag }, versions });
    promote(&converged).unwrap_or(converged)
}

/// Makes all the items that `target` needs for a sub-group's operations reach them.
pub fn converge_sub_groups(kernel: Kernel, target: Target) -> Kernel {
    let Some(size) = kernel.body.sub_group_size() else { return kernel };
    let lockstep = (!target.is_cpu()).then_some(if target == Target::Nvidia { WARP } else { size });
    let uniformity = Uniformity::of(&kernel, Scope::Group);
    rewrite(
        &kernel,
        &mut Converge { uniformity, meeting: Meeting::SubGroup { lockstep }, versions: 0 },
    )
}

fn diverges(uniformity: &Uniformity, stmt: &Stmt) -> bool {
    match stmt {
        Stmt::If(branch) => !uniformity.is_uniform(branch.condition),
        Stmt::Loop(repeat) => uniformity.exit_axes(repeat) != 0,
        _ => false,
    }
}

/// The statements that items must reach together.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Meeting {
    /// An item's `flag` is not zero once it is behind.
    Group { flag: RegionId },
    /// Runs of `lockstep` items keep in step, or else the whole group does.
    SubGroup { lockstep: Option<u32> },
}

impl Meeting {
    fn is_in(self, stmt: &Stmt) -> bool {
        if let Self::Group { .. } = self { stmt.waits_for_group() } else { stmt.uses_sub_group() }
    }

    /// Whether `condition` is true for any of the items that keep in step.
    fn any(self, new: &mut Builder, condition: Value) -> Value {
        if let Self::SubGroup { lockstep: Some(size) } = self {
            let ballot = new.sub_group(SubGroupKind::Ballot, size, &[condition])[0];
            return new.cmp_int(Compare::Ne, ballot, 0);
        }
        new.any_in_group(condition)
    }
}

struct Converge {
    uniformity: Uniformity,
    meeting: Meeting,
    /// How many more nested statements may get a copy for items that agree.
    versions: u32,
}

impl Pass for Converge {
    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        let (is_met, diverges) = (self.meeting.is_in(stmt), diverges(&self.uniformity, stmt));
        let mut repeats_barrier = |it: &Stmt| matches!(it, Stmt::Loop(_)) && it.waits_for_group();
        let is_versioned =
            self.versions > 0 && is_met && diverges && stmt.any(&mut repeats_barrier);
        self.versions -= u32::from(is_versioned);
        match stmt {
            Stmt::If(branch) if is_versioned => self.branch_together(cx, stmt, branch),
            Stmt::Loop(repeat) if is_versioned && has_plain_test(repeat) => {
                self.repeat_together(cx, repeat)
            }
            _ if is_met && (diverges || stmt.blocks().next().is_none()) => {
                Masked::new(Value::TRUE, self.meeting).stmt(cx, stmt)
            }
            _ => cx.copy(self, stmt),
        }
        self.versions += u32::from(is_versioned);
    }
}

/// Whether a loop has one exit, which can be tested twice.
fn has_plain_test(repeat: &Loop) -> bool {
    repeat.split_at_test().is_some() && repeat.breaks().count() == 1
}

/// Items nearly always do agree on the way to a barrier. So a vote picks between the source's own
/// code and the masked copy.
impl Converge {
    fn branch_together(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt, old: &If) {
        let condition = cx.get(old.condition);
        let inverse = cx.new.not(condition);
        let [some_do, some_do_not] = [condition, inverse].map(|it| cx.new.any_in_group(it));
        let is_split = cx.new.and(some_do, some_do_not);
        let results = cx.branch(is_split, true, |cx, is_split| {
            if is_split {
                Masked::new(Value::TRUE, self.meeting).stmt(cx, stmt);
                return cx.get_all(&old.results);
            }
            cx.branch(some_do, false, |cx, truth| self.block(cx, old.side(truth)))
        });
        cx.set_all(&old.results, &results);
    }

    fn repeat_together(&mut self, cx: &mut Rewriter<'_>, old: &Loop) {
        let Some((head, exit, rest)) = old.split_at_test() else { return };
        let test = |cx: &mut Rewriter<'_>| {
            head.iter().for_each(|stmt| cx.copy(&mut Unchanged, stmt));
            cx.get(exit.condition)
        };
        // The verifier cannot see through a vote, so nothing is assumed of the counters.
        let initial = cx.get_all(&old.initial);
        let params = cx.new.open_loop(&initial, &[]);
        cx.set_all(&old.params, &params);
        let leaves = test(cx);
        let one_leaves = cx.new.any_in_group(leaves);
        cx.new.break_if(one_leaves, &params);
        rest.iter().for_each(|stmt| self.stmt(cx, stmt));
        let yields = cx.get_all(&old.body.yields);
        let state = cx.new.close_loop(&yields, &cx.types(&old.params), old.notes);

        cx.set_all(&old.params, &state);
        let leaves = test(cx);
        let (stays, values) = (cx.new.not(leaves), cx.get_all(&exit.values));
        let some_stay = cx.new.any_in_group(stays);
        let results = cx.branch(some_stay, true, |cx, some_stay| match some_stay {
            true => Masked::new(Value::TRUE, self.meeting).repeat(cx, old, &state),
            false => values.clone(),
        });
        cx.set_all(&old.results, &results);
    }
}

/// Rewrites code that every item runs, and that has an effect where `active` is true.
struct Masked {
    active: Value,
    meeting: Meeting,
    /// The mask of the last barrier, unless a branch or a loop has had one since.
    last_met: Option<Value>,
}

impl Pass for Masked {
    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        match (stmt, self.meeting.is_in(stmt)) {
            (Stmt::Barrier { location, .. }, true) => {
                self.meet(&mut cx.new, *location);
                cx.copy(self, stmt);
            }
            (Stmt::Collective(old), true) => {
                self.meet(&mut cx.new, old.location);
                let operand = cx.get(old.operand);
                let operand = self.or_identity(&mut cx.new, operand, old.combine);
                let result = cx.new.collective(old.kind, old.combine, operand, old.location);
                cx.set(old.result, result);
            }
            (Stmt::SubGroup(operation), true) => self.take_part(cx, operation),
            (Stmt::If(branch), true) => {
                self.branch(cx, branch);
                self.last_met = None;
            }
            (Stmt::Loop(repeat), true) => {
                let initial = cx.get_all(&repeat.initial);
                let results = self.repeat(cx, repeat, &initial);
                cx.set_all(&repeat.results, &results);
                self.last_met = None;
            }
            // Only polls are here yet. Their failures name no value, so those need no translating.
            (Stmt::Check(old), _) => {
                let (is_idle, holds) = (cx.new.not(self.active), cx.get(old.holds));
                let holds = cx.new.or(is_idle, holds);
                cx.new.check(holds, old.failure.clone());
            }
            (Stmt::Let(_) | Stmt::Fence | Stmt::Break(_), _) => cx.copy(self, stmt),
            _ => {
                let results = cx.branch(self.active, false, |cx, truth| {
                    if !truth {
                        return zeros(cx, stmt.results());
                    }
                    cx.copy(&mut Unchanged, stmt);
                    cx.get_all(stmt.results())
                });
                cx.set_all(stmt.results(), &results);
            }
        }
    }
}

fn zeros(cx: &mut Rewriter<'_>, like: &[Value]) -> Values {
    like.iter().map(|&value| cx.new.constant(cx.old.ty(value), 0)).collect()
}

impl Masked {
    const fn new(active: Value, meeting: Meeting) -> Self {
        Self { active, meeting, last_met: None }
    }

    /// Before a barrier, checks that no active item is behind, and marks those that miss it.
    /// The vote is dead code, and so costs nothing, unless a later barrier has another mask.
    fn meet(&mut self, new: &mut Builder, location: Location) {
        let Self { active, meeting: meeting @ Meeting::Group { flag }, .. } = *self else { return };
        if self.last_met.replace(active) == Some(active) {
            return;
        }
        let (zero, one) = (new.word(0), new.word(1));
        let behind = new.load(flag, zero, Type::I32);
        let is_in_time = new.cmp(Compare::Eq, behind, zero);
        new.require(active, is_in_time, SiteKind::DivergentBarrier, location, None);
        if active != Value::TRUE {
            let is_reached = meeting.any(new, active);
            let is_missed = new.and_not(is_reached, active);
            let missed = new.select(is_missed, one, zero);
            let behind = new.binary(Op::Or, behind, missed);
            new.store(flag, zero, behind, Value::TRUE);
        }
    }

    fn or_identity(&self, new: &mut Builder, own: Value, combine: Combine) -> Value {
        let identity = new.constant(new.ty(own), combine.identity(new.ty(own)));
        new.select(self.active, own, identity)
    }

    fn take_part(&self, cx: &mut Rewriter<'_>, old: &SubGroup) {
        let mut operands = cx.get_all(&old.operands);
        if let Some(own) = operands.first_mut() {
            let combine =
                if let SubGroupKind::Collective(_, it) = old.kind { it } else { Combine::Or };
            *own = self.or_identity(&mut cx.new, *own, combine);
        }
        let results = cx.new.sub_group(old.kind, old.size, &operands);
        cx.set_all(&old.results, &results);
    }

    /// Sub-groups often take different sides, so each skips those that it has no item on.
    fn side(&self, cx: &mut Rewriter<'_>, condition: Value, block: &Block) -> Values {
        let mut inside = Self::new(cx.new.and(self.active, condition), self.meeting);
        let may_skip = matches!(self.meeting, Meeting::SubGroup { .. })
            && block.stmts.iter().any(Stmt::uses_sub_group);
        let is_needed =
            if may_skip { self.meeting.any(&mut cx.new, inside.active) } else { Value::TRUE };
        cx.branch(is_needed, false, |cx, truth| {
            if truth { inside.block(cx, block) } else { zeros(cx, &block.yields) }
        })
    }

    fn branch(&self, cx: &mut Rewriter<'_>, old: &If) {
        let condition = cx.get(old.condition);
        let inverse = cx.new.not(condition);
        let (then, otherwise) =
            (self.side(cx, condition, &old.then), self.side(cx, inverse, &old.otherwise));
        let results: Values =
            then.iter().zip(otherwise).map(|(&a, b)| cx.new.select(condition, a, b)).collect();
        cx.set_all(&old.results, &results);
    }

    /// Items that have left keep running the loop, so nothing is assumed of its counters.
    fn repeat(&self, cx: &mut Rewriter<'_>, old: &Loop, initial: &[Value]) -> Values {
        let mut initial = Values::from(initial);
        initial.extend(zeros(cx, &old.results));
        initial.push(self.active);
        let params = cx.new.open_loop(&initial, &[]);
        cx.set_all(&old.params, &params);
        let mut results: Values = params[old.params.len()..params.len() - 1].into();
        let mut body = Self::new(params[params.len() - 1], self.meeting);
        for stmt in &old.body.stmts {
            let Stmt::Break(exit) = stmt else {
                body.stmt(cx, stmt);
                continue;
            };
            for (result, value) in results.iter_mut().zip(cx.get_all(&exit.values)) {
                *result = cx.new.select(body.active, value, *result);
            }
            let condition = cx.get(exit.condition);
            body.active = cx.new.and_not(body.active, condition);
            let some_stay = self.meeting.any(&mut cx.new, body.active);
            let all_left = cx.new.not(some_stay);
            cx.new.break_if(all_left, &results);
        }
        let mut yields = cx.get_all(&old.body.yields);
        yields.extend(results);
        yields.push(body.active);
        cx.new.close_loop(&yields, &cx.types(&old.results), old.notes)
    }
}
