//! Instructions.

use std::ops::Range;

use super::{File, Message, Operand, REG_BYTES, Reg, Ty, VReg};

/// A function of the shared maths unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Math {
    Inverse,
    Log2,
    Exp2,
    Sqrt,
    Rsqrt,
    Sin,
    Cos,
    /// Gen9 only.
    Divide,
    Quotient,
    Remainder,
}

/// What a Gen12 `sync` waits for, besides its own [`Waits`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SyncKind {
    Nop,
    /// The sources of every token in the immediate's mask.
    AllRead,
    /// The results of every token in the immediate's mask.
    AllWritten,
    Barrier,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BranchKind {
    /// Moves the whole thread. Gen9 only.
    Jump,
    If,
    Else,
    EndIf,
    Break,
    While,
}

/// Targets are label numbers until the code is laid out, then byte distances from the branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Branch {
    pub kind: BranchKind,
    /// Where the thread goes if no lane runs the next instruction.
    pub jump: i32,
    /// Where the lanes that `if`, `else` or `break` turn off come back.
    pub join: i32,
}

impl Branch {
    /// Whether this is an `else` that jumps to short of its `endif`, which takes a bit of its own.
    pub fn has_branch_control(self) -> bool {
        self.kind == BranchKind::Else && self.jump != self.join
    }
}

/// How control flow treats a thread's lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flow {
    /// The thread takes one way or the other, and runs nothing of the way not taken.
    Uniform,
    /// The thread may run both ways, with some or all of its lanes off.
    Divergent,
}

/// What the compiler needs and the hardware lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pseudo {
    /// Starts the life of the destination, with any contents.
    Declare,
    /// The high half of a product of dwords.
    MulHigh,
    If(Flow),
    Else,
    EndIf,
    Loop(Flow),
    /// What stands between this and the next `Break` is only for the lanes that leave.
    Leave,
    Break,
    EndLoop,
    Label(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Opcode {
    Mov,
    Sel,
    Not,
    And,
    Or,
    Xor,
    Shr,
    Shl,
    Asr,
    /// Gen12 only.
    Rol,
    Cmp,
    Csel,
    Add,
    Mul,
    /// `src0 + src1 * src2`.
    Mad,
    /// Gen12 only: `src0` plus the four products of the bytes of `src1` and `src2`.
    Dp4a,
    Mach,
    Rndu,
    Rndd,
    Rnde,
    Rndz,
    Lzd,
    Cbit,
    Nop,
    /// Gen9 only: waits for the barrier.
    Wait,
    Math(Math),
    Send(Message),
    Sync(SyncKind),
    Branch(Branch),
    Pseudo(Pseudo),
}

impl Opcode {
    /// Whether it has three sources, and so an encoding of its own.
    pub const fn is_ternary(self) -> bool {
        matches!(self, Self::Mad | Self::Csel | Self::Dp4a)
    }
}

/// A comparison that sets a flag, or that makes `sel` a minimum or maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Condition {
    Eq,
    Ne,
    Gt,
    Ge,
    Lt,
    Le,
}

impl Condition {
    /// The same test with its operands exchanged.
    pub const fn swapped(self) -> Self {
        match self {
            Self::Gt => Self::Lt,
            Self::Ge => Self::Le,
            Self::Lt => Self::Gt,
            Self::Le => Self::Ge,
            same => same,
        }
    }
}

/// Which flag bits decide whether a lane runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Vote {
    /// Its own.
    Own,
    /// Any of the first 8, 16 or 32.
    Any(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Predicate {
    pub vote: Vote,
    pub invert: bool,
}

impl std::ops::Not for Predicate {
    type Output = Self;

    fn not(self) -> Self {
        Self { invert: !self.invert, ..self }
    }
}

/// The flag that an instruction reads or writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Flag {
    /// `f0.0`, `f0.1`, `f1.0` or `f1.1`.
    pub number: u8,
    /// Names the contents, so that a comparison that nothing reads can be removed.
    pub contents: Option<VReg>,
}

/// How a Gen12 instruction uses one of the 16 tokens that track sends and maths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Token {
    Set(u8),
    AwaitResult(u8),
    AwaitSources(u8),
}

/// A Gen12 instruction's software scoreboard annotation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Waits {
    /// Waits for the in-order instruction this far back, unless 0.
    pub distance: u8,
    pub token: Option<Token>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inst {
    pub opcode: Opcode,
    /// The execution size.
    pub lanes: u8,
    /// The first of the thread's lanes whose execution mask and flag bits apply.
    pub first_lane: u8,
    /// Runs whatever the execution mask says.
    pub no_mask: bool,
    pub predicate: Option<Predicate>,
    pub condition: Option<Condition>,
    pub flag: Flag,
    pub dst: Reg,
    /// A send's are its address and data payloads.
    pub src: [Operand; 3],
    pub waits: Waits,
    /// Stands in [divergent](Flow::Divergent) code. Known once branches are lowered.
    pub may_idle: bool,
}

/// Bytes of a register file that an instruction touches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Footprint {
    pub file: File,
    pub bytes: Range<u32>,
}

impl Footprint {
    fn new(reg: Reg, bytes: u32) -> Self {
        let start = u32::from(reg.offset);
        Self { file: reg.file, bytes: start..start + bytes }
    }

    /// The registers that hold the bytes.
    pub fn registers(&self) -> Range<u32> {
        self.bytes.start / REG_BYTES..self.bytes.end.div_ceil(REG_BYTES)
    }

    /// One bit for each general register among them.
    pub fn general_mask(&self) -> u128 {
        let registers = self.registers();
        match self.file {
            File::General => ((1 << registers.len()) - 1) << registers.start,
            _ => 0,
        }
    }
}

impl Inst {
    /// An instruction on the thread's first `lanes` lanes.
    pub fn new(opcode: Opcode, lanes: u32, dst: Reg, sources: &[Operand]) -> Self {
        let mut src = [Operand::None; 3];
        src[..sources.len()].copy_from_slice(sources);
        Self {
            opcode,
            lanes: lanes as u8,
            first_lane: 0,
            no_mask: false,
            predicate: None,
            condition: None,
            flag: Flag::default(),
            dst,
            src,
            waits: Waits::default(),
            may_idle: false,
        }
    }

    /// An instruction that ignores the execution mask.
    pub fn unmasked(opcode: Opcode, lanes: u32, dst: Reg, sources: &[Operand]) -> Self {
        Self { no_mask: true, ..Self::new(opcode, lanes, dst, sources) }
    }

    /// An instruction with no operands.
    pub fn bare(opcode: Opcode) -> Self {
        Self::new(opcode, 1, Reg::NULL, &[])
    }

    pub fn pseudo(pseudo: Pseudo) -> Self {
        Self::bare(Opcode::Pseudo(pseudo))
    }

    pub fn message(&self) -> Option<Message> {
        match self.opcode {
            Opcode::Send(message) => Some(message),
            _ => None,
        }
    }

    pub fn ends_thread(&self) -> bool {
        self.message().is_some_and(|message| message.ends_thread)
    }

    /// Whether Gen9 must let another thread run after this, so that the write takes effect.
    pub fn switches_thread(&self) -> bool {
        self.opcode != Opcode::Wait && matches!(self.dst.file, File::Control | File::Notification)
    }

    /// The same operation on eight of its lanes, from number `first` on. Registers are physical.
    pub fn eight_lanes(mut self, first: u32) -> Self {
        self.lanes = 8;
        self.first_lane += first as u8;
        for reg in self.regs_mut().filter(|reg| reg.file == File::General) {
            *reg = reg.skip(first);
        }
        self
    }

    /// Whether this branches, or marks a place that a branch goes to.
    pub fn is_control_flow(&self) -> bool {
        match self.opcode {
            Opcode::Pseudo(Pseudo::Declare | Pseudo::MulHigh) => false,
            opcode => matches!(opcode, Opcode::Pseudo(_) | Opcode::Branch(_)),
        }
    }

    /// Whether the result comes back out of order.
    pub fn is_unordered(&self) -> bool {
        matches!(self.opcode, Opcode::Send(_) | Opcode::Math(_))
    }

    /// Whether a lane whose predicate is false leaves the destination as it was.
    pub fn writes_conditionally(&self) -> bool {
        self.predicate.is_some() && self.opcode != Opcode::Sel
    }

    /// The source, if this is a `mov` that changes no bits.
    pub fn copied(&self) -> Option<Reg> {
        let source = self.src[0].reg().filter(|_| self.opcode == Opcode::Mov)?;
        let same_layout = self.lanes == 1 || source.stride == self.dst.stride;
        (source.ty == self.dst.ty && same_layout && !source.has_modifier()).then_some(source)
    }

    pub fn reads_flag(&self) -> bool {
        self.flags_read() != 0
    }

    pub fn writes_flag(&self) -> bool {
        self.flags_written() != 0
    }

    /// One bit for each of the four 16-bit flags that it reads.
    pub fn flags_read(&self) -> u8 {
        let voting = self.predicate.map_or(0, |predicate| match predicate.vote {
            Vote::Own => self.lane_flags(self.lanes),
            Vote::Any(voters) => self.lane_flags(voters.max(self.lanes)),
        });
        self.source_regs().fold(voting, |flags, reg| flags | reg.flags())
    }

    /// One bit for each that it writes.
    pub fn flags_written(&self) -> u8 {
        let chooses = matches!(self.opcode, Opcode::Sel | Opcode::Csel);
        let compares = self.condition.is_some() && !chooses;
        self.dst.flags() | if compares { self.lane_flags(self.lanes) } else { 0 }
    }

    /// The flags that hold the bits of `lanes` lanes.
    fn lane_flags(&self, lanes: u8) -> u8 {
        let flags = if lanes > 16 { 0b11 } else { 0b1 << (self.first_lane / 16) };
        flags << self.flag.number
    }

    pub fn uses_type(&self, test: impl Fn(Ty) -> bool) -> bool {
        self.src.iter().filter_map(|src| src.ty()).chain([self.dst.ty]).any(test)
    }

    pub fn source_regs(&self) -> impl Iterator<Item = Reg> {
        self.src.into_iter().filter_map(Operand::reg)
    }

    /// The sources that are registers, then the destination.
    pub fn regs_mut(&mut self) -> impl Iterator<Item = &mut Reg> {
        let sources = self.src.iter_mut().filter_map(|src| match src {
            Operand::Reg(reg) => Some(reg),
            _ => None,
        });
        sources.chain([&mut self.dst])
    }

    /// What source number `index` reads.
    pub fn read(&self, index: usize) -> Option<Footprint> {
        let reg = self.src[index].reg()?;
        let bytes = match self.message() {
            Some(message) if index == 0 => message.address_regs() * REG_BYTES,
            Some(message) => message.data_regs() * REG_BYTES,
            None => reg.span(self.lanes.into()),
        };
        Some(Footprint::new(reg, bytes))
    }

    pub fn reads(&self) -> impl Iterator<Item = Footprint> {
        (0..self.src.len()).filter_map(|index| self.read(index))
    }

    pub fn written(&self) -> Footprint {
        let bytes = match self.message() {
            Some(message) => message.result_regs() * REG_BYTES,
            None => self.dst.span(self.lanes.into()),
        };
        Footprint::new(self.dst, bytes)
    }
}
