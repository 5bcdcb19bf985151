//! The tests that a launch must pass to run some code. Memory safety rests on them.

use std::sync::Arc;

use super::observe::{Flags, Observed};
use crate::binary::precondition::Node;
use crate::binary::{Bounds, Facts, Precondition};
use crate::device::Executable;

/// A precondition's verdict is remembered for so many different launches.
const REMEMBERED: usize = 4;

/// [`Facts`], in a form that is quick to test.
#[derive(Clone, Default)]
pub struct Guard {
    flags: Flags,
    tests: Vec<(u32, Bounds)>,
    least_items: u64,
}

impl Guard {
    pub fn new(facts: &Facts) -> Self {
        let exact = facts.words.iter().map(|(&offset, &word)| (offset, Bounds::exactly(word)));
        let mut tests: Vec<_> =
            exact.chain(facts.bounds.iter().map(|(&at, &it)| (at, it))).collect();
        // Zeros and ones seldom change, so the others turn a launch away sooner.
        tests.sort_by_key(|(_, bounds)| bounds.lo >= 0 && bounds.hi <= 1);
        Self { flags: Flags::of(facts), tests, least_items: facts.least_items }
    }

    pub fn holds(&self, launch: Observed<'_>) -> bool {
        let passes =
            |&(at, it): &(u32, Bounds)| launch.word(at).is_some_and(|word| it.contains(word));
        launch.traits.flags.include(self.flags)
            && (self.least_items == 0 || launch.items() >= self.least_items)
            && self.tests.iter().all(passes)
    }
}

/// A precondition's latest verdicts, each with all the words that it read.
struct Verdicts {
    offsets: Vec<u32>,
    /// Rows of those words, each followed by 1 if it held. The newest is first.
    rows: Vec<u32>,
}

impl Verdicts {
    fn new(precondition: &Precondition) -> Self {
        let read = |node: &Node| match *node {
            Node::Int(offset) => vec![offset],
            Node::Long(offset) => vec![offset, offset.saturating_add(4)],
            Node::Apply(..) => Vec::new(),
        };
        Self { offsets: precondition.nodes.iter().flat_map(read).collect(), rows: Vec::new() }
    }

    fn get(&mut self, precondition: &Precondition, launch: Observed<'_>) -> bool {
        let words = || self.offsets.iter().map(|&offset| launch.raw_word(offset).unwrap_or(0));
        let width = self.offsets.len() + 1;
        let is_same = |row: &&[u32]| words().zip(*row).all(|(word, &known)| word == known);
        if let Some(row) = self.rows.chunks_exact(width).find(is_same) {
            return row[width - 1] == 1;
        }
        let holds = precondition.holds(launch.block.bytes());
        self.rows.truncate((REMEMBERED - 1) * width);
        self.rows.extend(words().chain([holds.into()]));
        self.rows.rotate_right(width);
        holds
    }
}

/// Loaded code, with what a launch must pass beyond the guard of the variant that it serves.
pub struct Code {
    pub executable: Arc<Executable>,
    further: Guard,
    verdicts: Verdicts,
}

impl Code {
    /// `passed` is that guard.
    pub fn new(executable: Arc<Executable>, passed: &Guard) -> Self {
        let mut further = Guard::new(&executable.compiled.facts);
        further.tests.retain(|test| !passed.tests.contains(test));
        Self { verdicts: Verdicts::new(&executable.compiled.precondition), executable, further }
    }

    /// Whether it may run a launch that has passed the variant's guard.
    pub fn admits(&mut self, launch: Observed<'_>) -> bool {
        let precondition = &self.executable.compiled.precondition;
        self.further.holds(launch)
            && self.executable.has_room(launch.block)
            && (precondition.is_empty() || self.verdicts.get(precondition, launch))
    }
}

#[cfg(test)]
mod tests {
    use super::super::observe::Seen;
    use super::*;
    use crate::binary::block::HEADER_BYTES;
    use crate::binary::precondition::Term;

    #[test]
    fn a_verdict_is_remembered_only_for_the_same_words() {
        // It holds if `b` and `c`, read as one number, are at most 5.
        let nodes = vec![Node::Long(HEADER_BYTES + 4)];
        let precondition = Precondition { nodes, conditions: vec![Term(1, -5)] };
        let (mut verdicts, mut random) =
            (Verdicts::new(&precondition), fastrand::Rng::with_seed(1));
        for _ in 0..1000 {
            let (b, c) = (random.i32(4..8), random.i32(0..2));
            let launch = Seen::sample(1, 1, [0, b, c]);
            assert_eq!(verdicts.get(&precondition, launch.get()), b <= 5 && c == 0);
        }
        assert_eq!(verdicts.rows.len(), REMEMBERED * 3);
    }
}
