//! The scalar and vector types of random kernels.

use std::fmt;

use cruller::signature::Scalar;

use super::Writer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ty {
    pub scalar: Scalar,
    pub width: u32,
}

impl Ty {
    pub const UINT: Self = Self::of(Scalar::U32, 1);
    pub const INT: Self = Self::of(Scalar::I32, 1);

    pub const fn of(scalar: Scalar, width: u32) -> Self {
        Self { scalar, width }
    }

    pub fn element(self) -> Self {
        Self::of(self.scalar, 1)
    }

    pub fn is_float(self) -> bool {
        self.scalar.is_float()
    }

    /// The unsigned type of the same size.
    pub fn bits(self) -> Self {
        let unsigned = [Scalar::U8, Scalar::U16, Scalar::U32, Scalar::U64];
        Self::of(unsigned[self.scalar.size().ilog2() as usize], self.width)
    }

    /// `value`, with zero for a NaN, whose bits differ between devices.
    pub fn without_nan(self, value: &str) -> String {
        if self.is_float() {
            format!("(isnan({value}) ? ({self})0 : {value})")
        } else {
            value.into()
        }
    }

    /// A `uint` that depends on every bit of `value`.
    pub fn digest(self, value: &str) -> String {
        let element = self.element();
        let of_element = |position: u32| {
            let part =
                if self.width == 1 { value.into() } else { format!("{value}.s{position:x}") };
            let bits = format!("as_{}({})", element.bits(), element.without_nan(&part));
            if self.scalar.size() == 8 {
                format!("(uint)({bits} ^ {bits} >> 32)")
            } else {
                format!("(uint){bits}")
            }
        };
        format!("({})", (0..self.width).map(of_element).collect::<Vec<_>>().join(" * 5 + "))
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.scalar.name())?;
        if self.width > 1 { write!(f, "{}", self.width) } else { Ok(()) }
    }
}

impl Writer {
    pub fn any_type(&mut self) -> Ty {
        let scalar = match self.pick(&Scalar::ALL) {
            _ if self.rng.bool() => self.pick(&[Scalar::U32, Scalar::I32, Scalar::F32]),
            Scalar::F64 if !self.dialect.double => Scalar::F32,
            Scalar::F16 if self.dialect.portable => Scalar::F32,
            scalar => scalar,
        };
        let is_vector = self.one_in(if self.dialect.is_buggy() { 6 } else { 4 });
        Ty::of(scalar, if is_vector { self.pick(&[2, 2, 3, 3, 4, 4, 4, 8]) } else { 1 })
    }

    /// Turns a value of one type into one of any other.
    pub fn convert(&mut self, value: &str, from: Ty, to: Ty) -> String {
        if from.width == 1 && to.width > 1 {
            return format!("({to})({})", self.convert(value, from, to.element()));
        }
        if from.width != to.width {
            let picked: String =
                (0..to.width).map(|_| format!("{:x}", self.rng.u32(..from.width))).collect();
            return self.convert(
                &format!("({value}).s{picked}"),
                Ty::of(from.scalar, to.width),
                to,
            );
        }
        let saturates = (from.is_float() && self.dialect.portable) || self.one_in(12);
        match (from == to, saturates && !to.is_float(), to.width) {
            (true, ..) => value.into(),
            (_, true, _) => format!("convert_{to}_sat({value})"),
            (_, _, 1) => format!("({to})({value})"),
            _ => format!("convert_{to}({value})"),
        }
    }
}
