//! Exact live ranges, holes included, for the registers that coalescing may merge.

use std::ops::Range;

use rangemap::RangeSet;
use smallvec::SmallVec;

use crate::binary::genx::isa::{Flow, Opcode, Pseudo, Reg};
use crate::compiler::backend::genx::program::{Program, Role};

/// A set of points. Instruction `i` reads at point `2 i` and writes at `2 i + 1`.
pub type LiveRange = RangeSet<usize>;

#[derive(Default)]
struct BasicBlock {
    insts: Range<usize>,
    /// The blocks from which a lane can come.
    predecessors: SmallVec<[usize; 2]>,
    /// For a divergent `else`: the end of the other arm, from which only the thread comes.
    thread_predecessor: Option<usize>,
}

/// An `if` or a loop whose end has not been reached.
struct Open {
    flow: Flow,
    /// The block that ends in the `if`, or the loop's first.
    start: usize,
    /// The blocks that lead to what follows the construct.
    exits: SmallVec<[usize; 2]>,
}

fn blocks(program: &Program) -> Vec<BasicBlock> {
    let mut blocks = vec![BasicBlock::default()];
    let mut open: Vec<Open> = Vec::new();
    for (index, inst) in program.insts.iter().enumerate() {
        let current = blocks.len() - 1;
        blocks[current].insts.end = index + 1;
        let Opcode::Pseudo(marker) = inst.opcode else { continue };
        let mut next = BasicBlock { insts: index + 1..index + 1, ..BasicBlock::default() };
        match (marker, open.last_mut()) {
            (Pseudo::If(flow) | Pseudo::Loop(flow), _) => {
                let start = if marker == Pseudo::If(flow) { current } else { current + 1 };
                open.push(Open { flow, start, exits: SmallVec::new() });
                next.predecessors.push(current);
            }
            (Pseudo::Else, Some(construct)) => {
                construct.exits.push(current);
                next.predecessors.push(construct.start);
                next.thread_predecessor = (construct.flow == Flow::Divergent).then_some(current);
            }
            (Pseudo::Leave, _) => next.predecessors.push(current),
            (Pseudo::Break, Some(construct)) => {
                construct.exits.push(current);
                next.predecessors.push(current - 1);
            }
            (Pseudo::EndIf | Pseudo::EndLoop, Some(construct)) => {
                next.predecessors = std::mem::take(&mut construct.exits);
                match marker {
                    Pseudo::EndIf => next.predecessors.push(current),
                    _ => blocks[construct.start].predecessors.push(current),
                }
                open.pop();
            }
            _ => continue,
        }
        blocks.push(next);
    }
    blocks
}

/// The instructions that mention one register.
#[derive(Clone, Default)]
struct Mentions {
    /// Those that start a new value.
    kills: Vec<usize>,
    /// The points at which the current value is needed.
    needs: Vec<usize>,
}

fn mentions(program: &Program, wanted: &[bool]) -> Vec<Mentions> {
    let mut all = vec![Mentions::default(); program.vregs.len()];
    for (index, inst) in program.insts.iter().enumerate() {
        for vreg in inst.source_regs().filter_map(Reg::vreg).filter(|vreg| wanted[vreg.index()]) {
            all[vreg.index()].needs.push(2 * index);
        }
        if let Some(vreg) = inst.dst.vreg().filter(|vreg| wanted[vreg.index()]) {
            let mentions = &mut all[vreg.index()];
            if mentions.kills.is_empty() || program.info(vreg).role == Role::Variable {
                mentions.kills.push(index);
            }
            mentions.needs.push(2 * index + 1);
        }
    }
    all
}

/// The live range of each `wanted` register: as one lane sees it if the register is per lane, and
/// else as the thread does.
pub fn live_ranges(program: &Program, wanted: &[bool]) -> Vec<LiveRange> {
    let blocks = blocks(program);
    let mut live_in = vec![usize::MAX; blocks.len()];
    let range_of = |(vreg, mentions): (usize, Mentions)| {
        let block_of = |point: usize| blocks.partition_point(|block| block.insts.end <= point / 2);
        let mut pending: Vec<_> =
            mentions.needs.iter().map(|&point| (block_of(point), point)).collect();
        let mut range = LiveRange::new();
        while let Some((index, point)) = pending.pop() {
            let block = &blocks[index];
            let earlier =
                &mentions.kills[..mentions.kills.partition_point(|kill| 2 * kill < point)];
            if let Some(kill) = earlier.last().filter(|&kill| block.insts.contains(kill)) {
                range.insert(2 * kill + 1..point + 1);
                continue;
            }
            range.insert(2 * block.insts.start..point + 1);
            if std::mem::replace(&mut live_in[index], vreg) != vreg {
                let thread = block.thread_predecessor.filter(|_| !program.vregs[vreg].per_lane);
                let sources = block.predecessors.iter().copied().chain(thread);
                pending.extend(sources.map(|source| (source, 2 * blocks[source].insts.end - 1)));
            }
        }
        range
    };
    mentions(program, wanted).into_iter().enumerate().map(range_of).collect()
}
