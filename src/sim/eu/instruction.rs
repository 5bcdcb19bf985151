//! A decoded instruction, in one form for both generations.

use super::operand::{Footprint, Operand, Place, Region};
use super::registers::{REGISTER_BYTES, Special};
use smallvec::SmallVec;
use std::fmt;

/// An operation that computes one value per lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Mov,
    Sel,
    Csel,
    Cmp,
    Not,
    And,
    Or,
    Xor,
    Shr,
    Shl,
    Asr,
    Ror,
    Rol,
    Bfrev,
    Bfe,
    Bfi1,
    Bfi2,
    Lzd,
    Fbh,
    Fbl,
    Cbit,
    Add,
    Addc,
    Subb,
    Avg,
    Mul,
    Mac,
    Mach,
    Mad,
    Madm,
    Dp4a,
    Frc,
    Rndu,
    Rndd,
    Rnde,
    Rndz,
    Math(Math),
}

/// A function of the shared math unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Math {
    Inv,
    Log,
    Exp,
    Sqrt,
    Rsqt,
    Sin,
    Cos,
    Fdiv,
    Pow,
    /// The quotient, and the remainder in the next register.
    Idiv,
    Iqot,
    Irem,
    Invm,
    Rsqtm,
}

impl Op {
    pub fn source_count(self) -> usize {
        use {self::Math::*, Op::*};
        match self {
            Mov | Not | Bfrev | Lzd | Fbh | Fbl | Cbit | Frc | Rndu | Rndd | Rnde | Rndz => 1,
            Op::Math(Inv | Log | Exp | Sqrt | Rsqt | Sin | Cos | Rsqtm) => 1,
            Csel | Bfe | Bfi2 | Mad | Madm | Dp4a => 3,
            _ => 2,
        }
    }

    /// Whether the negate modifier means bitwise not.
    #[inline(always)]
    pub fn is_logic(self) -> bool {
        matches!(self, Self::Not | Self::And | Self::Or | Self::Xor)
    }

    pub fn is_integer_division(self) -> bool {
        matches!(self, Self::Math(Math::Idiv | Math::Iqot | Math::Irem))
    }

    /// Whether it is a step of the correctly rounded division and square root sequences.
    pub fn is_macro(self) -> bool {
        matches!(self, Self::Madm | Self::Math(Math::Invm | Math::Rsqtm))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Equal,
    NotEqual,
    Greater,
    GreaterOrEqual,
    Less,
    LessOrEqual,
    Overflow,
    Unordered,
}

impl Condition {
    /// Whether it holds of two values that compare as `order`.
    #[inline(always)]
    pub fn holds(self, order: Option<std::cmp::Ordering>) -> bool {
        let Some(order) = order else { return matches!(self, Self::NotEqual | Self::Unordered) };
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Overflow | Self::Unordered => false,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Alu {
    pub op: Op,
    pub condition: Option<Condition>,
    pub saturate: bool,
    pub writes_accumulator: bool,
    /// Whether this is Gen9's four-component form, which has no regions of its own.
    pub align16: bool,
    /// The lanes that its own mask lets through, for that form and for `smov`.
    pub write_mask: u32,
    pub destination: Operand,
    /// Those past [`Op::source_count`] are null.
    pub sources: [Operand; 3],
}

impl Alu {
    pub fn used_sources(&self) -> &[Operand] {
        &self.sources[..self.op.source_count()]
    }

    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        std::iter::once(&self.destination).chain(self.used_sources())
    }

    /// Whether it copies the bits of a source, with no arithmetic on them.
    #[inline]
    pub fn is_raw_move(&self) -> bool {
        let to = self.destination.ty;
        let plain = |source: &Operand| {
            let same_integer =
                !to.is_float() && !source.ty.is_float() && to.bytes() == source.ty.bytes();
            (source.ty == to || same_integer) && !source.has_modifier()
        };
        !self.saturate
            && match self.op {
                Op::Mov => plain(&self.sources[0]),
                Op::Sel => self.condition.is_none() && self.sources[..2].iter().all(plain),
                _ => false,
            }
    }

    /// `sel` and `csel` use their condition themselves; a macro's first step flags an early out.
    #[inline]
    pub fn writes_flag(&self) -> bool {
        match self.op {
            Op::Sel | Op::Csel => false,
            Op::Math(function) => matches!(function, Math::Invm | Math::Rsqtm),
            _ => self.condition.is_some(),
        }
    }

    pub fn uses_implicit_accumulator(&self) -> bool {
        self.writes_accumulator || matches!(self.op, Op::Mac | Op::Mach)
    }

    /// The accumulator elements that it uses without naming them: they mirror the destination.
    pub fn implicit_accumulator(&self) -> Operand {
        let Operand { start, ty, region, .. } = self.destination;
        let start = Special::Accumulator.at() + start % REGISTER_BYTES;
        let stride = Region::strided(region.vertical.max(1));
        Operand::new(Place::Special(Special::Accumulator), start, ty, stride)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Jump {
    Jmpi,
    If,
    Else,
    Endif,
    While,
    Break,
    Cont,
    Goto,
    Join,
    Call,
    Ret,
}

/// Targets are byte offsets from the kernel's start.
#[derive(Clone, Copy, Debug)]
pub struct Branch {
    pub jump: Jump,
    /// Where the thread goes when no lane is left to run the next instruction.
    pub jip: i64,
    /// Where the lanes that leave will resume.
    pub uip: i64,
    /// For `call` and `ret`: the byte at which the return address and lanes are kept.
    pub link: usize,
}

/// A message descriptor, or the dword of `a0` that will hold it.
#[derive(Clone, Copy, Debug)]
pub enum Descriptor {
    Immediate(u32),
    Address(usize),
}

/// Registers are given by number, and are `None` when null.
#[derive(Clone, Copy, Debug)]
pub struct Send {
    /// The shared function. Gen9 takes it from an extended descriptor in `a0`.
    pub target: Option<u32>,
    pub descriptor: Descriptor,
    pub extended: Descriptor,
    pub destination: Option<usize>,
    pub sources: [Option<usize>; 2],
    pub ends_thread: bool,
}

impl Send {
    /// The descriptor and the extended descriptor, unless one is held in `a0`.
    pub fn immediate_descriptors(&self) -> Option<[u32; 2]> {
        match (self.descriptor, self.extended) {
            (Descriptor::Immediate(plain), Descriptor::Immediate(extended)) => {
                Some([plain, extended])
            }
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Action {
    Alu(Box<Alu>),
    Branch(Branch),
    Send(Send),
    /// `wait n0.0` or `sync.bar`.
    AwaitBarrier,
    /// A `sync` that only carries waits.
    Sync,
    Nop,
}

/// How flag bits are combined into one bit per lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combine {
    /// Over aligned groups of this many channels; 1 is ordinary predication.
    Horizontal(u32),
    /// Over `f0` and `f1`.
    Vertical,
}

#[derive(Clone, Copy, Debug)]
pub struct Predicate {
    pub combine: Combine,
    /// Whether every combined bit must be set, or any.
    pub all: bool,
    pub inverted: bool,
}

/// Gen12's software scoreboard annotation. Token sets have one bit per token.
#[derive(Clone, Copy, Debug, Default)]
pub struct Waits {
    /// `@n`, or 0.
    pub distance: u32,
    /// `$t`.
    pub takes: Option<usize>,
    /// `$t.src`.
    pub sources: u32,
    /// `$t.dst`.
    pub results: u32,
}

#[derive(Clone, Debug)]
pub struct Instruction {
    /// Bytes from the kernel's start.
    pub offset: u32,
    pub length: u32,
    pub action: Action,
    pub lanes: usize,
    pub first_channel: u32,
    pub no_mask: bool,
    pub predicate: Option<Predicate>,
    pub flag: Special,
    /// 0, or 16 for the upper half of the flag register.
    pub flag_shift: u32,
    pub waits: Waits,
    /// The general registers that it is known to touch before it runs.
    pub reads: SmallVec<[Footprint; 3]>,
    pub writes: Footprint,
}

impl Instruction {
    pub fn next_offset(&self) -> u32 {
        self.offset + self.length
    }

    pub fn alu(&self) -> Option<&Alu> {
        if let Action::Alu(alu) = &self.action { Some(alu) } else { None }
    }

    /// Whether it reads the register `flag`, as a predicate or as a source.
    pub fn reads_flag(&self, flag: Special) -> bool {
        let votes = |it: Predicate| self.flag == flag || it.combine == Combine::Vertical;
        let is_flag = |source: &Operand| source.place == Place::Special(flag);
        self.predicate.is_some_and(votes)
            || self.alu().is_some_and(|alu| alu.used_sources().iter().any(is_flag))
    }

    /// Whether it writes the register `flag`, by a condition or as its destination.
    pub fn writes_flag(&self, flag: Special) -> bool {
        self.alu().is_some_and(|alu| {
            alu.writes_flag() && self.flag == flag || alu.destination.place == Place::Special(flag)
        })
    }

    /// Whether it finishes out of order, and so takes a token on Gen12.
    pub fn is_unordered(&self) -> bool {
        match &self.action {
            Action::Alu(alu) => matches!(alu.op, Op::Math(_)),
            action => matches!(action, Action::Send(_)),
        }
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let register = |number: Option<usize>| number.map_or(" null".into(), |n| format!(" r{n}"));
        let (name, operands): (String, String) = match &self.action {
            Action::Alu(alu) => {
                (format!("{:?}", alu.op), alu.operands().map(|each| format!(" {each}")).collect())
            }
            Action::Branch(branch) => (format!("{:?}", branch.jump), format!(" {:#x}", branch.jip)),
            Action::Send(Send { destination, sources: [first, second], .. }) => {
                ("send".into(), [*destination, *first, *second].map(register).concat())
            }
            Action::AwaitBarrier => ("wait".into(), String::new()),
            Action::Sync => ("sync".into(), String::new()),
            Action::Nop => ("nop".into(), String::new()),
        };
        let (name, operands) = (name.to_lowercase(), operands.to_lowercase());
        let Self { offset, lanes, first_channel, .. } = self;
        write!(f, "kernel offset {offset:#x}, `{name} ({lanes}|M{first_channel}){operands}`")
    }
}
