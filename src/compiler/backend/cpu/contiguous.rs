//! Loads and stores whose lanes lie side by side in memory, or a few elements apart.

use super::Cpu;
use crate::binary::Target;
use crate::compiler::backend::llvm::{Lowering, Reg, Ty};
use crate::compiler::lanes::{Access, Op, Value};

/// The least that a store which goes past the cache can write.
const STREAMED_BYTES: u32 = 16;
/// How deep into an index its alignment is looked for.
const ALIGNMENT_DEPTH: u32 = 6;

/// Where the lanes of an access lie.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    /// The first lane's index. If the index wraps on the way, the lanes after that are far below
    /// the start of any region, and so are masked off.
    pub first: &'a Reg,
    /// The elements from one lane's address to the next.
    pub spacing: u32,
}

impl Cpu<'_> {
    pub(super) fn contiguous(
        &mut self,
        access: &Access,
        row: Row<'_>,
        data: &[Reg],
        mask: Option<&Reg>,
    ) -> Vec<Reg> {
        let streams = self.streams(access);
        if !streams {
            self.prefetch(access, row.first, self.lanes * row.spacing * access.width);
        }
        let has_fast_masks = match self.target {
            Target::X86V4 => !streams,
            Target::X86V3 => !access.writes() && access.width >= 4 && row.spacing == 1,
            _ => false,
        };
        match mask {
            None => self.whole(access, row, data),
            Some(mask) if has_fast_masks => self.partial(access, row, data, mask),
            Some(mask) => {
                let is_full = self.all(mask);
                self.choose(&is_full, Some(true), |cpu, truth| {
                    if truth {
                        cpu.whole(access, row, data)
                    } else {
                        cpu.partial(access, row, data, mask)
                    }
                })
            }
        }
    }

    fn streams(&self, access: &Access) -> bool {
        let bytes = self.lanes * access.bytes();
        access.writes()
            && self.streamed.contains(&access.region)
            && bytes.is_multiple_of(STREAMED_BYTES)
    }

    fn whole(&mut self, access: &Access, row: Row<'_>, data: &[Reg]) -> Vec<Reg> {
        let (count, element) = (access.count() as u32, self.stored_type(access));
        let pointer = self.pointer(access, row.first, 0);
        if access.writes() {
            let pieces = if count == 4 && self.turns_squares(element.with_lanes(count)) {
                self.rows(data)
            } else {
                vec![self.interleave(data)]
            };
            self.store_all(access, &pointer, &pieces);
            return Vec::new();
        }
        if self.turns_squares(element.with_lanes(count)) && row.spacing == 4 {
            let lanes = self.lanes;
            let load = |lane: u32| {
                // What follows the last lane's elements may be past the region's end.
                let ty = element.with_lanes(if lane + 1 == lanes { count } else { 4 });
                let place = self.out.offset(&pointer, (lane * row.spacing * access.width).into());
                let loaded = self.out.emit(ty, &format!("load {ty}, {place}, align 1"));
                self.out.shuffle(&loaded, &loaded, 0..count)
            };
            let rows = (0..lanes).map(load).collect();
            return self.columns(rows);
        }
        let ty = element.with_lanes(self.length(access, row));
        let whole = self.out.emit(ty, &format!("load {ty}, {pointer}, align 1"));
        self.deinterleave(&whole, row.spacing, count)
    }

    /// Stores `pieces` one after another.
    fn store_all(&mut self, access: &Access, pointer: &Reg, pieces: &[Reg]) {
        let bytes = pieces[0].ty.lanes * access.width;
        let store = |cpu: &mut Self, manner: &str| {
            for (piece, number) in pieces.iter().zip(0..) {
                let place = cpu.out.offset(pointer, i64::from(bytes) * number);
                cpu.out.line(format!("store {piece}, {place}, {manner}"));
            }
            Vec::new()
        };
        if !self.streams(access) {
            store(self, "align 1");
            return;
        }
        let align = 1 << (bytes | (4 * self.target.simd_width())).trailing_zeros();
        let streaming = format!("align {align}, !nontemporal !{{i32 1}}");
        if self.first_alignment(access) >= align {
            store(self, &streaming);
            return;
        }
        let address = self.out.emit(Ty::I32, &format!("ptrtoint {pointer} to i32"));
        let low_bits = self.out.binary("and", &address, &Ty::I32.constant((align - 1).into()));
        let is_aligned = self.out.compare("eq", &low_bits, &Ty::I32.constant(0));
        self.choose(&is_aligned, Some(true), |cpu, truth| {
            store(cpu, if truth { &streaming } else { "align 1" })
        });
    }

    /// A power of two that divides the first lane's address.
    fn first_alignment(&self, access: &Access) -> u32 {
        let kernel = self.kernel;
        let index = kernel.affine(access.index, |_, depth| depth < ALIGNMENT_DEPTH);
        let is_lane = |value: Value| matches!(kernel.op(value), Some((Op::LocalId(_), _)));
        let factors = index.terms.iter().filter(|term| !is_lane(term.0));
        let bits = factors.fold(index.constant, |bits, term| bits | term.1) as u32;
        let start = kernel.region(access.region).align | access.displacement as u32;
        1 << (bits.wrapping_mul(1 << access.scale.trailing_zeros()) | start).trailing_zeros()
    }

    /// The gaps between lanes are read too, but nothing after the last lane's elements.
    fn length(&self, access: &Access, row: Row<'_>) -> u32 {
        (self.lanes - 1) * row.spacing + access.count() as u32
    }

    fn partial(&mut self, access: &Access, row: Row<'_>, data: &[Reg], mask: &Reg) -> Vec<Reg> {
        let (lanes, count, length) = (self.lanes, access.count() as u32, self.length(access, row));
        let ty = self.stored_type(access).with_lanes(length);
        let pointer = self.pointer(access, row.first, 0);
        let lane =
            |place: u32| if place % row.spacing < count { place / row.spacing } else { lanes };
        let mask = self.out.shuffle(mask, &mask.ty.constant(0), (0..length).map(lane));
        let data = access.writes().then(|| self.interleave(data));
        let loaded = self.by_intrinsic(ty, &pointer, data.as_ref(), &mask);
        loaded.map_or(Vec::new(), |whole| self.deinterleave(&whole, row.spacing, count))
    }
}
