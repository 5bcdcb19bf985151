//! The passes over the lane IR, one to a file.

mod addresses;
mod clear;
mod converge;
mod dead_code;
mod faults;
mod first_writes;
mod guard;
mod layout;
mod loops;
mod merge;
mod ordered_collectives;
mod pack;
mod pointers;
mod poll;
mod promote;
mod serialise;
mod simplify;
mod sink;
mod specialise;

pub use addresses::canonicalise_addresses;
pub use clear::clear_arrays;
pub use converge::converge;
pub use dead_code::remove_dead_code;
pub use guard::guard;
pub use layout::lay_out_memory;
pub use loops::{Unrolling, rotate_loops, unroll_partly};
pub use merge::merge_accesses;
pub use ordered_collectives::lower_ordered_collectives;
pub use pack::{Packing, pack};
pub use pointers::{resolve_pointers, synthetic_address};
pub use poll::insert_polls;
pub use serialise::serialise;
pub use simplify::{simplify, simplify_source};
pub use sink::sink;
pub use specialise::{lower_global_ids, observes_groups, specialise};
