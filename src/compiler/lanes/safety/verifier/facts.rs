//! What the branches, masks and checks that lead to a statement say about its integers.

use std::hash::Hash;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Prover;
use super::host::Proof;
use super::polynomial::{Monomial, Polynomial, Symbol, at_most};
use super::symbols::{Fact, Literal, Meaning, limits};
use crate::binary::precondition::Term;
use crate::compiler::lanes::{Compare, Kernel, Op, Type, Value};

/// The most conditions that are looked at to learn the truth of one.
const SEARCHED_CONDITIONS: usize = 256;

/// A condition, with a comparison and its opposite taken for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    Compared(Compare, Value, Value),
    Other(Value),
}

/// The test that a literal is about, and the truth that it gives that test.
pub fn test_of(kernel: &Kernel, (value, truth): Literal) -> (Test, bool) {
    match kernel.op(value) {
        Some((Op::Not, &[inner])) => test_of(kernel, (inner, !truth)),
        Some((Op::Cmp(test), &[a, b])) if kernel.ty(a).is_integer() => {
            let (test, as_given) = comparison(test, a, b);
            (test, truth == as_given)
        }
        _ => (Test::Other(value), truth),
    }
}

fn comparison(test: Compare, a: Value, b: Value) -> (Test, bool) {
    let is_negated = matches!(test, Compare::Ne | Compare::Le | Compare::BelowEq);
    let (test, a, b) = if is_negated { test.negated(a, b) } else { (test, a, b) };
    (Test::Compared(test, a, b), !is_negated)
}

/// How a literal is made of two others.
pub enum Parts {
    Both([Literal; 2]),
    Either([Literal; 2]),
}

pub fn parts_of(kernel: &Kernel, literal: Literal) -> Option<Parts> {
    let (Test::Other(value), truth) = test_of(kernel, literal) else { return None };
    let (op @ (Op::And | Op::Or), &[a, b]) = kernel.op(value)? else { return None };
    Some(if (op == Op::And) == truth { Parts::Both } else { Parts::Either }([
        (a, truth),
        (b, truth),
    ]))
}

/// The literals of which all hold where `literal` does, or with `is_choice`, at least one.
pub fn leaves(kernel: &Kernel, literal: Literal, is_choice: bool) -> Vec<Literal> {
    let (mut pending, mut found, mut seen) =
        (vec![literal], Vec::new(), rustc_hash::FxHashSet::default());
    while let Some(literal) = pending.pop() {
        match (parts_of(kernel, literal), is_choice) {
            _ if !seen.insert(literal) => {}
            (Some(Parts::Both(parts)), false) | (Some(Parts::Either(parts)), true) => {
                pending.extend(parts)
            }
            _ => found.push(literal),
        }
    }
    found
}

/// Lists by key, from which the latest entries can be taken back.
pub struct Index<K, V> {
    lists: FxHashMap<K, Vec<V>>,
    keys: Vec<K>,
}

impl<K, V> Default for Index<K, V> {
    fn default() -> Self {
        Self { lists: FxHashMap::default(), keys: Vec::new() }
    }
}

impl<K: Copy + Eq + Hash, V> Index<K, V> {
    /// The latest come first.
    pub fn get(&self, key: K) -> impl Iterator<Item = &V> {
        self.lists.get(&key).into_iter().flatten().rev()
    }

    fn push(&mut self, key: K, value: V) {
        self.lists.entry(key).or_default().push(value);
        self.keys.push(key);
    }

    fn truncate(&mut self, length: usize) {
        self.keys.drain(length..).for_each(|key| _ = self.lists.entry(key).or_default().pop());
    }
}

/// Everything that is assumed, in lists that only grow until [`Prover::forget`] cuts them back.
#[derive(Default)]
pub struct Context {
    pub facts: Vec<Rc<Fact>>,
    /// The same by each symbol of their claims; and the wrapped symbols among those, by the greatest
    /// monomial that they wrap.
    pub facts_of: Index<Symbol, Rc<Fact>>,
    pub wrapped: Index<Monomial, Symbol>,
    pub tests: Vec<(Test, bool)>,
    truths: FxHashMap<Test, bool>,
    /// Lists of literals of which at least one holds.
    pub choices: Vec<Vec<Literal>>,
    /// Conditions that hold in some lane, though perhaps not in this one.
    pub witnesses: Vec<Value>,
    /// For each assumption that the host can evaluate, a term that is not above zero where it fails.
    pub excuses: Vec<Term>,
    /// Claims that were proved under what is assumed, or under less.
    pub lemmas: FxHashMap<Polynomial, Proof>,
    pub lemma_order: Vec<Polynomial>,
    /// How many of the assumptions contradict earlier ones. Code under any never runs.
    pub contradictions: usize,
}

/// How much was assumed at some time.
#[derive(Clone, Copy)]
pub struct Mark {
    facts: [usize; 3],
    tests: usize,
    choices: usize,
    witnesses: usize,
    excuses: usize,
    lemmas: usize,
    contradictions: usize,
}

impl Prover<'_> {
    pub fn mark(&self) -> Mark {
        let context = &self.context;
        Mark {
            facts: [context.facts.len(), context.facts_of.keys.len(), context.wrapped.keys.len()],
            tests: context.tests.len(),
            choices: context.choices.len(),
            witnesses: context.witnesses.len(),
            excuses: context.excuses.len(),
            lemmas: context.lemma_order.len(),
            contradictions: context.contradictions,
        }
    }

    pub fn forget(&mut self, mark: Mark) {
        let context = &mut self.context;
        context.facts.truncate(mark.facts[0]);
        context.facts_of.truncate(mark.facts[1]);
        context.wrapped.truncate(mark.facts[2]);
        context.tests.drain(mark.tests..).for_each(|(test, _)| _ = context.truths.remove(&test));
        context.choices.truncate(mark.choices);
        context.witnesses.truncate(mark.witnesses);
        context.excuses.truncate(mark.excuses);
        context.lemma_order.drain(mark.lemmas..).for_each(|it| _ = context.lemmas.remove(&it));
        context.contradictions = mark.contradictions;
    }

    /// Runs `query` with more assumed.
    pub fn assuming<T>(&mut self, literals: &[Literal], query: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.mark();
        self.assume(literals);
        let answer = query(self);
        self.forget(mark);
        answer
    }

    /// Whether a literal is known to hold, known not to, or neither.
    pub fn truth(&self, literal: Literal) -> Option<bool> {
        self.search_truth(literal, &mut { SEARCHED_CONDITIONS })
    }

    pub fn knows_comparison(&self, test: Compare, a: Value, b: Value) -> bool {
        let (test, truth) = comparison(test, a, b);
        self.context.truths.get(&test) == Some(&truth)
    }

    fn search_truth(&self, literal: Literal, budget: &mut usize) -> Option<bool> {
        let (kernel, (test, truth)) = (self.symbols.kernel, test_of(self.symbols.kernel, literal));
        *budget = budget.checked_sub(1)?;
        if let Some(&known) = self.context.truths.get(&test) {
            return Some(known == truth);
        }
        if let Some(known) = self.symbols.range(literal.0).single() {
            return Some((known != 0) == literal.1);
        }
        let (parts, decisive) = match (parts_of(kernel, literal), test) {
            (Some(Parts::Both(parts)), _) => (parts, false),
            (Some(Parts::Either(parts)), _) => (parts, true),
            (_, Test::Other(value)) if let Some((Op::AnyLane, &[own])) = kernel.op(value) => {
                return self.search_truth((own, true), budget)?.then_some(truth);
            }
            _ => return None,
        };
        let second = self.search_truth(parts[1], budget);
        let first =
            if second == Some(decisive) { second } else { self.search_truth(parts[0], budget) };
        if first == Some(decisive) { first } else { first.and(second) }
    }

    /// Assumes literals, and whatever they leave as the only choice.
    pub fn assume(&mut self, literals: &[Literal]) {
        let mut pending = literals.to_vec();
        while !pending.is_empty() {
            let known = self.context.tests.len();
            while let Some(literal) = pending.pop() {
                self.assume_one(literal, &mut pending);
            }
            for choice in self.context.choices.iter().filter(|_| self.context.tests.len() > known) {
                let mut open = choice.iter().filter(|&&literal| self.truth(literal) != Some(false));
                if let (Some(&only), None) = (open.next(), open.next()) {
                    pending.push(only);
                }
            }
        }
    }

    fn assume_one(&mut self, literal: Literal, pending: &mut Vec<Literal>) {
        let (kernel, (test, truth)) = (self.symbols.kernel, test_of(self.symbols.kernel, literal));
        let constant = kernel.constant(literal.0).map(|bits| ((bits != 0) == literal.1) == truth);
        if let Some(known) = constant.or(self.context.truths.get(&test).copied()) {
            self.context.contradictions += usize::from(known != truth);
            return;
        }
        self.context.truths.insert(test, truth);
        self.context.tests.push((test, truth));
        self.context.excuses.extend(self.symbols.condition(literal.0, !literal.1));
        match (test, parts_of(kernel, literal)) {
            (Test::Compared(test, a, b), _) => {
                let (test, a, b) = if truth { (test, a, b) } else { test.negated(a, b) };
                self.assume_comparison(test, a, b);
            }
            (_, Some(Parts::Both(parts))) => pending.extend(parts),
            (_, Some(Parts::Either(_))) => {
                let choice = leaves(kernel, literal, true);
                let mut common = leaves(kernel, choice[0], false);
                for &other in &choice[1..] {
                    let own = if common.is_empty() { break } else { leaves(kernel, other, false) };
                    common.retain(|literal| own.contains(literal));
                }
                pending.extend(common);
                self.context.choices.push(choice);
            }
            (Test::Other(value), _) => match (kernel.op(value), truth) {
                (Some((Op::AnyLane, &[own])), true) => self.context.witnesses.push(own),
                (Some((Op::AnyLane, &[own])), false) => pending.push((own, false)),
                _ => pending.extend(self.implications.get(&(value, truth)).into_iter().flatten()),
            },
        }
    }

    pub fn assume_comparison(&mut self, test: Compare, a: Value, b: Value) {
        let (left, right) = (self.symbols.read(a), self.symbols.read(b));
        let gap = i128::from(matches!(test, Compare::Lt | Compare::Below));
        match test {
            // No negative `I32` is below 2^31, which is itself one.
            Compare::Below if let Some(wide) = self.up_to_sign_bit(b) => {
                self.add_fact(-&left, Vec::new());
                wide.into_iter()
                    .for_each(|wide| self.assume_at_most(&(&left + 1), wide, Vec::new()));
            }
            Compare::Lt | Compare::Le => self.assume_at_most(&(&left + gap), b, Vec::new()),
            // Below a limit that is not negative, unsigned and signed are the same.
            Compare::Below | Compare::BelowEq => {
                self.add_fact(-&left, vec![-&right]);
                self.assume_at_most(&(&left + gap), b, vec![-&right]);
                // Zero is least, whatever the other is.
                if gap == 1 && left.as_constant() == Some(0) {
                    self.add_fact(&right + 1, vec![right]);
                }
            }
            Compare::Eq | Compare::Ne => {
                for excess in [&left - &right, &right - &left] {
                    match test {
                        Compare::Eq => self.add_fact(excess, Vec::new()),
                        _ => self.add_fact(&excess + 1, vec![excess]),
                    }
                }
            }
        }
    }

    /// Whether an `I32`, read as unsigned, is at most 2^31. Also gives any `I64` that equals it.
    fn up_to_sign_bit(&self, value: Value) -> Option<Option<Value>> {
        let kernel = Some(self.symbols.kernel).filter(|it| it.ty(value) == Type::I32)?;
        match kernel.op(value) {
            Some((Op::Convert, &[wide])) if kernel.ty(wide) == Type::I64 => {
                let range = self.symbols.range(wide);
                (range.lo >= 0 && range.hi <= 1 << 31).then_some(Some(wide))
            }
            _ => (kernel.constant(value)? == 1 << 31).then_some(None),
        }
    }

    /// Assumes that `amount` is at most `limit`, and what follows for the values that `limit` is made of.
    fn assume_at_most(&mut self, amount: &Polynomial, limit: Value, mut needs: Vec<Polynomial>) {
        let read = self.symbols.read(limit);
        self.add_fact(amount - &read, needs.clone());
        let kernel = self.symbols.kernel;
        let constant = |value: Value| kernel.signed_constant(value).map(i128::from);
        match kernel.op(limit) {
            Some((Op::Min, &[a, b])) => {
                self.assume_at_most(amount, a, needs.clone());
                self.assume_at_most(amount, b, needs);
            }
            Some((Op::Max, &[a, b])) if let Some(floor) = constant(b) => {
                needs.push(at_most(&floor.into(), 1, amount));
                self.assume_at_most(amount, a, needs);
            }
            Some((op @ (Op::DivUnsigned | Op::ShrUnsigned), &[a, b]))
                if let Some(divisor) = kernel.signed_constant(b).and_then(|b| op.divisor(b))
                    && self.symbols.range(a).lo >= 0 =>
            {
                self.assume_at_most(&(amount * i128::from(divisor)), a, needs);
            }
            Some((Op::Convert, &[a]))
                if kernel.ty(a).is_integer() && self.symbols.range(a).fits(Type::I32) =>
            {
                self.assume_at_most(amount, a, needs);
            }
            _ => {}
        }
    }

    /// Adds a fact, and the one that it becomes if nothing in it has wrapped.
    fn add_fact(&mut self, claim: Polynomial, mut needs: Vec<Polynomial>) {
        needs.retain(|need| self.symbols.interval(need).is_none_or(|(_, hi)| hi > 0));
        let (plain, wrapped) = self.symbols.unwrapped(&claim, |_| true);
        if needs.is_empty() && self.symbols.interval(&claim).is_some_and(|(lo, _)| lo > 0) {
            self.context.contradictions += 1;
        }
        self.push_fact(Fact::new(claim, needs.clone()).into());
        if wrapped.iter().any(|symbol| !symbol.is_known_to_host()) {
            needs.extend(wrapped.into_iter().flat_map(|symbol| self.is_unwrapped(symbol)));
            self.push_fact(Fact::new(plain, needs).into());
        }
    }

    fn push_fact(&mut self, fact: Rc<Fact>) {
        let Context { facts, facts_of, wrapped, .. } = &mut self.context;
        for symbol in fact.claim.symbols() {
            let latest = facts_of.get(symbol).next();
            if let Meaning::Wrapped(inner, ..) = &self.symbols.info(symbol).meaning
                && latest.is_none()
            {
                inner.terms().take(1).for_each(|(leading, _)| wrapped.push(leading, symbol));
            }
            if latest.is_none_or(|latest| !Rc::ptr_eq(latest, &fact)) {
                facts_of.push(symbol, fact.clone());
            }
        }
        facts.push(fact);
    }

    /// The claims that make a wrapped symbol equal to its polynomial.
    pub fn is_unwrapped(&self, symbol: Symbol) -> Vec<Polynomial> {
        match &self.symbols.info(symbol).meaning {
            Meaning::Wrapped(polynomial, ty, is_unsigned) => {
                fits(polynomial, *ty, *is_unsigned).into()
            }
            _ => Vec::new(),
        }
    }
}

/// The claims that put a polynomial within a type's range. The host's numbers have 64 bits themselves,
/// so that range is halved.
pub fn fits(polynomial: &Polynomial, ty: Type, is_unsigned: bool) -> [Polynomial; 2] {
    let (least, most) = limits(ty, is_unsigned);
    let (least, most) = (least.max(-(1 << 62)), most.min(1 << 62));
    [at_most(&least.into(), 0, polynomial), polynomial + -most]
}
