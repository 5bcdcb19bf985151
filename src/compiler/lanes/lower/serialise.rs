//! Lets one tile of work-items stand in for a whole group, as a CPU core must.
//!
//! The code between two barriers is a *segment*, and runs in a loop over the group's tiles. Control
//! flow that holds a barrier is uniform by now, and stays outside those loops. A value that crosses
//! from one segment to another is computed again if that is cheap, and else kept in the workspace,
//! where private arrays go too.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::binary::Target;
use crate::compiler::lanes::{
    Access, AccessKind, Block, Builder, Compare, If, Kernel, Location, Loop, Op, Pass, Region,
    RegionId, Rewriter, Scope, Space, Stmt, Type, Uniformity, Value, Values,
};

/// The most work that is repeated in place of keeping a value.
const RECOMPUTE_COST: usize = 16;
/// Keeps a vector of lanes within one cache line.
const WORKSPACE_ALIGN: u32 = 64;

/// Returns a kernel whose group is one `tile`. Collectives must have been lowered.
pub fn serialise(kernel: &Kernel, tile: [u32; 3], target: Target) -> Kernel {
    let mut cx = Rewriter::new(kernel);
    let size = cx.new.group_size();
    cx.new.kernel.group = Some(tile);
    let tiles = match kernel.group {
        _ if !kernel.body.synchronises() => 1,
        Some(group) => (0..3).map(|axis| group[axis].div_ceil(tile[axis])).product(),
        None => target.max_group_items(),
    };
    let uniformity = Uniformity::of(kernel, Scope::Group);
    let (id, tile_number) = ([Value::FALSE; 3], Value::FALSE);
    let mut pass = Serialise {
        tile,
        tiles,
        size,
        id,
        tile_number,
        uniformity,
        recompute: FxHashMap::default(),
        kept: FxHashSet::default(),
        of_checks: FxHashSet::default(),
        slots: FxHashMap::default(),
        granules: FxHashMap::default(),
    };
    pass.move_private_arrays(&mut cx);
    pass.plan(kernel, &kernel.body);
    pass.outer(&mut cx, &kernel.body, &[], &[]);
    cx.new.finish()
}

struct Serialise {
    tile: [u32; 3],
    /// The tiles whose private data must be kept at once.
    tiles: u32,
    /// The size of the real group.
    size: [Value; 3],
    /// In a segment, the item's local id in the real group, and which tile it is in.
    id: [Value; 3],
    tile_number: Value,
    uniformity: Uniformity,
    /// What computing a value again costs, for those where that is allowed.
    recompute: FxHashMap<Value, usize>,
    /// The values that some other segment needs, and cannot compute again.
    kept: FxHashSet<Value>,
    /// The opaque indices, and the conditions that are made from them.
    of_checks: FxHashSet<Value>,
    slots: FxHashMap<Value, RegionId>,
    /// For each array of one item, the bytes that lie together before the next item's.
    granules: FxHashMap<RegionId, u32>,
}

/// Gives a value, which belongs to the control flow around a segment, the value of another.
type Assignment = (Value, Value);

fn note_definitions(stmt: &Stmt, defined: &mut FxHashSet<Value>) {
    stmt.any(&mut |inner| {
        defined.extend(inner.results());
        defined.extend(if let Stmt::Loop(repeat) = inner { &repeat.params[..] } else { &[] });
        false
    });
}

impl Pass for Serialise {
    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        match stmt {
            Stmt::Let(value) if let Some((Op::LocalId(axis), _)) = cx.old.op(*value) => {
                cx.set(*value, self.id[usize::from(axis)])
            }
            Stmt::Access(old) if self.granules.contains_key(&old.region) => {
                let whole = cx.translate(old);
                for element in 0..whole.count() {
                    let access = self.interleave(&mut cx.new, whole.element(element));
                    cx.emit(access);
                }
            }
            _ => cx.copy(self, stmt),
        }
    }
}

impl Serialise {
    fn tile_items(&self) -> u32 {
        self.tile.iter().product()
    }

    fn move_private_arrays(&mut self, cx: &mut Rewriter<'_>) {
        for access in cx
            .old
            .body
            .accesses()
            .into_iter()
            .filter(|access| cx.old.region(access.region).space == Space::Private)
        {
            let granule = self.granules.entry(access.region).or_insert(1);
            *granule = access.width.max(*granule);
        }
        for (id, &granule) in &self.granules {
            let region = &mut cx.new.kernel.regions[id.index()];
            let bytes = region.size.unwrap_or(0).next_multiple_of(granule.into());
            *region = Region::array(
                &region.name,
                Space::Workspace,
                bytes * u64::from(self.tile_items() * self.tiles),
                WORKSPACE_ALIGN,
            );
        }
    }

    /// Turns an access to one item's array into one where a tile's items lie side by side.
    fn interleave(&self, new: &mut Builder, access: Access) -> Access {
        let granule = i64::from(self.granules[&access.region]);
        let tile_bytes = new.kernel.region(access.region).size.unwrap_or(0) / u64::from(self.tiles);
        let (index, scale) = (new.convert(access.index, Type::I32), new.word(access.scale));
        let displacement = new.int(Type::I32, access.displacement.into());
        let offset = new.multiply_add(index, scale, displacement);
        let (row, within) = if i64::from(access.width) == granule {
            (offset, new.word(0))
        } else {
            let row = new.binary_int(Op::DivUnsigned, offset, granule);
            (
                new.binary_int(Op::Mul, row, granule),
                new.binary_int(Op::RemUnsigned, offset, granule),
            )
        };
        let (items, item) = (new.word(self.tile_items()), new.linear_local_id());
        let (tile_bytes, granule) = (new.word(tile_bytes as u32), new.word(granule as u32));
        let start = new.multiply_add(self.tile_number, tile_bytes, within);
        let start = new.multiply_add(row, items, start);
        let index = new.multiply_add(item, granule, start);
        Access { index, scale: 1, displacement: 0, align: access.width, ..access }
    }

    /// Finds the values that are used outside the segment that defines them.
    fn plan(&mut self, kernel: &Kernel, block: &Block) {
        let mut here = FxHashSet::default();
        for stmt in &block.stmts {
            if stmt.synchronises() {
                here.clear();
                stmt.operands(kernel).into_iter().for_each(|value| self.need(kernel, value));
                stmt.blocks().for_each(|inner| self.plan(kernel, inner));
                continue;
            }
            if let Stmt::Break(_) = stmt {
                here.clear();
            }
            note_definitions(stmt, &mut here);
            stmt.for_each_use(kernel, &mut |value| {
                if !here.contains(&value) {
                    self.need(kernel, value);
                }
            });
            if let Stmt::Let(value) = stmt {
                self.price(kernel, *value);
            }
        }
        // A varying yield is assigned within the last segment, and a uniform one fetched after it.
        for &value in &block.yields {
            if !here.contains(&value) || self.uniformity.is_uniform(value) {
                self.need(kernel, value);
            }
        }
    }

    fn price(&mut self, kernel: &Kernel, value: Value) {
        let Some((op, operands)) = kernel.op(value) else { return };
        let is_uniform = self.uniformity.is_uniform(value);
        let mut cost = Some(op.cost(kernel.ty(value)));
        for operand in operands.iter().filter(|&&operand| !self.uniformity.is_uniform(operand)) {
            // A uniform value may be needed between segments, where no item's values are.
            let operand_cost = self.recompute.get(operand).filter(|_| !is_uniform);
            cost = cost.zip(operand_cost).map(|(sum, cost)| sum + cost);
        }
        // A check and its access must see one index, and not two copies from memory.
        if kernel.is_opaque(value) || operands.iter().any(|it| self.of_checks.contains(it)) {
            self.of_checks.insert(value);
            self.recompute.insert(value, 0);
        } else if let Some(cost) = cost.filter(|&cost| cost <= RECOMPUTE_COST || is_uniform) {
            self.recompute.insert(value, cost);
        }
    }

    fn need(&mut self, kernel: &Kernel, value: Value) {
        if kernel.constant(value).is_none()
            && self.kept.insert(value)
            && self.recompute.contains_key(&value)
        {
            Stmt::Let(value).for_each_use(kernel, &mut |operand| self.need(kernel, operand));
        }
    }

    /// An access to the place where `value` is kept: one per item, or one for all if it is uniform.
    fn slot(&mut self, cx: &mut Rewriter<'_>, value: Value, kind: AccessKind) -> Access {
        let (width, is_uniform) =
            (cx.old.ty(value).bits().max(32) / 8, self.uniformity.is_uniform(value));
        let copies = if is_uniform { 1 } else { self.tile_items() * self.tiles };
        let region =
            || Region::array("kept", Space::Workspace, (width * copies).into(), WORKSPACE_ALIGN);
        let region = *self.slots.entry(value).or_insert_with(|| cx.new.kernel.add_region(region()));
        let access = Access::new(kind, region, cx.new.word(0), width);
        if is_uniform {
            return access;
        }
        let (items, item) = (cx.new.word(self.tile_items()), cx.new.linear_local_id());
        Access { index: cx.new.multiply_add(self.tile_number, items, item), ..access }
    }

    fn keep(&mut self, cx: &mut Rewriter<'_>, old: Value, mut value: Value) {
        if cx.new.ty(value) == Type::Bool {
            let (one, zero) = (cx.new.word(1), cx.new.word(0));
            value = cx.new.select(value, one, zero);
        }
        let store =
            Access { data: Values::from_elem(value, 1), ..self.slot(cx, old, AccessKind::Store) };
        cx.new.access(store, Type::I32, 0);
    }

    /// The new value for `old`, computed again or loaded if an earlier segment made it.
    fn fetch(&mut self, cx: &mut Rewriter<'_>, old: Value) -> Value {
        if cx.has(old) {
            return cx.get(old);
        }
        if self.recompute.contains_key(&old) {
            let stmt = Stmt::Let(old);
            stmt.for_each_use(cx.old, &mut |operand| _ = self.fetch(cx, operand));
            self.stmt(cx, &stmt);
        } else {
            let (load, ty) = (self.slot(cx, old, AccessKind::Load), cx.old.ty(old));
            let value = cx.new.access(load, if ty == Type::Bool { Type::I32 } else { ty }, 1)[0];
            let value =
                if ty == Type::Bool { cx.new.cmp_int(Compare::Ne, value, 0) } else { value };
            cx.set(old, value);
        }
        cx.get(old)
    }

    /// Emits `stmts`, and then `assignments` all at once, for every tile.
    fn segment(&mut self, cx: &mut Rewriter<'_>, stmts: &[Stmt], assignments: &[Assignment]) {
        let (mut defined, mut used) = (FxHashSet::default(), Vec::new());
        for stmt in stmts {
            note_definitions(stmt, &mut defined);
            stmt.for_each_use(cx.old, &mut |value| used.push(value));
        }
        used.extend(assignments.iter().map(|&(_, source)| source));
        used.retain(|value| !defined.contains(value));
        let outside = cx.new.nesting();
        // What every item would do alike, such as clearing a collective's cell, is done just once.
        let is_shared = |stmt: &Stmt| match stmt {
            Stmt::Access(it) if it.is_atomic() || self.granules.contains_key(&it.region) => false,
            Stmt::Let(_) | Stmt::Access(_) => {
                let operands = stmt.operands(cx.old);
                operands.iter().chain(stmt.results()).all(|&it| self.uniformity.is_uniform(it))
            }
            _ => false,
        };
        let axes = if assignments.is_empty() && stmts.iter().all(is_shared) { 0 } else { 3 };
        self.for_each_tile(cx, axes, &mut |pass, cx| {
            used.iter().for_each(|&value| _ = pass.fetch(cx, value));
            stmts.iter().for_each(|stmt| pass.stmt(cx, stmt));
            for &old in stmts.iter().flat_map(Stmt::results) {
                let value = cx.get(old);
                if pass.kept.contains(&old)
                    && !pass.recompute.contains_key(&old)
                    && !cx.new.outlives(value, outside)
                {
                    pass.keep(cx, old, value);
                }
            }
            let values: Values = assignments.iter().map(|&(_, source)| cx.get(source)).collect();
            assignments
                .iter()
                .zip(values)
                .for_each(|(&(target, _), value)| pass.keep(cx, target, value));
            if pass.tiles > 1 && stmts.iter().any(|stmt| !matches!(stmt, Stmt::Let(_))) {
                // If the tiles are unrolled, loading again beats spilling what an earlier one loaded.
                cx.new.barrier(false, Location::default());
            }
        });
    }

    /// Loops over the tiles along the first `axes` axes, skipping items past the group's edge.
    fn for_each_tile(
        &mut self,
        cx: &mut Rewriter<'_>,
        axes: usize,
        body: &mut dyn FnMut(&mut Self, &mut Rewriter<'_>),
    ) {
        let Some(axis) = axes.checked_sub(1) else { return body(self, cx) };
        let (size, side) = (self.size[axis], i64::from(self.tile[axis]));
        let outer_number =
            if axes == 3 || self.tiles == 1 { cx.new.word(0) } else { self.tile_number };
        let rounded = cx.new.binary_int(Op::Add, size, side - 1);
        let count = cx.new.binary_int(Op::DivUnsigned, rounded, side);
        let (zero, one) = (cx.new.word(0), cx.new.word(1));
        Builder::count_in(
            cx,
            |cx| &mut cx.new,
            [zero, count, one],
            |cx, index| {
                let (side, lane) = (cx.new.word(self.tile[axis]), cx.new.local_id(axis));
                self.id[axis] = cx.new.multiply_add(index, side, lane);
                self.tile_number = if self.tiles == 1 {
                    zero
                } else {
                    cx.new.multiply_add(outer_number, count, index)
                };
                if axis == 0 && cx.old.group.is_none() {
                    // It is never more, but that would take the verifier a long search.
                    let last = i64::from(self.tiles - 1);
                    self.tile_number = cx.new.binary_int(Op::MinUnsigned, self.tile_number, last);
                }
                let inside = if self.tile[axis] == 1 {
                    Value::TRUE
                } else {
                    cx.new.cmp(Compare::Lt, self.id[axis], size)
                };
                cx.when(inside, |cx| self.for_each_tile(cx, axis, body));
            },
        );
    }

    /// The assignments that hand `sources` to those of `targets` that differ between items.
    fn varying(&self, targets: &[Value], sources: &[Value]) -> Vec<Assignment> {
        let pairs = targets.iter().copied().zip(sources.iter().copied());
        pairs.filter(|&(target, _)| !self.uniformity.is_uniform(target)).collect()
    }

    /// Those of `sources` whose `targets` are uniform, and so pass through real control flow.
    fn uniform(&self, targets: &[Value], sources: &[Value]) -> Values {
        let pairs = targets.iter().zip(sources);
        pairs
            .filter(|(target, _)| self.uniformity.is_uniform(**target))
            .map(|(_, &source)| source)
            .collect()
    }

    fn fetch_uniform(
        &mut self,
        cx: &mut Rewriter<'_>,
        targets: &[Value],
        sources: &[Value],
    ) -> Values {
        self.uniform(targets, sources).into_iter().map(|source| self.fetch(cx, source)).collect()
    }

    /// Emits a block that may hold barriers, and whose yields go to `targets`. `exits` are the
    /// results of the loop that it is the body of, if any.
    fn outer(
        &mut self,
        cx: &mut Rewriter<'_>,
        block: &Block,
        targets: &[Value],
        exits: &[Value],
    ) -> Values {
        let mut start = 0;
        for (position, stmt) in block.stmts.iter().enumerate() {
            if !(stmt.synchronises() || matches!(stmt, Stmt::Break(_))) {
                continue;
            }
            let entering = if let Stmt::Loop(repeat) = stmt {
                self.varying(&repeat.params, &repeat.initial)
            } else {
                Vec::new()
            };
            self.segment(cx, &block.stmts[start..position], &entering);
            start = position + 1;
            match stmt {
                Stmt::If(branch) => self.outer_if(cx, branch),
                Stmt::Loop(repeat) => self.outer_loop(cx, repeat),
                Stmt::Break(exit) => {
                    let (condition, leaving) =
                        (self.fetch(cx, exit.condition), self.varying(exits, &exit.values));
                    cx.when(condition, |cx| self.segment(cx, &[], &leaving));
                    let values = self.fetch_uniform(cx, exits, &exit.values);
                    cx.new.break_if(condition, &values);
                }
                _ => cx.copy(self, stmt),
            }
        }
        self.segment(cx, &block.stmts[start..], &self.varying(targets, &block.yields));
        self.fetch_uniform(cx, targets, &block.yields)
    }

    fn outer_if(&mut self, cx: &mut Rewriter<'_>, old: &If) {
        let condition = self.fetch(cx, old.condition);
        let results = cx.branch(condition, old.cold, |cx, truth| {
            self.outer(cx, old.side(truth), &old.results, &[])
        });
        cx.set_all(&self.uniform(&old.results, &old.results), &results);
    }

    fn outer_loop(&mut self, cx: &mut Rewriter<'_>, old: &Loop) {
        let initial = self.fetch_uniform(cx, &old.params, &old.initial);
        let params = cx.new.open_loop(&initial, &[]);
        cx.set_all(&self.uniform(&old.params, &old.params), &params);
        let yields = self.outer(cx, &old.body, &old.params, &old.results);
        let uniform_results = self.uniform(&old.results, &old.results);
        let results = cx.new.close_loop(&yields, &cx.types(&uniform_results), old.notes);
        cx.set_all(&uniform_results, &results);
    }
}
