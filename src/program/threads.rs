//! The threads that compile.

use std::sync::LazyLock;

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::device::{DeviceError, HOST_THREADS};
use crate::exec::{Pending, contain, promise};

/// LLVM recurses over large functions. Only the pages that are touched cost anything.
const STACK_BYTES: usize = 256 << 20;
const MAX_THREADS: usize = 8;
/// Optional variants get one thread in this many, as kernels are running meanwhile.
const CORES_PER_OPTIONAL_THREAD: usize = 4;

type Pool = LazyLock<Result<ThreadPool, String>>;

/// Two pools, so that a build never queues behind optional variants.
static BUILDS: Pool = LazyLock::new(|| pool(*HOST_THREADS));
static OPTIONAL: Pool = LazyLock::new(|| pool(*HOST_THREADS / CORES_PER_OPTIONAL_THREAD));

fn pool(threads: usize) -> Result<ThreadPool, String> {
    ThreadPoolBuilder::new()
        .num_threads(threads.clamp(1, MAX_THREADS))
        .stack_size(STACK_BYTES)
        .thread_name(|_| "cruller-compile".into())
        .build()
        .map_err(|error| format!("could not start the compiler's threads: {error}"))
}

/// The pool for work that somebody is waiting for.
fn builds() -> Result<&'static ThreadPool, String> {
    BUILDS.as_ref().map_err(Clone::clone)
}

/// Calls `job` on a compiler thread and waits for it.
pub fn run<T: Send>(job: impl FnOnce() -> T + Send) -> Result<T, String> {
    Ok(builds()?.install(job))
}

/// Calls `job` on a compiler thread, and gives its result to whoever waits.
pub fn in_background<T: Send + 'static, E: From<DeviceError> + Send + 'static>(
    job: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Pending<Result<T, E>> {
    let (promise, pending) = promise();
    let failed = |reason| Err(DeviceError::Failed(reason).into());
    match builds() {
        Ok(pool) => pool.spawn_fifo(move || promise.keep(contain(job).unwrap_or_else(failed))),
        Err(reason) => promise.keep(failed(reason)),
    }
    pending
}

/// Calls `job` in the background, or drops it if there is no thread to do so.
pub fn spawn_optional(job: impl FnOnce() + Send + 'static) {
    match &*OPTIONAL {
        Ok(pool) => pool.spawn_fifo(job),
        Err(error) => tracing::warn!("{error}"),
    }
}
