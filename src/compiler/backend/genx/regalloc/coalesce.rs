//! Removes copies by computing a value where it is wanted.

use std::cmp::Reverse;

use super::liveness::{self, LiveRange};
use crate::binary::genx::isa::{File, Inst, VReg};
use crate::compiler::backend::genx::program::{Program, Role};

/// How many instructions ahead of its message a payload may start to be filled.
const MAX_PACKING_DISTANCE: usize = 96;

/// The destination and source of a copy that reads all of a virtual register.
fn whole_copy(program: &Program, inst: &Inst) -> Option<(VReg, VReg)> {
    let source = inst.copied().filter(|_| inst.predicate.is_none())?;
    let (to, from) = (inst.dst.vreg()?, source.vreg()?);
    let is_whole = source.span(inst.lanes.into()) == program.info(from).bytes;
    (is_whole && program.info(to).per_lane == program.info(from).per_lane).then_some((to, from))
}

fn overlap(first: &LiveRange, second: &LiveRange) -> bool {
    let (short, long) = if first.len() < second.len() { (first, second) } else { (second, first) };
    short.iter().any(|run| long.overlaps(run))
}

/// The representative of a set of merged registers.
fn root(parents: &mut [usize], mut index: usize) -> usize {
    while parents[index] != index {
        parents[index] = parents[parents[index]];
        index = parents[index];
    }
    index
}

/// Gives a variable and what is copied into it one register, where their lives do not overlap.
pub fn merge_variables(program: &mut Program) {
    let mut copies: Vec<_> = program
        .with_loop_depth()
        .filter_map(|(inst, depth)| Some((whole_copy(program, inst)?, depth)))
        .filter(|&((to, from), _)| {
            program.info(to).role == Role::Variable && !program.is_pinned(from)
        })
        .collect();
    if copies.is_empty() {
        return;
    }
    copies.sort_by_key(|&(_, depth)| Reverse(depth));

    let mut wanted = vec![false; program.vregs.len()];
    for &((to, from), _) in &copies {
        wanted[to.index()] = true;
        wanted[from.index()] = true;
    }
    let mut ranges = liveness::live_ranges(program, &wanted);
    let mut parents: Vec<usize> = (0..program.vregs.len()).collect();
    for ((to, from), _) in copies {
        let (to, from) = (root(&mut parents, to.index()), root(&mut parents, from.index()));
        if to != from && !overlap(&ranges[to], &ranges[from]) {
            let merged = std::mem::take(&mut ranges[from]);
            ranges[to].extend(merged);
            parents[from] = to;
        }
    }
    program.rename(|vreg| (File::Virtual(VReg(root(&mut parents, vreg.index()) as u32)), 0));
}

/// Moves each temporary that is copied into a payload soon after its birth into that payload.
pub fn pack_payloads(program: &mut Program) {
    let mut places = vec![None; program.vregs.len()];
    let mut born = vec![usize::MAX; program.vregs.len()];
    let mut block_start = 0;
    for (index, inst) in program.insts.iter().enumerate() {
        if inst.is_control_flow() {
            block_start = index;
        }
        if let Some(vreg) = inst.dst.vreg() {
            born[vreg.index()] = born[vreg.index()].min(index);
        }
        if let Some((to, from)) = whole_copy(program, inst)
            && (program.info(to).role, program.info(from).role) == (Role::Payload, Role::Temporary)
            && born[from.index()] >= block_start.max(index.saturating_sub(MAX_PACKING_DISTANCE))
        {
            places[from.index()].get_or_insert((inst.dst.file, inst.dst.offset));
        }
    }
    program.rename(|vreg| places[vreg.index()].unwrap_or((File::Virtual(vreg), 0)));
}
