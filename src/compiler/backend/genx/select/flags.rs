//! The flag registers, as a cache of conditions.
//!
//! A condition that may be needed again is also saved to a scalar register, one bit per lane. Dead
//! code removal drops the save if the flag was never lost.

use smallvec::SmallVec;

use crate::binary::genx::isa::{Flag, Inst, Predicate, Vote};
use crate::compiler::lanes::Value;

/// What a flag can stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Condition(Value),
    /// The lanes that are on, with zeros for the rest, in the basic block with this number.
    LiveLanes(u32),
}

/// A condition, ready in a flag.
#[derive(Clone, Copy, Debug)]
pub struct Test {
    pub flag: Flag,
    pub predicate: Predicate,
    /// Only the first bit is set up, which is all that a scalar instruction reads.
    pub is_scalar: bool,
}

impl Test {
    pub fn new(flag: Flag, is_scalar: bool) -> Self {
        Self { flag, predicate: Predicate { vote: Vote::Own, invert: false }, is_scalar }
    }

    pub fn guard(self, inst: Inst) -> Inst {
        Inst { predicate: Some(self.predicate), flag: self.flag, ..inst }
    }
}

impl std::ops::Not for Test {
    type Output = Self;

    fn not(self) -> Self {
        Self { predicate: !self.predicate, ..self }
    }
}

#[derive(Clone, Copy, Default)]
struct Slot {
    holds: Option<(Meaning, Test)>,
    /// The clock when it was last written, and when it was last wanted.
    written: u32,
    used: u32,
}

pub struct Flags {
    slots: SmallVec<[Slot; 4]>,
    clock: u32,
}

impl Flags {
    pub fn new(width: u32) -> Self {
        Self {
            slots: SmallVec::from_elem(Slot::default(), if width == 32 { 2 } else { 4 }),
            clock: 0,
        }
    }

    fn tick(&mut self) -> u32 {
        self.clock += 1;
        self.clock
    }

    fn slot(&mut self, flag: Flag) -> &mut Slot {
        let index = usize::from(flag.number) * self.slots.len() / 4;
        &mut self.slots[index]
    }

    /// A flag with this meaning that serves a scalar instruction, or else all lanes.
    pub fn find(&mut self, meaning: Meaning, is_scalar: bool) -> Option<Test> {
        let mut held = self.slots.iter().filter_map(|slot| slot.holds);
        let (_, test) =
            held.find(|&(held, test)| held == meaning && (is_scalar || !test.is_scalar))?;
        self.slot(test.flag).used = self.tick();
        Some(test)
    }

    /// Says that the flag is about to change.
    pub fn overwrite(&mut self, flag: Flag) {
        let now = self.tick();
        *self.slot(flag) = Slot { holds: None, written: now, used: now };
    }

    pub fn remember(&mut self, meaning: Meaning, test: Test) {
        self.slot(test.flag).holds = Some((meaning, test));
    }

    /// A time to pass to [`Self::forget_since`].
    pub fn now(&mut self) -> u32 {
        self.tick()
    }

    /// Forgets what was written on a path that may not have run.
    pub fn forget_since(&mut self, time: u32) {
        self.slots
            .iter_mut()
            .filter(|slot| slot.written >= time)
            .for_each(|slot| slot.holds = None);
    }

    /// The number of the flag that is least likely to be missed.
    pub fn victim(&self) -> u8 {
        let newest = self.slots.iter().map(|slot| slot.used).max();
        let rank = |slot: &Slot| (Some(slot.used) == newest, slot.holds.is_some(), slot.used);
        let index = (0..self.slots.len()).min_by_key(|&index| rank(&self.slots[index]));
        (index.unwrap_or(0) * 4 / self.slots.len()) as u8
    }
}
