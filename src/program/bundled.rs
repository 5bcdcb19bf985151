//! From a bundle's code to kernels that a device has loaded.

use std::sync::Arc;

use rayon::prelude::*;

use super::variants::Policy;
use super::{Built, Variants};
use crate::binary::BundledKernel;
use crate::device::{Device, DeviceError, Executable};

/// Loads `kernels`, which were compiled for the device. It needs a compiler thread.
pub fn load(device: &dyn Device, kernels: Vec<BundledKernel>) -> Result<Built, DeviceError> {
    let load = |BundledKernel { generic, .. }| {
        let generic = Executable::load(device, generic)?;
        Ok(Arc::new(Variants::new(generic, Policy::Generic, Box::new(|_, _| Err(String::new())))))
    };
    let kernels = kernels.into_par_iter().map(load).collect::<Result<_, DeviceError>>()?;
    Ok(Built { kernels, ..Built::default() })
}
