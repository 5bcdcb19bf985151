//! The host's side of the [status record](crate::binary::block::status).

use std::mem::offset_of;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU32};

use static_assertions::const_assert_eq;

use crate::binary::block::status;

/// How an operation that the device carried out came to an end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    /// It ran to its end.
    #[default]
    Finished,
    /// [`Work::stop`](super::Work::stop) may have cut it short.
    Stopped,
    /// A check failed.
    Fault {
        /// The index into the kernel's sites.
        site: u32,
        /// The byte offset that the kernel reported.
        offset: i64,
    },
}

impl Ending {
    /// Reads the two fields of a status record, for a device that copies it back.
    pub fn decode(state: u32, offset: i64) -> Self {
        match state {
            status::RUNNING => Self::Finished,
            status::STOPPED => Self::Stopped,
            _ => Self::Fault { site: state - status::FIRST_SITE, offset },
        }
    }
}

/// A status record in memory that host and device share. All zeros is a fresh one.
#[derive(Debug, Default)]
#[repr(C, align(16))]
pub struct StatusRecord {
    state: AtomicU32,
    offset: AtomicI64,
}

const_assert_eq!(offset_of!(StatusRecord, state), status::STATE as usize);
const_assert_eq!(offset_of!(StatusRecord, offset), status::OFFSET as usize);
const_assert_eq!(size_of::<StatusRecord>(), status::BYTES as usize);

impl StatusRecord {
    /// Readies the record for another launch.
    pub fn reset(&self) {
        self.state.store(status::RUNNING, Release);
    }

    /// Asks the launch to stop. An earlier fault is kept.
    pub fn stop(&self) {
        let _ = self.state.compare_exchange(status::RUNNING, status::STOPPED, AcqRel, Relaxed);
    }

    /// Whether the rest of the grid should still be run.
    pub fn is_running(&self) -> bool {
        self.state.load(Relaxed) == status::RUNNING
    }

    /// How the launch ended, once it has.
    pub fn ending(&self) -> Ending {
        Ending::decode(self.state.load(Acquire), self.offset.load(Acquire))
    }
}
