//! Kernels, and the arguments that they keep from one launch to the next.

use std::ffi::{c_char, c_void};
use std::sync::{Arc, Weak};

use cruller::Sampler;
use cruller::signature::{ParamKind, Shape};
use opencl_sys::*;
use parking_lot::Mutex;

use crate::abi::{self, Answer, Handle, Object, Result, Shared, array, create, get, text};
use crate::device::DEVICE;
use crate::log::refused;
use crate::memory::Memory;
use crate::program::Program;

pub struct Kernel {
    pub program: Shared<Program>,
    pub code: cruller::Kernel,
    pub arguments: Mutex<Vec<Option<Argument>>>,
}

pub enum Argument {
    Bytes(Vec<u8>),
    Local(usize),
    Null,
    /// A kernel does not keep its arguments alive.
    Memory(Weak<Object<Memory>>),
}

impl Kernel {
    fn new(program: &Shared<Program>, name: &str) -> Result<Self> {
        let code = program.built()?.dynamic_kernel(name).map_err(|error| match error {
            cruller::Error::UnknownKernel { .. } => CL_INVALID_KERNEL_NAME,
            other => refused(CL_INVALID_KERNEL_DEFINITION)(other),
        })?;
        let arguments = Mutex::new(code.signature().params.iter().map(|_| None).collect());
        Ok(Self { program: program.clone(), code, arguments })
    }
}

entry_points! {
    create clCreateKernel(program: Handle, name: *const c_char) {
        Kernel::new(&get(program)?, &text(name)).map(create)
    }

    call clCreateKernelsInProgram(program: Handle, room: cl_uint, to: *mut Handle, count: *mut cl_uint) {
        let program = get::<Program>(program)?;
        let built = program.built()?;
        let kernels: Vec<_> = built.signatures().map(|it| Kernel::new(&program, &it.name)).collect::<Result<_>>()?;
        abi::list(kernels.into_iter().map(create), room, to, count);
        Ok(())
    }

    call clSetKernelArg(kernel: Handle, position: cl_uint, size: usize, value: *const c_void) {
        let kernel = get::<Kernel>(kernel)?;
        let param = kernel.code.signature().params.get(position as usize).ok_or(CL_INVALID_ARG_INDEX)?;
        let handle = || match size == size_of::<Handle>() {
            true => Ok(if value.is_null() { Handle::default() } else { value.cast::<Handle>().read_unaligned() }),
            false => Err(CL_INVALID_ARG_SIZE),
        };
        let argument = match param.kind {
            ParamKind::Local => Argument::Local(size),
            _ if param.data.shape == Shape::Sampler => {
                Argument::Bytes(bytemuck::bytes_of::<Sampler>(&**get::<Sampler>(handle()?)?).into())
            }
            ParamKind::Value if size != param.data.size as usize => return Err(CL_INVALID_ARG_SIZE),
            ParamKind::Value => Argument::Bytes(array(value.cast(), size).into()),
            _ => get(handle()?).map_or(Argument::Null, |memory| Argument::Memory(Arc::downgrade(&memory))),
        };
        kernel.arguments.lock()[position as usize] = Some(argument);
        Ok(())
    }

    query clGetKernelInfo(kernel: Handle, what: cl_kernel_info) {
        let kernel = get::<Kernel>(kernel)?;
        Ok(match what {
            CL_KERNEL_FUNCTION_NAME => Answer::text(&kernel.code.signature().name),
            CL_KERNEL_NUM_ARGS => Answer::uint(kernel.code.signature().params.len() as cl_uint),
            CL_KERNEL_REFERENCE_COUNT => Answer::references(&kernel),
            CL_KERNEL_CONTEXT => Answer::object(&kernel.program.context),
            CL_KERNEL_PROGRAM => Answer::object(&kernel.program),
            CL_KERNEL_ATTRIBUTES => Answer::text(""),
            _ => return Err(CL_INVALID_VALUE),
        })
    }

    query clGetKernelArgInfo(_kernel: Handle, _position: cl_uint, _what: cl_kernel_arg_info) {
        Err(CL_KERNEL_ARG_INFO_NOT_AVAILABLE)
    }

    query clGetKernelWorkGroupInfo(kernel: Handle, _device: Handle, what: cl_kernel_work_group_info) {
        let (kernel, target) = (get::<Kernel>(kernel)?, DEVICE.info().target);
        let required = kernel.code.signature().required_group.map(|sides| sides.map(|side| side as usize));
        let local = |it: &Option<Argument>| if let Some(Argument::Local(bytes)) = it { *bytes } else { 0 };
        Ok(match what {
            CL_KERNEL_WORK_GROUP_SIZE => {
                Answer::size(required.map_or(target.max_group_items() as usize, |it| it.iter().product()))
            }
            CL_KERNEL_COMPILE_WORK_GROUP_SIZE => Answer::list(&required.unwrap_or_default()),
            CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE => Answer::size(target.simd_width() as usize),
            CL_KERNEL_PRIVATE_MEM_SIZE => Answer::size(kernel.code.private_bytes()),
            CL_KERNEL_LOCAL_MEM_SIZE => {
                Answer::size(kernel.code.local_bytes() + kernel.arguments.lock().iter().map(local).sum::<usize>())
            }
            _ => return Err(CL_INVALID_VALUE),
        })
    }
}
