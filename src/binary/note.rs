//! Where a kernel loses speed.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A source line where a kernel loses speed, or a reason that a launch missed its fast code. It
/// displays as one line, with the remedy.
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
    /// The source file; empty in a note about a launch.
    pub file: String,
    /// The line in that file, or 0.
    pub line: u32,
    /// What is slow.
    pub cause: Slowdown,
    /// The argument, array or group size; empty if there is none.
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
    /// A launch could write a buffer that overlaps another argument, or that the host was using.
    Aliased,
    /// A launch had a buffer that does not start at a multiple of 64 bytes.
    Unaligned,
    /// A launch had a buffer of more than 1.75 GiB.
    HugeBuffer,
    /// A launch's grid had an offset.
    GridOffset,
    /// A launch had a group size that the bundle has no code for.
    GroupSize,
    /// A launch's group size did not divide its grid.
    RaggedGrid,
    /// A launch's accesses could not be shown to be in bounds before it ran.
    Precondition,
    /// A launch's sizes were outside those that the fast code is for.
    UnusualSizes,
}

impl fmt::Display for SpeedNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const ADJACENT: &str = "have neighbouring work-items use neighbouring elements";
        const IN_BUNDLE: &str = "use another size, or name this shape when making the bundle";
        let Self { file, line, cause, name } = self;
        let (what, remedy) = match cause {
            Slowdown::Gather => (format!("gather from `{name}`"), ADJACENT),
            Slowdown::Scatter => (format!("scatter to `{name}`"), ADJACENT),
            Slowdown::Spill => (
                format!("spill to memory of `{name}`"),
                "index it by constants, or by the counters of short loops with fixed bounds",
            ),
            Slowdown::CheckInLoop => (
                format!("bounds check on every trip for `{name}`"),
                "index it by the loop's counter or a clamped value",
            ),
            Slowdown::Aliased => (
                format!(
                    "`{name}` is written, and overlaps another argument or is shared with the host"
                ),
                "give it memory of its own",
            ),
            Slowdown::Unaligned => (
                format!("`{name}` does not start at a multiple of 64 bytes"),
                "start views at such multiples, or pass the whole buffer and an index",
            ),
            Slowdown::HugeBuffer => (
                format!("`{name}` is larger than 1.75 GiB"),
                "pass a view of the part that is used",
            ),
            Slowdown::GridOffset => ("the grid has an offset".into(), "pass that as an argument"),
            Slowdown::GroupSize => (format!("there is none for groups of {name}"), IN_BUNDLE),
            Slowdown::RaggedGrid => (
                format!("groups of {name} do not divide the grid"),
                "round the grid up to whole groups",
            ),
            Slowdown::Precondition => (
                match name.as_str() {
                    "" => "an index may be out of bounds or wrap".into(),
                    name => format!("an index into `{name}` may be out of bounds"),
                },
                "pass buffers that hold every element that the grid and the loops could reach",
            ),
            Slowdown::UnusualSizes => (
                "its sizes are outside those that the code is for".into(),
                "expect the first such launches to be slower, or name this shape when making a bundle",
            ),
        };
        match line {
            0 if file.is_empty() => write!(f, "a launch missed its fast code: {what}; {remedy}"),
            _ => write!(f, "{file}:{line}: {what}; {remedy}"),
        }
    }
}
