//! A launch, as far as variants are concerned.

use crate::binary::Facts;
use crate::binary::block::{GROUP_SIZE, axis_word};
use crate::device::{Binding, Block, Range3};

/// [`Facts::distinct`], [`Facts::aligned`] and [`Facts::small`], as bits from the lowest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Flags(pub u8);

impl Flags {
    pub fn new(flags: [bool; 3]) -> Self {
        Self(flags.into_iter().rev().fold(0, |bits, flag| bits << 1 | u8::from(flag)))
    }

    pub fn of(facts: &Facts) -> Self {
        // No `..`: a new kind of fact must not compile until it is tested here or in a guard.
        let Facts { words: _, bounds: _, least_items: _, distinct, aligned, small } = *facts;
        Self::new([distinct, aligned, small])
    }

    /// The facts that are these flags alone.
    pub fn facts(self) -> Facts {
        let [distinct, aligned, small] = self.each();
        Facts { distinct, aligned, small, ..Facts::default() }
    }

    pub fn each(self) -> [bool; 3] {
        [0, 1, 2].map(|bit| self.0 >> bit & 1 == 1)
    }

    pub fn include(self, other: Self) -> bool {
        other.0 & !self.0 == 0
    }
}

/// What a launch's block does not say.
#[derive(Clone, Copy)]
pub struct Traits {
    pub range: Range3,
    pub flags: Flags,
    /// For each flag that is false, the slot of a buffer that makes it so.
    pub culprits: [Option<u32>; 3],
    /// The `GROUP_SIZE` words that differ between the launch's pieces.
    ragged: [Option<u32>; 3],
}

/// A launch whose block has its range and arguments.
#[derive(Clone, Copy)]
pub struct Observed<'a> {
    pub block: &'a Block,
    pub traits: &'a Traits,
}

/// A launch that is remembered. It keeps no memory alive.
#[derive(Clone)]
pub struct Seen {
    block: Block,
    traits: Traits,
}

impl Traits {
    pub fn new(range: &Range3, buffers: &[Binding]) -> Self {
        let is_aliased = |one: &Binding| {
            let overlaps =
                |other: &Binding| other.slot != one.slot && one.span.overlaps(&other.span);
            // A concurrent pointer is one more alias, through which the host can watch.
            one.written && (one.span.memory.is_shared() || buffers.iter().any(overlaps))
        };
        let is_unaligned =
            |it: &Binding| !it.span.address().is_multiple_of(Facts::ALIGNMENT.into());
        let is_huge = |it: &Binding| it.span.range.len() as u64 > Facts::SMALL_BYTES;
        let culprits = [
            buffers.iter().find(|it| is_aliased(it)),
            buffers.iter().find(|it| is_unaligned(it)),
            buffers.iter().find(|it| is_huge(it)),
        ];
        let culprits = culprits.map(|buffer| buffer.map(|it| it.slot));
        let ragged = |axis| range.is_ragged(axis).then(|| axis_word(GROUP_SIZE, axis));
        let flags = Flags::new(culprits.map(|slot| slot.is_none()));
        Self { range: *range, flags, culprits, ragged: std::array::from_fn(ragged) }
    }

    pub fn is_ragged(&self) -> bool {
        self.ragged != [None; 3]
    }
}

impl Observed<'_> {
    /// The word at `offset`, if the block has one there and it is the same in all the pieces.
    pub fn word(self, offset: u32) -> Option<u32> {
        self.raw_word(offset).filter(|_| !self.traits.ragged.contains(&Some(offset)))
    }

    /// The four bytes at `offset`, if the block has them.
    pub fn raw_word(self, offset: u32) -> Option<u32> {
        let bytes = self.block.bytes().get(offset as usize..)?.first_chunk()?;
        Some(u32::from_le_bytes(*bytes))
    }

    pub fn items(self) -> u64 {
        self.traits.range.global.into_iter().fold(1, |all, side| all.saturating_mul(side.into()))
    }

    pub fn to_owned(self) -> Seen {
        Seen { block: self.block.clone(), traits: *self.traits }
    }

    /// As [`Self::to_owned`], without allocating if `place` has a launch of the same kernel.
    pub fn copy_to(self, place: &mut Option<Seen>) {
        match place {
            Some(seen) => {
                seen.block.set(0, self.block.bytes());
                seen.traits = *self.traits;
            }
            None => *place = Some(self.to_owned()),
        }
    }
}

impl Seen {
    pub fn get(&self) -> Observed<'_> {
        Observed { block: &self.block, traits: &self.traits }
    }
}

#[cfg(test)]
impl Seen {
    /// A launch of `kernel void k(int a, int b, int c)`, in groups of `group`.
    pub fn sample(items: u32, group: u32, arguments: [i32; 3]) -> Self {
        let slots = crate::binary::block::Slots::of(&Self::sample_signature());
        let range = Range3 { global: [items, 1, 1], group: [group, 1, 1], ..Range3::ONE_ITEM };
        let mut block = Block::new(&slots);
        block.set_range(&range);
        block.set(slots.offsets[0], bytemuck::bytes_of(&arguments));
        Self { block, traits: Traits::new(&range, &[]) }
    }

    pub fn sample_signature() -> crate::binary::Signature {
        use crate::binary::{DataType, Param, ParamKind, Scalar, Shape, Signature};
        let data = DataType::of::<i32>("int", Shape::Vector(Scalar::I32, 1));
        let param =
            |name: &str| Param { name: name.into(), kind: ParamKind::Value, data: data.clone() };
        Signature { params: ["a", "b", "c"].map(param).into(), ..Signature::default() }
    }

    pub fn with_flags(mut self, flags: [bool; 3]) -> Self {
        self.traits.flags = Flags::new(flags);
        self
    }
}
