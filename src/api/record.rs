//! Recording commands once, to run them many times.

use std::fmt;
use std::sync::Arc;

use super::launch::bind::{Items, assign};
use super::launch::validate::check_atomics;
use super::launch::wide::wide_kernel;
use super::memory::loan::Loans;
use super::{
    Arguments, Element, Error, Event, ForeignObject, Grid, Kernel, Loan, Queue, Rect, Result,
};
use super::{Slice, SliceMut, Svm};
use crate::exec::{Engine, Request, Script, Unlent};
use crate::os::PerProcess;
use crate::os::sync::Mutex;
use crate::program::Variants;

/// No borrow keeps two threads from using the same programs' variables, so two replays could each
/// be ordered before the other.
static USING_VARIABLES: PerProcess<Mutex<()>> = PerProcess::new(Mutex::default);

/// Launches, copies and fills that [`Queue::replay`] runs in order, as one command.
///
/// That costs far less than enqueueing each again; on `nvidia` it is one CUDA graph. The grids,
/// values and buffers are fixed, but not the buffers' contents. Their memory is not released until
/// the recording is dropped.
///
/// ```
/// # #[cfg(feature = "compiler")] {
/// use cruller::{Context, InOut};
///
/// let ctx = Context::new()?;
/// let program = ctx.build("kernel void twice(global int *x) { x[get_global_id(0)] *= 2; }").wait()?;
/// let twice = program.kernel::<(InOut<i32>,)>("twice")?;
/// let (queue, mut now, mut before) = (ctx.queue(), ctx.svm_from(&[1, 2])?, ctx.svm(2)?);
///
/// let step = queue.record(|steps| {
///     steps.copy(&now, &mut before)?;
///     steps.launch(&twice, 2, (&mut now,))
/// })?;
/// for _ in 0..3 {
///     queue.replay(&step, (&mut now, &mut before))?;
/// }
/// assert_eq!([before.read().wait()?, now.read().wait()?], [[4, 8], [8, 16]]);
/// # }
/// # Ok::<(), cruller::Error>(())
/// ```
///
/// A replay borrows the memory again, so it cannot run under a slice:
///
/// ```compile_fail,E0502
/// # let ctx = cruller::Context::new()?;
/// let (queue, mut data) = (ctx.queue(), ctx.svm::<i32>(4)?);
/// let clear = queue.record(|steps| steps.fill(&mut data, 0))?;
/// let seen = data.read().wait()?;
/// queue.replay(&clear, &mut data)?;
/// println!("{seen:?}");
/// # Ok::<(), cruller::Error>(())
/// ```
#[doc(alias = "cl_command_buffer_khr", alias = "graph")]
pub struct Recording {
    engine: Arc<Engine>,
    steps: usize,
    kernels: Vec<Used>,
    state: Mutex<State>,
}

/// A kernel, and where the script launches it.
struct Used {
    variants: Arc<Variants>,
    variables: Option<Arc<Svm<u8>>>,
    launches: Vec<usize>,
}

struct State {
    script: Script,
    replays: u64,
    /// The sum of the kernels' generations when the launches last chose their variants.
    generation: Option<u64>,
}

/// Takes the steps of a [`Recording`]. Each is checked as on a [`Queue`], but nothing runs.
///
/// ```
/// let ctx = cruller::Context::new()?;
/// let (queue, mut data) = (ctx.queue(), ctx.svm::<u8>(4)?);
/// let stripes = queue.record(|steps| {
///     (0..4).try_for_each(|at| steps.fill(data.slice_mut(at..=at)?, at as u8 % 2))
/// })?;
/// assert_eq!(data.read().wait()?, [0; 4]);
/// queue.replay(&stripes, &mut data)?;
/// assert_eq!(data.read().wait()?, [0, 1, 0, 1]);
/// # Ok::<(), cruller::Error>(())
/// ```
pub struct Recorder<'q> {
    queue: &'q Queue,
    recording: Recording,
}

impl Recorder<'_> {
    /// As [`Queue::launch`], but if the launch needs code that has yet to be compiled, this waits
    /// for it. A grid that ends beyond 2^31 - 1 does, and so may unusual arguments.
    pub fn launch<'a, P>(
        &mut self,
        kernel: &Kernel<P>,
        grid: impl Into<Grid>,
        arguments: impl Arguments<'a, P>,
    ) -> Result<()> {
        let grid = grid.into();
        let (variants, variables) = match Items::of(&grid, &kernel.variants)? {
            Items::Wide(_) => (wide_kernel(&kernel.variants)?, kernel.wide_variables()?),
            Items::None | Items::Narrow(_) => (&kernel.variants, kernel.variables.clone()),
        };
        let request = self.queue.prepare_launch(kernel, &grid, arguments)?;
        let index = self.push(request)?;
        let kernels = &mut self.recording.kernels;
        let known = kernels.iter().position(|used| Arc::ptr_eq(&used.variants, variants));
        let at = known.unwrap_or_else(|| {
            kernels.push(Used {
                variants: variants.clone(),
                variables: None,
                launches: Vec::new(),
            });
            kernels.len() - 1
        });
        kernels[at].variables = kernels[at].variables.take().or(variables);
        kernels[at].launches.extend(index);
        Ok(())
    }

    /// As [`Queue::copy`].
    pub fn copy<'a, T: Element>(
        &mut self,
        from: impl Into<Slice<'a, T>>,
        to: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        self.add(self.queue.prepare_copy(from.into(), to.into(), false))
    }

    /// As [`Queue::fill`].
    pub fn fill<'a, T: Element>(&mut self, to: impl Into<SliceMut<'a, T>>, value: T) -> Result<()> {
        self.add(self.queue.prepare_fill(to.into(), value, false))
    }

    /// As [`Queue::copy_rect`].
    pub fn copy_rect<'a, T: Element>(
        &mut self,
        from: impl Into<Slice<'a, T>>,
        from_rect: Rect,
        to: impl Into<SliceMut<'a, T>>,
        to_rect: Rect,
    ) -> Result<()> {
        self.add(self.queue.prepare_copy_rect((from.into(), from_rect), (to.into(), to_rect)))
    }

    /// As [`Queue::fill_rect`].
    pub fn fill_rect<'a, T: Element>(
        &mut self,
        to: impl Into<SliceMut<'a, T>>,
        rect: Rect,
        value: T,
    ) -> Result<()> {
        self.add(self.queue.prepare_fill_rect(to.into(), rect, value))
    }

    fn add(&mut self, request: Result<Request>) -> Result<()> {
        self.push(request?).map(drop)
    }

    fn push(&mut self, request: Request) -> Result<Option<usize>> {
        let Recording { steps, state, .. } = &mut self.recording;
        let index = request.record(&mut state.get_mut().script, *steps + 1)?;
        *steps += 1;
        Ok(index)
    }
}

impl Queue {
    /// Records the steps that `record` gives, without running them.
    #[doc(alias = "clCreateCommandBufferKHR")]
    pub fn record(
        &self,
        record: impl FnOnce(&mut Recorder<'_>) -> Result<()>,
    ) -> Result<Recording> {
        let engine = self.engine.clone();
        let state =
            Mutex::new(State { script: Script::new(engine.clone()), replays: 0, generation: None });
        let recording = Recording { engine, steps: 0, kernels: Vec::new(), state };
        let mut recorder = Recorder { queue: self, recording };
        record(&mut recorder).map(|()| recorder.recording)
    }

    /// Runs the steps of `recording` in order, as one command.
    ///
    /// `memory` lends it, in any order, all that the steps use: mutably where they write. If a step
    /// fails, so does the command, and all that any step writes is poisoned. If a buffer has been given
    /// a concurrent pointer since the steps were recorded, this may block while code is compiled.
    #[doc(alias = "clEnqueueCommandBufferKHR")]
    pub fn replay(&self, recording: &Recording, memory: impl Loan) -> Result<Event> {
        if !Arc::ptr_eq(&recording.engine, &self.engine) {
            return Err(Error::WrongContext(ForeignObject::Recording));
        }
        let mut loans = Loans::default();
        memory.add_to(&mut loans);
        let variables = || recording.kernels.iter().filter_map(|used| used.variables.as_ref());
        variables().for_each(|memory| loans.add(memory.as_slice().sub_buffer(), true));
        let request = recording.request(&mut loans)?;
        let _alone = variables().next().map(|_| USING_VARIABLES.lock());
        Ok(self.enqueue(request))
    }
}

impl Recording {
    fn request(&self, loans: &mut Loans) -> Result<Request> {
        let State { script, replays, generation } = &mut *self.state.lock();
        // The host may have been given a concurrent pointer since the steps were checked.
        let is_shared =
            loans.sub_buffers().iter().any(|(sub_buffer, _)| sub_buffer.span().memory.is_shared());
        if is_shared {
            for Used { variants, launches, .. } in &self.kernels {
                let mut launches = launches.iter().filter_map(|&at| script.launch(at));
                launches.try_for_each(|launch| check_atomics(variants, &launch.buffers))?;
            }
        }
        *replays += 1;
        // Replays are not timed, so one that is repeated is taken to have earned its variants.
        if *replays == 2 {
            for Used { variants, launches, .. } in &self.kernels {
                variants.prepare(launches.iter().filter_map(|&at| script.launch(at)));
            }
        }
        let now = Some(self.kernels.iter().map(|used| used.variants.generation()).sum());
        if *generation != now || is_shared {
            for Used { variants, launches, .. } in &self.kernels {
                launches.iter().try_for_each(|&at| script.revise(at, |it| assign(variants, it)))?;
            }
            *generation = now;
        }
        Request::replay(script, loans.sub_buffers()).map_err(|Unlent { step, bytes, written }| {
            Error::NotLent { step, bytes, mutably: written }
        })
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recording").field("steps", &self.steps).finish_non_exhaustive()
    }
}

impl fmt::Debug for Recorder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Recorder").field(&self.recording).finish()
    }
}
