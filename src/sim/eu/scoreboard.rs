//! Gen12's software scoreboard: finds register hazards that the code has not waited for.
//!
//! Results land at once in the model, so a hazard would go unseen. This keeps the set of
//! instructions that hardware could still be running, and rejects any clash with one.

use super::instruction::Waits;
use super::operand::Footprint;
use crate::sim::bits::Ones;
use crate::sim::violation::{Checked, reject};
use std::collections::VecDeque;

/// An in-order instruction has finished once this many later ones have been issued.
const PIPELINE_DEPTH: usize = 10;
const TOKENS: usize = 16;

/// Where an instruction runs. Each out-of-order unit reads its sources in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    InOrder,
    Math,
    LocalMemory,
    SharedFunction(u32),
}

/// The general registers that an instruction reads and writes.
pub struct Access<'a> {
    pub offset: u32,
    pub unit: Unit,
    pub reads: &'a [Footprint],
    pub writes: &'a [Footprint],
}

/// An instruction that may be unfinished.
#[derive(Default)]
struct Pending {
    offset: u32,
    /// Every register in `reads` and `writes`, so that most checks end at once.
    touched: u128,
    reads: Vec<Footprint>,
    writes: Vec<Footprint>,
}

#[derive(Default)]
struct Token {
    pending: Pending,
    /// The unit, and the instruction's rank among all that took a token.
    issued: Option<(Unit, u64)>,
}

#[derive(Default)]
pub struct Scoreboard {
    /// Oldest first.
    in_order: VecDeque<Pending>,
    /// Finished entries, kept for their allocations.
    spare: Vec<Pending>,
    tokens: [Token; TOKENS],
    /// One bit for each token in use.
    taken: u32,
    issued: u64,
}

impl Access<'_> {
    #[inline(always)]
    fn touched(&self) -> u128 {
        self.reads.iter().chain(self.writes).fold(0, |all, footprint| all | footprint.registers)
    }
}

impl Pending {
    fn record(&mut self, access: &Access) {
        (self.offset, self.touched) = (access.offset, access.touched());
        self.reads.clear();
        self.reads.extend_from_slice(access.reads);
        self.writes.clear();
        self.writes.extend_from_slice(access.writes);
    }

    /// Rejects a clash of `access` with this instruction. A later write is harmless if it is
    /// known to follow this one's reads, or its writes.
    #[inline(always)]
    fn check(&self, access: &Access, follows_reads: bool, follows_writes: bool) -> Checked {
        let (register, verb, other) = if let Some(register) = overlap(access.reads, &self.writes) {
            (register, "read", "written")
        } else if !follows_writes && let Some(register) = overlap(access.writes, &self.writes) {
            (register, "written", "written")
        } else if !follows_reads && let Some(register) = overlap(access.writes, &self.reads) {
            (register, "written", "read")
        } else {
            return Ok(());
        };
        let offset = self.offset;
        reject!(
            "scoreboard: r{register} is {verb} with no wait for {offset:#x}, where it is {other}"
        )
    }
}

#[inline(always)]
fn overlap(left: &[Footprint], right: &[Footprint]) -> Option<usize> {
    for left in left {
        for right in right {
            if let Some(register) = left.overlap(right) {
                return Some(register);
            }
        }
    }
    None
}

impl Scoreboard {
    /// Applies an instruction's waits. Taking a token waits for its last holder.
    pub fn wait(&mut self, waits: &Waits) {
        if waits.distance > 0 {
            self.retire_all_but(waits.distance as usize - 1);
        }
        let finished = waits.results | waits.takes.map_or(0, |token| 1 << token);
        for token in Ones((finished | waits.sources) & self.taken) {
            self.release_sources(token);
        }
        self.taken &= !finished;
    }

    /// Notes a skipped block, which outlasts the pipeline. Intel's compiler counts on that.
    pub fn drain(&mut self) {
        self.retire_all_but(0);
    }

    fn retire_all_but(&mut self, youngest: usize) {
        while self.in_order.len() > youngest {
            self.spare.extend(self.in_order.pop_front());
        }
    }

    fn release_sources(&mut self, token: usize) {
        let Some((unit, rank)) = self.tokens[token].issued else { return };
        for other in Ones(self.taken) {
            let other = &mut self.tokens[other];
            if other.issued.is_some_and(|issued| issued.0 == unit && issued.1 <= rank) {
                other.pending.reads.clear();
            }
        }
    }

    /// Checks an instruction whose waits have been applied, and records it under `token`.
    pub fn issue(&mut self, access: &Access, token: Option<usize>) -> Checked {
        let in_order = access.unit == Unit::InOrder;
        let touched = access.touched();
        for pending in &self.in_order {
            if pending.touched & touched != 0 {
                pending.check(access, in_order, in_order)?;
            }
        }
        for token in Ones(self.taken) {
            let Token { pending, issued } = &self.tokens[token];
            pending.check(access, issued.is_some_and(|issued| issued.0 == access.unit), false)?;
        }
        if in_order {
            self.retire_all_but(PIPELINE_DEPTH - 1);
            let mut pending = self.spare.pop().unwrap_or_default();
            pending.record(access);
            self.in_order.push_back(pending);
        } else if let Some(token) = token {
            self.issued += 1;
            self.tokens[token].pending.record(access);
            self.tokens[token].issued = Some((access.unit, self.issued));
            self.taken |= 1 << token;
        }
        Ok(())
    }

    /// Whether every in-order instruction has finished.
    pub fn is_drained(&self) -> bool {
        self.in_order.is_empty()
    }

    /// Whether a `math` instruction may be unfinished.
    pub fn has_math(&self) -> bool {
        Ones(self.taken).any(|token| matches!(self.tokens[token].issued, Some((Unit::Math, _))))
    }

    /// Whether the instruction at `offset` still holds a token.
    pub fn is_outstanding(&self, offset: u32) -> bool {
        Ones(self.taken).any(|token| self.tokens[token].pending.offset == offset)
    }
}
