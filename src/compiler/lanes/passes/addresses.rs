//! Puts the addresses of guarded accesses in one form, so that neighbours share an index and differ
//! only in their displacement. Each access becomes one per element, for `merge` to regroup.
//!
//! Every access is in bounds by now. In a small region its true index therefore fits 32 bits, and
//! the sum that makes it may be wrapped and reordered freely.

use crate::compiler::lanes::{
    Access, Builder, Kernel, Op, Pass, Range, Rewriter, Scope, Stmt, Type, Value, Variance, rewrite,
};

/// How deep into an index its terms are looked for.
const SEARCH_DEPTH: u32 = 6;
/// The largest factor that moves from the terms to the scale.
const MAX_SCALE: u32 = 16;

pub fn canonicalise_addresses(kernel: &Kernel) -> Kernel {
    rewrite(kernel, &mut Addresses(Variance::of(kernel, Scope::Thread)))
}

struct Addresses(Variance);

/// A sum of multiples of old values and a constant, modulo 2^32.
#[derive(Default)]
struct Sum {
    terms: Vec<(Value, i32)>,
    constant: i32,
}

impl Sum {
    fn add(&mut self, kernel: &Kernel, value: Value, factor: i32, depth: u32) {
        if let Some(bits) = kernel.constant(value) {
            self.constant = self.constant.wrapping_add((bits as i32).wrapping_mul(factor));
            return;
        }
        let mut add = |part: Value, factor: i32| self.add(kernel, part, factor, depth - 1);
        match kernel.op(value).filter(|_| depth > 0) {
            Some((op @ (Op::Add | Op::Sub), &[a, b])) => {
                add(a, factor);
                add(b, if op == Op::Add { factor } else { factor.wrapping_neg() });
            }
            Some((Op::Mul, &[a, b])) if let Some(by) = kernel.constant(b) => {
                add(a, factor.wrapping_mul(by as i32))
            }
            Some((Op::Shl, &[a, b])) if let Some(count @ ..32) = kernel.constant(b) => {
                add(a, factor << count)
            }
            Some((Op::Convert | Op::ConvertUnsigned, &[a])) if kernel.ty(a).is_integer() => {
                add(a, factor)
            }
            _ => match self.terms.iter_mut().find(|(term, _)| *term == value) {
                Some((_, total)) => *total = total.wrapping_add(factor),
                None => self.terms.push((value, factor)),
            },
        }
    }
}

/// `a - b` modulo 2^32, if all but a constant cancels.
pub(super) fn constant_difference(kernel: &Kernel, a: Value, b: Value) -> Option<i32> {
    let mut sum = Sum::default();
    sum.add(kernel, a, 1, SEARCH_DEPTH);
    sum.add(kernel, b, -1, SEARCH_DEPTH);
    sum.terms.iter().all(|&(_, factor)| factor == 0).then_some(sum.constant)
}

impl Pass for Addresses {
    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        let Stmt::Access(old) = stmt else { return cx.copy(self, stmt) };
        let mut access = cx.translate(old);
        access.align = cx.new.alignment(&access).max(access.align);
        if cx.old.is_small(old.region) {
            self.reorder(cx, old, &mut access);
        }
        for position in 0..access.count() {
            let mut single = access.element(position);
            single.align = cx.new.alignment(&single).max(single.align);
            cx.emit(single);
        }
    }
}

impl Addresses {
    fn reorder(&self, cx: &mut Rewriter<'_>, old: &Access, access: &mut Access) {
        let mut sum = Sum::default();
        sum.add(cx.old, old.index, 1, SEARCH_DEPTH);
        let displacement =
            i64::from(access.displacement) + i64::from(sum.constant) * i64::from(access.scale);
        let rest = if displacement.abs() <= Builder::MAX_DISPLACEMENT {
            access.displacement = displacement as i32;
            0
        } else {
            sum.constant
        };
        // What changes least often is added first, so that it leaves loops and stays scalar.
        let mut terms = Vec::new();
        for (term, factor) in sum.terms.into_iter().filter(|&(_, factor)| factor != 0) {
            let value = cx.get(term);
            let value = cx.new.convert(value, Type::I32);
            terms.push((cx.new.loop_depth(value), !self.0.is_uniform(term), value, factor));
        }
        terms.sort_unstable();
        let total = |new: &mut Builder, shift: u32| {
            let mut total = new.int(Type::I32, (rest >> shift).into());
            for &(.., value, factor) in &terms {
                let (op, factor) = if factor < 0 {
                    (Op::Sub, (factor >> shift).wrapping_neg())
                } else {
                    (Op::Add, factor >> shift)
                };
                let term = new.binary_int(Op::Mul, value, factor.into());
                total = new.binary(op, total, term);
            }
            total
        };
        let common = terms.iter().fold(rest, |bits, term| bits | term.3).trailing_zeros();
        let shift = common.min((MAX_SCALE / access.scale).max(1).ilog2());
        access.index = total(&mut cx.new, shift);
        // Scaling is done in 64 bits, so it gives the wrapped sum only if nothing wraps.
        let (lo, hi) = cx.new.range(access.index).wide();
        if Range::wrapped(Type::I64, lo << shift, hi << shift, 0).fits(Type::I32) {
            access.scale <<= shift;
        } else {
            access.index = total(&mut cx.new, 0);
        }
    }
}
