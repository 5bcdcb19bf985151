//! The general clean-up: unrolls short loops, joins nested `if`s, reads constant tables, and puts
//! private arrays in registers, until nothing more changes.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::promote::{self, promote};
use super::rebase::rebase;
use super::select_elements::{select_elements, selectable};
use crate::binary::block;
use crate::compiler::lanes::induction::certain_exit;
use crate::compiler::lanes::{
    Access, AccessKind, Branch, Counted, If, Kernel, Loop, Op, Pass, RegionId, Rewriter, Scope,
    Stmt, Uniformity, Value, Values, little_endian,
};

/// The size that a loop may grow to by unrolling.
const UNROLL_SIZE: usize = 512;
/// The same, if the source asks for it or it frees a private array from memory.
const EAGER_UNROLL_SIZE: usize = 24_000;
/// The same for the rounds of a tree, in each of which the strides then become constants.
const TREE_UNROLL_SIZE: usize = 4000;
const MAX_UNROLL_TRIPS: usize = 512;
/// Nothing is unrolled into a kernel that has this many values already.
const MAX_VALUES: usize = 100_000;
/// The size of pure work that is done regardless, to join two `if`s.
const JOIN_SIZE: usize = 6;
const MAX_ROUNDS: usize = 12;

pub fn simplify(kernel: &Kernel) -> Kernel {
    run(kernel, false)
}

/// The same, also folding what devices round differently. See `Builder::fold_approximate`.
pub fn simplify_source(kernel: &Kernel) -> Kernel {
    run(kernel, true)
}

fn run(kernel: &Kernel, fold_approximate: bool) -> Kernel {
    let round = |kernel: &Kernel| {
        let mut pass = Simplify { almost_promotable: almost_promotable(kernel), changed: false };
        let mut cx = Rewriter::new(kernel);
        cx.new.fold_approximate = fold_approximate;
        let simpler = cx.run(&mut pass);
        match promote(&simpler) {
            Some(promoted) => (promoted, true),
            None => {
                let shrank = simpler.body.size(&simpler) < kernel.body.size(kernel);
                let is_changing = pass.changed || shrank;
                let selected = if is_changing { None } else { select_elements(&simpler) };
                selected.map_or((simpler, is_changing), |selected| (selected, true))
            }
        }
    };
    let (mut kernel, mut changed) = round(kernel);
    for _ in 1..MAX_ROUNDS {
        if !changed {
            break;
        }
        (kernel, changed) = round(&kernel);
    }
    kernel
}

/// The small private arrays whose indices may all be constant, or done by selects, once unrolled.
fn almost_promotable(kernel: &Kernel) -> BTreeSet<RegionId> {
    let accesses = kernel.body.accesses();
    let mut regions = promote::small_arrays(kernel, &accesses);
    if !regions.is_empty() {
        let uniformity = Uniformity::of(kernel, Scope::Group);
        regions.retain(|&region| {
            let may_settle =
                |it: &Access| uniformity.is_uniform(it.index) || selectable(kernel, it).is_some();
            accesses.iter().all(|access| access.region != region || may_settle(access))
        });
    }
    regions
}

/// Whether a loop doubles or halves a stride between barriers, and has no loop inside.
fn is_tree(kernel: &Kernel, repeat: &Loop) -> bool {
    let scales = |(&param, &next): (&Value, &Value)| {
        let is_shift = |op: Op| matches!(op, Op::Shl | Op::Shr | Op::ShrUnsigned | Op::Div);
        kernel.ty(param).is_integer()
            && kernel.op(next).is_some_and(|(op, from)| is_shift(op) && from[0] == param)
    };
    repeat.params.iter().zip(&repeat.body.yields).any(scales)
        && repeat.body.synchronises()
        && !repeat.body.has_loop()
}

struct Simplify {
    almost_promotable: BTreeSet<RegionId>,
    changed: bool,
}

impl Pass for Simplify {
    fn replace(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) -> Option<Values> {
        let done = match stmt {
            Stmt::Loop(repeat) => self.unroll(cx, repeat).or_else(|| rebase(self, cx, repeat)),
            Stmt::If(branch) => self.join(cx, branch),
            Stmt::Access(access) => read_table(cx, access),
            _ => None,
        };
        self.changed |= done.is_some();
        done
    }
}

impl Simplify {
    fn unroll(&mut self, cx: &mut Rewriter<'_>, old: &Loop) -> Option<Values> {
        let budget = if cx.new.kernel.values.len() > MAX_VALUES {
            0
        } else if old.notes.unroll || self.frees_array(cx.old, old) {
            EAGER_UNROLL_SIZE
        } else if cx.old.group.is_some() && is_tree(cx.old, old) {
            TREE_UNROLL_SIZE
        } else if old.body.has_loop() {
            0
        } else {
            UNROLL_SIZE
        };
        let limit = (budget / old.body.size(cx.old).max(1)).clamp(1, MAX_UNROLL_TRIPS);
        let last = certain_exit(cx.old, old, &mut |value| cx.range(value), limit);
        let window = || Counted::window(cx.old, old).map(|trips| (trips as usize, 0));
        let last = last.or_else(|| window().filter(|it| it.0 <= limit))?;
        // Copying a body twice, if only in part, would double nested loops again and again.
        let mut before_exit =
            old.body.stmts.iter().take_while(|stmt| !matches!(stmt, Stmt::Break(_)));
        let is_light = last.1 == 0 && before_exit.all(|stmt| stmt.blocks().next().is_none());
        if budget == 0 && last.0 > 0 && !is_light {
            return None;
        }
        let initial = cx.get_all(&old.initial);
        Some(self.unrolled(cx, old, initial, last))
    }

    /// Whether the loop's parameters decide where it accesses an array that could be in registers.
    fn frees_array(&self, kernel: &Kernel, old: &Loop) -> bool {
        // Inner loops are unrolled in each copy, and each of their barriers may grow into a vote.
        let meets = |stmt: &Stmt| matches!(stmt, Stmt::Loop(inner) if inner.body.synchronises());
        if old.body.any(&mut |stmt| meets(stmt)) {
            return false;
        }
        let mut accesses = old.body.accesses();
        accesses.retain(|access| self.almost_promotable.contains(&access.region));
        if accesses.is_empty() {
            return false;
        }
        let mut decided: FxHashSet<Value> = old.params.iter().copied().collect();
        old.body.walk(&mut |stmt| {
            let is_decided = match stmt {
                Stmt::Let(_) => stmt.operands(kernel).iter().any(|used| decided.contains(used)),
                Stmt::Loop(inner) => {
                    let tests = inner.breaks().filter_map(|exit| kernel.op(exit.condition));
                    let mut inputs = inner.initial.iter().chain(tests.flat_map(|it| it.1));
                    let is_decided = inputs.any(|used| decided.contains(used));
                    decided.extend(inner.params.iter().filter(|_| is_decided));
                    is_decided
                }
                other => matches!(other, Stmt::If(_)),
            };
            decided.extend(stmt.results().iter().filter(|_| is_decided));
        });
        accesses.iter().any(|access| decided.contains(&access.index))
    }

    /// Emits each trip in turn. A break that may or may not be taken becomes an `if` whose other
    /// side holds all the rest.
    fn unrolled(
        &mut self,
        cx: &mut Rewriter<'_>,
        old: &Loop,
        mut state: Values,
        last: (usize, usize),
    ) -> Values {
        let mut open: Vec<(Value, Branch)> = Vec::new();
        let mut trip = 0;
        let mut results = 'trips: loop {
            cx.set_all(&old.params, &state);
            let mut position = (trip, 0);
            for stmt in &old.body.stmts {
                let Stmt::Break(exit) = stmt else {
                    self.stmt(cx, stmt);
                    continue;
                };
                let (condition, values) = (cx.get(exit.condition), cx.get_all(&exit.values));
                match cx.new.range(condition).single() {
                    _ if position == last => break 'trips values,
                    Some(0) => {}
                    Some(_) => break 'trips values,
                    None => {
                        cx.new.open_branch(condition, true, false);
                        open.push((condition, cx.new.close_branch(values)));
                        cx.new.open_branch(condition, false, false);
                    }
                }
                position.1 += 1;
            }
            state = cx.get_all(&old.body.yields);
            trip += 1;
        };
        for (condition, left) in open.into_iter().rev() {
            let stayed = cx.new.close_branch(results);
            results = cx.new.finish_if(condition, left, stayed);
        }
        results
    }

    /// Turns `if a { if b { work } }` into `if a && b { work }`, as `&&` in the source meant.
    fn join(&mut self, cx: &mut Rewriter<'_>, outer: &If) -> Option<Values> {
        let position = outer.then.stmts.iter().position(|stmt| !matches!(stmt, Stmt::Let(_)))?;
        let (before, [Stmt::If(inner), after @ ..]) = outer.then.stmts.split_at(position) else {
            return None;
        };
        let is_cheap = cx.old.pure_cost(before.iter().chain(after))? <= JOIN_SIZE;
        let is_one_sided = |branch: &If| branch.otherwise.stmts.is_empty() && !branch.cold;
        if !(is_cheap && is_one_sided(outer) && is_one_sided(inner)) {
            return None;
        }
        before.iter().for_each(|stmt| self.stmt(cx, stmt));
        let (first, second) = (cx.get(outer.condition), cx.get(inner.condition));
        let both = cx.new.and(first, second);
        let results = cx.branch(both, false, |cx, truth| self.block(cx, inner.side(truth)));
        cx.set_all(&inner.results, &results);
        after.iter().for_each(|stmt| self.stmt(cx, stmt));
        let merge = |(&taken, &skipped): (&Value, &Value)| {
            // What the inner `if` gives when skipped is often what the outer one gives.
            let inner_skipped = inner
                .results
                .iter()
                .position(|&result| result == taken)
                .map(|at| inner.otherwise.yields[at]);
            let (taken, alternative) = (cx.get(taken), cx.get(skipped));
            if inner_skipped == Some(skipped) {
                taken
            } else {
                cx.new.select(first, taken, alternative)
            }
        };
        Some(outer.then.yields.iter().zip(&outer.otherwise.yields).map(merge).collect())
    }
}

/// The values of a load from a constant table at a constant place.
fn read_table(cx: &mut Rewriter<'_>, access: &Access) -> Option<Values> {
    let region = cx.old.region(access.region);
    let is_table = region.slot == Some(block::CONSTANTS) && access.kind == AccessKind::Load;
    if !is_table || access.mask != Value::TRUE {
        return None;
    }
    let start = region.offset + promote::constant_offset(cx.old, access)?;
    let bytes = &cx.old.data.constants[start as usize..][..access.bytes() as usize];
    let ty = cx.old.result_type(&access.results);
    Some(
        bytes
            .chunks(access.width as usize)
            .map(|element| cx.new.constant(ty, little_endian(element)))
            .collect(),
    )
}
