//! Devices: a small trait, and its implementations.
//!
//! A device trusts its caller. The layers above have checked every argument, limit and variant
//! precondition, and they start an operation only once everything that it conflicts with has
//! ended. A device therefore orders nothing, and may run what it is given in any order or at once.
//!
//! An operation goes through two calls. [`Device::start`] hands it over without waiting, and
//! [`Work::drive`] brings it to its end. The threads that drive belong to the caller, so a device
//! needs none of its own.
//!
//! A device with [streams](Device::streams) is first offered each operation through
//! [`Device::enqueue`], perhaps while those that it must follow are still running there.

mod band;
mod catalog;
mod cpu;
mod grid;
mod host;
mod info;
mod intel;
mod launch;
mod memory;
mod nvidia;
mod rect;
mod status;
mod stream;
mod window;
mod work;

use std::any::Any;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::binary::CompiledKernel;
pub use band::Band;
pub use catalog::{CATALOG, Entry};
pub use grid::{Piece, Range3};
pub use host::memory::{HostMemory, host_migrate};
pub use host::pages::Pages;
pub use host::pool::Pool;
pub use host::share::HOST_THREADS;
pub use host::transfer::{host_copy, host_fill, is_brief_on_host};
pub use info::{Arbitration, DeviceError, DeviceInfo, DeviceKind};
#[cfg(feature = "sim")]
pub use intel::Tape;
#[cfg(all(feature = "sim", feature = "test-hooks"))]
pub use intel::on_simulator;
pub use launch::{Binding, Block, Constants, Executable, Launch, Stopwatch, load_constants};
pub use memory::{ALIGNMENT, Advice, Contents, Memory, MemoryKind, Span};
pub use rect::{Pitched, Rect};
pub use status::{Ending, FailedCheck, StatusRecord};
pub use stream::{Declined, Enqueued, Recorded, StreamPosition};
pub use window::{WideRange, Window};
pub use work::{Counts, Outcome, Report, Work, is_finished, task};

/// Something that runs kernels.
///
/// The memory, kernels and work that it returns may outlive it and be dropped in any order, on any
/// thread, so each keeps alive what it needs.
pub trait Device: Send + Sync {
    /// What the device is and can do.
    fn info(&self) -> &DeviceInfo;

    /// How many worker threads should drive its work. They take work oldest first.
    fn workers(&self) -> usize {
        1
    }

    /// Runs a known-answer test that needs no compiler. A context that is choosing a device passes
    /// over one that fails, and keeps the error as the reason.
    fn self_test(&self) -> Result<(), DeviceError> {
        Ok(())
    }

    /// Allocates `bytes`, from 1 to [`DeviceInfo::max_allocation`], at a device address and a host
    /// address that are multiples of [`ALIGNMENT`]. `contents` are in place for every later operation,
    /// unless the memory [is stale](Memory::is_stale).
    fn allocate(
        &self,
        bytes: usize,
        kind: MemoryKind,
        contents: Contents<'_>,
    ) -> Result<Arc<dyn Memory>, DeviceError>;

    /// Uses host memory in place, if the device can. The caller keeps the bytes valid until every
    /// operation on them has ended.
    fn adopt(&self, _start: NonNull<u8>, _bytes: usize) -> Option<Arc<dyn Memory>> {
        None
    }

    /// Releases the freed memory that it has kept for reuse.
    fn trim(&self) {}

    /// Copies a program's tables, which are not empty, to where its kernels can read them. This is
    /// called on a compiler thread.
    fn load_constants(&self, bytes: &[u8]) -> Result<Arc<dyn Memory>, DeviceError> {
        self.allocate(bytes.len(), MemoryKind::Device, Contents::Copy(bytes))
    }

    /// Makes `kernel` ready to launch. The result comes back in [`Executable::loaded`]. This is
    /// called on a compiler thread, while other work runs.
    fn load(&self, kernel: &CompiledKernel) -> Result<Box<dyn Any + Send + Sync>, DeviceError>;

    /// Whether it has loaded a kernel that [waits](CompiledKernel::waits), and that would hold up
    /// [`Self::load`] for as long as it ran.
    fn has_waiting_kernel(&self) -> bool {
        false
    }

    /// Starts `op`, on whichever thread found it ready; that may be an async executor's. It must
    /// not wait for the device or do long work, and may leave everything to [`Work::drive`].
    ///
    /// The work owns `op` until the device has stopped touching its memory. After an error from
    /// this call or from `drive`, the device is not touching it either.
    fn start(&self, op: Op) -> Result<Box<dyn Work>, DeviceError>;

    /// Whether starting and driving `op` is sure to take at most a few microseconds. The thread
    /// that starts it then drives it at once.
    fn is_brief(&self, _op: &Op) -> bool {
        false
    }

    /// How many streams it has.
    fn streams(&self) -> usize {
        0
    }

    /// Puts `op` in a stream, to run after the operations at `earlier`, or declines and changes
    /// nothing. It does not wait. The caller keeps `op` until the work has given its outcome.
    fn enqueue(&self, _op: &Op, _earlier: &[StreamPosition]) -> Result<Enqueued, Declined> {
        Err(Declined::MustStart)
    }

    /// Prepares launches, copies and fills to be run in order many times, if it has a quicker way
    /// than one at a time. The caller keeps `ops` for as long as the result.
    fn record(&self, _ops: &[Op]) -> Option<Arc<dyn Recorded>> {
        None
    }
}

/// One operation. Its memory and kernel came from the device that it is given to.
#[derive(Clone)]
pub enum Op {
    /// Runs a kernel.
    Launch(Box<Launch>),
    /// Copies between spans that have the same length, are not empty and do not overlap.
    Copy {
        /// What is read.
        from: Span,
        /// What is written.
        to: Span,
    },
    /// Repeats a pattern over a span that is not empty.
    Fill {
        /// What is written. Its length is a multiple of the pattern's; its start need not be.
        to: Span,
        /// One element, of any size from one byte up.
        pattern: Vec<u8>,
    },
    /// As `Copy`, between rectangles of one size.
    CopyRect {
        /// What is read.
        from: Pitched,
        /// What is written.
        to: Pitched,
    },
    /// As `Fill`, over each row of a rectangle.
    FillRect {
        /// What is written.
        to: Pitched,
        /// One element.
        pattern: Vec<u8>,
    },
    /// Makes the bytes of a span, which is not empty, current at [`Memory::host`].
    ///
    /// The host goes on reading them until an operation that writes them starts, so host bytes that
    /// are already current must not be stored to again, and nor must any outside the span.
    Expose {
        /// What the host is about to use.
        span: Span,
        /// The host may also change the bytes, until the next operation on them starts. That
        /// operation must see the changes.
        write: bool,
    },
    /// Makes the bytes of a span, which is not empty, current on the device ahead of their use.
    /// The host may go on reading them.
    Migrate(Span),
    /// Calls [`Memory::advise`] for a span that is not empty. Readers may be running.
    Advise(Span, Advice),
    /// Releases memory that every other operation has finished with, by dropping it.
    Free(Arc<dyn Memory>),
}

impl Op {
    /// Whether it is a launch that [prints](Launch::prints).
    pub fn prints(&self) -> bool {
        matches!(self, Self::Launch(launch) if launch.prints())
    }

    /// Whether it is a launch with [steps to follow](Launch::has_next_step). A device runs one step
    /// at a time, so such a launch cannot go in a stream.
    pub fn has_next_step(&self) -> bool {
        matches!(self, Self::Launch(launch) if launch.has_next_step())
    }

    /// Whether it stays within its memory whatever data it finds.
    pub fn is_checked(&self) -> bool {
        !matches!(self, Self::Launch(launch) if !launch.kernel.compiled.checked)
    }
}
