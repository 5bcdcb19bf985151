//! Bytes to instructions, for the forms that the encoder writes.

use super::fields::{self, Field, Layout, OperandFields, SourceFields, Table, gen9, gen12};
use super::*;

/// The instruction in `bytes`, if it is one that the compiler can emit.
pub fn decode(bytes: [u8; INST_BYTES], generation: Generation) -> Option<Inst> {
    Word { bits: u128::from_le_bytes(bytes), generation, layout: fields::layout(generation) }.inst()
}

fn stride(code: u32) -> Option<u8> {
    Some(1u8.checked_shl(code)? >> 1)
}

fn source_count(opcode: Opcode) -> usize {
    use Opcode::*;
    match opcode {
        Mov | Not | Rndu | Rndd | Rnde | Rndz | Lzd | Cbit | Wait => 1,
        Math(super::Math::Divide | super::Math::Quotient | super::Math::Remainder) => 2,
        Math(_) => 1,
        _ => 2,
    }
}

struct Word {
    bits: u128,
    generation: Generation,
    layout: &'static Layout,
}

impl Word {
    fn get(&self, field: Field) -> u32 {
        (self.bits >> field.1) as u32 & field.max()
    }

    fn is_set(&self, field: Field) -> bool {
        self.get(field) != 0
    }

    fn item<T: Copy + PartialEq>(&self, field: Field, table: &Table<T>) -> Option<T> {
        table.item(self.get(field), self.generation)
    }

    fn inst(&self) -> Option<Inst> {
        let layout = self.layout;
        if self.is_set(fields::COMPACTED) {
            return None;
        }
        let mut inst = Inst::new(self.opcode()?, 1 << self.get(layout.lanes), Reg::NULL, &[]);
        inst.first_lane = 8 * self.get(layout.quarter) as u8;
        inst.no_mask = self.is_set(layout.no_mask);
        inst.flag.number = self.get(layout.flag) as u8;
        if self.is_set(layout.vote) {
            let vote = self.item(layout.vote, &fields::VOTES)?;
            inst.predicate = Some(Predicate { vote, invert: self.is_set(layout.invert) });
        }
        if fields::OPCODES.code(inst.opcode, self.generation).is_some() {
            inst.condition = self.item(layout.condition, &fields::CONDITIONS);
        }
        if self.generation == Generation::Gen12 {
            inst.waits = self.waits(inst.is_unordered())?;
        }
        match inst.opcode {
            Opcode::Nop | Opcode::Branch(_) | Opcode::Sync(SyncKind::Nop | SyncKind::Barrier) => {}
            Opcode::Sync(_) => inst.src[0] = self.source(&layout.src[0])?,
            Opcode::Send(message) => self.payloads(&mut inst, message),
            opcode if opcode.is_ternary() => self.ternary(&mut inst)?,
            opcode => {
                inst.dst = self.reg(&layout.dst, self.item(layout.dst.ty, &fields::TYPES)?)?;
                for index in 0..source_count(opcode) {
                    inst.src[index] = self.source(&layout.src[index])?;
                }
            }
        }
        Some(inst)
    }

    fn opcode(&self) -> Option<Opcode> {
        let function = self.layout.condition;
        if let Some(kind) = self.item(fields::OPCODE, &fields::BRANCHES) {
            let skipped = if kind == BranchKind::Jump { INST_BYTES as i32 } else { 0 };
            let jump = (self.get(fields::JUMP) as i32).wrapping_add(skipped);
            let join = if fields::has_join(kind) { self.get(fields::JOIN) as i32 } else { jump };
            return Some(Opcode::Branch(Branch { kind, jump, join }));
        }
        match (self.get(fields::OPCODE), self.generation) {
            (fields::MATH, _) => self.item(function, &fields::FUNCTIONS).map(Opcode::Math),
            (fields::SYNC, Generation::Gen12) => {
                self.item(function, &fields::SYNCS).map(Opcode::Sync)
            }
            (fields::SEND, _) | (gen9::SPLIT_SEND, Generation::Gen9) => {
                self.message().map(Opcode::Send)
            }
            _ => self.item(fields::OPCODE, &fields::OPCODES),
        }
    }

    fn message(&self) -> Option<Message> {
        let layout = self.layout;
        let pieces = layout.descriptor.iter().rev();
        Some(Message {
            unit: self.item(layout.condition, &fields::UNITS)?,
            descriptor: pieces.fold(0, |high, &piece| high << piece.width() | self.get(piece)),
            data: self.get(layout.data_regs) as u8,
            ends_thread: self.is_set(layout.end_of_thread),
        })
    }

    fn payloads(&self, inst: &mut Inst, message: Message) {
        let [result, address, data] = self.layout.payloads;
        if self.is_set(result.0) {
            inst.dst = Reg::general(self.get(result.1));
        }
        inst.src[0] = Reg::general(self.get(address.1)).into();
        if message.data > 0 {
            inst.src[1] = Reg::general(self.get(data.1)).into();
        }
    }

    fn waits(&self, is_unordered: bool) -> Option<Waits> {
        let code = self.get(gen12::WAITS);
        let number = (code & 0xF) as u8;
        let (distance, token) = match code & !0xF {
            0 => (code, None),
            gen12::AWAIT_RESULT => (0, Some(Token::AwaitResult(number))),
            gen12::AWAIT_SOURCES => (0, Some(Token::AwaitSources(number))),
            gen12::SET => (0, Some(Token::Set(number))),
            gen12::DISTANCE_AND_TOKEN.. => {
                let token = if is_unordered { Token::Set } else { Token::AwaitResult };
                ((code - gen12::DISTANCE_AND_TOKEN) >> 4, Some(token(number)))
            }
            _ => return None,
        };
        Some(Waits { distance: distance as u8, token })
    }

    fn reg(&self, fields: &OperandFields, ty: Ty) -> Option<Reg> {
        let number = self.get(fields.number);
        let (file, number) = match self.is_set(fields.file) {
            true => (File::General, number),
            false => (fields::ARCHITECTURE.item(number & !0xF, self.generation)?, number & 0xF),
        };
        let offset = number * fields::register_bytes(file) + self.get(fields.byte);
        Some(Reg::new(file, ty).skip_bytes(offset).strided(stride(self.get(fields.horizontal))?))
    }

    fn source(&self, fields: &SourceFields) -> Option<Operand> {
        if self.get(fields.immediate.0) == fields.immediate.1 {
            let ty = self.item(fields.operand.ty, &fields::IMMEDIATE_TYPES)?;
            let unused_bits = if matches!(ty, Ty::Uw | Ty::W) { 16 } else { 0 };
            return Some(Operand::Imm(ty, self.get(fields::IMMEDIATE) >> unused_bits));
        }
        let mut reg = self.reg(&fields.operand, self.item(fields.operand.ty, &fields::TYPES)?)?;
        if !self.is_set(fields.width) {
            reg.stride = stride(self.get(fields.vertical))?;
        }
        Some(Reg { negate: self.is_set(fields.negate), abs: self.is_set(fields.abs), ..reg }.into())
    }

    fn ternary(&self, inst: &mut Inst) -> Option<()> {
        let is_gen9 = self.generation == Generation::Gen9;
        let operand = |index| if is_gen9 { self.align16(index) } else { self.align1(index) };
        inst.dst = operand(0)?.reg()?.strided(1);
        for (index, source) in inst.src.iter_mut().enumerate() {
            *source = operand(index + 1)?;
            if let Operand::Reg(reg) = source {
                reg.negate = self.is_set(self.layout.ternary_negate[index]);
                reg.abs = self.is_set(self.layout.ternary_abs[index]);
            }
        }
        if is_gen9 && self.get(gen9::WRITE_MASK) == 1 {
            inst.lanes = 1;
        }
        Some(())
    }

    fn align16(&self, index: usize) -> Option<Operand> {
        let code = self.get(gen9::TERNARY_TYPE[0]);
        let &(ty, _) = gen9::TERNARY_TYPES.iter().find(|entry| entry.1 == code)?;
        let is_scalar = index > 0 && self.is_set(gen9::REPLICATE[index - 1]);
        let reg = Reg::general(self.get(self.layout.ternary_number[index]));
        let reg = reg.skip_bytes(4 * self.get(gen9::TERNARY_DWORD[index]));
        Some(reg.typed(ty).strided(u8::from(!is_scalar)).into())
    }

    fn align1(&self, index: usize) -> Option<Operand> {
        let fields = &gen12::TERNARY[index];
        let code = self.get(gen12::TERNARY_FLOAT) << fields.ty.width() | self.get(fields.ty);
        let ty = fields::TYPES.item(code, self.generation)?;
        if index == 3 && self.is_set(gen12::TERNARY_IS_IMMEDIATE) {
            return Some(Operand::Imm(ty, self.get(gen12::TERNARY_IMMEDIATE)));
        }
        self.reg(fields, ty).map(Operand::Reg)
    }
}

#[cfg(all(test, feature = "compiler"))]
mod tests {
    use super::*;

    use crate::{Compilation, Target};

    #[test]
    fn mutated_code_is_listed() {
        const INSTRUCTIONS: usize = 4;
        for (target, generation) in
            [(Target::Gen9, Generation::Gen9), (Target::Gen12Lp, Generation::Gen12)]
        {
            let source = include_str!("../../../../tests/bundles/sample.cl");
            let code = Compilation::new(source, target).unwrap().code("weigh").unwrap();
            let samples: Vec<&[u8]> = code.chunks(INSTRUCTIONS * INST_BYTES).collect();
            crate::mutate::fuzz(&samples, move |code| {
                !listing(code, generation).contains("unknown")
            });
        }
    }
}
