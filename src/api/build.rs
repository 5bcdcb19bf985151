//! Getting a program for a context, from source or from a bundle.

use std::sync::Arc;

use super::{Bundle, Context, Program, Result};
use crate::device::Device;
use crate::exec::Pending;
use crate::program::{self, Built};
#[cfg(feature = "compiler")]
use {
    super::Source,
    crate::compiler::CompileError,
    crate::program::{BuildError, Cache},
    std::path::PathBuf,
};

#[cfg(feature = "compiler")]
impl Context {
    /// Compiles every kernel in `source`, on the compiler's own threads, or finds them in the disk
    /// cache.
    #[doc(alias = "clBuildProgram")]
    pub fn build(&self, source: impl Into<Source>) -> Pending<Result<Program>> {
        self.start_build(source.into(), false)
    }

    /// As [`build`](Self::build), without bounds checks.
    ///
    /// # Safety
    /// In every launch, each access must be aligned and lie within the argument or array that it
    /// is made through, no store may go to read-only memory, and a barrier must be reached by all
    /// of a work-group or none of it.
    #[allow(unsafe_code)]
    pub unsafe fn build_unchecked(&self, source: impl Into<Source>) -> Pending<Result<Program>> {
        self.start_build(source.into(), true)
    }

    /// The folder of the disk cache, which is made if need be; `None` if `CRULLER_CACHE` is `off`.
    ///
    /// The error says why it is unusable. Builds then do without it.
    pub fn cache_folder() -> Result<Option<PathBuf>> {
        Ok(Cache::open().map_err(CompileError::Toolchain)?.map(|(_, path)| path))
    }

    fn start_build(&self, source: Source, unchecked: bool) -> Pending<Result<Program>> {
        let recipe = source.into_recipe(unchecked);
        self.start_program(move |device| {
            program::build(device.clone(), &recipe?).map_err(|error| match error {
                BuildError::Compile(error) => error.into(),
                BuildError::Device(error) => error.into(),
            })
        })
    }
}

impl Context {
    /// Loads a bundle's code for this device, in the background. It needs no compiler.
    pub fn load(&self, bundle: &Bundle) -> Pending<Result<Program>> {
        let bundle = bundle.clone();
        self.start_program(move |device| bundle.load(device))
    }

    fn start_program(
        &self,
        load: impl FnOnce(&Arc<dyn Device>) -> Result<Built> + Send + 'static,
    ) -> Pending<Result<Program>> {
        let engine = self.engine.clone();
        program::hand_over(engine.device().clone(), load, |built| Program::new(engine, built))
    }
}
