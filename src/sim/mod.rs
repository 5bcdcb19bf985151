//! A strict simulated i915 driver and Gen9 or Gen12LP GPU.

#![allow(unsafe_code)]

use crate::i915::Driver;
use rustix::io::Errno;
use std::sync::Arc;

/// The GPU to simulate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// Skylake GT2 (Gen9), PCI id 0x1912.
    Skylake,
    /// Tiger Lake GT2 (Gen12LP), PCI id 0x9a49.
    TigerLake,
}

/// How a [`Simulator`] behaves.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// The GPU.
    pub part: Part,
    /// Decides the order in which groups run and their threads interleave.
    pub seed: u64,
    /// Stands in for the kernel's time limit: a submission that executes more instructions hangs.
    pub hang_after_instructions: u64,
}

impl Config {
    /// The defaults for `part`.
    pub fn new(part: Part) -> Self {
        Self { part, seed: 0, hang_after_instructions: 400_000_000 }
    }
}

/// What the EUs have executed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// `GPGPU_WALKER` commands.
    pub walkers: u64,
    /// Instructions issued, of any kind and width, summed over threads.
    pub instructions: u64,
    /// The `send` instructions among them.
    pub sends: u64,
}

/// The order in which an EU picks among its ready threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arbitration {
    /// The oldest thread goes first.
    OldestFirst,
    /// Threads take turns.
    RoundRobin,
}

/// A failure that a test can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Injection {
    /// The submission hangs: its fence gives `EIO` and its context is guilty.
    Hang,
    /// Another client's hang resets the GPU under the submission: its fence gives `EAGAIN`.
    Bystander,
    /// The submission runs out of time and is cancelled: its fence gives `EINTR`.
    Timeout,
}

/// One open render node of a simulated GPU.
pub struct Simulator {}

impl Simulator {
    /// Opens the node.
    pub fn new(_config: Config) -> std::io::Result<Arc<Self>> {
        Ok(Arc::new(Self {}))
    }

    /// Totals over all finished submissions.
    pub fn counts(&self) -> Counts {
        Counts::default()
    }

    /// Takes the reasons for the ioctls and submissions rejected so far, oldest first.
    pub fn take_rejections(&self) -> Vec<String> {
        Vec::new()
    }

    /// The policy that a batch programmed last, if any did.
    pub fn arbitration(&self) -> Option<Arbitration> {
        None
    }

    /// Makes the next submission that starts fail.
    pub fn inject(&self, _injection: Injection) {}

    /// Lets `skip` more ioctls through, then fails one with `errno`.
    pub fn fail_ioctl(&self, _skip: usize, _errno: Errno) {}

    /// While paused, submissions queue up and none starts.
    pub fn set_paused(&self, _paused: bool) {}
}

impl Driver for Simulator {
    unsafe fn ioctl(&self, _request: u32, _argument: *mut std::ffi::c_void) -> Result<(), Errno> {
        Err(Errno::NODEV)
    }

    fn fence_status(&self, _fence: std::os::fd::BorrowedFd<'_>) -> Result<i32, Errno> {
        Err(Errno::NODEV)
    }
}
