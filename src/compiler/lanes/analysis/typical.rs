//! What a variant's launches are probably like. This only ever guides a choice, and proves nothing.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::binary::block::{
    self, ENQUEUED_SIZE, GLOBAL_OFFSET, GLOBAL_SIZE, GROUP_COUNT, Slots, axis_word,
};
use crate::binary::{Bounds, Facts, ParamKind, Shape};
use crate::compiler::lanes::{Kernel, Region, Type, little_endian};

/// In the plainest made-up launch: each integer; each side of the grid, and the width of a group; and
/// the bytes of each buffer and of each local argument.
const PLAIN_WORD: i32 = 240;
const PLAIN_SIDE: i32 = 256;
const AMPLE_BYTES: [i32; 2] = [1 << 30, 1 << 15];

/// Each integer of a launch whose loops run long.
const LONG_WORD: i32 = 240 << 16;

/// A kind of made-up launch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MadeUp {
    /// A usual one with ample buffers, so a precondition that it fails would hardly ever hold.
    Plain,
    /// The same, with each integer less than the one before, or greater.
    Falling,
    Rising,
    /// The same with large integers, which only a kernel with one dimension has room for.
    Long,
    /// One whose numbers are all different, from a seed.
    Random(u64),
}

impl Kernel {
    /// The block of a launch that has these facts.
    pub fn made_up_launch(&self, facts: &Facts, kind: MadeUp) -> Vec<u8> {
        let seed = if let MadeUp::Random(seed) = kind { seed + 1 } else { 0 };
        let word = |offset: u32| match (kind, (offset / 4 % 7) as i32) {
            (MadeUp::Falling, place) => PLAIN_WORD - 16 * place,
            (MadeUp::Rising, place) => PLAIN_WORD - 16 * (6 - place),
            (MadeUp::Long, _) => LONG_WORD,
            _ => PLAIN_WORD,
        };
        let slots = Slots::of(&self.signature);
        let pick = |offset: u32, plain: i32| {
            let (hash, Bounds { lo, hi, zeros }) =
                (xxh3_64_with_seed(&offset.to_le_bytes(), seed), facts.bounds(offset));
            let any =
                (hash % (16 * plain.max(1) as u64).min(1 << 31)) as i32 >> ((hash >> 48) % 12);
            (if seed == 0 { plain } else { any & -1 << zeros.min(8) }).max(lo).min(hi)
        };
        let mut words: Vec<i32> =
            (0..slots.bytes).step_by(4).map(|at| pick(at, word(at))).collect();
        let mut set = |offset: u32, word: i32| words[offset as usize / 4] = word;
        for (axis, plain) in [PLAIN_SIDE, 1, 1].into_iter().enumerate() {
            let [offset, side, count, size] =
                [GLOBAL_OFFSET, ENQUEUED_SIZE, GROUP_COUNT, GLOBAL_SIZE]
                    .map(|field| axis_word(field, axis));
            let (own_side, own_size) = (pick(side, plain).max(1), pick(size, PLAIN_SIDE).max(1));
            let own_size = if seed == 0 { pick(size, own_size.max(own_side)) } else { own_size };
            set(offset, pick(offset, 0) & 0xffff);
            set(side, own_side);
            set(size, own_size);
            set(count, (own_size - 1) / own_side + 1);
        }
        for (param, slot) in self.signature.all_params().zip(slots.offsets) {
            let size = slot + block::SLOT_SIZE;
            if param.kind != ParamKind::Value {
                set(size, pick(size, AMPLE_BYTES[usize::from(param.kind == ParamKind::Local)]));
                set(size + 4, 0);
            } else if matches!(param.data.shape, Shape::Vector(scalar, _) if scalar.size() == 8) {
                (slot + 4..slot + param.data.size).step_by(8).for_each(|high| set(high, 0));
            }
        }
        words.into_iter().flat_map(i32::to_le_bytes).collect()
    }

    /// The bits of a scalar in the launch block, if they are known or the example has them.
    pub fn typical(&self, offset: u32, ty: Type) -> Option<u64> {
        let word = |offset: u32| {
            let seen = || self.example.get(offset as usize..offset as usize + 4).map(little_endian);
            self.facts.word(offset).map(u64::from).or_else(seen)
        };
        let high = if ty.bits() == 64 { word(offset + 4)? } else { 0 };
        Some(high << 32 | word(offset)?)
    }

    /// The items along each axis of the grid.
    pub fn typical_grid(&self) -> [Option<u32>; 3] {
        let side = |axis| self.typical(self.header_offset(GLOBAL_SIZE, axis), Type::I32);
        std::array::from_fn(|axis| side(axis).map(|side| side as u32))
    }

    /// The items in the whole grid, or the fewest that there can be.
    pub fn typical_items(&self) -> u64 {
        let sides = self.typical_grid().map(|side| side.map_or(1, u64::from));
        sides.into_iter().fold(1, u64::saturating_mul).max(self.facts.least_items)
    }

    /// The groups along each axis, and whether every launch has that many.
    pub fn typical_groups(&self) -> [Option<(u32, bool)>; 3] {
        std::array::from_fn(|axis| {
            let enqueued = self.typical(axis_word(ENQUEUED_SIZE, axis), Type::I32);
            let side = self.group.map(|group| group[axis]).or(enqueued.map(|it| it as u32))?;
            let count = self.facts.bounds(axis_word(GROUP_COUNT, axis));
            match count.lo == count.hi {
                true => Some((count.lo as u32, true)),
                false => Some((self.typical_grid()[axis]?.div_ceil(side.max(1)), false)),
            }
        })
    }

    pub fn typical_size(&self, region: &Region) -> Option<u64> {
        region.size.or_else(|| self.typical(region.slot? + block::SLOT_SIZE, Type::I64))
    }
}
