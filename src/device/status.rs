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
    Fault(FailedCheck),
}

/// What a kernel records of its first fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FailedCheck {
    /// The index into the kernel's sites.
    pub site: u32,
    /// The byte offset of the access.
    pub offset: i64,
    /// The global id of the work-item.
    pub item: [u32; 3],
}

/// A status record in memory that host and device share. All zeros is a fresh one.
#[derive(Debug, Default)]
#[repr(C, align(16))]
pub struct StatusRecord {
    state: AtomicU32,
    offset: AtomicI64,
    item: [AtomicU32; 3],
}

const_assert_eq!(offset_of!(StatusRecord, state), status::STATE as usize);
const_assert_eq!(offset_of!(StatusRecord, offset), status::OFFSET as usize);
const_assert_eq!(offset_of!(StatusRecord, item), status::ITEM as usize);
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
        match self.state.load(Acquire) {
            status::RUNNING => Ending::Finished,
            status::STOPPED => Ending::Stopped,
            state => Ending::Fault(FailedCheck {
                site: state - status::FIRST_SITE,
                offset: self.offset.load(Acquire),
                item: self.item.each_ref().map(|id| id.load(Acquire)),
            }),
        }
    }
}
