//! Register allocation: coalesce copies, then scan the intervals, spilling until they fit.
//!
//! A register belongs to one value from its first mention to its last, in program order and
//! stretched over loops. That is the order in which a divergent thread runs, so neither lanes that
//! are off nor instructions that ignore the execution mask can be harmed by sharing.

#[cfg(test)]
mod check;
mod coalesce;
mod intervals;
mod liveness;
mod scan;
mod spill;
#[cfg(test)]
mod tests;

use super::program::Program;
use crate::binary::genx::isa::{File, Message, REG_BYTES, REG_COUNT};
use scan::Fit;

const AVAILABLE_BYTES: u32 = (REG_COUNT - 2) * REG_BYTES;
/// How far each round of spilling lowers the pressure, to leave room for reloads and gaps.
const SPILL_ROUND_BYTES: u32 = 10 * REG_BYTES;
/// The pressure down to which [`Spilling::Forced`] spills.
const SCARCE_BYTES: u32 = 2 * REG_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spilling {
    Forbidden,
    Allowed,
    Forced,
}

/// Makes every register of `program` physical, and gives the scratch bytes that its spills take.
/// Fails if they do not fit.
pub fn allocate(program: &mut Program, spilling: Spilling) -> Option<u32> {
    coalesce::merge_variables(program);
    coalesce::pack_payloads(program);
    let mut spilled_regs = 0;
    let mut limit = AVAILABLE_BYTES;
    if spilling == Spilling::Forced {
        spilled_regs = spill::spill(program, &intervals::find(program), SCARCE_BYTES, 0);
    }
    while spilled_regs <= Message::SCRATCH_REGS {
        let intervals = intervals::find(program);
        let place = |fit| scan::place(program, &intervals, fit);
        if let Some(places) = place(Fit::RoundRobin).or_else(|| place(Fit::Tight)) {
            program.rename(|vreg| (File::General, places[vreg.index()]));
            return Some(spilled_regs * REG_BYTES);
        }
        if spilling == Spilling::Forbidden {
            break;
        }
        limit = limit.checked_sub(SPILL_ROUND_BYTES)?;
        spilled_regs = spill::spill(program, &intervals, limit, spilled_regs);
    }
    None
}
