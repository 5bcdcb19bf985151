//! Collecting operations into a sequence that can be enqueued many times.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::footprint::Footprint;
use super::sequence::Sequence;
use crate::device::{Launch, Op};
use crate::exec::buffer::{BufferUse, BufferUses, Mode, SubBuffer, Tracker};
use crate::exec::engine::Engine;

/// Launches, copies and fills on one engine, and what they do to memory when taken together.
pub struct Script {
    engine: Arc<Engine>,
    ops: Vec<Op>,
    /// By [`SubBuffer::identity`], each allocation and the first step that uses it.
    footprints: FxHashMap<usize, (Arc<Tracker>, usize, Footprint)>,
    /// Made at the first replay, and again after a launch is revised.
    sealed: Option<(Arc<Sequence>, BufferUses)>,
}

/// Some bytes that a script uses and that were not lent to its replay.
pub struct Unlent {
    /// The first step that uses their allocation.
    pub step: usize,
    /// Where they are in it.
    pub bytes: Range<usize>,
    /// Whether they are written, and so must be lent mutably.
    pub written: bool,
}

impl Script {
    /// An empty script.
    pub fn new(engine: Arc<Engine>) -> Self {
        Self { engine, ops: Vec::new(), footprints: FxHashMap::default(), sealed: None }
    }

    /// The engine that the steps run on.
    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    /// Appends `op`, which the user counts as `step`, and gives its index.
    pub(in crate::exec) fn push(&mut self, mut op: Op, uses: BufferUses, step: usize) -> usize {
        // Within one operation, what it reads is read before anything is replaced.
        let (replaced, others): (Vec<_>, Vec<_>) =
            uses.into_iter().partition(|used| used.mode == Mode::Overwrite);
        others.into_iter().chain(replaced).for_each(|used| self.add_use(used, step));
        if let Op::Launch(launch) = &mut op {
            (launch.stopwatch, launch.turns) = (None, None);
        }
        self.sealed = None;
        self.ops.push(op);
        self.ops.len() - 1
    }

    fn add_use(&mut self, BufferUse { tracker, range, mode, rows }: BufferUse, step: usize) {
        // The bytes between a rectangle's rows are not replaced.
        let mode = if mode == Mode::Overwrite && rows.is_some() { Mode::Update } else { mode };
        let entry = self.footprints.entry(Arc::as_ptr(&tracker).addr());
        let (.., footprint) = entry.or_insert_with(|| (tracker, step, Footprint::default()));
        footprint.add(&range, mode);
    }

    /// The launch at `index`, if that is one.
    pub fn launch(&self, index: usize) -> Option<&Launch> {
        if let Op::Launch(launch) = &self.ops[index] { Some(launch) } else { None }
    }

    /// Lets `revise` give the launch at `index` another kernel.
    pub fn revise<E>(
        &mut self,
        index: usize,
        revise: impl FnOnce(&mut Launch) -> Result<(), E>,
    ) -> Result<(), E> {
        let Op::Launch(launch) = &mut self.ops[index] else { return Ok(()) };
        let before = launch.kernel.clone();
        revise(launch)?;
        self.sealed.take_if(|_| !Arc::ptr_eq(&before, &launch.kernel));
        Ok(())
    }

    /// Checks that `lent` covers all that the steps use. Each loan says whether it may be written.
    pub(in crate::exec) fn check_loans(
        &self,
        lent: &mut [(SubBuffer, bool)],
    ) -> Result<(), Unlent> {
        lent.sort_unstable_by_key(|(sub_buffer, _)| {
            (sub_buffer.identity(), sub_buffer.span().range.start)
        });
        let unlent = self.footprints.iter().filter_map(|(&identity, (_, step, footprint))| {
            let (bytes, written) = footprint.unlent(loans_of(identity, lent))?;
            Some(Unlent { step: *step, bytes, written })
        });
        unlent.min_by_key(|unlent| unlent.step).map_or(Ok(()), Err)
    }

    /// The steps, and their uses of memory taken together, unless there are no steps.
    pub(in crate::exec) fn sequence(&mut self) -> Option<(Arc<Sequence>, BufferUses)> {
        let seal = || {
            let sequence = Sequence::new(&**self.engine.device(), self.ops.clone());
            let uses = self.footprints.values().flat_map(|(tracker, _, footprint)| {
                let runs = footprint.runs().iter().cloned();
                runs.map(|(range, mode)| BufferUse {
                    tracker: tracker.clone(),
                    range,
                    mode,
                    rows: None,
                })
            });
            (Arc::new(sequence), uses.collect())
        };
        (!self.ops.is_empty()).then(|| self.sealed.get_or_insert_with(seal).clone())
    }
}

/// The loans of one allocation, each with whether it may be written. `lent` is in order of
/// allocation.
fn loans_of(
    identity: usize,
    lent: &[(SubBuffer, bool)],
) -> impl Iterator<Item = (&Range<usize>, bool)> + Clone {
    let from_own =
        &lent[lent.partition_point(|(sub_buffer, _)| sub_buffer.identity() < identity)..];
    let own = from_own.iter().take_while(move |(sub_buffer, _)| sub_buffer.identity() == identity);
    own.map(|(sub_buffer, writable)| (&sub_buffer.span().range, *writable))
}
