//! Each integer of a kernel as a polynomial that equals it modulo `2^bits`, and what is known of the
//! symbols in those polynomials.
//!
//! Sums and products wrap, so they need no care until a value is *read*: compared, widened or divided.
//! It is then its polynomial if that cannot leave the type's range, and otherwise a new symbol.

use std::cell::Cell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::host::Host;
use super::polynomial::{Polynomial, Symbol, product};
use crate::binary::precondition::{Node, Operator, Term};
use crate::compiler::lanes::{Compare, Kernel, Op, Range, Type, Value};

/// A product with more terms is a symbol of its own.
const MAX_PRODUCT_TERMS: usize = 16;

/// A condition and its truth.
pub type Literal = (Value, bool);

/// The claim that a polynomial is not above zero.
#[derive(Clone, Debug)]
pub struct Fact {
    pub claim: Polynomial,
    /// It holds only if these claims do, which are proved when it is used.
    pub needs: Vec<Polynomial>,
    /// And only where these are known.
    pub guards: Vec<Literal>,
    /// Set while a proof rests on it, so that none goes round in a circle.
    pub is_in_use: Cell<bool>,
}

impl Fact {
    pub fn new(claim: Polynomial, needs: impl Into<Vec<Polynomial>>) -> Self {
        let (needs, is_in_use) = (needs.into(), Cell::new(false));
        Self { claim: claim.normalised(), needs, guards: Vec::new(), is_in_use }
    }
}

/// What a symbol stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Meaning {
    /// A value, read as signed.
    Value(Value),
    /// A polynomial wrapped to the range of a type: the signed range, or if set, the unsigned one.
    Wrapped(Polynomial, Type, bool),
    /// Two to the power of a shift's count.
    Power(Value),
    /// Something that only its laws describe: an id, a launch word, a loop's trips or a bound.
    Other,
}

pub struct Info {
    pub meaning: Meaning,
    pub lo: i128,
    pub hi: i128,
    /// How many of its low bits are zero.
    pub zeros: u32,
    /// How the host computes it.
    pub term: Option<Term>,
    /// Facts that hold wherever the symbol is defined. Those of an operation are found on first use.
    pub laws: Option<Rc<[Rc<Fact>]>>,
}

impl Info {
    pub fn set_laws(&mut self, laws: Vec<Fact>) -> Rc<[Rc<Fact>]> {
        self.laws.insert(laws.into_iter().map(Rc::new).collect()).clone()
    }
}

pub struct Symbols<'k> {
    pub kernel: &'k Kernel,
    pub host: Host,
    infos: Vec<Info>,
    known: FxHashMap<Meaning, Symbol>,
    words: FxHashMap<Node, Symbol>,
    polynomials: Vec<Option<Polynomial>>,
    /// What holds of each value, whichever branches were taken.
    ranges: Vec<Range>,
    /// The conditions that the host can evaluate. Each is not above zero just where it is true.
    conditions: FxHashMap<Value, Term>,
}

/// The least and greatest integer of a type.
pub fn limits(ty: Type, is_unsigned: bool) -> (i128, i128) {
    if is_unsigned { (0, ty.mask().into()) } else { Range::full(ty).wide() }
}

impl<'k> Symbols<'k> {
    pub fn new(kernel: &'k Kernel, host: Host) -> Self {
        let range = |value: Value| match kernel.signed_constant(value) {
            Some(constant) if !kernel.ty(value).is_float() => Range::exactly(constant),
            _ => Range::full(kernel.ty(value)),
        };
        Self {
            kernel,
            host,
            infos: Vec::new(),
            known: FxHashMap::default(),
            words: FxHashMap::default(),
            polynomials: vec![None; kernel.values.len()],
            ranges: (0..kernel.values.len() as u32).map(Value).map(range).collect(),
            conditions: FxHashMap::default(),
        }
    }

    pub fn info(&self, symbol: Symbol) -> &Info {
        &self.infos[symbol.index()]
    }

    pub fn info_mut(&mut self, symbol: Symbol) -> &mut Info {
        &mut self.infos[symbol.index()]
    }

    pub fn fresh(
        &mut self,
        meaning: Meaning,
        (lo, hi): (i128, i128),
        term: Option<Term>,
    ) -> Symbol {
        let symbol = Symbol::new(self.infos.len(), term.is_some());
        if meaning != Meaning::Other {
            self.known.insert(meaning.clone(), symbol);
        }
        self.infos.push(Info { meaning, lo, hi, zeros: 0, term, laws: None });
        symbol
    }

    /// A word of the launch block. The first mention gives its range.
    pub fn word(&mut self, node: Node, range: Range) -> Symbol {
        if let Some(&symbol) = self.words.get(&node) {
            return symbol;
        }
        let term = self.host.node(node);
        let symbol = self.fresh(Meaning::Other, range.wide(), Some(term));
        self.info_mut(symbol).zeros = range.zeros;
        self.words.insert(node, symbol);
        symbol
    }

    pub fn is_defined(&self, value: Value) -> bool {
        self.polynomials[value.index()].is_some() || self.kernel.constant(value).is_some()
    }

    /// The polynomial of an integer that has been defined.
    pub fn of(&self, value: Value) -> Polynomial {
        match (&self.polynomials[value.index()], self.kernel.signed_constant(value)) {
            (Some(polynomial), _) => polynomial.clone(),
            (_, Some(constant)) => i128::from(constant).into(),
            _ => unreachable!("{value:?} is used before its definition"),
        }
    }

    pub fn range(&self, value: Value) -> Range {
        self.ranges[value.index()]
    }

    /// Says that a value is this polynomial, modulo its type's size, and lies in `range`.
    pub fn define(&mut self, value: Value, polynomial: &Polynomial, mut range: Range) {
        let ty = self.kernel.ty(value);
        let polynomial = polynomial.wrapped(ty);
        if polynomial.is_lost() {
            return self.define_unknown(value, range);
        }
        let (lo, hi) = self.interval(&polynomial).unwrap_or((i128::MIN, i128::MAX));
        range = range.intersect(Range::wrapped(ty, lo, hi, self.zeros(&polynomial)));
        (self.polynomials[value.index()], self.ranges[value.index()]) = (Some(polynomial), range);
    }

    /// Makes a value a symbol of its own. Only integers have a use for one.
    pub fn define_unknown(&mut self, value: Value, range: Range) {
        let mut polynomial = Polynomial::default();
        // This rounds the ends to what the low bits allow.
        let range = range.intersect(range);
        if self.kernel.ty(value).is_integer() {
            let term = self.term_of_operation(value);
            let symbol = self.fresh(Meaning::Value(value), range.wide(), term);
            self.info_mut(symbol).zeros = range.zeros;
            polynomial = range.single().map_or(symbol.into(), |only| i128::from(only).into());
        } else if let Some(condition) = self.term_of_condition(value) {
            self.conditions.insert(value, condition);
        }
        (self.polynomials[value.index()], self.ranges[value.index()]) = (Some(polynomial), range);
    }

    /// Defines the result of an operation that has operands.
    pub fn define_operation(&mut self, value: Value, op: Op, operands: &[Value]) {
        let (ty, from) = (self.kernel.ty(value), self.kernel.ty(operands[0]));
        let ranges: smallvec::SmallVec<[Range; 3]> =
            operands.iter().map(|&it| self.range(it)).collect();
        // What is true in this lane says little of the others.
        let range =
            if op == Op::AnyLane { Range::full(ty) } else { Range::of(op, ty, from, &ranges) };
        let polynomial = match (op, operands) {
            _ if !ty.is_integer() || !from.is_integer() => None,
            _ if let Some(sum) = self.kernel.linear(value) => {
                let constant = Polynomial::from(i128::from(sum.constant));
                let term = |&(part, factor): &(Value, i64)| &self.of(part) * i128::from(factor);
                Some(sum.terms.iter().map(term).fold(constant, |sum, term| &sum + &term))
            }
            (Op::Mul, &[a, b]) => Some(&self.of(a) * &self.of(b)),
            (Op::Shl, &[a, count]) => Some(&self.of(a) * &self.power(count)),
            (Op::Convert | Op::ConvertUnsigned, &[a]) if ty == Type::I32 => {
                Some(self.unwrapped(&self.of(a), |ty| ty == Type::I32 || ty == Type::I64).0)
            }
            (Op::Convert | Op::ConvertUnsigned, &[a]) => {
                Some(self.read_as(a, op == Op::ConvertUnsigned))
            }
            _ => None,
        };
        let is_product =
            matches!(op, Op::Mul | Op::Shl) && self.kernel.constant(operands[1]).is_none();
        match polynomial.filter(|it| !is_product || it.terms().len() <= MAX_PRODUCT_TERMS) {
            Some(polynomial) => self.define(value, &polynomial, range),
            None => self.define_unknown(value, range),
        }
    }

    /// The integer that a value is, read as signed.
    pub fn read(&mut self, value: Value) -> Polynomial {
        self.read_as(value, false)
    }

    pub fn read_as(&mut self, value: Value, is_unsigned: bool) -> Polynomial {
        let (polynomial, ty, range) = (self.of(value), self.kernel.ty(value), self.range(value));
        let (least, most) = limits(ty, is_unsigned);
        if self.interval(&polynomial).is_some_and(|(lo, hi)| least <= lo && hi <= most) {
            return polynomial;
        }
        if is_unsigned && range.lo >= 0 {
            return self.read(value);
        }
        let meaning = Meaning::Wrapped(polynomial.clone(), ty, is_unsigned);
        if let Some(&symbol) = self.known.get(&meaning) {
            return symbol.into();
        }
        let term = self.term(&polynomial).map(|term| match (is_unsigned, ty) {
            (false, _) => self.host.apply(Operator::Wrap, term, Term::constant(ty.bits().into())),
            (true, Type::I32) => self.host.apply(Operator::And, term, Term::constant(most as i64)),
            (true, _) => {
                let negated = self.host.apply(Operator::Multiply, term, Term::constant(-1));
                self.host.apply(Operator::Provided, term, negated)
            }
        });
        let symbol =
            self.fresh(meaning, if is_unsigned { (least, most) } else { range.wide() }, term);
        self.info_mut(symbol).zeros = range.zeros;
        symbol.into()
    }

    /// Puts the polynomials of wrapped symbols of some types in their place. Also returns those
    /// symbols: the result is equal to `polynomial` if each is equal to its own.
    pub fn unwrapped(
        &self,
        polynomial: &Polynomial,
        is_wanted: impl Fn(Type) -> bool,
    ) -> (Polynomial, Vec<Symbol>) {
        let (mut result, mut replaced) = (polynomial.clone(), Vec::new());
        let inside = |symbol: Symbol| match &self.info(symbol).meaning {
            Meaning::Wrapped(inner, ty, _) if is_wanted(*ty) => Some((symbol, inner)),
            _ => None,
        };
        while let Some((symbol, inner)) = { result.symbols().find_map(inside) } {
            result = result.substitute(symbol, inner);
            replaced.push(symbol);
        }
        (result, replaced)
    }

    /// What a shift by `count` multiplies or divides by.
    pub fn power(&mut self, count: Value) -> Polynomial {
        let last = i64::from(self.kernel.ty(count).bits() - 1);
        let range = Some(self.range(count)).filter(|it| it.lo >= 0 && it.hi <= last);
        let (least, most) = range.map_or((0, last), |range| (range.lo, range.hi));
        if least == most {
            return Polynomial::from(1 << least);
        }
        if let Some(&symbol) = self.known.get(&Meaning::Power(count)) {
            return symbol.into();
        }
        let term = self.term(&self.of(count)).map(|count| {
            let count = self.host.apply(Operator::And, count, Term::constant(last));
            self.host.apply(Operator::ShiftLeft, Term::constant(1), count)
        });
        self.fresh(Meaning::Power(count), (1 << least, 1 << most), term).into()
    }

    /// The least and the greatest that a polynomial can be, with each symbol anywhere in its range.
    pub fn interval(&self, polynomial: &Polynomial) -> Option<(i128, i128)> {
        let mut terms = polynomial.terms().map(|(monomial, coefficient)| {
            monomial.symbols().try_fold((coefficient, coefficient), |(lo, hi), symbol| {
                let info = self.info(symbol);
                let [a, b] = [product(lo, info.lo)?, product(lo, info.hi)?];
                let [c, d] = [product(hi, info.lo)?, product(hi, info.hi)?];
                Some((a.min(b).min(c).min(d), a.max(b).max(c).max(d)))
            })
        });
        let sum = terms.try_fold((0i128, 0i128), |(lo, hi), term| {
            Some((lo.checked_add(term?.0)?, hi.checked_add(term?.1)?))
        });
        sum.filter(|_| !polynomial.is_lost())
    }

    /// How many low bits of a polynomial are zero.
    pub fn zeros(&self, polynomial: &Polynomial) -> u32 {
        let of_term = |(monomial, coefficient): (super::polynomial::Monomial, i128)| {
            coefficient.trailing_zeros()
                + monomial.symbols().map(|it| self.info(it).zeros).sum::<u32>()
        };
        let none = if polynomial.is_lost() { 0 } else { u64::BITS };
        polynomial.terms().map(of_term).min().unwrap_or(none)
    }

    /// How the host computes a polynomial, if it can.
    pub fn term(&mut self, polynomial: &Polynomial) -> Option<Term> {
        let zero = polynomial.is_known_to_host().then_some(Term::constant(0))?;
        polynomial.terms().rev().try_fold(zero, |sum, (monomial, coefficient)| {
            let mut product = Term::constant(1);
            for symbol in monomial.symbols() {
                product =
                    self.host.apply(Operator::Multiply, product, self.infos[symbol.index()].term?);
            }
            let coefficient = Term::constant(coefficient.try_into().ok()?);
            let term = self.host.apply(Operator::Multiply, product, coefficient);
            Some(self.host.apply(Operator::Add, sum, term))
        })
    }

    /// A term that is not above zero just where a condition is `truth`, if the host can compute one.
    pub fn condition(&mut self, value: Value, truth: bool) -> Option<Term> {
        let term = *self.conditions.get(&value)?;
        if truth {
            return Some(term);
        }
        let negated = self.host.apply(Operator::Multiply, term, Term::constant(-1));
        Some(self.host.apply(Operator::Add, negated, Term::constant(1)))
    }

    fn term_of_value(&mut self, value: Value, is_unsigned: bool) -> Option<Term> {
        let is_known = self.kernel.ty(value).is_integer() && self.of(value).is_known_to_host();
        let read = is_known.then(|| self.read_as(value, is_unsigned))?;
        self.term(&read)
    }

    fn term_of_condition(&mut self, value: Value) -> Option<Term> {
        match self.kernel.op(value).filter(|_| self.kernel.ty(value) == Type::Bool)? {
            (Op::Not, &[a]) => self.condition(a, false),
            (op @ (Op::And | Op::Or), &[a, b]) => {
                let (a, b) = (self.condition(a, true)?, self.condition(b, true)?);
                Some(self.host.apply(
                    if op == Op::And { Operator::Max } else { Operator::Min },
                    a,
                    b,
                ))
            }
            (Op::Cmp(test), &[a, b]) => {
                let is_unsigned = matches!(test, Compare::Below | Compare::BelowEq);
                let (a, b) =
                    (self.term_of_value(a, is_unsigned)?, self.term_of_value(b, is_unsigned)?);
                let mut excess = |a: Term, b: Term, gap: i64| {
                    let negated = self.host.apply(Operator::Multiply, b, Term::constant(-1));
                    let difference = self.host.apply(Operator::Add, a, negated);
                    self.host.apply(Operator::Add, difference, Term::constant(gap))
                };
                let gap = i64::from(matches!(test, Compare::Lt | Compare::Below | Compare::Ne));
                let (forwards, backwards) = (excess(a, b, gap), excess(b, a, gap));
                Some(match test {
                    Compare::Eq => self.host.apply(Operator::Max, forwards, backwards),
                    Compare::Ne => self.host.apply(Operator::Min, forwards, backwards),
                    _ => forwards,
                })
            }
            _ => None,
        }
    }

    /// How the host computes an operation that is no polynomial. It need not for every operand.
    fn term_of_operation(&mut self, value: Value) -> Option<Term> {
        let (op, operands) = self.kernel.op(value)?;
        if let (Op::Select, &[condition, a, b]) = (op, operands) {
            let [a, b] = [(a, true), (b, false)].map(|(side, truth)| {
                let (condition, side) =
                    (self.condition(condition, truth)?, self.term_of_value(side, false)?);
                Some(self.host.apply(Operator::Provided, side, condition))
            });
            return Some(self.host.apply(Operator::Tighter, a?, b?));
        }
        let &[a, b] = operands else { return None };
        let (operator, is_unsigned) = match op {
            Op::Div | Op::Shr => (Operator::Divide, false),
            Op::DivUnsigned | Op::ShrUnsigned => (Operator::Divide, true),
            Op::Rem | Op::RemUnsigned => (Operator::Remainder, op == Op::RemUnsigned),
            Op::Min | Op::MinUnsigned => (Operator::Min, op == Op::MinUnsigned),
            Op::Max | Op::MaxUnsigned => (Operator::Max, op == Op::MaxUnsigned),
            Op::And => (Operator::And, false),
            Op::Or => (Operator::Or, false),
            Op::Xor => (Operator::Xor, false),
            _ => return None,
        };
        let (first, mut second) =
            (self.term_of_value(a, is_unsigned)?, self.term_of_value(b, is_unsigned)?);
        if matches!(op, Op::Shr | Op::ShrUnsigned) {
            let power = self.power(b);
            second = self.term(&power)?;
        }
        let result = self.host.apply(operator, first, second);
        Some(if matches!(op, Op::Div | Op::Rem) {
            // These round towards zero, and the host rounds down.
            let negated = self.host.apply(Operator::Multiply, first, Term::constant(-1));
            self.host.apply(Operator::Provided, result, negated)
        } else if is_unsigned && self.range(value).lo.min(self.range(a).lo) < 0 {
            let bits = Term::constant(self.kernel.ty(value).bits().into());
            self.host.apply(Operator::Wrap, result, bits)
        } else {
            result
        })
    }
}
