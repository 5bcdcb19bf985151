//! Why launches missed the fast code that their kernel was built or bundled with.

use super::observe::{Flags, Observed};
use crate::binary::block::{ENQUEUED_SIZE, GLOBAL_OFFSET, SLOT_SIZE, Slots};
use crate::binary::precondition::{Node, Term, Values};
use crate::binary::{Facts, ParamKind, Precondition, Signature, Slowdown, SpeedNote};

/// No more different causes are kept.
const MOST_CAUSES: usize = 16;

/// What a cause is about.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Subject {
    None,
    /// The parameter that has this word of the launch block.
    Word(u32),
    Group([u32; 3]),
}

#[derive(Default)]
pub struct Misses {
    /// What some of that code assumes.
    flags: Flags,
    has_no_offset: bool,
    groups: Vec<[u32; 3]>,
    has_any: bool,
    causes: Vec<(Slowdown, Subject)>,
}

impl Misses {
    /// Takes the facts of some fast code.
    pub fn expect(&mut self, facts: &Facts) {
        self.flags.0 |= Flags::of(facts).0;
        self.has_no_offset |= facts.triple(GLOBAL_OFFSET) == Some([0; 3]);
        self.groups.extend(facts.triple(ENQUEUED_SIZE));
        self.has_any |= *facts != Facts::default();
    }

    /// Notes a launch that ran code with these facts, having failed `failed` if that is given.
    pub fn note(&mut self, launch: Observed<'_>, ran: &Facts, failed: Option<&Precondition>) {
        let mut is_explained = false;
        let is_known = |cause| self.causes.iter().any(|known| known.0 == cause);
        let culprit =
            failed.filter(|_| !is_known(Slowdown::Precondition)).map(|it| culprit(it, launch));
        let mut add = |cause, subject| {
            is_explained = true;
            if self.causes.len() < MOST_CAUSES && !self.causes.contains(&(cause, subject)) {
                self.causes.push((cause, subject));
            }
        };
        let causes = [Slowdown::Aliased, Slowdown::Unaligned, Slowdown::HugeBuffer];
        for ((cause, slot), is_wanted) in
            causes.into_iter().zip(launch.traits.culprits).zip(self.flags.each())
        {
            slot.filter(|_| is_wanted).into_iter().for_each(|slot| add(cause, Subject::Word(slot)));
        }
        let range = &launch.traits.range;
        if self.has_no_offset && range.offset != [0; 3] {
            add(Slowdown::GridOffset, Subject::None);
        }
        if !self.groups.is_empty() && ran.triple(ENQUEUED_SIZE).is_none() {
            if !self.groups.contains(&range.group) {
                add(Slowdown::GroupSize, Subject::Group(range.group));
            } else if launch.traits.is_ragged() {
                add(Slowdown::RaggedGrid, Subject::Group(range.group));
            }
        }
        culprit.into_iter().for_each(|subject| add(Slowdown::Precondition, subject));
        let other = (Slowdown::UnusualSizes, Subject::None);
        let is_other =
            !is_explained && failed.is_none() && self.has_any && *ran == Facts::default();
        if is_other && !self.causes.contains(&other) {
            self.causes.push(other);
        }
    }

    pub fn notes(&self, signature: &Signature) -> impl Iterator<Item = SpeedNote> {
        let slots = Slots::of(signature).offsets;
        self.causes.iter().map(move |&(cause, subject)| {
            let name = match subject {
                Subject::None => String::new(),
                Subject::Group([x, y, z]) => format!("{x}x{y}x{z}"),
                Subject::Word(offset) => {
                    let position = slots.iter().rposition(|&slot| slot <= offset);
                    let param = position.and_then(|position| signature.param(position));
                    let is_size = position.is_some_and(|at| offset == slots[at] + SLOT_SIZE);
                    let is_named = |kind| {
                        cause != Slowdown::Precondition || kind != ParamKind::Value && is_size
                    };
                    param
                        .filter(|it| is_named(it.kind))
                        .map(|it| it.name.clone())
                        .unwrap_or_default()
                }
            };
            SpeedNote { file: String::new(), line: 0, cause, name }
        })
    }
}

/// The first 64-bit word that a failing condition reads, which is most often a buffer's size.
fn culprit(precondition: &Precondition, launch: Observed<'_>) -> Subject {
    let Precondition { nodes, conditions } = precondition;
    let mut values = Values::default();
    values.extend(nodes, launch.block.bytes());
    let mut is_read = vec![false; nodes.len() + 1];
    let mark =
        |is_read: &mut [bool], Term(node, _)| is_read.get_mut(node as usize).map(|it| *it = true);
    conditions.iter().filter(|&&it| !values.holds(it)).for_each(|&it| _ = mark(&mut is_read, it));
    let mut subject = Subject::None;
    for (position, &node) in nodes.iter().enumerate().rev() {
        match node {
            _ if !is_read[position + 1] => {}
            Node::Apply(_, a, b) => _ = [a, b].map(|term| mark(&mut is_read, term)),
            Node::Long(offset) => subject = Subject::Word(offset),
            Node::Int(_) => {}
        }
    }
    subject
}
