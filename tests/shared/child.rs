//! Tests that need a process to themselves.

use std::process::{Command, Output};
use std::{env, thread};

use cruller::Result;

const CHILD: &str = "CRULLER_TEST_CHILD";

/// Runs the calling test again in a new process, where this call runs `child` and exits instead.
pub fn in_child(variables: &[(&str, &str)], child: impl FnOnce() -> Result<()>) -> Output {
    if env::var_os(CHILD).is_some() {
        let failed = child().inspect_err(|error| eprintln!("{error}")).is_err();
        std::process::exit(failed.into());
    }
    Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap(), "--nocapture", "--include-ignored"])
        .env(CHILD, "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap()
}

#[track_caller]
pub fn assert_says(output: &Output, code: i32, part: &str) {
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(code) && said.contains(part), "{}: {said}", output.status);
}
