//! Makes the whole group reach every barrier, whatever the kernel does.
//!
//! Where a barrier stands in control flow that is not proved uniform, all items follow every path
//! to it, and those that the source would not have sent there are masked off. A vote at the barrier
//! then finds out whether only some of them were meant to be there. The operations of a sub-group
//! are reached in the same way, and items that are masked off add nothing to them.

use super::faults::{Fault, report};
use super::sub_groups::WARP;
use crate::binary::{SiteKind, Target};
use crate::compiler::lanes::{
    Block, Builder, CollectiveKind, Combine, Compare, If, Kernel, Location, Loop, Pass, Rewriter,
    Scope, Stmt, SubGroup, SubGroupKind, Unchanged, Value, Values, Variance, rewrite,
};

pub fn converge(kernel: &Kernel) -> Kernel {
    rewrite(kernel, &mut Converge(Variance::of(kernel, Scope::Group), Meeting::Group))
}

/// Makes all the items that `target` needs for a sub-group's operations reach them.
pub fn converge_sub_groups(kernel: &Kernel, size: u32, target: Target) -> Kernel {
    let party = (!target.is_cpu()).then_some(if target == Target::Nvidia { WARP } else { size });
    rewrite(kernel, &mut Converge(Variance::of(kernel, Scope::Group), Meeting::SubGroup { party }))
}

/// The statements that items must reach together.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Meeting {
    Group,
    /// Runs of `party` items keep in step, or else the whole group does.
    SubGroup {
        party: Option<u32>,
    },
}

impl Meeting {
    fn is_in(self, stmt: &Stmt) -> bool {
        if self == Self::Group { stmt.waits_for_group() } else { stmt.uses_sub_group() }
    }

    /// Whether `condition` is true for any of the items that keep in step.
    fn any(self, new: &mut Builder, condition: Value) -> Value {
        if let Self::SubGroup { party: Some(size) } = self {
            let ballot = new.sub_group(SubGroupKind::Ballot, size, &[condition])[0];
            return new.cmp_int(Compare::Ne, ballot, 0);
        }
        let ballot = vote(new, condition, Location::default());
        new.cmp_int(Compare::Ne, ballot, 2)
    }
}

struct Converge(Variance, Meeting);

impl Pass for Converge {
    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        let diverges = match stmt {
            Stmt::If(branch) => !self.0.is_uniform(branch.condition),
            Stmt::Loop(repeat) => self.0.exit_axes(repeat) != 0,
            _ => false,
        };
        if diverges && self.1.is_in(stmt) {
            Masked(Value::TRUE, self.1).stmt(cx, stmt)
        } else {
            cx.copy(self, stmt)
        }
    }
}

/// Rewrites code that every item runs, and that has an effect where this is true.
struct Masked(Value, Meeting);

impl Pass for Masked {
    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        match (stmt, self.1.is_in(stmt)) {
            (Stmt::Barrier { location, .. }, true) => self.meet(cx, stmt, *location),
            (Stmt::Collective(collective), true) => self.meet(cx, stmt, collective.location),
            (Stmt::SubGroup(operation), true) => self.take_part(cx, operation),
            (Stmt::If(branch), true) => self.branch(cx, branch),
            (Stmt::Loop(repeat), true) => self.repeat(cx, repeat),
            (Stmt::Let(_) | Stmt::Fence | Stmt::Break(_), _) => cx.copy(self, stmt),
            _ => {
                let results = cx.branch(self.0, false, |cx, truth| {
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

/// Bit 0: some item of the group has `condition` true. Bit 1: some has it false.
fn vote(new: &mut Builder, condition: Value, location: Location) -> Value {
    let (yes, no) = (new.word(1), new.word(2));
    let ballot = new.select(condition, yes, no);
    new.collective(CollectiveKind::Reduce, Combine::Or, ballot, location)
}

impl Masked {
    fn meet(&self, cx: &mut Rewriter<'_>, stmt: &Stmt, location: Location) {
        let ballot = vote(&mut cx.new, self.0, location);
        let is_split = cx.new.cmp_int(Compare::Eq, ballot, 3);
        let failed = cx.new.and(is_split, self.0);
        report(
            &mut cx.new,
            &[Fault { failed, kind: SiteKind::DivergentBarrier, location, access: None }],
        );
        cx.copy(&mut Unchanged, stmt);
    }

    fn take_part(&self, cx: &mut Rewriter<'_>, old: &SubGroup) {
        let mut operands = cx.get_all(&old.operands);
        if let Some(own) = operands.first_mut() {
            let ty = cx.new.ty(*own);
            let nothing = match old.kind {
                SubGroupKind::Collective(_, combine) => cx.new.constant(ty, combine.identity(ty)),
                _ => cx.new.constant(ty, 0),
            };
            *own = cx.new.select(self.0, *own, nothing);
        }
        let results = cx.new.sub_group(old.kind, old.size, &operands);
        cx.set_all(&old.results, &results);
    }

    /// Sub-groups often take different sides, so each skips those that it has no item on.
    fn side(&self, cx: &mut Rewriter<'_>, condition: Value, block: &Block) -> Values {
        let mut inside = Self(cx.new.and(self.0, condition), self.1);
        let may_skip = self.1 != Meeting::Group && block.stmts.iter().any(Stmt::uses_sub_group);
        let is_needed = if may_skip { self.1.any(&mut cx.new, inside.0) } else { Value::TRUE };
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
    fn repeat(&self, cx: &mut Rewriter<'_>, old: &Loop) {
        let mut initial = cx.get_all(&old.initial);
        initial.extend(zeros(cx, &old.results));
        initial.push(self.0);
        let params = cx.new.open_loop(&initial, &[]);
        cx.set_all(&old.params, &params);
        let mut results: Values = params[old.params.len()..params.len() - 1].into();
        let mut active = Self(params[params.len() - 1], self.1);
        for stmt in &old.body.stmts {
            let Stmt::Break(exit) = stmt else {
                active.stmt(cx, stmt);
                continue;
            };
            for (result, value) in results.iter_mut().zip(cx.get_all(&exit.values)) {
                *result = cx.new.select(active.0, value, *result);
            }
            let condition = cx.get(exit.condition);
            active.0 = cx.new.and_not(active.0, condition);
            let some_stay = self.1.any(&mut cx.new, active.0);
            let all_left = cx.new.not(some_stay);
            cx.new.break_if(all_left, &results);
        }
        let mut yields = cx.get_all(&old.body.yields);
        yields.extend(results);
        yields.push(active.0);
        let results = cx.new.close_loop(&yields, &cx.types(&old.results), old.notes);
        cx.set_all(&old.results, &results);
    }
}
