//! `half`, which is kept as its bits and computed as `float`. A `float` has more than twice the
//! digits, so rounding twice gives what rounding once would.

use super::{Importer, Result};
use crate::compiler::frontend::llvm::{Item, Kind};
use crate::compiler::lanes::{Type, Value, Values};

pub(super) fn is_half(item: Item<'_>) -> bool {
    item.ty().element().kind() == Kind::Half
}

impl<'a> Importer<'a, '_> {
    /// The values of `item`, as `float` if it is a `half` or a vector of them.
    pub(super) fn get_widened(&mut self, item: Item<'a>) -> Result<Values> {
        let values = self.get(item)?;
        if !is_half(item) {
            return Ok(values);
        }
        values.into_iter().map(|bits| self.builtin("from_half", "ushort", bits)).collect()
    }

    /// The `half` nearest to a `float` or `double`.
    pub(super) fn round_to_half(&mut self, value: Value) -> Result<Value> {
        let from = if self.new.ty(value) == Type::F64 { "double" } else { "float" };
        self.builtin("to_half", from, value)
    }

    /// Calls the builtin `symbol`, which takes `half`s, as its overload for `float`.
    pub(super) fn call_as_float(
        &mut self,
        call: Item<'a>,
        symbol: &str,
        operands: &[Item<'a>],
    ) -> Result<Values> {
        let arguments: Result<_> = operands.iter().map(|&item| self.get_widened(item)).collect();
        let callee = self.find_builtin(&symbol.replace("Dh", "f"))?;
        let results = self.apply(callee, call, operands, arguments?)?;
        let narrow = |result: Value| match call.ty().element().kind() {
            Kind::Half if self.new.ty(result) == Type::F32 => self.round_to_half(result),
            // A comparison of vectors gives integers as wide as their elements.
            Kind::Integer(16) if self.new.ty(result) == Type::I32 => Ok(self.fit(result, 16)),
            _ => Ok(result),
        };
        results.into_iter().map(narrow).collect()
    }
}
