//! From a bundle's code to kernels that a device has loaded.

use std::iter;
use std::sync::Arc;

use rayon::prelude::*;

use super::variants::{Origin, Wide};
use super::{Built, Variants};
use crate::binary::{BundledKernel, BundledWide};
use crate::device::{Constants, Device, DeviceError, Executable, load_constants};

/// Loads `kernels`, which were compiled for the device. It needs a compiler thread.
pub fn load(device: &Arc<dyn Device>, kernels: Vec<BundledKernel>) -> Result<Built, DeviceError> {
    let mut constants = Vec::new();
    for sharing in kernels.chunk_by(|a, b| Arc::ptr_eq(&a.generic.data, &b.generic.data)) {
        let loaded = load_constants(&**device, &sharing[0].generic.data)?;
        constants.extend(iter::repeat_n(loaded, sharing.len()));
    }
    let load = |(BundledKernel { generic, variants, wide }, constants): (_, Constants)| {
        let wide = load_later(device.clone(), wide, constants.clone());
        let load = |variant| Executable::load(&**device, variant, constants.clone());
        let variants = variants.into_par_iter().map(load).collect::<Result<_, _>>()?;
        Ok(Arc::new(Variants::new(load(generic)?, variants, Origin::bundle(wide))))
    };
    let kernels =
        kernels.into_par_iter().zip(constants).map(load).collect::<Result<_, DeviceError>>()?;
    Ok(Built { kernels, ..Built::default() })
}

/// Few programs launch a wide grid, so the code for one is not loaded with the rest.
fn load_later(device: Arc<dyn Device>, wide: BundledWide, constants: Constants) -> Wide {
    match wide {
        BundledWide::Same => Wide::Same,
        BundledWide::Refused => Wide::Missing(
            "that could not be compiled for the bundle; launch it from source to see why".into(),
        ),
        BundledWide::Absent => {
            Wide::Missing("a bundle of format 1 has no such code, so compile it again".into())
        }
        BundledWide::Code(code) => Wide::Later(Box::new(move || {
            let generic = Executable::load(&*device, (*code).clone(), constants.clone());
            let generic = generic.map_err(|error| error.to_string())?;
            Ok(Variants::new(generic, Vec::new(), Origin::bundle(Wide::Same)))
        })),
    }
}
