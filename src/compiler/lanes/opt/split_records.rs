//! Lays out a local array of structs or short vectors as one array for each field, so that the lanes
//! of a vector find a field side by side. Only the kernel sees local memory, so nothing can tell.
//!
//! It runs once checks are settled, so faults still give the source's own indices.

use rustc_hash::FxHashMap;

use crate::compiler::lanes::{
    Access, Affine, Builder, Kernel, Op, RegionId, Rewriter, Scope, Space, Stmt, Type, Uniformity,
    Value, rewrite,
};

/// How deep into an index its terms are looked for.
const SEARCH_DEPTH: u32 = 6;

/// The layout that all the accesses to an array agree on.
#[derive(Clone, Copy)]
struct Records {
    /// The size of each field.
    width: u32,
    /// The size of a record. Every part of an address that moves is a multiple of it.
    bytes: u64,
    is_accessed_by_lanes: bool,
}

pub fn split_records(kernel: Kernel, has_vectors: bool) -> Kernel {
    let arrays = if has_vectors { records(&kernel) } else { FxHashMap::default() };
    if arrays.is_empty() {
        return kernel;
    }
    rewrite(&kernel, &mut |cx: &mut Rewriter<'_>, stmt: &Stmt| {
        let Stmt::Access(old) = stmt else { return None };
        let (records, whole) = (*arrays.get(&old.region)?, cx.translate(old));
        let element = |position: usize| {
            let access = in_field(&mut cx.new, whole.element(position), records);
            cx.append(access)
        };
        Some((0..old.count()).flat_map(element).collect())
    })
}

fn records(kernel: &Kernel) -> FxHashMap<RegionId, Records> {
    let mut accesses = kernel.body.accesses();
    accesses.retain(|access| kernel.region(access.region).space == Space::Local);
    let mut arrays = FxHashMap::default();
    let uniformity = (!accesses.is_empty()).then(|| Uniformity::of(kernel, Scope::Thread));
    for (access, uniformity) in accesses.into_iter().zip(uniformity.iter().cycle()) {
        let (width, bytes) = (access.width, kernel.region(access.region).size.unwrap_or(1));
        let records: &mut Records = arrays.entry(access.region).or_insert(Records {
            width,
            bytes,
            is_accessed_by_lanes: false,
        });
        let offset = offset(kernel, access);
        let is_field = width == records.width && offset.constant % i64::from(width) == 0;
        let steps = offset.terms.iter().map(|term| term.1.unsigned_abs());
        records.bytes = if is_field { steps.fold(records.bytes, common_divisor) } else { 1 };
        records.is_accessed_by_lanes |= uniformity.axes(access.index) & 1 == 1;
    }
    // Narrow fields are better moved together, as one word.
    arrays.retain(|_, &mut Records { width, bytes, is_accessed_by_lanes }| {
        is_accessed_by_lanes && width >= 4 && bytes > width.into() && bytes % u64::from(width) == 0
    });
    arrays
}

fn common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}

/// An access's offset in bytes, modulo 2^32.
fn offset(kernel: &Kernel, access: &Access) -> Affine {
    let index = match kernel.op(access.index) {
        Some((Op::Opaque(_), &[checked])) => checked,
        _ => access.index,
    };
    let sum = kernel.affine(index, |_, depth| depth < SEARCH_DEPTH);
    Affine::from(i64::from(access.displacement)).plus(access.scale.into(), &sum)
}

/// The same access of one element, in the new layout.
fn in_field(new: &mut Builder, access: Access, Records { width, bytes, .. }: Records) -> Access {
    let (bytes, offset) = (bytes as i64, offset(&new.kernel, &access));
    let count = new.kernel.region(access.region).size.unwrap_or(0) as i64 / bytes;
    let place = |index: Value, displacement: i64| Access {
        index,
        scale: width,
        displacement: displacement as i32,
        align: width,
        ..access.clone()
    };
    // The record's number is best made from the terms, in which neighbours are seen to be so.
    let mut record = new.int(Type::I32, offset.constant.div_euclid(bytes));
    for &(term, factor) in &offset.terms {
        let (term, factor) = (new.convert(term, Type::I32), new.int(Type::I32, factor / bytes));
        record = new.multiply_add(term, factor, record);
    }
    let (range, field_start) = (new.range(record), offset.constant.rem_euclid(bytes) * count);
    let is_divisible = offset.terms.iter().all(|term| term.1 % bytes == 0);
    if is_divisible && range.lo >= 0 && range.hi < count && access.tokens.is_empty() {
        return place(record, field_start);
    }
    // Otherwise it comes from the whole offset, which is known to be in bounds. A sum that has wrapped
    // keeps only its remainders by powers of two.
    let (index, scale) = (new.convert(access.index, Type::I32), new.word(access.scale));
    let displacement = new.int(Type::I32, access.displacement.into());
    let whole = new.multiply_add(index, scale, displacement);
    let record = new.binary_int(Op::DivUnsigned, whole, bytes);
    if is_divisible && bytes.count_ones() == 1 {
        return place(record, field_start);
    }
    let within = new.binary_int(Op::RemUnsigned, whole, bytes);
    let field = new.binary_int(Op::DivUnsigned, within, width.into());
    let count = new.int(Type::I32, count);
    place(new.multiply_add(field, count, record), 0)
}
