//! Lowers the operations of sub-groups that have [converged](crate::compiler::lanes::safety::converge_sub_groups).
//!
//! Everything is built from a shuffle, in which each item reads a value of another lane. Sums make
//! the same shuffles on every device, so their order depends on the sub-group's size alone.

use crate::binary::Target;
use crate::compiler::lanes::{
    Block, Builder, CollectiveKind, Combine, Compare, Kernel, Location, Op, Pass, Region, RegionId,
    Rewriter, Space, Stmt, SubGroup, SubGroupKind, Type, Value, Values, rewrite,
};

pub const WARP: u32 = 32;

pub fn lower_sub_groups(kernel: Kernel, target: Target) -> Kernel {
    match kernel.body.sub_group_size() {
        Some(_) => rewrite(&kernel, &mut Shuffler::on(target)),
        None => kernel,
    }
}

/// How a device's items hand each other values: by NVIDIA's shuffles, through local memory within
/// a Gen thread, or through a CPU's workspace and a barrier.
pub(super) struct Shuffler {
    target: Target,
    /// The values that every item has put in memory, and that are still there.
    published: Vec<(Value, RegionId)>,
    /// Gen's arrays, for values of 32 and of 64 bits.
    shared: [Option<RegionId>; 2],
    /// The next block is the body of a loop that exchanges values.
    opens_loop: bool,
}

/// An item's place among sub-groups of one size.
#[derive(Clone, Copy)]
pub(super) struct Place {
    size: u32,
    item: Value,
    lane: Value,
    /// The item in lane 0.
    first: Value,
    /// The number of lanes that have an item.
    count: Value,
}

impl Place {
    pub fn of(new: &mut Builder, size: u32) -> Self {
        let (item, items) = (new.linear_local_id(), new.group_items());
        let first = new.binary_int(Op::And, item, -i64::from(size));
        let count = match new.kernel.constant(items) {
            Some(items) if items.is_multiple_of(size.into()) => new.word(size),
            _ => {
                let left = new.binary(Op::Sub, items, first);
                new.binary_int(Op::Min, left, size.into())
            }
        };
        Self { size, item, lane: new.binary_int(Op::RemUnsigned, item, size.into()), first, count }
    }

    /// Where the sub-group starts in its warp.
    fn first_in_warp(self, new: &mut Builder) -> Value {
        new.binary_int(Op::And, self.item, (WARP - self.size).into())
    }
}

impl Pass for Shuffler {
    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        let Stmt::SubGroup(old) = stmt else {
            self.opens_loop = matches!(stmt, Stmt::Loop(_)) && stmt.uses_sub_group();
            return cx.copy(self, stmt);
        };
        let operands = cx.get_all(&old.operands);
        let result = self.lower(&mut cx.new, old, &operands);
        cx.set_all(&old.results, result.as_slice());
    }

    fn block(&mut self, cx: &mut Rewriter<'_>, block: &Block) -> Values {
        if std::mem::take(&mut self.opens_loop) && self.target.is_cpu() {
            // This trip must not overwrite what an item has yet to read in the last.
            cx.new.barrier(false, Location::default());
        }
        let outside = std::mem::take(&mut self.published);
        block.stmts.iter().for_each(|stmt| self.stmt(cx, stmt));
        self.published = if self.target.is_cpu() { outside } else { Vec::new() };
        cx.get_all(&block.yields)
    }
}

impl Shuffler {
    pub fn on(target: Target) -> Self {
        Self { target, published: Vec::new(), shared: [None; 2], opens_loop: false }
    }

    /// Forgets what is in memory, as other code may have run since.
    pub fn forget(&mut self) -> &mut Self {
        self.published.clear();
        self
    }

    fn lower(&mut self, new: &mut Builder, old: &SubGroup, operands: &[Value]) -> Option<Value> {
        let place = Place::of(new, old.size);
        Some(match old.kind {
            SubGroupKind::Barrier => {
                self.barrier(new, old.size);
                return None;
            }
            SubGroupKind::Ballot => self.ballot(new, place, operands[0]),
            SubGroupKind::Shuffle => {
                let source = new.binary_int(Op::RemUnsigned, operands[1], old.size.into());
                let zero = new.constant(new.ty(operands[0]), 0);
                self.read(new, place, operands[0], source, zero)
            }
            SubGroupKind::Collective(CollectiveKind::Reduce, combine) => {
                self.reduce(new, place, combine, operands[0])
            }
            SubGroupKind::Collective(CollectiveKind::InclusiveScan, combine) => {
                self.scan(new, place, combine, operands[0])
            }
            SubGroupKind::Collective(CollectiveKind::ExclusiveScan, combine) => {
                let inclusive = self.scan(new, place, combine, operands[0]);
                self.shift_up(new, place, combine, inclusive, 1)
            }
        })
    }

    fn barrier(&self, new: &mut Builder, size: u32) {
        if self.target.is_cpu() {
            new.barrier(false, Location::default());
        } else {
            new.sub_group(SubGroupKind::Barrier, size, &[]);
        }
    }

    fn ballot(&mut self, new: &mut Builder, place: Place, condition: Value) -> Value {
        let all_lanes = new.word(u32::MAX >> (u32::BITS - place.size));
        if self.target == Target::Nvidia {
            let warp = new.sub_group(SubGroupKind::Ballot, WARP, &[condition])[0];
            let first = place.first_in_warp(new);
            let own = new.binary(Op::ShrUnsigned, warp, first);
            return new.and(own, all_lanes);
        }
        let (zero, one, size) = (new.word(0), new.word(1), new.word(place.size));
        if condition == Value::TRUE {
            let missing = new.binary(Op::Sub, size, place.count);
            return new.binary(Op::ShrUnsigned, all_lanes, missing);
        }
        let bit = new.binary(Op::Shl, one, place.lane);
        let vote = new.select(condition, bit, zero);
        self.reduce(new, place, Combine::Or, vote)
    }

    /// Runs of 1, 2, 4... lanes pair up. Each reads the other's first lane, which is there if any is.
    fn reduce(&mut self, new: &mut Builder, place: Place, combine: Combine, value: Value) -> Value {
        let identity = identity(new, combine, value);
        (0..place.size.ilog2()).fold(value, |own, round| {
            let partner = new.binary_int(Op::Xor, place.lane, 1 << round);
            let source = new.binary_int(Op::And, partner, i64::from(place.size) - (1 << round));
            let other = self.read(new, place, own, source, identity);
            new.binary(combine.op(), own, other)
        })
    }

    /// An inclusive scan, in which each round doubles the distance that is covered.
    pub fn scan(
        &mut self,
        new: &mut Builder,
        place: Place,
        combine: Combine,
        value: Value,
    ) -> Value {
        (0..place.size.ilog2()).fold(value, |own, round| {
            let below = self.shift_up(new, place, combine, own, 1 << round);
            new.binary(combine.op(), below, own)
        })
    }

    /// `value` in the lane `distance` below, or the identity in the first lanes.
    pub fn shift_up(
        &mut self,
        new: &mut Builder,
        place: Place,
        combine: Combine,
        value: Value,
        distance: i64,
    ) -> Value {
        let source = new.binary_int(Op::Sub, place.lane, distance);
        // No lane below this one is missing.
        let whole = Place { count: new.word(place.size), ..place };
        let identity = identity(new, combine, value);
        self.read(new, whole, value, source, identity)
    }

    /// `value` in lane `source`, or `otherwise` if that lane has no item.
    fn read(
        &mut self,
        new: &mut Builder,
        place: Place,
        value: Value,
        source: Value,
        otherwise: Value,
    ) -> Value {
        let exists = new.cmp(Compare::Below, source, place.count);
        let theirs = if self.target == Target::Nvidia {
            let first = place.first_in_warp(new);
            let source = new.binary(Op::Add, first, source);
            shuffle_words(new, value, source)
        } else {
            let region = self.publish(new, place, value);
            let source = new.binary_int(Op::RemUnsigned, source, place.size.into());
            let index = new.binary(Op::Add, place.first, source);
            new.load(region, index, new.ty(value))
        };
        new.select(exists, theirs, otherwise)
    }

    /// An array that holds each item's `value`, by linear id.
    fn publish(&mut self, new: &mut Builder, place: Place, value: Value) -> RegionId {
        if let Some(&(_, region)) = self.published.iter().rev().find(|it| it.0 == value) {
            return region;
        }
        let group = new.kernel.group;
        let items = group.map_or(self.target.max_group_items(), |group| group.iter().product());
        // A lane that has no item may be read, though what it holds is never used.
        let (items, bytes) = (items.next_multiple_of(SubGroup::MAX_SIZE), new.ty(value).bits() / 8);
        let array =
            |space, items: u32| Region::array("sub-group", space, (items * bytes).into(), 64);
        let region = if self.target.is_cpu() {
            // The spare end lets the last sub-groups be read with whole vectors too.
            new.kernel.add_region(array(Space::Workspace, items + SubGroup::MAX_SIZE))
        } else {
            self.published.clear();
            self.barrier(new, place.size);
            *self.shared[usize::from(bytes == 8)]
                .get_or_insert_with(|| new.kernel.add_region(array(Space::Local, items)))
        };
        new.store(region, place.item, value, Value::TRUE);
        self.barrier(new, place.size);
        self.published.push((value, region));
        region
    }
}

fn identity(new: &mut Builder, combine: Combine, like: Value) -> Value {
    let ty = new.ty(like);
    new.constant(ty, combine.identity(ty))
}

/// Shuffles a value of any width within a warp.
fn shuffle_words(new: &mut Builder, value: Value, source: Value) -> Value {
    let ty = new.ty(value);
    let bits = new.bitcast(value, ty.integer());
    let mut moved = new.int(ty.integer(), 0);
    for start in (0..i64::from(ty.bits())).step_by(32) {
        let word = new.binary_int(Op::ShrUnsigned, bits, start);
        let word = new.convert(word, Type::I32);
        let word = new.sub_group(SubGroupKind::Shuffle, WARP, &[word, source])[0];
        let word = new.convert_unsigned(word, ty.integer());
        let word = new.binary_int(Op::Shl, word, start);
        moved = new.or(moved, word);
    }
    new.bitcast(moved, ty)
}
