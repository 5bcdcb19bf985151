//! The shapes that the optimiser rewrites for speed keep their meaning, under every choice.

use cruller::{Context, FaultKind, Grid, In, InOut, Source};

use crate::support::Launch;

const ON_CPU: [&str; 8] = [
    "specialised",
    "specialised,lanes1,tile2x2,unroll16",
    "specialised,tile3x2,group1x2,stream,prefetch,in-step",
    "specialised,tile1x3,interleave,gather,no-tally",
    "specialised,lanes4,tile2x1,no-gather,tally",
    "usual",
    "classes,lanes4,tile2x2",
    "generic",
];
const ON_NVIDIA: [&str; 6] = [
    "specialised",
    "specialised,pack,tile4x2,adjacent,tally,in-step",
    "specialised,pack,tile2x1,apart,group16x2,unroll2",
    "usual,pack",
    "classes,pack,tile2x2",
    "generic",
];

/// The body of a kernel, its grid, and its group.
type Shape = (&'static str, [u32; 3], [u32; 3]);

const PLANE: [u32; 3] = [300, 20, 1];
const SHAPES: [Shape; 20] = [
    // Rows along x, and a flat index.
    ("out[x * 21 + y] = in[x * 20 + y] + x - y;", PLANE, [4, 4, 1]),
    ("out[x] = in[x % 50 + x / 50 % 7 * 60] + x / 350;", [5003, 1, 1], [1, 1, 1]),
    (
        "int i = get_group_id(0) * get_local_size(0) + get_local_id(0); out[i] = in[i % 64] ^ i / 64;",
        [4096, 1, 1],
        [32, 1, 1],
    ),
    // An `else` after `&&`, with a store on both sides.
    (
        "if (x > 0 && x < 299 && y > 1) out[i] = in[i - 1] + in[i + 1]; else if (y) out[i] = 7; else out[i] = in[i];",
        PLANE,
        [4, 4, 1],
    ),
    // Operands that load, that assign, and that must not run.
    (
        "uint t = 9; if ((x > 3 && in[i - 4] % 3 || y == 2) && (x < 200 || (t = x ^ y) > 250)) out[i] = t; else if (x && 299 / x > y || y > 5 && x > 9) out[i] = t + 1; else out[i] = in[i];",
        PLANE,
        [4, 4, 1],
    ),
    // Windows, clamped and not.
    (
        "uint s = 0; for (int j = max(x - 2, 0); j <= min(x + 2, 299); j++) s = 3 * s + in[y * 300 + j]; out[i] = s;",
        PLANE,
        [4, 4, 1],
    ),
    (
        "uint s = 0; size_t j = 3 * x; for (; j < 3 * x + 7; j += 2) s += in[j]; out[i] = s + j;",
        PLANE,
        [4, 4, 1],
    ),
    // Edges that only the grid's size tells, one of them mirrored, and one that wraps round.
    (
        "int w = get_global_size(0), m = x - 3 < 0 ? 3 - x : x - 3; out[i] = in[y * w + min(m, w - 9)] + in[(x + 1) % w];",
        PLANE,
        [4, 4, 1],
    ),
    // Comparisons that wrap in some groups, though not in the first.
    (
        "out[i] = x * 0x1000000 < 0x7f000000 ? 1 : (uint)(x - 280) < 0xffffff00u ? 2 : 3;",
        PLANE,
        [4, 4, 1],
    ),
    // A guard in a loop, and a step that is not constant.
    (
        "uint s = 0, w = get_global_size(0); for (uint k = 0; k < w / 100; k++) if (x + 20 * k < w) s += in[x + 20 * k]; out[i] = s;",
        PLANE,
        [4, 4, 1],
    ),
    (
        "for (int j = x; j < 8000; j += get_global_size(0)) out[j] = in[j] + x;",
        [200, 1, 1],
        [8, 1, 1],
    ),
    // One index at two strides.
    ("out[x] = in[x / 2 * 2] * 3 + in[x / 2] + in[x / 2 + 1];", [1088, 1, 1], [32, 1, 1]),
    // Tallies.
    ("if (in[i] & 1) atomic_add(&bins[in[i] % 16], x); atomic_add(&bins[3], y);", PLANE, [4, 4, 1]),
    ("atomic_max(&bins[x % 16], in[i]);", PLANE, [20, 2, 1]),
    // An insertion sort in a tiny array.
    (
        "uint v[5]; for (int a = 0; a < 5; a++) { uint t = in[i + a]; int b = a; while (b > 0 && v[b - 1] > t) { v[b] = v[b - 1]; b--; } v[b] = t; } out[i] = v[2] - v[in[i] % 5];",
        PLANE,
        [4, 4, 1],
    ),
    // A loop that items leave at different times.
    (
        "uint v = in[i] % 4000, n = 0; while (n < 50 && v > 1) { v = v & 1 ? 3 * v + 1 : v / 2; n++; } out[i] = n + v;",
        PLANE,
        [4, 4, 1],
    ),
    // A pointer plus an index, in bounds and far out of them.
    (
        "global const uint *row = in + y * 300; out[i] = row[(int)(in[i] % 600) - y % 2 * 300];",
        PLANE,
        [4, 4, 1],
    ),
    (
        "global const uint *row = in + 5000; out[i] = row[i == 4321 ? 0xFFFFFFFFu : 1];",
        PLANE,
        [4, 4, 1],
    ),
    // Short vectors of bytes and of words.
    (
        "((global uchar4 *)out)[i] = ((global const uchar4 *)in)[i].wzxy + (uchar)1;",
        PLANE,
        [4, 4, 1],
    ),
    (
        "((global uint4 *)out)[x] = ((global const uint4 *)in)[in[x] % 999].yzwx * ((global const uint4 *)in)[x] + work_group_scan_exclusive_add(in[x]);",
        [1024, 1, 1],
        [256, 1, 1],
    ),
];

fn check(device: &str, switches: &[&str]) {
    let ctx = Context::open(device).unwrap();
    let input: Vec<u32> = (0..8192u32).map(|at| at.wrapping_mul(0x9E37_79B9) >> 7).collect();
    let mut faults = Vec::new();
    for (body, global, group) in SHAPES {
        let source = format!(
            "kernel void run(global const uint *in, global uint *out, global uint *bins) {{
                 const int x = get_global_id(0), y = get_global_id(1), i = y * 300 + x;
                 {{ {body} }}
             }}"
        );
        let arguments = vec![input.clone(), vec![0; 8192], vec![5; 16]];
        let launch = Launch { source, options: "", global, group, arguments };
        let expected = launch.interpret(&ctx);
        for switches in switches {
            assert!(launch.run(&ctx, switches) == expected, "{device}, {switches}: {body}");
        }
        faults.extend(expected.err());
    }
    assert_eq!(faults, [FaultKind::LoadOutOfBounds]);
}

/// A kernel that was laid over another grid still names the user's work-item.
fn check_named_items(device: &str) {
    let ctx = Context::open(device).unwrap();
    let swapped = ("x * 40 + y + (x == 17 && y == 33) * 9999", Grid::new([50, 40]), vec![17, 33]);
    let in_rows = ("x % 40 * 2 + x / 40 + (x == 1234) * 9999", Grid::new(2000), vec![1234]);
    let cases = [("specialised", swapped.clone()), ("usual", swapped), ("specialised", in_rows)];
    for (variant, (index, grid, item)) in cases {
        let source = format!(
            "kernel void run(global const uint *in, global uint *out) {{
                 const int x = get_global_id(0), y = get_global_id(1);
                 out[x * get_global_size(1) + y] = in[{index}] + in[x * get_global_size(1) + y];
             }}"
        );
        let program = ctx.build(Source::new(source).debug(variant)).wait().unwrap();
        let kernel = program.kernel::<(In<u32>, InOut<u32>)>("run").unwrap();
        let (input, mut output) = (ctx.svm(2000).unwrap(), ctx.svm(2000).unwrap());
        let error =
            ctx.queue().launch(&kernel, grid, (&input, &mut output)).unwrap().wait().unwrap_err();
        assert_eq!(error.fault().unwrap().work_item, item);
    }
}

/// Tuning ends, and every launch on the way runs once and gives the same bits.
fn check_tuning(device: &str) {
    let ctx = Context::open(device).unwrap();
    let source = "kernel void run(global float *sums, global uint *launches) {
        const int i = get_global_id(0);
        float sum = 0;
        for (int j = 0; j < 300; j++) sum = sum * 0.99f + (i ^ j);
        sums[i] = sum;
        if (i == 0) ++*launches;
    }";
    let program = ctx.build(Source::new(source).uncached()).wait().unwrap();
    let kernel = program.kernel::<(InOut<f32>, InOut<u32>)>("run").unwrap();
    let (mut sums, mut launches) = (ctx.svm(1 << 20).unwrap(), ctx.svm(1).unwrap());
    let (mut first, mut count) = (None, 0);
    while count == 0 || kernel.is_tuning() {
        ctx.queue().launch(&kernel, 1 << 20, (&mut sums, &mut launches)).unwrap().wait().unwrap();
        let result = sums.read().wait().unwrap();
        assert!(first.get_or_insert_with(|| result.to_vec()) == result);
        count += 1;
        // On a busy device each of 33 challengers may take all of its 24 launches.
        assert!(count < 1000, "tuning goes on");
        kernel.optimised().wait();
    }
    assert!(count > 4, "nothing was tried");
    assert_eq!(launches.read().wait().unwrap(), [count]);
}

#[test]
fn on_cpu() {
    check("cpu", &ON_CPU);
    check_named_items("cpu");
    check_tuning("cpu");
}

#[test]
fn on_a_simulator() {
    check("sim-gen9", &["specialised", "usual"]);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn on_nvidia() {
    check("nvidia", &ON_NVIDIA);
    check_named_items("nvidia");
    check_tuning("nvidia");
}
