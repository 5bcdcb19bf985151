//! Letting the process exit while a thread is inside LLVM.
//!
//! `exit` destroys LLVM's globals while other threads run on. Exit handlers run newest first, so one
//! registered after those globals were made can hold `exit` back until the compiler is idle.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::compiler::is_llvm_loaded;

/// How long `exit` waits for the compiler, before it ends the process without the older handlers.
const PATIENCE: Duration = Duration::from_millis(500);
/// LLVM makes some globals on first use, so the handler is registered anew around each of this many
/// calls. A handler cannot be removed, hence the limit.
const MAX_REGISTRATIONS: usize = 1024;
/// Loading many cached kernels must not use them all up before LLVM is there.
const MAX_EARLY_REGISTRATIONS: usize = 64;

static GATE: Mutex<Gate> = Mutex::new(Gate { inside: 0, registrations: 0, exiting: false });
static LEFT: Condvar = Condvar::new();

struct Gate {
    inside: usize,
    registrations: usize,
    /// Set once `exit` has been called.
    exiting: bool,
}

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    fn fflush(stream: *mut c_void) -> c_int;
    safe fn _exit(status: c_int) -> !;
}

/// Proof that `exit` will not run destructors under this thread.
pub struct Compiling(());

impl Compiling {
    /// Enters the compiler, or returns `None` if the process is exiting.
    pub fn enter() -> Option<Self> {
        let mut gate = GATE.lock();
        if gate.exiting {
            return None;
        }
        gate.inside += 1;
        gate.register();
        Some(Self(()))
    }
}

impl Drop for Compiling {
    fn drop(&mut self) {
        let mut gate = GATE.lock();
        gate.inside -= 1;
        gate.register();
        LEFT.notify_all();
    }
}

impl Gate {
    fn register(&mut self) {
        let limit = if is_llvm_loaded() { MAX_REGISTRATIONS } else { MAX_EARLY_REGISTRATIONS };
        if !self.exiting && self.registrations < limit {
            self.registrations += 1;
            // SAFETY: the handler is a plain function that ignores its argument.
            unsafe { on_exit(hold_exit, ptr::null_mut()) };
        }
    }
}

extern "C" fn hold_exit(status: c_int, _: *mut c_void) {
    let mut gate = GATE.lock();
    gate.exiting = true;
    LEFT.wait_while_for(&mut gate, |gate| gate.inside > 0, PATIENCE);
    if gate.inside > 0 {
        // SAFETY: a null stream asks for every open stream to be flushed.
        unsafe { fflush(ptr::null_mut()) };
        _exit(status);
    }
}
