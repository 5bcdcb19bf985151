//! Passes that make a kernel faster, and that any target could do without.

mod addresses;
mod coalesce;
mod interior;
mod pad_triples;
mod privatise;
mod promote;
mod rebase;
mod regrid;
mod rotate;
mod select_elements;
mod simplify;
mod sink;
mod sink_stores;
mod spans;
mod specialise;
mod unroll;
mod version_loops;
mod write_back;

pub use addresses::canonicalise_addresses;
pub use coalesce::{Joining, coalesce_accesses, join_accesses};
pub use interior::split_interior;
pub use pad_triples::pad_triples;
pub use privatise::{Accumulator, accumulators, privatise_atomics};
pub use promote::promote;
pub use regrid::{better_grid, without_groups};
pub use rotate::rotate_loops;
pub use simplify::{simplify, simplify_source};
pub use sink::sink;
pub use sink_stores::sink_stores;
pub use specialise::{lower_global_ids, observes_groups, specialise};
pub use unroll::{Unrolling, unroll_partly};
pub use version_loops::version_loops;
pub use write_back::write_back_masked_lanes;
