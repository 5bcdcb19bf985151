//! A hardware context, and the fences of what is submitted to it.
#![allow(unsafe_code)]

use std::ops::Range;
use std::os::fd::{AsFd, FromRawFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::gpu::Gpu;
use crate::device::DeviceError;
use crate::i915::{abi, consts, restarted};

/// A context that is banned at its first hang, and whose work dies when it is dropped.
pub struct Context {
    gpu: Arc<Gpu>,
    id: u32,
    /// No batch has set up its pipeline yet.
    pub fresh: bool,
}

impl Context {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self, DeviceError> {
        let mut create = abi::ContextCreate::default();
        // SAFETY: there are no extensions, so the request has no pointers.
        unsafe { gpu.call(&mut create) }.map_err(|errno| match errno {
            Errno::IO => DeviceError::Lost(
                gpu.explain("the GPU is wedged, or i915 has banned this client for repeated hangs"),
            ),
            _ => gpu.refused("create a context", errno),
        })?;
        for param in [consts::CONTEXT_PARAM_RECOVERABLE, consts::CONTEXT_PARAM_PERSISTENCE] {
            let off = abi::ContextParam { ctx_id: create.ctx_id, param, ..Default::default() };
            // SAFETY: these parameters are plain values. A kernel that lacks one still works: a
            // context is replaced after any failure, and a stuck request ends at the time limit.
            let _ = unsafe { gpu.call(&mut abi::ContextSetParam(off)) };
        }
        Ok(Self { gpu: gpu.clone(), id: create.ctx_id, fresh: true })
    }

    /// Submits the bytes `batch` of the last of `objects`.
    ///
    /// # Safety
    /// The objects' memory must stay valid, and may be written, until the fence has signalled.
    pub unsafe fn submit(
        &mut self,
        objects: &mut [abi::ExecObject],
        batch: Range<u32>,
    ) -> Result<Fence, Errno> {
        let mut request = abi::ExecBuffer {
            buffers_ptr: objects.as_mut_ptr().expose_provenance() as u64,
            buffer_count: objects.len() as u32,
            batch_start_offset: batch.start,
            batch_len: batch.end - batch.start,
            flags: consts::EXEC_RENDER | consts::EXEC_NO_RELOC | consts::EXEC_FENCE_OUT,
            rsvd1: self.id.into(),
            ..Default::default()
        };
        // SAFETY: the list is valid for the call, and the caller vouches for the memory.
        unsafe { self.gpu.call(&mut request) }?;
        self.fresh = false;
        // SAFETY: on success the top half of `rsvd2` is a new descriptor, which is ours.
        let fence = unsafe { OwnedFd::from_raw_fd((request.rsvd2 >> 32) as RawFd) };
        Ok(Fence(fence))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the request has no pointers. If it fails, closing the node frees the context.
        let _ = unsafe { self.gpu.call(&mut abi::ContextDestroy { ctx_id: self.id, pad: 0 }) };
    }
}

/// Signals when a submission has ended, well or badly.
pub struct Fence(OwnedFd);

impl Fence {
    /// Sleeps until the fence signals, for at most `limit`, and says whether it did.
    pub fn wait(&self, limit: Duration) -> bool {
        let timeout = Timespec::try_from(limit).ok();
        match poll(&mut [PollFd::new(&self.0, PollFlags::IN)], timeout.as_ref()) {
            Ok(ready) => ready > 0,
            Err(Errno::INTR) => false,
            // The GPU may still be running, so giving up is not an option.
            Err(_) => {
                std::thread::sleep(limit);
                false
            }
        }
    }

    /// How the submission ended, once the fence has signalled.
    pub fn outcome(&self, gpu: &Gpu) -> Result<(), DeviceError> {
        let status = restarted(|| gpu.node.fence_status(self.0.as_fd()));
        let status = status.map_err(|errno| gpu.refused("read a fence", errno))?;
        if status >= 0 {
            return Ok(());
        }
        Err(DeviceError::Lost(gpu.explain(match Errno::from_raw_os_error(-status) {
            Errno::IO => "this launch hung the GPU, which was reset".into(),
            Errno::AGAIN => "another client hung the GPU, which was reset under this launch".into(),
            Errno::INTR => "i915 cancelled this launch at its time limit".to_owned(),
            errno => format!("i915 failed this launch: {errno}"),
        })))
    }
}
