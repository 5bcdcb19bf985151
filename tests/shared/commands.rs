//! Runs the commands that the tests of whole suites have in common, from the package's folder.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

pub const WORKLOADS: &str = "tests/workloads/workloads.toml";
pub const RUNNER: &str = "benches/run_opencl.py";

/// Runs `command`, which must succeed, and returns its standard output.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let result = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [output, errors] =
        [&result.stdout, &result.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(result.status.success(), "{command:?}: {}\n{output}{errors}", result.status);
    output.into()
}

pub fn cruller(subcommand: &str, device: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cruller"));
    command.args([subcommand, "--device", device]);
    command
}

/// Has a benchmark command run a manifest at size `small`, and returns the folder of its outputs.
#[track_caller]
pub fn dump(
    command: &mut Command,
    manifest: impl AsRef<OsStr>,
    flags: &[&str],
) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    succeed(
        command
            .arg(manifest)
            .args(["small", "--repeats", "1", "--dump"])
            .arg(folder.path())
            .args(flags),
    );
    folder
}

/// Asserts that two dumps agree within the manifest's tolerances.
#[track_caller]
pub fn assert_agree(manifest: impl AsRef<OsStr>, [expected, actual]: [&Path; 2], flags: &[&str]) {
    let mut compare = Command::new("python3");
    succeed(
        compare
            .args([RUNNER, "compare"])
            .arg(manifest)
            .arg("small")
            .args([expected, actual])
            .args(flags),
    );
}
