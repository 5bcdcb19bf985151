//! Random kernels give the same bits, or the same fault, on every device as on the interpreter.

use std::ops::Range;

use cruller::Context;

use crate::generator::Generator;
use crate::support::VARIANTS;

/// `CRULLER_SEEDS=100..200` tries other kernels.
fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("CRULLER_SEEDS") else { return usual };
    let (start, end) = text.split_once("..").expect("CRULLER_SEEDS is START..END");
    start.parse().unwrap()..end.parse().unwrap()
}

fn agrees_with_the_interpreter(device: &str, usual: Range<u64>) {
    let ctx = Context::open(device).unwrap();
    for seed in seeds(usual) {
        let launch = Generator::launch(seed);
        eprintln!("seed {seed}");
        let expected = launch.interpret(&ctx);
        for variant in VARIANTS {
            let actual = launch.run(&ctx, variant);
            let (global, group) = (launch.global, launch.group);
            assert!(
                actual == expected,
                "seed {seed}, {variant}, {global:?} in {group:?}: fault {:?} for {:?}\n{}",
                actual.err(),
                expected.err(),
                launch.source
            );
        }
    }
}

#[test]
fn on_cpu() {
    agrees_with_the_interpreter("cpu", 0..40);
}

#[test]
fn on_gen9() {
    agrees_with_the_interpreter("sim-gen9", 40..80);
}

#[test]
fn on_gen12() {
    agrees_with_the_interpreter("sim-gen12", 80..120);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn on_nvidia() {
    agrees_with_the_interpreter("nvidia", 0..60);
}
