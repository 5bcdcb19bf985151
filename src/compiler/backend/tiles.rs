//! What the back ends share in choosing a tile.

use crate::binary::block::{GLOBAL_SIZE, axis_word};
use crate::compiler::Settings;
use crate::compiler::lanes::{Kernel, Profile};

/// Code generation takes too long for a packed kernel larger than this.
const MAX_PACKED_SIZE: usize = 2500;

/// The items along each axis that tiles must cover, where known: the grid's if the kernel
/// `is_free` of its groups, and else a group's.
pub fn extent(kernel: &Kernel, is_free: bool) -> [Option<u32>; 3] {
    std::array::from_fn(|axis| {
        if is_free {
            kernel.facts.word(axis_word(GLOBAL_SIZE, axis))
        } else {
            kernel.group.map(|group| group[axis])
        }
    })
}

pub fn count(parts: [u32; 3]) -> u32 {
    parts.iter().product()
}

/// The allowed tile of at most `most` parts whose `cost` is least for each item, or the
/// largest within [`Settings::tile`].
pub fn cheapest(
    profile: &Profile,
    settings: &Settings,
    most: u32,
    is_allowed: impl Fn([u32; 3]) -> bool,
    cost: impl Fn([u32; 3]) -> f64,
) -> [u32; 3] {
    let sides = |axis: usize| {
        [1, 2, 4, 8].into_iter().filter(move |&side| side == 1 || profile.axes >> axis & 1 == 1)
    };
    let is_small = |parts: [u32; 3]| {
        count(parts) <= most && profile.size * count(parts) as usize <= MAX_PACKED_SIZE
    };
    let per_item = |parts: [u32; 3]| match settings.tile {
        None => cost(parts) / f64::from(count(parts)),
        Some([x, y]) if parts[0] <= x && parts[1] <= y => 1.0 / f64::from(count(parts)),
        Some(_) => f64::INFINITY,
    };
    let tiles = sides(1).flat_map(|y| sides(0).map(move |x| [x, y, 1]));
    tiles
        .filter(|&parts| is_small(parts) && is_allowed(parts))
        .min_by(|&a, &b| per_item(a).total_cmp(&per_item(b)))
        .unwrap_or([1; 3])
}
