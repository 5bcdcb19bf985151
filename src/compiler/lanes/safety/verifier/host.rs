//! Bounds and proofs that may depend on the launch, and the [`Precondition`] that evaluates them.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::binary::Precondition;
use crate::binary::precondition::{Node, Operator, Term, Values};
use crate::compiler::lanes::little_endian;

/// How far a claim has been proved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    Always,
    /// In a launch where this is not above zero.
    AtLaunch(Term),
    Failed,
}

/// An upper bound, in either or both of two forms.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bound {
    pub constant: Option<i128>,
    pub at_launch: Option<Term>,
}

impl Bound {
    /// What bounds anything in code that never runs.
    pub const UNREACHABLE: Self = Self::constant(Some(-(1 << 100)));

    pub const fn constant(constant: Option<i128>) -> Self {
        Self { constant, at_launch: None }
    }

    pub fn is_at_most(self, limit: i128) -> bool {
        self.constant.is_some_and(|constant| constant <= limit)
    }

    pub const fn is_known(self) -> bool {
        self.constant.is_some() || self.at_launch.is_some()
    }

    /// The bound as the host can have it.
    pub fn term(self) -> Option<Term> {
        self.at_launch.or_else(|| Some(Term::constant(self.constant?.try_into().ok()?)))
    }

    /// What it proves of the claim that the thing bounded is not above zero.
    pub fn proof(self) -> Proof {
        match self.at_launch {
            _ if self.is_at_most(0) => Proof::Always,
            Some(term) => Proof::of(term),
            None => Proof::Failed,
        }
    }
}

impl Proof {
    pub const fn of(condition: Term) -> Self {
        match condition {
            Term(0, ..=0) => Self::Always,
            Term(0, _) => Self::Failed,
            _ => Self::AtLaunch(condition),
        }
    }
}

/// A precondition being written. Equal nodes are shared.
#[derive(Clone, Debug, Default)]
pub struct Host {
    nodes: Vec<Node>,
    numbers: FxHashMap<Node, u32>,
    /// The greatest constant with which each node must not be above zero, unless an excuse holds.
    required: BTreeMap<(u32, Option<Term>), i64>,
    /// The blocks of launches that should meet every condition, and what the nodes come to in each.
    examples: Vec<(Vec<u8>, Values)>,
}

impl Host {
    pub fn node(&mut self, node: Node) -> Term {
        let number = *self.numbers.entry(node).or_insert_with(|| {
            self.nodes.push(node);
            self.nodes.len() as u32
        });
        Term(number, 0)
    }

    /// Constants are kept outside nodes where that is exact, so that the bounds of neighbouring
    /// accesses share all of theirs.
    pub fn apply(&mut self, operator: Operator, a: Term, b: Term) -> Term {
        use Operator::*;
        let commutes = matches!(operator, Add | Multiply | Min | Max | Tighter);
        let (a, b) = if commutes && a < b { (b, a) } else { (a, b) };
        let mut outside = |a: Term, b: Term, constant: i64| {
            Term(self.node(Node::Apply(operator, a, b)).0, constant)
        };
        match (operator, a, b) {
            (_, Term(0, a), Term(0, b)) if let Some(value) = operator.apply(Some(a), Some(b)) => {
                Term::constant(value)
            }
            (Add, Term(a, x), Term(b, y)) if let Some(sum) = x.checked_add(y) => {
                if b == 0 {
                    Term(a, sum)
                } else {
                    outside(Term(a, 0), Term(b, 0), sum)
                }
            }
            (Multiply | Divide, _, Term(0, 1)) => a,
            (Multiply, Term(a, x), Term(0, y)) if let Some(product) = x.checked_mul(y) => {
                outside(Term(a, 0), b, product)
            }
            (Min | Tighter, ..) if a.0 == b.0 => b,
            (Max, ..) if a.0 == b.0 => a,
            (Min | Max | Tighter, Term(a, x), Term(b, y)) if let Some(gap) = y.checked_sub(x) => {
                outside(Term(a, 0), Term(b, gap), x)
            }
            (Provided, Term(a, x), _) => outside(Term(a, 0), b, x),
            _ => outside(a, b, 0),
        }
    }

    /// A bound, given two of the same thing.
    pub fn tighter(&mut self, a: Bound, b: Bound) -> Bound {
        let at_launch = match (a.at_launch, b.at_launch) {
            (Some(a), Some(b)) => Some(self.apply(Operator::Tighter, a, b)),
            (a, b) => a.or(b),
        };
        Bound { constant: [a.constant, b.constant].into_iter().flatten().min(), at_launch }
    }

    /// A bound on something that is one of two things.
    pub fn looser(&mut self, a: Bound, b: Bound) -> Bound {
        let terms = a.at_launch.or(b.at_launch).and(a.term().zip(b.term()));
        Bound {
            constant: a.constant.zip(b.constant).map(|(a, b)| a.max(b)),
            at_launch: terms.map(|(a, b)| self.apply(Operator::Max, a, b)),
        }
    }

    /// A bound on a whole number, given one on a positive multiple of it.
    pub fn divided(&mut self, bound: Bound, by: i128) -> Bound {
        let terms = bound.at_launch.zip(i64::try_from(by).ok());
        Bound {
            constant: bound.constant.map(|constant| constant.div_euclid(by)),
            at_launch: terms
                .map(|(term, by)| self.apply(Operator::Divide, term, Term::constant(by))),
        }
    }

    /// A bound that holds only as far as `proof` goes.
    pub fn provided(&mut self, bound: Bound, proof: Proof) -> Bound {
        match proof {
            Proof::Always => bound,
            Proof::AtLaunch(condition) => Bound {
                constant: None,
                at_launch: bound.term().map(|it| self.apply(Operator::Provided, it, condition)),
            },
            Proof::Failed => Bound::default(),
        }
    }

    pub fn both(&mut self, a: Proof, b: Proof) -> Proof {
        match (a, b) {
            (Proof::AtLaunch(a), Proof::AtLaunch(b)) => Proof::of(self.apply(Operator::Max, a, b)),
            (Proof::Always, other) | (other, Proof::Always) => other,
            _ => Proof::Failed,
        }
    }

    pub fn either(&mut self, a: Proof, b: Proof) -> Proof {
        match (a, b) {
            (Proof::AtLaunch(a), Proof::AtLaunch(b)) => {
                Proof::of(self.apply(Operator::Tighter, a, b))
            }
            (Proof::Failed, other) | (other, Proof::Failed) => other,
            _ => Proof::Always,
        }
    }

    /// Takes launches to try conditions on, and a `further` one if it meets the conditions so far. Each of
    /// the 32-bit sizes at these offsets is cut down as far as those allow, if they speak of it.
    pub fn set_examples(
        &mut self,
        mut blocks: Vec<Vec<u8>>,
        further: Option<Vec<u8>>,
        sizes: &[usize],
    ) {
        let so_far = self.clone().compact();
        if !so_far.is_empty() {
            blocks.extend(further.filter(|it| so_far.holds(it)));
            for block in &mut blocks {
                sizes.iter().for_each(|&offset| cut_size(block, offset, &so_far));
            }
        }
        self.examples = blocks.into_iter().map(|block| (block, Values::default())).collect();
    }

    /// Whether each example meets one of some conditions.
    pub fn allows(&mut self, ways: &[Term]) -> bool {
        self.examples.iter_mut().all(|(block, values)| {
            let values = values.extend(&self.nodes, block);
            ways.iter().any(|&way| values.holds(way))
        })
    }

    /// Adds a condition, which need not hold in a launch where the `excuse` does.
    pub fn require(&mut self, Term(node, constant): Term, excuse: Option<Term>) {
        // Both parts of a conjunction are likelier than the whole to be shared.
        if let Some(&Node::Apply(Operator::Max, a, b)) =
            self.nodes.get((node as usize).wrapping_sub(1))
            && let (Some(x), Some(y)) = (a.1.checked_add(constant), b.1.checked_add(constant))
        {
            self.require(Term(a.0, x), excuse);
            return self.require(Term(b.0, y), excuse);
        }
        let known = self.required.entry((node, excuse)).or_insert(constant);
        *known = constant.max(*known);
    }

    /// The precondition. Of two bounds on one thing, it drops one that is the tighter in none of the
    /// `launches`, nor in an example. That can only make it harder to meet.
    pub fn finish(self, launches: impl Iterator<Item = Vec<u8>>) -> Precondition {
        let examples: Vec<Vec<u8>> = self.examples.iter().map(|it| it.0.clone()).collect();
        let Precondition { nodes, conditions } = self.compact();
        let evaluate = |block: Vec<u8>| Values::default().extend(&nodes, &block).clone();
        let launches = launches.chain(examples).take_while(|_| !nodes.is_empty());
        let samples: Vec<Values> = launches.map(evaluate).collect();
        let will_do = |kept: Term, dropped: Term| {
            let is_no_looser =
                |it: &Values| it.get(dropped).is_none_or(|b| it.get(kept).is_some_and(|a| a <= b));
            samples.iter().all(is_no_looser)
        };
        let (mut pruned, mut same) = (Self::default(), vec![Term::constant(0)]);
        let moved = |pruned: &mut Self, same: &[Term], Term(node, constant): Term| {
            pruned.apply(Operator::Add, same[node as usize], Term::constant(constant))
        };
        let wholes: FxHashSet<u32> = conditions.iter().map(|condition| condition.0).collect();
        for (&node, number) in nodes.iter().zip(1..) {
            // One side may be an excuse, such as an image's format, that no made-up launch lacks.
            let may_drop = !wholes.contains(&number);
            same.push(match node {
                Node::Apply(Operator::Tighter, a, b) if may_drop && will_do(a, b) => {
                    moved(&mut pruned, &same, a)
                }
                Node::Apply(Operator::Tighter, a, b) if may_drop && will_do(b, a) => {
                    moved(&mut pruned, &same, b)
                }
                Node::Apply(operator, a, b) => {
                    let [a, b] = [a, b].map(|term| moved(&mut pruned, &same, term));
                    pruned.apply(operator, a, b)
                }
                word => pruned.node(word),
            });
        }
        for condition in conditions {
            let condition = moved(&mut pruned, &same, condition);
            pruned.require(condition, None);
        }
        pruned.compact()
    }

    /// The conditions, with only the nodes that they need.
    fn compact(mut self) -> Precondition {
        let mut conditions = Vec::new();
        for ((node, excuse), constant) in std::mem::take(&mut self.required) {
            let own = Term(node, constant);
            conditions
                .push(excuse.map_or(own, |excuse| self.apply(Operator::Tighter, own, excuse)));
        }
        conditions.retain(|&condition| Proof::of(condition) != Proof::Always);
        let mut is_needed = vec![false; self.nodes.len() + 1];
        conditions.iter().for_each(|condition| is_needed[condition.0 as usize] = true);
        for (position, node) in self.nodes.iter().enumerate().rev() {
            if let (Node::Apply(_, a, b), true) = (node, is_needed[position + 1]) {
                (is_needed[a.0 as usize], is_needed[b.0 as usize]) = (true, true);
            }
        }
        let (mut nodes, mut numbers) = (Vec::new(), vec![0]);
        for (mut node, &is_needed) in self.nodes.into_iter().zip(&is_needed[1..]) {
            if let Node::Apply(_, a, b) = &mut node {
                (a.0, b.0) = (numbers[a.0 as usize], numbers[b.0 as usize]);
            }
            nodes.extend(is_needed.then_some(node));
            numbers.push(nodes.len() as u32);
        }
        conditions.iter_mut().for_each(|condition| condition.0 = numbers[condition.0 as usize]);
        Precondition { nodes, conditions }
    }
}

fn cut_size(block: &mut [u8], offset: usize, precondition: &Precondition) {
    let given = little_endian(&block[offset..offset + 4]) as u32;
    let mut holds_with = |size: u32| {
        block[offset..offset + 4].copy_from_slice(&size.to_le_bytes());
        precondition.holds(block)
    };
    let (mut failing, mut passing) = (0, given);
    while passing - failing > 1 {
        let middle = failing.midpoint(passing);
        *(if holds_with(middle) { &mut passing } else { &mut failing }) = middle;
    }
    let is_free = holds_with(0);
    holds_with(if is_free { given } else { passing });
}
