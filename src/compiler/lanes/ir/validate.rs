//! Checks the lane IR's invariants:
//!
//! - each value is defined once, and used only where it is visible;
//! - operands and results have the types that their operation takes and gives;
//! - the yields of a block, and the values of a break, match what they become;
//! - a break stands directly in the body of a loop;
//! - an access's tokens come from checks, and nothing else uses one;
//! - an access names a region, and has the data and results that its kind and width call for.

use super::{
    Access, AccessKind, Block, Compare, Def, Kernel, Op, Stmt, SubGroup, SubGroupKind, Type, Value,
};

/// The first broken invariant, naming the value or statement that breaks it.
pub fn validate(kernel: &Kernel) -> Result<(), String> {
    let count = kernel.values.len();
    Validator {
        kernel,
        visible: vec![false; count],
        defined: vec![false; count],
        is_token: vec![false; count],
    }
    .block(&kernel.body, &[], &[], None)
}

struct Validator<'a> {
    kernel: &'a Kernel,
    visible: Vec<bool>,
    defined: Vec<bool>,
    is_token: Vec<bool>,
}

fn require(holds: bool, complaint: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(complaint()) }
}

impl Validator<'_> {
    fn define(&mut self, value: Value) -> Result<(), String> {
        self.visible[value.index()] = true;
        require(!std::mem::replace(&mut self.defined[value.index()], true), || {
            format!("%{} is defined twice", value.0)
        })
    }

    /// `tokens` are those of `values` that must be tokens.
    fn uses(&self, values: &[Value], tokens: &[Value]) -> Result<(), String> {
        let count = |values: &[Value]| values.iter().filter(|it| self.is_token[it.index()]).count();
        require(count(values) == tokens.len() && count(tokens) == tokens.len(), || {
            format!("{values:?} mistake a token for a value, or a value for a token")
        })?;
        let hidden = values
            .iter()
            .find(|&&value| !self.visible[value.index()] && self.kernel.constant(value).is_none());
        hidden.map_or(Ok(()), |value| Err(format!("%{} is used where it is not visible", value.0)))
    }

    /// Requires that `sources` have the types of `targets`.
    fn flows(&self, sources: &[Value], targets: &[Value]) -> Result<(), String> {
        let types = |values: &[Value]| {
            values.iter().map(|&value| self.kernel.ty(value)).collect::<Vec<Type>>()
        };
        require(types(sources) == types(targets), || {
            format!("{sources:?} cannot become {targets:?}")
        })
    }

    /// `exits` are the results of the loop whose body this is.
    fn block(
        &mut self,
        block: &Block,
        params: &[Value],
        targets: &[Value],
        exits: Option<&[Value]>,
    ) -> Result<(), String> {
        params.iter().try_for_each(|&param| self.define(param))?;
        for stmt in &block.stmts {
            let (operands, tokens) = (
                stmt.operands(self.kernel),
                if let Stmt::Access(it) = stmt { &it.tokens[..] } else { &[] },
            );
            self.uses(&operands, tokens)?;
            self.stmt(stmt, exits)?;
            stmt.results().iter().try_for_each(|&result| self.define(result))?;
        }
        self.uses(&block.yields, &[])?;
        for value in block.stmts.iter().flat_map(Stmt::results).chain(params) {
            self.visible[value.index()] = false;
        }
        self.flows(&block.yields, targets)
    }

    fn stmt(&mut self, stmt: &Stmt, exits: Option<&[Value]>) -> Result<(), String> {
        match stmt {
            Stmt::Let(value) => require(self.is_well_typed(*value), || {
                format!("%{} is ill-typed: {:?}", value.0, self.kernel.def(*value))
            }),
            Stmt::Access(access) => {
                require(self.is_valid_access(access), || format!("{access:?} is ill-formed"))
            }
            Stmt::Check(check) => {
                self.is_token[check.token.index()] = true;
                self.flows(&[check.holds, check.token], &[Value::TRUE; 2])
            }
            Stmt::If(branch) => {
                self.flows(&[branch.condition], &[Value::TRUE])?;
                stmt.blocks().try_for_each(|block| self.block(block, &[], &branch.results, None))
            }
            Stmt::Loop(repeat) => {
                self.flows(&repeat.initial, &repeat.params)?;
                self.block(&repeat.body, &repeat.params, &repeat.params, Some(&repeat.results))
            }
            Stmt::Break(exit) => {
                self.flows(&[exit.condition], &[Value::TRUE])?;
                self.flows(
                    &exit.values,
                    exits.ok_or_else(|| {
                        format!("the break on %{} is not directly in a loop", exit.condition.0)
                    })?,
                )
            }
            Stmt::Collective(collective) => self.flows(&[collective.operand], &[collective.result]),
            Stmt::SubGroup(operation) => require(self.is_valid_sub_group(operation), || {
                format!("{operation:?} is ill-formed")
            }),
            Stmt::Barrier { .. } | Stmt::Fence => Ok(()),
        }
    }

    fn is_well_typed(&self, value: Value) -> bool {
        use {Op::*, Type::*};
        let Def::Op(op, operands) = self.kernel.def(value) else { return false };
        let ty = self.kernel.ty(value);
        let types: Vec<Type> = operands.iter().map(|&operand| self.kernel.ty(operand)).collect();
        let takes =
            |count: usize| types.len() == count && types.iter().all(|&operand| operand == ty);
        match (op, &types[..]) {
            (Launch(_), []) => ty != Bool,
            (LocalId(..3) | GroupId(..3) | GlobalId(..3), []) => ty == I32,
            (Add | Sub | Mul | Div | Min | Max, _) => takes(2) && ty != Bool,
            (
                MulHigh | MulHighUnsigned | DivUnsigned | Rem | RemUnsigned | MinUnsigned
                | MaxUnsigned | Shl | Shr | ShrUnsigned | RotateLeft,
                _,
            ) => takes(2) && ty.is_integer(),
            (And | Or | Xor, _) => takes(2) && !ty.is_float(),
            (Not, _) => takes(1) && !ty.is_float(),
            (Abs, _) => takes(1) && ty != Bool,
            (Neg | Sqrt | Floor | Ceil | Trunc | Round, _) => takes(1) && ty.is_float(),
            (DotSigned | DotUnsigned | DotMixed, [I32, I32]) => ty == I32,
            (FromHalf, [I32]) => ty == F32,
            (Rsqrt | NativeExp2 | NativeLog2 | NativeSin | NativeCos, [F32]) => ty == F32,
            (LeadingZeros | PopCount, [I32]) | (RegionOf, [I64]) => ty == I32,
            (Address, [I32, I64]) | (OffsetOf, [I64]) => ty == I64,
            (MinOrSecond | MaxOrSecond, _) => takes(2) && ty.is_float(),
            (Fma, _) => takes(3) && ty.is_float(),
            (Cmp(Compare::Below | Compare::BelowEq), &[a, b]) => {
                ty == Bool && a == b && a.is_integer()
            }
            (Cmp(_), &[a, b]) => ty == Bool && a == b && a != Bool,
            (Select, &[Bool, a, b]) => a == ty && b == ty,
            (Convert | ConvertUnsigned, &[from]) => from != ty && from != Bool && ty != Bool,
            (Bitcast, &[from]) => from != ty && from.bits() == ty.bits(),
            (Opaque(_), _) => takes(1) && ty.is_integer(),
            (AnyLane, [Bool]) | (OpensRun | ClosesRun, []) => ty == Bool,
            _ => false,
        }
    }

    fn is_valid_sub_group(&self, operation: &SubGroup) -> bool {
        let values = operation.operands.iter().chain(&operation.results);
        let types: Vec<Type> = values.map(|&value| self.kernel.ty(value)).collect();
        let is_typed = match (operation.kind, &types[..]) {
            (SubGroupKind::Barrier, []) | (SubGroupKind::Ballot, [Type::Bool, Type::I32]) => true,
            (SubGroupKind::Shuffle, &[operand, Type::I32, result])
            | (SubGroupKind::Collective(..), &[operand, result]) => {
                operand == result && result != Type::Bool
            }
            _ => false,
        };
        is_typed && operation.size.is_power_of_two() && operation.size <= SubGroup::MAX_SIZE
    }

    fn is_valid_access(&self, access: &Access) -> bool {
        let values: Vec<Type> =
            access.data.iter().chain(&access.results).map(|&value| self.kernel.ty(value)).collect();
        let fits = |ty: &Type| {
            *ty == values[0]
                && if access.width < 4 { *ty == Type::I32 } else { ty.bits() / 8 == access.width }
        };
        let counts_match = match (access.kind, access.data.len(), access.results.len()) {
            (AccessKind::Load, 0, 1..) | (AccessKind::Store, 1.., 0) => true,
            (AccessKind::Atomic(_) | AccessKind::Exchange, 1, 0 | 1)
            | (AccessKind::CompareExchange, 2, 0 | 1) => access.width >= 4,
            _ => false,
        };
        counts_match
            && values.iter().all(fits)
            && access.width.is_power_of_two()
            && access.scale > 0
            && access.region.index() < self.kernel.regions.len()
            && self.kernel.ty(access.index).is_integer()
            && self.kernel.ty(access.mask) == Type::Bool
    }
}
