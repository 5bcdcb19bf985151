//! Driving a started command's work, and going on from one step of a replay to the next.
//!
//! A step is started, stopped and shared among threads as a whole command's work is. The thread
//! that sees one step end starts the next and drives it too, so only a step that can use several
//! threads goes back through the workers' queue.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use super::state::{Command, Job, Stage, State};
use crate::device::{DeviceError, Ending, Outcome, Report, Work, is_finished};
use crate::exec::report::failure::catch_panic;
use crate::exec::threads::sync::MutexGuard;

/// Drives `work`, and turns a panic into its outcome.
pub fn drive(work: &dyn Work) -> Option<Outcome> {
    catch_panic(|| work.drive()).unwrap_or_else(|panic| Some(Err(DeviceError::Failed(panic))))
}

/// Drives work that no other thread knows of.
fn drive_alone(work: Box<dyn Work>) -> Outcome {
    drive(&*work).expect("the only thread to drive some work gets its outcome")
}

impl Command {
    /// Stores work that has just started, and asks `threads` workers to drive it.
    pub(super) fn offer(
        self: &Arc<Self>,
        state: MutexGuard<'_, State>,
        job: Box<dyn Job>,
        work: Arc<dyn Work>,
        threads: usize,
    ) {
        if threads == 0 {
            return self.set_started(state, job, work);
        }
        let (workers, weak) = (job.workers().clone(), Arc::downgrade(&work));
        self.set_started(state, job, work);
        workers.offer(self.clone(), weak, threads);
        let state = self.state.lock();
        self.offers.fetch_add(1, Release);
        drop(state);
        self.changed.notify_all();
    }

    /// Drives the command's work, if it has any at present. The caller concludes an outcome.
    pub(super) fn run(self: &Arc<Self>) -> Option<Outcome> {
        let mut state = self.state.lock();
        let Stage::Started(job, work) = &state.stage else { return None };
        let (work, span) = (work.clone(), job.span());
        state.mark_running();
        drop(state);
        span.in_scope(|| self.run_from(work))
    }

    /// Drives `work`, which is or was the command's, and each later step that falls to this thread.
    pub(super) fn run_from(self: &Arc<Self>, mut work: Arc<dyn Work>) -> Option<Outcome> {
        loop {
            let outcome = drive(&*work)?;
            if !self.has_steps {
                return Some(outcome);
            }
            let mut job = self.take_job_after(work)?;
            match self.run_brief_steps(&mut *job, outcome) {
                Continue(next) => {
                    work = next.into();
                    let helpers = work.width().saturating_sub(1);
                    self.offer(self.state.lock(), job, work.clone(), helpers);
                }
                Break(outcome) => {
                    self.state.lock().stage = Stage::Stepped(job);
                    return Some(outcome);
                }
            }
        }
    }

    /// Several threads may get the outcome of `step`. The first takes the job, to go on with it.
    fn take_job_after(&self, step: Arc<dyn Work>) -> Option<Box<dyn Job>> {
        let mut state = self.state.lock();
        match state.take_stage() {
            Stage::Started(job, current) if Arc::ptr_eq(&current, &step) => {
                state.mark_running();
                Some(job)
            }
            other => {
                state.stage = other;
                None
            }
        }
    }

    /// Runs brief work that has just started, and then as [`Self::run_brief_steps`].
    pub(super) fn run_brief(
        &self,
        job: &mut dyn Job,
        work: Box<dyn Work>,
    ) -> ControlFlow<Outcome, Box<dyn Work>> {
        let outcome = drive_alone(work);
        if self.has_steps { self.run_brief_steps(job, outcome) } else { Break(outcome) }
    }

    /// Goes on from a step that had `outcome`. Gives the outcome of the whole replay, or else the
    /// work of the next step that is not brief.
    fn run_brief_steps(
        &self,
        job: &mut dyn Job,
        mut outcome: Outcome,
    ) -> ControlFlow<Outcome, Box<dyn Work>> {
        loop {
            outcome = outcome.map(|report| job.add_step(report));
            let Some(is_brief) = is_finished(&outcome).then(|| job.next_step()).flatten() else {
                return Break(outcome);
            };
            if self.state.lock().stop.is_some() {
                return Break(Ok(Report { ending: Ending::Stopped, ..Report::default() }));
            }
            outcome = match job.start() {
                Ok(work) if is_brief => drive_alone(work),
                Ok(work) => return Continue(work),
                Err(error) => Err(error),
            };
        }
    }
}
