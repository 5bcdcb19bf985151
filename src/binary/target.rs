//! The instruction sets that the compiler emits, and their limits.

use serde::{Deserialize, Serialize};

/// An instruction set that kernels can be compiled for.
///
/// ```
/// let target = cruller::Context::open("cpu")?.info().target;
/// assert!(target.is_cpu() && target.has_double());
/// assert_eq!(cruller::Target::Gen9.max_group_items(), 256);
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Target {
    /// Intel Gen9 graphics: Skylake to Comet Lake.
    Gen9,
    /// Intel Gen12LP graphics: Tiger Lake to Raptor Lake.
    Gen12Lp,
    /// PTX for NVIDIA GPUs of compute capability 7.0 and later.
    Nvidia,
    /// Any x86-64 processor (SSE2).
    X86V1,
    /// x86-64 with AVX2 and FMA.
    X86V3,
    /// x86-64 with AVX-512.
    X86V4,
}

impl Target {
    /// Every target.
    pub const ALL: [Self; 6] =
        [Self::Gen9, Self::Gen12Lp, Self::Nvidia, Self::X86V1, Self::X86V3, Self::X86V4];

    /// The most bytes of private arrays that one work-item may have.
    pub const MAX_PRIVATE_BYTES: u32 = 64 << 10;

    /// The name that the command line uses.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Gen9 => "gen9",
            Self::Gen12Lp => "gen12lp",
            Self::Nvidia => "nvidia",
            Self::X86V1 => "x86-64",
            Self::X86V3 => "x86-64-v3",
            Self::X86V4 => "x86-64-v4",
        }
    }

    /// Whether kernels may use `double`.
    pub const fn has_double(self) -> bool {
        !matches!(self, Self::Gen12Lp)
    }

    /// Whether this is a processor rather than a GPU.
    pub const fn is_cpu(self) -> bool {
        matches!(self, Self::X86V1 | Self::X86V3 | Self::X86V4)
    }

    /// How many work-items usually run in step. Groups that are a multiple of this waste no lanes.
    #[doc(alias = "CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE")]
    pub const fn simd_width(self) -> u32 {
        match self {
            Self::Nvidia => 32,
            Self::Gen9 | Self::Gen12Lp | Self::X86V4 => 16,
            Self::X86V3 => 8,
            Self::X86V1 => 4,
        }
    }

    /// The most work-items in one work-group.
    pub const fn max_group_items(self) -> u32 {
        match self {
            Self::Gen9 | Self::Gen12Lp => 256,
            _ => 1024,
        }
    }

    /// The most bytes of local memory in one work-group, the compiler's own included.
    pub const fn max_local_bytes(self) -> u32 {
        match self {
            Self::Gen9 | Self::Gen12Lp => 64 << 10,
            Self::Nvidia => 48 << 10,
            _ => 256 << 10,
        }
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
