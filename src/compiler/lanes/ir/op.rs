//! The lane IR's types and pure operations.

use serde::Deserialize;

/// The type of a value. Narrower integers exist only in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    Bool,
    I32,
    I64,
    F32,
    F64,
}

impl Type {
    pub const fn bits(self) -> u32 {
        match self {
            Self::Bool => 1,
            Self::I32 | Self::F32 => 32,
            Self::I64 | Self::F64 => 64,
        }
    }

    /// The bits that a constant of this type may have set.
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub const fn is_integer(self) -> bool {
        matches!(self, Self::I32 | Self::I64)
    }

    /// The value of an integer constant, read as signed. `true` is 1.
    pub const fn signed(self, bits: u64) -> i64 {
        match self {
            Self::I32 => bits as i32 as i64,
            _ => bits as i64,
        }
    }

    /// The value of a float constant.
    pub const fn float(self, bits: u64) -> f64 {
        match self {
            Self::F32 => f32::from_bits(bits as u32) as f64,
            _ => f64::from_bits(bits),
        }
    }

    /// The bits of the float constant nearest to `value`.
    pub const fn float_bits(self, value: f64) -> u64 {
        match self {
            Self::F32 => (value as f32).to_bits() as u64,
            _ => value.to_bits(),
        }
    }

    /// The integer type of the same width.
    pub const fn integer(self) -> Self {
        match self {
            Self::F32 => Self::I32,
            Self::F64 => Self::I64,
            other => other,
        }
    }
}

/// A comparison. `Eq` and `Ne` take any type but `Bool`; on floats only `Ne` is true of a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Compare {
    Eq,
    Ne,
    /// Signed or float.
    Lt,
    /// Signed or float.
    Le,
    /// Unsigned.
    Below,
    /// Unsigned.
    BelowEq,
}

/// A pure operation. All are total: every operand gives a result and none traps. Operands have the
/// result's type unless stated, and a constant operand of a commutative operation comes second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    /// The scalar at this offset in the [launch block](crate::binary::block); not `Bool`.
    Launch(u32),
    /// `I32`: the item's id within its group, along an axis.
    LocalId(u8),
    /// `I32`: the group's id, along an axis.
    GroupId(u8),

    /// Integer (wrapping) or float.
    Add,
    /// Integer (wrapping) or float.
    Sub,
    /// Integer (wrapping) or float.
    Mul,
    /// The high half of the signed product.
    MulHigh,
    /// The high half of the unsigned product.
    MulHighUnsigned,
    /// Signed, rounding to zero, and wrapping for `MIN / -1`. Integer division and remainder
    /// treat a divisor of 0 as 1. On `F32`, within 2.5 ulp; on `F64`, correctly rounded.
    Div,
    DivUnsigned,
    Rem,
    RemUnsigned,
    /// Signed or float. If one float is a NaN, the result is the other, and -0 is less than +0.
    Min,
    Max,
    /// Float, on CPUs only: as `Min`, but of two zeros it gives the second, which x86 does in half
    /// the instructions.
    MinOrSecond,
    MaxOrSecond,
    MinUnsigned,
    MaxUnsigned,
    /// Signed (wrapping) or float.
    Abs,
    /// Float: flips the sign bit.
    Neg,

    /// Integer or `Bool`, as are `Or`, `Xor` and `Not`.
    And,
    Or,
    Xor,
    Not,
    /// For every shift and `RotateLeft`, the count is taken modulo the width.
    Shl,
    /// Fills with the sign bit.
    Shr,
    ShrUnsigned,
    RotateLeft,
    /// `I32` only; 32 for zero.
    LeadingZeros,
    /// `I32` only.
    PopCount,
    /// `I32`: the sum of the four products of corresponding bytes. Not on Gen9, nor are the next two.
    DotSigned,
    DotUnsigned,
    /// The first operand's bytes are signed, and the second's are not.
    DotMixed,

    /// `a * b + c`, rounded once.
    Fma,
    /// On `F32`, within 3 ulp; on `F64`, correctly rounded.
    Sqrt,
    /// `F32` only: `1 / sqrt(a)` within 2 ulp.
    Rsqrt,
    Floor,
    Ceil,
    Trunc,
    /// To the nearest integer, ties to even.
    Round,
    /// `F32` on GPUs only, at the precision of the hardware, as are the next three.
    NativeExp2,
    NativeLog2,
    NativeSin,
    NativeCos,

    /// Gives `Bool`.
    Cmp(Compare),
    /// `a ? b : c`, where `a` is `Bool`.
    Select,
    /// Between any two different numeric types, reading and writing integers as signed: extends,
    /// truncates or rounds to nearest. Float to integer rounds to zero and saturates; NaN gives 0.
    Convert,
    /// The same with integers as unsigned. Not used where it would equal `Convert`: between
    /// floats, or from `I64` to `I32`.
    ConvertUnsigned,
    /// Between an integer and a float of the same width.
    Bitcast,
    /// `F32`: the `half` in the low bits of an `I32`. Only on targets that have an instruction for it.
    FromHalf,

    /// `I32`: the global id along an axis. Gone before a back end runs, as are the next three.
    GlobalId(u8),
    /// `I64`: the address made of a region number (`I32`) and a byte offset (`I64`).
    Address,
    /// `I32`: the number of the region that an address points into.
    RegionOf,
    /// `I64`: an address's byte offset within that region.
    OffsetOf,

    /// An integer's own value, which no pass may look through. It is the index of a checked access to
    /// the region with this number, so that the check and the access keep to the same value.
    Opaque(u32),
    /// `Bool`: whether this group is the first, or the last, of those that share its local memory and
    /// its workspace. A CPU runs a row of groups in one call; on a GPU both are true.
    OpensRun,
    ClosesRun,

    /// `Bool`: whether the operand is true in any lane. Only in code coarsened for a CPU.
    AnyLane,
}

impl Op {
    /// Whether devices may round differently, so that folding it could change a result.
    pub const fn is_approximate(self, ty: Type) -> bool {
        use Op::*;
        matches!(ty, Type::F32)
            && matches!(self, Div | Sqrt | Rsqrt | NativeExp2 | NativeLog2 | NativeSin | NativeCos)
    }

    /// Roughly the number of simple instructions that it takes on any device.
    pub const fn cost(self, ty: Type) -> usize {
        use Op::*;
        match self {
            Launch(_) | LocalId(_) | GroupId(_) | GlobalId(_) | Bitcast | Opaque(_) => 0,
            Div | DivUnsigned | Rem | RemUnsigned if ty.is_integer() => 20,
            Div | Sqrt => 8,
            Rsqrt | NativeExp2 | NativeLog2 | NativeSin | NativeCos | MulHigh | MulHighUnsigned => {
                4
            }
            _ => 1,
        }
    }

    /// What this unsigned division or remainder divides by, given its constant second operand.
    pub fn divisor(self, constant: i64) -> Option<i64> {
        match self {
            Self::DivUnsigned | Self::RemUnsigned => Some(constant),
            Self::ShrUnsigned => 1i64.checked_shl(constant.try_into().ok()?),
            Self::And => constant.checked_add(1).filter(|modulus| modulus.count_ones() == 1),
            _ => None,
        }
        .filter(|&divisor| divisor > 0)
    }

    /// For a dot product, whether each operand's bytes are signed.
    pub const fn dot_signs(self) -> Option<[bool; 2]> {
        match self {
            Self::DotSigned => Some([true, true]),
            Self::DotUnsigned => Some([false, false]),
            Self::DotMixed => Some([true, false]),
            _ => None,
        }
    }

    pub const fn is_commutative(self) -> bool {
        use Op::*;
        matches!(
            self,
            Add | Mul
                | MulHigh
                | MulHighUnsigned
                | Min
                | Max
                | MinUnsigned
                | MaxUnsigned
                | And
                | Or
                | Xor
                | Cmp(Compare::Eq | Compare::Ne)
        )
    }
}

impl Compare {
    /// The comparison of integers that is true where `a self b` is false.
    pub const fn negated<T>(self, a: T, b: T) -> (Self, T, T) {
        match self {
            Self::Eq => (Self::Ne, a, b),
            Self::Ne => (Self::Eq, a, b),
            Self::Lt => (Self::Le, b, a),
            Self::Le => (Self::Lt, b, a),
            Self::Below => (Self::BelowEq, b, a),
            Self::BelowEq => (Self::Below, b, a),
        }
    }
}
