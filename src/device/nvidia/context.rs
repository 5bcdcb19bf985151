//! The GPU's primary context, and the driver objects that live in it.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_uint};
use std::marker::PhantomData;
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

/// A stream, event or graph, destroyed when dropped.
pub struct Owned {
    pub handle: Handle,
    context: Arc<Context>,
    destroy: unsafe extern "C" fn(Handle) -> Status,
}

impl Owned {
    /// The object whose handle `create` stores, with the context current.
    pub fn new(
        context: &Arc<Context>,
        destroy: unsafe extern "C" fn(Handle) -> Status,
        create: impl FnOnce(*mut Handle) -> Result<(), DeviceError>,
    ) -> Result<Self, DeviceError> {
        let (_entered, mut handle) = (context.enter(), Handle::default());
        create(&mut handle).map(|()| Self { handle, context: context.clone(), destroy })
    }

    /// A stream that does not wait for the default one.
    pub fn stream(context: &Arc<Context>) -> Result<Self, DeviceError> {
        // SAFETY: the call writes one handle.
        Self::new(context, context.api.stream_destroy, |stream| unsafe {
            cuda!(context, stream_create(stream, api::STREAM_NON_BLOCKING))
        })
    }

    pub fn event(context: &Arc<Context>, flags: c_uint) -> Result<Self, DeviceError> {
        // SAFETY: the call writes one handle.
        Self::new(context, context.api.event_destroy, |event| unsafe {
            cuda!(context, event_create(event, flags))
        })
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        let _entered = self.context.enter();
        // SAFETY: the handle is ours, of the kind that `destroy` takes, and nothing still uses it.
        let _ = unsafe { (self.destroy)(self.handle) };
    }
}
