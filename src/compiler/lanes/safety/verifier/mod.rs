//! The access verifier: proves, from the final IR alone, that every access stays in its region.
//!
//! It believes no other pass: not their ranges, their trip counts, or the facts and sizes that they
//! record. It starts from how the device will [dispatch](Dispatch) the code, and follows one arbitrary
//! work-item through it. What it can prove only from a launch's words becomes the variant's
//! [precondition](crate::binary::Precondition).
//!
//! | Module | Job |
//! |---|---|
//! | [`polynomial`], [`symbols`] | write each integer as a polynomial, modulo its size |
//! | [`inputs`], [`laws`], [`loops`], [`slots`] | say what is always true of the symbols in those |
//! | [`facts`] | adds what the branches, masks and checks before an access say |
//! | [`search`], [`tables`], [`host`] | bound a polynomial by a constant, or by something that the host computes |
//! | [`conditions`], [`accesses`] | ask the questions |
//!
//! The pass that [removes checks](super::eliminate) asks the same [`Prover`], earlier.

mod accesses;
mod conditions;
mod facts;
mod host;
mod inputs;
mod laws;
mod loops;
mod polynomial;
mod search;
mod slots;
mod symbols;
mod tables;

use rustc_hash::FxHashMap;

pub use self::accesses::{Verdict, verify_accesses};
use self::facts::Context;
pub use self::host::Host;
pub use self::inputs::Dispatch;
use self::inputs::Inputs;
use self::polynomial::Symbol;
use self::slots::Slots;
use self::symbols::{Literal, Symbols};
use self::tables::Tables;
use crate::binary::block;
use crate::compiler::lanes::{Block, If, Kernel, Loop, MadeUp, Op, Range, Stmt, Type, Value};

/// How many symbols a proof may eliminate, in all and one after another.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Effort {
    fuel: u32,
    depth: u32,
}

impl Effort {
    /// Enough for an access that a check protects.
    const GLANCE: Self = Self { fuel: 16, depth: 2 };
    /// All that goes into removing a check.
    const USUAL: Self = Self { fuel: 150, depth: u32::MAX };
    /// What the verifier goes on to, as later passes make proofs longer. A deep search may spend all its
    /// fuel down one hopeless path, so shallow ones come first.
    const FURTHER: [Self; 4] = [
        Self { fuel: 200, depth: 2 },
        Self { fuel: 500, depth: 3 },
        Self { fuel: 2000, depth: 5 },
        Self { fuel: 4000, depth: u32::MAX },
    ];
}

/// Why a [`Prover`] walks a kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// To find checks that cannot fail.
    Elimination,
    Verification,
}

/// What is known at one point of a walk through a kernel.
pub struct Prover<'k> {
    symbols: Symbols<'k>,
    context: Context,
    inputs: Inputs,
    slots: Slots,
    tables: Tables,
    purpose: Purpose,
    /// Whether a proof may leave a condition for the host.
    may_ask_host: bool,
    /// How many times the usual fuel such a proof has.
    host_fuel: u32,
    /// What is left for the present proof.
    effort: Effort,
    /// The integer results of `if`s: the condition, and what each side gives.
    merges: FxHashMap<Value, (Value, [Value; 2])>,
    /// What follows from a condition that is the result of an `if`, or a loop's mask.
    implications: FxHashMap<Literal, Vec<Literal>>,
    host_symbols: FxHashMap<u32, Symbol>,
    /// The wrapped symbols that the present proof is replacing.
    unwrapping: Vec<Symbol>,
}

/// Is shown each run of accesses and checks, with the branches that lead there assumed.
type Visitor<'v, 'k> = &'v mut dyn FnMut(&mut Prover<'k>, &[&'k Stmt]);

impl<'k> Prover<'k> {
    pub fn new(kernel: &'k Kernel, dispatch: &Dispatch<'_>, purpose: Purpose, host: Host) -> Self {
        let mut symbols = Symbols::new(kernel, host);
        // The verifier should then ask for no more memory than elimination did.
        let sizes = kernel.regions.iter().filter(|it| it.param.is_some() && it.size.is_none());
        let sizes = sizes.filter_map(|region| Some((region.slot? + block::SLOT_SIZE) as usize));
        let made_up = |kind: MadeUp| kernel.made_up_launch(dispatch.facts, kind);
        let (examples, further) = match kernel.example.is_empty() {
            true => {
                let usual = [MadeUp::Plain, MadeUp::Falling, MadeUp::Rising].map(made_up);
                (usual.into(), Some(made_up(MadeUp::Long)))
            }
            false => (vec![kernel.example.to_vec()], None),
        };
        symbols.host.set_examples(examples, further, &Vec::from_iter(sizes));
        Self {
            inputs: Inputs::new(&mut symbols, dispatch),
            symbols,
            context: Context::default(),
            slots: Slots::of(kernel),
            tables: Tables::default(),
            purpose,
            may_ask_host: dispatch.may_ask_host,
            host_fuel: if dispatch.is_final { 8 } else { 2 },
            effort: Effort::USUAL,
            merges: FxHashMap::default(),
            implications: FxHashMap::default(),
            host_symbols: FxHashMap::default(),
            unwrapping: Vec::new(),
        }
    }

    pub fn walk(&mut self, visit: Visitor<'_, 'k>) {
        self.block(&self.symbols.kernel.body, visit);
    }

    pub fn into_host(self) -> Host {
        self.symbols.host
    }

    /// Starts a proof. One that may ask the host has more ways to try.
    fn begin(&mut self, effort: Effort) {
        let times = if self.may_ask_host { self.host_fuel } else { 1 };
        self.effort = Effort { fuel: effort.fuel * times, ..effort };
    }

    /// Starts a search for a bound that other proofs will use. The verifier's must be no weaker.
    fn refuel(&mut self) {
        self.effort = Effort::USUAL;
        self.effort.fuel *= if self.purpose == Purpose::Verification { 2 } else { 1 };
    }

    fn block(&mut self, block: &'k Block, visit: Visitor<'_, 'k>) {
        let (outside, mut run) = (self.mark(), Vec::new());
        for stmt in &block.stmts {
            if !matches!(stmt, Stmt::Let(_) | Stmt::Access(_) | Stmt::Check(_)) {
                visit(self, &std::mem::take(&mut run));
            }
            match stmt {
                Stmt::Let(value) => self.define(*value),
                Stmt::Access(access) => self.follow_access(access),
                Stmt::If(branch) => self.branch(branch, visit),
                Stmt::Loop(repeat) => self.repeat(repeat, visit),
                Stmt::Break(exit) => self.assume(&[(exit.condition, false)]),
                _ => stmt.results().iter().for_each(|&result| self.define_unknown(result)),
            }
            run.extend(matches!(stmt, Stmt::Access(_) | Stmt::Check(_)).then_some(stmt));
        }
        visit(self, &run);
        self.forget(outside);
    }

    fn define_unknown(&mut self, value: Value) {
        self.symbols.define_unknown(value, Range::full(self.symbols.kernel.ty(value)));
    }

    fn define(&mut self, value: Value) {
        let (kernel, symbols) = (self.symbols.kernel, &mut self.symbols);
        match kernel.op(value).filter(|_| !kernel.ty(value).is_float()) {
            Some((op, [])) if let Some(input) = self.inputs.get(symbols, op, kernel.ty(value)) => {
                symbols.define(value, &input, Range::full(kernel.ty(value)))
            }
            Some((Op::Opaque(_), &[same])) if self.purpose == Purpose::Elimination => {
                symbols.define(value, &symbols.of(same), symbols.range(same))
            }
            Some((op, operands @ [_, ..])) => symbols.define_operation(value, op, operands),
            _ => self.define_unknown(value),
        }
    }

    fn branch(&mut self, branch: &'k If, visit: Visitor<'_, 'k>) {
        for truth in [true, false] {
            self.assuming(&[(branch.condition, truth)], |this| {
                this.block(branch.side(truth), visit)
            });
        }
        for (position, &result) in branch.results.iter().enumerate() {
            let sides = [branch.then.yields[position], branch.otherwise.yields[position]];
            let ranges = sides.map(|side| self.symbols.range(side));
            self.symbols.define_unknown(result, ranges[0].union(ranges[1]));
            self.merges.insert(result, (branch.condition, sides));
            // `a && b`, where `b` needed a branch: one side is a constant.
            for (own, other, truth) in [(sides[0], ranges[1], true), (sides[1], ranges[0], false)] {
                if let (Type::Bool, Some(constant)) =
                    (self.symbols.kernel.ty(result), other.single())
                {
                    let follows = vec![(branch.condition, truth), (own, constant == 0)];
                    self.implications.insert((result, constant == 0), follows);
                }
            }
        }
    }

    fn repeat(&mut self, repeat: &'k Loop, visit: Visitor<'_, 'k>) {
        let outside = self.mark();
        self.enter_loop(repeat);
        self.block(&repeat.body, visit);
        self.forget(outside);
        for (position, &result) in repeat.results.iter().enumerate() {
            let values = || repeat.breaks().map(|exit| exit.values[position]);
            let ty = self.symbols.kernel.ty(result);
            let ranges = values().map(|value| self.symbols.range(value));
            let range = ranges.reduce(Range::union).unwrap_or(Range::full(ty));
            // The symbols of the body now stand for the values of its last trip.
            match values().next().filter(|&first| ty.is_integer() && values().all(|it| it == first))
            {
                Some(only) => self.symbols.define(result, &self.symbols.of(only), range),
                None => self.symbols.define_unknown(result, range),
            }
        }
    }
}
