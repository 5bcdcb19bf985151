//! Recorded operations that run, in order, as one command.

use std::sync::{Arc, OnceLock};

use crate::device::{Declined, Device, Enqueued, Op, Recorded, StreamPosition};

/// A sequence is brief if it has no more steps than this, and each of them is.
const MOST_BRIEF_STEPS: usize = 8;

/// Launches, copies and fills on one device. There is at least one.
pub struct Sequence {
    /// The device's own form of it, made at the first replay. It borrows the operations' memory and
    /// kernels, so it is declared, and dropped, before them.
    recorded: OnceLock<Option<Arc<dyn Recorded>>>,
    pub ops: Vec<Op>,
    /// Whether every step is checked, whether every step is brief, and whether any prints.
    pub all_checked: bool,
    pub all_brief: bool,
    pub prints: bool,
}

impl Sequence {
    pub fn new(device: &dyn Device, ops: Vec<Op>) -> Self {
        let all_checked = ops.iter().all(Op::is_checked);
        let all_brief = ops.iter().all(|op| device.is_brief(op));
        let prints = ops.iter().any(Op::prints);
        Self { recorded: OnceLock::new(), ops, all_checked, all_brief, prints }
    }

    pub fn is_brief(&self) -> bool {
        self.all_brief && self.ops.len() <= MOST_BRIEF_STEPS
    }

    /// As [`Device::enqueue`], for all the steps at once.
    pub fn enqueue(
        &self,
        device: &dyn Device,
        earlier: &[StreamPosition],
    ) -> Result<Enqueued, Declined> {
        let is_whole = || !self.ops.iter().any(Op::has_next_step);
        let recorded =
            self.recorded.get_or_init(|| is_whole().then(|| device.record(&self.ops))?);
        recorded.as_ref().ok_or(Declined::MustStart)?.enqueue(&self.ops, earlier)
    }
}
