//! Makes the whole group reach every barrier, whatever the kernel does.
//!
//! Where a barrier stands in control flow that is not proved uniform, all items follow every path
//! to it, and those that the source would not have sent there are masked off. A vote at the barrier
//! then finds out whether only some of them were meant to be there.

use super::faults::{Fault, report};
use crate::binary::SiteKind;
use crate::compiler::lanes::{
    Block, Builder, CollectiveKind, Combine, Compare, If, Kernel, Location, Loop, Pass, Rewriter,
    Scope, Stmt, Unchanged, Value, Values, Variance, rewrite,
};

pub fn converge(kernel: &Kernel) -> Kernel {
    rewrite(kernel, &mut Converge(Variance::of(kernel, Scope::Group)))
}

struct Converge(Variance);

impl Pass for Converge {
    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        let diverges = match stmt {
            Stmt::If(branch) => !self.0.is_uniform(branch.condition),
            Stmt::Loop(repeat) => self.0.exit_axes(repeat) != 0,
            _ => false,
        };
        if diverges && stmt.synchronises() {
            Masked(Value::TRUE).stmt(cx, stmt)
        } else {
            cx.copy(self, stmt)
        }
    }
}

/// Rewrites code that every item runs, and that has an effect where this is true.
struct Masked(Value);

impl Pass for Masked {
    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        match stmt {
            Stmt::Let(_) | Stmt::Fence | Stmt::Shuffle { .. } | Stmt::Break(_) => {
                cx.copy(self, stmt)
            }
            Stmt::Barrier { location, .. } => self.meet(cx, stmt, *location),
            Stmt::Collective(collective) => self.meet(cx, stmt, collective.location),
            Stmt::If(branch) if stmt.synchronises() => self.branch(cx, branch),
            Stmt::Loop(repeat) if stmt.synchronises() => self.repeat(cx, repeat),
            Stmt::Access(_) | Stmt::If(_) | Stmt::Loop(_) => {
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

    fn side(&self, cx: &mut Rewriter<'_>, condition: Value, block: &Block) -> Values {
        Self(cx.new.and(self.0, condition)).block(cx, block)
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
        let mut active = Self(params[params.len() - 1]);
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
            let ballot = vote(&mut cx.new, active.0, Location::default());
            let all_left = cx.new.cmp_int(Compare::Eq, ballot, 2);
            cx.new.break_if(all_left, &results);
        }
        let mut yields = cx.get_all(&old.body.yields);
        yields.extend(results);
        yields.push(active.0);
        let results = cx.new.close_loop(&yields, &cx.types(&old.results), old.notes);
        cx.set_all(&old.results, &results);
    }
}
