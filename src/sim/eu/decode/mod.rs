//! Turns instruction bits into an [`Instruction`].

mod compaction;
mod layout;
mod operands;
mod tables;
mod ternary;

use super::instruction::*;
use super::operand::{Footprint, Operand, Place};
use super::registers::{GENERAL_REGISTERS, Special};
use crate::sim::Part;
use crate::sim::bits::Fields;
use crate::sim::violation::{Checked, reject, require};
use layout::{Bits, Layout};

const COMPACT_BIT: u32 = 29;
const GEN9_ALIGN16_BIT: u32 = 8;
/// Gen12 moved the opcodes under 32 up by this much.
const GEN12_LOGIC_BASE: u32 = 96;

/// What an opcode says before any other field is read.
#[derive(Clone, Copy)]
enum Opcode {
    Alu(Op),
    ScatteredMove,
    Math,
    Jump(Jump),
    Send { split: bool },
    Wait,
    Sync,
    Nop,
}

/// The length in bytes of the instruction that starts with the dword `first`.
pub fn length(first: u32) -> u32 {
    if first.bit(COMPACT_BIT) { 8 } else { 16 }
}

/// Decodes the instruction at `offset`. Its footprints are left empty.
pub fn decode(part: Part, offset: u32, bits: u128) -> Checked<Instruction> {
    let opcode = opcode(part, bits.field(6, 0))?;
    let length = length(bits as u32);
    let ternary = matches!(opcode, Opcode::Alu(op) if op.source_count() == 3);
    let bits = if length == 8 { compaction::expand(part, bits, ternary) } else { bits };
    Decoder { part, layout: Layout::of(part), bits }.instruction(opcode, offset, length)
}

fn opcode(part: Part, number: u32) -> Checked<Opcode> {
    use {Jump::*, Op::*};
    let gen12 = part.is_gen12();
    let as_on_gen9 = match number {
        1 if gen12 => return Ok(Opcode::Sync),
        GEN12_LOGIC_BASE if gen12 => return Ok(Opcode::Nop),
        0..32 if gen12 => 0,
        GEN12_LOGIC_BASE.. if gen12 => number - GEN12_LOGIC_BASE,
        _ => number,
    };
    #[rustfmt::skip]
    const ALU: &[(u32, Op)] = &[
        (1, Mov), (2, Sel), (4, Not), (5, And), (6, Or), (7, Xor), (8, Shr), (9, Shl), (12, Asr),
        (14, Ror), (15, Rol), (16, Cmp), (18, Csel), (23, Bfrev), (24, Bfe), (25, Bfi1), (26, Bfi2),
        (64, Add), (65, Mul), (66, Avg), (67, Frc), (68, Rndu), (69, Rndd), (70, Rnde), (71, Rndz),
        (72, Mac), (73, Mach), (74, Lzd), (75, Fbh), (76, Fbl), (77, Cbit), (78, Addc), (79, Subb),
        (88, Dp4a), (91, Mad), (93, Madm),
    ];
    #[rustfmt::skip]
    const JUMPS: &[(u32, Jump)] = &[
        (32, Jmpi), (34, If), (36, Else), (37, Endif), (39, While), (40, Break), (41, Cont),
        (44, Call), (45, Ret), (46, Goto), (47, Join),
    ];
    let alu = ALU.iter().find(|row| row.0 == as_on_gen9).map(|row| Opcode::Alu(row.1));
    let jump = JUMPS.iter().find(|row| row.0 == as_on_gen9).map(|row| Opcode::Jump(row.1));
    Ok(match (alu.or(jump), as_on_gen9) {
        (Some(opcode), _) => opcode,
        (_, 10) => Opcode::ScatteredMove,
        (_, 48) if !gen12 => Opcode::Wait,
        (_, 49) => Opcode::Send { split: gen12 },
        (_, 51) if !gen12 => Opcode::Send { split: true },
        (_, 56) => Opcode::Math,
        (_, 126) => Opcode::Nop,
        _ => reject!("opcode {number:#x} is illegal or not modelled"),
    })
}

struct Decoder {
    part: Part,
    layout: &'static Layout,
    bits: u128,
}

impl Decoder {
    fn field(&self, (high, low): Bits) -> u32 {
        self.bits.field(high, low)
    }

    fn index(&self, bits: Bits) -> usize {
        self.field(bits) as usize
    }

    fn bit(&self, index: u32) -> bool {
        self.bits.bit(index)
    }

    fn instruction(&self, opcode: Opcode, offset: u32, length: u32) -> Checked<Instruction> {
        let layout = self.layout;
        let lanes = 1 << self.field(layout.lanes);
        require!(lanes <= 32, "the execution size is reserved");
        let mut waits = self.waits(matches!(opcode, Opcode::Math | Opcode::Send { .. }))?;
        let action = match opcode {
            Opcode::Alu(op) => Action::Alu(self.alu(op)?),
            Opcode::ScatteredMove => Action::Alu(self.scattered_move()?),
            Opcode::Math => Action::Alu(self.alu(Op::Math(self.math()?))?),
            Opcode::Jump(jump) => Action::Branch(self.branch(jump, offset, length)?),
            Opcode::Send { split } => Action::Send(self.send(split)?),
            Opcode::Wait => self.wait()?,
            Opcode::Sync => self.sync(&mut waits)?,
            Opcode::Nop => Action::Nop,
        };
        let flag = self.field(layout.flag);
        Ok(Instruction {
            offset,
            length,
            action,
            lanes,
            first_channel: self.field(layout.channel) * 4,
            no_mask: self.bit(layout.no_mask),
            predicate: self.predicate()?,
            flag: if flag.bit(1) { Special::Flag1 } else { Special::Flag0 },
            flag_shift: flag.field(0, 0) * 16,
            waits,
            reads: Default::default(),
            writes: Footprint::NONE,
        })
    }

    fn is_align16(&self) -> bool {
        !self.part.is_gen12() && self.bit(GEN9_ALIGN16_BIT)
    }

    fn predicate(&self) -> Checked<Option<Predicate>> {
        let mode = self.field(self.layout.predicate);
        require!(mode <= 1 || !self.is_align16(), "Align16 predicate modes are not modelled");
        let combine = match mode {
            0 => return Ok(None),
            1 => Combine::Horizontal(1),
            2 | 3 => Combine::Vertical,
            4..=13 => Combine::Horizontal(1 << (mode / 2 - 1)),
            _ => reject!("the predicate mode is reserved"),
        };
        Ok(Some(Predicate { combine, all: mode.bit(0), inverted: self.bit(self.layout.inverted) }))
    }

    fn waits(&self, unordered: bool) -> Checked<Waits> {
        let byte = if self.part.is_gen12() { self.field((15, 8)) } else { 0 };
        let (token, none) = (byte.field(3, 0) as usize, Waits::default());
        let distance = byte.field(6, 4);
        Ok(match byte {
            0..8 => Waits { distance: byte, ..none },
            0x20..0x30 => Waits { results: 1 << token, ..none },
            0x30..0x40 => Waits { sources: 1 << token, ..none },
            0x40..0x50 => Waits { takes: Some(token), ..none },
            0x90.. if unordered => Waits { distance, takes: Some(token), ..none },
            0x90.. => Waits { distance, results: 1 << token, ..none },
            _ => reject!("the scoreboard byte {byte:#x} is reserved"),
        })
    }

    fn math(&self) -> Checked<Math> {
        use Math::*;
        Ok(match self.field(self.layout.function) {
            number @ 1..=7 => [Inv, Log, Exp, Sqrt, Rsqt, Sin, Cos][number as usize - 1],
            number @ 9.. => [Fdiv, Pow, Idiv, Iqot, Irem, Invm, Rsqtm][number as usize - 9],
            number => reject!("math function {number} is reserved"),
        })
    }

    fn condition(&self) -> Checked<Option<Condition>> {
        use Condition::*;
        Ok(Some(match self.index(self.layout.function) {
            0 => return Ok(None),
            number @ 1..=6 => {
                [Equal, NotEqual, Greater, GreaterOrEqual, Less, LessOrEqual][number - 1]
            }
            8 => Overflow,
            9 => Unordered,
            number => reject!("condition {number} is reserved"),
        }))
    }

    fn alu(&self, op: Op) -> Checked<Box<Alu>> {
        let mut alu = Alu {
            op,
            condition: if matches!(op, Op::Math(_)) { None } else { self.condition()? },
            saturate: self.bit(self.layout.saturate),
            writes_accumulator: self.bit(self.layout.writes_accumulator),
            align16: self.is_align16(),
            write_mask: !0,
            destination: Operand::NULL,
            sources: [Operand::NULL; 3],
        };
        match (op.source_count(), self.part.is_gen12()) {
            (3, true) => self.gen12_ternary_operands(&mut alu)?,
            (3, false) => self.gen9_ternary_operands(&mut alu)?,
            _ => self.plain_operands(&mut alu)?,
        }
        Ok(Box::new(alu))
    }

    /// `smov`: a move of the lanes that its immediate names.
    fn scattered_move(&self) -> Checked<Box<Alu>> {
        require!(
            self.bit(self.layout.sources[1].immediate),
            "smov takes its lanes as an immediate"
        );
        let mut alu = self.alu(Op::Mov)?;
        alu.write_mask = self.field((127, 96));
        Ok(alu)
    }

    fn branch(&self, jump: Jump, offset: u32, length: u32) -> Checked<Branch> {
        let gen12 = self.part.is_gen12();
        let origin = if jump == Jump::Jmpi && !gen12 { offset + length } else { offset };
        let target = |bits| i64::from(origin) + i64::from(self.field(bits) as i32);
        let has_immediate = self.layout.immediate_type(self.bits).is_some();
        let direct = has_immediate || !matches!(jump, Jump::Jmpi | Jump::Call);
        require!(direct, "jumps through a register are not modelled");
        let jip = if jump == Jump::Ret { offset.into() } else { target((127, 96)) };
        let has_uip = matches!(jump, Jump::Break | Jump::Cont | Jump::Goto)
            || jump == Jump::Else && self.bit(self.layout.writes_accumulator);
        let link = match jump {
            Jump::Call => self.link(&self.layout.destination)?,
            Jump::Ret => self.link(&self.layout.sources[0].operand)?,
            _ => 0,
        };
        Ok(Branch { jump, jip, uip: if has_uip { target((95, 64)) } else { jip }, link })
    }

    fn link(&self, layout: &layout::OperandLayout) -> Checked<usize> {
        let (place, at) = self.place(layout)?;
        require!(place == Place::General && at % 8 == 0, "the return address is misplaced");
        Ok(at)
    }

    fn wait(&self) -> Checked<Action> {
        let (_, at) = self.place(&self.layout.sources[0].operand)?;
        require!(at == Special::Notification.at(), "only `wait n0.0` is modelled");
        Ok(Action::AwaitBarrier)
    }

    fn sync(&self, waits: &mut Waits) -> Checked<Action> {
        let listed = self.bit(self.layout.sources[0].immediate);
        let tokens = if listed { self.field((111, 96)) } else { 0xffff };
        match self.field(self.layout.function) {
            0 => {}
            2 => waits.sources |= tokens,
            3 => waits.results |= tokens,
            14 => return Ok(Action::AwaitBarrier),
            function => reject!("sync function {function} is not modelled"),
        }
        Ok(Action::Sync)
    }

    /// A register of a message: `None` for null.
    fn message_register(&self, general: bool, number: Bits) -> Checked<Option<usize>> {
        let number = self.index(number);
        require!(general || number == 0, "a message's registers must be general or null");
        require!(number < GENERAL_REGISTERS, "an operand runs past r127");
        Ok(general.then_some(number))
    }

    /// The fields joined into one number, the first one highest.
    fn joined(&self, fields: &[Bits]) -> u32 {
        fields
            .iter()
            .fold(0, |value, &(high, low)| value << (high - low + 1) | self.field((high, low)))
    }

    fn send(&self, split: bool) -> Checked<Send> {
        let (destination, first) = (&self.layout.destination, &self.layout.sources[0].operand);
        let gen9_split = split && !self.part.is_gen12();
        let first = self.message_register(gen9_split || self.bit(first.general), first.register)?;
        let common = Send {
            target: Some(self.field(self.layout.function)),
            descriptor: Descriptor::Address(0),
            extended: Descriptor::Immediate(0),
            destination: self
                .message_register(self.bit(destination.general), destination.register)?,
            sources: [first, None],
            ends_thread: self.bit(if self.part.is_gen12() { 34 } else { 127 }),
        };
        if self.part.is_gen12() { self.gen12_send(common) } else { self.gen9_send(common, split) }
    }

    fn gen9_send(&self, mut send: Send, split: bool) -> Checked<Send> {
        require!(!self.bit(self.layout.sources[0].operand.indirect), "a send must be direct");
        if if split { !self.bit(77) } else { self.bit(self.layout.sources[1].immediate) } {
            send.descriptor = Descriptor::Immediate(self.field((126, 96)));
        }
        if split {
            send.sources[1] = self.message_register(self.bit(36), (51, 44))?;
            send.extended = Descriptor::Immediate(self.field((67, 64)) << 6);
            if self.bit(61) {
                (send.extended, send.target) = (Descriptor::Address(self.index((82, 80))), None);
            }
        }
        Ok(send)
    }

    fn gen12_send(&self, mut send: Send) -> Checked<Send> {
        if !self.bit(48) {
            let fields = [(123, 122), (71, 67), (55, 51), (121, 113), (91, 81)];
            send.descriptor = Descriptor::Immediate(self.joined(&fields));
        }
        send.extended = match self.bit(49) {
            true => Descriptor::Address(self.index((42, 40))),
            false => Descriptor::Immediate(self.field((103, 99)) << 6),
        };
        send.sources[1] = self.message_register(self.bit(98), (111, 104))?;
        Ok(send)
    }
}
