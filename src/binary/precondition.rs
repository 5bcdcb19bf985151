//! What a variant asks of a launch's words: a short program that the host evaluates.
//!
//! Accesses go unchecked on the strength of it, so running a variant on a launch that fails its
//! precondition is unsound.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// Stands for a number too large to compute with, or for no bound at all.
const UNKNOWN: i64 = i64::MAX;

/// It holds if no condition is above zero. The default always holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Precondition {
    /// Each uses only those before it.
    #[serde(rename = "steps")]
    pub nodes: Vec<Node>,
    pub conditions: Vec<Term>,
}

/// The result of the node with this number, plus a constant. Nodes count from 1; node 0 is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Term(pub u32, pub i64);

/// A bundle has thousands of these, so the commonest names are stored short.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Node {
    /// The `i32` at this offset in the [launch block](super::block).
    #[serde(rename = "i")]
    Int(u32),
    /// The same for an `i64`.
    #[serde(rename = "l")]
    Long(u32),
    #[serde(rename = "a")]
    Apply(Operator, Term, Term),
}

/// Arithmetic on whole numbers, which never wraps. An unknown operand gives an unknown result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    #[serde(rename = "+")]
    Add,
    #[serde(rename = "*")]
    Multiply,
    /// Rounds down. The divisor must be positive, as for `Remainder`.
    #[serde(rename = "/")]
    Divide,
    Remainder,
    ShiftLeft,
    And,
    Or,
    Xor,
    Min,
    Max,
    /// The first, wrapped to a signed integer with as many bits as the second says.
    Wrap,
    /// The first, if the second is not above zero.
    #[serde(rename = "?")]
    Provided,
    /// The lesser of two upper bounds, of which only one need be known.
    #[serde(rename = "<")]
    Tighter,
}

impl Term {
    pub const fn constant(value: i64) -> Self {
        Self(0, value)
    }
}

impl Operator {
    pub fn apply(self, a: Option<i64>, b: Option<i64>) -> Option<i64> {
        let (Some(a), Some(b)) = (a, b) else { return a.or(b).filter(|_| self == Self::Tighter) };
        match self {
            Self::Add => a.checked_add(b),
            Self::Multiply => a.checked_mul(b),
            Self::Divide => (b > 0).then(|| a.div_euclid(b)),
            Self::Remainder => (b > 0).then(|| a.rem_euclid(b)),
            Self::ShiftLeft => (0..63).contains(&b).then(|| a.checked_mul(1 << b))?,
            Self::And => Some(a & b),
            Self::Or => Some(a | b),
            Self::Xor => Some(a ^ b),
            Self::Min | Self::Tighter => Some(a.min(b)),
            Self::Max => Some(a.max(b)),
            Self::Wrap => (1..=64).contains(&b).then(|| a << (64 - b) >> (64 - b)),
            Self::Provided => (b <= 0).then_some(a),
        }
    }
}

impl Precondition {
    pub fn is_empty(&self) -> bool {
        self.conditions.is_empty()
    }

    /// Whether it holds of the launch with this block.
    pub fn holds(&self, block: &[u8]) -> bool {
        let mut values = Values::default();
        values.extend(&self.nodes, block);
        self.conditions.iter().all(|&condition| values.holds(condition))
    }
}

/// What some nodes come to in one launch.
#[derive(Clone, Debug, Default)]
pub struct Values(SmallVec<[i64; 256]>);

impl Values {
    /// Evaluates those of `nodes` that are new.
    pub fn extend(&mut self, nodes: &[Node], block: &[u8]) -> &Self {
        let from = |offset: u32| block.get(offset as usize..).unwrap_or_default();
        for &node in &nodes[self.0.len()..] {
            let value = match node {
                Node::Int(at) => from(at).first_chunk().map(|&it| i32::from_le_bytes(it).into()),
                Node::Long(at) => from(at).first_chunk().map(|&it| i64::from_le_bytes(it)),
                Node::Apply(operator, a, b) => operator.apply(self.get(a), self.get(b)),
            };
            self.0.push(value.unwrap_or(UNKNOWN));
        }
        self
    }

    pub fn get(&self, Term(node, constant): Term) -> Option<i64> {
        let Some(position) = node.checked_sub(1) else { return Some(constant) };
        self.0.get(position as usize).filter(|&&value| value != UNKNOWN)?.checked_add(constant)
    }

    pub fn holds(&self, condition: Term) -> bool {
        self.get(condition).is_some_and(|value| value <= 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `n * m <= size`, for the words `n`, `m` and `size`.
    fn fits(n: i32, m: i32, size: i64) -> bool {
        let nodes = vec![
            Node::Int(0),
            Node::Int(4),
            Node::Long(8),
            Node::Apply(Operator::Multiply, Term(1, 0), Term(2, 0)),
            Node::Apply(Operator::Multiply, Term(3, 0), Term::constant(-1)),
            Node::Apply(Operator::Add, Term(4, 0), Term(5, 0)),
        ];
        let block = [&n.to_le_bytes()[..], &m.to_le_bytes(), &size.to_le_bytes()].concat();
        Precondition { nodes, conditions: vec![Term(6, 0)] }.holds(&block)
    }

    #[test]
    fn nothing_wraps() {
        assert!(fits(3, 4, 12) && !fits(3, 4, 11) && fits(-3, 4, 0));
        assert!(!fits(1 << 16, 1 << 16, 0));
        assert!(!fits(0, 0, i64::MIN), "negating this overflows");
    }

    #[test]
    fn what_is_unknown_fails_unless_another_bound_serves() {
        let holds = |nodes: &[Node]| {
            let conditions = vec![Term(nodes.len() as u32, 0)];
            Precondition { nodes: nodes.into(), conditions }.holds(&[0; 4])
        };
        let unknown = Node::Apply(Operator::Divide, Term::constant(-1), Term::constant(0));
        let with = |operator| [unknown, Node::Apply(operator, Term(1, -9), Term::constant(-1))];
        assert!(holds(&with(Operator::Tighter)) && !holds(&with(Operator::Min)));
        assert!(holds(&[Node::Int(0)]) && !holds(&[Node::Long(0)]), "that is past the block");
        assert!(!holds(&[Node::Apply(Operator::Add, Term(7, 0), Term::constant(0))]));
    }
}
