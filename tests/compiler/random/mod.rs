//! Random kernels give the interpreter's bits, or one of its faults, in every variant and tile shape.

mod device;
mod fence;
mod generator;
mod peer;
mod reduce;

use std::env;
use std::ops::Range;
use std::time::{Duration, Instant};

use cruller::Target;
use fastrand::Rng;

use crate::support::DEVICES;
use device::{Device, Mismatch};
use generator::{Dialect, Kernel};

/// Starting clang costs as much as a few kernels, so this many share a source file.
const BATCH: u64 = 16;

/// `CRULLER_SEEDS=100..200` tries other kernels.
fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = env::var("CRULLER_SEEDS") else { return usual };
    let (start, end) = text.split_once("..").expect("CRULLER_SEEDS is START..END");
    start.parse().unwrap()..end.parse().unwrap()
}

fn batches(seeds: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let numbers = seeds.start / BATCH..seeds.end.div_ceil(BATCH);
    numbers.map(move |number| seeds.start.max(number * BATCH)..seeds.end.min((number + 1) * BATCH))
}

const TILES: &[&str] = &[
    "",
    "",
    "",
    "tile1x1",
    "tile2x1",
    "tile4x1",
    "tile1x2",
    "tile2x2",
    "tile1x4",
    "tile16x16",
    "tile2x1x2",
];
const UNROLLING: &[&str] = &["", "", "", "unroll1", "unroll2", "unroll16"];
const IN_STEP: &[&str] = &["", "in-step"];
const STREAM: &[&str] = &["", "", "stream"];
const TALLY: &[&str] = &["", "tally", "no-tally"];

/// The debug switches for the batch that holds `seed`.
fn switches(target: Target, seed: u64) -> String {
    let mut rng = Rng::with_seed(seed / BATCH);
    let choices: &[&[&str]] = match target {
        Target::Gen9 | Target::Gen12Lp => {
            &[&["", "simd8", "simd16", "simd32"], &["", "", "spill"], UNROLLING]
        }
        Target::Nvidia => &[
            &["pack"],
            &["", "adjacent", "apart"],
            &["", "", "group16x4", "group8x8"],
            TILES,
            UNROLLING,
            IN_STEP,
            STREAM,
            TALLY,
        ],
        _ => &[
            &["", "", "lanes1", "lanes4", "lanes16"],
            &["", "", "", "group4x1", "group2x3"],
            &["", "", "prefetch"],
            &["", "", "", "", "hasty"],
            TILES,
            UNROLLING,
            IN_STEP,
            STREAM,
            TALLY,
        ],
    };
    let chosen = choices.iter().map(|choices| choices[rng.usize(..choices.len())]);
    chosen.chain(["untuned"]).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(",")
}

/// Runs one batch, and returns a report of each kernel that fails.
fn failures(device: &mut Device, buggy: bool, seeds: Range<u64>) -> Vec<String> {
    let target = device.ctx.info().target;
    let dialect =
        Dialect { double: target.has_double(), portable: false, nested_barriers: true, buggy };
    let switches = switches(target, seeds.start);
    let kernels: Vec<Kernel> = seeds.map(|seed| Kernel::new(seed, dialect)).collect();
    let together = device.build(&kernels, &switches);
    let alone = |device: &mut Device, kernel: &Kernel| {
        let built = device.build(std::slice::from_ref(kernel), &switches)?;
        device.check(&built, kernel)
    };
    let failure = |kernel: Kernel| {
        let mut found: Mismatch = match &together {
            Ok(built) => device.check(built, &kernel).err()?,
            Err(_) => alone(device, &kernel).err()?,
        };
        let kernel = reduce::reduce(kernel, |shorter| match alone(device, shorter) {
            Err(again) if again.sort == found.sort && again.sort != "bad source" => {
                found = again;
                true
            }
            _ => false,
        });
        let (Mismatch { sort, details }, seed) = (found, kernel.seed);
        Some(format!(
            "seed {seed} on {target}, buggy: {buggy}, switches `{switches}`: {sort}: {details}\n{}",
            kernel.text()
        ))
    };
    kernels.into_iter().filter_map(failure).collect()
}

fn agree_with_the_interpreter(device: &str, buggy: bool, usual: Range<u64>) {
    let mut device = Device::open(device);
    let all: Vec<_> = batches(seeds(usual.clone()))
        .flat_map(|seeds| failures(&mut device, buggy, seeds))
        .collect();
    assert!(all.is_empty(), "{}", all.join("\n"));
    if seeds(usual.clone()) == usual {
        let (faults, launches) = (device.faults, device.launches);
        let expected = if buggy { launches / 4..launches * 3 / 4 } else { 0..1 };
        assert!(expected.contains(&faults), "{faults} of {launches} launches had a fault");
    }
}

macro_rules! on {
    ($($(#[$attribute:meta])* $module:ident: $device:literal, $sound:expr, $buggy:expr;)*) => {$(
        mod $module {
            #[test]
            $(#[$attribute])*
            fn sound_kernels() {
                super::agree_with_the_interpreter($device, false, $sound);
            }

            #[test]
            $(#[$attribute])*
            fn buggy_kernels() {
                super::agree_with_the_interpreter($device, true, $buggy);
            }
        }
    )*};
}

on! {
    cpu: "cpu", 0..96, 0..192;
    gen9: "sim-gen9", 96..144, 192..288;
    gen12: "sim-gen12", 144..192, 288..384;
    #[ignore = "needs an NVIDIA GPU"]
    nvidia: "nvidia", 0..64, 0..128;
}

#[test]
fn the_interpreter_agrees_with_a_peer() {
    let all: Vec<_> = batches(seeds(0..BATCH)).flat_map(peer::differences).collect();
    assert!(all.is_empty(), "{}", all.join("\n"));
}

/// Takes turns between the devices in `CRULLER_DEVICES`, and between the sorts of kernel in
/// `CRULLER_KERNELS`, for `CRULLER_SECONDS`. It says what it is about to run, in case that crashes.
#[test]
#[ignore = "runs for as long as it is told to"]
fn at_length() {
    let setting = |name: &str, usual: &str| env::var(name).unwrap_or(usual.into());
    let end =
        Instant::now() + Duration::from_secs(setting("CRULLER_SECONDS", "60").parse().unwrap());
    let (names, sorts) =
        (setting("CRULLER_DEVICES", &DEVICES.join(",")), setting("CRULLER_KERNELS", "sound,buggy"));
    let mut turns = Vec::new();
    for name in names.split(',') {
        turns.extend(sorts.split(',').map(|sort| (name, sort, Device::open(name), 0)));
    }
    let (mut failed, first) = (0, u64::from(fastrand::u32(..)) * BATCH);
    for (seeds, turn) in batches(seeds(first..u64::MAX / 2)).zip((0..turns.len()).cycle()) {
        let (name, sort, device, kernels) = &mut turns[turn];
        eprintln!("{name}: {kernels} {sort} kernels so far; next {seeds:?}");
        *kernels += seeds.end - seeds.start;
        for failure in failures(device, *sort == "buggy", seeds) {
            eprintln!("FAILED {failure}");
            failed += 1;
        }
        if Instant::now() >= end {
            break;
        }
    }
    for (name, sort, Device { launches, faults, .. }, kernels) in turns {
        eprintln!(
            "TOTAL {name}: {kernels} {sort} kernels, {launches} launches, {faults} with a fault"
        );
    }
    assert_eq!(failed, 0, "kernels failed");
}
