//! Vector code for x86-64.
//!
//! The kernel arrives coarsened: its group is one vector of lanes, and all its branches are uniform. A
//! value that is the same in every lane, or rises by a known step, is held as a scalar.

mod atomics;
mod contiguous;
mod faults;
mod memory;
mod plan;
mod prefetch;
mod scattered;
mod stretch;
mod transpose;

pub use plan::{LOWERING, STREAMED_ITEMS, may_stream, plan};

use rustc_hash::{FxHashMap, FxHashSet};

use super::llvm::{Edge, Lowering, Machine, Reg, Ty, Writer};
use crate::binary::{Choice, CompiledKernel, Target};
use crate::compiler::lanes::{
    Access, Delta, Kernel, Op, Plan, RegionId, Scope, Space, Stmt, Type, Uniformity, Value, chosen,
    needed_values,
};

/// The alignment of the workspace, and so of the local memory after it.
const ARENA_ALIGN: u64 = 128;
pub const MAX_FRAME_BYTES: u32 = crate::binary::Layout::CPU_FRAME_BYTES;

/// The search for scalars to join takes time that grows faster than the code.
const MAX_JOINED_SIZE: usize = 2000;
/// LLVM orders instructions by their latency only when it tunes for a core that does not reorder.
const IN_ORDER: &str = r#""tune-cpu"="bonnell""#;

pub fn machine(target: Target) -> Machine {
    let (processor, features) = match target {
        Target::X86V4 => ("x86-64-v4", "-prefer-256-bit"),
        Target::X86V3 => ("x86-64-v3", "+fast-gather"),
        _ => ("x86-64", ""),
    };
    Machine { triple: "x86_64-unknown-linux-gnu", processor, features, joins_scalars: false }
}

/// Whether scalar code works on short vectors, such as `float4`, that one register could hold.
pub fn has_short_vectors(kernel: &Kernel, plan: &Plan) -> bool {
    let is_short_vector = |access: &&Access| access.count() > 1 && access.writes();
    plan.lanes == Some(1)
        && kernel.body.size(kernel) <= MAX_JOINED_SIZE
        && kernel.body.accesses().iter().any(is_short_vector)
}

pub fn workspace_bytes(kernel: &Kernel) -> u64 {
    kernel.space_bytes(Space::Workspace).next_multiple_of(ARENA_ALIGN)
}

/// The LLVM IR of a function that runs a row of groups.
pub fn lower(kernel: &Kernel, target: Target, plan: &Plan, choices: &[Choice]) -> String {
    let mut cpu = Cpu {
        kernel,
        target,
        lanes: kernel.group.map_or(1, |group| group[0]),
        uniformity: Uniformity::of(kernel, Scope::Thread),
        out: Writer::new(),
        regs: vec![None; kernel.values.len()],
        bases: FxHashMap::default(),
        group_x: String::new(),
        streamed: if plan.has(Choice::Stream) { kernel.outputs() } else { Vec::new() },
        between_groups: plan.has(Choice::Prefetch).then(|| Uniformity::of(kernel, Scope::Groups)),
        is_deferred: needed_values(kernel, false).iter().map(|is_needed| !is_needed).collect(),
        prefetched: FxHashSet::default(),
        exits: Vec::new(),
        gathers: chosen!(choices, Gather),
        tries_stretches: chosen!(choices, Near),
        stretches: Vec::new(),
        loaded: stretch::loaded_values(kernel),
    };
    cpu.out.line(scattered::SPARE_MEMORY.to_owned());
    cpu.find_bases();
    let (before, each): (Vec<&Stmt>, Vec<&Stmt>) = {
        let mut is_shared = vec![false; kernel.values.len()];
        kernel.body.stmts.iter().partition(|stmt| {
            let Stmt::Let(value) = stmt else { return false };
            let is_ready =
                |operand: &Value| is_shared[operand.index()] || kernel.constant(*operand).is_some();
            is_shared[value.index()] = kernel.op(*value).is_some_and(|(op, operands)| {
                !matches!(op, Op::GroupId(0) | Op::OpensRun | Op::ClosesRun)
                    && operands.iter().all(is_ready)
            });
            is_shared[value.index()]
        })
    };
    before.into_iter().for_each(|stmt| cpu.stmt(stmt));
    let (header, group) = cpu.out.open_loop(vec![Ty::I32.named("%x_begin")]);
    cpu.group_x.clone_from(&group[0].name);
    each.into_iter().for_each(|stmt| cpu.stmt(stmt));
    cpu.out.count_to(&header, &group[0], &Ty::I32.named("%x_end"));
    cpu.end();

    let heading = format!(
        "define void @{}(ptr %block, ptr %arena, i32 %x_begin, i32 %x_end, i32 %y, i32 %z)",
        CompiledKernel::ENTRY
    );
    let schedule = if plan.has(Choice::Interleave) { IN_ORDER } else { "" };
    cpu.out.finish(&heading, &format!("{} {schedule}", attributes()))
}

fn attributes() -> String {
    let vectors = r#""min-legal-vector-width"="512" "prefer-vector-width"="512""#;
    format!(
        r#"{vectors} "no-jump-tables"="true" "probe-stack"="inline-asm" "warn-stack-size"="{MAX_FRAME_BYTES}""#
    )
}

/// Whether LLVM's complaint is that the code needs more stack than it may have.
pub fn is_frame_too_large(complaint: &str) -> bool {
    complaint.contains("stack frame size")
}

struct Cpu<'a> {
    kernel: &'a Kernel,
    target: Target,
    lanes: u32,
    uniformity: Uniformity,
    out: Writer,
    regs: Vec<Option<Reg>>,
    /// A pointer to the start of each region that is accessed.
    bases: FxHashMap<RegionId, Reg>,
    group_x: String,
    /// The regions whose stores go past the cache.
    streamed: Vec<RegionId>,
    /// How values change from one group to the next, if accesses are prefetched.
    between_groups: Option<Uniformity>,
    /// For each value, whether it is computed only once a check has failed.
    is_deferred: Vec<bool>,
    /// Each region, index and cache line that is prefetched already.
    prefetched: FxHashSet<(RegionId, Value, i32)>,
    /// See [`Choice::Gather`].
    gathers: Option<bool>,
    /// See [`Choice::Near`].
    tries_stretches: Option<bool>,
    /// Those that have been worked out on the way here.
    stretches: Vec<stretch::Stretch>,
    /// What the source's own loads give, which could be anything.
    loaded: FxHashSet<Value>,
    /// The blocks in which a check has failed, with the fault's details.
    exits: Vec<Edge>,
}

impl Lowering for Cpu<'_> {
    fn writer(&mut self) -> &mut Writer {
        &mut self.out
    }

    fn get_as(&mut self, source: Value, target: Value) -> Reg {
        if self.is_scalar(target) { self.held(source) } else { self.vector(source) }
    }

    fn set(&mut self, value: Value, reg: Reg) {
        self.regs[value.index()] = Some(reg);
    }

    fn nested<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let outside = self.stretches.len();
        let result = build(self);
        self.stretches.truncate(outside);
        result
    }

    fn read_block(&mut self, ty: Ty, offset: u32) -> Reg {
        let place =
            self.out.emit(Ty::POINTER, &format!("getelementptr i8, ptr %block, i32 {offset}"));
        self.out.emit(ty, &format!("load {ty}, {place}, align 4, !invariant.load !{{}}"))
    }

    fn simple(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Let(value) if self.is_deferred[value.index()] => {}
            Stmt::Let(value) => {
                let reg = self.operation(*value);
                self.set(*value, reg);
            }
            Stmt::Check(check) => self.check(check),
            Stmt::Access(access) => {
                let results = self.access(access);
                self.set_all(&access.results, results);
            }
            Stmt::Fence => self.out.line("fence seq_cst".to_owned()),
            // One core runs the whole group, in order.
            Stmt::Barrier { .. } => {}
            _ => unreachable!("{stmt:?} is lowered before the CPU back end"),
        }
    }
}

impl Cpu<'_> {
    /// Whether a value is held as that of its first lane.
    fn is_scalar(&self, value: Value) -> bool {
        self.lanes == 1 || matches!(self.uniformity.step(value, 0), Delta::Exact(_))
    }

    /// How a vector of `ty` is held. Without AVX-512's mask registers a condition is all ones or all
    /// zeros in 32 bits, because LLVM would pack and unpack `i1`s wherever they cross a branch.
    fn vector_type(&self, ty: Type) -> Ty {
        let is_wide_mask = ty == Type::Bool && self.lanes > 1 && self.target != Target::X86V4;
        if is_wide_mask { Ty::I32 } else { Ty::of(ty) }.with_lanes(self.lanes)
    }

    fn held(&self, value: Value) -> Reg {
        self.regs[value.index()].clone().unwrap_or_else(|| Reg::constant(self.kernel, value))
    }

    fn vector(&mut self, value: Value) -> Reg {
        let (held, ty) = (self.held(value), self.vector_type(self.kernel.ty(value)));
        if held.ty == ty {
            return held;
        }
        let scalar = self.out.cast("sext", &held, ty.with_lanes(1));
        match self.uniformity.step(value, 0) {
            Delta::Exact(step) if step != 0 => self.sequence(&scalar, step),
            _ => self.out.splat(&scalar, self.lanes),
        }
    }

    /// `first`, `first + step`, and so on.
    fn sequence(&mut self, first: &Reg, step: i64) -> Reg {
        let steps = first.ty.vector((0..self.lanes).map(|lane| step.wrapping_mul(lane.into())));
        let start = self.out.splat(first, self.lanes);
        self.out.binary("add", &start, &steps)
    }

    /// A condition as a vector of `i1`.
    fn mask(&mut self, condition: Value) -> Reg {
        let held = self.vector(condition);
        if held.ty.bits == 1 { held } else { self.out.compare("slt", &held, &held.ty.constant(0)) }
    }

    /// A vector of `i1` as an integer, one bit for each lane.
    fn bits(&mut self, mask: &Reg) -> Reg {
        self.out.cast("bitcast", mask, Ty::int(mask.ty.lanes))
    }

    fn any(&mut self, mask: &Reg) -> Reg {
        let bits = self.bits(mask);
        self.out.compare("ne", &bits, &bits.ty.constant(0))
    }

    fn all(&mut self, mask: &Reg) -> Reg {
        let bits = self.bits(mask);
        self.out.compare("eq", &bits, &bits.ty.constant(u64::MAX))
    }

    fn operation(&mut self, value: Value) -> Reg {
        let Some((op, operands)) = self.kernel.op(value) else {
            unreachable!("a `let` has an operation")
        };
        let ty = self.kernel.ty(value);
        let mut regs = Vec::new();
        match (op, operands) {
            (Op::Launch(offset), _) => return self.read_block(Ty::of(ty), offset),
            (Op::GroupId(axis), _) => {
                return Ty::I32.named([&self.group_x, "%y", "%z"][usize::from(axis)]);
            }
            (Op::LocalId(_), _) => return Ty::I32.constant(0),
            (Op::Opaque(_), &[same]) => return self.held(same),
            (Op::OpensRun | Op::ClosesRun, _) => {
                let (end, gap) = if op == Op::OpensRun { ("%x_begin", 0) } else { ("%x_end", 1) };
                let own =
                    self.out.binary("add", &Ty::I32.named(&self.group_x), &Ty::I32.constant(gap));
                return self.out.compare("eq", &own, &Ty::I32.named(end));
            }
            (Op::AnyLane, &[mask]) if self.is_scalar(mask) => return self.held(mask),
            (Op::AnyLane, &[mask]) => {
                let mask = self.mask(mask);
                return self.any(&mask);
            }
            (Op::Select, &[condition, ..]) => regs.push(if self.is_scalar(condition) {
                self.held(condition)
            } else {
                self.mask(condition)
            }),
            _ => {}
        }
        for &operand in &operands[regs.len()..] {
            regs.push(self.get_as(operand, value));
        }
        if op == Op::Rsqrt && self.target == Target::X86V4 {
            return self.refined_rsqrt(&regs[0]);
        }
        let held = if self.is_scalar(value) { Ty::of(ty) } else { self.vector_type(ty) };
        if let (Op::Convert | Op::ConvertUnsigned, &[from]) = (op, operands)
            && ty.is_integer()
            && self.needs_no_saturation(from, op)
        {
            return self.out.cast("fptosi", &regs[0], held);
        }
        let result = self.out.operation(op, held, &regs);
        self.out.cast("sext", &result, held)
    }

    /// Whether a value is a float that has been clamped to what `conversion` can give in 32 bits.
    fn needs_no_saturation(&self, value: Value, conversion: Op) -> bool {
        let least = if conversion == Op::Convert { i32::MIN } else { 0 };
        let fits = |[lo, hi]: [f64; 2]| lo >= least.into() && hi <= i32::MAX.into();
        self.kernel.ty(value).is_float() && self.kernel.float_bounds(value).is_some_and(fits)
    }

    /// AVX-512's 14-bit estimate and one Newton step, which beat a root and a division severalfold.
    /// Scalars take the same way, so that every variant gives the same bits.
    fn refined_rsqrt(&mut self, x: &Reg) -> Reg {
        let (out, lanes) = (&mut self.out, x.ty.lanes.max(4));
        let x_wide = if x.ty.lanes == 1 { out.splat(x, lanes) } else { x.clone() };
        let (ty, every_lane) = (x_wide.ty, Ty::int(lanes.max(8)).constant(u64::MAX));
        let arguments = [&x_wide, &x_wide, &every_lane];
        let estimate =
            out.call(Some(ty), &format!("x86.avx512.rsqrt14.ps.{}", 32 * lanes), &arguments);
        let product = out.binary("fmul", &x_wide, &estimate);
        let negated = out.operation(Op::Neg, ty, &[product]);
        let error = out.intrinsic("fma", &[&negated, &estimate, &ty.float(1.0)]);
        let half = out.binary("fmul", &estimate, &ty.float(0.5));
        let refined = out.intrinsic("fma", &[&half, &error, &estimate]);
        // For zero and infinity the step gives NaN, and the estimate is exact.
        let is_number = out.compare("ord", &error, &error);
        let result = out.select(&is_number, &refined, &estimate);
        if x.ty.lanes == 1 { out.extract(&result, &Ty::I32.constant(0)) } else { result }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_that_needs_too_much_stack_is_refused() {
        let generate = |bytes: u32| {
            let mut out = Writer::new();
            out.line(format!("%frame = alloca [{bytes} x i8]\nstore volatile i8 0, ptr %frame"));
            machine(Target::X86V3).generate(
                &out.finish("define void @f()", &attributes()),
                false,
                false,
            )
        };
        assert!(generate(MAX_FRAME_BYTES / 2).is_ok());
        assert!(is_frame_too_large(&generate(2 * MAX_FRAME_BYTES).unwrap_err()));
    }
}
