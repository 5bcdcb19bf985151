//! The one way to make lane IR. It simplifies as it goes, so that every pass is also a clean-up:
//! constants fold, repeated work is shared, and what does not change in a loop is placed before it.

mod assume;
mod control;
mod dead_code;
mod fold;
mod memory;
mod rewrite;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub use control::Branch;
pub use dead_code::remove_dead_code;
pub use rewrite::{Pass, Rewriter, Unchanged, rewrite};

use super::{Compare, Def, Kernel, Op, Range, Stmt, Type, Value, ValueInfo, Values};
use crate::binary::block;

/// A block that is still being written.
#[derive(Debug, Default)]
struct Frame {
    stmts: Vec<Stmt>,
    /// Tells this block from earlier ones at the same depth.
    serial: u32,
    kind: FrameKind,
    /// The number of assumptions that were in force when it was opened.
    assumptions: usize,
}

#[derive(Debug, Default)]
enum FrameKind {
    #[default]
    Plain,
    Cold,
    Loop(control::OpenLoop),
}

/// The frame in which a value is defined.
#[derive(Clone, Copy, Debug, Default)]
struct Home {
    depth: u32,
    serial: u32,
}

/// Appends statements to a kernel.
#[derive(Debug)]
pub struct Builder {
    /// The kernel so far, without its body.
    pub kernel: Kernel,
    /// Whether operations that devices round differently may be folded. Only the front end does,
    /// as its result is shared by all variants.
    pub fold_approximate: bool,
    frames: Vec<Frame>,
    serials: u32,
    homes: Vec<Home>,
    /// What holds of each value wherever it is visible.
    ranges: Vec<Range>,
    numbering: FxHashMap<ValueInfo, Value>,
    assumed: assume::Assumptions,
    memory: memory::Known,
}

impl Builder {
    /// Starts an empty kernel with the signature, facts and regions of `like`.
    pub fn new(like: &Kernel) -> Self {
        let kernel = Kernel {
            facts: like.facts.clone(),
            example: like.example.clone(),
            swapped: like.swapped,
            group: like.group,
            keeps_loads: like.keeps_loads,
            zeroes_stray_reads: like.zeroes_stray_reads,
            waits: like.waits,
            regions: like.regions.clone(),
            data: like.data.clone(),
            files: like.files.clone(),
            sites: like.sites.clone(),
            ..Kernel::new(like.signature.clone())
        };
        Self {
            kernel,
            fold_approximate: false,
            frames: vec![Frame::default()],
            serials: 0,
            homes: vec![Home::default(); 2],
            ranges: vec![Range::exactly(0), Range::exactly(1)],
            numbering: FxHashMap::default(),
            assumed: assume::Assumptions::default(),
            memory: memory::Known::default(),
        }
    }

    /// The kernel, without the statements whose results nothing needs.
    pub fn finish(mut self) -> Kernel {
        self.kernel.body.stmts = self.frames.swap_remove(0).stmts;
        remove_dead_code(&mut self.kernel);
        self.kernel
    }

    pub fn ty(&self, value: Value) -> Type {
        self.kernel.ty(value)
    }

    /// Whether `value` may be used here.
    pub fn is_visible(&self, value: Value) -> bool {
        self.is_open(self.homes[value.index()])
    }

    fn is_open(&self, home: Home) -> bool {
        self.frames.get(home.depth as usize).is_some_and(|frame| frame.serial == home.serial)
    }

    /// The number of loops around the definition of a visible value.
    pub fn loop_depth(&self, value: Value) -> usize {
        let around = &self.frames[..=self.homes[value.index()].depth as usize];
        around.iter().filter(|frame| matches!(frame.kind, FrameKind::Loop(_))).count()
    }

    /// Whether a visible value will still be visible when only `nesting` blocks are open.
    pub fn outlives(&self, value: Value, nesting: usize) -> bool {
        (self.homes[value.index()].depth as usize) < nesting
    }

    /// The number of blocks that are open.
    pub fn nesting(&self) -> usize {
        self.frames.len()
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        let bits = bits & ty.mask();
        match ty {
            Type::Bool => [Value::FALSE, Value::TRUE][bits as usize],
            _ => self.intern(ty, Def::Const(bits), Range::exactly(ty.signed(bits))),
        }
    }

    pub fn int(&mut self, ty: Type, value: i64) -> Value {
        self.constant(ty, value as u64)
    }

    /// An `I32` constant.
    pub fn word(&mut self, value: u32) -> Value {
        self.constant(Type::I32, value.into())
    }

    pub fn float(&mut self, ty: Type, value: f64) -> Value {
        self.constant(ty, ty.float_bits(value))
    }

    /// See [`Def::Unused`].
    pub fn unused(&mut self, ty: Type) -> Value {
        self.intern(ty, Def::Unused, Range::exactly(0))
    }

    /// The same constant as `value` is in another kernel.
    pub fn copy_constant(&mut self, from: &Kernel, value: Value) -> Value {
        match *from.def(value) {
            Def::Const(bits) => self.constant(from.ty(value), bits),
            Def::Unused => self.unused(from.ty(value)),
            _ => unreachable!("{value:?} is used before its definition"),
        }
    }

    /// The result of a pure operation.
    pub fn op(&mut self, op: Op, ty: Type, operands: &[Value]) -> Value {
        let mut operands: Values = operands.into();
        if op.is_commutative() || op == Op::Fma {
            let rank = |value: Value| (self.kernel.constant(value).is_some(), value);
            if rank(operands[0]) > rank(operands[1]) {
                operands.swap(0, 1);
            }
        }
        if let Some(simpler) = self.fold(op, ty, &operands) {
            return simpler;
        }
        let info = ValueInfo { ty, def: Def::Op(op, operands.clone()) };
        if let Some(&known) = self.numbering.get(&info).filter(|&&known| self.is_visible(known)) {
            return self.assumed_constant(known).unwrap_or(known);
        }
        let ranges: SmallVec<[Range; 3]> =
            operands.iter().map(|v| self.ranges[v.index()]).collect();
        let range = self.result_range(op, ty, &operands, &ranges);
        if let Some(only) = range.single() {
            return self.int(ty, only);
        }
        let depth = if operands.is_empty() { 0 } else { self.placement(&operands) };
        let value = self.define(info.clone(), depth, range);
        self.numbering.insert(info, value);
        self.frames[depth].stmts.push(Stmt::Let(value));
        value
    }

    /// An operation whose operands tell its type.
    pub fn apply(&mut self, op: Op, operands: &[Value]) -> Value {
        let ty =
            if let Op::Cmp(_) = op { Type::Bool } else { self.ty(operands[operands.len() - 1]) };
        self.op(op, ty, operands)
    }

    /// An operation whose result has the type of its operand.
    pub fn unary(&mut self, op: Op, a: Value) -> Value {
        self.op(op, self.ty(a), &[a])
    }

    /// An operation whose result has the type of its operands.
    pub fn binary(&mut self, op: Op, a: Value, b: Value) -> Value {
        self.op(op, self.ty(a), &[a, b])
    }

    /// The same, with an integer constant as the second operand.
    pub fn binary_int(&mut self, op: Op, a: Value, b: i64) -> Value {
        let b = self.int(self.ty(a), b);
        self.binary(op, a, b)
    }

    /// `a * b + c`, on integers.
    pub fn multiply_add(&mut self, a: Value, b: Value, c: Value) -> Value {
        let product = self.binary(Op::Mul, a, b);
        self.binary(Op::Add, product, c)
    }

    pub fn cmp(&mut self, test: Compare, a: Value, b: Value) -> Value {
        self.op(Op::Cmp(test), Type::Bool, &[a, b])
    }

    pub fn cmp_int(&mut self, test: Compare, a: Value, b: i64) -> Value {
        let b = self.int(self.ty(a), b);
        self.cmp(test, a, b)
    }

    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        self.op(Op::Select, self.ty(a), &[condition, a, b])
    }

    pub fn not(&mut self, a: Value) -> Value {
        self.unary(Op::Not, a)
    }

    pub fn and(&mut self, a: Value, b: Value) -> Value {
        self.binary(Op::And, a, b)
    }

    pub fn or(&mut self, a: Value, b: Value) -> Value {
        self.binary(Op::Or, a, b)
    }

    /// `a && !b`.
    pub fn and_not(&mut self, a: Value, b: Value) -> Value {
        let b = self.not(b);
        self.and(a, b)
    }

    /// [`Op::Convert`], or nothing if `a` has that type already; likewise the next two.
    pub fn convert(&mut self, a: Value, ty: Type) -> Value {
        self.op(Op::Convert, ty, &[a])
    }

    pub fn convert_unsigned(&mut self, a: Value, ty: Type) -> Value {
        self.op(Op::ConvertUnsigned, ty, &[a])
    }

    pub fn bitcast(&mut self, a: Value, ty: Type) -> Value {
        self.op(Op::Bitcast, ty, &[a])
    }

    /// The scalar at `offset` in the launch block.
    pub fn launch(&mut self, ty: Type, offset: u32) -> Value {
        self.op(Op::Launch(offset), ty, &[])
    }

    pub fn local_id(&mut self, axis: usize) -> Value {
        self.op(Op::LocalId(axis as u8), Type::I32, &[])
    }

    pub fn group_id(&mut self, axis: usize) -> Value {
        self.op(Op::GroupId(axis as u8), Type::I32, &[])
    }

    /// The id within the grid, before its offset is added.
    pub fn grid_id(&mut self, axis: usize) -> Value {
        let (group, local) = (self.group_id(axis), self.local_id(axis));
        let side = self.header_word(block::ENQUEUED_SIZE, axis);
        self.multiply_add(group, side, local)
    }

    pub fn global_id(&mut self, axis: usize) -> Value {
        let (id, offset) = (self.grid_id(axis), self.header_word(block::GLOBAL_OFFSET, axis));
        self.binary(Op::Add, id, offset)
    }

    /// One axis of a field of the launch block's header.
    pub fn header_word(&mut self, field: u32, axis: usize) -> Value {
        self.launch(Type::I32, self.kernel.header_offset(field, axis))
    }

    /// The range of [`Op::LocalId`] along each axis.
    pub fn group_size(&mut self) -> [Value; 3] {
        std::array::from_fn(|axis| match self.kernel.group {
            Some(group) => self.word(group[axis]),
            None => self.header_word(block::GROUP_SIZE, axis),
        })
    }

    /// The number of items in the group.
    pub fn group_items(&mut self) -> Value {
        let [x, y, z] = self.group_size();
        let plane = self.binary(Op::Mul, x, y);
        self.binary(Op::Mul, plane, z)
    }

    /// `(z * size_y + y) * size_x + x`, for a place within the group.
    pub fn linear_id(&mut self, [x, y, z]: [Value; 3], [size_x, size_y, _]: [Value; 3]) -> Value {
        let row = self.multiply_add(z, size_y, y);
        self.multiply_add(row, size_x, x)
    }

    /// The item's linear local id.
    pub fn linear_local_id(&mut self) -> Value {
        let (id, size) = (std::array::from_fn(|axis| self.local_id(axis)), self.group_size());
        self.linear_id(id, size)
    }

    /// The depth at which something that reads `operands` belongs: before the outermost loop in
    /// which they do not change, unless it is rarely needed.
    fn placement(&self, operands: &[Value]) -> usize {
        let needed =
            operands.iter().map(|v| self.homes[v.index()].depth as usize).max().unwrap_or(0);
        let mut depth = self.frames.len() - 1;
        for (index, frame) in self.frames.iter().enumerate().skip(needed + 1).rev() {
            match frame.kind {
                FrameKind::Cold => break,
                FrameKind::Loop(_) => depth = index - 1,
                FrameKind::Plain => {}
            }
        }
        depth
    }

    fn intern(&mut self, ty: Type, def: Def, range: Range) -> Value {
        let info = ValueInfo { ty, def };
        if let Some(&known) = self.numbering.get(&info) {
            return known;
        }
        let value = self.define(info.clone(), 0, range);
        self.numbering.insert(info, value);
        value
    }

    fn define(&mut self, info: ValueInfo, depth: usize, range: Range) -> Value {
        self.ranges.push(if info.ty.is_float() { Range::full(info.ty) } else { range });
        self.homes.push(Home { depth: depth as u32, serial: self.frames[depth].serial });
        self.kernel.values.push(info);
        Value(self.kernel.values.len() as u32 - 1)
    }

    /// A new result of a statement of the current block.
    fn result(&mut self, ty: Type, range: Range) -> Value {
        self.define(ValueInfo { ty, def: Def::Result }, self.frames.len() - 1, range)
    }

    fn push(&mut self, stmt: Stmt) {
        let depth = self.frames.len() - 1;
        self.frames[depth].stmts.push(stmt);
    }
}
