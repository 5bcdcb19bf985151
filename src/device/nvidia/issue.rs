//! The driver calls that carry out an operation, and the memory that they use.
#![allow(unsafe_code)]

use smallvec::{SmallVec, smallvec};

use super::context::cuda;
use super::function::{Function, Shape};
use super::gpu::{Gpu, Stream, word_in};
use super::memory::Allocation;
use super::records::Record;
use crate::binary::{Layout, block};
use crate::device::{DeviceError, Launch, Op, Piece, Pitched, Span};

/// The most groups along each axis of one CUDA launch.
const MOST_GROUPS: [u32; 3] = [i32::MAX as u32, u16::MAX as u32, u16::MAX as u32];

/// What an operation does with a span.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Usage {
    /// The host's changes must be on the device first.
    pub keeps: bool,
    pub writes: bool,
}

/// The spans that `op` uses on the device.
pub fn usages(op: &Op) -> SmallVec<[(&Span, Usage); 8]> {
    const READ: Usage = Usage { keeps: true, writes: false };
    const REPLACED: Usage = Usage { keeps: false, writes: true };
    // A kernel need not write all that it may, and the bytes between a rectangle's rows are kept.
    const CHANGED: Usage = Usage { keeps: true, writes: true };
    match op {
        Op::Launch(launch) => {
            let usage = |written| if written { CHANGED } else { READ };
            launch.buffers.iter().map(|buffer| (&buffer.span, usage(buffer.written))).collect()
        }
        Op::Copy { from, to } => smallvec![(from, READ), (to, REPLACED)],
        Op::Fill { to, .. } => smallvec![(to, REPLACED)],
        Op::CopyRect { from, to } => smallvec![(&from.span, READ), (&to.span, CHANGED)],
        Op::FillRect { to, .. } => smallvec![(&to.span, CHANGED)],
        Op::Migrate(span) => smallvec![(span, READ)],
        Op::Expose { .. } | Op::Advise(..) | Op::Free(_) => smallvec![],
    }
}

/// Makes `stream` wait for the host's changes to the spans, and notes which of them it will write.
/// The context must be current.
pub fn prepare<'a>(
    stream: Stream,
    mut spans: impl Iterator<Item = (&'a Span, Usage)> + Clone,
) -> Result<(), DeviceError> {
    let mut kept = spans.clone().filter(|(_, usage)| usage.keeps);
    kept.try_for_each(|(span, _)| {
        span.memory_as::<Allocation>()?.upload(&span.range, stream.handle)
    })?;
    spans.try_for_each(|(span, usage)| {
        span.memory_as::<Allocation>()
            .map(|memory| memory.device_will_use(&span.range, usage.writes))
    })
}

/// The kernel that `op` launches, if it is a launch.
pub fn function(op: &Op) -> Option<&Function> {
    let Op::Launch(launch) = op else { return None };
    launch.kernel.loaded_as().ok()
}

/// The private memory that each thread of `op` needs.
pub fn stack_bytes(op: &Op) -> usize {
    function(op).map_or(0, |function| function.stack_bytes)
}

pub fn may_not_end(op: &Op) -> bool {
    let polls = |launch: &Launch| {
        matches!(launch.kernel.compiled.layout, Layout::Nvidia { polls: true, .. })
    };
    matches!(op, Op::Launch(launch) if polls(launch))
}

/// The slices of a launch that is too large to be one kernel, which could not be stopped.
pub fn slices(op: &Op) -> Option<impl Iterator<Item = Piece>> {
    let Op::Launch(launch) = op else { return None };
    let items = |sides: [u32; 3]| sides.into_iter().map(u128::from).product::<u128>();
    let Layout::Nvidia { slice_items, .. } = launch.kernel.compiled.layout else { return None };
    let most = u128::from(slice_items.unwrap_or(Layout::NVIDIA_SLICE_ITEMS));
    let cut = move |piece: Piece| {
        let mut room = (most / items(piece.size)).max(1);
        piece.split(piece.count.map(|groups| {
            let taken = room.min(groups.into());
            room /= taken;
            taken as u32
        }))
    };
    let is_vast = items(launch.range.global) > most;
    is_vast.then(|| launch.pieces().into_iter().flat_map(cut))
}

/// Whether `op` is a copy or fill wholly within host memory. The driver would block its caller.
pub fn is_for_host(op: &Op) -> bool {
    matches!(op, Op::Copy { .. } | Op::CopyRect { .. } | Op::Fill { .. } | Op::FillRect { .. })
        && usages(op).iter().all(|(span, _)| is_pinned(span))
}

fn is_pinned(span: &Span) -> bool {
    span.memory_as().is_ok_and(Allocation::is_pinned)
}

/// The CUDA block that runs each group of `piece`.
fn block_of(launch: &Launch, piece: &Piece) -> Result<[u32; 3], DeviceError> {
    let (compiled, threads) = (&launch.kernel.compiled, launch.threads(piece));
    let block = Layout::nvidia_block(threads);
    if block == threads || matches!(compiled.layout, Layout::Nvidia { folds: true, .. }) {
        return Ok(block);
    }
    Err(DeviceError::Failed(format!(
        "kernel `{}` is from a bundle too old for groups of {threads:?}; build the bundle again",
        compiled.signature.name
    )))
}

/// Whether `op` is a fill that starts from pageable memory. The driver may wait for the stream
/// first, and a graph cannot keep that memory.
pub fn uploads_pattern(op: &Op) -> bool {
    match op {
        Op::Fill { to, pattern } | Op::FillRect { to: Pitched { span: to, .. }, pattern } => {
            word_in(to.address(), pattern).is_none()
        }
        _ => false,
    }
}

pub fn can_fault(op: &Op) -> bool {
    matches!(op, Op::Launch(launch) if launch.can_fault())
}

/// Puts the kernels, copies or fills of `op` in `stream`. A kernel that can fault or may not end
/// needs `record`. Of a launch, only `slice` runs if that is given.
///
/// # Safety
/// The context is current. Until the stream is past them, `op` and `record` are kept, and nothing
/// that conflicts with `op` runs.
pub unsafe fn issue(
    gpu: &Gpu,
    stream: Stream,
    op: &Op,
    slice: Option<Piece>,
    record: Option<&Record>,
) -> Result<(), DeviceError> {
    let handle = stream.handle;
    // SAFETY: the caller's promise. The block has the size that the kernel's signature fixes.
    unsafe {
        match op {
            Op::Launch(launch) => {
                let function: &Function = launch.kernel.loaded_as()?;
                let reaches_host = launch.buffers.iter().any(|buffer| is_pinned(&buffer.span));
                let pieces = slice.map_or_else(|| launch.pieces(), |slice| smallvec![slice]);
                pieces.into_iter().flat_map(|piece| piece.split(MOST_GROUPS)).try_for_each(
                    |piece| {
                        let mut bytes = launch.block_for(&piece);
                        bytes.set_u64(block::STATUS, record.map_or(0, Record::address));
                        bytes.set(block::REACHES_HOST, &u32::from(reaches_host).to_le_bytes());
                        let (groups, threads) = (piece.count, block_of(launch, &piece)?);
                        let shape = Shape { groups, threads, shared_bytes: launch.local_bytes };
                        function.launch(stream, shape, bytes.bytes())
                    },
                )
            }
            Op::Copy { from, to } => {
                cuda!(gpu.context, copy(to.address(), from.address(), to.range.len(), handle))
            }
            Op::Fill { to, pattern } => gpu.fill(handle, to.address(), to.range.len(), pattern),
            Op::CopyRect { from, to } => {
                let [from, to] = [from, to].map(|side| (side.span.address(), side.rect));
                gpu.copy_rect(handle, from, to)
            }
            Op::FillRect { to, pattern } => {
                gpu.fill_rect(handle, (to.span.address(), to.rect), pattern)
            }
            Op::Expose { .. } | Op::Migrate(_) | Op::Advise(..) | Op::Free(_) => Ok(()),
        }
    }
}
