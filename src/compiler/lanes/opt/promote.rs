//! Puts private memory in registers, where every access to it is at a constant place.

use std::collections::{BTreeMap, BTreeSet};

use crate::compiler::lanes::{
    Access, Builder, If, Kernel, Loop, Op, Origins, Pass, RegionId, Rewriter, Space, Stmt, Type,
    Value, Values, rewrite,
};

/// Larger arrays would only be spilled again.
const MAX_BYTES: u64 = 1024;

pub(super) fn is_small_private(kernel: &Kernel, id: RegionId) -> bool {
    let region = kernel.region(id);
    region.space == Space::Private && region.size.is_some_and(|size| size <= MAX_BYTES)
}

/// The small private arrays that any of `accesses` is to.
pub(super) fn small_arrays(kernel: &Kernel, accesses: &[&Access]) -> BTreeSet<RegionId> {
    accesses.iter().map(|it| it.region).filter(|&id| is_small_private(kernel, id)).collect()
}

/// The byte offset of an access, if it is constant and in bounds.
pub(super) fn constant_offset(kernel: &Kernel, access: &Access) -> Option<u64> {
    let offset = access.offset(kernel.signed_constant(access.index)?);
    let room = kernel.region(access.region).size?.checked_sub(access.bytes().into())?;
    u64::try_from(offset).ok().filter(|&offset| offset <= room)
}

/// A byte of a region.
type Place = (RegionId, u64);

/// A run of bytes that no access divides, and the value that it now holds.
#[derive(Clone, Copy)]
struct Cell {
    bytes: u64,
    ty: Type,
    value: Option<Value>,
}

/// The kernel with such arrays in registers, or `None` if it has none.
pub fn promote(kernel: &Kernel) -> Option<Kernel> {
    let mut accesses = kernel.body.accesses();
    accesses.retain(|access| is_small_private(kernel, access.region));
    if accesses.is_empty() {
        return None;
    }
    let mut blocked = Origins::of(kernel).addressed();
    for access in &accesses {
        let is_plain = !access.is_atomic() && access.mask == Value::TRUE;
        if !is_plain || kernel.constant(access.index).is_none() {
            blocked.insert(access.region);
        }
    }
    accesses.retain(|access| !blocked.contains(&access.region));
    let cells = cut_into_cells(kernel, &accesses);
    (!cells.is_empty()).then(|| rewrite(kernel, &mut Promote { cells, blocked }))
}

fn cut_into_cells(kernel: &Kernel, accesses: &[&Access]) -> BTreeMap<Place, Cell> {
    let mut elements = Vec::new();
    for access in accesses {
        let Some(start) = constant_offset(kernel, access) else { continue };
        for (index, &value) in access.results.iter().chain(&access.data).enumerate() {
            let width = u64::from(access.width);
            elements.push(((access.region, start + index as u64 * width), width, kernel.ty(value)));
        }
    }
    let cuts: BTreeSet<Place> = elements
        .iter()
        .flat_map(|&((region, at), width, _)| [(region, at), (region, at + width)])
        .collect();
    let mut cells = BTreeMap::new();
    for ((region, at), width, ty) in elements {
        let inside: Vec<&Place> = cuts.range((region, at)..=(region, at + width)).collect();
        for pair in inside.windows(2) {
            let bytes = pair[1].1 - pair[0].1;
            let integer = if bytes > 4 { Type::I64 } else { Type::I32 };
            let cell = cells.entry(*pair[0]).or_insert(Cell { bytes, ty: integer, value: None });
            if bytes == width && ty.is_float() {
                cell.ty = ty;
            }
        }
    }
    cells
}

struct Promote {
    cells: BTreeMap<Place, Cell>,
    blocked: BTreeSet<RegionId>,
}

impl Pass for Promote {
    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        match stmt {
            Stmt::Access(access) => match self.start(cx.old, access) {
                Some(start) => self.access(cx, access, start),
                None => cx.copy(self, stmt),
            },
            Stmt::If(branch) => self.branch(cx, branch, &self.written(cx.old, stmt)),
            Stmt::Loop(repeat) => self.repeat(cx, repeat, &self.written(cx.old, stmt)),
            _ => cx.copy(self, stmt),
        }
    }
}

impl Promote {
    /// Where a promoted access starts. One that is out of bounds stays, to be reported.
    fn start(&self, kernel: &Kernel, access: &Access) -> Option<u64> {
        let is_promoted =
            is_small_private(kernel, access.region) && !self.blocked.contains(&access.region);
        constant_offset(kernel, access).filter(|_| is_promoted)
    }

    fn within(&self, region: RegionId, start: u64, bytes: u32) -> Vec<Place> {
        self.cells
            .range((region, start)..(region, start + u64::from(bytes)))
            .map(|(&place, _)| place)
            .collect()
    }

    /// The cells that a statement may store to.
    fn written(&self, kernel: &Kernel, stmt: &Stmt) -> Vec<Place> {
        let mut written = BTreeSet::new();
        for access in
            stmt.blocks().flat_map(|block| block.accesses()).filter(|access| access.writes())
        {
            if let Some(start) = self.start(kernel, access) {
                written.extend(self.within(access.region, start, access.bytes()));
            }
        }
        written.into_iter().collect()
    }

    fn read(&self, new: &mut Builder, places: &[Place]) -> Values {
        let value = |place: &Place| {
            let cell = self.cells[place];
            cell.value.unwrap_or_else(|| new.constant(cell.ty, 0))
        };
        places.iter().map(value).collect()
    }

    fn write(&mut self, places: &[Place], values: &[Value]) {
        for (place, &value) in places.iter().zip(values) {
            self.cells.entry(*place).and_modify(|cell| cell.value = Some(value));
        }
    }

    fn access(&mut self, cx: &mut Rewriter<'_>, access: &Access, start: u64) {
        for (index, &old) in access.results.iter().chain(&access.data).enumerate() {
            let at = start + index as u64 * u64::from(access.width);
            let (places, ty) = (self.within(access.region, at, access.width), cx.old.ty(old));
            if access.writes() {
                let value = cx.get(old);
                let pieces: Values = places
                    .iter()
                    .map(|place| extract(&mut cx.new, value, place.1 - at, self.cells[place]))
                    .collect();
                self.write(&places, &pieces);
            } else {
                let mut bits = cx.new.int(ty.integer(), 0);
                for (place, piece) in places.iter().zip(self.read(&mut cx.new, &places)) {
                    let piece = cx.new.bitcast(piece, cx.new.ty(piece).integer());
                    let piece = cx.new.convert_unsigned(piece, ty.integer());
                    let placed = cx.new.binary_int(Op::Shl, piece, 8 * (place.1 - at) as i64);
                    bits = cx.new.or(bits, placed);
                }
                let value = cx.new.bitcast(bits, ty);
                cx.set(old, value);
            }
        }
    }

    fn branch(&mut self, cx: &mut Rewriter<'_>, old: &If, written: &[Place]) {
        let (condition, before) = (cx.get(old.condition), self.read(&mut cx.new, written));
        let results = cx.branch(condition, old.cold, |cx, truth| {
            self.write(written, &before);
            let mut yields = self.block(cx, old.side(truth));
            yields.extend(self.read(&mut cx.new, written));
            yields
        });
        cx.set_all(&old.results, &results);
        self.write(written, &results[old.results.len()..]);
    }

    fn repeat(&mut self, cx: &mut Rewriter<'_>, old: &Loop, written: &[Place]) {
        let before = self.read(&mut cx.new, written);
        let (params, notes) = cx.open_loop(old, &before);
        self.write(written, &params);
        for stmt in &old.body.stmts {
            if let Stmt::Break(exit) = stmt {
                let (condition, mut values) = (cx.get(exit.condition), cx.get_all(&exit.values));
                values.extend(self.read(&mut cx.new, written));
                cx.new.break_if(condition, &values);
            } else {
                self.stmt(cx, stmt);
            }
        }
        let mut yields = cx.get_all(&old.body.yields);
        yields.extend(self.read(&mut cx.new, written));
        let mut types = cx.types(&old.results);
        types.extend(written.iter().map(|place| self.cells[place].ty));
        let results = cx.new.close_loop(&yields, &types, notes);
        cx.set_all(&old.results, &results);
        self.write(written, &results[old.results.len()..]);
    }
}

/// The bytes of `value` from `offset` on that belong in `cell`.
fn extract(new: &mut Builder, value: Value, offset: u64, cell: Cell) -> Value {
    let bits = new.bitcast(value, new.ty(value).integer());
    let shifted = new.binary_int(Op::ShrUnsigned, bits, 8 * offset as i64);
    let narrowed = new.convert(shifted, cell.ty.integer());
    let masked = new.binary_int(Op::And, narrowed, (u64::MAX >> (64 - 8 * cell.bytes)) as i64);
    new.bitcast(masked, cell.ty)
}
