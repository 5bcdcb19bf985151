//! Turns a function's branches into nested `if`s and loops.
//!
//! Each block is emitted once, inside or after the block that dominates it. A jump that cannot be
//! followed on the spot stays [pending](super::jumps) until its target's turn comes.
//!
//! The operands of `&&` and `||` are blocks too. Cheap ones leave their jumps pending and become
//! selects, so that the whole condition makes one `if` with both its sides.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::jumps::{Jump, Leaf, Results, Taken, any_taken};
use super::{Call, Importer, Result};
use crate::compiler::frontend::cfg::{BlockId, Cfg, NaturalLoop};
use crate::compiler::frontend::llvm::{IntTest, Item, Opcode};
use crate::compiler::lanes::{LoopNotes, Type, Value, Values};

/// The target of a `ret`.
const RETURN: BlockId = i32::MAX as BlockId;
/// Every pass recurses over the nesting, and some repeat work at each level.
const MAX_NESTING: usize = 512;

/// The exits of the loop whose body is the builder's current block, if any: they can break from here.
type Body<'b> = Option<&'b Results>;

impl<'a> Importer<'a, '_> {
    /// Emits the body of `function` here, and returns its result.
    pub(super) fn inline(&mut self, function: Item<'a>, arguments: Vec<Values>) -> Result<Values> {
        if self.calls.iter().any(|call| call.function == function) {
            return self.refuse(format_args!(
                "`{}` calls itself, and recursion is not supported",
                function.name()
            ));
        }
        let Some(cfg) = self.bodies.get(function) else {
            return self.refuse(format_args!("`{}` cannot be read", function.name()));
        };
        let values: FxHashMap<Item<'a>, Values> =
            function.params().into_iter().zip(arguments).collect();
        self.calls.push(Call { function, values });
        let mut jumps = self.enter(&cfg, 0, Values::new(), None)?;
        self.calls.pop();
        match jumps.pop() {
            Some(jump) => Ok(jump.values),
            None => self.zero(function.return_type()),
        }
    }

    /// Emits a block, or the loop that it heads, and everything that it dominates.
    fn enter(
        &mut self,
        cfg: &Cfg<'a>,
        block: BlockId,
        values: Values,
        body: Body<'_>,
    ) -> Result<Vec<Jump>> {
        self.check_nesting()?;
        let (jumps, children) = match &cfg.nodes[block].repeat {
            Some(repeat) => (self.repeat(cfg, block, repeat, &values)?, &repeat.children),
            None => (self.straight(cfg, block, values)?, &cfg.nodes[block].children),
        };
        self.follow(cfg, children, jumps, body)
    }

    fn check_nesting(&self) -> Result<()> {
        if self.new.nesting().max(self.calls.len()) > MAX_NESTING {
            return self
                .refuse(format_args!("branches or calls are nested more than {MAX_NESTING} deep"));
        }
        Ok(())
    }

    fn repeat(
        &mut self,
        cfg: &Cfg<'a>,
        header: BlockId,
        repeat: &NaturalLoop,
        initial: &[Value],
    ) -> Result<Vec<Jump>> {
        let exits = self.results(cfg, repeat.exits.clone())?;
        let params = self.new.open_loop(initial, &[]);
        let jumps = self.straight(cfg, header, params.clone())?;
        let again = self.follow(cfg, &cfg.nodes[header].children, jumps, Some(&exits))?.pop();
        let notes = LoopNotes { max_trips: None, unroll: repeat.unroll };
        let results =
            self.new.close_loop(&again.map_or(params, |jump| jump.values), &exits.types(), notes);
        Ok(exits.unpack(&results))
    }

    /// The results that can stand for jumps to any of `targets`.
    fn results(&self, cfg: &Cfg<'a>, mut targets: Vec<BlockId>) -> Result<Results> {
        targets.sort_unstable();
        targets.dedup();
        let needs = |target: BlockId| {
            let types = match cfg.nodes.get(target) {
                Some(node) => node.phis.iter().map(|phi| phi.ty()).collect(),
                None => vec![cfg.returned],
            };
            let leaves: Result<Vec<Vec<Leaf>>> =
                types.into_iter().map(|ty| self.leaves(ty)).collect();
            Ok((target, leaves?.concat()))
        };
        Ok(Results::new(targets.into_iter().map(needs).collect::<Result<_>>()?))
    }

    /// Emits one block's instructions, and returns the jumps of its terminator.
    fn straight(&mut self, cfg: &Cfg<'a>, block: BlockId, values: Values) -> Result<Vec<Jump>> {
        let node = &cfg.nodes[block];
        let mut values = values.into_iter();
        for &phi in &node.phis {
            let count = self.lane_types(phi.ty())?.len();
            self.set(phi, values.by_ref().take(count).collect());
        }
        let mut code = &node.code[..];
        while let [instruction, rest @ ..] = code {
            let instruction = *instruction;
            self.advance(instruction)?;
            if let Some(after) = self.store_components(code)? {
                code = after;
                continue;
            }
            code = rest;
            match instruction.opcode() {
                Some(Opcode::LLVMBr) => return self.jumps(cfg, block, instruction),
                Some(Opcode::LLVMRet) => {
                    let values = instruction
                        .operands()
                        .first()
                        .map(|&result| self.get(result))
                        .transpose()?;
                    return Ok(vec![Jump {
                        target: RETURN,
                        taken: Taken::Flag(Value::TRUE),
                        values: values.unwrap_or_default(),
                        cold: false,
                    }]);
                }
                Some(Opcode::LLVMUnreachable) | None => {}
                Some(opcode) => {
                    let result = self.compute(instruction, opcode)?;
                    self.set(instruction, result);
                }
            }
        }
        Ok(Vec::new())
    }

    fn jumps(&mut self, cfg: &Cfg<'a>, block: BlockId, branch: Item<'a>) -> Result<Vec<Jump>> {
        let node = &cfg.nodes[block];
        let condition = if node.successors.len() == 2 {
            self.get(branch.operands()[0])?[0]
        } else {
            Value::TRUE
        };
        let condition = self
            .new
            .range(condition)
            .single()
            .map_or(condition, |truth| self.new.int(Type::Bool, truth));
        let (mut jumps, expected) = (Vec::new(), expectation(branch));
        let sides = [(condition, true), (self.new.not(condition), false)];
        for (&target, (taken, truth)) in node.successors.iter().zip(sides) {
            let mut values = Values::new();
            for incoming in cfg.nodes[target].phis.iter().filter_map(|phi| phi.incoming(node.block))
            {
                values.extend(self.get(incoming)?);
            }
            let cold = expected == Some(!truth);
            let jump = Jump { target, taken: Taken::Flag(taken), values, cold };
            jumps.extend((taken != Value::FALSE).then_some(jump));
        }
        Ok(jumps)
    }

    /// Emits each of `children` that a pending jump leads to, and returns the jumps left.
    fn follow(
        &mut self,
        cfg: &Cfg<'a>,
        children: &[BlockId],
        mut jumps: Vec<Jump>,
        body: Body<'_>,
    ) -> Result<Vec<Jump>> {
        let mut waiting = BTreeSet::from_iter(children.iter().copied());
        while let Some(child) = waiting.pop_first() {
            self.leave(&mut jumps, body);
            let Some(position) = jumps.iter().position(|jump| jump.target == child) else {
                continue;
            };
            let (jump, node) = (jumps.remove(position), &cfg.nodes[child]);
            // Another jump can be the `else` if nothing that `child` leads to shares its target.
            let is_else = |other: &Jump| {
                waiting.contains(&other.target)
                    && (cfg.nodes[other.target].entries == 1
                        || cfg.nodes[other.target].last_entry < child)
            };
            let enter =
                |it: &mut Self, jump: &Jump| it.enter(cfg, jump.target, jump.values.clone(), None);
            jumps = match &jumps[..] {
                [] if node.is_operand => {
                    waiting.extend(&node.children);
                    self.straight(cfg, child, jump.values)?
                }
                [] => self.enter(cfg, child, jump.values, body)?,
                [other] if is_else(other) => {
                    // The side of `a || b` that has one way in has a conjunction for its condition,
                    // from which analyses learn the most.
                    let is_plainer = node.entries > 1 && cfg.nodes[other.target].entries == 1;
                    let swaps = other.cold || is_plainer && !jump.cold;
                    let (first, second) = if swaps { (other, &jump) } else { (&jump, other) };
                    self.fork(cfg, first, |it| enter(it, first), |it| enter(it, second))?
                }
                _ if node.is_operand && !jump.cold => {
                    let operand = |it: &mut Self| it.operand(cfg, &jump, &mut waiting);
                    self.fork(cfg, &jump, operand, |_| Ok(jumps.clone()))?
                }
                _ => self.fork(cfg, &jump, |it| enter(it, &jump), |_| Ok(jumps.clone()))?,
            };
        }
        self.leave(&mut jumps, body);
        Ok(jumps)
    }

    /// Emits an operand of `&&` or `||` in the branch that is open. If that can become selects, the
    /// blocks that it dominates join those `waiting` outside. If not they stay within, where what it
    /// has loaded and tested is known.
    fn operand(
        &mut self,
        cfg: &Cfg<'a>,
        jump: &Jump,
        waiting: &mut BTreeSet<BlockId>,
    ) -> Result<Vec<Jump>> {
        self.check_nesting()?;
        let jumps = self.straight(cfg, jump.target, jump.values.clone())?;
        let children = &cfg.nodes[jump.target].children;
        if self.new.will_flatten() && jumps.iter().all(|jump| !jump.cold) {
            waiting.extend(children);
            return Ok(jumps);
        }
        self.follow(cfg, children, jumps, None)
    }

    /// Breaks if one of the jumps out of the current loop was taken.
    fn leave(&mut self, jumps: &mut Vec<Jump>, body: Body<'_>) {
        let Some(exits) = body else { return };
        let leaving: Vec<Jump> = jumps.extract_if(.., |jump| exits.has(jump.target)).collect();
        if leaving.is_empty() {
            return;
        }
        let leaves = if jumps.len() < leaving.len() {
            let stays = any_taken(&mut self.new, jumps);
            self.new.not(stays)
        } else {
            any_taken(&mut self.new, &leaving)
        };
        let values = exits.pack(&mut self.new, &leaving);
        self.new.break_if(leaves, &values);
    }

    /// Emits an `if` on whether `jump` was taken, and returns what is pending after either.
    fn fork(
        &mut self,
        cfg: &Cfg<'a>,
        jump: &Jump,
        then: impl FnOnce(&mut Self) -> Result<Vec<Jump>>,
        otherwise: impl FnOnce(&mut Self) -> Result<Vec<Jump>>,
    ) -> Result<Vec<Jump>> {
        let taken = jump.is_taken(&mut self.new);
        self.new.open_branch(taken, true, jump.cold);
        let first = then(self)?;
        let mut then = self.new.close_branch(first.iter().flat_map(Jump::operands).collect());
        self.new.open_branch(taken, false, false);
        let second = otherwise(self)?;
        let targets = first.iter().chain(&second).map(|jump| jump.target);
        let results = self.results(cfg, targets.collect())?;
        let yields = results.pack(&mut self.new, &second);
        let other = self.new.close_branch(yields);
        self.new.extend_branch(&mut then, |new| results.pack(new, &first));
        Ok(results.unpack(&self.new.finish_if(taken, then, other)))
    }
}

/// What `__builtin_expect` says that the condition of a branch usually is.
fn expectation(branch: Item<'_>) -> Option<bool> {
    let test = *branch.operands().first()?;
    let is_truth = test.opcode() == Some(Opcode::LLVMICmp) && test.int_test() == IntTest::LLVMIntNE;
    let [call, zero] = test.operands().try_into().ok().filter(|_| is_truth)?;
    let [_, expected, callee] = call.operands().try_into().ok()?;
    let is_hint = callee.is_function() && callee.name().starts_with("llvm.expect.i");
    (is_hint && zero.is_zero()).then(|| !expected.is_zero())
}
