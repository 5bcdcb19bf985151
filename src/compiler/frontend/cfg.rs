//! The shape of a function's control flow: its loops, and where each block goes in a nest of `if`s.

use rustc_hash::FxHashMap;

use super::llvm::{Item, Opcode};

/// A block's position in reverse postorder. An edge that does not go forward closes a loop.
pub type BlockId = usize;

#[derive(Debug)]
pub struct Node<'a> {
    pub block: Item<'a>,
    pub phis: Vec<Item<'a>>,
    /// The other instructions, ending with the terminator.
    pub code: Vec<Item<'a>>,
    pub successors: Vec<BlockId>,
    /// The number of forward edges that come here.
    pub entries: usize,
    /// The blocks that this one immediately dominates and that are in its loop, in order.
    pub children: Vec<BlockId>,
    /// The header of the innermost loop that holds the block.
    innermost: Option<BlockId>,
    /// Set on a loop's header.
    pub repeat: Option<NaturalLoop>,
}

#[derive(Debug, Default)]
pub struct NaturalLoop {
    parent: Option<BlockId>,
    /// The blocks outside the loop that it has an edge to, in order.
    pub exits: Vec<BlockId>,
    /// The blocks that follow the loop, because one inside it dominates them, in order.
    pub children: Vec<BlockId>,
    pub unroll: bool,
}

/// A reducible control-flow graph.
#[derive(Debug)]
pub struct Cfg<'a> {
    pub nodes: Vec<Node<'a>>,
}

impl<'a> Cfg<'a> {
    pub fn of(entry: Item<'a>) -> Self {
        let order = reverse_postorder(entry);
        let ids: FxHashMap<Item<'a>, BlockId> = order.iter().copied().zip(0..).collect();
        let node = |&block: &Item<'a>| {
            let (phis, code) = block
                .instructions()
                .into_iter()
                .partition(|item| item.opcode() == Some(Opcode::LLVMPHI));
            let mut successors: Vec<BlockId> =
                successors(block).iter().map(|target| ids[target]).collect();
            successors.dedup();
            Node {
                block,
                phis,
                code,
                successors,
                entries: 0,
                children: Vec::new(),
                innermost: None,
                repeat: None,
            }
        };
        let mut cfg = Self { nodes: order.iter().map(node).collect() };
        let mut predecessors = vec![Vec::new(); order.len()];
        for (from, node) in cfg.nodes.iter().enumerate() {
            node.successors.iter().for_each(|&to| predecessors[to].push(from));
        }
        cfg.find_loops(&predecessors);
        cfg.place_blocks(&predecessors);
        cfg
    }

    /// The headers of the loops around a block, innermost first.
    fn loops_around(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        std::iter::successors(self.nodes[block].innermost, |&header| {
            self.nodes[header].repeat.as_ref()?.parent
        })
    }

    /// The loops that hold `from` and not `to`, innermost first.
    fn loops_left(&self, from: BlockId, to: BlockId) -> Vec<BlockId> {
        let kept: Vec<BlockId> = self.loops_around(to).collect();
        self.loops_around(from).take_while(|header| !kept.contains(header)).collect()
    }

    /// Outer loops have earlier headers, so each block ends up marked with its innermost one.
    fn find_loops(&mut self, predecessors: &[Vec<BlockId>]) {
        for header in 0..self.nodes.len() {
            let mut pending: Vec<BlockId> =
                predecessors[header].iter().copied().filter(|&from| from >= header).collect();
            if pending.is_empty() {
                continue;
            }
            let unroll = pending.iter().any(|&latch| asks_for_unrolling(&self.nodes[latch]));
            let parent = self.nodes[header].innermost.replace(header);
            self.nodes[header].repeat =
                Some(NaturalLoop { parent, unroll, ..NaturalLoop::default() });
            while let Some(block) = pending.pop() {
                if self.nodes[block].innermost.replace(header) != Some(header) {
                    pending.extend(&predecessors[block]);
                }
            }
        }
    }

    fn place_blocks(&mut self, predecessors: &[Vec<BlockId>]) {
        let mut dominators = vec![0; self.nodes.len()];
        for block in 1..self.nodes.len() {
            let forward = || predecessors[block].iter().copied().filter(|&from| from < block);
            let common = |mut a: BlockId, mut b: BlockId| {
                while a != b {
                    (a, b) = (a.min(b), dominators[a.max(b)]);
                }
                a
            };
            let dominator = forward().reduce(common).unwrap_or(0);
            dominators[block] = dominator;
            self.nodes[block].entries = forward().count();
            match self
                .loops_left(dominator, block)
                .last()
                .and_then(|&header| self.nodes[header].repeat.as_mut())
            {
                Some(outermost) => outermost.children.push(block),
                None => self.nodes[dominator].children.push(block),
            }
            for &from in &predecessors[block] {
                for header in self.loops_left(from, block) {
                    if let Some(left) = self.nodes[header]
                        .repeat
                        .as_mut()
                        .filter(|left| left.exits.last() != Some(&block))
                    {
                        left.exits.push(block);
                    }
                }
            }
        }
    }
}

fn successors(block: Item<'_>) -> Vec<Item<'_>> {
    block.instructions().last().map(|terminator| terminator.successors()).unwrap_or_default()
}

/// Successors are visited last first, so that the order follows the source.
fn reverse_postorder(entry: Item<'_>) -> Vec<Item<'_>> {
    let mut seen = rustc_hash::FxHashSet::from_iter([entry]);
    let (mut stack, mut order) = (vec![(entry, successors(entry))], Vec::new());
    while let Some((block, remaining)) = stack.last_mut() {
        match remaining.pop() {
            Some(next) if seen.insert(next) => stack.push((next, successors(next))),
            Some(_) => {}
            None => {
                order.push(*block);
                stack.pop();
            }
        }
    }
    order.reverse();
    order
}

fn asks_for_unrolling(latch: &Node<'_>) -> bool {
    let hints = latch
        .code
        .last()
        .and_then(|branch| branch.metadata("llvm.loop"))
        .map(Item::operands)
        .unwrap_or_default();
    let mut names = hints.into_iter().filter_map(|hint| hint.operands().first()?.string());
    names.any(|name| name == "llvm.loop.unroll.enable" || name == "llvm.loop.unroll.full")
}
