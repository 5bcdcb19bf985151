//! Proves conditions: those of checks, and those that keep an access in its place.

use super::facts::{Parts, Test, fits, parts_of, test_of};
use super::host::Proof;
use super::polynomial::{Polynomial, at_most};
use super::symbols::Literal;
use super::{Effort, Prover};
use crate::binary::precondition::{Operator, Term};
use crate::compiler::lanes::{Compare, Op, Type, Value};

/// How many of the innermost choices are tried case by case.
const SPLIT_CHOICES: usize = 4;
/// How many of the innermost facts are tested against the rest.
const DOUBTED_FACTS: usize = 16;

type Attempt<'a, 'k> = dyn Fn(&mut Prover<'k>) -> Proof + 'a;

impl<'k> Prover<'k> {
    /// Whether a condition holds here. What the host must test for that is added to the precondition.
    pub fn establish(&mut self, condition: Value) -> bool {
        let proof =
            self.in_every_case(Effort::USUAL, &|this| this.prove_literal((condition, true)));
        self.is_met(proof) && self.accept(proof)
    }

    /// The same, for the claim that an integer is above zero.
    pub fn establish_positive(&mut self, value: Value) -> bool {
        self.begin(Effort::GLANCE);
        let claim = at_most(&Polynomial::default(), 1, &self.symbols.read(value));
        let proof = self.prove(&claim);
        self.is_met(proof) && self.accept(proof)
    }

    /// Whether a proof holds in the examples, or asks nothing of a launch.
    pub(super) fn is_met(&mut self, proof: Proof) -> bool {
        let Proof::AtLaunch(condition) = proof else { return proof == Proof::Always };
        self.symbols.host.allows(&[&self.context.excuses[..], &[condition]].concat())
    }

    /// Adds what a proof leaves to the host. Where a branch on launch words leads elsewhere, it is moot.
    pub(super) fn accept(&mut self, proof: Proof) -> bool {
        if let Proof::AtLaunch(condition) = proof {
            let host = &mut self.symbols.host;
            let excuses = self.context.excuses.iter().copied();
            let excuse = excuses.reduce(|a, b| host.apply(Operator::Tighter, a, b));
            host.require(condition, excuse);
        }
        proof != Proof::Failed
    }

    /// Tries a proof as things stand, and then once for each way that some choice may have gone.
    pub(super) fn in_every_case(&mut self, effort: Effort, prove: &Attempt<'_, 'k>) -> Proof {
        self.begin(effort);
        let mut proof = prove(self);
        for position in (0..self.context.choices.len()).rev().take(SPLIT_CHOICES) {
            if self.is_met(proof) {
                break;
            }
            let mut all = Proof::Always;
            for literal in self.context.choices[position].clone() {
                self.begin(effort);
                let own =
                    if all == Proof::Failed { break } else { self.assuming(&[literal], prove) };
                all = self.symbols.host.both(all, own);
            }
            proof = self.symbols.host.either(proof, all);
        }
        proof
    }

    /// Whether one of the latest assumptions contradicts the others, so that no item comes here.
    pub(super) fn is_unreachable(&mut self, effort: Effort) -> bool {
        let latest: Vec<_> = self.context.facts.iter().rev().take(DOUBTED_FACTS).cloned().collect();
        latest.iter().any(|fact| {
            self.begin(effort);
            let claims = [&fact.needs[..], &[&-&fact.claim + 1]].concat();
            self.without_host(|this| this.prove_all(&claims)) == Proof::Always
        })
    }

    fn prove_literal(&mut self, literal: Literal) -> Proof {
        let kernel = self.symbols.kernel;
        match (parts_of(kernel, literal), test_of(kernel, literal)) {
            _ if self.truth(literal) == Some(true) || self.context.contradictions > 0 => {
                Proof::Always
            }
            (Some(Parts::Both([a, b])), _) => {
                let (a, b) = (self.prove_literal(a), self.prove_literal(b));
                self.symbols.host.both(a, b)
            }
            (Some(Parts::Either([a, b])), _) => {
                let first = self.assuming(&[(a.0, !a.1)], |this| this.prove_literal(b));
                if first != Proof::Failed {
                    first
                } else {
                    self.assuming(&[(b.0, !b.1)], |this| this.prove_literal(a))
                }
            }
            (_, (Test::Compared(test, a, b), truth)) => {
                let (test, a, b) = if truth { (test, a, b) } else { test.negated(a, b) };
                self.prove_comparison(test, a, b)
            }
            _ => Proof::Failed,
        }
    }

    pub(super) fn prove_comparison(&mut self, test: Compare, a: Value, b: Value) -> Proof {
        if self.knows_comparison(test, a, b) {
            return Proof::Always;
        }
        let right = self.symbols.read(b);
        let gap = i128::from(matches!(test, Compare::Lt | Compare::Below));
        match test {
            // Anything from zero up to a signed number is in range, and so has not wrapped.
            Compare::Below | Compare::BelowEq => {
                self.prove_of(a, &|left| vec![-left, at_most(left, gap, &right)], true)
            }
            Compare::Lt | Compare::Le => {
                self.prove_of(a, &|left| vec![at_most(left, gap, &right)], false)
            }
            Compare::Eq if let Some((masked, bits)) = self.low_bits_test(a, b) => {
                self.prove_aligned(&masked, bits)
            }
            Compare::Eq => self.prove_of(a, &|left| vec![left - &right, &right - left], true),
            Compare::Ne => {
                let [less, more] =
                    [(a, b), (b, a)].map(|(a, b)| self.prove_comparison(Compare::Lt, a, b));
                self.symbols.host.either(less, more)
            }
        }
    }

    /// Proves claims about the signed integer that `value` is. If they `imply_range`, that of its
    /// type, then they may be proved of anything that is congruent to it.
    pub(super) fn prove_of(
        &mut self,
        value: Value,
        claims: &dyn Fn(&Polynomial) -> Vec<Polynomial>,
        imply_range: bool,
    ) -> Proof {
        let (ty, read) = (self.symbols.kernel.ty(value), self.symbols.read(value));
        let mut forms = self.congruent(&self.symbols.of(value), ty);
        // A form in terms of what has been tested gives a short proof, so those get the fuel first.
        forms.rotate_left(1);
        if ty == Type::I32 {
            forms.push(self.symbols.unwrapped(&self.symbols.of(value), |_| true).0.wrapped(ty));
        }
        forms.push(read.clone());
        let mut proof = Proof::Failed;
        for (position, form) in
            forms.iter().enumerate().filter(|&(at, it)| !forms[..at].contains(it))
        {
            let mut all = claims(form);
            all.extend(fits(form, ty, false).into_iter().filter(|_| !imply_range && *form != read));
            let own = match proof {
                Proof::Always => break,
                // The last form is the most opaque, and would only lengthen a precondition.
                Proof::AtLaunch(_) if position + 1 == forms.len() => break,
                _ => self.prove_all(&all),
            };
            proof = self.symbols.host.either(proof, own);
        }
        proof
    }

    /// If `a == b` says that some low bits of a number are zero: the number, and how many.
    fn low_bits_test(&self, a: Value, b: Value) -> Option<(Polynomial, u32)> {
        let kernel = self.symbols.kernel;
        let (Op::And, &[number, mask]) = kernel.op(a)? else { return None };
        let mask = kernel.constant(mask).filter(|mask| mask.wrapping_add(1).is_power_of_two())?;
        (kernel.constant(b)? == 0).then(|| (self.symbols.of(number), mask.count_ones()))
    }

    /// As [`Self::is_aligned`], but the host may test the launch words that each term has as factors.
    pub(super) fn prove_aligned(&mut self, polynomial: &Polynomial, bits: u32) -> Proof {
        if self.is_aligned(polynomial, bits) {
            return Proof::Always;
        }
        let is_opened = |_| bits <= Type::I32.bits();
        let plain = self.symbols.unwrapped(polynomial, is_opened).0;
        let mut all =
            if self.may_ask_host && !plain.is_lost() { Proof::Always } else { Proof::Failed };
        for (unknown, factor) in plain.by_part(|symbol| !symbol.is_known_to_host()) {
            let wanted = bits.saturating_sub(self.symbols.zeros(&unknown));
            let mask = Term::constant((1 << wanted.min(62)) - 1);
            let own = match self.symbols.term(&factor) {
                _ if self.symbols.zeros(&factor) >= wanted => Proof::Always,
                Some(factor) => Proof::of(self.symbols.host.apply(Operator::And, factor, mask)),
                None => Proof::Failed,
            };
            all = self.symbols.host.both(all, own);
        }
        all
    }

    /// Whether the lowest `bits` of a polynomial are zero, by its own terms or by a test of them.
    pub(super) fn is_aligned(&self, polynomial: &Polynomial, bits: u32) -> bool {
        let has_zeros = |it: &Polynomial| {
            let plain = || self.symbols.unwrapped(it, |_| bits <= Type::I32.bits()).0;
            self.symbols.zeros(it) >= bits || self.symbols.zeros(&plain()) >= bits
        };
        let is_tested = |&(test, truth): &(Test, bool)| match test {
            Test::Compared(Compare::Eq, a, b)
                if truth && let Some((tested, known)) = self.low_bits_test(a, b) =>
            {
                known >= bits && has_zeros(&(polynomial - &tested))
            }
            _ => false,
        };
        self.context.contradictions > 0
            || has_zeros(polynomial)
            || self.context.tests.iter().any(is_tested)
    }
}
