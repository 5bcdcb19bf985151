//! Work-group collectives on dwords: across a thread's lanes by register regions, then across
//! threads through local memory and one barrier.
//!
//! A reduction pairs neighbours, so its order is the same at every SIMD width. Other collectives are
//! lowered in the lane IR, which is slower as it cannot know the width.

use super::arithmetic::single_instruction;
use super::flags::Test;
use super::inputs::Input;
use super::memory::{Action, Transfer};
use super::source::{HALF_LANES, Span, Src};
use super::{Selector, Unselectable, machine_type};
use crate::binary::Target;
use crate::binary::block::{GROUP_SIZE, axis_word};
use crate::binary::genx::isa::*;
use crate::compiler::backend::genx::program::Role;
use crate::compiler::lanes::{Collective, CollectiveKind, Combine, Type, Value};

/// A dword for each thread of the largest group.
const MAX_THREADS: u32 = 32;
const TOTALS_BYTES: u32 = 4 * MAX_THREADS;
/// Collectives that follow one another take turns with the first two sets of totals, so a thread
/// that runs ahead overwrites nothing. Those in ifs and loops use the third, and a second barrier.
const TOTALS_SETS: u32 = 3;

#[derive(Clone, Copy)]
struct Combiner {
    opcode: Opcode,
    condition: Option<Condition>,
    ty: Ty,
    identity: u32,
}

impl Combiner {
    fn inst(self, lanes: u32, dst: Reg, a: Reg, b: Reg) -> Inst {
        let sources = [a.typed(self.ty).into(), b.typed(self.ty).into()];
        Inst {
            condition: self.condition,
            ..Inst::unmasked(self.opcode, lanes, dst.typed(self.ty), &sources)
        }
    }

    fn fill(self, lanes: u32, dst: Reg) -> Inst {
        Inst::unmasked(Opcode::Mov, lanes, dst.typed(Ty::Ud), &[Operand::ud(self.identity)])
    }
}

impl Selector<'_> {
    pub(super) fn collective(&mut self, collective: &Collective) -> Result<(), Unselectable> {
        let value_type = self.kernel.ty(collective.operand);
        let (opcode, condition, ty) =
            single_instruction(collective.combine.op(), machine_type(value_type))
                .ok_or(Unselectable)?;
        let identity = match (collective.combine, value_type) {
            (Combine::Add, Type::F32) => (-0f32).to_bits(),
            (combine, _) => combine.identity(value_type) as u32,
        };
        let combiner = Combiner { opcode, condition, ty, identity };
        let operand = self.get(collective.operand);
        let result = match collective.kind {
            CollectiveKind::Reduce => self.reduce(combiner, operand),
            kind => self.scan(combiner, operand, kind == CollectiveKind::ExclusiveScan),
        };
        self.set(collective.result, result);
        Ok(())
    }

    /// Copies each lane's `operand` to consecutive elements, with the identity for lanes that have no item.
    fn line_up(&mut self, combiner: Combiner, line: Reg, operand: Src) {
        for span in self.out.spans(false) {
            if !self.geometry.fills_threads() {
                self.out.push(combiner.fill(span.lanes, line.skip(span.first)));
            }
            self.out.copy(span, line.skip(span.first), operand);
        }
    }

    /// Combines `count` elements, which lie 16 to a register pair in `halves`, into a scalar.
    fn fold(&mut self, combiner: Combiner, mut halves: [Reg; 2], mut count: u32) -> Reg {
        while count > 1 {
            let pairs = self.out.whole(Ty::D, 2 * count);
            for (first, half) in (0..count).step_by(HALF_LANES as usize).zip(halves) {
                let lanes = count.min(HALF_LANES) / 2;
                self.out.push(combiner.inst(
                    lanes,
                    pairs.skip(first / 2),
                    half.strided(2),
                    half.skip(1).strided(2),
                ));
            }
            (halves, count) = ([pairs; 2], count / 2);
        }
        halves[0].lane(0)
    }

    fn reduce(&mut self, combiner: Combiner, operand: Src) -> Src {
        let width = self.out.width();
        let total = match operand {
            Src::Scalar(same) if !matches!(combiner.opcode, Opcode::Add | Opcode::Xor) => same,
            _ if self.geometry.fills_threads()
                && let Src::Lanes(halves) = self.out.broadcast(operand) =>
            {
                self.fold(combiner, halves, width)
            }
            _ => {
                let line = self.out.whole(Ty::D, 4 * width);
                self.line_up(combiner, line, operand);
                self.fold(combiner, [line, line.skip(HALF_LANES)], width)
            }
        };
        let threads = self.thread_count();
        Src::Scalar(if threads.bits() == Some(1) {
            total
        } else {
            self.combine_threads(combiner, total, threads)
        })
    }

    fn scan(&mut self, combiner: Combiner, operand: Src, is_exclusive: bool) -> Src {
        // Room before the line holds the identity, which an exclusive scan reads as lane -1.
        let (width, room) = (self.out.width(), 2 * REG_BYTES);
        let space = self.out.whole(Ty::D, room + 4 * width);
        let (line, before) = (space.skip_bytes(room), space.skip_bytes(room - 4));
        if is_exclusive {
            self.out.push(combiner.fill(1, before));
        }
        self.line_up(combiner, line, operand);
        self.scan_line(combiner, line);
        let thread = self.out.scalar_input(Input::ThreadId);
        let earlier = self.combine_threads(combiner, line.lane(width - 1), thread);

        let result = self.out.place(Ty::D, false, Role::Temporary);
        let (own, lanes) = if is_exclusive { (before, 8) } else { (line, HALF_LANES) };
        for span in self.out.spans_of(lanes) {
            let inst =
                combiner.inst(span.lanes, result.dst_at(span), earlier, own.skip(span.first));
            self.out.push(Inst { no_mask: false, first_lane: span.first as u8, ..inst });
        }
        result
    }

    /// An inclusive scan in place: the last of each run of 1, 2, 4... joins the run after it.
    fn scan_line(&mut self, combiner: Combiner, line: Reg) {
        let width = self.out.width();
        for run in (0..width.ilog2()).map(|log| 1 << log) {
            if run < 4 {
                // Short runs are done one position at a time, for all the runs of a half.
                let (stride, half) = (2 * run as u8, width.min(HALF_LANES));
                for (first, position) in
                    (0..width / half).flat_map(|h| (run..2 * run).map(move |p| (h * half, p)))
                {
                    let [last, next] =
                        [run - 1, position].map(|lane| line.skip(first + lane).strided(stride));
                    self.out.push(combiner.inst(half / (2 * run), next, last, next));
                }
            } else {
                for start in (run..width).step_by(2 * run as usize) {
                    self.out.push(combiner.inst(
                        run,
                        line.skip(start),
                        line.lane(start - 1),
                        line.skip(start),
                    ));
                }
            }
        }
    }

    fn thread_count(&mut self) -> Src {
        let width = self.out.width();
        let items =
            self.geometry.items().map(|items| Src::int(items as i32)).unwrap_or_else(|| {
                let [x, y, z] = [0, 1, 2]
                    .map(|axis| self.out.scalar_input(Input::Launch(axis_word(GROUP_SIZE, axis))));
                let plane = self.out.multiply(x, y.piece(Ty::Uw, 0));
                self.out.multiply(plane, z.piece(Ty::Uw, 0))
            });
        let rounded = self.out.add(items, Src::int(width as i32 - 1));
        self.out.shift(Opcode::Shr, rounded, width.ilog2())
    }

    /// Publishes this thread's total, and combines those of the threads below `limit`.
    fn combine_threads(&mut self, combiner: Combiner, total: Reg, limit: Src) -> Reg {
        let is_nested = self.out.nesting() > 0;
        self.collectives += u32::from(!is_nested);
        let set = if is_nested { TOTALS_SETS - 1 } else { self.collectives % 2 };
        let start = self.local_start + set * TOTALS_BYTES;
        self.local_bytes = self.local_start + TOTALS_SETS * TOTALS_BYTES;

        let thread = self.out.scalar_input(Input::ThreadId);
        let transfer = Transfer {
            action: Action::Dwords(Direction::Write, 1),
            surface: Surface::Local,
            address: self.out.multiply_add(thread, Src::int(4), Src::int(start as i32)),
            data: [Src::Scalar(total)].into_iter().collect(),
            halves: self.out.spans(true),
            guard: self.any_lane(Value::TRUE),
            zeroes: false,
        };
        self.out.transfer(&transfer);
        self.barrier(false);
        let most = self
            .geometry
            .items()
            .unwrap_or(Target::Gen9.max_group_items())
            .div_ceil(self.out.width())
            .next_power_of_two();
        let mut halves = [Reg::NULL; 2];
        for (half, first) in halves.iter_mut().zip((0..most).step_by(HALF_LANES as usize)) {
            *half = self.load_totals(combiner, start, first..most.min(first + HALF_LANES), limit);
        }
        let combined = self.fold(combiner, halves, most);
        if is_nested {
            self.barrier(false);
        }
        combined
    }

    /// `limit`, or zero in an idle Gen12 thread. That skipped the code that makes lane numbers, so
    /// it must not load through them.
    fn zero_if_idle(&mut self, limit: Src) -> Operand {
        let limit = limit.at(Span::SCALAR);
        let Some(guard) = self.any_lane(Value::TRUE) else { return limit };
        let guarded = self.out.whole(Ty::D, 4);
        self.out.push(Inst::unmasked(Opcode::Mov, 1, guarded, &[Operand::Imm(Ty::D, 0)]));
        self.out.push(guard.guard(Inst::unmasked(Opcode::Mov, 1, guarded, &[limit])));
        guarded.lane(0).into()
    }

    /// The totals of some threads, with the identity for those from `limit` on.
    fn load_totals(
        &mut self,
        combiner: Combiner,
        start: u32,
        threads: std::ops::Range<u32>,
        limit: Src,
    ) -> Reg {
        let lanes = (threads.len() as u32).max(8);
        let numbers = self.out.lane_numbers().skip(threads.start);
        let [offsets, totals] = [(); 2].map(|()| self.out.whole(Ty::D, 4 * lanes));
        self.out.push(Inst::unmasked(
            Opcode::Shl,
            lanes,
            offsets,
            &[numbers.into(), Operand::Imm(Ty::D, 2)],
        ));
        self.out.push(Inst::unmasked(
            Opcode::Add,
            lanes,
            offsets,
            &[offsets.into(), Operand::Imm(Ty::D, start)],
        ));
        let message = Message::dwords(Direction::Read, Surface::Local, lanes, 1);
        let load = Inst::unmasked(Opcode::Send(message), lanes, totals, &[offsets.into()]);
        if limit.bits().is_some_and(|limit| limit >= threads.start + lanes) {
            self.send_unmasked(load);
            return totals;
        }
        let limit = self.zero_if_idle(limit);
        let test = Test::new(self.out.take_flag(), false);
        let sources = [numbers.into(), limit];
        let compare = Inst::unmasked(Opcode::Cmp, lanes, Reg::NULL.typed(Ty::D), &sources);
        self.out.push(Inst { condition: Some(Condition::Lt), flag: test.flag, ..compare });
        self.out.push(combiner.fill(lanes, totals));
        self.out.push(test.guard(load));
        totals
    }
}
