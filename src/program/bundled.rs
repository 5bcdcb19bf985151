//! From a bundle's code to kernels that a device has loaded.

use std::sync::Arc;

use rayon::prelude::*;

use super::{Built, Variants};
use crate::binary::BundledKernel;
use crate::device::{Device, DeviceError, Executable};

/// Loads `kernels`, which were compiled for the device. It needs a compiler thread.
pub fn load(device: &dyn Device, kernels: Vec<BundledKernel>) -> Result<Built, DeviceError> {
    let load = |BundledKernel { generic, variants }| {
        let variants = variants.into_iter().map(|variant| Executable::load(device, variant));
        let variants = variants.collect::<Result<_, _>>()?;
        Ok(Arc::new(Variants::bundled(Executable::load(device, generic)?, variants)))
    };
    let kernels = kernels.into_par_iter().map(load).collect::<Result<_, DeviceError>>()?;
    Ok(Built { kernels, ..Built::default() })
}
