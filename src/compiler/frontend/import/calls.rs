//! Calls: to the user's functions, to builtins, to LLVM's intrinsics and to lane operations.

use super::memory::Contents;
use super::{Importer, Result};
use crate::binary::Target;
use crate::binary::block::{self, axis_word};
use crate::compiler::frontend::library::demangle;
use crate::compiler::frontend::llvm::{Item, Kind};
use crate::compiler::lanes::{Compare, Op, Type, Value, Values, names};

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
            return self.call_exactly(call, callee, operands);
        }
        let (name, scalar) = demangle(&symbol).unwrap_or((&symbol, "other"));
        let is_ours = self.calls.last().is_some_and(|caller| {
            self.modules.builtins.function(&caller.function.name()) == Some(caller.function)
        });
        if let Some(results) = self.image_call(call, name, operands, is_ours)? {
            return Ok(results);
        }
        if let Some(operation) = name.strip_prefix("lane_").filter(|_| is_ours) {
            let arguments: Result<Values> =
                operands.iter().map(|&operand| Ok(self.get(operand)?[0])).collect();
            return self.lane_operation(operation, &arguments?);
        }
        if let Some(each) = self.modules.builtins.function(&format!("each_{name}_{scalar}")) {
            return self.call_for_each(call, each, operands);
        }
        let found = match self.modules.builtins.function(&symbol) {
            _ if let Some(own) = name.strip_prefix("libclc_").filter(|_| is_ours) => {
                let params = symbol.split_once(name).map_or("", |(_, params)| params);
                self.modules.libclc()?.function(&format!("_Z{}{own}{params}", own.len()))
            }
            None => self.modules.libclc()?.function(&symbol),
            ours => ours,
        };
        match found {
            Some(function) => self.call_exactly(call, function, operands),
            None => self
                .refuse(format_args!("`{name}` is not defined, or not supported for these types")),
        }
    }

    /// Inlines a function that must take and return just what the call passes and expects.
    fn call_exactly(
        &mut self,
        call: Item<'a>,
        function: Item<'a>,
        operands: &[Item<'a>],
    ) -> Result<Values> {
        let params = function.params();
        let mut matches = params.len() == operands.len()
            && self.lane_types(call.ty())? == self.lane_types(function.return_type())?;
        let mut arguments = Vec::new();
        for (position, (&param, &operand)) in params.iter().zip(operands).enumerate() {
            matches &= self.lane_types(param.ty())? == self.lane_types(operand.ty())?;
            let mut argument = self.get(operand)?;
            if let Some(ty) = function.param_by_value(position).filter(|_| matches) {
                let (copy, size) = (
                    self.private(&param.name(), ty)?,
                    self.new.constant(Type::I64, self.layout.size(ty)),
                );
                self.fill(
                    &copy,
                    Contents::From(&argument),
                    size,
                    function.param_alignment(position),
                );
                argument = copy;
            }
            arguments.push(argument);
        }
        if !matches {
            return self.refuse(format_args!(
                "`{}` is called with other types than it is defined with",
                function.name()
            ));
        }
        self.inline(function, arguments)
    }

    /// Inlines one of our scalar builtins for each element. See `shaders/prelude.h`.
    fn call_for_each(
        &mut self,
        call: Item<'a>,
        each: Item<'a>,
        operands: &[Item<'a>],
    ) -> Result<Values> {
        let location = self.location;
        let (wanted, mut results) = (self.lane_types(call.ty())?, Values::new());
        for place in 0..wanted.len().max(1) {
            let mut arguments = Vec::new();
            for (position, param) in each.params().into_iter().enumerate() {
                let mut parts = match operands.get(position) {
                    Some(&operand) => self.get(operand)?,
                    None => self.zero(param.ty())?,
                };
                if operands
                    .get(position)
                    .is_some_and(|operand| operand.ty().member_count().is_some())
                {
                    parts = parts.get(place).copied().into_iter().collect();
                }
                self.expect_argument(param, &parts)?;
                arguments.push(parts);
            }
            results.extend(self.inline(each, arguments)?);
            self.location = location;
        }
        self.results_for(call, results)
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

    fn lane_operation(&mut self, name: &str, arguments: &[Value]) -> Result<Values> {
        let new = &mut self.new;
        let constant = arguments.first().and_then(|&first| new.kernel.constant(first));
        let axis = constant.unwrap_or(0) as usize;
        let result = match name {
            "barrier" | "fence" => {
                if name == "fence" {
                    new.fence()
                } else {
                    new.barrier(constant != Some(0), self.location)
                }
                return Ok(Values::new());
            }
            "is_gpu" => new.constant(Type::Bool, (!self.target.is_cpu()).into()),
            "global_id" => new.op(Op::GlobalId(axis as u8), Type::I32, &[]),
            "local_id" => new.local_id(axis),
            "group_id" => new.group_id(axis),
            "global_offset" => new.launch(Type::I32, axis_word(block::GLOBAL_OFFSET, axis)),
            "global_size" => new.launch(Type::I32, axis_word(block::GLOBAL_SIZE, axis)),
            "local_size" => new.launch(Type::I32, axis_word(block::GROUP_SIZE, axis)),
            "enqueued_local_size" => new.launch(Type::I32, axis_word(block::ENQUEUED_SIZE, axis)),
            "num_groups" => new.launch(Type::I32, axis_word(block::GROUP_COUNT, axis)),
            "work_dim" => new.launch(Type::I32, block::WORK_DIM),
            _ if let Some(op) = names::operation(name) => {
                new.op(op, new.ty(arguments[0]), arguments)
            }
            _ if let Some((kind, combine)) = names::collective(name, '_') => {
                new.collective(kind, combine, arguments[0], self.location)
            }
            _ => return self.refuse(format_args!("`lane_{name}` is not a lane operation")),
        };
        Ok(Values::from_elem(result, 1))
    }

    fn intrinsic(
        &mut self,
        call: Item<'a>,
        full_name: &str,
        operands: &[Item<'a>],
    ) -> Result<Values> {
        let is_type = |part: &&str| {
            part.starts_with(['i', 'f', 'v', 'p'])
                && part[1..].starts_with(|second: char| second.is_ascii_digit())
        };
        let name =
            full_name.split('.').take_while(|part| !is_type(part)).collect::<Vec<&str>>().join(".");
        match name.as_str() {
            "assume"
            | "lifetime.start"
            | "lifetime.end"
            | "experimental.noalias.scope.decl"
            | "prefetch" => Ok(Values::new()),
            "expect" => self.get(operands[0]),
            "memcpy" | "memset" => {
                let (target, second, size) =
                    (self.get(operands[0])?, self.get(operands[1])?, self.get(operands[2])?[0]);
                let (contents, align) = match name.as_str() {
                    "memcpy" => (
                        Contents::From(&second),
                        call.param_alignment(0).min(call.param_alignment(1)),
                    ),
                    _ => (Contents::Byte(second[0]), call.param_alignment(0)),
                };
                self.fill(&target, contents, size, align);
                Ok(Values::new())
            }
            "vector.reduce.and" | "vector.reduce.or" => {
                let op = if name.ends_with("and") { Op::And } else { Op::Or };
                Ok(self
                    .get(operands[0])?
                    .into_iter()
                    .reduce(|a, b| self.new.binary(op, a, b))
                    .into_iter()
                    .collect())
            }
            _ => self.arithmetic_intrinsic(call, &name, operands),
        }
    }

    fn arithmetic_intrinsic(
        &mut self,
        call: Item<'a>,
        name: &str,
        operands: &[Item<'a>],
    ) -> Result<Values> {
        let unsupported = format!("the compiler builtin `{name}` is not supported");
        let kind = operands.first().map(|first| first.ty().element().kind());
        let (unsigned, bits) = match kind {
            Some(Kind::Float) => ("float", 32),
            Some(Kind::Double) => ("double", 64),
            Some(Kind::Integer(8)) => ("uchar", 8),
            Some(Kind::Integer(16)) => ("ushort", 16),
            Some(Kind::Integer(32)) => ("uint", 32),
            Some(Kind::Integer(64)) => ("ulong", 64),
            Some(Kind::Integer(bits)) => ("other", bits),
            _ => return self.refuse(unsupported),
        };
        let signed = unsigned.trim_start_matches('u');
        let builtin = match name {
            "copysign" | "round" => format!("each_{name}_{unsigned}"),
            "is.fpclass" => format!("each_is_class_{unsigned}"),
            "ctlz" => format!("each_clz_{unsigned}"),
            "cttz" => format!("each_ctz_{unsigned}"),
            "ctpop" => format!("each_popcount_{unsigned}"),
            "uadd.sat" | "usub.sat" => format!("each_{}_sat_{unsigned}", &name[1..4]),
            "sadd.sat" | "ssub.sat" => format!("each_{}_sat_{signed}", &name[1..4]),
            _ => String::new(),
        };
        if let Some(each) = self.modules.builtins.function(&builtin) {
            return self.call_for_each(call, each, operands);
        }
        let lists: Result<Vec<Values>> = operands
            .iter()
            .take(if name == "abs" { 1 } else { 3 })
            .map(|&operand| self.get(operand))
            .collect();
        let (lists, mut results) = (lists?, Values::new());
        for place in 0..lists[0].len() {
            let values: Values = lists.iter().filter_map(|list| list.get(place).copied()).collect();
            let ty = self.new.ty(values[0]);
            results.push(match (name, intrinsic_operation(name)) {
                // Baseline x86-64 could fuse only by a call.
                ("fmuladd", _) if self.target == Target::X86V1 => {
                    self.new.multiply_add(values[0], values[1], values[2])
                }
                ("fshl", _) => self.funnel_shift(&values, bits),
                (_, Some(op)) if ty.is_float() => self.new.op(op, ty, &values),
                (_, Some(op)) => self.integer(op, &values, bits),
                _ => return self.refuse(unsupported),
            });
        }
        Ok(results)
    }

    /// The high half of the first two values side by side, shifted left by the third.
    fn funnel_shift(&mut self, values: &[Value], bits: u32) -> Value {
        let [high, low, count] =
            [0, 1, 2].map(|position| self.widen(values[position], bits, false));
        if high == low && bits == self.new.ty(high).bits() {
            return self.new.binary(Op::RotateLeft, high, count);
        }
        let new = &mut self.new;
        let (count, width) = (
            new.binary_int(Op::RemUnsigned, count, bits.into()),
            new.int(new.ty(high), bits.into()),
        );
        let rest = new.binary(Op::Sub, width, count);
        let (upper, lower) =
            (new.binary(Op::Shl, high, count), new.binary(Op::ShrUnsigned, low, rest));
        let (joined, is_zero) = (new.or(upper, lower), new.cmp_int(Compare::Eq, count, 0));
        let result = new.select(is_zero, high, joined);
        self.fit(result, bits)
    }
}

fn intrinsic_operation(name: &str) -> Option<Op> {
    Some(match name {
        "abs" | "fabs" => Op::Abs,
        "smin" | "minnum" | "minimumnum" => Op::Min,
        "smax" | "maxnum" | "maximumnum" => Op::Max,
        "umin" => Op::MinUnsigned,
        "umax" => Op::MaxUnsigned,
        "fma" | "fmuladd" => Op::Fma,
        "sqrt" => Op::Sqrt,
        "floor" => Op::Floor,
        "ceil" => Op::Ceil,
        "trunc" => Op::Trunc,
        "rint" | "nearbyint" | "roundeven" => Op::Round,
        _ => return None,
    })
}
