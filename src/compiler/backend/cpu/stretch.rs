//! Accesses whose lanes lie in no fixed order, but near one another: a clamped row, a resampled one,
//! or the bytes of neighbouring pixels.
//!
//! The *stretch* is the two vectors' worth of memory from the lowest lane's address on. If it holds
//! every lane and lies within the region, two wide accesses and a permutation do the work of a gather
//! or a scatter, several times faster. Otherwise the lanes go one by one.

use rustc_hash::FxHashSet;

use super::Cpu;
use crate::binary::{Target, block};
use crate::compiler::backend::llvm::{Lowering, Reg, Ty};
use crate::compiler::lanes::{Access, Combine, Delta, Kernel, Op, Space, Type, Value};

const WORD_BYTES: u32 = 4;
/// How much of an index's making is looked at to guess whether its lanes are near.
const GUESS_VALUES: usize = 64;
/// How many earlier stretches are searched for one to share.
const RECENT: usize = 64;
/// A larger factor spreads lanes too far.
const NEAR_FACTOR: u64 = 8;

/// What the accesses with one `varying` part of their index, and one mask, have in common.
#[derive(Clone)]
pub(super) struct Stretch {
    varying: Value,
    mask: Value,
    /// The least that part is in any active lane.
    least: Reg,
    /// How much more it is in each lane; zero in those that are masked off.
    distances: Reg,
    /// The scale of a store that has used it, and what that worked out.
    slots: Option<(u32, Slots)>,
}

/// The results of accesses, but for those that fetch what was kept across a barrier.
pub(super) fn loaded_values(kernel: &Kernel) -> FxHashSet<Value> {
    let mut accesses = kernel.body.accesses();
    accesses.retain(|access| kernel.region(access.region).space != Space::Workspace);
    accesses.into_iter().flat_map(|access| access.results.clone()).collect()
}

impl Cpu<'_> {
    /// Emits an access through its stretch and returns its results, if that seems the best way.
    pub(super) fn by_stretch(&mut self, access: &Access, mask: Option<&Reg>) -> Option<Vec<Reg>> {
        let (varying, uniform) = self.split_index(access.index);
        self.suits_stretch(access, varying).then_some(())?;
        let stretch = self.stretch(varying, access, mask);
        let start = uniform.iter().fold(stretch.least, |sum, &(opcode, term)| {
            self.out.binary(opcode, &sum, &self.held(term))
        });
        let scale = stretch.distances.ty.constant(access.scale.into());
        let offsets = self.out.binary("mul", &stretch.distances, &scale);
        let reach = self.exact_reach(access);
        // AVX-512 can read just what the lanes span, and that is in bounds if they all are.
        if let (Some(bytes), None, Target::X86V4) = (reach, mask, self.target) {
            let halves = self.load_exactly(access, &start, bytes);
            return Some(self.pick(access, &halves, &offsets, None));
        }
        let limit = (self.stretch_bytes() - access.bytes()) / access.scale;
        let are_near = self.out.compare(
            "ule",
            &stretch.distances,
            &stretch.distances.ty.constant(limit.into()),
        );
        let (are_near, is_inside) = (self.all(&are_near), self.is_inside(access, &start));
        let mut fits = self.out.binary("and", &are_near, &is_inside);
        let data = Vec::from_iter(access.data.iter().map(|&value| self.vector(value)));
        let slots = stretch.slots.filter(|_| access.writes()).map(|(_, slots)| slots);
        if let Some(Slots { are_distinct, .. }) = &slots {
            fits = self.out.binary("and", &fits, are_distinct);
        }
        Some(self.choose(&fits, Some(true), |cpu, truth| match (truth, &slots) {
            (true, Some(slots)) => cpu.store_stretch(access, &start, slots, &data[0]),
            (true, None) => {
                let halves = cpu.halves(access, &start).map(|pointer| {
                    let ty = Ty::I32.with_lanes(cpu.lanes);
                    cpu.out.emit(ty, &format!("load {ty}, {pointer}, align 1"))
                });
                cpu.pick(access, &halves, &offsets, mask)
            }
            (false, _) => {
                let loaded = cpu.rarely_scattered(access, &data, mask);
                cpu.widened(access, loaded)
            }
        }))
    }

    fn stretch_bytes(&self) -> u32 {
        2 * WORD_BYTES * self.lanes
    }

    /// The part of an index that differs between lanes, and the others, which are added or subtracted.
    fn split_index(&self, mut index: Value) -> (Value, Vec<(&'static str, Value)>) {
        let is_uniform = |value: Value| self.uniformity.step(value, 0) == Delta::Exact(0);
        let mut uniform = Vec::new();
        loop {
            let term;
            (index, term) = match self.kernel.op(index) {
                Some((Op::Opaque(_), &[same])) => (same, None),
                Some((Op::Add, &[a, b])) if is_uniform(b) => (a, Some(("add", b))),
                Some((Op::Add, &[a, b])) if is_uniform(a) => (b, Some(("add", a))),
                Some((Op::Sub, &[a, b])) if is_uniform(b) => (a, Some(("sub", b))),
                _ => return (index, uniform),
            };
            uniform.extend(term);
        }
    }

    fn suits_stretch(&self, access: &Access, varying: Value) -> bool {
        let (region, step) =
            (self.kernel.region(access.region), self.uniformity.step(access.index, 0));
        let is_word = access.width == WORD_BYTES && access.scale.is_multiple_of(WORD_BYTES);
        let has_instructions = match (access.writes(), self.target) {
            (true, Target::X86V4) => is_word && access.count() == 1,
            (false, Target::X86V4 | Target::X86V3) => {
                access.bytes() <= if is_word { 2 * WORD_BYTES } else { WORD_BYTES }
            }
            _ => false,
        };
        let is_possible = has_instructions
            && self.lanes >= 8
            && !access.volatile
            && self.kernel.ty(access.index) == Type::I32
            && self.kernel.is_small(access.region)
            && region.size.is_none_or(|size| size >= self.stretch_bytes().into());
        let bytes = step.usual().map(|step| step.saturating_mul(access.scale.into()));
        is_possible
            && match (step, bytes) {
                // One plain access serves these, unless a shuffle of single bytes would follow it.
                _ if bytes == Some(0) => false,
                (Delta::Exact(_), _) => {
                    let is_plain = access.width >= WORD_BYTES
                        || (bytes == Some(access.bytes().into())
                            && access.bytes().is_power_of_two());
                    !is_plain && self.exact_reach(access).is_some()
                }
                // Rotations and butterflies in local memory often break the usual step.
                (_, Some(bytes))
                    if bytes == access.bytes().into() && access.bytes().is_power_of_two() =>
                {
                    self.tries_stretches
                        .unwrap_or(region.space == Space::Local && !self.is_clamped(varying))
                }
                (_, Some(bytes)) => {
                    let is_short =
                        bytes.unsigned_abs() <= (self.stretch_bytes() / self.lanes).into();
                    is_short && self.tries_stretches != Some(false)
                }
                (_, None) => {
                    self.tries_stretches.unwrap_or_else(|| self.seems_near(access, varying))
                }
            }
    }

    /// The bytes that the lanes span, if each is a fixed step after the last and a stretch holds them.
    fn exact_reach(&self, access: &Access) -> Option<u32> {
        let Delta::Exact(step) = self.uniformity.step(access.index, 0) else { return None };
        let bytes = u32::try_from(step).ok()?.checked_mul(access.scale)?;
        let reach = bytes.checked_mul(self.lanes - 1)?.checked_add(access.bytes())?;
        (reach <= self.stretch_bytes()).then_some(reach)
    }

    fn is_clamped(&self, varying: Value) -> bool {
        matches!(self.kernel.op(varying), Some((Op::Min | Op::Max | Op::Select, _)))
    }

    /// Whether an index comes from the id by arithmetic that keeps neighbours close, as far as can be told.
    fn seems_near(&self, access: &Access, varying: Value) -> bool {
        if self.kernel.region(access.region).space == Space::Workspace {
            return self.kernel.sources(varying).take(GUESS_VALUES).any(|it| self.starts_run(it));
        }
        let varies = |value: Value| self.uniformity.step(value, 0) != Delta::Exact(0);
        let spreads = |value: Value| match self.kernel.op(value) {
            None => self.loaded.contains(&value),
            Some((Op::MulHigh | Op::MulHighUnsigned | Op::RotateLeft, _)) => true,
            _ => false,
        };
        let sum = self.kernel.affine(varying, |value, _| varies(value));
        let is_row = |&(term, factor): &(Value, i64)| {
            let by_word = matches!(self.kernel.op(term), Some((Op::Mul, factors)) if !factors.iter().any(|&it| self.is_quotient(it)));
            varies(term)
                && (factor.unsigned_abs() > NEAR_FACTOR && !self.is_quotient(term) || by_word)
        };
        let mut sources = self.kernel.sources(varying).filter(|&it| varies(it)).take(GUESS_VALUES);
        !sum.terms.iter().any(is_row) && !sources.any(spreads)
    }

    /// Whether a value is the id rounded down to a short run, as where a sub-group's items exchange values.
    fn starts_run(&self, value: Value) -> bool {
        let Some((Op::And, &[id, mask])) = self.kernel.op(value) else { return false };
        let run = self.kernel.constant(mask).map(|mask| (mask as u32).wrapping_neg());
        self.uniformity.step(id, 0).usual() == Some(1)
            && run.is_some_and(|run| run <= 2 * self.lanes)
    }

    /// Whether a value probably rises or falls all the way from the first lane to the last.
    fn seems_monotonic(&self, value: Value) -> bool {
        use Op::*;
        let may_turn = |value: Value| match self.kernel.op(value) {
            _ if self.uniformity.step(value, 0) == Delta::Exact(0) => false,
            None => self.loaded.contains(&value) || self.kernel.ty(value).is_integer(),
            Some((op, _)) => {
                let is_integer = self.kernel.ty(value).is_integer();
                is_integer && matches!(op, And | Or | Xor | Rem | RemUnsigned | Abs)
            }
        };
        !self.kernel.sources(value).take(GUESS_VALUES).any(may_turn)
    }

    /// A quotient is often the same in every lane, so a multiple of it need not spread them.
    fn is_quotient(&self, value: Value) -> bool {
        matches!(
            self.kernel.op(value),
            Some((Op::ShrUnsigned | Op::Shr | Op::Div | Op::DivUnsigned, _))
        )
    }

    /// The stretch for an access, with its slots if it is a store. What an earlier one had is shared.
    fn stretch(&mut self, varying: Value, access: &Access, mask: Option<&Reg>) -> Stretch {
        let key = (varying, if mask.is_some() { access.mask } else { Value::TRUE });
        let known = self
            .stretches
            .iter()
            .rev()
            .take(RECENT)
            .find(|it| (it.varying, it.mask) == key)
            .cloned();
        let mut stretch = known.unwrap_or_else(|| {
            let (least, distances) = match self.uniformity.step(varying, 0) {
                Delta::Exact(step) => {
                    let distances = (0..self.lanes).map(|lane| step * i64::from(lane));
                    (self.held(varying), Ty::I32.vector(distances))
                }
                _ => self.spread(varying, mask),
            };
            Stretch { varying, mask: key.1, least, distances, slots: None }
        });
        if access.writes() && stretch.slots.as_ref().is_none_or(|it| it.0 != access.scale) {
            let words = stretch.distances.ty.constant((access.scale / WORD_BYTES).into());
            let numbers = self.out.binary("mul", &stretch.distances, &words);
            stretch.slots = Some((access.scale, self.slots(numbers, mask)));
        }
        self.stretches.push(stretch.clone());
        stretch
    }

    /// The least of a vector's active lanes, and how far above it each is. If a wrong one is taken for
    /// the least, some distance reads as huge, and the stretch is not used.
    fn spread(&mut self, varying: Value, mask: Option<&Reg>) -> (Reg, Reg) {
        let (all, lanes) = (self.vector(varying), self.lanes);
        let or_else = |cpu: &mut Self, value: &Reg, other: u64| match mask {
            Some(mask) => cpu.out.select(mask, value, &value.ty.constant(other)),
            None => value.clone(),
        };
        let mut least;
        if self.seems_monotonic(varying) {
            let [first, last] =
                [0, lanes - 1].map(|end| self.out.shuffle(&all, &all, (0..lanes).map(|_| end)));
            least = self.out.intrinsic("smin", &[&first, &last]);
        } else {
            least = or_else(self, &all, i32::MAX as u64);
            for bit in 0..lanes.ilog2() {
                let other =
                    self.out.shuffle(&least, &least, (0..lanes).map(|lane| lane ^ 1 << bit));
                least = self.out.intrinsic("smin", &[&least, &other]);
            }
        }
        let distances = self.out.binary("sub", &all, &least);
        (self.out.extract(&least, &Ty::I32.constant(0)), or_else(self, &distances, 0))
    }

    /// Whether the whole stretch at index `start` lies within the region. Nothing else vouches for it.
    fn is_inside(&mut self, access: &Access, start: &Reg) -> Reg {
        let region = self.kernel.region(access.region);
        let size = match (region.size, region.slot) {
            (None, Some(slot)) => self.read_block(Ty::I64, slot + block::SLOT_SIZE),
            (size, _) => Ty::I64.constant(size.unwrap_or(0)),
        };
        let last =
            self.out.binary("sub", &size, &Ty::I64.constant((self.stretch_bytes() - 1).into()));
        let starts = self.out.intrinsic("smax", &[&last, &Ty::I64.constant(0)]);
        let start = self.out.cast("sext", start, Ty::I64);
        let scaled = self.out.binary("mul", &start, &Ty::I64.constant(access.scale.into()));
        let displacement = Ty::I64.constant(i64::from(access.displacement) as u64);
        let offset = self.out.binary("add", &scaled, &displacement);
        self.out.compare("ult", &offset, &starts)
    }

    /// The pointers to the stretch's two vectors.
    fn halves(&mut self, access: &Access, start: &Reg) -> [Reg; 2] {
        let first = self.pointer(access, start, 0);
        [self.out.offset(&first, 0), self.out.offset(&first, (self.stretch_bytes() / 2).into())]
    }

    /// The stretch's two vectors, of which only the first `bytes` bytes are read.
    fn load_exactly(&mut self, access: &Access, start: &Reg, bytes: u32) -> [Reg; 2] {
        self.prefetch(access, start, bytes);
        let (half, words) = (self.stretch_bytes() / 2, Ty::I32.with_lanes(self.lanes));
        let [low, high] = self.halves(access, start);
        [(low, 0), (high, half)].map(|(pointer, first)| {
            let wanted = Ty::BOOL.vector((first..first + half).map(|at| (at < bytes).into()));
            let loaded = self.by_intrinsic(Ty::int(8).with_lanes(half), &pointer, None, &wanted);
            loaded.map_or(words.constant(0), |loaded| self.out.cast("bitcast", &loaded, words))
        })
    }

    /// The words of the stretch that have these numbers, modulo its size.
    fn permute(&mut self, [low, high]: &[Reg; 2], numbers: &Reg) -> Reg {
        let ty = numbers.ty;
        if self.target == Target::X86V4 {
            let name = format!("x86.avx512.vpermi2var.d.{}", 32 * self.lanes);
            return self.out.call(Some(ty), &name, &[low, numbers, high]);
        }
        let [low, high] =
            [low, high].map(|it| self.out.call(Some(ty), "x86.avx2.permd", &[it, numbers]));
        let sign = self.out.binary("shl", numbers, &ty.constant((31 - self.lanes.ilog2()).into()));
        let is_high = self.out.compare("slt", &sign, &ty.constant(0));
        self.out.select(&is_high, &high, &low)
    }

    /// A load's results, from these `offsets` in bytes within its stretch.
    fn pick(
        &mut self,
        access: &Access,
        halves: &[Reg; 2],
        offsets: &Reg,
        mask: Option<&Reg>,
    ) -> Vec<Reg> {
        let ty = offsets.ty;
        let numbers = self.out.binary("lshr", offsets, &ty.constant(2));
        let word = |cpu: &mut Self, after: u64| {
            let numbers = cpu.out.binary("add", &numbers, &ty.constant(after));
            cpu.permute(halves, &numbers)
        };
        let mut first = word(self, 0);
        // The least distance between two lanes' places in a word.
        let step = self
            .exact_reach(access)
            .map_or(access.scale, |it| (it - access.bytes()) / (self.lanes - 1));
        let grain = 1 << (step | WORD_BYTES).trailing_zeros();
        if grain < WORD_BYTES {
            let bits = self.out.binary("shl", offsets, &ty.constant(3));
            first = match access.bytes() <= grain {
                true => self.out.operation(Op::ShrUnsigned, ty, &[first, bits]),
                false => {
                    let next = word(self, 1);
                    self.out.intrinsic("fshr", &[&next, &first, &bits])
                }
            };
        }
        let element = |(place, &result): (u64, &Value)| {
            let bits = 8 * u64::from(access.width);
            let mut value = match place {
                0 => first.clone(),
                _ if access.width == WORD_BYTES => word(self, place),
                _ => self.out.binary("lshr", &first, &ty.constant(place * bits)),
            };
            value = self.out.binary("and", &value, &ty.constant((1 << bits) - 1));
            if let Some(mask) = mask {
                value = self.out.select(mask, &value, &ty.constant(0));
            }
            self.out.cast("bitcast", &value, Ty::of(self.kernel.ty(result)).with_lanes(ty.lanes))
        };
        (0..).zip(&access.results).map(element).collect()
    }

    /// Works out which lane each of the stretch's words comes from, one bit of the lane's number at a time.
    /// `numbers` are those of the words that the lanes write.
    fn slots(&mut self, numbers: Reg, mask: Option<&Reg>) -> Slots {
        let (ty, lanes) = (numbers.ty, self.lanes);
        let ones = mask.map_or(ty.constant(1), |mask| self.out.cast("zext", mask, ty));
        let (mut places, mut sources) = (
            self.out.operation(Op::Shl, ty, &[ones, numbers]),
            ty.with_lanes(2 * lanes).constant(0),
        );
        let as_mask = |cpu: &mut Self, places: Reg| {
            let word = cpu.reduce(Combine::Or, places);
            let bits = cpu.out.cast("trunc", &word, Ty::int(2 * lanes));
            (cpu.out.cast("bitcast", &bits, Ty::BOOL.with_lanes(2 * lanes)), word)
        };
        while let half @ 1.. = places.ty.lanes / 2 {
            let [lower, upper] = self.halve(&places);
            let has_bit = as_mask(self, upper.clone()).0;
            let raised = self.out.binary("or", &sources, &sources.ty.constant(half.into()));
            sources = self.out.select(&has_bit, &raised, &sources);
            places = self.out.binary("or", &lower, &upper);
        }
        let (are_written, written) = as_mask(self, places);
        let active = mask.map_or(Ty::I32.constant((1 << lanes) - 1), |mask| {
            let bits = self.bits(mask);
            self.out.cast("zext", &bits, Ty::I32)
        });
        let [written, active] = [written, active].map(|it| self.out.intrinsic("ctpop", &[&it]));
        Slots { sources, are_written, are_distinct: self.out.compare("eq", &written, &active) }
    }

    fn store_stretch(
        &mut self,
        access: &Access,
        start: &Reg,
        slots: &Slots,
        data: &Reg,
    ) -> Vec<Reg> {
        let words = self.out.cast("bitcast", data, Ty::I32.with_lanes(self.lanes));
        let (sources, masks) = (self.halve(&slots.sources), self.halve(&slots.are_written));
        for ((pointer, sources), mask) in self.halves(access, start).iter().zip(sources).zip(masks)
        {
            let placed = self.permute(&[words.clone(), words.clone()], &sources);
            self.by_intrinsic(words.ty, pointer, Some(&placed), &mask);
        }
        Vec::new()
    }
}

/// How a store fills its stretch. The vectors have an element for each word.
#[derive(Clone)]
struct Slots {
    sources: Reg,
    are_written: Reg,
    /// Whether no two lanes write one word. If they do, `sources` means nothing.
    are_distinct: Reg,
}
