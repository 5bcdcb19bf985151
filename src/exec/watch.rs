//! The thread that sees commands end in a device's lanes.
//!
//! It naps between looks, for longer the longer nothing has happened, and sleeps when the lanes
//! stay empty. A driver's own blocking wait is no quicker, and makes every launch dearer.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::Command;
use super::advance::Agenda;
use super::sync::{self, AtomicBool, Condvar, Mutex, linger};
use crate::device::{Driver, Place};

/// A nap lasts this fraction of the time for which nothing has happened.
const NAP_FRACTION: u32 = 32;
const SHORTEST_NAP: Duration = Duration::from_micros(10);
pub const LONGEST_NAP: Duration = Duration::from_millis(1);
/// After this long with nothing happening, a new command has to wake the thread.
const PATIENCE: Duration = Duration::from_millis(1);
/// How long it looks without napping when someone is waiting: about as long as a nap really takes.
const HURRY: Duration = Duration::from_micros(50);

/// The commands in one device's lanes.
pub struct Watcher {
    board: Mutex<Board>,
    wake: Condvar,
    hurried: AtomicBool,
}

#[derive(Default)]
struct Board {
    /// Each lane's commands and their numbers, in the order in which they will end.
    lanes: Vec<VecDeque<(u64, Arc<Command>)>>,
    /// A command has come since the thread last rested.
    fresh: bool,
    /// The thread will not be back soon by itself.
    dozing: bool,
    dismissed: bool,
}

/// What one look at the lanes found.
#[derive(Clone, Copy, Default)]
pub struct Sweep {
    pub any_ended: bool,
    /// A command was waiting for one of those on the host, so the next may be too.
    held_up: bool,
}

impl Watcher {
    /// Starts the thread for `lanes` lanes.
    pub fn start(lanes: usize) -> io::Result<Arc<Self>> {
        let board = Mutex::new(Board { lanes: vec![VecDeque::new(); lanes], ..Board::default() });
        let watcher =
            Arc::new(Self { board, wake: Condvar::new(), hurried: AtomicBool::new(false) });
        let served = watcher.clone();
        sync::spawn(move || served.serve()).map(|()| watcher)
    }

    /// Adds a command that has taken `place`.
    pub fn watch(&self, place: Place, command: Arc<Command>) {
        let mut board = self.board.lock();
        let lane = &mut board.lanes[place.lane];
        // Two threads may come in the opposite order to the one in which they took their places.
        let later = lane.iter().rev().take_while(|(number, _)| *number > place.number).count();
        lane.insert(lane.len() - later, (place.number, command));
        board.fresh = true;
        if std::mem::take(&mut board.dozing) {
            drop(board);
            self.wake.notify_one();
        }
    }

    /// Says that a task has begun to wait, and is not looking at the lanes itself.
    pub fn hurry(&self) {
        let board = self.board.lock();
        self.hurried.store(true, Relaxed);
        drop(board);
        self.wake.notify_one();
    }

    /// Lets the thread end. No command is unfinished.
    pub fn dismiss(&self) {
        self.board.lock().dismissed = true;
        self.wake.notify_one();
    }

    /// Concludes the oldest command of each lane, if it has ended. Any thread may call this.
    pub fn sweep(&self) -> Sweep {
        let board = self.board.lock();
        let oldest = |(lane, commands): (usize, &VecDeque<(u64, Arc<Command>)>)| {
            Some((lane, commands.front()?.1.clone()))
        };
        let heads: SmallVec<[_; 8]> = board.lanes.iter().enumerate().filter_map(oldest).collect();
        drop(board);
        let mut sweep = Sweep::default();
        for (lane, command) in heads {
            if let Some(outcome) = command.drive(Driver::Background) {
                self.forget(lane, &command);
                let mut agenda = Agenda::default();
                command.conclude(outcome, &mut agenda);
                sweep.held_up |= agenda.run();
                sweep.any_ended = true;
            }
        }
        sweep
    }

    fn forget(&self, lane: usize, command: &Arc<Command>) {
        let lane = &mut self.board.lock().lanes[lane];
        if let Some(at) = lane.iter().position(|(_, known)| Arc::ptr_eq(known, command)) {
            lane.remove(at);
        }
    }

    fn serve(&self) {
        const PAUSES: u32 = 4;
        let mut last_change = Instant::now();
        loop {
            let mut sweep = self.sweep();
            let mut ended = sweep.any_ended;
            while sweep.held_up || self.hurried.swap(false, Relaxed) {
                linger(HURRY, PAUSES, || {
                    sweep = self.sweep();
                    ended |= sweep.any_ended;
                    sweep.held_up || self.hurried.load(Relaxed)
                });
            }
            if ended {
                last_change = Instant::now();
            } else if !self.rest(&mut last_change) {
                return;
            }
        }
    }

    /// Naps or sleeps, and says whether the thread is still wanted.
    fn rest(&self, last_change: &mut Instant) -> bool {
        let mut board = self.board.lock();
        if std::mem::take(&mut board.fresh) {
            *last_change = Instant::now();
        }
        if board.dismissed || self.hurried.load(Relaxed) {
            return !board.dismissed;
        }
        let quiet = sync::elapsed(*last_change);
        board.dozing = quiet > PATIENCE;
        if board.dozing && board.lanes.iter().all(VecDeque::is_empty) {
            self.wake.wait(&mut board);
        } else {
            self.wake.wait_for(&mut board, (quiet / NAP_FRACTION).clamp(SHORTEST_NAP, LONGEST_NAP));
        }
        board.dozing = false;
        true
    }
}
