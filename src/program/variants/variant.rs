//! One variant of a kernel, from the request for it to its tuned code.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxBuildHasher;

use super::guard::{Code, Guard};
use super::history::Standing;
use super::observe::{Flags, Observed, Seen};
use super::tuner::{Chance, Form, Tuner};
use super::words::Words;
use crate::binary::{Bounds, Choice, Facts, Layout};
use crate::device::{Band, Executable};

/// Why a variant is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// It came with the build or the bundle, or is the generic one. It is never evicted.
    Fixed,
    /// Launches showed a class that the fixed code serves badly.
    Class,
    /// Launches took long enough to pay for it, or the user asked for it.
    Earned,
}

pub enum State {
    /// The disk cache has it, and no launch has needed it yet.
    Dormant(Box<Standing>),
    /// It has this standing once it is ready.
    Compiling(Box<Standing>),
    Failed,
    Ready(Box<Tuner<Code>>),
}

pub struct Variant {
    pub id: u64,
    pub facts: Facts,
    pub guard: Guard,
    pub tier: Tier,
    /// Whether its facts have every word.
    pub is_exact: bool,
    /// The number of the last launch that it ran or was being made for, or 0.
    pub used: u64,
    /// The first such launch. The precondition of each form holds of it.
    pub example: Option<Seen>,
    pub state: State,
    /// A hash of each form's code, so that none is timed twice.
    forms: Vec<u64>,
}

/// A form that has just been compiled and loaded.
pub struct Made {
    pub executable: Arc<Executable>,
    pub choices: Vec<Choice>,
    pub cost: Duration,
}

/// How many flags `facts` have, which matters most, and how much they say of words.
pub fn specificity(facts: &Facts) -> (u32, (usize, u32)) {
    let known_bits = |it: &Bounds| it.hi.abs_diff(it.lo).leading_zeros() + it.zeros;
    let bits = facts.bounds.values().map(known_bits).sum();
    (Flags::of(facts).0.count_ones(), (facts.words.len(), bits))
}

impl Variant {
    pub fn new(id: u64, words: &Words, facts: Facts, tier: Tier, state: State) -> Self {
        let (guard, is_exact) = (Guard::new(&facts), words.are_known(&facts));
        Self { id, facts, guard, tier, is_exact, used: 0, example: None, state, forms: Vec::new() }
    }

    /// A launch runs the variant with the highest rank that admits it.
    pub fn rank(&self) -> impl Ord + use<> {
        let (flags, words) = specificity(&self.facts);
        (flags, self.tier != Tier::Fixed, words)
    }

    pub fn tuner(&self) -> Option<&Tuner<Code>> {
        if let State::Ready(tuner) = &self.state { Some(tuner) } else { None }
    }

    pub fn tuner_mut(&mut self) -> Option<&mut Tuner<Code>> {
        if let State::Ready(tuner) = &mut self.state { Some(tuner) } else { None }
    }

    /// Its fastest code, if it is ready.
    pub fn champion(&self) -> Option<&Arc<Executable>> {
        Some(&self.tuner()?.champion().code.executable)
    }

    /// Whether it is ready and may run `launch`.
    pub fn admits(&mut self, launch: Observed<'_>) -> bool {
        self.guard.holds(launch)
            && self.tuner_mut().is_some_and(|it| it.champion_code().admits(launch))
    }

    /// Whether it is for launches like this one: it admits it, or is not ready to say.
    pub fn covers(&mut self, launch: Observed<'_>) -> bool {
        if self.tuner().is_some() { self.admits(launch) } else { self.guard.holds(launch) }
    }

    /// Takes its first form, or a challenger. It is `None` if that could not be made.
    pub fn take(&mut self, made: Option<Made>, may_tune: bool) {
        let form = made.and_then(|Made { executable, choices, cost }| {
            let compiled = &executable.compiled;
            let hash = FxBuildHasher.hash_one((&compiled.code, compiled.tiling.group));
            // Gen has no choices, and its times are the host's, which are too coarse.
            let is_tuned = may_tune && !matches!(compiled.layout, Layout::Gen(_));
            let (choices, untried) = (Some(choices), compiled.untried.clone());
            let form = Form { code: Code::new(executable, &self.guard), choices, untried, cost };
            (!self.forms.contains(&hash)).then(|| {
                self.forms.push(hash);
                (form, is_tuned)
            })
        });
        self.state = match (std::mem::replace(&mut self.state, State::Failed), form) {
            (State::Ready(mut tuner), form) => {
                tuner.challenge(form.map(|(form, _)| form));
                State::Ready(tuner)
            }
            (State::Compiling(old) | State::Dormant(old), Some((form, is_tuned))) => {
                let form = Form { cost: form.cost.max(old.cost), ..form };
                State::Ready(Tuner::new(form, old.tried, old.is_tuned || !is_tuned).into())
            }
            _ => State::Failed,
        };
    }

    /// What a later process needs to go on from here.
    pub fn standing(&self) -> Option<Standing> {
        let tuner = self.tuner()?;
        let (choices, cost, tried) = tuner.progress();
        Some(Standing {
            facts: self.facts.clone(),
            is_class: self.tier == Tier::Class,
            choices: choices.into(),
            cost,
            tried: tried.into(),
            // If other code won, that has to be found out again.
            is_tuned: tuner.is_finished() && tuner.champion().choices.is_some(),
        })
    }
}

/// A launch, as a tuner sees it.
pub struct Offer<'a> {
    pub launch: Observed<'a>,
    pub words: &'a Words,
    pub compute_units: u32,
}

impl Chance<Code> for Offer<'_> {
    type Bands = [Band; 2];

    fn items(&self) -> u64 {
        self.launch.items()
    }

    fn likeness(&self) -> u64 {
        self.words.likeness(self.launch)
    }

    fn suits(&self, code: &mut Code) -> bool {
        code.admits(self.launch)
    }

    fn bands(&self, forms: [&Code; 2], parts: u32) -> Option<[Band; 2]> {
        let forms = forms.map(|code| &code.executable.compiled);
        Band::pair(&self.launch.traits.range, forms, parts, self.compute_units)
    }
}
