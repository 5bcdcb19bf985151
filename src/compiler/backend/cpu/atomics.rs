//! Atomics. Lanes take their turns in order, which the lowering of collectives relies on.

use super::Cpu;
use crate::compiler::backend::llvm::{Lowering, Reg, Ty};
use crate::compiler::lanes::{Access, AccessKind, Combine, Delta, Op, Space};

impl Cpu<'_> {
    pub(super) fn atomic(&mut self, access: &Access, mask: Option<&Reg>) -> Vec<Reg> {
        let data: Vec<Reg> = access.data.iter().map(|&value| self.vector(value)).collect();
        let is_one_cell =
            self.lanes > 1 && self.uniformity.step(access.index, 0) == Delta::Exact(0);
        let mut before = match (access.kind, mask) {
            // Only a sum of floats depends on its order.
            (AccessKind::Atomic(combine), _)
                if is_one_cell && !(data[0].ty.is_float && combine == Combine::Add) =>
            {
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

    /// One update. Only global memory is shared with other cores.
    fn update(&mut self, access: &Access, index: &Reg, data: &[Reg]) -> Reg {
        let (pointer, ty) = (self.pointer(access, index, 0), data[0].ty);
        if self.kernel.region(access.region).space == Space::Global {
            return self.out.atomic(access.kind, &pointer, data, "");
        }
        let before = self.out.emit(ty, &format!("load {ty}, {pointer}, align 1"));
        let after = access.kind.written(before.clone(), data, |op, operands| {
            self.out.operation(op, if let Op::Cmp(_) = op { Ty::BOOL } else { ty }, operands)
        });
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
        let indices = self.lane_indices(access.index).into_iter().zip(0..);
        indices.fold(self.zeros(access), |results, (index, lane)| {
            self.one_lane(access, &index, data, &Ty::I32.constant(lane), &results)
        })
    }

    fn some_lanes(&mut self, access: &Access, data: &[Reg], mask: &Reg) -> Vec<Reg> {
        let index = self.vector(access.index);
        self.for_each_lane(mask, self.zeros(access), |cpu, lane, results| {
            cpu.one_lane(access, &index, data, lane, results)
        })
    }

    /// An inclusive scan: shifts within each four lanes, which are cheap, and then each run of lanes
    /// takes in the last of the run before.
    fn scan(&mut self, combine: Combine, mut vector: Reg, identity: &Reg) -> Reg {
        let lanes = vector.ty.lanes;
        for run in (0..lanes.ilog2()).map(|step| 1 << step) {
            let source = |lane: u32| match run {
                1 | 2 if lane % 4 >= run => lane - run,
                4.. if lane & run != 0 => lane / run * run - 1,
                _ => lanes + lane,
            };
            let below = self.out.shuffle(&vector, identity, (0..lanes).map(source));
            vector = self.out.operation(combine.op(), vector.ty, &[below, vector]);
        }
        vector
    }

    /// A vector's lower and upper lanes.
    pub(super) fn halve(&mut self, vector: &Reg) -> [Reg; 2] {
        let half = vector.ty.lanes / 2;
        [0, half].map(|start| match half {
            1 => self.out.extract(vector, &Ty::I32.constant(start.into())),
            _ => self.out.shuffle(vector, vector, start..start + half),
        })
    }

    pub(super) fn reduce(&mut self, combine: Combine, mut vector: Reg) -> Reg {
        while vector.ty.lanes > 1 {
            let halves = self.halve(&vector);
            vector = self.out.operation(combine.op(), halves[0].ty, &halves);
        }
        vector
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
            if access.results.is_empty() {
                let total = cpu.reduce(combine, operand.clone());
                cpu.update(access, &cpu.held(access.index), &[total]);
                return operand;
            }
            let scanned = cpu.scan(combine, operand.clone(), &identity);
            let total = cpu.out.extract(&scanned, &Ty::I32.constant(u64::from(lanes) - 1));
            let before = cpu.update(access, &cpu.held(access.index), &[total]);
            let earlier = match combine {
                Combine::Add => cpu.out.binary("sub", &scanned, &operand),
                _ => cpu.out.shuffle(&identity, &scanned, lanes - 1..2 * lanes - 1),
            };
            let operands = [cpu.out.splat(&before, lanes), earlier];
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
