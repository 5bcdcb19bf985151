//! What all memory and work on one GPU share: the context, the pools and the streams.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::api::Handle;
use super::context::{Context, Owned, cuda};
use super::pool::{Place, Pool};
use crate::device::DeviceError;

/// The driver has eight hardware queues, and streams that share one wait for each other. These
/// leave room for the stream that carries stop requests.
const STREAMS: usize = 6;
/// Freed memory is kept for reuse up to this fraction of the GPU's.
const SPARE_DEVICE_FRACTION: usize = 8;
const SPARE_PINNED_BYTES: usize = 1 << 30;

pub struct Gpu {
    pub context: Arc<Context>,
    pub device_memory: Arc<Pool>,
    pub pinned_memory: Arc<Pool>,
    streams: Vec<Arc<Stream>>,
}

struct Stream {
    owned: Owned,
    leases: AtomicUsize,
}

/// The use of a stream, for one operation.
pub struct Lease(Arc<Stream>);

impl Lease {
    pub fn handle(&self) -> Handle {
        self.0.owned.handle
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.leases.fetch_sub(1, Relaxed);
    }
}

impl Gpu {
    pub fn new(context: Arc<Context>, memory_bytes: usize) -> Result<Arc<Self>, DeviceError> {
        let stream = |owned| Arc::new(Stream { owned, leases: AtomicUsize::new(0) });
        let streams = (0..STREAMS).map(|_| Owned::stream(&context).map(stream));
        Ok(Arc::new(Self {
            streams: streams.collect::<Result<_, _>>()?,
            device_memory: Pool::new(&context, Place::Device, memory_bytes / SPARE_DEVICE_FRACTION),
            pinned_memory: Pool::new(&context, Place::Pinned, SPARE_PINNED_BYTES),
            context,
        }))
    }

    /// The stream with the least work, so that unrelated operations overlap.
    pub fn lease(&self) -> Lease {
        let idlest = self.streams.iter().min_by_key(|stream| stream.leases.load(Relaxed));
        let stream = idlest.expect("there are streams");
        stream.leases.fetch_add(1, Relaxed);
        Lease(stream.clone())
    }

    /// Enqueues on a stream with the context current, and waits for that even after an error.
    pub fn run_now(
        &self,
        enqueue: impl FnOnce(Handle) -> Result<(), DeviceError>,
    ) -> Result<(), DeviceError> {
        let (_entered, stream) = (self.context.enter(), self.lease());
        let enqueued = enqueue(stream.handle());
        enqueued.and(self.drain(stream.handle()))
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
        let repeats = |period: usize| {
            let periodic = pattern.chunks(period).all(|part| Some(part) == pattern.get(..period));
            periodic && to.is_multiple_of(period as u64)
        };
        // SAFETY: every call stays inside the caller's range, aligned as it demands. The driver
        // stages pageable memory before `upload` returns, so `tile` may go.
        unsafe {
            match *pattern {
                [a, ..] if repeats(1) => cuda!(context, set_8(to, a, bytes, stream)),
                [a, b, ..] if repeats(2) => {
                    cuda!(context, set_16(to, u16::from_le_bytes([a, b]), bytes / 2, stream))
                }
                [a, b, c, d, ..] if repeats(4) => {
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
