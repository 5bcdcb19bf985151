//! PTX for NVIDIA GPUs. Each thread runs the lane IR as scalar code.

mod hiding;
mod plan;

pub use plan::{LOWERING, plan};

use super::llvm::{Lowering, Machine, Reg, Ty, Writer};
use crate::binary::block::{self, Slots, axis_word};
use crate::binary::{Choice, CompiledKernel, Layout, Target};
use crate::compiler::lanes::safety::as_load_or_store;
use crate::compiler::lanes::{
    Access, Kernel, Op, Plan, Space, Stmt, SubGroup, SubGroupKind, Type, Value, chosen,
};

pub const MACHINE: Machine = Machine {
    triple: "nvptx64-nvidia-cuda",
    processor: "sm_70",
    features: "+ptx70",
    joins_scalars: false,
};

const MAX_ACCESS_BYTES: u32 = 16;

/// The LLVM IR of the kernel.
pub fn lower(kernel: &Kernel, plan: &Plan) -> String {
    let mut ptx = Ptx {
        kernel,
        out: Writer::new(),
        regs: vec![None; kernel.values.len()],
        is_opaque: hiding::opaque_values(kernel),
    };
    ptx.out.declare(format!(
        "@local = external addrspace(3) global [0 x i8], align {}",
        block::LOCAL_ALIGN
    ));
    if let bytes @ 1.. = kernel.space_bytes(Space::Private) {
        ptx.out.line(format!("%private = alloca [{bytes} x i8], align 16"));
    }
    ptx.block(&kernel.body, &[]);
    let bytes = Slots::of(&kernel.signature).bytes;
    let heading = format!(
        "define ptx_kernel void @{}(ptr byval([{bytes} x i8]) align 8 %block)",
        CompiledKernel::ENTRY
    );
    let mut limits = match kernel.group.map(Layout::nvidia_block) {
        Some([x, y, z]) => vec![("reqntidx", x), ("reqntidy", y), ("reqntidz", z)],
        None => vec![("maxntidx", Target::Nvidia.max_group_items())],
    };
    limits.extend(chosen!(plan.choices, Registers).map(|most| match most {
        Choice::AMPLE_REGISTERS => ("minctasm", 1),
        _ => ("maxnreg", most),
    }));
    let limits: String =
        limits.iter().map(|(name, n)| format!(r#", !"{name}", i32 {n}"#)).collect();
    ptx.out.declare(format!(
        "!nvvm.annotations = !{{!0}}\n!0 = !{{ptr @{}{limits}}}",
        CompiledKernel::ENTRY
    ));
    // `noimplicitfloat` turns off LLVM's merging of accesses, which in LLVM 22 takes `a[i]` and
    // `a[2 * i]` for the same place. The lane IR has done that merging.
    ptx.out.finish(&heading, "convergent noimplicitfloat")
}

struct Ptx<'a> {
    kernel: &'a Kernel,
    out: Writer,
    regs: Vec<Option<Reg>>,
    /// For each value, whether the driver's compiler cannot know it.
    is_opaque: Vec<bool>,
}

impl Lowering for Ptx<'_> {
    fn writer(&mut self) -> &mut Writer {
        &mut self.out
    }

    fn get_as(&mut self, source: Value, _: Value) -> Reg {
        self.regs[source.index()].clone().unwrap_or_else(|| Reg::constant(self.kernel, source))
    }

    fn set(&mut self, value: Value, reg: Reg) {
        self.regs[value.index()] = Some(reg);
    }

    fn read_block(&mut self, ty: Ty, offset: u32) -> Reg {
        let place =
            self.out.emit(Ty::POINTER, &format!("getelementptr i8, ptr %block, i32 {offset}"));
        let align = 1 << offset.trailing_zeros().min(3);
        self.out.emit(ty, &format!("load {ty}, {place}, align {align}"))
    }

    fn simple(&mut self, stmt: &Stmt) {
        let results = match stmt {
            Stmt::Let(value) => vec![self.operation(*value)],
            Stmt::Access(access) if access.mask == Value::TRUE => self.access(access),
            Stmt::Access(access) => {
                let mask = self.get(access.mask);
                let zeros: Vec<Reg> = access
                    .results
                    .iter()
                    .map(|&result| Ty::of(self.kernel.ty(result)).constant(0))
                    .collect();
                self.choose(&mask, Some(true), |ptx, truth| {
                    if truth { ptx.access(access) } else { zeros.clone() }
                })
            }
            Stmt::Barrier { .. } => vec![self.out.call(None, "nvvm.barrier0", &[])],
            // The only checks left are those of whether the launch has stopped.
            Stmt::Check(check) => {
                let goes_on = self.get(check.holds);
                self.choose(&goes_on, Some(true), |ptx, truth| {
                    if !truth {
                        ptx.out.call(None, "nvvm.exit", &[]);
                    }
                    Vec::new()
                })
            }
            // The only collectives left are votes.
            Stmt::Collective(vote) => {
                let own = self.get(vote.operand);
                vec![self.out.call(Some(Ty::I32), "nvvm.barrier0.or", &[&own])]
            }
            Stmt::Fence => self.fence(),
            Stmt::SubGroup(operation) => vec![self.in_warp(operation)],
            _ => unreachable!("{stmt:?} is lowered before the PTX back end"),
        };
        self.set_all(stmt.results(), results);
    }
}

impl Ptx<'_> {
    fn in_warp(&mut self, operation: &SubGroup) -> Reg {
        let [all_lanes, last_lane] = [u32::MAX, 31].map(|word| Ty::I32.constant(word.into()));
        let (ty, name, last) = match operation.kind {
            SubGroupKind::Barrier => (None, "nvvm.bar.warp.sync", None),
            SubGroupKind::Ballot => (Some(Ty::I32), "nvvm.vote.ballot.sync", None),
            SubGroupKind::Shuffle => (Some(Ty::I32), "nvvm.shfl.sync.idx.i32", Some(last_lane)),
            SubGroupKind::Collective(..) => unreachable!("{operation:?} is lowered to shuffles"),
        };
        let operands = self.get_all_as(&operation.operands, &operation.operands);
        let arguments = [&all_lanes].into_iter().chain(&operands).chain(&last);
        self.out.call(ty, name, &Vec::from_iter(arguments))
    }

    /// A fence that holds for the host is much slower, so only launches that reach it pay for one.
    fn fence(&mut self) -> Vec<Reg> {
        let flag = self.read_block(Ty::I32, block::REACHES_HOST);
        let reaches_host = self.out.compare("ne", &flag, &Ty::I32.constant(0));
        self.choose(&reaches_host, Some(false), |ptx, truth| {
            ptx.out.call(None, if truth { "nvvm.membar.sys" } else { "nvvm.membar.gl" }, &[]);
            Vec::new()
        })
    }

    fn special(&mut self, register: &str, axis: u8) -> Reg {
        self.out.call(
            Some(Ty::I32),
            &format!("nvvm.read.ptx.sreg.{register}.{}", ["x", "y", "z"][usize::from(axis)]),
            &[],
        )
    }

    /// Undoes [`Layout::nvidia_block`].
    fn local_id(&mut self, axis: u8) -> Reg {
        let (index, Kernel { group, facts, .. }) = (self.special("tid", axis), self.kernel);
        let side = |axis: usize| {
            group.map(|group| group[axis]).or(facts.word(axis_word(block::GROUP_SIZE, axis)))
        };
        if axis == 0 || side(2).is_some_and(|depth| depth <= Layout::NVIDIA_BLOCK_DEPTH) {
            return index;
        }
        let row = self.special("tid", 1);
        let height = match side(1) {
            Some(height) => Ty::I32.constant(height.into()),
            None => self.read_block(Ty::I32, axis_word(block::GROUP_SIZE, 1)),
        };
        // Only a folded block has such rows, and in its first layer the thread's index is right.
        let is_folded = self.out.compare("uge", &row, &height);
        let unfold = if axis == 1 { "urem" } else { "udiv" };
        let id = |ptx: &mut Self, truth| match truth {
            true => vec![ptx.out.binary(unfold, &row, &height)],
            false => vec![index.clone()],
        };
        self.choose(&is_folded, Some(false), id).remove(0)
    }

    fn group_id(&mut self, axis: u8) -> Reg {
        let index = self.special("ctaid", axis);
        let first = self.read_block(Ty::I32, axis_word(block::FIRST_GROUP, axis.into()));
        self.out.binary("add", &index, &first)
    }

    fn operation(&mut self, value: Value) -> Reg {
        let Some((op, operands)) = self.kernel.op(value) else {
            unreachable!("a `let` has an operation")
        };
        let (ty, floor) = (self.kernel.ty(value), hiding::false_floor(self.kernel, value));
        let get = |&it: &Value| if Some(it) == floor { self.hidden(it) } else { self.get(it) };
        let regs: Vec<Reg> = operands.iter().map(get).collect();
        let from = operands.first().map(|&first| self.kernel.ty(first));
        let instruction = match (op, ty, from) {
            (Op::Launch(offset), ..) => return self.read_block(Ty::of(ty), offset),
            (Op::Opaque(_), ..) => return regs[0].clone(),
            (Op::LocalId(axis), ..) => return self.local_id(axis),
            (Op::GroupId(axis), ..) => return self.group_id(axis),
            _ if op.is_approximate(ty) => return self.approximate(op, operands),
            _ if let Some(signs) = op.dot_signs() => return self.dot(&regs, signs),
            (Op::Min, Type::F32, _) => "nvvm.fmin.f",
            (Op::Max, Type::F32, _) => "nvvm.fmax.f",
            (Op::Min, Type::F64, _) => "nvvm.fmin.d",
            (Op::Max, Type::F64, _) => "nvvm.fmax.d",
            (Op::Convert, Type::I32, Some(Type::F32)) => "nvvm.f2i.rz",
            (Op::ConvertUnsigned, Type::I32, Some(Type::F32)) => "nvvm.f2ui.rz",
            _ => return self.out.operation(op, Ty::of(ty), &regs),
        };
        self.out.call(Some(Ty::of(ty)), instruction, &Vec::from_iter(&regs))
    }

    /// LLVM 19 has no intrinsic for `dp4a`.
    fn dot(&mut self, operands: &[Reg], are_signed: [bool; 2]) -> Reg {
        let [first, second] = are_signed.map(|is_signed| if is_signed { "s32" } else { "u32" });
        let instruction = format!(r#""dp4a.{first}.{second} $0, $1, $2, 0;", "=r,r,r""#);
        let (a, b) = (&operands[0], &operands[1]);
        self.out.emit(Ty::I32, &format!("call i32 asm {instruction}({a}, {b}) memory(none)"))
    }

    /// The pointer to the first element of an access.
    fn pointer(&mut self, access: &Access) -> Reg {
        let region = self.kernel.region(access.region);
        let start = match region.space {
            Space::Global => Ty::pointer(1).named("null"),
            Space::Local => Ty::pointer(3).named("@local"),
            Space::Private | Space::Workspace => Ty::POINTER.named("%private"),
        };
        let (base, index) = (self.base(region, start, Ty::I32), self.get(access.index));
        let indexed = self.out.index(&base, access.scale, &index);
        self.out.offset(&indexed, region.offset as i64 + i64::from(access.displacement))
    }

    fn access(&mut self, access: &Access) -> Vec<Reg> {
        // Over PCI Express only these are atomic to the host, as volatile ones have system scope.
        if let Some(simpler) = as_load_or_store(self.kernel, access) {
            return self.access(&simpler);
        }
        if access.is_atomic() {
            let (pointer, data) =
                (self.pointer(access), self.get_all_as(&access.data, &access.data));
            let scope = if self.kernel.region(access.region).space == Space::Local {
                "block"
            } else {
                "device"
            };
            let before =
                self.out.atomic(access.kind, &pointer, &data, &format!("syncscope(\"{scope}\")"));
            return access.results.iter().map(|_| before.clone()).collect();
        }
        // A wide access must be aligned to its size.
        let (mut results, mut start) = (Vec::new(), 0);
        while start < access.count() {
            let first = access.element(start);
            let count = (1 << (access.count() - start).ilog2())
                .min(first.align.clamp(access.width, MAX_ACCESS_BYTES) / access.width);
            let end = start + count as usize;
            results.extend(self.transfer(
                &first,
                count,
                access.data.get(start..end).unwrap_or_default(),
            ));
            start = end;
        }
        results
    }

    /// Loads `count` elements from where `first` is, or stores `data` there.
    fn transfer(&mut self, first: &Access, count: u32, data: &[Value]) -> Vec<Reg> {
        let value_type = Ty::of(self.kernel.element_type(first));
        let ty = Ty { bits: 8 * first.width, lanes: count, ..value_type };
        let place = format!("{}, align {}", self.pointer(first), count * first.width);
        let (volatile, lanes) = (
            if first.volatile { "volatile " } else { "" },
            (0..u64::from(count)).map(|lane| Ty::I32.constant(lane)),
        );
        if first.writes() {
            let mut whole = ty.constant(0);
            for (&value, lane) in data.iter().zip(lanes) {
                let value = self.get(value);
                let element = self.out.cast("trunc", &value, ty.with_lanes(1));
                whole = self.out.insert(&whole, &element, &lane);
            }
            self.out.line(format!("store {volatile}{whole}, {place}"));
            return Vec::new();
        }
        let hint = if self.kernel.is_invariant(first.region) && !first.volatile {
            ", !invariant.load !{}"
        } else {
            ""
        };
        let whole = self.out.emit(ty, &format!("load {volatile}{ty}, {place}{hint}"));
        let element = |lane: Reg| {
            let element = self.out.extract(&whole, &lane);
            self.out.cast("zext", &element, value_type)
        };
        lanes.map(element).collect()
    }
}
