//! Handing a program over to its user, once no launch can be left without code.
//!
//! CUDA loads no code while a kernel runs, and a kernel that [waits](crate::binary::CompiledKernel::waits)
//! may be waiting for a later launch of any program. So while the device has such a kernel, no
//! program is handed over until every live kernel has its generic variant.

use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use super::{Built, Variants, threads};
use crate::binary::Target;
use crate::device::{Device, DeviceError};
use crate::exec::{Command, Pending, catch_panic, promise};
use crate::os::PerProcess;
use crate::os::sync::Mutex;

/// The kernels on the process's one NVIDIA GPU that came without their generic variants.
static KERNELS: PerProcess<Mutex<Vec<Weak<Variants>>>> = PerProcess::new(Mutex::default);

/// Calls `load` on a compiler thread. Once its kernels may be launched, whoever waits is given what
/// `wrap` makes of them.
pub fn hand_over<T: Send + 'static, E: From<DeviceError> + Send + 'static>(
    device: Arc<dyn Device>,
    load: impl FnOnce(&Arc<dyn Device>) -> Result<Built, E> + Send + 'static,
    wrap: impl FnOnce(Built) -> T + Send + 'static,
) -> Pending<Result<T, E>> {
    let (promise, pending) = promise();
    threads::spawn(move |thread| {
        let mut gates = Vec::new();
        let job = || {
            let built = load(&device)?;
            gates = enrol(&*device, &built.kernels);
            Ok(wrap(built))
        };
        let failed = |reason| Err(DeviceError::Failed(reason).into());
        let result = thread.and_then(|()| catch_panic(job)).unwrap_or_else(failed);
        drop(device);
        after_all(&gates, move || promise.fulfil(result));
    });
    pending
}

/// Takes note of a program's `kernels`, which `device` has loaded. Gives the commands that must
/// retire before any of them is launched.
fn enrol(device: &dyn Device, kernels: &[Arc<Variants>]) -> Vec<Arc<Command>> {
    if device.info().target != Target::Nvidia {
        return Vec::new();
    }
    let lacks_generic = |kernel: &Arc<Variants>| kernel.generic().is_none();
    let mut all = KERNELS.lock();
    all.retain(|kernel| kernel.strong_count() > 0);
    all.extend(kernels.iter().filter(|it| lacks_generic(it)).map(Arc::downgrade));
    // Of two programs that race, the second to take the lock sees the kernels of both.
    let live = if device.has_waiting_kernel() { all.clone() } else { Vec::new() };
    drop(all);
    let lacking = live.iter().filter_map(Weak::upgrade).filter(lacks_generic);
    lacking.map(|kernel| kernel.make_generic().clone()).collect()
}

/// Has `call` made once `gates` have all opened. A compiler thread must not block on them, as their
/// jobs may be queued behind its own.
fn after_all(gates: &[Arc<Command>], call: impl FnOnce() + Send + 'static) {
    let waker = Waker::from(Arc::new(OnLastDrop(Mutex::new(Some(call)))));
    // Each gate keeps a clone of the waker until it opens.
    gates.iter().for_each(|gate| _ = gate.poll(&mut None, &waker));
}

struct OnLastDrop<F: FnOnce()>(Mutex<Option<F>>);

impl<F: FnOnce()> Wake for OnLastDrop<F> {
    fn wake(self: Arc<Self>) {}
}

impl<F: FnOnce()> Drop for OnLastDrop<F> {
    fn drop(&mut self) {
        if let Some(call) = self.0.get_mut().take() {
            call();
        }
    }
}
