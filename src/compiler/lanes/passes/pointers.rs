//! Gives every access a region known at compile time, by trying each that its pointer could have.
//!
//! A pointer is a region number and an offset. It becomes one 64-bit address only when the source
//! stores it or treats it as an integer.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::binary::block;
use crate::compiler::lanes::{
    Access, Builder, Compare, Def, Kernel, Op, Pass, RegionId, Rewriter, Space, Stmt, Type, Value,
    Values, rewrite,
};

/// Each region that is not a buffer gets addresses of its own, far above any real one.
const SYNTHETIC_SPAN_BITS: u32 = 40;

/// The address that stands for the start of a region that is not a buffer.
pub fn synthetic_address(region: RegionId) -> u64 {
    1 << 62 | u64::from(region.0) << SYNTHETIC_SPAN_BITS
}

/// Which regions a region number can be.
pub(super) struct Origins<'a> {
    kernel: &'a Kernel,
    /// The values that each result of an `if` or loop, and each parameter, can take.
    sources: FxHashMap<Value, Values>,
    /// The region operand of every [`Op::Address`].
    address_regions: Vec<Value>,
}

impl<'a> Origins<'a> {
    pub fn of(kernel: &'a Kernel) -> Self {
        let (mut sources, mut address_regions) =
            (FxHashMap::<Value, Values>::default(), Vec::new());
        let mut flow = |into: &[Value], from: &[Value]| {
            into.iter()
                .zip(from)
                .for_each(|(&into, &from)| sources.entry(into).or_default().push(from));
        };
        kernel.body.walk(&mut |stmt| match stmt {
            Stmt::If(branch) => {
                stmt.blocks().for_each(|block| flow(&branch.results, &block.yields))
            }
            Stmt::Loop(repeat) => {
                flow(&repeat.params, &repeat.initial);
                flow(&repeat.params, &repeat.body.yields);
                repeat.breaks().for_each(|exit| flow(&repeat.results, &exit.values));
            }
            Stmt::Let(value) => {
                if let Some((Op::Address, &[region, _])) = kernel.op(*value) {
                    address_regions.push(region);
                }
            }
            _ => {}
        });
        Self { kernel, sources, address_regions }
    }

    /// The regions that `numbers` are seen to come from, and whether any comes from an address.
    fn trace(&self, numbers: &[Value]) -> (BTreeSet<RegionId>, bool) {
        let (mut regions, mut is_open) = (BTreeSet::new(), false);
        let (mut pending, mut seen) = (numbers.to_vec(), FxHashSet::default());
        while let Some(number) = pending.pop() {
            match (self.kernel.def(number), self.sources.get(&number)) {
                _ if !seen.insert(number) => {}
                (Def::Unused, _) => {}
                (Def::Const(id), _) => _ = regions.insert(RegionId(*id as u32)),
                (Def::Op(Op::Select, operands), _) => pending.extend(&operands[1..]),
                (_, Some(sources)) => pending.extend(sources),
                _ => is_open = true,
            }
        }
        (regions, is_open)
    }

    /// The regions whose address is taken.
    pub fn addressed(&self) -> BTreeSet<RegionId> {
        self.trace(&self.address_regions).0
    }
}

pub fn resolve_pointers(kernel: &Kernel) -> Kernel {
    let origins = Origins::of(kernel);
    let mut reachable = origins.addressed();
    let printing = block::Slots::of_role(&kernel.signature, block::Role::Printing);
    let is_named = |id: &RegionId| {
        kernel.region(*id).space == Space::Global
            && kernel
                .region(*id)
                .slot
                .is_some_and(|slot| slot != block::STATUS && Some(slot) != printing)
            && kernel.image_kind(*id).is_none()
    };
    reachable.extend((0..kernel.regions.len() as u32).map(RegionId).filter(is_named));
    reachable.insert(RegionId::NOWHERE);
    rewrite(kernel, &mut Resolve { origins, reachable })
}

struct Resolve<'a> {
    origins: Origins<'a>,
    /// Where an address of unknown origin may point.
    reachable: BTreeSet<RegionId>,
}

impl Pass for Resolve<'_> {
    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        match stmt {
            Stmt::Let(value) => match self.lower(cx, *value) {
                Some(new) => cx.set(*value, new),
                None => cx.copy(self, stmt),
            },
            Stmt::Access(access) if access.region == RegionId::UNRESOLVED => {
                self.dispatch(cx, access)
            }
            _ => cx.copy(self, stmt),
        }
    }
}

impl Resolve<'_> {
    fn candidates(&self, number: Value) -> Vec<RegionId> {
        let (mut regions, is_open) = self.origins.trace(&[number]);
        if is_open || regions.is_empty() {
            regions.extend(&self.reachable);
        }
        regions.into_iter().collect()
    }

    fn lower(&self, cx: &mut Rewriter<'_>, value: Value) -> Option<Value> {
        let (op @ (Op::Address | Op::RegionOf | Op::OffsetOf), old) = cx.old.op(value)? else {
            return None;
        };
        let operands = cx.get_all(old);
        let new = &mut cx.new;
        if op == Op::Address {
            let base = base_of(new, operands[0], self.candidates(old[0]));
            return Some(new.binary(Op::Add, base, operands[1]));
        }
        let number = self.locate(new, operands[0]);
        let base = base_of(new, number, self.reachable.iter().copied());
        Some(if op == Op::RegionOf { number } else { new.binary(Op::Sub, operands[0], base) })
    }

    /// The number of the region that holds `address`. Later tests win: an address inside a buffer
    /// over one just past the end of another, and a writable buffer over a read-only alias.
    fn locate(&self, new: &mut Builder, address: Value) -> Value {
        let mut regions: Vec<RegionId> =
            self.reachable.iter().copied().filter(|&id| id != RegionId::NOWHERE).collect();
        regions.sort_by_key(|&id| new.kernel.region(id).writable);
        let mut number = new.word(RegionId::NOWHERE.0);
        for test in [Compare::BelowEq, Compare::Below] {
            for &id in &regions {
                let start = base(new, id);
                let offset = new.binary(Op::Sub, address, start);
                let inside = match buffer_slot(&new.kernel, id) {
                    Some(slot) => {
                        let size = new.launch(Type::I64, slot + block::SLOT_SIZE);
                        let (fits, is_real) =
                            (new.cmp(test, offset, size), new.cmp_int(Compare::Ne, start, 0));
                        new.and(fits, is_real)
                    }
                    None if test == Compare::Below => continue,
                    None => {
                        let centred =
                            new.binary_int(Op::Add, offset, 1 << (SYNTHETIC_SPAN_BITS - 1));
                        new.cmp_int(Compare::Below, centred, 1 << SYNTHETIC_SPAN_BITS)
                    }
                };
                let this = new.word(id.0);
                number = new.select(inside, this, number);
            }
        }
        number
    }

    fn dispatch(&self, cx: &mut Rewriter<'_>, old: &Access) {
        let Some((Op::Address, &[number, offset])) = cx.old.op(old.index) else {
            unreachable!("an unresolved access has an address")
        };
        let access = Access { index: cx.get(offset), ..cx.translate(old) };
        let (ty, count) = (cx.old.result_type(&old.results), old.results.len());
        let mut results = Values::from_elem(cx.new.unused(ty), count);
        let (candidates, number) = (self.candidates(number), cx.get(number));
        for &region in &candidates {
            let is_here = if candidates.len() == 1 {
                Value::TRUE
            } else {
                cx.new.cmp_int(Compare::Eq, number, region.0.into())
            };
            results = cx.new.branch(is_here, false, |new, truth| {
                if truth {
                    new.access(Access { region, ..access.clone() }, ty, count)
                } else {
                    results.clone()
                }
            });
        }
        cx.set_all(&old.results, &results);
    }
}

fn buffer_slot(kernel: &Kernel, id: RegionId) -> Option<u32> {
    let region = kernel.region(id);
    region.slot.filter(|_| region.space == Space::Global && region.param.is_some())
}

fn base(new: &mut Builder, id: RegionId) -> Value {
    match buffer_slot(&new.kernel, id) {
        Some(slot) => new.launch(Type::I64, slot),
        None if id == RegionId::NOWHERE => new.int(Type::I64, 0),
        None => new.constant(Type::I64, synthetic_address(id)),
    }
}

/// The address of the region with this number, which is one of `candidates`.
fn base_of(
    new: &mut Builder,
    number: Value,
    candidates: impl IntoIterator<Item = RegionId>,
) -> Value {
    let mut address = new.unused(Type::I64);
    for id in candidates {
        let (is_this, start) = (new.cmp_int(Compare::Eq, number, id.0.into()), base(new, id));
        address = new.select(is_this, start, address);
    }
    address
}
