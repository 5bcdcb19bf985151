//! The cases and the workloads on each kind of CPU code that this processor can run.

use std::fs;

use crate::commands::{self, WORKLOADS, assert_agree, succeed};
use crate::support::VARIANTS;

/// An empty `level` leaves the choice to the device.
fn check(level: &str) {
    let cruller = |subcommand: &str, device: &str, variant: &str| {
        let mut command = commands::cruller(subcommand, device);
        command.envs([("CRULLER_CPU", level), ("CRULLER_DEBUG", variant)]);
        command
    };
    let dump = |device: &str, variant: &str| {
        commands::dump(&mut cruller("bench", device, variant), WORKLOADS, &[])
    };
    let cases: Vec<_> =
        fs::read_dir("tests/cases").unwrap().map(|entry| entry.unwrap().path()).collect();
    let dumps = VARIANTS.map(|variant| {
        let totals = format!("{} passed, 0 failed, 0 skipped\n", cases.len());
        assert!(succeed(cruller("test", "cpu", variant).args(&cases)).ends_with(&totals));
        dump("cpu", variant)
    });
    for file in fs::read_dir(&dumps[0]).unwrap().map(|entry| entry.unwrap().file_name()) {
        let [generic, specialised] =
            dumps.each_ref().map(|folder| fs::read(folder.path().join(&file)).unwrap());
        assert!(generic == specialised, "the variants give different bits in {file:?}");
    }
    let other = dump("sim-gen9", "generic");
    assert_agree(WORKLOADS, [other.path(), dumps[0].path()], &[]);
}

#[test]
fn with_the_widest_vectors() {
    check("");
}

#[test]
fn with_sse2() {
    check("x86-64");
}
