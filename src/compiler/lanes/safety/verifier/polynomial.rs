//! Polynomials over the integers. Nothing here wraps, unless [`Polynomial::wrapped`] is asked to.

use std::iter::Copied;
use std::ops::{Add, Mul, Neg, Sub};
use std::slice::Iter;

use smallvec::SmallVec;

use crate::compiler::lanes::Type;

/// Larger coefficients could overflow in the next operation.
const MAX_COEFFICIENT: i128 = 1 << 96;
const MAX_TERMS: usize = 64;

/// An unknown integer. Proofs eliminate the greatest first, and those that the host knows are least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Symbol(u32);

impl Symbol {
    /// Pads a monomial.
    const ONE: Self = Self(0);
    const DEVICE: u32 = 1 << 31;

    pub const fn new(index: usize, is_known_to_host: bool) -> Self {
        Self(index as u32 + 1 + if is_known_to_host { 0 } else { Self::DEVICE })
    }

    pub const fn index(self) -> usize {
        (self.0 & !Self::DEVICE) as usize - 1
    }

    pub const fn is_known_to_host(self) -> bool {
        self.0 < Self::DEVICE
    }
}

/// A product of symbols, the greatest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Monomial([Symbol; 4]);

impl Monomial {
    const ONE: Self = Self([Symbol::ONE; 4]);

    pub fn symbols(self) -> impl Iterator<Item = Symbol> {
        self.0.into_iter().take_while(|&symbol| symbol != Symbol::ONE)
    }

    fn times(mut self, other: Self) -> Option<Self> {
        for symbol in other.symbols() {
            let last = self.0.last_mut().filter(|last| **last == Symbol::ONE)?;
            *last = symbol;
            self.0.sort_unstable_by(|a, b| b.cmp(a));
        }
        Some(self)
    }

    fn without(mut self, symbol: Symbol) -> Option<Self> {
        let position = self.0.iter().position(|&factor| factor == symbol)?;
        self.0[position] = Symbol::ONE;
        self.0[position..].rotate_left(1);
        Some(self)
    }
}

/// A sum of multiples of monomials. One that grows too large is *lost*: it says nothing, and neither
/// does anything computed from it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Polynomial {
    /// The greatest first, and none with a coefficient of zero.
    terms: SmallVec<[(Monomial, i128); 4]>,
    is_lost: bool,
}

impl From<i128> for Polynomial {
    fn from(constant: i128) -> Self {
        Self::ordered([Some((Monomial::ONE, constant))])
    }
}

impl From<Symbol> for Polynomial {
    fn from(symbol: Symbol) -> Self {
        Self::ordered([Some((Monomial([symbol, Symbol::ONE, Symbol::ONE, Symbol::ONE]), 1))])
    }
}

impl Polynomial {
    fn lost() -> Self {
        Self { is_lost: true, ..Self::default() }
    }

    /// The sum of terms that are unlike, the greatest first.
    fn ordered(all: impl IntoIterator<Item = Option<(Monomial, i128)>>) -> Self {
        let mut terms = SmallVec::new();
        for term in all {
            match term {
                Some((_, 0)) => {}
                Some(term) if term.1.unsigned_abs() < MAX_COEFFICIENT as u128 => terms.push(term),
                _ => return Self::lost(),
            }
        }
        if terms.len() > MAX_TERMS { Self::lost() } else { Self { terms, is_lost: false } }
    }

    /// `change` may multiply or divide all the monomials by one, which keeps their order.
    fn map(&self, change: impl Fn(Monomial, i128) -> Option<(Monomial, i128)>) -> Self {
        let changed = self.terms().map(|(m, c)| change(m, c));
        if self.is_lost { Self::lost() } else { Self::ordered(changed) }
    }

    /// `self + sign * other`, by merging their terms.
    fn merged(&self, sign: i128, other: &Self) -> Self {
        let (mut left, mut right) = (self.terms().peekable(), other.terms().peekable());
        let terms = std::iter::from_fn(|| {
            let greatest = left.peek().map(|it| it.0).max(right.peek().map(|it| it.0))?;
            let [a, b] = [&mut left, &mut right]
                .map(|terms| terms.next_if(|it| it.0 == greatest).map_or(0, |it| it.1));
            Some(Some((greatest, a + sign * b)))
        });
        if self.is_lost || other.is_lost { Self::lost() } else { Self::ordered(terms) }
    }

    pub const fn is_lost(&self) -> bool {
        self.is_lost
    }

    pub fn terms(&self) -> Copied<Iter<'_, (Monomial, i128)>> {
        self.terms.iter().copied()
    }

    pub fn symbols(&self) -> impl Iterator<Item = Symbol> {
        self.terms().flat_map(|(monomial, _)| monomial.symbols())
    }

    pub fn has(&self, symbol: Symbol) -> bool {
        self.symbols().any(|own| own == symbol)
    }

    /// Its greatest symbol.
    pub fn leading(&self) -> Option<Symbol> {
        self.symbols().next()
    }

    pub fn leading_coefficient(&self) -> i128 {
        self.terms().next().map_or(0, |(_, coefficient)| coefficient)
    }

    /// The sign of the leading coefficient of what `symbol` is multiplied by.
    pub fn sign_of(&self, symbol: Symbol) -> i128 {
        let has_it = |term: &(Monomial, i128)| term.0.symbols().any(|own| own == symbol);
        self.terms().find(has_it).map_or(0, |(_, coefficient)| coefficient.signum())
    }

    /// Its term without symbols.
    pub fn constant(&self) -> i128 {
        self.terms.last().filter(|term| term.0 == Monomial::ONE).map_or(0, |term| term.1)
    }

    pub fn as_constant(&self) -> Option<i128> {
        (!self.is_lost && self.leading().is_none()).then(|| self.leading_coefficient())
    }

    pub fn is_known_to_host(&self) -> bool {
        !self.is_lost && self.leading().is_none_or(Symbol::is_known_to_host)
    }

    /// `a` and `b` such that this is `a * symbol + b`, where `b` does not have the symbol.
    pub fn split(&self, symbol: Symbol) -> (Self, Self) {
        let factor = self.map(|m, c| Some(m.without(symbol).map_or((m, 0), |rest| (rest, c))));
        (factor, self.map(|m, c| Some((m, if m.without(symbol).is_some() { 0 } else { c }))))
    }

    /// Its terms that the host cannot compute.
    pub fn device_part(&self) -> Self {
        self.map(|m, c| Some((m, if m.0[0].is_known_to_host() { 0 } else { c })))
    }

    /// The same as a sum of products, each of a monomial of the `chosen` symbols and a polynomial of the rest.
    pub fn by_part(&self, chosen: impl Fn(Symbol) -> bool) -> Vec<(Self, Self)> {
        let mut parts: Vec<(Self, Self)> = Vec::new();
        for (monomial, coefficient) in self.terms() {
            let part = |is_chosen: bool, coefficient: i128| {
                let mut others = monomial.symbols().filter(|&it| chosen(it) != is_chosen);
                Self::ordered([others.try_fold(monomial, Monomial::without).zip(Some(coefficient))])
            };
            let (key, factor) = (part(true, 1), part(false, coefficient));
            match parts.iter_mut().find(|it| it.0 == key) {
                Some((_, sum)) => *sum = &*sum + &factor,
                None => parts.push((key, factor)),
            }
        }
        parts
    }

    /// The same with `value` for `symbol`.
    pub fn substitute(&self, symbol: Symbol, value: &Self) -> Self {
        let (factor, rest) = self.split(symbol);
        let factor = if factor.has(symbol) { factor.substitute(symbol, value) } else { factor };
        &(&factor * value) + &rest
    }

    /// A polynomial `q` and a positive `s` such that `s * self` is `q * divisor`, if they are plain to
    /// see: the divisor is one term, or a multiple of this.
    pub fn ratio(&self, divisor: &Self) -> Option<(Self, i128)> {
        let (monomial, coefficient) = divisor.terms().next()?;
        let common = self.terms().fold(coefficient, |common, (_, c)| gcd(common, c));
        let (scale, unit) = (coefficient.abs() / common, coefficient.signum() * common);
        let quotient = match divisor.terms.len() {
            1 => self
                .map(|m, c| Some((monomial.symbols().try_fold(m, Monomial::without)?, c / unit))),
            _ => Self::from(self.leading_coefficient() / unit),
        };
        let is_exact = divisor.terms.len() == 1
            || (&(self * scale) - &(&quotient * divisor)).as_constant() == Some(0);
        (is_exact && !quotient.is_lost).then_some((quotient, scale))
    }

    /// One with the smallest coefficients that is the same modulo `2^bits`.
    pub fn wrapped(&self, ty: Type) -> Self {
        self.map(|m, c| Some((m, ty.signed(c as u64 & ty.mask()).into())))
    }

    /// The greatest number that divides the coefficients of all its symbols.
    pub fn common_factor(&self) -> i128 {
        let variable = self.terms().filter(|term| term.0 != Monomial::ONE);
        variable.fold(0, |common, (_, c)| gcd(common, c)).max(1)
    }

    /// One with coprime coefficients that is not above zero for just the same integers.
    pub fn normalised(&self) -> Self {
        let common = self.common_factor();
        if common == 1 {
            self.clone()
        } else {
            self.map(|m, c| Some((m, -(-c).div_euclid(common))))
        }
    }
}

/// `a * b`, unless that overflows. Nearly all factors are narrow, and then need no test.
pub fn product(a: i128, b: i128) -> Option<i128> {
    match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b)) => Some(i128::from(a) * i128::from(b)),
        _ => a.checked_mul(b),
    }
}

fn gcd(a: i128, b: i128) -> i128 {
    match (a.abs(), b.abs()) {
        (1, _) | (_, 1) => 1,
        (a, 0) => a,
        (a, b) => gcd(b, a % b),
    }
}

impl Add for &Polynomial {
    type Output = Polynomial;

    fn add(self, other: Self) -> Polynomial {
        self.merged(1, other)
    }
}

impl Mul for &Polynomial {
    type Output = Polynomial;

    fn mul(self, other: Self) -> Polynomial {
        let times =
            |(m, c): (Monomial, i128)| other.map(|n, d| Some((m.times(n)?, product(c, d)?)));
        let sum = self.terms().map(times).reduce(|sum, part| sum.merged(1, &part));
        if self.is_lost || other.is_lost { Polynomial::lost() } else { sum.unwrap_or_default() }
    }
}

impl Add<i128> for &Polynomial {
    type Output = Polynomial;

    fn add(self, constant: i128) -> Polynomial {
        self + &Polynomial::from(constant)
    }
}

impl Mul<i128> for &Polynomial {
    type Output = Polynomial;

    fn mul(self, factor: i128) -> Polynomial {
        self.map(|m, c| Some((m, product(c, factor)?)))
    }
}

impl Neg for &Polynomial {
    type Output = Polynomial;

    fn neg(self) -> Polynomial {
        self * -1
    }
}

impl Sub for &Polynomial {
    type Output = Polynomial;

    fn sub(self, other: Self) -> Polynomial {
        self.merged(-1, other)
    }
}

/// `a - b + gap`, which is not above zero just where `a + gap <= b`.
pub fn at_most(a: &Polynomial, gap: i128, b: &Polynomial) -> Polynomial {
    &(a - b) + gap
}
