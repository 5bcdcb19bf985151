//! Device memory with a pinned mirror, kept in step by byte range.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use parking_lot::Mutex;

use super::context::cuda;
use super::gpu::Gpu;
use super::pool::Chunk;
use super::ranges::Ranges;
use crate::device::{Advice, Contents, DeviceError, Memory, MemoryKind};

/// One allocation.
pub struct Allocation {
    gpu: Arc<Gpu>,
    /// What kernels use.
    home: Chunk,
    bytes: usize,
    /// `None` if `home` is pinned, so that the host uses it too.
    mirror: Option<Mirror>,
}

#[derive(Default)]
struct Mirror {
    /// Made on the host's first use. Held for the whole of a transfer, so no byte moves twice.
    chunk: Mutex<Option<Chunk>>,
    /// Never held while waiting for the device.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The bytes whose latest value the mirror has.
    current: Ranges,
    /// Those of them that the device does not have.
    dirty: Ranges,
}

impl Allocation {
    /// Allocates and overwrites all `bytes`, so that recycled memory shows no old data.
    pub fn new(
        gpu: &Arc<Gpu>,
        bytes: usize,
        kind: MemoryKind,
        contents: Contents<'_>,
    ) -> Result<Self, DeviceError> {
        let mirror = (kind != MemoryKind::Host).then(Mirror::default);
        let home =
            if mirror.is_some() { &gpu.device_memory } else { &gpu.pinned_memory }.take(bytes)?;
        if let Contents::Copy(data) = contents {
            assert_eq!(data.len(), bytes, "the contents must fill the allocation");
        }
        // SAFETY: the chunk is ours alone and has room, and `run_now` waits for the transfer.
        unsafe {
            match (contents, &mirror) {
                (Contents::Zero, None) => home.host().write_bytes(0, bytes),
                (Contents::Copy(data), None) => home.host().copy_from(data.as_ptr(), bytes),
                (Contents::Zero, Some(_)) => {
                    gpu.run_now(|stream| gpu.fill(stream, home.address, bytes, &[0]))?;
                }
                (Contents::Copy(data), Some(_)) => gpu.run_now(|stream| {
                    cuda!(gpu.context, upload(home.address, data.as_ptr().cast(), bytes, stream))
                })?,
            }
        }
        Ok(Self { gpu: gpu.clone(), home, bytes, mirror })
    }

    /// Whether the host has changed bytes of `range` that the device does not have yet.
    pub fn is_dirty(&self, range: &Range<usize>) -> bool {
        self.mirror.as_ref().is_some_and(|m| m.state.lock().dirty.within(range).next().is_some())
    }

    /// Sends the host's changes within `range` to the device, and waits.
    pub fn upload(&self, range: &Range<usize>) -> Result<(), DeviceError> {
        let Some(mirror) = &self.mirror else { return Ok(()) };
        if let Some(chunk) = &*mirror.chunk.lock() {
            let dirty: Vec<_> = mirror.state.lock().dirty.within(range).collect();
            self.transfer(&self.home, chunk, &dirty)?;
            mirror.state.lock().dirty.remove(range);
        }
        Ok(())
    }

    /// Makes `range` current in the mirror, and waits.
    pub fn expose(&self, range: &Range<usize>, write: bool) -> Result<(), DeviceError> {
        let Some(mirror) = &self.mirror else { return Ok(()) };
        let mut chunk = mirror.chunk.lock();
        let stale = mirror.state.lock().current.gaps(range);
        self.transfer(self.made(&mut chunk)?, &self.home, &stale)?;
        let mut state = mirror.state.lock();
        state.current.insert(range);
        if write {
            state.dirty.insert(range);
        }
        Ok(())
    }

    /// Notes that the device is about to write `range`, and that the mirror's bytes are not needed.
    pub fn invalidate(&self, range: &Range<usize>) {
        if let Some(mirror) = &self.mirror {
            let mut state = mirror.state.lock();
            state.current.remove(range);
            state.dirty.remove(range);
        }
    }

    fn made<'a>(&self, chunk: &'a mut Option<Chunk>) -> Result<&'a Chunk, DeviceError> {
        match chunk {
            Some(chunk) => Ok(chunk),
            None => Ok(chunk.insert(self.gpu.pinned_memory.take(self.bytes)?)),
        }
    }

    fn transfer(
        &self,
        to: &Chunk,
        from: &Chunk,
        parts: &[Range<usize>],
    ) -> Result<(), DeviceError> {
        if parts.is_empty() {
            return Ok(());
        }
        self.gpu.run_now(|stream| {
            parts.iter().try_for_each(|part| {
                let [to, from] = [to, from].map(|chunk| chunk.address + part.start as u64);
                // SAFETY: the part lies in both chunks. Its target is stale, so nothing reads it,
                // and the operation in hand excludes every writer of its source.
                unsafe { cuda!(self.gpu.context, copy(to, from, part.len(), stream)) }
            })
        })
    }
}

impl Memory for Allocation {
    fn address(&self) -> u64 {
        self.home.address
    }

    fn host(&self) -> Result<NonNull<u8>, DeviceError> {
        let pointer = match &self.mirror {
            Some(mirror) => self.made(&mut mirror.chunk.lock())?.host(),
            None => self.home.host(),
        };
        NonNull::new(pointer).ok_or(DeviceError::OutOfMemory { bytes: self.bytes as u64 })
    }

    fn advise(&self, _: &Range<usize>, advice: Advice) -> Result<(), DeviceError> {
        if advice == Advice::HostAccess { self.host().map(drop) } else { Ok(()) }
    }
}
