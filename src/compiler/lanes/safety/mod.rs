//! The passes that make any kernel safe to run, and the verifier that holds the result to that.

mod arenas;
mod checks;
mod clear;
mod converge;
mod eliminate;
mod pointers;
mod poll;
mod unused_loads;
pub mod verifier;
mod written;

pub use arenas::add_arenas;
pub use checks::insert_checks;
pub use clear::{arrays_to_clear, clear_arrays};
pub use converge::{converge, converge_sub_groups};
pub use eliminate::{Proved, eliminate_checks, prove_checks};
pub use pointers::{addressed_statics, resolve_pointers, static_address};
pub use poll::{insert_polls, may_leave, polls};
pub use unused_loads::excuse_unused_loads;
pub use written::{as_load_or_store, note_written_buffers};
