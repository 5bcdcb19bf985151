//! `cruller test`.

use crate::{Folder, assert_has};

const KERNELS: &str = "
kernel void scale(global float3 *data, float by) { data[get_global_id(0)] *= by; }
kernel void reverse(global int *data, local int *room) {
    room[get_local_id(0)] = data[get_local_id(0)] + get_global_offset(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    data[get_local_id(0)] = room[get_local_size(0) - 1 - get_local_id(0)];
}
kernel void spin(volatile global int *flag) { while (!*flag) {} }
";

const GOOD: &str = r"[config]
name: every form   # with a comment
kernel_name: scale
global_size: 2 0 0

[test]
arg_in: 0 buffer float3[2] 1 -0x1.8p1 inf \  # continued
                           nan 0 0.1
arg_in: 1 float 2
arg_out: 0 buffer float3[2] 2 -6 inf nan -0 0.20000002 tolerance 1 ulp

[test]
kernel_name: reverse
global_size: 4 0 0
local_size: 4 0 0
global_offset: 10 0 0
arg_in: 0 buffer int[4] repeat 1 0x2
arg_in: 1 buffer int[4] NULL
arg_out: 0 buffer int[4] 12 11 12 11
";

fn file(header: &str) -> String {
    format!("/*!\n{header}!*/\n{KERNELS}")
}

/// The line that `cruller test` prints for `header`.
fn verdict(status: i32, flags: &str, header: &str) -> String {
    let out =
        Folder::with(&[("t.cl", &file(header))]).run(status, &format!("test t.cl {flags}")).out;
    assert_eq!(out.lines().count(), 2, "{out}");
    out.lines().next().unwrap().into()
}

#[test]
fn files_are_reported_in_order_and_counted() {
    let windows = format!("\u{feff}{}", file(GOOD).replace('\n', "\r\n"));
    let apart = GOOD.replace("[config]", "[config]\nprogram_source_file: kernels.inc");
    let folder = Folder::with(&[
        ("a.cl", &windows),
        ("b.program_test", &apart),
        ("kernels.inc", KERNELS),
        ("c.cl", &file("[config]\nrequire_device_extensions: cl_khr_mipmap_image\n")),
        ("d.cl", "/*!\n[config]\nexpect_build_fail: true\n!*/ kernel void (}"),
    ]);
    let out = folder.run(1, "test a.cl b.program_test c.cl d.cl e.cl").out;
    let starts: Vec<_> = out.lines().map(|line| line.split(':').next().unwrap()).collect();
    let expected = ["pass a.cl", "pass b.program_test", "skip c.cl", "pass d.cl", "fail e.cl"];
    assert_eq!(starts, [&expected[..], &["3 passed, 1 failed, 1 skipped"]].concat(), "{out}");
}

#[test]
fn wrong_values_fail() {
    for (right, wrong, words) in [
        ("12 11 12 11", "12 11 12 13", "argument 0[3] is 11, expected 13"),
        ("2 -6 inf", "2 nan inf", "argument 0[0].s1 is -6.0, expected NaN"),
        ("1 ulp", "0 ulp", "argument 0[1].s2"),
    ] {
        assert_has(
            &verdict(1, "", &GOOD.replace(right, wrong)),
            &["fail t.cl: 1 of 2 tests", words],
        );
    }
}

#[test]
fn a_denormal_is_zero_only_where_the_build_allows() {
    let header = GOOD.replace("nan 0 0.1", "nan 0x1p-140 0.1");
    assert_has(&verdict(1, "", &header), &["argument 0[1].s1"]);
    verdict(0, "", &header.replace("[config]", "[config]\nbuild_options: -cl-denorms-are-zero"));
}

#[test]
fn a_fault_or_an_endless_kernel_fails_on_one_line() {
    let fault = verdict(1, "", &GOOD.replace("global_size: 2", "global_size: 3"));
    assert_has(&fault, &["fail t.cl", "t.cl:23", "`data[2]`", "`scale`"]);
    let endless = "[test]\nkernel_name: spin\narg_in: 0 buffer int[1] 0\n";
    assert_has(&verdict(1, "--timeout 1", endless), &["deadline"]);
}

#[test]
fn what_the_device_lacks_is_skipped() {
    let needs = |extension| format!("[config]\nrequire_device_extensions: {extension}\n");
    assert_has(&verdict(0, "", &needs("cl_khr_fp64")), &["pass"]);
    assert_has(&verdict(0, "--device sim-gen12", &needs("cl_khr_fp64")), &["skip", "cl_khr_fp64"]);
    assert_has(&verdict(0, "", "[test]\nlocal_size: 99999 0 0\n"), &["skip", "at most 1024"]);
}

#[test]
fn a_bad_header_is_explained() {
    for (right, wrong, words) in [
        ("global_offset", "global_ofset", "line 17: global_ofset"),
        ("12 11 12 11", "12 11 12", "expected 4 values, found 3"),
        ("float 2", "float 2,5", "`2,5` is not a float"),
        ("int[4] NULL", "int[99999999999] NULL", "at most"),
        ("[config]", "[config]\nexpect_build_fail: true", "should have failed"),
    ] {
        assert_has(&verdict(1, "", &GOOD.replace(right, wrong)), &[words]);
    }
}

#[test]
fn bare_carriage_returns_end_lines_and_an_empty_file_fails() {
    let folder = Folder::with(&[("mac.cl", &file(GOOD).replace('\n', "\r")), ("empty.cl", "")]);
    let out = folder.run(1, "test mac.cl empty.cl").out;
    assert_has(&out, &["pass mac.cl: 2 tests", "fail empty.cl: the file is empty"]);
}

#[test]
fn a_missing_compiler_is_no_expected_failure() {
    let folder = Folder::with(&[("t.cl", "/*!\nexpect_build_fail: true\n!*/ kernel void (}")]);
    assert_has(&folder.run_with(1, "test t.cl", &[("CRULLER_CLANG", "no-clang")]).out, &["fail"]);
}

#[test]
fn the_projects_own_cases_pass_on_the_cpu() {
    let folder = Folder::with(&[]);
    let mut names = Vec::new();
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases")).unwrap() {
        let entry = entry.unwrap();
        std::fs::copy(entry.path(), folder.0.path().join(entry.file_name())).unwrap();
        names.push(entry.file_name().into_string().unwrap());
    }
    for variant in ["generic", "specialised"] {
        let line = format!("test {}", names.join(" "));
        assert_has(&folder.run_with(0, &line, &[("CRULLER_DEBUG", variant)]).out, &["0 failed"]);
    }
}
