//! Keeps the driver calls that wait for every running kernel away from kernels that may not end.
//!
//! Loading or unloading a module and freeing memory all wait like that, and meanwhile block other
//! threads' calls. One of those would be the write that cancels the kernel. The GPU's primary
//! context belongs to the whole process, so this state does too.

use std::sync::mpsc;

use parking_lot::Mutex;

type Call = Box<dyn FnOnce() + Send>;

struct State {
    endless: usize,
    waiting: Vec<Call>,
}

/// Held while such a call runs, so that no endless kernel starts under it.
static STATE: Mutex<State> = Mutex::new(State { endless: 0, waiting: Vec::new() });

/// Stands for a kernel that may run until it is cancelled.
pub struct Endless(());

impl Endless {
    pub fn begin() -> Self {
        STATE.lock().endless += 1;
        Self(())
    }
}

impl Drop for Endless {
    fn drop(&mut self) {
        let mut state = STATE.lock();
        state.endless -= 1;
        if state.endless == 0 {
            state.waiting.drain(..).for_each(|call| call());
        }
    }
}

/// Makes `call` now if no endless kernel is running, and else when the last one ends. It must not
/// use this module itself.
pub fn defer(call: impl FnOnce() + Send + 'static) {
    let mut state = STATE.lock();
    if state.endless == 0 { call() } else { state.waiting.push(Box::new(call)) }
}

/// Whether a call is waiting for the endless kernels to end.
pub fn is_awaited() -> bool {
    !STATE.lock().waiting.is_empty()
}

/// As [`defer`], waiting for the result.
pub fn run<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, receiver) = mpsc::channel();
    defer(move || _ = sender.send(call()));
    receiver.recv().expect("a deferred call is always made")
}
