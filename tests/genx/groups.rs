//! Ids, barriers and collectives, in groups of awkward shapes.

use cruller::Grid;

use crate::support::{Launch, compare, outputs, random_bytes};

const SHAPES: [[usize; 3]; 8] =
    [[1, 1, 1], [7, 3, 1], [3, 5, 7], [1, 37, 2], [2, 1, 64], [16, 6, 2], [48, 2, 1], [256, 1, 1]];

/// Two groups of each shape, side by side along y.
fn launches(kernel: &str, shapes: &[[usize; 3]], bytes_per_item: usize) -> Vec<Launch> {
    let launch = |&[x, y, z]: &[usize; 3]| {
        let items = 2 * x * y * z;
        let buffers = [random_bytes(1, 8 * items), vec![0; bytes_per_item * items]];
        Launch::new(kernel, Grid::new([x, 2 * y, z]).group([x, y, z]), &[&buffers[0], &buffers[1]])
    };
    shapes.iter().map(launch).collect()
}

#[test]
fn every_item_has_its_own_ids() {
    let source = "
        kernel void ids(global const uint *in, global uint4 *out) {
            local uint mirror[256];
            size_t own = get_local_linear_id(), items = get_local_size(0) * get_local_size(1) * get_local_size(2);
            mirror[own] = in[get_global_linear_id()];
            barrier(CLK_LOCAL_MEM_FENCE);
            out[get_global_linear_id()] = (uint4)(get_local_id(0), get_local_id(1), get_local_id(2), mirror[items - 1 - own]);
        }";
    compare(source, &launches("ids", &SHAPES, 16));
}

/// Whether a barrier is reached changes from trip to trip, but never from item to item.
#[test]
fn barriers_in_nested_loops() {
    let source = "
        kernel void bitonic(global const uint *in, global uint *out) {
            local uint keys[128];
            int own = get_local_id(0);
            keys[own] = in[get_global_linear_id()];
            for (int run = 2; run <= 128; run *= 2)
                for (int gap = run / 2; gap > 0; gap /= 2) {
                    barrier(CLK_LOCAL_MEM_FENCE);
                    uint a = keys[own], b = keys[own ^ gap];
                    barrier(CLK_LOCAL_MEM_FENCE);
                    if ((a > b) == (((own & run) == 0) == ((own & gap) == 0))) keys[own] = b;
                }
            out[get_global_linear_id()] = keys[own];
        }";
    compare(source, &launches("bitonic", &[[128, 1, 1]], 4));
}

/// Threads of the groups that skip the barriers may still be dragged past them.
#[test]
fn barriers_around_a_branch_that_some_groups_skip() {
    let source = "
        kernel void skip(global const uint *in, global uint *out) {
            local uint shared[64];
            size_t own = get_local_id(0), all = get_global_id(0);
            shared[own] = in[all];
            barrier(CLK_LOCAL_MEM_FENCE);
            uint other = shared[63 - own];
            if (get_group_id(0) % 2 == 0) {
                barrier(CLK_LOCAL_MEM_FENCE);
                if (other % 2) shared[own] = in[other % 64];
                barrier(CLK_LOCAL_MEM_FENCE);
                other += shared[63 - own];
            }
            out[all] = other;
        }";
    let grid = Grid::new(64 * 16).group(64);
    compare(source, &[Launch::new("skip", grid, &[&random_bytes(2, 4096), &[0; 4096]])]);
}

/// Every collective back to back, then some in a loop and in a branch.
fn collectives(ty: &str, operand: &str, shapes: &[[usize; 3]]) {
    let kinds = ["reduce", "scan_inclusive", "scan_exclusive"];
    let calls = kinds.iter().flat_map(|kind| {
        ["add", "min", "max"].map(|op| format!("*out++ = work_group_{kind}_{op}(x);\n"))
    });
    let source = format!(
        "kernel void collect(global const long *in, global {ty} *out) {{
            {ty} x = {operand}, sum = 0;
            out += 12 * get_global_linear_id();
            {}
            for (int trip = 0; trip < 2 + get_group_id(1); trip++)
                sum += work_group_reduce_max(x + trip) - work_group_scan_inclusive_min(x - trip);
            if (get_group_id(1) == 1) sum += work_group_reduce_min(x);
            *out++ = sum;
            *out++ = work_group_any(x > 0) + 2 * work_group_all(x > 0);
            *out++ = work_group_broadcast(x, 0, get_local_size(1) - 1, 0);
        }}",
        calls.collect::<String>()
    );
    compare(&source, &launches("collect", shapes, 96));
}

#[test]
fn collectives_on_dwords() {
    collectives("int", "in[get_global_linear_id()]", &SHAPES);
    collectives("uint", "in[get_global_linear_id()]", &SHAPES[2..3]);
}

#[test]
fn collectives_on_longs() {
    collectives("long", "in[get_global_linear_id()]", &SHAPES[..3]);
}

/// Small integers, whose sums are exact in any order.
#[test]
fn collectives_on_floats() {
    collectives("float", "(char)in[get_global_linear_id()]", &SHAPES[2..6]);
    collectives("double", "(char)in[get_global_linear_id()]", &SHAPES[1..2]);
}

#[test]
fn float_sums_do_not_depend_on_the_width() {
    let source = "
        kernel void sums(global const int2 *in, global float2 *out) {
            float x = in[get_global_linear_id()].x / 7.f;
            out[get_global_linear_id()] = (float2)(work_group_reduce_add(x), work_group_scan_inclusive_add(x));
        }";
    let launches = launches("sums", &SHAPES[2..4], 8);
    for (device, _) in crate::support::SIMULATORS {
        let results = crate::support::MODES
            .map(|mode| crate::support::outputs(device, mode, source, &launches));
        assert!(results.iter().all(|result| *result == results[0]), "on {device}");
    }
}

/// On Gen12, a group that skips both branches may run them idly beside one that takes them.
#[test]
fn collectives_in_a_branch_within_a_branch() {
    let source = "kernel void nested(global uint *out) {
        uint depth = get_group_id(0) % 3, value = 1;
        if (depth > 0) {
            value = work_group_reduce_add(value);
            if (depth > 1) value = work_group_reduce_add(value);
        }
        out[get_group_id(0)] = value;
    }";
    let launch = Launch::new("nested", Grid::new(192 * 8).group(8), &[&[0; 192 * 4]]);
    let sums = outputs("sim-gen12", "simd8,spill,generic", source, &[launch]);
    assert_eq!(sums[0], [1u32, 8, 64].map(u32::to_le_bytes).concat().repeat(64));
}
