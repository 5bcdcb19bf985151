//! Instruction selection: a lowered kernel to machine IR, at one SIMD width.
//!
//! What is the same in every lane is computed once, in scalar registers, whatever the execution
//! mask says. Selection emits freely, and dead code removal keeps the forms that were used.

mod address;
mod analysis;
mod arithmetic;
mod blocks;
mod collective;
mod conditions;
mod emit;
mod flags;
mod flow;
mod fuse;
mod inputs;
mod int64;
mod linear;
mod memory;
mod predicates;
mod source;
mod sync;

use super::lower::Lowered;
use super::program::Program;
use crate::binary::GenLayout;
use crate::binary::genx::isa::{Generation, Ty};
use crate::compiler::lanes::{Block, Kernel, Range, Space, Stmt, Type, Value};
use analysis::{Analysis, Geometry};
use emit::Emitter;
pub use emit::RegisterPressure;
pub use inputs::Inputs;
use source::{Pair, Src};

/// The kernel holds something that lowering should have removed.
#[derive(Clone, Copy, Debug)]
pub struct Unselectable;

pub struct Selection {
    pub program: Program,
    pub inputs: Inputs,
    /// All but the payload and the scratch space.
    pub layout: GenLayout,
    /// The kernel's own arrays included.
    pub local_bytes: u32,
    /// For the whole thread.
    pub private_bytes: u32,
}

/// What is known of the lanes that run the code being selected.
#[derive(Clone, Copy)]
struct ControlState {
    /// If any lane is on, all are.
    has_all_lanes: bool,
    /// The flow is divergent, so a Gen12 thread may be idle: following its fused partner with no lanes on.
    may_idle: bool,
    /// Numbers the code between two branches. An idle thread skips unmasked instructions until it meets
    /// a branch, so a test of which lanes are on holds only in the basic block that made it.
    basic_block: u32,
}

struct Selector<'a> {
    kernel: &'a Kernel,
    ranges: &'a [Range],
    geometry: Geometry,
    analysis: Analysis<'a>,
    out: Emitter,
    /// Where each value is. Only a 64-bit integer has a second half.
    places: Vec<Pair>,
    linears: Vec<Option<linear::Linear>>,
    control: ControlState,
    loops: Vec<flow::OpenLoop>,
    /// The slot in the launch block of each bound surface.
    surfaces: Vec<u32>,
    /// For one item.
    private_bytes: u32,
    /// Where the collectives' part of local memory starts, and where it all ends.
    local_start: u32,
    local_bytes: u32,
    /// How many collectives outside ifs and loops have been selected.
    collectives: u32,
    uses_local: bool,
    uses_barrier: bool,
    has_unfenced_local_write: bool,
}

const fn machine_type(ty: Type) -> Ty {
    match ty {
        Type::Bool | Type::I32 | Type::I64 => Ty::D,
        Type::F32 => Ty::F,
        Type::F64 => Ty::Df,
    }
}

pub fn select(
    lowered: &Lowered,
    generation: Generation,
    width: u32,
    pressure: RegisterPressure,
) -> Result<Selection, Unselectable> {
    let mut selector = Selector::new(lowered, generation, width, pressure);
    selector.block(&lowered.kernel.body)?;
    selector.end_thread();

    let Selector { out, surfaces, uses_barrier: barrier, local_bytes, private_bytes, .. } =
        selector;
    let (mut program, mut inputs) = out.finish();
    program.remove_dead_code();
    fuse::fuse_zero_tests(&mut program);
    sync::set_float_mode(&mut program);
    inputs.pin(&mut program);
    let layout = GenLayout {
        simd_width: width,
        surfaces,
        barrier,
        revision: GenLayout::REVISION,
        ..GenLayout::default()
    };
    Ok(Selection { program, inputs, layout, local_bytes, private_bytes: private_bytes * width })
}

impl<'a> Selector<'a> {
    fn new(
        lowered: &'a Lowered,
        generation: Generation,
        width: u32,
        pressure: RegisterPressure,
    ) -> Self {
        let Lowered { kernel, ranges } = lowered;
        let geometry = Geometry { width, group: kernel.group };
        let local_bytes = kernel.space_bytes(Space::Local) as u32;
        let uses_local = kernel.body.any(&mut |stmt| match stmt {
            Stmt::Access(access) => kernel.region(access.region).space == Space::Local,
            _ => matches!(stmt, Stmt::Collective(_)),
        });
        Self {
            kernel,
            ranges,
            geometry,
            analysis: Analysis::of(lowered, generation, geometry),
            out: Emitter::new(generation, width, pressure),
            places: vec![[Src::ZERO; 2]; kernel.values.len()],
            linears: vec![None; kernel.values.len()],
            control: ControlState {
                has_all_lanes: geometry.fills_threads(),
                may_idle: false,
                basic_block: 0,
            },
            loops: Vec::new(),
            surfaces: Vec::new(),
            private_bytes: (kernel.space_bytes(Space::Private) as u32).next_multiple_of(8),
            local_start: local_bytes.next_multiple_of(4),
            local_bytes,
            collectives: 0,
            uses_local,
            uses_barrier: false,
            has_unfenced_local_write: false,
        }
    }

    fn set(&mut self, value: Value, place: Src) {
        let ty = self.kernel.ty(value);
        self.places[value.index()][0] =
            if ty == Type::Bool { place } else { place.typed(machine_type(ty)) };
    }

    fn set_pair(&mut self, value: Value, halves: Pair) {
        self.places[value.index()] = halves.map(|half| half.typed(Ty::D));
    }

    /// Where a value is, or the low half of a 64-bit integer.
    fn get(&mut self, value: Value) -> Src {
        self.pair(value)[0]
    }

    fn pair(&mut self, value: Value) -> Pair {
        let Some(bits) = self.kernel.constant(value) else { return self.places[value.index()] };
        let halves = int64::constant_pair(bits as i64);
        match machine_type(self.kernel.ty(value)) {
            Ty::Df => [self.out.interleave(halves).typed(Ty::Df); 2],
            ty => halves.map(|half| half.typed(ty)),
        }
    }

    fn block(&mut self, block: &Block) -> Result<(), Unselectable> {
        block.stmts.iter().try_for_each(|stmt| self.stmt(stmt))
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<(), Unselectable> {
        match stmt {
            Stmt::Let(value) => self.define(*value).ok_or(Unselectable)?,
            Stmt::Access(access) => {
                let is_local = self.kernel.region(access.region).space == Space::Local;
                self.has_unfenced_local_write |= is_local && access.writes();
                self.access(access);
            }
            Stmt::If(branch) => self.branch(branch)?,
            Stmt::Loop(repeat) => self.repeat(repeat)?,
            Stmt::Break(exit) => self.leave(exit)?,
            Stmt::Barrier { global, .. } => {
                self.barrier(*global);
                self.has_unfenced_local_write &= self.out.nesting() > 0 || !self.uses_barrier;
            }
            Stmt::Check(_) => return Err(Unselectable),
            Stmt::Fence => self.fence(),
            Stmt::Collective(collective) => self.collective(collective)?,
            // Only barriers are left. A sub-group lies in one thread, whose accesses are in order.
            Stmt::SubGroup(_) => {}
        }
        Ok(())
    }

    fn define(&mut self, value: Value) -> Option<()> {
        let (op, operands) = self.kernel.op(value)?;
        match self.kernel.ty(value) {
            Type::Bool => self.define_condition(value),
            Type::I64 => {
                let halves = self.int64_operation(value, op, operands)?;
                self.set_pair(value, halves);
            }
            ty => {
                let place = self.operation(value, op, operands)?;
                self.set(value, place);
                if ty == Type::I32 && !self.analysis.is_scalar(value) {
                    self.linears[value.index()] = self.derive_linear(value);
                }
            }
        }
        Some(())
    }
}
