//! The decisions about a variant that are settled by timing it.

use serde::{Deserialize, Serialize};

/// A decision that changes how fast a variant is, and never its results. The compiler's cost model
/// makes those that it is not given, and takes the nearest legal one to any that it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Choice {
    /// Whether a kernel is laid over another grid, where one seems to suit it better.
    Regrid(bool),
    /// CPU: the lanes of a vector; 1 is scalar code.
    Lanes(u32),
    /// The work-items along each axis that one lane or GPU thread runs.
    Tile([u32; 3]),
    /// NVIDIA: whether a thread's items along x are neighbours, rather than a row of threads apart.
    Adjacent(bool),
    /// The CPU tiles or GPU threads in a group, for a kernel that cannot observe its groups.
    Group([u32; 3]),
    /// The most trips of a long loop that are put in one.
    Unroll(u32),
    /// CPU: whether stores go past the cache.
    Stream(bool),
    /// CPU: whether loads ask ahead for what later trips and tiles will need.
    Prefetch(bool),
    /// Whether atomics on a small array go to a copy for each CPU thread or GPU group.
    Tally(bool),
    /// CPU: whether instructions are ordered to hide latency, rather than to spare registers.
    Interleave(bool),
    /// CPU: whether scattered lanes use the gather and scatter instructions, or one access each.
    Gather(bool),
    /// Whether a loop that items leave at different times runs without masks until the first does.
    InStep(bool),
    /// NVIDIA: the registers that a thread may use.
    Registers(u32),
}
