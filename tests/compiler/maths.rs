//! The `float` builtins that we supply are as accurate as OpenCL demands, over the whole range.

use cruller::Context;

use crate::support::{DEVICES, Launch};

/// A builtin, the true function, and the error allowed in ulp.
type Function = (&'static str, fn(f64) -> f64, f64);

const FUNCTIONS: [Function; 14] = [
    ("gamma", |x| x.powf(2.2f32.into()), 16.0),
    ("steep", |x| x.powf(-251.0), 16.0),
    ("from_base", |x| f64::from(1.41f32).powf(x), 16.0),
    ("from_small_base", |x| f64::from(0.9999f32).powf(x), 16.0),
    ("sin", f64::sin, 4.0),
    ("cos", f64::cos, 4.0),
    ("exp", f64::exp, 3.0),
    ("exp2", f64::exp2, 3.0),
    ("log", f64::ln, 3.0),
    ("log2", f64::log2, 3.0),
    ("sqrt", f64::sqrt, 3.0),
    ("rsqrt", |x| x.sqrt().recip(), 2.0),
    ("round", f64::round, 0.0),
    ("through_half", |x| cruller::f16::from_f64(x).to_f64(), 0.0),
];

fn inputs() -> Vec<u32> {
    let special = [
        0.0,
        -0.0,
        1.0,
        0.5,
        2.5,
        88.72,
        88.73,
        -103.9,
        127.9,
        128.0,
        -149.0,
        65519.9,
        65520.0,
        f32::MAX,
        f32::INFINITY,
        f32::NEG_INFINITY,
        f32::NAN,
    ];
    let moderate = (0..4000).map(|step| (step as f32 - 2000.0) * 0.0771);
    let near_one = (0..4000).map(|step| 0.6 + step as f32 * 0.000_213);
    let near_zeros =
        (0..4000).map(|step| (f64::from(step * 11) * std::f64::consts::FRAC_PI_2) as f32);
    let everywhere = (0..8000u32).map(|step| step.wrapping_mul(0x9E37_79B9));
    special
        .into_iter()
        .chain(moderate)
        .chain(near_one)
        .chain(near_zeros)
        .map(f32::to_bits)
        .chain(everywhere)
        .collect()
}

fn check(device: &str) {
    let (ctx, inputs) = (Context::open(device).unwrap(), inputs());
    for (name, exact, allowed) in FUNCTIONS {
        let source = format!(
            "float gamma(float x) {{ return pow(x, 2.2f); }}
             float steep(float x) {{ return pow(x, -251); }}
             float from_base(float x) {{ return pow(1.41f, x); }}
             float from_small_base(float x) {{ return powr(0.9999f, x); }}
             float through_half(float x) {{ ushort bits; vstore_half(x, 0, (half *)&bits); return vload_half(0, (half *)&bits); }}
             kernel void run(global float *x) {{ x[get_global_id(0)] = {name}(x[get_global_id(0)]); }}"
        );
        let results =
            Launch::of(&source, inputs.len() as u32, &[&inputs]).run(&ctx, "generic").unwrap();
        for (&input, &result) in inputs.iter().zip(&results[0]) {
            let (x, actual) = (f32::from_bits(input), f32::from_bits(result));
            let expected = exact(x.into());
            let nearest = (expected as f32).abs().min(f32::MAX.next_down());
            let error =
                (f64::from(actual) - expected).abs() / f64::from(nearest.next_up() - nearest);
            let is_right = error <= allowed
                || actual == expected as f32
                || (actual.is_nan() && expected.is_nan());
            assert!(
                is_right,
                "{device}: {name}({x:e}) is {actual:e}, {error} ulp from {expected:e}"
            );
        }
    }
}

#[test]
fn on_every_device() {
    DEVICES.into_iter().for_each(check);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn on_nvidia() {
    check("nvidia");
}
