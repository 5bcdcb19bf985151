//! The lane IR's control flow in LLVM IR. Every condition is a scalar here.

use super::writer::Edge;
use super::{Reg, Ty, Writer};
use crate::compiler::lanes::{Block, Loop, Region, Space, Stmt, Value};

/// A back end that writes LLVM IR.
pub trait Lowering: Sized {
    fn writer(&mut self) -> &mut Writer;

    /// `source`, in the form in which `target` is held.
    fn get_as(&mut self, source: Value, target: Value) -> Reg;

    fn set(&mut self, value: Value, reg: Reg);

    /// The value at `offset` in the launch block.
    fn read_block(&mut self, ty: Ty, offset: u32) -> Reg;

    /// Emits a statement that is not control flow.
    fn simple(&mut self, stmt: &Stmt);

    /// Calls `build` for code that does not always run, and whose values are then out of reach.
    fn nested<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        build(self)
    }

    fn get(&mut self, value: Value) -> Reg {
        self.get_as(value, value)
    }

    fn get_all_as(&mut self, sources: &[Value], targets: &[Value]) -> Vec<Reg> {
        sources.iter().zip(targets).map(|(&source, &target)| self.get_as(source, target)).collect()
    }

    fn set_all(&mut self, values: &[Value], regs: Vec<Reg>) {
        values.iter().zip(regs).for_each(|(&value, reg)| self.set(value, reg));
    }

    /// Where a region's offset counts from, given the `start` of its space. The slot of a local
    /// argument holds a distance from there, of type `distance`.
    fn base(&mut self, region: &Region, start: Reg, distance: Ty) -> Reg {
        match (region.space, region.slot) {
            (Space::Global, Some(slot)) => self.read_block(start.ty, slot),
            (_, Some(slot)) => {
                let bytes = self.read_block(distance, slot);
                self.writer().emit(start.ty, &format!("getelementptr i8, {start}, {bytes}"))
            }
            (_, None) => start,
        }
    }

    /// Emits an `if` whose sides `build` writes, and returns what they give.
    fn choose(
        &mut self,
        condition: &Reg,
        likely: Option<bool>,
        mut build: impl FnMut(&mut Self, bool) -> Vec<Reg>,
    ) -> Vec<Reg> {
        let [then, otherwise, after] = [(); 3].map(|()| self.writer().label());
        self.writer().branch(condition, [&then, &otherwise], likely);
        let edges = [(then, true), (otherwise, false)].map(|(label, truth)| {
            self.writer().start(&label);
            let values = self.nested(|this| build(this, truth));
            self.writer().jump(&after);
            self.writer().edge(values)
        });
        self.writer().join(&after, &edges)
    }

    fn stmt(&mut self, stmt: &Stmt) {
        self.writer().end_long_block();
        match stmt {
            Stmt::If(branch) => {
                let condition = self.get(branch.condition);
                let results =
                    self.choose(&condition, branch.cold.then_some(false), |this, truth| {
                        this.block(branch.side(truth), &branch.results)
                    });
                self.set_all(&branch.results, results);
            }
            Stmt::Loop(repeat) => self.nested(|this| this.repeat(repeat)),
            _ => self.simple(stmt),
        }
    }

    /// Emits a block, and returns its yields for `targets`.
    fn block(&mut self, block: &Block, targets: &[Value]) -> Vec<Reg> {
        block.stmts.iter().for_each(|stmt| self.stmt(stmt));
        self.get_all_as(&block.yields, targets)
    }

    fn repeat(&mut self, repeat: &Loop) {
        let initial = self.get_all_as(&repeat.initial, &repeat.params);
        let (header, params) = self.writer().open_loop(initial);
        self.set_all(&repeat.params, params);
        let (after, mut exits) = (self.writer().label(), Vec::<Edge>::new());
        for stmt in &repeat.body.stmts {
            let Stmt::Break(exit) = stmt else {
                self.stmt(stmt);
                continue;
            };
            let (condition, [leave, stay]) =
                (self.get(exit.condition), [(); 2].map(|()| self.writer().label()));
            self.writer().branch(&condition, [&leave, &stay], None);
            self.writer().start(&leave);
            let values = self.get_all_as(&exit.values, &repeat.results);
            exits.push(self.writer().edge(values));
            self.writer().jump(&after);
            self.writer().start(&stay);
        }
        let yields = self.get_all_as(&repeat.body.yields, &repeat.params);
        self.writer().loop_back(&header, &yields);
        self.writer().jump(&header.label);
        let results = self.writer().join(&after, &exits);
        self.set_all(&repeat.results, results);
    }
}
