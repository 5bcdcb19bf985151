//! Turning a panic in the compiler into an internal compiler error (ICE).

use std::env;

use super::threads;
use crate::compiler::CompileError;
use crate::exec::catch_panic;

/// Calls the compiler on one of its own threads, and waits. `subject` names what is compiled.
pub fn on_compiler_thread<T: Send>(
    subject: &str,
    call: impl FnOnce() -> Result<T, CompileError> + Send,
) -> Result<T, CompileError> {
    threads::run(|| catch_ice(subject, call)).map_err(CompileError::Toolchain)?
}

/// As [`on_compiler_thread`], for a caller that is already on one.
pub fn catch_ice<T, E: From<CompileError>>(
    subject: &str,
    call: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    catch_panic(call).map_err(|reason| CompileError::Internal { kernel: subject.into(), reason })?
}

/// As [`catch_ice`], for a variant that kernel `name` can do without. Only `CRULLER_STRICT` makes it
/// fail, as a test must not pass over a fault in the compiler.
pub fn if_possible<T>(
    name: &str,
    compile: impl FnOnce() -> Result<T, CompileError>,
) -> Result<Option<T>, CompileError> {
    match catch_ice(name, compile) {
        Ok(variant) => Ok(Some(variant)),
        Err(error @ CompileError::Internal { .. }) if env::var_os("CRULLER_STRICT").is_some() => {
            Err(error)
        }
        Err(error) => {
            tracing::debug!("kernel `{name}` does without an optional variant: {error}");
            Ok(None)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_optional_variant_fails_only_by_an_ice_and_only_if_strict() {
        assert_eq!(if_possible("k", || Ok(1)), Ok(Some(1)));
        assert_eq!(if_possible::<()>("k", || Err(CompileError::Toolchain("no".into()))), Ok(None));
        let after_panic = if_possible::<()>("k", || panic!("planted"));
        assert_eq!(after_panic.is_err(), env::var_os("CRULLER_STRICT").is_some());
    }
}
