//! Asks ahead for the memory that later groups will use. A core's own prefetcher follows only a few
//! rows at once, and none across a page.

use rustc_hash::FxHashMap;

use super::Cpu;
use crate::compiler::backend::llvm::{Reg, Ty};
use crate::compiler::lanes::{Access, Kernel, Op, Space, Stmt, Value};

const LINE_BYTES: u32 = 64;
/// How far along a row to ask, in bytes.
const DISTANCE: u64 = 512;
/// What lies further ahead than this would crowd the first-level cache.
const NEAR_BYTES: u64 = 4096;

/// For each integer, how much it usually grows from one group to the next along x. This steers
/// hints alone, so it may be wrong.
pub fn group_steps(kernel: &Kernel) -> FxHashMap<Value, i64> {
    let mut steps: FxHashMap<Value, i64> = FxHashMap::default();
    kernel.body.walk(&mut |stmt| {
        let of = |steps: &FxHashMap<Value, i64>, value: Value| *steps.get(&value).unwrap_or(&0);
        match stmt {
            Stmt::Loop(repeat) => {
                for (&param, &start) in repeat.params.iter().zip(&repeat.initial) {
                    steps.insert(param, of(&steps, start));
                    if let Some(exit) = repeat.breaks().next() {
                        let passed_on = exit.values.iter().position(|&value| value == param);
                        steps.extend(passed_on.map(|at| (repeat.results[at], of(&steps, start))));
                    }
                }
            }
            Stmt::Let(value) if kernel.ty(*value).is_integer() => {
                let (of, constant) =
                    (|value| of(&steps, value), |value| kernel.signed_constant(value));
                let step = match kernel.op(*value) {
                    Some((Op::GroupId(0), _)) => 1,
                    Some((Op::Add, &[a, b])) => of(a).wrapping_add(of(b)),
                    Some((Op::Sub, &[a, b])) => of(a).wrapping_sub(of(b)),
                    Some((Op::Mul, &[a, b])) => of(a).wrapping_mul(constant(b).unwrap_or(0)),
                    Some((Op::Shl, &[a, b])) => {
                        constant(b).map_or(0, |b| of(a).wrapping_shl(b as u32))
                    }
                    Some((
                        Op::Convert | Op::ConvertUnsigned | Op::Min | Op::Max | Op::MinUnsigned,
                        &[a, ..],
                    )) => of(a),
                    _ => 0,
                };
                steps.insert(*value, step);
            }
            _ => {}
        }
    });
    steps
}

impl Cpu<'_> {
    /// Prefetches for a later group the `bytes` that `access` reaches from the index `first`.
    pub(super) fn prefetch(&mut self, access: &Access, first: &Reg, bytes: u32) {
        let step = self.group_steps.get(&access.index).copied().unwrap_or(0);
        let step = step.saturating_mul(access.scale.into());
        if step == 0 || self.kernel.region(access.region).space != Space::Global {
            return;
        }
        // The accesses that share a line are served by the one that starts it.
        let line = access.displacement.div_euclid(LINE_BYTES as i32);
        if !self.prefetched.insert((access.region, access.index, line)) {
            return;
        }
        let ahead = step.saturating_mul(DISTANCE.div_ceil(step.unsigned_abs()) as i64);
        let locality = if ahead.unsigned_abs() <= NEAR_BYTES { 3 } else { 2 };
        let start = self.pointer(access, first, 0);
        for offset in (0..bytes).step_by(LINE_BYTES as usize) {
            let place = self.offset(&start, ahead.wrapping_add(offset.into()));
            let [read, locality, data] =
                [0, locality, 1].map(|word| Ty::I32.constant(word).to_string());
            self.out.call(None, "prefetch.p0", &[place, read, locality, data]);
        }
    }
}
