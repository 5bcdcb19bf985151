//! Sharing numbered units of work among the host threads that turn up to drive it.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread;

use super::DeviceError;

/// How many threads the host can run at once.
pub static HOST_THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// A thread takes this fraction of its even share of what is left, so that all finish together
/// even when units differ in cost.
const SHARE_FRACTION: u64 = 4;

/// The units `0..total`, handed out in runs that shrink towards the end.
pub struct Share {
    next: AtomicU64,
    total: u64,
    longest_run: u64,
    width: usize,
    crew: Mutex<Crew>,
}

#[derive(Default)]
struct Crew {
    joined: usize,
    working: usize,
    closed: bool,
    error: Option<DeviceError>,
}

impl Share {
    /// Shares `total` units, in runs of at most `longest_run`.
    pub fn new(total: u64, longest_run: u64) -> Self {
        let width = total.min(*HOST_THREADS as u64).max(1) as usize;
        Self { next: AtomicU64::new(0), total, longest_run, width, crew: Mutex::default() }
    }

    /// How many threads may join.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Calls `work` if there is room for another thread. It takes runs until there are none, or
    /// until the rest should be abandoned. The last thread to leave gets the result.
    pub fn join(
        &self,
        work: impl FnOnce(&mut Runs<'_>) -> Result<(), DeviceError>,
    ) -> Option<Result<(), DeviceError>> {
        let crew = || self.crew.lock().unwrap_or_else(PoisonError::into_inner);
        {
            let mut crew = crew();
            if crew.closed || crew.joined == self.width {
                return None;
            }
            crew.joined += 1;
            crew.working += 1;
        }
        let result = work(&mut Runs(self));
        self.next.store(self.total, Relaxed);
        let mut crew = crew();
        crew.closed = true;
        crew.working -= 1;
        crew.error = crew.error.take().or(result.err());
        (crew.working == 0).then(|| crew.error.take().map_or(Ok(()), Err))
    }
}

/// The runs of units that fall to one thread.
pub struct Runs<'a>(&'a Share);

impl Iterator for Runs<'_> {
    type Item = Range<u64>;

    fn next(&mut self) -> Option<Range<u64>> {
        let Share { next, total, longest_run, width, .. } = self.0;
        let end_from = |start: u64| {
            start + ((total - start) / (*width as u64 * SHARE_FRACTION)).clamp(1, *longest_run)
        };
        let advance = |start| (start < *total).then(|| end_from(start));
        let start = next.fetch_update(Relaxed, Relaxed, advance).ok()?;
        Some(start..end_from(start))
    }
}
