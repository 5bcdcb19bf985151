//! Instructions that compute, convert or rearrange values.

use super::halves::is_half;
use super::{Importer, Result, is_pointer};
use crate::binary::Target;
use crate::compiler::frontend::llvm::{FloatTest, IntTest, Item, Opcode, Ty};
use crate::compiler::lanes::{Compare, Op, Type, Value, Values};

impl<'a> Importer<'a, '_> {
    /// The low `bits` of an integer, in the form that integers of that width are kept in.
    pub(super) fn fit(&mut self, value: Value, bits: u32) -> Value {
        let resized =
            self.new.convert_unsigned(value, if bits > 32 { Type::I64 } else { Type::I32 });
        let masked = self.new.binary_int(Op::And, resized, (u64::MAX >> (64 - bits)) as i64);
        if bits == 1 { self.new.cmp_int(Compare::Ne, masked, 0) } else { masked }
    }

    /// An integer of `bits` bits as a whole lane value, extended with its sign or with zeros.
    pub(super) fn widen(&mut self, value: Value, bits: u32, signed: bool) -> Value {
        let ty = self.new.ty(value);
        if ty == Type::Bool {
            let (set, clear) =
                (self.new.int(Type::I32, if signed { -1 } else { 1 }), self.new.word(0));
            return self.new.select(value, set, clear);
        }
        let spare = if signed { i64::from(ty.bits() - bits) } else { 0 };
        let raised = self.new.binary_int(Op::Shl, value, spare);
        self.new.binary_int(Op::Shr, raised, spare)
    }

    /// An operation on integers of `bits` bits.
    pub(super) fn integer(&mut self, op: Op, operands: &[Value], bits: u32) -> Value {
        if matches!(op, Op::And | Op::Or | Op::Xor) {
            return self.new.binary(op, operands[0], operands[1]);
        }
        let signed = matches!(op, Op::Div | Op::Rem | Op::Shr | Op::Min | Op::Max | Op::Abs);
        let widened: Values =
            operands.iter().map(|&operand| self.widen(operand, bits, signed)).collect();
        let result = self.new.op(op, self.new.ty(widened[0]), &widened);
        self.fit(result, bits)
    }

    /// An operation on floats. A GPU divides and takes roots exactly only in `double`.
    pub(super) fn float(&mut self, op: Op, operands: &[Value]) -> Value {
        let ty = self.new.ty(operands[0]);
        let op = match op {
            Op::Min if self.target.is_cpu() => Op::MinOrSecond,
            Op::Max if self.target.is_cpu() => Op::MaxOrSecond,
            other => other,
        };
        let is_promoted = self.rounds_exactly && !self.target.is_cpu() && op.is_approximate(ty);
        let working = if is_promoted { Type::F64 } else { ty };
        let operands: Values = operands.iter().map(|&it| self.new.convert(it, working)).collect();
        let result = self.product_for_division(op, &operands);
        let result = result.unwrap_or_else(|| self.new.op(op, working, &operands));
        self.new.convert(result, ty)
    }

    /// NVIDIA divides a `float` by multiplying it by a reciprocal. That of a literal can be found
    /// now, as every variant then has the same.
    fn product_for_division(&mut self, op: Op, operands: &[Value]) -> Option<Value> {
        let (Target::Nvidia, Op::Div, &[a, b]) = (self.target, op, operands) else { return None };
        let kernel = &self.new.kernel;
        let applies = kernel.ty(a) == Type::F32 && kernel.constant(a).is_none();
        let inverse = f32::from_bits(kernel.constant(b).filter(|_| applies)? as u32).recip();
        inverse.is_normal().then(|| {
            let inverse = self.new.float(Type::F32, inverse.into());
            self.new.binary(Op::Mul, a, inverse)
        })
    }

    /// The operands of an instruction, element by element; a pointer is its address, and a `half`
    /// a `float`.
    fn elements(&mut self, operands: &[Item<'a>]) -> Result<Vec<Values>> {
        let mut lists = Vec::new();
        for &operand in operands {
            let parts = self.get_widened(operand)?;
            lists.push(if is_pointer(operand.ty().element()) {
                parts.chunks(2).map(|pointer| self.address(pointer)).collect()
            } else {
                parts
            });
        }
        Ok((0..lists.first().map_or(0, Values::len))
            .map(|place| lists.iter().map(|list| list[place]).collect())
            .collect())
    }

    /// Arithmetic, comparisons and conversions.
    pub(super) fn elementwise(
        &mut self,
        item: Item<'a>,
        opcode: Opcode,
        operands: &[Item<'a>],
    ) -> Result<Values> {
        use Opcode::*;
        let Some(first) = operands.first() else {
            return self.refuse(format_args!("{opcode:?} is not supported"));
        };
        let ((ty, bits), (_, from_bits)) =
            (self.number_type(item.ty().element())?, self.number_type(first.ty().element())?);
        let ty = if is_half(item) { Type::F32 } else { ty };
        let mut results = Values::new();
        for values in self.elements(operands)? {
            let a = values[0];
            let result = match opcode {
                LLVMICmp => self.compare_integers(item.int_test(), a, values[1], from_bits),
                LLVMFCmp => self.compare_floats(item.float_test(), a, values[1]),
                LLVMTrunc | LLVMZExt | LLVMSExt | LLVMPtrToInt | LLVMIntToPtr | LLVMSIToFP
                | LLVMUIToFP => {
                    let signed = matches!(opcode, LLVMSExt | LLVMSIToFP);
                    let whole = self.widen(a, from_bits, signed);
                    let op = if signed { Op::Convert } else { Op::ConvertUnsigned };
                    let converted =
                        self.new.op(op, if ty == Type::Bool { Type::I32 } else { ty }, &[whole]);
                    if ty.is_float() { converted } else { self.fit(converted, bits) }
                }
                LLVMFPToSI | LLVMFPToUI => {
                    let op = if opcode == LLVMFPToSI { Op::Convert } else { Op::ConvertUnsigned };
                    let converted =
                        self.new.op(op, if bits > 32 { Type::I64 } else { Type::I32 }, &[a]);
                    self.fit(converted, bits)
                }
                LLVMFPTrunc if is_half(item) => a,
                LLVMFPExt | LLVMFPTrunc => self.new.convert(a, ty),
                _ => match operation(opcode) {
                    Some(op) if ty.is_float() => self.float(op, &values),
                    Some(op) => self.integer(op, &values, bits),
                    None => {
                        return self
                            .refuse(format_args!("the operation {opcode:?} is not supported"));
                    }
                },
            };
            let result = if is_half(item) { self.round_to_half(result)? } else { result };
            results.extend(if opcode == LLVMIntToPtr {
                self.pointer(result)
            } else {
                Values::from_elem(result, 1)
            });
        }
        Ok(results)
    }

    fn compare_integers(&mut self, test: IntTest, a: Value, b: Value, bits: u32) -> Value {
        use IntTest::*;
        let (test, a, b) = match test {
            LLVMIntEQ => (Compare::Eq, a, b),
            LLVMIntNE => (Compare::Ne, a, b),
            LLVMIntULT => (Compare::Below, a, b),
            LLVMIntULE => (Compare::BelowEq, a, b),
            LLVMIntUGT => (Compare::Below, b, a),
            LLVMIntUGE => (Compare::BelowEq, b, a),
            LLVMIntSLT => (Compare::Lt, a, b),
            LLVMIntSLE => (Compare::Le, a, b),
            LLVMIntSGT => (Compare::Lt, b, a),
            LLVMIntSGE => (Compare::Le, b, a),
        };
        let [a, b] =
            [a, b].map(|value| self.widen(value, bits, matches!(test, Compare::Lt | Compare::Le)));
        self.new.cmp(test, a, b)
    }

    fn compare_floats(&mut self, test: FloatTest, a: Value, b: Value) -> Value {
        use FloatTest::*;
        let new = &mut self.new;
        let ordered = match test {
            LLVMRealUNE => return new.cmp(Compare::Ne, a, b),
            LLVMRealPredicateFalse | LLVMRealPredicateTrue => Value::FALSE,
            LLVMRealOEQ => new.cmp(Compare::Eq, a, b),
            LLVMRealOLT | LLVMRealUGE => new.cmp(Compare::Lt, a, b),
            LLVMRealOLE | LLVMRealUGT => new.cmp(Compare::Le, a, b),
            LLVMRealOGT | LLVMRealULE => new.cmp(Compare::Lt, b, a),
            LLVMRealOGE | LLVMRealULT => new.cmp(Compare::Le, b, a),
            LLVMRealONE | LLVMRealUEQ => {
                let (less, greater) = (new.cmp(Compare::Lt, a, b), new.cmp(Compare::Lt, b, a));
                new.or(less, greater)
            }
            LLVMRealORD | LLVMRealUNO => {
                let (first, second) = (new.cmp(Compare::Eq, a, a), new.cmp(Compare::Eq, b, b));
                new.and(first, second)
            }
        };
        // LLVM gives this bit to the tests that are true of a NaN. Each negates an ordered one.
        let is_negated = test as u32 & LLVMRealUNO as u32 != 0;
        if is_negated { new.not(ordered) } else { ordered }
    }

    pub(super) fn choose(&mut self, operands: &[Item<'a>]) -> Result<Values> {
        let (conditions, a, b) =
            (self.get(operands[0])?, self.get(operands[1])?, self.get(operands[2])?);
        let condition = |part: usize| conditions[part * conditions.len() / a.len()];
        Ok((0..a.len()).map(|part| self.new.select(condition(part), a[part], b[part])).collect())
    }

    /// Picks or replaces elements of vectors. A run-time index past the end picks zero.
    pub(super) fn rearrange(
        &mut self,
        item: Item<'a>,
        opcode: Opcode,
        operands: &[Item<'a>],
    ) -> Result<Values> {
        let (mut vector, second) = (self.get(operands[0])?, self.get(operands[1])?);
        let element_type = self.scalar_type(operands[0].ty().element())?.0;
        let mut picked = self.new.constant(element_type, 0);
        if let Some(mask) = item.shuffle_mask() {
            vector.extend(second);
            return Ok(mask
                .into_iter()
                .map(|place| place.map_or(picked, |place| vector[place]))
                .collect());
        }
        let index = self.get(operands[operands.len() - 1])?[0];
        let index = self.widen(index, 1, false);
        for (place, element) in vector.iter_mut().enumerate() {
            let is_here = self.new.cmp_int(Compare::Eq, index, place as i64);
            if opcode == Opcode::LLVMExtractElement {
                picked = self.new.select(is_here, *element, picked);
            } else {
                *element = self.new.select(is_here, second[0], *element);
            }
        }
        Ok(if opcode == Opcode::LLVMExtractElement { Values::from_elem(picked, 1) } else { vector })
    }

    /// Picks or replaces a member of a struct or array.
    pub(super) fn member(&mut self, item: Item<'a>, operands: &[Item<'a>]) -> Result<Values> {
        let (mut whole, mut ty, mut start) = (self.get(operands[0])?, operands[0].ty(), 0);
        for index in item.path().into_iter().map(u64::from) {
            for earlier in (0..index).filter_map(|earlier| ty.member(earlier)) {
                start += self.lane_types(earlier)?.len();
            }
            ty = ty.member(index).unwrap_or(ty);
        }
        let parts = start..start + self.lane_types(ty)?.len();
        let Some(&replacement) = operands.get(1) else { return Ok(whole[parts].into()) };
        whole[parts].copy_from_slice(&self.get(replacement)?);
        Ok(whole)
    }

    /// The same bits as another type.
    pub(super) fn reinterpret(&mut self, operand: Item<'a>, ty: Ty<'a>) -> Result<Values> {
        let ((_, from_bits), (to_type, to_bits)) =
            (self.scalar_type(operand.ty().element())?, self.scalar_type(ty.element())?);
        let pieces = self.get(operand)?;
        Ok(self.regroup(&pieces, from_bits, to_type, to_bits))
    }

    /// Cuts the bits of `pieces`, lowest first, into values of another width.
    pub(super) fn regroup(
        &mut self,
        pieces: &[Value],
        from_bits: u32,
        ty: Type,
        bits: u32,
    ) -> Values {
        let working = if bits.max(from_bits) > 32 { Type::I64 } else { Type::I32 };
        let mut results = Values::new();
        for start in (0..pieces.len() as u32 * from_bits).step_by(bits as usize) {
            let mut joined = self.new.int(working, 0);
            for place in start / from_bits..=(start + bits - 1) / from_bits {
                let piece = pieces[place as usize];
                let piece = self.new.bitcast(piece, self.new.ty(piece).integer());
                let piece = self.widen(piece, from_bits, false);
                let piece = self.new.convert_unsigned(piece, working);
                let shift = i64::from(place * from_bits) - i64::from(start);
                let placed = self.new.binary_int(
                    if shift < 0 { Op::ShrUnsigned } else { Op::Shl },
                    piece,
                    shift.abs(),
                );
                joined = self.new.or(joined, placed);
            }
            let fitted = self.fit(joined, bits);
            results.push(self.new.bitcast(fitted, ty));
        }
        results
    }
}

fn operation(opcode: Opcode) -> Option<Op> {
    use Opcode::*;
    Some(match opcode {
        LLVMAdd | LLVMFAdd => Op::Add,
        LLVMSub | LLVMFSub => Op::Sub,
        LLVMMul | LLVMFMul => Op::Mul,
        LLVMSDiv | LLVMFDiv => Op::Div,
        LLVMUDiv => Op::DivUnsigned,
        LLVMSRem => Op::Rem,
        LLVMURem => Op::RemUnsigned,
        LLVMShl => Op::Shl,
        LLVMAShr => Op::Shr,
        LLVMLShr => Op::ShrUnsigned,
        LLVMAnd => Op::And,
        LLVMOr => Op::Or,
        LLVMXor => Op::Xor,
        LLVMFNeg => Op::Neg,
        _ => return None,
    })
}
