//! What a back end decides about a variant before its passes run.

use super::opt::{Accumulator, Unrolling};
use crate::binary::Choice;

/// What the last [`Choice`] of one kind in a list says: `chosen!(choices, Tile)`.
macro_rules! chosen {
    ($choices:expr, $kind:ident) => {
        $choices.iter().rev().find_map(|choice| match *choice {
            $crate::binary::Choice::$kind(value) => Some(value),
            _ => None,
        })
    };
}
pub(crate) use chosen;

/// How a back end wants a kernel shaped.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The group size to run in, for a kernel that cannot observe its groups.
    pub group: Option<[u32; 3]>,
    /// For a CPU: the lanes of a vector. With the parts, they make the tile that runs each group.
    pub lanes: Option<u32>,
    /// For a CPU: the axis of the user's group that changes places with x, in the lanes and the parts.
    pub lane_axis: usize,
    /// The work-items that one lane runs along each axis.
    pub parts: [u32; 3],
    pub unrolling: Unrolling,
    /// The arrays whose atomics go to a private copy.
    pub accumulators: Vec<Accumulator>,
    /// Every other decision. One that is missing is off.
    pub choices: Vec<Choice>,
    /// What might be better than this plan, the likeliest first.
    pub untried: Vec<Choice>,
}

impl Plan {
    /// One item to a thread, in the user's groups.
    pub const fn plain(unrolling: Unrolling) -> Self {
        Self {
            group: None,
            lanes: None,
            lane_axis: 0,
            parts: [1; 3],
            unrolling,
            accumulators: Vec::new(),
            choices: Vec::new(),
            untried: Vec::new(),
        }
    }

    /// Whether a choice of this kind is on: `plan.has(Choice::Stream)`.
    pub fn has(&self, kind: fn(bool) -> Choice) -> bool {
        self.choices.contains(&kind(true))
    }

    /// Settles a choice as `told`, or else by the model's `bet`. The other way is then worth timing if
    /// the question `is_open`.
    pub fn decide(&mut self, told: &[Choice], kind: fn(bool) -> Choice, bet: bool, is_open: bool) {
        let told = told.iter().rev().find(|it| [kind(true), kind(false)].contains(it));
        self.untried.extend((told.is_none() && is_open).then(|| kind(!bet)));
        self.choices.push(told.copied().unwrap_or(kind(bet)));
    }

    /// Whether branches that differ between items will become masks.
    pub fn is_coarsened(&self) -> bool {
        self.lanes.is_some() || self.parts != [1; 3]
    }

    /// The work-items that one thread runs in step, along each axis.
    pub fn tile(&self) -> [u32; 3] {
        [self.lanes.unwrap_or(1) * self.parts[0], self.parts[1], self.parts[2]]
    }

    pub fn has_vectors(&self) -> bool {
        self.lanes.is_some_and(|lanes| lanes > 1)
    }
}
