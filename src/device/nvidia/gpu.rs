//! What all memory and work on one GPU share: the context, the pools and the upload stream.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::api::Handle;
use super::context::{Context, Owned, cuda};
use super::marks::Marks;
use super::pool::{Home, Pool};
use crate::device::DeviceError;

/// Freed memory is kept for reuse up to this fraction of the GPU's.
const SPARE_DEVICE_FRACTION: usize = 8;
const SPARE_PINNED_BYTES: usize = 1 << 30;

pub struct Gpu {
    pub context: Arc<Context>,
    pub device_memory: Arc<Pool>,
    pub pinned_memory: Arc<Pool>,
    pub marks: Arc<Marks>,
    /// Carries the host's changes, which wait for no kernel.
    pub uploads: Owned,
}

/// Where work is issued.
#[derive(Clone, Copy)]
pub struct Stream {
    pub handle: Handle,
    /// Which lane it is, if it is one.
    pub lane: Option<usize>,
}

/// The 1, 2 or 4 bytes that `pattern` repeats, if a memset at `address` can store them.
pub fn word_in(address: u64, pattern: &[u8]) -> Option<&[u8]> {
    let words = [1, 2, 4].into_iter().filter_map(|bytes| pattern.get(..bytes));
    let mut aligned = words.filter(|word| address.is_multiple_of(word.len() as u64));
    aligned.find(|word| pattern.chunks(word.len()).all(|part| part == *word))
}

impl Gpu {
    pub fn new(context: Arc<Context>, memory_bytes: usize) -> Result<Arc<Self>, DeviceError> {
        Ok(Arc::new(Self {
            uploads: Owned::stream(&context)?,
            marks: Marks::new(&context),
            device_memory: Pool::new(&context, Home::Device, memory_bytes / SPARE_DEVICE_FRACTION),
            pinned_memory: Pool::new(&context, Home::Pinned, SPARE_PINNED_BYTES),
            context,
        }))
    }

    /// Enqueues on the upload stream with the context current, and waits even after an error.
    pub fn run_now(
        &self,
        enqueue: impl FnOnce(Handle) -> Result<(), DeviceError>,
    ) -> Result<(), DeviceError> {
        let (_entered, stream) = (self.context.enter(), self.uploads.handle);
        enqueue(stream).and(self.drain(stream))
    }

    /// Waits for everything on `stream`. The context must be current.
    pub fn drain(&self, stream: Handle) -> Result<(), DeviceError> {
        // SAFETY: the call takes no pointers.
        unsafe { cuda!(self.context, stream_wait(stream)) }
    }

    /// Enqueues a fill of `bytes` at `to`, which are a whole number of patterns.
    ///
    /// # Safety
    /// The context is current, and the memory is the caller's to write until the fill has ended.
    pub unsafe fn fill(
        &self,
        stream: Handle,
        to: u64,
        bytes: usize,
        pattern: &[u8],
    ) -> Result<(), DeviceError> {
        let context = &self.context;
        // SAFETY: every call stays inside the caller's range, aligned as it demands. The driver
        // stages pageable memory before `upload` returns, so `tile` may go.
        unsafe {
            match word_in(to, pattern) {
                Some(&[a]) => cuda!(context, set_8(to, a, bytes, stream)),
                Some(&[a, b]) => {
                    cuda!(context, set_16(to, u16::from_le_bytes([a, b]), bytes / 2, stream))
                }
                Some(&[a, b, c, d]) => {
                    cuda!(context, set_32(to, u32::from_le_bytes([a, b, c, d]), bytes / 4, stream))
                }
                _ => {
                    const TILE_BYTES: usize = 16 << 10;
                    let tile = pattern.repeat(TILE_BYTES.min(bytes).div_ceil(pattern.len()));
                    cuda!(context, upload(to, tile.as_ptr().cast(), tile.len(), stream))?;
                    let mut done = tile.len();
                    while done < bytes {
                        let more = done.min(bytes - done);
                        cuda!(context, copy(to + done as u64, to, more, stream))?;
                        done += more;
                    }
                    Ok(())
                }
            }
        }
    }
}
