//! Safe, awaited OpenCL C kernels on Intel Gen GPUs, NVIDIA GPUs and the CPU.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("cruller runs on x86-64 Linux only");

mod api;
mod binary;
#[cfg(feature = "compiler")]
mod compiler;
mod device;
mod exec;
mod i915;
mod program;
#[cfg(feature = "sim")]
#[doc(hidden)]
pub mod sim;

pub use api::*;
pub use binary::{SiteKind as FaultKind, Target};
pub use bytemuck;
#[cfg(feature = "compiler")]
pub use compiler::{CompileError, Listing};
pub use device::{Arbitration, Counts, DeviceError, DeviceInfo, DeviceKind, MemoryKind};
pub use exec::{Fault, Pending, Status, Timings};
pub use half::f16;

/// A kernel's parameters, as its source declares them.
pub mod signature {
    pub use crate::binary::{DataType, Param, ParamKind, Scalar, Shape, Signature};
}
