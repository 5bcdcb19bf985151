//! The least and the greatest that an integer can be within one group, as code that the group runs first.
//!
//! This is interval arithmetic on values that are known only at run time: the group's id and the launch's
//! words. For `group * 16 + local id + k`, where `k < r`, it gives `group * 16` and `group * 16 + 14 + r`.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::compiler::lanes::{Affine, Builder, Compare, Counted, Kernel, Op, Range, Type, Value};

/// With terms of 32 bits, sums within these limits cannot wrap 64.
const MAX_FACTOR: u64 = 1 << 24;
const MAX_CONSTANT: u64 = 1 << 48;
const MAX_TERMS: usize = 12;

/// Sums of the new kernel's values that must not be above zero. Of those with the same terms, only the
/// greatest constant is kept.
#[derive(Clone, Default)]
pub struct Needs(BTreeMap<Vec<(Value, i64)>, i64>);

impl Needs {
    pub fn add(&mut self, sum: &Affine) {
        let mut terms = sum.terms.to_vec();
        terms.sort_unstable();
        let known = self.0.entry(terms).or_insert(sum.constant);
        *known = sum.constant.max(*known);
    }

    pub fn extend(&mut self, other: &Self) {
        other.sums().for_each(|sum| self.add(&sum));
    }

    pub fn sums(&self) -> impl Iterator<Item = Affine> {
        self.0.iter().map(|(terms, &constant)| Affine { terms: terms[..].into(), constant })
    }

    /// Emits the test of them all.
    pub fn emit(&self, new: &mut Builder) -> Value {
        self.sums().fold(Value::TRUE, |all, sum| {
            let [left, right] = [1, -1].map(|sign: i64| {
                let mut side = Affine::default().plus(sign, &sum);
                side.terms.retain(|term| term.1 > 0);
                side.constant = side.constant.max(0);
                emit(new, &side)
            });
            let holds = new.cmp(Compare::Le, left, right);
            new.and(all, holds)
        })
    }
}

/// Emits a sum as an `I64`.
fn emit(new: &mut Builder, sum: &Affine) -> Value {
    let zero = new.int(Type::I64, 0);
    let total = sum.terms.iter().fold(zero, |total, &(term, factor)| {
        let (term, factor) = (new.convert(term, Type::I64), new.int(Type::I64, factor));
        new.multiply_add(term, factor, total)
    });
    new.binary_int(Op::Add, total, sum.constant)
}

/// Where its `needs` hold, an integer is congruent to a number from `lo` to `hi`.
#[derive(Clone, Default)]
pub struct Span {
    pub lo: Affine,
    pub hi: Affine,
    pub needs: Needs,
}

impl Span {
    fn between(lo: Affine, hi: Affine) -> Self {
        Self { lo, hi, needs: Needs::default() }
    }

    pub fn at_least(mut self, least: i64) -> Self {
        self.needs.add(&Affine::from(least).plus(-1, &self.lo));
        self
    }

    pub fn at_most(mut self, most: i64) -> Self {
        self.needs.add(&Affine::from(-most).plus(1, &self.hi));
        self
    }

    /// With the needs that make the integer equal to that number, and at least `least`.
    fn exact_from(self, least: i32) -> Self {
        self.at_least(least.into()).at_most(i32::MAX.into())
    }

    fn plus(mut self, factor: i64, other: &Self) -> Option<Self> {
        let (lo, hi) = if factor < 0 { (&other.hi, &other.lo) } else { (&other.lo, &other.hi) };
        let fits = |sum: &Affine| {
            let most = sum.terms.iter().map(|term| term.1.unsigned_abs()).max().unwrap_or(0);
            most.saturating_mul(factor.unsigned_abs()) <= MAX_FACTOR
                && sum.constant.unsigned_abs().saturating_mul(factor.unsigned_abs()) <= MAX_CONSTANT
                && sum.terms.len() <= MAX_TERMS
        };
        (fits(lo) && fits(hi)).then_some(())?;
        self.needs.extend(&other.needs);
        Some(Self { lo: self.lo.plus(factor, lo), hi: self.hi.plus(factor, hi), ..self })
    }
}

/// Finds the spans of an old kernel's values, and emits what they need at the start of a new one.
pub struct Spans<'a> {
    old: &'a Kernel,
    pub new: &'a mut Builder,
    /// The values that may be taken for others.
    pub aliases: FxHashMap<Value, Value>,
    copies: FxHashMap<Value, Option<Value>>,
    known: FxHashMap<Value, Option<Span>>,
}

impl<'a> Spans<'a> {
    pub fn new(old: &'a Kernel, new: &'a mut Builder) -> Self {
        let (aliases, copies, known) = Default::default();
        Self { old, new, aliases, copies, known }
    }

    /// The new value for one that depends only on the launch and the group.
    pub fn fixed(&mut self, value: Value) -> Option<Value> {
        if let Some(&known) = self.copies.get(&value) {
            return known;
        }
        let copy = match self.old.op(value) {
            None => self.old.constant(value).map(|_| self.new.copy_constant(self.old, value)),
            Some((Op::LocalId(axis), _)) => {
                Some(self.new.local_id(axis.into())).filter(|&it| self.new.range(it).hi == 0)
            }
            Some((op, operands)) => {
                let operands: Option<Vec<Value>> =
                    operands.iter().map(|&it| self.fixed(it)).collect();
                operands.map(|operands| self.new.op(op, self.old.ty(value), &operands))
            }
        };
        *self.copies.entry(value).or_insert(copy)
    }

    /// The span of a new value, which is that value itself.
    pub fn point(&self, value: Value) -> Span {
        let sum = Affine::of(&self.new.kernel, value);
        let span = Span::between(sum.clone(), sum);
        if self.new.ty(value) == Type::I64 { span.exact_from(i32::MIN) } else { span }
    }

    /// Notes what a loop's counter can be once it has passed the test that `form` describes.
    pub fn count(&mut self, counter: Value, start: Value, form: &Counted) -> Option<()> {
        let least = if form.is_signed() { i32::MIN } else { 0 };
        let (start, limit) = (self.exact(start, least)?, self.exact(form.limit, least)?);
        let last = limit.hi.clone().plus(i64::from(!form.is_inclusive()), &Affine::from(-1));
        let mut span = Span { hi: last, ..start };
        span.needs.extend(&limit.needs);
        // The counter only rises if its last step cannot wrap it.
        span.needs = span.clone().plus(1, &self.exact(form.step, 0)?)?.exact_from(least).needs;
        self.known.insert(counter, Some(span));
        Some(())
    }

    fn exact(&mut self, value: Value, least: i32) -> Option<Span> {
        Some(self.of(value)?.exact_from(least))
    }

    pub fn of(&mut self, value: Value) -> Option<Span> {
        if let Some(&alias) = self.aliases.get(&value) {
            return self.of(alias);
        }
        if let Some(known) = self.known.get(&value) {
            return known.clone();
        }
        let span = self.old.ty(value).is_integer().then(|| self.find(value)).flatten();
        self.known.entry(value).or_insert(span).clone()
    }

    fn find(&mut self, value: Value) -> Option<Span> {
        let old = self.old;
        if let Some(sum) = old.linear(value) {
            let constant = Span::between(sum.constant.into(), sum.constant.into());
            let start = Span::default().plus(1, &constant)?;
            return sum.terms.iter().try_fold(start, |all, &(it, by)| all.plus(by, &self.of(it)?));
        }
        match old.op(value) {
            Some((op @ (Op::Convert | Op::ConvertUnsigned), &[a])) if old.ty(a).is_integer() => {
                match (old.ty(a), op) {
                    (Type::I64, _) => self.of(a),
                    (_, Op::Convert) => self.exact(a, i32::MIN),
                    _ => self.exact(a, 0),
                }
            }
            _ if let Some(copy) = self.fixed(value) => Some(self.point(copy)),
            Some((Op::LocalId(axis), _)) => {
                let side = self.new.group_size()[usize::from(axis)];
                let last = Affine::from(-1).plus(1, &Affine::of(&self.new.kernel, side));
                Some(Span::between(Affine::default(), last))
            }
            Some((op, &[a, b])) => self.monotonic(op, a, b).or_else(|| {
                let constant = Range::exactly(old.signed_constant(b)?);
                let ty = old.ty(value);
                let Range { lo, hi, .. } = Range::of(op, ty, ty, &[Range::full(ty), constant]);
                let is_narrow = matches!(op, Op::And | Op::RemUnsigned) && lo == 0 && hi < 1 << 16;
                is_narrow.then(|| Span::between(lo.into(), hi.into()))
            }),
            _ => None,
        }
    }

    /// An operation that never falls as its operands rise has its extremes at theirs.
    fn monotonic(&mut self, op: Op, a: Value, b: Value) -> Option<Span> {
        let constant = self.old.signed_constant(b);
        let least = match op {
            Op::Min | Op::Max => i32::MIN,
            Op::Mul => 0,
            Op::Shr | Op::ShrUnsigned | Op::Div | Op::DivUnsigned if constant? > 0 => 0,
            _ => return None,
        };
        let (a, b) = (self.exact(a, least)?, self.exact(b, least)?);
        let [lo, hi] = [(&a.lo, &b.lo), (&a.hi, &b.hi)].map(|(a, b)| {
            let (a, b) = (emit(self.new, a), emit(self.new, b));
            let result = self.new.binary(op, a, b);
            Affine::of(&self.new.kernel, result)
        });
        let mut span = Span { lo, hi, needs: a.needs };
        span.needs.extend(&b.needs);
        Some(if op == Op::Mul { span.at_most(i32::MAX.into()) } else { span })
    }
}
