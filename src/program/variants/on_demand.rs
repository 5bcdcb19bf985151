//! Code that is made only when a launch needs it. The launch's command waits for it.

use std::sync::{Arc, OnceLock};

use crate::exec::{Backlog, Command, catch_panic};
use crate::program::threads;

pub struct OnDemand<T> {
    /// Retires once `made` is set.
    gate: OnceLock<Arc<Command>>,
    made: Arc<OnceLock<Result<T, String>>>,
}

impl<T: Send + Sync + 'static> OnDemand<T> {
    /// One that is `made` already, or is yet to be.
    pub fn new(made: Option<T>) -> Self {
        let made = made.map_or_else(OnceLock::new, |made| Ok(made).into());
        Self { gate: OnceLock::new(), made: made.into() }
    }

    /// The thing, or why there is none; `None` until it has been made.
    pub fn get(&self) -> Option<Result<&T, &str>> {
        Some(self.made.get()?.as_ref().map_err(String::as_str))
    }

    /// Has it made on a compiler thread, unless that has begun. The command retires once
    /// [`Self::get`] can tell.
    pub fn start(
        &self,
        backlog: &Arc<Backlog>,
        make: impl FnOnce() -> Result<T, String> + Send + 'static,
    ) -> &Arc<Command> {
        self.gate.get_or_init(|| {
            let (gate, latch) = Command::gate();
            let (made, ticket) = (self.made.clone(), backlog.enter());
            threads::spawn(move |thread| {
                let _held = (latch, ticket);
                if made.get().is_none() {
                    _ = made.set(thread.and_then(|()| catch_panic(make)?));
                }
            });
            gate
        })
    }
}
