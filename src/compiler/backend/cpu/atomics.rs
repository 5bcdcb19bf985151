//! Atomics. Lanes take their turns in order, which the lowering of collectives relies on.

use super::Cpu;
use crate::binary::block::status;
use crate::compiler::backend::llvm::{Lowering, Reg, Ty};
use crate::compiler::lanes::{Access, AccessKind, Combine, Space, Step};

impl Cpu<'_> {
    pub(super) fn atomic(&mut self, access: &Access, mask: Option<&Reg>) -> Vec<Reg> {
        let data: Vec<Reg> = access.data.iter().map(|&value| self.vector(value)).collect();
        let is_one_cell = self.lanes > 1 && self.variance.step(access.index, 0) == Step::Exact(0);
        let mut before = match (access.kind, mask) {
            (AccessKind::Atomic(combine), _) if is_one_cell && !data[0].ty.is_float => {
                self.combined(access, combine, &data[0], mask)
            }
            (_, None) => self.every_lane(access, &data),
            (_, Some(mask)) => {
                let is_full = self.all(mask);
                self.choose(&is_full, None, |cpu, truth| {
                    if truth {
                        cpu.every_lane(access, &data)
                    } else {
                        cpu.some_lanes(access, &data, mask)
                    }
                })
            }
        };
        before.truncate(access.results.len());
        before
    }

    /// A write to the status record. Only the first fault is kept, so the first lane speaks for all
    /// and the others find the launch stopped. That keeps the code for each check short.
    pub(super) fn report(&mut self, access: &Access, mask: &Reg) -> Vec<Reg> {
        let is_wanted = self.any(mask);
        self.choose(&is_wanted, None, |cpu, truth| {
            if !truth {
                return cpu.zeros(access);
            }
            let bits = cpu.bits(mask);
            let lane = cpu.out.intrinsic("cttz", &[&bits, &Ty::BOOL.constant(0)]);
            let data: Vec<Reg> = access.data.iter().map(|&value| cpu.vector(value)).collect();
            let stopped = Ty::I32.with_lanes(cpu.lanes).constant(status::STOPPED.into());
            let others = cpu.out.select(mask, &stopped, &stopped.ty.constant(0));
            let (index, results) = (cpu.held(access.index), &[others][..access.results.len()]);
            let write = |(element, data): (usize, &[Reg])| {
                cpu.one_lane(&access.element(element), &index, data, &lane, results)
            };
            data.chunks(data.len() / access.count()).enumerate().flat_map(write).collect()
        })
    }

    /// One update. Only global memory is shared with other cores.
    fn update(&mut self, access: &Access, index: &Reg, data: &[Reg]) -> Reg {
        let (pointer, ty) = (self.pointer(access, index, 0), data[0].ty);
        if self.kernel.region(access.region).space == Space::Global {
            return self.out.atomic(access.kind, &pointer, data, "");
        }
        let before = self.out.emit(ty, &format!("load {ty}, {pointer}, align 1"));
        let after = match access.kind {
            AccessKind::Atomic(combine) => {
                self.out.operation(combine.op(), ty, &[before.clone(), data[0].clone()])
            }
            AccessKind::CompareExchange => {
                let matches = self.out.compare("eq", &before, &data[0]);
                self.out.select(&matches, &data[1], &before)
            }
            _ => data[0].clone(),
        };
        self.out.line(format!("store {after}, {pointer}, align 1"));
        before
    }

    /// Updates for one lane, and puts the old value in `results`, if that is wanted.
    fn one_lane(
        &mut self,
        access: &Access,
        index: &Reg,
        data: &[Reg],
        lane: &Reg,
        results: &[Reg],
    ) -> Vec<Reg> {
        let data: Vec<Reg> = data.iter().map(|value| self.out.extract(value, lane)).collect();
        let index = self.out.extract(index, lane);
        let before = self.update(access, &index, &data);
        results.iter().map(|results| self.out.insert(results, &before, lane)).collect()
    }

    fn every_lane(&mut self, access: &Access, data: &[Reg]) -> Vec<Reg> {
        let index = self.vector(access.index);
        (0..self.lanes).fold(self.zeros(access), |results, lane| {
            self.one_lane(access, &index, data, &Ty::I32.constant(lane.into()), &results)
        })
    }

    /// Loops over the set bits of the mask.
    fn some_lanes(&mut self, access: &Access, data: &[Reg], mask: &Reg) -> Vec<Reg> {
        let (index, bits) = (self.vector(access.index), self.bits(mask));
        let bits = self.out.cast("zext", &bits, Ty::I32);
        let (header, state) = self.out.open_loop([vec![bits], self.zeros(access)].concat());
        let (more, [body, done]) = (
            self.out.compare("ne", &state[0], &Ty::I32.constant(0)),
            [(); 2].map(|()| self.out.label()),
        );
        self.out.branch(&more, [&body, &done], None);
        self.out.start(&body);
        let lane = self.out.intrinsic("cttz", &[&state[0], &Ty::BOOL.constant(0)]);
        let results = self.one_lane(access, &index, data, &lane, &state[1..]);
        let below = self.out.binary("sub", &state[0], &Ty::I32.constant(1));
        let rest = self.out.binary("and", &state[0], &below);
        self.out.loop_back(&header, &[vec![rest], results].concat());
        self.out.jump(&header.label);
        self.out.start(&done);
        state[1..].to_vec()
    }

    /// All lanes update one cell: they are scanned in registers, and the cell is updated once.
    fn combined(
        &mut self,
        access: &Access,
        combine: Combine,
        operand: &Reg,
        mask: Option<&Reg>,
    ) -> Vec<Reg> {
        let (ty, lanes) = (operand.ty, self.lanes);
        let identity = ty.constant(combine.identity(self.kernel.ty(access.data[0])));
        let update = |cpu: &mut Self, operand: Reg| {
            let shift_up = |cpu: &mut Self, vector: &Reg, by: u32| {
                cpu.out.shuffle(
                    vector,
                    &identity,
                    (0..lanes).map(|lane| lane.checked_sub(by).unwrap_or(lanes + lane)),
                )
            };
            let mut scanned = operand;
            for step in 0..lanes.ilog2() {
                let below = shift_up(cpu, &scanned, 1 << step);
                scanned = cpu.out.operation(combine.op(), ty, &[below, scanned]);
            }
            let total = cpu.out.extract(&scanned, &Ty::I32.constant(u64::from(lanes) - 1));
            let before = cpu.update(access, &cpu.held(access.index), &[total]);
            let operands = [cpu.out.splat(&before, lanes), shift_up(cpu, &scanned, 1)];
            cpu.out.operation(combine.op(), ty, &operands)
        };
        let Some(mask) = mask else { return vec![update(self, operand.clone())] };
        let is_wanted = self.any(mask);
        self.choose(&is_wanted, None, |cpu, truth| {
            if !truth {
                return vec![ty.constant(0)];
            }
            let operand = cpu.out.select(mask, operand, &identity);
            let before = update(cpu, operand);
            vec![cpu.out.select(mask, &before, &ty.constant(0))]
        })
    }
}
