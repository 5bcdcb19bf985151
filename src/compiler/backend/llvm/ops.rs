//! The lane IR's pure operations in LLVM IR, on scalars or vectors.

use super::{Reg, Ty, Writer};
use crate::compiler::lanes::{AccessKind, Combine, Compare, Op};

impl Writer {
    /// Emits an operation that has operands, giving a `ty`. Conditions are `i1`.
    pub fn operation(&mut self, op: Op, ty: Ty, operands: &[Reg]) -> Reg {
        let (a, b) = (&operands[0], &operands[operands.len() - 1]);
        let pick = |float: &'static str, integer: &'static str| {
            if a.ty.is_float { float } else { integer }
        };
        match op {
            Op::Add => self.binary(pick("fadd", "add"), a, b),
            Op::Sub => self.binary(pick("fsub", "sub"), a, b),
            Op::Mul => self.binary(pick("fmul", "mul"), a, b),
            Op::Div if ty.is_float => self.binary("fdiv", a, b),
            Op::Div | Op::DivUnsigned | Op::Rem | Op::RemUnsigned => self.divide(op, a, b),
            Op::MulHigh => self.multiply_high("sext", a, b),
            Op::MulHighUnsigned => self.multiply_high("zext", a, b),
            Op::Min if ty.is_float => self.ordered_extreme("olt", "or", a, b),
            Op::Max if ty.is_float => self.ordered_extreme("ogt", "and", a, b),
            Op::MinOrSecond => self.extreme("olt", a, b),
            Op::MaxOrSecond => self.extreme("ogt", a, b),
            Op::Min => self.intrinsic("smin", &[a, b]),
            Op::Max => self.intrinsic("smax", &[a, b]),
            Op::MinUnsigned => self.intrinsic("umin", &[a, b]),
            Op::MaxUnsigned => self.intrinsic("umax", &[a, b]),
            Op::Abs if ty.is_float => self.intrinsic("fabs", &[a]),
            Op::Abs => self.intrinsic("abs", &[a, &Ty::BOOL.constant(0)]),
            Op::Neg => self.emit(ty, &format!("fneg {a}")),
            Op::And => self.binary("and", a, b),
            Op::Or => self.binary("or", a, b),
            Op::Xor => self.binary("xor", a, b),
            Op::Not => self.binary("xor", a, &a.ty.constant(u64::MAX)),
            Op::Shl => self.shift("shl", a, b),
            Op::Shr => self.shift("ashr", a, b),
            Op::ShrUnsigned => self.shift("lshr", a, b),
            Op::RotateLeft => self.intrinsic("fshl", &[a, a, b]),
            Op::LeadingZeros => self.intrinsic("ctlz", &[a, &Ty::BOOL.constant(0)]),
            Op::PopCount => self.intrinsic("ctpop", &[a]),
            Op::Fma => self.intrinsic("fma", &[a, &operands[1], b]),
            Op::Sqrt => self.intrinsic("sqrt", &[a]),
            Op::Rsqrt => {
                let root = self.intrinsic("sqrt", &[a]);
                self.binary("fdiv", &ty.float(1.0), &root)
            }
            Op::Floor => self.intrinsic("floor", &[a]),
            Op::Ceil => self.intrinsic("ceil", &[a]),
            Op::Trunc => self.intrinsic("trunc", &[a]),
            Op::Round => self.intrinsic("rint", &[a]),
            Op::Cmp(Compare::Eq) => self.compare(pick("oeq", "eq"), a, b),
            Op::Cmp(Compare::Ne) => self.compare(pick("une", "ne"), a, b),
            Op::Cmp(Compare::Lt) => self.compare(pick("olt", "slt"), a, b),
            Op::Cmp(Compare::Le) => self.compare(pick("ole", "sle"), a, b),
            Op::Cmp(Compare::Below) => self.compare("ult", a, b),
            Op::Cmp(Compare::BelowEq) => self.compare("ule", a, b),
            Op::Select => self.select(a, &operands[1], b),
            Op::Convert => self.convert(a, ty, true),
            Op::ConvertUnsigned => self.convert(a, ty, false),
            Op::Bitcast => self.cast("bitcast", a, ty),
            Op::FromHalf => {
                let bits = self.cast("trunc", a, a.ty.with_int(16));
                let half = self.cast("bitcast", &bits, Ty { bits: 16, ..ty });
                self.cast("fpext", &half, ty)
            }
            _ if let Some(signs) = op.dot_signs() => self.dot([a, b], signs),
            _ => unreachable!("{op:?} is for a back end to lower"),
        }
    }

    /// Multiplies the low bytes of each half, and then the high ones, in the form that LLVM makes
    /// `pmaddwd` of.
    fn dot(&mut self, operands: [&Reg; 2], are_signed: [bool; 2]) -> Reg {
        let ty = operands[0].ty;
        let (halves, pairs) = (Ty::int(16).with_lanes(2 * ty.lanes), ty.with_lanes(2 * ty.lanes));
        let [low, high] = [8, 0].map(|raised_by| {
            let [x, y] = [0, 1].map(|position| {
                let words = self.cast("bitcast", operands[position], halves);
                let raised = self.binary("shl", &words, &halves.constant(raised_by));
                let lower = if are_signed[position] { "ashr" } else { "lshr" };
                let bytes = self.binary(lower, &raised, &halves.constant(8));
                self.cast("sext", &bytes, pairs)
            });
            let products = self.binary("mul", &x, &y);
            let [even, odd] = [0, 1].map(|first| match ty.lanes {
                1 => self.extract(&products, &Ty::I32.constant(first.into())),
                lanes => self.shuffle(&products, &products, (0..lanes).map(|it| 2 * it + first)),
            });
            self.binary("add", &even, &odd)
        });
        self.binary("add", &low, &high)
    }

    /// `a` if it passes `test` against `b`, or if `b` is a NaN. LLVM's `minnum` and `maxnum` may
    /// give either of two zeros, and not the same one wherever they stand.
    fn extreme(&mut self, test: &str, a: &Reg, b: &Reg) -> Reg {
        let passes = self.compare(test, a, b);
        let chosen = self.select(&passes, a, b);
        let is_nan = self.compare("uno", b, b);
        self.select(&is_nan, a, &chosen)
    }

    /// The same, but equal numbers have their bits combined by `opcode`, which orders the zeros.
    fn ordered_extreme(&mut self, test: &str, opcode: &str, a: &Reg, b: &Reg) -> Reg {
        let [x, y] = [a, b].map(|operand| self.cast("bitcast", operand, a.ty.with_int(a.ty.bits)));
        let bits = self.binary(opcode, &x, &y);
        let (tied, is_tie) = (self.cast("bitcast", &bits, a.ty), self.compare("oeq", a, b));
        let chosen = self.extreme(test, a, b);
        self.select(&is_tie, &tied, &chosen)
    }

    fn shift(&mut self, opcode: &str, a: &Reg, count: &Reg) -> Reg {
        let count = self.binary("and", count, &a.ty.constant(u64::from(a.ty.bits) - 1));
        self.binary(opcode, a, &count)
    }

    fn multiply_high(&mut self, extend: &str, a: &Reg, b: &Reg) -> Reg {
        let wide = a.ty.with_int(2 * a.ty.bits);
        let [x, y] = [a, b].map(|factor| self.cast(extend, factor, wide));
        let (product, width) = (self.binary("mul", &x, &y), a.ty.constant(a.ty.bits.into()));
        let width = self.cast("zext", &width, wide);
        let high = self.binary("lshr", &product, &width);
        self.cast("trunc", &high, a.ty)
    }

    fn divide(&mut self, op: Op, a: &Reg, b: &Reg) -> Reg {
        let (ty, is_signed) = (a.ty, matches!(op, Op::Div | Op::Rem));
        let is_constant =
            !b.name.starts_with('%') && *b != ty.constant(0) && *b != ty.constant(u64::MAX);
        let mut divisor = b.clone();
        if !is_constant {
            let mut traps = self.compare("eq", b, &ty.constant(0));
            if is_signed {
                let is_least = self.compare("eq", a, &ty.constant(1 << (ty.bits - 1)));
                let negates = self.compare("eq", b, &ty.constant(u64::MAX));
                let overflows = self.binary("and", &is_least, &negates);
                traps = self.binary("or", &traps, &overflows);
            }
            divisor = self.select(&traps, &ty.constant(1), b);
        }
        let sign = if is_signed { 's' } else { 'u' };
        let wants_quotient = matches!(op, Op::Div | Op::DivUnsigned);
        if is_constant || ty.lanes == 1 || ty.bits > 32 {
            return self.binary(
                &format!("{sign}{}", if wants_quotient { "div" } else { "rem" }),
                a,
                &divisor,
            );
        }
        // x86 has no vector division of integers, and doubles do it exactly.
        let double = Ty { bits: 64, is_float: true, ..ty };
        let [x, y] =
            [a, &divisor].map(|operand| self.cast(&format!("{sign}itofp"), operand, double));
        let ratio = self.binary("fdiv", &x, &y);
        let quotient = self.cast(&format!("fpto{sign}i"), &ratio, ty);
        if wants_quotient {
            return quotient;
        }
        let product = self.binary("mul", &quotient, &divisor);
        self.binary("sub", a, &product)
    }

    fn convert(&mut self, a: &Reg, ty: Ty, is_signed: bool) -> Reg {
        let opcode = match (a.ty.is_float, ty.is_float, ty.bits > a.ty.bits) {
            (true, false, _) => return self.saturate(a, ty, is_signed),
            (true, true, true) => "fpext",
            (true, true, false) => "fptrunc",
            (false, true, _) => ["uitofp", "sitofp"][usize::from(is_signed)],
            (false, false, true) => ["zext", "sext"][usize::from(is_signed)],
            (false, false, false) => "trunc",
        };
        self.cast(opcode, a, ty)
    }

    /// LLVM's own saturating conversion is done a lane at a time on x86.
    fn saturate(&mut self, a: &Reg, ty: Ty, is_signed: bool) -> Reg {
        let end = 2f64.powi((ty.bits - u32::from(is_signed)) as i32);
        let lowest = a.ty.float(if is_signed { -end } else { 0.0 });
        let is_above = self.compare("ogt", a, &lowest);
        let raised = self.select(&is_above, a, &lowest);
        let converted = self.cast(if is_signed { "fptosi" } else { "fptoui" }, &raised, ty);
        let converted = self.emit(ty, &format!("freeze {converted}"));
        let is_too_large = self.compare("oge", a, &a.ty.float(end));
        let limited = self.select(
            &is_too_large,
            &ty.constant(u64::MAX >> (64 - ty.bits + u32::from(is_signed))),
            &converted,
        );
        if !is_signed {
            return limited;
        }
        let is_number = self.compare("ord", a, a);
        self.select(&is_number, &limited, &ty.constant(0))
    }

    /// Emits an atomic, and returns the old value.
    pub fn atomic(&mut self, kind: AccessKind, pointer: &Reg, data: &[Reg], scope: &str) -> Reg {
        let (operand, ty) = (&data[0], data[0].ty);
        let name = match kind {
            AccessKind::CompareExchange => {
                let (pair, operands) = (self.label(), format!("{pointer}, {operand}, {}", data[1]));
                self.line(format!("%{pair} = cmpxchg {operands} {scope} monotonic monotonic"));
                return self.emit(ty, &format!("extractvalue {{{ty}, i1}} %{pair}, 0"));
            }
            AccessKind::Atomic(Combine::Add) if ty.is_float => "fadd",
            AccessKind::Atomic(Combine::Add) => "add",
            AccessKind::Atomic(Combine::Min) => "min",
            AccessKind::Atomic(Combine::Max) => "max",
            AccessKind::Atomic(Combine::MinUnsigned) => "umin",
            AccessKind::Atomic(Combine::MaxUnsigned) => "umax",
            AccessKind::Atomic(Combine::And) => "and",
            AccessKind::Atomic(Combine::Or) => "or",
            AccessKind::Atomic(Combine::Xor) => "xor",
            AccessKind::Exchange | AccessKind::Load | AccessKind::Store => "xchg",
        };
        self.emit(ty, &format!("atomicrmw {name} {pointer}, {operand} {scope} monotonic"))
    }
}
