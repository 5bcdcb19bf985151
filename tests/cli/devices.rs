//! `cruller devices` and `cruller doctor`.

use crate::{Folder, assert_has};

#[test]
fn every_device_is_listed() {
    let out = Folder::with(&[]).run(0, "devices").out;
    let names: Vec<_> = out.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(names.concat(), "nvidiaintelcpusim-gen9sim-gen12");
    assert_has(&out, &["Skylake", "no double", "thread arbitration: oldest first, round robin"]);
}

#[test]
fn an_unknown_device_or_command_is_a_wrong_call() {
    let folder = Folder::with(&[]);
    for line in ["devices --device gpu", "--device gpu overheads", "test a.cl --device gpu"] {
        assert_has(&folder.run(2, line).err, &["`gpu`", "sim-gen9"]);
    }
    folder.run(2, "");
    folder.run(2, "test");
}

#[test]
fn the_doctor_checks_the_compiler_and_the_device() {
    let folder = Folder::with(&[]);
    let out = folder.run(0, "doctor --device sim-gen12").out;
    assert_has(&out, &["ok      compiler", "ok      sim-gen12", "ran a compiled kernel"]);

    let out = folder.run_with(1, "doctor --device sim-gen9", &[("CRULLER_CLANG", "no-clang")]).out;
    assert_has(&out, &["CRULLER_CLANG=no-clang", "FAILED  compiler", "ok      sim-gen9"]);
}
