//! Jumps that have not been followed yet, and how they leave an `if` or a loop as its results.

use crate::compiler::frontend::cfg::BlockId;
use crate::compiler::lanes::{Builder, Compare, Type, Value, Values};

/// Up to this many targets, each has a flag and values of its own, which analyses see through best.
/// More share a selector and their values, or code would grow with the square of their number.
const MAX_FLAGS: usize = 6;

/// One of the lane values that an LLVM value is flattened into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Leaf {
    Number(Type),
    /// Half of a pointer. It never shares a result with a number, or its origin would be lost.
    Pointer(Type),
}

impl Leaf {
    pub fn ty(self) -> Type {
        let (Self::Number(ty) | Self::Pointer(ty)) = self;
        ty
    }
}

/// How to tell whether a jump was taken.
#[derive(Clone, Copy)]
pub(super) enum Taken {
    Flag(Value),
    /// If this holds the number of its target.
    Selector(Value),
}

/// Of the jumps that are pending together, exactly one was taken.
#[derive(Clone)]
pub(super) struct Jump {
    pub target: BlockId,
    pub taken: Taken,
    /// For the target's `phi`s.
    pub values: Values,
    /// The source says that it is rarely taken.
    pub cold: bool,
}

impl Jump {
    pub fn is_taken(&self, new: &mut Builder) -> Value {
        match self.taken {
            Taken::Flag(flag) => flag,
            Taken::Selector(selector) => new.cmp_int(Compare::Eq, selector, self.target as i64),
        }
    }

    /// Every value that it needs to stay visible.
    pub fn operands(&self) -> impl Iterator<Item = Value> {
        let (Taken::Flag(taken) | Taken::Selector(taken)) = self.taken;
        self.values.iter().copied().chain([taken])
    }
}

pub(super) fn any_taken(new: &mut Builder, jumps: &[Jump]) -> Value {
    jumps.iter().fold(Value::FALSE, |any, jump| {
        let taken = jump.is_taken(new);
        new.or(any, taken)
    })
}

/// Where the jumps to some targets lie in a list of results.
pub(super) struct Results {
    /// In the order of their blocks.
    targets: Vec<Destination>,
    leaves: Vec<Leaf>,
    has_selector: bool,
}

struct Destination {
    block: BlockId,
    /// The position of its flag or of the selector, and those of its values.
    taken: usize,
    values: Vec<usize>,
}

impl Results {
    /// `targets` are in order, each with what it must be given.
    pub fn new(targets: Vec<(BlockId, Vec<Leaf>)>) -> Self {
        let has_selector = targets.len() > MAX_FLAGS;
        let mut leaves = Vec::from_iter(has_selector.then_some(Leaf::Number(Type::I32)));
        let place = |(block, needed): (BlockId, Vec<Leaf>)| {
            let taken = if has_selector { 0 } else { leaves.len() };
            leaves.extend((!has_selector).then_some(Leaf::Number(Type::Bool)));
            let mut values: Vec<usize> = Vec::new();
            for leaf in needed {
                let after = values.iter().rev().find(|&&at| leaves[at] == leaf).unwrap_or(&taken);
                let shared = (after + 1..leaves.len()).find(|&at| leaves[at] == leaf);
                values.push(shared.unwrap_or(leaves.len()));
                leaves.extend(shared.is_none().then_some(leaf));
            }
            Destination { block, taken, values }
        };
        Self { targets: targets.into_iter().map(place).collect(), leaves, has_selector }
    }

    pub fn types(&self) -> Vec<Type> {
        self.leaves.iter().map(|leaf| leaf.ty()).collect()
    }

    pub fn has(&self, block: BlockId) -> bool {
        self.target(block).is_some()
    }

    fn target(&self, block: BlockId) -> Option<&Destination> {
        let found = self.targets.binary_search_by_key(&block, |target| target.block);
        found.ok().map(|position| &self.targets[position])
    }

    /// The results that stand for `jumps`, given that one of them was taken.
    pub fn pack(&self, new: &mut Builder, jumps: &[Jump]) -> Values {
        let mut packed: Vec<Option<Value>> = vec![None; self.leaves.len()];
        for target in self.targets.iter().filter(|_| !self.has_selector) {
            packed[target.taken] = Some(Value::FALSE);
        }
        for (jump, target) in jumps.iter().filter_map(|it| Some((it, self.target(it.target)?))) {
            let mut carried: Vec<_> = target.values.iter().zip(jump.values.clone()).collect();
            match (self.has_selector, jump.taken) {
                (false, _) if jumps.len() == 1 => packed[target.taken] = Some(Value::TRUE),
                (false, _) => packed[target.taken] = Some(jump.is_taken(new)),
                (true, Taken::Selector(selector)) => carried.push((&target.taken, selector)),
                (true, _) => carried.push((&target.taken, new.word(jump.target as u32))),
            }
            for (&position, value) in carried {
                packed[position] = Some(match packed[position] {
                    Some(other) if other != value => {
                        let taken = jump.is_taken(new);
                        new.select(taken, value, other)
                    }
                    _ => value,
                });
            }
        }
        let filled = packed.into_iter().zip(&self.leaves);
        filled.map(|(value, leaf)| value.unwrap_or_else(|| new.unused(leaf.ty()))).collect()
    }

    /// The jumps that `packed` stands for.
    pub fn unpack(&self, packed: &[Value]) -> Vec<Jump> {
        let jump = |target: &Destination| Jump {
            target: target.block,
            taken: if self.has_selector { Taken::Selector } else { Taken::Flag }(
                packed[target.taken],
            ),
            values: target.values.iter().map(|&position| packed[position]).collect(),
            cold: false,
        };
        self.targets.iter().filter(|it| packed[it.taken] != Value::FALSE).map(jump).collect()
    }
}
