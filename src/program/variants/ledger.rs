//! Where a kernel's time goes, from a sample of the launches that have no exact variant.
//!
//! A set of launches *earns* a variant once they have taken as long as compiling one does. The
//! variant has the value of each word on which they agree, and their class for the others. So a
//! shape that repeats or recurs earns an exact variant, and a word that keeps changing costs nothing.

use std::collections::VecDeque;
use std::time::Duration;

use super::observe::{Observed, Seen};
use super::words::{Differences, Words};
use crate::binary::Facts;

const MOST_ENTRIES: usize = 64;
/// About this many samples are taken in the time that earns a variant, and at least this many count.
const SAMPLES_PER_PRICE: u32 = 8;
const LEAST_SAMPLES: u32 = 3;
/// The most launches from one sample to the next, on average.
const LONGEST_GAP: u32 = 256;
/// A launch is sampled out of turn if it has this many times the items of any sample so far.
const OUTSIZE: u64 = 16;
/// A set with this share of the price will do, so that one odd launch does not make the variant of
/// all the others less specific.
const ENOUGH: f64 = 0.75;

/// A launch that is being timed.
#[derive(Clone, Copy)]
pub struct Sample {
    entry: u64,
    /// How many launches it stands for.
    launches: u32,
}

/// The samples that had the same words.
struct Entry {
    number: u64,
    launch: Seen,
    time: Duration,
    samples: u32,
}

#[derive(Default)]
pub struct Ledger {
    /// The most recently sampled first.
    entries: VecDeque<Entry>,
    /// How many samples have been taken.
    count: u64,
    /// The launches since the last sample, and how many there are to be.
    since: u32,
    wait: u32,
    gap: u32,
    /// A running mean of the samples' times.
    mean: Duration,
    most_items: u64,
}

impl Ledger {
    /// Counts a launch, and says whether to time it.
    pub fn sample(
        &mut self,
        words: &Words,
        launch: Observed<'_>,
        price: Duration,
    ) -> Option<Sample> {
        self.since += 1;
        let launches = if launch.items() / OUTSIZE > self.most_items {
            1
        } else if self.since >= self.wait {
            self.schedule(price)
        } else {
            return None;
        };
        self.most_items = self.most_items.max(launch.items());
        self.count += 1;
        let is_same = |it: &Entry| words.differences(it.launch.get(), launch) == Some(0);
        let known = self.entries.iter().position(is_same).and_then(|at| self.entries.remove(at));
        let (number, time) = (self.count, Duration::ZERO);
        let entry =
            known.unwrap_or_else(|| Entry { number, launch: launch.to_owned(), time, samples: 0 });
        let sample = Sample { entry: entry.number, launches };
        self.entries.truncate(MOST_ENTRIES - 1);
        self.entries.push_front(entry);
        Some(sample)
    }

    /// Sets the wait for the next sample, and gives the launches since the last.
    fn schedule(&mut self, price: Duration) -> u32 {
        let wanted = (price / SAMPLES_PER_PRICE).as_nanos() / self.mean.as_nanos().max(1);
        self.gap = wanted.clamp(1, LONGEST_GAP.min(2 * self.gap).max(1).into()) as u32;
        // A steady wait could fall in step with a program that goes round a few shapes.
        let random = (self.count.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> u32::BITS) as u32;
        self.wait = self.gap.div_ceil(2) + random % self.gap;
        std::mem::take(&mut self.since)
    }

    /// Takes a sample's time. Gives the most specific facts that its launch has now earned, with
    /// that launch, if `is_wanted` agrees. The time is then spent.
    pub fn credit(
        &mut self,
        words: &Words,
        (sample, time): (Sample, Duration),
        price: Duration,
        is_wanted: impl FnOnce(&Facts, Observed<'_>) -> bool,
    ) -> Option<(Facts, Seen)> {
        self.mean = if self.mean.is_zero() { time } else { (3 * self.mean + time) / 4 };
        let position = self.entries.iter().position(|entry| entry.number == sample.entry)?;
        let entry = &mut self.entries[position];
        entry.time = entry.time.saturating_add(time.saturating_mul(sample.launches));
        entry.samples = entry.samples.saturating_add(1);
        if self.entries.iter().map(|entry| entry.time).sum::<Duration>() < price {
            return None;
        }
        let launch = self.entries[position].launch.clone();
        let differences: Vec<_> = self
            .entries
            .iter()
            .map(|it| words.differences(it.launch.get(), launch.get()))
            .collect();
        let is_within =
            |open: Differences, its: &Option<Differences>| its.is_some_and(|its| its & !open == 0);
        let members = |open| {
            let paired = self.entries.iter().zip(&differences);
            paired.filter(move |(_, its)| is_within(open, its)).map(|(entry, _)| entry)
        };
        let has_earned = |&open: &Differences| {
            members(open).map(|entry| entry.time).sum::<Duration>() >= price.mul_f64(ENOUGH)
                && members(open).map(|it| u64::from(it.samples)).sum::<u64>()
                    >= LEAST_SAMPLES.into()
        };
        // What is left open is what differs from one other launch, or from all since some time.
        let pairs = differences.iter().flatten().copied();
        let runs = pairs.clone().scan(0, |open, its| {
            *open |= its;
            Some(*open)
        });
        let open = pairs.chain(runs).filter(has_earned).min_by_key(|open| open.count_ones())?;
        let facts = words.common(members(open).map(|entry| entry.launch.get()));
        if !is_wanted(&facts, launch.get()) {
            return None;
        }
        let mut differences = differences.iter();
        self.entries.retain(|_| !differences.next().is_some_and(|its| is_within(open, its)));
        Some((facts, launch))
    }

    /// The different launches that have been sampled since they last earned anything.
    pub fn launches(&self) -> impl Iterator<Item = Observed<'_>> + Clone {
        self.entries.iter().map(|entry| entry.launch.get())
    }

    /// Forgets them.
    pub fn clear(&mut self) {
        self.entries.clear();
    }
}
