//! The simulated kernel driver: one open file's objects, contexts and queue.

mod context;
mod engine;
mod fence;
mod ioctl;
mod objects;
mod parameters;
mod submit;
mod user;

pub use engine::run_engine;
pub use fence::status as fence_status;
pub use ioctl::dispatch;

use super::{Arbitration, Config, Counts, Injection};
use context::Contexts;
use objects::Objects;
use rustix::io::Errno;
use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use submit::Submission;

/// Rejections past this many are dropped until some are taken.
const MAX_REJECTIONS: usize = 256;

/// What the ioctls and the engine's thread share.
pub struct Shared {
    pub config: Config,
    file: Mutex<File>,
    /// Signalled whenever the queue, or whether it may run, changes.
    pub changed: Condvar,
}

#[derive(Default)]
pub struct File {
    objects: Objects,
    contexts: Contexts,
    queue: VecDeque<Submission>,
    /// Submissions are numbered from 1, and finish in order.
    submitted: u64,
    finished: u64,
    any_failed: bool,
    closed: bool,
    pub paused: bool,
    pub counts: Counts,
    pub arbitration: Option<Arbitration>,
    pub rejections: Vec<String>,
    pub injections: VecDeque<Injection>,
    /// How many ioctls to let through before one fails, and how.
    pub failing_ioctl: Option<(usize, Errno)>,
}

impl Shared {
    pub fn new(config: Config) -> Self {
        Self { config, file: Mutex::default(), changed: Condvar::new() }
    }

    pub fn lock(&self) -> MutexGuard<'_, File> {
        self.file.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until the queue is empty, and says whether nothing has failed since the last call.
    pub fn finish(&self) -> bool {
        let file = self.changed.wait_while(self.lock(), |file| file.finished < file.submitted);
        !std::mem::take(&mut file.unwrap_or_else(PoisonError::into_inner).any_failed)
    }

    /// Cancels all work, and lets the engine's thread end.
    pub fn close(&self) {
        let mut file = self.lock();
        file.closed = true;
        file.contexts.cancel_all();
        self.changed.notify_all();
    }
}

impl File {
    pub fn open_objects(&self) -> usize {
        self.objects.count()
    }

    /// Counts an ioctl, and fails it if a test has asked for that.
    pub fn admit_ioctl(&mut self) -> Result<(), Errno> {
        if let Some((_, errno)) = self.failing_ioctl.take_if(|(skip, _)| *skip == 0) {
            return Err(errno);
        }
        self.failing_ioctl.iter_mut().for_each(|(skip, _)| *skip -= 1);
        Ok(())
    }

    fn note_rejection(&mut self, reason: String) {
        if self.rejections.len() < MAX_REJECTIONS {
            self.rejections.push(reason);
        }
    }
}

/// A failed ioctl. It has a reason if the caller broke a rule, and none if it only asked.
struct Refusal(Errno, Option<&'static str>);

type Answer<T = ()> = Result<T, Refusal>;

impl From<Errno> for Refusal {
    fn from(errno: Errno) -> Self {
        Self(errno, None)
    }
}

/// Refuses with `errno`, for `reason`, unless `condition` holds.
fn demand(condition: bool, errno: Errno, reason: &'static str) -> Answer {
    if condition { Ok(()) } else { Err(Refusal(errno, Some(reason))) }
}
