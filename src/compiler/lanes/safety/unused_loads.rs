//! Makes a load a fault only where its value is used.
//!
//! Code written for GPUs often reads past the end and then discards what it got. So a load that may
//! go unused becomes *speculative*, and gives zero if it is out of bounds. Its value is followed
//! through pure operations and selects, and a *probe* repeats its check wherever anything else uses
//! it. This is done once for all variants, so that all have the same faults.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::compiler::lanes::{
    Access, AccessKind, Block, Intent, Kernel, Op, Pass, Rewriter, Stmt, Type, Value, Values,
};

/// A value that depends on more speculative loads than this counts as a use of them.
const MAX_DEPENDENCIES: usize = 256;

pub fn excuse_unused_loads(kernel: &Kernel) -> Kernel {
    let mut needed = FxHashSet::default();
    certain_uses(kernel, &kernel.body, &mut needed);
    let mut cx = Rewriter::new(kernel);
    cx.new.kernel.keeps_loads = true;
    cx.run(&mut Excuse {
        needed,
        loads: Vec::new(),
        dependencies: FxHashMap::default(),
        probed: Vec::new(),
    })
}

/// The values from outside a block that it uses on every path. The results of its own loads
/// that it uses on every path go in `needed`.
fn certain_uses(kernel: &Kernel, block: &Block, needed: &mut FxHashSet<Value>) -> FxHashSet<Value> {
    let mut used: FxHashSet<Value> = block.yields.iter().copied().collect();
    for stmt in block.stmts.iter().rev() {
        match stmt {
            Stmt::Let(value) if !used.remove(value) => {}
            Stmt::Let(value) if let Some((Op::Select, &[condition, ..])) = kernel.op(*value) => {
                used.insert(condition);
            }
            Stmt::Break(exit) => {
                used.retain(|value| exit.values.contains(value));
                used.insert(exit.condition);
            }
            Stmt::If(branch) => {
                let [a, b] = [true, false].map(|it| certain_uses(kernel, branch.side(it), needed));
                used.extend(a.intersection(&b).chain([&branch.condition]));
            }
            _ => {
                stmt.blocks().for_each(|body| _ = certain_uses(kernel, body, needed));
                needed.extend(stmt.results().iter().filter(|result| used.remove(result)));
                stmt.for_each_use(kernel, &mut |value| _ = used.insert(value));
            }
        }
    }
    used
}

/// A position in [`Excuse::loads`], and the condition under which a value depends on that load.
type Dependency = (usize, Value);

struct Excuse {
    needed: FxHashSet<Value>,
    /// The speculative loads, in the new kernel.
    loads: Vec<Access>,
    /// What each old value depends on, in the order of the loads.
    dependencies: FxHashMap<Value, Rc<[Dependency]>>,
    /// What has been probed on the way here.
    probed: Vec<Dependency>,
}

impl Pass for Excuse {
    fn block(&mut self, cx: &mut Rewriter<'_>, block: &Block) -> Values {
        let outside = self.probed.len();
        block.stmts.iter().for_each(|stmt| self.stmt(cx, stmt));
        block.yields.iter().for_each(|&value| self.probe(cx, value, Value::TRUE));
        self.probed.truncate(outside);
        cx.get_all(&block.yields)
    }

    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        match stmt {
            Stmt::Let(value) => self.follow(cx, *value),
            Stmt::If(branch) => self.probe(cx, branch.condition, Value::TRUE),
            Stmt::Break(exit) => {
                self.probe(cx, exit.condition, Value::TRUE);
                let leaves = cx.get(exit.condition);
                exit.values.iter().for_each(|&value| self.probe(cx, value, leaves));
            }
            // What a loop uses is probed before it, and so only once.
            _ => stmt.for_each_use(cx.old, &mut |value| self.probe(cx, value, Value::TRUE)),
        }
        match stmt {
            Stmt::Access(old) if old.kind == AccessKind::Load && !old.volatile => {
                self.load(cx, old)
            }
            Stmt::Access(old) if cx.old.forgives(old) => {
                self.load(cx, old);
                old.results.iter().for_each(|&value| self.probe(cx, value, Value::TRUE));
            }
            _ => cx.copy(self, stmt),
        }
    }
}

impl Excuse {
    /// The elements from the first that is needed to the last stay one load, since all between two
    /// that are in bounds are too. Each of the others becomes a speculative load. So does every
    /// element of a load that may stray, as only those that are outside give zero.
    fn load(&mut self, cx: &mut Rewriter<'_>, old: &Access) {
        let may_stray = cx.old.forgives(old);
        let is_needed = |result: &Value| !may_stray && self.needed.contains(result);
        let (first, last) =
            (old.results.iter().position(is_needed), old.results.iter().rposition(is_needed));
        let hull: Range<usize> = first.zip(last).map_or(0..0, |(first, last)| first..last + 1);
        let whole = cx.translate(old);
        for position in 0..whole.count() {
            let element = whole.element(position);
            if !hull.contains(&position) {
                self.dependencies
                    .insert(old.results[position], [(self.loads.len(), Value::TRUE)].into());
                self.loads.push(element.clone());
                cx.emit(Access { intent: Intent::Speculative, ..element });
            } else if position == hull.start {
                cx.emit(Access { results: whole.results[hull.clone()].into(), ..element });
            }
        }
    }

    /// Notes what the result of a pure operation depends on.
    fn follow(&mut self, cx: &mut Rewriter<'_>, value: Value) {
        let Some((op, operands)) = cx.old.op(value) else { return };
        let mut all: Vec<Dependency> = Vec::new();
        for (position, operand) in operands.iter().enumerate() {
            let Some(dependencies) = self.dependencies.get(operand) else { continue };
            let chosen = match (op, position) {
                (Op::Select, 1) => cx.get(operands[0]),
                (Op::Select, 2) => {
                    let condition = cx.get(operands[0]);
                    cx.new.not(condition)
                }
                _ => Value::TRUE,
            };
            all.extend(dependencies.iter().map(|&(load, when)| (load, cx.new.and(when, chosen))));
        }
        all.sort_unstable();
        all.dedup_by(|next, kept| {
            kept.1 = if next.0 == kept.0 { cx.new.or(kept.1, next.1) } else { kept.1 };
            next.0 == kept.0
        });
        if all.len() > MAX_DEPENDENCIES {
            operands.iter().for_each(|&operand| self.probe(cx, operand, Value::TRUE));
        } else if !all.is_empty() {
            self.dependencies.insert(value, all.into());
        }
    }

    /// Checks the loads that an old value depends on, for a use of it where `is_used` holds.
    fn probe(&mut self, cx: &mut Rewriter<'_>, value: Value, is_used: Value) {
        for &(load, when) in self.dependencies.get(&value).cloned().iter().flat_map(|it| it.iter())
        {
            let when = cx.new.and(when, is_used);
            let mut recent = self.probed.iter().rev().take(MAX_DEPENDENCIES);
            if !recent.any(|&done| done == (load, when) || done == (load, Value::TRUE)) {
                self.probed.push((load, when));
                let mask = cx.new.and(self.loads[load].mask, when);
                let probe = Access { mask, intent: Intent::Probe, ..self.loads[load].clone() };
                let ty = if probe.width == 8 { Type::I64 } else { Type::I32 };
                cx.new.access(probe, ty, 1);
            }
        }
    }
}
