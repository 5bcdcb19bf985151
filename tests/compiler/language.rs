//! What C leaves undefined has a meaning here, and bad accesses of every form are caught.

use cruller::{Context, FaultKind};

use crate::support::{DEVICES, Launch, VARIANTS};

/// A kernel's body, and what it leaves in `out` or how it faults. It runs as four items, with
/// `in` holding 0, 1, 2 and 3, `n` 4, and `out` four nines.
type Case = (&'static str, Result<[u32; 4], FaultKind>);

const DEFINED: [Case; 18] = [
    (
        "struct E {}; struct { struct E e[4096][4096][4096]; int x; } a, b; a.x = i; b = a; out[i] = b.x;",
        Ok([0, 1, 2, 3]),
    ),
    ("out[i] = 7 / in[i];", Ok([7, 7, 3, 2])),
    ("out[i] = 7 % in[i];", Ok([0, 0, 1, 1])),
    ("out[i] = (INT_MIN + in[0]) / (in[0] - 1);", Ok([1 << 31; 4])),
    ("out[i] = 1 << (in[i] + 31);", Ok([1 << 31, 1, 2, 4])),
    ("out[i] = INT_MAX + in[i] > INT_MAX - 1;", Ok([1, 0, 0, 0])),
    ("out[i] = (int)(in[i] * 1e9f);", Ok([0, 1_000_000_000, 2_000_000_000, i32::MAX as u32])),
    ("out[i] = (int)(in[i] * NAN);", Ok([0; 4])),
    ("int x; if (in[i] > 1) x = 5; out[i] = x;", Ok([0, 0, 5, 5])),
    ("int t[300]; t[in[i]] = 5; out[i] = t[in[3 - i] + 200] + t[2];", Ok([0, 0, 5, 0])),
    (
        "local int t[8]; t[i] = 1; barrier(CLK_LOCAL_MEM_FENCE); out[i] = t[2 * i];",
        Ok([1, 1, 0, 0]),
    ),
    (
        "int4 v = (int4)(5, 6, 7, 8); v[in[i]] += 10; out[i] = v[in[3 - i]] + v.x;",
        Ok([23, 12, 11, 10]),
    ),
    ("global int *p = in[i] & 1 ? out + i : 0; if (p) *p = 1;", Ok([9, 1, 9, 1])),
    ("out[i] = *(global const int *)((ulong)in + 4 * (3 - i));", Ok([3, 2, 1, 0])),
    ("global const int *table[2] = {in, out}; out[i] = table[in[i] & 1][i];", Ok([0, 9, 2, 9])),
    (
        "int s = 0; for (global const int *p = in + i; p < in + n; p++) s += *p; out[i] = s;",
        Ok([6, 6, 5, 3]),
    ),
    (
        "struct __attribute__((packed)) { char c; int x[2]; } s = {1, {2, 3}}; out[i] = s.x[in[i] & 1];",
        Ok([2, 3, 2, 3]),
    ),
    // `restrict` must not let the store pass the barrier.
    (
        "global int *restrict p = out; p[i] = i; barrier(CLK_GLOBAL_MEM_FENCE); int x = p[3 - i]; barrier(CLK_GLOBAL_MEM_FENCE); p[i] = x;",
        Ok([3, 2, 1, 0]),
    ),
];

const FAULTS: [Case; 15] = [
    ("char t[5]; t[in[i] + 2] = 1; out[i] = t[in[0]];", Err(FaultKind::StoreOutOfBounds)),
    // An optimiser would take this loop never to be entered.
    (
        "int t[4]; for (int k = 0; k <= 4; k++) t[k] = k; out[i] = t[in[i]];",
        Err(FaultKind::StoreOutOfBounds),
    ),
    ("int t[4] = {1, 2, 3, 4}; out[i] = t[4];", Err(FaultKind::LoadOutOfBounds)),
    ("out[i] = in[i - 1];", Err(FaultKind::LoadOutOfBounds)),
    ("out[i + (1ul << 32)] = 1;", Err(FaultKind::StoreOutOfBounds)),
    ("out[i + (1 << 30)] = 1;", Err(FaultKind::StoreOutOfBounds)),
    ("out[(uint)(i - n)] = 1;", Err(FaultKind::StoreOutOfBounds)),
    ("out[i] = vload4(0, in + i).w;", Err(FaultKind::LoadOutOfBounds)),
    (
        "int s = 0; for (int k = in[i]; k <= in[3] + 1; k++) s += in[k]; out[i] = s;",
        Err(FaultKind::LoadOutOfBounds),
    ),
    ("local int t[4]; atomic_inc(t + in[i] + 1);", Err(FaultKind::StoreOutOfBounds)),
    ("constant int t[3] = {1, 2, 3}; out[i] = t[in[i]];", Err(FaultKind::LoadOutOfBounds)),
    ("((global int *)in)[i] = 1;", Err(FaultKind::ReadOnly)),
    ("out[i] = *(global const int *)((global const char *)in + i);", Err(FaultKind::Misaligned)),
    ("*(global int *)0 = 1;", Err(FaultKind::WildPointer)),
    ("*(global int *)(4096ul * (in[i] + 1)) = 1;", Err(FaultKind::WildPointer)),
];

const UNUSED_LOADS: [Case; 16] = [
    ("int unused = in[i + 1];", Ok([9; 4])),
    ("out[i] = vload4(0, in + i).x;", Ok([0, 1, 2, 3])),
    ("int next = in[i + 1]; if (i < 3) out[i] = next;", Ok([1, 2, 3, 9])),
    ("int next = 2 * in[i + 1]; out[i] = i < 3 ? next : 7;", Ok([2, 4, 6, 7])),
    ("out[i] = select(in[i + 1], 7, i == 3);", Ok([1, 2, 3, 7])),
    (
        "local int t[4]; t[i] = i; barrier(CLK_LOCAL_MEM_FENCE); int left = t[i - 1];
         barrier(CLK_LOCAL_MEM_FENCE); out[i] = i ? left : 5;",
        Ok([5, 0, 1, 2]),
    ),
    // The load is made where it is written, before the store.
    ("int old = out[i + (i == 3)]; out[i] = 1; if (i < 3) out[i] += old;", Ok([10, 10, 10, 1])),
    ("int next = in[i + 1]; if (i > 1) out[i] = next;", Err(FaultKind::LoadOutOfBounds)),
    // A value that leaves a branch is not yet used.
    ("int next = 7; if (in[i] > 0) next = in[i + 1]; if (i < 3) out[i] = next;", Ok([7, 2, 3, 9])),
    (
        "int2 v; if (in[i] == 1) v = 5; else v = vload2(0, in + i); out[i] = i < 3 ? v.y : v.x;",
        Ok([1, 5, 3, 3]),
    ),
    (
        "int next = 7; if (in[i] > 0) { if (in[i] != 2) next = in[in[3 - i] + 2 * i - 2]; next += in[i - 1]; }
         if (i < 3) out[i] = next;",
        Ok([7, 2, 8, 9]),
    ),
    (
        "int next = in[i + 1]; if (in[i] == 3) next = in[0]; if (i > 0) out[i] = next;",
        Ok([9, 2, 3, 0]),
    ),
    (
        "int next = 7; if (in[i] > 0) next = in[i + 1]; if (i > 1) out[i] = next;",
        Err(FaultKind::LoadOutOfBounds),
    ),
    (
        "int next = 7; if (in[i] > 0) { if (in[i] != 2) next = in[in[3 - i] + 2 * i - 2]; next += in[i - 1]; }
         if (i > 1) out[i] = next;",
        Err(FaultKind::LoadOutOfBounds),
    ),
    // No variant's arithmetic decides what counts as a use.
    ("out[i] = in[i + 1] * (n - 4);", Err(FaultKind::LoadOutOfBounds)),
    ("int unused = ((volatile global const int *)in)[i + 1];", Err(FaultKind::LoadOutOfBounds)),
];

const FINISHED_ITEMS: [Case; 8] = [
    ("if (in[i] > 0) barrier(CLK_LOCAL_MEM_FENCE);", Ok([9; 4])),
    (
        "local int t[4]; if (in[i] == 3) return; t[i] = i + 1; barrier(CLK_LOCAL_MEM_FENCE); out[i] = t[2 - i];",
        Ok([3, 2, 1, 9]),
    ),
    ("if (in[i] == 1) return; out[i] = work_group_reduce_add(i + 1);", Ok([8, 9, 8, 8])),
    ("if (in[i] == 0) return; out[i] = work_group_scan_inclusive_min(7 - i);", Ok([9, 6, 5, 4])),
    ("for (int k = 0; k < in[i]; k++) out[i] += work_group_reduce_add(1);", Ok([9, 12, 14, 15])),
    (
        "if (in[i] > 0) barrier(CLK_LOCAL_MEM_FENCE); barrier(CLK_LOCAL_MEM_FENCE);",
        Err(FaultKind::DivergentBarrier),
    ),
    (
        "if (in[i] & 1) out[i] = work_group_reduce_add(i); else out[i] = work_group_reduce_max(i);",
        Err(FaultKind::DivergentBarrier),
    ),
    (
        "for (int k = 0; k < in[i]; k++) barrier(CLK_LOCAL_MEM_FENCE); out[i] = work_group_any(i);",
        Err(FaultKind::DivergentBarrier),
    ),
];

fn check(device: &str, cases: &[Case]) {
    let ctx = Context::open(device).unwrap();
    for (body, expected) in cases {
        let source = format!(
            "kernel void run(global int *out, global const int *in, int n) {{ int i = get_global_id(0); {body} }}"
        );
        let launch = Launch::of(&source, 4, &[&[9; 4], &[0, 1, 2, 3], &[4]]);
        let outcomes =
            [launch.interpret(&ctx), launch.run(&ctx, VARIANTS[0]), launch.run(&ctx, VARIANTS[1])];
        for (outcome, how) in outcomes.into_iter().zip(["interpreted", VARIANTS[0], VARIANTS[1]]) {
            assert_eq!(
                outcome.map(|mut all| all.remove(0)),
                expected.map(Vec::from),
                "{device}, {how}: {body}"
            );
        }
    }
}

#[test]
fn undefined_behaviour_has_a_meaning() {
    DEVICES.into_iter().for_each(|device| check(device, &DEFINED));
}

#[test]
fn bad_accesses_are_faults() {
    DEVICES.into_iter().for_each(|device| check(device, &FAULTS));
}

#[test]
fn a_load_is_a_fault_only_where_it_is_used() {
    DEVICES.into_iter().for_each(|device| check(device, &UNUSED_LOADS));
}

#[test]
fn an_item_with_no_barrier_ahead_holds_up_no_other() {
    DEVICES.into_iter().for_each(|device| check(device, &FINISHED_ITEMS));
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn on_nvidia() {
    check("nvidia", &[&DEFINED[..], &FAULTS, &UNUSED_LOADS, &FINISHED_ITEMS].concat());
}
