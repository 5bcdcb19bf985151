//! The workloads and the cases, through the command line, with `iga64` checking all their code.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::commands::{WORKLOADS, assert_agree, cruller, dump, succeed};
use crate::support::SIMULATORS;

const MODES: [&str; 5] =
    ["specialised", "simd8,specialised", "simd16,generic", "simd32,generic", "spill,specialised"];

fn files_in(folder: impl AsRef<Path>, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|own| own == extension)).collect()
}

/// Calls `test` with a command for each mode on one simulator, then checks the code that they made.
fn in_every_mode(simulator: usize, subcommand: &str, test: impl Fn(&mut Command)) {
    let (device, target) = SIMULATORS[simulator];
    let code = tempfile::tempdir().unwrap();
    for mode in MODES {
        test(
            cruller(subcommand, device)
                .env("CRULLER_DEBUG", mode)
                .env("CRULLER_DUMP_GEN", code.path()),
        );
    }
    let kernels = files_in(&code, "bin");
    assert!(kernels.len() > 40, "only {} kernels were compiled", kernels.len());
    for path in kernels {
        let listing = fs::read_to_string(path.with_extension("asm")).unwrap();
        let name = path.file_stem().unwrap().to_str().unwrap();
        crate::assembler::check(name, &fs::read(&path).unwrap(), &listing, target);
    }
}

fn workloads(simulator: usize) {
    let expected = dump(cruller("bench", "cpu").env("CRULLER_DEBUG", "generic"), WORKLOADS, &[]);
    in_every_mode(simulator, "bench", |command| {
        let actual = dump(command, WORKLOADS, &[]);
        assert_agree(WORKLOADS, [expected.path(), actual.path()], &[]);
    });
}

#[test]
fn workloads_on_gen9() {
    workloads(0);
}

#[test]
fn workloads_on_gen12() {
    workloads(1);
}

fn cases(simulator: usize) {
    let files = files_in("tests/cases", "cl");
    let totals =
        |command: &mut Command| succeed(command.args(&files)).lines().last().map(String::from);
    let expected = totals(&mut cruller("test", "cpu"));
    in_every_mode(simulator, "test", |command| assert_eq!(totals(command), expected));
}

#[test]
fn cases_on_gen9() {
    cases(0);
}

#[test]
fn cases_on_gen12() {
    cases(1);
}
