//! darktable's kernels, which `make darktable` fetches.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use crate::commands::{RUNNER, assert_agree, cruller, dump, succeed};

const MANIFEST: &str = "benches/darktable.toml";
const POCL: &str = "/etc/OpenCL/vendors/pocl.icd";
const TARGETS: [&str; 6] = ["gen9", "gen12lp", "nvidia", "x86-64", "x86-64-v3", "x86-64-v4"];
/// The sample has one file for each target, no larger than this.
const SAMPLE_BYTES: u64 = 16 << 10;

fn sources() -> Vec<PathBuf> {
    let folder = fs::read_dir("target/darktable").expect("first run `make darktable`");
    let mut files = Vec::from_iter(folder.map(|entry| entry.unwrap().path()));
    files.retain(|path| path.extension().is_some_and(|extension| extension == "cl"));
    files.sort();
    files
}

/// Returns the number of kernels.
fn compile(files: &[PathBuf], target: &str) -> usize {
    let compile_one = |file: &PathBuf| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_cruller"));
        command
            .args(["compile", "--target", target])
            .arg(file)
            .args(["--", "-cl-fast-relaxed-math"]);
        succeed(&mut command).lines().filter(|line| line.ends_with(" code")).count()
    };
    files.iter().map(compile_one).sum()
}

#[test]
fn a_sample_compiles_for_every_target() {
    let mut files = sources();
    files.retain(|file| file.metadata().unwrap().len() <= SAMPLE_BYTES);
    fastrand::Rng::with_seed(1).shuffle(&mut files);
    for (target, sample) in TARGETS.into_iter().zip(files.chunks(1).cycle()) {
        assert!(compile(sample, target) > 0);
    }
}

#[test]
#[ignore = "takes minutes"]
fn all_compile_for_every_target() {
    for target in TARGETS {
        assert_eq!(compile(&sources(), target), 289, "on {target}");
    }
}

/// `CRULLER_PEER` names another ICD than PoCL's.
#[test]
fn five_give_the_pictures_that_a_peer_gives() {
    let only = ["--only", "sharpen", "demosaic", "wavelet", "spline", "pyramid"];
    let icd = env::var("CRULLER_PEER").unwrap_or(POCL.into());
    assert!(!sources().is_empty() && fs::exists(&icd).unwrap(), "install pocl-opencl-icd");
    let peer = dump(Command::new("python3").args([RUNNER, "run", "--icd", &icd]), MANIFEST, &only);
    for device in ["cpu", "sim-gen9", "sim-gen12"] {
        let ours = dump(cruller("bench", device).arg("--dump-last"), MANIFEST, &only);
        assert_agree(MANIFEST, [peer.path(), ours.path()], &only);
    }
}
