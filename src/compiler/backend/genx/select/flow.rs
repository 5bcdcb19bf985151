//! Ifs and loops. Their results and parameters are variables, which copies write.

use smallvec::SmallVec;

use super::analysis::Spread;
use super::emit::BlockKind;
use super::flags::Test;
use super::source::Src;
use super::{ControlState, Selector, Unselectable, machine_type};
use crate::binary::genx::isa::{Flow, Inst, Opcode, Pseudo};
use crate::compiler::backend::genx::program::Role;
use crate::compiler::lanes::{Break, Def, If, Loop, Type, Value};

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

/// The registers through which one result leaves an `if`.
struct Phi {
    /// Where the false side and the true side leave it.
    sides: [Variables; 2],
    /// A side whose result is set before the `if`, so that it has nothing to write.
    preset: Option<bool>,
}

fn words(ty: Type) -> usize {
    if ty == Type::I64 { 2 } else { 1 }
}

impl Selector<'_> {
    /// Registers for `values`. A `Bool` takes one bit mask, or a dword for each lane if `conditions`
    /// says that lanes write it at different times.
    fn variables(&mut self, values: &[Value], conditions: Flow) -> Variables {
        let mut variables = Variables::new();
        for &value in values {
            let (ty, is_scalar) = (self.kernel.ty(value), self.analysis.is_scalar(value));
            let (held, is_scalar) = match (ty, conditions) {
                (Type::Bool, Flow::Uniform) => (self.out.mask_type(), true),
                _ => (machine_type(ty), is_scalar),
            };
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

    /// Enters code that is chosen by a condition of this spread, and gives the state outside.
    fn enter(&mut self, condition: Spread) -> ControlState {
        let outer = self.control;
        self.control.has_all_lanes &= condition < Spread::Lane;
        self.control.may_idle |= self.analysis.flow(condition) == Flow::Divergent;
        self.new_basic_block();
        outer
    }

    fn return_to(&mut self, outer: ControlState) {
        self.control = outer;
        self.new_basic_block();
    }

    fn new_basic_block(&mut self) {
        self.control.basic_block = self.out.flags.now();
    }

    pub(super) fn branch(&mut self, branch: &If) -> Result<(), Unselectable> {
        let spread = self.analysis.branch_spread(branch);
        let flow = self.analysis.flow(spread);
        let phis: Vec<Phi> =
            (0..branch.results.len()).map(|position| self.phi(branch, position, flow)).collect();
        let test = self.branch_test(branch.condition, flow);
        self.out.push(test.guard(Inst::pseudo(Pseudo::If(flow))));
        let start = self.out.flags.now();
        for (truth, end) in [(true, Pseudo::Else), (false, Pseudo::EndIf)] {
            let (side, outer) = (branch.side(truth), self.enter(spread));
            self.out.open(if truth && branch.cold { BlockKind::Cold } else { BlockKind::Plain });
            self.block(side)?;
            for (phi, &value) in phis.iter().zip(&side.yields) {
                if phi.preset != Some(truth) {
                    self.yield_to(&phi.sides[usize::from(truth)], &[value]);
                }
            }
            self.out.close();
            self.return_to(outer);
            self.out.push(Inst::pseudo(end));
            self.out.flags.forget_since(start);
        }
        for (Phi { sides: [otherwise, then], .. }, &result) in phis.iter().zip(&branch.results) {
            if then == otherwise {
                self.bind(&[result], then);
            } else {
                self.define_choice(result, branch.condition, [then[0], otherwise[0]]);
            }
        }
        Ok(())
    }

    /// Prepares one result of an `if`, before it.
    fn phi(&mut self, branch: &If, position: usize, flow: Flow) -> Phi {
        let result = &branch.results[position..=position];
        let yielded = |truth| &branch.side(truth).yields[position..=position];
        let kernel = self.kernel;
        let is_constant = |truth| kernel.constant(yielded(truth)[0]).is_some();
        let variables = self.variables(result, Flow::Uniform);
        let mut sides = [variables.clone(), variables];
        // Each side of a divergent `if` writes a whole mask, so each needs its own.
        if (kernel.ty(result[0]), flow) == (Type::Bool, Flow::Divergent) {
            sides[0] = self.variables(result, Flow::Uniform);
            let preset = [false, true].into_iter().find(|&truth| is_constant(truth));
            if let Some(truth) = preset {
                let side = &mut sides[usize::from(truth)][0];
                *side = self.condition_for(*side, yielded(truth)[0]);
            }
            sides
                .iter()
                .filter(|side| side[0].bits().is_none())
                .for_each(|side| self.assign_all(side, &[None]));
            return Phi { sides, preset };
        }
        // A constant that is set beforehand may save the `else`.
        let preset = [false, true]
            .into_iter()
            .find(|&truth| is_constant(truth) && branch.side(truth).stmts.is_empty());
        if let Some(truth) = preset {
            self.yield_to(&sides[0], yielded(truth));
        }
        Phi { sides, preset }
    }

    fn yield_to(&mut self, variables: &[Src], values: &[Value]) {
        let sources = self.sources(variables, values);
        self.assign_all(variables, &sources);
    }

    pub(super) fn repeat(&mut self, repeat: &Loop) -> Result<(), Unselectable> {
        let spread = self.analysis.exit_spread(repeat);
        let flow = self.analysis.flow(spread);
        let (params, results) =
            (self.variables(&repeat.params, Flow::Uniform), self.variables(&repeat.results, flow));
        self.yield_to(&params, &repeat.initial);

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
        self.return_to(outer);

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
        self.new_basic_block();
        Ok(())
    }
}
