//! What the back ends share in choosing a tile.

use crate::binary::block::{GLOBAL_SIZE, axis_word};
use crate::compiler::lanes::{Axes, Kernel};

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

/// The shapes worth trying for a kernel that varies along `axes`, smallest first.
pub fn tiles(axes: Axes) -> impl Iterator<Item = [u32; 3]> {
    let sides = move |axis: usize| {
        [1, 2, 4, 8].into_iter().filter(move |&side| side == 1 || axes >> axis & 1 == 1)
    };
    sides(1).flat_map(move |y| sides(0).map(move |x| [x, y, 1]))
}
