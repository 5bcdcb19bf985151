//! Passes: each copies a kernel through the [`Builder`], changing what it is about.

use crate::compiler::lanes::induction::Inductions;
use crate::compiler::lanes::{
    Access, Block, Builder, Check, Counted, Kernel, Loop, LoopNotes, Range, Stmt, Type, Value,
    Values,
};

/// A change to a kernel. What it does not override is copied.
pub trait Pass: Sized {
    /// Emits something in place of a statement and gives its results, or gives `None` to have it copied.
    fn replace(&mut self, _: &mut Rewriter<'_>, _: &Stmt) -> Option<Values> {
        None
    }

    fn stmt(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) {
        match self.replace(cx, stmt) {
            Some(results) => cx.set_all(stmt.results(), &results),
            None => cx.copy(self, stmt),
        }
    }

    /// Rewrites a block into the builder's current one, and returns the new yields.
    fn block(&mut self, cx: &mut Rewriter<'_>, block: &Block) -> Values {
        block.stmts.iter().for_each(|stmt| self.stmt(cx, stmt));
        cx.get_all(&block.yields)
    }
}

/// A function is a pass, unless it must rewrite the blocks of what it replaces.
impl<F: FnMut(&mut Rewriter<'_>, &Stmt) -> Option<Values>> Pass for F {
    fn replace(&mut self, cx: &mut Rewriter<'_>, stmt: &Stmt) -> Option<Values> {
        self(cx, stmt)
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
            tokens: self.get_all(&old.tokens),
            data: self.get_all(&old.data),
            ..old.clone()
        }
    }

    /// An old check with new operands.
    pub fn translate_check(&mut self, old: &Check) -> Check {
        let mut check = old.clone();
        check.operands_mut().for_each(|operand| *operand = self.get(*operand));
        check
    }

    /// Appends an access made by [`Self::translate`], and returns its new results.
    pub fn append(&mut self, access: Access) -> Values {
        let (ty, count) = (self.old.result_type(&access.results), access.results.len());
        self.new.access(access, ty, count)
    }

    /// The same, but it maps the results.
    pub fn emit(&mut self, access: Access) {
        let (old, new) = (access.results.clone(), self.append(access));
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
            Stmt::Check(old) => {
                let check = self.translate_check(old);
                let token = self.new.check(check.holds, check.failure);
                self.set(old.token, token);
            }
            Stmt::If(old) => {
                let condition = self.get(old.condition);
                let results =
                    self.branch(condition, old.cold, |cx, truth| pass.block(cx, old.side(truth)));
                self.set_all(&old.results, &results);
            }
            Stmt::Loop(old) => {
                let notes = self.open_loop(old, &[]).1;
                let yields = pass.block(self, &old.body);
                let results = self.new.close_loop(&yields, &self.types(&old.results), notes);
                self.set_all(&old.results, &results);
            }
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

    /// [`Builder::when`], for a side that needs the rewriter.
    pub fn when(&mut self, condition: Value, mut build: impl FnMut(&mut Self)) {
        self.branch(condition, false, |cx, truth| {
            if truth {
                build(cx);
            }
            Values::new()
        });
    }

    /// What holds here of an old value.
    pub fn range(&mut self, old: Value) -> Range {
        let new = self.get(old);
        self.new.range(new)
    }

    /// Opens the copy of a loop, with what can be proved of its counters, and `extra` parameters
    /// after its own. Returns those, and the notes to close it with.
    pub fn open_loop(&mut self, old: &Loop, extra: &[Value]) -> (Values, LoopNotes) {
        let mut initial = self.get_all(&old.initial);
        let inductions = Inductions::of(self.old, old, &mut |value| self.range(value));
        initial.extend_from_slice(extra);
        let params = self.new.open_loop(&initial, &inductions.ranges);
        for (position, &param) in old.params.iter().enumerate() {
            let next = old.body.yields[position];
            let is_fixed = next == param || next == old.initial[position];
            self.set(param, if is_fixed { initial[position] } else { params[position] });
        }
        let bounds = [old.notes.max_trips, inductions.max_trips, Counted::window(self.old, old)];
        let max_trips = bounds.into_iter().flatten().min();
        (params[old.params.len()..].into(), LoopNotes { max_trips, ..old.notes })
    }
}
