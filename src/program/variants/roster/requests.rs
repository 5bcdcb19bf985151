//! Which variants to ask for, and which to evict.

use std::time::Duration;

use super::{Order, Roster, STALE_LAUNCHES};
use crate::binary::block::ENQUEUED_SIZE;
use crate::binary::{Blueprint, Choice, Facts};
use crate::program::variants::history::Standing;
use crate::program::variants::ledger::Sample;
use crate::program::variants::observe::{Flags, Observed, Seen};
use crate::program::variants::variant::{State, Tier, Variant};
use crate::program::variants::words::Words;

/// The most variants of each tier. One more evicts the least recently used.
const MOST_CLASSES: usize = 8;
const MOST_EARNED: usize = 16;
/// Each eviction adds that cost to the price of a variant, up to this many.
const MOST_SURCHARGES: u32 = 7;
/// A variant starts from the choices of one whose grid is within this factor of its own.
const SIMILAR_ITEMS: u64 = 8;

impl Roster {
    /// Asks for a class, if the fixed code that runs the launch lacks what matters most. That has
    /// the facts `ran`.
    pub(super) fn consider_class(&mut self, launch: Observed<'_>, ran: Option<&Facts>) {
        let is_generic = ran.is_none_or(|facts| *facts == Facts::default());
        let lacks_group =
            self.words.observes_groups && ran.is_none_or(|it| it.word(ENQUEUED_SIZE).is_none());
        let is_pinned = self.words.has_pinned();
        if !(is_generic || lacks_group || is_pinned) {
            return;
        }
        // A kernel that is launched with ever more group sizes gets a class that has none.
        let by_group = self.prompt_classes < MOST_CLASSES;
        let classes = self.list.iter().filter(|it| it.tier == Tier::Class);
        let kin = classes.filter(|it| {
            let (has_arguments, has_group) = self.words.kinship(&it.facts, launch);
            Flags::of(&it.facts) == launch.traits.flags
                && if by_group { has_group } else { has_arguments }
        });
        // More pinned values than there is room for would evict each other at every launch.
        let is_busy =
            |it: &&Variant| it.tier == Tier::Class && it.used + STALE_LAUNCHES > self.launches;
        let has_room = self.list.iter().filter(is_busy).count() < MOST_CLASSES;
        if kin.clone().next().is_none() && (is_pinned && has_room || lacks_group && by_group) {
            self.prompt_classes += usize::from(lacks_group);
        } else {
            // Each takes twice the misses of the last, so that no program keeps the compiler busy.
            self.class_misses += 1;
            if self.class_misses < 2 << self.late_classes {
                return;
            }
            (self.class_misses, self.late_classes) = (0, self.late_classes + 1);
        }
        let facts = kin.fold(self.words.class(launch), |all, it| self.words.join(&all, &it.facts));
        self.request(facts, Tier::Class, launch);
    }

    /// Takes the time of a sampled launch.
    pub fn sampled(&mut self, sample: Sample, time: Duration) {
        let (price, Self { words, list, ledger, .. }) = (self.price(), &mut *self);
        let is_wanted = |facts: &Facts, launch: Observed<'_>| is_gain(list, words, facts, launch);
        if let Some((facts, launch)) = ledger.credit(words, (sample, time), price, is_wanted) {
            self.evictions += u32::from(
                self.count(Tier::Earned) == MOST_EARNED && self.evictions < MOST_SURCHARGES,
            );
            self.request(facts, Tier::Earned, launch.get());
        }
    }

    /// Asks for the latest launch's exact variant, for one that serves all the launches since the
    /// last call if they differed, and for the next form of each variant that they ran.
    pub fn optimise(&mut self) {
        let Some(latest) = self.latest.clone().filter(|_| self.policy.learns()) else { return };
        if self.optimised[1] != self.launches {
            self.optimised = [self.optimised[1], self.launches];
        }
        let sampled: Vec<_> = self.ledger.launches().map(Observed::to_owned).collect();
        self.ledger.clear();
        self.expect_all(latest.get(), &sampled);
        self.expect(self.words.exact(latest.get()), latest.get());
        for at in 0..self.list.len() {
            if self.is_current(&self.list[at]) {
                self.order_challenger(at, true);
            }
        }
    }

    /// Asks for variants for launches that will be repeated, unseen: an exact one for each of the
    /// first few, and one for all the rest.
    pub fn prepare(&mut self, launches: impl Iterator<Item = Seen>) {
        let (mut shapes, mut rest) = (Vec::<Seen>::new(), Vec::new());
        for launch in launches.filter(|_| self.policy.learns()) {
            if !shapes.iter().any(|it| self.words.differences(it.get(), launch.get()) == Some(0)) {
                if shapes.len() < MOST_EARNED / 2 { &mut shapes } else { &mut rest }.push(launch);
            }
        }
        shapes.iter().for_each(|it| self.expect(self.words.exact(it.get()), it.get()));
        rest.first().inspect(|first| self.expect_all(first.get(), &rest));
    }

    /// How to make the optional variants that launches have used, and one for the launches that have
    /// not earned theirs yet.
    pub fn blueprints(&mut self) -> Vec<Blueprint> {
        let Some(latest) = self.latest.as_ref().map(Seen::get) else { return Vec::new() };
        let rest = self.common(latest, self.ledger.launches());
        let is_wanted = is_gain(&mut self.list, &self.words, &rest, latest);
        let blueprint = |facts, choices, example| Blueprint {
            facts,
            choices,
            example: self.words.exact(example).words,
        };
        let used = self.list.iter().filter_map(|variant| {
            // One whose champion is another variant's code is left out.
            let choices =
                variant.tuner().map_or(Some(Vec::new()), |it| it.champion().choices.clone())?;
            let example =
                variant.example.as_ref().filter(|_| !matches!(variant.state, State::Failed))?;
            Some(blueprint(variant.facts.clone(), choices, example.get()))
        });
        used.chain(is_wanted.then(|| blueprint(rest, self.inheritance(latest), latest))).collect()
    }

    /// Asks for a variant that serves `launch` and the `others`.
    fn expect_all(&mut self, launch: Observed<'_>, others: &[Seen]) {
        self.expect(self.common(launch, others.iter().map(Seen::get)), launch);
    }

    fn common<'a>(
        &self,
        launch: Observed<'a>,
        others: impl Iterator<Item = Observed<'a>> + Clone,
    ) -> Facts {
        let others = others.filter(|&it| self.words.differences(it, launch).is_some());
        self.words.common(others.chain([launch]))
    }

    fn expect(&mut self, facts: Facts, launch: Observed<'_>) {
        match self.position(&facts, launch) {
            Some(at) => self.wake(at, launch),
            None => self.request(facts, Tier::Earned, launch),
        }
    }

    /// Where the optional variant with these facts is, if it covers the launch.
    pub fn position(&mut self, facts: &Facts, launch: Observed<'_>) -> Option<usize> {
        self.list
            .iter_mut()
            .position(|it| it.tier != Tier::Fixed && it.facts == *facts && it.covers(launch))
    }

    /// Has a variant made for launches like this one.
    fn request(&mut self, facts: Facts, tier: Tier, launch: Observed<'_>) {
        let choices = self.inheritance(launch);
        let variant = self.variant(Standing { facts, choices, ..Standing::default() }, tier);
        let at = self.insert(variant);
        self.wake(at, launch);
    }

    /// What tuning has found for launches most like this one.
    fn inheritance(&self, launch: Observed<'_>) -> Vec<Choice> {
        let is_similar = |other: &Seen| {
            let (a, b) = (other.get().items(), launch.items());
            other.get().traits.flags == launch.traits.flags && a.max(b) / SIMILAR_ITEMS <= a.min(b)
        };
        let similar = self.list.iter().filter(|it| it.example.as_ref().is_some_and(is_similar));
        let tuned = similar.filter_map(|it| Some((it.used, it.tuner()?.progress().0)));
        let latest = tuned.filter(|(_, choices)| !choices.is_empty()).max_by_key(|(used, _)| *used);
        latest.map(|(_, choices)| choices.into()).unwrap_or_default()
    }

    /// Orders the first form of the variant `at`, if it is dormant.
    pub(super) fn wake(&mut self, at: usize, launch: Observed<'_>) {
        let variant = &mut self.list[at];
        if let State::Dormant(standing) = &mut variant.state {
            let (id, facts, choices) =
                (variant.id, variant.facts.clone(), standing.choices.clone());
            variant.state = State::Compiling(std::mem::take(standing));
            variant.used = self.launches;
            let example = variant.example.insert(launch.to_owned()).clone().into();
            self.orders.push(Order::Compile { id, facts, choices, example, eager: false });
        }
    }

    pub(super) fn order_challenger(&mut self, at: usize, eager: bool) {
        let Variant { id, facts, example: Some(example), state: State::Ready(tuner), .. } =
            &mut self.list[at]
        else {
            return;
        };
        if let Some(choices) = tuner.wanted(eager) {
            let (id, facts, example) = (*id, facts.clone(), example.clone().into());
            self.orders.push(Order::Compile { id, facts, choices, example, eager });
        }
    }

    pub(super) fn variant(&mut self, standing: Standing, tier: Tier) -> Variant {
        self.made += 1;
        Variant::new(
            self.made,
            &self.words,
            standing.facts.clone(),
            tier,
            State::Dormant(standing.into()),
        )
    }

    /// Puts an optional variant in its place, which it gives.
    pub(super) fn insert(&mut self, variant: Variant) -> usize {
        let most = if variant.tier == Tier::Class { MOST_CLASSES } else { MOST_EARNED };
        if self.count(variant.tier) == most {
            let peers = self.list.iter().filter(|it| it.tier == variant.tier);
            let oldest = peers.map(|it| (it.used, it.id)).min();
            self.list.retain(|it| Some((it.used, it.id)) != oldest);
        }
        let rank = variant.rank();
        let at = self.list.iter().position(|it| it.rank() < rank).unwrap_or(self.list.len());
        self.list.insert(at, variant);
        at
    }

    fn count(&self, tier: Tier) -> usize {
        self.list.iter().filter(|it| it.tier == tier).count()
    }

    /// The time that earns a variant. It rises if variants do not last.
    pub(super) fn price(&self) -> Duration {
        self.cost * (1 + self.evictions)
    }
}

/// Whether `facts` improve on each optional variant that covers `launch`.
fn is_gain(list: &mut [Variant], words: &Words, facts: &Facts, launch: Observed<'_>) -> bool {
    let mut optional = list.iter_mut().filter(|it| it.tier != Tier::Fixed);
    optional.all(|it| !it.covers(launch) || words.improves(facts, &it.facts))
}
