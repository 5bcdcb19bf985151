//! Device and pinned memory, recycled: the driver's own calls are slow, and its `free` waits for
//! every running kernel.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::{mem, ptr};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::api::{self, Status};
use super::context::Context;
use super::idle;
use crate::device::DeviceError;

const SMALLEST_CLASS: usize = 512;
/// Chunks up to this size are cut from one block, so many share a call to the driver.
const LARGEST_CARVED: usize = 64 << 10;
const CHUNKS_PER_BLOCK: usize = 32;
/// The driver maps device memory in pages of this size.
const LARGE_PAGE: usize = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Device,
    /// Host memory that the GPU reaches at the same address, as unified addressing guarantees.
    Pinned,
}

/// Allocations in one home, and the freed ones that are kept for reuse.
pub struct Pool {
    context: Arc<Context>,
    home: Home,
    most_spare_bytes: usize,
    spare: Mutex<Spare>,
}

#[derive(Default)]
struct Spare {
    /// The address of each chunk, and the block that it lies in.
    by_class: FxHashMap<usize, Vec<(u64, Arc<Block>)>>,
    bytes: usize,
}

impl Spare {
    fn push(&mut self, class: usize, address: u64, block: Arc<Block>) {
        self.bytes += class;
        self.by_class.entry(class).or_default().push((address, block));
    }

    fn pop(&mut self, class: usize) -> Option<(u64, Arc<Block>)> {
        self.by_class.get_mut(&class)?.pop().inspect(|_| self.bytes -= class)
    }
}

fn class_of(bytes: usize) -> usize {
    match bytes {
        ..LARGE_PAGE => bytes.next_power_of_two().max(SMALLEST_CLASS),
        _ => bytes.next_multiple_of(LARGE_PAGE),
    }
}

fn chunks_in_block(class: usize) -> usize {
    if class <= LARGEST_CARVED { CHUNKS_PER_BLOCK } else { 1 }
}

impl Pool {
    pub fn new(context: &Arc<Context>, home: Home, most_spare_bytes: usize) -> Arc<Self> {
        Arc::new(Self { context: context.clone(), home, most_spare_bytes, spare: Mutex::default() })
    }

    /// At least `bytes`, aligned to 256, with whatever they last held.
    pub fn take(self: &Arc<Self>, bytes: usize) -> Result<Chunk, DeviceError> {
        let class = class_of(bytes);
        let reused = self.spare.lock().pop(class);
        let found = reused.map_or_else(|| self.carve(class), Ok);
        let (address, block) = found.map_err(|status| match status {
            Status::OUT_OF_MEMORY => DeviceError::OutOfMemory { bytes: bytes as u64 },
            _ => self.context.failure("alloc", status),
        })?;
        Ok(Chunk { pool: self.clone(), address, class, block })
    }

    /// Whether [`take`](Self::take) would need no call to the driver.
    pub fn has_spare(&self, bytes: usize) -> bool {
        self.spare.lock().by_class.get(&class_of(bytes)).is_some_and(|list| !list.is_empty())
    }

    /// Allocates a block, gives its first chunk and keeps the rest.
    fn carve(&self, class: usize) -> Result<(u64, Arc<Block>), Status> {
        let chunks = chunks_in_block(class);
        let block = self.allocate(chunks * class).or_else(|_| {
            self.trim();
            self.allocate(chunks * class)
        })?;
        let mut spare = self.spare.lock();
        (1..chunks)
            .for_each(|at| spare.push(class, block.address + (at * class) as u64, block.clone()));
        Ok((block.address, block))
    }

    fn allocate(&self, bytes: usize) -> Result<Arc<Block>, Status> {
        let (_entered, api) = (self.context.enter(), self.context.api);
        let (mut address, mut pointer) = (0, ptr::null_mut());
        // SAFETY: each call writes one address.
        let status = unsafe {
            match self.home {
                Home::Device => (api.alloc)(&mut address, bytes),
                Home::Pinned => {
                    (api.alloc_pinned)(&mut pointer, bytes, api::MEMHOSTALLOC_DEVICEMAP)
                }
            }
        };
        let address = match (status, self.home) {
            (Status::SUCCESS, Home::Device) => address,
            (Status::SUCCESS, Home::Pinned) => pointer.expose_provenance() as u64,
            _ => return Err(status),
        };
        Ok(Arc::new(Block { context: self.context.clone(), home: self.home, address }))
    }

    /// Gives the driver back every block that has no chunk in use.
    pub fn trim(&self) {
        let mut spare = self.spare.lock();
        let mut unused = Vec::new();
        for (class, mut chunks) in mem::take(&mut *spare).by_class {
            chunks.sort_unstable_by_key(|(address, _)| *address);
            for of_block in chunks.chunk_by(|one, other| Arc::ptr_eq(&one.1, &other.1)) {
                if of_block.len() == chunks_in_block(class) {
                    unused.push(of_block[0].1.clone());
                } else {
                    of_block.iter().for_each(|(at, block)| spare.push(class, *at, block.clone()));
                }
            }
        }
        drop(spare);
        drop(unused);
    }
}

/// One allocation of the driver's.
struct Block {
    context: Arc<Context>,
    home: Home,
    address: u64,
}

impl Drop for Block {
    fn drop(&mut self) {
        let (context, home, address) = (self.context.clone(), self.home, self.address);
        idle::defer(move || {
            let (_entered, api) = (context.enter(), context.api);
            // SAFETY: the driver returned the address, and nothing uses it any more.
            let _ = unsafe {
                match home {
                    Home::Device => (api.free)(address),
                    Home::Pinned => {
                        (api.free_pinned)(ptr::with_exposed_provenance_mut(address as usize))
                    }
                }
            };
        });
    }
}

/// Some memory, which goes back to its pool when dropped.
pub struct Chunk {
    pool: Arc<Pool>,
    pub address: u64,
    class: usize,
    block: Arc<Block>,
}

impl Chunk {
    /// The host's pointer to pinned memory.
    pub fn host(&self) -> *mut u8 {
        debug_assert_eq!(self.pool.home, Home::Pinned);
        ptr::with_exposed_provenance_mut(self.address as usize)
    }

    /// Whether it is always kept, so that dropping it makes no call to the driver.
    pub fn is_small(&self) -> bool {
        self.class <= LARGEST_CARVED
    }
}

impl Drop for Chunk {
    /// A full pool starts afresh, so that it comes to hold the sizes now in use.
    fn drop(&mut self) {
        let Pool { spare, most_spare_bytes, .. } = &*self.pool;
        if !self.is_small() {
            if self.class > *most_spare_bytes {
                return;
            }
            if spare.lock().bytes + self.class > *most_spare_bytes {
                self.pool.trim();
            }
        }
        spare.lock().push(self.class, self.address, self.block.clone());
    }
}
