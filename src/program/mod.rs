//! Built programs: where their code comes from, and which variant of a kernel runs a launch.

mod bundled;
mod handover;
mod threads;
mod variants;

pub use bundled::load;
pub use handover::hand_over;
pub use variants::{Hint, Variants};

#[cfg(feature = "compiler")]
mod build;
#[cfg(feature = "compiler")]
mod cache;
#[cfg(feature = "compiler")]
mod factory;
#[cfg(feature = "compiler")]
mod ice;
#[cfg(feature = "compiler")]
mod precompile;
#[cfg(feature = "compiler")]
mod recipe;
#[cfg(feature = "compiler")]
mod switches;

#[cfg(feature = "compiler")]
pub use build::build;
#[cfg(feature = "compiler")]
pub use cache::Cache;
#[cfg(feature = "compiler")]
pub use factory::BuildError;
#[cfg(feature = "compiler")]
pub use ice::on_compiler_thread;
#[cfg(feature = "compiler")]
pub use precompile::{Precompiled, precompile};
#[cfg(feature = "compiler")]
pub use recipe::Recipe;
#[cfg(feature = "compiler")]
pub use switches::Switches;
#[cfg(feature = "compiler")]
pub use variants::{blueprint_fits, blueprint_for};

/// The kernels of one source, loaded on one device.
#[derive(Default)]
pub struct Built {
    /// The kernels, in source order.
    pub kernels: Vec<std::sync::Arc<Variants>>,
    /// Why each of the source's other kernels could not be compiled.
    #[cfg(feature = "compiler")]
    pub refused: Vec<crate::compiler::CompileError>,
    /// The compiler's warnings.
    pub warnings: String,
}
