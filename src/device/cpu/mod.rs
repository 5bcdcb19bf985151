//! The `cpu` device: vector code on all of the host's cores.
//!
//! It has no threads of its own. Whichever threads drive a launch share its groups between them.

mod image;
mod imports;
mod launch;
mod link;
mod processor;
mod self_test;
mod stack;

use std::any::Any;
use std::ptr::NonNull;
use std::sync::Arc;

use super::{
    ALIGNMENT, Contents, Device, DeviceError, DeviceInfo, DeviceKind, HOST_THREADS, HostMemory,
    Memory, MemoryKind, Op, Pages, Pool, Work, host_copy, host_fill, host_migrate,
    is_brief_on_host, task,
};
use crate::binary::CompiledKernel;
use image::Image;
use launch::Run;

/// The name that opens this device.
pub const NAME: &str = "cpu";

/// A launch of this many steps takes one thread about as long as handing it to another would.
const BRIEF_STEPS: u64 = 1 << 14;

/// Opens the host's processor.
pub fn open() -> Result<Arc<dyn Device>, DeviceError> {
    let info = DeviceInfo {
        name: NAME,
        model: processor::model(),
        kind: DeviceKind::Cpu,
        target: processor::target()?,
        compute_units: *HOST_THREADS as u32,
        memory: Pages::host_memory(),
        max_allocation: Pages::host_capacity(),
        zero_copy: true,
        arbitration: Vec::new(),
    };
    Ok(Arc::new(Cpu { info, pool: Pool::new(ALIGNMENT) }))
}

struct Cpu {
    info: DeviceInfo,
    pool: Arc<Pool>,
}

impl Device for Cpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn workers(&self) -> usize {
        *HOST_THREADS
    }

    fn self_test(&self) -> Result<(), DeviceError> {
        self_test::run()
    }

    fn allocate(
        &self,
        bytes: usize,
        _: MemoryKind,
        contents: Contents<'_>,
    ) -> Result<Arc<dyn Memory>, DeviceError> {
        Ok(Arc::new(HostMemory::allocate(&self.pool, bytes, contents)?))
    }

    fn adopt(&self, start: NonNull<u8>, _: usize) -> Option<Arc<dyn Memory>> {
        Some(Arc::new(HostMemory::adopt(start)))
    }

    fn trim(&self) {
        self.pool.trim();
    }

    fn load(&self, kernel: &CompiledKernel) -> Result<Box<dyn Any + Send + Sync>, DeviceError> {
        Ok(Box::new(Image::load(kernel)?))
    }

    fn is_brief(&self, op: &Op) -> bool {
        match op {
            Op::Launch(launch) => launch.steps().is_some_and(|steps| steps <= BRIEF_STEPS),
            _ => is_brief_on_host(op),
        }
    }

    fn start(&self, op: Op) -> Result<Box<dyn Work>, DeviceError> {
        Ok(match op {
            Op::Launch(launch) => Box::new(Run::new(launch)),
            Op::Copy { from, to } => host_copy(from, to),
            Op::Fill { to, pattern } => host_fill(to, &pattern),
            Op::CopyRect { from, to } => host_copy(from, to),
            Op::FillRect { to, pattern } => host_fill(to, &pattern),
            Op::Advise(span, advice) => task(move || span.memory.advise(&span.range, advice)),
            Op::Migrate(span) => host_migrate(span),
            Op::Expose { .. } => task(|| Ok(())),
            Op::Free(memory) => task(move || {
                drop(memory);
                Ok(())
            }),
        })
    }
}
