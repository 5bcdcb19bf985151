//! A request as the scheduler sees it: all that ties a command to devices and memory.

use std::sync::Arc;
use std::{mem, slice};

use tracing::Span;

use super::buffer::{BufferUse, BufferUses};
use super::command::{Command, Job};
use super::engine::Engine;
use super::report::failure::{Cause, Failure, Incident, catch_panic};
use super::report::fault::LaunchSnapshot;
use super::report::printf::{Printout, Transcript};
use super::report::trace::Trace;
use super::request::{Action, Request};
use super::threads::backlog::{Backlog, Ticket};
use super::threads::poller::Poller;
use super::threads::workers::Workers;
use crate::device::{
    Declined, DeviceError, Ending, Enqueued, FailedCheck, Launch, Op, Outcome, Report,
    StreamPosition, Work, task,
};

/// What a command holds until it retires.
struct DeviceJob {
    engine: Arc<Engine>,
    action: Action,
    uses: BufferUses,
    /// Set for a launch that can fault, since starting it gives the launch itself away.
    snapshot: Option<Box<LaunchSnapshot>>,
    /// Set if it calls `printf`.
    transcript: Option<Arc<Transcript>>,
    /// The current step of a replay that the host runs a step at a time.
    step: Option<usize>,
    /// Set while a launch with several windows or bands runs.
    parts: Option<Box<Parts>>,
    trace: Trace,
    ticket: Option<Ticket>,
}

/// A launch that runs a window or band at a time, each as a step of its own.
struct Parts {
    /// That of the current step.
    launch: Box<Launch>,
    printout: Option<Arc<Printout>>,
    /// That of the steps that have ended, together.
    report: Option<Report>,
}

impl Command {
    /// Enqueues `request` after the commands that it conflicts with and those in `after`.
    ///
    /// Two calls whose requests conflict must not overlap in time; the API's borrows see to that.
    pub fn enqueue(
        mut request: Request,
        after: &[Arc<Self>],
        backlog: Option<&Arc<Backlog>>,
    ) -> Arc<Self> {
        let transcript = request.transcript(false);
        let Request { engine, action, uses, .. } = request;
        let snapshot = match &action {
            Action::One(Op::Launch(launch)) if launch.can_fault() => {
                Some(LaunchSnapshot::of(launch).into())
            }
            _ => None,
        };
        let trace = Trace::begin(engine.device().info().name, &action);
        let with_compiler;
        let after = if let Action::Deferred(launch) = &action {
            with_compiler = [after, slice::from_ref(&launch.compiled)].concat();
            &with_compiler
        } else {
            after
        };
        let (step, parts, ticket) = (None, None, backlog.map(Backlog::enter));
        let job = Box::new(DeviceJob {
            engine,
            action,
            uses,
            snapshot,
            transcript,
            step,
            parts,
            trace,
            ticket,
        });
        let freeing = job.is_free().then(|| job.engine.clone());
        let command = Self::begin(job, after);
        freeing.inspect(|engine| engine.track_free(&command));
        command
    }
}

impl DeviceJob {
    /// The operation to start now, if there is one.
    fn take_op(&mut self) -> Result<Option<Op>, DeviceError> {
        if let Action::Replay(sequence) = &self.action {
            return Ok(Some(sequence.ops[*self.step.get_or_insert(0)].clone()));
        }
        Ok(match mem::take(&mut self.action) {
            Action::One(op) => Some(op),
            Action::Deferred(deferred) => {
                let launch = (deferred.bind)()?;
                self.snapshot = Some(LaunchSnapshot::of(&launch).into());
                Some(Op::Launch(launch))
            }
            Action::Nothing | Action::Replay(_) => None,
        })
    }

    fn start_step(&mut self) -> Result<Box<dyn Work>, DeviceError> {
        if let Some(parts) = &self.parts {
            return self.start_launch(parts.launch.clone(), parts.printout.clone());
        }
        let mut launch = match self.take_op()? {
            Some(Op::Launch(launch)) => launch,
            Some(op) => return self.engine.device().start(op),
            None => return Ok(task(|| Ok(()))),
        };
        let printout = match &self.transcript {
            Some(transcript) => Printout::attach(&**self.engine.device(), &mut launch, transcript)?,
            None => None,
        };
        if launch.has_next_step() {
            let (launch, printout) = (launch.clone(), printout.clone());
            self.parts = Some(Parts { launch, printout, report: None }.into());
        }
        self.start_launch(launch, printout)
    }

    fn start_launch(
        &self,
        launch: Box<Launch>,
        printout: Option<Arc<Printout>>,
    ) -> Result<Box<dyn Work>, DeviceError> {
        let device = &**self.engine.device();
        match printout {
            Some(printout) => printout.start(device, launch),
            None => device.start(Op::Launch(launch)),
        }
    }

    /// `step` is where the device says that the check failed, if it ran a whole replay itself.
    fn explain(&self, check: FailedCheck, step: usize) -> Cause {
        let of_step = match &self.action {
            _ if let Some(parts) = &self.parts => Some(LaunchSnapshot::of(&parts.launch)),
            Action::Replay(sequence) => match sequence.ops.get(self.step.unwrap_or(step)) {
                Some(Op::Launch(launch)) => Some(LaunchSnapshot::of(launch)),
                _ => None,
            },
            _ => None,
        };
        let unfounded = || DeviceError::Failed("a command without checks reported a fault".into());
        let snapshot = of_step.as_ref().or(self.snapshot.as_deref());
        let fault = snapshot.ok_or_else(unfounded).and_then(|snapshot| snapshot.explain(check));
        fault.map_or_else(Cause::Device, |fault| Cause::Fault(fault.into()))
    }

    /// Drops the engine and the memory, and gives the rest.
    fn release(self: Box<Self>) -> (Trace, Option<Ticket>) {
        (self.trace, self.ticket)
    }
}

impl Job for DeviceJob {
    fn workers(&self) -> &Arc<Workers<Command>> {
        &self.engine.workers
    }

    fn poller(&self) -> Option<&Arc<Poller<Command>>> {
        self.engine.poller.as_ref()
    }

    fn span(&self) -> Span {
        self.trace.span()
    }

    fn is_free(&self) -> bool {
        matches!(self.action, Action::One(Op::Free(_)))
    }

    fn has_steps(&self) -> bool {
        match &self.action {
            Action::Nothing => false,
            Action::One(op) => op.has_next_step(),
            Action::Replay(_) => true,
            Action::Deferred(launch) => launch.may_have_steps,
        }
    }

    fn is_brief(&self) -> bool {
        match &self.action {
            _ if self.transcript.is_some() => false,
            Action::Nothing => true,
            Action::One(op) => self.engine.device().is_brief(op),
            Action::Replay(sequence) => sequence.is_brief(),
            Action::Deferred(_) => false,
        }
    }

    fn is_checked(&self) -> bool {
        match &self.action {
            Action::Nothing => true,
            Action::One(op) => op.is_checked(),
            Action::Replay(sequence) => sequence.all_checked,
            Action::Deferred(_) => false,
        }
    }

    fn writes(&self) -> bool {
        self.uses.iter().any(BufferUse::writes)
    }

    fn record_hazards(&self, command: &Arc<Command>) {
        self.uses.iter().for_each(|used| used.record(command));
    }

    fn input_poison(&self) -> Option<Arc<Incident>> {
        self.uses.iter().find_map(BufferUse::input_poison)
    }

    fn poison_outputs(&self, incident: &Arc<Incident>) {
        self.uses.iter().for_each(|used| used.poison(incident));
    }

    fn enqueue(&self, earlier: &[StreamPosition]) -> Result<Enqueued, Declined> {
        let device = &**self.engine.device();
        match &self.action {
            _ if self.transcript.is_some() => Err(Declined::MustStart),
            Action::Nothing | Action::Deferred(_) => Err(Declined::MustStart),
            Action::One(op) if op.has_next_step() => Err(Declined::MustStart),
            Action::One(op) => device.enqueue(op, earlier),
            Action::Replay(sequence) => sequence.enqueue(device, earlier),
        }
    }

    fn start(&mut self) -> Result<Box<dyn Work>, DeviceError> {
        catch_panic(|| self.start_step()).map_err(DeviceError::Failed)?
    }

    fn add_step(&mut self, step: Report) -> Report {
        match (&self.action, &mut self.parts) {
            // One step's time and counts are not the replay's.
            (Action::Replay(_), _) => Report { ending: step.ending, ..Report::default() },
            (_, Some(parts)) => {
                *parts.report.insert(parts.report.map_or(step, |it| step.after(it)))
            }
            (_, None) => step,
        }
    }

    fn next_step(&mut self) -> Option<bool> {
        if let Some(mut parts) = self.parts.take()
            && parts.launch.advance()
        {
            self.parts = Some(parts);
            return Some(false);
        }
        let Action::Replay(sequence) = &self.action else { return None };
        let next = self.step? + 1;
        let op = sequence.ops.get(next)?;
        self.step = Some(next);
        Some(sequence.all_brief || self.engine.device().is_brief(op))
    }

    fn result(&self, outcome: Outcome, stop: Option<Failure>) -> Result<(), Failure> {
        // A launch that ends before its last window has still printed.
        self.parts.iter().flat_map(|parts| &parts.printout).for_each(|it| it.deliver());
        let report = outcome.map_err(Cause::Device)?;
        match report.ending {
            Ending::Stopped => Err(stop.unwrap_or_else(|| Cause::Cancelled.into())),
            Ending::Fault(check) => Err(self.explain(check, report.step).into()),
            Ending::Finished => {
                // Work in a stream only borrows its operation, so the stopwatch is still here.
                if let Action::One(Op::Launch(launch)) = &self.action
                    && let (Some(stopwatch), Some(time)) = (&launch.stopwatch, report.device_time)
                {
                    stopwatch(time);
                }
                Ok(())
            }
        }
    }

    fn retire(
        self: Box<Self>,
        command: &Command,
        result: &Result<(), Failure>,
        publish: &mut dyn FnMut(),
    ) {
        match result {
            Ok(()) => self.uses.iter().for_each(BufferUse::clear_poison),
            Err(Failure::Own(incident) | Failure::Poisoned(incident)) => {
                self.poison_outputs(incident);
            }
            // A command that only named a failed event leaves good data as it found it.
            Err(Failure::Dependency(_)) => {}
        }
        let (trace, _ticket) = self.release();
        publish();
        trace.end(|| command.timings(), result);
    }
}
