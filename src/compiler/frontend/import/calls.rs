//! Calls, to the user's functions and to builtins.

use super::copies::Contents;
use super::halves::is_half;
use super::{Importer, Result};
use crate::compiler::frontend::features;
use crate::compiler::frontend::library::demangle;
use crate::compiler::frontend::llvm::Item;
use crate::compiler::lanes::{Type, Value, Values};

/// The function that a call is inlined from.
#[derive(Clone, Copy)]
pub(super) enum Callee<'a> {
    Whole(Item<'a>),
    /// One of our scalar builtins, called for each element. See `shaders/prelude.h`.
    Each(Item<'a>),
}

impl<'a> Importer<'a, '_> {
    pub(super) fn call(&mut self, call: Item<'a>, operands: &[Item<'a>]) -> Result<Values> {
        let Some((&callee, operands)) =
            operands.split_last().filter(|(callee, _)| callee.is_function())
        else {
            return self.refuse("inline assembly and calls through pointers are not supported");
        };
        let symbol = callee.name();
        if let Some(intrinsic) = symbol.strip_prefix("llvm.") {
            return self.intrinsic(call, intrinsic, operands);
        }
        if callee.is_defined() {
            return self.call_whole(call, callee, operands);
        }
        if symbol == "printf" {
            return self.printf(call, operands);
        }
        let name = demangle(&symbol).map_or(&*symbol, |(name, _)| name);
        let is_ours = self.calls.last().is_some_and(|caller| {
            self.modules.builtins.function(&caller.function.name()) == Some(caller.function)
        });
        if let Some(results) = self.image_call(call, name, operands, is_ours)? {
            return Ok(results);
        }
        if let Some(operation) = name.strip_prefix("lane_").filter(|_| is_ours) {
            let arguments: Values = self.get_all(operands)?.iter().map(|parts| parts[0]).collect();
            return self.lane_operation(operation, &arguments);
        }
        let takes_half = operands.iter().any(|&operand| is_half(operand));
        let callee = match self.own_builtin(&symbol) {
            _ if let Some(own) = name.strip_prefix("libclc_").filter(|_| is_ours) => {
                let params = symbol.split_once(name).map_or("", |(_, params)| params);
                self.in_libclc(&format!("_Z{}{own}{params}", own.len()))?
            }
            Some(callee) => callee,
            None if takes_half => {
                let results = self.call_as_float(call, &symbol, operands)?;
                return self.results_for(call, results);
            }
            None => self.in_libclc(&symbol)?,
        };
        if let Callee::Whole(function) = callee {
            return self.call_whole(call, function, operands);
        }
        let arguments = self.get_all(operands)?;
        let results = self.apply(callee, call, operands, arguments)?;
        self.results_for(call, results)
    }

    pub(super) fn find_builtin(&self, symbol: &str) -> Result<Callee<'a>> {
        self.own_builtin(symbol).map_or_else(|| self.in_libclc(symbol), Ok)
    }

    fn own_builtin(&self, symbol: &str) -> Option<Callee<'a>> {
        let builtins = &self.modules.builtins;
        let each = || {
            demangle(symbol).and_then(|(name, scalar)| {
                let named = |name: &str| builtins.function(&format!("each_{name}_{scalar}"));
                let wide =
                    self.is_wide.then(|| builtins.function(&format!("wide_{name}_{scalar}")));
                wide.flatten().or_else(|| named(name)).or_else(|| named(&without_width(name)?))
            })
        };
        // Overloads are mangled and clang's own calls are to reserved names. A plain name is one of
        // our helpers, which must not stand in for a function that the source forgot to define.
        let whole = builtins.function(symbol).filter(|_| symbol.starts_with('_'));
        whole.map(Callee::Whole).or_else(|| each().map(Callee::Each))
    }

    fn in_libclc(&self, symbol: &str) -> Result<Callee<'a>> {
        let name = demangle(symbol).map_or(symbol, |(name, _)| name);
        let libclc = self.modules.libclc()?;
        // OpenCL has these copy a 3-vector as a 4-vector.
        let is_copy = name.starts_with("async_work_group_");
        let symbol = &if is_copy { symbol.replace("Dv3_", "Dv4_") } else { symbol.into() };
        // What only moves `half`s through pointers can move them as `ushort`s.
        match libclc.function(symbol).or_else(|| libclc.function(&symbol.replace("Dh", "t"))) {
            Some(function) => Ok(Callee::Whole(function)),
            None if let Some(feature) = features::lacking(name) => self.refuse(feature),
            None => self
                .refuse(format_args!("`{name}` is not defined, or not supported for these types")),
        }
    }

    /// Inlines a function that must return just what the call expects.
    fn call_whole(
        &mut self,
        call: Item<'a>,
        function: Item<'a>,
        operands: &[Item<'a>],
    ) -> Result<Values> {
        if self.lane_types(call.ty())? != self.lane_types(function.return_type())? {
            return self.refuse_types(function);
        }
        let arguments = self.get_all(operands)?;
        self.apply(Callee::Whole(function), call, operands, arguments)
    }

    /// Inlines `callee`. The call and its operands give the shapes, and `arguments` the values.
    pub(super) fn apply(
        &mut self,
        callee: Callee<'a>,
        call: Item<'a>,
        operands: &[Item<'a>],
        arguments: Vec<Values>,
    ) -> Result<Values> {
        let each = match callee {
            Callee::Whole(function) => return self.inline_checked(function, arguments),
            Callee::Each(each) => each,
        };
        let params = each.params();
        let width = |position: usize| {
            let is_split = params.get(position)?.ty().member_count().is_none();
            operands.get(position)?.ty().member_count().filter(|_| is_split)
        };
        let count =
            call.ty().member_count().or((0..params.len()).find_map(width)).unwrap_or(1) as u32;
        let (location, outer, mut results) = (self.location, self.element, Values::new());
        for place in 0..count {
            let mut scalars = Vec::new();
            for (position, &param) in params.iter().enumerate() {
                let parts = match (arguments.get(position), width(position)) {
                    (Some(whole), None) => whole.clone(),
                    (Some(whole), _) => whole.get(place as usize).copied().into_iter().collect(),
                    (None, _) => self.zero(param.ty())?,
                };
                self.expect_argument(param, &parts)?;
                scalars.push(parts);
            }
            self.element = (place, count);
            results.extend(self.inline(each, scalars)?);
            (self.location, self.element) = (location, outer);
        }
        Ok(results)
    }

    /// Inlines a function that must take just these arguments, with copies of those passed by value.
    fn inline_checked(&mut self, function: Item<'a>, mut arguments: Vec<Values>) -> Result<Values> {
        let params = function.params();
        if params.len() != arguments.len() {
            return self.refuse_types(function);
        }
        for (position, (param, argument)) in params.into_iter().zip(&mut arguments).enumerate() {
            if self.expect_argument(param, argument).is_err() {
                return self.refuse_types(function);
            }
            if let Some(ty) = function.param_by_value(position) {
                let copy = self.per_call(param, ty)?;
                let size = self.new.constant(Type::I64, self.layout.size(ty));
                let align = function.param_alignment(position);
                self.fill(&copy, Contents::From(argument), size, align);
                *argument = copy;
            }
        }
        self.inline(function, arguments)
    }

    fn refuse_types<T>(&self, function: Item<'a>) -> Result<T> {
        let name = function.name();
        self.refuse(format_args!("`{name}` is called with other types than it is defined with"))
    }

    /// Checks `parts` against a parameter of one of our builtins, which the source may misdeclare.
    pub(super) fn expect_argument(&self, param: Item<'a>, parts: &[Value]) -> Result<()> {
        if !parts.iter().map(|&part| self.new.ty(part)).eq(self.lane_types(param.ty())?) {
            return self.refuse("a builtin is called with types that it is not supported for");
        }
        Ok(())
    }

    /// As many of a builtin's `results` as `call` expects.
    pub(super) fn results_for(&self, call: Item<'a>, mut results: Values) -> Result<Values> {
        let wanted = self.lane_types(call.ty())?;
        results.truncate(wanted.len());
        if !results.iter().map(|&part| self.new.ty(part)).eq(wanted) {
            return self.refuse("a builtin is declared with another result than it has");
        }
        Ok(results)
    }

    /// Inlines one of our builtins that takes and gives one scalar.
    pub(super) fn builtin(&mut self, name: &str, scalar: &str, argument: Value) -> Result<Value> {
        match self.modules.builtins.function(&format!("each_{name}_{scalar}")) {
            Some(each) => Ok(self.inline(each, vec![Values::from_elem(argument, 1)])?[0]),
            None => self.refuse(format_args!("`{name}` is not supported for `{scalar}`")),
        }
    }
}

/// A name with `N` in place of its digits, if it has any: `vstoreN` for `vstore16`.
fn without_width(name: &str) -> Option<String> {
    let (before, rest) = name.split_at(name.find(|letter: char| letter.is_ascii_digit())?);
    Some(format!("{before}N{}", rest.trim_start_matches(|letter: char| letter.is_ascii_digit())))
}
