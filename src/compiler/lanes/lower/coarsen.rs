//! Thread coarsening: one thread runs a tile of work-items.
//!
//! The code is repeated for each *part* of the tile, except that what does not vary between two
//! parts is done once for both. On a CPU each part is also a vector of lanes along x. Control flow
//! that differs within the tile becomes masks, so every branch that is left is taken by all of it.

use std::collections::BTreeSet;

use crate::binary::Choice;
use crate::compiler::lanes::{
    ALL_AXES, Access, AccessKind, Axes, Block, Builder, Check, Collective, CollectiveKind, Combine,
    Failure, Fault, If, Kernel, Loop, Op, Plan, RegionId, Scope, Stmt, Suspect, Type, Uniformity,
    Value, Values, places,
};

/// A masked block larger than this is worth a branch around it.
const SKIP_SIZE: usize = 24;
/// How far into a condition its separate reasons are looked for.
const REASON_DEPTH: u32 = 4;

/// Coarsens a kernel that has no private memory, and no collectives but those of integers. The
/// plan's parts divide the group's size, which must be known.
pub fn coarsen(kernel: Kernel, plan: &Plan) -> Kernel {
    if !plan.is_coarsened() {
        return kernel;
    }
    let Some(group) = kernel.group else { unreachable!("only groups of known size are coarsened") };
    let mut new = Builder::new(&kernel);
    new.kernel.group = Some(std::array::from_fn(|axis| group[axis] / plan.parts[axis]));
    let mut this = Coarsener {
        old: &kernel,
        new,
        uniformity: Uniformity::of(&kernel, Scope::Thread),
        plan,
        tile: Tile::new(&kernel, plan, plan.parts),
    };
    this.block(&kernel.body, &Active { masks: vec![Value::TRUE; this.tile.count], some: true });
    this.new.finish()
}

/// The values, each with a truth, of which any one makes `condition` be `truth`.
fn reasons(kernel: &Kernel, condition: Value, truth: bool, depth: u32) -> Vec<(Value, bool)> {
    let of = |value: Value, truth: bool| reasons(kernel, value, truth, depth - 1);
    match (kernel.op(condition).filter(|_| depth > 0), truth) {
        (Some((Op::Not, &[a])), _) => of(a, !truth),
        (Some((Op::Or, &[a, b])), true) | (Some((Op::And, &[a, b])), false) => {
            [of(a, truth), of(b, truth)].concat()
        }
        _ => vec![(condition, truth)],
    }
}

/// Whether a loop is innermost, and a trip that is left at any break has changed nothing. Only
/// the first fault is kept, so a check may fail twice.
fn can_start_again(repeat: &Loop) -> bool {
    let is_break = |stmt: &Stmt| matches!(stmt, Stmt::Break(_));
    let last_break = repeat.body.stmts.iter().rposition(is_break).unwrap_or(0);
    let mut changes = |stmt: &Stmt| match stmt {
        Stmt::Access(access) => {
            access.region != RegionId::STATUS && (access.writes() || access.volatile)
        }
        _ => false,
    };
    !repeat.body.has_loop()
        && !repeat.body.stmts[..last_break].iter().any(|stmt| stmt.any(&mut changes))
}

/// Which items of the tile the code being written is for.
#[derive(Clone)]
struct Active {
    masks: Vec<Value>,
    /// At least one is.
    some: bool,
}

struct Coarsener<'a> {
    old: &'a Kernel,
    new: Builder,
    uniformity: Uniformity,
    plan: &'a Plan,
    tile: Tile,
}

/// The parts that the code being written runs at once.
struct Tile {
    parts: [u32; 3],
    /// The number of parts. They are numbered with x fastest, in the order of linear ids.
    count: usize,
    /// Where each lies in the plan's tile. A loop over that adds `counters`.
    places: Vec<[u32; 3]>,
    counters: [Option<Value>; 3],
    axes: Axes,
    /// For each old value, its copy in each part that [leads](Coarsener::leader) for it.
    copies: Vec<Option<Value>>,
}

impl Tile {
    fn new(kernel: &Kernel, plan: &Plan, parts: [u32; 3]) -> Self {
        let is_tiled = |axis: usize| parts[axis] > 1 || (axis == 0 && plan.lanes.is_some());
        let count = parts.iter().product::<u32>() as usize;
        Self {
            parts,
            count,
            places: places(parts).collect(),
            counters: [None; 3],
            axes: (0..3).filter(|&axis| is_tiled(axis)).map(|axis| 1 << axis).sum(),
            copies: vec![None; kernel.values.len() * count],
        }
    }
}

impl Coarsener<'_> {
    /// The first part that is the same as `part` for anything that varies only along `axes`.
    fn leader(&self, part: usize, axes: Axes) -> usize {
        let place = self.tile.places[part];
        (0..3).rev().fold(0, |index, axis| {
            index * self.tile.parts[axis] + place[axis] * u32::from(axes >> axis & 1)
        }) as usize
    }

    fn leaders(&self, axes: Axes) -> Vec<usize> {
        (0..self.tile.count).filter(|&part| self.leader(part, axes) == part).collect()
    }

    /// Each distinct copy of `values`, as the position in `values` and the part.
    fn slots(&self, values: &[Value]) -> Vec<(usize, usize)> {
        let copies = |(position, &value): (usize, &Value)| {
            self.leaders(self.uniformity.axes(value)).into_iter().map(move |part| (position, part))
        };
        values.iter().enumerate().flat_map(copies).collect()
    }

    fn get(&mut self, value: Value, part: usize) -> Value {
        let leader = self.leader(part, self.uniformity.axes(value));
        self.tile.copies[value.index() * self.tile.count + leader]
            .unwrap_or_else(|| self.new.copy_constant(self.old, value))
    }

    fn get_all(&mut self, values: &[Value], part: usize) -> Values {
        values.iter().map(|&value| self.get(value, part)).collect()
    }

    fn set(&mut self, value: Value, part: usize, copy: Value) {
        self.tile.copies[value.index() * self.tile.count + part] = Some(copy);
    }

    fn gather(&mut self, values: &[Value], slots: &[(usize, usize)]) -> Values {
        slots.iter().map(|&(position, part)| self.get(values[position], part)).collect()
    }

    fn scatter(&mut self, values: &[Value], slots: &[(usize, usize)], copies: &[Value]) {
        slots
            .iter()
            .zip(copies)
            .for_each(|(&(position, part), &copy)| self.set(values[position], part, copy));
    }

    fn unused(&mut self, like: &[Value], slots: &[(usize, usize)]) -> Values {
        slots.iter().map(|&(position, _)| self.new.unused(self.old.ty(like[position]))).collect()
    }

    fn any_lane(&mut self, mask: Value) -> Value {
        if self.plan.lanes.is_some() { self.new.op(Op::AnyLane, Type::Bool, &[mask]) } else { mask }
    }

    fn any(&mut self, masks: &[Value]) -> Value {
        let either = masks.iter().fold(Value::FALSE, |either, &mask| self.new.or(either, mask));
        self.any_lane(either)
    }

    /// Whether any active item shares the copy in `part` of something that varies along `axes`.
    fn wanted(&mut self, active: &Active, part: usize, axes: Axes) -> Value {
        let mut either = Value::FALSE;
        for other in 0..self.tile.count {
            if self.leader(other, axes) == part {
                either = self.new.or(either, active.masks[other]);
            }
        }
        if axes & 1 == 0 { self.any_lane(either) } else { either }
    }

    fn block(&mut self, block: &Block, active: &Active) {
        block.stmts.iter().for_each(|stmt| self.stmt(stmt, active));
    }

    fn stmt(&mut self, stmt: &Stmt, active: &Active) {
        match stmt {
            Stmt::Let(value) => self.operation(*value),
            Stmt::Access(access) if let Some(combine) = self.combines_parts(access) => {
                self.combined(access, combine, active)
            }
            Stmt::Access(access) => self.access(access, active),
            Stmt::Check(check) => self.check(check, active),
            Stmt::If(branch) if self.uniformity.axes(branch.condition) & self.tile.axes == 0 => {
                self.uniform_if(branch, active)
            }
            Stmt::If(branch) => self.masked_if(branch, active),
            Stmt::Loop(repeat) => self.repeat(repeat, active),
            Stmt::Barrier { global, location } => self.new.barrier(*global, *location),
            Stmt::Fence => self.new.fence(),
            Stmt::Collective(old) => self.collective(old),
            Stmt::Break(_) | Stmt::SubGroup(_) => {
                unreachable!("{stmt:?} cannot be coarsened")
            }
        }
    }

    /// The threads combine their own totals. For a scan, a thread's parts must be neighbours.
    fn collective(&mut self, old: &Collective) {
        let parts: Values = (0..self.tile.count).map(|part| self.get(old.operand, part)).collect();
        let op = old.combine.op();
        let own = parts[1..].iter().fold(parts[0], |own, &part| self.new.binary(op, own, part));
        if old.kind == CollectiveKind::Reduce {
            let total = self.new.collective(old.kind, old.combine, own, old.location);
            return self.set(old.result, 0, total);
        }
        let kind = CollectiveKind::ExclusiveScan;
        let mut before = self.new.collective(kind, old.combine, own, old.location);
        for (part, &operand) in parts.iter().enumerate() {
            let after = self.new.binary(op, before, operand);
            self.set(old.result, part, if old.kind == kind { before } else { after });
            before = after;
        }
    }

    fn operation(&mut self, value: Value) {
        let Some((op, operands)) = self.old.op(value) else { return };
        for part in self.leaders(self.uniformity.axes(value)) {
            let copy = if let Op::LocalId(axis) = op {
                self.local_id(axis.into(), part)
            } else {
                let operands = self.get_all(operands, part);
                self.new.op(op, self.old.ty(value), &operands)
            };
            self.set(value, part, copy);
        }
    }

    /// How far apart the items of neighbouring threads are along an axis, and those of neighbouring parts.
    fn strides(&self, axis: usize) -> (u32, u32) {
        match self.new.kernel.group {
            Some([threads, ..]) if axis == 0 && !self.plan.has(Choice::Adjacent) => (1, threads),
            _ => (self.plan.parts[axis], 1),
        }
    }

    fn local_id(&mut self, axis: usize, part: usize) -> Value {
        let (thread, (thread_stride, part_stride)) = (self.new.local_id(axis), self.strides(axis));
        let [stride, offset] =
            [thread_stride, part_stride * self.tile.places[part][axis]].map(|it| self.new.word(it));
        let id = self.new.multiply_add(thread, stride, offset);
        let part_stride = self.new.word(part_stride);
        self.tile.counters[axis].map_or(id, |part| self.new.multiply_add(part, part_stride, id))
    }

    /// Whether an access is an atomic on integers at one place for all parts, with no result.
    fn combines_parts(&self, access: &Access) -> Option<Combine> {
        let AccessKind::Atomic(combine) = access.kind else { return None };
        let is_one_cell = self.uniformity.axes(access.index) & self.tile.axes == 0;
        let is_integer = self.old.element_type(access).is_integer();
        (self.tile.count > 1 && is_one_cell && is_integer && access.results.is_empty())
            .then_some(combine)
    }

    fn combined(&mut self, old: &Access, combine: Combine, active: &Active) {
        let ty = self.old.element_type(old);
        let identity = self.new.constant(ty, combine.identity(ty));
        let (mut total, mut mask) = (identity, Value::FALSE);
        for part in 0..self.tile.count {
            let (own_mask, operand) = (self.get(old.mask, part), self.get(old.data[0], part));
            let is_wanted = self.new.and(active.masks[part], own_mask);
            let operand = self.new.select(is_wanted, operand, identity);
            (total, mask) =
                (self.new.binary(combine.op(), total, operand), self.new.or(mask, is_wanted));
        }
        let (index, data) = (self.get(old.index, 0), Values::from_elem(total, 1));
        let tokens = self.get_all(&old.tokens, 0);
        self.new.access(Access { index, mask, tokens, data, ..old.clone() }, ty, 0);
    }

    /// One check serves all the parts. But in scalar code for a CPU, a branch for each is cheaper than
    /// combining their conditions.
    fn check(&mut self, old: &Check, active: &Active) {
        let axes = self.uniformity.axes(old.holds);
        let (leaders, is_scalar) = (self.leaders(axes), self.new.kernel.group == Some([1; 3]));
        for together in
            leaders.chunks(if is_scalar && self.plan.lanes.is_some() { 1 } else { self.tile.count })
        {
            let mut holds = Value::TRUE;
            for &part in together {
                let is_certainly_wanted = active.some && axes & self.tile.axes == 0;
                let is_wanted = if is_certainly_wanted || old.failure == Failure::Stop {
                    Value::TRUE
                } else {
                    self.wanted(active, part, axes)
                };
                let (is_idle, own) = (self.new.not(is_wanted), self.get(old.holds, part));
                let own = self.new.or(is_idle, own);
                holds = self.new.and(holds, own);
            }
            let mut parts: Vec<usize> = (0..self.tile.count).collect();
            parts.retain(|&part| together.contains(&self.leader(part, axes)));
            let fault = old.fault().map(|fault| self.fault(fault, &parts, active).into());
            let token = self.new.check(holds, fault.map_or(old.failure.clone(), Failure::Fault));
            together.iter().for_each(|&part| self.set(old.token, part, token));
        }
    }

    fn fault(&mut self, old: &Fault, parts: &[usize], active: &Active) -> Fault {
        let (item, own) = (old.item.map(|id| self.get(id, 0)), &old.suspects[0]);
        let suspect = |&part: &usize| {
            let [was_active, holds, index] =
                [own.active, own.holds, own.index].map(|it| self.get(it, part));
            let place = self.tile.places[part];
            let mut offset = [0, 1, 2].map(|axis| self.strides(axis).1 * place[axis]);
            offset.swap(0, self.plan.lane_axis);
            Suspect { active: self.new.and(active.masks[part], was_active), holds, index, offset }
        };
        Fault { item, suspects: parts.iter().map(suspect).collect(), ..*old }
    }

    /// One access serves all the parts, and lanes, that would make the same one.
    fn access(&mut self, old: &Access, active: &Active) {
        let operands = old.data.iter().chain([&old.index, &old.mask]);
        let axes = match old.kind {
            AccessKind::Load | AccessKind::Store => {
                operands.fold(0, |axes, &value| axes | self.uniformity.axes(value))
            }
            _ => ALL_AXES,
        };
        for part in self.leaders(axes) {
            let data = self.get_all(&old.data, part);
            let mut access = Access {
                index: self.get(old.index, part),
                mask: self.get(old.mask, part),
                tokens: self.get_all(&old.tokens, part),
                data,
                ..old.clone()
            };
            let is_harmless = !old.writes() && old.tokens.is_empty() && self.new.is_proven(&access);
            let is_certainly_wanted = active.some && axes & self.tile.axes == 0;
            if !is_harmless && !is_certainly_wanted {
                let wanted = self.wanted(active, part, axes);
                access.mask = self.new.and(wanted, access.mask);
            }
            let results =
                self.new.access(access, self.old.result_type(&old.results), old.results.len());
            old.results
                .iter()
                .zip(results)
                .for_each(|(&result, copy)| self.set(result, part, copy));
        }
    }

    /// A real branch. Nothing is assumed in it but its condition, which holds for the whole tile.
    fn branch(
        &mut self,
        condition: Value,
        cold: bool,
        mut build: impl FnMut(&mut Self, bool) -> Values,
    ) -> Values {
        Builder::branch_in(self, |this| &mut this.new, condition, cold, &mut build)
    }

    fn uniform_if(&mut self, old: &If, active: &Active) {
        let (condition, slots) = (self.get(old.condition, 0), self.slots(&old.results));
        let results = self.branch(condition, old.cold, |this, truth| {
            if truth && let Some(inputs) = this.inputs_if_rolled(old, active) {
                this.rolled(&old.then, &inputs, [None; 3], 3);
                return Values::new();
            }
            this.block(old.side(truth), active);
            this.gather(&old.side(truth).yields, &slots)
        });
        self.scatter(&old.results, &slots, &results);
    }

    /// If a cold side can run one part after another: the values from outside it that it depends on, in
    /// order. The edges of a grid then take no more code than they would without tiles.
    fn inputs_if_rolled(&self, old: &If, active: &Active) -> Option<Vec<Value>> {
        let is_whole = active.masks.iter().all(|&mask| mask == Value::TRUE);
        let is_suited = old.cold && self.tile.count > 1 && is_whole && old.results.is_empty();
        (is_suited && old.then.size(self.old) > SKIP_SIZE && !self.old.body.synchronises())
            .then_some(())?;
        let (mut pending, mut inputs) = (Vec::new(), BTreeSet::new());
        old.then.stmts.iter().for_each(|it| it.for_each_use(self.old, &mut |it| pending.push(it)));
        while let Some(value) = pending.pop() {
            let is_outside = self.tile.copies[value.index() * self.tile.count].is_some();
            if is_outside && inputs.insert(value) && self.differs_by_part(value) {
                pending.extend(self.old.op(value)?.1);
            }
        }
        Some(inputs.into_iter().collect())
    }

    fn differs_by_part(&self, value: Value) -> bool {
        self.leaders(self.uniformity.axes(value)).len() > 1
    }

    /// Loops over the parts along the first `axes` axes, and runs a block for each.
    fn rolled(
        &mut self,
        block: &Block,
        inputs: &[Value],
        mut counters: [Option<Value>; 3],
        axes: usize,
    ) {
        if let Some(axis) = axes.checked_sub(1) {
            let ends = [0, self.plan.parts[axis], 1].map(|it| self.new.word(it));
            return Builder::count_in(
                self,
                |this| &mut this.new,
                ends,
                |this, part| {
                    counters[axis] = Some(part);
                    this.rolled(block, inputs, counters, axis);
                },
            );
        }
        let shared = |&value: &Value| (!self.differs_by_part(value)).then(|| self.get(value, 0));
        let shared: Vec<Option<Value>> = inputs.iter().map(shared).collect();
        let single = Tile { counters, ..Tile::new(self.old, self.plan, [1; 3]) };
        let whole = std::mem::replace(&mut self.tile, single);
        for (&value, shared) in inputs.iter().zip(shared) {
            match shared {
                Some(copy) => self.set(value, 0, copy),
                None => self.operation(value),
            }
        }
        self.block(block, &Active { masks: vec![Value::TRUE], some: true });
        self.tile = whole;
    }

    /// Runs one side after the other. Each puts its own items' yields into the results so far.
    fn masked_if(&mut self, old: &If, active: &Active) {
        let slots = self.slots(&old.results);
        let mut results = self.unused(&old.results, &slots);
        for truth in [false, true] {
            let narrow = |part: usize| {
                let condition = self.get(old.condition, part);
                let taken = if truth { condition } else { self.new.not(condition) };
                (taken, self.new.and(active.masks[part], taken))
            };
            let (taken, masks): (Vec<Value>, Vec<Value>) =
                (0..active.masks.len()).map(narrow).unzip();
            let (side, cold) = (old.side(truth), old.cold && truth);
            let may_skip = cold || self.is_worth_skipping(side);
            let needed = if may_skip { self.any(&masks) } else { Value::TRUE };
            let active = Active { masks, some: may_skip };
            results = self.branch(needed, cold, |this, runs| {
                if !runs {
                    return results.clone();
                }
                this.block(side, &active);
                let yields = this.gather(&side.yields, &slots);
                let merge = |((&(_, part), own), &other): ((&(usize, usize), Value), &Value)| {
                    this.new.select(taken[part], own, other)
                };
                slots.iter().zip(yields).zip(&results).map(merge).collect()
            });
        }
        self.scatter(&old.results, &slots, &results);
    }

    fn is_worth_skipping(&self, side: &Block) -> bool {
        let writes = side.accesses().iter().any(|access| access.writes());
        writes || side.has_loop() || side.size(self.old) * self.tile.count > SKIP_SIZE
    }

    fn any_reason(&mut self, reasons: &[(Value, bool)], part: usize) -> Value {
        reasons.iter().fold(Value::FALSE, |either, &(value, truth)| {
            let value = self.get(value, part);
            let holds = if truth { value } else { self.new.not(value) };
            self.new.or(either, holds)
        })
    }

    /// Runs the trips that every active item completes, and returns the parameters of the next.
    fn until_one_leaves(&mut self, old: &Loop, active: &Active, initial: &[Value]) -> Values {
        let (slots, params) = (self.slots(&old.params), self.new.open_loop(initial, &[]));
        self.scatter(&old.params, &slots, &params);
        for stmt in &old.body.stmts {
            let Stmt::Break(exit) = stmt else {
                self.stmt(stmt, active);
                continue;
            };
            let (shared, own): (Vec<_>, Vec<_>) =
                reasons(self.old, exit.condition, true, REASON_DEPTH)
                    .into_iter()
                    .partition(|&(value, _)| self.uniformity.axes(value) & self.tile.axes == 0);
            let all_leave = self.any_reason(&shared, 0);
            self.new.break_if(all_leave, &params);
            let leaves = |part: usize| {
                let condition = self.any_reason(&own, part);
                self.new.and(active.masks[part], condition)
            };
            let leaving: Vec<Value> = (0..active.masks.len()).map(leaves).collect();
            let one_leaves = self.any(&leaving);
            self.new.break_if(one_leaves, &params);
        }
        let yields = self.gather(&old.body.yields, &slots);
        let types: Vec<Type> = params.iter().map(|&param| self.new.ty(param)).collect();
        self.new.close_loop(&yields, &types, old.notes)
    }

    /// A loop that items leave at different times carries their masks and results so far.
    fn repeat(&mut self, old: &Loop, active: &Active) {
        let diverges = self.uniformity.exit_axes(old) & self.tile.axes != 0;
        let (param_slots, result_slots) = (self.slots(&old.params), self.slots(&old.results));
        let mut initial = self.gather(&old.initial, &param_slots);
        if diverges && self.plan.has(Choice::InStep) && can_start_again(old) {
            initial = self.until_one_leaves(old, active, &initial);
        }
        if diverges {
            initial.extend(self.unused(&old.results, &result_slots));
            initial.extend(active.masks.iter().copied());
        }
        let params = self.new.open_loop(&initial, &[]);
        self.scatter(&old.params, &param_slots, &params);
        let (mut results, mut active) = (Values::new(), active.clone());
        if diverges {
            let (so_far, masks) = params[param_slots.len()..].split_at(result_slots.len());
            (results, active.masks) = (so_far.into(), masks.into());
        }
        for stmt in &old.body.stmts {
            let Stmt::Break(exit) = stmt else {
                self.stmt(stmt, &active);
                continue;
            };
            let values = self.gather(&exit.values, &result_slots);
            if !diverges {
                let condition = self.get(exit.condition, 0);
                self.new.break_if(condition, &values);
                continue;
            }
            for (index, &(position, part)) in result_slots.iter().enumerate() {
                let running =
                    self.wanted(&active, part, self.uniformity.axes(old.results[position]));
                results[index] = self.new.select(running, values[index], results[index]);
            }
            for part in 0..self.tile.count {
                let condition = self.get(exit.condition, part);
                active.masks[part] = self.new.and_not(active.masks[part], condition);
            }
            let some_left = self.any(&active.masks);
            let none_left = self.new.not(some_left);
            self.new.break_if(none_left, &results);
        }
        let mut yields = self.gather(&old.body.yields, &param_slots);
        if diverges {
            yields.extend(results.into_iter().chain(active.masks));
        }
        let types: Vec<Type> =
            result_slots.iter().map(|&(position, _)| self.old.ty(old.results[position])).collect();
        let results = self.new.close_loop(&yields, &types, old.notes);
        self.scatter(&old.results, &result_slots, &results);
    }
}
