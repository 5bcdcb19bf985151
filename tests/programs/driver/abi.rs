//! OpenCL's conventions: handles, counted arrays, error codes and queries.

use std::ffi::{CStr, c_char, c_void};
use std::ops::Deref;
use std::sync::Arc;
use std::{ptr, slice};

use bytemuck::NoUninit;
use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::*;

pub type Result<T = ()> = std::result::Result<T, cl_int>;
pub type Handle = *mut c_void;
pub type Shared<T> = Arc<Object<T>>;

/// Defines calls whose bodies give a [`Result`], and `register`, which puts them in the table.
///
/// A `call` returns the error code. A `create` returns a pointer, and has a last parameter for the
/// code. A `query` gives an [`Answer`], and has the three last parameters through which that is sent.
macro_rules! entry_points {
    ($($kind:ident $name:ident($($param:ident: $ty:ty),* $(,)?) $body:block)*) => {
        $(entry_points!(@$kind $name($($param: $ty),*) $body);)*

        pub fn register(table: &mut opencl_sys::cl_icd::cl_icd_dispatch) {
            $(table.$name = Some($name);)*
        }
    };
    (@call $name:ident($($param:ident: $ty:ty),*) $body:block) => {
        pub unsafe extern "C" fn $name($($param: $ty),*) -> cl_int {
            $crate::abi::attempt::<()>(|| $body).err().unwrap_or(CL_SUCCESS)
        }
    };
    (@create $name:ident($($param:ident: $ty:ty),*) $body:block) => {
        pub unsafe extern "C" fn $name($($param: $ty,)* code: *mut cl_int) -> $crate::abi::Handle {
            let outcome = $crate::abi::attempt(|| $body);
            $crate::abi::put(code, outcome.err().unwrap_or(CL_SUCCESS));
            outcome.unwrap_or(std::ptr::null_mut())
        }
    };
    (@query $name:ident($($param:ident: $ty:ty),*) $body:block) => {
        entry_points!(@call $name($($param: $ty,)* room: usize, to: *mut std::ffi::c_void, size: *mut usize) {
            $crate::abi::attempt::<$crate::abi::Answer>(|| $body)?.send(room, to, size)
        });
    };
}

/// Gives `?` somewhere to return to.
pub fn attempt<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    body()
}

/// What a handle points to. The loader finds the driver through its first word.
#[repr(C)]
pub struct Object<T> {
    dispatch: &'static cl_icd_dispatch,
    value: T,
}

impl<T> Deref for Object<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

pub fn share<T>(value: T) -> Shared<T> {
    Arc::new(Object { dispatch: &crate::DISPATCH, value })
}

/// A new object, whose one reference is the program's.
pub fn create<T>(value: T) -> Handle {
    Arc::into_raw(share(value)).cast_mut().cast()
}

pub fn handle<T>(object: &Shared<T>) -> Handle {
    Arc::as_ptr(object).cast_mut().cast()
}

pub unsafe fn get<T>(handle: Handle) -> Result<Shared<T>> {
    match retain::<T>(handle) {
        CL_SUCCESS => Ok(Arc::from_raw(handle.cast())),
        error => Err(error),
    }
}

pub unsafe extern "C" fn retain<T>(handle: Handle) -> cl_int {
    if handle.is_null() {
        return CL_INVALID_VALUE;
    }
    Arc::<Object<T>>::increment_strong_count(handle.cast());
    CL_SUCCESS
}

pub unsafe extern "C" fn release<T>(handle: Handle) -> cl_int {
    if handle.is_null() {
        return CL_INVALID_VALUE;
    }
    Arc::<Object<T>>::decrement_strong_count(handle.cast());
    CL_SUCCESS
}

/// Writes a result, if the program wants it.
pub unsafe fn put<T>(place: *mut T, value: T) {
    if !place.is_null() {
        place.write(value);
    }
}

/// Answers a call that lists things, as far as there is room.
pub unsafe fn list<T>(
    items: impl ExactSizeIterator<Item = T>,
    room: cl_uint,
    to: *mut T,
    count: *mut cl_uint,
) {
    put(count, items.len() as cl_uint);
    let room = if to.is_null() { 0 } else { room as usize };
    items.take(room).enumerate().for_each(|(index, item)| to.add(index).write(item));
}

/// An array, which is empty if it is null.
pub unsafe fn array<'a, T>(start: *const T, count: impl TryInto<usize>) -> &'a [T] {
    if start.is_null() { &[] } else { slice::from_raw_parts(start, count.try_into().unwrap_or(0)) }
}

/// A C string, which is empty if it is null.
pub unsafe fn text(start: *const c_char) -> String {
    if start.is_null() {
        String::new()
    } else {
        CStr::from_ptr(start).to_string_lossy().into_owned()
    }
}

/// The bytes that answer a query.
pub struct Answer(Vec<u8>);

impl Answer {
    pub fn list<T: NoUninit>(values: &[T]) -> Self {
        Self(bytemuck::cast_slice(values).into())
    }

    pub fn uint(value: cl_uint) -> Self {
        Self::list(&[value])
    }

    pub fn ulong(value: cl_ulong) -> Self {
        Self::list(&[value])
    }

    pub fn size(value: usize) -> Self {
        Self::list(&[value])
    }

    pub fn text(text: &str) -> Self {
        Self([text.as_bytes(), b"\0"].concat())
    }

    pub fn pointer(pointer: Handle) -> Self {
        Self::size(pointer.expose_provenance())
    }

    pub fn object<T>(object: &Shared<T>) -> Self {
        Self::pointer(handle(object))
    }

    /// The references to an object, but for the one that the query holds.
    pub fn references<T>(object: &Shared<T>) -> Self {
        Self::uint(Arc::strong_count(object) as cl_uint - 1)
    }

    pub unsafe fn send(self, room: usize, to: *mut c_void, size: *mut usize) -> Result {
        put(size, self.0.len());
        if !to.is_null() {
            (room >= self.0.len()).then_some(()).ok_or(CL_INVALID_VALUE)?;
            ptr::copy_nonoverlapping(self.0.as_ptr(), to.cast(), self.0.len());
        }
        Ok(())
    }
}
