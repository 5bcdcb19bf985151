//! Memory objects. Each is a range of an `Svm` of bytes, which a sub-buffer shares with its parent.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;

use cruller::Svm;
use opencl_sys::*;
use parking_lot::Mutex;

use crate::abi::{Answer, Handle, Result, Shared, array, create, get, handle};
use crate::device::{Context, DEVICE};
use crate::image::Texels;
use crate::log::refused;

pub struct Memory {
    context: Shared<Context>,
    flags: cl_mem_flags,
    pub storage: Arc<Mutex<Svm<u8>>>,
    pub range: Range<usize>,
    /// The address of the program's own memory, which is a shadow that maps keep up to date; or 0.
    pub host: usize,
    parent: Option<Shared<Memory>>,
    pub texels: Option<Texels>,
    pub maps: Mutex<Vec<Map>>,
}

/// A part that is mapped.
pub struct Map {
    pub address: usize,
    /// The bytes that unmapping copies back, if the map is a copy that may have been written.
    pub written: Option<Range<usize>>,
    /// The copy, unless it is the program's own memory.
    pub _staging: Vec<u8>,
}

impl Memory {
    /// `contents` is empty for zeros.
    pub unsafe fn new(
        context: Handle,
        flags: cl_mem_flags,
        bytes: usize,
        host: *mut c_void,
        contents: &[u8],
    ) -> Result<Self> {
        if bytes == 0 {
            return Err(CL_INVALID_BUFFER_SIZE);
        }
        let svm = if contents.is_empty() { DEVICE.svm(bytes) } else { DEVICE.svm_from(contents) };
        Ok(Self {
            context: get(context)?,
            flags,
            storage: Arc::new(svm.map_err(refused(CL_MEM_OBJECT_ALLOCATION_FAILURE))?.into()),
            range: 0..bytes,
            host: if flags & CL_MEM_USE_HOST_PTR == 0 { 0 } else { host as usize },
            parent: None,
            texels: None,
            maps: Mutex::default(),
        })
    }

    /// Where some of its bytes are in its storage.
    pub fn locate(&self, part: Range<usize>) -> Result<Range<usize>> {
        let fits = part.start <= part.end && part.end <= self.range.len();
        fits.then(|| self.range.start + part.start..self.range.start + part.end)
            .ok_or(CL_INVALID_VALUE)
    }
}

entry_points! {
    create clCreateBuffer(context: Handle, flags: cl_mem_flags, bytes: usize, host: *mut c_void) {
        Memory::new(context, flags, bytes, host, array(host.cast(), bytes)).map(create)
    }

    create clCreateSubBuffer(buffer: Handle, flags: cl_mem_flags, _kind: cl_buffer_create_type, region: *const c_void) {
        let (parent, &cl_buffer_region { origin, size }) = (get::<Memory>(buffer)?, &*region.cast());
        Ok(create(Memory {
            context: parent.context.clone(),
            flags: flags | parent.flags,
            storage: parent.storage.clone(),
            range: parent.locate(origin..origin.wrapping_add(size))?,
            host: if parent.host == 0 { 0 } else { parent.host + origin },
            parent: Some(parent),
            texels: None,
            maps: Mutex::default(),
        }))
    }

    query clGetMemObjectInfo(memory: Handle, what: cl_mem_info) {
        let memory = get::<Memory>(memory)?;
        Ok(match what {
            CL_MEM_TYPE => Answer::uint(memory.texels.map_or(CL_MEM_OBJECT_BUFFER, |it| it.kind)),
            CL_MEM_FLAGS => Answer::ulong(memory.flags),
            CL_MEM_SIZE => Answer::size(memory.range.len()),
            CL_MEM_OFFSET => Answer::size(memory.range.start),
            CL_MEM_HOST_PTR => Answer::size(memory.host),
            CL_MEM_MAP_COUNT => Answer::uint(memory.maps.lock().len() as cl_uint),
            CL_MEM_REFERENCE_COUNT => Answer::references(&memory),
            CL_MEM_CONTEXT => Answer::object(&memory.context),
            CL_MEM_ASSOCIATED_MEMOBJECT => Answer::pointer(memory.parent.as_ref().map(handle).unwrap_or_default()),
            _ => return Err(CL_INVALID_VALUE),
        })
    }
}
