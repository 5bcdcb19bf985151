//! Rewrites the lane IR operations that Gen lacks in terms of those that selection knows.

mod convert;
mod divide;
mod double;
mod int64;
mod inverted_compares;
mod memory;

use crate::binary::genx::isa::Generation;
use crate::compiler::lanes::{
    Builder, Def, Kernel, Op, Pass, Range, Rewriter, Stmt, Type, Value, Values,
};
#[cfg(test)]
pub use memory::ALL_PASSES;
pub use memory::{JOIN_BLOCKS, MAX_DWORDS, SHAPE_MESSAGES};

pub struct Lowered {
    pub kernel: Kernel,
    /// For each value.
    pub ranges: Vec<Range>,
}

pub fn lower(kernel: &Kernel, generation: Generation) -> Lowered {
    let mut pass = |cx: &mut Rewriter<'_>, stmt: &Stmt| {
        let Stmt::Let(value) = *stmt else { return None };
        let (op, operands) = cx.old.op(value)?;
        let (ty, operands) = (cx.old.ty(value), cx.get_all(operands));
        Some(Values::from_elem(expand(&mut cx.new, generation, op, ty, &operands)?, 1))
    };
    let mut cx = Rewriter::new(kernel);
    pass.block(&mut cx, &kernel.body);
    let zeros = [Type::I32, Type::I64].map(|ty| cx.new.int(ty, 0));
    let values = (0..cx.new.kernel.values.len() as u32).map(Value);
    let ranges = values.map(|value| cx.new.range(value)).collect();
    let mut kernel = cx.new.finish();
    // Opaque indices kept the builder from changing verified accesses. It has now finished, so each
    // becomes a sum with zero, for which selection makes no code.
    for info in &mut kernel.values {
        if let Def::Op(op @ Op::Opaque(_), operands) = &mut info.def {
            *op = Op::Add;
            operands.push(zeros[usize::from(info.ty == Type::I64)]);
        }
    }
    inverted_compares::share(&mut kernel);
    Lowered { kernel, ranges }
}

/// The result of an operation that Gen lacks, or `None` if it has this one.
fn expand(
    b: &mut Builder,
    generation: Generation,
    op: Op,
    ty: Type,
    operands: &[Value],
) -> Option<Value> {
    let from = b.ty(*operands.first()?);
    let is_signed = matches!(op, Op::Convert | Op::MulHigh);
    Some(match (op, ty, operands) {
        (Op::Div, Type::F64, &[x, y]) => double::divide(b, x, y),
        (Op::Div, Type::F32, &[x, y]) if generation == Generation::Gen12 => {
            divide::by_inverse(b, x, y)?
        }
        (Op::Div | Op::DivUnsigned | Op::Rem | Op::RemUnsigned, _, &[x, y]) if ty.is_integer() => {
            divide::integers(b, op, x, y)
        }
        (Op::Sqrt, Type::F64, &[x]) => double::square_root(b, x),
        (Op::Floor | Op::Ceil | Op::Trunc | Op::Round, Type::F64, &[x]) => {
            double::to_integer(b, op, x)
        }
        (Op::MulHigh | Op::MulHighUnsigned, Type::I64, &[x, y]) => {
            int64::multiply_high(b, x, y, is_signed)
        }
        (Op::Shl | Op::Shr | Op::ShrUnsigned, Type::I64, &[x, count]) => {
            int64::shift(b, op, x, count)
        }
        (Op::RotateLeft, Type::I64, &[x, count]) => int64::rotate(b, x, count),
        (Op::Convert | Op::ConvertUnsigned, Type::I64, &[x]) if from.is_float() => {
            convert::to_int64(b, x, is_signed)
        }
        (Op::Convert | Op::ConvertUnsigned, _, &[x]) if from == Type::I64 && ty.is_float() => {
            convert::from_int64(b, x, ty, is_signed)
        }
        _ => return None,
    })
}
