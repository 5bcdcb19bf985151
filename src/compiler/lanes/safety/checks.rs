//! Puts a check before every access that could be wrong, whether or not it ever is.
//!
//! [Another pass](super::eliminate) removes the checks that cannot fail. So the ranges that are used
//! here only choose a cheaper test: if one were wrong, the result would be a false fault.

use rustc_hash::FxHashMap;

use crate::binary::{Facts, SiteKind};
use crate::compiler::lanes::{
    Access, Builder, Compare, Def, Failure, Intent, Kernel, Op, Pass, Range, RegionId, Rewriter,
    Stmt, Type, Value,
};

/// The most that a 64-bit index's scale grows to, and how deep its terms are looked for.
const MAX_SCALE: u32 = 16;
const INDEX_DEPTH: u32 = 5;
/// The most elements in a record whose fields share a check.
const MAX_FIELDS: i64 = 16;

/// Without `checks_bounds`, only the accesses that are always wrong are caught.
pub fn insert_checks(kernel: &Kernel, checks_bounds: bool) -> Kernel {
    let mut cx = Rewriter::new(kernel);
    cx.new.kernel.keeps_loads = false;
    cx.run(&mut Checks { checks_bounds, tokens: FxHashMap::default() })
}

struct Checks {
    checks_bounds: bool,
    /// The token of the last check of each condition, under each mask.
    tokens: FxHashMap<(Value, Value), Value>,
}

impl Pass for Checks {
    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        let Stmt::Access(old) = stmt else {
            // On a CPU, what follows a barrier runs in another loop, which a token cannot reach.
            let is_apart = stmt.synchronises() || matches!(stmt, Stmt::Break(_));
            self.tokens.retain(|_, _| !is_apart);
            cx.copy(self, stmt);
            return self.tokens.retain(|_, _| !is_apart);
        };
        let mut access = cx.translate(old);
        cx.new.simplify_address(&mut access);
        if access.region != RegionId::STATUS {
            self.check(&mut cx.new, &mut access);
        }
        let mask = if old.intent == Intent::Probe { Value::FALSE } else { access.mask };
        cx.emit(Access { mask, intent: Intent::Needed, ..access });
    }
}

impl Checks {
    fn check(&mut self, new: &mut Builder, access: &mut Access) {
        let source = access.clone();
        let outside =
            if source.writes() { SiteKind::StoreOutOfBounds } else { SiteKind::LoadOutOfBounds };
        let always_wrong = match new.kernel.region(source.region) {
            _ if source.region == RegionId::NOWHERE => Some(SiteKind::WildPointer),
            region if source.writes() && !region.writable => Some(SiteKind::ReadOnly),
            _ => is_before_start(new, &source).then_some(outside),
        };
        if let Some(kind) = always_wrong {
            self.require(new, &source, Value::FALSE, kind);
            access.mask = Value::FALSE;
        } else if self.checks_bounds {
            let narrow = narrowed(new, &source).unwrap_or_else(|| source.clone());
            *access = by_record(new, &narrow).unwrap_or(narrow);
            let is_in_bounds = bound(new, access);
            access.tokens.push(self.require(new, &source, is_in_bounds, outside));
            if new.alignment(access) < access.width {
                let mut is_aligned = is_aligned(new, access);
                // A stray read that gives zero is no fault, however it is aligned.
                if new.kernel.forgives(&source) && source.intent == Intent::Probe {
                    let is_outside = new.not(is_in_bounds);
                    is_aligned = new.or(is_aligned, is_outside);
                }
                access.tokens.push(self.require(new, &source, is_aligned, SiteKind::Misaligned));
            }
        }
    }

    /// The token of a check that `condition` holds wherever `source` is made.
    fn require(
        &mut self,
        new: &mut Builder,
        source: &Access,
        condition: Value,
        kind: SiteKind,
    ) -> Value {
        let earlier = [source.mask, Value::TRUE].map(|mask| self.tokens.get(&(condition, mask)));
        if let Some(&token) = earlier.into_iter().flatten().find(|&&it| new.is_visible(it)) {
            return token;
        }
        let is_forgiven = kind == SiteKind::LoadOutOfBounds && new.kernel.forgives(source);
        if is_forgiven && source.intent == Intent::Probe {
            return Value::TRUE;
        }
        if is_forgiven || source.intent == Intent::Speculative {
            return new.check(condition, Failure::Skip);
        }
        let token = new.require(source.mask, condition, kind, source.location, Some(source));
        self.tokens.insert((condition, source.mask), token);
        token
    }
}

/// Whether an access can only be at a negative offset. That is how an image's builtins report a fault.
fn is_before_start(new: &mut Builder, access: &Access) -> bool {
    access.offset(new.range(access.index).hi) < 0
}

/// The access with a 32-bit index, if that is in bounds just where its own 64-bit one is, and is
/// then the same place. `pointer + i` makes such indices, and vectors of them are slow.
fn narrowed(new: &mut Builder, access: &Access) -> Option<Access> {
    let range = new.range(access.index);
    let shift = range.zeros.min((MAX_SCALE / access.scale).max(1).ilog2());
    let (lo, hi) = (range.lo >> shift, range.hi >> shift);
    // Every index in bounds lies from `first` to 2^29, so these can wrap to none of them.
    let first = first_index(access.displacement, access.scale << shift);
    let is_near = lo > -(1 << 32) + (1 << 29) && hi < (1 << 32) + first;
    let size = new.kernel.region(access.region).size.unwrap_or(Facts::SMALL_BYTES);
    let reach = size + u64::from(access.displacement.unsigned_abs());
    let is_short =
        new.kernel.is_small(access.region) && reach / u64::from(access.scale << shift) < 1 << 29;
    if new.ty(access.index) != Type::I64 || !is_near || !is_short {
        return None;
    }
    let sum = new.kernel.affine(access.index, |value, depth| {
        depth < INDEX_DEPTH && new.kernel.linear(value).is_some() && new.ty(value) == Type::I64
    });
    let divides = |number: i64| number.trailing_zeros() >= shift;
    let mut index = divides(sum.constant).then(|| new.int(Type::I32, sum.constant >> shift))?;
    for (term, factor) in sum.terms {
        let own_shift = shift.saturating_sub(factor.trailing_zeros());
        let term = match new.kernel.op(term).map(|(op, operands)| (op, operands.first().copied())) {
            _ if own_shift == 0 => new.convert(term, Type::I32),
            Some((op @ (Op::Convert | Op::ConvertUnsigned), Some(word)))
                if new.ty(word) == Type::I32 && new.range(word).zeros >= own_shift =>
            {
                let op = if op == Op::Convert { Op::Shr } else { Op::ShrUnsigned };
                new.binary_int(op, word, own_shift.into())
            }
            _ => return None,
        };
        let factor = new.int(Type::I32, factor >> (shift - own_shift));
        index = new.multiply_add(term, factor, index);
    }
    Some(Access { index, scale: access.scale << shift, ..access.clone() })
}

/// The access by its record's number, if its index is like `4 * number + field` for a byte or a short
/// from memory. The fields of one record then share an index, and often a check.
fn by_record(new: &mut Builder, access: &Access) -> Option<Access> {
    let sum = new.kernel.affine(access.index, |_, depth| depth < INDEX_DEPTH);
    let [(number, fields @ 2..=MAX_FIELDS)] = sum.terms[..] else { return None };
    let Range { lo, hi, .. } = new.range(number);
    let is_short = *new.kernel.def(number) == Def::Result && lo >= 0 && hi <= u16::MAX.into();
    let is_plain = [number, access.index].map(|it| new.ty(it)) == [Type::I32; 2]
        && (0..fields).contains(&sum.constant)
        && access.scale <= MAX_SCALE;
    (is_short && is_plain).then(|| Access {
        index: number,
        scale: access.scale * fields as u32,
        displacement: access.displacement + sum.constant as i32 * access.scale as i32,
        ..access.clone()
    })
}

/// The least index whose offset, `index * scale + displacement`, is not negative.
fn first_index(displacement: i32, scale: u32) -> i64 {
    -i64::from(displacement).div_euclid(scale.into())
}

/// Makes the index of `access` opaque and count from zero, and returns whether it is in bounds.
///
/// Let `end` be where the access at the [`first_index`] ends. Each further index ends `scale` later, so
/// `count = (size - end) / scale + 1` indices fit, or none if `size < end`. One unsigned comparison,
/// `index - first < count`, then tests both ends, as a negative number reads as a huge one.
fn bound(new: &mut Builder, access: &mut Access) -> Value {
    let (scale, is_small) = (i64::from(access.scale), new.kernel.is_small(access.region));
    let mut first = first_index(access.displacement, access.scale);
    if first < 0 && !is_small && new.ty(access.index) == Type::I32 {
        // In a huge buffer, `index - first` might not fit 32 bits.
        match new.range(access.index) {
            Range { lo: 0.., hi, .. } if hi - first <= i32::MAX.into() => {}
            Range { lo: 0.., .. } => first = 0,
            _ => access.index = new.convert(access.index, Type::I64),
        }
    }
    access.displacement += (first * scale) as i32;
    let position = new.binary_int(Op::Sub, access.index, first);
    access.index = new.unary(Op::Opaque(access.region.0), position);

    let mut count = new.indices_within(access, if is_small { Type::I32 } else { Type::I64 });
    if new.ty(count) == Type::I64 && new.ty(position) == Type::I32 {
        // What lies past this is a negative index that has wrapped.
        count = new.binary_int(Op::Min, count, (1 << 31) - first.max(0));
    }
    let count = new.convert(count, new.ty(position));
    new.cmp(Compare::Below, access.index, count)
}

fn is_aligned(new: &mut Builder, access: &Access) -> Value {
    let region = new.kernel.region(access.region);
    let slot = region.slot.filter(|_| region.align < access.width);
    let (index, scale) = (new.convert(access.index, Type::I32), new.word(access.scale));
    let displacement = new.int(Type::I32, access.displacement.into());
    let mut address = new.multiply_add(index, scale, displacement);
    if let Some(slot) = slot {
        let base = new.launch(Type::I32, slot);
        address = new.binary(Op::Add, address, base);
    }
    let low_bits = new.binary_int(Op::And, address, i64::from(access.width) - 1);
    new.cmp_int(Compare::Eq, low_bits, 0)
}
