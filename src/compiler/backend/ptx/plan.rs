//! Chooses the blocks of a CUDA launch, and the work-items that each thread runs.

use crate::binary::Choice;
use crate::compiler::Settings;
use crate::compiler::backend::tiles::{Tiles, count, extent};
use crate::compiler::lanes::lower::WARP;
use crate::compiler::lanes::opt::{Unrolling, accumulators, observes_groups};
use crate::compiler::lanes::passes::*;
use crate::compiler::lanes::{Kernel, NamedPass, Plan, Profile, chosen};

/// After this, each thread runs a tile, no access has a token, and collectives are shuffles or votes.
pub const LOWERING: &[NamedPass] = &[
    ELIMINATE_CHECKS,
    CANONICALISE_ADDRESSES,
    // The parts of a tile take turns, which would keep one item's stores apart.
    COALESCE,
    COARSEN,
    CANONICALISE_ADDRESSES,
    PRIVATISE_ATOMICS,
    RECORD_FAULTS,
    SCAN_COLLECTIVES,
    ROTATE_LOOPS,
    COALESCE,
    PAD_TRIPLES,
    SINK,
    LAY_OUT_MEMORY,
];

/// The width of a warp that covers a patch rather than a row.
const PATCH_WIDTH: u32 = 8;
/// The words that one thread can move at once.
const WIDEST_ACCESS: u32 = 4;
/// The threads in a block whose shape is ours to choose.
const BLOCK_THREADS: u32 = 256;
/// A grid is coarsened only as far as leaves it this many threads, which fill a large GPU.
const MIN_THREADS: u64 = 1 << 16;
/// More live values than this leave too few warps to hide latency.
const MAX_LIVE_WORDS: f64 = 80.0;
/// What an access, and starting a thread, cost against 1 for arithmetic.
const ACCESS_COST: f64 = 4.0;
const THREAD_COST: f64 = 16.0;
/// Timing may find that fewer threads or more parts do better than the model's bets.
const MIN_TRIED_THREADS: u64 = 1 << 13;
const MAX_PARTS: u32 = 64;
/// The size that each trip of an unrolled loop may have.
const UNROLLED_TRIP_SIZE: usize = 38;
const UNROLLED_TRIPS: u32 = 8;
/// The most registers with which a multiprocessor holds half its warps, and all of them.
const REGISTER_LIMITS: [u32; 2] = [64, 32];
/// The most local memory that a group's copies of accumulators may take.
const ACCUMULATOR_BYTES: u64 = 16 << 10;

pub fn plan(kernel: &Kernel, settings: &Settings) -> Plan {
    let (profile, is_free) = (Profile::of(kernel), !observes_groups(kernel));
    let (choices, extent) = (&settings.choices, extent(kernel, is_free));
    let tiles = tiles(kernel, &profile, is_free, settings.force_packing);
    let parts = tiles.pick(chosen!(choices, Tile));
    let needed = std::array::from_fn(|axis| extent[axis].map(|side| side.div_ceil(parts[axis])));
    let shapes = block_shapes(&profile, needed);
    let threads = chosen!(choices, Group).unwrap_or(shapes[0]);
    let trips = chosen!(choices, Unroll).unwrap_or(UNROLLED_TRIPS) as usize;
    // Threads that are too few to hide each other's latency must each have many loads under way.
    let is_sparse = kernel.typical_items() / u64::from(count(parts)) < 2 * MIN_THREADS;
    let ample = (profile.has_loop && is_sparse).then_some(Choice::AMPLE_REGISTERS);
    let registers = chosen!(choices, Registers).or(ample);
    let mut plan = Plan {
        accumulators: accumulators(kernel, ACCUMULATOR_BYTES),
        group: is_free.then(|| std::array::from_fn(|axis| threads[axis] * parts[axis])),
        parts,
        choices: Vec::from_iter(registers.map(Choice::Registers)),
        ..Plan::plain(Unrolling { size: UNROLLED_TRIP_SIZE * trips, trips, divergent: true })
    };
    plan.decide(choices, Choice::Privatise, false, !plan.accumulators.is_empty());
    plan.accumulators.retain(|_| plan.choices.contains(&Choice::Privatise(true)));
    if profile.has_scan {
        plan.choices.push(Choice::Adjacent(true));
    } else {
        plan.decide(choices, Choice::Adjacent, is_free && !profile.has_ragged_rows, parts[0] > 1);
    }
    if count(parts) > 1 && chosen!(choices, Tile).is_none() {
        plan.untried.push(Choice::Tile([1; 3]));
    }
    plan.untried.extend(tiles.near(parts));
    if is_free {
        plan.untried.extend(shapes[1..].iter().map(|&shape| Choice::Group(shape)));
    }
    if profile.has_loop {
        plan.untried.extend([4 * UNROLLED_TRIPS, 2].map(Choice::Unroll));
    }
    plan.decide(choices, Choice::InStep, false, profile.divergent_loops != 0 && count(parts) > 1);
    plan.untried.extend(REGISTER_LIMITS.map(Choice::Registers));
    plan.untried.extend(ample.is_none().then_some(Choice::Registers(Choice::AMPLE_REGISTERS)));
    plan
}

fn tiles(kernel: &Kernel, profile: &Profile, is_free: bool, is_forced: bool) -> Tiles {
    let extent = extent(kernel, is_free);
    let leaves = |parts: [u32; 3], threads: u64| {
        let fills_warps = is_free
            || kernel.group.is_some_and(|group| count(group).is_multiple_of(count(parts) * WARP));
        let items = kernel.typical_items();
        is_forced || fills_warps && items / u64::from(count(parts)) >= threads
    };
    let is_legal = |parts: [u32; 3]| {
        let fits = |axis: usize| is_free || extent[axis].is_some_and(|it| it % parts[axis] == 0);
        (0..3).all(|axis| parts[axis] == 1 || fits(axis))
            && !profile.has_item_state
            && !kernel.waits
            && (!profile.has_scan || count(parts) == parts[0])
            && count(parts) <= MAX_PARTS
            && leaves(parts, MIN_TRIED_THREADS)
    };
    let most_along_x = match (is_free, extent[1]) {
        (true, _) if is_patchy(profile) => 1,
        (true, _) => WIDEST_ACCESS,
        (false, Some(1)) => u32::MAX,
        // Narrowing a group's rows would spread a warp over more of them, and over fewer banks.
        (false, _) => 1,
    };
    let most_parts = match (profile.walks_rows(0) || profile.often_gathers(), profile.has_loop) {
        (true, _) => 1,
        (_, false) => 4,
        (_, true) => 16,
    };
    let is_safe_bet = |parts: [u32; 3]| {
        (0..3).all(|axis| parts[axis] == 1 || profile.divergent_loops >> axis & 1 == 0)
            && parts[0] <= most_along_x
            && parts[2] == 1
            && count(parts) <= most_parts
            && profile.live.in_tile(parts) <= MAX_LIVE_WORDS
            && leaves(parts, MIN_THREADS)
    };
    let cost = |parts: [u32; 3]| {
        profile.arithmetic.in_tile(parts)
            + ACCESS_COST * profile.accesses.in_tile(parts)
            + THREAD_COST
    };
    Tiles::new(profile, &[1, 2, 4, 8, 16], is_legal, is_safe_bet, cost)
}

/// Whether the time that an item takes depends on its place in a plane. Items that lie close
/// together then tend to take the same.
fn is_patchy(profile: &Profile) -> bool {
    profile.divergent_nests & 0b11 == 0b11
}

/// The threads of a block, with the model's shape first: a warp or a patch along x, and the rest
/// along y if the kernel looks at y; less where the grid is narrow.
fn block_shapes(profile: &Profile, needed: [Option<u32>; 3]) -> Vec<[u32; 3]> {
    let uses_y = profile.axes & 0b10 != 0 && needed[1] != Some(1);
    let fit = |axis: usize, most: u32| {
        needed[axis].map_or(most, |side| side.next_power_of_two().min(most))
    };
    let shape = |(row, threads): (u32, u32)| {
        let x = fit(0, if uses_y { row } else { threads });
        [x, fit(1, threads / x), 1]
    };
    let (row, other_row) =
        if is_patchy(profile) { (PATCH_WIDTH, WARP) } else { (WARP, PATCH_WIDTH) };
    let (small, smallest) = (BLOCK_THREADS / 2, BLOCK_THREADS / 4);
    let rows = [(row, BLOCK_THREADS), (other_row, small), (small, small), (row, smallest)];
    let mut shapes: Vec<[u32; 3]> = rows.map(shape).into();
    shapes.dedup();
    shapes
}
