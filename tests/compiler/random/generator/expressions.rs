//! Expressions. Each has exactly the type that was asked for, and the same bits on every device.

use cruller::signature::Scalar;

use super::types::Ty;
use super::{Grouping, Writer};

impl Writer {
    pub fn expression(&mut self, ty: Ty, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(ty) };
        match self.rng.u32(..12) {
            0..=2 => {
                let (value, from) = self.load();
                self.convert(&value, from, ty)
            }
            3 => {
                let [a, b] = self.operands(ty, depth);
                format!("({ty})({} ? {a} : {b})", self.condition())
            }
            4 => {
                let from = self.any_type();
                let value = self.expression(from, depth);
                self.convert(&value, from, ty)
            }
            5 if ty.width > 1 => self.vector(ty, depth),
            5 if ty == Ty::UINT => {
                let parts = self.pick(&[Ty::of(Scalar::U8, 4), Ty::of(Scalar::I16, 2)]);
                format!("as_uint({})", self.expression(parts, depth))
            }
            _ if ty.is_float() => self.float(ty, depth),
            _ => self.integer(ty, depth),
        }
    }

    /// A `uint` of middling size.
    pub fn word(&mut self) -> String {
        let depth = self.rng.u32(..2);
        self.expression(Ty::UINT, depth)
    }

    fn operands<const N: usize>(&mut self, ty: Ty, depth: u32) -> [String; N] {
        std::array::from_fn(|_| self.expression(ty, depth))
    }

    pub fn leaf(&mut self, ty: Ty) -> String {
        let (value, from) = match self.rng.u32(..10) {
            0..=3 if let Some(variable) = self.rng.choice(&self.variables) => variable.clone(),
            4 | 5 if let Some(counter) = self.rng.choice(&self.counters) => {
                (format!("(int){}", counter.name), Ty::INT)
            }
            0 | 4 => self.load(),
            1 | 6 if self.shape.grouping != Grouping::None => {
                let ids = ["l", "get_local_id(0)", "get_local_id(1)", "get_group_id(0)", "size"];
                (format!("(uint){}", self.pick(&ids)), Ty::UINT)
            }
            7 => {
                let constants = ["0", "1", "3", "8", "31", "-1", "255", "0x7fffffff"];
                (format!("({})", self.pick(&constants)), Ty::INT)
            }
            _ => {
                let known = ["x", "x", "y", "z", "id", "n", "m", "w", "r.tag", "r.span.y"];
                (format!("(int){}", self.pick(&known)), Ty::INT)
            }
        };
        self.convert(&value, from, ty)
    }

    fn vector(&mut self, ty: Ty, depth: u32) -> String {
        if self.rng.bool() {
            let [a, b] = self.operands(ty, depth);
            return format!(
                "({a} {} {b} ? {} : {a})",
                self.pick(&["<", "==", ">="]),
                self.leaf(ty)
            );
        }
        let elements: Vec<String> = (0..ty.width).map(|_| self.leaf(ty.element())).collect();
        format!("({ty})({})", elements.join(", "))
    }

    fn integer(&mut self, ty: Ty, depth: u32) -> String {
        let [a, b] = self.operands(ty, depth);
        // Scalars are promoted, and in a portable kernel must not overflow as `int`.
        let wide = match (self.dialect.portable && ty.width == 1, ty.scalar.size()) {
            (false, _) => "",
            (true, 8) => "(ulong)",
            (true, _) => "(uint)",
        };
        let number = |text: &str| format!("({ty})(({}){text})", ty.element());
        let value = match self.rng.u32(..16) {
            0 => format!("{}({a}, {b})", self.pick(&["min", "max"])),
            1 => {
                let name = self.pick(&["rotate", "mul_hi", "add_sat", "sub_sat", "hadd"]);
                format!("{name}({a}, {b})")
            }
            2 => format!("as_{ty}({}({a}))", self.pick(&["clz", "popcount", "abs"])),
            3 if self.dialect.portable => {
                format!(
                    "{a} {} (({b} & {}) + {})",
                    self.pick(&["/", "%"]),
                    number("63"),
                    number("1")
                )
            }
            3 => format!("{a} {} {b}", self.pick(&["/", "%"])),
            4 => format!(
                "{a} {} {}",
                self.pick(&["/", "%", ">>"]),
                number(self.pick(&["2", "7", "16"]))
            ),
            5 => format!("{wide}{a} << {b}"),
            6 => format!("{a} >> {b}"),
            7 => format!("clamp({a}, {}, {})", number("2"), number("100")),
            _ => format!("{wide}{a} {} {b}", self.pick(&["+", "+", "-", "*", "&", "|", "^"])),
        };
        format!("({ty})({value})")
    }

    /// Only operations that are correctly rounded everywhere.
    fn float(&mut self, ty: Ty, depth: u32) -> String {
        let [a, b] = self.operands(ty, depth);
        let number = |text: &str| format!("({ty})(({}){text})", ty.element());
        let value = match self.rng.u32(..12) {
            // Either zero may be the lesser, and adding one hides which.
            0 => format!("{}({a}, {b}) + {}", self.pick(&["fmin", "fmax"]), number("0")),
            1 => format!("{}({a})", self.pick(&["floor", "ceil", "trunc", "rint", "fabs", "-"])),
            2 => format!("fma({a}, {b}, {})", self.leaf(ty)),
            3 => format!("{a} * {} + {b}", number(self.pick(&["0.375f", "-0.1f", "1e-30f"]))),
            4 if ty.scalar == Scalar::F64 => format!("{a} / sqrt({b})"),
            _ => format!("{a} {} {b}", self.pick(&["+", "+", "-", "*"])),
        };
        format!("({ty})({value})")
    }

    pub fn condition(&mut self) -> String {
        match self.rng.u32(..8) {
            0 => {
                format!("({} {} {})", self.condition(), self.pick(&["&&", "||"]), self.condition())
            }
            1 => format!("({} & {})", self.leaf(Ty::UINT), self.pick(&[1, 2, 12])),
            2..=4 => {
                let tests =
                    ["x > 0", "x < w - 1", "y >= 1", "y + 1 < h", "n > 2", "x < 20", "x == n"];
                format!("({})", self.pick(&tests))
            }
            _ => {
                let ty = self.any_type().element();
                let depth = u32::from(self.one_in(3));
                let (a, b) = (self.expression(ty, depth), self.leaf(ty));
                format!("({a} {} {b})", self.pick(&["<", "<=", "!=", ">"]))
            }
        }
    }
}
