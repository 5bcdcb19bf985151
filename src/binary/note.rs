//! Where a kernel loses speed.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A source line where a kernel loses speed. It displays as one line, with the remedy.
///
/// ```
/// # #[cfg(feature = "compiler")] {
/// let source = "kernel void pick(global const int *table, global int *keys) {
///     keys[get_global_id(0)] = table[keys[get_global_id(0)]];
/// }";
/// let pick = cruller::Context::new()?.build(source).wait()?.dynamic_kernel("pick")?;
/// let notes = pick.speed_notes();
/// assert!(notes[0].to_string().starts_with("source.cl:2: gather from `table`"));
/// # }
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SpeedNote {
    /// The source file.
    pub file: String,
    /// The line in that file.
    pub line: u32,
    /// What is slow.
    pub cause: Slowdown,
    /// The argument or array.
    pub name: String,
}

/// What a [`SpeedNote`] is about.
///
/// ```
/// # #[cfg(feature = "compiler")] {
/// use cruller::{Compilation, Slowdown, Target};
///
/// let source = "kernel void k(global int *out, int n) { out[get_global_id(0) * n] = 0; }";
/// let notes = Compilation::new(source, Target::Nvidia)?.speed_notes("k")?;
/// assert_eq!(notes[0].cause, Slowdown::Scatter);
/// # }
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Slowdown {
    /// Neighbouring work-items load from places that are not side by side.
    Gather,
    /// They store to such places.
    Scatter,
    /// A private array stays in memory. The line is that of its first use.
    Spill,
    /// A bounds check is made on every trip of a loop.
    CheckInLoop,
}

impl fmt::Display for SpeedNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const ADJACENT: &str = "have neighbouring work-items use neighbouring elements";
        let (what, remedy) = match self.cause {
            Slowdown::Gather => ("gather from", ADJACENT),
            Slowdown::Scatter => ("scatter to", ADJACENT),
            Slowdown::Spill => (
                "spill to memory of",
                "index it by constants, or by the counters of short loops with fixed bounds",
            ),
            Slowdown::CheckInLoop => (
                "bounds check on every trip for",
                "index it by the loop's counter or a clamped value, and keep sizes the same between launches",
            ),
        };
        write!(f, "{}:{}: {what} `{}`; {remedy}", self.file, self.line, self.name)
    }
}
