//! Ways to look through the statements of a kernel.

use smallvec::SmallVec;

use super::{Access, AccessKind, Block, Intent, Kernel, RegionId, Space, Stmt, Value};

/// What a memory access costs, in the units of [`Op::cost`](super::Op::cost).
const ACCESS_COST: usize = 2;

impl Stmt {
    /// The values that the statement itself reads. Those of its blocks are not included.
    pub fn operands(&self, kernel: &Kernel) -> SmallVec<[Value; 8]> {
        match self {
            Self::Let(value) => kernel.op(*value).map(|(_, args)| args.into()).unwrap_or_default(),
            Self::Access(access) => {
                let lists = access.data.iter().chain(&access.tokens).copied();
                [access.index, access.mask].into_iter().chain(lists).collect()
            }
            Self::Check(check) => {
                let details = check.fault().into_iter().flat_map(|fault| {
                    let of_suspects =
                        fault.suspects.iter().flat_map(|it| [it.active, it.holds, it.index]);
                    fault.item.into_iter().chain(of_suspects)
                });
                [check.holds].into_iter().chain(details).collect()
            }
            Self::If(branch) => [branch.condition].into_iter().collect(),
            Self::Loop(repeat) => repeat.initial.as_slice().into(),
            Self::Break(exit) => exit.values.iter().copied().chain([exit.condition]).collect(),
            Self::Collective(collective) => [collective.operand].into_iter().collect(),
            Self::SubGroup(operation) => operation.operands.as_slice().into(),
            Self::Barrier { .. } | Self::Fence => SmallVec::new(),
        }
    }

    /// The values that the statement defines for those after it.
    pub fn results(&self) -> &[Value] {
        match self {
            Self::Let(result) => std::slice::from_ref(result),
            Self::SubGroup(operation) => &operation.results,
            Self::Access(access) => &access.results,
            Self::Check(check) => std::slice::from_ref(&check.token),
            Self::If(branch) => &branch.results,
            Self::Loop(repeat) => &repeat.results,
            Self::Collective(collective) => std::slice::from_ref(&collective.result),
            Self::Break(_) | Self::Barrier { .. } | Self::Fence => &[],
        }
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        match self {
            Self::If(branch) => [Some(&branch.then), Some(&branch.otherwise)],
            Self::Loop(repeat) => [Some(&repeat.body), None],
            _ => [None, None],
        }
        .into_iter()
        .flatten()
    }

    pub fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        match self {
            Self::If(branch) => [Some(&mut branch.then), Some(&mut branch.otherwise)],
            Self::Loop(repeat) => [Some(&mut repeat.body), None],
            _ => [None, None],
        }
        .into_iter()
        .flatten()
    }

    /// Whether `test` holds for this statement or any inside it.
    pub fn any(&self, test: &mut impl FnMut(&Self) -> bool) -> bool {
        test(self) || self.blocks().any(|block| block.any(test))
    }

    /// Calls `visit` on every value read by the statement or inside it.
    pub fn for_each_use(&self, kernel: &Kernel, visit: &mut impl FnMut(Value)) {
        self.any(&mut |stmt| {
            stmt.operands(kernel).into_iter().for_each(&mut *visit);
            stmt.blocks().flat_map(|block| &block.yields).for_each(|&value| visit(value));
            false
        });
    }

    /// Whether the statement is or holds something that depends on which items reach it together.
    pub fn synchronises(&self) -> bool {
        self.any(&mut |stmt| {
            matches!(stmt, Self::Barrier { .. } | Self::Collective(_) | Self::SubGroup(_))
        })
    }

    /// Whether it is or holds a barrier or a collective of the whole group.
    pub fn waits_for_group(&self) -> bool {
        self.any(&mut |stmt| matches!(stmt, Self::Barrier { .. } | Self::Collective(_)))
    }

    /// Whether it is or holds an operation of a sub-group.
    pub fn uses_sub_group(&self) -> bool {
        self.any(&mut |stmt| matches!(stmt, Self::SubGroup(_)))
    }
}

impl Block {
    /// Whether `test` holds for any statement, at any depth.
    pub fn any(&self, test: &mut impl FnMut(&Stmt) -> bool) -> bool {
        self.stmts.iter().any(|stmt| stmt.any(test))
    }

    /// Visits every statement, at any depth, in order.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Stmt)) {
        for stmt in &self.stmts {
            visit(stmt);
            stmt.blocks().for_each(|block| block.walk(visit));
        }
    }

    pub fn walk_mut(&mut self, visit: &mut impl FnMut(&mut Stmt)) {
        for stmt in &mut self.stmts {
            visit(stmt);
            stmt.blocks_mut().for_each(|block| block.walk_mut(visit));
        }
    }

    /// Every memory access, at any depth, in order.
    pub fn accesses(&self) -> Vec<&Access> {
        let mut accesses = Vec::new();
        self.walk(&mut |stmt| {
            if let Stmt::Access(access) = stmt {
                accesses.push(access);
            }
        });
        accesses
    }

    pub fn has_loop(&self) -> bool {
        self.any(&mut |stmt| matches!(stmt, Stmt::Loop(_)))
    }

    /// The size of the sub-groups, if they do anything together.
    pub fn sub_group_size(&self) -> Option<u32> {
        let mut size = None;
        self.walk(&mut |stmt| {
            if let Stmt::SubGroup(operation) = stmt {
                size = size.max(Some(operation.size));
            }
        });
        size
    }

    pub fn has_collective(&self) -> bool {
        self.any(&mut |stmt| matches!(stmt, Stmt::Collective(_)))
    }

    pub fn synchronises(&self) -> bool {
        self.stmts.iter().any(Stmt::synchronises)
    }

    /// Roughly the number of instructions that the block compiles to.
    pub fn size(&self, kernel: &Kernel) -> usize {
        let mut size = 0;
        self.walk(&mut |stmt| {
            size += match stmt {
                Stmt::Let(value) => kernel.cost(*value),
                Stmt::Access(access) if access.intent == Intent::Probe => 0,
                Stmt::Access(_) => ACCESS_COST,
                _ => 1,
            }
        });
        size
    }
}

impl Kernel {
    /// The [cost](super::Op::cost) of the operation that computes `value`.
    pub fn cost(&self, value: Value) -> usize {
        self.op(value).map_or(0, |(op, _)| op.cost(self.ty(value)))
    }

    /// A value and all that it is computed from by pure operations, each once.
    pub fn sources(&self, value: Value) -> impl Iterator<Item = Value> {
        let (mut pending, mut seen) = (vec![value], rustc_hash::FxHashSet::default());
        std::iter::from_fn(move || {
            let next = std::iter::from_fn(|| pending.pop()).find(|&it| seen.insert(it))?;
            pending.extend(self.op(next).into_iter().flat_map(|it| it.1));
            Some(next)
        })
    }

    /// The cost of some statements, if all are pure operations.
    pub fn pure_cost<'a>(&self, stmts: impl IntoIterator<Item = &'a Stmt>) -> Option<usize> {
        let cost = |stmt: &Stmt| if let Stmt::Let(it) = stmt { Some(self.cost(*it)) } else { None };
        stmts.into_iter().map(cost).sum()
    }

    /// Whether something may be meant to see its writes before it ends.
    pub fn publishes(&self) -> bool {
        self.waits || self.body.any(&mut |stmt| matches!(stmt, Stmt::Fence))
    }

    /// The arguments that plain stores write and nothing reads. Empty if another group could be
    /// told to read them while the kernel runs.
    pub fn outputs(&self) -> Vec<RegionId> {
        let accesses = self.body.accesses();
        let is_plain = |access: &&Access| access.kind == AccessKind::Store && !access.volatile;
        let (stores, others): (Vec<&Access>, Vec<&Access>) =
            accesses.into_iter().partition(is_plain);
        let mut outputs: Vec<RegionId> = stores.iter().map(|access| access.region).collect();
        outputs.sort_unstable();
        outputs.dedup();
        let publishes = self.publishes();
        outputs.retain(|&id| {
            let region = self.region(id);
            let is_argument = region.space == Space::Global && region.param.is_some();
            is_argument && !publishes && others.iter().all(|access| access.region != id)
        });
        outputs
    }
}
