//! Values: instructions, constants, functions and blocks.

use std::iter::successors;
use std::marker::PhantomData;

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::basic_block::BasicBlock;
use inkwell::context::ContextRef;
use inkwell::types::AsTypeRef;
use inkwell::values::*;
use llvm_sys::LLVMValueKind::{self, *};
use llvm_sys::core::*;
use llvm_sys::prelude::LLVMValueRef;

use super::{AtomicOp, FloatTest, IntTest, Opcode, Ordering, Ty, text};

/// Any LLVM value: an instruction, constant, function, block, parameter or metadata node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Item<'a>(pub(super) LLVMValueRef, PhantomData<&'a ()>);

/// Defines tests of what kind of value an item is.
macro_rules! kinds {
    ($($name:ident: $kinds:pat,)*) => {$(
        pub fn $name(self) -> bool { matches!(self.kind(), $kinds) }
    )*};
}

/// Defines accessors that are only for the instructions that have such a property.
macro_rules! properties {
    ($($name:ident: $result:ty = $get:expr,)*) => {$(
        pub fn $name(self) -> $result {
            self.instruction().and_then($get).expect("the caller tests the opcode").into()
        }
    )*};
}

/// To and from inkwell's types.
impl<'a> Item<'a> {
    /// # Safety
    /// `raw` must be null, or a value that lives for `'a`.
    pub(super) unsafe fn new(raw: LLVMValueRef) -> Option<Self> {
        (!raw.is_null()).then_some(Self(raw, PhantomData))
    }

    pub(super) fn of(value: impl AsValueRef + 'a) -> Self {
        Self(value.as_value_ref(), PhantomData)
    }

    pub(super) fn of_block(block: BasicBlock<'a>) -> Self {
        // SAFETY: it is a block.
        Self(unsafe { LLVMBasicBlockAsValue(block.as_mut_ptr()) }, PhantomData)
    }

    fn kind(self) -> LLVMValueKind {
        // SAFETY: it takes any value.
        unsafe { LLVMGetValueKind(self.0) }
    }

    pub(super) fn instruction(self) -> Option<InstructionValue<'a>> {
        // SAFETY: the kind is tested.
        self.is_instruction().then(|| unsafe { InstructionValue::new(self.0) })
    }

    pub(super) fn function(self) -> Option<FunctionValue<'a>> {
        // SAFETY: it takes any value.
        unsafe { FunctionValue::new(self.0) }
    }

    fn variable(self) -> Option<GlobalValue<'a>> {
        // SAFETY: the kind is tested.
        self.is_variable().then(|| unsafe { GlobalValue::new(self.0) })
    }

    pub(super) fn block(self) -> Option<BasicBlock<'a>> {
        // SAFETY: the kind is tested.
        self.is_block().then(|| unsafe { BasicBlock::new(LLVMValueAsBasicBlock(self.0)) })?
    }

    pub(super) fn context(self) -> ContextRef<'a> {
        // SAFETY: any value has a type, and any type a context.
        unsafe { ContextRef::new(LLVMGetTypeContext(LLVMTypeOf(self.0))) }
    }
}

/// Any value.
impl<'a> Item<'a> {
    kinds! {
        is_instruction: LLVMInstructionValueKind,
        is_function: LLVMFunctionValueKind,
        is_variable: LLVMGlobalVariableValueKind,
        is_expression: LLVMConstantExprValueKind,
        is_undefined: LLVMUndefValueValueKind | LLVMPoisonValueKind,
        is_block: LLVMBasicBlockValueKind,
    }

    pub fn is_constant(self) -> bool {
        // SAFETY: it takes any value.
        unsafe { LLVMIsConstant(self.0) != 0 }
    }

    pub fn ty(self) -> Ty<'a> {
        // SAFETY: it takes any value.
        unsafe { Ty::new(LLVMTypeOf(self.0)) }
    }

    pub fn name(self) -> String {
        // SAFETY: it takes any value.
        unsafe { text(|length| LLVMGetValueName2(self.0, length)) }
    }

    /// The opcode of an instruction or constant expression.
    pub fn opcode(self) -> Option<Opcode> {
        match self.instruction() {
            Some(instruction) => Some(instruction.get_opcode().into()),
            // SAFETY: the kind is tested.
            None => self.is_expression().then(|| unsafe { LLVMGetConstOpcode(self.0) }),
        }
    }

    /// The operands of an instruction, constant or metadata node, where the last may lack some.
    pub fn optional_operands(self) -> impl Iterator<Item = Option<Self>> {
        let has_operands = self.is_instruction() || self.is_constant() || self.is_node();
        // SAFETY: the kind is tested.
        let count = if has_operands { unsafe { LLVMGetNumOperands(self.0) } } else { 0 };
        // SAFETY: the index is in range.
        (0..count as u32).map(move |index| unsafe { Self::new(LLVMGetOperand(self.0, index)) })
    }

    pub fn operands(self) -> Vec<Self> {
        self.optional_operands().flatten().collect()
    }

    /// The type that an `alloca` or variable holds, or that a `getelementptr` steps through.
    pub fn pointee(self) -> Option<Ty<'a>> {
        Some(match self.opcode() {
            Some(Opcode::LLVMAlloca) => Ty::of(self.instruction()?.get_allocated_type().ok()?),
            // SAFETY: the opcode is tested. inkwell takes only the instruction, not the constant.
            Some(Opcode::LLVMGetElementPtr) => unsafe {
                Ty::new(LLVMGetGEPSourceElementType(self.0))
            },
            _ => Ty::of(self.variable()?.get_value_type()),
        })
    }
}

/// Constants and variables.
impl Item<'_> {
    /// The bits of an integer constant of up to 64 bits.
    pub fn integer(self) -> Option<u64> {
        (self.kind() == LLVMConstantIntValueKind).then_some(())?;
        // SAFETY: such a constant is an integer or a vector, and inkwell knows both.
        IntValue::try_from(unsafe { BasicValueEnum::new(self.0) })
            .ok()?
            .get_zero_extended_constant()
    }

    /// The bits of a float constant of that width, NaN payloads included.
    pub fn float_bits(self, width: u32) -> Option<u64> {
        let ty = self.ty().basic().filter(|_| self.kind() == LLVMConstantFPValueKind)?;
        inkwell::types::FloatType::try_from(ty).ok().filter(|ty| ty.get_bit_width() == width)?;
        let integer = self.context().custom_width_int_type(width.try_into().ok()?).ok()?;
        // SAFETY: it is a constant of the same width.
        unsafe { Self::new(LLVMConstBitCast(self.0, integer.as_type_ref())) }?.integer()
    }

    pub fn is_zero(self) -> bool {
        // SAFETY: it takes any value.
        unsafe { LLVMIsNull(self.0) != 0 }
    }

    /// A member of a constant struct, array or vector.
    pub fn member(self, index: u64) -> Option<Self> {
        let is_aggregate = self.is_constant() && self.ty().member_count().is_some();
        // SAFETY: the kind is tested, and an index out of range gives null.
        is_aggregate.then(|| unsafe { Self::new(LLVMGetAggregateElement(self.0, index as u32)) })?
    }

    /// What a variable starts with, if it is defined.
    pub fn initial_contents(self) -> Option<Self> {
        self.variable()?.get_initializer().map(Self::of)
    }

    /// What a variable that never changes holds.
    pub fn constant_contents(self) -> Option<Self> {
        self.variable()?.is_constant().then(|| self.initial_contents())?
    }
}

/// Instructions.
impl Item<'_> {
    properties! {
        int_test: IntTest = InstructionValue::get_icmp_predicate,
        float_test: FloatTest = InstructionValue::get_fcmp_predicate,
        atomic_op: AtomicOp = InstructionValue::get_atomic_rmw_bin_op,
        ordering: Ordering = |access| access.get_atomic_ordering().ok(),
        is_volatile: bool = |access| access.get_volatile().ok(),
        alignment: u32 = |access| access.get_alignment().ok(),
        path: Vec<u32> = |extract_or_insert| Some(extract_or_insert.get_indices()),
    }

    pub fn swap_ordering(self) -> Ordering {
        assert_eq!(self.opcode(), Some(Opcode::LLVMAtomicCmpXchg));
        // SAFETY: the opcode is tested.
        unsafe { LLVMGetCmpXchgSuccessOrdering(self.0) }
    }

    pub fn users(self) -> Vec<Self> {
        let first = self.instruction().and_then(InstructionValue::get_first_use);
        successors(first, |it| it.get_next_use()).map(|it| Self::of(it.get_user())).collect()
    }

    /// Which element a `shufflevector` picks for each place, if this is one.
    pub fn shuffle_mask(self) -> Option<Vec<Option<usize>>> {
        self.instruction().filter(|it| it.get_opcode() == InstructionOpcode::ShuffleVector)?;
        // SAFETY: the opcode is tested, and the places are in range.
        unsafe {
            let places = 0..LLVMGetNumMaskElements(self.0);
            Some(places.map(|place| LLVMGetMaskValue(self.0, place).try_into().ok()).collect())
        }
    }

    /// The value that a `phi` has when it is reached from `block`.
    pub fn incoming(self, block: Self) -> Option<Self> {
        let (phi, block) = (PhiValue::try_from(self.instruction()?).ok()?, block.block()?);
        phi.get_incomings().find(|edge| edge.1 == block).map(|edge| Self::of(edge.0))
    }
}

/// Blocks and functions.
impl<'a> Item<'a> {
    /// The blocks that this one may go to; after a `br`, the one for true comes first.
    pub fn successors(self) -> Vec<Self> {
        let Some(last) = self.block().and_then(BasicBlock::get_terminator).map(Self::of) else {
            return Vec::new();
        };
        // SAFETY: it is a terminator, and the edges are in range.
        unsafe {
            let blocks = (0..LLVMGetNumSuccessors(last.0)).map(|at| LLVMGetSuccessor(last.0, at));
            blocks.filter_map(|block| Self::new(LLVMBasicBlockAsValue(block))).collect()
        }
    }

    pub fn instructions(self) -> Vec<Self> {
        self.block().into_iter().flat_map(BasicBlock::get_instructions).map(Self::of).collect()
    }

    pub fn is_defined(self) -> bool {
        self.function().is_some_and(|function| !function.as_global_value().is_declaration())
    }

    pub fn params(self) -> Vec<Self> {
        self.function().into_iter().flat_map(FunctionValue::get_param_iter).map(Self::of).collect()
    }

    pub fn return_type(self) -> Ty<'a> {
        let ty = self.function().expect("only a function returns").get_type();
        ty.get_return_type().map_or_else(|| Ty::of(ty.get_context().void_type()), Ty::of)
    }

    fn attribute(self, param: usize, name: &str) -> Option<Attribute> {
        let (at, kind) =
            (AttributeLoc::Param(param as u32), Attribute::get_named_enum_kind_id(name));
        match self.function() {
            Some(function) => function.get_enum_attribute(at, kind),
            None => CallSiteValue::try_from(self.instruction()?).ok()?.get_enum_attribute(at, kind),
        }
    }

    /// The alignment that a function or call states for a pointer.
    pub fn param_alignment(self, param: usize) -> u32 {
        self.attribute(param, "align").map_or(1, |attribute| attribute.get_enum_value() as u32)
    }

    /// The type of a parameter that is passed as a pointer to a copy.
    pub fn param_by_value(self, param: usize) -> Option<Ty<'a>> {
        let raw = self.attribute(param, "byval")?.get_type_value().as_type_ref();
        // SAFETY: the type lives as long as its context, which inkwell's lifetime does not say.
        Some(unsafe { Ty::new(raw) })
    }
}
