//! NVIDIA GPUs, through the CUDA driver, which is loaded at run time.
#![allow(unsafe_code)]

mod api;
mod block;
mod blocking;
mod context;
mod events;
mod function;
mod gpu;
mod graph;
mod idle;
mod issue;
mod memory;
mod pool;
mod records;
mod rect;
mod replay;
mod stack;
mod streams;
mod work;

use std::any::Any;
use std::ffi::{CStr, c_int};
use std::sync::{Arc, Weak};

use super::{
    Contents, Declined, Device, DeviceError, DeviceInfo, DeviceKind, Enqueued, Memory, MemoryKind,
    Op, Recorded, Span, StreamPosition, Work, host_copy, host_fill, is_brief_on_host, task,
};
use crate::binary::{CompiledKernel, Target};
use crate::os::PerProcess;
use crate::os::sync::Mutex;
use blocking::BlockingSubmit;
use context::{Context, cuda};
use function::Function;
use gpu::Gpu;
use issue::{is_for_host, slices, uploads_pattern};
use memory::Allocation;
use replay::Replay;
use streams::STREAMS;
use work::Submitter;

/// Volta, the first with the PTX that the compiler emits.
const OLDEST_CAPABILITY: c_int = 7;

/// Opens the first GPU that `CUDA_VISIBLE_DEVICES` leaves visible.
///
/// A process has it open once. Further streams would share the driver's hardware queues, and a stop
/// request could then wait behind the very kernel that it is meant to end.
pub fn open() -> Result<Arc<dyn Device>, DeviceError> {
    static OPEN: PerProcess<Mutex<Weak<Nvidia>>> = PerProcess::new(Mutex::default);
    let mut open = OPEN.lock();
    if let Some(device) = open.upgrade() {
        return Ok(device);
    }
    let context = Context::open()?;
    let info = describe(&context)?;
    let gpu = Gpu::new(context, info.max_allocation as usize)?;
    let device = Arc::new(Nvidia { info, submitter: Submitter::new(gpu.clone())?, gpu });
    *open = Arc::downgrade(&device);
    Ok(device)
}

struct Nvidia {
    info: DeviceInfo,
    gpu: Arc<Gpu>,
    submitter: Arc<Submitter>,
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
        memory: bytes as u64,
        max_allocation: bytes as u64,
        zero_copy: false,
        arbitration: Vec::new(),
    })
}

impl Device for Nvidia {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// Workers get only the few operations that no stream took at once, and each may block on one.
    fn workers(&self) -> usize {
        STREAMS
    }

    fn streams(&self) -> usize {
        STREAMS
    }

    fn self_test(&self) -> Result<(), DeviceError> {
        self.submitter.records.self_test()
    }

    fn allocate(
        &self,
        bytes: usize,
        kind: MemoryKind,
        contents: Contents<'_>,
    ) -> Result<Arc<dyn Memory>, DeviceError> {
        Ok(Arc::new(self.gpu.with_room(|| Allocation::new(&self.gpu, bytes, kind, contents))?))
    }

    fn trim(&self) {
        self.gpu.trim();
    }

    fn load_constants(&self, bytes: &[u8]) -> Result<Arc<dyn Memory>, DeviceError> {
        let upload =
            || Allocation::new(&self.gpu, bytes.len(), MemoryKind::Device, Contents::Copy(bytes));
        Ok(Arc::new(self.gpu.when_room(upload)?))
    }

    fn load(&self, kernel: &CompiledKernel) -> Result<Box<dyn Any + Send + Sync>, DeviceError> {
        Ok(Box::new(Function::load(&self.gpu, &kernel.code, CompiledKernel::ENTRY)?))
    }

    fn enqueue(&self, op: &Op, earlier: &[StreamPosition]) -> Result<Enqueued, Declined> {
        let suits_stream = match op {
            Op::Advise(..) | Op::Free(_) => false,
            Op::Expose { span, .. } if earlier.is_empty() && is_on_host(span) => false,
            Op::Expose { span, .. } => {
                span.memory_as::<Allocation>().is_ok_and(|it| it.has_mirror_at_hand(&span.range))
            }
            _ if is_for_host(op) => false,
            _ => slices(op).is_none() && (earlier.is_empty() || !uploads_pattern(op)),
        };
        if !suits_stream {
            return Err(Declined::MustStart);
        }
        Ok(self.submitter.enqueue(op, None, earlier)?)
    }

    fn record(&self, ops: &[Op]) -> Option<Arc<dyn Recorded>> {
        Replay::suits(ops).then(|| Arc::new(Replay::new(&self.submitter, ops)) as _)
    }

    fn is_brief(&self, op: &Op) -> bool {
        match op {
            Op::Expose { span, .. } => is_on_host(span),
            Op::Free(memory) => memory.frees_quickly(),
            _ => is_for_host(op) && is_brief_on_host(op),
        }
    }

    fn start(&self, op: Op) -> Result<Box<dyn Work>, DeviceError> {
        let for_host = is_for_host(&op);
        if for_host {
            // It would lift the poison from bytes that a lost device may still be writing.
            self.gpu.context.check_not_lost()?;
        }
        Ok(match op {
            Op::Copy { from, to } if for_host => host_copy(from, to),
            Op::CopyRect { from, to } if for_host => host_copy(from, to),
            Op::Fill { to, pattern } if for_host => host_fill(to, &pattern),
            Op::FillRect { to, pattern } if for_host => host_fill(to, &pattern),
            Op::Expose { span, write } if is_on_host(&span) => task(move || {
                span.memory_as::<Allocation>().map(|memory| memory.lend(&span.range, write))
            }),
            Op::Advise(span, advice) => task(move || span.memory.advise(&span.range, advice)),
            Op::Free(memory) => task(move || {
                drop(memory);
                Ok(())
            }),
            op => BlockingSubmit::start(&self.submitter, op),
        })
    }
}

fn is_on_host(span: &Span) -> bool {
    span.memory_as::<Allocation>().is_ok_and(|memory| memory.is_on_host(&span.range))
}
