//! The threads that compile.

use std::sync::Arc;

use rayon::{ThreadBuilder, ThreadPool, ThreadPoolBuilder};

use crate::device::HOST_THREADS;
use crate::os::sync::Mutex;
use crate::os::{self, PerProcess};

/// LLVM recurses over large functions. Only the pages that are touched cost memory.
const STACK_BYTES: u64 = 256 << 20;
const MAX_THREADS: usize = 8;
/// Optional variants get one thread in this many, as kernels are running meanwhile.
const CORES_PER_OPTIONAL_THREAD: usize = 4;
/// Under a limit on addresses, a stack takes at most one part in this many, and so does a pool.
const LIMIT_PER_STACK: u64 = 32;
const LIMIT_PER_POOL: u64 = 8;

/// Two pools, so that a build never queues behind optional variants.
static BUILDS: Pool = Pool::new(1);
static OPTIONAL: Pool = Pool::new(CORES_PER_OPTIONAL_THREAD);

struct Pool {
    cores_per_thread: usize,
    started: PerProcess<Mutex<Option<Arc<ThreadPool>>>>,
}

impl Pool {
    const fn new(cores_per_thread: usize) -> Self {
        Self { cores_per_thread, started: PerProcess::new(Mutex::default) }
    }

    fn get(&self) -> Result<Arc<ThreadPool>, String> {
        let mut started = self.started.lock();
        match &*started {
            Some(pool) => Ok(pool.clone()),
            None => Ok(started.insert(self.start()?.into()).clone()),
        }
    }

    fn start(&self) -> Result<ThreadPool, String> {
        let limit = os::address_limit();
        let stack = STACK_BYTES.min(limit / LIMIT_PER_STACK) as usize;
        let most = MAX_THREADS.min(os::threads_within(limit / LIMIT_PER_POOL, stack));
        let spawn = |it: ThreadBuilder| os::spawn("cruller-compile", stack, || it.run()).map(drop);
        // rayon sets up globals under a lock when a thread first looks for a job.
        let starting = os::delay_fork();
        let pool = ThreadPoolBuilder::new()
            .num_threads((*HOST_THREADS / self.cores_per_thread).clamp(1, most))
            .spawn_handler(spawn)
            .build()
            .map_err(|error| format!("could not start the compiler's threads: {error}"))?;
        pool.spawn_fifo(|| drop(starting));
        Ok(pool)
    }
}

/// Calls `job` on a compiler thread and waits for it.
pub fn run<T: Send>(job: impl FnOnce() -> T + Send) -> Result<T, String> {
    Ok(BUILDS.get()?.install(job))
}

/// Calls `job` on a compiler thread, or else on this one with the reason that there is none.
pub fn spawn(job: impl FnOnce(Result<(), String>) + Send + 'static) {
    match BUILDS.get() {
        Ok(pool) => pool.spawn_fifo(|| job(Ok(()))),
        Err(reason) => job(Err(reason)),
    }
}

/// Calls `job` in the background, or drops it if there is no thread to do so.
pub fn spawn_optional(job: impl FnOnce() + Send + 'static) {
    match OPTIONAL.get() {
        Ok(pool) => pool.spawn_fifo(job),
        Err(error) => tracing::warn!("{error}"),
    }
}
