//! Chooses the tile that a CPU core runs at a time.

use crate::binary::Target;
use crate::compiler::backend::tiles::{extent, tiles};
use crate::compiler::lanes::passes::{Unrolling, observes_groups};
use crate::compiler::lanes::{Kernel, Plan, Profile, Stmt};

/// The narrowest vector that is worth its masks.
const MIN_LANES: u32 = 4;
/// Code generation takes too long for a packed kernel larger than this.
const MAX_PACKED_SIZE: usize = 2500;
/// What a gather or scatter costs for each lane, against 1 for a scalar access.
const SCATTERED_COST: f64 = 2.5;

pub fn plan(kernel: &Kernel, target: Target) -> Plan {
    let (width, registers) = match target {
        Target::X86V4 => (16, 32.0),
        Target::X86V3 => (8, 16.0),
        _ => (4, 16.0),
    };
    let (profile, is_free) = (Profile::of(kernel), !observes_groups(kernel));
    let extent = extent(kernel, is_free);
    let work =
        |parts: [u32; 3]| profile.arithmetic.in_tile(parts) + profile.accesses.in_tile(parts);
    let lanes = match extent[0].map_or(width, |side| side.next_power_of_two().min(width)) {
        lanes
            if lanes < MIN_LANES
                || work([1; 3]) / f64::from(lanes) + SCATTERED_COST * profile.scattered
                    > work([1; 3]) =>
        {
            1
        }
        lanes => lanes,
    };
    let has_collective = kernel.body.any(&mut |stmt| matches!(stmt, Stmt::Collective(_)));
    let is_allowed = |parts: &[u32; 3]| {
        let tile = [lanes * parts[0], parts[1], parts[2]];
        let divides = (0..3).all(|axis| {
            parts[axis] == 1
                || extent[axis].map_or(is_free, |side| {
                    side % tile[axis] == 0 || (is_free && side > 8 * tile[axis])
                })
        });
        // Collectives need the items in order.
        let is_in_order = !has_collective || parts[1] == 1;
        let count = parts.iter().product::<u32>();
        divides
            && is_in_order
            && count <= if profile.has_loop { 8 } else { 4 }
            && profile.size * count as usize <= MAX_PACKED_SIZE
            && profile.carried.along_x(*parts) <= 0.75 * registers
    };
    let per_item =
        |parts: &[u32; 3]| (work(*parts) + 4.0) / f64::from(parts.iter().product::<u32>());
    let best =
        tiles(profile.axes).filter(is_allowed).min_by(|a, b| per_item(a).total_cmp(&per_item(b)));
    let (mut lanes, mut parts) = (lanes, best.filter(|_| lanes > 1).unwrap_or([1; 3]));
    if let Ok(tune) = std::env::var("TUNE") {
        let n: Vec<u32> = tune.split(',').filter_map(|n| n.parse().ok()).collect();
        (lanes, parts) = (n[0], [n[1], n[2], 1]);
    }
    Plan {
        group: is_free.then_some([lanes * parts[0], parts[1], parts[2]]),
        lanes: Some(lanes),
        parts,
        adjacent: false,
        unrolling: Unrolling {
            size: 48,
            trips: std::env::var("UNROLL").map_or(4, |n| n.parse().unwrap()),
            divergent: false,
        },
    }
}
