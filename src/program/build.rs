//! From source to kernels that a device has loaded.

use std::sync::Arc;

use rayon::prelude::*;

use super::exit::Compiling;
use super::{Built, Switches, Variants, threads};
use crate::binary::{Facts, Target};
use crate::compiler::{CompileError, Module, Settings, Source};
use crate::device::{Device, DeviceError, Executable};
use crate::exec::contain;

/// Everything that a build starts from.
pub struct Recipe {
    /// The source text.
    pub text: String,
    /// Its file name.
    pub name: String,
    /// OpenCL build options, one word each.
    pub options: Vec<String>,
    /// How it is compiled.
    pub switches: Switches,
}

impl Recipe {
    /// Runs the front end.
    pub fn parse(&self, target: Target) -> Result<Module, CompileError> {
        Module::parse(Source { text: &self.text, name: &self.name, options: &self.options }, target)
    }
}

/// Why a build failed.
#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    /// The source could not be compiled.
    #[error(transparent)]
    Compile(#[from] CompileError),
    /// The device could not load the code.
    #[error(transparent)]
    Device(#[from] DeviceError),
}

/// Compiles and loads every kernel's generic variant in the background, then calls `done`.
pub fn build(
    device: Arc<dyn Device>,
    recipe: Recipe,
    done: impl FnOnce(Result<Built, BuildError>) + Send + 'static,
) {
    match threads::builds() {
        Ok(pool) => pool.spawn_fifo(move || done(build_now(device, recipe))),
        Err(reason) => done(Err(CompileError::Toolchain(reason).into())),
    }
}

/// Calls the compiler on one of its own threads, and waits. `subject` names what is compiled.
pub fn on_compiler_thread<T: Send>(
    subject: &str,
    call: impl FnOnce() -> Result<T, CompileError> + Send,
) -> Result<T, CompileError> {
    threads::run(|| guarded(subject, call)).map_err(CompileError::Toolchain)?
}

fn build_now(device: Arc<dyn Device>, recipe: Recipe) -> Result<Built, BuildError> {
    let module = guarded(&recipe.name, || recipe.parse(device.info().target))?;
    let Switches { settings, policy } = recipe.switches;
    let factory = Arc::new(Factory { module, settings, device });
    let kernel = |index| {
        let generic = factory.make(index, &Facts::default())?;
        let factory = factory.clone();
        let specialise = move |facts: &Facts| factory.make(index, facts).map_err(|e| e.to_string());
        Ok(Arc::new(Variants::new(generic, policy, Box::new(specialise))))
    };
    // Collected in two steps, so that the error is always that of the first kernel to have one.
    let kernels: Vec<Result<_, BuildError>> =
        (0..factory.module.signatures().len()).into_par_iter().map(kernel).collect();
    let kernels = kernels.into_iter().collect::<Result<_, _>>()?;
    Ok(Built { kernels, warnings: factory.module.warnings().into() })
}

/// Makes any variant of any kernel in one program.
struct Factory {
    module: Module,
    settings: Settings,
    device: Arc<dyn Device>,
}

impl Factory {
    fn make(&self, index: usize, facts: &Facts) -> Result<Executable, BuildError> {
        let name = self.module.signatures().nth(index).map_or("", |signature| &signature.name);
        guarded(name, || {
            let compiled = self.module.compile(index, facts, &self.settings)?;
            Ok(Executable::load(&*self.device, compiled)?)
        })
    }
}

/// Calls the compiler so that neither its panic nor the process's exit can do harm.
fn guarded<T, E: From<CompileError>>(
    subject: &str,
    call: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    let exiting = || CompileError::Toolchain("the process is exiting".into());
    let _compiling = Compiling::enter().ok_or_else(exiting)?;
    contain(call).map_err(|reason| CompileError::Internal { kernel: subject.into(), reason })?
}
