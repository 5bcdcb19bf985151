//! Divergent control flow: which lanes are on, and where the others wait.

use super::instruction::{Action, Branch, Instruction, Jump};
use super::program::Program;
use super::registers::Registers;
use crate::sim::bits::low_bits;
use crate::sim::violation::{Checked, require};

/// A thread's place in its program. Places are instruction indices; masks are by channel.
#[derive(Default)]
pub struct Flow {
    /// The instruction to run next.
    pub next: usize,
    pub active: u32,
    /// Lanes that are off until control reaches a place.
    waiting: Vec<(usize, u32)>,
    /// While control is before this place, the thread only keeps its fused partner company.
    idle_until: usize,
    /// Whether it has met a nested branch while idle. That is what confuses the hardware into
    /// running its NoMask instructions (Wa_1407528679).
    leaking: bool,
}

impl Flow {
    pub fn new(active: u32) -> Self {
        Self { active, ..Self::default() }
    }

    /// Moves on to the next instruction, and turns on the lanes that wait there.
    #[inline(always)]
    pub fn advance(&mut self) -> usize {
        let place = self.next;
        self.wake(place);
        self.next += 1;
        if place >= self.idle_until {
            (self.idle_until, self.leaking) = (0, false);
        }
        place
    }

    /// Whether the thread is in a block that it would have skipped, were it not fused.
    pub fn is_idle(&self) -> bool {
        self.idle_until != 0
    }

    /// Whether hardware drops `instruction`, as it should, because the thread is idle.
    pub fn drops(&self, instruction: &Instruction) -> bool {
        let moves_lanes = matches!(instruction.action, Action::Branch(it) if it.jump != Jump::Jmpi);
        self.is_idle() && !self.leaking && !moves_lanes
    }

    #[inline(always)]
    fn wake(&mut self, place: usize) {
        if let Some(found) = self.waiting.iter().position(|waiting| waiting.0 == place) {
            self.active |= self.waiting.swap_remove(found).1;
        }
    }

    fn park(&mut self, lanes: u32, place: usize) {
        self.active &= !lanes;
        match self.waiting.iter_mut().find(|waiting| waiting.0 == place) {
            Some(waiting) => waiting.1 |= lanes,
            None if lanes != 0 => self.waiting.push((place, lanes)),
            None => {}
        }
    }

    /// Takes a branch. `predicate` has one bit per lane of the instruction. With `fused`, a
    /// forward jump that no lane needs is not taken, as when the partner EU needs the block.
    pub fn branch(
        &mut self,
        program: &Program,
        (instruction, branch): (&Instruction, &Branch),
        predicate: u32,
        registers: &mut Registers,
        fused: bool,
    ) -> Checked {
        // A branch of one lane decides for all.
        let (range, predicate) = match instruction.lanes as u32 {
            1 => (!0, if predicate & 1 == 1 { !0 } else { 0 }),
            lanes => (
                low_bits(lanes) << instruction.first_channel,
                predicate << instruction.first_channel,
            ),
        };
        let (taking, staying) = (self.active & range & predicate, self.active & range & !predicate);
        let (jip, uip) = (program.index_of(branch.jip)?, program.index_of(branch.uip)?);
        let backward = uip < self.next;
        match branch.jump {
            Jump::Jmpi => {
                if predicate & range != 0 {
                    self.next = jip;
                }
                return Ok(());
            }
            Jump::Call | Jump::While | Jump::Goto if backward || branch.jump != Jump::Goto => {
                if branch.jump == Jump::Call {
                    registers.set_dword(branch.link, instruction.next_offset());
                    registers.set_dword(branch.link + 4, taking);
                }
                if taking != 0 {
                    self.park(staying, self.next);
                    self.next = uip;
                }
                return Ok(());
            }
            Jump::Ret => return self.leave_call(program, registers, branch.link, taking),
            Jump::If => self.park(staying, jip),
            Jump::Else => self.park(self.active & range, uip),
            Jump::Break => self.park(taking, uip + 1),
            // On Gen9 it is the lanes whose predicate is false that a forward `goto` moves.
            Jump::Goto if !program.part.is_gen12() => self.park(staying, uip),
            Jump::Cont | Jump::Goto => self.park(taking, uip),
            _ => {}
        }
        self.leaking |= self.is_idle()
            && matches!(branch.jump, Jump::If | Jump::Break | Jump::Cont | Jump::Goto);
        self.wake(self.next);
        if self.active & range == 0 { self.skip_to(jip, fused) } else { Ok(()) }
    }

    fn skip_to(&mut self, target: usize, fused: bool) -> Checked {
        let skipped = self.next..target;
        let passed = self.waiting.iter().any(|waiting| skipped.contains(&waiting.0));
        require!(!passed, "the JIP jumps over a place where lanes wait");
        if fused && self.active == 0 && !skipped.is_empty() {
            self.idle_until = self.idle_until.max(target);
        } else {
            self.next = target;
        }
        Ok(())
    }

    fn leave_call(
        &mut self,
        program: &Program,
        registers: &Registers,
        link: usize,
        lanes: u32,
    ) -> Checked {
        let caller = program.index_of(registers.dword(link).into())?;
        self.park(lanes, caller);
        let returned = self.waiting.iter().find(|waiting| waiting.0 == caller).map_or(0, |it| it.1);
        if registers.dword(link + 4) & !returned == 0 {
            self.next = caller;
        }
        Ok(())
    }
}
