//! What a source is told about its device. Each macro stands for builtins that all work there.

use crate::binary::Target;
use crate::compiler::Source;

/// The extensions and optional features of every device.
const COMMON: [&str; 34] = [
    "__opencl_c_3d_image_writes",
    "__opencl_c_atomic_order_acq_rel",
    "__opencl_c_atomic_order_seq_cst",
    "__opencl_c_atomic_scope_device",
    "__opencl_c_generic_address_space",
    "__opencl_c_images",
    "__opencl_c_program_scope_global_variables",
    "__opencl_c_read_write_images",
    "__opencl_c_subgroups",
    "__opencl_c_work_group_collective_functions",
    "__cl_clang_bitfields",
    "cl_clang_storage_class_specifiers",
    "cl_intel_required_subgroup_size",
    "cl_intel_subgroup_local_block_io",
    "cl_intel_subgroups",
    "cl_intel_subgroups_char",
    "cl_intel_subgroups_long",
    "cl_intel_subgroups_short",
    "cl_khr_3d_image_writes",
    "cl_khr_byte_addressable_store",
    "cl_khr_depth_images",
    "cl_khr_fp16",
    "cl_khr_global_int32_base_atomics",
    "cl_khr_global_int32_extended_atomics",
    "cl_khr_int64_base_atomics",
    "cl_khr_int64_extended_atomics",
    "cl_khr_local_int32_base_atomics",
    "cl_khr_local_int32_extended_atomics",
    "cl_khr_subgroup_ballot",
    "cl_khr_subgroup_extended_types",
    "cl_khr_subgroup_non_uniform_vote",
    "cl_khr_subgroup_shuffle",
    "cl_khr_subgroup_shuffle_relative",
    "cl_khr_subgroups",
];
const DOUBLES: [&str; 2] = ["__opencl_c_fp64", "cl_khr_fp64"];

/// clang takes OpenCL C 2.0 to have every feature, and earlier versions to have no sub-groups. The
/// pragmas allow what some vendors allow unasked. Its line numbers are none of the source's.
const PRELUDE: &str = "\
#line 2000000000 \"<prelude>\"
#undef __opencl_c_pipes
#undef __opencl_c_device_enqueue
#undef __opencl_c_atomic_scope_all_devices
#define __OPENCL_VERSION__ 300
#define __IMAGE_SUPPORT__ 1
#if __OPENCL_C_VERSION__ < 200
#define cl_khr_subgroup_extended_types 1
#endif
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL EXTENSION cl_clang_storage_class_specifiers : enable
#pragma OPENCL EXTENSION __cl_clang_bitfields : enable
";
const INTEL_FUNCTIONS: &str = include_str!("../../../shaders/intel_sub_groups.h");

/// The argument that tells clang's front end what `target` has.
pub fn extensions(target: Target) -> String {
    let doubles = DOUBLES.iter().filter(|_| target.has_double());
    COMMON.iter().chain(doubles).fold("-cl-ext=-all".into(), |list, name| list + ",+" + name)
}

/// What is read before a source. Intel's functions take milliseconds to declare, so they are left
/// out where nothing could name one.
pub fn prelude(source: Source<'_>) -> String {
    let mut parts = source.options.iter().map(String::as_str).chain([source.text]);
    let may_need = parts.any(|text| text.contains("intel_") || text.contains("include"));
    [PRELUDE, if may_need { INTEL_FUNCTIONS } else { "" }].concat()
}

/// The size of a sub-group, unless a kernel asks for another.
pub fn sub_group_size(target: Target) -> u32 {
    if target == Target::Nvidia { 32 } else { 8 }
}
