//! Pure operations on 32-bit values and doubles.

use super::Selector;
use super::emit::Emitter;
use super::inputs::Input;
use super::source::{Span, Src};
use crate::binary::genx::isa::*;
use crate::compiler::lanes::{Op, Type, Value};

/// The dwords of `r0` that hold the group's id along each axis.
const GROUP_ID_DWORDS: [u32; 3] = [1, 6, 7];

pub fn logic_opcode(op: Op) -> Opcode {
    match op {
        Op::And => Opcode::And,
        Op::Or => Opcode::Or,
        Op::Xor => Opcode::Xor,
        _ => Opcode::Not,
    }
}

/// The one instruction that does `op` on values of type `ty`, and the type that it works in.
pub fn single_instruction(op: Op, ty: Ty) -> Option<(Opcode, Option<Condition>, Ty)> {
    let plain = |opcode, ty| Some((opcode, None, ty));
    let math = |function| plain(Opcode::Math(function), ty);
    match op {
        Op::Add => plain(Opcode::Add, ty),
        Op::Mul => plain(Opcode::Mul, ty),
        Op::And | Op::Or | Op::Xor | Op::Not => plain(logic_opcode(op), ty),
        Op::Min => Some((Opcode::Sel, Some(Condition::Lt), ty)),
        Op::Max => Some((Opcode::Sel, Some(Condition::Ge), ty)),
        Op::MinUnsigned => Some((Opcode::Sel, Some(Condition::Lt), Ty::Ud)),
        Op::MaxUnsigned => Some((Opcode::Sel, Some(Condition::Ge), Ty::Ud)),
        Op::MulHigh => plain(Opcode::Pseudo(Pseudo::MulHigh), ty),
        Op::MulHighUnsigned => plain(Opcode::Pseudo(Pseudo::MulHigh), Ty::Ud),
        Op::Shl => plain(Opcode::Shl, ty),
        Op::Shr => plain(Opcode::Asr, ty),
        Op::ShrUnsigned => plain(Opcode::Shr, Ty::Ud),
        Op::RotateLeft => plain(Opcode::Rol, Ty::Ud),
        Op::LeadingZeros => plain(Opcode::Lzd, Ty::Ud),
        Op::PopCount => plain(Opcode::Cbit, Ty::Ud),
        Op::Floor => plain(Opcode::Rndd, ty),
        Op::Ceil => plain(Opcode::Rndu, ty),
        Op::Trunc => plain(Opcode::Rndz, ty),
        Op::Round => plain(Opcode::Rnde, ty),
        Op::Div if ty == Ty::F => math(Math::Divide),
        Op::Div => math(Math::Quotient),
        Op::Rem => math(Math::Remainder),
        Op::DivUnsigned => plain(Opcode::Math(Math::Quotient), Ty::Ud),
        Op::RemUnsigned => plain(Opcode::Math(Math::Remainder), Ty::Ud),
        Op::Sqrt => math(Math::Sqrt),
        Op::Rsqrt => math(Math::Rsqrt),
        Op::NativeExp2 => math(Math::Exp2),
        Op::NativeLog2 => math(Math::Log2),
        Op::NativeSin => math(Math::Sin),
        Op::NativeCos => math(Math::Cos),
        _ => None,
    }
}

/// A constant as a word, if it is one.
fn as_word(source: Src) -> Src {
    match source.bits() {
        Some(bits) if u16::try_from(bits).is_ok() => source.piece(Ty::Uw, 0),
        Some(bits) if i16::try_from(bits as i32).is_ok() => source.piece(Ty::W, 0),
        _ => source,
    }
}

/// Integer arithmetic that drops what constants make needless.
impl Emitter {
    pub fn add(&mut self, a: Src, b: Src) -> Src {
        match (a.bits(), b.bits()) {
            (Some(a), Some(b)) => Src::int(a.wrapping_add(b) as i32),
            (Some(0), _) => self.dword(b),
            (_, Some(0)) => self.dword(a),
            _ => self.alu(Opcode::Add, Ty::D, &[a.typed(Ty::D), b.typed(Ty::D)]),
        }
    }

    /// `source` as a plain dword.
    pub fn dword(&mut self, source: Src) -> Src {
        match source.ty().bytes() < 4 || source.first_reg().is_some_and(Reg::has_modifier) {
            true => self.alu(Opcode::Mov, Ty::D, &[source]),
            false => source.typed(Ty::D),
        }
    }

    pub fn logic(&mut self, opcode: Opcode, a: Src, b: Src) -> Src {
        let (a, b) = if a.bits().is_some() { (b, a) } else { (a, b) };
        match (opcode, b.bits()) {
            (Opcode::And, Some(0)) | (Opcode::Or, Some(u32::MAX)) => b,
            (Opcode::And, Some(u32::MAX)) | (_, Some(0)) => a,
            _ => self.alu(opcode, Ty::D, &[a.typed(Ty::D), b.typed(Ty::D)]),
        }
    }

    pub fn shift(&mut self, opcode: Opcode, source: Src, count: u32) -> Src {
        let ty = if opcode == Opcode::Shr { Ty::Ud } else { Ty::D };
        match (source.bits(), opcode) {
            _ if count == 0 => self.dword(source),
            (Some(bits), Opcode::Shl) => Src::int((bits << count) as i32),
            (Some(bits), Opcode::Shr) => Src::int((bits >> count) as i32),
            (Some(bits), _) => Src::int(bits as i32 >> count),
            (None, _) => {
                self.alu(opcode, ty, &[source.typed(ty), Src::Imm(ty, count)]).typed(Ty::D)
            }
        }
    }

    /// `a * b + addend`. Gen12 multiplies only by a word, so a factor that is one should say so.
    pub fn multiply_add(&mut self, a: Src, b: Src, addend: Src) -> Src {
        let is_word = |source: Src| as_word(source).ty().bytes() == 2;
        let swaps = if is_word(a) != is_word(b) { is_word(a) } else { a.bits().is_some() };
        let (a, b) = if swaps { (b, a) } else { (a, b) };
        let fuses = self.is_gen12() && addend.bits() != Some(0);
        let product = match (a.bits(), b.bits()) {
            (Some(a), Some(b)) => Src::int(a.wrapping_mul(b) as i32),
            (_, Some(0)) => Src::ZERO,
            (_, Some(1)) => return self.add(a, addend),
            _ if fuses && is_word(b) && a.ty().bytes() == 4 && addend.ty().bytes() == 4 => {
                let factor = self.third_source(as_word(b));
                return self.alu(
                    Opcode::Mad,
                    Ty::D,
                    &[addend.typed(Ty::D), a.typed(Ty::D), factor],
                );
            }
            (_, Some(factor)) if factor.is_power_of_two() => {
                self.shift(Opcode::Shl, a, factor.ilog2())
            }
            _ if self.is_gen12() && !is_word(b) => return self.multiply_add_dwords(a, b, addend),
            _ => self.alu(Opcode::Mul, Ty::D, &[a.typed(Ty::D), as_word(b.typed(Ty::D))]),
        };
        self.add(product, addend)
    }

    /// Splits one factor into its halves, a scalar if possible. The high half stays in place, where
    /// only the other factor's low word matters, so `mad` never has to read a high word.
    fn multiply_add_dwords(&mut self, a: Src, b: Src, addend: Src) -> Src {
        const HIGH_WORD: u32 = 0xFFFF_0000;
        let (a, b) = if a.is_scalar() && !b.is_scalar() { (b, a) } else { (a, b) };
        let high = match b.bits() {
            Some(bits) => Src::Imm(Ty::D, bits & HIGH_WORD),
            None => self.logic(Opcode::And, b, Src::Imm(Ty::D, HIGH_WORD)),
        };
        let sum = self.multiply_add(high, a.piece(Ty::Uw, 0), addend);
        self.multiply_add(a, b.piece(Ty::Uw, 0), sum)
    }

    /// A word where `mad` can read it. Packed words, such as local ids, are spread out first.
    fn third_source(&mut self, word: Src) -> Src {
        match word.first_reg().is_none_or(Reg::suits_third_source) {
            true => word,
            false => self.dword(word).piece(word.ty(), 0),
        }
    }

    pub fn multiply(&mut self, a: Src, b: Src) -> Src {
        self.multiply_add(a, b, Src::ZERO)
    }
}

impl Selector<'_> {
    /// The result of an operation on anything but conditions and 64-bit integers.
    pub(super) fn operation(&mut self, value: Value, op: Op, operands: &[Value]) -> Option<Src> {
        let ty = super::machine_type(self.kernel.ty(value));
        Some(match (op, operands) {
            (Op::Launch(offset), _) if ty == Ty::Df => {
                let halves = self.launch_pair(offset);
                self.out.interleave(halves)
            }
            (Op::Launch(offset), _) => self.out.scalar_input(Input::Launch(offset)),
            (Op::GroupId(axis), _) => {
                Src::Scalar(Reg::HEADER.lane(GROUP_ID_DWORDS[usize::from(axis)]))
            }
            (Op::LocalId(axis), _) => {
                let words = self.local_id(axis);
                self.out.dword(words)
            }
            (Op::Select, &[condition, a, b]) => {
                let is_scalar = self.analysis.is_scalar(value);
                let sides = [a, b]
                    .map(|side| if ty.is_float() { self.folded(side) } else { self.get(side) });
                let test = self.test(condition, is_scalar);
                self.out.choose(test, sides, is_scalar)
            }
            (Op::Bitcast | Op::Convert | Op::ConvertUnsigned, &[a]) => self.conversion(op, ty, a),
            (Op::Neg | Op::Abs, &[a]) => {
                let source = self.folded(a);
                self.out.alu(
                    Opcode::Mov,
                    ty,
                    &[if op == Op::Neg { source.negated() } else { source.absolute() }],
                )
            }
            (Op::Fma, &[a, b, c]) => {
                let sources = [c, a, b].map(|operand| match ty {
                    Ty::Df => self.folded_with(operand, Emitter::broadcast),
                    _ => self.folded(operand),
                });
                self.out.alu(Opcode::Mad, ty, &sources)
            }
            (_, &[a, b]) if let Some(signs) = op.dot_signs() => {
                let [a, b] = [(a, signs[0]), (b, signs[1])].map(|(operand, is_signed)| {
                    let source = self.get(operand);
                    let plain = self.out.dword(source);
                    self.out.compact(plain).typed(if is_signed { Ty::D } else { Ty::Ud })
                });
                self.out.alu(Opcode::Dp4a, ty, &[Src::ZERO, a, b])
            }
            (Op::Sub, &[a, b]) => {
                let sources = [
                    self.folded(a),
                    if ty.is_float() { self.folded(b) } else { self.get(b) }.negated(),
                ];
                self.out.alu(Opcode::Add, ty, &sources)
            }
            (Op::Add, &[a, b]) if ty == Ty::D => self.integer_sum(a, b),
            (Op::Mul | Op::Shl, _)
                if ty == Ty::D
                    && let Some([a, b]) = self.factors(value) =>
            {
                self.out.multiply(a, b)
            }
            (Op::Div, &[a, b])
                if ty == Ty::F && self.kernel.constant(a) == Some(1f32.to_bits().into()) =>
            {
                let divisor = self.folded(b);
                self.out.alu(Opcode::Math(Math::Inverse), ty, &[divisor])
            }
            (Op::And, &[a, mask]) if let Some(field) = self.field(a, mask) => self.out.dword(field),
            (Op::RotateLeft, &[a, count]) if !self.out.is_gen12() => {
                self.rotate_by_shifts(a, count)
            }
            _ => {
                let (opcode, condition, working) = single_instruction(op, ty)?;
                let sources: smallvec::SmallVec<[Src; 2]> = operands
                    .iter()
                    .map(|&operand| self.source_for(op, operand).typed(working))
                    .collect();
                self.out.conditional(opcode, condition, working, &sources)
            }
        })
    }

    /// A local id, as words.
    pub(super) fn local_id(&mut self, axis: u8) -> Src {
        let reg = self.out.input(Input::LocalId(axis));
        let words = self.out.lane_words(reg);
        if self.geometry.shares(axis) {
            Src::Scalar(words.dst_at(Span::SCALAR).lane(0))
        } else {
            words
        }
    }

    fn source_for(&mut self, op: Op, value: Value) -> Src {
        match (op, self.kernel.op(value)) {
            _ if self.kernel.ty(value).is_float() => self.folded(value),
            (Op::And | Op::Or | Op::Xor, Some((Op::Not, &[inverse]))) => {
                self.get(inverse).negated()
            }
            _ => self.get(value),
        }
    }

    /// A value for an arithmetic instruction, which can negate a float or widen a word on the way.
    pub(super) fn folded(&mut self, value: Value) -> Src {
        self.folded_with(value, |_, source| source)
    }

    fn folded_with(&mut self, value: Value, prepare: fn(&mut Emitter, Src) -> Src) -> Src {
        match self.kernel.op(value) {
            Some((Op::Neg, &[inner])) => self.folded_with(inner, prepare).negated(),
            Some((Op::Abs, &[inner])) if self.kernel.ty(value).is_float() => {
                let source = self.get(inner);
                prepare(&mut self.out, source).absolute()
            }
            Some((Op::LocalId(axis), _)) => self.local_id(axis),
            _ => {
                let source = self.get(value);
                prepare(&mut self.out, source)
            }
        }
    }

    /// An integer as a factor: a word, on Gen12, if its range allows.
    fn factor(&mut self, value: Value) -> Src {
        let (source, range) = (self.folded(value), self.ranges[value.index()]);
        let fits = |lo: i64, hi: i64| lo <= range.lo && range.hi <= hi;
        match source.ty() {
            Ty::D if !self.out.is_gen12() || source.bits().is_some() => source,
            Ty::D if fits(0, u16::MAX.into()) => source.piece(Ty::Uw, 0),
            Ty::D if fits(i16::MIN.into(), i16::MAX.into()) => source.piece(Ty::W, 0),
            _ => source,
        }
    }

    /// The other factor of an integer that is a product with a constant, and that constant.
    pub(super) fn constant_product(&self, value: Value) -> Option<(Value, i32)> {
        self.kernel.linear(value)?.as_multiple().map(|(a, factor)| (a, factor as i32))
    }

    /// The factors of an integer that is a product.
    fn factors(&mut self, value: Value) -> Option<[Src; 2]> {
        match self.kernel.op(value)? {
            (Op::Shl, _) => {
                self.constant_product(value).map(|(a, factor)| [self.folded(a), Src::int(factor)])
            }
            (Op::Mul, &[a, b]) => {
                let second = self.factor(b);
                let has_word = as_word(second).ty().bytes() == 2;
                Some([if has_word { self.folded(a) } else { self.factor(a) }, second])
            }
            _ => None,
        }
    }

    fn integer_sum(&mut self, a: Value, b: Value) -> Src {
        for (product, addend) in [(a, b), (b, a)] {
            if self.out.is_gen12()
                && self.analysis.has_one_use(product)
                && let Some([x, y]) = self.factors(product)
                && (!self.analysis.is_scalar(product) || self.analysis.is_scalar(addend))
            {
                let addend = self.get(addend);
                return self.out.multiply_add(x, y, addend);
            }
        }
        let (a, b) = (self.folded(a), self.folded(b));
        self.out.add(a, b)
    }

    /// `shifted & mask` as a region, if that is a whole byte or word of some value.
    fn field(&mut self, shifted: Value, mask: Value) -> Option<Src> {
        let (Op::Shr | Op::ShrUnsigned, &[whole, count]) = self.kernel.op(shifted)? else {
            return None;
        };
        let ty = match self.kernel.constant(mask)? {
            0xFF => Ty::Ub,
            0xFFFF => Ty::Uw,
            _ => return None,
        };
        let (count, bits) = (self.kernel.constant(count)? as u32 % 32, 8 * ty.bytes());
        count.is_multiple_of(bits).then(|| self.get(whole).piece(ty, count / bits))
    }

    fn rotate_by_shifts(&mut self, value: Value, count: Value) -> Src {
        let (source, count) = (self.get(value).typed(Ty::Ud), self.get(count));
        let back = match count.bits() {
            Some(count) => Src::int(32 - count as i32),
            None => self.out.dword(count.negated()),
        };
        let left = self.out.alu(Opcode::Shl, Ty::Ud, &[source, count.typed(Ty::Ud)]);
        let right = self.out.alu(Opcode::Shr, Ty::Ud, &[source, back.typed(Ty::Ud)]);
        self.out.logic(Opcode::Or, left, right)
    }

    fn conversion(&mut self, op: Op, ty: Ty, operand: Value) -> Src {
        match (op, self.kernel.ty(operand)) {
            (Op::Bitcast, Type::I64) => {
                let halves = self.pair(operand);
                self.out.interleave(halves)
            }
            (Op::Bitcast, _) | (_, Type::I64) => self.get(operand),
            _ => {
                let unsigned =
                    |ty| if op == Op::ConvertUnsigned && ty == Ty::D { Ty::Ud } else { ty };
                let source = self.folded(operand);
                let result =
                    self.out.alu(Opcode::Mov, unsigned(ty), &[source.typed(unsigned(source.ty()))]);
                self.out.compact(result)
            }
        }
    }
}
