//! Booleans: in flags where they are tested, and as bit masks in scalar registers in between.

use super::Selector;
use super::arithmetic::logic_opcode;
use super::flags::{Meaning, Test};
use super::source::{HALF_LANES, Src};
use crate::binary::genx::isa::{Condition, Opcode, Ty, Vote};
use crate::compiler::lanes::{Compare, Op, Type, Value};

/// The hardware's condition, and the type to compare as.
fn condition(test: Compare, ty: Type) -> (Condition, Ty) {
    let natural = super::machine_type(ty);
    match test {
        Compare::Eq => (Condition::Eq, natural),
        Compare::Ne => (Condition::Ne, natural),
        Compare::Lt => (Condition::Lt, natural),
        Compare::Le => (Condition::Le, natural),
        Compare::Below => (Condition::Lt, Ty::Ud),
        Compare::BelowEq => (Condition::Le, Ty::Ud),
    }
}

impl Selector<'_> {
    /// Computes a condition where it is defined, for uses that come later.
    pub(super) fn define_condition(&mut self, value: Value) {
        if !self.analysis.is_deferred(value) && self.inverse(value).is_none() {
            let mask = self.compute_mask(value);
            self.set(value, mask);
        }
    }

    /// What a condition is the opposite of. Predicates and logic instructions invert for free.
    fn inverse(&self, value: Value) -> Option<Value> {
        match self.kernel.op(value)? {
            (Op::Not, &[inverse]) => Some(inverse),
            _ => None,
        }
    }

    fn without_modifier(&mut self, mask: Src) -> Src {
        let is_inverted = mask.first_reg().is_some_and(|reg| reg.negate);
        if is_inverted { self.out.alu(Opcode::Not, mask.ty(), &[mask.negated()]) } else { mask }
    }

    /// Defines `value` as the first mask where `condition` holds, and the second elsewhere.
    pub(super) fn define_choice(
        &mut self,
        value: Value,
        condition: Value,
        [then, otherwise]: [Src; 2],
    ) {
        let (taken, ty) = (self.mask(condition), self.out.mask_type());
        let mut logic = |opcode, a, b| self.out.alu(opcode, ty, &[a, b]);
        let mask = match (then.bits(), otherwise.bits()) {
            (_, Some(0)) => logic(Opcode::And, taken, then),
            (_, Some(_)) => logic(Opcode::Or, taken.negated(), then),
            (Some(0), _) => logic(Opcode::And, taken.negated(), otherwise),
            (Some(_), _) => logic(Opcode::Or, taken, otherwise),
            (None, None) => {
                let sides = [
                    logic(Opcode::And, taken, then),
                    logic(Opcode::And, taken.negated(), otherwise),
                ];
                logic(Opcode::Or, sides[0], sides[1])
            }
        };
        self.set(value, mask);
    }

    /// A condition as a variable holds it: as a mask in a scalar, and else as a dword per lane.
    pub(super) fn condition_for(&mut self, variable: Src, value: Value) -> Src {
        if variable.is_scalar() {
            let mask = self.mask(value);
            return self.without_modifier(mask);
        }
        if let Some(bits) = self.kernel.constant(value) {
            return Src::int(bits as i32);
        }
        let test = self.test(value, false);
        self.out.choose(test, [Src::int(1), Src::ZERO], false)
    }

    /// Defines a condition from its variable.
    pub(super) fn define_condition_from(&mut self, value: Value, variable: Src) {
        if variable.is_scalar() {
            return self.set(value, variable);
        }
        let test = self.out.test(Condition::Ne, [variable, Src::ZERO], false);
        let mask = self.keep(value, test);
        self.set(value, mask);
    }

    /// A condition in a flag: for a scalar instruction if `is_scalar`, and else for every lane.
    pub(super) fn test(&mut self, value: Value, is_scalar: bool) -> Test {
        if let Some(inverse) = self.inverse(value) {
            return !self.test(inverse, is_scalar);
        }
        if let Some(known) = self.out.flags.find(Meaning::Condition(value), is_scalar) {
            return known;
        }
        if self.analysis.is_deferred(value)
            && let Some((op, operands)) = self.kernel.op(value)
        {
            return self.compute_test(value, is_scalar).unwrap_or_else(|| {
                let masks = self.masks(operands);
                let flag = self.out.take_flag();
                self.out.write_flag(flag, logic_opcode(op), &masks);
                Test::new(flag, false)
            });
        }
        let mask = self.mask(value);
        let test = self.out.load_flag(mask);
        self.out.flags.remember(Meaning::Condition(value), test);
        test
    }

    /// What must guard an unmasked send, so that it runs only if `mask` holds in a lane that is on.
    pub(super) fn any_lane(&mut self, mask: Value) -> Option<Test> {
        let may_idle = self.control.may_idle && self.out.is_gen12();
        if !may_idle && self.analysis.is_scalar(mask) {
            return (mask != Value::TRUE).then(|| self.test(mask, true));
        }
        let mut test = if mask == Value::TRUE {
            let meaning = Meaning::LiveLanes(self.control.basic_block);
            let test = self.out.flags.find(meaning, false).unwrap_or_else(|| self.out.live_lanes());
            self.out.flags.remember(meaning, test);
            test
        } else {
            self.live_and(mask, may_idle)
        };
        // A message may have 16 lanes even at SIMD8, and each must see the vote.
        let voters =
            if mask == Value::TRUE { self.out.width().max(HALF_LANES) } else { self.out.width() };
        test.predicate.vote = Vote::Any(voters as u8);
        Some(test)
    }

    /// The lanes that are on and in which `mask` holds, with zeros for the rest.
    fn live_and(&mut self, mask: Value, may_idle: bool) -> Test {
        if self.control.has_all_lanes && !may_idle {
            let test = self.test(mask, false);
            if !test.predicate.invert {
                return test;
            }
        }
        let is_uniform = self.analysis.is_scalar(mask);
        let mask = self.mask(mask);
        if let (Src::Scalar(mask), true) = (mask, is_uniform) {
            return self.out.live_lanes_if(mask);
        }
        let test = self.out.live_lanes();
        let live = Src::Scalar(self.out.flag_reg(test.flag).lane(0));
        self.out.write_flag(test.flag, Opcode::And, &[live, mask]);
        test
    }

    fn masks(&mut self, operands: &[Value]) -> [Src; 2] {
        [operands[0], operands[1]].map(|operand| self.mask(operand))
    }

    /// A bit for each lane, as a source for a logic instruction.
    fn mask(&mut self, value: Value) -> Src {
        match self.kernel.constant(value) {
            Some(bits) => Src::int(-(bits as i32)).piece(self.out.mask_type(), 0),
            None if let Some(inverse) = self.inverse(value) => self.mask(inverse).negated(),
            None if self.analysis.is_deferred(value) => self.compute_mask(value),
            None => self.get(value),
        }
    }

    fn keep(&mut self, value: Value, test: Test) -> Src {
        self.out.flags.remember(Meaning::Condition(value), test);
        self.out.save_flag(test)
    }

    fn compute_mask(&mut self, value: Value) -> Src {
        let ty = self.out.mask_type();
        let Some((op, operands)) = self.kernel.op(value) else { return self.get(value) };
        let is_scalar = self.analysis.is_scalar(value);
        if let (Op::Cmp(test), &[a, b]) = (op, operands)
            && is_scalar
            && self.kernel.ty(a).bits() == 32
        {
            let (condition, sources) = self.comparison(test, a, b);
            let result = if sources[0].ty() == Ty::F { Ty::F } else { Ty::D };
            return self
                .out
                .conditional(Opcode::Cmp, Some(condition), result, &sources)
                .piece(ty, 0);
        }
        if (!is_scalar || matches!(op, Op::Cmp(_)))
            && let Some(test) = self.compute_test(value, false)
        {
            return self.keep(value, test);
        }
        let masks = self.masks(operands);
        self.out.alu(logic_opcode(op), ty, &masks)
    }

    /// Computes a condition straight into a flag, if comparisons alone can.
    fn compute_test(&mut self, value: Value, is_scalar: bool) -> Option<Test> {
        match self.kernel.op(value)? {
            (Op::Cmp(test), &[a, b]) if self.kernel.ty(a) == Type::I64 => {
                Some(self.compare_pairs(test, a, b, is_scalar))
            }
            (Op::Cmp(test), &[a, b]) => {
                let (condition, sources) = self.comparison(test, a, b);
                Some(self.out.test(condition, sources, is_scalar))
            }
            (op @ (Op::And | Op::Or), &[a, b]) => {
                // A uniform operand goes first, where it may be a single `mov`.
                let (first, last) = if self.analysis.is_scalar(b) { (b, a) } else { (a, b) };
                self.chain(op, first, last, is_scalar)
                    .or_else(|| self.chain(op, last, first, is_scalar))
            }
            _ => None,
        }
    }

    /// `first && last` or `first || last`, by comparing only in the lanes that `first` leaves open.
    fn chain(&mut self, op: Op, first: Value, last: Value, is_scalar: bool) -> Option<Test> {
        let Some((Op::Cmp(compare), &[a, b])) = self.kernel.op(last) else { return None };
        let ty = self.kernel.ty(a);
        if !self.analysis.is_deferred(last) || ty == Type::I64 {
            return None;
        }
        let mut test = self.test(first, is_scalar);
        if test.predicate.invert && ty.is_float() {
            let mask = self.out.save_flag(test);
            test = self.out.load_flag(mask);
        }
        let (compare, a, b) =
            if test.predicate.invert { compare.negated(a, b) } else { (compare, a, b) };
        let (condition, sources) = self.comparison(compare, a, b);
        let open = if op == Op::And { test.predicate } else { !test.predicate };
        let test = Test { is_scalar, ..test };
        self.out.flags.overwrite(test.flag);
        self.out.compare(test, Some(open), condition, sources);
        Some(test)
    }

    fn comparison(&mut self, test: Compare, a: Value, b: Value) -> (Condition, [Src; 2]) {
        let (condition, ty) = condition(test, self.kernel.ty(a));
        let by_first_lane = self.analysis.splits_between_threads(test, a, b);
        let source = |value| {
            let first =
                by_first_lane.then(|| self.linear(value)).flatten().map(|linear| linear.first);
            first.unwrap_or_else(|| self.folded(value)).typed(ty)
        };
        (condition, [a, b].map(source))
    }

    pub(super) fn compare_pairs(
        &mut self,
        test: Compare,
        a: Value,
        b: Value,
        is_scalar: bool,
    ) -> Test {
        let (condition, high_type) = condition(test, Type::I32);
        let (a, b) = (self.pair(a), self.pair(b));
        let low = [a[0], b[0]].map(|half| half.typed(Ty::Ud));
        let high = [a[1], b[1]].map(|half| half.typed(high_type));
        if condition == Condition::Lt && low[1].bits() == Some(0) {
            return self.out.test(condition, high, is_scalar);
        }
        let result = self.out.test(condition, low, is_scalar);
        let (set, clear) = (result.predicate, !result.predicate);
        match condition {
            Condition::Eq => self.out.compare(result, Some(set), condition, high),
            Condition::Ne => self.out.compare(result, Some(clear), condition, high),
            _ => {
                self.out.compare(result, Some(set), Condition::Le, high);
                self.out.compare(result, Some(clear), Condition::Lt, high);
            }
        }
        result
    }
}
