//! Chooses the groups that a kernel runs in, where it cannot tell.

use super::lower::{JOIN_BLOCKS, SHAPE_MESSAGES};
use crate::compiler::backend::tiles::extent;
use crate::compiler::lanes::opt::{Unrolling, observes_groups};
use crate::compiler::lanes::passes::*;
use crate::compiler::lanes::{Kernel, NamedPass, Plan};

/// After this, no access has a token, and each is one that a message can make.
pub const LOWERING: &[NamedPass] = &[
    ELIMINATE_CHECKS,
    CANONICALISE_ADDRESSES,
    RECORD_FAULTS,
    SCAN_COLLECTIVES,
    ROTATE_LOOPS,
    COALESCE,
    SINK,
    SHAPE_MESSAGES,
    JOIN_BLOCKS,
    LAY_OUT_MEMORY,
];

/// Group widths, best first: a thread's lanes should lie in one row, and no group be ragged.
const WIDTHS: [u32; 5] = [256, 128, 64, 32, 16];
const GROUP_ITEMS: u32 = 256;

pub fn plan(kernel: &Kernel) -> Plan {
    let group = (!observes_groups(kernel)).then(|| {
        let [width, height, _] = extent(kernel, true);
        let ragged = || width.map_or(64, |width| width.next_power_of_two().min(64));
        let x = width
            .and_then(|width| WIDTHS.into_iter().find(|side| width % side == 0))
            .unwrap_or_else(ragged);
        let y = height.map_or(1, |height| (1 << height.trailing_zeros()).min(GROUP_ITEMS / x));
        [x, y, 1]
    });
    Plan { group, ..Plan::plain(Unrolling { size: 160, trips: 4, divergent: false }) }
}
