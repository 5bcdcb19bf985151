//! Putting operations in lanes, and following them to their end.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::gpu::{Gpu, Stream};
use super::idle::{self, Endless};
use super::issue::{can_fault, issue, may_not_end, prepare, roles};
use super::lanes::{Lanes, Needs};
use super::marks::{Mark, Timer};
use super::memory::Allocation;
use super::records::{Record, Records};
use crate::device::{
    DeviceError, Driver, Op, Outcome, Outlook, Piece, Place, Placed, Report, Span, Work,
};

/// Long enough for another thread to issue an operation, unless the driver is holding it up.
const PATIENCE: Duration = Duration::from_micros(20);

/// An operation in a lane, `None` if no lane will take it at present, or why none ever will.
pub type Attempt = Result<Option<Placed>, DeviceError>;

/// The way into one GPU's lanes.
pub struct Submitter {
    pub gpu: Arc<Gpu>,
    pub records: Arc<Records>,
    /// Held while an operation is issued, so that its calls stay together.
    lanes: Arc<Mutex<Lanes>>,
}

/// What goes with an operation into its lane.
#[derive(Default)]
pub struct Manifest {
    pub needs: Needs,
    /// Set if it can fault or may not end.
    pub record: Option<Arc<Record>>,
    pub timer: Option<Timer>,
    /// It hands bytes to the host, which nothing on the device can be ordered with.
    pub exposes: bool,
}

impl Submitter {
    pub fn new(gpu: Arc<Gpu>) -> Result<Arc<Self>, DeviceError> {
        let (lanes, records) =
            (Arc::new(Mutex::new(Lanes::new(&gpu.context)?)), Records::new(&gpu)?);
        Ok(Arc::new(Self { gpu, records, lanes }))
    }

    /// Puts `op`, or one slice of it, in a lane after `earlier`. The caller keeps it until the work
    /// gives its outcome.
    pub fn enqueue(&self, op: &Op, slice: Option<Piece>, earlier: &[Place]) -> Attempt {
        if let Op::Expose { span, write } = op {
            return self.expose(span, *write, earlier);
        }
        let (endless, faults) = (may_not_end(op), can_fault(op));
        let is_timed =
            slice.is_none() && matches!(op, Op::Launch(launch) if launch.stopwatch.is_some());
        let manifest = Manifest {
            needs: Needs { endless, only_kernels: matches!(op, Op::Launch(_)) },
            record: (endless || faults).then(|| self.records.take()).transpose()?,
            timer: is_timed.then(|| Timer::new(&self.gpu.context)).transpose()?,
            exposes: false,
        };
        self.submit(manifest, earlier, |stream, Manifest { record, timer, .. }, _| {
            prepare(stream, roles(op).iter().copied())?;
            // SAFETY: `submit` has entered the context and ordered the stream after `earlier`. The
            // work keeps the record, and the caller keeps `op`.
            let body = |stream| unsafe { issue(&self.gpu, stream, op, slice, record.as_deref()) };
            match timer {
                // Without a lane no graph is made, which would count towards the time.
                Some(timer) => {
                    timer.around(stream.handle, || body(Stream { lane: None, ..stream }))
                }
                None => body(stream),
            }?;
            record.iter().filter(|_| faults).try_for_each(|record| record.report(stream, 0))
        })
    }

    fn expose(&self, span: &Span, write: bool, earlier: &[Place]) -> Attempt {
        let memory = span.memory_as::<Allocation>()?;
        let manifest = Manifest { exposes: true, ..Manifest::default() };
        self.submit(manifest, earlier, |stream, _, mark| {
            memory
                .download(&span.range, stream.handle, mark)
                .map(|()| memory.lend(&span.range, write))
        })
    }

    /// Has `issue` fill a lane's stream, with the context current. It is given the mark that will
    /// follow.
    pub fn submit(
        &self,
        manifest: Manifest,
        earlier: &[Place],
        issue: impl FnOnce(Stream, &Manifest, &Arc<Mark>) -> Result<(), DeviceError>,
    ) -> Attempt {
        let needs = manifest.needs;
        // An unbroken chain of such kernels would keep a waiting call out for ever.
        if needs.endless && !earlier.is_empty() && idle::is_awaited() {
            return Ok(None);
        }
        let (_entered, mark) = (self.gpu.context.enter(), self.gpu.marks.take()?);
        let endless = needs.endless.then(Endless::begin);
        let mut lanes = self.lanes.lock();
        let Some(lane) = lanes.choose(needs, earlier) else { return Ok(None) };
        // After an error, the part that was accepted must still end before its memory is let go.
        let issued = lanes.join(lane, earlier).and_then(|stream| issue(stream, &manifest, &mark));
        let number = lanes.close(lane, mark.clone(), needs);
        drop(lanes);
        let outlook = match manifest {
            Manifest { exposes: true, .. } => Outlook::Closed,
            _ if issued.is_err() => Outlook::Closed,
            Manifest { record: Some(_), .. } => Outlook::Doubtful,
            _ => Outlook::Sure,
        };
        let cargo = Mutex::new(Some(Cargo { manifest, issued, _endless: endless }));
        let place = Place { lane, number, outlook };
        let work = Arc::new(InFlight { lanes: self.lanes.clone(), place, mark, cargo });
        Ok(Some(Placed { work, place }))
    }
}

struct InFlight {
    lanes: Arc<Mutex<Lanes>>,
    place: Place,
    mark: Arc<Mark>,
    /// Taken by the call that gives the outcome.
    cargo: Mutex<Option<Cargo>>,
}

struct Cargo {
    manifest: Manifest,
    issued: Result<(), DeviceError>,
    _endless: Option<Endless>,
}

impl Work for InFlight {
    fn drive(&self, _: Driver) -> Option<Outcome> {
        if !self.mark.is_known_passed()
            && let Some(lanes) = self.lanes.try_lock_for(PATIENCE)
        {
            lanes.probe(self.place.lane, self.place.number);
        }
        let passed = self.mark.poll()?.clone();
        let cargo = self.cargo.lock().take()?;
        let Manifest { record, timer, .. } = &cargo.manifest;
        let report = record.as_ref().map_or_else(Report::default, |record| record.collect());
        let device_time = timer.as_ref().and_then(Timer::elapsed);
        Some(cargo.issued.and(passed).map(|()| Report { device_time, ..report }))
    }

    fn stop(&self) {
        if let Some(Cargo { manifest: Manifest { needs, record: Some(record), .. }, .. }) =
            &*self.cargo.lock()
            && needs.endless
        {
            // This fails only with the context, and then the launch fails as well.
            let _ = record.stop();
        }
    }
}
