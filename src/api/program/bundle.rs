//! Programs that were compiled ahead of time.
#![allow(unsafe_code)]

use std::fmt;
use std::sync::Arc;

use crate::api::{BundleError, Error, Result};
use crate::binary::{BundleContents, Target};
use crate::device::Device;
use crate::program::{self, Built};

/// A program compiled for several targets, which [`Context::load`](crate::Context::load) runs with
/// no compiler.
///
/// `cruller compile --emit bundle` and `Bundler` make one, and
/// [`include_bundle!`](crate::include_bundle) embeds it.
///
/// ```standalone_crate
/// # #![forbid(unsafe_code)]
/// use cruller::{Bundle, Context, In, InOut};
///
/// static KERNELS: Bundle = cruller::include_bundle!("../../../tests/bundles/version-1.bundle");
///
/// let ctx = Context::new()?;
/// let program = ctx.load(&KERNELS).wait()?;
/// let saxpy = program.kernel::<(f32, In<f32>, InOut<f32>)>("saxpy")?;
/// let (x, mut y) = (ctx.svm_from(&[1.0, 2.0])?, ctx.svm_from(&[10.0, 20.0])?);
/// ctx.queue().launch(&saxpy, 2, (3.0, &x, &mut y))?;
/// assert_eq!(y.read().wait()?, [13.0, 26.0]);
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone)]
pub struct Bundle(Origin);

#[derive(Clone)]
enum Origin {
    Embedded(&'static [u8]),
    Vouched(Arc<[u8]>),
}

/// Embeds the [`Bundle`] in a file, which is found as `include_bytes!` would find it.
///
/// Its code is trusted as linked code is. One that was compiled without bounds checks fails to load.
#[macro_export]
macro_rules! include_bundle {
    ($path:expr $(,)?) => {{
        const BYTES: &[u8] = ::core::include_bytes!($path);
        // SAFETY: the bytes are a file that was there when the program was built.
        unsafe { $crate::Bundle::embedded(BYTES) }
    }};
}

/// Includes what `Bundler::generate` wrote under this name in a build script.
#[macro_export]
macro_rules! include_kernels {
    ($name:literal) => {
        ::core::include!(::core::concat!(::core::env!("OUT_DIR"), "/", $name, ".rs"));
    };
}

impl Bundle {
    /// For [`include_bundle!`](crate::include_bundle).
    ///
    /// # Safety
    /// The bytes must be a part of the program, as its own code is.
    #[doc(hidden)]
    pub const unsafe fn embedded(bytes: &'static [u8]) -> Self {
        Self(Origin::Embedded(bytes))
    }

    /// A bundle that was read at run time. Damage is found when it is loaded.
    ///
    /// # Safety
    /// A bundle is machine code, and its checksum stops accidents but not forgery: the bytes must
    /// come from cruller's compiler, by a route that you trust. If they were compiled without bounds
    /// checks, every launch must also keep the rules of `Context::build_unchecked`.
    #[doc(alias = "clCreateProgramWithBinary")]
    pub unsafe fn from_bytes(bytes: impl Into<Arc<[u8]>>) -> Self {
        Self(Origin::Vouched(bytes.into()))
    }

    /// The targets that it has code for.
    pub fn targets(&self) -> Result<Vec<Target>> {
        Ok(self.contents()?.targets())
    }

    fn contents(&self) -> Result<BundleContents> {
        let (bytes, vouched) = match &self.0 {
            Origin::Embedded(bytes) => (*bytes, false),
            Origin::Vouched(bytes) => (&**bytes, true),
        };
        let contents = BundleContents::read(bytes).map_err(refusal)?;
        if !contents.checked && !vouched {
            return Err(refusal(BundleError::Unchecked));
        }
        Ok(contents)
    }

    pub(crate) fn load(&self, device: &Arc<dyn Device>) -> Result<Built> {
        let contents = self.contents()?;
        let (name, target) = (device.info().name, device.info().target);
        let kernels = contents.kernels_for(target).ok_or_else(|| {
            refusal(BundleError::NoCode {
                device: name,
                needed: target,
                present: contents.targets(),
            })
        })?;
        Ok(program::load(device, kernels.map_err(refusal)?)?)
    }
}

fn refusal(reason: impl Into<BundleError>) -> Error {
    Error::Bundle(reason.into())
}

impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Bundle").field(&self.targets()).finish()
    }
}
