//! Reads, writes, copies, fills and maps. Each moves a box, whose first axis counts bytes.

use std::ffi::c_void;
use std::ops::Range;
use std::{ptr, slice};

use cruller::{Rect, Slice, SliceMut};
use opencl_sys::*;

use crate::abi::{Handle, Result, Shared, array, get};
use crate::device::DEVICE;
use crate::image::Texels;
use crate::log::{failed, refused};
use crate::memory::{Map, Memory};
use crate::queue::Command;

type Size = [usize; 3];

/// Where a box lies in some memory.
#[derive(Clone, Copy)]
pub struct Placement {
    start: usize,
    pitches: [usize; 2],
}

impl Placement {
    /// A pitch of 0 is that of `size` with no gaps.
    pub fn new([x, y, z]: Size, [row, layer]: [usize; 2], size: Size) -> Self {
        let row = if row == 0 { size[0] } else { row };
        let layer = if layer == 0 { row * size[1] } else { layer };
        Self { start: x + y * row + z * layer, pitches: [row, layer] }
    }

    fn packed(start: usize, size: Size) -> Self {
        Self::new([start, 0, 0], [0, 0], size)
    }

    /// The bytes from a box's first to its last.
    fn span(self, size: Size) -> Range<usize> {
        let last_row = self.rows(size).next_back();
        self.start..last_row.map_or(self.start, |row| self.start + row + size[0])
    }

    /// Where each row starts, within the span.
    fn rows(self, [_, rows, layers]: Size) -> impl DoubleEndedIterator<Item = usize> {
        let [row, layer] = self.pitches;
        (0..layers).flat_map(move |z| (0..rows).map(move |y| y * row + z * layer))
    }

    fn has_gaps(self, size: Size) -> bool {
        self.span(size).len() != size.iter().product()
    }

    fn rect(self, size: Size) -> Rect {
        Rect::new(size).row_pitch(self.pitches[0]).layer_pitch(self.pitches[1])
    }
}

/// Copies a box between two spans on the host.
fn copy_rows((from, source): (&[u8], Placement), (to, target): (&mut [u8], Placement), size: Size) {
    if !source.has_gaps(size) && !target.has_gaps(size) {
        return to.copy_from_slice(from);
    }
    for (source, target) in source.rows(size).zip(target.rows(size)) {
        to[target..][..size[0]].copy_from_slice(&from[source..][..size[0]]);
    }
}

unsafe fn read(
    memory: &Memory,
    source: Placement,
    host: *mut c_void,
    target: Placement,
    size: Size,
) -> Result {
    let (storage, span) = (memory.storage.lock(), memory.locate(source.span(size))?);
    let from = storage
        .slice(span)
        .and_then(|view| view.read().wait())
        .map_err(failed(CL_OUT_OF_RESOURCES))?;
    let to =
        slice::from_raw_parts_mut(host.cast::<u8>().add(target.start), target.span(size).len());
    // The program may read a map into itself.
    if !ptr::eq(from, to) {
        copy_rows((from, source), (to, target), size);
    }
    Ok(())
}

pub unsafe fn write(
    memory: &Memory,
    target: Placement,
    host: *const c_void,
    source: Placement,
    size: Size,
) -> Result {
    let from = array(host.cast::<u8>().add(source.start), source.span(size).len());
    overwrite(memory, target.span(size), |to| {
        if !ptr::eq(from, to) {
            copy_rows((from, source), (to, target), size);
        }
    })
}

/// Has the host write some bytes. Those that a fault has poisoned are cleared first.
fn overwrite(memory: &Memory, part: Range<usize>, write: impl FnOnce(&mut [u8])) -> Result {
    let (mut storage, span) = (memory.storage.lock(), memory.locate(part)?);
    let mut view = storage.slice_mut(span).map_err(refused(CL_INVALID_VALUE))?;
    if view.reborrow().write().wait().is_err() {
        DEVICE.queue().fill(view.reborrow(), 0).map_err(refused(CL_OUT_OF_RESOURCES))?;
    }
    view.write().wait().map(write).map_err(refused(CL_OUT_OF_RESOURCES))
}

fn copy_box(
    queue: &cruller::Queue,
    (from, source): (Slice<'_, u8>, Placement),
    (to, target): (SliceMut<'_, u8>, Placement),
    size: Size,
) -> cruller::Result<cruller::Event> {
    match source.has_gaps(size) || target.has_gaps(size) {
        true => queue.copy_rect(from, source.rect(size), to, target.rect(size)),
        false => queue.copy(from, to),
    }
}

unsafe fn copy(
    command: Command,
    (from, source): (&Memory, Placement),
    (to, target): (&Memory, Placement),
    size: Size,
) -> Result {
    let (from_span, to_span) = (from.locate(source.span(size))?, to.locate(target.span(size))?);
    let enqueue = |queue: &cruller::Queue| {
        if !ptr::eq(&*from.storage, &*to.storage) {
            let (from, mut to) = (from.storage.lock(), to.storage.lock());
            return copy_box(
                queue,
                (from.slice(from_span)?, source),
                (to.slice_mut(to_span)?, target),
                size,
            );
        }
        // One buffer cannot be lent both ways.
        let (mut both, mut spare) = (to.storage.lock(), DEVICE.svm(size.iter().product())?);
        let packed = Placement::packed(0, size);
        copy_box(queue, (both.slice(from_span)?, source), (spare.as_slice_mut(), packed), size)?;
        copy_box(queue, (spare.as_slice(), packed), (both.slice_mut(to_span)?, target), size)
    };
    command.on_device(|queue| enqueue(queue).map_err(refused(CL_INVALID_VALUE)))
}

/// The memory itself if the host can share it, and otherwise a copy.
unsafe fn map(memory: &Memory, flags: cl_map_flags, part: Range<usize>) -> Result<Map> {
    let (span, size) = (memory.locate(part.clone())?, [part.len(), 1, 1]);
    if memory.host == 0 && DEVICE.info().zero_copy {
        let whole = memory
            .storage
            .lock()
            .concurrent_pointer()
            .wait()
            .map_err(failed(CL_OUT_OF_RESOURCES))?;
        return Ok(Map {
            address: whole.cast::<u8>() as usize + span.start,
            written: None,
            _staging: Vec::new(),
        });
    }
    let mut staging = vec![0; if memory.host == 0 { part.len() } else { 0 }];
    let address =
        if memory.host == 0 { staging.as_mut_ptr() as usize } else { memory.host + part.start };
    read(
        memory,
        Placement::packed(part.start, size),
        address as *mut c_void,
        Placement::packed(0, size),
        size,
    )?;
    Ok(Map { address, written: (flags != CL_MAP_READ).then_some(part), _staging: staging })
}

unsafe fn triple(start: *const usize) -> Size {
    start.cast::<Size>().read()
}

/// An image, and where the part from `origin` on lies in it.
unsafe fn image_at(
    image: Handle,
    origin: *const usize,
) -> Result<(Shared<Memory>, Texels, Placement)> {
    let memory = get::<Memory>(image)?;
    let texels = memory.texels.ok_or(CL_INVALID_MEM_OBJECT)?;
    Ok((memory, texels, texels.place(triple(origin))))
}

entry_points! {
    call clEnqueueReadBuffer(
        queue: Handle, buffer: Handle, blocks: cl_bool, offset: usize, bytes: usize, host: *mut c_void,
        count: cl_uint, awaited: *const Handle, event: *mut Handle,
    ) {
        let (buffer, size) = (get::<Memory>(buffer)?, [bytes, 1, 1]);
        let run = || read(&buffer, Placement::packed(offset, size), host, Placement::packed(0, size), size);
        Command::new(queue, CL_COMMAND_READ_BUFFER, (count, awaited, event))?.on_host(blocks, run)
    }

    call clEnqueueWriteBuffer(
        queue: Handle, buffer: Handle, blocks: cl_bool, offset: usize, bytes: usize, host: *const c_void,
        count: cl_uint, awaited: *const Handle, event: *mut Handle,
    ) {
        let (buffer, size) = (get::<Memory>(buffer)?, [bytes, 1, 1]);
        let run = || write(&buffer, Placement::packed(offset, size), host, Placement::packed(0, size), size);
        Command::new(queue, CL_COMMAND_WRITE_BUFFER, (count, awaited, event))?.on_host(blocks, run)
    }

    call clEnqueueCopyBuffer(
        queue: Handle, from: Handle, to: Handle, from_offset: usize, to_offset: usize, bytes: usize,
        count: cl_uint, awaited: *const Handle, event: *mut Handle,
    ) {
        let (command, size) = (Command::new(queue, CL_COMMAND_COPY_BUFFER, (count, awaited, event))?, [bytes, 1, 1]);
        let [source, target] = [from_offset, to_offset].map(|offset| Placement::packed(offset, size));
        copy(command, (&**get(from)?, source), (&**get(to)?, target), size)
    }

    call clEnqueueReadBufferRect(
        queue: Handle, buffer: Handle, blocks: cl_bool, origin: *const usize, host_origin: *const usize,
        size: *const usize, row: usize, layer: usize, host_row: usize, host_layer: usize, host: *mut c_void,
        count: cl_uint, awaited: *const Handle, event: *mut Handle,
    ) {
        let (buffer, size) = (get::<Memory>(buffer)?, triple(size));
        let source = Placement::new(triple(origin), [row, layer], size);
        let run = || read(&buffer, source, host, Placement::new(triple(host_origin), [host_row, host_layer], size), size);
        Command::new(queue, CL_COMMAND_READ_BUFFER_RECT, (count, awaited, event))?.on_host(blocks, run)
    }

    call clEnqueueWriteBufferRect(
        queue: Handle, buffer: Handle, blocks: cl_bool, origin: *const usize, host_origin: *const usize,
        size: *const usize, row: usize, layer: usize, host_row: usize, host_layer: usize, host: *const c_void,
        count: cl_uint, awaited: *const Handle, event: *mut Handle,
    ) {
        let (buffer, size) = (get::<Memory>(buffer)?, triple(size));
        let target = Placement::new(triple(origin), [row, layer], size);
        let run = || write(&buffer, target, host, Placement::new(triple(host_origin), [host_row, host_layer], size), size);
        Command::new(queue, CL_COMMAND_WRITE_BUFFER_RECT, (count, awaited, event))?.on_host(blocks, run)
    }

    call clEnqueueCopyBufferRect(
        queue: Handle, from: Handle, to: Handle, from_origin: *const usize, to_origin: *const usize,
        size: *const usize, from_row: usize, from_layer: usize, to_row: usize, to_layer: usize,
        count: cl_uint, awaited: *const Handle, event: *mut Handle,
    ) {
        let (command, size) = (Command::new(queue, CL_COMMAND_COPY_BUFFER_RECT, (count, awaited, event))?, triple(size));
        let source = Placement::new(triple(from_origin), [from_row, from_layer], size);
        let target = Placement::new(triple(to_origin), [to_row, to_layer], size);
        copy(command, (&**get(from)?, source), (&**get(to)?, target), size)
    }

    call clEnqueueReadImage(
        queue: Handle, image: Handle, blocks: cl_bool, origin: *const usize, size: *const usize, row: usize,
        layer: usize, host: *mut c_void, count: cl_uint, awaited: *const Handle, event: *mut Handle,
    ) {
        let (image, texels, source) = image_at(image, origin)?;
        let size = texels.in_bytes(triple(size));
        let run = || read(&image, source, host, Placement::new([0; 3], [row, layer], size), size);
        Command::new(queue, CL_COMMAND_READ_IMAGE, (count, awaited, event))?.on_host(blocks, run)
    }

    call clEnqueueWriteImage(
        queue: Handle, image: Handle, blocks: cl_bool, origin: *const usize, size: *const usize, row: usize,
        layer: usize, host: *const c_void, count: cl_uint, awaited: *const Handle, event: *mut Handle,
    ) {
        let (image, texels, target) = image_at(image, origin)?;
        let size = texels.in_bytes(triple(size));
        let run = || write(&image, target, host, Placement::new([0; 3], [row, layer], size), size);
        Command::new(queue, CL_COMMAND_WRITE_IMAGE, (count, awaited, event))?.on_host(blocks, run)
    }

    call clEnqueueCopyImage(
        queue: Handle, from: Handle, to: Handle, from_origin: *const usize, to_origin: *const usize,
        size: *const usize, count: cl_uint, awaited: *const Handle, event: *mut Handle,
    ) {
        let command = Command::new(queue, CL_COMMAND_COPY_IMAGE, (count, awaited, event))?;
        let ((from, texels, source), (to, _, target)) = (image_at(from, from_origin)?, image_at(to, to_origin)?);
        copy(command, (&from, source), (&to, target), texels.in_bytes(triple(size)))
    }

    call clEnqueueCopyImageToBuffer(
        queue: Handle, image: Handle, buffer: Handle, origin: *const usize, size: *const usize, offset: usize,
        count: cl_uint, awaited: *const Handle, event: *mut Handle,
    ) {
        let command = Command::new(queue, CL_COMMAND_COPY_IMAGE_TO_BUFFER, (count, awaited, event))?;
        let (image, texels, source) = image_at(image, origin)?;
        let size = texels.in_bytes(triple(size));
        copy(command, (&image, source), (&**get(buffer)?, Placement::packed(offset, size)), size)
    }

    call clEnqueueCopyBufferToImage(
        queue: Handle, buffer: Handle, image: Handle, offset: usize, origin: *const usize, size: *const usize,
        count: cl_uint, awaited: *const Handle, event: *mut Handle,
    ) {
        let command = Command::new(queue, CL_COMMAND_COPY_BUFFER_TO_IMAGE, (count, awaited, event))?;
        let (image, texels, target) = image_at(image, origin)?;
        let size = texels.in_bytes(triple(size));
        copy(command, (&**get(buffer)?, Placement::packed(offset, size)), (&image, target), size)
    }

    call clEnqueueFillBuffer(
        queue: Handle, buffer: Handle, pattern: *const c_void, pattern_bytes: usize, offset: usize, bytes: usize,
        count: cl_uint, awaited: *const Handle, event: *mut Handle,
    ) {
        let command = Command::new(queue, CL_COMMAND_FILL_BUFFER, (count, awaited, event))?;
        let (buffer, part) = (get::<Memory>(buffer)?, offset..offset.wrapping_add(bytes));
        match array(pattern.cast::<u8>(), pattern_bytes) {
            [] => Err(CL_INVALID_VALUE),
            [byte, rest @ ..] if rest.iter().all(|other| other == byte) => command.on_device(|queue| {
                let (mut storage, span) = (buffer.storage.lock(), buffer.locate(part)?);
                storage.slice_mut(span).and_then(|view| queue.fill(view, *byte)).map_err(refused(CL_INVALID_VALUE))
            }),
            pattern => {
                let fill = |to: &mut [u8]| to.chunks_exact_mut(pattern.len()).for_each(|it| it.copy_from_slice(pattern));
                command.on_host(CL_FALSE, || overwrite(&buffer, part, fill))
            }
        }
    }

    create clEnqueueMapBuffer(
        queue: Handle, buffer: Handle, blocks: cl_bool, flags: cl_map_flags, offset: usize, bytes: usize,
        count: cl_uint, awaited: *const Handle, event: *mut Handle,
    ) {
        let (command, buffer) = (Command::new(queue, CL_COMMAND_MAP_BUFFER, (count, awaited, event))?, get::<Memory>(buffer)?);
        let map = command.on_host(blocks, || map(&buffer, flags, offset..offset.wrapping_add(bytes)))?;
        let address = map.address as *mut c_void;
        buffer.maps.lock().push(map);
        Ok(address)
    }

    call clEnqueueUnmapMemObject(
        queue: Handle, buffer: Handle, host: *mut c_void, count: cl_uint, awaited: *const Handle, event: *mut Handle,
    ) {
        let buffer = get::<Memory>(buffer)?;
        let map = buffer.maps.lock().extract_if(.., |map| map.address == host as usize).next();
        let map = map.ok_or(CL_INVALID_VALUE)?;
        let copy_back = |part: Range<usize>| overwrite(&buffer, part, |to| to.copy_from_slice(array(host.cast(), to.len())));
        let run = || map.written.clone().map_or(Ok(()), copy_back);
        Command::new(queue, CL_COMMAND_UNMAP_MEM_OBJECT, (count, awaited, event))?.on_host(CL_FALSE, run)
    }
}
