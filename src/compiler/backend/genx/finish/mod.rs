//! From a program in physical registers to the instructions that the encoder takes.

mod branches;
mod schedule;
mod scoreboard;
mod split;

use super::program::Program;
use crate::binary::genx::errata;
use crate::binary::genx::isa::{Generation, Inst, resolve_labels};

pub fn finish(program: Program) -> Vec<Inst> {
    let Program { generation, width, mut insts, .. } = program;
    schedule::schedule(&mut insts);
    let insts = branches::lower(insts, generation, width);
    let insts = split::split(insts);
    let mut insts = errata::work_around(insts, generation);
    if generation == Generation::Gen12 {
        insts = scoreboard::annotate(&insts);
    }
    resolve_labels(insts)
}
