//! A command's state, and what its event can see and ask.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::Waker;
use std::time::Instant;

use slab::Slab;
use smallvec::SmallVec;
use tracing::Span;

use crate::device::{
    Counts, Declined, DeviceError, Enqueued, Outcome, Report, StreamPosition, Work,
};
use crate::exec::report::failure::{Cause, Failure, Incident, catch_panic};
use crate::exec::report::status::{Status, Timings};
use crate::exec::threads::poller::Poller;
use crate::exec::threads::sync::{AtomicBool, AtomicUsize, Condvar, Mutex, MutexGuard};
use crate::exec::threads::workers::Workers;

/// What a command does. This is all that the scheduler knows of devices and memory.
pub trait Job: Send {
    /// The worker threads of its device.
    fn workers(&self) -> &Arc<Workers<Command>>;

    /// The poller of its device, if that has streams.
    fn poller(&self) -> Option<&Arc<Poller<Command>>>;

    /// The `tracing` span to enter while driving it.
    fn span(&self) -> Span;

    /// Whether it frees memory, and so must run whatever fails before it.
    fn is_free(&self) -> bool;

    /// Whether it has steps, which [`start`](Self::start) begins one at a time: the operations of a
    /// replay, or the windows of a launch.
    fn has_steps(&self) -> bool;

    /// Whether all of it is over sooner than another thread could be given it.
    fn is_brief(&self) -> bool;

    /// Whether it stays within its memory whatever data it finds.
    fn is_checked(&self) -> bool;

    /// Whether it may write any memory.
    fn writes(&self) -> bool;

    /// Orders `command` after the earlier uses of the job's memory that conflict with its own.
    fn record_hazards(&self, command: &Arc<Command>);

    /// The failure that poisoned one of its inputs, if any did.
    fn input_poison(&self) -> Option<Arc<Incident>>;

    /// Poisons all that it may write.
    fn poison_outputs(&self, incident: &Arc<Incident>);

    /// Puts the whole of it in one of the device's streams, behind `earlier`.
    fn enqueue(&self, earlier: &[StreamPosition]) -> Result<Enqueued, Declined>;

    /// Starts it, or its current step, outside the streams.
    fn start(&mut self) -> Result<Box<dyn Work>, DeviceError>;

    /// Takes the report of the step that has just ended, and gives that of the whole job so far.
    fn add_step(&mut self, report: Report) -> Report {
        report
    }

    /// Moves to the next step, if there is one, and says whether that is brief.
    fn next_step(&mut self) -> Option<bool>;

    /// The command's result, given how its work ended and why it was asked to stop, if it was.
    fn result(&self, outcome: Outcome, stop: Option<Failure>) -> Result<(), Failure>;

    /// Brings the poison up to date with `result` and lets go of the memory; then calls `publish`,
    /// which ends `command`; and only then leaves the queue's backlog. So whoever sees the command
    /// end finds its memory free, and whoever sees the queue drain finds the command ended.
    fn retire(
        self: Box<Self>,
        command: &Command,
        result: &Result<(), Failure>,
        publish: &mut dyn FnMut(),
    );
}

/// One operation on its way through the device.
///
/// It *ends* when its result is known, and *retires* when its successors may start. The two differ
/// only for a command cancelled before it began: it fails at once, but its successors still wait
/// until its own predecessors have retired.
pub struct Command {
    /// The predecessors that have not retired, plus one until `off_stream` has reached zero.
    pub(super) unretired: AtomicUsize,
    /// The predecessors that have neither retired nor entered a stream of this command's device,
    /// plus one while it is being enqueued. At zero, the command may enter a stream behind them.
    pub(super) off_stream: AtomicUsize,
    /// Set if the device has streams.
    pub(super) poller: Option<Arc<Poller<Self>>>,
    pub(super) is_free: bool,
    pub(super) has_steps: bool,
    /// How often it has been offered to the workers: once, or once for each wide step of a replay.
    /// This and the next two change only under the lock, and are for threads that spin without it.
    pub(super) offers: AtomicUsize,
    pub(super) ended: AtomicBool,
    pub(super) retired: AtomicBool,
    pub(super) state: Mutex<State>,
    /// Signalled at each offer, and at the end.
    pub(super) changed: Condvar,
}

pub(super) struct State {
    pub stage: Stage,
    /// Its predecessors have all retired.
    pub ready: bool,
    pub result: Option<Result<(), Failure>>,
    pub wakers: Slab<Waker>,
    pub timings: Timings,
    pub counts: Option<Counts>,
    /// Why the user wants the command stopped.
    pub stop: Option<Failure>,
    /// Why it fails whatever its work does. Until it is ready, that can only be the failure of an
    /// event that it named; from then on, also an earlier stop or a poisoned input.
    pub abort: Option<Failure>,
    pub predecessors: Predecessors,
    /// Set once it is in a stream.
    pub in_stream: Option<InStream>,
    pub successors: SmallVec<[Successor; 1]>,
}

pub(super) enum Stage {
    /// Some thread has taken the job out to work on it unlocked, or the command has retired.
    Taken,
    /// It is a [join](super::join), and some predecessor has neither retired nor entered a stream.
    Joining,
    /// It is a join, and `predecessors` has the position of each that has not retired.
    Joined,
    Queued(Box<dyn Job>),
    Started(Box<dyn Job>, Arc<dyn Work>),
    /// A replay has run its last step, and the thread that saw that is about to conclude it.
    Stepped(Box<dyn Job>),
    /// The device has finished with it before the host has retired its predecessors.
    FinishedEarly(Box<dyn Job>, Box<Outcome>),
}

/// Why one command follows another.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    /// The user named the predecessor's event, so its failure fails the successor.
    pub named: bool,
    /// The predecessor's failure would poison bytes that the successor reads.
    pub feeds: bool,
}

pub(super) struct Successor {
    pub command: Arc<Command>,
    pub edge: Edge,
    /// Whether this edge has been counted off the successor's `off_stream`.
    pub counted: bool,
}

/// A command's place in a stream.
#[derive(Clone, Copy)]
pub(super) struct InStream {
    pub position: StreamPosition,
    /// It, or a predecessor that has not yet retired, may fault or be stopped.
    pub may_fail: bool,
}

/// What a command knows of those of its predecessors that are in streams.
#[derive(Default)]
pub(super) struct Predecessors {
    /// The latest in each stream.
    pub positions: SmallVec<[StreamPosition; 2]>,
    /// One may fault or be stopped.
    pub may_fail: bool,
    /// One could fail this command as a named event, which leaves its outputs unpoisoned.
    pub may_fail_by_name: bool,
    /// One is sure to fail, or must be waited for on the host.
    pub need_host: bool,
}

impl Command {
    /// A command for `job`, or else a join. The caller sets its stage.
    pub(super) fn new(poller: Option<Arc<Poller<Self>>>, job: Option<&dyn Job>) -> Self {
        let state = State {
            stage: Stage::Taken,
            ready: false,
            result: None,
            wakers: Slab::new(),
            timings: Timings::start(),
            counts: None,
            stop: None,
            abort: None,
            predecessors: Predecessors::default(),
            in_stream: None,
            successors: SmallVec::new(),
        };
        Self {
            unretired: AtomicUsize::new(1),
            off_stream: AtomicUsize::new(1),
            poller,
            is_free: job.is_some_and(Job::is_free),
            has_steps: job.is_some_and(Job::has_steps),
            offers: AtomicUsize::new(0),
            ended: AtomicBool::new(false),
            retired: AtomicBool::new(false),
            state: Mutex::new(state),
            changed: Condvar::new(),
        }
    }

    /// The states that the command has been in, oldest first. The last is its present one.
    pub fn history(&self) -> SmallVec<[Status; 4]> {
        let state = self.state.lock();
        let end =
            |result: &Result<_, _>| if result.is_ok() { Status::Complete } else { Status::Failed };
        let passed = [
            Some(Status::Queued),
            state.timings.submitted.map(|_| Status::Submitted),
            state.timings.running.map(|_| Status::Running),
            state.result.as_ref().map(end),
        ];
        passed.into_iter().flatten().collect()
    }

    /// When it entered each state.
    pub fn timings(&self) -> Timings {
        self.state.lock().timings
    }

    /// What a simulator executed for it.
    pub fn counts(&self) -> Option<Counts> {
        self.state.lock().counts
    }

    /// Whether its successors may start.
    pub fn is_retired(&self) -> bool {
        self.retired.load(Acquire)
    }

    /// Fails the command with `cause` if it has not begun, and asks any work of its own to stop.
    pub fn stop(&self, cause: Cause) {
        let mut state = self.state.lock();
        if self.is_free || state.result.is_some() || state.stop.is_some() {
            return;
        }
        state.stop = Some(cause.into());
        self.apply_stop(state);
    }

    /// Stores work that has just started, and passes on a stop that came while the job was taken.
    pub(super) fn set_started(
        &self,
        mut state: MutexGuard<'_, State>,
        job: Box<dyn Job>,
        work: Arc<dyn Work>,
    ) {
        state.stage = Stage::Started(job, work);
        self.apply_stop(state);
    }

    /// Acts on `stop`, if it is set.
    pub(super) fn apply_stop(&self, mut state: MutexGuard<'_, State>) {
        let Some(failure) = state.stop.clone() else { return };
        let work = match &state.stage {
            Stage::Started(_, work) => Some(work.clone()),
            _ => None,
        };
        if !state.ready || matches!(state.stage, Stage::Queued(_)) {
            self.end(state, Err(failure));
        } else if work.is_some() && state.in_stream.is_none() && state.timings.running.is_none() {
            // No worker has picked it up. Endless kernels may hold them all, so do not wait for
            // one.
            state.abort = Some(failure.clone());
            self.end(state, Err(failure));
        } else {
            drop(state);
        }
        work.inspect(|work| work.stop());
    }

    /// Publishes the result, unless there is one already, and wakes everything that waits for it.
    pub(super) fn end(&self, mut state: MutexGuard<'_, State>, result: Result<(), Failure>) {
        if state.result.is_some() {
            return;
        }
        state.result = Some(result);
        state.timings.ended = Some(Instant::now());
        let wakers = mem::take(&mut state.wakers);
        self.ended.store(true, Release);
        drop(state);
        self.changed.notify_all();
        for (_, waker) in wakers {
            // The panic hook has reported it, and the other waiters are still owed their wake-up.
            let _ = catch_panic(|| waker.wake());
        }
    }
}

impl State {
    pub fn take_stage(&mut self) -> Stage {
        mem::replace(&mut self.stage, Stage::Taken)
    }

    /// Records that a thread is driving the command, unless it was cancelled before any did.
    pub fn mark_running(&mut self) {
        if self.result.is_none() {
            self.timings.running.get_or_insert_with(Instant::now);
        }
    }
}
