//! What a source is told about its device. Each macro stands for builtins that all work there.

use super::options::{EXACT_ROUNDING, ZERO_STRAY_READS};
use crate::binary::Target;
use crate::compiler::{CompileError, Source};

/// clang's own extensions, for what vendors allow.
const LENIENCIES: [&str; 2] = ["__cl_clang_bitfields", "cl_clang_storage_class_specifiers"];

/// Macros that clang leaves to the platform, and one that Intel's functions need before 2.0.
/// The pragmas allow what some vendors allow unasked. The line numbers are none of the source's.
const PRELUDE: &str = "\
#line 2000000000 \"<prelude>\"
#ifndef __OPENCL_VERSION__
#define __OPENCL_VERSION__ 300
#endif
#define __IMAGE_SUPPORT__ 1
#if __OPENCL_C_VERSION__ < 200
#define cl_khr_subgroup_extended_types 1
#endif
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL EXTENSION cl_clang_storage_class_specifiers : enable
#pragma OPENCL EXTENSION __cl_clang_bitfields : enable
";
/// Before version 22, clang's header sets these macros whatever [`extensions`] says.
const BEFORE_CLANG_22: &str = "\
#if __clang_major__ < 22 && __OPENCL_C_VERSION__ >= 120
#define cl_intel_subgroup_local_block_io 1
#define cl_intel_subgroups_char 1
#define cl_intel_subgroups_long 1
#undef __opencl_c_atomic_scope_all_devices
#undef __opencl_c_device_enqueue
#undef __opencl_c_pipes
#endif
";
const INTEL_FUNCTIONS: &str = include_str!("../../../shaders/intel_sub_groups.h");
/// Declares `atomic_add` and its kin for 64-bit integers.
pub const WIDE_ATOMICS: &str = include_str!("../../../shaders/wide_atomics.h");

/// A function by which clang's output shows that it was built with [`EXACT_ROUNDING`].
pub const EXACT_ROUNDING_MARK: &str = "__rounds_exactly";
/// The same for [`ZERO_STRAY_READS`].
pub const ZERO_STRAY_READS_MARK: &str = "__zeroes_stray_reads";

/// The argument that tells clang's front end what `target` has.
pub fn extensions(target: Target) -> String {
    let all = target.extensions().chain(target.features()).chain(LENIENCIES);
    all.fold("-cl-ext=-all".into(), |list, name| list + ",+" + name)
}

/// What is read before a source. Intel's functions take milliseconds to declare, so they are left
/// out where nothing could name one.
pub fn prelude(source: Source<'_>, target: Target) -> Result<String, CompileError> {
    let mut prelude = [PRELUDE, BEFORE_CLANG_22, "#if __OPENCL_C_VERSION__ >= 200\n"].concat();
    // Each version of clang knows only some of these.
    for name in target.later_macros() {
        prelude += &format!("#ifndef {name}\n#define {name} 1\n#endif\n");
    }
    prelude += "#endif\n";
    if source.texts().any(|text| text.contains("intel_") || text.contains("include")) {
        prelude += INTEL_FUNCTIONS;
    }
    let is_given = |wanted: &str| source.options.iter().any(|option| option == wanted);
    if is_given(EXACT_ROUNDING) && !target.has_double() {
        return Err(CompileError::Option(format!("{target} cannot honour `{EXACT_ROUNDING}`")));
    }
    let marks = [(EXACT_ROUNDING, EXACT_ROUNDING_MARK), (ZERO_STRAY_READS, ZERO_STRAY_READS_MARK)];
    for (_, mark) in marks.into_iter().filter(|(option, _)| is_given(option)) {
        prelude += &format!("void {mark}(void) {{}}\n");
    }
    Ok(prelude)
}

/// The size of a sub-group, unless a kernel asks for another.
pub fn sub_group_size(target: Target) -> u32 {
    if target == Target::Nvidia { 32 } else { 8 }
}

/// Says what we lack, if `word` is the name of one of its builtins, types or keywords.
pub fn lacking(word: &str) -> Option<&'static str> {
    let begins =
        |starts: &[&str]| starts.iter().any(|it| word.trim_start_matches('_').starts_with(it));
    if word == "pipe"
        || begins(&["read_pipe", "write_pipe", "reserve_read_pipe", "reserve_write_pipe"])
    {
        return Some("pipes are not supported");
    }
    let enqueues =
        ["enqueue_kernel", "enqueue_marker", "get_default_queue", "ndrange_", "clk_event_t"];
    begins(&enqueues).then_some("enqueueing from a kernel is not supported")
}

/// clang's errors, with a note if they come from the use of something that we lack.
pub fn explain(errors: String) -> String {
    let headings = errors.lines().filter(|line| line.contains(": error: "));
    match headings.flat_map(|line| line.split('\'')).find_map(lacking) {
        Some(note) => format!("{errors}\nnote: {note}"),
        None => errors,
    }
}
