//! Turns a comparison into the `Not` of its opposite, where that is at hand. A bounds check makes
//! both, and a predicate inverts for free.

use rustc_hash::FxHashMap;

use crate::compiler::lanes::{Block, Compare, Def, Kernel, Op, Stmt, Value, Values};

/// How many statements apart the two may be, since the first must stay in a flag to be of use.
const MAX_DISTANCE: usize = 8;

pub fn share(kernel: &mut Kernel) {
    let mut pairs = Vec::new();
    find(kernel, &kernel.body, &mut pairs);
    for (value, opposite) in pairs {
        kernel.values[value.index()].def = Def::Op(Op::Not, Values::from_elem(opposite, 1));
    }
}

fn find(kernel: &Kernel, block: &Block, pairs: &mut Vec<(Value, Value)>) {
    let mut seen = FxHashMap::<(Compare, Value, Value), (Value, usize)>::default();
    for (position, stmt) in block.stmts.iter().enumerate() {
        stmt.blocks().for_each(|inner| find(kernel, inner, pairs));
        if let Stmt::Let(value) = *stmt
            && let Some((Op::Cmp(test), &[a, b])) = kernel.op(value)
            && kernel.ty(a).is_integer()
        {
            match seen.get(&test.negated(a, b)) {
                Some(&(opposite, at)) if position - at <= MAX_DISTANCE => {
                    pairs.push((value, opposite))
                }
                _ => _ = seen.insert((test, a, b), (value, position)),
            }
        }
    }
}
