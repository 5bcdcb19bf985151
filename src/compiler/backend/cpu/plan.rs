//! Chooses the tile that a CPU core runs at a time, and how it walks memory.

use super::vector_lanes;
use crate::binary::{Choice, Facts, Target};
use crate::compiler::backend::tiles::{Chosen, Tiles, count, extent, grid_items};
use crate::compiler::lanes::passes::{Unrolling, observes_groups, tallies};
use crate::compiler::lanes::{Kernel, Plan, Profile};

/// The narrowest vector that is worth its masks.
const MIN_LANES: u32 = 4;
/// A larger kernel takes too long to compile as vectors.
const MAX_VECTOR_SIZE: usize = 16_000;
/// What a gather or scatter costs for each lane, against 1 for a scalar access.
const SCATTERED_COST: f64 = 2.5;
/// Scalar and vector code are both timed if the model puts them within this factor.
const DOUBTFUL_FACTOR: f64 = 3.0;
/// Rows this far apart tend to fall in the same few sets of the first-level cache.
const CONFLICTING_ROW_BYTES: u64 = 1024;
/// What moving on to the next tile costs.
const TILE_COST: f64 = 4.0;
/// The share of the vector registers that loops may keep their state in.
const CARRIED_SHARE: f64 = 0.75;
/// With this many tiles along an axis, it matters little that the last is partly idle.
const MANY_TILES: u32 = 8;
/// Tallies this small cost little to set up and add in, even for a short row of groups.
const FEW_CELLS: u32 = 512;
/// The most stack that their copies may take.
const TALLY_BYTES: u64 = 64 << 10;
/// What a vector load costs beyond a broadcast, as it takes more from the cache.
const WIDE_ACCESS_COST: f64 = 0.5;
/// A core looks far enough ahead to interleave the parts of a smaller kernel by itself.
const INTERLEAVED_SIZE: usize = 60;
const MAX_PARTS: u32 = 16;
/// Arguments that take less stay in a core's own cache.
const CORE_CACHE_BYTES: u64 = 1 << 20;
/// Outputs that take more would not be in the shared cache for the next kernel anyway.
const STREAMED_BYTES: u64 = 16 << 20;
/// The rows in a group that is walked downwards, so that its tiles share what is above them.
const TALL_GROUP_ROWS: u32 = 64;
/// The size that each trip of an unrolled loop may have.
const UNROLLED_TRIP_SIZE: usize = 12;
const UNROLLED_TRIPS: u32 = 4;

pub fn plan(kernel: &Kernel, target: Target, choices: &[Choice]) -> Plan {
    let (width, registers) =
        (vector_lanes(target), if target == Target::X86V4 { 32.0 } else { 16.0 });
    let is_free = !observes_groups(kernel);
    let planner = Planner {
        kernel,
        profile: Profile::of(kernel),
        chosen: Chosen::of(choices),
        is_free,
        extent: extent(kernel, is_free),
        width,
        registers,
    };
    let mut plan = planner.plan();
    if grid_items(kernel).is_none() {
        plan.untried.clear();
    }
    plan
}

struct Planner<'a> {
    kernel: &'a Kernel,
    profile: Profile,
    chosen: Chosen,
    is_free: bool,
    extent: [Option<u32>; 3],
    /// The lanes of 32 bits in a vector register, and the number of those registers.
    width: u32,
    registers: f64,
}

impl Planner<'_> {
    fn plan(&self) -> Plan {
        let Self { profile, chosen, .. } = self;
        let (lanes, other_lanes) = self.lanes();
        let tiles = self.tiles(lanes);
        let parts = tiles.pick(chosen.tile);
        let tile = [lanes * parts[0], parts[1], parts[2]];
        let rows = TALL_GROUP_ROWS.min(self.extent[1].unwrap_or(1) / MANY_TILES);
        let (flat, tall) = ([1; 3], [1, (rows / tile[1]).max(1), 1]);
        let walk = chosen.group.unwrap_or(if profile.shares_columns() { tall } else { flat });
        // A loop whose length differs between items would mispredict its remainder as well.
        let usual_trips = if profile.divergent_loops == 0 { UNROLLED_TRIPS } else { 1 };
        let trips = chosen.unroll.unwrap_or(usual_trips) as usize;
        let mut tallies = tallies(self.kernel, TALLY_BYTES);
        let cells: u32 = tallies.iter().map(|tally| tally.cells).sum();
        let is_tallied = chosen.tally.unwrap_or(cells <= FEW_CELLS);
        tallies.retain(|_| is_tallied);
        let streams = profile.output_bytes >= STREAMED_BYTES && lanes > 1;
        let mut plan = Plan {
            group: self.is_free.then(|| std::array::from_fn(|axis| tile[axis] * walk[axis])),
            lanes: Some(lanes),
            parts,
            stream: chosen
                .stream
                .unwrap_or(streams && profile.axes == 1 && profile.scattered == 0.0),
            interleave: chosen.interleave.unwrap_or(false),
            prefetch: chosen.prefetch.unwrap_or(false),
            tallies,
            in_step: chosen.in_step.unwrap_or(false),
            ..Plan::plain(Unrolling { size: UNROLLED_TRIP_SIZE * trips, trips, divergent: false })
        };
        let has_columns =
            self.is_free && tall != flat && (profile.has_loop || profile.scattered > 0.0);
        let is_open = |choice: Option<bool>, is_relevant: bool| choice.is_none() && is_relevant;
        let diverges = profile.divergent_loops != 0 && count(tile) > 1;
        let offers = [
            other_lanes.filter(|_| chosen.tile.is_none()).map(Choice::Lanes),
            is_open(chosen.tally, cells > 0).then_some(Choice::Tally(!is_tallied)),
            is_open(chosen.gather, profile.scattered > 0.0 && lanes > 1)
                .then_some(Choice::Gather(self.width < 16)),
            is_open(chosen.stream, streams).then_some(Choice::Stream(!plan.stream)),
            is_open(chosen.prefetch, profile.argument_bytes > CORE_CACHE_BYTES)
                .then_some(Choice::Prefetch(!plan.prefetch)),
            is_open(chosen.interleave, profile.size >= INTERLEAVED_SIZE && lanes > 1)
                .then_some(Choice::Interleave(true)),
            is_open(chosen.in_step, diverges).then_some(Choice::InStep(!plan.in_step)),
            (has_columns && chosen.group.is_none()).then_some(Choice::Group(if walk == flat {
                tall
            } else {
                flat
            })),
        ];
        plan.untried.extend(offers.into_iter().flatten());
        plan.untried.extend(tiles.near(parts));
        if profile.has_loop {
            plan.untried.extend(
                [1, UNROLLED_TRIPS, 4 * UNROLLED_TRIPS]
                    .into_iter()
                    .filter(|&it| it != usual_trips)
                    .map(Choice::Unroll),
            );
        }
        plan
    }

    fn work(&self, parts: [u32; 3]) -> f64 {
        self.profile.arithmetic.in_tile(parts) + self.profile.accesses.in_tile(parts)
    }

    /// The lanes to run, and the other way if the model is in doubt.
    fn lanes(&self) -> (u32, Option<u32>) {
        let Self { profile, width, .. } = self;
        if let Some(lanes) = self.chosen.lanes {
            return (lanes.min(*width), None);
        }
        let widest = self.extent[0].map_or(*width, |side| side.next_power_of_two().min(*width));
        if widest < MIN_LANES || profile.size > MAX_VECTOR_SIZE {
            return (1, None);
        }
        let scalar = self.work([1; 3]);
        let vector = scalar / f64::from(widest) + SCATTERED_COST * profile.scattered;
        let (best, other) = if vector > scalar { (1, widest) } else { (widest, 1) };
        let is_doubtful =
            DOUBTFUL_FACTOR * (vector + profile.serial) > scalar || profile.has_short_vectors;
        (best, is_doubtful.then_some(other))
    }

    fn tiles(&self, lanes: u32) -> Tiles {
        let Self { profile, extent, is_free, .. } = self;
        let has_collective = self.kernel.body.has_collective();
        let is_legal = |parts: [u32; 3]| {
            let tile = [lanes * parts[0], parts[1], parts[2]];
            let fits = |axis: usize| match (extent[axis], tile[axis]) {
                (Some(items), side) => items % side == 0 || (*is_free && items > MANY_TILES * side),
                (None, _) => *is_free,
            };
            // Collectives need the items in the order of their linear ids.
            let is_in_order = count(parts) == parts[0] || !has_collective;
            (0..3).all(|axis| parts[axis] == 1 || fits(axis))
                && is_in_order
                && count(parts) <= MAX_PARTS
        };
        let most_parts = match (lanes, profile.has_loop) {
            // The first launch waits for this variant, and few others will run it.
            _ if self.kernel.facts == Facts::default() => 1,
            (2.., _) if profile.walks_rows(CONFLICTING_ROW_BYTES) => 1,
            // Several scalar loops at once hide latency, if they keep in step.
            (1, true) if profile.divergent_loops == 0 => 4,
            (1, _) => 1,
            (_, false) => 4,
            (_, true) => 8,
        };
        // A kernel with no loop is bound by memory, which is quickest walked a row at a time.
        let is_safe_bet = |parts: [u32; 3]| {
            count(parts) <= most_parts
                && (parts[1] == 1 || profile.has_loop)
                && parts[2] == 1
                && profile.carried.along_x(parts) <= CARRIED_SHARE * self.registers
        };
        let cost = |parts| {
            self.work(parts) + WIDE_ACCESS_COST * profile.accesses.along_x(parts) + TILE_COST
        };
        Tiles::new(profile, &[1, 2, 3, 4, 6, 8, 16], is_legal, is_safe_bet, cost)
    }
}
