//! A CPU's ways with lanes that do not lie side by side give what the interpreter does.

use cruller::{Context, Grid, InOut, Source};

use crate::support::Launch;

const SWITCHES: [&str; 6] = [
    "specialised",
    "specialised,near,lanes16,tile2x1",
    "specialised,near,lanes8",
    "specialised,far,no-gather",
    "classes,near,check-all",
    "usual",
];

/// `in` has 1024 words and `bytes` is the same memory. Most of these reach both its ends.
const STRETCHES: [&str; 14] = [
    "out[i] = in[(int)(i * 0.99f + 10.5f) % 1024] + in[1023 - i];",
    "out[i] = in[i / 3] * in[clamp(2 * i - 1000, 0, 1023)];",
    "if (in[i] & 64) out[i] = in[(i * 7 / 8 + in[i] % 9) % 1024];",
    "out[i] = in[in[i] % 1024] + in[i ^ 21];",
    "uint2 v = vload2(0, in + min(i * 5 / 4, 1022)); out[i] = v.x - v.y;",
    "uchar3 v = vload3(clamp(i + 345, 350, 1364), bytes); out[i] = v.x + 2 * v.y + 4 * v.z;",
    "uchar3 v = vload3(i + 341, bytes); out[i] = v.x + 2 * v.y + 4 * v.z;",
    "out[i] = bytes[4 * i + 3] + bytes[4 * i + 1] * bytes[2 * i + 2049];",
    "uchar4 v = vload4(0, bytes + i * 7 / 2); out[i] = as_uint(v.wzxy) + ((global const ushort *)in)[i * 3 / 2];",
    "if (i < 1001) out[i] = bytes[3 * i + 1095] + ((global const short *)in)[2 * i + 47];",
    "out[i ^ 13] = i;",
    "if (in[i] & 64) out[(i & ~31) + (i + 7 & 31)] = i;",
    // Lanes that write one word write the same value.
    "out[i / 3] = i / 3;",
    "out[i] = in[i * 1.01f < 1030 ? (int)(i * 1.01f) : 0];",
];

const RECORDS: [&str; 5] = [
    "local uint4 t[64]; t[l] = (uint4)(i, 2 * i, in[i], 7); barrier(CLK_LOCAL_MEM_FENCE);
     uint4 v = t[63 - l] * t[5] + t[in[i] % 64].yzwx; out[i] = v.x + 3 * v.y + 5 * v.z + 7 * v.w;",
    "local struct { uint a, b, c; } t[65]; t[l].a = i; t[l + 1].b = in[i]; t[l].c = 0;
     for (int k = 0; k < 5; k++) { barrier(CLK_LOCAL_MEM_FENCE); t[l + k & 63].c += t[(l + 3 * k) % 64].a + t[l + 1].b; }
     barrier(CLK_LOCAL_MEM_FENCE); out[i] = t[l].c;",
    // The index keeps its check, and passes it.
    "local struct { uint a, b, c; } t[64]; t[l].a = i; t[l].c = 1; barrier(CLK_LOCAL_MEM_FENCE);
     const int k = in[0] + l; atomic_add(&t[k].c, t[63 - k].a); barrier(CLK_LOCAL_MEM_FENCE); out[i] = t[l].c;",
    // One access sees the array as plain words.
    "local uint2 t[64]; t[l] = (uint2)(i, -i); barrier(CLK_LOCAL_MEM_FENCE); out[i] = ((local uint *)t)[l + 9];",
    "local ulong2 t[64]; t[l] = (ulong2)(i, in[i]); barrier(CLK_LOCAL_MEM_FENCE); out[i] = t[l + 1].y;",
];

/// The last table ends in the middle of its last record.
const TABLES: [&str; 3] = [
    "const int b = 4 * bytes[i]; out[i] = in[b] + in[b + 1] * in[b + 3];",
    "global const uint *t = in + 2; const int b = 4 * bytes[i]; out[i] = t[b] + t[b + 1];",
    "global const uint *t = in + 2; const int b = 4 * bytes[i]; out[i] = t[b] + t[b + 2];",
];

const COUNTERS: [&str; 3] = [
    "local uint t[64]; for (uint k = get_group_id(0) * 64 + l; k < 1024 * (in[0] + 2); k += 1024) {
         t[l] = in[k % 1024] + k; barrier(CLK_LOCAL_MEM_FENCE); out[i] += t[63 - l]; barrier(CLK_LOCAL_MEM_FENCE); }",
    // The items of the last trip disagree.
    "for (int k = l; k < 100 + in[0]; k += 64) out[i] += work_group_reduce_add(k);",
    "for (int k = l; k <= 128; k += 64) out[i] += work_group_reduce_add(k);",
];

fn check(
    device: &str,
    bodies: &[&str],
    [global, group]: [[u32; 3]; 2],
    switches: &[&str],
) -> usize {
    let ctx = Context::open(device).unwrap();
    let input: Vec<u32> = (0..1024u32).map(|at| at.wrapping_mul(0x9E37_79B9) >> 7).collect();
    let faults = |body: &&&str| {
        let source = format!(
            "kernel void run(global const uint *in, global uint *out) {{
                 const int i = get_global_linear_id(), l = get_local_linear_id();
                 global const uchar *bytes = (global const uchar *)in;
                 {body}
             }}"
        );
        let launch = Launch { global, group, ..Launch::of(&source, 1, &[&input, &[0; 1024]]) };
        let expected = launch.interpret(&ctx);
        for switches in switches {
            assert!(launch.run(&ctx, switches) == expected, "{device}, {switches}: {body}");
        }
        expected.is_err()
    };
    bodies.iter().filter(faults).count()
}

const ROW: [[u32; 3]; 2] = [[1024, 1, 1], [64, 1, 1]];

#[test]
fn lanes_that_lie_near_one_another() {
    assert_eq!(check("cpu", &STRETCHES, ROW, &SWITCHES), 1);
}

#[test]
fn local_arrays_of_records() {
    assert_eq!(check("cpu", &RECORDS, ROW, &SWITCHES), 1);
}

#[test]
fn tables_of_records_that_a_byte_picks_from() {
    for device in ["cpu", "sim-gen12"] {
        assert_eq!(check(device, &TABLES, ROW, &["specialised", "generic", "usual"]), 1);
    }
}

#[test]
fn loops_with_barriers_that_start_at_the_local_id() {
    for device in ["cpu", "sim-gen9"] {
        assert_eq!(check(device, &COUNTERS, ROW, &["specialised", "generic"]), 0);
    }
}

#[test]
fn groups_that_are_narrow_in_x() {
    let bodies = [
        RECORDS[0],
        "out[i] = work_group_scan_exclusive_add(in[i]) + get_local_id(1) * get_local_id(2);",
    ];
    for shape in [[[8, 128, 1], [1, 64, 1]], [[4, 2, 128], [1, 1, 64]], [[16, 64, 1], [2, 32, 1]]] {
        assert_eq!(check("cpu", &bodies, shape, &["specialised", "classes,tile2x1"]), 0);
    }
}

#[test]
fn a_turned_group_names_the_users_item() {
    let source = "kernel void run(global uint *out) {
        const int x = get_global_id(0), y = get_global_id(1);
        out[get_local_id(1) + (x == 2 && y == 117) * 9999] = 1;
    }";
    let ctx = Context::open("cpu").unwrap();
    let program = ctx.build(Source::new(source).debug("specialised,tile4x1")).wait().unwrap();
    let kernel = program.kernel::<(InOut<u32>,)>("run").unwrap();
    let grid = Grid::new([3, 128]).group([1, 64]);
    let error = ctx.queue().launch(&kernel, grid, (&mut ctx.svm(64).unwrap(),)).unwrap().wait();
    assert!(error.unwrap_err().to_string().contains("work-item [2, 117]"));
}
