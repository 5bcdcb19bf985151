//! `cruller bench`.

use crate::{Folder, assert_has};

const MANIFEST: &str = r#"
[[workload]]
name = "keep"
kernel = "keep"
options = ""
tolerance = { rel = 0.0, abs = 0.0, outliers = 0.0 }
small = { global = [1], local = [1], args = [
    { name = "a", buffer = "f32", len = 70000, role = "out", init = "uniform", lo = -1, hi = 3.0 },
    { name = "b", buffer = "u8", len = 70000, role = "out", init = "range", lo = 3, hi = 200 },
    { name = "c", buffer = "i32", len = 70000, role = "out", init = "iota", step = 5, jitter = 3 },
    { name = "d", buffer = "u32", len = 70000, role = "out", init = "band", per = 7, width = 9, modulo = 1000 },
    { name = "e", buffer = "f64", len = 70000, role = "out", init = "uniform", lo = 0.1, hi = 0.7 },
] }

[[workload]]
name = "add"
kernel = "add"
options = "-D FACTOR=2"
small = { global = [4], local = [2], args = [
    { name = "sums", buffer = "u8", len = 4, role = "inout", init = "iota", step = 1, jitter = 0 },
    { name = "room", local = 2 },
    { name = "amount", scalar = "i32", value = 5 },
] }
"#;

const KEEP: &str =
    "kernel void keep(global void *a, global void *b, global void *c, global void *d,
    global void *e) {}";
const ADD: &str = "kernel void add(global uchar *sums, local uchar *room, int amount) {
    sums[get_global_id(0)] += FACTOR * amount;
}";

fn folder(manifest: &str) -> Folder {
    Folder::with(&[("w.toml", manifest), ("keep.cl", KEEP), ("add.cl", ADD)])
}

/// The sums were taken from the arrays that `benches/run_opencl.py` makes.
#[test]
fn buffers_start_as_the_peers_do() {
    let folder = folder(MANIFEST);
    folder.run(0, "bench w.toml small --only keep --dump out");
    for (name, expected) in [
        ("a", 0xe247_e1f6),
        ("b", 0x887b_d0e7),
        ("c", 0xc0d9_644a),
        ("d", 0x8ff3_4050),
        ("e", 0xb899_4603),
    ] {
        let bytes = folder.read(&format!("out/keep.small.{name}.bin"));
        let sum = bytes.iter().fold(0_u32, |sum, &b| sum.wrapping_mul(31).wrapping_add(b.into()));
        assert_eq!(sum, expected, "{name}");
    }
}

#[test]
fn every_dump_is_of_one_launch() {
    let folder = folder(MANIFEST);
    for (flags, launches) in [("", 20), ("--dump-last --unchecked", 20), ("--device sim-gen9", 1)] {
        folder.run(
            0,
            &format!("bench w.toml small --only add --seconds 99 --dump out --json r {flags}"),
        );
        assert_eq!(folder.read("out/add.small.sums.bin"), [10, 11, 12, 13], "{flags}");

        let result = &folder.json("r")["workloads"]["add"];
        assert_eq!(result["launches"], launches);
        for key in ["build_ms", "first_ms", "median_ms", "min_ms"] {
            assert!(result[key].as_f64() > Some(0.0), "{key} in {result}");
        }
        assert_eq!(result["instructions"].as_u64() > result["sends"].as_u64(), launches == 1);
    }
}

#[test]
fn a_failed_workload_does_not_stop_the_rest() {
    let folder = folder(&MANIFEST.replace("len = 4,", "len = 3,"));
    assert_has(&folder.run(1, "bench w.toml small --json r").out, &["failed: ", "`sums[3]`"]);
    let results = &folder.json("r")["workloads"];
    assert!(results["add"]["error"].is_string() && results["keep"]["min_ms"].is_number());
}

#[test]
fn a_bad_manifest_is_explained() {
    assert_has(&folder(MANIFEST).run(2, "bench w.toml huge").err, &["`huge`", "small"]);
    assert_has(&folder(MANIFEST).run(2, "bench w.toml small --only sub").err, &["`sub`"]);
    for (right, wrong, words) in [
        ("hi = 200", "hi = 3", "workload keep: argument 1: `hi` must exceed `lo`"),
        ("\"band\"", "\"bend\"", "bend"),
        ("value = 5", "value = 5.5", "5.5 is not an integer"),
        ("[[workload]]", "[[workload]", "line 2"),
    ] {
        assert_has(
            &folder(&MANIFEST.replace(right, wrong)).run(1, "bench w.toml small").err,
            &[words],
        );
    }
}
