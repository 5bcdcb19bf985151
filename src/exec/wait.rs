//! Waiting for a command, with a thread or with a waker.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Acquire;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};
use std::{hint, mem, thread};

use super::{Command, Failure};
use crate::device::Driver;

/// How long a thread keeps its core to itself while it looks for something to happen.
const SPIN: Duration = Duration::from_micros(10);
/// How long it looks in all before it sleeps: about what sleeping and being woken would cost.
const LINGER: Duration = Duration::from_micros(100);

/// Waits briefly, without sleeping, for `condition`. Between looks it pauses `pauses` times.
pub fn linger(pauses: u32, condition: impl Fn() -> bool) -> bool {
    let mut start = None;
    while !condition() {
        match start.get_or_insert_with(Instant::now).elapsed() {
            waited if waited < SPIN => (0..pauses).for_each(|_| hint::spin_loop()),
            waited if waited < LINGER => thread::yield_now(),
            _ => return false,
        }
    }
    true
}

impl Command {
    /// Blocks until the command has ended, and helps to run it.
    ///
    /// It helps with no other command, since that one might outlast this one's deadline.
    pub fn wait(self: &Arc<Self>) -> Result<(), Failure> {
        self.block_until(&self.submitted);
        if let Some(outcome) = self.drive(Driver::Waiter) {
            self.conclude(outcome);
        }
        self.block_until(&self.ended);
        self.state.lock().result.clone().expect("an ended command has a result")
    }

    /// Blocks until `flag` is set or the command has ended.
    fn block_until(&self, flag: &AtomicBool) {
        let reached = || flag.load(Acquire) || self.ended.load(Acquire);
        if !linger(1, reached) {
            self.changed.wait_while(&mut self.state.lock(), |_| !reached());
        }
    }

    /// Gives the result, or arranges for `waker` to be woken. `key` names the caller's waker from
    /// one call to the next.
    pub fn poll(&self, key: &mut Option<usize>, waker: &Waker) -> Poll<Result<(), Failure>> {
        // Declared first, so that whichever waker it ends up holding is dropped outside the lock.
        let mut waker = waker.clone();
        let mut state = self.state.lock();
        if let Some(result) = &state.result {
            *key = None;
            return Poll::Ready(result.clone());
        }
        match *key {
            Some(key) => mem::swap(&mut state.wakers[key], &mut waker),
            None => *key = Some(state.wakers.insert(waker)),
        }
        Poll::Pending
    }

    /// Drops the waker that [`Command::poll`] stored under `key`, if it is still there.
    pub fn forget_waker(&self, key: usize) {
        let waker = self.state.lock().wakers.try_remove(key);
        drop(waker);
    }
}
