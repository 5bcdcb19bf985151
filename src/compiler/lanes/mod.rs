//! The lane IR, and the analyses and passes over it.

mod builder;
mod eval;
mod induction;
mod ir;
mod op;
pub mod passes;
mod print;
mod range;
mod rewrite;
mod variance;
mod walk;

pub use builder::{Branch, Builder};
pub use eval::evaluate;
pub use ir::*;
pub use op::*;
pub use range::Range;
pub use rewrite::{Pass, Rewriter, Unchanged, rewrite};
pub use variance::{ALL_AXES, Axes, Scope, Step, Variance};
