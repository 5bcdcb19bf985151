//! `cruller compile`.

use crate::{Folder, assert_has};

const TWO: &str = "kernel void first(global int *a) { a[get_global_id(0)] = VALUE; }
kernel void second(global float *a) { a[get_global_id(0)] *= 2; }";

#[test]
fn every_kernel_is_compiled_for_every_target() {
    let folder = Folder::with(&[("two.cl", TWO)]);
    let targets = "gen9,gen12lp,nvidia,x86-64-v3,x86-64-v4";
    let out = folder.run(0, &format!("compile two.cl --target {targets} -- -D VALUE=1")).out;
    assert_eq!(out.lines().count(), 10);
    assert_has(&out, &["first: ", "second: ", "bytes of gen12lp code"]);
}

#[test]
fn text_goes_to_standard_output_or_a_file() {
    let folder = Folder::with(&[("two.cl", TWO)]);
    let line = "compile two.cl --target nvidia --emit asm";
    let out = folder.run(0, &format!("{line} -- -DVALUE=4242")).out;
    assert_has(&out, &["// first, for nvidia", "// second, for nvidia", ".entry", "4242"]);
    assert_eq!(folder.run(0, &format!("{line} -o two.ptx -- -DVALUE=4242")).out, "");
    assert_eq!(folder.read("two.ptx"), out.as_bytes());

    let lanes =
        |flags| folder.run(0, &format!("compile two.cl --emit lanes {flags} -- -DVALUE=1")).out;
    assert!(lanes("--unchecked").len() < lanes("").len());
}

#[test]
fn raw_code_is_one_kernels() {
    let folder = Folder::with(&[("two.cl", TWO)]);
    assert_has(&folder.run(2, "compile two.cl --emit bin -o k -- -DVALUE=1").err, &["--kernel"]);
    folder.run(0, "compile two.cl --emit bin --kernel second -o k -- -DVALUE=1");
    assert!(folder.read("k").starts_with(b"\x7fELF"));
}

#[test]
fn mistakes_are_named() {
    let folder = Folder::with(&[("two.cl", TWO)]);
    assert_has(&folder.run(1, "compile two.cl").err, &["two.cl:1:", "VALUE"]);
    assert_has(&folder.run(1, "compile none.cl").err, &["none.cl"]);
    assert_has(&folder.run(2, "compile two.cl --kernel third -- -DVALUE=1").err, &["second"]);
    assert_has(&folder.run(2, "compile two.cl --target gen11").err, &["gen12lp"]);
    assert_has(&folder.run(2, "compile two.cl -- -MF out").err, &["-MF"]);
}
