//! Which surface an access goes through, and its offset or address there.

use super::Selector;
use super::inputs::Input;
use super::int64::constant_pair;
use super::source::Src;
use crate::binary::genx::isa::{Opcode, Reg, Surface, Ty};
use crate::compiler::lanes::{Access, RegionId, Space, Type, Value};

/// The dword of `r0`, and its bits, that say where the thread's scratch space is.
const SCRATCH_DWORD: u32 = 5;
const SCRATCH_BITS: u32 = !0x3FF;

/// How many operations deep an index is taken apart.
const MAX_EXPANSION: u32 = 4;

impl Selector<'_> {
    pub(super) fn surface(&mut self, access: &Access) -> Surface {
        let (region, facts) = (self.kernel.region(access.region), &self.kernel.facts);
        // The status record needs a surface of its own, so that L3 cannot hide the host's stop.
        let can_bind = access.region == RegionId::STATUS || facts.small && facts.aligned;
        match (region.space, region.slot) {
            (Space::Local, _) => Surface::Local,
            (Space::Private, _) => Surface::Scratch,
            // Only flat messages have 64-bit atomics.
            (_, Some(slot)) if can_bind && access.width < 8 => {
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

    /// `value * scale + addend`. Uniform terms are added as scalars.
    fn scaled_sum(&mut self, value: Value, scale: i32, addend: Src) -> Src {
        let mut sum = self.kernel.affine_sum(&[(value, scale.into())], |part, depth| {
            depth < MAX_EXPANSION && self.is_worth_expanding(part)
        });
        sum.terms.sort_by_key(|&(term, _)| !self.analysis.is_scalar(term));
        let addend = self.out.add(addend, Src::int(sum.constant as i32));
        sum.terms.into_iter().fold(addend, |sum, (term, factor)| {
            let source = self.folded(term);
            self.out.multiply_add(source, Src::int(factor as i32), sum)
        })
    }

    /// Whether a value serves only one address, and scaling its terms costs no more than scaling it.
    fn is_worth_expanding(&self, value: Value) -> bool {
        let is_own = |it: Value| self.analysis.has_one_use(it) && !self.analysis.is_scalar(it);
        let is_free = |term: Value| !is_own(term) || self.constant_product(term).is_some();
        self.kernel.ty(value) == Type::I32
            && is_own(value)
            && self.kernel.linear(value).is_some_and(|sum| match sum.terms[..] {
                [(a, 1), (b, factor)] => factor == 1 && (is_free(a) || is_free(b)),
                _ => true,
            })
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
