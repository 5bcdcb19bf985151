//! Intel's unmodified OpenCL driver on the simulator, with every rule on.
//!
//! The driver brings its own compiler, batches and ioctls, so these tests vouch for the simulator
//! from outside. Right answers come from the `cpu` device, or from the test files themselves.

#[path = "../shared/commands.rs"]
mod commands;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use commands::{RUNNER, WORKLOADS, assert_agree, cruller, dump, succeed};

const ICD: &str = "/etc/OpenCL/vendors/intel.icd";
const PROGRAM_TESTER: &str = "/usr/lib/x86_64-linux-gnu/piglit/bin/cl-program-tester";
const SKYLAKE: &str = "skylake";
const TIGER_LAKE: &str = "tigerlake";

/// Has Intel's compiler use 64-bit addresses where the workloads get surfaces, and exact division.
const FORM_OPTIONS: &str =
    "-cl-intel-greater-than-4GB-buffer-required -cl-fp32-correctly-rounded-divide-sqrt";

/// The cases that say nothing of the simulator. Intel's library gets `mad_sat(LONG_MIN, 2,
/// LONG_MAX)` wrong, and its driver has no `cl_khr_subgroups` on Tiger Lake.
const LEFT_OUT: &[(&str, &str)] = &[
    (SKYLAKE, "long-high-multiply.cl"),
    (TIGER_LAKE, "long-high-multiply.cl"),
    (TIGER_LAKE, "sub-group-ids-odd-shapes.cl"),
];

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The shim, built without our compiler so that it brings no second LLVM into the driver.
static SHIM: LazyLock<PathBuf> = LazyLock::new(|| {
    let build = "build --no-default-features --features sim --example intel_shim --target-dir";
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    succeed(
        Command::new(env!("CARGO"))
            .args(build.split(' '))
            .arg(target)
            .current_dir(in_repository("")),
    );
    target.join("debug/examples/libintel_shim.so")
});

/// `program`, set up to find Intel's driver on a simulated `part`.
fn on_simulator(part: &str, program: impl AsRef<OsStr>) -> Command {
    assert!(Path::new(ICD).exists(), "these tests need Intel's driver: install intel-opencl-icd");
    let mut command = Command::new(program);
    command.env("LD_PRELOAD", &*SHIM).env("SHIM_PART", part).env("OCL_ICD_VENDORS", ICD);
    command
}

/// Runs the manifest `ours` on `cpu` and `theirs` through Intel's driver, and compares the outputs
/// of `names`, or of all workloads. Returns the instructions that each launch executed.
fn agree(part: &str, ours: &Path, theirs: &Path, names: &[&str]) -> Vec<u64> {
    let folder = tempfile::tempdir().unwrap();
    let counts = folder.path().join("counts");
    let only = if names.is_empty() { vec![] } else { [&["--only"], names].concat() };

    let expected = dump(&mut cruller("bench", "cpu"), ours, &only);
    let mut intel = on_simulator(part, "python3");
    let actual = dump(intel.env("SHIM_COUNTS", &counts).args([RUNNER, "run"]), theirs, &only);
    assert_agree(ours, [expected.path(), actual.path()], &only);

    let counts = fs::read_to_string(counts).unwrap();
    counts.lines().map(|line| line.split(' ').next().unwrap().parse().unwrap()).collect()
}

fn workloads_are_right(part: &str) {
    let manifest = in_repository(WORKLOADS);
    let counts = agree(part, &manifest, &manifest, &[]);
    // A warm-up kernel, then each workload twice, in different interleavings.
    assert_eq!(counts.len(), 1 + 2 * 16);
    assert!(counts[1..].chunks(2).all(|pair| pair[0] == pair[1] && pair[0] > 1000), "{counts:?}");
}

fn forms_are_right(part: &str, names: &[&str]) {
    let (forms, copy) = (in_repository("tests/intel_stack/forms"), tempfile::tempdir().unwrap());
    for entry in fs::read_dir(&forms).unwrap().map(Result::unwrap) {
        let text = fs::read_to_string(entry.path()).unwrap();
        let text = text.replace("options = \"", &format!("options = \"{FORM_OPTIONS} "));
        fs::write(copy.path().join(entry.file_name()), text).unwrap();
    }
    agree(part, &forms.join("forms.toml"), &copy.path().join("forms.toml"), names);
}

fn cases_are_right(part: &str) {
    assert!(Path::new(PROGRAM_TESTER).exists(), "this test needs piglit: install piglit");
    let folder = tempfile::tempdir().unwrap();
    let entries = fs::read_dir(in_repository("tests/cases")).unwrap().map(Result::unwrap);
    for entry in
        entries.filter(|entry| !LEFT_OUT.contains(&(part, entry.file_name().to_str().unwrap())))
    {
        // The driver builds OpenCL C 2.0 but reports 1.2, for which piglit would skip the file.
        let text = fs::read_to_string(entry.path()).unwrap();
        let copy = folder.path().join(entry.file_name());
        fs::write(&copy, text.replace("clc_version_min: 20", "clc_version_min: 12")).unwrap();
        let printed = succeed(on_simulator(part, PROGRAM_TESTER).arg(copy));
        assert!(printed.contains(r#"{"result": "pass" }"#), "{entry:?}\n{printed}");
    }
}

#[test]
fn workloads_on_skylake() {
    workloads_are_right(SKYLAKE);
}

#[test]
fn workloads_on_tiger_lake() {
    workloads_are_right(TIGER_LAKE);
}

#[test]
fn instruction_forms_on_skylake() {
    forms_are_right(SKYLAKE, &[]);
}

/// Intel's driver refuses `double` here.
#[test]
fn instruction_forms_on_tiger_lake() {
    forms_are_right(TIGER_LAKE, &["branches", "integers", "floats", "scratch", "sharing"]);
}

#[test]
fn cases_on_skylake() {
    cases_are_right(SKYLAKE);
}

#[test]
fn cases_on_tiger_lake() {
    cases_are_right(TIGER_LAKE);
}
