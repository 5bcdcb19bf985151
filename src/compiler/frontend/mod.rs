//! The front end: OpenCL C to lane IR.
//!
//! clang parses and nothing more. LLVM's optimiser, which would exploit undefined behaviour before
//! it could be checked, never sees the program: calls are inlined and flow is structured on import.

mod cfg;
mod clang;
mod dialects;
mod features;
mod format;
mod headers;
mod import;
mod includes;
mod library;
mod llvm;
mod long_long;
mod options;
mod process;
mod signature;

use rayon::prelude::*;

use super::lanes::{Job, Kernel};
use super::libllvm::Context;
use super::{CompileError, Quotes};
use crate::binary::{Facts, Target};
pub use dialects::{Translation, translate};
pub use includes::{Includes, header_contents};
use library::{Bodies, Modules};
pub use options::ZERO_STRAY_READS;

/// What is in clang's output.
pub struct Imported {
    /// The kernels that can run, in order.
    pub kernels: Vec<Kernel>,
    /// Why each of the others cannot.
    pub refused: Vec<CompileError>,
    /// The lines that the kernels came from.
    pub quotes: Quotes,
    /// The end of the kernels' constants, which only wide kernels use.
    pub wide_constants: Vec<u8>,
}

/// Fails if there are kernels and none can run.
pub fn import(bitcode: &[u8], target: Target, is_wide: bool) -> Result<Imported, CompileError> {
    let context = Context::new()?;
    let modules = Modules::new(&context, bitcode)?;
    let bodies = Bodies::default();
    let mut statics = import::Statics::new(&modules.user);
    let import_all = |statics: &mut _, is_wide| -> Vec<_> {
        let import = |it| import::kernel(&modules, &bodies, statics, it, target, is_wide);
        modules.user.kernels().into_iter().map(import).collect()
    };
    let (mut imported, mut wide_constants) = (import_all(&mut statics, false), Vec::new());
    if is_wide {
        // Wide kernels share tables and variables with the others, which have now laid them out.
        // They may need more tables, in branches that no 32-bit id could take.
        let shared = statics.seal();
        imported = import_all(&mut statics, true);
        wide_constants = statics.data.constants[shared..].into();
    }
    statics.share(imported.iter_mut().flatten());
    let facts = Facts::default();
    let tidy = |kernel| Job::new(target, &facts).tidy(kernel);
    let tidied: Vec<_> = imported.into_par_iter().map(|kernel| kernel.map(tidy)).collect();
    let escaped = statics.escaped(tidied.iter().flatten());
    let resolved = tidied.into_par_iter().map(|kernel| {
        let mut kernel = Job::new(target, &facts).resolve(kernel?, &escaped)?;
        import::describe_printing(&mut kernel);
        Ok(kernel)
    });
    let (kernels, refused) = CompileError::set_aside(resolved.collect(), Vec::new())?;
    Ok(Imported { kernels, refused, quotes: modules.quotes.take(), wide_constants })
}
