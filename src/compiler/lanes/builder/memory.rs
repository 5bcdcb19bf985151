//! Building memory accesses and the statements that order them.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Builder, Home};
use crate::binary::{SiteKind, block};
use crate::compiler::lanes::{
    Access, AccessKind, Check, Collective, CollectiveKind, Combine, Compare, Def, Failure, Fault,
    Intent, Location, Op, Range, RegionId, Space, Stmt, SubGroup, SubGroupKind, Suspect, Type,
    Value, ValueInfo, Values,
};

/// One element of memory, at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Cell {
    region: RegionId,
    epoch: u32,
    index: Value,
    scale: u32,
    displacement: i64,
    width: u32,
    mask: Value,
    /// Such a load is no fault, so it cannot stand for one that is.
    intent: Intent,
}

/// What earlier loads and stores say about memory.
#[derive(Debug, Default)]
pub(super) struct Known {
    /// Each cell's value, and the frame in which it was learnt.
    cells: FxHashMap<Cell, (Value, Home)>,
    /// Rises whenever memory may have changed.
    clock: u32,
    /// When everything, all global memory, and each region last may have changed.
    all_changed: u32,
    global_changed: u32,
    region_changed: FxHashMap<RegionId, u32>,
}

impl Builder {
    /// Displacements and scales stay within this, so that with a 32-bit index nothing overflows.
    pub const MAX_DISPLACEMENT: i64 = 1 << 27;

    /// Appends an access with `count` results of type `ty`, in place of any that it has.
    pub fn access(&mut self, mut access: Access, ty: Type, count: usize) -> Values {
        match self.range(access.mask).single() {
            Some(0) => return Values::from_elem(self.constant(ty, 0), count),
            Some(_) => access.mask = Value::TRUE,
            None => {}
        }
        access.results = Values::from_elem(Value::FALSE, count);
        self.simplify_address(&mut access);
        access.tokens.retain(|token| *token != Value::TRUE);
        if access.intent != Intent::Needed && self.is_proven(&access) {
            if access.intent == Intent::Probe {
                return Values::from_elem(self.constant(ty, 0), count);
            }
            access.intent = Intent::Needed;
        }
        if self.kernel.region(access.region).space == Space::Private {
            // No other item can see it.
            access.volatile = false;
            if access.is_atomic() {
                return self.update(access, count);
            }
        }
        let is_plain_load = access.kind == AccessKind::Load && !access.volatile;
        if is_plain_load
            && access.intent != Intent::Probe
            && let Some(known) = self.recall(&access, ty)
        {
            return known;
        }
        let mut depth = self.frames.len() - 1;
        if is_plain_load && self.kernel.is_invariant(access.region) && access.tokens.is_empty() {
            let outer = self.placement(&[access.index, access.mask]);
            if outer < depth && self.as_seen_from(outer, |builder| builder.is_proven(&access)) {
                depth = outer;
            }
        }
        let range = match access.width {
            1 | 2 => Range::between(0, (1 << (8 * access.width)) - 1),
            _ => Range::full(ty),
        };
        for result in &mut access.results {
            *result = self.define(ValueInfo { ty, def: Def::Result }, depth, range);
        }
        self.remember(&access, depth);
        let results = access.results.clone();
        self.frames[depth].stmts.push(Stmt::Access(access));
        results
    }

    /// An atomic, as a load and a store.
    fn update(&mut self, atomic: Access, count: usize) -> Values {
        let ty = self.ty(atomic.data[0]);
        let load = Access { kind: AccessKind::Load, data: Values::new(), ..atomic.clone() };
        let before = self.access(load, ty, 1)[0];
        let after =
            atomic.kind.written(before, &atomic.data, |op, operands| self.apply(op, operands));
        self.access(
            Access { kind: AccessKind::Store, data: Values::from_elem(after, 1), ..atomic },
            ty,
            0,
        );
        Values::from_elem(before, count)
    }

    /// Loads element `index` of an array of `ty`.
    pub fn load(&mut self, region: RegionId, index: Value, ty: Type) -> Value {
        self.access(Access::new(AccessKind::Load, region, index, ty.bits() / 8), ty, 1)[0]
    }

    /// Stores element `index` of an array of `value`'s type, where `mask` is true.
    pub fn store(&mut self, region: RegionId, index: Value, value: Value, mask: Value) {
        let ty = self.ty(value);
        let store = Access::new(AccessKind::Store, region, index, ty.bits() / 8);
        self.access(Access { data: [value].as_slice().into(), mask, ..store }, ty, 0);
    }

    /// Appends a check, unless it certainly holds, and returns its token.
    pub fn check(&mut self, holds: Value, failure: Failure) -> Value {
        if holds == Value::TRUE {
            return Value::TRUE;
        }
        let token = self.result(Type::Bool, Range::full(Type::Bool));
        self.push(Stmt::Check(Check { holds, token, failure }));
        token
    }

    /// Appends a check that `holds` is true wherever `active` is. Its failure is a fault, about `access`
    /// if there is one.
    pub fn require(
        &mut self,
        active: Value,
        holds: Value,
        kind: SiteKind,
        location: Location,
        access: Option<&Access>,
    ) -> Value {
        let nothing = Access::new(AccessKind::Load, RegionId::NOWHERE, self.word(0), 0);
        let &Access { region, index, scale, displacement, .. } = access.unwrap_or(&nothing);
        let (description, site) =
            (self.kernel.site(kind, location, region), self.kernel.sites.len() as u32);
        Arc::make_mut(&mut self.kernel.sites).push(description);
        let item = [0, 1, 2].map(|axis| self.global_id(axis));
        let suspects = [Suspect { active, holds, index, offset: [0; 3] }].into();
        let is_idle = self.not(active);
        let holds = self.or(is_idle, holds);
        self.check(
            holds,
            Failure::Fault(Fault { site, scale, displacement, item, suspects }.into()),
        )
    }

    /// An access to the state word of the status record.
    pub fn status(&mut self, kind: AccessKind) -> Access {
        let index = self.word(block::status::STATE / 4);
        Access { volatile: true, ..Access::new(kind, RegionId::STATUS, index, 4) }
    }

    pub fn barrier(&mut self, global: bool, location: Location) {
        self.forget_memory();
        self.push(Stmt::Barrier { global, location });
    }

    pub fn fence(&mut self) {
        self.forget_memory();
        self.push(Stmt::Fence);
    }

    pub fn collective(
        &mut self,
        kind: CollectiveKind,
        combine: Combine,
        operand: Value,
        location: Location,
    ) -> Value {
        let result = self.result(self.ty(operand), Range::full(self.ty(operand)));
        self.push(Stmt::Collective(Collective { kind, combine, operand, result, location }));
        result
    }

    /// Whether `condition` is true for any item of the group, all of which must be here.
    pub fn any_in_group(&mut self, condition: Value) -> Value {
        let (yes, no) = (self.word(1), self.word(0));
        let vote = self.select(condition, yes, no);
        let votes = self.collective(CollectiveKind::Reduce, Combine::Or, vote, Location::default());
        self.cmp(Compare::Ne, votes, no)
    }

    pub fn sub_group(&mut self, kind: SubGroupKind, size: u32, operands: &[Value]) -> Values {
        let ty = match kind {
            SubGroupKind::Barrier => {
                self.forget_memory();
                None
            }
            SubGroupKind::Ballot => Some(Type::I32),
            SubGroupKind::Shuffle | SubGroupKind::Collective(..) => Some(self.ty(operands[0])),
        };
        let results: Values = ty.map(|ty| self.result(ty, Range::full(ty))).into_iter().collect();
        let operands = operands.into();
        self.push(Stmt::SubGroup(SubGroup { kind, size, operands, results: results.clone() }));
        results
    }

    /// The size of a region in bytes, as an integer of type `ty`, which must be able to hold it.
    pub fn region_size(&mut self, id: RegionId, ty: Type) -> Value {
        let region = self.kernel.region(id);
        match (region.size, region.slot) {
            (None, Some(slot)) => self.launch(ty, slot + block::SLOT_SIZE),
            (size, _) => self.constant(ty, size.unwrap_or(0)),
        }
    }

    /// How many indices from zero up keep an access within its region, if its displacement is not negative.
    pub fn indices_within(&mut self, access: &Access, ty: Type) -> Value {
        let (size, scale) = (self.region_size(access.region, ty), i64::from(access.scale));
        let end = i64::from(access.displacement) + i64::from(access.bytes());
        let room = self.binary_int(Op::Add, size, scale - end);
        let room = self.binary_int(Op::Max, room, 0);
        self.binary_int(Op::DivUnsigned, room, scale)
    }

    /// Whether an access here is certainly within its region.
    pub fn is_in_bounds(&mut self, access: &Access) -> bool {
        let Range { lo, hi, .. } = self.range(access.index);
        let end = access.offset(hi) + i128::from(access.bytes());
        let size = self.kernel.region(access.region).size;
        size.is_some_and(|size| access.offset(lo) >= 0 && end <= size.into())
    }

    /// The largest power of two known to divide the address of an access.
    pub fn alignment(&self, access: &Access) -> u32 {
        let stride = access.scale.trailing_zeros() + self.ranges[access.index.index()].zeros;
        let region = self.kernel.region(access.region).align.trailing_zeros();
        1 << stride.min(access.displacement.trailing_zeros()).min(region)
    }

    /// Whether an access here needs no check of bounds or alignment.
    pub fn is_proven(&mut self, access: &Access) -> bool {
        self.is_in_bounds(access) && self.alignment(access) >= access.width
    }

    /// Finds the region, and moves constant terms and factors out of a 64-bit index.
    pub fn simplify_address(&mut self, access: &mut Access) {
        if access.region == RegionId::UNRESOLVED {
            let Some((Op::Address, &[region, offset])) = self.kernel.op(access.index) else {
                return;
            };
            let Some(region) = self.kernel.constant(region) else { return };
            (access.region, access.index) = (RegionId(region as u32), offset);
        }
        loop {
            let (scale, displacement) = (i128::from(access.scale), i128::from(access.displacement));
            let wide = self.ty(access.index) == Type::I64;
            let constant = |value: Value| self.kernel.signed_constant(value).map(i128::from);
            let (index, scale, displacement) =
                match (self.kernel.op(access.index), constant(access.index)) {
                    (_, Some(index)) if index != 0 || wide => {
                        (self.word(0), scale, displacement + index * scale)
                    }
                    (Some((Op::Convert, &[narrow])), _) if wide && self.ty(narrow) == Type::I32 => {
                        (narrow, scale, displacement)
                    }
                    _ if wide
                        && let Some(sum) = self.kernel.linear(access.index)
                        && let [(part, factor @ 1..)] = sum.terms[..] =>
                    {
                        (
                            part,
                            scale * i128::from(factor),
                            displacement + i128::from(sum.constant) * scale,
                        )
                    }
                    _ => return,
                };
            if scale.max(displacement.abs()) > Self::MAX_DISPLACEMENT.into() {
                return;
            }
            (access.index, access.scale, access.displacement) =
                (index, scale as u32, displacement as i32);
        }
    }

    fn cell(&self, access: &Access, element: usize) -> Cell {
        let known = &self.memory;
        let is_global = self.kernel.region(access.region).space == Space::Global;
        let epoch = if self.kernel.is_invariant(access.region) {
            0
        } else {
            let own = known.region_changed.get(&access.region).copied().unwrap_or(0);
            own.max(known.all_changed).max(if is_global { known.global_changed } else { 0 })
        };
        let displacement =
            i64::from(access.displacement) + element as i64 * i64::from(access.width);
        let Access { region, index, scale, width, mask, intent, .. } = *access;
        Cell { region, epoch, index, scale, displacement, width, mask, intent }
    }

    fn recall(&mut self, load: &Access, ty: Type) -> Option<Values> {
        let recall_one = |element: usize| {
            let cell = self.cell(load, element);
            let cells = [cell, Cell { intent: Intent::Needed, ..cell }];
            let mut known = cells.iter().filter_map(|cell| self.memory.cells.get(cell));
            known.find(|(_, home)| self.is_open(*home)).map(|&(value, _)| value)
        };
        let known: Values = (0..load.count()).map(recall_one).collect::<Option<Values>>()?;
        Some(known.into_iter().map(|value| self.bitcast(value, ty)).collect())
    }

    fn remember(&mut self, access: &Access, depth: usize) {
        if access.intent == Intent::Probe {
            return;
        }
        if access.region == RegionId::UNRESOLVED
            || (access.writes() && access.kind != AccessKind::Store)
        {
            return self.forget_memory();
        }
        if access.writes() {
            self.memory.clock += 1;
            self.memory.region_changed.insert(access.region, self.memory.clock);
            if self.kernel.region(access.region).space == Space::Global
                && !self.kernel.facts.distinct
            {
                self.memory.global_changed = self.memory.clock;
            }
        }
        let values = match access.kind {
            _ if access.volatile => return,
            AccessKind::Load => &access.results,
            _ if access.width >= 4
                && access.mask == Value::TRUE
                && self.kernel.region(access.region).writable =>
            {
                &access.data
            }
            _ => return,
        };
        let home = Home { depth: depth as u32, serial: self.frames[depth].serial };
        for (element, &value) in values.iter().enumerate() {
            let cell = self.cell(access, element);
            self.memory.cells.insert(cell, (value, home));
        }
    }

    /// Notes that any memory that can change may have.
    pub(super) fn forget_memory(&mut self) {
        self.memory.clock += 1;
        self.memory.all_changed = self.memory.clock;
    }
}
