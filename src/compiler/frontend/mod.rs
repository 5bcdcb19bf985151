//! The front end: OpenCL C to lane IR.
//!
//! clang parses and nothing more. LLVM's optimiser, which would exploit undefined behaviour before
//! it could be checked, never sees the program: calls are inlined and flow is structured on import.

mod cfg;
mod clang;
mod features;
mod import;
mod includes;
mod library;
mod llvm;
mod options;
mod signature;

use super::lanes::{self, Kernel};
use super::libllvm::Context;
use super::{CompileError, Quotes};
use crate::binary::Target;
pub use clang::{Translation, translate};
pub use includes::Includes;
use library::{Bodies, Modules};

/// Every kernel in clang's output, in order, and the lines that they came from.
pub fn import(bitcode: &[u8], target: Target) -> Result<(Vec<Kernel>, Quotes), CompileError> {
    let context = Context::new()?;
    let modules = Modules::new(&context, bitcode)?;
    let bodies = Bodies::default();
    let mut kernels = Vec::new();
    for function in modules.user.kernels() {
        let imported = import::kernel(&modules, &bodies, function, target)?;
        kernels.push(lanes::settle(&imported, target)?);
    }
    Ok((kernels, modules.quotes.take()))
}
