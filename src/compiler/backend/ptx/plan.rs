//! Chooses the blocks of a CUDA launch, and the work-items that each thread runs.

use crate::compiler::Settings;
use crate::compiler::backend::tiles::{cheapest, count, extent};
use crate::compiler::lanes::passes::{Unrolling, observes_groups};
use crate::compiler::lanes::{Kernel, Plan, Profile};

const WARP: u32 = 32;
/// The width of a warp that covers a patch rather than a row.
const PATCH_WIDTH: u32 = 8;
/// The words that one thread can move at once.
const WIDEST_ACCESS: u32 = 4;
/// The threads in a block whose shape is ours to choose.
const BLOCK_THREADS: u32 = 256;
/// A grid is packed only as far as leaves it this many threads, which fill a large GPU.
const MIN_THREADS: u64 = 1 << 16;
/// More live values than this leave too few warps to hide latency.
const MAX_LIVE_WORDS: f64 = 80.0;
/// What an access, and starting a thread, cost against 1 for arithmetic.
const ACCESS_COST: f64 = 4.0;
const THREAD_COST: f64 = 16.0;

pub fn plan(kernel: &Kernel, settings: &Settings) -> Plan {
    let (profile, is_free) = (Profile::of(kernel), !observes_groups(kernel));
    let (grid, extent) = (extent(kernel, true), extent(kernel, is_free));
    let items =
        grid.iter().try_fold(1u64, |items, side| Some(items.saturating_mul((*side)?.into())));
    let fills_gpu = |parts: [u32; 3]| {
        let fills_warps = is_free
            || kernel.group.is_some_and(|group| count(group).is_multiple_of(count(parts) * WARP));
        fills_warps && items.is_some_and(|items| items / u64::from(count(parts)) >= MIN_THREADS)
    };
    let most_along_x = match (is_free, extent[1]) {
        (true, _) if is_patchy(&profile) => 1,
        (true, _) => WIDEST_ACCESS,
        (false, Some(1)) => u32::MAX,
        // Narrowing a group's rows would spread a warp over more of them, and over fewer banks.
        (false, _) => 1,
    };
    let is_allowed = |parts: [u32; 3]| {
        let suits = |axis: usize| {
            extent[axis].is_some_and(|side| side % parts[axis] == 0)
                && profile.divergent_loops >> axis & 1 == 0
        };
        (0..3).all(|axis| parts[axis] == 1 || suits(axis))
            && parts[0] <= most_along_x
            && profile.live.in_tile(parts) <= MAX_LIVE_WORDS
            && (settings.force_packing || fills_gpu(parts))
    };
    let most_parts = match (profile.has_item_state || profile.walks_rows(0), profile.has_loop) {
        (true, _) => 1,
        (_, false) => 4,
        (_, true) => 16,
    };
    let cost = |parts: [u32; 3]| {
        profile.arithmetic.in_tile(parts)
            + ACCESS_COST * profile.accesses.in_tile(parts)
            + THREAD_COST
    };
    let parts = cheapest(&profile, settings, most_parts, is_allowed, cost);
    let group = is_free.then(|| {
        let threads = block_shape(
            &profile,
            std::array::from_fn(|axis| extent[axis].map(|side| side / parts[axis])),
        );
        std::array::from_fn(|axis| threads[axis] * parts[axis])
    });
    Plan {
        group,
        lanes: None,
        parts,
        adjacent: is_free,
        unrolling: Unrolling { size: 300, trips: 8, divergent: true },
    }
}

/// Whether the time that an item takes depends on its place in a plane. Items that lie close
/// together then tend to take the same.
fn is_patchy(profile: &Profile) -> bool {
    profile.divergent_nests & 0b11 == 0b11
}

/// A warp or a patch along x, and the rest along y if the kernel looks at y; less where the grid is narrow.
fn block_shape(profile: &Profile, needed: [Option<u32>; 3]) -> [u32; 3] {
    let uses_y = profile.axes & 0b10 != 0 && needed[1] != Some(1);
    let fit = |axis: usize, most: u32| {
        needed[axis].map_or(most, |side| side.next_power_of_two().min(most))
    };
    let row = if is_patchy(profile) { PATCH_WIDTH } else { WARP };
    let x = fit(0, if uses_y { row } else { BLOCK_THREADS });
    [x, fit(1, BLOCK_THREADS / x), 1]
}
