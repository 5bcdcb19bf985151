//! What the compiler hands to a device: targets, signatures and the compiled-kernel format.

pub mod block;
mod bundle;
mod choice;
mod data;
mod facts;
mod features;
pub mod genx;
pub mod image;
mod kernel;
mod note;
pub mod precondition;
pub mod printing;
mod profile;
mod signature;
pub mod stored;
mod target;

pub use bundle::{BundleContents, BundledKernel, BundledWide};
pub use choice::Choice;
pub use data::ProgramData;
pub use facts::{Bounds, Facts};
pub use genx::GenLayout;
pub use image::ImageKind;
pub use kernel::{CompiledKernel, Layout, Regrid, Site, SiteKind, Tiling};
pub use note::{Slowdown, SpeedNote};
pub use precondition::Precondition;
pub use profile::{Blueprint, ProfileContents, ProfiledKernel};
pub use signature::{DataType, Param, ParamKind, Scalar, Shape, Signature};
pub use target::Target;
