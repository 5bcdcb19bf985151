//! What a variant may assume about the launches that it runs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The preconditions of a compiled variant. The default assumes nothing: the generic variant.
///
/// Bounds checks are removed on the strength of these facts, so running a variant on a launch
/// for which they do not hold is unsound.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Facts {
    /// Words of the [launch block](super::block) with a known value, by byte offset: grid sizes,
    /// integer arguments, and the sizes of buffer and local arguments (two words each). Never an
    /// address, a local argument's offset or `FIRST_GROUP`; `GROUP_SIZE` only along an axis that
    /// is not ragged.
    pub words: BTreeMap<u32, u32>,
    /// What is known of such words where their values are not. These make a *class* of launches.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub bounds: BTreeMap<u32, Bounds>,
    /// The grid has at least this many work-items.
    #[serde(default)]
    pub least_items: u64,
    /// No buffer that the kernel may write overlaps another argument, or is one that the host uses
    /// meanwhile.
    pub distinct: bool,
    /// Every buffer starts at a multiple of [`Facts::ALIGNMENT`].
    pub aligned: bool,
    /// No buffer is larger than [`Facts::SMALL_BYTES`].
    pub small: bool,
}

/// A word, read as signed, lies in `lo..=hi` and ends in at least `zeros` zero bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Bounds {
    pub lo: i32,
    pub hi: i32,
    pub zeros: u32,
}

impl Bounds {
    pub const ANY: Self = Self { lo: i32::MIN, hi: i32::MAX, zeros: 0 };

    pub const fn exactly(word: u32) -> Self {
        Self { lo: word as i32, hi: word as i32, zeros: word.trailing_zeros() }
    }

    pub fn contains(self, word: u32) -> bool {
        (self.lo..=self.hi).contains(&(word as i32)) && word.trailing_zeros() >= self.zeros
    }
}

impl Facts {
    /// The alignment that [`Facts::aligned`] promises.
    pub const ALIGNMENT: u32 = 64;
    /// The size up to which byte offsets, with room for a displacement, fit an `i32`.
    pub const SMALL_BYTES: u64 = (1 << 31) - (1 << 28);

    /// The word at `offset` in the launch block, if it is known.
    pub fn word(&self, offset: u32) -> Option<u32> {
        self.words.get(&offset).copied()
    }

    /// All that is known of that word.
    pub fn bounds(&self, offset: u32) -> Bounds {
        let bounded = || self.bounds.get(&offset).copied().unwrap_or(Bounds::ANY);
        self.word(offset).map_or_else(bounded, Bounds::exactly)
    }

    /// Whether every launch that has these facts has the `other`s too.
    pub fn imply(&self, other: &Self) -> bool {
        let is_within = |&offset: &u32| {
            let (own, wanted) = (self.bounds(offset), other.bounds(offset));
            own.lo >= wanted.lo && own.hi <= wanted.hi && own.zeros >= wanted.zeros
        };
        let flags = |it: &Self| [it.distinct, it.aligned, it.small];
        other.words.keys().chain(other.bounds.keys()).all(is_within)
            && self.least_items >= other.least_items
            && flags(self).into_iter().zip(flags(other)).all(|(own, wanted)| own || !wanted)
    }

    /// The most work-items that the grid can have.
    pub fn most_items(&self) -> u64 {
        let side = |axis| self.bounds(super::block::axis_word(super::block::GLOBAL_SIZE, axis)).hi;
        (0..3).fold(1, |items, axis| u64::from(side(axis) as u32).saturating_mul(items))
    }

    /// The two words at `offset` as one number, if they are known.
    pub fn long(&self, offset: u32) -> Option<u64> {
        Some(u64::from(self.word(offset + 4)?) << 32 | u64::from(self.word(offset)?))
    }

    /// The three words of a header field, if all are known.
    pub fn triple(&self, field: u32) -> Option<[u32; 3]> {
        let word = |axis: usize| self.word(super::block::axis_word(field, axis));
        Some([word(0)?, word(1)?, word(2)?])
    }
}
