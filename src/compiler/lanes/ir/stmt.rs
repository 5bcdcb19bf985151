//! The statements of the lane IR.

use serde::Deserialize;
use smallvec::SmallVec;

use super::{Compare, Op, RegionId, SubGroup, Type, Value, Values};

/// A line of source: an index into [`Kernel::files`](super::Kernel::files) and a line number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location {
    pub file: u32,
    pub line: u32,
}

/// An associative way to combine two values. `Add`, `Min` and `Max` are also for floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Combine {
    Add,
    Min,
    Max,
    MinUnsigned,
    MaxUnsigned,
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AccessKind {
    /// Reads consecutive elements, one per result.
    Load,
    /// Writes consecutive elements, one per value in `data`.
    Store,
    /// Relaxed, like the next two: combines `data[0]` into memory. The old value is the result, if
    /// there is one. It has 4 or 8 bytes. Gen takes only integers, and elsewhere floats can only be
    /// summed, except in a CPU's workspace.
    Atomic(Combine),
    /// Stores `data[0]`.
    Exchange,
    /// Stores `data[1]` if memory holds `data[0]`.
    CompareExchange,
}

/// What becomes of an access that is out of bounds. Only the first is left once checks are inserted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Intent {
    /// It is a fault.
    Needed,
    /// A load that may never be used: it gives zero. A probe stands where the value is used.
    Speculative,
    /// It is a fault, but in bounds the access is not made, and gives zero.
    Probe,
}

/// A memory access, at byte `index * scale + displacement` of a region. The sum is taken in 64
/// bits, with the index (`I32` or `I64`) read as signed.
///
/// By the time a back end sees one, the verifier has found it in bounds and aligned wherever `mask`
/// is true, and it moves at most four elements, unless the back end has asked for wider loads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub kind: AccessKind,
    pub region: RegionId,
    pub index: Value,
    pub scale: u32,
    pub displacement: i32,
    /// Where this is false, memory is not touched and the results are zero.
    pub mask: Value,
    /// The tokens of the checks that it rests on. No pass can move it above them.
    pub tokens: Values,
    pub intent: Intent,
    /// The bytes in one element: 1, 2, 4 or 8. The first two load zero-extended into `I32` and
    /// store its low bits. The values of one access have one type.
    pub width: u32,
    /// A power of two that is known to divide the address.
    pub align: u32,
    /// Must be performed each time, and see or show what other groups and the host do.
    pub volatile: bool,
    pub data: Values,
    pub results: Values,
    pub location: Location,
}

/// Tests a condition, and gives a token to the accesses that need it to hold.
///
/// On a CPU, a check that fails in any lane ends the call into the kernel, so those accesses need no
/// mask. On a GPU, the condition becomes part of their masks before a back end sees them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    pub holds: Value,
    /// A `Bool` that only accesses use.
    pub token: Value,
    pub failure: Failure,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The launch fails, unless it has already.
    Fault(Box<Fault>),
    /// The launch has stopped, so the CPU's call or the GPU's thread ends.
    Stop,
    /// The accesses are not made, and give zero.
    Skip,
}

/// What is recorded of a failed check.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// An index into [`Kernel::sites`](super::Kernel::sites).
    pub site: u32,
    /// With a suspect's index, these give the byte offset as they do for an [`Access`].
    pub scale: u32,
    pub displacement: i32,
    /// The global id of the thread's first work-item.
    pub item: [Value; 3],
    /// The first that is active and whose condition fails is reported.
    pub suspects: SmallVec<[Suspect; 1]>,
}

/// One of the work-items that a check is made for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Suspect {
    pub active: Value,
    pub holds: Value,
    pub index: Value,
    /// How far its global id is from that of the thread's first item.
    pub offset: [u32; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CollectiveKind {
    Reduce,
    InclusiveScan,
    /// The first item gets the identity of the combination.
    ExclusiveScan,
}

/// Combines one value from each item of the group, in the order of linear local ids. Like a
/// barrier, it is reached by the whole group by the time a back end sees it; unlike one, it need
/// not order the kernel's memory accesses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collective {
    pub kind: CollectiveKind,
    pub combine: Combine,
    pub operand: Value,
    pub result: Value,
    pub location: Location,
}

/// Statements, and the values that they hand to the `if` or loop around them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Block {
    pub stmts: Vec<Stmt>,
    pub yields: Values,
}

/// Runs one of two blocks, whose yields become the results.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct If {
    pub condition: Value,
    pub then: Block,
    pub otherwise: Block,
    pub results: Values,
    /// `then` almost never runs.
    pub cold: bool,
}

/// Repeats its body until a [`Break`]. The parameters start as `initial` and then take the body's
/// yields, all at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loop {
    pub params: Values,
    pub initial: Values,
    pub body: Block,
    pub results: Values,
    pub notes: LoopNotes,
}

/// What is known of a loop besides its code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LoopNotes {
    /// A proven bound on the number of times that the body runs to its end.
    pub max_trips: Option<u64>,
    /// The source asks for unrolling.
    pub unroll: bool,
}

/// If the condition is true, leaves the loop, whose results become `values`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Break {
    pub condition: Value,
    pub values: Values,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stmt {
    /// Computes a value whose definition is a [`Def::Op`](super::Def::Op).
    Let(Value),
    Access(Access),
    Check(Check),
    If(If),
    Loop(Loop),
    Break(Break),
    /// Waits for the whole group, and orders its accesses to local memory, and to global memory
    /// too if `global` is set.
    Barrier {
        global: bool,
        location: Location,
    },
    /// Orders this item's earlier accesses before its later ones, as the whole device sees them.
    Fence,
    Collective(Collective),
    SubGroup(SubGroup),
}

impl Access {
    /// An unmasked access at byte `index * width`, with no data or results yet.
    pub fn new(kind: AccessKind, region: RegionId, index: Value, width: u32) -> Self {
        Self {
            kind,
            region,
            index,
            scale: width,
            displacement: 0,
            mask: Value::TRUE,
            tokens: Values::new(),
            intent: Intent::Needed,
            width,
            align: width,
            volatile: false,
            data: Values::new(),
            results: Values::new(),
            location: Location::default(),
        }
    }

    /// The number of consecutive elements accessed.
    pub fn count(&self) -> usize {
        match self.kind {
            AccessKind::Load => self.results.len(),
            AccessKind::Store => self.data.len(),
            _ => 1,
        }
    }

    pub fn bytes(&self) -> u32 {
        self.width * self.count() as u32
    }

    /// The same access to just one of its elements.
    pub fn element(&self, position: usize) -> Self {
        if self.count() == 1 {
            return self.clone();
        }
        let offset = position as u32 * self.width;
        Self {
            displacement: self.displacement + offset as i32,
            align: 1 << (self.align | offset).trailing_zeros(),
            data: self.data.get(position).copied().into_iter().collect(),
            results: self.results.get(position).copied().into_iter().collect(),
            ..self.clone()
        }
    }

    /// The byte offset that it has for this index.
    pub fn offset(&self, index: i64) -> i128 {
        i128::from(index) * i128::from(self.scale) + i128::from(self.displacement)
    }

    pub fn reads(&self) -> bool {
        self.kind != AccessKind::Store && self.intent != Intent::Probe
    }

    pub fn writes(&self) -> bool {
        self.kind != AccessKind::Load
    }

    pub fn is_atomic(&self) -> bool {
        !matches!(self.kind, AccessKind::Load | AccessKind::Store)
    }
}

impl AccessKind {
    /// What a write leaves in memory that held `before`, in terms of any way to `apply` an operation.
    pub fn written<T: Clone>(
        self,
        before: T,
        data: &[T],
        mut apply: impl FnMut(Op, &[T]) -> T,
    ) -> T {
        match self {
            Self::Atomic(combine) => apply(combine.op(), &[before, data[0].clone()]),
            Self::CompareExchange => {
                let matches = apply(Op::Cmp(Compare::Eq), &[before.clone(), data[0].clone()]);
                apply(Op::Select, &[matches, data[1].clone(), before])
            }
            _ => data[0].clone(),
        }
    }
}

impl Check {
    pub fn fault(&self) -> Option<&Fault> {
        if let Failure::Fault(fault) = &self.failure { Some(fault) } else { None }
    }

    /// Every value that it reads.
    pub fn operands_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        let fault =
            if let Failure::Fault(fault) = &mut self.failure { Some(&mut **fault) } else { None };
        let details = fault.into_iter().flat_map(|Fault { item, suspects, .. }| {
            let of_suspects =
                suspects.iter_mut().flat_map(|it| [&mut it.active, &mut it.holds, &mut it.index]);
            item.iter_mut().chain(of_suspects)
        });
        [&mut self.holds].into_iter().chain(details)
    }
}

impl If {
    /// The block that runs when the condition is `truth`.
    pub fn side(&self, truth: bool) -> &Block {
        if truth { &self.then } else { &self.otherwise }
    }
}

impl Loop {
    /// Whether a value that is visible in the body is a parameter, or is computed there.
    pub fn defines(&self, value: Value) -> bool {
        self.params.contains(&value)
            || self.body.stmts.iter().any(|it| it.results().contains(&value))
    }

    /// Splits the body at its first break, if only pure operations come before that.
    pub fn split_at_test(&self) -> Option<(&[Stmt], &Break, &[Stmt])> {
        let position = self.body.stmts.iter().position(|stmt| !matches!(stmt, Stmt::Let(_)))?;
        match self.body.stmts.split_at(position) {
            (head, [Stmt::Break(exit), rest @ ..]) => Some((head, exit, rest)),
            _ => None,
        }
    }

    pub fn breaks(&self) -> impl Iterator<Item = &Break> {
        self.body.stmts.iter().filter_map(|stmt| match stmt {
            Stmt::Break(exit) => Some(exit),
            _ => None,
        })
    }
}

impl Combine {
    pub const fn op(self) -> Op {
        match self {
            Self::Add => Op::Add,
            Self::Min => Op::Min,
            Self::Max => Op::Max,
            Self::MinUnsigned => Op::MinUnsigned,
            Self::MaxUnsigned => Op::MaxUnsigned,
            Self::And => Op::And,
            Self::Or => Op::Or,
            Self::Xor => Op::Xor,
        }
    }

    /// The bits of the value that changes nothing when combined.
    pub fn identity(self, ty: Type) -> u64 {
        match self {
            Self::Min | Self::Max if ty.is_float() => ty.float_bits(f64::NAN),
            Self::Min => ty.mask() >> 1,
            Self::Max => ty.mask() ^ (ty.mask() >> 1),
            Self::MinUnsigned | Self::And => ty.mask(),
            Self::Add | Self::MaxUnsigned | Self::Or | Self::Xor => 0,
        }
    }
}
