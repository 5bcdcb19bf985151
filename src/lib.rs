//! Safe, awaited OpenCL C kernels on Intel Gen GPUs, NVIDIA GPUs and the CPU.
//!
//! Every access that a kernel makes is proved or checked, so running one needs no `unsafe`. Every
//! command gives an [`Event`], which is a future on any executor and also has
//! [`wait`](Event::wait).
//!
//! ```
//! # #![forbid(unsafe_code)]
//! # #[cfg(feature = "compiler")]
//! # futures::executor::block_on(async {
//! use cruller::{Context, In, InOut};
//!
//! const SOURCE: &str = "
//!     kernel void saxpy(float a, global const float *x, global float *y) {
//!         size_t i = get_global_id(0);
//!         y[i] = a * x[i] + y[i];
//!     }";
//!
//! let ctx = Context::new()?;
//! let queue = ctx.queue();
//! let program = ctx.build(SOURCE).await?;
//! let saxpy = program.kernel::<(f32, In<f32>, InOut<f32>)>("saxpy")?;
//!
//! let x = ctx.svm_from(&[1.0, 2.0, 3.0])?;
//! let mut y = ctx.svm_from(&[10.0, 20.0, 30.0])?;
//! queue.launch(&saxpy, x.len(), (2.0, &x, &mut y))?.await?;
//! assert_eq!(y.read().await?, [12.0, 24.0, 36.0]);
//!
//! // One work-item too many: "source.cl:4: kernel `saxpy`: out-of-bounds read at `x[3]` (length 3),
//! // work-item 3, in `y[i] = a * x[i] + y[i];`"
//! let error = queue.launch(&saxpy, 4, (2.0, &x, &mut y))?.await.unwrap_err();
//! assert_eq!(error.fault().unwrap().index, Some(3));
//! # Ok::<(), cruller::Error>(())
//! # }).unwrap();
//! ```
//!
//! # Where to look
//!
#![cfg_attr(feature = "compiler", doc = "Start with the [`guide`].")]
//!
//! | To | Use |
//! |---|---|
//! | choose a device, allocate and build | [`Context`] |
//! | hold data, and read or write it on the host | [`Svm`], [`Slice`], [`SliceMut`] |
//! | link nodes with pointers that kernels follow | [`Arena`], [`SvmPtr`] |
//! | name a kernel and its parameters | [`Program`], [`Kernel`], [`In`], [`InOut`], [`Local`] |
//! | pass vectors and structs | [`vector`], [`c_struct!`] |
//! | pass images and samplers | [`Image`], [`Sampler`] |
//! | set arguments by name | [`Args`] |
//! | launch, copy, fill and free | [`Queue`], [`Grid`], [`Rect`] |
//! | wait, time, cancel or set a deadline | [`Event`] |
//! | run with no LLVM | [`Bundle`], [`include_bundle!`], and `Bundler` in a build script, perhaps with a [`Profile`] |
//! | find out what went wrong | [`Error`], [`Fault`] |
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `compiler` (default) | building OpenCL C, which needs clang 19 to 22 and libclc |
//! | `sim` | the simulated GPUs `sim-gen9` and `sim-gen12`, and the module `diagnostics` |
//! | `cli` | the `cruller` command, with both of the above |

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("cruller runs on x86-64 Linux only");

mod api;
#[cfg_attr(
    not(feature = "compiler"),
    allow(dead_code, unused_imports, reason = "only the compiler writes these formats")
)]
mod binary;
#[cfg(feature = "compiler")]
mod compiler;
mod device;
mod exec;
mod i915;
#[cfg(test)]
#[cfg_attr(not(feature = "compiler"), allow(dead_code, reason = "its users need the compiler"))]
#[path = "../tests/shared/mutate.rs"]
mod mutate;
mod os;
mod program;
#[cfg(all(feature = "sim", not(feature = "test-hooks")))]
mod sim;
#[cfg(all(feature = "sim", feature = "test-hooks"))]
pub mod sim;

pub use api::*;
pub use binary::stored::Unreadable;
pub use binary::{SiteKind as FaultKind, Slowdown, SpeedNote, Target};
pub use bytemuck;
#[cfg(feature = "compiler")]
pub use compiler::{CompileError, Listing, Toolchain};
pub use device::{Advice, Arbitration, Counts, DeviceError, DeviceInfo, DeviceKind, MemoryKind};
pub use exec::{Fault, Pending, Status, Timings};
pub use half::f16;

/// The rules that span the API: programs, arguments, grids, memory, commands and failures.
///
/// [devices]: crate::Context
/// [options]: crate::Source::options
/// [shipping]: crate::Bundle
/// [images]: crate::Image
/// [kinds]: crate::MemoryKind
/// [tree]: crate::Arena
/// [limits]: crate::Event::with_deadline
/// [variants]: crate::Kernel::optimised
/// [execution]: crate::Recording
///
#[doc = include_str!("../docs/api.md")]
#[cfg(all(doc, feature = "compiler"))]
pub mod guide {}

#[cfg(all(doctest, feature = "compiler"))]
#[doc = include_str!("../README.md")]
struct Readme;
