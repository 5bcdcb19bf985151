//! Holds the encoder and the disassembler to Intel's assembler.

use std::fs;
use std::path::Path;
use std::process::Command;

use cruller::{Compilation, Listing, Source, Target};

/// Runs `iga64` on one file. It must succeed, and say nothing.
fn iga(target: Target, options: &[&str], input: &Path, output: &Path) {
    let platform = if target == Target::Gen9 { "-p=9" } else { "-p=12p1" };
    let result =
        Command::new("iga64").arg(platform).args(options).arg(input).arg("-o").arg(output).output();
    let result = result.expect("iga64 is needed: install libigc-tools");
    let said = String::from_utf8_lossy(&result.stdout) + String::from_utf8_lossy(&result.stderr);
    assert!(
        result.status.success() && said.is_empty(),
        "iga64 {options:?} on {}: {said}",
        input.display()
    );
}

/// `iga64` must decode `code`, and get it back with no region warning from its text and from ours.
pub fn check(name: &str, code: &[u8], listing: &str, target: Target) {
    let folder = tempfile::tempdir().unwrap();
    let path = |extension: &str| folder.path().join(format!("{name}.{extension}"));
    fs::write(path("bin"), code).unwrap();
    fs::write(path("ours"), listing).unwrap();
    iga(target, &["-d"], &path("bin"), &path("theirs"));
    for text in ["ours", "theirs"] {
        iga(target, &["-a", "-Wnone", "-Wregions"], &path(text), &path("again"));
        let again = fs::read(path("again")).unwrap();
        let lines = listing.lines().filter(|line| !line.ends_with(':'));
        for ((ours, theirs), line) in code.chunks(16).zip(again.chunks(16)).zip(lines) {
            assert!(
                ours == theirs,
                "{name}, from the text that is {text}:\n{line}\n{ours:02x?}\n{theirs:02x?}"
            );
        }
        assert_eq!(again.len(), code.len(), "{name}");
    }
}

/// Checks the generic variant of each kernel, as it is compiled by default.
pub fn check_source(source: &str, target: Target) {
    let compilation = Compilation::new(Source::new(source), target).unwrap();
    for signature in compilation.signatures() {
        let name = &signature.name;
        let listing = compilation.listing(name, Listing::Assembly).unwrap();
        check(name, &compilation.code(name).unwrap(), &listing, target);
    }
}
