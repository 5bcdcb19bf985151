//! Random kernels give the interpreter's bits, or one of its faults, in every variant and tile shape.

mod device;
mod fence;
mod generator;
mod peer;
mod reduce;
mod switches;

use std::env;
use std::ops::Range;
use std::time::{Duration, Instant};

use crate::support::DEVICES;
use device::{Device, Mismatch};
use generator::{Dialect, Kernel, Sort};

/// `CRULLER_SEEDS=100..200` tries other kernels.
fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = env::var("CRULLER_SEEDS") else { return usual };
    let (start, end) = text.split_once("..").expect("CRULLER_SEEDS is START..END");
    start.parse().unwrap()..end.parse().unwrap()
}

/// How many kernels share a source file, as starting clang costs as much as a few of them.
fn batch_size(sort: Sort) -> u64 {
    if sort == Sort::Tiny { 128 } else { 8 }
}

fn batches(seeds: Range<u64>, sort: Sort) -> impl Iterator<Item = Range<u64>> {
    let size = batch_size(sort);
    let numbers = seeds.start / size..seeds.end.div_ceil(size);
    numbers.map(move |number| seeds.start.max(number * size)..seeds.end.min((number + 1) * size))
}

/// Runs one batch, and returns a report of each kernel that fails.
fn failures(device: &mut Device, sort: Sort, seeds: Range<u64>) -> Vec<String> {
    let target = device.ctx.info().target;
    let dialect =
        Dialect { double: target.has_double(), portable: false, nested_barriers: true, sort };
    let switches = switches::choose(target, sort, seeds.start / batch_size(sort));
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
        let kernel = reduce::reduce(kernel, |shorter| {
            let again = alone(device, shorter).err().filter(|again| again.is_like(&found));
            again.map(|again| found = again).is_some()
        });
        let (Mismatch { what, details }, seed, text) = (found, kernel.seed, kernel.text());
        Some(format!(
            "{sort:?} seed {seed} on {target} with `{switches}`: {what}: {details}\n{text}"
        ))
    };
    kernels.into_iter().filter_map(failure).collect()
}

fn agree_with_the_interpreter(device: &str, sort: Sort, usual: Range<u64>) {
    let (mut device, seeds) = (Device::open(device), seeds(usual.clone()));
    let all: Vec<_> =
        batches(seeds.clone(), sort).flat_map(|seeds| failures(&mut device, sort, seeds)).collect();
    assert!(all.is_empty(), "{}", all.join("\n"));
    let Device { faults, launches, .. } = device;
    let expected = if sort == Sort::Sound { 0..1 } else { launches / 8..launches * 7 / 8 };
    assert!(
        seeds != usual || expected.contains(&faults),
        "{faults} of {launches} launches had a fault"
    );
}

macro_rules! on {
    ($($(#[$attribute:meta])* $module:ident: $device:literal, $sound:expr, $buggy:expr;)*) => {$(
        mod $module {
            #[test]
            $(#[$attribute])*
            fn sound_kernels() {
                super::agree_with_the_interpreter($device, super::Sort::Sound, $sound);
            }

            #[test]
            $(#[$attribute])*
            fn buggy_kernels() {
                super::agree_with_the_interpreter($device, super::Sort::Buggy, $buggy);
            }
        }
    )*};
}

on! {
    cpu: "cpu", 0..64, 64..160;
    gen9: "sim-gen9", 160..192, 192..256;
    gen12: "sim-gen12", 256..288, 288..352;
    #[ignore = "needs an NVIDIA GPU"]
    nvidia: "nvidia", 0..64, 64..160;
}

#[test]
fn the_interpreter_agrees_with_a_peer() {
    let all: Vec<_> = batches(seeds(0..16), Sort::Sound).flat_map(peer::differences).collect();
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
    let names = setting("CRULLER_DEVICES", &DEVICES.join(","));
    let seeds = seeds(fastrand::u64(..1 << 40)..u64::MAX / 2);
    let mut turns = Vec::new();
    for name in names.split(',') {
        for sort in setting("CRULLER_KERNELS", "sound,buggy").split(',').map(Sort::named) {
            turns.push((name, sort, Device::open(name), 0));
        }
    }
    let (mut failed, mut next) = (0, seeds.start);
    for turn in (0..turns.len()).cycle() {
        let (name, sort, device, kernels) = &mut turns[turn];
        let batch = batches(next..seeds.end, *sort).next();
        let Some(batch) = batch.filter(|batch| !batch.is_empty() && Instant::now() < end) else {
            break;
        };
        eprintln!("{name}: {kernels} {sort:?} kernels so far; next {batch:?}");
        (*kernels, next) = (*kernels + batch.end - batch.start, batch.end);
        for failure in failures(device, *sort, batch) {
            eprintln!("FAILED {failure}");
            failed += 1;
        }
    }
    for (name, sort, Device { launches, faults, .. }, kernels) in turns {
        eprintln!(
            "TOTAL {name}: {kernels} {sort:?} kernels, {launches} launches, {faults} with a fault"
        );
    }
    assert_eq!(failed, 0, "kernels failed");
}
