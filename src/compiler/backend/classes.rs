//! The classes of launches that a kernel is compiled for before any launch has been seen.

use crate::binary::block::{GLOBAL_OFFSET, axis_word};
use crate::binary::{Facts, Target};
use crate::compiler::lanes::Kernel;

/// The most specific come first, and the last serves nearly any launch.
pub fn usual_facts(_: &Kernel, _: Target) -> Vec<Facts> {
    let words = (0..3).map(|axis| (axis_word(GLOBAL_OFFSET, axis), 0)).collect();
    vec![Facts { words, distinct: true, aligned: true, small: true, ..Facts::default() }]
}
