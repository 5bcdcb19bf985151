//! The machine IR: a flat list of instructions on virtual registers, with structured markers.
//!
//! Only a comparison of 16-bit values covers more than 16 lanes, so SIMD32 is two interleaved
//! halves with registers of their own. Flags are physical from the start.

use smallvec::SmallVec;

use crate::binary::genx::isa::*;

/// What a virtual register is for, which says how it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It is written within one basic block, and its life starts at the first write.
    Temporary,
    /// A temporary that gathers a message's data. Copies write each part of it, once.
    Payload,
    /// A loop parameter, or a result of an `if` or a loop. Several places each write all of it.
    Variable,
    /// It arrives with the thread, at this byte of the register file, and is never written.
    Pinned(u16),
    /// A temporary that stands in for a spilled register.
    Reload,
    /// It takes no space, and only names what a flag holds.
    FlagContents,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VRegInfo {
    /// A power of two, or whole registers.
    pub bytes: u32,
    pub role: Role,
    /// Each lane reads and writes only its own elements, under the execution mask.
    pub per_lane: bool,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub generation: Generation,
    /// 8, 16 or 32.
    pub width: u32,
    pub insts: Vec<Inst>,
    pub vregs: Vec<VRegInfo>,
}

impl Program {
    pub fn new(generation: Generation, width: u32) -> Self {
        Self { generation, width, insts: Vec::new(), vregs: Vec::new() }
    }

    pub fn info(&self, vreg: VReg) -> VRegInfo {
        self.vregs[vreg.index()]
    }

    pub fn is_pinned(&self, vreg: VReg) -> bool {
        matches!(self.info(vreg).role, Role::Pinned(_))
    }

    pub fn add_vreg(&mut self, info: VRegInfo) -> VReg {
        self.vregs.push(info);
        VReg(self.vregs.len() as u32 - 1)
    }

    pub fn add_reg(&mut self, ty: Ty, info: VRegInfo) -> Reg {
        Reg::new(File::Virtual(self.add_vreg(info)), ty)
    }

    /// Replaces each virtual register by the place that `place` gives for its first byte.
    pub fn rename(&mut self, mut place: impl FnMut(VReg) -> (File, u16)) {
        for reg in self.insts.iter_mut().flat_map(Inst::regs_mut) {
            if let Some(vreg) = reg.vreg() {
                let (file, offset) = place(vreg);
                *reg = Reg { file, offset: offset + reg.offset, ..*reg };
            }
        }
        self.insts.retain(|inst| {
            inst.copied()
                .is_none_or(|from| (from.file, from.offset) != (inst.dst.file, inst.dst.offset))
        });
    }

    /// Each instruction, and the number of loops around it.
    pub fn with_loop_depth(&self) -> impl Iterator<Item = (&Inst, u32)> {
        self.insts.iter().scan(0, |depth, inst| {
            match inst.opcode {
                Opcode::Pseudo(Pseudo::Loop(_)) => *depth += 1,
                Opcode::Pseudo(Pseudo::EndLoop) => *depth -= 1,
                _ => {}
            }
            Some((inst, *depth))
        })
    }

    /// Removes the instructions on which no effect of the program depends.
    pub fn remove_dead_code(&mut self) {
        let mut writers = vec![SmallVec::<[usize; 2]>::new(); self.vregs.len()];
        let mut pending = Vec::new();
        let mut live = vec![false; self.insts.len()];
        for (index, inst) in self.insts.iter().enumerate() {
            let flag = inst.flag.contents.filter(|_| inst.writes_flag());
            for vreg in inst.dst.vreg().into_iter().chain(flag) {
                writers[vreg.index()].push(index);
            }
            if has_effect(inst) {
                live[index] = true;
                pending.push(index);
            }
        }
        while let Some(index) = pending.pop() {
            let inst = &self.insts[index];
            let flag = inst.flag.contents.filter(|_| inst.reads_flag());
            // A fence is awaited by overwriting its reply.
            let reply = inst.message().and(inst.dst.vreg());
            for vreg in inst.source_regs().filter_map(Reg::vreg).chain(flag).chain(reply) {
                let writers = std::mem::take(&mut writers[vreg.index()]).into_iter();
                pending
                    .extend(writers.filter(|&writer| !std::mem::replace(&mut live[writer], true)));
            }
        }
        let mut live = live.into_iter();
        self.insts.retain(|_| live.next() == Some(true));
    }
}

/// The send of a block or scratch `message`, which moves whole registers to or from `data`.
pub fn send_registers(message: Message, header: Reg, data: Reg) -> Inst {
    let lanes = if message.result_regs().max(message.data_regs()) > 1 { 16 } else { 8 };
    let send = Opcode::Send(message);
    match message.is_load() {
        true => Inst::unmasked(send, lanes, data, &[header.into()]),
        false => Inst::unmasked(send, lanes, Reg::NULL, &[header.into(), data.into()]),
    }
}

fn has_effect(inst: &Inst) -> bool {
    match inst.message() {
        Some(message) => !message.is_load(),
        None => inst.dst.vreg().is_none() && !inst.writes_flag(),
    }
}
