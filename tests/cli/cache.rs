//! The disk cache, which only separate processes show.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use cruller::Toolchain;

use crate::{Folder, assert_has};

/// Passes only if the kernel stores 1.
const TEST: &str = r#"/*!
[config]
build_options: -I first -I second
[test]
kernel_name: k
arg_out: 0 buffer int[1] 1
!*/
#include "value.h"
kernel void k(global int *out) { *out = VALUE; }"#;

fn counting_clang() -> String {
    format!("#!/bin/sh\nprintf x >> runs\nexec {:?} \"$@\"\n", Toolchain::find().unwrap().clang)
}

struct Rig(Folder);

impl Rig {
    fn new() -> Self {
        let rig = Self(Folder::with(&[("runs", "")]));
        rig.write("clang", &counting_clang());
        fs::set_permissions(rig.path("clang"), Permissions::from_mode(0o700)).unwrap();
        rig.write("k.cl", TEST);
        rig.write("second/value.h", "#define VALUE 1");
        rig
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
        // A header is not trusted within the clock tick in which it changed.
        thread::sleep(Duration::from_millis(20));
    }

    /// Runs the test, which must end with `status`, and says whether that needed clang.
    #[track_caller]
    fn compiles(&self, status: i32, variables: &[(&str, &str)]) -> bool {
        let usual = [
            ("CRULLER_CACHE", "cache"),
            ("CRULLER_CLANG", "./clang"),
            ("CRULLER_DEBUG", "generic"),
        ];
        let before = self.0.read("runs");
        self.0.run_with(status, "test k.cl", &[&usual, variables].concat());
        self.0.read("runs") != before
    }

    #[track_caller]
    fn runs_without_llvm(&self, variables: &[(&str, &str)]) {
        // The loader names each library as it opens it.
        let traced =
            [("CRULLER_CACHE", "cache"), ("CRULLER_CLANG", "./clang"), ("LD_DEBUG", "files")];
        let opened = self.0.run_with(0, "test k.cl", &[&traced, variables].concat()).err;
        assert!(opened.contains("libc.so") && !opened.contains("libLLVM"), "{opened}");
    }

    fn entries(&self) -> Vec<PathBuf> {
        let paths = fs::read_dir(self.path("cache/kernels")).unwrap().map(|it| it.unwrap().path());
        paths.filter(|path| !path.ends_with("cruller-tally")).collect()
    }
}

#[test]
fn only_a_change_that_shapes_the_code_is_a_miss() {
    let rig = Rig::new();
    assert!(rig.compiles(0, &[]) && !rig.compiles(0, &[]));
    for variable in [("CRULLER_DEVICE", "sim-gen9"), ("CRULLER_DEBUG", "generic,lanes1")] {
        assert!(rig.compiles(0, &[variable]) && !rig.compiles(0, &[variable]));
    }
    rig.write("second/value.h", "#define VALUE 1");
    assert!(!rig.compiles(0, &[]));
    rig.write("clang", &(counting_clang() + "\n"));
    assert!(rig.compiles(0, &[]));

    rig.write("second/value.h", "#define VALUE 2");
    assert!(rig.compiles(1, &[]) && !rig.compiles(1, &[]));
    rig.write("first/value.h", "#define VALUE 1");
    assert!(rig.compiles(0, &[]) && !rig.compiles(0, &[]));
    rig.write("k.cl", &TEST.replace("= VALUE", "= -VALUE"));
    assert!(rig.compiles(1, &[]));
}

#[test]
fn a_source_that_probes_for_files_is_never_cached() {
    let rig = Rig::new();
    let probe = "#if __has_include(\"flag\")\n#define VALUE 2\n#else\n#define VALUE 1\n#endif";
    rig.write("second/value.h", probe);
    rig.compiles(0, &[]);
    rig.write("second/flag", "");
    rig.compiles(1, &[]);
}

#[test]
fn variants_are_cached_and_are_compiled_without_clang() {
    let (rig, specialised) = (Rig::new(), [("CRULLER_DEBUG", "specialised")]);
    rig.compiles(0, &[]);
    assert!(!rig.compiles(0, &specialised));
    assert_eq!(rig.entries().len(), 2, "the program and the variant");
    rig.runs_without_llvm(&specialised);
}

#[test]
fn a_wide_kernel_is_cached_apart_from_the_other() {
    // Both launches have the same facts, since a window has no offset.
    const BOTH: &str = "/*!
        [config]
        kernel_name: k
        [test]
        arg_out: 0 buffer ulong[1] 0
        [test]
        global_offset: 8589934592 0 0
        arg_out: 0 buffer ulong[1] 8589934592
        !*/
        kernel void k(global ulong *out) { *out = get_global_id(0); }";
    let (rig, specialised) = (Rig::new(), [("CRULLER_DEBUG", "specialised")]);
    rig.write("k.cl", BOTH);
    assert!(rig.compiles(0, &specialised));
    rig.runs_without_llvm(&specialised);
}

#[test]
fn damage_is_a_miss_and_is_repaired() {
    let rig = Rig::new();
    rig.compiles(0, &[]);
    let entry = &rig.entries()[0];
    let good = fs::read(entry).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    for damaged in [&flipped, &good[..good.len() - 1], &[]] {
        fs::write(entry, damaged).unwrap();
        assert!(rig.compiles(0, &[]) && !rig.compiles(0, &[]));
    }
}

#[test]
fn the_cache_is_private_or_unused() {
    let rig = Rig::new();
    let home = rig.path("home");
    let at_home = [("CRULLER_CACHE", ""), ("XDG_CACHE_HOME", ""), ("HOME", home.to_str().unwrap())];
    assert!(rig.compiles(0, &at_home) && !rig.compiles(0, &at_home));
    assert!(home.join(".cache/cruller/kernels").is_dir());
    let off = [("CRULLER_CACHE", "off")];
    assert!(rig.compiles(0, &off) && rig.compiles(0, &off) && !rig.path("off").exists());
    assert!(rig.compiles(0, &[("CRULLER_CACHE", "k.cl")]));

    rig.compiles(0, &[]);
    fs::set_permissions(rig.path("cache/kernels"), Permissions::from_mode(0o777)).unwrap();
    assert!(rig.compiles(0, &[]));
    let out = rig.0.run_with(1, "doctor --device cpu", &[("CRULLER_CACHE", "cache")]).out;
    assert_has(&out, &["FAILED  cache", "mode 700"]);
}
