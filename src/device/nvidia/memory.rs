//! Device memory with a pinned mirror, kept in step by byte range.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::api::Handle;
use super::context::cuda;
use super::gpu::Gpu;
use super::marks::Mark;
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
    is_stale: bool,
}

#[derive(Default)]
struct Mirror {
    /// Made on the host's first use.
    chunk: OnceLock<Chunk>,
    state: Mutex<State>,
}

/// How things will stand when all that has been issued has run.
#[derive(Default)]
struct State {
    /// The bytes whose latest value the mirror has.
    current: Ranges,
    /// Those of them that the device does not have.
    dirty: Ranges,
    uploads: Transfers,
    downloads: Transfers,
}

/// Transfers that may still be on their way, oldest first. Readers on other streams wait for them.
#[derive(Default)]
struct Transfers(VecDeque<(Range<usize>, Arc<Mark>)>);

impl Transfers {
    fn touching(&mut self, range: &Range<usize>) -> impl Iterator<Item = &Mark> {
        while self.0.pop_front_if(|(_, mark)| mark.poll().is_some()).is_some() {}
        let overlaps = |moved: &Range<usize>| moved.start < range.end && range.start < moved.end;
        self.0.iter().filter(move |(moved, _)| overlaps(moved)).map(|(_, mark)| &**mark)
    }
}

impl Allocation {
    /// Zeros in device memory are left to the caller: see [`Memory::is_stale`].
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
                (Contents::Zero, Some(_)) => {}
                (Contents::Copy(data), Some(_)) => gpu.run_now(|stream| {
                    cuda!(gpu.context, upload(home.address, data.as_ptr().cast(), bytes, stream))
                })?,
            }
        }
        let is_stale = matches!(contents, Contents::Zero) && mirror.is_some();
        Ok(Self { gpu: gpu.clone(), home, bytes, mirror, is_stale })
    }

    /// Sends the host's changes within `range` at once, and makes `stream` wait until the device has
    /// them. The context must be current.
    ///
    /// No operation in flight uses changed bytes, or it would have sent them itself.
    pub fn upload(&self, range: &Range<usize>, stream: Handle) -> Result<(), DeviceError> {
        let Some((chunk, state)) = self.made_mirror() else { return Ok(()) };
        let mut state = state.lock();
        let dirty: Vec<_> = state.dirty.within(range).collect();
        if !dirty.is_empty() {
            let (uploads, mark) = (self.gpu.uploads.handle, self.gpu.marks.take()?);
            let sent = self.transfer(&self.home, chunk, &dirty, uploads);
            mark.set(uploads);
            if let Err(error) = sent {
                return self.gpu.drain(uploads).and(Err(error));
            }
            state.dirty.remove(range);
            state.uploads.0.push_back((range.clone(), mark));
        }
        // They run in order, so the latest stands for all.
        state.uploads.touching(range).last().map_or(Ok(()), |mark| mark.hold_back(stream))
    }

    /// Has `stream` make `range` current in the mirror, before `mark`. The context must be current,
    /// and no other operation may be issued until the mark is set.
    pub fn download(
        &self,
        range: &Range<usize>,
        stream: Handle,
        mark: &Arc<Mark>,
    ) -> Result<(), DeviceError> {
        let Some(mirror) = &self.mirror else { return Ok(()) };
        let (chunk, mut state) = (self.chunk_of(mirror)?, mirror.state.lock());
        state.downloads.touching(range).try_for_each(|mark| mark.hold_back(stream))?;
        let stale = state.current.gaps(range);
        self.transfer(chunk, &self.home, &stale, stream)?;
        if !stale.is_empty() {
            state.current.insert(range);
            state.downloads.0.push_back((range.clone(), mark.clone()));
        }
        Ok(())
    }

    /// Whether it lives in the host's memory.
    pub fn is_pinned(&self) -> bool {
        self.mirror.is_none()
    }

    /// Whether the host could use `range` with no transfer and no wait.
    pub fn is_on_host(&self, range: &Range<usize>) -> bool {
        self.mirror.as_ref().is_none_or(|mirror| {
            let mut state = mirror.state.lock();
            state.current.gaps(range).is_empty() && state.downloads.touching(range).next().is_none()
        })
    }

    /// Whether the mirror exists, or can be had without a slow call to the driver.
    pub fn has_mirror_at_hand(&self) -> bool {
        let is_missing = self.mirror.as_ref().is_some_and(|mirror| mirror.chunk.get().is_none());
        !is_missing || self.gpu.pinned_memory.has_spare(self.bytes)
    }

    /// Notes that the host is given `range`, which is current, and whether it may change it.
    pub fn lend(&self, range: &Range<usize>, write: bool) {
        if let Some((_, state)) = self.made_mirror().filter(|_| write) {
            state.lock().dirty.insert(range);
        }
    }

    /// Notes that the device is about to use `range`. If it writes, the mirror's bytes are not needed.
    pub fn note_use(&self, range: &Range<usize>, writes: bool) {
        if let Some((_, state)) = self.made_mirror().filter(|_| writes) {
            let mut state = state.lock();
            state.current.remove(range);
            state.dirty.remove(range);
        }
    }

    fn made_mirror(&self) -> Option<(&Chunk, &Mutex<State>)> {
        let Mirror { chunk, state } = self.mirror.as_ref()?;
        Some((chunk.get()?, state))
    }

    fn chunk_of<'a>(&self, mirror: &'a Mirror) -> Result<&'a Chunk, DeviceError> {
        if let Some(chunk) = mirror.chunk.get() {
            return Ok(chunk);
        }
        self.gpu.pinned_memory.take(self.bytes).map(|chunk| mirror.chunk.get_or_init(|| chunk))
    }

    fn transfer(
        &self,
        to: &Chunk,
        from: &Chunk,
        parts: &[Range<usize>],
        stream: Handle,
    ) -> Result<(), DeviceError> {
        parts.iter().try_for_each(|part| {
            let [to, from] = [to, from].map(|chunk| chunk.address + part.start as u64);
            // SAFETY: the part lies in both chunks. Its target is stale, so nothing reads it. The
            // operation in hand outlasts the copy, keeps the chunks, and excludes every writer.
            unsafe { cuda!(self.gpu.context, copy(to, from, part.len(), stream)) }
        })
    }
}

impl Memory for Allocation {
    fn address(&self) -> u64 {
        self.home.address
    }

    fn host(&self) -> Result<NonNull<u8>, DeviceError> {
        let pointer = match &self.mirror {
            Some(mirror) => self.chunk_of(mirror)?.host(),
            None => self.home.host(),
        };
        NonNull::new(pointer).ok_or(DeviceError::OutOfMemory { bytes: self.bytes as u64 })
    }

    fn is_stale(&self) -> bool {
        self.is_stale
    }

    fn frees_quickly(&self) -> bool {
        self.home.is_small()
    }

    fn advise(&self, _: &Range<usize>, advice: Advice) -> Result<(), DeviceError> {
        if advice == Advice::HostAccess { self.host().map(drop) } else { Ok(()) }
    }
}
