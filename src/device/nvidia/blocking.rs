//! Operations that could not go into a stream at once: a mirror had to be made or the stack raised,
//! every stream was full, or the launch is so vast that it runs a slice at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{hint, thread};

use super::function::{Function, Raising};
use super::issue::{function, slices};
use super::memory::Allocation;
use super::work::{NotEnqueued, Submitter};
use crate::device::{DeviceError, Ending, Enqueued, Op, Outcome, Piece, Report, Work, is_finished};
use crate::os::sync::Mutex;

/// How long the thread polls before it sleeps between polls.
const SPIN: Duration = Duration::from_micros(50);
const SLEEP: Duration = Duration::from_micros(100);

/// Work that blocks the first thread to drive it, until a stream has taken it and it has ended.
pub struct BlockingSubmit {
    submitter: Arc<Submitter>,
    op: Mutex<Option<Op>>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    stopped: bool,
    work: Option<Arc<dyn Work>>,
}

impl BlockingSubmit {
    pub fn start(submitter: &Arc<Submitter>, op: Op) -> Box<dyn Work> {
        let (submitter, op) = (submitter.clone(), Mutex::new(Some(op)));
        Box::new(Self { submitter, op, progress: Mutex::default() })
    }

    fn run(&self, op: &Op) -> Outcome {
        let Some(slices) = slices(op) else { return self.run_part(op, None) };
        let mut outcomes = slices.map(|slice| self.run_part(op, Some(slice)));
        outcomes.find(|outcome| !is_finished(outcome)).unwrap_or(Ok(Report::default()))
    }

    fn run_part(&self, op: &Op, slice: Option<Piece>) -> Outcome {
        let mut raising = None;
        let enqueued = until(|| {
            if self.progress.lock().stopped {
                return Some(None);
            }
            match self.submitter.gpu.with_room(|| self.try_enqueue(op, slice, &mut raising)) {
                Err(DeviceError::MemoryHeld { .. }) => None,
                attempt => attempt.transpose().map(Some),
            }
        });
        let Some(enqueued) = enqueued.transpose()? else {
            return Ok(Report { ending: Ending::Stopped, ..Report::default() });
        };
        let mut progress = self.progress.lock();
        if progress.stopped {
            enqueued.work.stop();
        }
        progress.work = Some(enqueued.work.clone());
        drop(progress);
        until(|| enqueued.work.drive())
    }

    /// Puts `op` in a stream, or gives `None` if it is to be tried again.
    fn try_enqueue(
        &self,
        op: &Op,
        slice: Option<Piece>,
        raising: &mut Option<Raising>,
    ) -> Result<Option<Enqueued>, DeviceError> {
        if let Some(answer) = raising {
            let Ok(raised) = answer.try_recv() else { return Ok(None) };
            *raising = None;
            raised?;
        }
        if let Op::Expose { span, .. } = op {
            span.memory_as::<Allocation>()?.make_mirror(&span.range)?;
        }
        match self.submitter.enqueue(op, slice, &[]) {
            Ok(enqueued) => return Ok(Some(enqueued)),
            Err(NotEnqueued::Failed(error)) => return Err(error),
            Err(NotEnqueued::NoStack) => *raising = function(op).map(Function::ask_for_stack),
            Err(NotEnqueued::Closed | NotEnqueued::NoStream) => {}
        }
        Ok(None)
    }
}

impl Work for BlockingSubmit {
    fn drive(&self) -> Option<Outcome> {
        let op = self.op.lock().take()?;
        let (start, outcome) = (Instant::now(), self.run(&op));
        if let (Op::Launch(launch), Ok(report), true) = (&op, &outcome, is_finished(&outcome)) {
            // Slices are not timed by the GPU, but they are long enough for the host's clock.
            let time = report.device_time.or_else(|| slices(&op).map(|_| start.elapsed()));
            launch.stopwatch.iter().zip(time).for_each(|(stopwatch, time)| stopwatch(time));
        }
        Some(outcome)
    }

    fn stop(&self) {
        let mut progress = self.progress.lock();
        progress.stopped = true;
        progress.work.iter().for_each(|work| work.stop());
    }
}

fn until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        match attempt() {
            Some(result) => return result,
            None if start.elapsed() < SPIN => hint::spin_loop(),
            None => thread::sleep(SLEEP),
        }
    }
}
