//! Block messages: one scalar offset moves up to 128 consecutive bytes.
//!
//! They serve accesses in which each lane takes the next dword, and loads in which a thread or a
//! half reads one place. Loads at nearby displacements from one index share a block.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Selector;
use super::linear::Linear;
use super::source::{HALF_LANES, Src};
use crate::compiler::backend::genx::isa::*;
use crate::compiler::backend::genx::program::{Role, VRegInfo};
use crate::compiler::lanes::{Access, AccessKind, Block, RegionId, Stmt, Type, Value};

const MAX_BYTES: i64 = Message::MAX_BLOCK_BYTES as i64;
const MIN_BYTES: i64 = Message::OWORD_BYTES as i64;
/// How many statements ahead a load looks for others to share a block with.
const LOOKAHEAD: usize = 192;

/// The loads of one index that may be done together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Family {
    region: RegionId,
    index: Value,
    scale: u32,
    /// Rises at each statement that a load may not be moved over.
    epoch: usize,
}

#[derive(Default)]
struct Members {
    /// Sorted.
    displacements: Vec<Range<i64>>,
    /// The blocks read so far, as displacements, and where they are.
    loaded: Vec<(Range<i64>, Reg)>,
}

/// The load families of one block of statements.
#[derive(Default)]
pub struct Families {
    members: FxHashMap<Family, Members>,
    /// By first result.
    of_load: FxHashMap<Value, Family>,
}

fn is_plain(access: &Access) -> bool {
    access.width == 4 && access.mask == Value::TRUE && !access.volatile
}

fn shifted(range: &Range<i64>, by: i64) -> Range<i64> {
    range.start + by..range.end + by
}

/// The best block that holds `wanted`, among `all` that will be wanted. It starts a multiple of
/// `align` before, and never reaches outside `all`, where memory may not exist.
fn choose_block(wanted: &Range<i64>, all: &[Range<i64>], align: i64) -> Option<Range<i64>> {
    let (first, end) = (all.first()?.start, all.iter().map(|range| range.end).max()?);
    let nearby = all.iter().filter(|range| (range.start - wanted.start).abs() < MAX_BYTES);
    let sizes = (MIN_BYTES.ilog2()..=MAX_BYTES.ilog2()).map(|log| 1i64 << log);
    let candidates =
        sizes.flat_map(|size| [wanted.start, first, end - size].map(|start| start..start + size));
    let holds = |block: &Range<i64>, range: &Range<i64>| {
        block.start <= range.start
            && range.end <= block.end
            && (range.start - block.start) % align == 0
    };
    candidates
        .filter(|block| first <= block.start && block.end <= end && holds(block, wanted))
        .min_by_key(|block| {
            let served =
                nearby.clone().filter(|range| range.start >= wanted.start && holds(block, range));
            std::cmp::Reverse(served.count())
        })
}

impl Selector<'_> {
    pub(super) fn families(&self, block: &Block) -> Families {
        let mut families = Families::default();
        let (mut exits, mut effects) = (0, 0);
        for (position, stmt) in block.stmts.iter().enumerate() {
            match stmt {
                Stmt::Access(access) if !access.writes() && is_plain(access) => {
                    let changes = if self.kernel.is_invariant(access.region) { 0 } else { effects };
                    let epoch = exits + changes + position / LOOKAHEAD;
                    let family = Family {
                        region: access.region,
                        index: access.index,
                        scale: access.scale,
                        epoch,
                    };
                    let start = i64::from(access.displacement);
                    let members = families.members.entry(family).or_default();
                    members.displacements.push(start..start + i64::from(access.bytes()));
                    families.of_load.insert(access.results[0], family);
                }
                Stmt::Access(access) if !access.writes() && !access.volatile => {}
                Stmt::Let(_) => {}
                Stmt::Break(_) => exits += 1,
                _ => effects += 1,
            }
        }
        families
    }

    /// Does an access with block messages, if it can be.
    pub(super) fn block_access(&mut self, access: &Access, surface: Surface) -> bool {
        let has_blocks = match surface {
            Surface::Bound(_) => true,
            Surface::Local => self.out.is_gen12(),
            Surface::Scratch | Surface::Flat => false,
        };
        let lanes_are_known = self.context.has_all_lanes || self.analysis.is_scalar(access.index);
        if !(has_blocks
            && lanes_are_known
            && is_plain(access)
            && self.kernel.ty(access.index) == Type::I32)
        {
            return false;
        }
        let Some(index) = self.linear(access.index) else { return false };
        let offsets = index.scaled(index.first, access.scale as i32);
        let is_contiguous = offsets.lane_step == 4 && access.count() == 1;
        match access.kind {
            AccessKind::Load if is_contiguous || offsets.lane_step == 0 => {
                self.block_load(access, surface, offsets).is_some()
            }
            AccessKind::Store if is_contiguous => self.block_store(access, surface, offsets),
            _ => false,
        }
    }

    /// The offset of the first lane's access, plus `extra`. `offsets.first` is not yet scaled.
    fn first_offset(&mut self, access: &Access, offsets: Linear, extra: i32) -> Src {
        let (constant, start) = self.base(access, extra);
        let base = self.out.add(start, constant);
        self.out.multiply_add(offsets.first, Src::int(access.scale as i32), base)
    }

    fn block_send(&mut self, message: Message, offset: Src, reply: Reg, data: Operand) {
        let header = self.out.header(offset, Message::BLOCK_OFFSET_DWORD);
        let lanes = if message.result_regs() + message.data_regs() > 1 { 16 } else { 8 };
        self.send_unmasked(Inst::unmasked(
            Opcode::Send(message),
            lanes,
            reply,
            &[header.into(), data],
        ));
    }

    fn block_load(&mut self, access: &Access, surface: Surface, offsets: Linear) -> Option<()> {
        let family = *self.families.of_load.get(&access.results[0])?;
        let half_bytes = 4 * i64::from(self.out.width().min(HALF_LANES));
        let (stride, align) = if offsets.lane_step == 0 { (0, 4) } else { (1, REG_BYTES.into()) };
        let halves = |range: &Range<i64>| {
            let first =
                if stride == 0 { range.clone() } else { range.start..range.start + half_bytes };
            [first.clone(), shifted(&first, offsets.half_step.into())]
        };
        let mut all: Vec<_> =
            self.families.members.get(&family)?.displacements.iter().flat_map(halves).collect();
        all.sort_by_key(|range| (range.start, range.end));
        all.dedup();
        let start = i64::from(access.displacement);
        let wanted = halves(&(start..start + i64::from(access.bytes())));
        let blocks =
            [choose_block(&wanted[0], &all, align)?, choose_block(&wanted[1], &all, align)?];

        let mut places = [Reg::NULL; 2];
        for ((place, wanted), block) in places.iter_mut().zip(wanted).zip(blocks) {
            let holds = |(block, _): &&(Range<i64>, Reg)| {
                block.start <= wanted.start
                    && wanted.end <= block.end
                    && (wanted.start - block.start) % align == 0
            };
            let known = self.families.members.get(&family)?.loaded.iter().find(holds).cloned();
            let (block, reg) = known.unwrap_or_else(|| {
                let bytes = (block.end - block.start) as u32;
                let reg = self.out.whole(Ty::D, bytes.max(REG_BYTES));
                let offset = self.first_offset(access, offsets, (block.start - start) as i32);
                self.block_send(
                    Message::block(Direction::Read, surface, bytes),
                    offset,
                    reg,
                    Operand::None,
                );
                self.families.members.entry(family).or_default().loaded.push((block.clone(), reg));
                (block, reg)
            });
            *place = reg.skip_bytes((wanted.start - block.start) as u32).strided(stride);
        }
        let first = if self.analysis.is_scalar(access.index) {
            Src::Scalar(places[0])
        } else {
            Src::Lanes(places)
        };
        for (index, &result) in (0..).zip(&access.results) {
            self.set(result, first.map(|reg| reg.skip_bytes(4 * index)));
        }
        Some(())
    }

    fn block_store(&mut self, access: &Access, surface: Surface, offsets: Linear) -> bool {
        let constant = self.base(access, 0).0.bits().unwrap_or(0);
        let zeros = (constant | offsets.half_step as u32).trailing_zeros().min(offsets.zeros);
        if zeros < Message::OWORD_BYTES.ilog2() {
            return false;
        }
        let (data, halves) = (self.get(access.data[0]), self.out.spans(false));
        let half_bytes = 4 * halves[0].lanes;
        let per_message = if offsets.half_step == half_bytes as i32 { halves.len() } else { 1 };
        for spans in halves.chunks(per_message) {
            let bytes = half_bytes * spans.len() as u32;
            let payload = match spans {
                &[span] => self.out.broadcast(data).dst_at(span),
                _ => {
                    let both = self
                        .out
                        .reg(Ty::D, VRegInfo { bytes, role: Role::Payload, per_lane: true });
                    spans.iter().for_each(|&span| self.out.copy(span, both.skip(span.first), data));
                    both
                }
            };
            let offset =
                self.first_offset(access, offsets, offsets.half_step * spans[0].half() as i32);
            let owords = self.out.shift(Opcode::Shr, offset, Message::OWORD_BYTES.ilog2());
            self.block_send(
                Message::block(Direction::Write, surface, bytes),
                owords,
                Reg::NULL,
                payload.into(),
            );
        }
        true
    }
}
