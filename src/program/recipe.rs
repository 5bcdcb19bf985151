//! What a build starts from, and its way through the front end.

use super::Switches;
use super::guard::guarded;
use crate::binary::Target;
use crate::compiler::{self, CompileError, Module, Source, Translation};
use crate::exec::trace_build;

/// Everything that a build starts from.
pub struct Recipe {
    /// The source text.
    pub text: String,
    /// Its file name.
    pub name: String,
    /// OpenCL build options, one word each.
    pub options: Vec<String>,
    /// The name and text of each header that is not on disk.
    pub headers: Vec<(String, String)>,
    /// How it is compiled.
    pub switches: Switches,
    /// Whether the disk cache may be used.
    pub cached: bool,
}

impl Recipe {
    /// What the front end is given. The cache is keyed on all of it.
    pub fn source(&self) -> Source<'_> {
        Source {
            text: &self.text,
            name: &self.name,
            options: &self.options,
            headers: &self.headers,
        }
    }

    /// Every part of [`Self::source`] that the preprocessor reads.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.source().texts()
    }

    /// Runs the front end. It needs a compiler thread.
    pub fn parse(&self, target: Target) -> Result<(Translation, Module), CompileError> {
        let clang = || guarded(&self.name, || compiler::translate(self.source(), target));
        let translate = || trace_build("clang", &self.name, clang);
        // LLVM loads while clang runs. If that fails, import says so.
        let translation = rayon::join(translate, || guarded(&self.name, compiler::load_llvm)).0?;
        let module = import(&self.name, &translation.bitcode, target)?;
        Ok((translation, module))
    }
}

/// The second half of the front end. `subject` names what is compiled.
pub fn import(subject: &str, bitcode: &[u8], target: Target) -> Result<Module, CompileError> {
    // Loading registers LLVM's destructors, so it has a guard of its own, older than the next.
    guarded(subject, compiler::load_llvm)?;
    trace_build("import", subject, || guarded(subject, || Module::import(bitcode, target)))
}
