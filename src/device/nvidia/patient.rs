//! Operations that could not go into a lane at once: a mirror had to be made, every lane was full,
//! or the launch is so vast that it runs a slice at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{hint, thread};

use parking_lot::Mutex;

use super::issue::slices;
use super::work::Submitter;
use crate::device::{Driver, Ending, Op, Outcome, Piece, Report, Work, is_finished};

/// How long the thread polls before it takes naps.
const SPIN: Duration = Duration::from_micros(50);
const NAP: Duration = Duration::from_micros(100);

/// Work that blocks the first thread to drive it, until a lane has taken it and it has ended.
pub struct Patient {
    submitter: Arc<Submitter>,
    op: Mutex<Option<Op>>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    stopped: bool,
    work: Option<Arc<dyn Work>>,
}

impl Patient {
    pub fn start(submitter: &Arc<Submitter>, op: Op) -> Box<dyn Work> {
        let (submitter, op) = (submitter.clone(), Mutex::new(Some(op)));
        Box::new(Self { submitter, op, progress: Mutex::default() })
    }

    fn run(&self, op: &Op, driver: Driver) -> Outcome {
        if let Op::Expose { span, .. } = op {
            span.host()?;
        }
        let Some(slices) = slices(op) else { return self.run_part(op, None, driver) };
        let mut outcomes = slices.map(|slice| self.run_part(op, Some(slice), driver));
        outcomes.find(|outcome| !is_finished(outcome)).unwrap_or(Ok(Report::default()))
    }

    fn run_part(&self, op: &Op, slice: Option<Piece>, driver: Driver) -> Outcome {
        let placed = until(|| {
            if self.progress.lock().stopped {
                return Some(None);
            }
            self.submitter.enqueue(op, slice, &[]).transpose().map(Some)
        });
        let Some(placed) = placed.transpose()? else {
            return Ok(Report { ending: Ending::Stopped, ..Report::default() });
        };
        let mut progress = self.progress.lock();
        if progress.stopped {
            placed.work.stop();
        }
        progress.work = Some(placed.work.clone());
        drop(progress);
        until(|| placed.work.drive(driver))
    }
}

impl Work for Patient {
    fn drive(&self, driver: Driver) -> Option<Outcome> {
        let op = self.op.lock().take()?;
        Some(self.run(&op, driver))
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
            None => thread::sleep(NAP),
        }
    }
}
