//! What each operation that is no polynomial promises about its result.

use std::rc::Rc;

use super::Prover;
use super::polynomial::{Polynomial, Symbol, at_most};
use super::symbols::{Fact, Literal, Meaning};
use crate::compiler::lanes::{Op, Value};

/// One of the things that a symbol can be, and what is known where it is.
pub type Case = (Option<Literal>, Polynomial);

impl Prover<'_> {
    pub fn laws(&mut self, symbol: Symbol) -> Rc<[Rc<Fact>]> {
        if let Some(laws) = &self.symbols.info(symbol).laws {
            return laws.clone();
        }
        let own = Polynomial::from(symbol);
        let laws = match self.symbols.info(symbol).meaning {
            Meaning::Value(value) => self.laws_of_operation(value, &own),
            _ => Vec::new(),
        };
        self.symbols.info_mut(symbol).set_laws(laws)
    }

    fn laws_of_operation(&mut self, value: Value, own: &Polynomial) -> Vec<Fact> {
        let Some((op, &[first, second])) = self.symbols.kernel.op(value) else { return Vec::new() };
        let (a, b) = (self.symbols.read(first), self.symbols.read(second));
        let below = |limit: &Polynomial, needs: &[Polynomial]| Fact::new(own - limit, needs);
        let above = |limit: &Polynomial, needs: &[Polynomial]| Fact::new(limit - own, needs);
        // Where operands are not negative, unsigned operations are the same as signed ones.
        let (zero, a_is_natural, b_is_natural) = (Polynomial::default(), [-&a], [-&b]);
        let are_natural = [-&a, -&b];
        match op {
            _ if let Some((whole, bits)) = self.symbols.kernel.sign_extended(value) => {
                let (whole, half) = (self.symbols.read(whole), 1 << (bits - 1));
                vec![below(&whole, &[-&(&whole + half)]), above(&whole, &[&whole + (1 - half)])]
            }
            Op::Min => vec![below(&b, &[]), below(&a, &[])],
            Op::Max => vec![above(&b, &[]), above(&a, &[])],
            Op::MaxUnsigned => vec![above(&b, &are_natural), above(&a, &are_natural)],
            Op::And | Op::MinUnsigned => {
                let mut laws = vec![below(&b, &b_is_natural), above(&zero, &b_is_natural)];
                laws.extend([below(&a, &a_is_natural), above(&zero, &a_is_natural)]);
                if let Some(mask) =
                    b.as_constant().filter(|&it| op == Op::And && it > 0 && it & (it + 1) == 0)
                {
                    laws.push(above(&a, &[&a + -mask]));
                }
                // Clearing the low bits rounds down.
                if let Some(mask) = b.as_constant().filter(|&mask| op == Op::And && mask < 0) {
                    laws.extend([below(&a, &[]), above(&(&a + (mask + 1)), &[])]);
                }
                laws
            }
            Op::Or => vec![below(&(&a + &b), &are_natural), above(&a, &are_natural)],
            Op::Xor => vec![below(&(&a + &b), &are_natural), above(&zero, &are_natural)],
            Op::Rem | Op::RemUnsigned => {
                let is_positive = [at_most(&zero, 1, &b)];
                let lower: &[Polynomial] =
                    if op == Op::Rem { &a_is_natural } else { &b_is_natural };
                vec![below(&(&b + -1), &is_positive), below(&a, &a_is_natural), above(&zero, lower)]
            }
            Op::Div | Op::DivUnsigned | Op::Shr | Op::ShrUnsigned => {
                let is_shift = matches!(op, Op::Shr | Op::ShrUnsigned);
                let divisor = if is_shift { self.symbols.power(second) } else { b };
                let mut needs = vec![at_most(&zero, 1, &divisor)];
                needs.extend((op != Op::Shr).then(|| -&a));
                let product = own * &divisor;
                vec![
                    Fact::new(&product - &a, needs.clone()),
                    Fact::new(at_most(&a, 1, &(&product + &divisor)), needs),
                    above(&zero, &are_natural[..if is_shift { 1 } else { 2 }]),
                ]
            }
            _ => Vec::new(),
        }
    }

    /// The things that a symbol is one of, where that can bound it from above, or else from below.
    pub fn cases(&mut self, symbol: Symbol, from_above: bool) -> Vec<Case> {
        let Meaning::Value(value) = self.symbols.info(symbol).meaning else { return Vec::new() };
        let (condition, sides) = match (self.symbols.kernel.op(value), from_above) {
            (Some((Op::Select, &[condition, a, b])), _) => (Some(condition), [a, b]),
            (Some((Op::Max, &[a, b])), true)
            | (Some((Op::Min, &[a, b])), false)
            | (Some((Op::MinUnsigned | Op::MaxUnsigned, &[a, b])), _) => (None, [a, b]),
            (Some((Op::Opaque(_), &[same])), _) => return vec![(None, self.symbols.read(same))],
            _ if let Some(&(condition, sides)) = self.merges.get(&value) => {
                (Some(condition), sides)
            }
            _ => return Vec::new(),
        };
        let case = |(side, truth)| (condition.map(|it| (it, truth)), self.symbols.read(side));
        sides.into_iter().zip([true, false]).map(case).collect()
    }
}
