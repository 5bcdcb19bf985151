//! `EXECBUFFER2`: checks a submission's arguments and queues it.

use super::fence::Fence;
use super::user::User;
use super::{Answer, File, demand};
use crate::i915::consts::*;
use crate::i915::{abi, canonical};
use crate::sim::memory::{ADDRESS_MASK, Mapping};
use rustix::io::Errno;
use std::os::fd::IntoRawFd;

const KNOWN_FLAGS: u64 =
    EXEC_RING_MASK | EXEC_NO_RELOC | EXEC_HANDLE_LUT | EXEC_FENCE_OUT | EXEC_BATCH_FIRST;
const KNOWN_OBJECT_FLAGS: u64 =
    EXEC_OBJECT_WRITE | EXEC_OBJECT_SUPPORTS_48B_ADDRESS | EXEC_OBJECT_PINNED | EXEC_OBJECT_ASYNC;

pub struct Submission {
    pub context: u32,
    pub mappings: Vec<Mapping>,
    /// The GPU address of the first command.
    pub start: u64,
    pub fence: Option<Fence>,
}

fn valid(condition: bool, reason: &'static str) -> Answer {
    demand(condition, Errno::INVAL, reason)
}

fn check_request(request: &abi::ExecBuffer, copies_back: bool) -> Answer {
    valid(request.flags & !KNOWN_FLAGS == 0, "a flag is unknown or not modelled")?;
    valid(request.flags & EXEC_RING_MASK <= EXEC_RENDER, "only the render engine is modelled")?;
    valid(request.buffer_count > 0, "there are no objects")?;
    let unused =
        u64::from(request.dr1 | request.dr4 | request.num_cliprects) | request.cliprects_ptr;
    valid(unused == 0, "the clip rectangle fields are not zero")?;
    valid(
        (request.batch_start_offset | request.batch_len).is_multiple_of(8),
        "the batch is not 8-byte aligned",
    )?;
    // The kernel would accept this, and leak a descriptor that it never reports.
    valid(copies_back || request.flags & EXEC_FENCE_OUT == 0, "an out-fence needs EXECBUFFER2_WR")
}

impl File {
    pub(super) fn submit(
        &mut self,
        user: &User,
        address_limit: u64,
        request: &mut abi::ExecBuffer,
        copies_back: bool,
    ) -> Answer {
        check_request(request, copies_back)?;
        let context = request.rsvd1 as u32;
        if self.contexts.get(context)?.is_cancelled() {
            return Err(Errno::IO.into());
        }
        let entry = |index: u32| {
            user.read(request.buffers_ptr + u64::from(index) * size_of::<abi::ExecObject>() as u64)
        };
        let entries: Vec<abi::ExecObject> =
            (0..request.buffer_count).map(entry).collect::<Answer<_>>()?;
        let mappings: Vec<_> =
            entries.iter().map(|entry| self.pin(entry, address_limit)).collect::<Answer<_>>()?;
        check_distinct(&entries, &mappings)?;
        let batch = if request.flags & EXEC_BATCH_FIRST != 0 { 0 } else { entries.len() - 1 };
        valid(entries[batch].flags & EXEC_OBJECT_WRITE == 0, "the batch is marked as written")?;
        let (offset, length) =
            (u64::from(request.batch_start_offset), u64::from(request.batch_len));
        valid(offset + length.max(1) <= mappings[batch].bytes, "the batch runs past its object")?;
        self.objects.check_pages(entries.iter().map(|entry| entry.handle))?;

        let mut fence = None;
        if request.flags & EXEC_FENCE_OUT != 0 {
            let (ours, theirs) = Fence::new()?;
            request.rsvd2 = u64::from(request.rsvd2 as u32) | (theirs.into_raw_fd() as u64) << 32;
            fence = Some(ours);
        }
        self.submitted += 1;
        for entry in &entries {
            self.objects.get(entry.handle)?.last_use = self.submitted;
        }
        self.contexts.of_submission(context).unfinished += 1;
        let start = mappings[batch].gpu + offset;
        self.queue.push_back(Submission { context, mappings, start, fence });
        Ok(())
    }

    fn pin(&mut self, entry: &abi::ExecObject, address_limit: u64) -> Answer<Mapping> {
        let object = self.objects.get(entry.handle)?;
        valid(entry.flags & !KNOWN_OBJECT_FLAGS == 0, "an object flag is unknown or not modelled")?;
        let pinned = entry.flags & EXEC_OBJECT_PINNED != 0 && entry.relocation_count == 0;
        valid(pinned, "an object is not pinned, or has relocations")?;
        let placed =
            entry.offset == canonical(entry.offset) && entry.offset.is_multiple_of(PAGE_BYTES);
        valid(placed, "a pinned address is not page aligned and sign-extended")?;
        let (gpu, bytes) = (entry.offset & ADDRESS_MASK, object.pages.end - object.pages.start);
        let aligned =
            entry.alignment == 0 || entry.alignment.is_power_of_two() && gpu % entry.alignment == 0;
        valid(aligned, "an object is not at its own alignment")?;
        valid(gpu + bytes <= address_limit, "an object runs past the address space")?;
        let wide = entry.flags & EXEC_OBJECT_SUPPORTS_48B_ADDRESS != 0;
        valid(wide || gpu + bytes < 1 << 32, "an object reaches 4 GB without the 48-bit flag")?;
        Ok(Mapping { gpu, host: object.pages.start, bytes, writable: object.writable })
    }
}

fn check_distinct(entries: &[abi::ExecObject], mappings: &[Mapping]) -> Answer {
    let mut handles: Vec<_> = entries.iter().map(|entry| entry.handle).collect();
    handles.sort_unstable();
    valid(handles.is_sorted_by(|a, b| a < b), "an object is listed twice")?;
    let mut ranges: Vec<_> = mappings.iter().map(|it| (it.gpu, it.gpu + it.bytes)).collect();
    ranges.sort_unstable();
    valid(ranges.is_sorted_by(|a, b| a.1 <= b.0), "two objects overlap")
}
