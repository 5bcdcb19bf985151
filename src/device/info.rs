//! How a device describes itself and its failures.

use std::fmt;

use crate::binary::Target;

/// What a device is and can do. The limits on kernels are those of its [`Target`].
///
/// ```
/// let ctx = cruller::Context::open("cpu")?;
/// assert_eq!((ctx.info().kind, ctx.info().zero_copy), (cruller::DeviceKind::Cpu, true));
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "cl_device_id")]
pub struct DeviceInfo {
    /// The name that opens it, such as `cpu` or `sim-gen9`.
    pub name: &'static str,
    /// The product, as its maker calls it.
    pub model: String,
    /// What sort of device it is.
    pub kind: DeviceKind,
    /// The instruction set that it runs.
    pub target: Target,
    /// Processor threads, execution units or multiprocessors.
    pub compute_units: u32,
    /// The memory that it can use, in bytes. For a device that shares the host's, that is the host's.
    pub memory: u64,
    /// The largest single allocation, in bytes.
    pub max_allocation: u64,
    /// Whether host and device use the same pages, so that host access copies nothing.
    pub zero_copy: bool,
    /// The policies that a launch may choose from; empty if there is no choice.
    pub arbitration: Vec<Arbitration>,
}

/// The sorts of device.
///
/// ```
/// use cruller::{Context, DeviceKind};
///
/// assert!(Context::devices().iter().any(|device| device.kind == DeviceKind::Cpu));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "cl_device_type")]
#[non_exhaustive]
pub enum DeviceKind {
    /// The host's processor.
    Cpu,
    /// A real GPU.
    Gpu,
    /// A simulated GPU, for tests.
    Simulator,
}

/// How an execution unit picks the next of its hardware threads to run.
///
/// ```
/// let ctx = cruller::Context::new()?;
/// let policy = cruller::Arbitration::OldestFirst;
/// let queue = ctx.queue().with_arbitration(policy);
/// assert_eq!(queue.is_ok(), ctx.info().arbitration.contains(&policy));
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "cl_intel_thread_arbitration")]
#[non_exhaustive]
pub enum Arbitration {
    /// The oldest thread that is ready.
    OldestFirst,
    /// Each ready thread in turn.
    RoundRobin,
    /// The same thread until it stalls on a dependency, then the next.
    RoundRobinAfterDependency,
}

impl fmt::Display for Arbitration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OldestFirst => "oldest first",
            Self::RoundRobin => "round robin",
            Self::RoundRobinAfterDependency => "round robin after a dependency",
        })
    }
}

/// A failure of a device or its driver.
///
/// ```
/// use cruller::{Context, DeviceError, Error};
///
/// match Context::open("intel") {
///     Ok(ctx) => assert_eq!(ctx.info().name, "intel"),
///     Err(Error::Device(DeviceError::Unavailable(reason))) => assert!(!reason.is_empty()),
///     Err(other) => return Err(other),
/// }
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DeviceError {
    /// The device is absent or unusable. The text says why, and the remedy if there is one.
    #[error("{0}")]
    Unavailable(String),
    /// There is no room for an allocation.
    #[error("out of memory: could not allocate {bytes} bytes")]
    OutOfMemory {
        /// The size that was asked for.
        bytes: u64,
    },
    /// There may be room for an allocation once freed memory is released, but that is waiting for
    /// a kernel that has not ended.
    #[error("could not allocate {bytes} bytes: freed memory is waiting for a kernel to end")]
    MemoryHeld {
        /// The size that was asked for.
        bytes: u64,
    },
    /// The device hung, was reset or went away while it held the work.
    #[error("the device was lost: {0}")]
    Lost(String),
    /// The driver refused or failed a request.
    #[error("the device failed: {0}")]
    Failed(String),
}
