//! How each value differs between the items of a group.
//!
//! Only items that reach a definition together are compared: a loop's counter is uniform inside a
//! loop that items leave at different times, and the loop's results are not.

use super::{
    Access, AccessKind, Block, CollectiveKind, Kernel, Loop, Op, Space, Stmt, Type, Value,
};

/// A set of axes, one bit each, with x lowest.
pub type Axes = u8;
pub const ALL_AXES: Axes = 0b111;

/// How a value changes from one item to the next along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// By this much, wrapping. Zero means uniform.
    Exact(i64),
    /// By this much, except where it wraps or is clamped: worth a test at run time.
    Likely(i64),
    Unknown,
}

/// The most neighbours that one access serves.
const ROW: u32 = 16;
const UNIFORM: Step = Step::Exact(0);

impl Step {
    fn map(self, other: Self, combine: impl Fn(i64, i64) -> Option<i64>) -> Self {
        match (self, other) {
            (Self::Exact(a), Self::Exact(b)) => combine(a, b).map_or(Self::Unknown, Self::Exact),
            (Self::Exact(a) | Self::Likely(a), Self::Exact(b) | Self::Likely(b)) => {
                combine(a, b).map_or(Self::Unknown, Self::Likely)
            }
            _ => Self::Unknown,
        }
    }

    fn join(self, other: Self) -> Self {
        self.map(other, |a, b| (a == b).then_some(a))
    }

    /// The step of a value that is usually one of two, of which at most one moves.
    fn either(self, other: Self) -> Self {
        let moving =
            |a: i64, b: i64| (a == b || a == 0 || b == 0).then_some(if a == 0 { b } else { a });
        match self.map(other, moving) {
            Self::Exact(0) | Self::Likely(0) | Self::Unknown => Self::Unknown,
            Self::Exact(step) | Self::Likely(step) => Self::Likely(step),
        }
    }
}

/// Which items are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Those that one hardware thread runs in step, so that one load can serve them all.
    Thread,
    /// The whole group, whose threads may each see something else in memory that can change.
    Group,
}

/// The result of the analysis.
#[derive(Debug)]
pub struct Variance {
    steps: Vec<[Step; 3]>,
}

impl Variance {
    pub fn of(kernel: &Kernel, scope: Scope) -> Self {
        let mut variance = Self { steps: vec![[UNIFORM; 3]; kernel.values.len()] };
        let mut analysis = Analysis {
            kernel,
            scope,
            row_bits: u64::from(
                kernel.group.map_or(ROW, |group| group[0].min(ROW)).next_power_of_two() - 1,
            ),
            result: &mut variance,
            seen: vec![false; kernel.values.len()],
            changed: true,
        };
        while std::mem::take(&mut analysis.changed) {
            analysis.block(&kernel.body);
        }
        variance
    }

    pub fn step(&self, value: Value, axis: usize) -> Step {
        self.steps[value.index()][axis]
    }

    /// The axes along which the value may differ.
    pub fn axes(&self, value: Value) -> Axes {
        (0..3).filter(|&axis| self.step(value, axis) != UNIFORM).map(|axis| 1 << axis).sum()
    }

    pub fn is_uniform(&self, value: Value) -> bool {
        self.axes(value) == 0
    }

    /// The bytes between the places that neighbours along x usually access, if that is known.
    pub fn stride(&self, access: &Access) -> Option<u64> {
        match self.step(access.index, 0) {
            Step::Exact(step) | Step::Likely(step) => {
                Some(step.unsigned_abs().saturating_mul(access.scale.into()))
            }
            Step::Unknown => None,
        }
    }

    /// Whether they are near enough for wide accesses to serve them.
    pub fn is_dense(&self, access: &Access) -> bool {
        self.stride(access).is_some_and(|bytes| bytes <= u64::from(4 * access.width))
    }

    /// The axes along which items may leave a loop at different times.
    pub fn exit_axes(&self, repeat: &Loop) -> Axes {
        repeat.breaks().fold(0, |axes, exit| axes | self.axes(exit.condition))
    }
}

struct Analysis<'a> {
    kernel: &'a Kernel,
    scope: Scope,
    /// The bits of a local id that differ within one vector.
    row_bits: u64,
    result: &'a mut Variance,
    /// The loop parameters that have a first estimate.
    seen: Vec<bool>,
    changed: bool,
}

impl Analysis<'_> {
    fn block(&mut self, block: &Block) {
        block.stmts.iter().for_each(|stmt| self.stmt(stmt));
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Let(value) => {
                self.result.steps[value.index()] =
                    std::array::from_fn(|axis| self.operation(*value, axis));
            }
            Stmt::Access(access) => {
                let is_shared = access.kind == AccessKind::Load
                    && match self.kernel.region(access.region).space {
                        Space::Private => false,
                        // Only the compiler writes there, and without races.
                        Space::Workspace => true,
                        _ => self.scope == Scope::Thread || self.kernel.is_invariant(access.region),
                    };
                let axes = if is_shared {
                    self.result.axes(access.index) | self.result.axes(access.mask)
                } else {
                    ALL_AXES
                };
                access.results.iter().for_each(|&result| self.merge(result, &[], axes));
            }
            Stmt::If(branch) => {
                stmt.blocks().for_each(|block| self.block(block));
                let axes = self.result.axes(branch.condition);
                for (position, &result) in branch.results.iter().enumerate() {
                    self.merge(
                        result,
                        &[branch.then.yields[position], branch.otherwise.yields[position]],
                        axes,
                    );
                }
            }
            Stmt::Loop(repeat) => self.repeat(repeat),
            Stmt::Collective(collective) => {
                let axes = if collective.kind == CollectiveKind::Reduce { 0 } else { ALL_AXES };
                self.merge(collective.result, &[], axes);
            }
            Stmt::SubGroup(operation) => {
                operation.results.iter().for_each(|&result| self.merge(result, &[], ALL_AXES))
            }
            Stmt::Break(_) | Stmt::Barrier { .. } | Stmt::Fence => {}
        }
    }

    fn repeat(&mut self, repeat: &Loop) {
        for (&param, &start) in repeat.params.iter().zip(&repeat.initial) {
            let is_first = !std::mem::replace(&mut self.seen[param.index()], true);
            self.merge(param, &[start, if is_first { start } else { param }], 0);
        }
        self.block(&repeat.body);
        for (&param, &next) in repeat.params.iter().zip(&repeat.body.yields) {
            let before = self.result.steps[param.index()];
            self.merge(param, &[param, next], 0);
            self.changed |= before != self.result.steps[param.index()];
        }
        let axes = self.result.exit_axes(repeat);
        for (position, &result) in repeat.results.iter().enumerate() {
            let values: Vec<Value> = repeat.breaks().map(|exit| exit.values[position]).collect();
            self.merge(result, &values, axes);
        }
    }

    /// Records that `result` is one of `values`, by a choice that differs along `axes`.
    fn merge(&mut self, result: Value, values: &[Value], axes: Axes) {
        self.result.steps[result.index()] = std::array::from_fn(|axis| {
            let steps = values.iter().map(|&value| self.result.step(value, axis));
            if axes >> axis & 1 == 1 {
                Step::Unknown
            } else {
                steps.reduce(Step::join).unwrap_or(UNIFORM)
            }
        });
    }

    fn operation(&self, value: Value, axis: usize) -> Step {
        let Some((op, operands)) = self.kernel.op(value) else { return UNIFORM };
        let ty = self.kernel.ty(value);
        let step = |operand: Value| self.result.step(operand, axis);
        let wrap = |number: i64| Some(ty.signed(number as u64 & ty.mask()));
        let times =
            |a: Value, factor: i64| step(a).map(UNIFORM, |step, _| wrap(step.wrapping_mul(factor)));
        match (op, operands) {
            (Op::LocalId(along) | Op::GlobalId(along), _) => {
                Step::Exact((usize::from(along) == axis).into())
            }
            (Op::AnyLane, _) => UNIFORM,
            _ if operands.iter().all(|&operand| step(operand) == UNIFORM) => UNIFORM,
            _ if !ty.is_integer() => Step::Unknown,
            (Op::Add, &[a, b]) => step(a).map(step(b), |a, b| wrap(a.wrapping_add(b))),
            (Op::Sub, &[a, b]) => step(a).map(step(b), |a, b| wrap(a.wrapping_sub(b))),
            (Op::Mul, &[a, b]) => {
                self.kernel.signed_constant(b).map_or(Step::Unknown, |b| times(a, b))
            }
            (Op::Shl, &[a, b]) => self
                .kernel
                .constant(b)
                .map_or(Step::Unknown, |b| times(a, 1 << (b & u64::from(ty.bits() - 1)))),
            (Op::Convert, &[a]) if self.kernel.ty(a) == Type::I64 => times(a, 1),
            (Op::Convert | Op::ConvertUnsigned, &[a]) if self.kernel.ty(a) == Type::I32 => {
                step(a).either(UNIFORM)
            }
            (Op::Select, &[condition, a, b])
                if step(condition) == UNIFORM && step(a) == step(b) =>
            {
                step(a)
            }
            (Op::Select, &[_, a, b])
            | (Op::Min | Op::Max | Op::MinUnsigned | Op::MaxUnsigned, &[a, b]) => {
                step(a).either(step(b))
            }
            (Op::Rem | Op::RemUnsigned, &[a, b]) if step(b) == UNIFORM => step(a).either(UNIFORM),
            // A mask or a flip often leaves alone the low bits, in which neighbours differ.
            (Op::And | Op::Or | Op::Xor, &[a, b]) if step(a) == UNIFORM || step(b) == UNIFORM => {
                let spared = if op == Op::And { u64::MAX } else { 0 };
                let spares_row =
                    self.kernel.constant(b).is_none_or(|bits| (bits ^ spared) & self.row_bits == 0);
                if spares_row { step(a).either(step(b)) } else { Step::Unknown }
            }
            _ => Step::Unknown,
        }
    }
}
