//! Notes on where a kernel loses speed.

use crate::{Folder, assert_has};

const KERNELS: &str =
    "kernel void slow(global const int *keys, global const int *table, global int *out, int n) {
    int i = get_global_id(0), counts[64] = {0};
    for (int k = 0; k < n; k++)
        counts[table[keys[i] + k] & 63]++;
    out[i * n] = counts[n & 63];
}

kernel void quick(global const float *in, global float *out, int n) {
    float sum = 0, parts[2] = {1, 2};
    for (int k = 0; k < n; k++) sum += in[k];
    out[get_global_id(0)] = sum + parts[0];
}";

const MANIFEST: &str = r#"[[workload]]
name = "k"
kernel = "quick"
options = ""
[workload.small]
global = [64]
args = [
    { buffer = "f32", name = "in", len = 1000, role = "in", init = "zero" },
    { buffer = "f32", name = "out", len = 64, role = "out", init = "zero" },
    { scalar = "i32", value = 1000 },
]"#;

/// Each note, without its remedy.
fn notes(printed: &str) -> Vec<&str> {
    printed.lines().filter_map(|line| Some(line.trim().split_once("; ")?.0)).collect()
}

#[test]
fn each_cause_is_noted_once_at_its_line() {
    let folder = Folder::with(&[("k.cl", KERNELS)]);
    for target in ["x86-64-v3", "nvidia", "gen9"] {
        let line = format!("compile k.cl --emit notes --target {target} --kernel slow");
        let expected = [
            "k.cl:2: spill to memory of `counts`",
            "k.cl:4: gather from `table`",
            "k.cl:4: bounds check on every trip for `keys`",
            "k.cl:4: bounds check on every trip for `table`",
            "k.cl:5: scatter to `out`",
        ];
        assert_eq!(notes(&folder.run(0, &line).out), expected, "{target}");
    }
}

#[test]
fn a_check_that_the_variant_proves_is_no_longer_noted() {
    let folder = Folder::with(&[("k.cl", KERNELS), ("m.toml", MANIFEST)]);
    let line = "bench m.toml small --repeats 1 --notes";
    let generic = folder.run_with(0, line, &[("CRULLER_DEBUG", "generic")]).out;
    assert_has(&generic, &["k.cl:10: bounds check on every trip for `in`"]);
    assert_eq!((notes(&generic).len(), notes(&folder.run(0, line).out).len()), (1, 0));
}
