//! Linear scan over the register file, to the dword.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::intervals::Interval;
use crate::binary::genx::isa::{LAST_REG, REG_BYTES, REG_COUNT};
use crate::compiler::backend::genx::program::{Program, Role};
use crate::compiler::backend::genx::set_bits;

/// Which free space to take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    /// Go round the file, so that reuse seldom makes one instruction wait for another.
    RoundRobin,
    /// Small values low and large ones high, so that few gaps are wasted.
    Tight,
}

const EVEN_REGS: u128 = u128::MAX / 3;

struct RegisterFile {
    /// For each register, one bit for each dword in use.
    dwords: [u8; REG_COUNT as usize],
    /// The registers with no dword in use.
    empty: u128,
    /// The registers with some in use and some not.
    partial: u128,
    /// Where [`Fit::RoundRobin`] looks first.
    cursor: u32,
}

impl RegisterFile {
    fn new() -> Self {
        let empty = !(1 | 1 << LAST_REG);
        Self { dwords: [0; REG_COUNT as usize], empty, partial: 0, cursor: 0 }
    }

    /// Takes free bytes, or frees taken ones.
    fn toggle(&mut self, offset: u32, bytes: u32) {
        let mask = u8::MAX >> (8 - bytes.min(REG_BYTES).div_ceil(4)) << (offset % REG_BYTES / 4);
        for reg in offset / REG_BYTES..(offset + bytes).div_ceil(REG_BYTES) {
            let dwords = &mut self.dwords[reg as usize];
            *dwords ^= mask;
            let assign = |set: u128, on: bool| set & !(1 << reg) | u128::from(on) << reg;
            self.empty = assign(self.empty, *dwords == 0);
            self.partial = assign(self.partial, !matches!(*dwords, 0 | u8::MAX));
        }
    }

    /// An aligned gap in a register that already holds scalars.
    fn find_gap(&self, bytes: u32) -> Option<u32> {
        let count = bytes.div_ceil(4);
        let mask = u8::MAX >> (8 - count);
        set_bits(self.partial).find_map(|reg| {
            let is_free = |dword: &u32| self.dwords[reg as usize] & mask << dword == 0;
            let dword = (0..8).step_by(count as usize).find(is_free)?;
            Some(reg * REG_BYTES + 4 * dword)
        })
    }

    fn find(&mut self, bytes: u32, fit: Fit) -> Option<u32> {
        if bytes < REG_BYTES
            && let Some(offset) = self.find_gap(bytes)
        {
            return Some(offset);
        }
        let regs = bytes.div_ceil(REG_BYTES);
        let aligned = if regs > 1 { EVEN_REGS } else { u128::MAX };
        let starts = (0..regs).fold(aligned, |starts, reg| starts & self.empty >> reg);
        let highest = starts.checked_ilog2()?;
        let ahead = starts >> self.cursor << self.cursor;
        let reg = match fit {
            Fit::RoundRobin if ahead != 0 => ahead.trailing_zeros(),
            Fit::Tight if regs > 2 => highest,
            _ => starts.trailing_zeros(),
        };
        self.cursor = reg + regs;
        Some(reg * REG_BYTES)
    }
}

/// The first byte of each virtual register, if all of them fit.
pub fn place(program: &Program, intervals: &[Interval], fit: Fit) -> Option<Vec<u16>> {
    let mut file = RegisterFile::new();
    let mut places = vec![0; program.vregs.len()];
    let mut active = BinaryHeap::new();
    for interval in intervals {
        while let Some(&Reverse((end, offset, bytes))) = active.peek()
            && end <= interval.points.start
        {
            file.toggle(offset, bytes);
            active.pop();
        }
        let info = program.info(interval.vreg);
        let offset = match info.role {
            Role::Pinned(offset) => offset.into(),
            _ => file.find(info.bytes, fit)?,
        };
        file.toggle(offset, info.bytes);
        places[interval.vreg.index()] = offset as u16;
        active.push(Reverse((interval.points.end, offset, info.bytes)));
    }
    Some(places)
}
