//! Types, and their sizes.

use inkwell::targets::TargetData;
use inkwell::types::{AnyType, AnyTypeEnum, AsTypeRef, BasicType, BasicTypeEnum};
use llvm_sys::LLVMTypeKind::*;
use llvm_sys::core::{LLVMGetArrayLength2, LLVMGetPointerAddressSpace, LLVMGetTypeKind};
use llvm_sys::prelude::LLVMTypeRef;

/// `None` stands for the types that inkwell has no name for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ty<'a>(Option<AnyTypeEnum<'a>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Void,
    Integer(u32),
    Half,
    Float,
    Double,
    /// With its address space.
    Pointer(u32),
    Struct,
    Other,
}

impl<'a> Ty<'a> {
    /// # Safety
    /// `raw` must be a type that lives for `'a`.
    pub(super) unsafe fn new(raw: LLVMTypeRef) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe {
            match LLVMGetTypeKind(raw) {
                LLVMLabelTypeKind | LLVMMetadataTypeKind | LLVMTokenTypeKind => None,
                LLVMX86_AMXTypeKind | LLVMTargetExtTypeKind => None,
                _ => Some(AnyTypeEnum::new(raw)),
            }
        })
    }

    pub(super) fn of(ty: impl AnyType<'a>) -> Self {
        Self(Some(ty.as_any_type_enum()))
    }

    /// The type, if a variable can have it.
    pub(super) fn basic(self) -> Option<BasicTypeEnum<'a>> {
        self.0?.try_into().ok()
    }

    pub fn kind(self) -> Kind {
        use AnyTypeEnum::*;
        match self.0 {
            Some(VoidType(_)) => Kind::Void,
            Some(IntType(ty)) => Kind::Integer(ty.get_bit_width()),
            // SAFETY: it takes any type. inkwell does not tell `half` from `bfloat`.
            Some(FloatType(ty)) => match unsafe { LLVMGetTypeKind(ty.as_type_ref()) } {
                LLVMHalfTypeKind => Kind::Half,
                LLVMFloatTypeKind => Kind::Float,
                LLVMDoubleTypeKind => Kind::Double,
                _ => Kind::Other,
            },
            Some(PointerType(ty)) => {
                // SAFETY: it is a pointer type.
                Kind::Pointer(unsafe { LLVMGetPointerAddressSpace(ty.as_type_ref()) })
            }
            Some(StructType(_)) => Kind::Struct,
            _ => Kind::Other,
        }
    }

    pub fn is_array(self) -> bool {
        self.0.is_some_and(AnyTypeEnum::is_array_type)
    }

    /// The type itself, or the innermost element of a vector or array.
    pub fn element(self) -> Self {
        self.inner().map_or(self, Self::element)
    }

    /// The element of a vector or array.
    fn inner(self) -> Option<Self> {
        match self.0? {
            AnyTypeEnum::VectorType(ty) => Some(Self::of(ty.get_element_type())),
            AnyTypeEnum::ArrayType(ty) => Some(Self::of(ty.get_element_type())),
            _ => None,
        }
    }

    /// The type of a member of a struct, array or vector.
    pub fn member(self, index: u64) -> Option<Self> {
        match self.0? {
            AnyTypeEnum::StructType(ty) => {
                ty.get_field_type_at_index(index.try_into().ok()?).map(Self::of)
            }
            _ => self.inner(),
        }
    }

    pub fn member_count(self) -> Option<u64> {
        match self.0? {
            AnyTypeEnum::StructType(ty) => Some(ty.count_fields().into()),
            AnyTypeEnum::VectorType(ty) => Some(ty.get_size().into()),
            // SAFETY: it is an array type. inkwell would cut its length to 32 bits.
            AnyTypeEnum::ArrayType(ty) => Some(unsafe { LLVMGetArrayLength2(ty.as_type_ref()) }),
            _ => None,
        }
    }
}

/// The sizes and offsets of types.
#[derive(Clone, Copy)]
pub struct Layout<'a>(pub(super) &'a TargetData);

impl Layout<'_> {
    /// The distance between two of these in an array.
    pub fn size(self, ty: Ty<'_>) -> u64 {
        ty.basic().filter(BasicType::is_sized).map_or(0, |ty| self.0.get_abi_size(&ty))
    }

    /// The offset of a member of a struct, array or vector.
    pub fn offset(self, ty: Ty<'_>, member: u64) -> u64 {
        match (ty.0, ty.member(member)) {
            (_, None) => 0,
            (Some(AnyTypeEnum::StructType(ty)), _) => {
                self.0.offset_of_element(&ty, member as u32).unwrap_or(0)
            }
            (_, Some(element)) => self.size(element).wrapping_mul(member),
        }
    }
}
