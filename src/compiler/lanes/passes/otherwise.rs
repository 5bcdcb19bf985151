//! `if (a && b) x; else y;` reaches us as two `if`s, the second on `!a || !b`. This makes them one.

use crate::compiler::lanes::{Compare, If, Kernel, Op, Pass, Rewriter, Stmt, Value, Values};

/// The most pure operations between the two, and the most separate tests in their conditions.
const MAX_GAP: usize = 24;
const MAX_TESTS: usize = 10;
const MAX_DEPTH: u32 = 12;

/// Emits the first of `stmts` and a later one as one `if`, and returns how many that covers.
pub(super) fn join_opposites(
    pass: &mut impl Pass,
    cx: &mut Rewriter<'_>,
    stmts: &[Stmt],
) -> Option<usize> {
    let [Stmt::If(first), rest @ ..] = stmts else { return None };
    let gap = rest.iter().take(MAX_GAP).position(|stmt| !matches!(stmt, Stmt::Let(_)))?;
    let (between, [Stmt::If(second), ..]) = rest.split_at(gap) else { return None };
    let needs_first =
        |stmt: &Stmt| stmt.operands(cx.old).iter().any(|it| first.results.contains(it));
    if first.cold
        || second.cold
        || between.iter().any(needs_first)
        || !are_opposite(cx.old, first, second)
    {
        return None;
    }
    between.iter().for_each(|stmt| pass.stmt(cx, stmt));
    let condition = cx.get(first.condition);
    let results = cx.branch(condition, false, |cx, truth| {
        let mut yields: Values = pass.block(cx, first.side(truth));
        cx.set_all(&first.results, &yields);
        yields.extend(pass.block(cx, second.side(!truth)));
        yields
    });
    cx.set_all(&[&first.results[..], &second.results].concat(), &results);
    Some(gap + 2)
}

/// A test that is not made of others. A comparison of integers and its negation are one.
#[derive(Clone, Copy, PartialEq)]
enum Test {
    Compared(Compare, Value, Value),
    Other(Value),
}

/// A condition's truth for each way that the tests could come out.
type Table = [u64; (1 << MAX_TESTS) / 64];

fn are_opposite(kernel: &Kernel, first: &If, second: &If) -> bool {
    let mut tests = Tests { kernel, seen: Vec::new(), budget: 8 * MAX_TESTS };
    let tables = [first, second].map(|branch| tests.table(branch.condition, MAX_DEPTH));
    matches!(tables, [Some(a), Some(b)] if a == b.map(|bits| !bits))
}

struct Tests<'a> {
    kernel: &'a Kernel,
    seen: Vec<Test>,
    /// How many more values may be looked at.
    budget: usize,
}

impl Tests<'_> {
    fn table(&mut self, value: Value, depth: u32) -> Option<Table> {
        let (kernel, depth) = (self.kernel, depth.checked_sub(1)?);
        self.budget = self.budget.checked_sub(1)?;
        let (test, is_negated) = match kernel.op(value) {
            Some((Op::Not, &[a])) => return Some(self.table(a, depth)?.map(|bits| !bits)),
            Some((op @ (Op::And | Op::Or), &[a, b])) => {
                let (a, b) = (self.table(a, depth)?, self.table(b, depth)?);
                return Some(std::array::from_fn(|at| {
                    if op == Op::And { a[at] & b[at] } else { a[at] | b[at] }
                }));
            }
            Some((Op::Cmp(test @ (Compare::Ne | Compare::Le | Compare::BelowEq)), &[a, b]))
                if kernel.ty(a).is_integer() =>
            {
                let (test, a, b) = test.negated(a, b);
                (Test::Compared(test, a, b), true)
            }
            Some((Op::Cmp(test), &[a, b])) => (Test::Compared(test, a, b), false),
            _ => (Test::Other(value), false),
        };
        if !self.seen.contains(&test) {
            self.seen.push(test);
        }
        let number =
            self.seen.iter().position(|&seen| seen == test).filter(|&it| it < MAX_TESTS)?;
        let holds = |outcome: usize| u64::from((outcome >> number & 1 == 1) != is_negated);
        Some(std::array::from_fn(|word| (0..64).map(|bit| holds(64 * word + bit) << bit).sum()))
    }
}
