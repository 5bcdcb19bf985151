//! The cases and the workloads on each kind of CPU code that this processor can run.

use std::fs;
use std::process::Command;

use crate::support::VARIANTS;

const MANIFEST: &str = "tests/workloads/workloads.toml";

fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?}\n{printed}");
    printed
}

/// An empty `level` leaves the choice to the device.
fn check(level: &str) {
    let cruller = |subcommand: &str, device: &str, variant: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_cruller"));
        command
            .args([subcommand, "--device", device])
            .envs([("CRULLER_CPU", level), ("CRULLER_DEBUG", variant)]);
        command
    };
    let dump = |device: &str, variant: &str| {
        let folder = tempfile::tempdir().unwrap();
        succeeds(
            cruller("bench", device, variant)
                .args([MANIFEST, "small", "--repeats", "1", "--dump"])
                .arg(folder.path()),
        );
        folder
    };
    let cases: Vec<_> =
        fs::read_dir("tests/cases").unwrap().map(|entry| entry.unwrap().path()).collect();
    let dumps = VARIANTS.map(|variant| {
        let totals = format!("{} passed, 0 failed, 0 skipped\n", cases.len());
        assert!(succeeds(cruller("test", "cpu", variant).args(&cases)).ends_with(&totals));
        dump("cpu", variant)
    });
    for file in fs::read_dir(&dumps[0]).unwrap().map(|entry| entry.unwrap().file_name()) {
        let [generic, specialised] =
            dumps.each_ref().map(|folder| fs::read(folder.path().join(&file)).unwrap());
        assert!(generic == specialised, "the variants give different bits in {file:?}");
    }
    let other = dump("sim-gen9", "generic");
    let compare = ["benches/run_opencl.py", "compare", MANIFEST, "small"];
    succeeds(Command::new("python3").args(compare).args([other.path(), dumps[0].path()]));
}

#[test]
fn with_the_widest_vectors() {
    check("");
}

#[test]
fn with_sse2() {
    check("x86-64");
}
