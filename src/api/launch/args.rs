//! Arguments for a signature that is long, or is known only at run time.

use std::fmt;
use std::sync::Arc;

use super::arg::Value;
use super::params::{ArgList, SealedArguments};
use super::validate::{argument_error, check_kind};
use crate::api::memory::data::{difference, pointee_difference};
use crate::api::signature::Signature;
use crate::api::{Arg, Arguments, Error, Result};
use crate::binary::ParamKind;

/// In place of a kernel's Rust signature: its arguments are checked as they are set.
///
/// ```
/// # #[cfg(feature = "compiler")] {
/// use cruller::{Context, Dynamic, Kernel};
///
/// let program = Context::new()?.build("kernel void k(int n) {}").wait()?;
/// let kernel: Kernel<Dynamic> = program.dynamic_kernel("k")?;
/// assert!(kernel.args().with("n", 1).is_ok() && kernel.args().with("n", 1.0).is_err());
/// # }
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Debug)]
pub enum Dynamic {}

/// A kernel's arguments, set one at a time by name or position. Each is checked as it is set.
///
/// ```
/// # #[cfg(feature = "compiler")] {
/// let ctx = cruller::Context::new()?;
/// let source = "kernel void set(global int *data, int value) { data[get_global_id(0)] = value; }";
/// let set = ctx.build(source).wait()?.dynamic_kernel("set")?;
/// let mut data = ctx.svm::<i32>(3)?;
///
/// let args = set.args().with("value", 7)?.with("data", &mut data)?;
/// ctx.queue().launch(&set, 3, args)?;
/// assert_eq!(data.read().wait()?, [7, 7, 7]);
/// # }
/// # Ok::<(), cruller::Error>(())
/// ```
#[doc(alias = "clSetKernelArg")]
pub struct Args<'a> {
    signature: Arc<Signature>,
    values: Vec<Option<Arg<'a>>>,
}

/// A way to name a parameter: its name in the source, or its position counted from 0.
///
/// ```
/// # use cruller::{Args, Result};
/// fn set_size(args: Args<'_>) -> Result<Args<'_>> {
///     args.with("width", 640)?.with(3, 480)
/// }
/// ```
pub trait ParamKey: fmt::Display {
    /// The parameter's position, if `signature` has it.
    fn position(&self, signature: &Signature) -> Option<usize>;
}

impl ParamKey for usize {
    fn position(&self, signature: &Signature) -> Option<usize> {
        (*self < signature.params.len()).then_some(*self)
    }
}

impl ParamKey for &str {
    fn position(&self, signature: &Signature) -> Option<usize> {
        signature.params.iter().position(|param| param.name == *self)
    }
}

/// The position of the parameter that `key` names.
pub fn position_of(signature: &Signature, key: impl ParamKey) -> Result<usize> {
    key.position(signature).ok_or_else(|| Error::Argument {
        kernel: signature.name.clone(),
        name: key.to_string(),
        reason: format!("there is no such parameter in `{signature}`"),
    })
}

impl<'a> Args<'a> {
    pub(crate) fn new(signature: Arc<Signature>) -> Self {
        Self { values: signature.params.iter().map(|_| None).collect(), signature }
    }

    /// Sets an argument, in place of any that the parameter had.
    pub fn set(&mut self, key: impl ParamKey, argument: impl Into<Arg<'a>>) -> Result<&mut Self> {
        let (signature, argument) = (&*self.signature, argument.into());
        let position = position_of(signature, key)?;
        let param = &signature.params[position];
        let compare = |data: fn() -> _| match argument.value {
            _ if param.kind == ParamKind::Value => difference(&param.data, &data()),
            Value::Pointer { pointee, .. } => pointee_difference(&param.data, &pointee()),
            _ => pointee_difference(&param.data, &data()),
        };
        check_kind(param, &argument)
            .and_then(|()| argument.data.and_then(compare).map_or(Ok(()), Err))
            .map_err(|reason| argument_error(&signature.name, param, reason))?;
        self.values[position] = Some(argument);
        Ok(self)
    }

    /// As [`set`](Self::set), for building the arguments in one expression.
    pub fn with(mut self, key: impl ParamKey, argument: impl Into<Arg<'a>>) -> Result<Self> {
        self.set(key, argument)?;
        Ok(self)
    }
}

impl<'a> Arguments<'a, Dynamic> for Args<'a> {}

impl<'a> SealedArguments<'a, Dynamic> for Args<'a> {
    fn into_list(self, signature: &Signature) -> Result<ArgList<'a>> {
        let ours = &*self.signature;
        if !std::ptr::eq(ours, signature) && ours.params != signature.params {
            let (declared, requested) = (signature.to_string(), ours.to_string());
            let reason = "the arguments were set for another kernel".into();
            return Err(Error::Signature { declared, requested, reason });
        }
        let unset = |param| argument_error(&signature.name, param, "it was not set".into());
        let values = self.values.into_iter().zip(&signature.params);
        values.map(|(value, param)| value.ok_or_else(|| unset(param))).collect()
    }
}

impl fmt::Debug for Args<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.signature.params.iter().map(|param| &param.name);
        f.debug_map().entries(names.zip(&self.values)).finish()
    }
}
