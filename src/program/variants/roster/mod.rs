//! The list of one kernel's variants: which runs a launch, and in [`requests`], which to have.
//!
//! The list runs from most to least specific, and ends with the fixed code. Nothing here compiles,
//! waits or reads a clock: jobs are left as [`Order`]s, and times are brought from outside.

mod requests;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::guard::Code;
use super::history::Standing;
use super::ledger::{Ledger, Sample};
use super::misses::Misses;
use super::observe::{Flags, Observed, Seen};
use super::tuner::Plan;
use super::variant::{Made, Offer, State, Tier, Variant};
use super::words::{Hint, Words};
use crate::binary::{Choice, Facts, Signature, SpeedNote};
use crate::device::{Band, Executable};

/// What compiling is taken to cost until it has been seen to cost more.
const LEAST_COST: Duration = Duration::from_millis(40);
/// A variant that has run none of this many launches is no longer in use.
const STALE_LAUNCHES: u64 = 256;

/// When optional variants are made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(not(feature = "compiler"), allow(dead_code, reason = "a bundle has one policy"))]
pub enum Policy {
    /// In the background, as launches show the need.
    #[default]
    Background,
    /// The same, but the cost model's choices are final.
    Untuned,
    /// Never, and only the generic variant runs.
    Generic,
    /// Never: there is only what a bundle holds.
    Bundled,
    /// For tests: each launch waits for the variant that assumes everything about it.
    Specialised,
    /// For tests: each launch waits for the variant of its class.
    Classes,
}

impl Policy {
    pub fn learns(self) -> bool {
        matches!(self, Self::Background | Self::Untuned)
    }
}

/// A job for a compiler thread.
pub enum Order {
    /// The result goes to [`Roster::compiled`].
    Compile {
        id: u64,
        facts: Facts,
        choices: Vec<Choice>,
        example: Box<Seen>,
        eager: bool,
    },
    Keep(Standing),
}

/// How a launch is timed, and so who must be told.
pub enum Timing {
    None,
    Sample(Sample),
    /// The tuner of this variant times its champion (0) or challenger (1).
    Whole(u64, usize),
    /// Its challenger runs the band with this number, and its champion the rest.
    Shared(u64, Arc<Executable>, [Band; 2], usize),
}

pub struct Roster {
    pub words: Words,
    pub orders: Vec<Order>,
    /// It changes whenever a launch might get other code than before.
    pub generation: u64,
    policy: Policy,
    compute_units: u32,
    list: Vec<Variant>,
    ledger: Ledger,
    misses: Misses,
    latest: Option<Seen>,
    /// How many launches and variants there have been.
    launches: u64,
    made: u64,
    /// The launches up to each of the last two calls of [`Self::optimise`].
    optimised: [u64; 2],
    /// The classes that have been asked for at once, those that had to wait for misses, and the
    /// misses since the last.
    prompt_classes: usize,
    late_classes: u32,
    class_misses: u64,
    cost: Duration,
    evictions: u32,
}

impl Roster {
    pub fn new(words: Words, policy: Policy, compute_units: u32) -> Self {
        Self {
            words,
            orders: Vec::new(),
            generation: 0,
            policy,
            compute_units,
            list: Vec::new(),
            ledger: Ledger::default(),
            misses: Misses::default(),
            latest: None,
            launches: 0,
            made: 0,
            optimised: [0; 2],
            prompt_classes: 0,
            late_classes: 0,
            class_misses: 0,
            cost: LEAST_COST,
            evictions: 0,
        }
    }

    /// Adds code that is less specific than all so far.
    pub fn add_fixed(&mut self, executable: Arc<Executable>) {
        self.misses.expect(&executable.compiled.facts);
        let standing = Standing { facts: executable.compiled.facts.clone(), ..Standing::default() };
        let mut variant = self.variant(standing, Tier::Fixed);
        variant.take(Some(Made { executable, choices: Vec::new(), cost: Duration::ZERO }), false);
        self.list.push(variant);
        self.generation += 1;
    }

    /// Adds a variant that is in the disk cache, or whose `code` is at hand.
    pub fn add_known(&mut self, standing: Standing, code: Option<Executable>) {
        let (choices, cost) = (standing.choices.clone(), standing.cost);
        let tier = if standing.is_class { Tier::Class } else { Tier::Earned };
        let mut variant = self.variant(standing, tier);
        if let Some(code) = code {
            variant.take(Some(Made { executable: code.into(), choices, cost }), self.may_tune());
        }
        self.insert(variant);
    }

    /// The best ready code for a launch, if there is any. One that is `watched` may be timed.
    pub fn select(
        &mut self,
        launch: Observed<'_>,
        watched: bool,
    ) -> Option<(Arc<Executable>, Timing)> {
        self.launches += 1;
        launch.copy_to(&mut self.latest);
        // The best optional variant for the launch, ready or not, and the first to refuse it.
        let (mut best, mut refusing, mut serving) = (None, None, None);
        for (at, variant) in self.list.iter_mut().enumerate() {
            if !variant.guard.holds(launch) {
                continue;
            } else if let Some(tuner) = variant.tuner_mut() {
                if !tuner.champion_code().admits(launch) {
                    refusing = refusing.or(Some(at));
                    continue;
                }
                serving = Some(at);
            }
            variant.used = self.launches;
            if variant.tier != Tier::Fixed {
                best = best.or(Some(at));
                variant.example.get_or_insert_with(|| launch.to_owned());
            }
            if serving.is_some() {
                break;
            }
        }
        let code = serving.and_then(|at| self.list[at].champion()).cloned();
        if serving.is_none_or(|at| self.list[at].tier == Tier::Fixed) {
            self.note_miss(launch, serving, refusing);
        }
        if !self.policy.learns() {
            return code.map(|code| (code, Timing::None));
        }
        let tuned = serving.filter(|_| watched).and_then(|at| self.tune(at, launch));
        let is_settled = best.is_some_and(|at| {
            self.wake(at, launch);
            self.list[at].is_exact && Flags::of(&self.list[at].facts) == launch.traits.flags
        });
        if best.is_none() {
            self.consider_class(launch, code.as_ref().map(|code| &code.compiled.facts));
        }
        tuned.or_else(|| {
            let (code, price) = (code?, self.price());
            let sample =
                (watched && !is_settled).then(|| self.ledger.sample(&self.words, launch, price));
            Some((code, sample.flatten().map_or(Timing::None, Timing::Sample)))
        })
    }

    fn note_miss(&mut self, launch: Observed<'_>, serving: Option<usize>, refusing: Option<usize>) {
        let generic = Facts::default();
        let ran = serving.map_or(&generic, |at| &self.list[at].facts);
        let failed = refusing.and_then(|at| self.list[at].champion()).filter(|_| *ran == generic);
        self.misses.note(launch, ran, failed.map(|code| &code.compiled.precondition));
    }

    /// Gives the launch to the tuner of the variant `at`, which may time it.
    fn tune(&mut self, at: usize, launch: Observed<'_>) -> Option<(Arc<Executable>, Timing)> {
        let (variant, later) = self.list[at..].split_first_mut()?;
        let State::Ready(tuner) = &mut variant.state else { return None };
        if tuner.is_finished() {
            return None;
        } else if tuner.needs_rival() {
            let rival = later
                .iter_mut()
                .find_map(|it| it.admits(launch).then(|| it.champion().cloned())?);
            let is_other = |it: &Arc<Executable>| {
                it.compiled.code != tuner.champion().code.executable.compiled.code
            };
            tuner.set_rival(rival.filter(is_other).map(|code| Code::new(code, &variant.guard)));
        }
        let plan =
            tuner.plan(&Offer { launch, words: &self.words, compute_units: self.compute_units });
        let champion = || tuner.champion().code.executable.clone();
        let challenger = || Some(tuner.challenger()?.executable.clone());
        Some(match plan {
            Plan::Untimed => {
                self.order_challenger(at, false);
                return None;
            }
            Plan::Champion => (champion(), Timing::Whole(variant.id, 0)),
            Plan::Challenger => (challenger()?, Timing::Whole(variant.id, 1)),
            Plan::Shared(bands, own) => {
                (champion(), Timing::Shared(variant.id, challenger()?, bands, own))
            }
        })
    }

    /// Takes the times that a variant's tuner asked for.
    pub fn timed(&mut self, id: u64, times: [Option<Duration>; 2]) {
        let Some(variant) = self.list.iter_mut().find(|it| it.id == id) else { return };
        if variant.tuner_mut().is_some_and(|tuner| tuner.timed(times)) {
            self.generation += 1;
            self.orders.extend(variant.standing().map(Order::Keep));
        }
    }

    /// Whether the variant has not been evicted.
    pub fn has(&self, id: u64) -> bool {
        self.list.iter().any(|it| it.id == id)
    }

    /// Takes what an [`Order::Compile`] made, if anything.
    pub fn compiled(&mut self, id: u64, made: Option<Made>, eager: bool) {
        let Some(at) = self.list.iter().position(|it| it.id == id) else { return };
        let (may_tune, variant) = (self.may_tune(), &mut self.list[at]);
        let is_first = variant.tuner().is_none();
        if let Some(made) = made.as_ref().filter(|_| is_first) {
            self.cost = made.cost.max(LEAST_COST);
        }
        variant.take(made, may_tune);
        if is_first {
            self.generation += 1;
            self.orders.extend(variant.standing().map(Order::Keep));
        }
        self.order_challenger(at, eager);
    }

    fn may_tune(&self) -> bool {
        self.policy == Policy::Background
    }

    fn is_current(&self, variant: &Variant) -> bool {
        variant.used > self.optimised[0].max(self.launches.saturating_sub(STALE_LAUNCHES))
    }

    /// Whether forms of a variant that is in use are still to be timed.
    pub fn is_tuning(&self) -> bool {
        self.list
            .iter()
            .any(|it| self.is_current(it) && it.tuner().is_some_and(|it| !it.is_finished()))
    }

    /// How many optional variants are ready.
    pub fn ready_count(&self) -> usize {
        self.list.iter().filter(|it| it.tier != Tier::Fixed && it.tuner().is_some()).count()
    }

    /// Applies a hint to the integer argument at `bytes`, and drops the variants that go against it.
    pub fn hint(&mut self, bytes: Range<u32>, hint: Hint) {
        self.words.hint(bytes, hint);
        self.list.retain(|it| it.tier == Tier::Fixed || self.words.allow(&it.facts));
        self.list.iter_mut().for_each(|it| it.is_exact = self.words.are_known(&it.facts));
        self.generation += 1;
    }

    /// Why launches missed their fast code, and where the code for the latest loses speed.
    pub fn notes(&mut self, signature: &Signature) -> Vec<SpeedNote> {
        let latest = self.latest.as_ref().map(Seen::get);
        let serving =
            latest.and_then(|launch| self.list.iter_mut().position(|it| it.admits(launch)));
        let code = self.list[serving.unwrap_or(0)..].iter().find_map(Variant::champion);
        let in_code = code.into_iter().flat_map(|code| code.compiled.notes.iter().cloned());
        self.misses.notes(signature).chain(in_code).collect()
    }
}
