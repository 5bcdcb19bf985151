//! Kernels: PTX is assembled, and then loaded.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::{ptr, slice};

use super::api::{self, Handle, KernelNode};
use super::context::{Context, cuda};
use super::gpu::{Gpu, Stream};
use super::graph::KernelGraph;
use super::streams::STREAMS;
use crate::device::DeviceError;
use crate::os::sync::Mutex;

/// After this many launches a function is given graphs, each of which costs about as much to make.
const LAUNCHES_TO_WARM: u32 = 16;

/// The groups of one launch.
#[derive(Clone, Copy)]
pub struct Shape {
    pub groups: [u32; 3],
    pub threads: [u32; 3],
    pub shared_bytes: u32,
}

impl Shape {
    pub const ONE_THREAD: Self = Self { groups: [1; 3], threads: [1; 3], shared_bytes: 0 };
}

/// Where the result of raising the stack will come.
pub type Raising = mpsc::Receiver<Result<(), DeviceError>>;

/// A kernel's entry point, which takes one parameter.
pub struct Function {
    handle: Handle,
    /// The private memory of each thread.
    pub stack_bytes: usize,
    /// Set if the kernel waits, so that the device can count those that could still be launched.
    pub waiting: Option<Arc<()>>,
    launches: AtomicU32,
    /// One for each stream, since a graph's launches never overlap. They go before the module does.
    graphs: [Mutex<Option<KernelGraph>>; STREAMS],
    module: Module,
}

struct Module {
    handle: Handle,
    gpu: Arc<Gpu>,
}

impl Drop for Module {
    fn drop(&mut self) {
        let (handle, stack) = (self.handle, self.gpu.stack.clone());
        self.gpu.idle.defer(move |context| {
            stack.restore(context, Some(handle));
            let Ok(_entered) = context.enter_unless_lost() else { return };
            // SAFETY: the module is ours, and nothing still uses it.
            let _ = unsafe { (context.api.module_unload)(handle) };
        });
    }
}

/// The machine code for PTX text. This is the slow part of loading, and it holds up no kernel. An
/// error has the assembler's log.
fn assemble(context: &Context, ptx: &[u8]) -> Result<Vec<u8>, DeviceError> {
    // CUDA does not allow a call while `exit` destroys its globals, and this one is long.
    let _no_exit = crate::os::delay_exit()
        .ok_or_else(|| DeviceError::Failed("the process is exiting".into()))?;
    let (_entered, mut link) = (context.enter_unless_lost()?, Handle::default());
    let text = [ptx, b"\0"].concat();
    let mut log = [0_u8; 4096];
    let mut options = [api::JIT_ERROR_LOG_BUFFER, api::JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    // A number is passed in place of a pointer.
    let mut values = [log.as_mut_ptr().cast::<c_void>(), ptr::without_provenance_mut(log.len())];
    let (count, options, values) =
        (options.len() as u32, options.as_mut_ptr(), values.as_mut_ptr());
    let (mut image, mut size) = (ptr::null(), 0);
    // SAFETY: both arrays have `count` items, and they and the log outlive the link. The text is
    // terminated. The image is the link's own, and is copied before that is destroyed.
    let assembled = unsafe {
        cuda!(context, link_create(count, options, values, &mut link))?;
        let (kind, start, name) = (api::JIT_INPUT_PTX, text.as_ptr().cast(), c"kernel".as_ptr());
        let assembled = cuda!(
            context,
            link_add(link, kind, start, text.len(), name, 0, ptr::null_mut(), ptr::null_mut())
        )
        .and_then(|()| cuda!(context, link_complete(link, &mut image, &mut size)))
        .map(|()| slice::from_raw_parts(image.cast::<u8>(), size).to_vec());
        let _ = (context.api.link_destroy)(link);
        assembled
    };
    assembled.map_err(|error| match (error, CStr::from_bytes_until_nul(&log)) {
        (DeviceError::Failed(text), Ok(log)) if !log.is_empty() => {
            DeviceError::Failed(format!("{text}: {}", log.to_string_lossy().trim_end()))
        }
        (error, _) => error,
    })
}

/// Finds a function, and the private memory that each of its threads needs.
fn find(context: &Context, module: Handle, name: &[u8]) -> Result<(Handle, usize), DeviceError> {
    let (mut function, mut bytes) = (Handle::default(), 0);
    // SAFETY: the module is loaded, the name is terminated, and each query writes one value.
    unsafe {
        cuda!(context, module_function(&mut function, module, name.as_ptr().cast()))?;
        cuda!(context, function_attribute(&mut bytes, api::FUNCTION_LOCAL_SIZE_BYTES, function))?;
    }
    Ok((function, bytes as usize))
}

impl Function {
    /// Compiles `ptx` and finds `name` in it, once no kernel is running.
    pub fn load(gpu: &Arc<Gpu>, ptx: &[u8], name: &str) -> Result<Self, DeviceError> {
        let (image, name) = (assemble(&gpu.context, ptx)?, [name.as_bytes(), b"\0"].concat());
        let (module, found) = gpu.idle.run(move |context| {
            let (_entered, mut module) = (context.enter_unless_lost()?, Handle::default());
            // SAFETY: the image is what the driver's assembler gave.
            unsafe { cuda!(context, module_load(&mut module, image.as_ptr().cast())) }?;
            Ok::<_, DeviceError>((module, find(context, module, &name)))
        })?;
        let module = Module { handle: module, gpu: gpu.clone() };
        let ((handle, stack_bytes), (launches, graphs)) = (found?, Default::default());
        Ok(Self { handle, stack_bytes, waiting: None, launches, graphs, module })
    }

    /// Has the stack raised for this kernel, without waiting.
    pub fn ask_for_stack(&self) -> Raising {
        let (Module { handle, gpu }, (sender, answer)) = (&self.module, mpsc::channel());
        let (stack, bytes, module) = (gpu.stack.clone(), self.stack_bytes, *handle);
        gpu.device_memory.trim();
        gpu.idle.defer(move |context| _ = sender.send(stack.raise(context, bytes, module)));
        answer
    }

    /// Enqueues the kernel. The driver copies `parameter` at once.
    ///
    /// # Safety
    /// The context is current, `parameter` has the size that the kernel declares, and all that the
    /// kernel reaches stays valid until it has ended.
    pub unsafe fn launch(
        &self,
        Stream { handle: stream, index }: Stream,
        Shape { groups, threads, shared_bytes }: Shape,
        parameter: &[u8],
    ) -> Result<(), DeviceError> {
        let mut list = [parameter.as_ptr().cast_mut().cast::<c_void>()];
        let (function, parameters, extra) = (self.handle, list.as_mut_ptr(), ptr::null_mut());
        let context = &self.module.gpu.context;
        if let Some(index) = index.filter(|_| self.warm_up()) {
            let node = KernelNode { function, groups, threads, shared_bytes, parameters, extra };
            let mut graph = self.graphs[index].lock();
            if graph.is_none() {
                // SAFETY: the caller's promise. Without a graph, the plain launch will do.
                *graph = unsafe { KernelGraph::new(context, &node) }.ok();
            }
            if let Some(graph) = &mut *graph {
                // SAFETY: the caller's promise; the parameter is only read.
                return unsafe { graph.launch(stream, &node) };
            }
        }
        let ([gx, gy, gz], [tx, ty, tz]) = (groups, threads);
        // SAFETY: as above.
        unsafe {
            cuda!(
                context,
                launch(function, gx, gy, gz, tx, ty, tz, shared_bytes, stream, parameters, extra)
            )
        }
    }

    /// Counts a launch, and says whether there have been enough to make graphs pay.
    fn warm_up(&self) -> bool {
        let count = |launches| (launches < LAUNCHES_TO_WARM).then_some(launches + 1);
        self.launches.fetch_update(Relaxed, Relaxed, count).is_err()
    }
}
