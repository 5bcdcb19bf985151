//! An OpenCL 1.2 driver on cruller's public API, so that real programs can serve as tests.
//!
//! It is loaded through the ICD loader, and runs on the device that `Context::new` picks. Kernels are
//! always checked. Since many programs carry on when a launch fails, [`log`] reports what happened.
//!
//! The contract of each `unsafe fn` here is that of the OpenCL call which it serves: handles are live
//! and of the right kind, and pointers reach as far as the counts beside them say.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn, non_snake_case, clippy::too_many_arguments)]

#[macro_use]
mod abi;
mod capture;
mod device;
mod event;
mod image;
mod kernel;
mod launch;
mod log;
mod memory;
mod program;
mod queue;
mod transfer;

use std::ffi::{CStr, c_char, c_void};
use std::sync::LazyLock;
use std::{mem, process, ptr};

use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::cl_platform_id;

use abi::{release, retain};

const SLOTS: usize = size_of::<cl_icd_dispatch>() / size_of::<usize>();

/// The table through which the loader makes every call.
static DISPATCH: LazyLock<cl_icd_dispatch> = LazyLock::new(|| {
    // SAFETY: the table is nothing but function pointers, and this one reads no argument.
    let mut table = unsafe {
        mem::transmute::<[extern "C" fn() -> !; SLOTS], cl_icd_dispatch>([unsupported; SLOTS])
    };
    macro_rules! counted {
        ($($retain:ident, $release:ident: $object:ty;)*) => {$(
            table.$retain = Some(retain::<$object>);
            table.$release = Some(release::<$object>);
        )*};
    }
    counted! {
        clRetainCommandQueue, clReleaseCommandQueue: queue::Queue;
        clRetainContext, clReleaseContext: device::Context;
        clRetainEvent, clReleaseEvent: event::Event;
        clRetainKernel, clReleaseKernel: kernel::Kernel;
        clRetainMemObject, clReleaseMemObject: memory::Memory;
        clRetainProgram, clReleaseProgram: program::Program;
        clRetainSampler, clReleaseSampler: cruller::Sampler;
    }
    table.clGetExtensionFunctionAddressForPlatform = Some(no_extension_function);
    let modules = [
        device::register,
        event::register,
        image::register,
        kernel::register,
        launch::register,
        memory::register,
        program::register,
        queue::register,
        transfer::register,
    ];
    modules.into_iter().for_each(|register| register(&mut table));
    table
});

/// What the loader looks for.
///
/// # Safety
/// `name` must be a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetExtensionFunctionAddress(name: *const c_char) -> *mut c_void {
    match CStr::from_ptr(name).to_bytes() {
        b"clIcdGetPlatformIDsKHR" => device::clGetPlatformIDs as *mut c_void,
        b"clGetPlatformInfo" => device::clGetPlatformInfo as *mut c_void,
        _ => ptr::null_mut(),
    }
}

extern "C" fn no_extension_function(_: cl_platform_id, _: *const c_char) -> *mut c_void {
    ptr::null_mut()
}

/// It cannot return an error, since calls differ in how they do.
extern "C" fn unsupported() -> ! {
    log::note("refused", "the program made an OpenCL call that this driver lacks");
    process::abort()
}
