//! Calling the compiler so that neither its panic nor the process's exit can do harm.

use super::exit::Compiling;
use super::threads;
use crate::compiler::CompileError;
use crate::exec::contain;

/// Calls the compiler on one of its own threads, and waits. `subject` names what is compiled.
pub fn on_compiler_thread<T: Send>(
    subject: &str,
    call: impl FnOnce() -> Result<T, CompileError> + Send,
) -> Result<T, CompileError> {
    threads::run(|| guarded(subject, call)).map_err(CompileError::Toolchain)?
}

/// Calls the compiler on this thread. Loading LLVM registers its destructors, so it takes a call of
/// its own: only a later call's exit handler runs before them.
pub fn guarded<T, E: From<CompileError>>(
    subject: &str,
    call: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    let exiting = || CompileError::Toolchain("the process is exiting".into());
    let _compiling = Compiling::enter().ok_or_else(exiting)?;
    contain(call).map_err(|reason| CompileError::Internal { kernel: subject.into(), reason })?
}
