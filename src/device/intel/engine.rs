//! Runs launches, one at a time and one slice at a time.
//!
//! With a single submission in flight, a hang fails exactly the launch that caused it, and the
//! next launch starts on a new context.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use std::{array, iter};

use rustix::io::Errno;

use super::batch::Dispatch;
use super::commands::{Bases, Scratch};
use super::context::{Context, Fence};
use super::gpu::Gpu;
use super::kernel::{self, Kernel};
use super::object::Object;
use super::payload::Payload;
use super::slices::Slices;
use crate::binary::block;
use crate::device::{
    Contents, Counts, DeviceError, Ending, Launch, Memory, Outcome, Pages, Piece, Report,
    StatusRecord, Work,
};
use crate::i915::abi;
use crate::os::sync::{Mutex, MutexGuard};

/// Room for the largest payload and binding table, a batch, and the page that is prefetched.
const STATE_BYTES: usize = 64 << 10;
/// The general base lies this far below the scratch buffer, as offset 0 would mean "none".
const SCRATCH_OFFSET: u32 = 4096;
/// How long a stopped launch has to notice, before its context is closed and i915 resets it.
const STOP_GRACE: Duration = Duration::from_millis(500);
/// How often a launch that waits for its turn looks whether it has been stopped.
const TURN_PATIENCE: Duration = Duration::from_millis(50);

/// The GPU's one queue.
pub struct Engine {
    gpu: Arc<Gpu>,
    status: Object,
    turn: Mutex<Turn>,
}

/// The state that only the running launch may use.
struct Turn {
    context: Option<Context>,
    state: Object,
    scratch: Option<Object>,
}

impl Engine {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self, DeviceError> {
        let turn = Turn {
            context: Some(Context::new(gpu)?),
            state: Object::new(gpu, STATE_BYTES, Contents::Zero)?,
            scratch: None,
        };
        let status = Object::new(gpu, size_of::<StatusRecord>(), Contents::Zero)?;
        Ok(Self { gpu: gpu.clone(), status, turn: Mutex::new(turn) })
    }

    pub fn start(self: &Arc<Self>, launch: Launch) -> Box<dyn Work> {
        let (engine, launch) = (self.clone(), Mutex::new(Some(launch)));
        Box::new(Run {
            engine,
            launch,
            stopped: AtomicBool::new(false),
            has_turn: Mutex::new(false),
        })
    }

    /// Releases the scratch space, unless a launch is running.
    pub fn trim(&self) {
        if let Some(mut turn) = self.turn.try_lock() {
            turn.scratch = None;
        }
    }

    fn status(&self) -> &StatusRecord {
        // SAFETY: the object is an aligned, initialised page, and the record is all atomics.
        unsafe { self.status.start().cast().as_ref() }
    }
}

impl Turn {
    /// Makes room for `bytes_per_thread` of scratch space, and returns the general base for it.
    fn reserve_scratch(
        &mut self,
        gpu: &Arc<Gpu>,
        bytes_per_thread: u32,
    ) -> Result<u64, DeviceError> {
        let bytes = bytes_per_thread as usize * gpu.scratch_slots as usize;
        let scratch = match self.scratch.take().filter(|scratch| scratch.bytes() >= bytes) {
            Some(scratch) => scratch,
            None => Object::new(gpu, bytes, Contents::Zero)?,
        };
        Ok(self.scratch.insert(scratch).address() - u64::from(SCRATCH_OFFSET))
    }

    /// Submits `groups`, with the state buffer last in `objects`.
    ///
    /// # Safety
    /// Nothing is in flight, and the caller waits for the fence before any listed object goes.
    unsafe fn submit(
        &mut self,
        gpu: &Arc<Gpu>,
        dispatch: &Dispatch<'_>,
        groups: &[Range<u32>; 3],
        objects: &mut [abi::ExecObject],
    ) -> Result<Fence, DeviceError> {
        loop {
            let context = match &mut self.context {
                Some(context) => context,
                none => none.insert(Context::new(gpu)?),
            };
            let (heap, batch) = dispatch.encode(gpu, context.fresh, groups.clone());
            let bytes = heap.bytes();
            assert!(bytes.len() + Pages::SIZE <= STATE_BYTES, "the launch's state is too large");
            // SAFETY: the bytes fit, and nothing in flight reads the buffer.
            unsafe { self.state.start().as_ptr().copy_from(bytes.as_ptr(), bytes.len()) };
            // SAFETY: the caller's promise.
            match unsafe { context.submit(objects, batch) } {
                Ok(fence) => return Ok(fence),
                // The context was banned while idle. Nothing ran, so a new one may try again.
                Err(Errno::IO) if !context.fresh => self.context = None,
                Err(errno) => {
                    self.context = None;
                    return Err(gpu.refused("submit a batch", errno));
                }
            }
        }
    }
}

/// One launch.
struct Run {
    engine: Arc<Engine>,
    launch: Mutex<Option<Launch>>,
    stopped: AtomicBool,
    /// Whether the engine's status record is this launch's.
    has_turn: Mutex<bool>,
}

impl Work for Run {
    fn drive(&self) -> Option<Outcome> {
        let mut launch = self.launch.lock().take()?;
        let engine = &*self.engine;
        let Some(mut turn) = self.wait_for_turn() else {
            return Some(Ok(Report { ending: Ending::Stopped, ..Report::default() }));
        };
        engine.status().reset();
        *self.has_turn.lock() = true;
        let (before, start) = (engine.gpu.node.counts(), Instant::now());
        let ran = self.run(&mut turn, &mut launch);
        *self.has_turn.lock() = false;
        if ran.is_ok() && engine.status().is_running() {
            launch.stopwatch.iter().for_each(|stopwatch| stopwatch(start.elapsed()));
        }

        let counts = before.zip(engine.gpu.node.counts()).map(|(before, after)| Counts {
            instructions: after.instructions - before.instructions,
            sends: after.sends - before.sends,
        });
        Some(ran.map(|()| Report {
            ending: engine.status().ending(),
            device_time: None,
            counts,
            ..Report::default()
        }))
    }

    fn stop(&self) {
        self.stopped.store(true, SeqCst);
        let has_turn = self.has_turn.lock();
        if *has_turn {
            self.engine.status().stop();
        }
    }
}

impl Run {
    /// Gives up if the launch is stopped, so that its deadline does not depend on another's.
    fn wait_for_turn(&self) -> Option<MutexGuard<'_, Turn>> {
        iter::repeat_with(|| self.engine.turn.try_lock_for(TURN_PATIENCE))
            .find(|turn| turn.is_some() || self.stopped.load(SeqCst))?
    }

    fn run(&self, turn: &mut Turn, launch: &mut Launch) -> Result<(), DeviceError> {
        let Engine { gpu, status, .. } = &*self.engine;
        let executable = launch.kernel.clone();
        let kernel: &Kernel = executable.loaded_as()?;
        launch.block.set_u64(block::STATUS, status.address());

        let caching = kernel.caching(&launch.buffers)?;
        let mut objects = kernel::list_buffers(&launch.buffers)?;
        if let Some(constants) = &executable.constants {
            objects.push(constants.downcast::<Object>()?.listed(false));
        }
        let (mut general, mut scratch) = (0, None);
        if let bytes_per_thread @ 1.. = kernel.layout.scratch_bytes {
            general = turn.reserve_scratch(gpu, bytes_per_thread)?;
            scratch = Some(Scratch { offset: SCRATCH_OFFSET, bytes_per_thread });
            objects.extend(turn.scratch.as_ref().map(|scratch| scratch.listed(true)));
        }
        objects.extend([
            status.listed(true),
            kernel.object.listed(false),
            turn.state.listed(false),
        ]);
        let (state, instructions) = (turn.state.address(), kernel.object.address());

        let run_piece = |piece: Piece| {
            let block = launch.block_for(&piece);
            let dispatch = Dispatch {
                layout: &kernel.layout,
                payload: Payload::new(&kernel.layout, block.bytes(), launch.threads(&piece)),
                surfaces: kernel.surfaces(launch, &block, caching),
                bases: Bases { general, state, instructions, stateless: caching },
                scratch,
                local_bytes: launch.local_bytes,
                arbitration: launch.arbitration,
            };
            let ids = |axis: usize| piece.first[axis]..piece.first[axis] + piece.count[axis];
            let slices =
                Slices::new(array::from_fn(ids), dispatch.wave(gpu), executable.compiled.steps);
            self.run_slices(turn, &dispatch, slices, &mut objects)
        };
        launch.pieces().into_iter().take_while(|_| self.may_go_on()).try_for_each(run_piece)
    }

    fn run_slices(
        &self,
        turn: &mut Turn,
        dispatch: &Dispatch<'_>,
        mut slices: Slices,
        objects: &mut [abi::ExecObject],
    ) -> Result<(), DeviceError> {
        let gpu = &self.engine.gpu;
        while let Some(slice) = slices.next()
            && self.may_go_on()
        {
            let start = Instant::now();
            // SAFETY: the turn is ours, the launch holds every object, and the wait follows.
            let fence = unsafe { turn.submit(gpu, dispatch, &slice, objects) }?;
            self.wait(turn, &fence)?;
            slices.record(&slice, start.elapsed());
        }
        Ok(())
    }

    /// Writes a stop again, in case it came before this turn or the GPU's cache overwrote it.
    fn may_go_on(&self) -> bool {
        if self.stopped.load(SeqCst) {
            self.engine.status().stop();
        }
        self.engine.status().is_running()
    }

    fn wait(&self, turn: &mut Turn, fence: &Fence) -> Result<(), DeviceError> {
        let mut stop_seen: Option<Instant> = None;
        while !fence.wait(STOP_GRACE) {
            if self.stopped.load(SeqCst) {
                // A write of the GPU's to the same line may have undone the first stop.
                self.engine.status().stop();
                if stop_seen.get_or_insert_with(Instant::now).elapsed() >= STOP_GRACE {
                    turn.context = None;
                }
            }
        }
        let outcome = fence.outcome(&self.engine.gpu);
        if turn.context.is_none() {
            self.engine.status().stop();
            return Ok(());
        }
        outcome.inspect_err(|_| turn.context = None)
    }
}
