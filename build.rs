//! Compiles the builtins in `shaders/` to the LLVM bitcode that the front end embeds.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() -> Result<(), String> {
    println!("cargo::rerun-if-changed=shaders");
    println!("cargo::rerun-if-env-changed=CRULLER_CLANG");
    if env::var_os("CARGO_FEATURE_COMPILER").is_none() {
        return Ok(());
    }
    let clang = env::var_os("CRULLER_CLANG").unwrap_or_else(|| "clang-22".into());
    let output =
        PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?).join("builtins.bc");
    let status = Command::new(&clang)
        .args([
            "-x",
            "cl",
            "-cl-std=CL3.0",
            "-target",
            "nvptx64--",
            "-Werror",
            "-O2",
            "-fno-strict-aliasing",
        ])
        .args(["-Xclang", "-cl-ext=+all", "-Xclang", "-disable-llvm-passes"])
        .args([
            "-Xclang",
            "-disable-lifetime-markers",
            "-emit-llvm",
            "-c",
            "shaders/builtins.cl",
            "-o",
        ])
        .arg(output)
        .status()
        .map_err(|error| {
            format!("cannot run {clang:?} ({error}): install clang-22 or set CRULLER_CLANG")
        })?;
    status
        .success()
        .then_some(())
        .ok_or_else(|| format!("{clang:?} could not compile shaders/builtins.cl"))
}
