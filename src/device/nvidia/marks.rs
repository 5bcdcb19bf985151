//! CUDA events, which say how far a stream has got and how long a kernel took.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use super::api::{self, Handle, Status};
use super::context::{Context, Owned, cuda};
use crate::device::DeviceError;

/// The events that are not in use.
pub struct Marks {
    context: Arc<Context>,
    idle: Mutex<Vec<Owned>>,
}

impl Marks {
    pub fn new(context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self { context: context.clone(), idle: Mutex::default() })
    }

    /// A mark that has yet to be [set](Mark::set).
    pub fn take(self: &Arc<Self>) -> Result<Arc<Mark>, DeviceError> {
        let idle = self.idle.lock().pop();
        let event =
            idle.map_or_else(|| Owned::event(&self.context, api::EVENT_DISABLE_TIMING), Ok)?;
        let (is_set, passed) = Default::default();
        Ok(Arc::new(Mark { marks: self.clone(), event: Some(event), is_set, passed }))
    }
}

/// A point in a stream.
pub struct Mark {
    marks: Arc<Marks>,
    /// `None` only while being dropped.
    event: Option<Owned>,
    /// Until then the event tells of its last use.
    is_set: AtomicBool,
    passed: OnceLock<Result<(), DeviceError>>,
}

impl Mark {
    fn handle(&self) -> Handle {
        self.event.as_ref().expect("the event is held until the drop").handle
    }

    /// Puts the mark after what `stream` holds. The context must be current.
    ///
    /// If that fails, this waits for the stream, so the mark has passed and tells of the error.
    pub fn set(&self, stream: Handle) {
        let context = &self.marks.context;
        // SAFETY: the calls take no pointers.
        unsafe {
            if let Err(error) = cuda!(context, event_record(self.handle(), stream)) {
                let _ = (context.api.stream_wait)(stream);
                let _ = self.passed.set(Err(error));
            }
        }
        self.is_set.store(true, Release);
    }

    /// Makes what comes next in `stream` wait for the mark. The context must be current.
    pub fn hold_back(&self, stream: Handle) -> Result<(), DeviceError> {
        match self.passed.get() {
            Some(passed) => passed.clone(),
            // SAFETY: the call takes no pointers. Recording the event again will not affect it.
            None => unsafe { cuda!(self.marks.context, stream_follow(stream, self.handle(), 0)) },
        }
    }

    /// Asks the GPU whether it has passed the mark, or has failed.
    pub fn poll(&self) -> Option<&Result<(), DeviceError>> {
        self.passed.get().or_else(|| {
            self.is_set.load(Acquire).then_some(())?;
            let context = &self.marks.context;
            let _entered = context.enter();
            // SAFETY: the call takes no pointers.
            let status = unsafe { (context.api.event_query)(self.handle()) };
            let verdict = || context.check("event_query", status);
            (status != Status::NOT_READY).then(|| self.passed.get_or_init(verdict))
        })
    }

    /// Notes that the GPU has passed a later mark in the same stream.
    pub fn infer_passed(&self) {
        let _ = self.passed.set(Ok(()));
    }

    /// Whether an earlier [`poll`](Self::poll) found it passed.
    pub fn is_known_passed(&self) -> bool {
        self.passed.get().is_some()
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        self.marks.idle.lock().extend(self.event.take());
    }
}

/// Two events that read the GPU's clock.
pub struct Timer {
    context: Arc<Context>,
    start: Owned,
    end: Owned,
}

impl Timer {
    pub fn new(context: &Arc<Context>) -> Result<Self, DeviceError> {
        let event = || Owned::event(context, api::EVENT_DEFAULT);
        Ok(Self { context: context.clone(), start: event()?, end: event()? })
    }

    /// Times what `issue` puts in `stream`. The context must be current.
    pub fn around(
        &self,
        stream: Handle,
        issue: impl FnOnce() -> Result<(), DeviceError>,
    ) -> Result<(), DeviceError> {
        // SAFETY: the call takes no pointers.
        let read =
            |event: &Owned| unsafe { cuda!(self.context, event_record(event.handle, stream)) };
        read(&self.start).and_then(|()| issue()).and_then(|()| read(&self.end))
    }

    /// The time between the two, once the GPU has passed both.
    pub fn elapsed(&self) -> Option<Duration> {
        let (_entered, mut millis) = (self.context.enter(), 0.0);
        let (start, end) = (self.start.handle, self.end.handle);
        // SAFETY: the call writes one number.
        unsafe { cuda!(self.context, event_interval(&mut millis, start, end)) }.ok()?;
        Duration::try_from_secs_f64(f64::from(millis) / 1e3).ok()
    }
}
