//! A kernel mapped into the process. No page is ever both writable and executable.
#![allow(unsafe_code)]

use std::{mem, ptr};

use rustix::io::Errno;
use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

use super::link::{Linked, link};
use crate::binary::{CompiledKernel, Layout};
use crate::device::DeviceError;

/// The entry point that [`Layout::Cpu`] describes.
pub type Entry = unsafe extern "C" fn(
    block: *const u8,
    arena: *mut u8,
    x_begin: u32,
    x_end: u32,
    y: u32,
    z: u32,
);

/// Executable code, followed by its read-only data.
pub struct Image {
    start: *mut u8,
    bytes: usize,
    entry: usize,
    constants: usize,
    /// The part of an arena that comes before local memory.
    pub workspace_bytes: usize,
}

// SAFETY: the mapping is owned by the image and never changes after `load`.
unsafe impl Send for Image {}
// SAFETY: as above.
unsafe impl Sync for Image {}

impl Image {
    /// Links and maps `kernel`.
    pub fn load(kernel: &CompiledKernel) -> Result<Self, DeviceError> {
        let refuse = |reason: &dyn std::fmt::Display| {
            DeviceError::Failed(format!(
                "could not load kernel `{}`: {reason}",
                kernel.signature.name
            ))
        };
        let Layout::Cpu { workspace_bytes } = kernel.layout else {
            return Err(refuse(&format_args!("it was compiled for {}", kernel.target)));
        };
        let linked = link(&kernel.code, &kernel.constants).map_err(|reason| refuse(&reason))?;
        Self::map(&linked, workspace_bytes as usize).map_err(|reason| refuse(&reason))
    }

    fn map(linked: &Linked, workspace_bytes: usize) -> Result<Self, Errno> {
        let Linked { bytes: contents, data, entry, constants } = linked;
        // One byte more, so that even empty constants have a readable address.
        let bytes = contents.len() + 1;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so no existing mapping is replaced.
        let start =
            unsafe { mm::mmap_anonymous(ptr::null_mut(), bytes, access, MapFlags::PRIVATE)? };
        let image = Self {
            start: start.cast(),
            bytes,
            entry: *entry,
            constants: *constants,
            workspace_bytes,
        };
        // SAFETY: the mapping is new, ours alone and larger than the contents.
        unsafe {
            ptr::copy_nonoverlapping(contents.as_ptr(), image.start, contents.len());
            mm::mprotect(start, bytes, MprotectFlags::READ)?;
            mm::mprotect(start, *data, MprotectFlags::READ | MprotectFlags::EXEC)?;
        }
        Ok(image)
    }

    /// The entry point, which may be called while the image lives.
    pub fn entry(&self) -> Entry {
        // SAFETY: the compiler defines the entry symbol as a function of this type.
        unsafe { mem::transmute::<*mut u8, Entry>(self.start.add(self.entry)) }
    }

    /// The address of the kernel's constants.
    pub fn constants(&self) -> u64 {
        (self.start.expose_provenance() + self.constants) as u64
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and a launch keeps its image alive.
        let _ = unsafe { mm::munmap(self.start.cast(), self.bytes) };
    }
}
