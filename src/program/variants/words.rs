//! The words of a kernel's launch block that variants may depend on, and the [`Facts`] about them.

use std::hash::Hasher;
use std::ops::Range;

use rustc_hash::FxHasher;

use super::observe::{Flags, Observed};
use crate::binary::block::{self, Slots, axis_word};
use crate::binary::image::ImageDescriptor;
use crate::binary::{Bounds, CompiledKernel, Facts, Param, ParamKind, Shape, Signature};

const WORD: u32 = 4;
/// A class knows each number to within a factor of two to this power.
const MAGNITUDE_BITS: u32 = 4;
/// And it knows of at most this many trailing zeros, which fill the widest vector.
const MOST_ZEROS: u32 = 4;
/// Launches whose numbers agree in this many leading bits take about the same time.
const ALIKE_BITS: u32 = 7;

/// What the user says of an integer argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    /// Every variant is for one value of it.
    Always,
    /// No variant assumes anything about it.
    Never,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// A class knows its magnitude.
    Number,
    /// The same for a buffer's size, which matters less: a precondition can test it.
    Size,
    /// A class knows its value, as it is a code or seldom changes.
    Code,
    /// The same for a side of the group.
    Group,
    /// The same for an argument with [`Hint::Always`].
    Pinned,
}

/// Those words, by offset.
#[derive(Clone)]
pub struct Words {
    list: Vec<(u32, Kind)>,
    /// Whether the kernel can tell how its grid is cut into groups.
    pub observes_groups: bool,
}

/// The ways in which two launches differ, as bits. Several words may share one.
pub type Differences = u128;

/// The bytes in the launch block of a parameter that is one integer.
pub fn integer_bytes(param: &Param, slot: u32) -> Option<Range<u32>> {
    match (param.kind, &param.data.shape) {
        (ParamKind::Value, Shape::Vector(scalar, 1)) if !scalar.is_float() => {
            Some(slot..slot + scalar.size())
        }
        _ => None,
    }
}

impl Words {
    /// Those of the kernel that has this base or generic variant.
    pub fn of(base: &CompiledKernel) -> Self {
        // Code that knows its group's size may be free of its groups only for that reason.
        let knows_group = base.facts.word(block::ENQUEUED_SIZE).is_some();
        Self::new(&base.signature, base.tiling.group.is_none() || knows_group)
    }

    pub fn new(signature: &Signature, observes_groups: bool) -> Self {
        use block::{ENQUEUED_SIZE, GLOBAL_OFFSET, GLOBAL_SIZE, GROUP_COUNT, GROUP_SIZE};
        let mut list = Vec::new();
        let mut add = |bytes: Range<u32>, kind| {
            list.extend(bytes.step_by(WORD as usize).map(|offset| (offset, kind)));
        };
        let field = |start| start..axis_word(start, 3);
        add(field(GLOBAL_SIZE), Kind::Number);
        add(field(GLOBAL_OFFSET), Kind::Number);
        add(block::WORK_DIM..block::WORK_DIM + WORD, Kind::Code);
        if observes_groups {
            add(field(ENQUEUED_SIZE), Kind::Group);
            add(field(GROUP_SIZE), Kind::Group);
            add(field(GROUP_COUNT), Kind::Size);
        }
        let printing = Slots::of_role(signature, block::Role::Printing);
        for (param, slot) in signature.all_params().zip(Slots::of(signature).offsets) {
            if let Some(bytes) = integer_bytes(param, slot) {
                add(bytes, Kind::Number);
            } else if param.data.shape == Shape::Sampler {
                add(slot..slot + WORD, Kind::Code);
            } else if param.kind != ParamKind::Value && Some(slot) != printing {
                add(slot + block::SLOT_SIZE..slot + block::SLOT_SIZE + 2 * WORD, Kind::Size);
            }
            if param.image().is_some() {
                let start = slot + ImageDescriptor::OFFSET;
                let format = start + std::mem::offset_of!(ImageDescriptor, step) as u32;
                add(start..format, Kind::Number);
                add(format..slot + ImageDescriptor::END, Kind::Code);
            }
        }
        Self { list, observes_groups }
    }

    /// Applies a hint to the integer argument at `bytes`, in place of any earlier one.
    pub fn hint(&mut self, bytes: Range<u32>, hint: Hint) {
        self.list.retain(|(offset, _)| !bytes.contains(offset));
        if hint == Hint::Always {
            self.list.extend(bytes.step_by(WORD as usize).map(|offset| (offset, Kind::Pinned)));
        }
    }

    pub fn has(&self, offset: u32) -> bool {
        self.list.iter().any(|word| word.0 == offset)
    }

    pub fn has_pinned(&self) -> bool {
        self.of_kind(Kind::Pinned).next().is_some()
    }

    /// Whether `facts` are about these words alone, and have the value of each pinned one.
    pub fn allow(&self, facts: &Facts) -> bool {
        facts.words.keys().chain(facts.bounds.keys()).all(|&offset| self.has(offset))
            && self.of_kind(Kind::Pinned).all(|offset| facts.word(offset).is_some())
    }

    /// Whether `facts` leave no word open, but for the group's size along a ragged axis.
    pub fn are_known(&self, facts: &Facts) -> bool {
        let varies = |offset| (block::GROUP_SIZE..block::FIRST_GROUP).contains(&offset);
        self.list.iter().all(|&(offset, _)| facts.word(offset).is_some() || varies(offset))
    }

    /// Everything that is true of the launch.
    pub fn exact(&self, launch: Observed<'_>) -> Facts {
        self.facts(launch.traits.flags, |offset, _| Some(Bounds::exactly(launch.word(offset)?)))
    }

    /// The launch's class.
    pub fn class(&self, launch: Observed<'_>) -> Facts {
        self.facts(launch.traits.flags, |offset, kind| Some(coarse(launch.word(offset)?, kind)))
    }

    /// The class of all the launches, with the value of each word on which they agree.
    pub fn common<'a>(&self, launches: impl Iterator<Item = Observed<'a>> + Clone) -> Facts {
        let flags = launches.clone().fold(!0, |flags, launch| flags & launch.traits.flags.0);
        self.facts(Flags(flags), |offset, kind| {
            let mut words = launches.clone().map(|launch| launch.word(offset));
            let first = words.next()??;
            if words.clone().all(|word| word == Some(first)) {
                return Some(Bounds::exactly(first));
            }
            words.try_fold(coarse(first, kind), |all, word| join(all, coarse(word?, kind), kind))
        })
    }

    /// The narrowest class that has both.
    pub fn join(&self, a: &Facts, b: &Facts) -> Facts {
        let flags = Flags(Flags::of(a).0 & Flags::of(b).0);
        self.facts(flags, |offset, kind| join(a.bounds(offset), b.bounds(offset), kind))
    }

    /// Whether `facts` have the launch's pinned arguments, and whether they have its group too.
    pub fn kinship(&self, facts: &Facts, launch: Observed<'_>) -> (bool, bool) {
        let agree = |kind| self.of_kind(kind).all(|at| facts.word(at) == launch.word(at));
        (agree(Kind::Pinned), agree(Kind::Pinned) && agree(Kind::Group))
    }

    /// Whether `new` tells the compiler something of use that `old` does not.
    pub fn improves(&self, new: &Facts, old: &Facts) -> bool {
        let is_narrower = |&(offset, kind): &(u32, Kind)| {
            let (new, old) = (new.bounds(offset), old.bounds(offset));
            kind != Kind::Size && (new.lo > old.lo || new.hi < old.hi)
        };
        !Flags::of(old).include(Flags::of(new))
            || self.list.iter().any(is_narrower)
            || self.are_known(new) && !self.are_known(old)
    }

    /// The low half of the bits is for values, and the high half for magnitudes and flags. It is
    /// `None` if no variant may serve both launches.
    pub fn differences(&self, a: Observed<'_>, b: Observed<'_>) -> Option<Differences> {
        const HALF: usize = Differences::BITS as usize / 2;
        let mut bits = Differences::from(a.traits.flags != b.traits.flags) << (2 * HALF - 1);
        for (position, &(offset, kind)) in self.list.iter().enumerate() {
            let (a, b) = (a.word(offset), b.word(offset));
            if a != b && kind == Kind::Pinned {
                return None;
            }
            let is_far = kind == Kind::Number && a.map(magnitude) != b.map(magnitude);
            let pair = Differences::from(a != b) | Differences::from(is_far) << HALF;
            bits |= pair << (position % (HALF - 1));
        }
        Some(bits)
    }

    /// A hash that is the same for launches that should take the same time, to a percent or so.
    pub fn likeness(&self, launch: Observed<'_>) -> u64 {
        let mut hasher = FxHasher::default();
        for word in self.list.iter().filter_map(|&(offset, _)| launch.word(offset)) {
            let dropped = (u32::BITS - word.leading_zeros()).saturating_sub(ALIKE_BITS);
            hasher.write_u32(word >> dropped << dropped);
        }
        hasher.finish()
    }

    fn of_kind(&self, kind: Kind) -> impl Iterator<Item = u32> {
        self.list.iter().filter(move |word| word.1 == kind).map(|word| word.0)
    }

    fn facts(&self, flags: Flags, known: impl Fn(u32, Kind) -> Option<Bounds>) -> Facts {
        let mut facts = flags.facts();
        for &(offset, kind) in &self.list {
            match known(offset, kind) {
                None | Some(Bounds::ANY) => {}
                Some(Bounds { lo, hi, .. }) if lo == hi => {
                    _ = facts.words.insert(offset, lo as u32)
                }
                Some(bounds) => _ = facts.bounds.insert(offset, bounds),
            }
        }
        facts
    }
}

/// What a class knows of a word.
fn coarse(word: u32, kind: Kind) -> Bounds {
    if word <= 1 || !matches!(kind, Kind::Number | Kind::Size) {
        return Bounds::exactly(word);
    }
    let (lo, hi) = magnitude(word);
    Bounds { lo, hi, zeros: word.trailing_zeros().min(MOST_ZEROS) }
}

/// The powers of 16 on either side of a word, read as signed.
fn magnitude(word: u32) -> (i32, i32) {
    let Some(bit) = (word as i32).unsigned_abs().checked_ilog2() else { return (0, 0) };
    let least = 1_i64 << (bit - bit % MAGNITUDE_BITS);
    let most = (least << MAGNITUDE_BITS) - 1;
    let (lo, hi) = if (word as i32) < 0 { (-most, -least) } else { (least, most) };
    (lo.max(i32::MIN.into()) as i32, hi.min(i32::MAX.into()) as i32)
}

fn join(a: Bounds, b: Bounds, kind: Kind) -> Option<Bounds> {
    if a == b {
        return Some(a);
    }
    // A word that was exact has shown that it changes.
    let widen = |it: Bounds| if it.lo == it.hi { coarse(it.lo as u32, kind) } else { it };
    let (a, b) = (widen(a), widen(b));
    let zeros = a.zeros.min(b.zeros).min(MOST_ZEROS);
    matches!(kind, Kind::Number | Kind::Size).then(|| Bounds {
        lo: a.lo.min(b.lo),
        hi: a.hi.max(b.hi),
        zeros,
    })
}

#[cfg(test)]
mod tests {
    use super::super::observe::Seen;
    use super::*;

    const A: u32 = block::HEADER_BYTES;

    #[test]
    fn a_class_has_the_word_that_it_was_made_from() {
        let edges = (0..32).flat_map(|bit| [1_u32 << bit, (1 << bit) - 1, (1 << bit) + 1]);
        for word in edges.flat_map(|word| [word, word.wrapping_neg()]) {
            let bounds = coarse(word, Kind::Number);
            assert!(bounds.contains(word), "{word}");
            assert_eq!(bounds.lo < 0, (word as i32) < 0);
        }
        assert_eq!(coarse(1000, Kind::Number), Bounds { lo: 256, hi: 4095, zeros: 3 });
    }

    #[test]
    fn only_a_kernel_that_observes_its_groups_is_told_of_them() {
        let launch = Seen::sample(1000, 64, [0, 1, 48]);
        let class = |observes| Words::new(&Seen::sample_signature(), observes).class(launch.get());
        let (free, bound) = (class(false), class(true));
        assert_eq!([free.word(A), free.word(A + 4), free.word(A + 8)], [Some(0), Some(1), None]);
        assert_eq!(free.bounds(block::GROUP_COUNT), Bounds::ANY);
        assert_eq!(free.word(block::ENQUEUED_SIZE), None);
        assert_eq!(bound.triple(block::ENQUEUED_SIZE), Some([64, 1, 1]));
        assert_eq!(bound.word(block::GROUP_SIZE), None, "the last group is smaller");
    }

    #[test]
    fn launches_keep_in_common_what_did_not_change() {
        let words = Words::new(&Seen::sample_signature(), true);
        let launches = [Seen::sample(64, 64, [7, 32, 0]), Seen::sample(4096, 32, [7, 40, -3])];
        let common = words.common(launches.iter().map(Seen::get));
        assert_eq!((common.word(A), common.word(block::ENQUEUED_SIZE)), (Some(7), None));
        assert_eq!(common.bounds(A + 4), Bounds { lo: 16, hi: 255, zeros: 3 });
        assert_eq!(common.bounds(A + 8), Bounds { lo: -15, hi: 0, zeros: 0 });
        assert_eq!(common.bounds(block::GLOBAL_SIZE), Bounds { lo: 16, hi: 65535, zeros: 4 });
    }
}
