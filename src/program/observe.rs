//! The [`Facts`] that are true of one launch.

use std::hash::Hasher;

use rustc_hash::FxHasher;

use crate::binary::block::{self, Slots, axis_word};
use crate::binary::image::ImageDescriptor;
use crate::binary::{Facts, ParamKind, Precondition, Shape, Signature};
use crate::device::{Binding, Block, Range3};

const WORD: u32 = 4;

/// The words of a kernel's launch block that a variant may depend on.
pub fn stable_words(signature: &Signature, slots: &Slots) -> Vec<u32> {
    use block::{ENQUEUED_SIZE, GLOBAL_OFFSET, GLOBAL_SIZE, GROUP_COUNT, GROUP_SIZE, WORK_DIM};
    let fields = [GLOBAL_SIZE, GLOBAL_OFFSET, ENQUEUED_SIZE, GROUP_COUNT, GROUP_SIZE];
    let header =
        fields.into_iter().flat_map(|field| (0..3).map(move |axis| axis_word(field, axis)));
    let printing = Slots::of_role(signature, block::Role::Printing);
    let params = signature.all_params().zip(&slots.offsets).flat_map(|(param, &slot)| {
        let bytes = match (param.kind, &param.data.shape) {
            (ParamKind::Value, Shape::Vector(scalar, 1)) if !scalar.is_float() => {
                slot..slot + scalar.size()
            }
            _ if Some(slot) == printing => slot..slot,
            (_, Shape::Sampler) => slot..slot + WORD,
            (_, Shape::Image(_)) => slot + block::SLOT_SIZE..slot + ImageDescriptor::END,
            (ParamKind::Value, _) => slot..slot,
            _ => slot + block::SLOT_SIZE..slot + block::SLOT_SIZE + 2 * WORD,
        };
        bytes.step_by(WORD as usize)
    });
    header.chain([WORK_DIM]).chain(params).collect()
}

/// A launch, as far as variants are concerned.
pub struct Observed<'a> {
    block: &'a Block,
    /// The `GROUP_SIZE` words that differ between the launch's pieces.
    ragged: [Option<u32>; 3],
    distinct: bool,
    aligned: bool,
    small: bool,
}

impl<'a> Observed<'a> {
    /// Looks at a launch whose block has its range and arguments.
    pub fn new(block: &'a Block, range: &Range3, buffers: &[Binding]) -> Self {
        let ragged = |axis| range.is_ragged(axis).then(|| axis_word(block::GROUP_SIZE, axis));
        let alone = |one: &Binding| {
            let is_apart =
                |other: &Binding| other.slot == one.slot || !one.span.overlaps(&other.span);
            // A concurrent pointer is one more alias, through which the host can watch.
            !one.span.memory.is_shared() && buffers.iter().all(is_apart)
        };
        let spans = || buffers.iter().map(|buffer| &buffer.span);
        Self {
            block,
            ragged: std::array::from_fn(ragged),
            distinct: buffers.iter().filter(|buffer| buffer.written).all(alone),
            aligned: spans().all(|span| span.address().is_multiple_of(Facts::ALIGNMENT.into())),
            small: spans().all(|span| span.range.len() as u64 <= Facts::SMALL_BYTES),
        }
    }

    /// Everything that is true of the launch, among the flags and the words at `offsets`.
    pub fn facts(&self, offsets: &[u32]) -> Facts {
        let words =
            offsets.iter().filter_map(|&offset| Some((offset, self.word(offset)?))).collect();
        let Self { distinct, aligned, small, .. } = *self;
        Facts { words, distinct, aligned, small, ..Facts::default() }
    }

    /// How many of the words at `offsets` [`Self::facts`] would have.
    pub fn known_words(&self, offsets: &[u32]) -> usize {
        offsets.len() - self.ragged.iter().flatten().count()
    }

    /// A hash of the words at `offsets`.
    pub fn fingerprint(&self, offsets: &[u32]) -> u64 {
        let mut hasher = FxHasher::default();
        offsets.iter().for_each(|&offset| hasher.write_u32(self.block.word(offset)));
        hasher.finish()
    }

    /// The part of `facts` that is true of the launch.
    pub fn narrow(&self, facts: &Facts) -> Facts {
        let mut words = facts.words.clone();
        words.retain(|&offset, value| self.word(offset) == Some(*value));
        Facts {
            words,
            bounds: Default::default(),
            least_items: 0,
            distinct: facts.distinct && self.distinct,
            aligned: facts.aligned && self.aligned,
            small: facts.small && self.small,
        }
    }

    /// Whether all of `facts` are true of the launch.
    pub fn satisfies(&self, facts: &Facts) -> bool {
        // No `..`: a new kind of fact must not compile until it is tested here.
        let Facts { words, bounds, least_items, distinct, aligned, small } = facts;
        let side = |axis| u64::from(self.block.word(axis_word(block::GLOBAL_SIZE, axis)));
        (0..3).map(side).fold(1, u64::saturating_mul) >= *least_items
            && (self.distinct || !distinct)
            && (self.aligned || !aligned)
            && (self.small || !small)
            && words.iter().all(|(&offset, &value)| self.word(offset) == Some(value))
            && bounds.iter().all(|(&at, it)| self.word(at).is_some_and(|word| it.contains(word)))
    }

    /// Whether a variant's code can run the launch, given that its facts are true.
    pub fn meets(&self, precondition: &Precondition) -> bool {
        precondition.is_empty() || precondition.holds(self.block.bytes())
    }

    fn word(&self, offset: u32) -> Option<u32> {
        (!self.ragged.contains(&Some(offset))).then(|| self.block.word(offset))
    }
}
