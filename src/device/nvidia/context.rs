//! The GPU's primary context, and the driver objects that live in it.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};
use std::marker::PhantomData;
use std::ptr;
use std::sync::Arc;

use super::api::{self, Api, Handle, Status};
use crate::device::DeviceError;

/// Calls an entry point, and names it in the error. The caller is in an `unsafe` block.
macro_rules! cuda {
    ($context:expr, $name:ident($($argument:expr),*)) => {
        $context.check(stringify!($name), ($context.api.$name)($($argument),*))
    };
}
pub(super) use cuda;

/// The primary context of the first GPU, shared with any other CUDA code in the process.
pub struct Context {
    pub api: &'static Api,
    pub device: c_int,
    handle: Handle,
}

impl Context {
    pub fn open() -> Result<Arc<Self>, DeviceError> {
        let api = Api::get().map_err(DeviceError::Unavailable)?;
        let (mut device, mut handle) = (0, Handle::default());
        // SAFETY: each call writes one value through its pointer.
        let status = unsafe {
            match (api.device_get)(&mut device, 0) {
                Status::SUCCESS => (api.context_retain)(&mut handle, device),
                failure => failure,
            }
        };
        if status != Status::SUCCESS {
            let reason = api.describe(status);
            return Err(DeviceError::Unavailable(format!("the GPU did not open: {reason}")));
        }
        Ok(Arc::new(Self { api, device, handle }))
    }

    /// Makes the context current until the guard goes, and then restores the thread's own.
    pub fn enter(&self) -> Entered<'_> {
        // SAFETY: the context is retained. If this fails, so do the calls that follow.
        let pushed = unsafe { (self.api.context_push)(self.handle) } == Status::SUCCESS;
        Entered { context: self, pushed, _this_thread: PhantomData }
    }

    pub fn check(&self, call: &str, status: Status) -> Result<(), DeviceError> {
        if status == Status::SUCCESS { Ok(()) } else { Err(self.failure(call, status)) }
    }

    pub fn failure(&self, call: &str, status: Status) -> DeviceError {
        let text = format!("{call}: {}", self.api.describe(status));
        if status.is_fatal() { DeviceError::Lost(text) } else { DeviceError::Failed(text) }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: this undoes the one retain, and every object of ours has gone.
        let _ = unsafe { (self.api.context_release)(self.device) };
    }
}

/// See [`Context::enter`].
pub struct Entered<'a> {
    context: &'a Context,
    pushed: bool,
    _this_thread: PhantomData<*const ()>,
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        if self.pushed {
            // SAFETY: this thread pushed the context, and the pointer is valid.
            let _ = unsafe { (self.context.api.context_pop)(&mut Handle::default()) };
        }
    }
}

/// A stream, event or module, destroyed when dropped.
pub struct Owned {
    pub handle: Handle,
    context: Arc<Context>,
    destroy: unsafe extern "C" fn(Handle) -> Status,
}

impl Owned {
    /// A stream that does not wait for the default one.
    pub fn stream(context: &Arc<Context>) -> Result<Self, DeviceError> {
        let (_entered, mut handle) = (context.enter(), Handle::default());
        // SAFETY: the call writes one handle.
        unsafe { cuda!(context, stream_create(&mut handle, api::STREAM_NON_BLOCKING)) }?;
        Ok(Self { handle, context: context.clone(), destroy: context.api.stream_destroy })
    }

    /// An event that a thread can sleep on.
    pub fn event(context: &Arc<Context>) -> Result<Self, DeviceError> {
        let (_entered, mut handle) = (context.enter(), Handle::default());
        let flags = api::EVENT_BLOCKING_SYNC | api::EVENT_DISABLE_TIMING;
        // SAFETY: the call writes one handle.
        unsafe { cuda!(context, event_create(&mut handle, flags)) }?;
        Ok(Self { handle, context: context.clone(), destroy: context.api.event_destroy })
    }

    /// A module compiled from PTX text. An error has the assembler's log.
    fn module(context: &Arc<Context>, ptx: &[u8]) -> Result<Self, DeviceError> {
        let (_entered, mut handle) = (context.enter(), Handle::default());
        let text = [ptx, b"\0"].concat();
        let mut log = [0_u8; 4096];
        let mut options = [api::JIT_ERROR_LOG_BUFFER, api::JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        // A number is passed in place of a pointer.
        let mut values =
            [log.as_mut_ptr().cast::<c_void>(), ptr::without_provenance_mut(log.len())];
        let (count, options, values) = (options.len(), options.as_mut_ptr(), values.as_mut_ptr());
        // SAFETY: the text is terminated, both arrays have `count` items, and the log has room.
        let loaded = unsafe {
            cuda!(
                context,
                module_load(&mut handle, text.as_ptr().cast(), count as u32, options, values)
            )
        };
        loaded.map_err(|error| match (error, CStr::from_bytes_until_nul(&log)) {
            (DeviceError::Failed(text), Ok(log)) if !log.is_empty() => {
                DeviceError::Failed(format!("{text}: {}", log.to_string_lossy().trim_end()))
            }
            (error, _) => error,
        })?;
        Ok(Self { handle, context: context.clone(), destroy: context.api.module_unload })
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        let _entered = self.context.enter();
        // SAFETY: the handle is ours, of the kind that `destroy` takes, and nothing still uses it.
        let _ = unsafe { (self.destroy)(self.handle) };
    }
}

/// A kernel's entry point, which takes one parameter.
pub struct Function {
    handle: Handle,
    module: Owned,
}

impl Function {
    /// Compiles `ptx` and finds `name` in it.
    pub fn load(context: &Arc<Context>, ptx: &[u8], name: &str) -> Result<Self, DeviceError> {
        let module = Owned::module(context, ptx)?;
        let (_entered, mut handle) = (context.enter(), Handle::default());
        let name = [name.as_bytes(), b"\0"].concat();
        // SAFETY: the module is loaded and the name is terminated.
        unsafe {
            cuda!(context, module_function(&mut handle, module.handle, name.as_ptr().cast()))
        }?;
        Ok(Self { handle, module })
    }

    /// Enqueues `groups` groups of `threads` threads. The driver copies `parameter` at once.
    ///
    /// # Safety
    /// The context is current, `parameter` has the size that the kernel declares, and all that the
    /// kernel reaches stays valid until it has ended.
    pub unsafe fn launch(
        &self,
        stream: Handle,
        [gx, gy, gz]: [u32; 3],
        [tx, ty, tz]: [u32; 3],
        shared_bytes: u32,
        parameter: &[u8],
    ) -> Result<(), DeviceError> {
        let mut parameters = [parameter.as_ptr().cast_mut().cast::<c_void>()];
        let (list, extra) = (parameters.as_mut_ptr(), ptr::null_mut());
        let context = &self.module.context;
        // SAFETY: the caller's promise; the parameter is only read.
        unsafe {
            cuda!(
                context,
                launch(self.handle, gx, gy, gz, tx, ty, tz, shared_bytes, stream, list, extra)
            )
        }
    }
}
