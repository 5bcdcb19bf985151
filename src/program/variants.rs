//! The compiled variants of one kernel.
//!
//! The first launch asks for a variant that assumes everything about it. A launch that no variant
//! asked for so far would serve asks for one that assumes only what it shares with the last. So the
//! list runs from most to least specific, and whatever keeps changing drops out of it.
//!
//! A program may also go round a few shapes, such as the levels of a pyramid. A launch that keeps
//! coming back therefore earns an exact variant too, at the front of the list.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::observe::{Observed, stable_words};
use super::threads;
use crate::binary::block::{self, Slots};
use crate::binary::{Facts, Signature};
use crate::device::{DeviceError, Executable};
use crate::exec::{Backlog, Pending};

/// The most variants of one kernel that come from dropping facts, and the most that recur.
const MAX_VARIANTS: usize = 8;
/// A launch recurs if it is seen this often among that many different ones.
const RECURRENCES: u32 = 4;
const REMEMBERED: usize = 16;

/// When optional variants are made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Policy {
    /// In the background, as launches show what stays the same.
    #[default]
    Background,
    /// Never.
    Generic,
    /// For tests: each launch waits for the variant that assumes everything about it.
    Specialised,
}

/// Compiles and loads the variant that assumes some facts, or says why it could not.
pub type Specialise = Box<dyn Fn(&Facts) -> Result<Executable, String> + Send + Sync>;

/// One kernel: its generic variant, and those that launches have asked for.
pub struct Variants {
    generic: Arc<Executable>,
    slots: Slots,
    stable_words: Vec<u32>,
    policy: Policy,
    specialise: Specialise,
    requested: Mutex<Requested>,
    compiling: Arc<Backlog>,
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
    code: OnceLock<Arc<Executable>>,
}

impl Variants {
    /// Starts from the generic variant.
    pub fn new(generic: Executable, policy: Policy, specialise: Specialise) -> Self {
        let slots = Slots::of(&generic.compiled.signature);
        Self {
            stable_words: stable_words(&generic.compiled.signature, &slots),
            generic: Arc::new(generic),
            slots,
            policy,
            specialise,
            requested: Mutex::default(),
            compiling: Arc::default(),
        }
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

    /// Resolves once the variants asked for so far are ready or have failed.
    pub fn settled(&self) -> Pending<()> {
        self.compiling.drained()
    }

    /// How many optional variants are ready.
    pub fn ready_count(&self) -> usize {
        self.requested.lock().list.iter().filter(|variant| variant.code.get().is_some()).count()
    }

    /// The most specific ready variant that may run `launch`. Only [`Policy::Specialised`] waits
    /// or fails.
    pub fn select(self: &Arc<Self>, launch: &Observed<'_>) -> Result<Arc<Executable>, DeviceError> {
        match self.policy {
            Policy::Background => Ok(self.best_ready(launch)),
            Policy::Generic => Ok(self.generic.clone()),
            Policy::Specialised => self.exact(launch).map_err(DeviceError::Failed),
        }
    }

    fn best_ready(self: &Arc<Self>, launch: &Observed<'_>) -> Arc<Executable> {
        let mut requested = self.requested.lock();
        let mut serving =
            requested.list.iter().filter(|variant| launch.satisfies(&variant.facts)).peekable();
        let closest = serving.peek().map(|variant| variant.facts.words.len());
        let code = serving.find_map(|variant| variant.code.get()).unwrap_or(&self.generic).clone();
        let wanted = match closest {
            None => self.request_narrower(&mut requested, launch),
            Some(words) if words < launch.known_words(&self.stable_words) => {
                self.request_recurring(&mut requested, launch)
            }
            Some(_) => None,
        };
        drop(requested);
        wanted.into_iter().for_each(|variant| self.compile_in_background(variant));
        code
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
        let variant = Arc::new(Variant { facts, code: OnceLock::new() });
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
        let variant =
            Arc::new(Variant { facts: launch.facts(&self.stable_words), code: OnceLock::new() });
        requested.list.insert(0, variant.clone());
        requested.recurring += 1;
        Some(variant)
    }

    fn compile_in_background(self: &Arc<Self>, variant: Arc<Variant>) {
        let (kernel, ticket) = (Arc::downgrade(self), self.compiling.enter());
        threads::spawn_optional(move || {
            let _ticket = ticket;
            let Some(kernel) = kernel.upgrade() else { return };
            match (kernel.specialise)(&variant.facts) {
                Ok(code) => _ = variant.code.set(Arc::new(code)),
                Err(error) => {
                    let name = &kernel.signature().name;
                    tracing::warn!("kernel `{name}` will run without a faster variant: {error}");
                }
            }
        });
    }

    fn exact(&self, launch: &Observed<'_>) -> Result<Arc<Executable>, String> {
        let facts = launch.facts(&self.stable_words);
        let same =
            |variant: &Arc<Variant>| variant.code.get().filter(|_| variant.facts == facts).cloned();
        if let Some(code) = self.requested.lock().list.iter().find_map(same) {
            return Ok(code);
        }
        let code = Arc::new(threads::run(|| (self.specialise)(&facts))??);
        let mut requested = self.requested.lock();
        requested.list.truncate(MAX_VARIANTS - 1);
        requested.list.insert(0, Arc::new(Variant { facts, code: code.clone().into() }));
        Ok(code)
    }
}

fn is_group_size(offset: u32) -> bool {
    let within = |field| (field..block::axis_word(field, 3)).contains(&offset);
    within(block::ENQUEUED_SIZE) || within(block::GROUP_SIZE)
}
