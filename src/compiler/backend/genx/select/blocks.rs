//! Block messages: one scalar offset moves up to 128 consecutive bytes.
//!
//! They serve accesses in which each lane takes the next dword, and loads in which a thread or a
//! half reads one place. A block never holds a byte that the access does not read in some lane.

use std::cmp::Reverse;
use std::ops::Range;

use super::Selector;
use super::source::{HALF_LANES, Src};
use crate::binary::genx::isa::*;
use crate::compiler::backend::genx::program::{Role, VRegInfo, send_registers};
use crate::compiler::lanes::{Access, AccessKind, Type, Value};

const MAX_BYTES: i64 = Message::MAX_BLOCK_BYTES as i64;
const MIN_BYTES: i64 = Message::OWORD_BYTES as i64;

/// The blocks that have been read for one load, as displacements, and where they are.
pub type Loaded = Vec<(Range<i64>, Reg)>;

/// Where the lanes of one access lie.
#[derive(Clone, Copy)]
struct Place {
    surface: Surface,
    /// The index in the first lane.
    first_index: Src,
    /// Each lane of a half has the next dword. If not, they all have the same.
    is_contiguous: bool,
    /// The bytes from the first half to the second.
    half_stride: i32,
}

fn shifted(range: &Range<i64>, by: i64) -> Range<i64> {
    range.start + by..range.end + by
}

/// Where blocks may lie, as displacements.
struct Fitting {
    /// What is used of a load, sorted.
    used: Vec<Range<i64>>,
    /// What each half reads, or what both do if those ranges touch. Other memory may not exist.
    readable: [Range<i64>; 2],
    /// What is read must start a multiple of this into its block.
    inner_align: i64,
    /// A block's start plus `origin` must be a multiple of `start_align`.
    start_align: i64,
    origin: i64,
}

impl Fitting {
    fn holds(&self, block: &Range<i64>, wanted: &Range<i64>) -> bool {
        let skipped = wanted.start - block.start;
        skipped >= 0 && skipped % self.inner_align == 0 && wanted.end <= block.end
    }

    /// The smallest block that holds `wanted` and as much as can be of what follows it.
    fn choose(&self, wanted: &Range<i64>, half: usize) -> Option<Range<i64>> {
        let Range { start: first, end } = self.readable[half];
        let rest = &self.used[self.used.partition_point(|range| range.start < wanted.start)..];
        let nearby = rest.iter().take_while(|range| range.start < wanted.start + MAX_BYTES);
        let aligned = |start: i64| start - (start + self.origin).rem_euclid(self.start_align);
        (MIN_BYTES.ilog2()..=MAX_BYTES.ilog2())
            .map(|log| 1 << log)
            .flat_map(|size| {
                [wanted.start, first, end - size].map(aligned).map(|start| start..start + size)
            })
            .filter(|block| first <= block.start && block.end <= end && self.holds(block, wanted))
            .min_by_key(|block| {
                Reverse(nearby.clone().filter(|range| self.holds(block, range)).count())
            })
    }
}

impl Selector<'_> {
    /// Where the lanes of an access lie, if it suits block messages.
    fn place(&mut self, access: &Access) -> Option<Place> {
        let surface = self.surface(access);
        let has_blocks = match surface {
            Surface::Bound(_) => true,
            Surface::Local => self.out.is_gen12(),
            Surface::Scratch | Surface::Flat => false,
        };
        let lanes_are_known = self.control.has_all_lanes || self.analysis.is_scalar(access.index);
        if !(has_blocks
            && lanes_are_known
            && (access.width, access.mask, access.volatile) == (4, Value::TRUE, false)
            && self.kernel.ty(access.index) == Type::I32)
        {
            return None;
        }
        let index = self.linear(access.index)?;
        let offsets = index.scaled(index.first, access.scale as i32);
        let is_contiguous = offsets.lane_stride == 4 && access.count() == 1;
        let direction = match access.kind {
            AccessKind::Load if is_contiguous || offsets.lane_stride == 0 => Direction::Read,
            AccessKind::Store if is_contiguous => Direction::Write,
            _ => return None,
        };
        let is_aligned = !Message::counts_owords(direction, surface)
            || offsets.zeros >= Message::OWORD_BYTES.ilog2();
        is_aligned.then_some(Place {
            surface,
            first_index: index.first,
            is_contiguous,
            half_stride: offsets.half_stride,
        })
    }

    /// Moves `bytes`, from `extra` bytes after the first lane's access, to or from `data`.
    fn block_send(&mut self, access: &Access, place: Place, extra: i32, bytes: u32, data: Reg) {
        let direction = if access.writes() { Direction::Write } else { Direction::Read };
        let (constant, start) = self.base(access, extra);
        let base = self.out.add(start, constant);
        let scale = Src::int(access.scale as i32);
        let offset = if Message::counts_owords(direction, place.surface) {
            let bytes = self.out.multiply_add(place.first_index, scale, base);
            self.out.shift(Opcode::Shr, bytes, Message::OWORD_BYTES.ilog2())
        } else {
            // Unlike a `mad`, an `add` can write into the header, and blocks can share the product.
            let scaled = self.out.multiply(place.first_index, scale);
            self.out.add(scaled, base)
        };
        let header = self.out.header(offset, Message::BLOCK_OFFSET_DWORD);
        let message = Message::block(direction, place.surface, bytes);
        self.send_unmasked(send_registers(message, header, data));
    }

    /// Loads one of the `pieces` that are used of `whole` from blocks, if it can be.
    pub(super) fn block_load(
        &mut self,
        access: &Access,
        whole: &Access,
        pieces: &[Access],
        loaded: &mut Loaded,
    ) -> Option<()> {
        let place = self.place(access)?;
        let later_lanes =
            if place.is_contiguous { 4 * (self.out.width().min(HALF_LANES) - 1) } else { 0 };
        let halves = |access: &Access| {
            let first =
                shifted(&(0..(access.bytes() + later_lanes).into()), access.displacement.into());
            [first.clone(), shifted(&first, place.half_stride.into())]
        };
        let mut used: Vec<_> = pieces.iter().flat_map(halves).collect();
        used.sort_by_key(|range| (range.start, range.end));
        used.dedup();
        let [a, b] = halves(whole);
        let (both, touch) =
            (a.start.min(b.start)..a.end.max(b.end), a.start.max(b.start) <= a.end.min(b.end));
        let fitting = Fitting {
            used,
            readable: if touch { [both.clone(), both] } else { [a, b] },
            inner_align: if place.is_contiguous { REG_BYTES.into() } else { 4 },
            start_align: if Message::counts_owords(Direction::Read, place.surface) {
                MIN_BYTES
            } else {
                4
            },
            origin: self.kernel.region(access.region).offset as i64,
        };
        let (start, wanted) = (i64::from(access.displacement), halves(access));
        let blocks = [fitting.choose(&wanted[0], 0)?, fitting.choose(&wanted[1], 1)?];

        let mut regs = [Reg::NULL; 2];
        for ((half, wanted), block) in regs.iter_mut().zip(wanted).zip(blocks) {
            let known = loaded.iter().find(|(block, _)| fitting.holds(block, &wanted)).cloned();
            let (block, reg) = known.unwrap_or_else(|| {
                let bytes = (block.end - block.start) as u32;
                let reg = self.out.whole(Ty::D, bytes.max(REG_BYTES));
                self.block_send(access, place, (block.start - start) as i32, bytes, reg);
                loaded.push((block.clone(), reg));
                (block, reg)
            });
            *half = reg
                .skip_bytes((wanted.start - block.start) as u32)
                .strided(place.is_contiguous.into());
        }
        let first = if self.analysis.is_scalar(access.index) {
            Src::Scalar(regs[0])
        } else {
            Src::Lanes(regs)
        };
        for (index, &result) in (0..).zip(&access.results) {
            self.set(result, first.map(|reg| reg.skip_bytes(4 * index)));
        }
        Some(())
    }

    /// Does a store with block messages, if it can be.
    pub(super) fn block_store(&mut self, access: &Access) -> Option<()> {
        let place = self.place(access)?;
        let constant = self.base(access, 0).0.bits()?;
        if !(constant | place.half_stride as u32).is_multiple_of(Message::OWORD_BYTES) {
            return None;
        }
        let (data, halves) = (self.get(access.data[0]), self.out.spans(false));
        let half_bytes = 4 * halves[0].lanes;
        if halves.len() == 2 && place.half_stride == half_bytes as i32 {
            let bytes = 2 * half_bytes;
            let both = self.out.reg(Ty::D, VRegInfo { bytes, role: Role::Payload, per_lane: true });
            halves.iter().for_each(|&span| self.out.copy(span, both.skip(span.first), data));
            self.block_send(access, place, 0, bytes, both);
            return Some(());
        }
        let data = self.out.broadcast(data);
        for span in halves {
            self.block_send(
                access,
                place,
                place.half_stride * span.half() as i32,
                half_bytes,
                data.dst_at(span),
            );
        }
        Some(())
    }
}
