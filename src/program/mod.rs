//! Built programs: each kernel's variants, and which of them runs a launch.

#[cfg(feature = "compiler")]
mod build;
#[cfg(feature = "compiler")]
mod exit;
mod observe;
#[cfg(feature = "compiler")]
mod switches;
mod threads;
mod variants;

#[cfg(feature = "compiler")]
pub use build::{BuildError, Recipe, build, on_compiler_thread};
pub use observe::Observed;
#[cfg(feature = "compiler")]
pub use switches::Switches;
pub use variants::Variants;

/// The kernels of one source, loaded on one device.
pub struct Built {
    /// The kernels, in source order.
    pub kernels: Vec<std::sync::Arc<Variants>>,
    /// The compiler's warnings.
    pub warnings: String,
}
