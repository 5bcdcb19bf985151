//! The one platform, its one device, and contexts.

use std::ffi::{c_char, c_void};
use std::sync::LazyLock;

use cruller::{DeviceKind, Target};
use opencl_sys::*;

use crate::abi::{self, Answer, Handle, Result, Shared, create, get, handle, share};

const NAME: &str = "cruller";
const VERSION: &str = "OpenCL 1.2 cruller";
const PROFILE: &str = "FULL_PROFILE";
/// The alignment of every allocation, in bytes.
const ALIGNMENT: cl_uint = 128;
const IMAGE_SIDE: usize = 16384;
const IMAGE_DEPTH: usize = 2048;
const IEEE: cl_device_fp_config = CL_FP_DENORM
    | CL_FP_INF_NAN
    | CL_FP_ROUND_TO_NEAREST
    | CL_FP_ROUND_TO_ZERO
    | CL_FP_ROUND_TO_INF
    | CL_FP_FMA;

static PLATFORM: LazyLock<Shared<()>> = LazyLock::new(|| share(()));
/// Every OpenCL context uses this one.
pub static DEVICE: LazyLock<Shared<cruller::Context>> =
    LazyLock::new(|| share(cruller::Context::new().expect("the device opens")));

pub struct Context {
    properties: Vec<cl_context_properties>,
}

type Complaint = Option<unsafe extern "C" fn(*const c_char, *const c_void, usize, *mut c_void)>;

entry_points! {
    call clGetPlatformIDs(room: cl_uint, to: *mut Handle, count: *mut cl_uint) {
        abi::list([handle(&PLATFORM)].into_iter(), room, to, count);
        Ok(())
    }

    query clGetPlatformInfo(_platform: Handle, what: cl_platform_info) {
        Ok(Answer::text(match what {
            CL_PLATFORM_PROFILE => PROFILE,
            CL_PLATFORM_VERSION => VERSION,
            CL_PLATFORM_NAME | CL_PLATFORM_VENDOR | CL_PLATFORM_ICD_SUFFIX_KHR => NAME,
            CL_PLATFORM_EXTENSIONS => "cl_khr_icd",
            _ => return Err(CL_INVALID_VALUE),
        }))
    }

    call clGetDeviceIDs(_platform: Handle, kinds: cl_device_type, room: cl_uint, to: *mut Handle, count: *mut cl_uint) {
        abi::put(count, 0);
        is_among(kinds).map(|()| abi::list([handle(&DEVICE)].into_iter(), room, to, count))
    }

    query clGetDeviceInfo(_device: Handle, what: cl_device_info) {
        describe(what).ok_or(CL_INVALID_VALUE)
    }

    call clRetainDevice(_device: Handle) { Ok(()) }
    call clReleaseDevice(_device: Handle) { Ok(()) }
    call clUnloadPlatformCompiler(_platform: Handle) { Ok(()) }

    create clCreateContext(
        properties: *const cl_context_properties, _count: cl_uint, _devices: *const Handle,
        _complain: Complaint, _data: *mut c_void,
    ) {
        Ok(context(properties))
    }

    create clCreateContextFromType(
        properties: *const cl_context_properties, kinds: cl_device_type, _complain: Complaint, _data: *mut c_void,
    ) {
        is_among(kinds).map(|()| context(properties))
    }

    query clGetContextInfo(context: Handle, what: cl_context_info) {
        let context = get::<Context>(context)?;
        Ok(match what {
            CL_CONTEXT_REFERENCE_COUNT => Answer::references(&context),
            CL_CONTEXT_NUM_DEVICES => Answer::uint(1),
            CL_CONTEXT_DEVICES => Answer::object(&DEVICE),
            CL_CONTEXT_PROPERTIES => Answer::list(&context.properties),
            _ => return Err(CL_INVALID_VALUE),
        })
    }
}

/// `properties` is null, or pairs that end in a zero.
unsafe fn context(properties: *const cl_context_properties) -> Handle {
    let end = || (0..).step_by(2).find(|&index| *properties.add(index) == 0);
    let count = if properties.is_null() { None } else { end() };
    create(Context { properties: abi::array(properties, count.map_or(0, |end| end + 1)).into() })
}

fn kind() -> cl_device_type {
    if DEVICE.info().kind == DeviceKind::Cpu { CL_DEVICE_TYPE_CPU } else { CL_DEVICE_TYPE_GPU }
}

fn is_among(kinds: cl_device_type) -> Result {
    (kinds & (kind() | CL_DEVICE_TYPE_DEFAULT) != 0).then_some(()).ok_or(CL_DEVICE_NOT_FOUND)
}

fn describe(what: cl_device_info) -> Option<Answer> {
    let info = DEVICE.info();
    let target: Target = info.target;
    let group = target.max_group_items() as usize;
    Some(match what {
        CL_DEVICE_TYPE => Answer::ulong(kind()),
        CL_DEVICE_NAME => Answer::text(&format!("{NAME} {}", info.name)),
        CL_DEVICE_VENDOR => Answer::text(NAME),
        CL_DEVICE_VERSION => Answer::text(VERSION),
        CL_DEVICE_OPENCL_C_VERSION => Answer::text("OpenCL C 1.2 cruller"),
        CL_DRIVER_VERSION => Answer::text(env!("CARGO_PKG_VERSION")),
        CL_DEVICE_PROFILE => Answer::text(PROFILE),
        CL_DEVICE_EXTENSIONS => Answer::text(&Vec::from_iter(target.extensions()).join(" ")),
        CL_DEVICE_BUILT_IN_KERNELS => Answer::text(""),
        CL_DEVICE_PLATFORM => Answer::object(&PLATFORM),

        CL_DEVICE_MAX_COMPUTE_UNITS => Answer::uint(info.compute_units),
        CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS => Answer::uint(3),
        CL_DEVICE_MAX_WORK_ITEM_SIZES => Answer::list(&[group; 3]),
        CL_DEVICE_MAX_WORK_GROUP_SIZE => Answer::size(group),
        CL_DEVICE_ADDRESS_BITS => Answer::uint(usize::BITS),
        CL_DEVICE_GLOBAL_MEM_SIZE => Answer::ulong(info.memory),
        CL_DEVICE_MAX_MEM_ALLOC_SIZE => Answer::ulong(info.max_allocation.min(info.memory)),
        CL_DEVICE_LOCAL_MEM_SIZE => Answer::ulong(target.max_local_bytes().into()),
        CL_DEVICE_LOCAL_MEM_TYPE => {
            Answer::uint(if target.is_cpu() { CL_GLOBAL } else { CL_LOCAL })
        }
        CL_DEVICE_HOST_UNIFIED_MEMORY => Answer::uint(info.zero_copy.into()),
        CL_DEVICE_MEM_BASE_ADDR_ALIGN => Answer::uint(8 * ALIGNMENT),
        CL_DEVICE_MIN_DATA_TYPE_ALIGN_SIZE => Answer::uint(ALIGNMENT),
        CL_DEVICE_SINGLE_FP_CONFIG | CL_DEVICE_HALF_FP_CONFIG => Answer::ulong(IEEE),
        CL_DEVICE_DOUBLE_FP_CONFIG => Answer::ulong(if target.has_double() { IEEE } else { 0 }),
        CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE | CL_DEVICE_NATIVE_VECTOR_WIDTH_DOUBLE => {
            Answer::uint(target.has_double().into())
        }
        // Vectors are made of work-items, so a kernel gains nothing from its own.
        CL_DEVICE_PREFERRED_VECTOR_WIDTH_CHAR..=CL_DEVICE_PREFERRED_VECTOR_WIDTH_FLOAT
        | CL_DEVICE_NATIVE_VECTOR_WIDTH_CHAR..=CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT
        | CL_DEVICE_PREFERRED_VECTOR_WIDTH_HALF
        | CL_DEVICE_NATIVE_VECTOR_WIDTH_HALF => Answer::uint(1),
        CL_DEVICE_AVAILABLE
        | CL_DEVICE_COMPILER_AVAILABLE
        | CL_DEVICE_LINKER_AVAILABLE
        | CL_DEVICE_ENDIAN_LITTLE
        | CL_DEVICE_IMAGE_SUPPORT
        | CL_DEVICE_PREFERRED_INTEROP_USER_SYNC
        | CL_DEVICE_REFERENCE_COUNT => Answer::uint(1),
        CL_DEVICE_VENDOR_ID
        | CL_DEVICE_ERROR_CORRECTION_SUPPORT
        | CL_DEVICE_PARTITION_MAX_SUB_DEVICES
        | CL_DEVICE_IMAGE_PITCH_ALIGNMENT
        | CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT => Answer::uint(0),
        CL_DEVICE_PARENT_DEVICE
        | CL_DEVICE_PARTITION_PROPERTIES
        | CL_DEVICE_PARTITION_TYPE
        | CL_DEVICE_PARTITION_AFFINITY_DOMAIN => Answer::size(0),
        CL_DEVICE_EXECUTION_CAPABILITIES => Answer::ulong(CL_EXEC_KERNEL),
        CL_DEVICE_QUEUE_ON_HOST_PROPERTIES => Answer::ulong(CL_QUEUE_PROFILING_ENABLE),

        // The library has no such limits or does not know, so these are merely ordinary.
        CL_DEVICE_MAX_CLOCK_FREQUENCY => Answer::uint(2000),
        CL_DEVICE_GLOBAL_MEM_CACHE_TYPE => Answer::uint(CL_READ_WRITE_CACHE),
        CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE => Answer::uint(64),
        CL_DEVICE_GLOBAL_MEM_CACHE_SIZE | CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE => {
            Answer::ulong(1 << 20)
        }
        CL_DEVICE_MAX_PARAMETER_SIZE => Answer::size(1024),
        CL_DEVICE_PRINTF_BUFFER_SIZE => Answer::size(1 << 20),
        CL_DEVICE_PROFILING_TIMER_RESOLUTION => Answer::size(1),
        CL_DEVICE_MAX_CONSTANT_ARGS
        | CL_DEVICE_MAX_READ_IMAGE_ARGS
        | CL_DEVICE_MAX_WRITE_IMAGE_ARGS
        | CL_DEVICE_MAX_SAMPLERS => Answer::uint(32),
        CL_DEVICE_IMAGE2D_MAX_WIDTH
        | CL_DEVICE_IMAGE2D_MAX_HEIGHT
        | CL_DEVICE_IMAGE_MAX_BUFFER_SIZE => Answer::size(IMAGE_SIDE),
        CL_DEVICE_IMAGE3D_MAX_WIDTH..=CL_DEVICE_IMAGE3D_MAX_DEPTH
        | CL_DEVICE_IMAGE_MAX_ARRAY_SIZE => Answer::size(IMAGE_DEPTH),
        _ => return None,
    })
}
