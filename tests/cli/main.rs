//! The `cruller` command, run as a user runs it.

mod bench;
mod bundles;
mod cache;
mod compile;
mod devices;
mod examples;
mod includes;
mod notes;
mod piglit;
mod profiles;
mod toolchain;

use std::fs;
use std::process::Command;

use tempfile::TempDir;

/// A folder to run in. Its name has what trips up careless handling of paths.
struct Folder(TempDir);

/// What a run printed.
struct Printed {
    out: String,
    err: String,
}

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::Builder::new().prefix("crème brûlée ").tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap())
                .and_then(|()| fs::write(path, text))
                .unwrap();
        }
        Self(folder)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    /// Runs `cruller` with the words of `line`, by default on `cpu`, and checks its exit status.
    #[track_caller]
    fn run(&self, status: i32, line: &str) -> Printed {
        self.run_with(status, line, &[])
    }

    #[track_caller]
    fn run_with(&self, status: i32, line: &str, variables: &[(&str, &str)]) -> Printed {
        let output = Command::new(env!("CARGO_BIN_EXE_cruller"))
            .args(line.split_whitespace())
            .current_dir(self.0.path())
            .env("CRULLER_DEVICE", "cpu")
            .envs(variables.iter().copied())
            .output()
            .unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|b| String::from_utf8_lossy(&b).into());
        assert_eq!(output.status.code(), Some(status), "cruller {line}\n{out}\n{err}");
        Printed { out, err }
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}
