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
