//! A command's passage from queued to retired.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::Waker;
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};
use slab::Slab;
use smallvec::SmallVec;

use super::backlog::Ticket;
use super::fault::Evidence;
use super::plan::Accesses;
use super::region::Access;
use super::{Backlog, Cause, Engine, Failure, Plan, Status, Timings, contain};
use crate::device::{Counts, DeviceError, Driver, Ending, Op, Outcome, Work, task};

/// One operation on its way through the device.
///
/// It *ends* when its result is known, and *retires* when those that follow it may start. The two
/// differ only for a command cancelled in the queue: it fails at once, but holds its place in the
/// order until its own predecessors have retired.
pub struct Command {
    /// The predecessors that have not retired, plus one while the command is being enqueued.
    blockers: AtomicUsize,
    /// A free runs whatever happens.
    is_free: bool,
    /// Copies of what `state` says, for threads that should not take its lock.
    pub(super) submitted: AtomicBool,
    pub(super) ended: AtomicBool,
    retired: AtomicBool,
    pub(super) state: Mutex<State>,
    /// Signalled on submission and at the end.
    pub(super) changed: Condvar,
}

pub(super) struct State {
    stage: Stage,
    pub result: Option<Result<(), Failure>>,
    pub wakers: Slab<Waker>,
    timings: Timings,
    counts: Option<Counts>,
    /// Why the user wants the command stopped.
    stop: Option<Failure>,
    /// The failure of an event that it named.
    inherited: Option<Failure>,
    followers: SmallVec<[(Arc<Command>, Edge); 1]>,
}

enum Stage {
    /// Some thread has the job in hand, or the command has retired.
    Moving,
    Queued(Box<Job>),
    Started(Box<Job>, Arc<dyn Work>),
}

/// What a command holds until it retires.
struct Job {
    engine: Arc<Engine>,
    op: Option<Op>,
    accesses: Accesses,
    evidence: Option<Evidence>,
    ticket: Option<Ticket>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Edge {
    /// The two use the same bytes. A failure crosses only as poison.
    Hazard,
    /// The user named the event, so a failure crosses.
    Named,
}

/// Commands whose predecessors have all retired.
type Ready = VecDeque<Arc<Command>>;

impl Command {
    /// Enqueues `plan` after the commands that it conflicts with and those in `after`.
    ///
    /// Two calls whose plans conflict must not overlap in time; the API's borrows see to that.
    pub fn enqueue(plan: Plan, after: &[Arc<Self>], backlog: Option<&Arc<Backlog>>) -> Arc<Self> {
        let Plan { engine, op, accesses } = plan;
        let command = Arc::new(Self::new(matches!(op, Some(Op::Free(_)))));
        accesses.iter().for_each(|access| access.record(&command));
        after.iter().for_each(|earlier| command.link(earlier, Edge::Named));
        let evidence = match &op {
            Some(Op::Launch(launch)) => Some(Evidence::of(launch)),
            _ => None,
        };
        let job = Job { engine, op, accesses, evidence, ticket: backlog.map(Backlog::enter) };
        command.state.lock().stage = Stage::Queued(Box::new(job));
        if command.unblock() {
            let mut ready = Ready::new();
            command.submit(&mut ready);
            Self::submit_all(ready);
        }
        command
    }

    fn new(is_free: bool) -> Self {
        let state = State {
            stage: Stage::Moving,
            result: None,
            wakers: Slab::new(),
            timings: Timings::start(),
            counts: None,
            stop: None,
            inherited: None,
            followers: SmallVec::new(),
        };
        Self {
            blockers: AtomicUsize::new(1),
            is_free,
            submitted: AtomicBool::new(false),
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

    /// Fails the command with `cause` if it has not started, and asks it to stop if it has.
    pub fn stop(&self, cause: Cause) {
        let mut state = self.state.lock();
        if self.is_free || state.result.is_some() || state.stop.is_some() {
            return;
        }
        let failure = state.stop.insert(cause.into()).clone();
        match &state.stage {
            Stage::Queued(_) => self.end(state, Err(failure)),
            Stage::Started(_, work) => {
                let work = work.clone();
                drop(state);
                work.stop();
            }
            // `submit` looks at `stop` again once the work exists.
            Stage::Moving => {}
        }
    }

    pub(super) fn is_retired(&self) -> bool {
        self.retired.load(Acquire)
    }

    /// Orders this command, which is being enqueued, after one that uses the same bytes.
    pub(super) fn follow(self: &Arc<Self>, earlier: &Arc<Self>) {
        if !Arc::ptr_eq(self, earlier) && !earlier.is_retired() {
            self.link(earlier, Edge::Hazard);
        }
    }

    fn link(self: &Arc<Self>, earlier: &Self, edge: Edge) {
        let mut state = earlier.state.lock();
        if !earlier.is_retired() {
            self.blockers.fetch_add(1, Relaxed);
            state.followers.push((self.clone(), edge));
        } else if let Some(Err(failure)) = state.result.clone() {
            drop(state);
            self.inherit(&failure, edge);
        }
    }

    fn inherit(&self, failure: &Failure, edge: Edge) {
        if edge == Edge::Named && !self.is_free {
            let inherited = || Failure::Dependency(failure.incident().clone());
            self.state.lock().inherited.get_or_insert_with(inherited);
        }
    }

    /// Counts off one blocker, and says whether it was the last.
    fn unblock(&self) -> bool {
        self.blockers.fetch_sub(1, AcqRel) == 1
    }

    fn submit_all(mut ready: Ready) {
        while let Some(command) = ready.pop_front() {
            command.submit(&mut ready);
        }
    }

    /// Hands the command to its device, or retires it if it must not run.
    fn submit(self: &Arc<Self>, ready: &mut Ready) {
        let mut state = self.state.lock();
        let Stage::Queued(mut job) = mem::replace(&mut state.stage, Stage::Moving) else {
            unreachable!("a command is unblocked once");
        };
        let (stop, inherited) = (state.stop.clone(), state.inherited.take());
        drop(state);
        let poison = || job.accesses.iter().find_map(Access::poison).map(Failure::Poisoned);
        if let Some(failure) = stop.or_else(poison).or(inherited) {
            return self.retire(*job, Err(failure), ready);
        }

        if self.is_free {
            job.engine.note_free(self);
        }
        let submitted = Instant::now();
        let work = match job.start() {
            Ok(work) => Arc::<dyn Work>::from(work),
            Err(error) => return self.retire(*job, Err(Cause::Device(error).into()), ready),
        };
        let (drivers, width) = (job.engine.drivers.clone(), work.width());
        let mut state = self.state.lock();
        let stopped = state.stop.is_some().then(|| work.clone());
        state.timings.submitted = Some(submitted);
        state.stage = Stage::Started(job, work);
        self.submitted.store(true, Release);
        drop(state);
        stopped.inspect(|work| work.stop());
        drivers.offer(self.clone(), width);
        self.changed.notify_all();
    }

    /// Drives the command's work, if it has any at present. An outcome goes to `conclude`.
    pub(super) fn drive(self: &Arc<Self>, driver: Driver) -> Option<Outcome> {
        let mut state = self.state.lock();
        let Stage::Started(job, work) = &state.stage else { return None };
        let work = work.clone();
        let relieved = (driver == Driver::Waiter).then(|| job.engine.drivers.clone());
        state.timings.running.get_or_insert_with(Instant::now);
        drop(state);
        relieved.inspect(|drivers| drivers.withdraw(self));
        contain(|| work.drive(driver)).unwrap_or_else(|panic| Some(Err(DeviceError::Failed(panic))))
    }

    /// Ends and retires the command, unless another thread has brought an outcome first.
    pub(super) fn conclude(&self, outcome: Outcome) {
        let mut state = self.state.lock();
        let Stage::Started(job, work) = mem::replace(&mut state.stage, Stage::Moving) else {
            return;
        };
        if let Ok(report) = &outcome {
            (state.timings.on_device, state.counts) = (report.device_time, report.counts);
        }
        let stop = state.stop.clone();
        drop(state);
        drop(work);
        let result = match (outcome.map(|report| report.ending), &job.evidence) {
            (Ok(Ending::Finished), _) => Ok(()),
            (Ok(Ending::Fault(check)), Some(launch)) => Err(launch.explain(check).into()),
            (Ok(_), _) => Err(stop.unwrap_or_else(|| Cause::Cancelled.into())),
            (Err(error), _) => Err(Cause::Device(error).into()),
        };
        let mut ready = Ready::new();
        self.retire(*job, result, &mut ready);
        Self::submit_all(ready);
    }

    fn retire(&self, mut job: Job, result: Result<(), Failure>, ready: &mut Ready) {
        // A command that only named a failed event leaves good data as it found it.
        if let Err(Failure::Own(incident) | Failure::Poisoned(incident)) = &result {
            job.accesses.iter().for_each(|access| access.spoil(incident));
        }
        // Memory is let go before the end is announced, and the queue's place after.
        let ticket = job.ticket.take();
        drop(job);
        let mut state = self.state.lock();
        self.retired.store(true, Release);
        let followers = mem::take(&mut state.followers);
        self.end(state, result.clone());
        drop(ticket);
        for (follower, edge) in followers {
            if let Err(failure) = &result {
                follower.inherit(failure, edge);
            }
            if follower.unblock() {
                ready.push_back(follower);
            }
        }
    }

    /// Publishes the result, unless there is one already, and wakes everything that waits for it.
    fn end(&self, mut state: MutexGuard<'_, State>, result: Result<(), Failure>) {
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
            let _ = contain(|| waker.wake());
        }
    }
}

impl Job {
    fn start(&mut self) -> Result<Box<dyn Work>, DeviceError> {
        self.accesses.iter().for_each(Access::recover);
        let Some(op) = self.op.take() else { return Ok(task(|| Ok(()))) };
        contain(|| self.engine.device().start(op)).map_err(DeviceError::Failed)?
    }
}
