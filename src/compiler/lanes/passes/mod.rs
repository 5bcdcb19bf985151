//! The passes over the lane IR, one to a file.

mod dead_code;

pub use dead_code::remove_dead_code;
