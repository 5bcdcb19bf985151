//! The lane IR, and the analyses and passes over it. [`pipeline`] lists the passes in order.

mod analysis;
mod builder;
mod ir;
pub mod lower;
pub mod opt;
mod pipeline;
mod plan;
pub mod safety;
#[cfg(test)]
mod tests;

pub use analysis::*;
pub use builder::{Branch, Builder, Pass, Rewriter, Unchanged, rewrite};
pub use ir::*;
pub(crate) use pipeline::named_passes;
pub use pipeline::{Checking, Job, NamedPass, Verified, passes};
pub use plan::Plan;
pub(crate) use plan::chosen;
