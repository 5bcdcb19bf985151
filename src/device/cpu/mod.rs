//! The `cpu` device: vector code on all of the host's cores.
//!
//! It has no threads of its own. Whichever threads drive a launch share its groups between them.

mod image;
mod imports;
mod launch;
mod link;
mod memory;
mod processor;

use std::any::Any;
use std::ptr::NonNull;
use std::sync::Arc;

use super::{
    Contents, Device, DeviceError, DeviceInfo, DeviceKind, HOST_THREADS, Memory, MemoryKind, Op,
    Pages, Work, host_copy, host_fill, task,
};
use crate::binary::CompiledKernel;
use image::Image;
use launch::Run;
use memory::HostMemory;

/// The name that opens this device.
pub const NAME: &str = "cpu";

/// Opens the host's processor.
pub fn open() -> Result<Arc<dyn Device>, DeviceError> {
    Ok(Arc::new(Cpu(DeviceInfo {
        name: NAME,
        model: processor::model(),
        kind: DeviceKind::Cpu,
        target: processor::target()?,
        compute_units: *HOST_THREADS as u32,
        max_allocation: Pages::host_capacity(),
        zero_copy: true,
        arbitration: Vec::new(),
    })))
}

struct Cpu(DeviceInfo);

impl Device for Cpu {
    fn info(&self) -> &DeviceInfo {
        &self.0
    }

    fn drivers(&self) -> usize {
        *HOST_THREADS
    }

    fn allocate(
        &self,
        bytes: usize,
        _: MemoryKind,
        contents: Contents<'_>,
    ) -> Result<Arc<dyn Memory>, DeviceError> {
        Ok(Arc::new(HostMemory::allocate(bytes, contents)?))
    }

    fn adopt(&self, start: NonNull<u8>, _: usize) -> Option<Arc<dyn Memory>> {
        Some(Arc::new(HostMemory::adopt(start)))
    }

    fn load(&self, kernel: &CompiledKernel) -> Result<Box<dyn Any + Send + Sync>, DeviceError> {
        Ok(Box::new(Image::load(kernel)?))
    }

    fn start(&self, op: Op) -> Result<Box<dyn Work>, DeviceError> {
        Ok(match op {
            Op::Launch(launch) => Box::new(Run::new(launch)),
            Op::Copy { from, to } => host_copy(from, to),
            Op::Fill { to, pattern } => host_fill(to, &pattern),
            Op::CopyRect { from, to } => host_copy(from, to),
            Op::FillRect { to, pattern } => host_fill(to, &pattern),
            Op::Advise(span, advice) => task(move || span.memory.advise(&span.range, advice)),
            Op::Expose { .. } | Op::Migrate(_) => task(|| Ok(())),
            Op::Free(memory) => task(move || {
                drop(memory);
                Ok(())
            }),
        })
    }
}
