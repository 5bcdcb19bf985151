//! Finds the fastest form of a variant by timing the launches that the user makes anyway.
//!
//! The *champion* is the fastest form so far. The first *challenger* is the code that the variant
//! would replace, and the [search](super::search) supplies the rest. Every form gives the same
//! results, and only like is compared with like:
//!
//! 1. A challenger first runs a thin band of one launch, against the champion on the next band.
//! 2. It then runs a whole launch like one that the champion has run. If it is faster, it must also
//!    beat the champion's next such launch, so that work which is shrinking cannot promote it.
//! 3. Where no two launches are alike, the two run half of each instead, and swap halves.

use std::mem;
use std::time::Duration;

use super::search::Search;
use crate::binary::Choice;

/// Shorter launches are mostly overhead, which no choice changes. After so many, tuning ends.
const MIN_TIME: Duration = Duration::from_micros(25);
const SHORT_LAUNCHES: u32 = 8;
/// A launch is not timed if one with this many times its items has been.
const SMALLER: u64 = 8;
/// A challenger wins below this share of the champion's time.
const WINNING_SHARE: f64 = 0.98;
/// A form's first launch finds the caches cold, so it gets a second unless it loses by this much.
const HOPELESS_SHARE: f64 = 1.25;
const COLD_START: Duration = Duration::from_micros(60);
/// The thin band is one part in this many, and a form that takes this share there is dropped.
const BANDS: u32 = 16;
const HOPELESS_BAND_SHARE: f64 = 2.0;
/// A challenger must win over this many launches that are shared in halves.
const SHARED_LAUNCHES: usize = 4;
/// Short ones are easily disturbed, so up to this many are shared until they have taken this long.
const MOST_SHARED: usize = 18;
const SHARED_TIME: Duration = Duration::from_millis(8);
/// It is dropped after this many timed launches, or this many of any kind, with no verdict.
const MOST_TIMED: u32 = 24;
const MOST_LAUNCHES: u32 = 4096;
/// The champion's time is kept for this many kinds of launch.
const REMEMBERED: usize = 16;

/// One compiled form of a variant.
pub struct Form<Code> {
    pub code: Code,
    /// What it was compiled with; `None` if it is another variant's code.
    pub choices: Option<Vec<Choice>>,
    pub untried: Vec<Choice>,
    /// How long compiling it took.
    pub cost: Duration,
}

/// What the tuner asks about a launch, which the champion can run.
pub trait Chance<Code> {
    type Bands;
    fn items(&self) -> u64;
    /// The same for launches that should take the same time.
    fn likeness(&self) -> u64;
    fn suits(&self, code: &mut Code) -> bool;
    /// Two equal bands, each about one part in `parts`, that either form can run at full speed.
    fn bands(&self, forms: [&Code; 2], parts: u32) -> Option<Self::Bands>;
}

/// How to run a launch. [`Tuner::timed`] must follow any but the first.
pub enum Plan<Bands> {
    Untimed,
    Champion,
    Challenger,
    /// The challenger runs the band with this number, and the champion all the rest.
    Shared(Bands, usize),
}

/// What is being timed.
#[derive(Clone, Copy)]
enum Timing {
    Champion { likeness: u64, items: u64 },
    Challenger { likeness: u64 },
    Thin,
    Halves,
}

enum Phase<Code> {
    /// The champion has had this many timed launches, and this many were too short.
    New(u32, u32),
    /// It waits to be told what code it would replace.
    Unrivalled,
    /// The next form is compiled once launches have taken long enough to pay for that.
    Due,
    Compiling,
    Challenged(Box<Trial<Code>>),
    Finished,
}

struct Trial<Code> {
    form: Form<Code>,
    /// Its share of the champion's time on each thin band, until it has passed that test.
    thin: Option<Vec<f64>>,
    /// The same on halves, and the time that those launches took.
    halves: Vec<f64>,
    shared: Duration,
    /// Its share on a first whole launch that settled nothing.
    first: Option<f64>,
    /// A launch that it won, and its time there.
    won: Option<(u64, Duration)>,
    launches: u32,
    timed: u32,
}

/// The contest among the forms of one variant.
pub struct Tuner<Code> {
    champion: Form<Code>,
    /// The choices of the variant's own fastest form, and the time that compiling takes.
    best: Vec<Choice>,
    cost: Duration,
    /// The champion's time, relative to the first form's.
    time: f64,
    /// Its least time on each kind of launch, the latest first.
    times: Vec<(u64, Duration)>,
    most_items: u64,
    search: Search,
    phase: Phase<Code>,
    /// There is one timed launch at a time.
    timing: Option<Timing>,
    /// The time that launches have taken since the last compile. Compiling waits until that is
    /// as long as it takes itself, so a kernel that is little used is never tuned.
    earned: Duration,
}

impl<Code> Tuner<Code> {
    /// Starts from `champion`, after an earlier process has `tried` these forms.
    pub fn new(mut champion: Form<Code>, tried: Vec<Vec<Choice>>, is_finished: bool) -> Self {
        let best = champion.choices.clone().unwrap_or_default();
        Self {
            search: Search::new(best.clone(), mem::take(&mut champion.untried), tried),
            phase: if is_finished { Phase::Finished } else { Phase::New(0, 0) },
            cost: champion.cost,
            champion,
            best,
            time: 1.0,
            times: Vec::new(),
            most_items: 0,
            timing: None,
            earned: Duration::ZERO,
        }
    }

    pub fn champion(&self) -> &Form<Code> {
        &self.champion
    }

    pub fn champion_code(&mut self) -> &mut Code {
        &mut self.champion.code
    }

    pub fn challenger(&self) -> Option<&Code> {
        if let Phase::Challenged(trial) = &self.phase { Some(&trial.form.code) } else { None }
    }

    /// The choices of the variant's own fastest form, what compiling costs, and the forms tried.
    pub fn progress(&self) -> (&[Choice], Duration, &[Vec<Choice>]) {
        (&self.best, self.cost, self.search.tried())
    }

    pub const fn is_finished(&self) -> bool {
        matches!(self.phase, Phase::Finished)
    }

    pub const fn needs_rival(&self) -> bool {
        matches!(self.phase, Phase::Unrivalled)
    }

    /// Takes the code that the variant would replace, if there is any.
    pub fn set_rival(&mut self, code: Option<Code>) {
        let form = |code| Form { code, choices: None, untried: Vec::new(), cost: Duration::ZERO };
        self.challenge(code.map(form));
    }

    /// The choices to compile a challenger with now, if any. [`Self::challenge`] must follow.
    /// `eager` says that the user wants it whether or not launches have earned it.
    pub fn wanted(&mut self, eager: bool) -> Option<Vec<Choice>> {
        if !matches!(self.phase, Phase::Due) || !eager && self.earned < self.cost {
            return None;
        }
        (self.phase, self.earned) = (Phase::Compiling, Duration::ZERO);
        self.search.advance()
    }

    /// Takes the challenger, or `None` if there is none worth a launch.
    pub fn challenge(&mut self, form: Option<Form<Code>>) {
        let Some(form) = form else { return self.phase = self.next() };
        let (thin, halves, shared) = (Some(Vec::new()), Vec::new(), Duration::ZERO);
        let trial =
            Trial { form, thin, halves, shared, first: None, won: None, launches: 0, timed: 0 };
        self.phase = Phase::Challenged(trial.into());
    }

    pub fn plan<C: Chance<Code>>(&mut self, launch: &C) -> Plan<C::Bands> {
        let items = launch.items();
        let is_large = items >= self.most_items / SMALLER;
        let of_champion =
            || (Timing::Champion { likeness: launch.likeness(), items }, Plan::Champion);
        let (timing, plan) = match &mut self.phase {
            Phase::Due => {
                let time =
                    self.times.first().filter(|_| is_large).map_or(Duration::ZERO, |it| it.1);
                self.earned = self.earned.saturating_add(time);
                return Plan::Untimed;
            }
            _ if self.timing.is_some() => return Plan::Untimed,
            Phase::New(..) => of_champion(),
            Phase::Challenged(trial) => {
                trial.launches += 1;
                if trial.launches > MOST_LAUNCHES || trial.timed >= MOST_TIMED {
                    self.phase = self.next();
                    return Plan::Untimed;
                } else if !is_large || !launch.suits(&mut trial.form.code) {
                    return Plan::Untimed;
                }
                trial.timed += 1;
                let likeness = launch.likeness();
                let is_known = self.times.iter().any(|known| known.0 == likeness);
                let bands = |parts| launch.bands([&self.champion.code, &trial.form.code], parts);
                if let Some((shares, bands)) =
                    trial.thin.as_ref().and_then(|it| Some((it, bands(BANDS)?)))
                {
                    (Timing::Thin, Plan::Shared(bands, shares.len() % 2))
                } else if trial.won.is_some_and(|won| won.0 == likeness) {
                    of_champion()
                } else if is_known && trial.won.is_none() && trial.halves.is_empty() {
                    (Timing::Challenger { likeness }, Plan::Challenger)
                } else if let Some(bands) = bands(2) {
                    (Timing::Halves, Plan::Shared(bands, trial.halves.len() % 2))
                } else {
                    trial.halves.clear();
                    of_champion()
                }
            }
            Phase::Unrivalled | Phase::Compiling | Phase::Finished => return Plan::Untimed,
        };
        self.timing = Some(timing);
        plan
    }

    /// Takes the times of the champion and the challenger in the timed launch, where they ran to
    /// their end. Says whether that ended a challenger's trial.
    pub fn timed(&mut self, times: [Option<Duration>; 2]) -> bool {
        let Some(timing) = self.timing.take() else { return false };
        if let (Timing::Champion { likeness, items }, [Some(time), _]) = (timing, times) {
            self.note(likeness, items, time);
        }
        let known = |likeness| self.times.iter().find(|it| it.0 == likeness).map(|it| it.1);
        let Phase::Challenged(trial) = &mut self.phase else { return false };
        let verdict = match (timing, times) {
            (Timing::Champion { likeness, .. }, [Some(_), _]) => {
                let won = trial.won.filter(|won| won.0 == likeness).zip(known(likeness));
                won.map(|((_, own), champions)| share(own, champions))
            }
            (Timing::Challenger { likeness }, [_, Some(own)]) => {
                known(likeness).and_then(|champions| trial.ran_whole(likeness, own, champions))
            }
            (Timing::Thin, [Some(champions), Some(own)]) => trial.ran_thin(own, champions),
            (Timing::Halves, [Some(champions), Some(own)]) => trial.ran_half(own, champions),
            _ => None,
        };
        verdict.inspect(|&share| self.conclude(share)).is_some()
    }

    /// Takes a time of the champion's.
    fn note(&mut self, likeness: u64, items: u64, time: Duration) {
        if time >= MIN_TIME {
            let known = self.times.iter().position(|known| known.0 == likeness);
            let least = known.map_or(time, |at| self.times.remove(at).1.min(time));
            self.times.truncate(REMEMBERED - 1);
            self.times.insert(0, (likeness, least));
            self.most_items = self.most_items.max(items);
        }
        self.phase = match self.phase {
            // The first launch finds the caches cold.
            Phase::New(1.., _) if time >= MIN_TIME => Phase::Unrivalled,
            Phase::New(_, SHORT_LAUNCHES) => Phase::Finished,
            Phase::New(all, short) => Phase::New(all + 1, short + u32::from(time < MIN_TIME)),
            _ => return,
        };
    }

    /// Ends the trial of a challenger that takes this share of the champion's time.
    fn conclude(&mut self, share: f64) {
        let Phase::Challenged(trial) = mem::replace(&mut self.phase, Phase::Finished) else {
            return;
        };
        let Trial { mut form, won, .. } = *trial;
        if let Some(choices) = &form.choices {
            self.search.record(choices.clone(), mem::take(&mut form.untried), self.time * share);
        }
        tracing::debug!(choices = ?form.choices, share, "timed a form");
        if share < WINNING_SHARE {
            self.time *= share;
            // Only the times of the new champion itself can be set against the next challenger's.
            let latest = self.times.first().map(|&(_, time)| (0, time.mul_f64(share)));
            self.times = won.or(latest).into_iter().collect();
            self.best = form.choices.clone().unwrap_or_else(|| mem::take(&mut self.best));
            self.champion = form;
        }
        self.phase = self.next();
    }

    fn next(&self) -> Phase<Code> {
        if self.search.is_over() { Phase::Finished } else { Phase::Due }
    }
}

/// Each of these takes the challenger's time and the champion's, and gives a share if that settles it.
impl<Code> Trial<Code> {
    fn ran_thin(&mut self, own: Duration, champions: Duration) -> Option<f64> {
        let shares = self.thin.as_mut()?;
        shares.push(share(own.saturating_sub(COLD_START), champions));
        // One band may have more work than the other, so the two are swapped before a form loses.
        let (mean, has_swapped) = (geometric_mean(shares), shares.len() > 1);
        self.thin.take_if(|_| mean < HOPELESS_BAND_SHARE);
        (self.thin.is_some() && has_swapped).then_some(mean)
    }

    fn ran_whole(&mut self, likeness: u64, own: Duration, champions: Duration) -> Option<f64> {
        let least = share(own, champions).min(self.first.unwrap_or(f64::MAX));
        self.thin = None;
        if share(own, champions) < WINNING_SHARE {
            self.won = Some((likeness, own));
        } else if self.first.is_some() || own > champions.mul_f64(HOPELESS_SHARE) + COLD_START {
            return Some(least);
        }
        self.first = Some(least);
        None
    }

    fn ran_half(&mut self, own: Duration, champions: Duration) -> Option<f64> {
        if own + champions >= MIN_TIME {
            self.halves.push(share(own, champions));
            self.shared += own + champions;
        }
        let count = self.halves.len();
        let is_fair = self.shared >= SHARED_TIME || count >= MOST_SHARED;
        (is_fair && count.is_multiple_of(2)).then_some(())?;
        // Each pair of launches has had the halves both ways round.
        let mut pairs: Vec<f64> = self.halves.chunks(2).map(geometric_mean).collect();
        pairs.sort_by(f64::total_cmp);
        let median = geometric_mean(pairs.get((pairs.len().max(1) - 1) / 2..=pairs.len() / 2)?);
        (count >= SHARED_LAUNCHES || median >= WINNING_SHARE).then_some(median)
    }
}

fn share(own: Duration, champions: Duration) -> f64 {
    const TICK: Duration = Duration::from_nanos(1);
    own.max(TICK).div_duration_f64(champions.max(TICK))
}

fn geometric_mean(shares: &[f64]) -> f64 {
    shares.iter().product::<f64>().powf(1.0 / shares.len().max(1) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A launch of so many items, and whether it can be cut. Code is its unrolling; a rival's is 0.
    struct Items(u64, bool);

    impl Chance<u32> for Items {
        type Bands = u64;

        fn items(&self) -> u64 {
            self.0
        }

        fn likeness(&self) -> u64 {
            self.0
        }

        fn suits(&self, _: &mut u32) -> bool {
            true
        }

        fn bands(&self, _: [&u32; 2], parts: u32) -> Option<u64> {
            self.1.then_some(self.0 / u64::from(parts))
        }
    }

    fn form(choices: Vec<Choice>) -> Form<u32> {
        let code = if let Some(&Choice::Unroll(trips)) = choices.last() { trips } else { 1 };
        let untried = [2, 4, 8].map(Choice::Unroll).into();
        Form { code, choices: Some(choices), untried, cost: Duration::from_millis(100) }
    }

    struct Contest {
        tuner: Tuner<u32>,
        is_eager: bool,
        rival: Option<u32>,
    }

    impl Contest {
        fn new() -> Self {
            let tuner = Tuner::new(form(Vec::new()), Vec::new(), false);
            Self { tuner, is_eager: true, rival: None }
        }

        /// Runs a launch in which each item takes `micros(code, band)`. Gives the code that ran
        /// most of it, and the microseconds in all.
        fn run(&mut self, launch: Items, micros: impl Fn(u32, usize) -> u64) -> (u32, u64) {
            let tuner = &mut self.tuner;
            if tuner.needs_rival() {
                tuner.set_rival(self.rival);
            }
            if let Some(choices) = tuner.wanted(self.is_eager) {
                tuner.challenge(Some(form(choices)));
            }
            let plan = tuner.plan(&launch);
            let (champion, challenger) =
                (tuner.champion.code, tuner.challenger().copied().unwrap_or(0));
            let whole = |code| launch.0 * micros(code, 0);
            let (times, outcome) = match plan {
                Plan::Untimed => return (champion, whole(champion)),
                Plan::Champion => ([Some(whole(champion)), None], (champion, whole(champion))),
                Plan::Challenger => {
                    ([None, Some(whole(challenger))], (challenger, whole(challenger)))
                }
                Plan::Shared(items, band) => {
                    let times =
                        [micros(champion, 1 - band), micros(challenger, band)].map(|it| it * items);
                    let rest = (launch.0 - 2 * items) * micros(champion, 0);
                    (times.map(Some), (champion, times[0] + times[1] + rest))
                }
            };
            tuner.timed(times.map(|time| time.map(Duration::from_micros)));
            outcome
        }

        /// The champion once tuning has ended, with launches from `launch(number)`.
        fn winner(
            mut self,
            launch: impl Fn(u64) -> Items,
            micros: impl Fn(u32, usize) -> u64,
        ) -> u32 {
            let mut launches = (0..200).map(|number| {
                self.run(launch(number), &micros);
                self.tuner.is_finished()
            });
            assert!(launches.any(|is_finished| is_finished), "tuning goes on");
            self.tuner.champion.code
        }
    }

    /// Unrolling by 4 is best.
    fn usual(code: u32, _: usize) -> u64 {
        if code == 4 { 5 } else { 9 + u64::from(code) * 2 }
    }

    #[test]
    fn the_fastest_form_takes_over() {
        let mut contest = Contest::new();
        let ran: Vec<_> = (0..9).map(|_| contest.run(Items(1000, false), usual).0).collect();
        assert_eq!(ran, [1, 1, 2, 2, 4, 1, 8, 4, 4]);
    }

    #[test]
    fn it_does_so_though_no_size_repeats_and_the_work_is_uneven() {
        let uneven = |code, band| usual(code, band) * [1, 3][band];
        for step in [-37, 37] {
            let launch = |number: u64| Items((9000 + step * number as i64) as u64, true);
            assert_eq!(Contest::new().winner(launch, uneven), 4);
        }
    }

    #[test]
    fn it_does_so_though_short_launches_are_disturbed() {
        let calls = std::cell::Cell::new(0);
        let disturbed = |code, band| {
            calls.set(calls.get() + 1);
            usual(code, band) * if calls.get() % 23 < 2 && code == 4 { 30 } else { 1 }
        };
        for first in 0..23 {
            calls.set(first);
            assert_eq!(Contest::new().winner(|number| Items(40 + number / 2, true), disturbed), 4);
        }
    }

    #[test]
    fn it_does_so_among_a_few_sizes_that_cannot_be_cut() {
        let launch = |number: u64| Items([3000, 1000, 2000][number as usize % 3], false);
        assert_eq!(Contest::new().winner(launch, usual), 4);
    }

    #[test]
    fn smaller_launches_promote_nothing() {
        for can_cut in [false, true] {
            let launch = |number| Items(9000 - 40 * number, can_cut);
            assert_eq!(Contest::new().winner(launch, |_, _| 10), 1);
        }
    }

    #[test]
    fn shrinking_work_promotes_nothing() {
        let mut contest = Contest::new();
        for number in 0..20 {
            contest.run(Items(1000, false), |_, _| 100 - 5 * number);
        }
        assert_eq!(contest.tuner.champion.code, 1);
    }

    #[test]
    fn a_variant_that_is_slower_than_what_it_replaced_gives_way() {
        let contest = Contest { rival: Some(0), ..Contest::new() };
        assert_eq!(contest.winner(|_| Items(1000, true), |code, _| 10 + u64::from(code)), 0);
    }

    #[test]
    fn a_very_slow_form_runs_only_thin_bands() {
        let mut contest = Contest::new();
        let micros = |code, _| if code == 1 { 1 } else { 47 };
        let longest = (0..20).map(|_| contest.run(Items(1600, true), micros).1).max();
        assert_eq!((longest, contest.tuner.is_finished()), (Some(1500 + 4700), true));
    }

    #[test]
    fn a_kernel_is_tuned_only_once_it_has_run_for_as_long_as_compiling_takes() {
        let mut contest = Contest { is_eager: false, ..Contest::new() };
        let first = (0..20).position(|_| contest.run(Items(1000, false), |_, _| 10).0 != 1);
        assert_eq!(first, Some(12));
    }

    #[test]
    fn short_launches_are_not_tuned() {
        assert_eq!(Contest::new().winner(|_| Items(2, false), usual), 1);
    }

    #[test]
    fn a_launch_that_fails_is_timed_again() {
        let mut contest = Contest::new();
        (0..2).for_each(|_| _ = contest.run(Items(1000, false), usual));
        contest.tuner.set_rival(Some(0));
        for _ in 0..2 {
            assert!(matches!(contest.tuner.plan(&Items(1000, false)), Plan::Challenger));
            assert!(!contest.tuner.timed([None, None]));
        }
    }
}
