//! What a variant's launches are probably like. This only ever guides a choice, and proves nothing.

use crate::binary::block::{self, GLOBAL_SIZE, Slots, axis_word};
use crate::binary::{Facts, ParamKind, Shape};
use crate::compiler::lanes::{Kernel, Region, Type, little_endian};

/// In a made-up launch: each integer and each side of the grid, and the bytes of each buffer and local argument.
const PLAUSIBLE_WORD: i32 = 256;
const AMPLE_BYTES: [i32; 2] = [1 << 30, 1 << 15];

impl Kernel {
    /// The block of a made-up launch that has these facts and ample buffers. A precondition that even this
    /// fails would hardly ever hold.
    pub fn plausible_launch(&self, facts: &Facts) -> Vec<u8> {
        let slots = Slots::of(&self.signature);
        let mut words = vec![PLAUSIBLE_WORD; slots.bytes as usize / 4];
        let mut set = |offset: u32, word: i32| words[offset as usize / 4] = word;
        for (axis, side) in [16, 1, 1].into_iter().enumerate() {
            let side =
                facts.word(axis_word(block::ENQUEUED_SIZE, axis)).map_or(side, |it| it as i32);
            let count = (PLAUSIBLE_WORD / side.max(1)).max(1);
            let fields =
                [block::GLOBAL_OFFSET, block::ENQUEUED_SIZE, block::GROUP_COUNT, GLOBAL_SIZE];
            for (field, word) in fields.into_iter().zip([0, side, count, side * count]) {
                set(axis_word(field, axis), word);
            }
        }
        for (param, slot) in self.signature.all_params().zip(slots.offsets) {
            if param.kind != ParamKind::Value {
                set(
                    slot + block::SLOT_SIZE,
                    AMPLE_BYTES[usize::from(param.kind == ParamKind::Local)],
                );
                set(slot + block::SLOT_SIZE + 4, 0);
            } else if matches!(param.data.shape, Shape::Vector(scalar, _) if scalar.size() == 8) {
                (slot + 4..slot + param.data.size).step_by(8).for_each(|high| set(high, 0));
            }
        }
        let within = |(word, offset): (i32, u32)| {
            let bounds = facts.bounds(offset);
            word.max(bounds.lo).min(bounds.hi).to_le_bytes()
        };
        words.into_iter().zip((0..).step_by(4)).flat_map(within).collect()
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
            let enqueued = self.typical(axis_word(block::ENQUEUED_SIZE, axis), Type::I32);
            let side = self.group.map(|group| group[axis]).or(enqueued.map(|it| it as u32))?;
            let count = self.facts.bounds(axis_word(block::GROUP_COUNT, axis));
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
