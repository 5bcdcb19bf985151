//! Appends instructions. Pure ones are shared, and placed before the loops that do not change them.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::flags::Flags;
use super::inputs::{Input, Inputs};
use super::source::{HALF_LANES, Pair, Span, Src};
use crate::binary::genx::isa::*;
use crate::compiler::backend::genx::program::{Program, Role, VRegInfo};

/// Whether registers are short, so that instructions are spent to save them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegisterPressure {
    Low,
    /// Nothing is hoisted, and only what was computed lately is shared.
    High,
}

impl RegisterPressure {
    /// For how many instructions a result may be kept in the hope of sharing it.
    const fn reuse_distance(self) -> usize {
        if matches!(self, Self::Low) { usize::MAX } else { 48 }
    }

    /// The most constants to put in the payload.
    const fn literals(self) -> usize {
        if matches!(self, Self::Low) { 64 } else { 16 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockKind {
    Plain,
    Cold,
    Loop,
}

/// What a shared result is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Recipe {
    Inst(Opcode, Option<Condition>, Ty),
    /// One element per lane, even if the source is a scalar.
    Broadcast,
    /// 64-bit elements from their halves.
    Interleave,
    /// A register with the scalar source in this dword.
    Header(u32),
    /// Each lane's number, as words.
    LaneNumbers,
    BarrierHeader,
}

type Key = (Recipe, SmallVec<[Src; 3]>);

struct OpenBlock {
    kind: BlockKind,
    insts: Vec<Inst>,
    /// What was shared from here.
    keys: Vec<Key>,
}

pub struct Emitter {
    pub program: Program,
    pub inputs: Inputs,
    pub flags: Flags,
    pressure: RegisterPressure,
    blocks: Vec<OpenBlock>,
    /// The block to which instructions go.
    cursor: usize,
    /// For each virtual register, the block that defines it.
    homes: Vec<usize>,
    /// Each shared result, and the value of `emitted` when it was made.
    shared: FxHashMap<Key, (Src, usize)>,
    emitted: usize,
}

impl Emitter {
    pub fn new(generation: Generation, width: u32, pressure: RegisterPressure) -> Self {
        let mut emitter = Self {
            program: Program::new(generation, width),
            inputs: Inputs::default(),
            flags: Flags::new(width),
            pressure,
            blocks: Vec::new(),
            cursor: 0,
            homes: Vec::new(),
            shared: FxHashMap::default(),
            emitted: 0,
        };
        emitter.open(BlockKind::Plain);
        emitter
    }

    pub fn finish(mut self) -> (Program, Inputs) {
        self.program.insts = self.blocks.swap_remove(0).insts;
        (self.program, self.inputs)
    }

    pub fn width(&self) -> u32 {
        self.program.width
    }

    pub fn is_gen12(&self) -> bool {
        self.program.generation == Generation::Gen12
    }

    /// The thread's lanes, at most `lanes` at a time.
    pub fn spans_of(&self, lanes: u32) -> SmallVec<[Span; 4]> {
        let lanes = lanes.min(self.width());
        (0..self.width()).step_by(lanes as usize).map(|first| Span { first, lanes }).collect()
    }

    /// The instructions that it takes to cover a scalar, or else every lane.
    pub fn spans(&self, is_scalar: bool) -> SmallVec<[Span; 4]> {
        if is_scalar { [Span::SCALAR].into_iter().collect() } else { self.spans_of(HALF_LANES) }
    }

    pub fn push(&mut self, inst: Inst) {
        self.emitted += 1;
        self.blocks[self.cursor].insts.push(inst);
    }

    pub fn open(&mut self, kind: BlockKind) {
        self.cursor = self.blocks.len();
        self.blocks.push(OpenBlock { kind, insts: Vec::new(), keys: Vec::new() });
    }

    pub fn close(&mut self) {
        if let Some(block) = self.blocks.pop() {
            block.keys.iter().for_each(|key| _ = self.shared.remove(key));
            self.cursor -= 1;
            self.blocks[self.cursor].insts.extend(block.insts);
        }
    }

    pub fn nesting(&self) -> usize {
        self.blocks.len() - 1
    }

    pub fn reg(&mut self, ty: Ty, info: VRegInfo) -> Reg {
        self.homes.push(if matches!(info.role, Role::Pinned(_)) { 0 } else { self.cursor });
        self.program.add_reg(ty, info)
    }

    /// A temporary that instructions treat as a whole, not lane by lane.
    pub fn whole(&mut self, ty: Ty, bytes: u32) -> Reg {
        self.reg(ty, VRegInfo { bytes, role: Role::Temporary, per_lane: false })
    }

    /// Space for one value.
    pub fn place(&mut self, ty: Ty, is_scalar: bool, role: Role) -> Src {
        if is_scalar {
            let info = VRegInfo { bytes: ty.bytes().max(4), role, per_lane: false };
            return Src::Scalar(self.reg(ty, info).strided(0));
        }
        let info =
            VRegInfo { bytes: ty.bytes() * self.width().min(HALF_LANES), role, per_lane: true };
        let first = self.reg(ty, info);
        Src::Lanes([first, if self.width() > HALF_LANES { self.reg(ty, info) } else { first }])
    }

    /// A flag to write. The one that was used last is left alone.
    pub fn take_flag(&mut self) -> Flag {
        let contents =
            self.reg(Ty::Ud, VRegInfo { bytes: 0, role: Role::FlagContents, per_lane: false });
        let flag = Flag { number: self.flags.victim(), contents: contents.vreg() };
        self.flags.overwrite(flag);
        flag
    }

    /// Something that arrives with the thread.
    pub fn input(&mut self, input: Input) -> Reg {
        self.inputs.find(input).unwrap_or_else(|| {
            let info = VRegInfo {
                bytes: input.bytes(self.width()),
                role: Role::Pinned(0),
                per_lane: false,
            };
            let reg = self.reg(Ty::D, info);
            self.inputs.add(input, reg);
            reg
        })
    }

    pub fn scalar_input(&mut self, input: Input) -> Src {
        Src::Scalar(self.input(input).lane(0))
    }

    /// `source` in a register.
    pub fn in_register(&mut self, source: Src) -> Src {
        let Src::Imm(ty, bits) = source else { return source };
        let literal = Input::Literal(bits);
        let word = match self.inputs.find(literal).is_some()
            || self.inputs.literals() < self.pressure.literals()
        {
            true => self.scalar_input(literal),
            false => self.alu(Opcode::Mov, Ty::D, &[Src::Imm(Ty::D, bits)]),
        };
        word.piece(ty, 0)
    }

    /// The result of `build`, which may only read `sources`, from an earlier call if it can be.
    pub fn share(
        &mut self,
        recipe: Recipe,
        sources: &[Src],
        build: impl FnOnce(&mut Self) -> Src,
    ) -> Src {
        let key = (recipe, sources.into());
        if let Some(&(known, made)) = self.shared.get(&key)
            && self.emitted - made <= self.pressure.reuse_distance()
        {
            return known;
        }
        let home = self.placement(sources);
        let current = std::mem::replace(&mut self.cursor, home);
        let result = build(self);
        self.cursor = current;
        self.blocks[home].keys.push(key.clone());
        self.shared.insert(key, (result, self.emitted));
        result
    }

    fn placement(&self, sources: &[Src]) -> usize {
        let vregs = sources.iter().filter_map(|source| source.first_reg()?.vreg());
        let needed = vregs.map(|vreg| self.homes[vreg.index()]).max().unwrap_or(0);
        let inner = (needed + 1..=self.cursor).rev();
        let outermost_loop = inner
            .take_while(|&index| {
                self.pressure == RegisterPressure::Low && self.blocks[index].kind != BlockKind::Cold
            })
            .filter(|&index| self.blocks[index].kind == BlockKind::Loop)
            .last();
        outermost_loop.map_or(self.cursor, |index| index - 1)
    }

    /// Says that a variable made before the current block changes within it.
    pub fn rehome(&mut self, variable: Src) {
        if let Some(vreg) = variable.first_reg().and_then(Reg::vreg) {
            self.homes[vreg.index()] = self.cursor;
        }
    }

    /// The result of one pure instruction.
    pub fn alu(&mut self, opcode: Opcode, ty: Ty, sources: &[Src]) -> Src {
        self.conditional(opcode, None, ty, sources)
    }

    /// The same, with a condition. A comparison gives all ones or all zeros.
    pub fn conditional(
        &mut self,
        opcode: Opcode,
        condition: Option<Condition>,
        ty: Ty,
        sources: &[Src],
    ) -> Src {
        let sources = self.legal_sources(opcode, sources);
        self.share(Recipe::Inst(opcode, condition, ty), &sources, |emitter| {
            let result = emitter.destination(opcode, ty, &sources);
            let flag = if opcode == Opcode::Cmp { emitter.take_flag() } else { Flag::default() };
            for span in emitter.spans(result.is_scalar()) {
                emitter.push(Inst {
                    condition,
                    flag,
                    ..span.inst(opcode, result.dst_at(span), &sources)
                });
            }
            result
        })
    }

    /// Only the last source of most instructions can be an immediate.
    fn legal_sources(&mut self, opcode: Opcode, sources: &[Src]) -> SmallVec<[Src; 3]> {
        use Opcode::{Add, And, Or, Sel, Xor};
        let mut sources: SmallVec<[Src; 3]> = sources.into();
        if matches!(opcode, Add | And | Or | Xor | Sel) && sources[0].bits().is_some() {
            sources.swap(0, 1);
        }
        let last = sources.len() - 1;
        let takes_immediate = match opcode {
            Opcode::Mad => sources[last].ty().bytes() == 2,
            Opcode::Math(_) | Opcode::Dp4a => false,
            _ => true,
        };
        for source in &mut sources[..last + usize::from(!takes_immediate)] {
            *source = self.in_register(*source);
        }
        sources
    }

    fn destination(&mut self, opcode: Opcode, ty: Ty, sources: &[Src]) -> Src {
        let is_scalar = sources.iter().all(|source| source.is_scalar());
        match opcode {
            // Three-source instructions cannot write just any dword.
            _ if opcode.is_ternary() && is_scalar => Src::Scalar(self.whole(ty, 16).lane(0)),
            // A narrow result keeps the spacing of a 64-bit source.
            _ if sources[0].ty().bytes() == 8 => {
                self.place(sources[0].ty(), is_scalar, Role::Temporary).piece(ty, 0)
            }
            _ => self.place(ty, is_scalar, Role::Temporary),
        }
    }

    /// Moves bits, without interpreting them.
    pub fn copy(&mut self, span: Span, dst: Reg, source: Src) {
        if source.ty() == Ty::Q && self.is_gen12() {
            if let (Span::SCALAR, Src::Scalar(reg)) = (span, source) {
                // As one copy, the allocator can remove it.
                let [to, from] = [dst, reg].map(|reg| reg.typed(Ty::D).strided(1));
                return self.push(Inst::unmasked(Opcode::Mov, 2, to, &[from.into()]));
            }
            for index in 0..2 {
                self.copy(span, dst.typed(Ty::Q).piece(Ty::D, index), source.piece(Ty::D, index));
            }
            return;
        }
        let source = source.typed(Ty::D);
        self.push(span.inst(Opcode::Mov, dst.typed(source.ty()), &[source]));
    }

    pub fn assign(&mut self, target: Src, source: Src) {
        for span in self.spans(target.is_scalar()) {
            self.copy(span, target.dst_at(span), source);
        }
    }

    /// `source` with an element of its own for each lane, and no gaps.
    pub fn broadcast(&mut self, source: Src) -> Src {
        if matches!(source, Src::Lanes([reg, _]) if reg.stride == 1) {
            return source;
        }
        self.share(Recipe::Broadcast, &[source], |emitter| {
            let result = emitter.place(source.ty(), false, Role::Temporary);
            emitter.assign(result, source);
            result
        })
    }

    /// 64-bit elements, typed `Q`.
    pub fn interleave(&mut self, halves: Pair) -> Src {
        self.share(Recipe::Interleave, &halves, |emitter| {
            let result =
                emitter.place(Ty::Q, halves.iter().all(|half| half.is_scalar()), Role::Temporary);
            for (index, half) in (0..).zip(halves) {
                emitter.assign(result.piece(Ty::D, index), half);
            }
            result
        })
    }

    /// The halves of 64-bit elements.
    pub fn separate(&mut self, elements: Src) -> Pair {
        [0, 1].map(|index| self.compact(elements.piece(Ty::D, index)))
    }

    /// `source` with no gaps between its elements.
    pub fn compact(&mut self, source: Src) -> Src {
        if source.is_scalar() { source } else { self.broadcast(source) }
    }

    /// A payload of eight elements that holds a scalar, from dword number `dword` on.
    pub fn header(&mut self, scalar: Src, dword: u32) -> Reg {
        let header = self.share(Recipe::Header(dword), &[scalar], |emitter| {
            let bytes = 8 * scalar.ty().bytes();
            let reg = emitter.reg(Ty::D, VRegInfo { bytes, role: Role::Payload, per_lane: false });
            emitter.copy(Span::SCALAR, reg.skip(dword), scalar);
            Src::Scalar(reg)
        });
        header.dst_at(Span::SCALAR)
    }

    /// The numbers 0 to 31, as words, whatever the thread's width.
    pub fn lane_numbers(&mut self) -> Reg {
        let numbers = self.share(Recipe::LaneNumbers, &[], |emitter| {
            let reg = emitter.whole(Ty::Uw, 2 * REG_BYTES);
            emitter.push(Inst::unmasked(Opcode::Mov, 8, reg, &[Operand::Imm(Ty::V, 0x7654_3210)]));
            for known in [8, 16] {
                let sources = [reg.into(), Operand::Imm(Ty::Uw, known)];
                emitter.push(Inst::unmasked(Opcode::Add, known, reg.skip(known), &sources));
            }
            Src::Scalar(reg)
        });
        numbers.dst_at(Span::SCALAR)
    }

    /// One word per lane, from a register that holds all of them.
    pub fn lane_words(&self, reg: Reg) -> Src {
        let words = reg.typed(Ty::Uw);
        Src::Lanes([words, words.skip(self.width() / 32 * HALF_LANES)])
    }
}
