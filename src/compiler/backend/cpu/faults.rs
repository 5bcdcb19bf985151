//! A failed check ends the call, so no access after it needs a mask. The launch has failed by then,
//! and what it would have written is poisoned.

use super::Cpu;
use crate::binary::block::status;
use crate::compiler::backend::llvm::{Lowering, Reg, Ty};
use crate::compiler::lanes::{Access, AccessKind, RegionId, Step, Value};

/// The block that records a fault.
const EXIT: &str = "faulted";

impl Cpu<'_> {
    /// Leaves with the details of the first lane for which a fault's note holds, if any does.
    pub(super) fn leave_if(&mut self, note: &Access) {
        let mask = (!self.is_scalar(note.mask)).then(|| self.mask(note.mask));
        let holds = match &mask {
            Some(mask) => self.any(mask),
            None => self.held(note.mask),
        };
        let [leave, stay] = [(); 2].map(|()| self.out.label());
        self.out.branch(&holds, [&leave, &stay], Some(false));
        self.out.start(&leave);
        let lane = mask.map_or(Ty::I32.constant(0), |mask| {
            let bits = self.bits(&mask);
            let bits = self.out.cast("zext", &bits, Ty::I32);
            self.out.intrinsic("cttz", &[&bits, &Ty::BOOL.constant(0)])
        });
        let words: Vec<Reg> = note.data.iter().map(|&word| self.lane_of(word, &lane)).collect();
        let [state, scale, displacement, x, y, z, low, high @ ..] = &words[..] else {
            unreachable!("a note has its details")
        };
        let wide = Ty::int(64);
        let mut index = self.out.cast(if high.is_empty() { "sext" } else { "zext" }, low, wide);
        if let [high] = high {
            let high = self.out.cast("zext", high, wide);
            let high = self.out.binary("shl", &high, &wide.constant(32));
            index = self.out.binary("or", &high, &index);
        }
        let [scale, displacement] =
            [scale, displacement].map(|word| self.out.cast("sext", word, wide));
        let scaled = self.out.binary("mul", &index, &scale);
        let offset = self.out.binary("add", &scaled, &displacement);
        self.exits.push(self.out.edge([state, &offset, x, y, z].map(Reg::clone).into()));
        self.out.jump(EXIT);
        self.out.start(&stay);
    }

    /// What `value` is in one lane.
    pub(super) fn lane_of(&mut self, value: Value, lane: &Reg) -> Reg {
        let held = self.held(value);
        match self.variance.step(value, 0) {
            Step::Exact(step) if step != 0 && self.lanes > 1 => {
                let lane = self.out.cast("zext", lane, held.ty);
                let distance = self.out.binary("mul", &lane, &held.ty.constant(step as u64));
                self.out.binary("add", &held, &distance)
            }
            _ => self.out.extract(&held, lane),
        }
    }

    /// Emits the block that checks leave for, which records the launch's first fault. It ends, as
    /// the current one does, in a new block.
    pub(super) fn record_fault(&mut self) {
        let exits = std::mem::take(&mut self.exits);
        if exits.is_empty() {
            return;
        }
        let end = self.out.label();
        self.out.jump(&end);
        let details = self.out.join(EXIT, &exits);
        let record = format!("ptr {}", self.bases[RegionId::STATUS.index()]);
        let (state, running) =
            (self.offset(&record, status::STATE.into()), Ty::I32.constant(status::RUNNING.into()));
        let claim = [running.clone(), details[0].clone()];
        let before = self.out.atomic(AccessKind::CompareExchange, &state, &claim, "");
        let is_first = self.out.compare("eq", &before, &running);
        self.choose(&is_first, None, |cpu, truth| {
            let places = [status::OFFSET, status::ITEM, status::ITEM + 4, status::ITEM + 8];
            for (detail, place) in details[1..].iter().zip(places).filter(|_| truth) {
                let place = cpu.offset(&record, place.into());
                cpu.out.line(format!("store {detail}, {place}"));
            }
            Vec::new()
        });
        self.out.jump(&end);
        self.out.start(&end);
    }
}
