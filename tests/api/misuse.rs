//! What must not compile. `misuse/cases.rs` marks each line with the error that it must get.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const CASES: &str = "tests/api/misuse/cases.rs";
const MARK: &str = "// error ";

/// The newest build of the library beside this test. Using it saves building one for the purpose.
fn library(folder: &Path) -> PathBuf {
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let builds = files.filter(|path| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.starts_with("libcruller-") && name.ends_with(".rlib")
    });
    builds.max_by_key(|path| path.metadata().unwrap().modified().unwrap()).expect("a library")
}

#[test]
fn each_misuse_gets_its_error_and_nothing_else_does() {
    let (test, scratch) = (env::current_exe().unwrap(), tempfile::tempdir().unwrap());
    let folder = test.parent().unwrap();
    let output = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args([CASES, "--edition=2024", "--crate-type=lib", "--emit=metadata", "-Awarnings"])
        .args(["--error-format=short", &format!("-Ldependency={}", folder.display())])
        .arg(format!("--extern=cruller={}", library(folder).display()))
        .arg("--out-dir")
        .arg(scratch.path())
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    let error = |line| {
        let (number, rest) = str::strip_prefix(line, CASES)?[1..].split_once(':')?;
        Some((number.parse().ok()?, rest.split(['[', ']']).nth(1).unwrap_or(rest)))
    };
    let found: BTreeSet<(usize, &str)> = said.lines().filter_map(error).collect();

    let cases = fs::read_to_string(CASES).unwrap();
    let marked =
        (1..).zip(cases.lines()).filter_map(|(at, line)| Some((at, line.split_once(MARK)?.1)));
    assert_eq!(found, marked.collect(), "{said}");
    assert!(!found.is_empty());
}
