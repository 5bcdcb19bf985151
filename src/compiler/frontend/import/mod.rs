//! Turns one kernel's LLVM IR into lane IR. Whatever is not handled here is a build error.
//!
//! An LLVM value becomes a flat list of lane values: one for each element of a vector or struct, and
//! two for a pointer, its region number and its offset. An integer narrower than its lane type is
//! kept zero-extended, and a `half` is its bits.

mod arithmetic;
mod calls;
mod components;
mod constants;
mod copies;
mod flow;
mod halves;
mod images;
mod intrinsics;
mod jumps;
mod memory;
mod operations;
mod printf;
mod statics;

use rustc_hash::FxHashMap;

use self::jumps::Leaf;
pub use self::printf::describe_printing;
pub use self::statics::Statics;
use super::features::{EXACT_ROUNDING_MARK, ZERO_STRAY_READS_MARK};
use super::library::{Bodies, Modules};
use super::llvm::{Item, Kind, Layout, Opcode, Ty};
use super::signature::{signature, sub_group_size};
use crate::binary::block::{self, Slots};
use crate::binary::{Param, ParamKind, Shape, Target};
use crate::compiler::CompileError;
use crate::compiler::lanes::{
    Builder, Kernel, Location, Op, Region, RegionId, Type, Value, Values,
};

/// Inlining can double a kernel with each line of source, so it has a limit.
const MAX_INSTRUCTIONS: usize = 2_000_000;
/// The most scalars in one value. Larger arrays and structs live in memory.
const MAX_SCALARS: u64 = 4096;

type Result<T> = std::result::Result<T, CompileError>;

struct Importer<'a, 'c> {
    modules: &'a Modules<'a>,
    bodies: &'a Bodies<'a>,
    statics: &'c mut Statics<'a>,
    layout: Layout<'a>,
    target: Target,
    /// Whether ids and sizes are those of a [wide](block) grid.
    is_wide: bool,
    new: Builder,
    /// The functions being inlined, outermost first.
    calls: Vec<Call<'a>>,
    variables: FxHashMap<Item<'a>, RegionId>,
    /// The declared type of each private variable.
    declared: FxHashMap<RegionId, Ty<'a>>,
    /// The last line of the user's source that was seen.
    location: Location,
    instructions: usize,
    /// The size of the functions' variables so far.
    private_bytes: u64,
    /// The size of the constant tables that the kernel uses.
    table_bytes: u64,
    sub_group_size: u32,
    /// Whether `float` division and roots must be correctly rounded.
    rounds_exactly: bool,
    /// Which element a scalar builtin is being called for, and of how many.
    element: (u32, u32),
}

/// One inlined call.
struct Call<'a> {
    function: Item<'a>,
    values: FxHashMap<Item<'a>, Values>,
}

pub fn kernel<'a>(
    modules: &'a Modules<'a>,
    bodies: &'a Bodies<'a>,
    statics: &mut Statics<'a>,
    function: Item<'a>,
    target: Target,
    is_wide: bool,
) -> Result<Kernel> {
    bodies.get(function);
    let place = function.source_line().map(|(file, line)| format!("{file}:{line}: "));
    let refuse = |reason: String| CompileError::Unsupported {
        kernel: function.name(),
        reason: place.clone().unwrap_or_default() + &reason,
    };
    let signature = signature(function).map_err(refuse)?;
    let is_huge = signature
        .params
        .iter()
        .any(|param| param.kind == ParamKind::Value && param.data.size > block::MAX_BYTES);
    if is_huge || Slots::of(&signature).bytes > block::MAX_BYTES {
        return Err(refuse(format!(
            "its arguments take more than {} bytes",
            block::MAX_BYTES - block::HEADER_BYTES
        )));
    }
    let mut new = Builder::new(&Kernel::new(signature.clone()));
    new.fold_approximate = true;
    new.kernel.zeroes_stray_reads = modules.user.function(ZERO_STRAY_READS_MARK).is_some();
    let mut importer = Importer {
        modules,
        bodies,
        statics,
        layout: modules.user.layout(),
        target,
        is_wide,
        new,
        calls: Vec::new(),
        variables: FxHashMap::default(),
        declared: FxHashMap::default(),
        location: Location::default(),
        instructions: 0,
        private_bytes: 0,
        table_bytes: 0,
        sub_group_size: sub_group_size(function, target).map_err(refuse)?,
        rounds_exactly: modules.user.function(EXACT_ROUNDING_MARK).is_some(),
        element: (0, 1),
    };
    importer.declare_variables()?;
    let mut arguments = Vec::new();
    for (position, (param, slot)) in
        signature.params.iter().zip(Slots::of(&signature).offsets).enumerate()
    {
        arguments.push(importer.argument(function, position, param, slot)?);
    }
    // Variables have no line of their own, and before clang 21 no call gives them one.
    importer.advance(function)?;
    importer.inline(function, arguments)?;
    Ok(importer.new.finish())
}

fn is_pointer(ty: Ty<'_>) -> bool {
    matches!(ty.kind(), Kind::Pointer(_))
}

impl<'a> Importer<'a, '_> {
    fn refuse<T>(&self, reason: impl std::fmt::Display) -> Result<T> {
        let kernel = &self.new.kernel;
        let place = kernel
            .files
            .get(self.location.file as usize)
            .map(|file| format!("{file}:{}: ", self.location.line));
        Err(kernel.unsupported(format!("{}{reason}", place.unwrap_or_default())))
    }

    /// Fails if the implicit parameter just added, which is for `purpose`, does not fit the launch block.
    fn check_block(&self, purpose: &str) -> Result<()> {
        if Slots::of(&self.new.kernel.signature).bytes > block::MAX_BYTES {
            return self.refuse(format_args!("its arguments leave no room for {purpose}"));
        }
        Ok(())
    }

    fn argument(
        &mut self,
        function: Item<'a>,
        position: usize,
        param: &Param,
        slot: u32,
    ) -> Result<Values> {
        if param.kind != ParamKind::Value {
            let region = self.new.kernel.add_region(Region::argument(param, position, slot));
            let number = self.new.word(region.0);
            return Ok(if param.image().is_some() {
                self.handle(number)
            } else {
                self.start_of(region)
            });
        }
        if param.data.shape == Shape::Sampler {
            let bits = self.new.launch(Type::I32, slot);
            return Ok(self.handle(bits));
        }
        if let Some(ty) = function.param_by_value(position) {
            return self.struct_argument(&param.name, ty, slot);
        }
        let scalars = self.scalars(function.params()[position].ty())?;
        scalars
            .into_iter()
            .map(|(offset, ty)| self.launch_scalar(slot + offset as u32, ty))
            .collect()
    }

    fn launch_scalar(&mut self, offset: u32, ty: Ty<'a>) -> Result<Value> {
        let (lane_type, bits) = self.scalar_type(ty)?;
        let word = self.new.launch(if bits < 32 { Type::I32 } else { lane_type }, offset & !3);
        if bits >= 32 {
            return Ok(word);
        }
        let shifted = self.new.binary_int(Op::ShrUnsigned, word, 8 * i64::from(offset & 3));
        Ok(self.fit(shifted, bits))
    }

    /// The lane type of a number, and how many bits it has.
    fn scalar_type(&self, ty: Ty<'a>) -> Result<(Type, u32)> {
        Ok(match ty.kind() {
            Kind::Integer(1) => (Type::Bool, 1),
            Kind::Integer(bits @ ..=32) => (Type::I32, bits),
            Kind::Integer(bits @ ..=64) => (Type::I64, bits),
            Kind::Half => (Type::I32, 16),
            Kind::Float => (Type::F32, 32),
            Kind::Double => (Type::F64, 64),
            Kind::Integer(bits) => {
                return self.refuse(format_args!("{bits}-bit integers are not supported"));
            }
            _ => return self.refuse("a type used here is not supported"),
        })
    }

    /// The same for a number or a pointer, which counts as its address.
    fn number_type(&self, ty: Ty<'a>) -> Result<(Type, u32)> {
        if is_pointer(ty) { Ok((Type::I64, 64)) } else { self.scalar_type(ty) }
    }

    /// The numbers and pointers that a type is made of, with their byte offsets.
    fn scalars(&self, ty: Ty<'a>) -> Result<Vec<(u64, Ty<'a>)>> {
        let Some(count) = ty.member_count() else {
            return Ok(if ty.kind() == Kind::Void { Vec::new() } else { vec![(0, ty)] });
        };
        // Arrays of empty structs can have any number of members, and hold nothing.
        let count = if self.layout.size(ty) == 0 { 0 } else { count };
        let mut scalars = Vec::new();
        for (index, member) in (0..count).filter_map(|index| Some((index, ty.member(index)?))) {
            let start = self.layout.offset(ty, index);
            scalars.extend(
                self.scalars(member)?.into_iter().map(|(offset, scalar)| (start + offset, scalar)),
            );
            if count.max(scalars.len() as u64) > MAX_SCALARS {
                return self.refuse(format_args!("a value has more than {MAX_SCALARS} elements"));
            }
        }
        Ok(scalars)
    }

    /// The kinds of the lane values that stand for a value of type `ty`.
    fn leaves(&self, ty: Ty<'a>) -> Result<Vec<Leaf>> {
        let mut leaves = Vec::new();
        for (_, scalar) in self.scalars(ty)? {
            match scalar.kind() {
                Kind::Pointer(_) => leaves.extend([Type::I32, Type::I64].map(Leaf::Pointer)),
                _ => leaves.push(Leaf::Number(self.scalar_type(scalar)?.0)),
            }
        }
        Ok(leaves)
    }

    fn lane_types(&self, ty: Ty<'a>) -> Result<Vec<Type>> {
        Ok(self.leaves(ty)?.into_iter().map(Leaf::ty).collect())
    }

    fn zero(&mut self, ty: Ty<'a>) -> Result<Values> {
        Ok(self.lane_types(ty)?.into_iter().map(|ty| self.new.constant(ty, 0)).collect())
    }

    fn get(&mut self, item: Item<'a>) -> Result<Values> {
        match self.calls.last().and_then(|call| call.values.get(&item)) {
            Some(values) => Ok(values.clone()),
            None => self.constant(item),
        }
    }

    fn get_all(&mut self, items: &[Item<'a>]) -> Result<Vec<Values>> {
        items.iter().map(|&item| self.get(item)).collect()
    }

    fn set(&mut self, item: Item<'a>, values: Values) {
        if let Some(call) = self.calls.last_mut() {
            call.values.insert(item, values);
        }
    }

    /// Notes that an instruction is being imported.
    fn advance(&mut self, instruction: Item<'a>) -> Result<()> {
        if let Some((file, line)) = instruction.source_line() {
            let files = &mut self.new.kernel.files;
            let known = files.iter().position(|known| *known == file);
            if known.is_none() {
                self.modules.quotes.borrow_mut().add(&file, || instruction.source_text());
                files.push(file);
            }
            self.location = Location { file: known.unwrap_or(files.len() - 1) as u32, line };
        }
        self.instructions += 1;
        if self.instructions.max(self.new.kernel.values.len()) > MAX_INSTRUCTIONS {
            return self.refuse(format_args!(
                "it has more than {MAX_INSTRUCTIONS} instructions once its calls are inlined"
            ));
        }
        Ok(())
    }

    /// The result of an instruction other than a `phi` or terminator, or of a constant expression.
    fn compute(&mut self, item: Item<'a>, opcode: Opcode) -> Result<Values> {
        use Opcode::*;
        let operands = item.operands();
        match opcode {
            LLVMCall => self.call(item, &operands),
            LLVMAlloca => self.variable(item, operands[0]),
            LLVMGetElementPtr => self.element_pointer(item, &operands),
            LLVMLoad => self.load(item, operands[0]),
            LLVMStore => self.store(item, operands[0], operands[1]).map(|()| Values::new()),
            LLVMAtomicRMW | LLVMAtomicCmpXchg => self.atomic(item, &operands),
            LLVMFence => {
                self.new.fence();
                Ok(Values::new())
            }
            LLVMFreeze | LLVMAddrSpaceCast => self.get(operands[0]),
            LLVMSelect => self.choose(&operands),
            LLVMExtractElement | LLVMInsertElement | LLVMShuffleVector => {
                self.rearrange(item, opcode, &operands)
            }
            LLVMExtractValue | LLVMInsertValue => self.member(item, &operands),
            LLVMBitCast => self.reinterpret(operands[0], item.ty()),
            _ => self.elementwise(item, opcode, &operands),
        }
    }
}
