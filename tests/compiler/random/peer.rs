//! The interpreter gives the same bits as another implementation of OpenCL.

use std::ops::Range;
use std::process::Command;
use std::{env, fs};

use cruller::signature::ParamKind;
use cruller::{Compilation, Source, Target};
use fastrand::Rng;
use serde_json::json;

use super::device::{compare_bytes, describe, source};
use super::generator::{Dialect, Kernel, Sort};
use crate::commands::succeed;

const POCL: &str = "/etc/OpenCL/vendors/pocl.icd";
const OPTIONS: &str = "-w -cl-std=CL1.2 -D PORTABLE";

/// Returns a report of each kernel that differs. `CRULLER_PEER` names another ICD than PoCL's.
pub fn differences(seeds: Range<u64>) -> Vec<String> {
    let icd = env::var("CRULLER_PEER").unwrap_or(POCL.into());
    assert!(fs::exists(&icd).unwrap(), "there is no {icd}: install pocl-opencl-icd");
    let dialect =
        Dialect { double: true, portable: true, nested_barriers: icd != POCL, sort: Sort::Sound };
    let kernels: Vec<Kernel> = seeds.map(|seed| Kernel::new(seed, dialect)).collect();
    let text = source(&kernels);
    let interpreted = Source::new(&text).options(&format!("{OPTIONS} -D INTERPRETED"));
    let reference = Compilation::new(interpreted, Target::X86V3).unwrap();
    let cases: Vec<_> = (kernels.iter().zip(reference.signatures()))
        .map(|(kernel, signature)| {
            (kernel, signature, kernel.shape.launch(signature, &mut Rng::with_seed(kernel.seed)))
        })
        .collect();

    let jobs = cases.iter().map(|(kernel, signature, launch)| {
        let kinds = signature.params.iter().map(|param| match (param.kind, param.name.as_str()) {
            (_, "again") => "first",
            (ParamKind::Value, _) => "value",
            (ParamKind::Local, _) => "local",
            _ => "buffer",
        });
        let arguments: Vec<_> = kinds.zip(&launch.arguments).collect();
        json!({ "kernel": kernel.name(), "global": launch.global, "group": launch.group,
            "offset": launch.offset, "arguments": arguments })
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    let request = json!({ "source": text, "options": OPTIONS, "jobs": jobs.collect::<Vec<_>>() });
    fs::write(&file, request.to_string()).unwrap();
    let mut peer = Command::new("python3");
    peer.args(["-B", "tests/compiler/random/peer.py", &icd])
        .arg(file.path())
        .env("PYTHONPATH", "benches");
    let results: Vec<Vec<Option<Vec<u8>>>> = serde_json::from_str(&succeed(&mut peer)).unwrap();
    assert_eq!(results.len(), cases.len());

    let mut reports = Vec::new();
    for ((kernel, signature, launch), results) in cases.iter().zip(results) {
        let mut ours = launch.arguments.clone();
        assert_eq!(reference.interpret(&kernel.name(), launch.grid(), &mut ours).unwrap(), []);
        let mut buffers = signature.params.iter().zip(&ours).zip(results);
        let found = buffers
            .find_map(|((param, ours), theirs)| compare_bytes(&param.name, ours, &theirs?).err());
        let launch = describe(signature, launch);
        reports
            .extend(found.map(|found| format!("{}\n{launch}\n{}", found.details, kernel.text())));
    }
    reports
}
