//! Copies to and from the caller's memory, as `copy_from_user` and `copy_to_user` do.

#![allow(unsafe_code)]

use super::{Answer, demand};
use bytemuck::Pod;
use rustix::io::Errno;

/// The right to follow the pointers of the ioctl in progress.
pub struct User(());

impl User {
    /// # Safety
    /// Every non-null address given to this value must be valid for the access made.
    pub unsafe fn new() -> Self {
        Self(())
    }

    pub fn read<T: Pod>(&self, address: u64) -> Answer<T> {
        demand(address != 0, Errno::FAULT, "a pointer is null")?;
        // SAFETY: `new` was promised that the address is readable, and any bytes make a `T`.
        Ok(unsafe { (address as *const T).read_unaligned() })
    }

    pub fn write<T: Pod>(&self, address: u64, values: &[T]) -> Answer {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        demand(address != 0 || bytes.is_empty(), Errno::FAULT, "a pointer is null")?;
        // SAFETY: `new` was promised that the range is writable; `values` is the driver's own.
        unsafe { (address as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }
}
