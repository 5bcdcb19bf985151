//! The compiled variants of one kernel.
//!
//! The first launch asks for a variant that assumes everything about it. A launch that no variant
//! asked for so far would serve asks for one that assumes only what it shares with the last. So the
//! list runs from most to least specific, and whatever keeps changing drops out of it.
//!
//! A program may also go round a few shapes, such as the levels of a pyramid. A launch that keeps
//! coming back therefore earns an exact variant too, at the front of the list.
//!
//! A [wide](block) grid is run by the *wide kernel*: the same source with 64-bit ids. It has a
//! signature and variants of its own, and is made when a launch first needs it.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use super::history::{History, Standing};
use super::observe::{Observed, stable_words};
use super::threads;
use super::tuner::{Form, Tuner};
use crate::binary::block::{self, MAX_GLOBAL_END, Slots};
use crate::binary::{Choice, Facts, Signature};
use crate::device::{DeviceError, Executable, Stopwatch};
use crate::exec::{Backlog, Command, Pending, catch_panic};
use crate::os::sync::Mutex;

/// The most variants of one kernel that come from dropping facts, and the most that recur.
const MAX_VARIANTS: usize = 8;
/// A launch recurs if it is seen this often among that many different ones.
const RECURRENCES: u32 = 4;
const REMEMBERED: usize = 16;

/// When optional variants are made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(not(feature = "compiler"), allow(dead_code, reason = "a bundle has one policy"))]
pub enum Policy {
    /// In the background, as launches show what stays the same.
    #[default]
    Background,
    /// The same, but the cost model's choices are final.
    Untuned,
    /// Never.
    Generic,
    /// Never, but some came in a bundle.
    Bundled,
    /// For tests: each launch waits for the variant that assumes everything about it.
    Specialised,
}

/// Compiles and loads the variant that assumes some facts, or says why it could not.
pub type Specialise = Box<dyn Fn(&Facts, &[Choice]) -> Result<Executable, String> + Send + Sync>;

/// Makes a wide kernel on a compiler thread, or says why it could not.
pub type Widen = Box<dyn Fn() -> Result<Variants, String> + Send + Sync>;

/// Where a kernel's wide kernel comes from.
pub enum Wide {
    /// It is wide already, or reads nothing that a wide kernel would read differently.
    Same,
    /// There is none, for this reason.
    Missing(String),
    /// It is made on first need.
    Later(Widen),
}

/// One kernel: its generic variant, and those that launches have asked for.
pub struct Variants {
    generic: Arc<Executable>,
    slots: Slots,
    stable_words: Vec<u32>,
    policy: Policy,
    specialise: Specialise,
    history: Option<History>,
    requested: Mutex<Requested>,
    compiling: Arc<Backlog>,
    /// A grid that ends beyond this is wide. Only a debug switch lowers it.
    pub narrow_end: u32,
    wide: Wide,
    /// Retires once `widened` is set.
    widening: OnceLock<Arc<Command>>,
    widened: OnceLock<Result<Arc<Self>, String>>,
}

#[derive(Default)]
struct Requested {
    list: Vec<Arc<Variant>>,
    /// How many at the front of the list are for recurring launches.
    recurring: usize,
    /// The fingerprints of the latest launches that had no exact variant, and how often each came.
    recent: VecDeque<(u64, u32)>,
}

impl Requested {
    fn recurs(&mut self, fingerprint: u64) -> bool {
        if let Some((_, count)) = self.recent.iter_mut().find(|(seen, _)| *seen == fingerprint) {
            *count = count.saturating_add(1);
            return *count == RECURRENCES;
        }
        self.recent.truncate(REMEMBERED - 1);
        self.recent.push_front((fingerprint, 1));
        false
    }
}

struct Variant {
    facts: Facts,
    /// Empty while it compiles, and for good if that fails.
    forms: OnceLock<Mutex<Tuner<Executable>>>,
}

impl Variant {
    fn new(facts: Facts) -> Arc<Self> {
        Arc::new(Self { facts, forms: OnceLock::new() })
    }

    fn start(&self, champion: Form<Executable>, tried: Vec<Choice>) {
        self.forms.get_or_init(|| Mutex::new(Tuner::resume(champion, tried)));
    }
}

/// The code for one launch, and what its time is to be told to.
pub type Selected = (Arc<Executable>, Option<Stopwatch>);

/// A timed launch. Its tuner hears of it once, however it ends.
struct Trial {
    kernel: Weak<Variants>,
    variant: Arc<Variant>,
    reported: AtomicBool,
}

impl Trial {
    fn report(&self, time: Option<Duration>) {
        if let Some(forms) = self.variant.forms.get().filter(|_| !self.reported.swap(true, Relaxed))
        {
            let mut forms = forms.lock();
            forms.timed(time);
            if let Some(((champion, tried), kernel)) =
                forms.between_rounds().zip(self.kernel.upgrade())
            {
                let (facts, choices) = (self.variant.facts.clone(), champion.choices.clone());
                kernel.keep(Standing { facts, choices, cost: champion.cost, tried: tried.into() });
            }
        }
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        self.report(None);
    }
}

impl Variants {
    /// Starts from the generic variant.
    pub fn new(
        generic: Executable,
        policy: Policy,
        specialise: Specialise,
        history: Option<History>,
        wide: Wide,
    ) -> Self {
        let slots = Slots::of(&generic.compiled.signature);
        Self {
            stable_words: stable_words(&generic.compiled.signature, &slots),
            generic: Arc::new(generic),
            slots,
            policy,
            specialise,
            history,
            requested: Mutex::default(),
            compiling: Arc::default(),
            narrow_end: MAX_GLOBAL_END,
            wide,
            widening: OnceLock::new(),
            widened: OnceLock::new(),
        }
    }

    /// A kernel that has these variants, the most specific first, and can have no more.
    pub fn bundled(generic: Executable, others: Vec<Executable>, wide: Wide) -> Self {
        let none = Box::new(|_: &_, _: &_| Err("a bundle has no source".into()));
        let mut kernel = Self::new(generic, Policy::Bundled, none, None, wide);
        for code in others {
            let variant = Variant::new(code.compiled.facts.clone());
            variant.start(kernel.form(code, Vec::new(), Duration::ZERO), Vec::new());
            kernel.requested.get_mut().list.push(variant);
        }
        kernel
    }

    /// The kernel's name and parameters.
    pub fn signature(&self) -> &Signature {
        &self.generic.compiled.signature
    }

    /// The layout of its launch block.
    pub fn slots(&self) -> &Slots {
        &self.slots
    }

    /// The variant that can run any launch.
    pub fn generic(&self) -> &Arc<Executable> {
        &self.generic
    }

    /// The wide kernel, or why there is none; `None` until [`Self::widen`] has finished.
    pub fn wide(self: &Arc<Self>) -> Option<Result<&Arc<Self>, &str>> {
        match &self.wide {
            Wide::Same => Some(Ok(self)),
            Wide::Missing(reason) => Some(Err(reason)),
            Wide::Later(_) => Some(self.widened.get()?.as_ref().map_err(String::as_str)),
        }
    }

    /// Has the wide kernel made, if it is to be. The command retires once [`Self::wide`] can tell.
    pub fn widen(self: &Arc<Self>) -> &Arc<Command> {
        self.widening.get_or_init(|| {
            let (gate, latch) = Command::gate();
            let (kernel, ticket) = (self.clone(), self.compiling.enter());
            threads::spawn(move |thread| {
                let _held = (latch, ticket);
                if let Wide::Later(make) = &kernel.wide {
                    let compiling = kernel.compiling.clone();
                    let made = thread.and_then(|()| catch_panic(make)?);
                    kernel.widened.get_or_init(|| Ok(Arc::new(Self { compiling, ..made? })));
                }
            });
            gate
        })
    }

    /// This kernel, and its wide one if that has been made.
    fn with_wide(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        std::iter::once(self).chain(self.widened.get().into_iter().flatten())
    }

    /// Resolves once the variants asked for so far, and the next form of each to be timed, are
    /// ready or have failed.
    pub fn when_compiled(self: &Arc<Self>) -> Pending<()> {
        for kernel in self.with_wide() {
            let variants = kernel.requested.lock().list.clone();
            for variant in variants {
                let wanted = variant.forms.get().and_then(|forms| forms.lock().wanted(true));
                wanted.into_iter().for_each(|it| kernel.challenge(variant.clone(), it, true));
            }
        }
        self.compiling.drained()
    }

    /// Whether forms of some variant are still to be timed.
    pub fn is_tuning(self: &Arc<Self>) -> bool {
        let mut variants = self.with_wide().flat_map(|kernel| kernel.requested.lock().list.clone());
        variants.any(|variant| variant.forms.get().is_some_and(|it| !it.lock().is_finished()))
    }

    /// The best form of the most specific variant that is ready.
    pub fn most_specific(&self) -> Arc<Executable> {
        let champion =
            |variant: &Arc<Variant>| Some(variant.forms.get()?.lock().champion().clone());
        let variants = self.requested.lock().list.clone();
        variants.iter().find_map(champion).unwrap_or_else(|| self.generic.clone())
    }

    /// How many optional variants are ready.
    pub fn ready_count(&self) -> usize {
        self.requested.lock().list.iter().filter(|variant| variant.forms.get().is_some()).count()
    }

    /// The most specific ready variant that may run `launch`. Only [`Policy::Specialised`] waits
    /// or fails.
    pub fn select(self: &Arc<Self>, launch: &Observed<'_>) -> Result<Selected, DeviceError> {
        let best = match self.policy {
            Policy::Background | Policy::Untuned => self.best_ready(launch),
            Policy::Generic => None,
            Policy::Bundled => {
                let meets = |forms: &Mutex<Tuner<Executable>>| {
                    launch.meets(&forms.lock().champion().compiled.precondition)
                };
                let serves = |it: &&Arc<Variant>| {
                    launch.satisfies(&it.facts) && it.forms.get().is_some_and(meets)
                };
                self.requested.lock().list.iter().find(serves).cloned()
            }
            Policy::Specialised => Some(self.exact(launch).map_err(DeviceError::Failed)?),
        };
        Ok(best
            .and_then(|best| self.next_form(best))
            .filter(|(code, _)| launch.meets(&code.compiled.precondition))
            .unwrap_or_else(|| (self.generic.clone(), None)))
    }

    fn next_form(self: &Arc<Self>, variant: Arc<Variant>) -> Option<Selected> {
        let mut forms = variant.forms.get()?.lock();
        let ((code, is_timed), wanted) = (forms.launch(), forms.wanted(false));
        drop(forms);
        if let Some(choices) = wanted {
            self.challenge(variant, choices, false);
        } else if is_timed {
            let trial =
                Trial { kernel: Arc::downgrade(self), variant, reported: AtomicBool::new(false) };
            return Some((code, Some(Arc::new(move |time| trial.report(Some(time))))));
        }
        Some((code, None))
    }

    fn best_ready(self: &Arc<Self>, launch: &Observed<'_>) -> Option<Arc<Variant>> {
        let mut requested = self.requested.lock();
        let mut serving =
            requested.list.iter().filter(|variant| launch.satisfies(&variant.facts)).peekable();
        let closest = serving.peek().map(|variant| variant.facts.words.len());
        let best = serving.find(|variant| variant.forms.get().is_some()).cloned();
        let wanted = match closest {
            None => self.request_narrower(&mut requested, launch),
            Some(words) if words < launch.known_words(&self.stable_words) => {
                self.request_recurring(&mut requested, launch)
            }
            Some(_) => None,
        };
        drop(requested);
        wanted.and_then(|variant| self.begin(variant)).or(best)
    }

    fn request_narrower(
        &self,
        requested: &mut Requested,
        launch: &Observed<'_>,
    ) -> Option<Arc<Variant>> {
        let room = (MAX_VARIANTS + requested.recurring).checked_sub(requested.list.len() + 1)?;
        let mut facts = match requested.list.last() {
            Some(last) => launch.narrow(&last.facts),
            None => launch.facts(&self.stable_words),
        };
        if room == 0 {
            // The last variant has to serve whatever comes, so it keeps only the group's size.
            facts.words.retain(|&offset, _| is_group_size(offset));
        }
        let variant = Variant::new(facts);
        requested.list.push(variant.clone());
        Some(variant)
    }

    fn request_recurring(
        &self,
        requested: &mut Requested,
        launch: &Observed<'_>,
    ) -> Option<Arc<Variant>> {
        if requested.recurring == MAX_VARIANTS
            || !requested.recurs(launch.fingerprint(&self.stable_words))
        {
            return None;
        }
        let variant = Variant::new(launch.facts(&self.stable_words));
        requested.list.insert(0, variant.clone());
        requested.recurring += 1;
        Some(variant)
    }

    fn compile(&self, facts: &Facts, choices: Vec<Choice>) -> Result<Form<Executable>, String> {
        let start = Instant::now();
        let code = (self.specialise)(facts, &choices)?;
        Ok(self.form(code, choices, start.elapsed()))
    }

    fn form(&self, code: Executable, choices: Vec<Choice>, cost: Duration) -> Form<Executable> {
        let is_tuned = self.policy == Policy::Background;
        let untried = if is_tuned { code.compiled.untried.clone() } else { Vec::new() };
        Form { code: Arc::new(code), choices, untried, cost }
    }

    fn compile_optional(&self, facts: &Facts, choices: Vec<Choice>) -> Option<Form<Executable>> {
        let name = &self.signature().name;
        let warn = |error: &String| {
            tracing::warn!("kernel `{name}` will run without a faster variant: {error}")
        };
        self.compile(facts, choices).inspect_err(warn).ok()
    }

    fn in_background(self: &Arc<Self>, job: impl FnOnce(&Self) + Send + 'static) {
        let (kernel, ticket) = (Arc::downgrade(self), self.compiling.enter());
        threads::spawn_optional(move || {
            let _ticket = ticket;
            if let Some(kernel) = kernel.upgrade() {
                job(&kernel);
            }
        });
    }

    /// Gives a new variant its first form, or an earlier process's best. Returns it if it is ready.
    fn begin(self: &Arc<Self>, variant: Arc<Variant>) -> Option<Arc<Variant>> {
        let known = self.history.as_ref().and_then(|history| history.take(&variant.facts));
        let (Standing { choices, cost, tried, .. }, loaded) = known.unwrap_or_default();
        if let Some(code) = loaded {
            variant.start(self.form(code, choices, cost), tried);
            return Some(variant);
        }
        self.in_background(move |kernel| {
            if let Some(form) = kernel.compile_optional(&variant.facts, choices) {
                variant.start(Form { cost: form.cost.max(cost), ..form }, tried);
            }
        });
        None
    }

    fn keep(self: &Arc<Self>, standing: Standing) {
        if self.history.is_some() {
            self.in_background(|kernel| {
                kernel.history.as_ref().map_or((), |it| (it.keep)(standing))
            });
        }
    }

    /// Compiles the next form to be timed, passing over any that is the champion again.
    fn challenge(self: &Arc<Self>, variant: Arc<Variant>, choices: Vec<Choice>, eager: bool) {
        self.in_background(move |kernel| {
            let mut wanted = Some(choices);
            while let Some((choices, forms)) = wanted.zip(variant.forms.get()) {
                let form = kernel.compile_optional(&variant.facts, choices);
                let mut forms = forms.lock();
                let champion = &forms.champion().compiled;
                let form = form.filter(|form| {
                    let new = &form.code.compiled;
                    (&new.code, new.tiling) != (&champion.code, champion.tiling)
                });
                forms.compiled(form);
                wanted = forms.wanted(eager);
            }
        });
    }

    fn exact(&self, launch: &Observed<'_>) -> Result<Arc<Variant>, String> {
        let facts = launch.facts(&self.stable_words);
        if let Some(known) = self.requested.lock().list.iter().find(|known| known.facts == facts) {
            return Ok(known.clone());
        }
        let form = threads::run(|| self.compile(&facts, Vec::new()))??;
        let variant = Arc::new(Variant { facts, forms: Mutex::new(Tuner::new(form)).into() });
        let mut requested = self.requested.lock();
        requested.list.truncate(MAX_VARIANTS - 1);
        requested.list.insert(0, variant.clone());
        Ok(variant)
    }
}

fn is_group_size(offset: u32) -> bool {
    let within = |field| (field..block::axis_word(field, 3)).contains(&offset);
    within(block::ENQUEUED_SIZE) || within(block::GROUP_SIZE)
}
