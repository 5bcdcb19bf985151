//! Simplifications of one operation. None changes a result's bits, but for a NaN's sign and payload.

use smallvec::SmallVec;

use super::Builder;
use crate::compiler::lanes::{Compare, Def, Op, Range, Type, Value, evaluate};

impl Builder {
    /// A simpler way to get the result of `op`, if there is one.
    pub(super) fn fold(&mut self, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
        let Some(&first) = operands.first() else { return self.fold_input(op, ty) };
        let from = self.ty(first);
        if from == ty && matches!(op, Op::Convert | Op::ConvertUnsigned | Op::Bitcast) {
            return Some(first);
        }
        let bits: Option<SmallVec<[u64; 3]>> =
            operands.iter().map(|&v| self.kernel.constant(v)).collect();
        if let Some(bits) = bits.filter(|_| self.fold_approximate || !op.is_approximate(ty))
            && let Some(result) = evaluate(op, ty, from, &bits)
        {
            return Some(self.constant(ty, result));
        }
        match (op, operands) {
            (Op::Select, &[condition, a, b]) => self.fold_select(condition, a, b),
            (Op::Cmp(test), &[a, b]) if from.is_integer() => self.fold_compare(test, a, b),
            (Op::Address, _) => None,
            (_, &[a]) => self.fold_unary(op, ty, a),
            (_, &[a, b]) if from == Type::Bool => self.fold_logic(op, a, b),
            (_, &[a, b]) if from.is_integer() => self.fold_integer(op, ty, a, b),
            (Op::MinOrSecond | Op::MaxOrSecond, &[a, b]) => self.fold_constant_first(op, a, b),
            (_, &[a, b, ..]) if ty.is_float() => {
                self.fold_float(op, ty, a, b, operands.get(2).copied())
            }
            _ => None,
        }
    }

    fn fold_input(&mut self, op: Op, ty: Type) -> Option<Value> {
        let Op::Launch(offset) = op else { return None };
        let facts = &self.kernel.facts;
        let bits = if ty.bits() == 64 { facts.long(offset)? } else { facts.word(offset)?.into() };
        Some(self.constant(ty, bits))
    }

    fn fold_select(&mut self, condition: Value, a: Value, b: Value) -> Option<Value> {
        if let Some(truth) = self.range(condition).single() {
            return Some(if truth == 0 { b } else { a });
        }
        let is_unused = |value: Value| *self.kernel.def(value) == Def::Unused;
        if a == b || is_unused(b) {
            return Some(a);
        }
        if is_unused(a) {
            return Some(b);
        }
        if self.ty(a) == Type::Bool {
            let taken = if a == Value::TRUE { condition } else { self.and(condition, a) };
            let other = if a == Value::TRUE { b } else { self.and_not(b, condition) };
            return Some(if b == Value::TRUE { self.or(a, other) } else { self.or(taken, other) });
        }
        match self.kernel.op(condition) {
            Some((Op::Not, &[inverse])) => return Some(self.select(inverse, b, a)),
            Some((Op::Cmp(test), &[x, y]))
                if self.ty(a).is_integer() && ([x, y] == [a, b] || [x, y] == [b, a]) =>
            {
                let choices = match test {
                    Compare::Lt | Compare::Le => [Op::Max, Op::Min],
                    Compare::Below | Compare::BelowEq => [Op::MaxUnsigned, Op::MinUnsigned],
                    Compare::Eq => return Some(b),
                    Compare::Ne => return Some(a),
                };
                return Some(self.binary(choices[usize::from(x == a)], a, b));
            }
            _ => {}
        }
        match (self.kernel.op(a), self.kernel.op(b)) {
            (Some((Op::Select, &[inner, x, _])), _) if inner == condition => {
                Some(self.select(condition, x, b))
            }
            (_, Some((Op::Select, &[inner, _, y]))) if inner == condition => {
                Some(self.select(condition, a, y))
            }
            (_, Some((Op::Select, &[inner, x, _]))) if self.are_opposite(inner, condition) => {
                Some(self.select(condition, a, x))
            }
            (Some((Op::Select, &[inner, x, y])), _) if y == b => {
                let both = self.and(condition, inner);
                Some(self.select(both, x, b))
            }
            _ => {
                let (a, b) = (self.narrowed(a)?, self.narrowed(b)?);
                let narrow = self.select(condition, a, b);
                Some(self.convert(narrow, Type::I64))
            }
        }
    }

    fn fold_compare(&mut self, test: Compare, a: Value, b: Value) -> Option<Value> {
        if a == b {
            let truth = matches!(test, Compare::Eq | Compare::Le | Compare::BelowEq);
            return Some(self.constant(Type::Bool, truth.into()));
        }
        if let Some((x, y)) = self.offsets_in_one_region(a, b) {
            let signed = match test {
                Compare::Below => Compare::Lt,
                Compare::BelowEq => Compare::Le,
                other => other,
            };
            return Some(self.cmp(signed, x, y));
        }
        let ranges = [self.range(a), self.range(b)];
        if let Some(truth) = Range::of(Op::Cmp(test), Type::Bool, self.ty(a), &ranges).single() {
            return Some(self.int(Type::Bool, truth));
        }
        // C turns conditions into integers and tests them again.
        if let Some((Op::Select, &[condition, x, y])) = self.kernel.op(a)
            && [x, y, b].iter().all(|&value| self.kernel.constant(value).is_some())
        {
            let (x, y) = (self.cmp(test, x, b), self.cmp(test, y, b));
            return Some(self.select(condition, x, y));
        }
        if let Some(simpler) = self.fold_two_valued(test, a, b) {
            return Some(simpler);
        }
        let (a, b) = (self.narrowed(a)?, self.narrowed(b)?);
        Some(self.cmp(test, a, b))
    }

    /// Tests a value that is made by constants from one that has only two values, by trying both. The
    /// masks of `shuffle` are often made so, from the 0 or -1 of a comparison.
    fn fold_two_valued(&mut self, test: Compare, a: Value, b: Value) -> Option<Value> {
        const MAX_STEPS: usize = 6;
        let (ty, limit) = (self.ty(a), self.kernel.constant(b)?);
        // Other tests, such as a loop's, say more to later passes as they are.
        self.kernel.op(a).filter(|(op, _)| *op == Op::And)?;
        let (mut source, mut steps) = (a, SmallVec::<[(Op, u64); MAX_STEPS]>::new());
        let range = loop {
            let (op, &[from, by]) = self.kernel.op(source)? else { return None };
            (steps.len() < MAX_STEPS && self.ty(from) == ty).then_some(())?;
            steps.push((op, self.kernel.constant(by)?));
            source = from;
            let range = self.range(source);
            if range.hi.checked_sub(range.lo) == Some(1) {
                break range;
            }
        };
        let outcome = |start: i64| {
            let step = |bits: u64, &(op, by): &(Op, u64)| evaluate(op, ty, ty, &[bits, by]);
            let bits = steps.iter().rev().try_fold(start as u64 & ty.mask(), step)?;
            evaluate(Op::Cmp(test), Type::Bool, ty, &[bits, limit])
        };
        let [low, high] = [outcome(range.lo)?, outcome(range.hi)?];
        Some(match low == high {
            true => self.constant(Type::Bool, low),
            false => self.cmp_int([Compare::Eq, Compare::Ne][low as usize], source, range.hi),
        })
    }

    fn offsets_in_one_region(&self, a: Value, b: Value) -> Option<(Value, Value)> {
        match (self.kernel.op(a)?, self.kernel.op(b)?) {
            ((Op::Address, &[first, x]), (Op::Address, &[second, y])) if first == second => {
                Some((x, y))
            }
            _ => None,
        }
    }

    /// The `I32` that an `I64` is the sign extension of.
    fn narrowed(&mut self, value: Value) -> Option<Value> {
        if self.ty(value) != Type::I64 {
            return None;
        }
        match self.kernel.op(value) {
            Some((Op::Convert, &[narrow])) if self.ty(narrow) == Type::I32 => Some(narrow),
            _ => {
                let constant = i32::try_from(self.kernel.signed_constant(value)?).ok()?;
                Some(self.word(constant as u32))
            }
        }
    }

    /// The low half of an `I64`, if having it costs nothing.
    fn low_half(&mut self, value: Value) -> Option<Value> {
        match self.kernel.op(value) {
            Some((Op::Convert | Op::ConvertUnsigned, &[narrow]))
                if self.ty(narrow) == Type::I32 =>
            {
                Some(narrow)
            }
            _ => self.kernel.constant(value).map(|bits| self.word(bits as u32)),
        }
    }

    fn fold_unary(&mut self, op: Op, ty: Type, a: Value) -> Option<Value> {
        let from = self.ty(a);
        let truncates = from == Type::I64 && ty == Type::I32;
        match (op, self.kernel.op(a)) {
            (Op::Not, Some((Op::Not, &[x]))) | (Op::Neg, Some((Op::Neg, &[x]))) => Some(x),
            (Op::Bitcast, Some((Op::Bitcast, &[x])))
            | (Op::RegionOf, Some((Op::Address, &[x, _]))) => Some(x),
            (Op::OffsetOf, Some((Op::Address, &[_, offset]))) => Some(offset),
            (Op::RegionOf, None) if self.kernel.constant(a) == Some(0) => Some(self.word(0)),
            (Op::OffsetOf, None) if self.kernel.constant(a) == Some(0) => Some(a),
            (Op::Not, Some((Op::Cmp(test), &[x, y]))) if self.ty(x).is_integer() => {
                let (test, x, y) = test.negated(x, y);
                Some(self.cmp(test, x, y))
            }
            (Op::Not, Some((Op::Select, &[condition, x, y])))
                if self.kernel.constant(x).and(self.kernel.constant(y)).is_some() =>
            {
                let (x, y) = (self.not(x), self.not(y));
                Some(self.select(condition, x, y))
            }
            (Op::Abs, Some((Op::Abs | Op::Neg, &[x]))) => Some(self.unary(Op::Abs, x)),
            (Op::Abs, _) if ty.is_integer() => (self.range(a).lo >= 0).then_some(a),
            (Op::ConvertUnsigned, _) => {
                let same = truncates
                    || (from.is_float() && ty.is_float())
                    || (from.is_integer() && self.range(a).lo >= 0);
                same.then(|| self.convert(a, ty))
            }
            (
                Op::Convert,
                Some((inner @ (Op::Add | Op::Sub | Op::Mul | Op::And | Op::Or | Op::Xor), &[x, y])),
            ) if truncates => {
                let (x, y) = (self.low_half(x)?, self.low_half(y)?);
                Some(self.binary(inner, x, y))
            }
            (Op::Convert, _) if truncates => self.low_half(a),
            (Op::Convert, _) => self.narrowed(a).map(|narrow| self.convert(narrow, ty)),
            _ => None,
        }
    }

    /// Whether one condition is plainly the negation of the other.
    fn are_opposite(&self, a: Value, b: Value) -> bool {
        match (self.kernel.op(a), self.kernel.op(b)) {
            (Some((Op::Not, &[inverse])), _) if inverse == b => true,
            (_, Some((Op::Not, &[inverse]))) => inverse == a,
            (Some((Op::Cmp(test), &[p, q])), Some((Op::Cmp(other), &[r, s]))) => {
                self.ty(p).is_integer() && test.negated(p, q) == (other, r, s)
            }
            _ => false,
        }
    }

    fn fold_logic(&mut self, op: Op, a: Value, b: Value) -> Option<Value> {
        let includes = |whole: Value, part: Value| {
            self.kernel.op(whole).is_some_and(|(inner, parts)| inner == op && parts.contains(&part))
        };
        let (neutral, absorbing) = match op {
            Op::And => (Value::TRUE, Value::FALSE),
            Op::Or => (Value::FALSE, Value::TRUE),
            _ if b == Value::TRUE => return Some(self.not(a)),
            _ => return (self.kernel.constant(b) == Some(0)).then_some(a),
        };
        if let Some(bits) = self.kernel.constant(b) {
            return Some(if Some(bits) == self.kernel.constant(neutral) { a } else { absorbing });
        }
        if a == b || includes(a, b) {
            Some(a)
        } else if includes(b, a) {
            Some(b)
        } else {
            self.are_opposite(a, b).then_some(absorbing)
        }
    }

    /// A minimum or maximum with a constant needs no test for a NaN.
    fn fold_constant_first(&mut self, op: Op, a: Value, b: Value) -> Option<Value> {
        if self.ty(a).float(self.kernel.constant(a)?) != 0.0 {
            // The order matters only between two zeros.
            return Some(self.binary(op, b, a));
        }
        let (low, high) = if op == Op::MinOrSecond { (b, a) } else { (a, b) };
        let takes_second = self.cmp(Compare::Le, low, high);
        Some(self.select(takes_second, b, a))
    }

    fn fold_float(
        &mut self,
        op: Op,
        ty: Type,
        a: Value,
        b: Value,
        c: Option<Value>,
    ) -> Option<Value> {
        let factor = ty.float(self.kernel.constant(b)?);
        let is_power_of_two = factor.to_bits() << 12 == 0
            && (2f64.powi(-100)..2f64.powi(100)).contains(&factor.abs());
        match (op, c) {
            (Op::Mul, _) if factor == 1.0 => Some(a),
            (Op::Div, _) if is_power_of_two && self.fold_approximate => {
                let inverse = self.float(ty, factor.recip());
                Some(self.binary(Op::Mul, a, inverse))
            }
            (Op::Fma, Some(c)) if factor == 1.0 => Some(self.binary(Op::Add, a, c)),
            _ => None,
        }
    }

    fn fold_integer(&mut self, op: Op, ty: Type, a: Value, b: Value) -> Option<Value> {
        if let Some(constant) = self.kernel.signed_constant(b)
            && let Some(simpler) = self.fold_with_constant(op, ty, a, constant)
        {
            return Some(simpler);
        }
        match op {
            Op::Sub | Op::Xor if a == b => return Some(self.int(ty, 0)),
            Op::Sub if let Some((x, y)) = self.offsets_in_one_region(a, b) => {
                return Some(self.binary(Op::Sub, x, y));
            }
            Op::And | Op::Or if a == b => return Some(a),
            Op::And | Op::Or if let Some(chosen) = self.fold_blend(op, a, b) => {
                return Some(chosen);
            }
            _ => {}
        }
        self.fold_by_range(op, ty, a, b).or_else(|| self.fold_sum(op, a, b))
    }

    /// clang writes `?:` on vectors as `(a & mask) | (b & ~mask)`. This finds the select again.
    fn fold_blend(&mut self, op: Op, a: Value, b: Value) -> Option<Value> {
        let sides = |value: Value| match self.kernel.op(value)? {
            (Op::Select, &[condition, x, y]) => Some((condition, [x, y])),
            _ => None,
        };
        let is_mask = |value: Value| matches!(self.kernel.signed_constant(value), Some(0 | -1));
        let (condition, pairs) = match (sides(a), sides(b)) {
            (Some((c, [w, x])), Some((d, [y, z])))
                if c == d && [[w, y], [x, z]].iter().all(|it| it.iter().copied().any(is_mask)) =>
            {
                (c, [[w, y], [x, z]])
            }
            (Some((c, [x, y])), _) if is_mask(x) && is_mask(y) => (c, [[x, b], [y, b]]),
            (_, Some((c, [x, y]))) if is_mask(x) && is_mask(y) => (c, [[x, a], [y, a]]),
            _ => return None,
        };
        let [x, y] = pairs.map(|[x, y]| self.binary(op, x, y));
        Some(self.select(condition, x, y))
    }

    fn fold_with_constant(&mut self, op: Op, ty: Type, a: Value, constant: i64) -> Option<Value> {
        let unsigned = constant as u64 & ty.mask();
        let log = unsigned.is_power_of_two().then(|| i64::from(unsigned.trailing_zeros()));
        let is_shift = matches!(op, Op::Shl | Op::Shr | Op::ShrUnsigned | Op::RotateLeft);
        let count = constant & i64::from(ty.bits() - 1);
        match (op, constant, log) {
            _ if is_shift && count != constant => return Some(self.binary_int(op, a, count)),
            (_, 0, _) if is_shift => return Some(a),
            (Op::And, 0, _) | (Op::Or, -1, _) => return Some(self.int(ty, constant)),
            (Op::Add | Op::Or | Op::Xor, 0, _) | (Op::And, -1, _) | (Op::Mul, 1, _) => {
                return Some(a);
            }
            (Op::Div | Op::DivUnsigned, 0 | 1, _) => return Some(a),
            (Op::Xor, -1, _) => return Some(self.not(a)),
            (Op::Sub, ..) => return Some(self.binary_int(Op::Add, a, constant.wrapping_neg())),
            (Op::Mul, _, Some(log)) => return Some(self.binary_int(Op::Shl, a, log)),
            (Op::DivUnsigned, _, Some(log)) => {
                return Some(self.binary_int(Op::ShrUnsigned, a, log));
            }
            (Op::RemUnsigned, _, Some(_)) => {
                return Some(self.binary_int(Op::And, a, constant.wrapping_sub(1)));
            }
            _ => {}
        }
        if let Some(simpler) = op.divisor(constant).and_then(|by| self.divide_rows(op, a, by)) {
            return Some(simpler);
        }
        let Some((inner, &[x, y])) = self.kernel.op(a) else { return None };
        let earlier = self.kernel.signed_constant(y)?;
        match (inner, op) {
            (Op::Add, Op::Add)
            | (Op::Mul, Op::Mul)
            | (Op::And, Op::And)
            | (Op::Or, Op::Or)
            | (Op::Xor, Op::Xor) => {
                let both = self.binary_int(op, y, constant);
                Some(self.binary(op, x, both))
            }
            (Op::Shl, Op::Shl) | (Op::ShrUnsigned, Op::ShrUnsigned)
                if earlier + constant < ty.bits().into() =>
            {
                Some(self.binary_int(op, x, earlier + constant))
            }
            // The bits that the mask clears are shifted out anyway.
            (Op::And, Op::Shl) if (!earlier as u64) << constant & ty.mask() == 0 => {
                Some(self.binary_int(op, x, constant))
            }
            // Sign extension from a narrow type, of a value that already fits it.
            (Op::Shl, Op::Shr) if earlier == constant => {
                let (range, limit) = (self.range(x), Range::full(ty).hi >> constant);
                (range.lo >= !limit && range.hi <= limit).then_some(x)
            }
            _ => None,
        }
    }

    /// The quotient or remainder of `row * width + column` by a multiple of the width.
    fn divide_rows(&mut self, op: Op, sum: Value, divisor: i64) -> Option<Value> {
        let (Op::Add, &[a, b]) = self.kernel.op(sum)? else { return None };
        let (row, width, column) = [(a, b), (b, a)].into_iter().find_map(|(start, column)| {
            let (row, width) = self.kernel.linear(start)?.as_multiple()?;
            let (rows, columns) = (self.range(row), self.range(column));
            let end = (i128::from(rows.hi) + 1) * i128::from(width);
            let fits = rows.lo >= 0
                && columns.lo >= 0
                && columns.hi < width
                && end <= Range::full(self.ty(sum)).hi.into();
            (fits && divisor % width == 0).then_some((row, width, column))
        })?;
        if matches!(op, Op::DivUnsigned | Op::ShrUnsigned) {
            return Some(self.binary_int(Op::DivUnsigned, row, divisor / width));
        }
        let row = self.binary_int(Op::RemUnsigned, row, divisor / width);
        let width = self.int(self.ty(sum), width);
        Some(self.multiply_add(row, width, column))
    }

    fn fold_by_range(&mut self, op: Op, ty: Type, a: Value, b: Value) -> Option<Value> {
        let is_plain =
            matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Or | Op::Xor | Op::RotateLeft);
        if ty == Type::I32 && is_plain {
            return None;
        }
        let (left, right) = (self.range(a), self.range(b));
        let natural = left.lo >= 0 && right.lo >= 0;
        let result = Range::of(op, ty, ty, &[left, right]);
        match op {
            _ if result.lo == result.hi => return Some(self.int(ty, result.lo)),
            Op::MinUnsigned if natural => return Some(self.binary(Op::Min, a, b)),
            Op::MaxUnsigned if natural => return Some(self.binary(Op::Max, a, b)),
            Op::Div if natural => return Some(self.binary(Op::DivUnsigned, a, b)),
            Op::Rem if natural => return Some(self.binary(Op::RemUnsigned, a, b)),
            Op::Shr if left.lo >= 0 => return Some(self.binary(Op::ShrUnsigned, a, b)),
            Op::RemUnsigned if natural && left.hi < right.lo => return Some(a),
            Op::Min if left.hi <= right.lo => return Some(a),
            Op::Min if right.hi <= left.lo => return Some(b),
            Op::Max if left.lo >= right.hi => return Some(a),
            Op::Max if right.lo >= left.hi => return Some(b),
            Op::And
                if natural
                    && right.lo == right.hi
                    && (right.lo as u64 + 1).is_power_of_two()
                    && left.hi <= right.lo =>
            {
                return Some(a);
            }
            _ => {}
        }
        // 64-bit arithmetic on small numbers, as indexing with `size_t` makes.
        let narrows = match op {
            Op::Add
            | Op::Sub
            | Op::Mul
            | Op::And
            | Op::Or
            | Op::Xor
            | Op::Min
            | Op::Max
            | Op::Div
            | Op::Rem => true,
            Op::DivUnsigned | Op::RemUnsigned => natural,
            Op::Shl | Op::Shr => right.lo >= 0 && right.hi < 32,
            Op::ShrUnsigned => natural && right.hi < 32,
            _ => false,
        };
        if !(narrows && result.fits(Type::I32)) {
            return None;
        }
        let (a, b) = (self.narrowed(a)?, self.narrowed(b)?);
        let narrow = self.binary(op, a, b);
        Some(self.convert(narrow, ty))
    }

    /// Cancels terms, and moves the constant of a 64-bit sum outwards, where an access finds it.
    fn fold_sum(&mut self, op: Op, a: Value, b: Value) -> Option<Value> {
        let is_constant = |value: Value| self.kernel.constant(value).is_some();
        let (sum, other) = match (op, self.kernel.op(a), self.kernel.op(b)) {
            (Op::Sub, Some((Op::Add, &[x, y])), _) if x == b || y == b => {
                return Some(if x == b { y } else { x });
            }
            (Op::Add, Some((Op::Sub, &[x, y])), _) if y == b => return Some(x),
            (Op::Add, _, Some((Op::Sub, &[x, y]))) if y == a => return Some(x),
            _ if self.ty(a) != Type::I64 || is_constant(b) => return None,
            (Op::Add, Some((Op::Add, &[x, y])), _) if is_constant(y) => ([x, y], b),
            (Op::Add, _, Some((Op::Add, &[x, y]))) if is_constant(y) => ([x, y], a),
            _ => return None,
        };
        let variable = self.binary(Op::Add, sum[0], other);
        Some(self.binary(Op::Add, variable, sum[1]))
    }
}
