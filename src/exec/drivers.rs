//! The background threads that drive submitted commands.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{io, thread};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::Command;
use super::wait::linger;
use crate::device::Driver;

/// Large kernels keep many spilled vectors on the stack.
const STACK_BYTES: usize = 16 << 20;
/// An idle thread looks only about once a microsecond. A waiter then usually gets to a short command
/// first, and runs it without a hand-over between cores.
const IDLE_PAUSES: u32 = 64;
/// One thread keeps up with commands this short, and a second would only contend with it.
const TRIVIAL: Duration = Duration::from_micros(3);
/// How long such a second thread stands aside.
const NAP: Duration = Duration::from_micros(200);

/// Threads that are started as they are needed, and sleep when there is nothing to do.
pub struct Drivers {
    limit: usize,
    /// The places in all offers. It changes under the lock, and idle threads watch it without.
    places: AtomicUsize,
    /// Threads that will look at the offers again without being woken.
    looking: AtomicUsize,
    board: Mutex<Board>,
    wake: Condvar,
    end_naps: Condvar,
}

#[derive(Default)]
struct Board {
    /// Each command, oldest first, and how many more threads it can use.
    offers: VecDeque<(Arc<Command>, usize)>,
    threads: usize,
    sleeping: usize,
    napping: usize,
    /// The thread that took the latest place.
    latest: Option<thread::ThreadId>,
    dismissed: bool,
}

impl Drivers {
    /// Starts one thread, so that work can always go on; up to `limit` may follow.
    pub fn start(limit: usize) -> io::Result<Arc<Self>> {
        let (places, looking, board, wake, end_naps) = Default::default();
        let drivers = Arc::new(Self { limit, places, looking, board, wake, end_naps });
        drivers.spawn(&mut drivers.board.lock())?;
        Ok(drivers)
    }

    /// Asks up to `width` threads to drive `command`.
    pub fn offer(self: &Arc<Self>, command: Arc<Command>, width: usize) {
        let width = width.clamp(1, self.limit);
        let mut board = self.board.lock();
        board.offers.push_back((command, width));
        let places = self.places.fetch_add(width, Relaxed) + width;
        if width > 1 {
            self.end_naps.notify_all();
        }
        for _ in self.looking.load(Relaxed)..places {
            if board.sleeping > 0 {
                board.sleeping -= 1;
                self.looking.fetch_add(1, Relaxed);
                self.wake.notify_one();
            } else if board.threads == self.limit || self.spawn(&mut board).is_err() {
                break;
            }
        }
    }

    /// Gives one of `command`'s places to a waiter, if it is the latest offer.
    pub fn withdraw(&self, command: &Arc<Command>) {
        let mut board = self.board.lock();
        if let Some((latest, places)) = board.offers.back_mut()
            && Arc::ptr_eq(latest, command)
        {
            self.places.fetch_sub(1, Relaxed);
            *places -= 1;
            board.offers.pop_back_if(|(_, places)| *places == 0);
        }
    }

    /// Lets the threads end. No command is unfinished.
    pub fn dismiss(&self) {
        self.board.lock().dismissed = true;
        self.wake.notify_all();
    }

    fn spawn(self: &Arc<Self>, board: &mut Board) -> io::Result<()> {
        let drivers = self.clone();
        let builder = thread::Builder::new().name("cruller".into()).stack_size(STACK_BYTES);
        builder.spawn(move || drivers.serve())?;
        board.threads += 1;
        self.looking.fetch_add(1, Relaxed);
        Ok(())
    }

    fn serve(&self) {
        let me = thread::current().id();
        while let Some(command) = self.next(me) {
            let start = Instant::now();
            let outcome = command.drive(Driver::Background);
            let trivial = outcome.is_some() && start.elapsed() < TRIVIAL;
            // Counted before concluding, so that the next command of a chain wakes nobody.
            self.looking.fetch_add(1, Relaxed);
            if let Some(outcome) = outcome {
                command.conclude(outcome);
            }
            drop(command);
            if trivial {
                self.stand_aside(me);
            }
        }
    }

    /// Naps if another thread has taken a place since this one did, and is still up. A napping
    /// thread counts as looking, since it comes back by itself.
    fn stand_aside(&self, me: thread::ThreadId) {
        let mut board = self.board.lock();
        if board.latest != Some(me) && board.threads - board.sleeping - board.napping > 1 {
            board.napping += 1;
            self.end_naps.wait_for(&mut board, NAP);
            board.napping -= 1;
        }
    }

    /// Takes a place in the oldest offer, waiting for one if need be.
    fn next(&self, me: thread::ThreadId) -> Option<Arc<Command>> {
        loop {
            let seen = linger(IDLE_PAUSES, || self.places.load(Relaxed) > 0);
            let mut board = self.board.lock();
            if let Some(command) = self.take(&mut board) {
                board.latest = Some(me);
                return Some(command);
            } else if board.dismissed {
                return None;
            } else if !seen {
                self.sleep(&mut board);
            }
        }
    }

    fn take(&self, board: &mut Board) -> Option<Arc<Command>> {
        let (command, places) = board.offers.front_mut()?;
        let command = command.clone();
        *places -= 1;
        board.offers.pop_front_if(|(_, places)| *places == 0);
        self.places.fetch_sub(1, Relaxed);
        self.looking.fetch_sub(1, Relaxed);
        Some(command)
    }

    /// Whoever wakes the thread counts it as looking again. This `Condvar` never wakes by itself.
    fn sleep(&self, board: &mut MutexGuard<'_, Board>) {
        self.looking.fetch_sub(1, Relaxed);
        board.sleeping += 1;
        self.wake.wait(board);
    }
}
