//! Gives the groups away from the grid's edges a copy of the kernel of their own, in which tests and
//! clamps against those edges fold away. Each group tells whether it is one of them from the
//! [spans](super::spans) of what is compared, so no size need be known.

use rustc_hash::{FxHashMap, FxHashSet};

use super::rebase::rebase;
use super::spans::{Needs, Span, Spans};
use crate::compiler::lanes::{
    Affine, Block, Compare, Counted, Kernel, Loop, Op, Pass, Rewriter, Scope, Stmt, Type,
    Uniformity, Value, Values, evaluate, places,
};

/// A larger kernel is not worth compiling twice.
const MAX_SIZE: usize = 3000;
/// The edge at each end of an axis is at most one part in this many.
const EDGE_SHARE: u32 = 8;
/// What losing a branch is worth, in the units of size: it also takes masks with it.
const BRANCH_SIZE: usize = 24;
/// The same for a loop that items leave at different times, which can then be unrolled.
const DIVERGENT_LOOP_SIZE: usize = 48;
/// An id is taken to be below a constant from this one up, and above any other.
const LEAST_CONSTANT_LIMIT: i64 = 256;

/// `is_masked` says that branches will become masks, so that even one is worth a copy.
pub fn split_interior(original: Kernel, is_masked: bool) -> Kernel {
    let (kernel, whole) = (&original, weight(&original));
    if whole > MAX_SIZE {
        return original;
    }
    let mut cx = Rewriter::new(kernel);
    let (needs, seen, margins) = (Needs::default(), FxHashSet::default(), margins(kernel));
    let mut search =
        Search { kernel, spans: Spans::new(kernel, &mut cx.new), needs, seen, margins };
    search.block(&kernel.body);
    let (needs, mut fold) = (search.needs, Fold(search.spans.aliases));
    if fold.0.is_empty() {
        return original;
    }
    let inside = needs.emit(&mut cx.new);
    let is_edge = cx.new.not(inside);
    cx.branch(is_edge, true, |cx, truth| match truth {
        true => Fold::default().block(cx, &kernel.body),
        false => fold.block(cx, &kernel.body),
    });
    let split = cx.new.finish();
    let saved = (2 * whole).saturating_sub(weight(&split));
    let is_worth_it = match is_masked {
        true => weight(&split) < 2 * whole + BRANCH_SIZE,
        false => 10 * saved >= whole,
    };
    if is_worth_it { split } else { original }
}

fn weight(kernel: &Kernel) -> usize {
    let uniformity = kernel.body.has_loop().then(|| Uniformity::of(kernel, Scope::Thread));
    let mut weight = kernel.body.size(kernel);
    kernel.body.walk(&mut |stmt| match (stmt, &uniformity) {
        (Stmt::If(_), _) => weight += BRANCH_SIZE,
        (Stmt::Loop(repeat), Some(uniformity)) if uniformity.exit_axes(repeat) != 0 => {
            weight += DIVERGENT_LOOP_SIZE
        }
        _ => {}
    });
    weight
}

/// The launch words that are negated, or taken from another as in `width - radius`.
fn margins(kernel: &Kernel) -> FxHashSet<Op> {
    let word =
        |value: Value| kernel.op(value).map(|it| it.0).filter(|it| matches!(it, Op::Launch(_)));
    let subtracted = |value: Value| match kernel.op(value)? {
        (Op::Sub, &[a, b]) if word(a).is_some() || kernel.constant(a) == Some(0) => word(b),
        _ => None,
    };
    (0..kernel.values.len() as u32).map(Value).filter_map(subtracted).collect()
}

/// Copies a kernel with some values replaced by others.
#[derive(Default)]
struct Fold(FxHashMap<Value, Value>);

impl Pass for Fold {
    fn replace(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) -> Option<Values> {
        match stmt {
            Stmt::Let(value) => self.0.get(value).map(|&alias| cx.get_all(&[alias])),
            Stmt::Loop(old) => rebase(self, cx, old),
            _ => None,
        }
    }
}

/// Decides how each comparison goes in the interior. It looks only at code that would run there, as
/// what handles one edge may well ask for the other.
struct Search<'a> {
    kernel: &'a Kernel,
    spans: Spans<'a>,
    needs: Needs,
    seen: FxHashSet<Value>,
    margins: FxHashSet<Op>,
}

impl Search<'_> {
    fn block(&mut self, block: &Block) {
        block.stmts.iter().for_each(|stmt| self.stmt(stmt));
        block.yields.iter().for_each(|&value| _ = self.visit(value));
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Let(_) => {}
            Stmt::If(branch) if let Some(truth) = self.visit(branch.condition) => {
                self.block(branch.side(truth));
                let yields = branch.side(truth).yields.iter().copied();
                self.spans.aliases.extend(branch.results.iter().copied().zip(yields));
            }
            _ => {
                stmt.operands(self.kernel).into_iter().for_each(|value| _ = self.visit(value));
                match stmt {
                    Stmt::Loop(repeat) => self.repeat(repeat),
                    _ => stmt.blocks().for_each(|block| self.block(block)),
                }
            }
        }
    }

    fn repeat(&mut self, repeat: &Loop) {
        for stmt in &repeat.body.stmts {
            self.stmt(stmt);
            if let Stmt::Break(exit) = stmt
                && let Some(form) = Counted::upward(self.kernel, repeat, exit.condition)
            {
                self.spans.count(repeat.params[form.counter], repeat.initial[form.counter], &form);
            }
        }
        repeat.body.yields.iter().for_each(|&value| _ = self.visit(value));
    }

    /// Decides what a value depends on. Gives the truth of a condition that this settles.
    fn visit(&mut self, value: Value) -> Option<bool> {
        if self.seen.insert(value)
            && let Some((op, operands)) = self.kernel.op(value)
            && let Some(alias) = self.decide(op, self.kernel.ty(value), operands)
        {
            self.spans.aliases.insert(value, alias);
        }
        match self.spans.aliases.get(&value) {
            Some(&alias) => self.visit(alias),
            None => [Value::FALSE, Value::TRUE].contains(&value).then_some(value == Value::TRUE),
        }
    }

    /// The value that an operation gives in the interior, if that is one that exists already.
    fn decide(&mut self, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
        let constant = |truth: bool| if truth { Value::TRUE } else { Value::FALSE };
        match (op, operands) {
            (Op::Select, &[condition, a, b]) if let Some(truth) = self.visit(condition) => {
                return Some(if truth { a } else { b });
            }
            (Op::Not, &[a]) => return self.visit(a).map(|truth| constant(!truth)),
            (Op::And | Op::Or, &[a, b]) if ty == Type::Bool => {
                let decisive = op == Op::Or;
                return [(a, b), (b, a)].into_iter().find_map(|(own, other)| {
                    self.visit(own).map(|truth| if truth == decisive { own } else { other })
                });
            }
            _ => operands.iter().for_each(|&operand| _ = self.visit(operand)),
        }
        let &[a, b] = operands else { return None };
        let mut order = |gaps: [i64; 2], is_unsigned: bool| {
            let orders = self.orders(a, b, gaps, is_unsigned)?;
            let usual = self.observed(&orders);
            // `id % width` is far commoner than `(x + 1) % width`, so that is never guessed.
            let is_less = match op {
                Op::Rem | Op::RemUnsigned => usual?.filter(|&is_less| is_less)?,
                _ => usual.unwrap_or_else(|| self.guess(a, b))?,
            };
            self.needs.extend(&orders[usize::from(!is_less)]);
            Some(is_less)
        };
        let is_unsigned = matches!(op, Op::MinUnsigned | Op::MaxUnsigned);
        match op {
            Op::Cmp(test @ (Compare::Eq | Compare::Ne)) => {
                order([1, 1], false).map(|_| constant(test == Compare::Ne))
            }
            Op::Cmp(test) => {
                let gap = i64::from(matches!(test, Compare::Lt | Compare::Below));
                order([gap, 1 - gap], matches!(test, Compare::Below | Compare::BelowEq))
                    .map(constant)
            }
            Op::Min | Op::MinUnsigned => {
                order([0, 0], is_unsigned).map(|it| if it { a } else { b })
            }
            Op::Max | Op::MaxUnsigned => {
                order([0, 0], is_unsigned).map(|it| if it { b } else { a })
            }
            Op::Rem | Op::RemUnsigned => order([1, 0], true).map(|_| a),
            _ => None,
        }
    }

    /// What makes `a` less than `b` by the first gap throughout a group, and `b` less than `a` by the second.
    fn orders(
        &mut self,
        a: Value,
        b: Value,
        gaps: [i64; 2],
        is_unsigned: bool,
    ) -> Option<[Needs; 2]> {
        let mut span = |value: Value| {
            let copy = self.spans.fixed(value).filter(|_| self.kernel.ty(value).is_integer());
            copy.map(|copy| self.spans.point(copy)).or_else(|| self.spans.of(value))
        };
        let (a, b, least) = (span(a)?, span(b)?, if is_unsigned { 0 } else { i32::MIN.into() });
        let order = |lesser: &Span, greater: &Span, gap: i64| {
            // If neither can wrap at its far end, the order keeps the near ends from wrapping too.
            let mut needs = lesser.clone().at_least(least).needs;
            needs.extend(&greater.clone().at_most(i32::MAX.into()).needs);
            needs.add(&Affine::from(gap).plus(1, &lesser.hi).plus(-1, &greater.lo));
            needs
        };
        Some([order(&a, &b, gaps[0]), order(&b, &a, gaps[1])])
    }

    /// If a typical launch is known: whether the first or the second order holds in most of its groups.
    fn observed(&self, orders: &[Needs; 2]) -> Option<Option<bool>> {
        let (kernel, counts) = (&self.spans.new.kernel, self.kernel.typical_groups());
        let holds = |needs: &Needs| {
            places([2; 3]).try_fold(true, |all, corner| {
                let group = std::array::from_fn(|axis| {
                    let (count, is_exact) = counts[axis]?;
                    let margin = Some(count / EDGE_SHARE).filter(|&it| it > 0 || is_exact)?;
                    Some(if corner[axis] == 0 { margin } else { count - 1 - margin })
                });
                needs.sums().try_fold(all, |all, sum| {
                    let term = |&(value, factor): &(Value, i64)| {
                        let bits = typical(kernel, value, &group)?;
                        Some(i128::from(kernel.ty(value).signed(bits)) * i128::from(factor))
                    };
                    let total: i128 = sum.terms.iter().map(term).sum::<Option<i128>>()?;
                    Some(all && total + i128::from(sum.constant) <= 0)
                })
            })
        };
        let (first, second) = (holds(&orders[0])?, holds(&orders[1])?);
        Some((first || second).then_some(first))
    }

    /// Whether `a` is usually the lesser, going by how kernels are written: an id is above a small
    /// constant or a margin, and below any other launch word that it is compared with.
    fn guess(&mut self, a: Value, b: Value) -> Option<bool> {
        let mut rank = |it: Value| match self.spans.fixed(it) {
            Some(_) => u8::from(depends_on_group(self.kernel, it)),
            None => 2,
        };
        let a_moves = rank(a) > rank(b);
        let (moving, fixed) = if a_moves { (a, b) } else { (b, a) };
        self.spans.fixed(fixed)?;
        let fixed = self.spans.of(fixed)?.lo;
        let excess = self.spans.of(moving)?.hi.plus(-1, &fixed);
        let kernel = &self.spans.new.kernel;
        let (ids, words): (Vec<_>, Vec<_>) =
            excess.terms.iter().partition(|term| depends_on_group(kernel, term.0));
        let sign = ids.first().map(|term: &(Value, i64)| term.1.signum())?;
        let is_limit = |&(word, factor): &(Value, i64)| {
            let is_margin = kernel.op(word).is_some_and(|(op, _)| self.margins.contains(&op));
            let is_compared = sign < 0 || fixed.terms.iter().any(|term| term.0 == word);
            sign * factor < 0 && is_compared && !is_margin
        };
        let has_limit =
            words.iter().any(is_limit) || sign * excess.constant <= -LEAST_CONSTANT_LIMIT;
        Some((has_limit == (sign > 0)) == a_moves)
    }
}

fn depends_on_group(kernel: &Kernel, value: Value) -> bool {
    kernel.sources(value).any(|it| matches!(kernel.op(it), Some((Op::GroupId(_), _))))
}

/// The bits of a value that depends only on the launch and the group, in one group of a typical launch.
fn typical(kernel: &Kernel, value: Value, group: &[Option<u32>; 3]) -> Option<u64> {
    let mut sources: Vec<Value> = kernel.sources(value).collect();
    sources.sort_unstable();
    let mut known = FxHashMap::default();
    for source in sources {
        let ty = kernel.ty(source);
        let bits = match kernel.op(source) {
            None => kernel.constant(source)?,
            Some((Op::GroupId(axis), _)) => group[usize::from(axis)]?.into(),
            Some((Op::Launch(offset), _)) => kernel.typical(offset, ty)?,
            Some((op, operands)) => {
                let bits: Vec<u64> = operands.iter().map(|it| known[it]).collect();
                evaluate(op, ty, kernel.ty(*operands.first()?), &bits)?
            }
        };
        known.insert(source, bits);
    }
    Some(known[&value])
}
