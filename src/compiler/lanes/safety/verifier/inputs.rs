//! What the device and the API guarantee of ids and launch words. Every proof starts from these.

use rustc_hash::FxHashMap;

use super::polynomial::{Polynomial, Symbol, at_most};
use super::symbols::{Fact, Meaning, Symbols};
use crate::binary::block::{self, Role, axis_word};
use crate::binary::precondition::Node;
use crate::binary::{Facts, ParamKind, Regrid, Target, Tiling};
use crate::compiler::lanes::{Op, Range, Type};

/// How the device will run the code.
#[derive(Clone, Copy)]
pub struct Dispatch<'a> {
    pub target: Target,
    /// What the host tests of each launch before it picks this code.
    pub facts: &'a Facts,
    pub tiling: Tiling,
    /// The range of [`Op::LocalId`], unless that is the launch's own group size.
    pub threads: Option<[u32; 3]>,
    /// Whether the code may have a precondition.
    pub may_ask_host: bool,
    /// Whether a launch that fails it will never get better code, so that a tight one is worth a long search.
    pub is_final: bool,
}

pub struct Inputs {
    facts: Facts,
    local_ids: [Polynomial; 3],
    group_ids: [Polynomial; 3],
    /// The words that are not what the launch block has when the host tests it, or that it never
    /// looks at, and the sizes of arguments, whose low words code may read alone.
    special: FxHashMap<u32, Polynomial>,
}

impl Inputs {
    pub fn new(symbols: &mut Symbols<'_>, dispatch: &Dispatch<'_>) -> Self {
        let Dispatch { target, facts, tiling, threads, .. } = *dispatch;
        let (local_ids, group_ids, special) = Default::default();
        let mut this = Self { facts: facts.clone(), local_ids, group_ids, special };
        this.describe_arguments(symbols, target);
        let mut header = |field: u32| {
            [0, 1, 2].map(|axis| this.word(symbols, axis_word(field, axis), Type::I32))
        };
        let [mut global, enqueued, count] =
            [block::GLOBAL_SIZE, block::ENQUEUED_SIZE, block::GROUP_COUNT].map(&mut header);
        match (tiling.regrid, facts.triple(block::GLOBAL_SIZE)) {
            (Some(Regrid::Swapped(axis)), _) => global.swap(0, axis.into()),
            (Some(rows), Some(size)) => global = rows.size(size).map(|it| i128::from(it).into()),
            _ => {}
        }
        for axis in 0..3 {
            let law = |id: &Polynomial| match tiling.group {
                Some(group) => vec![at_most(&(id * i128::from(group[axis])), 1, &global[axis])],
                None => vec![at_most(id, 1, &count[axis])],
            };
            this.group_ids[axis] = bounded(symbols, 0, block::MAX_GLOBAL_END.into(), law);
        }
        // A ragged grid runs in pieces, each with a group size of its own.
        let most = i128::from(target.max_group_items());
        let mut sizes: Vec<Polynomial> = Vec::new();
        for axis in 0..3 {
            let (offset, start) =
                (axis_word(block::GROUP_SIZE, axis), &this.group_ids[axis] * &enqueued[axis]);
            let laws = |size: &Polynomial| {
                let mut products = vec![size.clone()];
                sizes.iter().for_each(|other| {
                    products.extend(products.clone().iter().map(|it| it * other))
                });
                let mut laws: Vec<_> = products.iter().rev().map(|items| items + -most).collect();
                laws.extend(tiling.group.is_none().then(|| &(&start + size) - &global[axis]));
                laws.push(size - &enqueued[axis]);
                laws
            };
            let size = facts
                .word(offset)
                .map_or_else(|| bounded(symbols, 1, most, laws), |it| i128::from(it).into());
            this.special.insert(offset, size.clone());
            sizes.push(size);
        }
        for (axis, size) in sizes.into_iter().enumerate() {
            let size = threads.map_or(size, |threads| i128::from(threads[axis]).into());
            this.local_ids[axis] = bounded(symbols, 0, most, |id| vec![at_most(id, 1, &size)]);
        }
        this
    }

    fn describe_arguments(&mut self, symbols: &mut Symbols<'_>, target: Target) {
        let signature = &symbols.kernel.signature;
        let printing = block::Slots::of_role(signature, Role::Printing);
        for (param, slot) in signature.all_params().zip(block::Slots::of(signature).offsets) {
            let most = match param.kind {
                ParamKind::Value => continue,
                ParamKind::Local => target.max_local_bytes().into(),
                _ if self.facts.small => Facts::SMALL_BYTES as i64,
                _ => 1 << 62,
            };
            let address = symbols.fresh(Meaning::Other, Range::full(Type::I64).wide(), None);
            symbols.info_mut(address).zeros = param.data.align.min(block::LOCAL_ALIGN).ilog2();
            self.special.insert(slot, address.into());
            let offset = slot + block::SLOT_SIZE;
            let size = match self.facts.long(offset) {
                _ if Some(slot) == printing => {
                    symbols.fresh(Meaning::Other, (0, 1 << 62), None).into()
                }
                Some(size) => i128::from(size).into(),
                None => {
                    let own = Range::of_launch_word(&self.facts, offset, Type::I64);
                    symbols.word(Node::Long(offset), Range::between(0, most).intersect(own)).into()
                }
            };
            self.special.insert(offset, size);
        }
    }

    /// The polynomial of an operation without operands.
    pub fn get(&self, symbols: &mut Symbols<'_>, op: Op, ty: Type) -> Option<Polynomial> {
        let is_the_devices = |offset: u32| {
            offset < block::GLOBAL_SIZE || (block::FIRST_GROUP..block::WORK_DIM).contains(&offset)
        };
        match op {
            Op::LocalId(axis) => Some(self.local_ids[usize::from(axis)].clone()),
            Op::GroupId(axis) => Some(self.group_ids[usize::from(axis)].clone()),
            // The high word of an address or a size is not worth following.
            Op::Launch(offset) if !is_the_devices(offset) => {
                let is_high =
                    offset >= block::HEADER_BYTES && self.special.contains_key(&(offset - 4));
                let is_mixed = offset < block::HEADER_BYTES && ty != Type::I32;
                (!is_high && !is_mixed).then(|| self.word(symbols, offset, ty))
            }
            _ => None,
        }
    }

    pub fn word(&self, symbols: &mut Symbols<'_>, offset: u32, ty: Type) -> Polynomial {
        let (node, known) = match ty {
            Type::I32 => (Node::Int(offset), self.facts.word(offset).map(u64::from)),
            _ => (Node::Long(offset), self.facts.long(offset)),
        };
        match (self.special.get(&offset), known) {
            (Some(special), _) => special.clone(),
            (_, Some(bits)) => i128::from(ty.signed(bits)).into(),
            _ => symbols.word(node, Range::of_launch_word(&self.facts, offset, ty)).into(),
        }
    }
}

/// A new symbol in a range, of which each of `laws` is not above zero.
fn bounded(
    symbols: &mut Symbols<'_>,
    least: i128,
    most: i128,
    laws: impl FnOnce(&Polynomial) -> Vec<Polynomial>,
) -> Polynomial {
    let symbol: Symbol = symbols.fresh(Meaning::Other, (least, most), None);
    let laws: Vec<Fact> = laws(&symbol.into()).into_iter().map(|it| Fact::new(it, [])).collect();
    let limit = |law: &Fact| {
        let (factor, rest) = law.claim.split(symbol);
        Some((-symbols.interval(&rest)?.0).div_euclid(factor.as_constant()?))
    };
    let most = laws.iter().filter_map(limit).fold(most, i128::min);
    let info = symbols.info_mut(symbol);
    info.hi = most;
    info.set_laws(laws);
    if least == most { least.into() } else { symbol.into() }
}
