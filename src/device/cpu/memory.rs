//! Memory that host and kernels reach at the same address.

use std::ptr::{self, NonNull};

use crate::device::{Contents, DeviceError, Memory, Pages};

/// Pages of our own, or bytes that the caller keeps alive.
pub struct HostMemory {
    address: usize,
    _pages: Option<Pages>,
}

impl HostMemory {
    pub fn allocate(bytes: usize, contents: Contents<'_>) -> Result<Self, DeviceError> {
        let pages = Pages::new(bytes, contents)?;
        Ok(Self { address: pages.start().as_ptr().expose_provenance(), _pages: Some(pages) })
    }

    pub fn adopt(start: NonNull<u8>) -> Self {
        Self { address: start.as_ptr().expose_provenance(), _pages: None }
    }
}

impl Memory for HostMemory {
    fn address(&self) -> u64 {
        self.address as u64
    }

    fn host(&self) -> Result<NonNull<u8>, DeviceError> {
        let start = NonNull::new(ptr::with_exposed_provenance_mut(self.address));
        Ok(start.expect("the address came from a pointer that is not null"))
    }
}
