//! 64-bit integers, as pairs of dwords. Lowering has rewritten the harder operations in terms of
//! these.

use super::Selector;
use super::arithmetic::logic_opcode;
use super::emit::Emitter;
use super::flags::Test;
use super::inputs::Input;
use super::source::{Pair, Src};
use crate::binary::genx::isa::{Condition, Opcode, Pseudo, Ty};
use crate::compiler::lanes::{Compare, Op, Value};

pub fn constant_pair(value: i64) -> Pair {
    [Src::int(value as i32), Src::int((value >> 32) as i32)]
}

impl Emitter {
    /// -1 where `a < b` as unsigned, and else 0.
    fn below(&mut self, a: Src, b: Src) -> Src {
        self.conditional(
            Opcode::Cmp,
            Some(Condition::Lt),
            Ty::D,
            &[a.typed(Ty::Ud), b.typed(Ty::Ud)],
        )
    }

    pub fn add_pairs(&mut self, a: Pair, b: Pair) -> Pair {
        let (low, high) = (self.add(a[0], b[0]), self.add(a[1], b[1]));
        if a[0].bits() == Some(0) || b[0].bits() == Some(0) {
            return [low, high];
        }
        let carry = self.below(low, b[0]);
        [low, self.add(high, carry.negated())]
    }

    fn subtract_pairs(&mut self, a: Pair, b: Pair) -> Pair {
        let (low, high) = (self.add(a[0], b[0].negated()), self.add(a[1], b[1].negated()));
        let borrow = self.below(a[0], b[0]);
        [low, self.add(high, borrow)]
    }

    pub fn multiply_pairs(&mut self, a: Pair, b: Pair) -> Pair {
        if let (Some(factor), Some(0)) = (b[0].bits(), b[1].bits())
            && factor.is_power_of_two()
        {
            return self.shift_pair(Op::Shl, a, factor.ilog2());
        }
        let carried = self.alu(
            Opcode::Pseudo(Pseudo::MulHigh),
            Ty::Ud,
            &[a[0].typed(Ty::Ud), b[0].typed(Ty::Ud)],
        );
        let high = self.multiply_add(a[0], b[1], carried);
        [self.multiply(a[0], b[0]), self.multiply_add(a[1], b[0], high)]
    }

    fn choose_pair(&mut self, test: Test, [a, b]: [Pair; 2], is_scalar: bool) -> Pair {
        [0, 1].map(|half| match a[half] == b[half] {
            true => a[half],
            false => self.choose(test, [a[half], b[half]], is_scalar),
        })
    }

    pub fn sign_extend(&mut self, low: Src) -> Pair {
        [low, self.shift(Opcode::Asr, low, 31)]
    }

    fn shift_pair(&mut self, op: Op, [low, high]: Pair, count: u32) -> Pair {
        let right = if op == Op::Shr { Opcode::Asr } else { Opcode::Shr };
        // The dword that starts `down` bits into the pair.
        let middle = |emitter: &mut Self, down: u32| {
            let (upper, lower) = (
                emitter.shift(Opcode::Shl, high, 32 - down),
                emitter.shift(Opcode::Shr, low, down),
            );
            emitter.logic(Opcode::Or, upper, lower)
        };
        match (op, count) {
            (_, 0) => [low, high],
            (Op::Shl, ..32) => [self.shift(Opcode::Shl, low, count), middle(self, 32 - count)],
            (Op::Shl, _) => [Src::ZERO, self.shift(Opcode::Shl, low, count - 32)],
            (_, ..32) => [middle(self, count), self.shift(right, high, count)],
            (Op::Shr, _) => [self.shift(right, high, count - 32), self.shift(right, high, 31)],
            _ => [self.shift(right, high, count - 32), Src::ZERO],
        }
    }
}

impl Selector<'_> {
    pub(super) fn launch_pair(&mut self, offset: u32) -> Pair {
        [offset, offset + 4].map(|offset| self.out.scalar_input(Input::Launch(offset)))
    }

    /// The result of an operation that gives an `I64`.
    pub(super) fn int64_operation(
        &mut self,
        value: Value,
        op: Op,
        operands: &[Value],
    ) -> Option<Pair> {
        let pairs: smallvec::SmallVec<[Pair; 3]> =
            operands.iter().map(|&operand| self.pair(operand)).collect();
        let is_scalar = self.analysis.is_scalar(value);
        Some(match (op, &pairs[..]) {
            (Op::Launch(offset), _) => self.launch_pair(offset),
            (Op::Convert, &[[low, _]]) if self.ranges[operands[0].index()].lo < 0 => {
                self.out.sign_extend(low)
            }
            (Op::Convert | Op::ConvertUnsigned, &[[low, _]]) => [low, Src::ZERO],
            (Op::Bitcast, &[[double, _]]) => self.out.separate(double),
            (Op::Add, &[a, b]) => self.out.add_pairs(a, b),
            (Op::Sub, &[a, b]) => self.out.subtract_pairs(a, b),
            (Op::Mul, &[a, b]) => self.out.multiply_pairs(a, b),
            (Op::Not, &[a]) => a.map(|half| self.out.alu(Opcode::Not, Ty::D, &[half])),
            (Op::And | Op::Or | Op::Xor, &[a, b]) => {
                [0, 1].map(|half| self.out.logic(logic_opcode(op), a[half], b[half]))
            }
            (Op::Shl | Op::Shr | Op::ShrUnsigned, &[a, count]) => {
                self.out.shift_pair(op, a, count[0].bits()? % 64)
            }
            (Op::Select, &[_, a, b]) => {
                let test = self.test(operands[0], is_scalar);
                self.out.choose_pair(test, [a, b], is_scalar)
            }
            (Op::Min | Op::Max | Op::MinUnsigned | Op::MaxUnsigned, &[a, b]) => {
                let order =
                    if matches!(op, Op::Min | Op::Max) { Compare::Lt } else { Compare::Below };
                let is_less = self.compare_pairs(order, operands[0], operands[1], is_scalar);
                let sides = if matches!(op, Op::Min | Op::MinUnsigned) { [a, b] } else { [b, a] };
                self.out.choose_pair(is_less, sides, is_scalar)
            }
            (Op::Abs, &[a]) => {
                let negated = self.out.subtract_pairs(constant_pair(0), a);
                let is_negative = self.out.test(Condition::Lt, [a[1], Src::ZERO], is_scalar);
                self.out.choose_pair(is_negative, [negated, a], is_scalar)
            }
            _ => return None,
        })
    }
}
