//! The one execution path: commands, hazards, states and wakers.
//!
//! Every operation becomes a [`Command`]. It is *queued* until the earlier commands that it
//! conflicts with, or names, have retired; then it is *submitted* to the device; it is *running*
//! once a thread drives it; and it ends *complete* or *failed*. A command with nothing to wait for
//! takes the same steps.
//!
//! Edges point from a command to those that follow it, and go when it retires, so a chain is never
//! walked or dropped recursively. The only locks that nest are an allocation's hazards and then one
//! command's state. No waker and no device call runs under a lock.

mod backlog;
mod command;
mod deadline;
mod drivers;
mod failure;
mod fault;
mod hazards;
mod plan;
mod promise;
mod ranges;
mod region;
mod status;
mod wait;

use std::io;
use std::sync::Arc;

use crate::device::Device;
pub use backlog::Backlog;
pub use command::Command;
pub use deadline::cancel_at;
use drivers::Drivers;
pub use failure::{Cause, Failure, contain};
pub use fault::Fault;
pub use plan::Plan;
pub use promise::{Pending, Promise, promise};
pub use region::Region;
pub use status::{Status, Timings};

/// A device and the threads that drive it. Allocations and unfinished commands keep it alive.
pub struct Engine {
    device: Arc<dyn Device>,
    drivers: Arc<Drivers>,
}

impl Engine {
    /// Starts the first thread for `device`.
    pub fn new(device: Arc<dyn Device>) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self { drivers: Drivers::start(device.drivers())?, device }))
    }

    /// The device.
    pub fn device(&self) -> &Arc<dyn Device> {
        &self.device
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.drivers.dismiss();
    }
}
