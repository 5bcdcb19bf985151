//! What the back ends share in choosing a tile, and in listing what else is worth timing.

use crate::binary::Choice;
use crate::compiler::lanes::{Kernel, Profile};

/// Code generation takes too long for a coarsened kernel larger than this.
const MAX_COARSENED_SIZE: usize = 2500;
/// The same, for one that is timed in the background after it has earned that.
const MAX_TRIED_SIZE: usize = 6000;

/// The items along each axis that tiles must cover, where known: a typical grid's if the kernel
/// `is_free` of its groups, and else a group's.
pub fn extent(kernel: &Kernel, is_free: bool) -> [Option<u32>; 3] {
    if is_free { kernel.typical_grid() } else { kernel.group.map_or([None; 3], |it| it.map(Some)) }
}

pub fn count(parts: [u32; 3]) -> u32 {
    parts.iter().product()
}

/// The tiles that a kernel can be coarsened to.
pub struct Tiles {
    /// With the least cost for each item first.
    legal: Vec<[u32; 3]>,
    /// The cost model's.
    modelled: [u32; 3],
}

impl Tiles {
    /// The cost model takes the cheapest tile that `is_safe_bet`; timing may find a better one.
    pub fn new(
        profile: &Profile,
        sides: &[u32],
        is_legal: impl Fn([u32; 3]) -> bool,
        is_safe_bet: impl Fn([u32; 3]) -> bool,
        cost: impl Fn([u32; 3]) -> f64,
    ) -> Self {
        let sides = |axis: usize| {
            let varies = profile.axes >> axis & 1 == 1;
            sides.iter().copied().filter(move |&side| side == 1 || varies)
        };
        let size = |parts: [u32; 3]| profile.size * count(parts) as usize;
        let plane = |z: u32| sides(1).flat_map(move |y| sides(0).map(move |x| [x, y, z]));
        let mut legal: Vec<[u32; 3]> = sides(2).flat_map(plane).collect();
        legal.retain(|&parts| parts == [1; 3] || size(parts) <= MAX_TRIED_SIZE && is_legal(parts));
        let per_item = |parts: [u32; 3]| cost(parts) / f64::from(count(parts));
        legal.sort_by(|&a, &b| per_item(a).total_cmp(&per_item(b)));
        let is_modelled = |parts: &[u32; 3]| {
            size(*parts) <= MAX_COARSENED_SIZE
                && count(*parts).is_power_of_two()
                && is_safe_bet(*parts)
        };
        Self { modelled: legal.iter().copied().find(is_modelled).unwrap_or([1; 3]), legal }
    }

    /// The largest legal tile within the one chosen, or else the cost model's.
    pub fn pick(&self, chosen: Option<[u32; 3]>) -> [u32; 3] {
        let Some(most) = chosen else { return self.modelled };
        let within = self.legal.iter().filter(|parts| (0..3).all(|axis| parts[axis] <= most[axis]));
        within.copied().max_by_key(|&parts| count(parts)).unwrap_or([1; 3])
    }

    /// The tiles that differ from `parts` in one side, or in shape and hardly in size, by no more
    /// than a factor of two. The cheapest come first.
    pub fn near(&self, parts: [u32; 3]) -> impl Iterator<Item = Choice> {
        let is_near = move |&other: &[u32; 3]| {
            let pairs = || parts.into_iter().zip(other);
            let is_reshaped = (3 * count(parts)..=4 * count(parts)).contains(&(4 * count(other)));
            pairs().all(|(a, b)| a.max(b) <= 2 * a.min(b))
                && (is_reshaped || pairs().filter(|(a, b)| a != b).count() == 1)
                && other != parts
                && other != self.modelled
        };
        self.legal.iter().copied().filter(is_near).map(Choice::Tile)
    }
}
