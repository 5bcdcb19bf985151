//! Writes the text of one LLVM function.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use crate::compiler::lanes::{Kernel, Type, Value};

/// A scalar, or a vector of more than one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ty {
    pub bits: u32,
    pub is_float: bool,
    pub lanes: u32,
    /// Set for a pointer.
    pub address_space: Option<u32>,
}

impl Ty {
    pub const BOOL: Self = Self::int(1);
    pub const I32: Self = Self::int(32);
    pub const I64: Self = Self::int(64);
    pub const POINTER: Self = Self::pointer(0);

    pub const fn int(bits: u32) -> Self {
        Self { bits, is_float: false, lanes: 1, address_space: None }
    }

    pub const fn pointer(address_space: u32) -> Self {
        Self { address_space: Some(address_space), ..Self::I64 }
    }

    pub const fn of(ty: Type) -> Self {
        Self { is_float: ty.is_float(), ..Self::int(ty.bits()) }
    }

    pub const fn with_lanes(self, lanes: u32) -> Self {
        Self { lanes, ..self }
    }

    /// Integers of `bits` bits in as many lanes.
    pub const fn with_int(self, bits: u32) -> Self {
        Self::int(bits).with_lanes(self.lanes)
    }

    /// How the names of intrinsics spell it.
    pub fn suffix(self) -> String {
        let vector = if self.lanes > 1 { format!("v{}", self.lanes) } else { String::new() };
        match self.address_space {
            Some(space) => format!("{vector}p{space}"),
            None => format!("{vector}{}{}", if self.is_float { 'f' } else { 'i' }, self.bits),
        }
    }

    /// A parameter or a variable of this type.
    pub fn named(self, name: &str) -> Reg {
        Reg { name: name.to_owned(), ty: self }
    }

    /// A constant with these bits in every lane.
    pub fn constant(self, bits: u64) -> Reg {
        let scalar = self.with_lanes(1);
        let name = match (self.lanes, self.is_float) {
            (2.., _) => format!("splat ({})", scalar.constant(bits)),
            (_, true) => format!("bitcast ({} to {scalar})", Self::int(self.bits).constant(bits)),
            _ => ((bits << (64 - self.bits)) as i64 >> (64 - self.bits)).to_string(),
        };
        Reg { name, ty: self }
    }

    pub fn float(self, value: f64) -> Reg {
        self.constant(if self.bits == 32 { Type::F32 } else { Type::F64 }.float_bits(value))
    }

    /// A constant vector of integers.
    pub fn vector(self, elements: impl Iterator<Item = i64>) -> Reg {
        let elements: Vec<String> = elements
            .map(|element| self.with_lanes(1).constant(element as u64).to_string())
            .collect();
        Reg {
            name: format!("<{}>", elements.join(", ")),
            ty: self.with_lanes(elements.len() as u32),
        }
    }
}

impl Display for Ty {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match (self.lanes, self.is_float, self.bits) {
            (2.., ..) => write!(f, "<{} x {}>", self.lanes, self.with_lanes(1)),
            _ if let Some(space) = self.address_space => write!(f, "ptr addrspace({space})"),
            (_, true, 16) => f.write_str("half"),
            (_, true, 32) => f.write_str("float"),
            (_, true, _) => f.write_str("double"),
            (_, false, bits) => write!(f, "i{bits}"),
        }
    }
}

/// A value. It displays with its type, as most operands are written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reg {
    pub name: String,
    pub ty: Ty,
}

impl Reg {
    /// A constant of the lane IR, as a scalar.
    pub fn constant(kernel: &Kernel, value: Value) -> Self {
        Ty::of(kernel.ty(value)).constant(kernel.constant(value).unwrap_or(0))
    }
}

impl Display for Reg {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.ty, self.name)
    }
}

/// The values that leave a block, and its label.
pub type Edge = (Vec<Reg>, String);

#[derive(Debug, Default)]
pub struct Writer {
    lines: Vec<String>,
    declarations: BTreeSet<String>,
    names: u32,
    /// The label of the block being written.
    block: String,
    /// The number of lines before it.
    block_start: usize,
}

impl Writer {
    pub fn new() -> Self {
        let mut writer = Self::default();
        writer.start("entry");
        writer
    }

    /// The module, whose one function has this `define` line and these attributes.
    pub fn finish(self, heading: &str, attributes: &str) -> String {
        let declarations: Vec<String> = self.declarations.into_iter().collect();
        format!(
            "{}\n{heading} #0 {{\n{}\nret void\n}}\nattributes #0 = {{ nounwind {attributes} }}\n",
            declarations.join("\n"),
            self.lines.join("\n")
        )
    }

    pub fn declare(&mut self, declaration: String) {
        self.declarations.insert(declaration);
    }

    pub fn line(&mut self, text: String) {
        self.lines.push(text);
    }

    /// A new name, for a block or a value.
    pub fn label(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    pub fn emit(&mut self, ty: Ty, instruction: &str) -> Reg {
        let name = format!("%{}", self.label());
        self.line(format!("{name} = {instruction}"));
        Reg { name, ty }
    }

    /// The pointer, or vector of them, that is `index` steps of `scale` bytes after another.
    pub fn index(&mut self, pointer: &Reg, scale: u32, index: &Reg) -> Reg {
        let ty = pointer.ty.with_lanes(index.ty.lanes);
        self.emit(ty, &format!("getelementptr [{scale} x i8], {pointer}, {index}"))
    }

    /// The pointer that is `bytes` after another.
    pub fn offset(&mut self, pointer: &Reg, bytes: i64) -> Reg {
        self.emit(pointer.ty, &format!("getelementptr i8, {pointer}, i64 {bytes}"))
    }

    pub fn binary(&mut self, opcode: &str, a: &Reg, b: &Reg) -> Reg {
        self.emit(a.ty, &format!("{opcode} {a}, {}", b.name))
    }

    pub fn compare(&mut self, test: &str, a: &Reg, b: &Reg) -> Reg {
        self.emit(
            a.ty.with_int(1),
            &format!("{} {test} {a}, {}", if a.ty.is_float { "fcmp" } else { "icmp" }, b.name),
        )
    }

    pub fn select(&mut self, condition: &Reg, a: &Reg, b: &Reg) -> Reg {
        self.emit(a.ty, &format!("select {condition}, {a}, {b}"))
    }

    /// A conversion, or nothing if `a` has that type already.
    pub fn cast(&mut self, opcode: &str, a: &Reg, ty: Ty) -> Reg {
        if a.ty == ty { a.clone() } else { self.emit(ty, &format!("{opcode} {a} to {ty}")) }
    }

    /// Calls an intrinsic.
    pub fn call(&mut self, result: Option<Ty>, function: &str, arguments: &[&Reg]) -> Reg {
        let (types, arguments): (Vec<String>, Vec<String>) =
            arguments.iter().map(|it| (it.ty.to_string(), it.to_string())).unzip();
        let returned = result.map_or("void".to_owned(), |ty| ty.to_string());
        self.declare(format!("declare {returned} @llvm.{function}({})", types.join(", ")));
        let call = format!("call {returned} @llvm.{function}({})", arguments.join(", "));
        match result {
            Some(ty) => self.emit(ty, &call),
            None => {
                self.line(call);
                Ty::BOOL.constant(0)
            }
        }
    }

    /// Calls an intrinsic that is overloaded on the type of its first argument, and returns that.
    pub fn intrinsic(&mut self, function: &str, arguments: &[&Reg]) -> Reg {
        let ty = arguments[0].ty;
        self.call(Some(ty), &format!("{function}.{}", ty.suffix()), arguments)
    }

    pub fn splat(&mut self, scalar: &Reg, lanes: u32) -> Reg {
        if lanes == 1 {
            return scalar.clone();
        }
        let ty = scalar.ty.with_lanes(lanes);
        if !scalar.name.starts_with('%') {
            return Reg { name: format!("splat ({scalar})"), ty };
        }
        let first = self.emit(ty, &format!("insertelement {ty} poison, {scalar}, i32 0"));
        self.shuffle(&first, &first, (0..lanes).map(|_| 0))
    }

    /// Picks elements from `a` followed by `b`.
    pub fn shuffle(&mut self, a: &Reg, b: &Reg, places: impl Iterator<Item = u32>) -> Reg {
        let places = Ty::I32.vector(places.map(i64::from));
        self.emit(a.ty.with_lanes(places.ty.lanes), &format!("shufflevector {a}, {b}, {places}"))
    }

    /// One lane of a vector; a scalar is the same in all.
    pub fn extract(&mut self, vector: &Reg, lane: &Reg) -> Reg {
        if vector.ty.lanes == 1 {
            vector.clone()
        } else {
            self.emit(vector.ty.with_lanes(1), &format!("extractelement {vector}, {lane}"))
        }
    }

    pub fn insert(&mut self, vector: &Reg, element: &Reg, lane: &Reg) -> Reg {
        if vector.ty.lanes == 1 {
            element.clone()
        } else {
            self.emit(vector.ty, &format!("insertelement {vector}, {element}, {lane}"))
        }
    }

    pub fn start(&mut self, label: &str) {
        self.line(format!("{label}:"));
        (self.block, self.block_start) = (label.to_owned(), self.lines.len());
    }

    /// Goes on in a new block if this one is long, as LLVM's time for one grows faster than it.
    pub fn end_long_block(&mut self) {
        const MAX_LINES: usize = 4000;
        if self.lines.len() - self.block_start > MAX_LINES {
            let next = self.label();
            self.jump(&next);
            self.start(&next);
        }
    }

    /// `values` as they leave the current block.
    pub fn edge(&self, values: Vec<Reg>) -> Edge {
        (values, self.block.clone())
    }

    pub fn jump(&mut self, label: &str) {
        self.line(format!("br label %{label}"));
    }

    /// Ends the block with a branch. `likely` says which way it nearly always goes.
    pub fn branch(&mut self, condition: &Reg, [then, otherwise]: [&str; 2], likely: Option<bool>) {
        let weights = likely.map(|truth| if truth { [2000, 1] } else { [1, 2000] });
        let hint =
            weights.map(|[a, b]| format!(", !prof !{{!\"branch_weights\", i32 {a}, i32 {b}}}"));
        self.line(format!(
            "br {condition}, label %{then}, label %{otherwise}{}",
            hint.unwrap_or_default()
        ));
    }

    /// Starts a block that `edges` lead to, and returns the values that arrive.
    pub fn join(&mut self, label: &str, edges: &[Edge]) -> Vec<Reg> {
        self.start(label);
        let count = edges.first().map_or(0, |(values, _)| values.len());
        (0..count)
            .map(|position| self.emit(edges[0].0[position].ty, &phi(edges, position)))
            .collect()
    }

    /// Jumps to a new loop header, and returns it with its parameters.
    pub fn open_loop(&mut self, initial: Vec<Reg>) -> (Header, Vec<Reg>) {
        let (label, entry) = (self.label(), self.edge(initial));
        self.jump(&label);
        let params = self.join(&label, &[entry]);
        (Header { label, phis: self.lines.len() - params.len() }, params)
    }

    /// Notes that the current block, about to end, goes back to `header` with `values`.
    pub fn loop_back(&mut self, header: &Header, values: &[Reg]) {
        for (line, value) in self.lines[header.phis..].iter_mut().zip(values) {
            line.push_str(&format!(", [{}, %{}]", value.name, self.block));
        }
    }

    /// Ends a loop whose one parameter, `index`, rises by 1 until it reaches `end`.
    pub fn count_to(&mut self, header: &Header, index: &Reg, end: &Reg) {
        let next = self.binary("add", index, &index.ty.constant(1));
        let (again, done) = (self.compare("ne", &next, end), self.label());
        self.loop_back(header, &[next]);
        self.branch(&again, [&header.label, &done], None);
        self.start(&done);
    }
}

/// The first block of a loop.
pub struct Header {
    pub label: String,
    /// The line at which its `phi`s start.
    phis: usize,
}

fn phi(edges: &[Edge], position: usize) -> String {
    let incoming: Vec<String> = edges
        .iter()
        .map(|(values, label)| format!("[{}, %{label}]", values[position].name))
        .collect();
    format!("phi {} {}", edges[0].0[position].ty, incoming.join(", "))
}
