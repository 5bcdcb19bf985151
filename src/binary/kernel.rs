//! A compiled kernel: bytes plus a description.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Choice, Facts, GenLayout, Precondition, ProgramData, Signature, SpeedNote, Target};

/// One variant of one kernel, ready for a device to load.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CompiledKernel {
    /// The instruction set of `code`.
    pub target: Target,
    /// The kernel's parameters, which fix its [launch block](super::block).
    pub signature: Signature,
    /// What must hold of a launch for this code to run it.
    pub facts: Facts,
    /// And what else must hold.
    #[serde(default)]
    pub precondition: Precondition,
    /// An ELF object, PTX text or Gen machine code. The first two define [`Self::ENTRY`].
    #[serde(with = "serde_bytes")]
    pub code: Vec<u8>,
    /// What it shares with its program's other kernels. Whatever stores them stores this once.
    #[serde(skip)]
    pub data: Arc<ProgramData>,
    /// Tables that only the program's wide kernels use. They follow the constants of `data`.
    #[serde(default, with = "serde_bytes")]
    pub wide_constants: Vec<u8>,
    /// The checks that can fail, indexed by the status record.
    pub sites: Vec<Site>,
    /// Whether every access is checked or proved.
    pub checked: bool,
    /// A bound on the simple operations that one work-item executes, if there is a modest one.
    pub steps: Option<u32>,
    /// Whether an item may wait for another or for the host. Groups must then start in order.
    #[serde(default)]
    pub waits: bool,
    /// Local memory that the code lays out itself, from offset 0. Local arguments follow it.
    pub local_bytes: u32,
    /// The private arrays that one work-item keeps in memory; 0 in a bundle of format 1.
    #[serde(default)]
    pub private_bytes: u32,
    /// How work-items are spread over hardware threads.
    pub tiling: Tiling,
    /// What only this kind of device needs to know.
    pub layout: Layout,
    /// The changes to this variant that might make it faster, the likeliest first.
    pub untried: Vec<Choice>,
    /// Where this variant loses speed.
    pub notes: Vec<SpeedNote>,
}

impl CompiledKernel {
    /// The symbol of the entry point.
    pub const ENTRY: &'static str = "cruller_kernel";
}

/// How a grid is cut into the groups that a device dispatches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tiling {
    /// Set if the kernel cannot observe its work-groups and the compiler chose its own. The
    /// device then dispatches enough whole groups of this size to cover the global size, in place
    /// of the user's, and the code skips the items past the end. The launch block is unchanged,
    /// but for `FIRST_GROUP`.
    pub group: Option<[u32; 3]>,
    /// The work-items along each axis that one GPU thread or lane runs. A dispatched group has
    /// its size divided by this many threads; the division is exact.
    pub items_per_thread: [u32; 3],
    /// Set, with `group`, if those groups cover another grid than the user's.
    #[serde(default)]
    pub regrid: Option<Regrid>,
}

/// Another grid with the same work-items, in which neighbours along x suit the kernel better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Regrid {
    /// This axis and x change places.
    Swapped(u8),
    /// A grid of one axis, with no offset, is cut into rows of this length.
    Rows(u32),
}

impl Regrid {
    /// The size of the new grid, given the user's.
    pub fn size(self, mut size: [u32; 3]) -> [u32; 3] {
        match self {
            Self::Swapped(axis) => size.swap(0, axis.into()),
            Self::Rows(row) => size = [row, size[0].div_ceil(row), 1],
        }
        size
    }

    /// The user's global id for an item of the new grid.
    pub fn user_id(self, id: [u32; 3]) -> [u32; 3] {
        match self {
            Self::Swapped(_) => self.size(id),
            Self::Rows(row) => [id[1].wrapping_mul(row).wrapping_add(id[0]), 0, 0],
        }
    }
}

/// The device-specific part of a kernel's description.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    /// The entry is `extern "C" fn(block: *const u8, arena: *mut u8, x_begin: u32, x_end: u32,
    /// y: u32, z: u32)` and runs that non-empty row of groups, by absolute id.
    ///
    /// `arena` is the calling worker's own, aligned to 128. It holds `workspace_bytes` for the
    /// code's private arrays and spills, and then the local memory. Local memory must be zeroed
    /// before a worker's first call of each launch; the workspace need not be. The worker must
    /// run `sfence` after its last call.
    Cpu {
        /// The size of the workspace, a multiple of 128.
        workspace_bytes: u64,
        /// The parts of it that must be zeroed along with local memory.
        #[serde(default)]
        zeroed: Vec<std::ops::Range<u64>>,
    },
    /// The entry takes the launch block by value as its one parameter. All local memory is
    /// dynamic shared memory, and a group's id is `FIRST_GROUP` plus its block index.
    Nvidia {
        /// Whether the code has a loop that may go on until the launch is stopped.
        polls: bool,
        /// Whether it runs deep groups as [`Layout::nvidia_block`] folds them.
        #[serde(default)]
        folds: bool,
        /// A launch with more work-items runs in slices, and can be stopped between them. It is
        /// [`Layout::NVIDIA_SLICE_ITEMS`] if it is not given.
        #[serde(default)]
        slice_items: Option<u64>,
    },
    /// See [`GenLayout`]. Group ids are the walker's own, so a piece starts at its first group.
    Gen(GenLayout),
}

impl Layout {
    /// The most threads along z in a CUDA block.
    pub const NVIDIA_BLOCK_DEPTH: u32 = 64;

    /// The CUDA block for a group of `threads`. One that is too deep has its layers laid end to end
    /// along y, which keeps the threads in their linear order.
    pub const fn nvidia_block(threads: [u32; 3]) -> [u32; 3] {
        let [x, y, z] = threads;
        if z > Self::NVIDIA_BLOCK_DEPTH { [x, y * z, 1] } else { threads }
    }

    /// The most stack that code for a CPU may use.
    pub const CPU_FRAME_BYTES: u32 = 1 << 20;
    /// The most work-items in one slice of a launch on NVIDIA.
    pub const NVIDIA_SLICE_ITEMS: u64 = 1 << 28;
    /// The most work-items that a CPU's thread starts between two of its own looks at the status.
    pub const CPU_RUN_ITEMS: u64 = 1 << 18;
}

/// A place in the source where a check can fail.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Site {
    /// What went wrong if this site is reported.
    pub kind: SiteKind,
    /// The argument or array accessed; empty if there is none.
    pub name: String,
    /// The position of that argument, if it is one.
    pub param: Option<u32>,
    /// The size of its elements, to turn the reported byte offset into an index.
    pub element_bytes: u32,
    /// Its size in bytes, if the source fixes it.
    pub array_bytes: Option<u64>,
    /// The source file.
    pub file: String,
    /// The line in that file.
    pub line: u32,
    /// The text of that line; empty if it is not known.
    pub text: String,
}

/// The kinds of check.
///
/// ```
/// # #[cfg(feature = "compiler")] {
/// use cruller::{Context, FaultKind, InOut};
///
/// let ctx = Context::new()?;
/// let program = ctx.build("kernel void k(global int *data) { data[1] = 7; }").wait()?;
/// let kernel = program.kernel::<(InOut<i32>,)>("k")?;
/// let error = ctx.queue().launch(&kernel, 1, (&mut ctx.svm(1)?,))?.wait().unwrap_err();
/// assert_eq!(error.fault().unwrap().kind, FaultKind::StoreOutOfBounds);
/// # }
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum SiteKind {
    /// A load outside its argument or array.
    LoadOutOfBounds,
    /// A store or atomic outside its argument or array.
    StoreOutOfBounds,
    /// An access at an address that is not a multiple of its scalar size.
    Misaligned,
    /// A store or atomic to `const` or `constant` memory.
    ReadOnly,
    /// An access through a null pointer, or one that points into nothing the launch was given.
    /// The reported offset is the address.
    WildPointer,
    /// A barrier or collective that only part of a group reached.
    DivergentBarrier,
    /// An image of integers was read or written as `float`, or the other way round.
    ImageFormat,
}
