//! Every pure operation, on edge cases and random operands, in vector and in scalar registers.

use cruller::Grid;

use crate::support::{Launch, compare_with, random_words};

const RANDOM_CASES: usize = 96;

const INTEGER_EXPRESSIONS: &str = "x + y; x - y; x * y; x * y + z; x * 40000; x * -3 + z; x * 0x12345678; 7 - x;
    mul_hi(x, y); x / y; x % y; x / 7; x % 10; x / -6; x / 16; x % 8; x / 2; x % 2; x >> 8 & 255; x >> 16 & 0xFFFF; (x & y) == 0; x + y != 0 ? x : z; 1000 / y; x / (T)0xF0000001F0000001;
    min(x, y); max(x, y); abs(x); x & y; x | ~y; x ^ y; ~x; (x & 0xFFFF) * y; (short)x * y;
    x << y; x >> y; x << 5; x >> 5; x << 31 << 2; x >> 31 >> 2; rotate(x, y); rotate(x, (T)5); clz(x); popcount(x);
    x == y; x != y; x < y; x <= y; x > 5; x < y ? z : 9; x < y && y < z; x < y || y == z; (x < y) != (y < z);
    !(x < y && z != 0) ? 3 : 4; (long)(int)x; (ulong)(uint)x; (char)x; as_uint((float)x)";

const FLOAT_EXPRESSIONS: &str = "x + y; x - y; x * y; -x; fabs(x); -fabs(x) * y; 1 - x; fma(x, y, z); fma(-x, (T)3, (T)0.5);
    fmin(x, y) + 0; fmax(x, y) + 0; floor(x); ceil(x); trunc(x); rint(x); copysign(x, (T)-1);
    x == y; x != y; x < y; x <= y; x < y ? z : 2; !(x < y) && y < z; x < y || !(y <= z); x > 1 ? -y : fabs(z)";

const CONVERSIONS: &str = "(int)x; (uint)x; (long)x; (ulong)x";

fn integer_edges(bits: u32) -> Vec<u64> {
    let top = 1u64 << (bits - 1);
    vec![
        0,
        1,
        2,
        31,
        32,
        63,
        0xFFFF,
        0xFFFF_FFFF,
        1 << 32 | 5,
        top,
        top - 1,
        top + 1,
        u64::MAX,
        u64::MAX - 6,
    ]
}

fn float_edges(bits: u32) -> Vec<u64> {
    let values =
        [0.0, -0.0, 1.0, -1.5, 2.5, 0.3, -0.7, 3e9, -5e18, 2f64.powi(64), f64::INFINITY, f64::NAN];
    let (least, greatest) = if bits == 32 {
        (f32::MIN_POSITIVE.into(), f32::MAX.into())
    } else {
        (f64::MIN_POSITIVE, f64::MAX)
    };
    let below_two = 2.0 - if bits == 32 { f32::EPSILON.into() } else { f64::EPSILON };
    let to_bits =
        |value: f64| if bits == 32 { (value as f32).to_bits().into() } else { value.to_bits() };
    values.into_iter().chain([least * 0.75, least, -greatest, below_two]).map(to_bits).collect()
}

/// Every pair of edges, then random bits, as `x`, `y` and `z`.
fn operands(edges: &[u64]) -> Vec<[u64; 3]> {
    let pairs = (0..edges.len().pow(2))
        .map(|index| [index, index / edges.len(), index * 7 / 3].map(|at| edges[at % edges.len()]));
    let mut random = random_words(1);
    let random = (0..RANDOM_CASES).map(|_| [(); 3].map(|()| random.next().unwrap()));
    pairs.chain(random).collect()
}

/// Stores each expression as `result`, and lets floats differ by `ulps`.
fn check(ty: &str, result: &str, expressions: &str, ulps: u64) {
    let bits = |ty| if matches!(ty, "int" | "uint" | "float") { 32 } else { 64 };
    let is_float = |ty| matches!(ty, "float" | "double");
    let cases =
        operands(&if is_float(ty) { float_edges(bits(ty)) } else { integer_edges(bits(ty)) });
    let expressions: Vec<&str> = expressions.split(';').map(str::trim).collect();
    let count = expressions.len();
    let stores: String = (0..count)
        .map(|at| format!("*({result} *)&out[{count} * i + {at}] = {};\n", expressions[at]))
        .collect();
    let kernel = |name: &str, index: &str| {
        format!(
            "kernel void {name}(global const ulong *in, global ulong *out) {{
                size_t i = {index}(0);
                T x = *(T *)&in[3 * i], y = *(T *)&in[3 * i + 1], z = *(T *)&in[3 * i + 2];
                {stores} }}"
        )
    };
    let source = format!(
        "typedef {ty} T;\n{}\n{}",
        kernel("vector", "get_global_id"),
        kernel("scalar", "get_group_id")
    );
    let buffers = [bytemuck::cast_slice(&cases), &vec![0; 8 * count * cases.len()][..]];
    let launches = [
        Launch::new("vector", Grid::new(cases.len()), &buffers),
        Launch::new("scalar", Grid::new(cases.len()).group(1), &buffers),
    ];
    let is_nan = |word: u64| {
        if bits(result) == 32 {
            f32::from_bits(word as u32).is_nan()
        } else {
            f64::from_bits(word).is_nan()
        }
    };
    compare_with(&source, &launches, |expected, actual| {
        let [expected, actual] = [expected, actual].map(bytemuck::pod_collect_to_vec::<u8, u64>);
        let agree =
            |a: u64, b: u64| a.abs_diff(b) <= ulps || (is_float(result) && is_nan(a) && is_nan(b));
        let at = (0..expected.len()).find(|&at| !agree(expected[at], actual[at]))?;
        let (expression, case) = (expressions[at % count], cases[at / count]);
        Some(format!("{expression} of {case:#x?} is {:#x}, not {:#x}", actual[at], expected[at]))
    });
}

#[test]
fn signed_dwords() {
    check("int", "long", INTEGER_EXPRESSIONS, 0);
}

#[test]
fn unsigned_dwords() {
    check("uint", "long", INTEGER_EXPRESSIONS, 0);
}

#[test]
fn signed_longs() {
    check("long", "long", INTEGER_EXPRESSIONS, 0);
}

#[test]
fn unsigned_longs() {
    check("ulong", "long", INTEGER_EXPRESSIONS, 0);
}

#[test]
fn dot_products_of_bytes() {
    let sums = "dot(as_uchar4(x), as_uchar4(y)) + z; dot(as_char4(x), as_char4(y)) + z;
        dot(as_uchar4(x), as_char4(y)); dot_4x8packed_su_int(x, 0x01FF807F) + 5";
    check("uint", "uint", sums, 0);
}

#[test]
fn floats() {
    check("float", "float", FLOAT_EXPRESSIONS, 0);
    check("float", "long", CONVERSIONS, 0);
}

#[test]
fn float_division_and_roots_are_within_their_ulps() {
    check("float", "float", "x / y; 1 / y; x / 3; sqrt(x); rsqrt(x)", 2);
}

#[test]
fn native_functions_are_close() {
    let small = "(1 + (as_uint(x) & 255) / 1024.f)";
    let calls = ["native_exp2(X)", "native_log2(X + 2)", "native_sin(X)", "native_cos(X)"];
    check("float", "float", &calls.join(";").replace('X', small), 1 << 13);
}

#[test]
fn doubles() {
    let more = "x / y; 1 / y; x / 3; z * 0x1p-1000 / y; sqrt(x); sqrt(fabs(y)); (float)x;
        as_long(y); as_ulong(y); (int)as_long(y); (uint)as_long(y)";
    check("double", "double", &format!("{FLOAT_EXPRESSIONS}; {more}"), 0);
    check("double", "long", CONVERSIONS, 0);
}
