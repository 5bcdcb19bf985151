//! Which surface an access goes through, and its offset or address there.

use super::Selector;
use super::inputs::Input;
use super::source::Src;
use super::wide::constant_pair;
use crate::compiler::backend::genx::isa::{Opcode, Reg, Surface, Ty};
use crate::compiler::lanes::{Access, Op, Space, Type, Value};

/// The dword of `r0`, and its bits, that say where the thread's scratch space is.
const SCRATCH_DWORD: u32 = 5;
const SCRATCH_BITS: u32 = !0x3FF;

impl Selector<'_> {
    pub(super) fn surface(&mut self, access: &Access) -> Surface {
        let (region, facts) = (self.kernel.region(access.region), &self.kernel.facts);
        match (region.space, region.slot) {
            (Space::Local, _) => Surface::Local,
            (Space::Private, _) => Surface::Scratch,
            // Only flat messages have 64-bit atomics.
            (_, Some(slot)) if facts.small && facts.aligned && access.width < 8 => {
                let known = self.surfaces.iter().position(|&other| other == slot);
                let index = known.unwrap_or(self.surfaces.len());
                if index >= Surface::MAX_BOUND {
                    return Surface::Flat;
                }
                self.surfaces.extend(known.is_none().then_some(slot));
                Surface::Bound(index as u8)
            }
            _ => Surface::Flat,
        }
    }

    /// What the surface's offset adds to `index * scale`, `extra` included: a constant, and a
    /// value that is known only at run time.
    pub(super) fn base(&mut self, access: &Access, extra: i32) -> (Src, Src) {
        let region = self.kernel.region(access.region);
        let constant =
            Src::int((region.offset as i32).wrapping_add(access.displacement).wrapping_add(extra));
        let start = match (region.space, region.slot) {
            (Space::Local, Some(slot)) => self.out.scalar_input(Input::Launch(slot)),
            (Space::Private, _) => self.private_start(),
            _ => Src::ZERO,
        };
        (constant, start)
    }

    /// Each lane's private memory lies in one piece, after the thread's spills.
    fn private_start(&mut self) -> Src {
        let scratch = Src::Scalar(Reg::HEADER.lane(SCRATCH_DWORD));
        let scratch = self.out.logic(Opcode::And, scratch, Src::Imm(Ty::D, SCRATCH_BITS));
        let spills = self.out.scalar_input(Input::PrivateStart);
        let thread = self.out.add(scratch, spills);
        let numbers = self.out.lane_numbers();
        let numbers = self.out.lane_words(numbers);
        self.out.multiply_add(numbers, Src::int(self.private_bytes as i32), thread)
    }

    /// The offset in its surface of each lane's access, or the address if that is flat.
    pub(super) fn address(&mut self, access: &Access, surface: Surface) -> Src {
        if surface == Surface::Flat {
            return self.flat_address(access);
        }
        let (constant, start) = self.base(access, 0);
        if self.analysis.is_scalar(access.index) {
            let index = self.folded(access.index);
            let offset = self.out.multiply_add(index, Src::int(access.scale as i32), constant);
            return self.out.add(start, offset);
        }
        if start.is_scalar() {
            let base = self.out.add(start, constant);
            return self.scaled_sum(access.index, access.scale as i32, base);
        }
        let offset = self.scaled_sum(access.index, access.scale as i32, start);
        self.out.add(offset, constant)
    }

    /// `value * scale + addend`. What serves only this address is taken apart, so that its uniform
    /// terms are added as scalars and its constant factors merge.
    fn scaled_sum(&mut self, mut value: Value, mut scale: i32, mut addend: Src) -> Src {
        while self.analysis.has_one_use(value)
            && addend.is_scalar()
            && self.kernel.ty(value) == Type::I32
        {
            match self.kernel.op(value) {
                Some((Op::Add, &[a, b]))
                    if self.analysis.is_scalar(a) != self.analysis.is_scalar(b) =>
                {
                    let (scalar, rest) = if self.analysis.is_scalar(a) { (a, b) } else { (b, a) };
                    let scalar = self.folded(scalar);
                    (value, addend) =
                        (rest, self.out.multiply_add(scalar, Src::int(scale), addend));
                }
                Some((Op::Shl | Op::Mul, &[a, _]))
                    if let Some([_, Src::Imm(_, factor)]) = self.factors(value) =>
                {
                    (value, scale) = (a, scale.wrapping_mul(factor as i32));
                }
                // A sum of a row and a column that other addresses use: scale each once.
                Some((Op::Add, &[a, b]))
                    if !self.analysis.has_one_use(a) && !self.analysis.has_one_use(b) =>
                {
                    let other = self.folded(b);
                    let row = self.out.multiply_add(other, Src::int(scale), addend);
                    let column = self.folded(a);
                    let column = self.out.multiply(column, Src::int(scale));
                    return self.out.add(row, column);
                }
                _ => break,
            }
        }
        let value = self.folded(value);
        self.out.multiply_add(value, Src::int(scale), addend)
    }

    fn flat_address(&mut self, access: &Access) -> Src {
        let region = self.kernel.region(access.region);
        let displacement = region.offset as i64 + i64::from(access.displacement);
        let start = region.slot.map_or(constant_pair(0), |slot| self.launch_pair(slot));
        let base = self.out.add_pairs(start, constant_pair(displacement));
        let (index, scale) = (self.pair(access.index), access.scale);
        let offset = match self.kernel.ty(access.index) {
            Type::I64 => self.out.multiply_pairs(index, constant_pair(scale.into())),
            _ if let Some(index) = index[0].bits() => {
                constant_pair(i64::from(index as i32) * i64::from(scale))
            }
            _ if !self.out.is_gen12() => {
                let sources = [
                    self.out.alu(Opcode::Mul, Ty::Q, &[index[0], Src::int(scale as i32)]),
                    self.out.interleave(base),
                ];
                return self.out.alu(Opcode::Add, Ty::Q, &sources);
            }
            _ if scale.is_power_of_two() => {
                let up = scale.ilog2();
                [
                    self.out.shift(Opcode::Shl, index[0], up),
                    self.out.shift(Opcode::Asr, index[0], (32 - up).min(31)),
                ]
            }
            _ => {
                let index = self.out.sign_extend(index[0]);
                self.out.multiply_pairs(index, constant_pair(scale.into()))
            }
        };
        let address = self.out.add_pairs(offset, base);
        self.out.interleave(address)
    }
}
