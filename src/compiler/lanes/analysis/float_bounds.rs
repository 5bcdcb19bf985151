//! What a float cannot exceed, as far as clamps and conversions just before it show.

use crate::compiler::lanes::{Kernel, Op, Value};

const DEPTH: u32 = 6;
const UNBOUNDED: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

impl Kernel {
    /// The least and the most that a float can be, if it is certainly no NaN.
    pub fn float_bounds(&self, value: Value) -> Option<[f64; 2]> {
        self.float_bounds_within(value, DEPTH)
    }

    fn float_bounds_within(&self, value: Value, depth: u32) -> Option<[f64; 2]> {
        if let Some(bits) = self.constant(value) {
            return Some([self.ty(value).float(bits); 2]).filter(|it| !it[0].is_nan());
        }
        let of = |value: Value| self.float_bounds_within(value, depth.checked_sub(1)?);
        let (op, operands) = self.op(value)?;
        // If one operand is a NaN, a minimum or a maximum is the other.
        let extreme = |a: Value, b: Value, pick: fn(f64, f64) -> f64| match (of(a), of(b)) {
            (Some(a), Some(b)) => Some([pick(a[0], b[0]), pick(a[1], b[1])]),
            (a, b) => a.or(b).map(|known| [0, 1].map(|end| pick(known[end], UNBOUNDED[end]))),
        };
        match (op, operands) {
            (Op::Min | Op::MinOrSecond, &[a, b]) => extreme(a, b, f64::min),
            (Op::Max | Op::MaxOrSecond, &[a, b]) => extreme(a, b, f64::max),
            (Op::Floor | Op::Ceil | Op::Trunc | Op::Round, &[a]) => {
                of(a).map(|[least, most]| [least.floor(), most.ceil()])
            }
            (Op::Select, &[_, a, b]) => {
                of(a).zip(of(b)).map(|(a, b)| [a[0].min(b[0]), a[1].max(b[1])])
            }
            _ => None,
        }
    }
}
