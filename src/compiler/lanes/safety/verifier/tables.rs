//! Exact bounds, from trying every value of the local ids and short counters that a polynomial is made of.
//!
//! Elimination bounds `id / 18` and `id % 18` one at a time, and forgets how they are tied together. A
//! group has so few items that a table of both is cheap, and loses nothing.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Prover;
use super::polynomial::{Polynomial, Symbol};
use super::symbols::{Fact, Meaning, Symbols};
use crate::compiler::lanes::{Op, Type, Value, evaluate};

const MAX_ROWS: usize = 2048;
/// How many of the innermost facts may rule out rows.
const HEEDED_FACTS: usize = 32;
/// With more rows than this that could each be the greatest, one that exceeds them all stands in.
const MAX_CANDIDATES: usize = 4;

/// The symbols whose values a table runs through, in order.
type Bases = Rc<[Symbol]>;
/// A number in each row of a table. It is exact for a symbol, and modulo 2^64 for a value.
type Column = Rc<[i64]>;

/// What a symbol or a value is computed from.
#[derive(Clone)]
enum Origin {
    /// Only these symbols, each of which has few values.
    Few(Bases),
    /// No such symbol.
    Apart,
    Mixed,
}

impl Origin {
    fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::Few(a), Self::Few(b)) => {
                let mut all = [a, b].concat();
                all.sort_unstable();
                all.dedup();
                Self::Few(all.into())
            }
            (Self::Few(none), other) | (other, Self::Few(none)) if none.is_empty() => other,
            (Self::Apart, Self::Apart) => Self::Apart,
            _ => Self::Mixed,
        }
    }

    fn of_all(origins: impl Iterator<Item = Self>) -> Self {
        origins.fold(Self::Few([].into()), Self::join)
    }
}

/// What has been worked out so far.
#[derive(Default)]
pub struct Tables {
    origins: FxHashMap<Symbol, Origin>,
    conditions: FxHashMap<Value, Origin>,
    columns: FxHashMap<(Bases, Symbol), Column>,
}

/// What a table says of a goal.
pub struct Tabulated {
    /// The goal is no greater than one of these, provided that the `needs` hold.
    pub candidates: Vec<Polynomial>,
    pub needs: Vec<Polynomial>,
    /// Whether nothing that is known was left out, so that no other way can do better.
    pub is_complete: bool,
}

impl Tables {
    fn origin(&mut self, symbols: &Symbols<'_>, symbol: Symbol) -> Origin {
        let info = symbols.info(symbol);
        let origin = match &info.meaning {
            _ if symbol.is_known_to_host() => return Origin::Apart,
            Meaning::Other if info.hi - info.lo < MAX_ROWS as i128 => {
                return Origin::Few([symbol].into());
            }
            _ if let Some(known) = self.origins.get(&symbol) => return known.clone(),
            // A long loop's trips are tied to whatever its counter starts from.
            Meaning::Other => {
                let laws = info.laws.iter().flat_map(|laws| laws.iter());
                let mut others = laws.flat_map(|law| law.claim.symbols()).filter(|&it| it < symbol);
                let is_apart = others.all(|it| matches!(self.origin(symbols, it), Origin::Apart));
                if is_apart { Origin::Apart } else { Origin::Mixed }
            }
            Meaning::Wrapped(inner, Type::I32, _) => self.origin_of(symbols, inner),
            Meaning::Wrapped(inner, ..) => self.origin_of(symbols, inner).join(Origin::Apart),
            &Meaning::Power(count) => self.origin_of_value(symbols, count),
            &Meaning::Value(value) => self.origin_of_result(symbols, value),
        };
        self.origins.entry(symbol).or_insert(origin).clone()
    }

    fn origin_of(&mut self, symbols: &Symbols<'_>, polynomial: &Polynomial) -> Origin {
        let origin = Origin::of_all(polynomial.symbols().map(|it| self.origin(symbols, it)));
        if polynomial.is_lost() { Origin::Mixed } else { origin }
    }

    fn origin_of_value(&mut self, symbols: &Symbols<'_>, value: Value) -> Origin {
        match symbols.kernel.ty(value) {
            ty if ty.is_integer() => self.origin_of(symbols, &symbols.of(value)),
            Type::Bool if let Some(known) = self.conditions.get(&value) => known.clone(),
            Type::Bool => {
                let origin = self.origin_of_result(symbols, value);
                self.conditions.entry(value).or_insert(origin).clone()
            }
            _ => Origin::Apart,
        }
    }

    fn origin_of_result(&mut self, symbols: &Symbols<'_>, value: Value) -> Origin {
        match symbols.kernel.op(value) {
            Some((op, operands @ [_, ..])) if op != Op::AnyLane => {
                Origin::of_all(operands.iter().map(|&it| self.origin_of_value(symbols, it)))
            }
            _ => Origin::Apart,
        }
    }

    fn column(&mut self, symbols: &Symbols<'_>, bases: &Bases, symbol: Symbol) -> Option<Column> {
        if let Some(known) = self.columns.get(&(bases.clone(), symbol)) {
            return Some(known.clone());
        }
        let info = symbols.info(symbol);
        let (source, read): (_, &dyn Fn(i64) -> i64) = match &info.meaning {
            Meaning::Other => {
                let before = bases.iter().position(|&it| it == symbol)?;
                let (run, values) = (rows(symbols, &bases[..before])?, rows(symbols, &[symbol])?);
                let column = (0..rows(symbols, bases)?).map(|row| (row / run % values) as i64);
                (column.collect(), &|step| step + info.lo as i64)
            }
            Meaning::Wrapped(inner, _, true) => {
                (self.sum(symbols, bases, inner)?, &|it| (it as u32).into())
            }
            Meaning::Wrapped(inner, ..) => {
                (self.sum(symbols, bases, inner)?, &|it| (it as i32).into())
            }
            &Meaning::Power(count) if symbols.kernel.ty(count) == Type::I32 => {
                (self.of_value(symbols, bases, count)?, &|count| 1 << (count & 31))
            }
            Meaning::Power(_) => return None,
            &Meaning::Value(value) => (self.of_result(symbols, bases, value)?, &|it| it),
        };
        let column: Column = source.into_iter().map(read).collect();
        self.columns.insert((bases.clone(), symbol), column.clone());
        Some(column)
    }

    /// A polynomial in each row, modulo 2^64.
    fn sum(&mut self, symbols: &Symbols<'_>, bases: &Bases, of: &Polynomial) -> Option<Vec<i64>> {
        let mut sums = vec![0i64; rows(symbols, bases)?];
        for (monomial, coefficient) in of.terms() {
            let mut products = vec![coefficient as i64; sums.len()];
            for symbol in monomial.symbols() {
                let column = self.column(symbols, bases, symbol)?;
                products.iter_mut().zip(&*column).for_each(|(a, &b)| *a = a.wrapping_mul(b));
            }
            sums.iter_mut().zip(products).for_each(|(a, b)| *a = a.wrapping_add(b));
        }
        Some(sums)
    }

    /// The same, if it is so small that nothing is lost.
    fn exact(&mut self, symbols: &Symbols<'_>, bases: &Bases, of: &Polynomial) -> Option<Vec<i64>> {
        let (lo, hi) = symbols.interval(of)?;
        i64::try_from(lo).and(i64::try_from(hi)).ok()?;
        self.sum(symbols, bases, of)
    }

    fn of_value(&mut self, symbols: &Symbols<'_>, bases: &Bases, value: Value) -> Option<Vec<i64>> {
        match symbols.kernel.ty(value) {
            Type::Bool => self.of_result(symbols, bases, value),
            _ => self.sum(symbols, bases, &symbols.of(value)),
        }
    }

    fn of_result(
        &mut self,
        symbols: &Symbols<'_>,
        bases: &Bases,
        value: Value,
    ) -> Option<Vec<i64>> {
        let (kernel, (op, operands)) = (symbols.kernel, symbols.kernel.op(value)?);
        let columns = operands.iter().map(|&it| self.of_value(symbols, bases, it));
        let columns = columns.collect::<Option<Vec<_>>>()?;
        let in_row = |row: usize| {
            let mut bits = [0; 3];
            for ((bits, column), &operand) in bits.iter_mut().zip(&columns).zip(operands) {
                *bits = column[row] as u64 & kernel.ty(operand).mask();
            }
            let (ty, from) = (kernel.ty(value), kernel.ty(operands[0]));
            Some(ty.signed(evaluate(op, ty, from, &bits[..operands.len()])?))
        };
        (0..rows(symbols, bases)?).map(in_row).collect()
    }
}

/// The number of rows in a table, unless it would be too long.
fn rows(symbols: &Symbols<'_>, bases: &[Symbol]) -> Option<usize> {
    let values = |&it: &Symbol| (symbols.info(it).hi - symbols.info(it).lo + 1).max(1) as usize;
    bases.iter().map(values).try_fold(1, |rows, it| Some(rows * it).filter(|&it| it <= MAX_ROWS))
}

impl Prover<'_> {
    /// Bounds a goal whose greatest symbol is computed from others that have few values.
    pub fn tabulate(&mut self, goal: &Polynomial) -> Option<Tabulated> {
        let (symbols, tables, leading) = (&self.symbols, &mut self.tables, goal.leading()?);
        let is_computed = symbols.info(leading).meaning != Meaning::Other;
        (is_computed && matches!(tables.origin(symbols, leading), Origin::Few(_))).then_some(())?;
        let (few, others): (Vec<_>, Vec<_>) = (goal.symbols())
            .map(|symbol| (symbol, tables.origin(symbols, symbol)))
            .partition(|it| matches!(it.1, Origin::Few(_)));
        let Origin::Few(bases) = Origin::of_all(few.iter().map(|it| it.1.clone())) else {
            return None;
        };
        let mut is_complete = others.iter().all(|it| matches!(it.1, Origin::Apart));
        let mut is_possible = vec![true; rows(symbols, &bases)?];
        for fact in self.context.facts.iter().rev().take(HEEDED_FACTS) {
            let Some(own) = fact.claim.leading() else { continue };
            let is_within = |origin: Origin| matches!(origin, Origin::Few(it) if it.iter().all(|it| bases.contains(it)));
            let mut claims = fact.needs.iter().chain([&fact.claim]);
            if claims.all(|it| is_within(tables.origin_of(symbols, it))) {
                exclude(symbols, tables, &bases, fact, &mut is_possible)?;
            } else {
                is_complete &= !is_within(tables.origin(symbols, own));
            }
        }
        // The goal is a sum of products, each of a column and of what the table says nothing about.
        let parts = goal.by_part(|symbol| !few.iter().any(|it| it.0 == symbol));
        let (fixed, parts): (Vec<_>, Vec<_>) =
            parts.into_iter().partition(|it| it.1.as_constant().is_some());
        let columns = parts.iter().map(|it| tables.exact(symbols, &bases, &it.1));
        let greatest = undominated(&columns.collect::<Option<Vec<_>>>()?, &is_possible);
        let rest = fixed.iter().fold(Polynomial::default(), |sum, it| &sum + &(&it.0 * &it.1));
        let candidate = |row: &Vec<i64>| {
            let terms = parts.iter().zip(row).map(|(part, &number)| &part.0 * i128::from(number));
            terms.fold(rest.clone(), |sum, term| &sum + &term)
        };
        let needs = parts.iter().map(|part| -&part.0).collect();
        Some(Tabulated { candidates: greatest.iter().map(candidate).collect(), needs, is_complete })
    }
}

/// Rules out the rows in which a fact's needs hold and its claim does not.
fn exclude(
    symbols: &Symbols<'_>,
    tables: &mut Tables,
    bases: &Bases,
    fact: &Fact,
    is_possible: &mut [bool],
) -> Option<()> {
    let needs = fact.needs.iter().map(|it| tables.exact(symbols, bases, it));
    let needs = needs.collect::<Option<Vec<_>>>()?;
    for (row, claim) in tables.exact(symbols, bases, &fact.claim)?.into_iter().enumerate() {
        is_possible[row] &= claim <= 0 || needs.iter().any(|need| need[row] > 0);
    }
    Some(())
}

/// A few rows, of which one is at least as great in every column as any possible row.
fn undominated(columns: &[Vec<i64>], is_possible: &[bool]) -> Vec<Vec<i64>> {
    let mut kept: Vec<Vec<i64>> = Vec::new();
    let possible = (0..is_possible.len()).rev().filter(|&row| is_possible[row]);
    for row in possible.clone() {
        let is_below = |other: &Vec<i64>| columns.iter().zip(other).all(|(it, &b)| it[row] <= b);
        if !kept.iter().any(is_below) {
            kept.retain(|other| columns.iter().zip(other).any(|(it, &b)| it[row] < b));
            kept.push(columns.iter().map(|column| column[row]).collect());
        }
        if kept.len() > MAX_CANDIDATES {
            let most = |column: &Vec<i64>| possible.clone().map(|row| column[row]).max();
            return vec![columns.iter().filter_map(most).collect()];
        }
    }
    kept
}
