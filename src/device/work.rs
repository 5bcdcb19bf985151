//! An operation that a device has started.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use super::{DeviceError, Ending};

/// An operation in flight. It is always driven to its end before it is dropped.
pub trait Work: Send + Sync {
    /// Brings the work to its end, by running it or by waiting for the device.
    ///
    /// A worker thread calls this, and so do threads that wait for the event: any number of
    /// calls, at once or after the end. At least one returns the outcome, when the device no longer
    /// touches the operation's memory and its writes are visible; only the first outcome counts. A
    /// call may return `None` whenever another has returned the outcome, or is under way and will.
    fn drive(&self) -> Option<Outcome>;

    /// Asks a launch to end early, without waiting. It may come from any thread, at any time from
    /// before the first `drive` to after the end, when it must not disturb another launch.
    fn stop(&self) {}

    /// How many threads can usefully drive this at once.
    fn width(&self) -> usize {
        1
    }
}

/// What became of an operation.
pub type Outcome = Result<Report, DeviceError>;

/// What a device says of an operation that it carried out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// How it ended.
    pub ending: Ending,
    /// How long it ran by the device's own clock, if that was read.
    pub device_time: Option<Duration>,
    /// What a simulator executed.
    pub counts: Option<Counts>,
    /// In a sequence, the operation that `ending` is about.
    pub step: usize,
}

impl Report {
    /// The report of a launch whose earlier steps gave `earlier`. A measure that any step lacks is
    /// unknown for the whole.
    pub fn after(self, earlier: Self) -> Self {
        let device_time = self.device_time.zip(earlier.device_time).map(|(a, b)| a + b);
        let counts = self.counts.zip(earlier.counts).map(|(a, b)| Counts {
            instructions: a.instructions + b.instructions,
            sends: a.sends + b.sends,
        });
        Self { device_time, counts, ..self }
    }
}

/// Whether an operation ran to its end.
pub fn is_finished(outcome: &Outcome) -> bool {
    outcome.as_ref().is_ok_and(|report| report.ending == Ending::Finished)
}

/// What a simulator executed for one launch, summed over its hardware threads.
///
/// ```
/// # #[cfg(all(feature = "compiler", feature = "sim"))] {
/// let ctx = cruller::Context::open("sim-gen12")?;
/// let program = ctx.build("kernel void one(global int *x) { x[0] = 1; }").wait()?;
/// let one = program.kernel::<(cruller::InOut<i32>,)>("one")?;
/// let launched = ctx.queue().launch(&one, 1, (&mut ctx.svm(1)?,))?;
/// launched.wait()?;
/// assert!(launched.counts().is_some_and(|counts| counts.instructions > counts.sends));
/// # }
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Instructions, sends included.
    pub instructions: u64,
    /// Messages to memory and other shared units.
    pub sends: u64,
}

/// Work that consists of calling `run`, on the first thread to drive it.
pub fn task(run: impl FnOnce() -> Result<(), DeviceError> + Send + 'static) -> Box<dyn Work> {
    Box::new(Task(Mutex::new(Some(run))))
}

struct Task<F>(Mutex<Option<F>>);

impl<F: FnOnce() -> Result<(), DeviceError> + Send> Work for Task<F> {
    fn drive(&self) -> Option<Outcome> {
        let run = self.0.lock().unwrap_or_else(PoisonError::into_inner).take()?;
        Some(run().map(|()| Report::default()))
    }
}
