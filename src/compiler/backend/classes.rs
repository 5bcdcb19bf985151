//! The classes of launches that a kernel is compiled for before any launch has been seen.
//!
//! Each is a guess from the shape of the kernel's code. A wrong one costs only its room in a bundle, as no
//! launch falls in it.

use std::collections::{BTreeMap, BTreeSet};

use super::cpu;
use crate::binary::block::{self, GLOBAL_OFFSET, GLOBAL_SIZE, axis_word};
use crate::binary::{Bounds, Facts, Param, ParamKind, Target};
use crate::compiler::lanes::opt::{observes_groups, simplify, specialise};
use crate::compiler::lanes::{
    Access, Kernel, Op, Profile, Rewriter, Scope, Space, Stmt, Type, Uniformity, Value, rewrite,
};

/// With no longer side than this, an id plus a small constant cannot wrap.
const MAX_SIDE: i32 = (1 << 30) - (1 << 20);
/// The commonest groups, for a kernel that looks at one, two or three axes.
const GROUPS: [&[[u32; 3]]; 3] = [
    &[[256, 1, 1], [128, 1, 1], [64, 1, 1], [32, 1, 1]],
    &[[16, 16, 1], [32, 8, 1], [256, 1, 1], [8, 8, 1], [64, 4, 1]],
    &[[8, 8, 4], [32, 4, 2], [16, 16, 1], [4, 4, 4]],
];
/// Grids that fill a large GPU even when each thread runs many items, and when it runs a few.
const LARGE_ITEMS: u64 = 1 << 20;
const MEDIUM_ITEMS: u64 = 1 << 18;
/// What a GPU's widest access moves.
const WIDE_BYTES: u32 = 16;
/// How deep into an index its terms are looked for.
const INDEX_DEPTH: u32 = 8;

/// The most specific and the likeliest come first, and the last serves nearly any launch.
pub fn usual_facts(kernel: &Kernel, target: Target) -> Vec<Facts> {
    let mut base = Facts { distinct: true, aligned: true, small: true, ..Facts::default() };
    for axis in 0..3 {
        base.words.insert(axis_word(GLOBAL_OFFSET, axis), 0);
        base.bounds.insert(axis_word(GLOBAL_SIZE, axis), Bounds { lo: 1, hi: MAX_SIDE, zeros: 0 });
    }
    let mut groups = if observes_groups(kernel) { likely_groups(kernel) } else { Vec::new() };
    groups.retain(|group| group.iter().product::<u32>() <= target.max_group_items());
    if let [only] = groups[..] {
        base = with_group(&base, only);
    }
    let (units, pitches) = strides(kernel);
    let mut dense = base.clone();
    dense.words.extend(units.iter().map(|&offset| (offset, 1)));
    dense.bounds.extend(within_24_bits(kernel));
    let mut kinds = vec![dense.clone()];
    if target == Target::Nvidia {
        let mut aligned = Facts { least_items: LARGE_ITEMS, ..dense.clone() };
        aligned
            .bounds
            .extend(pitches.iter().map(|(&at, &zeros)| (at, Bounds { zeros, ..dense.bounds(at) })));
        let sized =
            [LARGE_ITEMS, MEDIUM_ITEMS].map(|least_items| Facts { least_items, ..dense.clone() });
        kinds.splice(..0, [aligned].into_iter().chain(sized));
    }
    if target.is_cpu() && cpu::may_stream(kernel, &Profile::of(kernel)) {
        kinds.insert(0, Facts { least_items: cpu::STREAMED_ITEMS, ..dense });
    }
    let grouped = |facts: Facts| match groups[..] {
        [] => vec![facts],
        _ => groups.iter().map(|&group| with_group(&facts, group)).collect(),
    };
    kinds.dedup();
    let mut all: Vec<Facts> = kinds.into_iter().flat_map(grouped).chain([base]).collect();
    all.dedup();
    all
}

fn with_group(facts: &Facts, group: [u32; 3]) -> Facts {
    let mut facts = facts.clone();
    for field in [block::ENQUEUED_SIZE, block::GROUP_SIZE] {
        facts.words.extend((0..3).map(|axis| (axis_word(field, axis), group[axis])));
    }
    facts
}

/// The group sizes that a kernel may be meant for, the likeliest first. There is only one if it is certain.
fn likely_groups(kernel: &Kernel) -> Vec<[u32; 3]> {
    if let Some(required) = kernel.signature.required_group {
        return vec![required];
    }
    let (mut axes, mut spelled, mut local_axes) = (1, [None; 3], BTreeSet::new());
    for value in (0..kernel.values.len() as u32).map(Value) {
        match kernel.op(value) {
            Some((op @ (Op::LocalId(axis) | Op::GlobalId(axis)), _)) => {
                axes = axes.max(usize::from(axis) + 1);
                local_axes.extend(matches!(op, Op::LocalId(_)).then_some(usize::from(axis)));
            }
            Some((Op::Add, _)) if let Some((axis, side)) = spelled_side(kernel, value) => {
                spelled[axis].get_or_insert(side);
            }
            _ => {}
        }
    }
    let is_array = |access: &&Access| {
        let region = kernel.region(access.region);
        region.space == Space::Local && region.size.is_some()
    };
    let arrays: Vec<&Access> = kernel.body.accesses().into_iter().filter(is_array).collect();
    let spelled =
        spelled[..axes].iter().all(Option::is_some).then(|| spelled.map(|it| it.unwrap_or(1)));
    let spelled = spelled.filter(|group| group.iter().product::<u32>() <= 1024);
    if let Some(group) = spelled.filter(|&it| !arrays.is_empty() && fits_arrays(kernel, it)) {
        return vec![group];
    }
    // A local array often has one element for each item.
    let lengths = arrays.iter().filter_map(|access| {
        let region = kernel.region(access.region);
        Some([u32::try_from(region.size?).ok()? / access.bytes().max(1), 1, 1])
    });
    let shortest = lengths.filter(|it| axes == 1 && it[0] >= 32 && it[0].is_power_of_two()).min();
    // A kernel that tells its items apart along one axis only has its groups along that.
    let usual = match Vec::from_iter(local_axes)[..] {
        [axis @ (1 | 2)] => {
            let along =
                |it: &[u32; 3]| std::array::from_fn(|at| if at == axis { it[0] } else { 1 });
            GROUPS[0].iter().map(along).collect()
        }
        _ => GROUPS[axes - 1].to_vec(),
    };
    let mut groups = Vec::new();
    for group in spelled.into_iter().chain(shortest).chain(usual) {
        groups.extend((!groups.contains(&group)).then_some(group));
    }
    groups
}

/// The axis and the side, if a value is `group id * side + local id`.
fn spelled_side(kernel: &Kernel, value: Value) -> Option<(usize, u32)> {
    let sum = kernel.affine(value, |_, depth| depth < INDEX_DEPTH);
    let factor = |op: Op| sum.terms.iter().find(|it| kernel.op(it.0).is_some_and(|it| it.0 == op));
    (0..3).find_map(|axis| match (factor(Op::GroupId(axis))?.1, factor(Op::LocalId(axis))?.1) {
        (side @ 1..=1024, 1) => Some((axis.into(), side as u32)),
        _ => None,
    })
}

/// Whether groups of this size plainly stay within the kernel's local arrays.
fn fits_arrays(kernel: &Kernel, group: [u32; 3]) -> bool {
    let (sized, mut fits) =
        (specialise(kernel.clone(), &with_group(&Facts::default(), group)), true);
    rewrite(&simplify(&sized), &mut |cx: &mut Rewriter<'_>, stmt: &Stmt| {
        if let Stmt::Access(old) = stmt
            && cx.old.region(old.region).space == Space::Local
        {
            let access = cx.translate(old);
            fits &= cx.new.is_in_bounds(&access);
        }
        None
    });
    fits
}

/// The arguments in the indices of global memory, by their offsets. First come those that are probably 1, as
/// in `x[id * increment + start]`. Then the others, each with the zero bits that would align wide accesses.
fn strides(kernel: &Kernel) -> (BTreeSet<u32>, BTreeMap<u32, u32>) {
    let uniformity = Uniformity::of(kernel, Scope::Thread);
    let argument = |value: Value| argument(kernel, value);
    let terms = |value: Value| kernel.affine(value, |_, depth| depth < INDEX_DEPTH).terms;
    let alone =
        |value: Value| argument(terms(value).first().filter(|_| terms(value).len() == 1)?.0);
    let (mut units, mut pitches) = (BTreeSet::new(), BTreeMap::new());
    let is_global = |access: &&Access| kernel.region(access.region).space == Space::Global;
    for access in kernel.body.accesses().into_iter().filter(is_global) {
        let index = terms(access.index);
        let moving = index.iter().filter(|term| argument(term.0).is_none()).count();
        for &(term, factor) in &index {
            let (word, is_unit) = match kernel.op(term) {
                Some((Op::Mul, &[a, b])) => {
                    let (word, other) = if alone(a).is_some() { (a, b) } else { (b, a) };
                    (alone(word), moving == 1 && uniformity.step(other, 0).usual() == Some(1))
                }
                _ => (argument(term), false),
            };
            let own = factor.trailing_zeros() + access.scale.trailing_zeros();
            match (word, WIDE_BYTES.ilog2().saturating_sub(own)) {
                (Some(word), _) if is_unit => _ = units.insert(word),
                (Some(word), zeros @ 1..) => {
                    let known = pitches.entry(word).or_insert(zeros);
                    *known = zeros.max(*known);
                }
                _ => {}
            }
        }
    }
    pitches.retain(|offset, _| !units.contains(offset));
    (units, pitches)
}

/// Bounds under which `mul24` and `mad24` need not cut down the ids and arguments that they are given.
fn within_24_bits(kernel: &Kernel) -> BTreeMap<u32, Bounds> {
    let cut = |value: Value| match kernel.op(value)? {
        (Op::And, &[whole, mask]) if kernel.constant(mask)? == 0xff_ffff => Some(whole),
        (Op::Shr, &[raised, by]) if kernel.constant(by)? == 8 => {
            kernel.linear(raised)?.as_multiple().filter(|it| it.1 % 256 == 0).map(|it| it.0)
        }
        _ => None,
    };
    let most_items = if Profile::of(kernel).axes > 1 { 1 << 18 } else { 1 << 22 };
    let bounds = |source: Value| match kernel.op(source)?.0 {
        Op::GlobalId(axis) | Op::GroupId(axis) => {
            Some((axis_word(GLOBAL_SIZE, axis.into()), Bounds { lo: 1, hi: most_items, zeros: 0 }))
        }
        _ => Some((argument(kernel, source)?, Bounds { lo: 0, hi: 1 << 21, zeros: 0 })),
    };
    let operands = (0..kernel.values.len() as u32).map(Value).filter_map(cut);
    operands
        .flat_map(|it| kernel.affine(it, |_, _| true).terms)
        .filter_map(|it| bounds(it.0))
        .collect()
}

/// The offset in the launch block of a value that is a 32-bit integer in an argument.
fn argument(kernel: &Kernel, value: Value) -> Option<u32> {
    let (Op::Launch(offset), _) = kernel.op(value).filter(|_| kernel.ty(value) == Type::I32)?
    else {
        return None;
    };
    let mut params =
        kernel.signature.params.iter().zip(block::Slots::of(&kernel.signature).offsets);
    let holds_it = |(param, at): (&Param, u32)| {
        param.kind == ParamKind::Value && (at..at + param.data.size).contains(&offset)
    };
    params.any(holds_it).then_some(offset)
}
