//! Chooses the tile that a CPU core runs at a time, and how it walks memory.

use crate::binary::{Choice, Facts, Target};
use crate::compiler::Settings;
use crate::compiler::backend::tiles::{Tiles, count, extent};
use crate::compiler::lanes::opt::{
    Unrolling, accumulators, longer_axis, observes_groups, turn_group,
};
use crate::compiler::lanes::passes::*;
use crate::compiler::lanes::{Kernel, NamedPass, Plan, Profile, chosen};

/// After this, the group is one vector of lanes, every branch is the same in all of them, and private
/// memory is in the workspace.
pub const LOWERING: &[NamedPass] = &[
    TURN_GROUP,
    ORDER_COLLECTIVES,
    SERIALISE,
    ELIMINATE_CHECKS,
    SPLIT_RECORDS,
    CANONICALISE_ADDRESSES,
    SIMPLIFY,
    PRIVATISE_ATOMICS,
    COALESCE,
    COARSEN,
    CANONICALISE_ADDRESSES,
    WRITE_BACK,
    ROTATE_LOOPS,
    COALESCE,
    SINK,
    LAY_OUT_MEMORY,
];

/// The narrowest vector that is worth its masks.
const MIN_LANES: u32 = 4;
/// A larger kernel takes too long to compile as vectors.
const MAX_VECTOR_SIZE: usize = 16_000;
/// What a gather or scatter costs for each lane, against 1 for a scalar access.
const SCATTERED_COST: f64 = 2.5;
/// How much less scalar code does where its short vectors, such as `float4`, become real ones.
const JOINED_GAIN: f64 = 2.0;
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
/// Accumulators this small cost little to set up and add in, even for a short row of groups.
const FEW_CELLS: u32 = 512;
/// The most workspace that their copies may take.
const ACCUMULATOR_BYTES: u64 = 64 << 10;
/// What a vector load costs beyond a broadcast, as it takes more from the cache.
const WIDE_ACCESS_COST: f64 = 0.5;
/// A core looks far enough ahead to interleave the parts of a smaller kernel by itself.
const INTERLEAVED_SIZE: usize = 60;
/// Running in step doubles loops, which larger ones must first be timed to deserve.
const IN_STEP_SIZE: usize = 300;
/// Scattered accesses may take code for each lane, and this much of it already crowds a core's caches.
const MAX_SCATTERED_LANES: usize = 768;
/// The size that the code for a build may grow to.
const AWAITED_SIZE: usize = 200;
const MAX_PARTS: u32 = 16;
/// Arguments that take less stay in a core's own cache.
const CORE_CACHE_BYTES: u64 = 1 << 20;
/// Outputs that take more would not be in the shared cache for the next kernel anyway.
const STREAMED_BYTES: u64 = 16 << 20;
pub const STREAMED_ITEMS: u64 = STREAMED_BYTES / 4;
/// A larger kernel is not bound by its stores.
const STREAMED_SIZE: usize = 100;
/// The rows in a group that is walked downwards, so that its tiles share what is above them.
const TALL_GROUP_ROWS: u32 = 64;
/// The rows that a grid of unknown size is taken to have.
const USUAL_ROWS: u32 = 128;
/// The size that each trip of an unrolled loop may have.
const UNROLLED_TRIP_SIZE: usize = 12;
const UNROLLED_TRIPS: u32 = 4;

pub fn plan(kernel: &Kernel, target: Target, settings: &Settings) -> Plan {
    let may_turn = chosen!(settings.choices, Regrid) != Some(false);
    let Some(lane_axis) = longer_axis(kernel, MIN_LANES).filter(|_| may_turn) else {
        return along_x(kernel, target, settings);
    };
    let mut plan = along_x(&turn_group(kernel.clone(), lane_axis), target, settings);
    plan.untried.extend(settings.choices.is_empty().then_some(Choice::Regrid(false)));
    Plan { lane_axis, ..plan }
}

fn along_x(kernel: &Kernel, target: Target, settings: &Settings) -> Plan {
    let (width, registers) =
        (target.simd_width(), if target == Target::X86V4 { 32.0 } else { 16.0 });
    let is_free = !observes_groups(kernel);
    let (profile, extent) = (Profile::of(kernel), extent(kernel, is_free));
    // A launch may be waiting for the generic variant, and few will run it.
    let most_size = match (kernel.facts == Facts::default(), settings.is_awaited) {
        (true, _) => 0,
        (_, true) => AWAITED_SIZE,
        _ => usize::MAX,
    };
    let choices = &settings.choices;
    Planner { kernel, profile, choices, most_size, is_free, extent, width, registers }.plan()
}

/// Whether stores that go past the cache are likely to pay, given enough of them.
pub fn may_stream(kernel: &Kernel, profile: &Profile) -> bool {
    let is_brief = !profile.has_loop && kernel.body.size(kernel) <= STREAMED_SIZE;
    is_brief && profile.scattered == 0.0 && !kernel.outputs().is_empty()
}

struct Planner<'a> {
    kernel: &'a Kernel,
    profile: Profile,
    choices: &'a [Choice],
    /// The size up to which the model may bet on anything that multiplies the code.
    most_size: usize,
    is_free: bool,
    extent: [Option<u32>; 3],
    /// The lanes of 32 bits in a vector register, and the number of those registers.
    width: u32,
    registers: f64,
}

impl Planner<'_> {
    fn plan(&self) -> Plan {
        let profile = &self.profile;
        let (lanes, other_lanes) = self.lanes();
        let tiles = self.tiles(lanes);
        let parts = tiles.pick(chosen!(self.choices, Tile));
        // A loop whose length differs between items would mispredict its remainder as well.
        let trips_bet = if profile.divergent_loops == 0 { UNROLLED_TRIPS } else { 1 };
        let trips = chosen!(self.choices, Unroll).unwrap_or(trips_bet) as usize;
        let unrolling = Unrolling { size: UNROLLED_TRIP_SIZE * trips, trips, divergent: false };
        let accumulators = accumulators(self.kernel, ACCUMULATOR_BYTES);
        let mut plan = Plan { lanes: Some(lanes), parts, accumulators, ..Plan::plain(unrolling) };
        let other_lanes = other_lanes.filter(|_| chosen!(self.choices, Tile).is_none());
        plan.untried.extend(other_lanes.map(Choice::Lanes));

        let (tile, cells) = (plan.tile(), plan.accumulators.iter().map(|it| it.cells).sum::<u32>());
        // The model's bet on each further choice, and whether the other way is worth timing.
        let mut decide = |kind, bet, is_open| plan.decide(self.choices, kind, bet, is_open);
        decide(Choice::Privatise, cells <= FEW_CELLS, cells > 0);
        let (has_lanes, scatters) = (lanes > 1, profile.scattered > 0.0);
        decide(Choice::Gather, self.width == 16, has_lanes && scatters);
        let is_vast = self.kernel.facts.least_items >= STREAMED_ITEMS;
        let streams = has_lanes && profile.output_bytes.map_or(is_vast, |it| it >= STREAMED_BYTES);
        decide(Choice::Stream, streams && may_stream(self.kernel, profile), streams);
        // A core's own prefetcher keeps up with a walk along one axis.
        let spills = profile.argument_bytes.is_none_or(|it| it > CORE_CACHE_BYTES);
        let jumps = profile.axes > 1 && !profile.has_loop && self.most_size > 0;
        decide(Choice::Prefetch, spills && jumps, spills);
        let diverges = profile.divergent_loops != 0 && count(tile) > 1;
        let has_room = profile.divergent_size <= IN_STEP_SIZE
            && profile.size <= self.most_size / 2 / count(parts) as usize;
        decide(Choice::InStep, diverges && has_room, diverges);
        decide(Choice::Interleave, false, has_lanes && profile.size >= INTERLEAVED_SIZE);
        plan.accumulators.retain(|_| plan.choices.contains(&Choice::Privatise(true)));

        plan.group = self.is_free.then(|| self.group(tile, &mut plan.untried));
        plan.untried.extend(tiles.near(parts));
        let other_trips = [1, UNROLLED_TRIPS, 4 * UNROLLED_TRIPS].into_iter();
        let other_trips = other_trips.filter(|&trips| trips != trips_bet && profile.has_loop);
        plan.untried.extend(other_trips.map(Choice::Unroll));
        // Left alone, the back end bets on each access by itself.
        if has_lanes && scatters && chosen!(self.choices, Near).is_none() {
            plan.untried.extend([false, true].map(Choice::Near));
        }
        plan
    }

    /// One tile, or a column of them if they share what they load.
    fn group(&self, tile: [u32; 3], untried: &mut Vec<Choice>) -> [u32; 3] {
        let profile = &self.profile;
        let rows = TALL_GROUP_ROWS.min(self.extent[1].unwrap_or(USUAL_ROWS) / MANY_TILES);
        let rows = if profile.axes & 0b10 == 0 { 1 } else { rows };
        let (flat, tall) = ([1; 3], [1, (rows / tile[1]).max(1), 1]);
        let (bet, other) = if profile.shares_columns() { (tall, flat) } else { (flat, tall) };
        if chosen!(self.choices, Group).is_none()
            && tall != flat
            && (profile.has_loop || profile.scattered > 0.0)
        {
            untried.push(Choice::Group(other));
        }
        let tiles = chosen!(self.choices, Group).unwrap_or(bet);
        std::array::from_fn(|axis| tile[axis] * tiles[axis])
    }

    fn work(&self, parts: [u32; 3]) -> f64 {
        self.profile.arithmetic.in_tile(parts) + self.profile.accesses.in_tile(parts)
    }

    /// The lanes to run, and the other way if the model is in doubt.
    fn lanes(&self) -> (u32, Option<u32>) {
        let Self { profile, width, .. } = self;
        if self.kernel.waits {
            return (1, None);
        }
        if let Some(lanes) = chosen!(self.choices, Lanes) {
            return (lanes.min(*width), None);
        }
        let widest = self.extent[0].map_or(*width, |side| side.next_power_of_two().min(*width));
        if widest < MIN_LANES || profile.size > MAX_VECTOR_SIZE {
            return (1, None);
        }
        let scalar = self.work([1; 3]);
        let vector = scalar / f64::from(widest) + SCATTERED_COST * profile.scattered;
        let joins = profile.has_short_vectors && profile.often_gathers();
        let scalar = if joins { scalar / JOINED_GAIN } else { scalar };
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
                && !self.kernel.waits
                && count(parts) <= MAX_PARTS
        };
        let most_parts = match (lanes, profile.has_loop) {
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
                && profile.size * count(parts) as usize <= self.most_size
                && profile.scattered_sites * (lanes * count(parts)) as usize <= MAX_SCATTERED_LANES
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
