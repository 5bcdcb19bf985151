//! Makes every access safe: proved so from ranges, or masked by a test and reported if it fails.
//!
//! The proofs use only the kernel as it stands, so passes before this one cannot make it unsafe.
//! Those after it must keep the meaning of every access. The one exception is an image, whose builtins
//! compare each place with its size, and report a fault by an access that cannot be a texel's.

use super::faults::{Fault, report};
use crate::binary::{Facts, SiteKind};
use crate::compiler::lanes::{
    Access, Block, Builder, Compare, Def, Kernel, Op, Pass, RegionId, Rewriter, Stmt, Type, Value,
    Values,
};

/// One branch reports this many checks; more would keep too many indices alive.
const FAULTS_PER_REPORT: usize = 12;
/// The most that a 64-bit index's scale grows to, and how deep its terms are looked for.
const MAX_SCALE: u32 = 16;
const INDEX_DEPTH: u32 = 5;

/// Guards the kernel. Unless `checked`, only accesses that are always wrong are caught.
///
/// `leaves` says that the back end runs nothing after a fault's note. Each note then comes before
/// its access, which needs no mask.
pub fn guard(kernel: &Kernel, checked: bool, leaves: bool) -> Kernel {
    // A proof that took a filler for zero must not see it become something else.
    let mut settled = Kernel { guarded: true, ..kernel.clone() };
    for info in settled.values.iter_mut().filter(|info| info.def == Def::Unused) {
        info.def = Def::Const(0);
    }
    Rewriter::new(&settled).run(&mut Guard { checked, leaves })
}

struct Guard {
    checked: bool,
    leaves: bool,
}

impl Pass for Guard {
    fn block(&mut self, cx: &mut Rewriter<'_>, block: &Block) -> Values {
        let mut faults = Vec::new();
        for stmt in &block.stmts {
            if faults.len() >= FAULTS_PER_REPORT || !matches!(stmt, Stmt::Let(_) | Stmt::Access(_))
            {
                report(&mut cx.new, &std::mem::take(&mut faults));
            }
            match stmt {
                Stmt::Access(old) => {
                    let mut access = cx.translate(old);
                    cx.new.simplify_address(&mut access);
                    self.check(&mut cx.new, &mut access, &mut faults);
                    cx.emit(access);
                }
                _ => cx.copy(self, stmt),
            }
        }
        report(&mut cx.new, &faults);
        cx.get_all(&block.yields)
    }
}

impl Guard {
    fn check(&self, new: &mut Builder, access: &mut Access, faults: &mut Vec<Fault>) {
        let mut require = |new: &mut Builder, access: &mut Access, holds: Value, kind: SiteKind| {
            let failed = new.and_not(access.mask, holds);
            let fault =
                Fault { failed, kind, location: access.location, access: Some(access.clone()) };
            if !self.leaves || holds == Value::FALSE {
                access.mask = new.and(access.mask, holds);
            }
            if self.leaves {
                report(new, &[fault]);
                new.assume(failed, false);
            } else if failed != Value::FALSE {
                faults.push(fault);
            }
        };
        if access.region == RegionId::NOWHERE {
            return require(new, access, Value::FALSE, SiteKind::WildPointer);
        }
        if access.writes() && !new.kernel.region(access.region).writable {
            return require(new, access, Value::FALSE, SiteKind::ReadOnly);
        }
        // An image's builtins vouch for a texel's index, which is 32 bits wide. A refusal's is not.
        let is_image = new.kernel.image_kind(access.region).is_some();
        let needs_check = if is_image { new.ty(access.index) == Type::I64 } else { self.checked };
        if needs_check && !new.is_in_bounds(access) {
            let kind = if access.writes() {
                SiteKind::StoreOutOfBounds
            } else {
                SiteKind::LoadOutOfBounds
            };
            let narrow = narrowed(new, access);
            let holds = in_bounds(new, narrow.as_ref().unwrap_or(access));
            require(new, access, holds, kind);
            if let Some(Access { index, scale, .. }) =
                narrow.filter(|it| new.alignment(it) >= it.width)
            {
                (access.index, access.scale) = (index, scale);
            }
        }
        if self.checked && new.alignment(access) < access.width {
            let holds = aligned(new, access);
            require(new, access, holds, SiteKind::Misaligned);
        }
    }
}

/// The access with a 32-bit index, if that is in bounds just where its own 64-bit one is, and is
/// then the same place. `pointer + i` makes such indices, and vectors of them are slow.
fn narrowed(new: &mut Builder, access: &Access) -> Option<Access> {
    let range = new.range(access.index);
    let shift = range.zeros.min((MAX_SCALE / access.scale).max(1).ilog2());
    let (lo, hi) = (range.lo >> shift, range.hi >> shift);
    // Every index in bounds lies within 2^29 of zero, so these can wrap to none of them.
    let is_near = lo > -(1 << 32) + (1 << 29) && hi < (1 << 32) - (1 << 29);
    let size = new.kernel.region(access.region).size.unwrap_or(Facts::SMALL_BYTES);
    let reach = size + u64::from(access.displacement.unsigned_abs());
    let is_short =
        new.kernel.is_small(access.region) && reach / u64::from(access.scale << shift) < 1 << 29;
    if new.ty(access.index) != Type::I64 || !is_near || !is_short {
        return None;
    }
    let index = quotient(new, access.index, shift, INDEX_DEPTH)?;
    Some(Access { index, scale: access.scale << shift, ..access.clone() })
}

/// The low word of `value >> shift`, if every term of the sum has that many trailing zeros.
fn quotient(new: &mut Builder, value: Value, shift: u32, depth: u32) -> Option<Value> {
    let (depth, divides) = (depth.checked_sub(1)?, |number: i64| number.trailing_zeros() >= shift);
    if let Some(constant) = new.kernel.signed_constant(value) {
        return divides(constant).then(|| new.int(Type::I32, constant >> shift));
    }
    if let Some((part, factor)) = new.kernel.as_multiple(value).filter(|it| divides(it.1)) {
        let part = new.convert(part, Type::I32);
        return Some(new.binary_int(Op::Mul, part, factor >> shift));
    }
    match new.kernel.op(value)? {
        (op @ (Op::Add | Op::Sub), &[a, b]) => {
            let (a, b) = (quotient(new, a, shift, depth)?, quotient(new, b, shift, depth)?);
            Some(new.binary(op, a, b))
        }
        (op @ (Op::Convert | Op::ConvertUnsigned), &[a]) if new.ty(a) == Type::I32 => {
            let op = if op == Op::Convert { Op::Shr } else { Op::ShrUnsigned };
            (new.range(a).zeros >= shift).then(|| new.binary_int(op, a, shift.into()))
        }
        _ => None,
    }
}

/// One unsigned comparison of the index with the number of indices that fit.
fn in_bounds(new: &mut Builder, access: &Access) -> Value {
    let (scale, displacement) = (i64::from(access.scale), i64::from(access.displacement));
    let ty = if new.kernel.is_small(access.region) { Type::I32 } else { Type::I64 };
    let size = new.region_size(access.region, ty);
    let first = -displacement.div_euclid(scale);
    let first_end = first * scale + displacement + i64::from(access.bytes());
    let room = new.binary_int(Op::Add, size, scale - first_end);
    let room = new.binary_int(Op::Max, room, 0);
    let count = new.binary_int(Op::DivUnsigned, room, scale);
    let mut count = new.convert(count, Type::I64);
    if new.ty(access.index) == Type::I32 {
        count = new.binary_int(Op::Min, count, (1 << 31) - first);
        count = new.convert(count, Type::I32);
    }
    let position = new.binary_int(Op::Sub, access.index, first);
    new.cmp(Compare::Below, position, count)
}

fn aligned(new: &mut Builder, access: &Access) -> Value {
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
