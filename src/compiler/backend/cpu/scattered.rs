//! Loads and stores whose lanes lie apart in memory.

use super::Cpu;
use crate::binary::Target;
use crate::compiler::backend::llvm::{Reg, Ty};
use crate::compiler::lanes::{Access, Delta, Value};

/// Where the lanes that are masked off load from and store to, so that none needs a branch, and
/// where a vector of indices is taken apart.
pub(super) const SPARE_MEMORY: &str = "%zeros = alloca [32 x i8]
store [32 x i8] zeroinitializer, ptr %zeros
%unwanted = alloca [32 x i8]
%indices = alloca [128 x i8], align 64";

impl Cpu<'_> {
    pub(super) fn scattered(
        &mut self,
        access: &Access,
        data: &[Reg],
        mask: Option<&Reg>,
    ) -> Vec<Reg> {
        // AVX2's gather is seldom quicker than single loads, unless it saves masking them.
        let is_wanted = self.gathers.unwrap_or(self.target == Target::X86V4 || mask.is_some());
        let is_strided = matches!(self.uniformity.step(access.index, 0), Delta::Exact(_));
        let suits = access.count() == 1 && (mask.is_some() || !is_strided);
        if is_wanted && suits && self.has_instruction(access) {
            self.by_instruction(access, data, mask)
        } else {
            self.by_lane(access, data, mask)
        }
    }

    /// The same in little code, for when a quicker way has been tried first.
    pub(super) fn rarely_scattered(
        &mut self,
        access: &Access,
        data: &[Reg],
        mask: Option<&Reg>,
    ) -> Vec<Reg> {
        if self.has_instruction(access) {
            return self.by_instruction(access, data, mask);
        }
        let (index, ty) = (self.vector(access.index), self.stored_type(access));
        let all = Ty::BOOL.with_lanes(self.lanes).constant(1);
        let zeros = vec![ty.with_lanes(self.lanes).constant(0); access.count() - data.len()];
        self.for_each_lane(mask.unwrap_or(&all), zeros, |cpu, lane, results| {
            let (index, mut filled) = (cpu.out.extract(&index, lane), Vec::new());
            for element in 0..access.count() {
                let place = format!("{}, align 1", cpu.pointer(access, &index, element));
                if let Some(data) = data.get(element) {
                    let value = cpu.out.extract(data, lane);
                    cpu.out.line(format!("store {value}, {place}"));
                } else {
                    let value = cpu.out.emit(ty, &format!("load {ty}, {place}"));
                    filled.push(cpu.out.insert(&results[filled.len()], &value, lane));
                }
            }
            filled
        })
    }

    /// Loops over the lanes of `mask` in order. `body` is given each, and turns one state into the next.
    pub(super) fn for_each_lane(
        &mut self,
        mask: &Reg,
        initial: Vec<Reg>,
        body: impl FnOnce(&mut Self, &Reg, &[Reg]) -> Vec<Reg>,
    ) -> Vec<Reg> {
        let bits = self.bits(mask);
        let bits = self.out.cast("zext", &bits, Ty::I32);
        let (header, state) = self.out.open_loop([vec![bits], initial].concat());
        let more = self.out.compare("ne", &state[0], &Ty::I32.constant(0));
        let [again, done] = [(); 2].map(|()| self.out.label());
        self.out.branch(&more, [&again, &done], None);
        self.out.start(&again);
        let lane = self.out.intrinsic("cttz", &[&state[0], &Ty::BOOL.constant(0)]);
        let next = body(self, &lane, &state[1..]);
        let below = self.out.binary("sub", &state[0], &Ty::I32.constant(1));
        let rest = self.out.binary("and", &state[0], &below);
        self.out.loop_back(&header, &[vec![rest], next].concat());
        self.out.jump(&header.label);
        self.out.start(&done);
        state[1..].to_vec()
    }

    fn has_instruction(&self, access: &Access) -> bool {
        let exists =
            self.target == Target::X86V4 || (self.target == Target::X86V3 && !access.writes());
        exists && access.width >= 4
    }

    /// A gather or a scatter for each element.
    fn by_instruction(&mut self, access: &Access, data: &[Reg], mask: Option<&Reg>) -> Vec<Reg> {
        let (index, ty) =
            (self.vector(access.index), self.stored_type(access).with_lanes(self.lanes));
        let all = ty.with_int(1).constant(1);
        let element = |element: usize| {
            let pointers = self.pointer(access, &index, element);
            self.by_intrinsic(ty, &pointers, data.get(element), mask.unwrap_or(&all))
        };
        (0..access.count()).filter_map(element).collect()
    }

    /// One access for each lane, which moves all that lane's elements.
    fn by_lane(&mut self, access: &Access, data: &[Reg], mask: Option<&Reg>) -> Vec<Reg> {
        let row = self.stored_type(access).with_lanes(access.count() as u32);
        let stored = if access.writes() { self.rows(data) } else { Vec::new() };
        let mask = mask.map(|mask| self.bits(mask));
        let mut loaded = Vec::new();
        for (index, lane) in self.lane_indices(access.index).iter().zip(0..) {
            let mut pointer = self.pointer(access, index, 0);
            if let Some(bits) = &mask {
                let bit = self.out.binary("and", bits, &bits.ty.constant(1 << lane));
                let is_wanted = self.out.compare("ne", &bit, &bit.ty.constant(0));
                let spare = if access.writes() { "%unwanted" } else { "%zeros" };
                let select =
                    format!("select {is_wanted}, {pointer}, ptr {spare}, !unpredictable !{{}}");
                pointer = self.out.emit(pointer.ty, &select);
            }
            match stored.get(lane as usize) {
                Some(value) => self.out.line(format!("store {value}, {pointer}, align 1")),
                None => loaded.push(self.out.emit(row, &format!("load {row}, {pointer}, align 1"))),
            }
        }
        if access.writes() { Vec::new() } else { self.columns(loaded) }
    }

    /// Each lane's index. Those in a vector go through memory, as loads are cheaper than shuffles.
    pub(super) fn lane_indices(&mut self, index: Value) -> Vec<Reg> {
        let (held, lanes) = (self.held(index), 0..u64::from(self.lanes));
        if held.ty.lanes == 1 {
            return lanes.map(|lane| self.lane_of(index, &Ty::I32.constant(lane))).collect();
        }
        self.out.line(format!("store volatile {held}, ptr %indices, align 64"));
        let (ty, indices) = (held.ty.with_lanes(1), Ty::POINTER.named("%indices"));
        let load = |lane: u64| {
            let place = self.out.offset(&indices, (lane * u64::from(ty.bits / 8)) as i64);
            self.out.emit(ty, &format!("load volatile {ty}, {place}"))
        };
        lanes.map(load).collect()
    }
}
