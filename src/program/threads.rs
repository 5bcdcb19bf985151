//! The threads that compile.

use std::sync::LazyLock;

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::device::HOST_THREADS;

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
pub fn builds() -> Result<&'static ThreadPool, String> {
    BUILDS.as_ref().map_err(Clone::clone)
}

/// Calls `job` on a compiler thread and waits for it.
pub fn run<T: Send>(job: impl FnOnce() -> T + Send) -> Result<T, String> {
    Ok(builds()?.install(job))
}

/// Calls `job` in the background, or drops it if there is no thread to do so.
pub fn spawn_optional(job: impl FnOnce() + Send + 'static) {
    match &*OPTIONAL {
        Ok(pool) => pool.spawn_fifo(job),
        Err(error) => tracing::warn!("{error}"),
    }
}
