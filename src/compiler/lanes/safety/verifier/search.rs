//! Finds an upper bound on a polynomial by eliminating its symbols, the greatest first.
//!
//! To eliminate `k` from `n * k + j`, given `k - m + 1 <= 0` and that `n` is not negative, subtract `n`
//! times that fact. What is left, `n * m - n + j`, is no smaller. When only launch words are left, the
//! host can compute the bound. Every way is tried until one gives a constant that is small enough.

use std::rc::Rc;

use super::facts::fits;
use super::host::{Bound, Proof};
use super::polynomial::{Polynomial, Symbol, at_most};
use super::symbols::{Fact, Meaning};
use super::tables::Tabulated;
use super::{Effort, Prover, Purpose};
use crate::binary::precondition::{Operator, Term};
use crate::compiler::lanes::{Op, Range, Type, Value};

/// A range that reaches this far says too little to be worth the host's time.
pub const VAST: i128 = 1 << 29;
/// With no example to try it on, a range is taken to be meant to bound an index only if it is narrower than a
/// byte's, or comes from a mask.
const NARROW: i128 = 255;
/// What is kept for finishing a proof, once it has a bound that the host can compute.
const RESERVED_FUEL: u32 = 75;
/// How far back the symbols that another is computed from are looked for.
const ROOT_DEPTH: u32 = 4;
/// The most low bits, known to be zero in a symbol, that are cleared in its bound.
const ROUNDED_BITS: u32 = 8;
/// For a search that should not stop at any bound.
pub const TIGHTEST: i128 = i128::MIN;

/// The bound so far on one polynomial.
struct Search<'g> {
    goal: &'g Polynomial,
    /// The goal's greatest symbol, and what it is multiplied by.
    symbol: Symbol,
    factor: Polynomial,
    best: Bound,
    /// The search ends at a constant up to this.
    enough: i128,
}

/// Whether a claim is about the range of a type.
fn is_vast(claim: &Polynomial) -> bool {
    claim.constant().abs() >= VAST
}

impl Prover<'_> {
    /// How far a polynomial is proved not to be above zero.
    pub fn prove(&mut self, claim: &Polynomial) -> Proof {
        let claim = &claim.normalised();
        let known = self.context.lemmas.get(claim);
        if let Some(&proof) = known.filter(|&&it| it == Proof::Always || self.may_ask_host) {
            return proof;
        }
        let proof = self.upper(claim, 0).proof();
        if proof != Proof::Failed && self.context.lemmas.insert(claim.clone(), proof).is_none() {
            self.context.lemma_order.push(claim.clone());
        }
        proof
    }

    pub fn prove_all(&mut self, claims: &[Polynomial]) -> Proof {
        let mut all = Proof::Always;
        for claim in claims {
            let proof = if all == Proof::Failed { break } else { self.prove(claim) };
            all = self.symbols.host.both(all, proof);
        }
        all
    }

    pub fn upper(&mut self, goal: &Polynomial, enough: i128) -> Bound {
        if self.context.contradictions > 0 {
            return Bound::UNREACHABLE;
        }
        let interval = self.symbols.interval(goal);
        let best = Bound::constant(interval.map(|(_, hi)| hi));
        let is_hopeless = enough != TIGHTEST && interval.is_some_and(|(lo, _)| lo > enough);
        let Some(symbol) = goal.leading().filter(|_| !best.is_at_most(enough) && !is_hopeless)
        else {
            return best;
        };
        if self.is_left_to_host(symbol) {
            return Bound { at_launch: self.symbols.term(goal), ..best };
        }
        let Effort { fuel: fuel @ 1.., depth: depth @ 1.. } = self.effort else { return best };
        self.effort = Effort { fuel: fuel - 1, depth: depth - 1 };
        let mut search = Search { goal, symbol, factor: goal.split(symbol).0, best, enough };
        let is_careful = self.purpose == Purpose::Elimination && !self.has_example();
        self.by_table(&mut search, is_careful).and_then(|()| {
            match self.may_ask_host && is_careful && self.is_vague(goal, symbol) {
                true => self.without_host(|this| this.eliminate(&mut search)),
                false => self.eliminate(&mut search),
            }
        });
        self.effort.depth = depth;
        search.best
    }

    fn has_example(&self) -> bool {
        !self.symbols.kernel.example.is_empty()
    }

    /// Whether the bounds of a symbol are so loose that a launch within its buffers might well fail them.
    fn is_vague(&self, goal: &Polynomial, symbol: Symbol) -> bool {
        let Meaning::Value(value) = self.symbols.info(symbol).meaning else { return false };
        let kernel = self.symbols.kernel;
        match kernel.op(value).map(|it| it.0) {
            _ if kernel.sign_extended(value).is_some() => false,
            // Digits such as `i / n` and `i % n` each run over all their values. But where `i` stands
            // beside one, they are tied in a way that bounds cannot follow.
            Some(Op::Div | Op::DivUnsigned | Op::Shr | Op::ShrUnsigned | Op::Rem) => {
                let own = self.roots(symbol, ROOT_DEPTH);
                let is_whole =
                    |&it: &Symbol| !matches!(self.symbols.info(it).meaning, Meaning::Value(_));
                let mut beside =
                    goal.symbols().filter(is_whole).flat_map(|it| self.roots(it, ROOT_DEPTH));
                let is_loaded = |it: &Symbol| self.symbols.info(*it).meaning != Meaning::Other;
                own.iter().any(is_loaded) || beside.any(|root| own.contains(&root))
            }
            op => matches!(op, Some(Op::Or | Op::Xor)),
        }
    }

    /// The ids, trips and results that a symbol is computed from.
    fn roots(&self, symbol: Symbol, depth: u32) -> Vec<Symbol> {
        let (symbols, kernel) = (&self.symbols, self.symbols.kernel);
        let parts = match &symbols.info(symbol).meaning {
            _ if symbol.is_known_to_host() => Vec::new(),
            Meaning::Wrapped(inner, ..) if depth > 0 => vec![inner.clone()],
            &Meaning::Value(value)
                if depth > 0
                    && let Some((_, operands)) = kernel.op(value) =>
            {
                let integers = operands.iter().filter(|&&it| kernel.ty(it).is_integer());
                integers.map(|&it| symbols.of(it)).collect()
            }
            _ => return vec![symbol],
        };
        parts
            .iter()
            .flat_map(Polynomial::symbols)
            .flat_map(|it| self.roots(it, depth - 1))
            .collect()
    }

    fn is_left_to_host(&self, symbol: Symbol) -> bool {
        symbol.is_known_to_host() && self.may_ask_host
    }

    pub fn without_host<T>(&mut self, query: impl FnOnce(&mut Self) -> T) -> T {
        let allowed = std::mem::replace(&mut self.may_ask_host, false);
        let answer = query(self);
        self.may_ask_host = allowed;
        answer
    }

    /// A table that leaves something out may be loose, so if the search `is_careful`, the host is not asked.
    fn by_table(&mut self, search: &mut Search<'_>, is_careful: bool) -> Option<()> {
        let Some(Tabulated { candidates, needs, is_complete }) = self.tabulate(search.goal) else {
            return Some(());
        };
        let mut offer = |this: &mut Self| {
            let bounds: Vec<_> =
                candidates.iter().map(|it| this.upper(it, search.enough)).collect();
            let bound = bounds.into_iter().reduce(|a, b| this.symbols.host.looser(a, b));
            this.offer(search, bound.unwrap_or(Bound::UNREACHABLE), &needs)
        };
        if is_careful && !is_complete { self.without_host(offer) } else { offer(self) }?;
        (!is_complete || search.best.at_launch.is_none()).then_some(())
    }

    fn eliminate(&mut self, search: &mut Search<'_>) -> Option<()> {
        let symbol = search.symbol;
        let mut facts: Vec<_> = self.context.facts_of.get(symbol).cloned().collect();
        let mut own: Vec<_> =
            facts.extract_if(.., |it| it.claim.leading() == Some(symbol)).collect();
        own.retain(|fact| self.applies(search, fact));
        let is_tested = !own.is_empty();
        let laws = self.laws(symbol);
        own.extend(laws.iter().filter(|law| self.applies(search, law)).cloned());
        own.sort_by_key(|fact| is_vast(&fact.claim));
        while let Some(first) = own.first().cloned() {
            if search.best.at_launch.is_some() && is_vast(&first.claim) {
                break;
            }
            let device_part = first.claim.device_part();
            let is_alike = |it: &mut Rc<Fact>| match self.may_ask_host {
                true => it.claim.device_part() == device_part,
                false => Rc::ptr_eq(it, &first),
            };
            let alike: Vec<_> = own.extract_if(.., is_alike).collect();
            self.by_tightest(search, &alike)?;
        }
        self.by_unwrapping(search)?;
        self.by_cases(search)?;
        let info = self.symbols.info(symbol);
        self.by_range(search, (info.lo, info.hi))?;
        // The rest would mostly just lengthen a precondition. But the latest may be the symbol's only test.
        if search.best.at_launch.is_some() {
            let latest = facts.iter().find(|fact| !is_tested && self.applies(search, fact));
            return self.by_fact(search, latest?);
        }
        facts.iter().try_for_each(|fact| self.by_fact(search, fact))?;
        let range = self.range_from_operands(symbol)?;
        self.by_range(search, range.wide())
    }

    /// Uses facts that differ only in what the host knows as one, such as `x < n` and `x < grid size`.
    fn by_tightest(&mut self, search: &mut Search<'_>, alike: &[Rc<Fact>]) -> Option<()> {
        let (device_part, mut limit) = (alike[0].claim.device_part(), Bound::default());
        let unit = 1 << self.symbols.zeros(&device_part.normalised()).min(ROUNDED_BITS);
        let common = device_part.common_factor() * unit;
        if alike.len() == 1 && (common == 1 || !self.may_ask_host) {
            return self.by_fact(search, &alike[0]);
        }
        for fact in alike {
            if limit.is_known() && is_vast(&fact.claim) {
                break;
            }
            let own = self.upper(&(&device_part - &fact.claim), TIGHTEST);
            fact.is_in_use.set(true);
            let (own, proof) =
                (Bound { at_launch: own.term(), ..own }, self.prove_all(&fact.needs));
            fact.is_in_use.set(false);
            let own = self.symbols.host.provided(own, proof);
            limit = self.symbols.host.tighter(limit, own);
        }
        alike.iter().for_each(|fact| fact.is_in_use.set(true));
        // Dividing rounds down: `4 * i < n` says more than that `4 * i` is at most `n - 1`.
        let goes_on =
            self.symbols.host.divided(limit, common).at_launch.map_or(Some(()), |limit| {
                let claim = &device_part.normalised() - &(&self.host_symbol(limit) * unit);
                self.by_fact(search, &Fact::new(claim, []))
            });
        alike.iter().for_each(|fact| fact.is_in_use.set(false));
        goes_on
    }

    fn applies(&self, search: &Search<'_>, fact: &Fact) -> bool {
        fact.claim.sign_of(search.symbol) == search.goal.sign_of(search.symbol)
            && !fact.is_in_use.get()
            && fact.guards.iter().all(|&guard| self.truth(guard) == Some(true))
    }

    /// Takes a bound that holds if `needs` do. Like those that call it, it gives `None` to end the search.
    fn offer(&mut self, search: &mut Search<'_>, bound: Bound, needs: &[Polynomial]) -> Option<()> {
        let is_better = bound.constant.is_some_and(|new| !search.best.is_at_most(new));
        let is_wanted = search.enough == TIGHTEST || bound.is_at_most(search.enough);
        if bound.at_launch.is_some() || is_better && (is_wanted || needs.is_empty()) {
            let proof = self.prove_all(needs);
            let bound = self.symbols.host.provided(bound, proof);
            search.best = self.symbols.host.tighter(search.best, bound);
        }
        // Which bound is best at launch cannot be known, so the host is given all that there is fuel for.
        // But any will do to show that nothing wraps.
        let will_do = search.best.at_launch.is_some()
            && (self.effort.fuel < RESERVED_FUEL || is_vast(search.goal));
        (!search.best.is_at_most(search.enough) && !will_do).then_some(())
    }

    fn by_fact(&mut self, search: &mut Search<'_>, fact: &Fact) -> Option<()> {
        if !self.applies(search, fact) {
            return Some(());
        }
        let (factor, rest) = fact.claim.split(search.symbol);
        if factor.has(search.symbol) {
            return Some(());
        }
        fact.is_in_use.set(true);
        let mut goes_on = Some(());
        let ratio = search.factor.ratio(&factor);
        let cancels =
            ratio.is_some() && !rest.is_known_to_host() && !self.is_quotient(search.symbol);
        // Dividing first rounds down, which is tighter unless other symbols would have cancelled.
        let divides = factor.as_constant().is_none_or(|factor| factor.abs() > 1) && !cancels;
        let host_divides = divides && rest.is_known_to_host() && self.may_ask_host;
        let is_apart = divides
            && self.is_quotient(search.symbol)
            && !rest.symbols().any(|it| !it.is_known_to_host() && search.goal.has(it));
        if is_apart {
            goes_on = self.by_quotient(search, fact, &factor, &rest);
        }
        let is_open = goes_on.is_some() && !(is_apart && search.best.at_launch.is_some());
        if let Some((multiplier, scale)) = ratio.filter(|_| is_open && !host_divides) {
            let smaller = &(search.goal * scale) - &(&multiplier * &fact.claim);
            let enough = search.enough.saturating_mul(scale).saturating_add(scale - 1);
            let enough = if search.enough == TIGHTEST { TIGHTEST } else { enough };
            let bound = self.upper(&smaller, enough);
            let bound = self.symbols.host.divided(bound, scale);
            goes_on = self.offer(search, bound, &[&fact.needs[..], &[-&multiplier]].concat());
        }
        if divides && !is_apart && goes_on.is_some() {
            goes_on = self.by_quotient(search, fact, &factor, &rest);
        }
        fact.is_in_use.set(false);
        goes_on
    }

    fn is_quotient(&self, symbol: Symbol) -> bool {
        matches!(self.symbols.info(symbol).meaning, Meaning::Value(value) if self.symbols.kernel.op(value).is_some())
    }

    /// From `factor * symbol + rest <= 0`, bounds the symbol by a quotient that is rounded down.
    fn by_quotient(
        &mut self,
        search: &mut Search<'_>,
        fact: &Fact,
        factor: &Polynomial,
        rest: &Polynomial,
    ) -> Option<()> {
        let sign = factor.leading_coefficient().signum();
        let divisor = factor * sign;
        if !divisor.is_known_to_host() {
            return Some(());
        }
        let dividend = self.upper(&-rest, TIGHTEST);
        let quotient = match divisor.as_constant() {
            Some(divisor) => self.symbols.host.divided(dividend, divisor),
            None => {
                let terms =
                    dividend.term().zip(self.symbols.term(&divisor)).filter(|_| self.may_ask_host);
                let at_launch = terms.map(|(a, b)| self.symbols.host.apply(Operator::Divide, a, b));
                Bound { constant: None, at_launch }
            }
        };
        let limit = match (quotient.at_launch, quotient.constant) {
            (Some(term), _) => self.host_symbol(term),
            (_, Some(constant)) => constant.into(),
            _ => return Some(()),
        };
        let claim = &(&Polynomial::from(search.symbol) * sign) - &limit;
        self.by_fact(search, &Fact::new(claim, fact.needs.clone()))
    }

    /// Something that the host computes, and of which nothing else is known.
    pub fn host_symbol(&mut self, Term(node, constant): Term) -> Polynomial {
        if node == 0 {
            return i128::from(constant).into();
        }
        let symbol = *self.host_symbols.entry(node).or_insert_with(|| {
            self.symbols.fresh(Meaning::Other, Range::full(Type::I64).wide(), Some(Term(node, 0)))
        });
        &Polynomial::from(symbol) + i128::from(constant)
    }

    fn by_range(&mut self, search: &mut Search<'_>, (lo, hi): (i128, i128)) -> Option<()> {
        let own = Polynomial::from(search.symbol);
        let (claim, end) = match search.factor.leading_coefficient() > 0 {
            true => (&own + -hi, hi),
            false => (at_most(&lo.into(), 0, &own), lo),
        };
        let fact = Fact::new(claim, []);
        let is_meant = match self.symbols.info(search.symbol).meaning {
            Meaning::Value(value) => {
                matches!(self.symbols.kernel.op(value), Some((Op::And | Op::RemUnsigned, _)))
                    && hi < 1 << 16
            }
            Meaning::Other => hi <= Range::MAX_GROUP_SIDE.into() || end == 0,
            _ => false,
        };
        let limit = if is_meant || self.has_example() && search.best.at_launch.is_none() {
            VAST
        } else {
            NARROW
        };
        if end.abs() < limit {
            return self.by_fact(search, &fact);
        }
        // This could give only a useless bound at launch, which would end the search for a better one.
        if search.best.at_launch.is_some() {
            return Some(());
        }
        self.without_host(|this| this.by_fact(search, &fact))
    }

    /// The range of an operation's result, from what holds here of its operands.
    fn range_from_operands(&mut self, symbol: Symbol) -> Option<Range> {
        let (kernel, info) = (self.symbols.kernel, self.symbols.info(symbol));
        let Meaning::Value(value) = info.meaning else { return None };
        let (op, operands) = kernel.op(value)?;
        let from = Some(kernel.ty(*operands.first()?)).filter(|from| from.is_integer())?;
        let ranges: Vec<Range> = operands.iter().map(|&it| self.range_here(it)).collect();
        let range = Range::of(op, kernel.ty(value), from, &ranges);
        Some(range.intersect(self.symbols.range(value)))
            .filter(|&it| it != self.symbols.range(value))
    }

    fn range_here(&mut self, value: Value) -> Range {
        let (read, known) = (self.symbols.read(value), self.symbols.range(value));
        let mut end = |goal: &Polynomial, most: i128| {
            let bound = self.without_host(|this| this.upper(goal, TIGHTEST));
            bound.constant.map_or(most, |end| end.clamp(i64::MIN as i128 + 1, most))
        };
        let (lo, hi) = (-end(&-&read, -known.wide().0), end(&read, known.wide().1));
        known.intersect(Range::between(lo as i64, hi as i64))
    }

    fn by_cases(&mut self, search: &mut Search<'_>) -> Option<()> {
        let cases = self.cases(search.symbol, search.factor.leading_coefficient() > 0);
        let mut all: Option<Bound> = None;
        for (literal, value) in cases {
            if literal.is_some_and(|literal| self.truth(literal) == Some(false)) {
                continue;
            }
            let goal = search.goal.substitute(search.symbol, &value);
            let bound = self.assuming(literal.as_slice(), |this| this.upper(&goal, search.enough));
            if !bound.is_known() {
                return Some(());
            }
            all = Some(all.map_or(bound, |all| self.symbols.host.looser(all, bound)));
        }
        self.offer(search, all.unwrap_or_default(), &[])
    }

    /// A wrapped symbol equals any polynomial that is congruent to its own and in its range.
    fn by_unwrapping(&mut self, search: &mut Search<'_>) -> Option<()> {
        let Meaning::Wrapped(polynomial, ty, is_unsigned) =
            self.symbols.info(search.symbol).meaning.clone()
        else {
            return Some(());
        };
        for form in self.congruent(&polynomial, ty) {
            if !form.has(search.symbol)
                && form.leading().is_none_or(|it| !self.unwrapping.contains(&it))
            {
                self.unwrapping.push(search.symbol);
                let bound =
                    self.upper(&search.goal.substitute(search.symbol, &form), search.enough);
                let goes_on = self.offer(search, bound, &fits(&form, ty, is_unsigned));
                self.unwrapping.pop();
                goes_on?;
            }
        }
        Some(())
    }

    /// Polynomials that equal this one modulo the size of `ty`: itself, and itself in terms of each
    /// wrapped symbol that something is assumed of. That is how a test of `v + 1` bounds `2 * v + 5`.
    pub fn congruent(&self, polynomial: &Polynomial, ty: Type) -> Vec<Polynomial> {
        let mut forms = vec![polynomial.clone()];
        let wrapped = |(monomial, c)| self.context.wrapped.get(monomial).map(move |&it| (it, c));
        for (symbol, coefficient) in polynomial.terms().flat_map(wrapped) {
            if let Meaning::Wrapped(inner, inner_type, _) = &self.symbols.info(symbol).meaning
                && !self.is_left_to_host(symbol)
                && inner_type.bits() >= ty.bits()
                && let unit = inner.leading_coefficient()
                && coefficient % unit == 0
            {
                let change = &(&Polynomial::from(symbol) - inner) * (coefficient / unit);
                let form = (polynomial + &change).wrapped(ty);
                if !forms.contains(&form) {
                    forms.push(form);
                }
            }
        }
        forms
    }
}
