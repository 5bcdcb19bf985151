//! What selection must know of a value before it reaches the value's uses: whether it is a scalar,
//! how often it is used, and whether a condition can wait for its use.

use crate::binary::genx::isa::{Flow, Generation};
use crate::compiler::backend::genx::lower::Lowered;
use crate::compiler::lanes::{
    AccessKind, Block, CollectiveKind, Compare, Def, If, Kernel, Loop, Op, Range, Rules, Space,
    Stmt, Type, Value, propagate,
};

/// How many statements a condition may be put off, which keeps its operands alive.
const MAX_DEFERRAL: usize = 12;

/// The smallest unit within which a value may differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spread {
    /// Every thread of the launch sees the same.
    Launch,
    /// The lanes of one thread see the same, so it lives in a scalar register.
    Thread,
    Lane,
}

/// How a group's items fall into threads.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub width: u32,
    pub group: Option<[u32; 3]>,
}

impl Geometry {
    pub fn items(self) -> Option<u32> {
        self.group.map(|group| group.iter().product())
    }

    /// Whether every thread has an item in every lane.
    pub fn fills_threads(self) -> bool {
        self.items().is_some_and(|items| items.is_multiple_of(self.width))
    }

    /// Whether the lanes of a thread share their local id along `axis`.
    pub fn shares(self, axis: u8) -> bool {
        self.group.is_some_and(|group| {
            group[..axis.into()].iter().product::<u32>().is_multiple_of(self.width)
        })
    }

    /// How a local id changes from one lane to the next, and from the first 16 lanes of a SIMD32
    /// thread (a half) to the second, if those strides are the same everywhere.
    pub fn strides(self, axis: u8) -> Option<(i32, i32)> {
        let [x, y, _] = self.group?;
        let has_row_per_half = (self.width, x) == (32, 16) && y.is_multiple_of(2);
        match axis {
            0 if x.is_multiple_of(self.width) => Some((1, if self.width == 32 { 16 } else { 0 })),
            0 if has_row_per_half => Some((1, 0)),
            1 if has_row_per_half => Some((0, 1)),
            _ => None,
        }
    }
}

pub struct Analysis<'a> {
    kernel: &'a Kernel,
    ranges: &'a [Range],
    generation: Generation,
    geometry: Geometry,
    spreads: Vec<Spread>,
    uses: Vec<u32>,
    deferred: Vec<bool>,
    /// Whether each value is defined within a loop.
    in_loop: Vec<bool>,
}

impl Rules for Analysis<'_> {
    type Variation = Spread;
    const UNIFORM: Spread = Spread::Launch;

    fn table(&mut self) -> &mut [Spread] {
        &mut self.spreads
    }

    fn variation(&self, stmt: &Stmt) -> Spread {
        match stmt {
            Stmt::If(branch) => self.choice(self.branch_spread(branch)),
            Stmt::Loop(repeat) => self.choice(self.exit_spread(repeat)),
            Stmt::Collective(collective) if collective.kind == CollectiveKind::Reduce => {
                Spread::Thread
            }
            Stmt::Let(value)
                if let Some((Op::Cmp(test), &[a, b])) = self.kernel.op(*value)
                    && self.splits_between_threads(test, a, b) =>
            {
                Spread::Thread
            }
            _ => {
                let operands = stmt.operands(self.kernel).into_iter();
                operands.map(|it| self.spread(it)).fold(self.own_spread(stmt), Spread::max)
            }
        }
    }

    fn merge([a, b]: [Spread; 2], choice: Spread) -> Spread {
        a.max(b).max(choice)
    }
}

impl<'a> Analysis<'a> {
    pub fn of(lowered: &'a Lowered, generation: Generation, geometry: Geometry) -> Self {
        let Lowered { kernel, ranges } = lowered;
        let count = kernel.values.len();
        let (spreads, uses) = (vec![Spread::Launch; count], vec![0; count]);
        let mut analysis = Self {
            kernel,
            ranges,
            generation,
            geometry,
            spreads,
            uses,
            deferred: vec![false; count],
            in_loop: vec![false; count],
        };
        for stmt in &kernel.body.stmts {
            stmt.for_each_use(kernel, &mut |value| analysis.uses[value.index()] += 1);
        }
        // An `if` that gives a `Bool` reads its condition again, to choose between two masks.
        kernel.body.walk(&mut |stmt| {
            if let Stmt::If(branch) = stmt
                && branch.results.iter().any(|&result| kernel.ty(result) == Type::Bool)
            {
                analysis.uses[branch.condition.index()] += 1;
            }
        });
        // Selection looks through a `Not`, so its uses are its operand's.
        for (index, info) in kernel.values.iter().enumerate() {
            if let (Type::Bool, Def::Op(Op::Not, operands), uses @ 2..) =
                (info.ty, &info.def, analysis.uses[index])
            {
                analysis.uses[operands[0].index()] += uses;
            }
        }
        kernel.body.walk(&mut |stmt| {
            let Stmt::Loop(repeat) = stmt else { return };
            let mut mark = |value: &Value| analysis.in_loop[value.index()] = true;
            repeat.params.iter().for_each(&mut mark);
            repeat.body.walk(&mut |inner| inner.results().iter().for_each(&mut mark));
        });
        propagate(kernel, &mut analysis);
        analysis.defer(&kernel.body, &mut vec![None; count]);
        analysis
    }

    pub fn spread(&self, value: Value) -> Spread {
        self.spreads[value.index()]
    }

    pub fn is_scalar(&self, value: Value) -> bool {
        self.spread(value) < Spread::Lane
    }

    pub fn is_used(&self, value: Value) -> bool {
        self.uses[value.index()] > 0
    }

    pub fn has_one_use(&self, value: Value) -> bool {
        self.uses[value.index()] == 1
    }

    /// Whether a condition is computed at its one use, straight into a flag.
    pub fn is_deferred(&self, value: Value) -> bool {
        self.deferred[value.index()]
    }

    /// Whether a comparison such as `id < 64` is decided by a thread's first lane.
    pub fn splits_between_threads(&self, test: Compare, a: Value, b: Value) -> bool {
        match test {
            Compare::Lt | Compare::Below => self.counts_lanes(a) && self.is_whole_threads(b),
            Compare::Le | Compare::BelowEq => self.is_whole_threads(a) && self.counts_lanes(b),
            Compare::Eq | Compare::Ne => false,
        }
    }

    fn is_whole_threads(&self, value: Value) -> bool {
        self.is_scalar(value) && self.ranges[value.index()].zeros >= self.geometry.width.ilog2()
    }

    /// Whether a value is the lane's number plus a multiple of the width.
    fn counts_lanes(&self, value: Value) -> bool {
        let is_id = |value| {
            matches!(self.kernel.op(value), Some((Op::LocalId(0), _))) && self.geometry.shares(1)
        };
        match self.kernel.op(value) {
            Some((Op::Add, &[a, b])) => {
                (is_id(a) && self.is_whole_threads(b)) || (is_id(b) && self.is_whole_threads(a))
            }
            _ => is_id(value),
        }
    }

    /// Gen12 fuses threads in pairs, so a thread may have to follow its partner with no lanes on.
    pub fn flow(&self, condition: Spread) -> Flow {
        match (condition, self.generation) {
            (Spread::Launch, _) | (Spread::Thread, Generation::Gen9) => Flow::Uniform,
            _ => Flow::Divergent,
        }
    }

    pub fn branch_spread(&self, branch: &If) -> Spread {
        self.skip_spread(branch.condition, branch.then.stmts.iter().chain(&branch.otherwise.stmts))
    }

    pub fn exit_spread(&self, repeat: &Loop) -> Spread {
        let stmts = &repeat.body.stmts;
        let of_exit = |(position, stmt): (usize, &Stmt)| match stmt {
            Stmt::Break(exit) => Some(self.skip_spread(exit.condition, &stmts[position + 1..])),
            _ => None,
        };
        stmts.iter().enumerate().filter_map(of_exit).max().unwrap_or(Spread::Launch)
    }

    /// The spread of a decision to skip some statements.
    ///
    /// A Gen12 thread that follows its partner with no lanes on starts to run unmasked instructions
    /// again after a nested branch. In a loop the two may then be in different trips, so even a
    /// condition that the whole launch shares may differ between them.
    fn skip_spread<'s>(
        &self,
        condition: Value,
        skipped: impl IntoIterator<Item = &'s Stmt>,
    ) -> Spread {
        let is_branch = |stmt: &Stmt| matches!(stmt, Stmt::If(_) | Stmt::Loop(_) | Stmt::Break(_));
        let may_leak = self.in_loop[condition.index()] && skipped.into_iter().any(is_branch);
        self.spread(condition).max(if may_leak { Spread::Thread } else { Spread::Launch })
    }

    /// Only masked writes can choose between values in divergent flow.
    fn choice(&self, condition: Spread) -> Spread {
        if self.flow(condition) == Flow::Divergent { Spread::Lane } else { condition }
    }

    /// The spread of a statement's results if its operands have none.
    fn own_spread(&self, stmt: &Stmt) -> Spread {
        match stmt {
            Stmt::Let(value) => match self.kernel.op(*value) {
                Some((Op::LocalId(axis), _)) if !self.geometry.shares(axis) => Spread::Lane,
                Some((Op::LocalId(_) | Op::GroupId(_), _)) => Spread::Thread,
                // Gen9's three-source encoding cannot read a scalar double.
                Some((Op::Fma, _)) if self.kernel.ty(*value) == Type::F64 => Spread::Lane,
                _ => Spread::Launch,
            },
            Stmt::Access(access) if access.kind == AccessKind::Load => {
                match self.kernel.region(access.region).space {
                    Space::Private => Spread::Lane,
                    _ if self.kernel.is_invariant(access.region) && !access.volatile => {
                        Spread::Launch
                    }
                    _ => Spread::Thread,
                }
            }
            _ => Spread::Lane,
        }
    }

    /// Finds the conditions that can be computed at their use. `starts` holds, for each condition of
    /// the current block, the position of the first statement that putting it off would move.
    fn defer(&mut self, block: &Block, starts: &mut [Option<usize>]) {
        for (position, stmt) in block.stmts.iter().enumerate() {
            let mut start = position;
            for operand in stmt.operands(self.kernel) {
                if let Some(earlier) = starts[operand.index()]
                    && self.has_one_use(operand)
                    && position - earlier <= MAX_DEFERRAL
                {
                    self.deferred[operand.index()] = true;
                    start = start.min(earlier);
                }
            }
            if let Stmt::Let(value) = stmt
                && self.kernel.ty(*value) == Type::Bool
            {
                starts[value.index()] = Some(start);
            }
        }
        block.stmts.iter().flat_map(Stmt::results).for_each(|value| starts[value.index()] = None);
        block.stmts.iter().flat_map(Stmt::blocks).for_each(|inner| self.defer(inner, starts));
    }
}
