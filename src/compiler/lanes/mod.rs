//! The lane IR, and the analyses and passes over it.

mod ir;
mod op;

pub use ir::*;
pub use op::*;
