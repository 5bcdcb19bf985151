//! Moves virtual registers to scratch memory: stored after each write, loaded before each read.
//!
//! Scratch messages move whole registers whatever the execution mask says, so a write that must
//! leave some lanes as they were starts with a load.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::intervals::Interval;
use crate::binary::genx::isa::*;
use crate::compiler::backend::genx::program::{Program, Role, VRegInfo, send_registers};

/// For how many instructions a reloaded value is kept for further readers.
const REUSE_DISTANCE: usize = 3;
/// The most registers in one scratch message.
const MAX_MESSAGE_REGS: u32 = 4;

/// Spills until at most `limit` bytes are live at once, to scratch space after the first `used`
/// registers of it. Gives the new number of those.
pub fn spill(program: &mut Program, intervals: &[Interval], limit: u32, used: u32) -> u32 {
    let victims = choose(program, intervals, limit);
    let (slots, used) = assign_slots(program, &victims, used);
    let insts = std::mem::take(&mut program.insts);
    let mut spiller = Spiller { program, slots, recent: Vec::new(), is_leaving: false };
    for (index, inst) in insts.into_iter().enumerate() {
        spiller.rewrite(index, inst);
    }
    used
}

/// The intervals to spill, by their starts: those that free the most space for the least traffic.
fn choose<'a>(program: &Program, all: &'a [Interval], limit: u32) -> Vec<&'a Interval> {
    let bytes = |index: usize| program.info(all[index].vreg).bytes;
    let mut is_spilled = vec![false; all.len()];
    let mut ending = BinaryHeap::new();
    let mut candidates = BinaryHeap::new();
    let mut pressure = 0;
    for (index, interval) in all.iter().enumerate() {
        let now = interval.points.start;
        while let Some(&Reverse((end, ended))) = ending.peek()
            && end <= now
        {
            pressure -= if is_spilled[ended] { 0 } else { bytes(ended) };
            ending.pop();
        }
        pressure += bytes(index);
        ending.push(Reverse((interval.points.end, index)));
        if !matches!(program.info(interval.vreg).role, Role::Pinned(_) | Role::Reload) {
            let freed = interval.points.len() as u64 * u64::from(bytes(index).min(2 * REG_BYTES));
            candidates.push((freed * 16 / interval.weight, index));
        }
        while pressure > limit
            && let Some((_, victim)) = candidates.pop()
        {
            if all[victim].points.end > now {
                is_spilled[victim] = true;
                pressure -= bytes(victim);
            }
        }
    }
    all.iter()
        .zip(is_spilled)
        .filter_map(|(interval, spilled)| spilled.then_some(interval))
        .collect()
}

/// The first scratch register of each victim, and the end of them all.
fn assign_slots(
    program: &Program,
    victims: &[&Interval],
    mut used: u32,
) -> (Vec<Option<u32>>, u32) {
    let mut slots = vec![None; program.vregs.len()];
    // For each size, the slots by when they fall free.
    let mut pools = std::collections::BTreeMap::<u32, BinaryHeap<_>>::new();
    for victim in victims {
        let regs = program.info(victim.vreg).bytes.div_ceil(REG_BYTES);
        let pool = pools.entry(regs).or_default();
        let slot = match pool.peek() {
            Some(&Reverse((end, slot))) if end <= victim.points.start => {
                pool.pop();
                slot
            }
            _ => {
                used += regs;
                used - regs
            }
        };
        pool.push(Reverse((victim.points.end, slot)));
        slots[victim.vreg.index()] = Some(slot);
    }
    (slots, used)
}

/// A temporary copy of some scratch registers.
#[derive(Clone)]
struct Reload {
    scratch: Range<u32>,
    reg: Reg,
    /// The index of the instruction for which it was made.
    made: usize,
}

struct Spiller<'a> {
    program: &'a mut Program,
    slots: Vec<Option<u32>>,
    /// Reloads that still equal the memory behind them.
    recent: Vec<Reload>,
    /// Between [`Pseudo::Leave`] and its break, where only some lanes write.
    is_leaving: bool,
}

impl Spiller<'_> {
    fn rewrite(&mut self, index: usize, original: Inst) {
        let mut inst = original;
        self.recent
            .retain(|reload| !inst.is_control_flow() && index <= reload.made + REUSE_DISTANCE);
        if inst.is_control_flow() {
            self.is_leaving = inst.opcode == Opcode::Pseudo(Pseudo::Leave);
        }
        for (position, source) in inst.src.iter_mut().enumerate() {
            if let (Operand::Reg(reg), Some(read)) = (source, original.read(position))
                && let Some(scratch) = self.scratch(&read)
            {
                let known = self.recent.iter().find(|reload| reload.scratch == scratch).cloned();
                redirect(reg, &known.unwrap_or_else(|| self.open(scratch, index, true)));
            }
        }
        let Some(scratch) = self.scratch(&inst.written()) else {
            return self.program.insts.push(inst);
        };
        if inst.opcode == Opcode::Pseudo(Pseudo::Declare) {
            return;
        }
        self.recent
            .retain(|old| old.scratch.end <= scratch.start || scratch.end <= old.scratch.start);
        let reload = self.open(scratch, index, !self.replaces_all(&inst));
        redirect(&mut inst.dst, &reload);
        self.program.insts.push(inst);
        self.transfer(Direction::Write, &reload);
    }

    /// The scratch registers behind a footprint, if it is spilled.
    fn scratch(&self, footprint: &Footprint) -> Option<Range<u32>> {
        let File::Virtual(vreg) = footprint.file else { return None };
        let (slot, regs) = ((*self.slots.get(vreg.index())?)?, footprint.registers());
        Some(slot + regs.start..slot + regs.end)
    }

    /// Whether nothing that the registers written held before is needed after.
    fn replaces_all(&self, inst: &Inst) -> bool {
        let Some(info) = inst.dst.vreg().map(|vreg| self.program.info(vreg)) else { return false };
        let bytes = inst.written().bytes;
        let is_whole = bytes.len() as u32 == info.bytes
            || (bytes.start.is_multiple_of(REG_BYTES) && bytes.end.is_multiple_of(REG_BYTES));
        let spares_lanes = !inst.no_mask && (info.role == Role::Variable || !info.per_lane);
        let is_partial = inst.dst.stride > 1 || inst.writes_conditionally() || self.is_leaving;
        is_whole && !spares_lanes && !is_partial
    }

    fn open(&mut self, scratch: Range<u32>, made: usize, load: bool) -> Reload {
        let bytes = scratch.len() as u32 * REG_BYTES;
        let reg =
            self.program.add_reg(Ty::Ud, VRegInfo { bytes, role: Role::Reload, per_lane: false });
        let reload = Reload { scratch, reg, made };
        if load {
            self.transfer(Direction::Read, &reload);
        }
        self.recent.push(reload.clone());
        reload
    }

    fn transfer(&mut self, direction: Direction, reload: &Reload) {
        let mut first = reload.scratch.start;
        while first < reload.scratch.end {
            let regs = 1 << (reload.scratch.end - first).min(MAX_MESSAGE_REGS).ilog2();
            let reg = reload.reg.skip_bytes((first - reload.scratch.start) * REG_BYTES);
            let message = Message::scratch(direction, first, regs);
            self.program.insts.push(send_registers(message, Reg::HEADER, reg));
            first += regs;
        }
    }
}

fn redirect(reg: &mut Reg, reload: &Reload) {
    *reg = Reg { file: reload.reg.file, offset: reg.offset % REG_BYTES as u16, ..*reg };
}
