//! Loads and stores: scalar, contiguous or interleaved where the index allows, and else scattered.

use super::contiguous::Row;
use super::{Cpu, workspace_bytes};
use crate::compiler::backend::llvm::{Lowering, Reg, Ty};
use crate::compiler::lanes::{Access, Delta, Space, Value};

/// Lanes further apart than this many elements are loaded one by one.
const MAX_INTERLEAVE: i64 = 4;

impl Cpu<'_> {
    pub(super) fn find_bases(&mut self) {
        for access in self.kernel.body.accesses() {
            if self.bases.contains_key(&access.region) {
                continue;
            }
            let region = self.kernel.region(access.region);
            let base = self.base(region, Ty::POINTER.named("%arena"), Ty::I64);
            let offset = region.offset
                + if region.space == Space::Local { workspace_bytes(self.kernel) } else { 0 };
            self.bases.insert(access.region, self.out.offset(&base, offset as i64));
        }
    }

    /// The pointer, or vector of them, to an element of an access at `index`.
    pub(super) fn pointer(&mut self, access: &Access, index: &Reg, element: usize) -> Reg {
        let displacement =
            i64::from(access.displacement) + element as i64 * i64::from(access.width);
        let base = &self.bases[&access.region];
        if index.ty.lanes == 1 {
            let indexed = self.out.index(base, access.scale, index);
            return self.out.offset(&indexed, displacement);
        }
        let moved = self.out.offset(base, displacement);
        self.out.index(&moved, access.scale, index)
    }

    /// Stores `data`, or else loads a `ty`, in the lanes of `mask`. `pointer` may be a vector.
    pub(super) fn by_intrinsic(
        &mut self,
        ty: Ty,
        pointer: &Reg,
        data: Option<&Reg>,
        mask: &Reg,
    ) -> Option<Reg> {
        let [load, store] =
            if pointer.ty.lanes == 1 { ["load", "store"] } else { ["gather", "scatter"] };
        let name = |verb: &str| format!("masked.{verb}.{}.{}", ty.suffix(), pointer.ty.suffix());
        let (align, zero) = (Ty::I32.constant(1), ty.constant(0));
        let Some(data) = data else {
            return Some(self.out.call(Some(ty), &name(load), &[pointer, &align, mask, &zero]));
        };
        self.out.call(None, &name(store), &[data, pointer, &align, mask]);
        None
    }

    /// The type of one element in memory.
    pub(super) fn stored_type(&self, access: &Access) -> Ty {
        Ty { bits: 8 * access.width, ..Ty::of(self.kernel.element_type(access)) }
    }

    /// Emits an access, and returns its results in the form they are held in.
    pub(super) fn access(&mut self, access: &Access) -> Vec<Reg> {
        let step = self.uniformity.step(access.index, 0);
        if self.spacing(access, step).is_none() && self.spacing(&access.element(0), step).is_some()
        {
            // The lanes overlap, as in a sliding window.
            return (0..access.count())
                .flat_map(|element| self.access(&access.element(element)))
                .collect();
        }
        if access.mask == Value::TRUE {
            return self.masked(access, None);
        }
        if !self.is_scalar(access.mask) {
            let mask = self.mask(access.mask);
            return self.masked(access, Some(&mask));
        }
        let condition = self.held(access.mask);
        self.choose(&condition, Some(true), |cpu, truth| {
            if truth { cpu.masked(access, None) } else { cpu.zeros(access) }
        })
    }

    pub(super) fn zeros(&self, access: &Access) -> Vec<Reg> {
        let lanes = |result: Value| if self.is_scalar(result) { 1 } else { self.lanes };
        access
            .results
            .iter()
            .map(|&result| Ty::of(self.kernel.ty(result)).with_lanes(lanes(result)).constant(0))
            .collect()
    }

    fn masked(&mut self, access: &Access, mask: Option<&Reg>) -> Vec<Reg> {
        if access.is_atomic() {
            return self.atomic(access, mask);
        }
        if let Some(results) = self.by_stretch(access, mask) {
            return results;
        }
        let step =
            if self.lanes == 1 { Delta::Exact(0) } else { self.uniformity.step(access.index, 0) };
        let is_uniform =
            |value: &Value| self.lanes == 1 || self.uniformity.step(*value, 0) == Delta::Exact(0);
        let is_single = mask.is_none()
            && step == Delta::Exact(0)
            && access.data.iter().chain(&access.results).all(is_uniform);
        let held = |cpu: &mut Self, value: Value| {
            if is_single { cpu.held(value) } else { cpu.vector(value) }
        };
        let data: Vec<Reg> = access.data.iter().map(|&value| held(self, value)).collect();
        if !is_single && access.width < 4 && access.count() > 1 && matches!(access.bytes(), 2 | 4) {
            return self.as_one_word(access, &data, mask);
        }
        self.transfer(access, is_single, &data, mask)
    }

    /// Moves each lane's narrow elements together, as shifts are cheaper than shuffles of bytes.
    fn as_one_word(&mut self, access: &Access, data: &[Reg], mask: Option<&Reg>) -> Vec<Reg> {
        let (ty, bits) = (Ty::I32.with_lanes(self.lanes), 8 * u64::from(access.width));
        let low_bits = ty.constant((1 << bits) - 1);
        let mut word = None;
        for (element, place) in data.iter().zip(0..) {
            let element = self.out.binary("and", element, &low_bits);
            let element = self.out.binary("shl", &element, &ty.constant(place * bits));
            word =
                Some(word.map_or(element.clone(), |word| self.out.binary("or", &word, &element)));
        }
        let whole = Access { width: access.bytes(), ..access.element(0) };
        let Some(word) = self.transfer(&whole, false, word.as_slice(), mask).pop() else {
            return Vec::new();
        };
        let element = |place: u64| {
            let shifted = self.out.binary("lshr", &word, &ty.constant(place * bits));
            self.out.binary("and", &shifted, &low_bits)
        };
        (0..access.count() as u64).map(element).collect()
    }

    fn transfer(
        &mut self,
        access: &Access,
        is_single: bool,
        data: &[Reg],
        mask: Option<&Reg>,
    ) -> Vec<Reg> {
        let (stored, step) = (self.stored_type(access), self.uniformity.step(access.index, 0));
        let narrow = |value: &Reg| self.out.cast("trunc", value, stored.with_lanes(value.ty.lanes));
        let data: Vec<Reg> = data.iter().map(narrow).collect();
        let loaded = match (step, self.spacing(access, step)) {
            _ if is_single => self.single(access, &data),
            (Delta::Exact(_), Some(spacing)) => self.contiguous(
                access,
                Row { first: &self.held(access.index), spacing },
                &data,
                mask,
            ),
            (Delta::Likely(step), Some(spacing)) => {
                self.likely_contiguous(access, step, spacing, &data, mask)
            }
            _ => self.scattered(access, &data, mask),
        };
        self.widened(access, loaded)
    }

    /// An access's results, given them as they are in memory.
    pub(super) fn widened(&mut self, access: &Access, loaded: Vec<Reg>) -> Vec<Reg> {
        let widen = |(value, &result): (Reg, &Value)| {
            self.out.cast("zext", &value, Ty::of(self.kernel.ty(result)).with_lanes(value.ty.lanes))
        };
        loaded.into_iter().zip(&access.results).map(widen).collect()
    }

    /// The elements from one lane's address to the next, if one wide access can serve them all.
    pub(super) fn spacing(&self, access: &Access, step: Delta) -> Option<u32> {
        let bytes = step.usual()?.checked_mul(access.scale.into())?;
        let (width, count) = (i64::from(access.width), access.count() as i64);
        let fits = if access.writes() {
            bytes / width == count
        } else {
            (count..=MAX_INTERLEAVE).contains(&(bytes / width))
        };
        (bytes % width == 0 && fits).then_some((bytes / width) as u32)
    }

    fn single(&mut self, access: &Access, data: &[Reg]) -> Vec<Reg> {
        let (index, ty) = (self.held(access.index), self.stored_type(access));
        self.prefetch(access, &index, 1);
        let (volatile, mut loaded) = (if access.volatile { "volatile " } else { "" }, Vec::new());
        for element in 0..access.count() {
            let place = format!("{}, align 1", self.pointer(access, &index, element));
            match data.get(element) {
                Some(value) => self.out.line(format!("store {volatile}{value}, {place}")),
                None => loaded.push(self.out.emit(ty, &format!("load {volatile}{ty}, {place}"))),
            }
        }
        loaded
    }

    fn likely_contiguous(
        &mut self,
        access: &Access,
        step: i64,
        spacing: u32,
        data: &[Reg],
        mask: Option<&Reg>,
    ) -> Vec<Reg> {
        let index = self.vector(access.index);
        let first = self.out.extract(&index, &Ty::I32.constant(0));
        let expected = self.sequence(&first, step);
        let matches = self.out.compare("eq", &index, &expected);
        let is_contiguous = self.all(&matches);
        self.choose(&is_contiguous, Some(true), |cpu, truth| {
            if truth {
                cpu.contiguous(access, Row { first: &first, spacing }, data, mask)
            } else {
                cpu.rarely_scattered(access, data, mask)
            }
        })
    }
}
