//! Out-fences. Each is a pipe: it polls readable once signalled, and the number of bytes in it is
//! one more than the submission's `errno`.

use rustix::io::Errno;
use rustix::pipe::{PipeFlags, pipe_with};
use std::os::fd::{BorrowedFd, OwnedFd};

/// The driver's side of a fence.
pub struct Fence {
    writer: OwnedFd,
    /// Keeps signalling from raising `SIGPIPE` when the caller has closed its descriptor.
    _reader: OwnedFd,
}

impl Fence {
    /// A fence, and the descriptor for the caller.
    pub fn new() -> Result<(Self, OwnedFd), Errno> {
        let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
        Ok((Self { writer, _reader: rustix::io::fcntl_dupfd_cloexec(&reader, 0)? }, reader))
    }

    pub fn signal(self, result: Result<(), Errno>) {
        let errno = result.err().map_or(0, Errno::raw_os_error);
        // An empty pipe takes this much at once, and if it did not, closing it still wakes pollers.
        let _ = rustix::io::write(&self.writer, &vec![0; errno as usize + 1]);
    }
}

/// The status that `SYNC_IOC_FILE_INFO` would give.
pub fn status(fence: BorrowedFd<'_>) -> Result<i32, Errno> {
    Ok(match rustix::io::ioctl_fionread(fence)? as i32 {
        waiting @ (0 | 1) => waiting,
        failed => 1 - failed,
    })
}
