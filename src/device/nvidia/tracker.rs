//! What follows an operation through the GPU: an event and a status record, both recycled.
//!
//! Every thread of an unbounded loop polls the status record, so it lives in device memory. A
//! one-thread kernel reports it to pinned memory, which keeps the copy engines off a launch's
//! path. A record is zeroed again only after a launch that changed it.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::api::{Handle, Status};
use super::context::{Owned, cuda};
use super::function::Function;
use super::gpu::Gpu;
use super::pool::Chunk;
use crate::binary::block::status;
use crate::device::{DeviceError, Driver, Ending, StatusRecord};

/// Waking from sleep takes tens of microseconds, so a blocked waiter polls for this long first.
const LONGEST_POLL: Duration = Duration::from_millis(100);
/// Records are a cache line apart, so that polling one never contends with another.
const RECORD_STRIDE: usize = 128;
const RECORDS_PER_SLAB: usize = 32;

/// The trackers of one GPU.
pub struct Trackers {
    pub gpu: Arc<Gpu>,
    report: Function,
    /// Writes to status records, in order, and past whatever else is running.
    control: Owned,
    idle: Mutex<Vec<Tracker>>,
}

pub struct Tracker {
    event: Owned,
    slab: Arc<Slab>,
    offset: usize,
}

struct Slab {
    records: Chunk,
    reports: Chunk,
}

impl Tracker {
    /// The device address of the status record.
    pub fn record(&self) -> u64 {
        self.slab.records.address + self.offset as u64
    }

    /// How the launch ended, once [`Trackers::report`] and the event after it have run.
    pub fn ending(&self) -> Ending {
        // SAFETY: the slot is aligned pinned memory that the GPU has written, and is all atomics.
        unsafe { &*self.slab.reports.host().add(self.offset).cast::<StatusRecord>() }.ending()
    }
}

impl Trackers {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Arc<Self>, DeviceError> {
        let trackers = Self {
            gpu: gpu.clone(),
            report: Function::load(&gpu.context, include_bytes!("report.ptx"), "report")?,
            control: Owned::stream(&gpu.context)?,
            idle: Mutex::default(),
        };
        trackers.grow()?;
        Ok(Arc::new(trackers))
    }

    /// A tracker whose record says that the launch is running.
    pub fn take(&self) -> Result<Tracker, DeviceError> {
        loop {
            if let Some(tracker) = self.idle.lock().pop() {
                return Ok(tracker);
            }
            self.grow()?;
        }
    }

    /// Takes back a tracker whose operation has ended and whose record is zero.
    pub fn give_back(&self, tracker: Tracker) {
        self.idle.lock().push(tracker);
    }

    fn grow(&self) -> Result<(), DeviceError> {
        const BYTES: usize = RECORDS_PER_SLAB * RECORD_STRIDE;
        let Gpu { device_memory, pinned_memory, context, .. } = &*self.gpu;
        let slab =
            Slab { records: device_memory.take(BYTES)?, reports: pinned_memory.take(BYTES)? };
        self.write(slab.records.address, &[0; BYTES])?;
        self.finish_writes()?;
        let slab = Arc::new(slab);
        for offset in (0..BYTES).step_by(RECORD_STRIDE) {
            self.give_back(Tracker { event: Owned::event(context)?, slab: slab.clone(), offset });
        }
        Ok(())
    }

    /// A copy rather than a memset, which could need a multiprocessor that a kernel is holding.
    fn write(&self, to: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        let (context, stream) = (&self.gpu.context, self.control.handle);
        let _entered = context.enter();
        // SAFETY: `to` lies in a slab, and the driver stages `bytes` before it returns.
        unsafe { cuda!(context, upload(to, bytes.as_ptr().cast(), bytes.len(), stream)) }
    }

    fn finish_writes(&self) -> Result<(), DeviceError> {
        let _entered = self.gpu.context.enter();
        self.gpu.drain(self.control.handle)
    }

    /// Asks the tracker's launch to stop. [`Self::reset`] must follow, after its end.
    pub fn stop(&self, tracker: &Tracker) -> Result<(), DeviceError> {
        self.write(tracker.record() + u64::from(status::STATE), &status::STOPPED.to_le_bytes())
    }

    /// Zeroes the record, after any stop request that is still on its way.
    pub fn reset(&self, tracker: &Tracker) -> Result<(), DeviceError> {
        self.write(tracker.record(), &[0; status::BYTES as usize]).and(self.finish_writes())
    }

    /// Enqueues the report of the record. The context must be current.
    pub fn report(&self, tracker: &Tracker, stream: Handle) -> Result<(), DeviceError> {
        let addresses = [tracker.record(), tracker.slab.reports.address + tracker.offset as u64];
        // SAFETY: this is the kernel's parameter, and the tracker is held until its event.
        unsafe { self.report.launch(stream, [1; 3], [1; 3], 0, bytemuck::bytes_of(&addresses)) }
    }

    /// Puts the tracker's event after what `stream` holds. The context must be current.
    pub fn mark(&self, tracker: &Tracker, stream: Handle) -> Result<(), DeviceError> {
        // SAFETY: the call takes no pointers.
        unsafe { cuda!(self.gpu.context, event_record(tracker.event.handle, stream)) }
    }

    /// Writes a status record and has a kernel report it.
    pub fn self_test(&self) -> Result<(), DeviceError> {
        let tracker = self.take()?;
        self.stop(&tracker).and(self.finish_writes())?;
        self.gpu.run_now(|stream| self.report(&tracker, stream))?;
        if tracker.ending() != Ending::Stopped {
            return Err(DeviceError::Failed("the self-test's kernel gave a wrong answer".into()));
        }
        self.reset(&tracker).map(|()| self.give_back(tracker))
    }

    /// Waits for the tracker's event.
    pub fn wait(&self, tracker: &Tracker, driver: Driver) -> Result<(), DeviceError> {
        let (context, event) = (&self.gpu.context, tracker.event.handle);
        let (_entered, start) = (context.enter(), Instant::now());
        while driver == Driver::Waiter && start.elapsed() < LONGEST_POLL {
            // SAFETY: the call takes no pointers.
            match unsafe { (context.api.event_query)(event) } {
                Status::NOT_READY => std::hint::spin_loop(),
                status => return context.check("event_query", status),
            }
        }
        // SAFETY: the call takes no pointers.
        unsafe { cuda!(context, event_wait(event)) }
    }
}
