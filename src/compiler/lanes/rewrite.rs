//! Passes: each copies a kernel through the [`Builder`], changing what it is about.

use super::induction::Inductions;
use super::{Access, Block, Builder, If, Kernel, Loop, Stmt, Type, Value, Values};

/// A change to a kernel. What it does not override is copied.
pub trait Pass: Sized {
    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        cx.copy(self, stmt);
    }

    /// Rewrites a block into the builder's current one, and returns the new yields.
    fn block(&mut self, cx: &mut Rewriter<'_>, block: &Block) -> Values {
        block.stmts.iter().for_each(|stmt| self.stmt(cx, stmt));
        cx.get_all(&block.yields)
    }
}

/// The pass that changes nothing but what the builder does.
#[derive(Clone, Copy, Debug)]
pub struct Unchanged;

impl Pass for Unchanged {}

/// A kernel being copied.
#[derive(Debug)]
pub struct Rewriter<'a> {
    pub old: &'a Kernel,
    pub new: Builder,
    map: Vec<Option<Value>>,
}

/// Runs `pass` over `kernel`.
pub fn rewrite(kernel: &Kernel, pass: &mut impl Pass) -> Kernel {
    Rewriter::new(kernel).run(pass)
}

impl<'a> Rewriter<'a> {
    pub fn new(old: &'a Kernel) -> Self {
        Self { old, new: Builder::new(old), map: vec![None; old.values.len()] }
    }

    pub fn run(mut self, pass: &mut impl Pass) -> Kernel {
        let old = self.old;
        pass.block(&mut self, &old.body);
        self.new.finish()
    }

    /// The new value that stands for an old one.
    pub fn get(&mut self, old: Value) -> Value {
        self.map[old.index()].unwrap_or_else(|| self.new.copy_constant(self.old, old))
    }

    /// Whether [`Self::get`] has a value for `old` that may be used here.
    pub fn has(&self, old: Value) -> bool {
        self.map[old.index()]
            .map_or(self.old.constant(old).is_some(), |new| self.new.is_visible(new))
    }

    pub fn get_all(&mut self, old: &[Value]) -> Values {
        old.iter().map(|&value| self.get(value)).collect()
    }

    pub fn set(&mut self, old: Value, new: Value) {
        self.map[old.index()] = Some(new);
    }

    pub fn set_all(&mut self, old: &[Value], new: &[Value]) {
        old.iter().zip(new).for_each(|(&old, &new)| self.set(old, new));
    }

    pub fn types(&self, old: &[Value]) -> Vec<Type> {
        old.iter().map(|&value| self.old.ty(value)).collect()
    }

    /// An old access with new operands. Its results are still the old ones.
    pub fn translate(&mut self, old: &Access) -> Access {
        Access {
            index: self.get(old.index),
            mask: self.get(old.mask),
            data: self.get_all(&old.data),
            ..old.clone()
        }
    }

    /// Appends an access made by [`Self::translate`], and maps its results.
    pub fn emit(&mut self, access: Access) {
        let old = access.results.clone();
        let new = self.new.access(access, self.old.result_type(&old), old.len());
        self.set_all(&old, &new);
    }

    /// Copies one statement, with `pass` rewriting any blocks inside it.
    pub fn copy(&mut self, pass: &mut impl Pass, stmt: &Stmt) {
        match stmt {
            Stmt::Let(value) => {
                if let Some((op, operands)) = self.old.op(*value) {
                    let operands = self.get_all(operands);
                    let new = self.new.op(op, self.old.ty(*value), &operands);
                    self.set(*value, new);
                }
            }
            Stmt::Access(access) => {
                let access = self.translate(access);
                self.emit(access);
            }
            Stmt::If(branch) => self.copy_if(pass, branch),
            Stmt::Loop(repeat) => self.copy_loop(pass, repeat),
            Stmt::Break(exit) => {
                let (condition, values) = (self.get(exit.condition), self.get_all(&exit.values));
                self.new.break_if(condition, &values);
            }
            Stmt::Barrier { global, location } => self.new.barrier(*global, *location),
            Stmt::Fence => self.new.fence(),
            Stmt::Collective(old) => {
                let operand = self.get(old.operand);
                let result = self.new.collective(old.kind, old.combine, operand, old.location);
                self.set(old.result, result);
            }
            Stmt::SubGroup(old) => {
                let operands = self.get_all(&old.operands);
                let results = self.new.sub_group(old.kind, old.size, &operands);
                self.set_all(&old.results, &results);
            }
        }
    }

    /// [`Builder::branch`], for sides that need the rewriter.
    pub fn branch(
        &mut self,
        condition: Value,
        cold: bool,
        mut build: impl FnMut(&mut Self, bool) -> Values,
    ) -> Values {
        Builder::branch_in(self, |cx| &mut cx.new, condition, cold, &mut build)
    }

    fn copy_if(&mut self, pass: &mut impl Pass, old: &If) {
        let condition = self.get(old.condition);
        let results = self.branch(condition, old.cold, |cx, truth| pass.block(cx, old.side(truth)));
        self.set_all(&old.results, &results);
    }

    fn copy_loop(&mut self, pass: &mut impl Pass, old: &Loop) {
        let notes = self.open_loop(old, &[]).1;
        let yields = pass.block(self, &old.body);
        let results = self.new.close_loop(&yields, &self.types(&old.results), notes);
        self.set_all(&old.results, &results);
    }

    /// Opens the copy of a loop, with what can be proved of its counters, and `extra` parameters
    /// after its own. Returns those, and the notes to close it with.
    pub fn open_loop(&mut self, old: &Loop, extra: &[Value]) -> (Values, super::LoopNotes) {
        let mut initial = self.get_all(&old.initial);
        let inductions = Inductions::of(self, old, &initial);
        initial.extend_from_slice(extra);
        let params = self.new.open_loop(&initial, &inductions.ranges);
        for (position, &param) in old.params.iter().enumerate() {
            let next = old.body.yields[position];
            let is_fixed = next == param || next == old.initial[position];
            self.set(param, if is_fixed { initial[position] } else { params[position] });
        }
        let max_trips = [old.notes.max_trips, inductions.max_trips].into_iter().flatten().min();
        (params[old.params.len()..].into(), super::LoopNotes { max_trips, ..old.notes })
    }
}
