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
mod engine;
mod failure;
mod fault;
mod hazards;
mod plan;
mod promise;
mod ranges;
mod region;
mod status;
mod wait;

pub use backlog::Backlog;
pub use command::Command;
pub use deadline::cancel_at;
pub use engine::Engine;
pub use failure::{Cause, Failure, contain};
pub use fault::Fault;
pub use plan::Plan;
pub use promise::{Pending, Promise, promise};
pub use region::Region;
pub use status::{Status, Timings};
