//! The decisions about a variant that are settled by timing it.

use serde::{Deserialize, Serialize};

/// A decision that changes how fast a variant is, and never its results. The compiler's cost model
/// makes those that it is not given, and takes the nearest legal one to any that it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Choice {
    /// Whether a kernel is laid over another grid, or its group turned, where that seems to suit it better.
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
    #[serde(rename = "Tally")]
    Privatise(bool),
    /// CPU: whether instructions are ordered to hide latency, rather than to spare registers.
    Interleave(bool),
    /// CPU: whether scattered lanes use the gather and scatter instructions, or one access each.
    Gather(bool),
    /// CPU: whether scattered lanes are first tested for lying near enough to share two wide accesses.
    Near(bool),
    /// Whether a loop that items leave at different times runs without masks until the first does.
    InStep(bool),
    /// NVIDIA: the registers that a thread may use.
    Registers(u32),
}

impl Choice {
    /// As many [registers](Self::Registers) as leave room for one block. Told nothing, the driver spares them.
    pub const AMPLE_REGISTERS: u32 = 255;

    /// The choice that a debug switch such as `tile2x4` forces.
    pub fn named(word: &str) -> Option<Self> {
        const MAX_SIDE: u32 = 16;
        let (name, numbers) =
            word.split_at(word.find(|c: char| c.is_ascii_digit()).unwrap_or(word.len()));
        let side = |text: &str| text.parse().ok().filter(|side| (1..=MAX_SIDE).contains(side));
        let numbers: Vec<u32> = numbers.split_terminator('x').map(side).collect::<Option<_>>()?;
        Some(match (name, &numbers[..]) {
            ("lanes", &[lanes @ (1 | 4 | 8 | 16)]) => Self::Lanes(lanes),
            ("tile", &[x, y]) => Self::Tile([x, y, 1]),
            ("tile", &[x, y, z]) => Self::Tile([x, y, z]),
            ("group", &[x, y]) => Self::Group([x, y, 1]),
            ("unroll", &[trips]) => Self::Unroll(trips),
            ("adjacent" | "apart", []) => Self::Adjacent(name == "adjacent"),
            ("stream", []) => Self::Stream(true),
            ("prefetch" | "no-prefetch", []) => Self::Prefetch(name == "prefetch"),
            ("tally" | "no-tally", []) => Self::Privatise(name == "tally"),
            ("gather" | "no-gather", []) => Self::Gather(name == "gather"),
            ("near" | "far", []) => Self::Near(name == "near"),
            ("interleave", []) => Self::Interleave(true),
            ("registers", []) => Self::Registers(Self::AMPLE_REGISTERS),
            ("in-step", []) => Self::InStep(true),
            _ => return None,
        })
    }
}
