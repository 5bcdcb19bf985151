//! Chooses the blocks of a CUDA launch, and the work-items that each thread runs.

use crate::compiler::backend::tiles::{extent, tiles};
use crate::compiler::lanes::passes::{Unrolling, observes_groups};
use crate::compiler::lanes::{Kernel, Plan, Profile};

const WARP: u32 = 32;
/// The threads in a block whose shape is ours to choose.
const BLOCK_THREADS: u32 = 256;
/// A grid is packed only as far as leaves it this many threads, which fill a large GPU.
const MIN_THREADS: u64 = 1 << 18;
const MAX_PACKED_SIZE: usize = 2500;
/// More live values than this leave too few warps to hide latency.
const MAX_LIVE_WORDS: f64 = 80.0;
/// What an access costs, against 1 for arithmetic.
const ACCESS_COST: f64 = 4.0;

pub fn plan(kernel: &Kernel) -> Plan {
    let (profile, is_free) = (Profile::of(kernel), !observes_groups(kernel));
    let (grid, extent) = (extent(kernel, true), extent(kernel, is_free));
    let items: Option<u64> =
        grid.iter().try_fold(1u64, |items, side| items.checked_mul((*side)?.into()));
    // Narrowing a group's rows would spread a warp over more of them, and local memory's banks.
    let packs_rows = !is_free && extent[1] != Some(1);
    let is_allowed = |parts: &[u32; 3]| {
        let count = parts.iter().product::<u32>();
        let divides = (0..3).all(|axis| extent[axis].is_some_and(|side| side % parts[axis] == 0));
        let fills_warps = is_free
            || kernel
                .group
                .is_some_and(|group| group.iter().product::<u32>() % (count * WARP) == 0);
        let diverges =
            (0..3).any(|axis| parts[axis] > 1 && profile.divergent_loops >> axis & 1 == 1);
        divides
            && fills_warps
            && !diverges
            && !profile.has_item_state
            && items.is_some_and(|items| items / u64::from(count) >= MIN_THREADS)
            && count <= if profile.has_loop { 16 } else { 4 }
            && profile.size * count as usize <= MAX_PACKED_SIZE
            && profile.live.in_tile(*parts) <= MAX_LIVE_WORDS
            && (parts[0] == 1 || !packs_rows)
    };
    let per_item = |parts: &[u32; 3]| {
        (profile.arithmetic.in_tile(*parts) + ACCESS_COST * profile.accesses.in_tile(*parts) + 16.0)
            / f64::from(parts.iter().product::<u32>())
    };
    let mut parts = tiles(profile.axes)
        .filter(is_allowed)
        .min_by(|a, b| per_item(a).total_cmp(&per_item(b)))
        .unwrap_or([1; 3]);
    let mut adjacent = is_free;
    if let Ok(tune) = std::env::var("TUNE") {
        let n: Vec<u32> = tune.split(',').filter_map(|n| n.parse().ok()).collect();
        if !profile.has_item_state
            && (is_free || kernel.group.is_some_and(|g| g[0] % n[1] == 0 && g[1] % n[2] == 0))
        {
            (adjacent, parts) = (n[0] == 1, [n[1], n[2], 1]);
        }
    }
    let group = is_free.then(|| {
        let threads = block_shape(
            &profile,
            std::array::from_fn(|axis| extent[axis].map(|side| side.div_ceil(parts[axis]))),
        );
        std::array::from_fn(|axis| threads[axis] * parts[axis])
    });
    Plan {
        group,
        lanes: None,
        parts,
        adjacent,
        unrolling: Unrolling {
            size: 300,
            trips: std::env::var("UNROLL").map_or(8, |n| n.parse().unwrap()),
            divergent: true,
        },
    }
}

/// A warp along x, and the rest along y if the kernel looks at y; less where the grid is narrow.
fn block_shape(profile: &Profile, needed: [Option<u32>; 3]) -> [u32; 3] {
    let uses_y = profile.axes & 0b10 != 0 && needed[1] != Some(1);
    let fit = |axis: usize, most: u32| {
        needed[axis].map_or(most, |side| side.next_power_of_two().min(most))
    };
    let x = fit(0, if uses_y { WARP } else { BLOCK_THREADS });
    [x, fit(1, BLOCK_THREADS / x), 1]
}
