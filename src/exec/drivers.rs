//! The background threads that drive submitted commands.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Command;
use super::advance::Agenda;
use super::sync::{self, AtomicUsize, Condvar, LINGER, Mutex, MutexGuard, linger};
use crate::device::Driver;

/// An idle thread looks only about once a microsecond. A waiter then usually gets to a short command
/// first, and runs it without a hand-over between cores.
const IDLE_PAUSES: u32 = 32;
/// How many sleepers one thread wakes. Each of those wakes more, so no thread is held up for long.
const FAN_OUT: usize = 3;

/// Threads that are started as they are needed, and sleep when there is nothing to do.
pub struct Drivers {
    limit: usize,
    /// The places in all offers. It changes under the lock, and idle threads watch it without.
    places: AtomicUsize,
    /// Threads that will look at the offers again without being woken.
    looking: AtomicUsize,
    board: Mutex<Board>,
    wake: Condvar,
}

#[derive(Default)]
struct Board {
    /// Each command, oldest first, and how many more threads it can use.
    offers: VecDeque<(Arc<Command>, usize)>,
    threads: usize,
    sleeping: usize,
    dismissed: bool,
}

impl Drivers {
    /// Starts one thread, so that work can always go on; up to `limit` may follow.
    pub fn start(limit: usize) -> io::Result<Arc<Self>> {
        let drivers = Arc::new(Self {
            limit,
            places: AtomicUsize::new(0),
            looking: AtomicUsize::new(1),
            board: Mutex::new(Board { threads: 1, ..Board::default() }),
            wake: Condvar::new(),
        });
        drivers.spawn().map(|()| drivers)
    }

    /// Asks up to `width` threads to drive `command`.
    pub fn offer(self: &Arc<Self>, command: Arc<Command>, width: usize) {
        let width = width.clamp(1, self.limit);
        let mut board = self.board.lock();
        board.offers.push_back((command, width));
        self.places.fetch_add(width, Relaxed);
        self.rouse(board);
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

    /// Wakes or starts a few threads, if there are more places than threads looking for one.
    fn rouse(self: &Arc<Self>, mut board: MutexGuard<'_, Board>) {
        let lacking = self.places.load(Relaxed).saturating_sub(self.looking.load(Relaxed));
        let wanted = lacking.min(FAN_OUT);
        let woken = wanted.min(board.sleeping);
        let started = (wanted - woken).min(self.limit - board.threads);
        if woken + started == 0 {
            return;
        }
        board.sleeping -= woken;
        board.threads += started;
        self.looking.fetch_add(woken + started, Relaxed);
        drop(board);
        for _ in 0..woken {
            self.wake.notify_one();
        }
        for _ in 0..started {
            if self.spawn().is_err() {
                let mut board = self.board.lock();
                board.threads -= 1;
                self.looking.fetch_sub(1, Relaxed);
            }
        }
    }

    fn spawn(self: &Arc<Self>) -> io::Result<()> {
        let drivers = self.clone();
        sync::spawn(move || drivers.serve())
    }

    fn serve(self: &Arc<Self>) {
        while let Some(command) = self.next() {
            let outcome = command.drive(Driver::Background);
            // Counted before concluding, so that the next command of a chain wakes nobody.
            self.looking.fetch_add(1, Relaxed);
            if let Some(outcome) = outcome {
                let mut agenda = Agenda::default();
                command.conclude(outcome, &mut agenda);
                agenda.run();
            }
        }
    }

    /// Takes a place in the oldest offer, waiting for one if need be.
    fn next(self: &Arc<Self>) -> Option<Arc<Command>> {
        loop {
            let seen = linger(LINGER, IDLE_PAUSES, || self.places.load(Relaxed) > 0);
            let mut board = self.board.lock();
            if let Some(command) = self.take(&mut board) {
                self.rouse(board);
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
        // Nobody else need come for a command that is over.
        let taken = if command.is_retired() { *places } else { 1 };
        *places -= taken;
        board.offers.pop_front_if(|(_, places)| *places == 0);
        self.places.fetch_sub(taken, Relaxed);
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
