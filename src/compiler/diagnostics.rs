//! Catches what LLVM reports while it works. Left to itself, it prints that, and ends the process
//! if it is an error.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{CStr, c_void};

use inkwell::context::Context;
use inkwell::llvm_sys::LLVMDiagnosticSeverity::{LLVMDSError, LLVMDSWarning};
use inkwell::llvm_sys::core::{
    LLVMContextSetDiagnosticHandler, LLVMDisposeMessage, LLVMGetDiagInfoDescription,
    LLVMGetDiagInfoSeverity,
};
use inkwell::llvm_sys::prelude::LLVMDiagnosticInfoRef;

thread_local! {
    /// A context stays on the thread that made it.
    static COMPLAINT: RefCell<Option<String>> = const { RefCell::new(None) };
}

extern "C" fn note(info: LLVMDiagnosticInfoRef, _: *mut c_void) {
    // SAFETY: LLVM passes a live diagnostic, whose description is a C string that we must free.
    unsafe {
        if matches!(LLVMGetDiagInfoSeverity(info), LLVMDSError | LLVMDSWarning) {
            let text = LLVMGetDiagInfoDescription(info);
            COMPLAINT.set(Some(CStr::from_ptr(text).to_string_lossy().into_owned()));
            LLVMDisposeMessage(text);
        }
    }
}

/// A context whose errors and warnings go to [`complaint`].
pub fn new_context() -> Context {
    let context = Context::create();
    COMPLAINT.take();
    // SAFETY: the context is live, and the handler ignores its pointer.
    unsafe { LLVMContextSetDiagnosticHandler(context.raw(), Some(note), std::ptr::null_mut()) };
    context
}

/// The last error or warning from this thread's newest context.
pub fn complaint() -> Option<String> {
    COMPLAINT.take()
}
