//! Launches, copies and fills in flight.
//!
//! An operation is enqueued as it starts, unless it reads bytes that the host has changed. Then the
//! first thread to drive it uploads them and enqueues it.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};

use super::api::Handle;
use super::context::cuda;
use super::function::Function;
use super::gpu::Lease;
use super::idle::Endless;
use super::memory::Allocation;
use super::tracker::{Tracker, Trackers};
use crate::binary::{Layout, block};
use crate::device::{
    DeviceError, Driver, Ending, Launch, Memory, Outcome, Pitched, Report, Span, Work,
};

/// The most groups along each axis of one CUDA launch.
const MOST_GROUPS: [u32; 3] = [i32::MAX as u32, u16::MAX as u32, u16::MAX as u32];

/// A loaded kernel.
pub struct Kernel {
    pub function: Function,
    pub constants: Option<Allocation>,
}

/// The operations that run on a stream.
#[expect(clippy::large_enum_variant, reason = "boxing would cost each launch an allocation")]
pub enum Job {
    Launch(Launch),
    Copy { from: Span, to: Span },
    Fill { to: Span, pattern: Vec<u8> },
    CopyRect { from: Pitched, to: Pitched },
    FillRect { to: Pitched, pattern: Vec<u8> },
}

impl Job {
    /// What must be on the device first. A kernel need not write all that it may.
    fn inputs(&self) -> SmallVec<[&Span; 8]> {
        match self {
            Self::Launch(launch) => launch.buffers.iter().map(|buffer| &buffer.span).collect(),
            Self::Copy { from, .. } => smallvec![from],
            Self::Fill { .. } => smallvec![],
            // The bytes between the rows are kept.
            Self::CopyRect { from, to } => smallvec![&from.span, &to.span],
            Self::FillRect { to, .. } => smallvec![&to.span],
        }
    }

    fn outputs(&self) -> SmallVec<[&Span; 8]> {
        match self {
            Self::Launch(launch) => {
                launch.buffers.iter().filter(|b| b.written).map(|b| &b.span).collect()
            }
            Self::Copy { to, .. } | Self::Fill { to, .. } => smallvec![to],
            Self::CopyRect { to, .. } | Self::FillRect { to, .. } => smallvec![&to.span],
        }
    }

    fn may_not_end(&self) -> bool {
        matches!(self, Self::Launch(launch) if launch.kernel.compiled.layout == Layout::Nvidia { polls: true })
    }

    fn can_fault(&self) -> bool {
        matches!(self, Self::Launch(launch) if !launch.kernel.compiled.sites.is_empty())
    }
}

pub struct InFlight {
    trackers: Arc<Trackers>,
    job: Job,
    /// `None` only while being dropped.
    tracker: Option<Tracker>,
    enqueued: OnceLock<Result<(), DeviceError>>,
    progress: Mutex<Progress>,
    /// The record is zero again, so the tracker can be recycled.
    reusable: AtomicBool,
}

#[derive(Default)]
struct Progress {
    stream: Option<Lease>,
    endless: Option<Endless>,
    stopped: bool,
    ended: bool,
}

impl InFlight {
    pub fn start(trackers: &Arc<Trackers>, mut job: Job) -> Result<Box<dyn Work>, DeviceError> {
        let tracker = trackers.take()?;
        if let Job::Launch(launch) = &mut job {
            let constants = launch.kernel.loaded_as::<Kernel>()?.constants.as_ref();
            launch.block.set_u64(block::CONSTANTS, constants.map_or(0, Allocation::address));
            launch.block.set_u64(block::STATUS, tracker.record());
        }
        let mut ready = true;
        for span in job.inputs() {
            ready &= !span.memory_as::<Allocation>()?.is_dirty(&span.range);
        }
        let work = Self {
            trackers: trackers.clone(),
            job,
            tracker: Some(tracker),
            enqueued: OnceLock::new(),
            progress: Mutex::default(),
            reusable: AtomicBool::new(false),
        };
        if ready {
            work.enqueued.get_or_init(|| work.enqueue());
        }
        Ok(Box::new(work))
    }

    fn tracker(&self) -> &Tracker {
        self.tracker.as_ref().expect("the tracker is held until the drop")
    }

    fn upload_inputs(&self) -> Result<(), DeviceError> {
        let upload = |span: &Span| span.memory_as::<Allocation>()?.upload(&span.range);
        self.job.inputs().into_iter().try_for_each(upload)
    }

    fn enqueue(&self) -> Result<(), DeviceError> {
        for span in self.job.outputs() {
            span.memory_as::<Allocation>()?.invalidate(&span.range);
        }
        let gpu = &self.trackers.gpu;
        let _entered = gpu.context.enter();
        let endless = self.job.may_not_end().then(Endless::begin);
        self.progress.lock().endless = endless;
        let stream = self.progress.lock().stream.insert(gpu.lease()).handle();
        let enqueued = self.issue(stream).and_then(|()| self.trackers.mark(self.tracker(), stream));
        if enqueued.is_err() {
            // The part that was accepted must end before its memory is let go.
            let _ = gpu.drain(stream);
        }
        enqueued
    }

    fn issue(&self, stream: Handle) -> Result<(), DeviceError> {
        let gpu = &self.trackers.gpu;
        // SAFETY: the context is current, and the job holds its memory and kernel until the event
        // after it. The block has the size that the kernel's signature fixes.
        unsafe {
            match &self.job {
                Job::Launch(launch) => {
                    let function = &launch.kernel.loaded_as::<Kernel>()?.function;
                    for piece in launch.pieces().into_iter().flat_map(|p| p.split(MOST_GROUPS)) {
                        let (block, threads) = (launch.block_for(&piece), launch.threads(&piece));
                        let shared = launch.local_bytes;
                        function.launch(stream, piece.count, threads, shared, block.bytes())?;
                    }
                }
                Job::Copy { from, to } => {
                    cuda!(gpu.context, copy(to.address(), from.address(), to.range.len(), stream))?;
                }
                Job::Fill { to, pattern } => {
                    gpu.fill(stream, to.address(), to.range.len(), pattern)?
                }
                Job::CopyRect { from, to } => {
                    let [from, to] = [from, to].map(|side| (side.span.address(), side.rect));
                    gpu.copy_rect(stream, from, to)?;
                }
                Job::FillRect { to, pattern } => {
                    gpu.fill_rect(stream, (to.span.address(), to.rect), pattern)?;
                }
            }
        }
        if self.job.can_fault() { self.trackers.report(self.tracker(), stream) } else { Ok(()) }
    }

    fn conclude(&self, waited: Result<(), DeviceError>, stopped: bool) -> Outcome {
        let ending = match waited {
            Ok(()) if self.job.can_fault() => self.tracker().ending(),
            _ if stopped => Ending::Stopped,
            _ => Ending::Finished,
        };
        if stopped || waited.is_err() || ending != Ending::Finished {
            let reset = self.trackers.reset(self.tracker());
            self.reusable.store(reset.is_ok(), Relaxed);
        } else {
            self.reusable.store(true, Relaxed);
        }
        waited.map(|()| Report { ending, ..Report::default() })
    }
}

impl Work for InFlight {
    fn drive(&self, driver: Driver) -> Option<Outcome> {
        let enqueued =
            self.enqueued.get_or_init(|| self.upload_inputs().and_then(|()| self.enqueue()));
        if self.progress.lock().ended {
            return None;
        }
        let waited = enqueued.clone().and_then(|()| self.trackers.wait(self.tracker(), driver));
        let ended = Progress { ended: true, ..Progress::default() };
        let before = std::mem::replace(&mut *self.progress.lock(), ended);
        (!before.ended).then(|| self.conclude(waited, before.stopped))
    }

    fn stop(&self) {
        let mut progress = self.progress.lock();
        if matches!(self.job, Job::Launch(_)) && !progress.ended && !progress.stopped {
            progress.stopped = true;
            // This fails only with the context, and then the launch fails as well.
            let _ = self.trackers.stop(self.tracker());
        }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        if let Some(tracker) = self.tracker.take().filter(|_| *self.reusable.get_mut()) {
            self.trackers.give_back(tracker);
        }
    }
}
