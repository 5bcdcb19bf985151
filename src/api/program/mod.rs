//! Sources, bundles, and the programs and kernels that come from them.

pub mod bundle;
#[cfg(feature = "compiler")]
pub mod bundler;
#[cfg(feature = "compiler")]
pub mod compilation;
pub mod kernel;
pub mod profile;
#[cfg(feature = "compiler")]
pub mod source;
pub mod variables;
