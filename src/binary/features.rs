//! The parts of OpenCL C that are optional, and that a target has.

use super::Target;

/// The extensions of every target, in any version of the language.
const EXTENSIONS: [&str; 15] = [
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
];

/// Those that need version 2.0.
const LATER_EXTENSIONS: [&str; 12] = [
    "cl_ext_float_atomics",
    "cl_intel_required_subgroup_size",
    "cl_khr_integer_dot_product",
    "cl_khr_subgroup_ballot",
    "cl_khr_subgroup_clustered_reduce",
    "cl_khr_subgroup_extended_types",
    "cl_khr_subgroup_non_uniform_arithmetic",
    "cl_khr_subgroup_non_uniform_vote",
    "cl_khr_subgroup_rotate",
    "cl_khr_subgroup_shuffle",
    "cl_khr_subgroup_shuffle_relative",
    "cl_khr_subgroups",
];

const FEATURES: [&str; 16] = [
    "__opencl_c_3d_image_writes",
    "__opencl_c_atomic_order_acq_rel",
    "__opencl_c_atomic_order_seq_cst",
    "__opencl_c_atomic_scope_device",
    "__opencl_c_ext_fp32_global_atomic_add",
    "__opencl_c_ext_fp32_global_atomic_min_max",
    "__opencl_c_ext_fp32_local_atomic_add",
    "__opencl_c_ext_fp32_local_atomic_min_max",
    "__opencl_c_generic_address_space",
    "__opencl_c_images",
    "__opencl_c_integer_dot_product_input_4x8bit",
    "__opencl_c_integer_dot_product_input_4x8bit_packed",
    "__opencl_c_program_scope_global_variables",
    "__opencl_c_read_write_images",
    "__opencl_c_subgroups",
    "__opencl_c_work_group_collective_functions",
];

const DOUBLE_EXTENSION: &str = "cl_khr_fp64";
const DOUBLE_FEATURES: [&str; 5] = [
    "__opencl_c_ext_fp64_global_atomic_add",
    "__opencl_c_ext_fp64_global_atomic_min_max",
    "__opencl_c_ext_fp64_local_atomic_add",
    "__opencl_c_ext_fp64_local_atomic_min_max",
    "__opencl_c_fp64",
];

impl Target {
    /// The OpenCL C extensions that kernels may use, each of which is also a macro.
    ///
    /// ```
    /// use cruller::Target;
    ///
    /// assert!(Target::Nvidia.extensions().any(|name| name == "cl_khr_fp64"));
    /// assert!(!Target::Gen12Lp.extensions().any(|name| name == "cl_khr_fp64"));
    /// ```
    #[doc(alias = "CL_DEVICE_EXTENSIONS")]
    pub fn extensions(self) -> impl Iterator<Item = &'static str> {
        let double = self.has_double().then_some(DOUBLE_EXTENSION);
        EXTENSIONS.into_iter().chain(double).chain(LATER_EXTENSIONS)
    }

    /// The optional features of OpenCL C 3.0 that kernels may use, by their macros.
    #[doc(alias = "CL_DEVICE_OPENCL_C_FEATURES")]
    pub fn features(self) -> impl Iterator<Item = &'static str> {
        FEATURES.into_iter().chain(DOUBLE_FEATURES.into_iter().filter(move |_| self.has_double()))
    }

    /// The macros that only version 2.0 and later have.
    pub(crate) fn later_macros(self) -> impl Iterator<Item = &'static str> {
        LATER_EXTENSIONS.into_iter().chain(self.features())
    }
}
