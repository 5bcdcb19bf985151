//! Images, whose texels are stored with no gaps, and samplers.

use std::ffi::c_void;

use cruller::ChannelOrder::*;
use cruller::ChannelType::*;
use cruller::{Addressing, ChannelOrder, ChannelType, Image, Sampler};
use opencl_sys::*;

use crate::abi::{self, Answer, Handle, Result, create, get};
use crate::memory::Memory;
use crate::transfer::{Placement, write};

const ORDERS: [ChannelOrder; 10] = [R, A, Rg, Ra, Rgba, Bgra, Argb, Abgr, Intensity, Luminance];
const TYPES: [ChannelType; 12] = [
    SnormInt8,
    SnormInt16,
    UnormInt8,
    UnormInt16,
    SignedInt8,
    SignedInt16,
    SignedInt32,
    UnsignedInt8,
    UnsignedInt16,
    UnsignedInt32,
    HalfFloat,
    Float,
];

#[derive(Clone, Copy)]
pub struct Texels {
    pub kind: cl_mem_object_type,
    order: ChannelOrder,
    channel: ChannelType,
    size: [usize; 3],
    axes: usize,
}

impl Texels {
    pub fn image(self) -> Image {
        Image::new(self.order, self.channel, &self.size[..self.axes])
    }

    /// A place or a size in texels, with its first axis in bytes.
    pub fn in_bytes(self, [x, y, z]: [usize; 3]) -> [usize; 3] {
        [x * self.order.channels() * self.channel.bytes(), y, z]
    }

    /// Where the part from `origin` on lies.
    pub fn place(self, origin: [usize; 3]) -> Placement {
        Placement::new(self.in_bytes(origin), [0, 0], self.in_bytes(self.size))
    }
}

fn formats() -> impl Iterator<Item = (ChannelOrder, ChannelType)> {
    let all = ORDERS.into_iter().flat_map(|order| TYPES.map(|channel| (order, channel)));
    all.filter(|(order, channel)| order.suits(*channel))
}

unsafe fn create_image(
    (context, flags, format): (Handle, cl_mem_flags, *const cl_image_format),
    (kind, sides): (cl_mem_object_type, &[usize]),
    (host, pitches): (*mut c_void, [usize; 2]),
) -> Result<Handle> {
    let asked = ((*format).image_channel_order, (*format).image_channel_data_type);
    let format = formats().find(|&(order, channel)| (order as u32, channel as u32) == asked);
    let (order, channel) = format.ok_or(CL_IMAGE_FORMAT_NOT_SUPPORTED)?;
    let size = [0, 1, 2].map(|axis| sides.get(axis).copied().unwrap_or(1));
    let texels = Texels { kind, order, channel, size, axes: sides.len() };
    let size = texels.in_bytes(size);
    let mut memory = Memory::new(context, flags, size.iter().product(), host, &[])?;
    memory.texels = Some(texels);
    if !host.is_null() {
        write(&memory, texels.place([0; 3]), host, Placement::new([0; 3], pitches, size), size)?;
    }
    Ok(create(memory))
}

entry_points! {
    create clCreateImage(
        context: Handle, flags: cl_mem_flags, format: *const cl_image_format, shape: *const cl_image_desc,
        host: *mut c_void,
    ) {
        let shape = &*shape;
        let (width, height, layers) = (shape.image_width, shape.image_height, shape.image_array_size);
        let sides: &[usize] = match shape.image_type {
            _ if !shape.buffer.is_null() => return Err(CL_INVALID_IMAGE_DESCRIPTOR),
            CL_MEM_OBJECT_IMAGE1D => &[width],
            CL_MEM_OBJECT_IMAGE2D => &[width, height],
            CL_MEM_OBJECT_IMAGE2D_ARRAY => &[width, height, layers],
            CL_MEM_OBJECT_IMAGE3D => &[width, height, shape.image_depth],
            _ => return Err(CL_INVALID_IMAGE_DESCRIPTOR),
        };
        let pitches = [shape.image_row_pitch, shape.image_slice_pitch];
        create_image((context, flags, format), (shape.image_type, sides), (host, pitches))
    }

    create clCreateImage2D(
        context: Handle, flags: cl_mem_flags, format: *const cl_image_format, width: usize, height: usize,
        pitch: usize, host: *mut c_void,
    ) {
        create_image((context, flags, format), (CL_MEM_OBJECT_IMAGE2D, &[width, height]), (host, [pitch, 0]))
    }

    call clGetSupportedImageFormats(
        _context: Handle, _flags: cl_mem_flags, _kind: cl_mem_object_type, room: cl_uint,
        to: *mut cl_image_format, count: *mut cl_uint,
    ) {
        let format = |(order, channel)| cl_image_format {
            image_channel_order: order as u32,
            image_channel_data_type: channel as u32,
        };
        abi::list(Vec::from_iter(formats()).into_iter().map(format), room, to, count);
        Ok(())
    }

    query clGetImageInfo(image: Handle, what: cl_image_info) {
        let texels = get::<Memory>(image)?.texels.ok_or(CL_INVALID_MEM_OBJECT)?;
        let [row, rows, _] = texels.in_bytes(texels.size);
        let side = |axis: usize| Answer::size(if axis < texels.axes { texels.size[axis] } else { 0 });
        Ok(match what {
            CL_IMAGE_FORMAT => Answer::list(&[texels.order as u32, texels.channel as u32]),
            CL_IMAGE_ELEMENT_SIZE => Answer::size(texels.in_bytes([1; 3])[0]),
            CL_IMAGE_ROW_PITCH => Answer::size(row),
            CL_IMAGE_SLICE_PITCH => Answer::size(if texels.axes == 3 { row * rows } else { 0 }),
            CL_IMAGE_WIDTH => side(0),
            CL_IMAGE_HEIGHT => side(1),
            CL_IMAGE_DEPTH | CL_IMAGE_ARRAY_SIZE => side(2),
            _ => return Err(CL_INVALID_VALUE),
        })
    }

    create clCreateSampler(_context: Handle, normalised: cl_bool, addressing: cl_addressing_mode, filter: cl_filter_mode) {
        let addressing = match addressing {
            CL_ADDRESS_CLAMP => Addressing::Border,
            CL_ADDRESS_REPEAT => Addressing::Repeat,
            CL_ADDRESS_MIRRORED_REPEAT => Addressing::MirroredRepeat,
            _ => Addressing::ClampToEdge,
        };
        let sampler = if filter == CL_FILTER_LINEAR { Sampler::linear(addressing) } else { Sampler::nearest(addressing) };
        Ok(create(if normalised == CL_FALSE { sampler } else { sampler.normalised() }))
    }
}
