//! Reshapes accesses into those that messages can do: dwords, a single byte or word, or a block.

use super::int64;
use crate::binary::Target;
use crate::binary::genx::isa::Message;
use crate::compiler::lanes::opt::{Joining, join_accesses};
use crate::compiler::lanes::{
    Access, AccessKind, Builder, Combine, Compare, Delta, Kernel, Location, LoopNotes, Op, Region,
    RegionId, Rewriter, Scope, Space, Stmt, Type, Uniformity, Value, Values, named_passes,
};

/// The most dwords for each lane in a message that is not a block.
pub const MAX_DWORDS: usize = 4;
/// Loads share a block only within runs of this many statements, as it takes up to four registers.
const BLOCK_WINDOW: usize = 192;
/// The bytes in a dword for each of 16 lanes.
const ROW_BYTES: i32 = 64;

named_passes! {
    SHAPE_MESSAGES = |kernel, _| {
        let mut cx = Rewriter::new(&kernel);
        let lock = create_lock(&mut cx);
        cx.run(&mut |cx: &mut Rewriter<'_>, stmt: &Stmt| reshape(cx, stmt, lock))
    };
    JOIN_BLOCKS = |kernel, job| join_blocks(kernel, job.target);
}

/// Makes one wide load of those that a block message may serve together, so that the verifier sees
/// the bytes between them. Selection reads only the elements that are used if it cannot use a block.
fn join_blocks(kernel: Kernel, target: Target) -> Kernel {
    let uniformity = Uniformity::of(&kernel, Scope::Thread);
    let has_rows = kernel.group.is_some_and(|[x, ..]| x.is_multiple_of(16));
    let extends = |kernel: &Kernel, run: &Access, next: &Access| {
        let has_blocks = match kernel.region(run.region).space {
            Space::Global => kernel.facts.small && kernel.facts.aligned,
            space => space == Space::Local && target == Target::Gen12Lp,
        };
        let distance = next.displacement - run.displacement;
        let fits = match uniformity.step(run.index, 0) {
            Delta::Exact(0) if has_rows || uniformity.is_uniform(run.index) => {
                (run.bytes()..=Message::MAX_BLOCK_BYTES - next.bytes()).contains(&(distance as u32))
            }
            Delta::Exact(step) if has_rows && step.checked_mul(run.scale.into()) == Some(4) => {
                (run.count(), next.count(), distance) == (1, 1, ROW_BYTES)
            }
            _ => false,
        };
        has_blocks && fits && (run.width, run.mask, distance % 4) == (4, Value::TRUE, 0)
    };
    join_accesses(kernel, &Joining { window: BLOCK_WINDOW, hoists_loads: true, extends: &extends })
}

/// Local memory has no 64-bit atomics. Sums whose old value nobody reads can do without.
fn needs_lock(kernel: &Kernel, access: &Access) -> bool {
    let is_local = kernel.region(access.region).space == Space::Local;
    let is_blind_sum = access.kind == AccessKind::Atomic(Combine::Add) && access.results.is_empty();
    is_local && access.is_atomic() && access.width == 8 && !is_blind_sum
}

/// Starts the kernel by making a free lock, if it needs one. All such atomics then take it.
fn create_lock(cx: &mut Rewriter<'_>) -> Option<RegionId> {
    cx.old.body.accesses().into_iter().find(|access| needs_lock(cx.old, access))?;
    let b = &mut cx.new;
    let lock = b.kernel.add_region(Region::array("lock", Space::Local, 4, 4));
    let (zero, id) = (b.word(0), b.linear_local_id());
    let is_first = b.cmp(Compare::Eq, id, zero);
    b.store(lock, zero, zero, is_first);
    b.barrier(false, Location::default());
    Some(lock)
}

/// `lock` guards 64-bit atomics on local memory.
fn reshape(cx: &mut Rewriter<'_>, stmt: &Stmt, lock: Option<RegionId>) -> Option<Values> {
    let Stmt::Access(old) = stmt else { return None };
    let access = cx.translate(old);
    let (ty, b) = (cx.old.result_type(&old.results), &mut cx.new);
    Some(match (old.is_atomic(), old.width) {
        (true, 8) => int64_atomic(b, access, ty, lock),
        (true, _) => return None,
        (false, 4..) => in_dwords(b, &access, ty),
        (false, _) => narrow_elements(b, &access),
    })
}

fn int64_atomic(b: &mut Builder, mut access: Access, ty: Type, lock: Option<RegionId>) -> Values {
    access.data = access.data.iter().map(|&value| b.bitcast(value, Type::I64)).collect();
    let count = access.results.len();
    let old = match (b.kernel.region(access.region).space, lock) {
        (Space::Local, Some(lock)) => Values::from_elem(under_lock(b, &access, lock), count),
        (Space::Local, None) => add_in_halves(b, &access),
        _ => b.access(access, Type::I64, count),
    };
    old.into_iter().map(|old| b.bitcast(old, ty)).collect()
}

/// Adds the low dword, and then the high one with the carry. It has no result.
fn add_in_halves(b: &mut Builder, access: &Access) -> Values {
    let add = |b: &mut Builder, offset: i32, term: Value, results: usize| {
        let (displacement, data) = (access.displacement + offset, Values::from_elem(term, 1));
        b.access(
            Access { displacement, data, width: 4, align: 4, ..access.clone() },
            Type::I32,
            results,
        )
    };
    let [low, high] = int64::halves(b, access.data[0]);
    let before = add(b, 0, low, 1)[0];
    let after = b.binary(Op::Add, before, low);
    let (carries, raised) = (b.cmp(Compare::Below, after, before), b.binary_int(Op::Add, high, 1));
    let high = b.select(carries, raised, high);
    add(b, 4, high, 0)
}

/// Loads or stores the bytes of `access` as `I32` units of `width` bytes.
fn in_units(b: &mut Builder, access: &Access, width: u32, data: &[Value]) -> Vec<Value> {
    let units = access.bytes().div_ceil(width) as usize;
    let per_message = if width == 4 { MAX_DWORDS } else { 1 };
    let mut results = Vec::new();
    for first in (0..units).step_by(per_message) {
        let count = per_message.min(units - first);
        let piece = Access {
            displacement: access.displacement + first as i32 * width as i32,
            data: data.get(first..first + count).unwrap_or_default().into(),
            width,
            align: width,
            ..access.clone()
        };
        results.extend(b.access(piece, Type::I32, if access.writes() { 0 } else { count }));
    }
    results
}

/// A load or store of elements of 4 or 8 bytes, whose results are of type `ty`.
fn in_dwords(b: &mut Builder, access: &Access, ty: Type) -> Values {
    if access.width == 4 {
        return b.access(access.clone(), ty, access.results.len());
    }
    let halves = |&value: &Value| {
        let bits = b.bitcast(value, Type::I64);
        int64::halves(b, bits)
    };
    let data: Vec<Value> = access.data.iter().flat_map(halves).collect();
    let dwords = in_units(b, access, 4, &data);
    let element = |&halves: &[Value; 2]| {
        let bits = int64::join(b, halves);
        b.bitcast(bits, ty)
    };
    dwords.as_chunks().0.iter().map(element).collect()
}

/// Packs elements into the largest units that the alignment and the size allow.
fn narrow_elements(b: &mut Builder, access: &Access) -> Values {
    if access.count() == 3 && access.align > access.width {
        return three_elements(b, access);
    }
    let unit = 1 << (access.align.max(access.width) | access.bytes() | 4).trailing_zeros();
    let (per_unit, bits) = ((unit / access.width) as usize, 8 * i64::from(access.width));
    let keep_low_bits = |b: &mut Builder, value, position: usize| match position + 1 == per_unit {
        true => value,
        false => b.binary_int(Op::And, value, (1 << bits) - 1),
    };
    let pack = |elements: &[Value]| {
        elements.iter().enumerate().fold(b.word(0), |packed, (position, &element)| {
            let element = keep_low_bits(b, element, position);
            let placed = b.binary_int(Op::Shl, element, position as i64 * bits);
            b.or(packed, placed)
        })
    };
    let data: Vec<Value> = access.data.chunks(per_unit).map(pack).collect();
    let units = in_units(b, access, unit, &data);
    let unpack = |index: usize| {
        let position = index % per_unit;
        let lowered =
            b.binary_int(Op::ShrUnsigned, units[index / per_unit], position as i64 * bits);
        keep_low_bits(b, lowered, position)
    };
    (0..access.results.len()).map(unpack).collect()
}

/// Three narrow elements go as four if a load has room for them, and else as two and one.
fn three_elements(b: &mut Builder, access: &Access) -> Values {
    let mut resized = access.clone();
    resized.results.push(Value::FALSE);
    if !access.writes() && b.is_in_bounds(&resized) {
        return narrow_elements(b, &resized)[..3].into();
    }
    resized.data.truncate(2);
    resized.results.truncate(if access.writes() { 0 } else { 2 });
    [resized, access.element(2)].iter().flat_map(|part| narrow_elements(b, part)).collect()
}

/// A 64-bit atomic where `mask` holds, for when no other item can get in the way. Gives the old value.
fn load_and_store(b: &mut Builder, access: &Access, mask: Value) -> Value {
    let plain = |kind, data, results| Access {
        kind,
        mask,
        volatile: true,
        data,
        results,
        ..access.clone()
    };
    let load = plain(AccessKind::Load, Values::new(), Values::from_elem(Value::FALSE, 1));
    let old = in_dwords(b, &load, Type::I64)[0];
    let new = access.kind.written(old, &access.data, |op, operands| b.apply(op, operands));
    in_dwords(b, &plain(AccessKind::Store, Values::from_elem(new, 1), Values::new()), Type::I64);
    old
}

/// The same, by one item at a time. The holder of the lock frees it in the same trip of the loop,
/// so it never waits for a lane or a thread that is spinning.
fn under_lock(b: &mut Builder, access: &Access, lock: RegionId) -> Value {
    let (free, taken) = (b.word(0), b.word(1));
    let swap = |b: &mut Builder, mask, data: [Value; 2]| {
        let swap = Access::new(AccessKind::CompareExchange, lock, free, 4);
        b.access(Access { mask, data: data.into_iter().collect(), ..swap }, Type::I32, 1)[0]
    };
    b.open_loop(&[], &[]);
    let state = swap(b, access.mask, [free, taken]);
    let was_free = b.cmp(Compare::Eq, state, free);
    let holds = b.and(was_free, access.mask);
    let old = load_and_store(b, access, holds);
    b.fence();
    swap(b, holds, [taken, free]);
    b.break_if(was_free, &[old]);
    b.close_loop(&[], &[Type::I64], LoopNotes::default())[0]
}
