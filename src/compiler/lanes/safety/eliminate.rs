//! Removes the checks that cannot fail, and turns into masks or clamps those that cannot stop the code.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::verifier::{Dispatch, Host, Prover, Purpose};
use crate::binary::Target;
use crate::compiler::lanes::{
    Check, Compare, Def, Failure, Kernel, Op, Pass, RegionId, Rewriter, Space, Stmt, Type, Value,
    rewrite,
};

/// What is known of a kernel's checks, by their tokens.
#[derive(Default)]
pub struct Proved {
    always_hold: FxHashSet<Value>,
    /// The index and the count of each bounds check whose count is not zero. Its loads can have
    /// their index clamped, which on NVIDIA takes fewer instructions than a mask, and no branch.
    clampable: FxHashMap<Value, [Value; 2]>,
}

/// Also gives what the host must test of a launch. The `cleared` arrays start as zeros.
pub fn prove_checks(
    kernel: &Kernel,
    dispatch: &Dispatch<'_>,
    cleared: &BTreeSet<RegionId>,
) -> (Proved, Host) {
    let mut prover = Prover::new(kernel, dispatch, Purpose::Elimination, Host::default());
    let (mut proved, mut of_loads) = (Proved::default(), FxHashSet::<Value>::default());
    if dispatch.target == Target::Nvidia {
        // Other local arrays may have padding that shows an earlier launch.
        let is_known =
            |id: RegionId| kernel.region(id).space != Space::Local || cleared.contains(&id);
        let loads =
            kernel.body.accesses().into_iter().filter(|it| !it.writes() && is_known(it.region));
        of_loads.extend(loads.flat_map(|load| &load.tokens));
    }
    prover.walk(&mut |prover, run| {
        for stmt in run {
            match stmt {
                Stmt::Check(check) if check.failure == Failure::Stop => {}
                Stmt::Check(check) if prover.establish(check.holds) => {
                    proved.always_hold.insert(check.token);
                }
                Stmt::Check(check)
                    if of_loads.contains(&check.token)
                        && let Some([index, count]) = bounds_test(kernel, check)
                        && prover.establish_positive(count) =>
                {
                    proved.clampable.insert(check.token, [index, count]);
                }
                _ => {}
            }
        }
    });
    (proved, prover.into_host())
}

/// What the accesses of a check need, whether or not their item is active.
fn condition(check: &Check) -> Value {
    check.fault().map_or(check.holds, |it| it.suspects[0].holds)
}

/// The 32-bit index and count that a check compares.
fn bounds_test(kernel: &Kernel, check: &Check) -> Option<[Value; 2]> {
    let (Op::Cmp(Compare::Below), &[index, count]) = kernel.op(condition(check))? else {
        return None;
    };
    (kernel.ty(index) == Type::I32).then_some([index, count])
}

/// Removes the checks that always hold. Of the rest, those that only skip their accesses become
/// masks, and all become masks or clamps if a failed check does not stop the code.
pub fn eliminate_checks(mut kernel: Kernel, proved: &Proved, stops: bool) -> Kernel {
    // A proof that took a filler for zero must not see it become something else.
    for info in kernel.values.iter_mut().filter(|info| info.def == Def::Unused) {
        info.def = Def::Const(0);
    }
    let (mut opaque_sources, mut tested) = (FxHashMap::default(), FxHashSet::default());
    kernel.body.walk(&mut |stmt| match stmt {
        Stmt::Let(value) => {
            let inherited = || stmt.operands(&kernel).iter().find_map(|it| opaque_sources.get(it));
            let source = if kernel.is_opaque(*value) { Some(value) } else { inherited() }.copied();
            opaque_sources.extend(source.map(|source| (*value, source)));
        }
        Stmt::Check(check) if !proved.always_hold.contains(&check.token) => {
            tested.extend(opaque_sources.get(&check.holds).copied());
        }
        _ => {}
    });
    rewrite(&kernel, &mut Eliminate { proved, tested, stops, masks: FxHashMap::default() })
}

struct Eliminate<'a> {
    proved: &'a Proved,
    /// The opaque indices that still have a check. Later passes may look into the others.
    tested: FxHashSet<Value>,
    stops: bool,
    /// The new conditions that take the place of old tokens.
    masks: FxHashMap<Value, Value>,
}

impl Pass for Eliminate<'_> {
    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        match stmt {
            Stmt::Let(value)
                if let Some((Op::Opaque(_), &[plain])) = cx.old.op(*value)
                    && !self.tested.contains(value) =>
            {
                let plain = cx.get(plain);
                cx.set(*value, plain);
            }
            Stmt::Check(check) if self.proved.always_hold.contains(&check.token) => {
                cx.set(check.token, Value::TRUE);
            }
            Stmt::Check(check) if check.failure == Failure::Skip || !self.stops => {
                cx.copy(self, stmt);
                self.masks.insert(check.token, cx.get(condition(check)));
                cx.set(check.token, Value::TRUE);
            }
            Stmt::Access(old) => {
                let mut access = cx.translate(old);
                for token in &old.tokens {
                    match (self.proved.clampable.get(token), self.masks.get(token)) {
                        (Some(&[index, count]), _) if index == old.index && !old.writes() => {
                            let count = cx.get(count);
                            let last = cx.new.binary_int(Op::Sub, count, 1);
                            access.index = cx.new.binary(Op::MinUnsigned, access.index, last);
                        }
                        (_, Some(&mask)) => access.mask = cx.new.and(access.mask, mask),
                        _ => {}
                    }
                }
                cx.emit(access);
            }
            _ => cx.copy(self, stmt),
        }
    }
}
