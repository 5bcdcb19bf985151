//! The part of the program over which each virtual register needs its space.

use std::ops::Range;

use crate::binary::genx::isa::{Inst, Opcode, Pseudo, REG_BYTES, Reg, VReg};
use crate::compiler::backend::genx::program::Program;

/// Each loop is taken to run this often, down to this depth of nesting.
const TRIPS_PER_LOOP: u64 = 8;
const MAX_WEIGHED_DEPTH: u32 = 6;

#[derive(Clone, Debug)]
pub struct Interval {
    pub vreg: VReg,
    /// Instruction `i` reads at point `2 i` and writes at `2 i + 1`.
    pub points: Range<usize>,
    /// How often the register is mentioned as the program runs, roughly.
    pub weight: u64,
}

/// Whether the destination may take the space of `source`. An instruction on two registers runs as
/// two passes, so the first must not overwrite what the second reads; pairs are aligned, and so
/// operands of one layout either coincide or are apart.
fn may_overwrite(inst: &Inst, source: Reg) -> bool {
    let lanes = inst.lanes.into();
    let (written, read) = (inst.dst.span(lanes), source.span(lanes));
    let is_pair = |reg: Reg, bytes| bytes == 2 * REG_BYTES && u32::from(reg.offset) % bytes == 0;
    inst.message().is_some()
        || (written <= REG_BYTES && read <= REG_BYTES)
        || (is_pair(inst.dst, written) && is_pair(source, read))
}

/// The loops of a program, as ranges of points.
struct Loops {
    /// Each one's points, and the loop around it.
    all: Vec<(Range<usize>, Option<usize>)>,
    /// For each instruction, the innermost.
    around: Vec<Option<usize>>,
}

impl Loops {
    fn of(program: &Program) -> Self {
        let mut loops = Self { all: Vec::new(), around: Vec::with_capacity(program.insts.len()) };
        let mut current = None;
        for (index, inst) in program.insts.iter().enumerate() {
            match (inst.opcode, current) {
                (Opcode::Pseudo(Pseudo::Loop(_)), _) => {
                    loops.all.push((2 * index..2 * index, current));
                    current = Some(loops.all.len() - 1);
                }
                (Opcode::Pseudo(Pseudo::EndLoop), Some(innermost)) => {
                    loops.all[innermost].0.end = 2 * index + 1;
                    current = loops.all[innermost].1;
                }
                _ => {}
            }
            loops.around.push(current);
        }
        loops
    }

    /// The outermost loop that holds point `inside` and not point `outside`.
    fn between(&self, inside: usize, outside: usize) -> Option<&Range<usize>> {
        std::iter::successors(self.around[inside / 2], |&index| self.all[index].1)
            .map(|index| &self.all[index].0)
            .take_while(|points| !points.contains(&outside))
            .last()
    }

    /// What enters a loop is needed on every trip, and what leaves it belongs to lanes that may
    /// have left on an earlier one.
    fn stretch(&self, points: &Range<usize>) -> Range<usize> {
        let (first, last) = (points.start, points.end - 1);
        let start = self.between(first, last).map_or(first, |outer| outer.start);
        start..self.between(last, first).map_or(points.end, |outer| outer.end)
    }
}

/// The intervals of the registers that are mentioned, by their starts.
pub fn find(program: &Program) -> Vec<Interval> {
    let mut all: Vec<Interval> = Vec::new();
    let mut positions = vec![usize::MAX; program.vregs.len()];
    for (index, (inst, depth)) in program.with_loop_depth().enumerate() {
        let reads = inst.source_regs().map(|reg| (reg, !may_overwrite(inst, reg)));
        for (reg, is_late) in reads.chain([(inst.dst, true)]) {
            let Some(vreg) = reg.vreg() else { continue };
            let point = 2 * index + usize::from(is_late);
            if positions[vreg.index()] == usize::MAX {
                positions[vreg.index()] = all.len();
                let start = if program.is_pinned(vreg) { 0 } else { point };
                all.push(Interval { vreg, points: start..point, weight: 0 });
            }
            let interval = &mut all[positions[vreg.index()]];
            interval.points.end = interval.points.end.max(point + 1);
            interval.weight += TRIPS_PER_LOOP.pow(depth.min(MAX_WEIGHED_DEPTH));
        }
    }
    let loops = Loops::of(program);
    for interval in &mut all {
        let stretched = loops.stretch(&interval.points);
        // A thread may begin with a loop, and what it arrives with comes from outside that.
        let is_pinned = program.is_pinned(interval.vreg);
        let outermost = loops.between(interval.points.end - 1, usize::MAX).filter(|_| is_pinned);
        interval.points = stretched.start..outermost.map_or(stretched.end, |outer| outer.end);
    }
    all.sort_by_key(|interval| (interval.points.start, !program.is_pinned(interval.vreg)));
    all
}
