//! Copies and fills that the host's cores carry out, for devices that share its pages.
#![allow(unsafe_code)]

use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};
use std::ptr;

use super::share::Share;
use super::{DeviceError, Driver, Outcome, Report, Span, Work};

/// What one thread takes at a time: a huge page, so that no two threads fault on the same one.
const CHUNK: usize = 2 << 20;
/// A transfer this large would only flush the caches, so its stores go round them.
const SMALLEST_STREAMED: usize = 32 << 20;
/// A fill repeats its pattern to about this size, and then copies that.
const TILE: usize = 4096;
const CACHE_LINE: usize = 64;

/// Carries out [`Op::Copy`](super::Op::Copy) through the spans' host addresses.
pub fn host_copy(from: Span, to: Span) -> Box<dyn Work> {
    Transfer::start(Source::Span(from), to, CHUNK)
}

/// Carries out [`Op::Fill`](super::Op::Fill) through the span's host address.
pub fn host_fill(to: Span, pattern: &[u8]) -> Box<dyn Work> {
    // Whole cache lines in a tile keep every tile as well aligned as the first.
    let repeats = (TILE / pattern.len()).next_multiple_of(CACHE_LINE).max(1);
    let tile = pattern.repeat(repeats.min(to.range.len() / pattern.len()));
    let chunk = CHUNK.next_multiple_of(tile.len());
    Transfer::start(Source::Tile(tile), to, chunk)
}

enum Source {
    Span(Span),
    Tile(Vec<u8>),
}

struct Transfer {
    from: Source,
    to: Span,
    chunk: usize,
    share: Share,
}

impl Transfer {
    fn start(from: Source, to: Span, chunk: usize) -> Box<dyn Work> {
        let share = Share::new(to.range.len().div_ceil(chunk) as u64, 1);
        Box::new(Self { from, to, chunk, share })
    }

    fn move_chunk(&self, index: usize) -> Result<(), DeviceError> {
        let total = self.to.range.len();
        let (start, end) = (index * self.chunk, total.min((index + 1) * self.chunk));
        let copy = if total < SMALLEST_STREAMED { ptr::copy_nonoverlapping::<u8> } else { stream };
        let to = self.to.host()?;
        match &self.from {
            // SAFETY: the chunk lies within both spans, which do not overlap and are kept alive
            // here. No other operation on them is running, and no other thread has this chunk.
            Source::Span(from) => unsafe {
                copy(from.host()?.add(start), to.add(start), end - start)
            },
            Source::Tile(tile) => {
                for at in (start..end).step_by(tile.len()) {
                    // SAFETY: as above, and no more than the tile is read.
                    unsafe { copy(tile.as_ptr(), to.add(at), tile.len().min(end - at)) };
                }
            }
        }
        // SAFETY: every x86-64 processor has SSE. Streamed stores are not ordered without this.
        unsafe { _mm_sfence() };
        Ok(())
    }
}

impl Work for Transfer {
    fn drive(&self, _: Driver) -> Option<Outcome> {
        let ended = self
            .share
            .join(|runs| runs.flatten().try_for_each(|index| self.move_chunk(index as usize)))?;
        Some(ended.map(|()| Report::default()))
    }

    fn width(&self) -> usize {
        self.share.width()
    }
}

/// Copies with stores that bypass the caches. The caller fences them.
///
/// # Safety
/// As for [`ptr::copy_nonoverlapping`].
unsafe fn stream(from: *const u8, to: *mut u8, bytes: usize) {
    let head = to.align_offset(CACHE_LINE).min(bytes);
    let tail = bytes - (bytes - head) % CACHE_LINE;
    // SAFETY: the three parts make up the caller's range, and the streamed stores are aligned.
    unsafe {
        ptr::copy_nonoverlapping(from, to, head);
        for line in (head..tail).step_by(CACHE_LINE) {
            for at in (line..line + CACHE_LINE).step_by(size_of::<__m128i>()) {
                _mm_stream_si128(to.add(at).cast(), _mm_loadu_si128(from.add(at).cast()));
            }
        }
        ptr::copy_nonoverlapping(from.add(tail), to.add(tail), bytes - tail);
    }
}
