//! Loads and stores whose lanes lie apart in memory.

use super::Cpu;
use crate::binary::Target;
use crate::compiler::backend::llvm::{Reg, Ty};
use crate::compiler::lanes::{Access, Step};

/// Where the lanes that are masked off load from and store to, so that none needs a branch.
pub(super) const SPARE_MEMORY: &str = "%zeros = alloca [32 x i8]\nstore [32 x i8] zeroinitializer, ptr %zeros\n%unwanted = alloca [32 x i8]";

impl Cpu<'_> {
    pub(super) fn scattered(
        &mut self,
        access: &Access,
        data: &[Reg],
        mask: Option<&Reg>,
    ) -> Vec<Reg> {
        let has_instruction = access.width >= 4
            && match self.target {
                Target::X86V4 => true,
                // AVX2's gather is no quicker than single loads, unless it saves masking them.
                Target::X86V3 => mask.is_some() && !access.writes(),
                _ => false,
            };
        let is_strided = matches!(self.variance.step(access.index, 0), Step::Exact(_));
        if has_instruction && access.count() == 1 && (mask.is_some() || !is_strided) {
            self.by_instruction(access, data.first(), mask).into_iter().collect()
        } else {
            self.by_lane(access, data, mask)
        }
    }

    fn by_instruction(
        &mut self,
        access: &Access,
        data: Option<&Reg>,
        mask: Option<&Reg>,
    ) -> Option<Reg> {
        let (index, ty) =
            (self.vector(access.index), self.stored_type(access).with_lanes(self.lanes));
        let mask = mask.cloned().unwrap_or_else(|| ty.with_int(1).constant(1)).to_string();
        let (types, pointers) =
            (format!("{}.v{}p0", ty.suffix(), self.lanes), self.pointer(access, &index, 0));
        let Some(data) = data else {
            let arguments = [pointers, mask, ty.constant(0).to_string()];
            return Some(self.out.call(Some(ty), &format!("masked.gather.{types}"), &arguments));
        };
        self.out.call(
            None,
            &format!("masked.scatter.{types}"),
            &[data.to_string(), pointers, mask],
        );
        None
    }

    /// One access for each lane, which moves all that lane's elements.
    fn by_lane(&mut self, access: &Access, data: &[Reg], mask: Option<&Reg>) -> Vec<Reg> {
        let row = self.stored_type(access).with_lanes(access.count() as u32);
        let stored = if access.writes() { self.rows(data) } else { Vec::new() };
        let mask = mask.map(|mask| self.bits(mask));
        let mut loaded = Vec::new();
        for lane in 0..self.lanes {
            let pointer = self.lane_pointer(access, lane, mask.as_ref());
            match stored.get(lane as usize) {
                Some(value) => self.out.line(format!("store {value}, {pointer}, align 1")),
                None => loaded.push(self.out.emit(row, &format!("load {row}, {pointer}, align 1"))),
            }
        }
        if access.writes() { Vec::new() } else { self.columns(loaded) }
    }

    fn lane_pointer(&mut self, access: &Access, lane: u32, mask_bits: Option<&Reg>) -> String {
        let index = self.lane_of(access.index, &Ty::I32.constant(lane.into()));
        let pointer = self.pointer(access, &index, 0);
        let Some(bits) = mask_bits else { return pointer };
        let bit = self.out.binary("and", bits, &bits.ty.constant(1 << lane));
        let (is_wanted, spare) = (
            self.out.compare("ne", &bit, &bit.ty.constant(0)),
            if access.writes() { "%unwanted" } else { "%zeros" },
        );
        format!(
            "ptr {}",
            self.out.untyped(&format!(
                "select {is_wanted}, {pointer}, ptr {spare}, !unpredictable !{{}}"
            ))
        )
    }
}
