//! Atomics on floats, dot products of bytes, and the collectives of clusters.

use cruller::{Compilation, Context, Listing, Target};

use crate::support::{Launch, VARIANTS, on_every_device};

/// The arguments afterwards, on which the interpreter and each variant must agree.
fn outcome(launch: &Launch, ctx: &Context) -> Vec<Vec<u32>> {
    let expected = launch.interpret(ctx).unwrap();
    for variant in VARIANTS {
        assert_eq!(launch.run(ctx, variant).unwrap(), expected, "{}, {variant}", ctx.info().name);
    }
    expected
}

fn float_atomics(ctx: &Context) {
    let source = "kernel void run(global atomic_float *cells, global uint *seen) {
        local atomic_float shared;
        const int i = get_global_id(0);
        if (get_local_id(0) == 0) atomic_init(&shared, 0);
        barrier(CLK_LOCAL_MEM_FENCE);
        const float before = atomic_fetch_add_explicit(cells, 1.0f, memory_order_relaxed, memory_scope_device);
        atomic_inc(seen + (int)before);
        atomic_fetch_sub(cells + 1, 0x1p-149f);
        atomic_fetch_min(cells + 2, i == 5 ? -0.0f : i == 6 ? NAN : i);
        atomic_fetch_max(cells + 3, -1.0f - i);
        atomic_fetch_add(cells + 4, 0.0f);
        atomic_fetch_add(cells + 5, 1.0f);
        atomic_fetch_add(&shared, 0.5f);
        barrier(CLK_LOCAL_MEM_FENCE);
        atomic_fetch_max(cells + 6, atomic_load(&shared));
    }";
    let cells = [0.0, 0.0, 9.0, f32::NAN, -0.0, 16777216.0, 0.0].map(f32::to_bits);
    let after = outcome(&Launch::of(source, 128, &[&cells, &[0; 128]]), ctx);
    // Each 1 is lost on 2^24, as it would not be if they were summed first.
    let expected = [128.0, -f32::from_bits(128), -0.0, -1.0, 0.0, 16777216.0, 32.0];
    assert_eq!(after, [expected.map(f32::to_bits).to_vec(), vec![1; 128]]);

    if ctx.info().target.has_double() {
        let source = "kernel void run(global atomic_double *cells) {
            atomic_fetch_add(cells, 0.25);
            atomic_fetch_min(cells + 1, -(double)get_global_id(0));
        }";
        let after = outcome(&Launch::of(source, 64, &[&[0; 4]]), ctx);
        assert_eq!(bytemuck::pod_collect_to_vec::<_, f64>(&after[0]), [16.0, -63.0]);
    }
}

const DOTS: &str = "kernel void run(global int8 *out, global const uint *in) {
    const uint i = get_global_id(0), a = in[i], b = in[i + 1], c = in[i + 2];
    out[i] = (int8)(dot(as_uchar4(a), as_uchar4(b)), dot(as_char4(a), as_char4(b)),
        dot_4x8packed_su_int(a, b), dot_4x8packed_us_int(a, b),
        dot_acc_sat(as_uchar4(a), as_uchar4(b), c), dot_acc_sat_4x8packed_ss_int(a, b, c),
        dot_4x8packed_ss_int(in[0], in[1]), dot((float2)(1, 2), (float2)(3, i)));
}";

fn dot_products(ctx: &Context) {
    let mut random = fastrand::Rng::with_seed(1);
    let edges = [0x80808080, 0x80808080, 0x7fffffff, !0, !0, !0, 0x7f7f7f7f, 0x80808080, 1 << 31];
    let words: Vec<u32> = edges.into_iter().chain((0..57).map(|_| random.u32(..))).collect();
    let dot = |a: u32, b: u32, signs: [bool; 2]| -> i32 {
        let widen =
            |byte: u8, is_signed| if is_signed { i32::from(byte as i8) } else { byte.into() };
        let pairs = a.to_le_bytes().into_iter().zip(b.to_le_bytes());
        pairs.map(|(x, y)| widen(x, signs[0]) * widen(y, signs[1])).sum()
    };
    let expected = words.windows(3).zip(0..).flat_map(|(abc, item)| {
        let [uu, ss, su, us] = [[false; 2], [true; 2], [true, false], [false, true]]
            .map(|signs| dot(abc[0], abc[1], signs));
        let sums = [abc[2].saturating_add(uu as u32) as i32, ss.saturating_add(abc[2] as i32)];
        [uu, ss, su, us, sums[0], sums[1], 1 << 16, 3 + 2 * item].map(|it| it as u32)
    });
    let after = outcome(&Launch::of(DOTS, 64, &[&[0; 512], &words]), ctx);
    assert_eq!(after[0], Vec::from_iter(expected));
}

#[test]
fn the_hardware_does_what_it_can() {
    let assembly = |source: &str, target| {
        Compilation::new(source, target).unwrap().listing("run", Listing::Assembly).unwrap()
    };
    for (target, instruction) in
        [(Target::Nvidia, "dp4a.s32.u32"), (Target::Gen12Lp, "dp4a"), (Target::X86V4, "pmaddwd")]
    {
        assert!(assembly(DOTS, target).contains(instruction), "{target}");
    }
    let sum = "kernel void run(global atomic_float *sum, float x) { atomic_fetch_add(sum, x); }";
    assert!(assembly(sum, Target::Nvidia).contains(".add.f32"));
}

/// Each check sets its bit if it fails. Each item works out alone what the others that are present hold.
const CLUSTERS: &str = r"
int value(int item) { return (item * 2654435761u >> 22) - 400; }
#define CHECK(bit, holds) failed |= (uint)!(holds) << bit

kernel void run(global uint *wrong, uint absent)
{
    const int lane = get_sub_group_local_id(), size = get_sub_group_size(), first = get_local_id(0) - lane;
    const int x = value(first + lane);
    uint failed = 0;
    if (!(absent >> lane & 1)) {
        int four = 0, pair = 1, all = INT_MIN, before = 0, odd = 0;
        float least = INFINITY;
        for (int k = 0; k < size; k++) {
            if (absent >> k & 1)
                continue;
            const int other = value(first + k);
            four += k / 4 == lane / 4 ? other : 0;
            pair *= k / 2 == lane / 2 ? other : 1;
            all = max(all, other);
            before ^= k < lane ? other : 0;
            least = k <= lane ? fmin(least, other) : least;
            odd ^= k / 8 == lane / 8 && other % 3 != 0;
        }
        CHECK(0, sub_group_clustered_reduce_add(x, 4) == four);
        CHECK(1, sub_group_clustered_reduce_mul((long)x, 2) == pair);
        CHECK(2, sub_group_clustered_reduce_min((half)x, 1) == x);
        CHECK(3, sub_group_clustered_reduce_logical_xor(x % 3, 8) == odd);
        CHECK(4, sub_group_non_uniform_reduce_max((short)x) == all);
        CHECK(5, sub_group_non_uniform_scan_exclusive_xor(x) == before);
        CHECK(6, sub_group_non_uniform_scan_inclusive_min((float)x) == least);
        CHECK(7, (sub_group_non_uniform_scan_exclusive_and((uchar)1) == 255) == sub_group_elect());
    }
    const int turned = sub_group_clustered_rotate(x, -1, 4), whole = sub_group_rotate(x, 3);
    if (size == get_max_sub_group_size()) {
        CHECK(8, turned == value(first + lane / 4 * 4 + (lane + 3) % 4));
        CHECK(9, whole == value(first + (lane + 3) % size));
    }
    wrong[get_global_id(0)] = failed;
}";

fn clusters(ctx: &Context) {
    for absent in [0, 0x5c31_f0cd] {
        let after = outcome(&Launch::of(CLUSTERS, 45, &[&[!0; 45], &[absent]]), ctx);
        assert_eq!(after[0], [0; 45], "without lanes {absent:#x}");
    }
}

on_every_device!(float_atomics, dot_products, clusters);
