//! What the items of a sub-group do together.

use super::{CollectiveKind, Combine, Values};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SubGroupKind {
    /// Orders the items' accesses, as each other sees them. It has no operand or result.
    Barrier,
    /// `I32`: a bit for each lane in which the `Bool` operand is true.
    Ballot,
    /// The first operand, as the lane that the second (`I32`) names has it. The lane is taken modulo
    /// the size, and one that is not taking part gives zero.
    Shuffle,
    /// Combines the operand in the order of lanes.
    Collective(CollectiveKind, Combine),
}

/// An operation among those items of a sub-group that reach it together. Sub-groups are runs of
/// `size` linear local ids, so a group's last may be short; an item's place in one is its *lane*.
///
/// Gen is left with barriers alone, and a CPU with nothing. NVIDIA is left with barriers, ballots
/// and shuffles of `I32`, which a whole warp reaches and which never read a lane that is missing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SubGroup {
    pub kind: SubGroupKind,
    /// A power of two, up to [`Self::MAX_SIZE`].
    pub size: u32,
    pub operands: Values,
    pub results: Values,
}

impl SubGroup {
    /// A ballot has to fit a word.
    pub const MAX_SIZE: u32 = 32;
}
