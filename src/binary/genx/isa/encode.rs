//! Instructions to bytes.

use std::fmt::Debug;

use super::fields::{self, Field, Layout, OperandFields, SourceFields, Table, gen9, gen12};
use super::*;

/// The machine code of `insts`, or a description of one that the hardware cannot express.
pub fn encode(insts: &[Inst], generation: Generation) -> Result<Vec<u8>, String> {
    let mut code = Vec::with_capacity(insts.len() * INST_BYTES);
    for inst in insts {
        let mut word =
            Word { bits: 0, generation, layout: fields::layout(generation), valid: true };
        word.inst(inst);
        if !word.valid {
            return Err(format!("cannot encode {inst:?}"));
        }
        code.extend(word.bits.to_le_bytes());
    }
    Ok(code)
}

/// 0, 1, 2, 4... as 0, 1, 2, 3...
fn stride_code(stride: u32) -> u32 {
    stride.checked_ilog2().map_or(0, |log| log + 1)
}

struct Word {
    bits: u128,
    generation: Generation,
    layout: &'static Layout,
    /// Cleared by a value that its field cannot hold.
    valid: bool,
}

impl Word {
    fn set(&mut self, field: Field, value: impl Into<u32>) {
        let value = value.into();
        self.valid &= value <= field.max();
        self.bits |= u128::from(value) << field.1;
    }

    fn spread(&mut self, pieces: &[Field], mut value: u32) {
        for &piece in pieces {
            self.set(piece, value & piece.max());
            value >>= piece.width();
        }
        self.valid &= value == 0;
    }

    fn code<T: Copy + PartialEq + Debug>(&mut self, table: &Table<T>, item: T) -> u32 {
        let code = table.code(item, self.generation);
        self.valid &= code.is_some();
        code.unwrap_or(0)
    }

    fn name<T: Copy + PartialEq + Debug>(&mut self, field: Field, table: &Table<T>, item: T) {
        let code = self.code(table, item);
        self.set(field, code);
    }

    fn is_gen9(&self) -> bool {
        self.generation == Generation::Gen9
    }

    fn inst(&mut self, inst: &Inst) {
        self.controls(inst);
        match inst.opcode {
            Opcode::Send(message) => self.send(inst, message),
            Opcode::Branch(branch) => self.branch(branch),
            Opcode::Sync(kind) => self.sync(inst, kind),
            Opcode::Math(function) => {
                self.set(fields::OPCODE, fields::MATH);
                self.name(self.layout.condition, &fields::FUNCTIONS, function);
                self.operands(inst);
            }
            opcode => {
                self.name(fields::OPCODE, &fields::OPCODES, opcode);
                match opcode {
                    Opcode::Nop => {}
                    opcode if opcode.is_ternary() => self.ternary(inst),
                    _ => self.operands(inst),
                }
            }
        }
    }

    fn controls(&mut self, inst: &Inst) {
        let layout = self.layout;
        // Align16 has no single lane: it runs four and writes one.
        let is_widened = self.is_gen9() && inst.opcode == Opcode::Mad && inst.lanes == 1;
        self.set(layout.lanes, if is_widened { 4 } else { inst.lanes }.ilog2());
        self.set(layout.quarter, inst.first_lane / 8);
        self.set(layout.no_mask, inst.no_mask);
        self.set(layout.write_accumulator, inst.opcode == Opcode::Mach);
        if let Some(predicate) = inst.predicate {
            self.name(layout.vote, &fields::VOTES, predicate.vote);
            self.set(layout.invert, predicate.invert);
        }
        if let Some(condition) = inst.condition {
            self.name(layout.condition, &fields::CONDITIONS, condition);
        }
        if inst.predicate.is_some() || inst.condition.is_some() {
            self.set(layout.flag, inst.flag.number);
        }
        match self.generation {
            Generation::Gen9 => self.set(gen9::THREAD_SWITCH, inst.switches_thread()),
            Generation::Gen12 => self.waits(inst),
        }
    }

    fn waits(&mut self, inst: &Inst) {
        let distance = u32::from(inst.waits.distance);
        let both = gen12::DISTANCE_AND_TOKEN + (distance << 4);
        let code = match (inst.waits.token, distance) {
            (None, _) => distance,
            (Some(Token::Set(token)), 0) => gen12::SET + u32::from(token),
            (Some(Token::AwaitResult(token)), 0) => gen12::AWAIT_RESULT + u32::from(token),
            (Some(Token::AwaitSources(token)), 0) => gen12::AWAIT_SOURCES + u32::from(token),
            (Some(Token::Set(token)), _) => both + u32::from(token),
            (Some(Token::AwaitResult(token)), _) if !inst.is_unordered() => both + u32::from(token),
            _ => u32::MAX,
        };
        self.set(gen12::WAITS, code);
    }

    /// Sets everything of a register but its type and strides.
    fn place(&mut self, fields: &OperandFields, reg: Reg) {
        let (offset, bytes) = (u32::from(reg.offset), fields::register_bytes(reg.file));
        let first = match reg.file {
            File::General => 0,
            file => self.code(&fields::ARCHITECTURE, file),
        };
        self.set(fields.file, reg.file == File::General);
        self.set(fields.number, first + offset / bytes);
        self.set(fields.byte, offset % bytes);
    }

    fn operands(&mut self, inst: &Inst) {
        let layout = self.layout;
        self.place(&layout.dst, inst.dst);
        self.name(layout.dst.ty, &fields::TYPES, inst.dst.ty);
        self.set(layout.dst.horizontal, stride_code(inst.dst.stride.max(1).into()));
        self.valid &=
            !matches!(inst.src, [Operand::Imm(..), Operand::Reg(_) | Operand::Imm(..), _]);
        for (fields, source) in layout.src.iter().zip(inst.src) {
            self.source(fields, source, inst.lanes.into());
        }
    }

    fn source(&mut self, fields: &SourceFields, source: Operand, lanes: u32) {
        match source {
            Operand::None => {}
            Operand::Imm(ty, bits) => {
                self.set(fields.immediate.0, fields.immediate.1);
                self.name(fields.operand.ty, &fields::IMMEDIATE_TYPES, ty);
                let is_word = matches!(ty, Ty::Uw | Ty::W);
                self.set(
                    fields::IMMEDIATE,
                    if is_word { bits << 16 | bits & 0xFFFF } else { bits },
                );
            }
            Operand::Reg(reg) => {
                let [vertical, width, horizontal] = reg.region(lanes);
                self.place(&fields.operand, reg);
                self.name(fields.operand.ty, &fields::TYPES, reg.ty);
                self.set(fields.vertical, stride_code(vertical));
                self.set(fields.width, width.ilog2());
                self.set(fields.operand.horizontal, stride_code(horizontal));
                self.set(fields.negate, reg.negate);
                self.set(fields.abs, reg.abs);
            }
        }
    }

    fn ternary(&mut self, inst: &Inst) {
        for (index, source) in inst.src.into_iter().enumerate() {
            if let Operand::Reg(reg) = source {
                self.set(self.layout.ternary_negate[index], reg.negate);
                self.set(self.layout.ternary_abs[index], reg.abs);
            }
        }
        match self.generation {
            Generation::Gen9 => self.ternary_align16(inst),
            Generation::Gen12 => self.ternary_align1(inst),
        }
    }

    fn ternary_align16(&mut self, inst: &Inst) {
        self.set(gen9::ALIGN16, true);
        self.set(gen9::WRITE_MASK, if inst.lanes == 1 { 0x1u32 } else { 0xF });
        let ty = gen9::TERNARY_TYPES.iter().find(|(ty, _)| *ty == inst.dst.ty);
        for field in gen9::TERNARY_TYPE {
            self.set(field, ty.map_or(u32::MAX, |&(_, code)| code));
        }
        self.valid &= inst.source_regs().count() == 3 && inst.dst.offset.is_multiple_of(16);
        for (index, reg) in [inst.dst].into_iter().chain(inst.source_regs()).enumerate() {
            let offset = u32::from(reg.offset);
            self.valid &= reg.file == File::General && reg.stride <= 1 && reg.ty == inst.dst.ty;
            self.set(self.layout.ternary_number[index], offset / REG_BYTES);
            self.set(gen9::TERNARY_DWORD[index], offset % REG_BYTES / 4);
            if let Some(source) = index.checked_sub(1) {
                self.set(gen9::REPLICATE[source], reg.stride == 0);
                self.set(gen9::SWIZZLE[source], gen9::SWIZZLE_XYZW);
            }
        }
    }

    fn ternary_type(&mut self, fields: &OperandFields, ty: Ty) {
        let code = self.code(&fields::TYPES, ty);
        self.set(fields.ty, code & fields.ty.max());
    }

    fn ternary_align1(&mut self, inst: &Inst) {
        self.set(gen12::TERNARY_FLOAT, inst.dst.ty.is_float());
        self.valid &= inst.dst.offset.is_multiple_of(8) && inst.dst.stride <= 1;
        if let (Opcode::Mad | Opcode::Dp4a, Operand::Reg(third @ Reg { stride: 1.., .. })) =
            (inst.opcode, inst.src[2])
        {
            self.valid &= third.suits_third_source() && inst.dst.suits_third_source();
        }
        self.place(&gen12::TERNARY[0], inst.dst);
        self.ternary_type(&gen12::TERNARY[0], inst.dst.ty);
        for (index, (fields, source)) in gen12::TERNARY[1..].iter().zip(inst.src).enumerate() {
            match source {
                Operand::Reg(reg) => {
                    self.place(fields, reg);
                    self.ternary_type(fields, reg.ty);
                    self.set(fields.horizontal, stride_code(reg.stride.into()));
                    if let Some(pieces) = gen12::TERNARY_VERTICAL.get(index) {
                        self.valid &= reg.stride <= 1;
                        let vertical = u32::from(reg.stride * inst.lanes.min(8));
                        self.spread(pieces, stride_code(vertical).saturating_sub(1));
                    }
                }
                Operand::Imm(ty @ (Ty::Uw | Ty::W), bits) if index == 2 => {
                    self.set(gen12::TERNARY_IS_IMMEDIATE, true);
                    self.ternary_type(fields, ty);
                    self.set(gen12::TERNARY_IMMEDIATE, bits & 0xFFFF);
                }
                _ => self.valid = false,
            }
        }
    }

    fn send(&mut self, inst: &Inst, message: Message) {
        let layout = self.layout;
        let is_split = self.is_gen9() && message.data > 0;
        self.set(fields::OPCODE, if is_split { gen9::SPLIT_SEND } else { fields::SEND });
        self.name(layout.condition, &fields::UNITS, message.unit);
        self.spread(layout.descriptor, message.descriptor);
        self.set(layout.data_regs, message.data);
        self.set(layout.end_of_thread, message.ends_thread);
        let payloads = [inst.dst].into_iter().chain(inst.source_regs());
        for (index, (reg, &(file, number))) in payloads.zip(&layout.payloads).enumerate() {
            let offset = u32::from(reg.offset);
            self.valid &= offset.is_multiple_of(REG_BYTES);
            self.valid &= matches!(reg.file, File::General | File::Null);
            // The address of a split send is always in a general register.
            self.set(file, reg.file == File::General && !(is_split && index == 1));
            self.set(number, offset / REG_BYTES);
        }
        if self.is_gen9() && !is_split {
            self.set(layout.dst.horizontal, stride_code(1));
            self.mark_immediate(1, Ty::Ud);
        }
    }

    /// Says that a source is an immediate whose bits are set elsewhere.
    fn mark_immediate(&mut self, index: usize, ty: Ty) {
        let fields = &self.layout.src[index];
        self.set(fields.immediate.0, fields.immediate.1);
        if self.is_gen9() {
            self.name(fields.operand.ty, &fields::IMMEDIATE_TYPES, ty);
        }
    }

    fn branch(&mut self, branch: Branch) {
        let layout = self.layout;
        self.name(fields::OPCODE, &fields::BRANCHES, branch.kind);
        // On Gen9 a plain `else` can skip its `endif` (Wa_220160235).
        let needs_control = self.is_gen9() && branch.kind == BranchKind::Else;
        self.valid &= branch.has_branch_control() == needs_control;
        self.set(layout.write_accumulator, needs_control);
        let has_join = fields::has_join(branch.kind);
        if has_join {
            self.set(fields::JOIN, branch.join as u32);
        }
        if self.is_gen9() {
            self.set(layout.dst.horizontal, stride_code(1));
            self.mark_immediate(usize::from(!has_join), Ty::D);
        } else {
            (0..=usize::from(has_join)).for_each(|index| self.mark_immediate(index, Ty::D));
        }
        if branch.kind == BranchKind::Jump {
            self.set(layout.dst.number, gen9::IP);
            self.set(layout.src[0].operand.number, gen9::IP);
            // `jmpi` alone counts from the next instruction.
            self.set(fields::JUMP, (branch.jump - INST_BYTES as i32) as u32);
        } else {
            self.set(fields::JUMP, branch.jump as u32);
        }
    }

    fn sync(&mut self, inst: &Inst, kind: SyncKind) {
        let layout = self.layout;
        self.set(fields::OPCODE, fields::SYNC);
        self.name(layout.condition, &fields::SYNCS, kind);
        self.set(layout.dst.horizontal, stride_code(1));
        self.source(&layout.src[0], inst.src[0], 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_third_source_that_gen12_cannot_address_is_refused() {
        let dwords = |number| Reg::general(number).typed(Ty::D);
        let encodes = |factor: Reg| {
            let sources = [dwords(4), dwords(6), factor].map(Operand::Reg);
            encode(&[Inst::new(Opcode::Mad, 16, dwords(2), &sources)], Generation::Gen12).is_ok()
        };
        let [low, high] = [0, 1].map(|index| dwords(8).piece(Ty::Uw, index));
        assert_eq!(
            [low, high.lane(0), high, low.strided(1)].map(encodes),
            [true, true, false, false]
        );
    }

    #[test]
    fn an_else_that_jumps_to_its_endif_is_refused_on_gen9() {
        let encodes = |generation, jump| {
            let branch = Opcode::Branch(Branch { kind: BranchKind::Else, jump, join: 48 });
            encode(&[Inst::new(branch, 16, Reg::NULL, &[])], generation).is_ok()
        };
        assert!(!encodes(Generation::Gen9, 48));
        assert!(encodes(Generation::Gen9, 32) && encodes(Generation::Gen12, 48));
    }
}
