//! Ifs and loops. Their results and parameters are variables, which copies write.

use smallvec::SmallVec;

use super::analysis::Spread;
use super::emit::BlockKind;
use super::flags::Test;
use super::source::Src;
use super::{Context, Selector, Unselectable, machine_type};
use crate::compiler::backend::genx::isa::{Flow, Inst, Opcode, Pseudo};
use crate::compiler::backend::genx::program::Role;
use crate::compiler::lanes::{Block, Break, Def, If, Loop, Type, Value};

/// The registers of some values, with two for each 64-bit integer.
pub type Variables = SmallVec<[Src; 4]>;
/// What to copy into each of those; nothing for a value that is never read.
type Sources = SmallVec<[Option<Src>; 4]>;

/// The loop that a break leaves.
#[derive(Clone)]
pub struct OpenLoop {
    flow: Flow,
    results: Variables,
}

fn words(ty: Type) -> usize {
    if ty == Type::I64 { 2 } else { 1 }
}

impl Selector<'_> {
    fn variables(&mut self, values: &[Value]) -> Variables {
        let mut variables = Variables::new();
        for &value in values {
            let (ty, is_scalar) = (self.kernel.ty(value), self.analysis.is_scalar(value));
            let held =
                if ty == Type::Bool && is_scalar { self.out.mask_type() } else { machine_type(ty) };
            variables
                .extend((0..words(ty)).map(|_| self.out.place(held, is_scalar, Role::Variable)));
        }
        variables
    }

    /// Makes `values` stand for what their variables now hold.
    fn bind(&mut self, values: &[Value], mut variables: &[Src]) {
        for &value in values {
            let ty = self.kernel.ty(value);
            match ty {
                Type::Bool => self.define_condition_from(value, variables[0]),
                Type::I64 => self.set_pair(value, [variables[0], variables[1]]),
                _ => self.set(value, variables[0]),
            }
            variables = &variables[words(ty)..];
        }
    }

    fn sources(&mut self, variables: &[Src], values: &[Value]) -> Sources {
        let mut sources = Sources::new();
        for &value in values {
            let ty = self.kernel.ty(value);
            match ty {
                _ if *self.kernel.def(value) == Def::Unused => {
                    sources.extend((0..words(ty)).map(|_| None))
                }
                Type::Bool => {
                    sources.push(Some(self.condition_for(variables[sources.len()], value)))
                }
                _ => sources.extend(self.pair(value)[..words(ty)].iter().copied().map(Some)),
            }
        }
        sources
    }

    fn assign_all(&mut self, variables: &[Src], sources: &[Option<Src>]) {
        for (&variable, &source) in variables.iter().zip(sources) {
            match source {
                Some(source) => self.out.assign(variable, source),
                None => {
                    for span in self.out.spans(variable.is_scalar()) {
                        self.out.push(span.inst(
                            Opcode::Pseudo(Pseudo::Declare),
                            variable.dst_at(span),
                            &[],
                        ));
                    }
                }
            }
        }
    }

    /// A condition, in the form that a branch needs.
    fn branch_test(&mut self, condition: Value, flow: Flow) -> Test {
        self.test(condition, flow == Flow::Uniform && !self.out.is_gen12())
    }

    /// Enters code that is chosen by a condition of this spread, and gives the context outside.
    fn enter(&mut self, condition: Spread) -> Context {
        let outer = self.context;
        self.context.has_all_lanes &= condition < Spread::Lane;
        if self.analysis.flow(condition) == Flow::Divergent {
            self.context.may_idle = true;
            self.new_stretch();
        }
        outer
    }

    fn new_stretch(&mut self) {
        self.context.stretch = self.out.flags.now();
    }

    pub(super) fn branch(&mut self, branch: &If) -> Result<(), Unselectable> {
        let spread = self.analysis.spread(branch.condition);
        let flow = self.analysis.flow(spread);
        let results = self.variables(&branch.results);
        // Constants are set beforehand, which saves the `else`.
        let is_preset = |side: &Block| {
            side.stmts.is_empty()
                && side.yields.iter().all(|&value| self.kernel.constant(value).is_some())
        };
        let preset = [false, true].into_iter().find(|&truth| is_preset(branch.side(truth)));
        if let Some(truth) = preset {
            let sources = self.sources(&results, &branch.side(truth).yields);
            self.assign_all(&results, &sources);
        }
        let test = self.branch_test(branch.condition, flow);
        self.out.push(test.guard(Inst::pseudo(Pseudo::If(flow))));
        let start = self.out.flags.now();
        for (truth, end) in [(true, Pseudo::Else), (false, Pseudo::EndIf)] {
            if preset != Some(truth) {
                let outer = self.enter(spread);
                self.out.open(if truth && branch.cold {
                    BlockKind::Cold
                } else {
                    BlockKind::Plain
                });
                self.block(branch.side(truth))?;
                let sources = self.sources(&results, &branch.side(truth).yields);
                self.assign_all(&results, &sources);
                self.out.close();
                self.context = outer;
            }
            self.out.push(Inst::pseudo(end));
            self.out.flags.forget_since(start);
        }
        self.bind(&branch.results, &results);
        Ok(())
    }

    pub(super) fn repeat(&mut self, repeat: &Loop) -> Result<(), Unselectable> {
        let spread = self.analysis.exit_spread(repeat);
        let flow = self.analysis.flow(spread);
        let (params, results) = (self.variables(&repeat.params), self.variables(&repeat.results));
        let initial = self.sources(&params, &repeat.initial);
        self.assign_all(&params, &initial);

        let outer = self.enter(spread);
        self.out.flags.forget_since(0);
        self.out.open(BlockKind::Loop);
        self.out.push(Inst::pseudo(Pseudo::Loop(flow)));
        params.iter().for_each(|&param| self.out.rehome(param));
        self.bind(&repeat.params, &params);
        self.loops.push(OpenLoop { flow, results: results.clone() });
        self.block(&repeat.body)?;
        self.loops.pop();
        self.advance(&params, &repeat.body.yields);
        self.out.push(Inst::pseudo(Pseudo::EndLoop));
        self.out.close();
        self.out.flags.forget_since(0);
        self.context = outer;

        self.bind(&repeat.results, &results);
        Ok(())
    }

    /// Gives a loop's parameters their next values, all at once.
    fn advance(&mut self, params: &[Src], yields: &[Value]) {
        let vreg = |source: Src| source.first_reg().map(|reg| reg.file);
        let mut sources = self.sources(params, yields);
        for (index, source) in sources.iter_mut().enumerate() {
            if let Some(old) = source
                && params[..index].iter().any(|&overwritten| vreg(overwritten) == vreg(*old))
            {
                let saved = self.out.place(old.ty(), old.is_scalar(), Role::Variable);
                self.out.assign(saved, *old);
                *old = saved;
            }
        }
        self.assign_all(params, &sources);
    }

    pub(super) fn leave(&mut self, exit: &Break) -> Result<(), Unselectable> {
        let OpenLoop { flow, results } = self.loops.last().cloned().ok_or(Unselectable)?;
        let sources = self.sources(&results, &exit.values);
        let marker = match exit.condition {
            Value::TRUE => Inst::pseudo(Pseudo::Break),
            condition => self.branch_test(condition, flow).guard(Inst::pseudo(Pseudo::Break)),
        };
        self.out.push(Inst::pseudo(Pseudo::Leave));
        self.assign_all(&results, &sources);
        self.out.push(marker);
        if flow == Flow::Divergent {
            self.new_stretch();
        }
        Ok(())
    }
}
