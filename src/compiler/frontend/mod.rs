//! The front end: OpenCL C to lane IR.
//!
//! clang parses and nothing more. LLVM's optimiser, which would exploit undefined behaviour before
//! it could be checked, never sees the program: calls are inlined and flow is structured on import.

mod cfg;
mod clang;
mod import;
mod library;
mod llvm;
mod options;
mod signature;

use super::lanes::{self, Kernel};
use super::{CompileError, Quotes, Source, diagnostics};
use crate::binary::Target;
use library::{Bodies, Modules};

/// Every kernel of a source, in order, clang's warnings, and the lines that the kernels came from.
pub fn parse(
    source: Source<'_>,
    target: Target,
) -> Result<(Vec<Kernel>, String, Quotes), CompileError> {
    let output = clang::run(source, target)?;
    let context = diagnostics::new_context();
    let modules = Modules::new(&context, &output.bitcode)?;
    let bodies = Bodies::default();
    let mut kernels = Vec::new();
    for function in modules.user.kernels() {
        let imported = import::kernel(&modules, &bodies, function, target)?;
        kernels.push(lanes::settle(&imported, target)?);
    }
    Ok((kernels, output.warnings, modules.quotes.take()))
}
