//! What a loop's parameters are in each trip.
//!
//! A counter is `start + step * t` modulo its size, where the symbol `t` counts the trips so far. The
//! loop's own tests then bound `t`, which in turn shows that the counter has not wrapped.

use super::Prover;
use super::facts::{Test, fits, leaves, test_of};
use super::host::Proof;
use super::polynomial::{Polynomial, Symbol, at_most};
use super::search::TIGHTEST;
use super::symbols::{Fact, Literal, Meaning, limits};
use crate::compiler::lanes::{Compare, Loop, Op, Range, Stmt, Type, Value};

/// No loop lasts this many trips: at ten a nanosecond, they take fourteen years.
const MAX_TRIPS: i128 = 1 << 62;

/// A comparison that holds whenever a trip is followed by another, where `guards` are known.
struct Continuation {
    test: (Compare, Value, Value),
    guards: Vec<Literal>,
}

/// Whether a polynomial is the same in every trip: all its symbols were made before the loop.
fn is_fixed(polynomial: &Polynomial, trips: Symbol) -> bool {
    !polynomial.is_lost() && polynomial.leading().is_none_or(|symbol| symbol < trips)
}

impl Prover<'_> {
    /// Defines a loop's parameters, and assumes what holds of them as each trip starts.
    pub fn enter_loop(&mut self, repeat: &Loop) {
        let kernel = self.symbols.kernel;
        let trips = self.symbols.fresh(Meaning::Other, (0, MAX_TRIPS), None);
        let counter = |position: usize| {
            let moved = &self.step(repeat, position)? * &Polynomial::from(trips);
            Some(&self.symbols.of(repeat.initial[position]) + &moved)
        };
        let counters: Vec<Option<Polynomial>> = (0..repeat.params.len()).map(counter).collect();
        for (&param, counter) in repeat.params.iter().zip(&counters) {
            match counter {
                Some(counter) => self.symbols.define(param, counter, Range::full(kernel.ty(param))),
                None => self.symbols.define_unknown(param, Range::full(kernel.ty(param))),
            }
        }
        self.define_ahead(repeat);
        let continuations = self.continuations(repeat);
        let laws = continuations.iter().flat_map(|it| self.laws_of_trips(trips, it)).collect();
        self.symbols.info_mut(trips).set_laws(laws);
        for position in 0..repeat.params.len() {
            self.bound_scaled(repeat, position, trips, &continuations);
        }
        // Most proofs about the body then need no search.
        self.refuel();
        let most = self.without_host(|this| this.upper(&trips.into(), TIGHTEST)).constant;
        let runs_once = repeat.breaks().any(|exit| exit.condition == Value::TRUE);
        self.symbols.info_mut(trips).hi =
            if runs_once { 0 } else { most.unwrap_or(MAX_TRIPS).max(0) };
        for (&param, counter) in repeat.params.iter().zip(&counters) {
            counter
                .iter()
                .for_each(|it| self.symbols.define(param, it, Range::full(kernel.ty(param))));
        }
        for continuation in continuations.iter().filter(|it| it.guards.is_empty()) {
            self.assume_bottom_test(repeat, continuation.test);
        }
    }

    /// A test of the next values, which the first values pass too, holds of the parameters.
    fn assume_bottom_test(&mut self, repeat: &Loop, (test, a, b): (Compare, Value, Value)) {
        let at_top = |value: Value| match repeat.body.yields.iter().position(|&next| next == value)
        {
            Some(position) => Some((repeat.params[position], repeat.initial[position])),
            None => (!repeat.defines(value)).then_some((value, value)),
        };
        let Some(((a, first_a), (b, first_b))) = at_top(a).zip(at_top(b)) else { return };
        self.refuel();
        if self.without_host(|this| this.prove_comparison(test, first_a, first_b)) == Proof::Always
        {
            self.assume_comparison(test, a, b);
        }
    }

    /// What a parameter grows by in each trip, if that never changes. The loop has not been entered,
    /// so just the values from outside it are defined.
    fn step(&self, repeat: &Loop, position: usize) -> Option<Polynomial> {
        let (param, kernel) = (repeat.params[position], self.symbols.kernel);
        let next = Some(repeat.body.yields[position]).filter(|_| kernel.ty(param).is_integer())?;
        let sum = kernel.affine(next, |value, _| {
            !self.symbols.is_defined(value) && kernel.ty(value) == kernel.ty(param)
        });
        let mut step = Polynomial::from(i128::from(sum.constant));
        for &(value, factor) in sum.terms.iter().filter(|&&term| term != (param, 1)) {
            let term = self.symbols.is_defined(value).then(|| self.symbols.of(value))?;
            step = &step + &(&term * i128::from(factor));
        }
        sum.terms.contains(&(param, 1)).then_some(step)
    }

    /// The tests that end a loop are needed before its body is visited.
    fn define_ahead(&mut self, repeat: &Loop) {
        for stmt in &repeat.body.stmts {
            if let Stmt::Let(value) = stmt
                && stmt.operands(self.symbols.kernel).iter().all(|&it| self.symbols.is_defined(it))
            {
                self.define(*value);
            }
        }
    }

    fn continuations(&mut self, repeat: &Loop) -> Vec<Continuation> {
        let kernel = self.symbols.kernel;
        let mut pending: Vec<(Literal, Vec<Literal>)> =
            repeat.breaks().map(|exit| ((exit.condition, false), Vec::new())).collect();
        // A mask that only ever loses lanes: where it is still set, its tests held in every trip.
        for ((&mask, &start), &next) in
            repeat.params.iter().zip(&repeat.initial).zip(&repeat.body.yields)
        {
            if kernel.ty(mask) == Type::Bool
                && leaves(kernel, (next, true), false).contains(&(mask, true))
            {
                self.implications.insert((mask, true), vec![(start, true)]);
                pending.push(((next, true), vec![(mask, true)]));
            }
        }
        let mut found = Vec::new();
        while let Some((whole, guards)) = pending.pop() {
            for literal in leaves(kernel, whole, false) {
                let (changing, fixed): (Vec<Literal>, Vec<Literal>) =
                    leaves(kernel, literal, true).into_iter().partition(|it| repeat.defines(it.0));
                match test_of(kernel, literal) {
                    (Test::Compared(test, a, b), truth) => {
                        let test = if truth { (test, a, b) } else { test.negated(a, b) };
                        found.push(Continuation { test, guards: guards.clone() });
                    }
                    (Test::Other(value), false)
                        if let Some((Op::AnyLane, &[own])) = kernel.op(value) =>
                    {
                        pending.push(((own, false), guards.clone()));
                    }
                    // If all the other choices are false throughout, the last holds in every trip.
                    _ if let (&[only], [_, ..]) = (&changing[..], &fixed[..]) => {
                        let opposites = fixed.iter().map(|&(value, truth)| (value, !truth));
                        pending.push((only, guards.iter().copied().chain(opposites).collect()));
                    }
                    _ => {}
                }
            }
        }
        found
    }

    /// By induction: a counter that starts in range and goes on only while it is short of a limit ends
    /// at most one step past that limit, and so cannot have wrapped if there is room for that step.
    fn laws_of_trips(&mut self, trips: Symbol, continuation: &Continuation) -> Vec<Fact> {
        let (test, a, b) = continuation.test;
        let mut laws = Vec::new();
        if test == Compare::Eq || !self.symbols.is_defined(a) || !self.symbols.is_defined(b) {
            return laws;
        }
        for (counter, limit, sign) in [(a, b, 1), (b, a, -1)] {
            // A counter that stays in range is the same once widened.
            let (counter, is_zero_extended) = match self.symbols.kernel.op(counter) {
                Some((op @ (Op::Convert | Op::ConvertUnsigned), &[narrow]))
                    if [counter, narrow].map(|it| self.symbols.kernel.ty(it))
                        == [Type::I64, Type::I32] =>
                {
                    (narrow, op == Op::ConvertUnsigned)
                }
                _ => (counter, false),
            };
            let (ty, moving) = (self.symbols.kernel.ty(counter), self.symbols.of(counter));
            let (step, start) = moving.split(trips);
            let is_fixed = |it: &Polynomial| is_fixed(it, trips);
            if !moving.has(trips)
                || ![&step, &start, &self.symbols.of(limit)].into_iter().all(is_fixed)
            {
                continue;
            }
            // A counter that falls is mirrored, so that one rule serves both.
            let sign = if test == Compare::Ne { step.leading_coefficient().signum() } else { sign };
            let is_unsigned = is_zero_extended || matches!(test, Compare::Below | Compare::BelowEq);
            let (least, most) = limits(ty, false);
            let end = Polynomial::from(
                if sign > 0 {
                    most
                } else if is_unsigned {
                    0
                } else {
                    -least
                }
                .min(1 << 62),
            );
            let limit = self.symbols.read(limit);
            let mut needs = fits(&start, ty, false).to_vec();
            needs.extend([-&start, -&limit].into_iter().filter(|_| is_unsigned));
            let [moving, step, start, limit] = [&moving, &step, &start, &limit].map(|it| it * sign);
            let gap = i128::from(!matches!(test, Compare::Le | Compare::BelowEq));
            let furthest = at_most(&(&limit + &step), -gap, &Polynomial::default());
            needs.extend([-&step, &furthest - &end]);
            let starts_short = &start - &furthest;
            if test != Compare::Ne {
                laws.push(Fact::new(&moving - &end, needs.clone()));
            } else if step.as_constant() != Some(1) {
                continue;
            }
            needs.push(starts_short);
            laws.insert(0, Fact::new(&moving - &furthest, needs));
        }
        laws.iter_mut().for_each(|law| law.guards.clone_from(&continuation.guards));
        laws
    }

    /// A stride that is halved stays between zero and its start. One that is doubled stays above its
    /// start, if a test stops it while there is room to double it again.
    fn bound_scaled(
        &mut self,
        repeat: &Loop,
        position: usize,
        trips: Symbol,
        continuations: &[Continuation],
    ) {
        let (param, next) = (repeat.params[position], repeat.body.yields[position]);
        let kernel = self.symbols.kernel;
        let Some((
            op @ (Op::Shl | Op::Shr | Op::ShrUnsigned | Op::Div | Op::DivUnsigned),
            &[from, by],
        )) = kernel.op(next)
        else {
            return;
        };
        let (Some(by @ 1..31), true) =
            (kernel.signed_constant(by), from == param && kernel.ty(param).is_integer())
        else {
            return;
        };
        let (own, start) = (self.symbols.of(param), self.symbols.read(repeat.initial[position]));
        let Some(symbol) = own.leading() else { return };
        let most = limits(self.symbols.kernel.ty(param), false).1.min(1 << 62);
        let mut laws = Vec::new();
        if op != Op::Shl {
            laws.extend([&own - &start, -&own].map(|claim| Fact::new(claim, [-&start])));
        }
        for Continuation { test: (test, a, b), guards } in
            continuations.iter().filter(|_| op == Op::Shl)
        {
            if [param, next].contains(a)
                && self.symbols.is_defined(*b)
                && is_fixed(&self.symbols.of(*b), trips)
                && !matches!(test, Compare::Eq | Compare::Ne)
            {
                let limit = self.symbols.read(*b);
                let has_room = |it: &Polynomial| &(it * (1 << by)) + -most;
                let mut needs = vec![-&start, -&limit, has_room(&start), has_room(&limit)];
                let gap = i128::from(matches!(test, Compare::Lt | Compare::Below));
                let furthest = &(&limit + -gap) * if *a == param { 1 << by } else { 1 };
                let above = Fact::new(&start - &own, needs.clone());
                needs.push(&start - &furthest);
                let below = Fact::new(&own - &furthest, needs);
                laws.extend([above, below].map(|law| Fact { guards: guards.clone(), ..law }));
            }
        }
        self.symbols.info_mut(symbol).set_laws(laws);
    }
}
