//! Chooses the tile that a CPU core runs at a time.

use crate::binary::Target;
use crate::compiler::Settings;
use crate::compiler::backend::tiles::{cheapest, extent};
use crate::compiler::lanes::passes::{Unrolling, observes_groups};
use crate::compiler::lanes::{Kernel, Plan, Profile};

/// The narrowest vector that is worth its masks.
const MIN_LANES: u32 = 4;
/// A larger kernel takes too long to compile as vectors.
const MAX_VECTOR_SIZE: usize = 16_000;
/// What a gather or scatter costs for each lane, against 1 for a scalar access.
const SCATTERED_COST: f64 = 2.5;
/// Rows this far apart tend to fall in the same few sets of the first-level cache.
const CONFLICTING_ROW_BYTES: u64 = 1024;
/// What moving on to the next tile costs.
const TILE_COST: f64 = 4.0;
/// The share of the vector registers that loops may keep their state in.
const CARRIED_SHARE: f64 = 0.75;
/// With this many tiles along an axis, it matters little that the last is partly idle.
const MANY_TILES: u32 = 8;

pub fn plan(kernel: &Kernel, target: Target, settings: &Settings) -> Plan {
    let (width, registers) = match target {
        Target::X86V4 => (16, 32.0),
        Target::X86V3 => (8, 16.0),
        _ => (4, 16.0),
    };
    let (profile, is_free) = (Profile::of(kernel), !observes_groups(kernel));
    let extent = extent(kernel, is_free);
    let work =
        |parts: [u32; 3]| profile.arithmetic.in_tile(parts) + profile.accesses.in_tile(parts);
    let widest = extent[0].map_or(width, |side| side.next_power_of_two().min(width));
    let vector_work = work([1; 3]) / f64::from(widest) + SCATTERED_COST * profile.scattered;
    let lanes =
        if widest < MIN_LANES || vector_work > work([1; 3]) || profile.size > MAX_VECTOR_SIZE {
            1
        } else {
            widest
        };
    let lanes = settings.lanes.map_or(lanes, |forced| forced.min(width));

    let tile = |[x, y, z]: [u32; 3]| [lanes * x, y, z];
    let has_collective = kernel.body.has_collective();
    let is_allowed = |parts: [u32; 3]| {
        let fits = |axis: usize| match (extent[axis], tile(parts)[axis]) {
            (Some(items), side) => items % side == 0 || (is_free && items > MANY_TILES * side),
            (None, _) => is_free,
        };
        // Collectives need the items in the order of their linear ids.
        // A kernel with no loop is bound by memory, which is quickest walked a row at a time.
        let is_in_order = parts[1] == 1 || (profile.has_loop && !has_collective);
        (0..3).all(|axis| parts[axis] == 1 || fits(axis))
            && is_in_order
            && profile.carried.along_x(parts) <= CARRIED_SHARE * registers
    };
    let most_parts = match (lanes, profile.has_loop) {
        (2.., _) if profile.walks_rows(CONFLICTING_ROW_BYTES) => 1,
        // Several scalar loops at once hide latency, if they keep in step.
        (1, true) if profile.divergent_loops == 0 => 4,
        (1, _) => 1,
        (_, false) => 4,
        (_, true) => 8,
    };
    let parts =
        cheapest(&profile, settings, most_parts, is_allowed, |parts| work(parts) + TILE_COST);
    Plan {
        group: is_free.then_some(tile(parts)),
        lanes: Some(lanes),
        parts,
        adjacent: false,
        unrolling: Unrolling { size: 48, trips: 4, divergent: false },
    }
}
