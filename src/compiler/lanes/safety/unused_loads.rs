//! Makes a load a fault only where its value is used.
//!
//! Code written for GPUs often reads past the end and then discards what it got. So a load that may
//! go unused becomes *speculative*, and gives zero if it is out of bounds. Its value is followed
//! through pure operations, selects and the results of `if`s, and a *probe* repeats its check wherever
//! anything else uses it. This is done once for all variants, so that all have the same faults.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::compiler::lanes::{
    Access, AccessKind, Block, Builder, If, Intent, Kernel, Op, Pass, Rewriter, Stmt, Type, Value,
    Values,
};

/// A value that depends on more speculative loads than this counts as a use of them.
const MAX_DEPENDENCIES: usize = 256;
/// The most operations of a branch that are repeated after it, for its loads to be probed there.
const MAX_REPEATED: usize = 256;

pub fn excuse_unused_loads(kernel: &Kernel) -> Kernel {
    let mut needed = FxHashSet::default();
    certain_uses(kernel, &kernel.body, &[], &mut needed);
    let mut cx = Rewriter::new(kernel);
    cx.new.kernel.keeps_loads = true;
    cx.run(&mut Excuse {
        needed,
        loads: Vec::new(),
        dependencies: FxHashMap::default(),
        probed: Vec::new(),
    })
}

/// The values from outside a block that it uses on every path, if what follows it uses `yields`. The
/// results of its own loads and `if`s that it uses on every path go in `needed`.
fn certain_uses(
    kernel: &Kernel,
    block: &Block,
    yields: &[Value],
    needed: &mut FxHashSet<Value>,
) -> FxHashSet<Value> {
    let mut used: FxHashSet<Value> = yields.iter().copied().collect();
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
                // An image's read branches on its format. Following each way out of that takes too much code.
                let reads_image = || {
                    let mut accesses = stmt.blocks().flat_map(Block::accesses);
                    accesses.any(|access| kernel.image_kind(access.region).is_some())
                };
                let is_doubtful = branch.results.iter().any(|result| !used.contains(result));
                let is_use = !is_doubtful || reads_image();
                needed.extend(branch.results.iter().filter(|result| used.remove(result) || is_use));
                let [a, b] = [true, false].map(|truth| {
                    let yields = needed_yields(branch, truth, needed);
                    certain_uses(kernel, branch.side(truth), &yields, needed)
                });
                used.extend(a.intersection(&b).chain([&branch.condition]));
            }
            _ => {
                stmt.blocks().for_each(|body| _ = certain_uses(kernel, body, &body.yields, needed));
                needed.extend(stmt.results().iter().filter(|result| used.remove(result)));
                stmt.for_each_use(kernel, &mut |value| _ = used.insert(value));
            }
        }
    }
    used
}

/// What one side of an `if` yields for those results that are used on every path.
fn needed_yields(branch: &If, truth: bool, needed: &FxHashSet<Value>) -> Values {
    let pairs = branch.side(truth).yields.iter().zip(&branch.results);
    pairs.filter(|(_, result)| needed.contains(result)).map(|(&value, _)| value).collect()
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
        self.block_using(cx, block, &block.yields)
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
            Stmt::If(old)
                if !old.results.iter().all(|result| self.needed.contains(result))
                    && cx.range(old.condition).single().is_none() =>
            {
                self.branch(cx, old)
            }
            _ => cx.copy(self, stmt),
        }
    }
}

impl Excuse {
    /// Copies a block, of whose yields only `used` count as uses.
    fn block_using(&mut self, cx: &mut Rewriter<'_>, block: &Block, used: &[Value]) -> Values {
        let outside = self.probed.len();
        block.stmts.iter().for_each(|stmt| self.stmt(cx, stmt));
        used.iter().for_each(|&value| self.probe(cx, value, Value::TRUE));
        self.probed.truncate(outside);
        cx.get_all(&block.yields)
    }

    /// Copies an `if` whose results may go unused. They depend on whatever the side that ran yields.
    fn branch(&mut self, cx: &mut Rewriter<'_>, old: &If) {
        let condition = cx.get(old.condition);
        let mut sides = [true, false].map(|truth| {
            cx.new.open_branch(condition, truth, old.cold && truth);
            let yields =
                self.block_using(cx, old.side(truth), &needed_yields(old, truth, &self.needed));
            (cx.new.close_branch(yields.clone()), yields)
        });
        let doubtful = Vec::from_iter(
            (0..old.results.len()).filter(|&at| !self.needed.contains(&old.results[at])),
        );
        let yielded = |at: usize, truth: bool| {
            self.dependencies.get(&old.side(truth).yields[at]).cloned().unwrap_or_default()
        };
        let yielded = Vec::from_iter(
            doubtful.iter().map(|&at| [true, false].map(|truth| yielded(at, truth))),
        );
        let escapes = [0, 1].map(|side| {
            let dependencies = yielded.iter().flat_map(|both| both[side].iter());
            let inputs = dependencies
                .flat_map(|&(load, when)| [self.loads[load].index, self.loads[load].mask, when]);
            Escape::of(&cx.new, inputs.collect())
        });
        for (side, (branch, yields)) in sides.iter_mut().enumerate() {
            for (owner, escape) in escapes.iter().enumerate() {
                let own = |&value: &Value| {
                    if owner == side { value } else { cx.new.unused(cx.new.ty(value)) }
                };
                yields.extend(escape.yielded.iter().map(own));
            }
            cx.new.extend_branch(branch, |_| yields.clone());
        }
        let [(then, _), (otherwise, _)] = sides;
        let results = cx.new.finish_if(condition, then, otherwise);
        cx.set_all(&old.results, &results);

        let mut extra = results[old.results.len()..].iter().copied();
        let mut copies = FxHashMap::default();
        escapes.iter().for_each(|escape| escape.repeat(&mut cx.new, &mut extra, &mut copies));
        let outside = |value: Value| *copies.get(&value).unwrap_or(&value);
        let ran = [condition, cx.new.not(condition)];
        for (at, both) in doubtful.into_iter().zip(yielded) {
            let mut all = Vec::new();
            for (side, ran) in ran.into_iter().enumerate() {
                for &(load, when) in both[side].iter() {
                    let is_in_both = both[1 - side].binary_search(&(load, when)).is_ok();
                    let ran = if is_in_both { Value::TRUE } else { ran };
                    let access = &mut self.loads[load];
                    (access.index, access.mask) = (outside(access.index), outside(access.mask));
                    all.push((load, cx.new.and(outside(when), ran)));
                }
            }
            self.depend(cx, old.results[at], all);
        }
    }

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
        self.depend(cx, value, all);
    }

    /// Notes that an old value depends on `all`, where a load may come twice.
    fn depend(&mut self, cx: &mut Rewriter<'_>, value: Value, mut all: Vec<Dependency>) {
        all.sort_unstable();
        all.dedup_by(|next, kept| {
            kept.1 = if next.0 == kept.0 { cx.new.or(kept.1, next.1) } else { kept.1 };
            next.0 == kept.0
        });
        let is_too_much = all.len() > MAX_DEPENDENCIES;
        if !all.is_empty() {
            self.dependencies.insert(value, all.into());
        }
        if is_too_much {
            self.probe(cx, value, Value::TRUE);
            self.dependencies.remove(&value);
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

/// How values that were made in one side of an `if` are had after it.
///
/// Operations are repeated rather than yielded, since an index that is a plain sum can be proved in bounds.
struct Escape {
    yielded: Vec<Value>,
    /// Each comes after its operands.
    repeated: Vec<Value>,
}

impl Escape {
    /// For `pending`, once the side is closed.
    fn of(new: &Builder, mut pending: Vec<Value>) -> Self {
        let (mut yielded, mut repeated, mut seen) = (Vec::new(), Vec::new(), FxHashSet::default());
        while let Some(value) = pending.pop() {
            match new.kernel.op(value) {
                _ if new.is_visible(value) || !seen.insert(value) => {}
                Some((_, operands)) if repeated.len() < MAX_REPEATED => {
                    repeated.push(value);
                    pending.extend(operands);
                }
                _ => yielded.push(value),
            }
        }
        repeated.sort_unstable();
        Self { yielded, repeated }
    }

    /// Adds each value's stand-in to `copies`. `results` are those of the `if` for what is yielded.
    fn repeat(
        &self,
        new: &mut Builder,
        results: &mut impl Iterator<Item = Value>,
        copies: &mut FxHashMap<Value, Value>,
    ) {
        copies.extend(self.yielded.iter().copied().zip(results));
        for &value in &self.repeated {
            let Some((op, operands)) = new.kernel.op(value) else { continue };
            let operands: Values =
                operands.iter().map(|it| *copies.get(it).unwrap_or(it)).collect();
            copies.insert(value, new.op(op, new.ty(value), &operands));
        }
    }
}
