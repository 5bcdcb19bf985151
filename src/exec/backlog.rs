//! Counting unfinished jobs, so that a caller can wait for room or for the end.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Pending, Promise, promise};

/// Jobs that have begun and not finished. They may finish in any order.
#[derive(Default)]
pub struct Backlog(Mutex<Tally>);

#[derive(Default)]
struct Tally {
    begun: u64,
    unfinished: usize,
    watchers: Vec<(Goal, Promise<()>)>,
}

enum Goal {
    /// Fewer jobs than this are unfinished.
    Below(usize),
    /// The jobs numbered below `before`, of which `left` are unfinished, have all finished.
    Drained { before: u64, left: usize },
}

impl Goal {
    fn is_met(&self, unfinished: usize) -> bool {
        match *self {
            Self::Below(limit) => unfinished < limit,
            Self::Drained { left, .. } => left == 0,
        }
    }
}

/// One job's place in a backlog. Dropping it finishes the job.
pub struct Ticket {
    backlog: Arc<Backlog>,
    number: u64,
}

impl Backlog {
    /// Begins a job.
    pub fn enter(self: &Arc<Self>) -> Ticket {
        let mut tally = self.0.lock();
        tally.unfinished += 1;
        tally.begun += 1;
        Ticket { backlog: self.clone(), number: tally.begun - 1 }
    }

    /// Resolves once fewer than `limit` jobs are unfinished.
    pub fn below(&self, limit: usize) -> Pending<()> {
        self.watch(|_| Goal::Below(limit))
    }

    /// Resolves once the jobs begun so far have finished.
    pub fn drained(&self) -> Pending<()> {
        self.watch(|tally| Goal::Drained { before: tally.begun, left: tally.unfinished })
    }

    fn watch(&self, goal: impl FnOnce(&Tally) -> Goal) -> Pending<()> {
        let (promise, pending) = promise();
        let mut tally = self.0.lock();
        let goal = goal(&tally);
        if goal.is_met(tally.unfinished) {
            promise.keep(());
            return pending;
        }
        // A caller that keeps timing out must not make the list grow.
        let (watchers, mut abandoned) = (&mut tally.watchers, Vec::new());
        if watchers.len() == watchers.capacity() {
            abandoned.extend(watchers.extract_if(.., |(_, promise)| promise.is_abandoned()));
            watchers.reserve(watchers.len());
        }
        watchers.push((goal, promise));
        drop(tally);
        drop(abandoned);
        pending
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut tally = self.backlog.0.lock();
        tally.unfinished -= 1;
        let unfinished = tally.unfinished;
        let met = tally.watchers.extract_if(.., |(goal, _)| {
            if let Goal::Drained { before, left } = goal {
                *left -= usize::from(self.number < *before);
            }
            goal.is_met(unfinished)
        });
        let met: Vec<_> = met.collect();
        drop(tally);
        met.into_iter().for_each(|(_, promise)| promise.keep(()));
    }
}
