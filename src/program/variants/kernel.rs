//! One kernel: the way in to its variants, and their jobs on compiler threads.
//!
//! A build makes the *base* variant, which serves nearly any launch. The *generic* one serves all,
//! and is made when a launch first needs it. So is the *wide kernel*, which runs a
//! [wide](crate::binary::block) grid: the same source with 64-bit ids, and variants of its own.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::history::{History, Standing};
use super::observe::{Observed, Traits};
use super::on_demand::OnDemand;
use super::roster::{Order, Policy, Roster, Timing};
use super::variant::Made;
use super::words::{Hint, Words, integer_bytes};
use crate::binary::block::{MAX_GLOBAL_END, Slots};
use crate::binary::{Choice, Facts, ProfiledKernel, Signature, SpeedNote};
use crate::device::{DeviceError, Executable, Launch, Stopwatch};
use crate::exec::{Backlog, Command, Pending};
use crate::os::sync::Mutex;
use crate::program::threads;

/// Compiles and loads the variant with some facts, or says why it could not. The last argument is
/// the block of a launch that must meet its precondition, or is empty.
pub type Specialise =
    Box<dyn Fn(&Facts, &[Choice], &[u8]) -> Result<Executable, String> + Send + Sync>;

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

/// Where a kernel's further code comes from.
pub struct Origin {
    pub policy: Policy,
    pub specialise: Specialise,
    pub history: Option<History>,
    pub wide: Wide,
    /// Those of the device.
    pub compute_units: u32,
}

impl Origin {
    /// That of a kernel that can have no more variants than it came with.
    pub fn bundle(wide: Wide) -> Self {
        let specialise = Box::new(|_: &_, _: &_, _: &_| Err("a bundle has no source".into()));
        Self { policy: Policy::Bundled, specialise, history: None, wide, compute_units: 0 }
    }
}

/// One kernel and all its code.
pub struct Variants {
    base: Arc<Executable>,
    generic: OnDemand<Arc<Executable>>,
    widened: OnDemand<Arc<Self>>,
    slots: Slots,
    origin: Origin,
    roster: Mutex<Roster>,
    compiling: Arc<Backlog>,
    /// A grid that ends beyond this is wide. Only a debug switch lowers it.
    pub narrow_end: u32,
}

/// A launch that a tuner is timing. That hears of it once, however it ends.
struct Trial {
    kernel: Weak<Variants>,
    variant: u64,
    /// The champion's and the challenger's times, and how many are still to come.
    times: Mutex<([Option<Duration>; 2], usize)>,
}

impl Trial {
    fn stopwatch(self: &Arc<Self>, form: usize) -> Option<Stopwatch> {
        let trial = self.clone();
        Some(Arc::new(move |time| {
            let (times, left) = &mut *trial.times.lock();
            if times[form].replace(time).is_none() {
                *left -= 1;
                (*left == 0).then(|| trial.report(*times));
            }
        }))
    }

    fn report(&self, times: [Option<Duration>; 2]) {
        self.kernel.upgrade().inspect(|kernel| kernel.with(|it| it.timed(self.variant, times)));
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        if self.times.get_mut().1 > 0 {
            self.report([None; 2]);
        }
    }
}

impl Variants {
    /// Starts from `base`, and the `others` that are more specific, the most so first.
    pub fn new(base: Executable, others: Vec<Executable>, mut origin: Origin) -> Self {
        let (base, policy) = (Arc::new(base), origin.policy);
        let compiled = &base.compiled;
        let mut roster = Roster::new(Words::of(compiled), policy, origin.compute_units);
        others.into_iter().map(Arc::new).chain([base.clone()]).for_each(|it| roster.add_fixed(it));
        let known = origin.history.as_mut().map(|history| mem::take(&mut history.known));
        for (standing, code) in known.into_iter().flatten().rev() {
            roster.add_known(standing, code);
        }
        Self {
            generic: OnDemand::new((compiled.facts == Facts::default()).then(|| base.clone())),
            widened: OnDemand::new(None),
            slots: Slots::of(&compiled.signature),
            base,
            origin,
            roster: roster.into(),
            compiling: Arc::default(),
            narrow_end: MAX_GLOBAL_END,
        }
    }

    /// The kernel's name and parameters.
    pub fn signature(&self) -> &Signature {
        &self.base.compiled.signature
    }

    /// The layout of its launch block.
    pub fn slots(&self) -> &Slots {
        &self.slots
    }

    /// The least specific code that it came with. It describes the kernel, but only
    /// [`Self::assign`] knows whether it may run a launch.
    pub fn base(&self) -> &Arc<Executable> {
        &self.base
    }

    /// Has the generic variant made, if need be. The command retires once that is over.
    pub fn make_generic(self: &Arc<Self>) -> &Arc<Command> {
        let kernel = self.clone();
        self.generic.start(&self.compiling, move || {
            let generic = Arc::new((kernel.origin.specialise)(&Facts::default(), &[], &[])?);
            kernel.roster.lock().add_fixed(generic.clone());
            Ok(generic)
        })
    }

    /// The variant that can run any launch, or why there is none; `None` until it has been made.
    pub fn generic(&self) -> Option<Result<&Arc<Executable>, &str>> {
        self.generic.get()
    }

    /// The wide kernel, or why there is none; `None` until [`Self::widen`] has finished.
    pub fn wide(self: &Arc<Self>) -> Option<Result<&Arc<Self>, &str>> {
        match &self.origin.wide {
            Wide::Same => Some(Ok(self)),
            Wide::Missing(reason) => Some(Err(reason)),
            Wide::Later(_) => self.widened.get(),
        }
    }

    /// Has the wide kernel made, if it is to be. The command retires once [`Self::wide`] can tell.
    pub fn widen(self: &Arc<Self>) -> &Arc<Command> {
        let kernel = self.clone();
        self.widened.start(&self.compiling, move || match &kernel.origin.wide {
            Wide::Later(make) => {
                Ok(Arc::new(Self { compiling: kernel.compiling.clone(), ..make()? }))
            }
            Wide::Same | Wide::Missing(_) => Err("there is none to make".into()),
        })
    }

    /// This kernel, and its wide one if that has been made.
    fn with_wide(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        std::iter::once(self).chain(self.widened.get().into_iter().flatten())
    }

    /// Asks for the latest launch's exact variant. Resolves once the variants asked for so far, and
    /// the next form of each to be timed, are ready or have failed.
    pub fn optimise(self: &Arc<Self>) -> Pending<()> {
        self.with_wide().for_each(|kernel| kernel.with(Roster::optimise));
        self.compiling.drained()
    }

    /// Asks for variants for launches that a recording will repeat.
    pub fn prepare<'l>(self: &Arc<Self>, launches: impl Iterator<Item = &'l Launch>) {
        let seen = launches.filter(|launch| !launch.has_next_window()).map(|launch| {
            Observed { block: &launch.block, traits: &Traits::new(&launch.range, &launch.buffers) }
                .to_owned()
        });
        self.with(|roster| roster.prepare(seen));
    }

    /// Whether forms of a variant that is in use are still to be timed.
    pub fn is_tuning(self: &Arc<Self>) -> bool {
        self.with_wide().any(|kernel| kernel.roster.lock().is_tuning())
    }

    /// Why launches missed their fast code, and where the code for the latest loses speed.
    pub fn speed_notes(&self) -> Vec<SpeedNote> {
        self.roster.lock().notes(self.signature())
    }

    /// Its part of a profile, if it has been launched.
    pub fn profile(&self) -> Option<ProfiledKernel> {
        let (variants, signature) = (self.roster.lock().blueprints(), self.signature());
        let (name, params) = (signature.name.clone(), ProfiledKernel::params_of(signature));
        (!variants.is_empty()).then_some(ProfiledKernel { name, params, variants })
    }

    /// How many optional variants are ready.
    #[cfg_attr(not(feature = "test-hooks"), allow(dead_code, reason = "only tests count"))]
    pub fn ready_count(&self) -> usize {
        self.roster.lock().ready_count()
    }

    /// A number that rises whenever a launch might get other code than before.
    pub fn generation(&self) -> u64 {
        self.roster.lock().generation
    }

    /// Whether the parameter at `position` is one integer, and so can take a hint.
    pub fn takes_hint(&self, position: usize) -> bool {
        integer_bytes(&self.signature().params[position], 0).is_some()
    }

    /// Applies a hint to such a parameter. Wide grids take no hints.
    pub fn hint(&self, position: usize, hint: Hint) {
        let bytes = integer_bytes(&self.signature().params[position], self.slots.offsets[position]);
        bytes.into_iter().for_each(|bytes| self.roster.lock().hint(bytes, hint));
    }

    /// Gives `launch` the best ready code that may run it, and says whether there is any. If it is
    /// `watched`, it may be timed, or shared between two forms. Only debug policies wait or fail.
    pub fn assign(
        self: &Arc<Self>,
        launch: &mut Launch,
        watched: bool,
    ) -> Result<bool, DeviceError> {
        // What is true of one window need not be true of the next.
        if launch.has_next_window() {
            return Ok(false);
        }
        let traits = Traits::new(&launch.range, &launch.buffers);
        let observed = Observed { block: &launch.block, traits: &traits };
        if matches!(self.origin.policy, Policy::Specialised | Policy::Classes) {
            self.wait_for_variant(observed).map_err(DeviceError::Failed)?;
        }
        let Some((code, timing)) = self.with(|roster| roster.select(observed, watched)) else {
            return Ok(false);
        };
        launch.set_kernel(code);
        let trial = |variant, count| {
            let (kernel, times) = (Arc::downgrade(self), Mutex::new(([None; 2], count)));
            Arc::new(Trial { kernel, variant, times })
        };
        match timing {
            Timing::None => {}
            Timing::Sample(sample) => {
                let kernel = Arc::downgrade(self);
                launch.stopwatch = Some(Arc::new(move |time| {
                    kernel.upgrade().inspect(|it| it.with(|roster| roster.sampled(sample, time)));
                }));
            }
            Timing::Whole(variant, form) => launch.stopwatch = trial(variant, 1).stopwatch(form),
            Timing::Shared(variant, challenger, bands, own) => {
                let trial = trial(variant, 2);
                let mut forms =
                    [(launch.kernel.clone(), trial.stopwatch(0)), (challenger, trial.stopwatch(1))];
                forms.swap(1, own);
                launch.share(bands, forms);
            }
        }
        Ok(true)
    }

    fn wait_for_variant(&self, launch: Observed<'_>) -> Result<(), String> {
        let (is_class, mut roster) = (self.origin.policy == Policy::Classes, self.roster.lock());
        let facts = if is_class { roster.words.class(launch) } else { roster.words.exact(launch) };
        if roster.position(&facts, launch).is_none() {
            drop(roster);
            let example = launch.block.bytes();
            let code = threads::run(|| (self.origin.specialise)(&facts, &[], example))??;
            self.roster
                .lock()
                .add_known(Standing { facts, is_class, ..Standing::default() }, Some(code));
        }
        Ok(())
    }

    /// Changes the roster, and then starts the jobs that it has ordered.
    fn with<T>(self: &Arc<Self>, change: impl FnOnce(&mut Roster) -> T) -> T {
        let mut roster = self.roster.lock();
        let result = change(&mut roster);
        if roster.orders.is_empty() {
            return result;
        }
        let (orders, ticket) = (mem::take(&mut roster.orders), self.compiling.enter());
        drop(roster);
        let kernel = Arc::downgrade(self);
        // The orders that these lead to are part of the same job, which `optimise` waits for.
        threads::spawn_optional(move || {
            let (mut orders, _ticket) = (VecDeque::from(orders), ticket);
            while let Some((order, kernel)) = orders.pop_front().zip(kernel.upgrade()) {
                orders.extend(kernel.carry_out(order));
            }
        });
        result
    }

    /// Gives the orders that follow from it.
    fn carry_out(&self, order: Order) -> Vec<Order> {
        match order {
            Order::Keep(standing) => {
                self.origin.history.as_ref().map_or((), |it| (it.keep)(standing))
            }
            Order::Compile { id, .. } if !self.roster.lock().has(id) => {}
            Order::Compile { id, facts, choices, example, eager } => {
                let (name, start) = (&self.signature().name, Instant::now());
                let code = (self.origin.specialise)(&facts, &choices, example.get().block.bytes());
                let code = code.inspect_err(|error| {
                    tracing::warn!("kernel `{name}` will run without a faster variant: {error}")
                });
                let made =
                    code.map(|it| Made { executable: it.into(), choices, cost: start.elapsed() });
                let mut roster = self.roster.lock();
                roster.compiled(id, made.ok(), eager);
                return mem::take(&mut roster.orders);
            }
        }
        Vec::new()
    }
}
