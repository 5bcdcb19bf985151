//! NVIDIA GPUs, through the CUDA driver, which is loaded at run time.
#![allow(unsafe_code)]

mod api;
mod context;
mod function;
mod gpu;
mod idle;
mod memory;
mod pool;
mod ranges;
mod rect;
mod tracker;
mod work;

use std::any::Any;
use std::ffi::{CStr, c_int};
use std::sync::Arc;

use super::{
    Contents, Device, DeviceError, DeviceInfo, DeviceKind, Memory, MemoryKind, Op, Work, task,
};
use crate::binary::{CompiledKernel, Target};
use context::{Context, cuda};
use function::Function;
use gpu::Gpu;
use memory::Allocation;
use tracker::Trackers;
use work::{InFlight, Job, Kernel};

/// Volta, the first with the PTX that the compiler emits.
const OLDEST_CAPABILITY: c_int = 7;

/// Opens the first GPU that `CUDA_VISIBLE_DEVICES` leaves visible.
pub fn open() -> Result<Arc<dyn Device>, DeviceError> {
    let context = Context::open()?;
    let info = describe(&context)?;
    let gpu = Gpu::new(context, info.max_allocation as usize)?;
    Ok(Arc::new(Nvidia { info, trackers: Trackers::new(&gpu)?, gpu }))
}

struct Nvidia {
    info: DeviceInfo,
    gpu: Arc<Gpu>,
    trackers: Arc<Trackers>,
}

fn describe(context: &Context) -> Result<DeviceInfo, DeviceError> {
    let device = context.device;
    let attribute = |attribute| {
        let mut value = 0;
        // SAFETY: the call writes one integer.
        unsafe { cuda!(context, device_attribute(&mut value, attribute, device)) }.map(|()| value)
    };
    let (mut name, mut bytes) = ([0_u8; 256], 0);
    // SAFETY: the first call writes at most the length given, and the second one size.
    unsafe {
        cuda!(context, device_name(name.as_mut_ptr().cast(), name.len() as c_int, device))?;
        cuda!(context, device_memory(&mut bytes, device))?;
    }
    let model = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();

    let major = attribute(api::ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    if major < OLDEST_CAPABILITY {
        let minor = attribute(api::ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        return Err(DeviceError::Unavailable(format!(
            "{model} has compute capability {major}.{minor}; {OLDEST_CAPABILITY}.0 is needed"
        )));
    }
    Ok(DeviceInfo {
        name: "nvidia",
        model: model.into(),
        kind: DeviceKind::Gpu,
        target: Target::Nvidia,
        compute_units: attribute(api::ATTRIBUTE_MULTIPROCESSOR_COUNT)? as u32,
        max_allocation: bytes as u64,
        zero_copy: false,
        arbitration: Vec::new(),
    })
}

impl Device for Nvidia {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// One sleeps on a long kernel while the other finishes transfers and short ones.
    fn drivers(&self) -> usize {
        2
    }

    fn self_test(&self) -> Result<(), DeviceError> {
        self.trackers.self_test()
    }

    fn allocate(
        &self,
        bytes: usize,
        kind: MemoryKind,
        contents: Contents<'_>,
    ) -> Result<Arc<dyn Memory>, DeviceError> {
        Ok(Arc::new(Allocation::new(&self.gpu, bytes, kind, contents)?))
    }

    fn load(&self, kernel: &CompiledKernel) -> Result<Box<dyn Any + Send + Sync>, DeviceError> {
        let function = Function::load(&self.gpu.context, &kernel.code, CompiledKernel::ENTRY)?;
        let data = &kernel.constants;
        let upload =
            || Allocation::new(&self.gpu, data.len(), MemoryKind::Device, Contents::Copy(data));
        let constants = (!data.is_empty()).then(upload).transpose()?;
        Ok(Box::new(Kernel { function, constants }))
    }

    fn start(&self, op: Op) -> Result<Box<dyn Work>, DeviceError> {
        let enqueue = |job| InFlight::start(&self.trackers, job);
        match op {
            Op::Launch(launch) => enqueue(Job::Launch(launch)),
            Op::Copy { from, to } => enqueue(Job::Copy { from, to }),
            Op::Fill { to, pattern } => enqueue(Job::Fill { to, pattern }),
            Op::CopyRect { from, to } => enqueue(Job::CopyRect { from, to }),
            Op::FillRect { to, pattern } => enqueue(Job::FillRect { to, pattern }),
            Op::Advise(span, advice) => Ok(task(move || span.memory.advise(&span.range, advice))),
            Op::Expose { span, write } => {
                Ok(task(move || span.memory_as::<Allocation>()?.expose(&span.range, write)))
            }
            Op::Migrate(span) => {
                Ok(task(move || span.memory_as::<Allocation>()?.upload(&span.range)))
            }
            Op::Free(memory) => Ok(task(move || {
                drop(memory);
                Ok(())
            })),
        }
    }
}
