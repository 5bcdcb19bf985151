//! Device and pinned memory, recycled: the driver's own calls are slow, and its `free` waits for
//! every running kernel.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::api::{self, Status};
use super::context::Context;
use super::idle;
use crate::device::DeviceError;

const SMALLEST_CLASS: usize = 512;
/// The driver maps device memory in pages of this size.
const LARGE_PAGE: usize = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Device,
    /// Host memory that the GPU reaches at the same address, as unified addressing guarantees.
    Pinned,
}

/// Allocations in one place, and the freed ones that are kept for reuse.
pub struct Pool {
    context: Arc<Context>,
    place: Place,
    most_spare_bytes: usize,
    spare: Mutex<Spare>,
}

#[derive(Default)]
struct Spare {
    by_size: FxHashMap<usize, Vec<u64>>,
    bytes: usize,
}

impl Pool {
    pub fn new(context: &Arc<Context>, place: Place, most_spare_bytes: usize) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            place,
            most_spare_bytes,
            spare: Mutex::default(),
        })
    }

    /// At least `bytes`, aligned to 256, with whatever they last held.
    pub fn take(self: &Arc<Self>, bytes: usize) -> Result<Chunk, DeviceError> {
        let class = match bytes {
            ..LARGE_PAGE => bytes.next_power_of_two().max(SMALLEST_CLASS),
            _ => bytes.next_multiple_of(LARGE_PAGE),
        };
        let address = match self.reuse(class) {
            Some(address) => Ok(address),
            None => self.allocate(class).or_else(|_| {
                self.trim();
                self.allocate(class)
            }),
        };
        if address == Err(Status::OUT_OF_MEMORY) {
            return Err(DeviceError::OutOfMemory { bytes: bytes as u64 });
        }
        let address = address.map_err(|status| self.context.failure("alloc", status))?;
        Ok(Chunk { pool: self.clone(), address, bytes: class })
    }

    fn reuse(&self, class: usize) -> Option<u64> {
        let mut spare = self.spare.lock();
        let address = spare.by_size.get_mut(&class)?.pop()?;
        spare.bytes -= class;
        Some(address)
    }

    fn allocate(&self, bytes: usize) -> Result<u64, Status> {
        let (_entered, api) = (self.context.enter(), self.context.api);
        let (mut address, mut pointer) = (0, ptr::null_mut());
        // SAFETY: each call writes one address.
        let status = unsafe {
            match self.place {
                Place::Device => (api.alloc)(&mut address, bytes),
                Place::Pinned => {
                    (api.alloc_pinned)(&mut pointer, bytes, api::MEMHOSTALLOC_DEVICEMAP)
                }
            }
        };
        match (status, self.place) {
            (Status::SUCCESS, Place::Device) => Ok(address),
            (Status::SUCCESS, Place::Pinned) => Ok(pointer.expose_provenance() as u64),
            _ => Err(status),
        }
    }

    fn free(&self, address: u64) {
        let (context, place) = (self.context.clone(), self.place);
        idle::defer(move || {
            let (_entered, api) = (context.enter(), context.api);
            // SAFETY: `allocate` returned the address, and nothing uses it any more.
            let _ = unsafe {
                match place {
                    Place::Device => (api.free)(address),
                    Place::Pinned => {
                        (api.free_pinned)(ptr::with_exposed_provenance_mut(address as usize))
                    }
                }
            };
        });
    }

    /// Gives every spare allocation back to the driver.
    fn trim(&self) {
        let spare = std::mem::take(&mut *self.spare.lock());
        spare.by_size.into_values().flatten().for_each(|address| self.free(address));
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.trim();
    }
}

/// One allocation, which goes back to its pool when dropped.
pub struct Chunk {
    pool: Arc<Pool>,
    pub address: u64,
    bytes: usize,
}

impl Chunk {
    /// The host's pointer to pinned memory.
    pub fn host(&self) -> *mut u8 {
        debug_assert_eq!(self.pool.place, Place::Pinned);
        ptr::with_exposed_provenance_mut(self.address as usize)
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        let mut spare = self.pool.spare.lock();
        if spare.bytes + self.bytes <= self.pool.most_spare_bytes {
            spare.bytes += self.bytes;
            spare.by_size.entry(self.bytes).or_default().push(self.address);
        } else {
            drop(spare);
            self.pool.free(self.address);
        }
    }
}
