//! Pointers, variables, and the instructions that access memory.

use super::operations::adds_floats_atomically;
use super::{Importer, Result, is_pointer};
use crate::binary::Target;
use crate::compiler::frontend::llvm::{AtomicOp, Item, Kind, Opcode, Ordering, Ty};
use crate::compiler::lanes::{
    Access, AccessKind, Combine, Compare, Op, Region, RegionId, Space, Type, Value, Values,
};

/// The alignment of every array that we place, which is enough for any access.
pub(super) const ARRAY_ALIGN: u32 = 16;
/// Up to here, each inlined call has variables of its own, which are likelier to reach registers.
const UNSHARED_BYTES: u64 = 16 << 10;

impl<'a> Importer<'a, '_> {
    pub(super) fn start_of(&mut self, region: RegionId) -> Values {
        [self.new.word(region.0), self.new.int(Type::I64, 0)].as_slice().into()
    }

    pub(super) fn address(&mut self, pointer: &[Value]) -> Value {
        self.new.op(Op::Address, Type::I64, pointer)
    }

    pub(super) fn pointer(&mut self, address: Value) -> Values {
        [
            self.new.op(Op::RegionOf, Type::I32, &[address]),
            self.new.op(Op::OffsetOf, Type::I64, &[address]),
        ]
        .as_slice()
        .into()
    }

    pub(super) fn array(&self, name: &str, space: Space, ty: Ty<'a>) -> Region {
        let mut element = ty;
        while let Some(inner) = element.member(0).filter(|_| element.is_array()) {
            element = inner;
        }
        let element_bytes = u32::try_from(self.layout.size(element)).unwrap_or(1).max(1);
        Region { element_bytes, ..Region::array(name, space, self.layout.size(ty), ARRAY_ALIGN) }
    }

    /// A pointer to a new private variable.
    fn private(&mut self, name: &str, ty: Ty<'a>) -> Result<Values> {
        let array = self.array(name, Space::Private, ty);
        self.check_room(&array, 0, "private", Target::MAX_PRIVATE_BYTES.into())?;
        let region = self.new.kernel.add_region(array);
        self.declared.insert(region, ty);
        Ok(self.start_of(region))
    }

    /// A pointer to the variable that `declaration` makes in one call of its function. No two such
    /// calls overlap, so once memory runs short they share a variable.
    pub(super) fn per_call(&mut self, declaration: Item<'a>, ty: Ty<'a>) -> Result<Values> {
        if self.private_bytes > UNSHARED_BYTES
            && let Some(&region) = self.variables.get(&declaration)
        {
            return Ok(self.start_of(region));
        }
        self.variables.insert(declaration, RegionId(self.new.kernel.regions.len() as u32));
        self.private_bytes += self.layout.size(ty);
        self.private(declaration.name().trim_end_matches(".addr"), ty)
    }

    pub(super) fn variable(&mut self, alloca: Item<'a>, count: Item<'a>) -> Result<Values> {
        match (alloca.pointee(), count.integer()) {
            (Some(ty), Some(1)) => self.per_call(alloca, ty),
            _ => self
                .refuse("`alloca` and arrays of a size not known when compiling are not supported"),
        }
    }

    /// A private copy of a struct that is passed by value in the launch block.
    pub(super) fn struct_argument(&mut self, name: &str, ty: Ty<'a>, slot: u32) -> Result<Values> {
        let copy = self.private(name, ty)?;
        let size = self.layout.size(ty);
        for (offset, width) in self.words(&copy, size, 4) {
            let word = self.new.launch(Type::I32, slot + (offset as u32 & !3));
            let part = self.new.binary_int(Op::ShrUnsigned, word, 8 * (offset as i64 & 3));
            let place = self.access(&copy, offset, width);
            self.write(place, &[part]);
        }
        Ok(copy)
    }

    pub(super) fn element_pointer(
        &mut self,
        item: Item<'a>,
        operands: &[Item<'a>],
    ) -> Result<Values> {
        let mut pointer = self.get(operands[0])?;
        let (Some(mut ty), Kind::Pointer(_)) = (item.pointee(), item.ty().kind()) else {
            return self.refuse("vectors of pointers are not supported");
        };
        for (level, &index) in operands[1..].iter().enumerate() {
            let distance =
                if let (1.., Kind::Struct, Some(field)) = (level, ty.kind(), index.integer()) {
                    let offset = self.layout.offset(ty, field);
                    ty = ty.member(field).unwrap_or(ty);
                    self.new.constant(Type::I64, offset)
                } else {
                    ty = ty.member(0).filter(|_| level > 0).unwrap_or(ty);
                    let (value, bits) = (self.get(index)?[0], self.scalar_type(index.ty())?.1);
                    let value = self.widen(value, bits, true);
                    let value = self.new.convert(value, Type::I64);
                    self.new.binary_int(Op::Mul, value, self.layout.size(ty) as i64)
                };
            pointer[1] = self.new.binary(Op::Add, pointer[1], distance);
        }
        Ok(pointer)
    }

    /// A load of elements of `width` bytes, from `offset` bytes after `pointer`.
    pub(super) fn access(&mut self, pointer: &[Value], offset: u64, width: u32) -> Access {
        let moved = self.new.binary_int(Op::Add, pointer[1], offset as i64);
        let address = self.address(&[pointer[0], moved]);
        let load = Access::new(AccessKind::Load, RegionId::UNRESOLVED, address, width);
        Access { scale: 1, location: self.location, ..load }
    }

    /// Stores `data` where an [access](Self::access) would load.
    pub(super) fn write(&mut self, place: Access, data: &[Value]) {
        self.new.access(
            Access { kind: AccessKind::Store, data: data.into(), ..place },
            Type::I32,
            0,
        );
    }

    /// The runs of equal scalars that a value of type `ty` is moved as: offset, scalar and count.
    fn runs(&self, ty: Ty<'a>) -> Result<Vec<(u64, Ty<'a>, usize)>> {
        let scalars = self.scalars(ty)?;
        Ok(match scalars.first() {
            Some(&(_, scalar)) if !ty.is_array() && scalar == ty.element() => {
                vec![(0, scalar, scalars.len())]
            }
            _ => scalars.into_iter().map(|(offset, scalar)| (offset, scalar, 1)).collect(),
        })
    }

    /// The lane type, bits and bytes of a scalar in memory.
    fn stored_type(&self, scalar: Ty<'a>) -> Result<(Type, u32, u32)> {
        let (ty, bits) = self.number_type(scalar)?;
        match bits.div_ceil(8) {
            bytes @ (1 | 2 | 4 | 8) => {
                Ok((if ty == Type::Bool { Type::I32 } else { ty }, bits, bytes))
            }
            _ => self.refuse(format_args!("{bits}-bit integers in memory are not supported")),
        }
    }

    pub(super) fn load(&mut self, item: Item<'a>, pointer: Item<'a>) -> Result<Values> {
        let (pointer, mut results) = (self.get(pointer)?, Values::new());
        let volatile = is_volatile(item);
        // clang moves a 3-vector as four elements, but the fourth is not the kernel's to touch.
        let is_three = matches!(&item.users()[..], [user] if user.shuffle_mask() == Some(vec![Some(0), Some(1), Some(2)]));
        for (offset, scalar, whole) in self.runs(item.ty())? {
            let (ty, bits, bytes) = self.stored_type(scalar)?;
            let count = if is_three && whole == 4 { 3 } else { whole };
            let width = bytes.min(1 << (u64::from(item.alignment()) | offset).trailing_zeros());
            let piece = if width == bytes { ty } else { Type::I32 };
            let load = Access { volatile, ..self.access(&pointer, offset, width) };
            let pieces = self.new.access(load, piece, count * (bytes / width) as usize);
            let mut values = if width == bytes {
                pieces
            } else {
                self.regroup(&pieces, 8 * width, ty, 8 * bytes)
            };
            values.resize(whole, values[0]);
            for value in values {
                match scalar.kind() {
                    Kind::Pointer(_) => results.extend(self.pointer(value)),
                    _ => results.push(if bits < 8 * bytes { self.fit(value, bits) } else { value }),
                }
            }
        }
        self.fence_if(item.ordering());
        Ok(results)
    }

    pub(super) fn store(
        &mut self,
        item: Item<'a>,
        value: Item<'a>,
        pointer: Item<'a>,
    ) -> Result<()> {
        let (pointer, mut parts) = (self.get(pointer)?, self.get(value)?.into_iter());
        let is_three = is_padded_three(value);
        self.fence_if(item.ordering());
        for (offset, scalar, count) in self.runs(value.ty())? {
            let bits = self.stored_type(scalar)?.1;
            let mut data = Values::new();
            for _ in 0..count {
                let is_pointer = is_pointer(scalar);
                let part: Values = parts.by_ref().take(1 + usize::from(is_pointer)).collect();
                data.push(if is_pointer {
                    self.address(&part)
                } else if bits == 1 {
                    self.widen(part[0], 1, false)
                } else {
                    part[0]
                });
            }
            data.truncate(if is_three && count == 4 { 3 } else { count });
            self.store_run(item, &pointer, (offset, scalar), data)?;
        }
        Ok(())
    }

    /// Stores consecutive scalars from `offset` on, in pieces that the alignment of `store` allows.
    pub(super) fn store_run(
        &mut self,
        store: Item<'a>,
        pointer: &[Value],
        (offset, scalar): (u64, Ty<'a>),
        mut data: Values,
    ) -> Result<()> {
        let bytes = self.stored_type(scalar)?.2;
        let width = bytes.min(1 << (u64::from(store.alignment()) | offset).trailing_zeros());
        if width < bytes {
            data = self.regroup(&data, 8 * bytes, Type::I32, 8 * width);
        }
        let place = Access { volatile: is_volatile(store), ..self.access(pointer, offset, width) };
        self.write(place, &data);
        Ok(())
    }

    fn fence_if(&mut self, ordering: Ordering) {
        if ordering as u32 > Ordering::LLVMAtomicOrderingMonotonic as u32 {
            self.new.fence();
        }
    }

    pub(super) fn atomic(&mut self, item: Item<'a>, operands: &[Item<'a>]) -> Result<Values> {
        use AtomicOp::*;
        let is_swap = item.opcode() == Some(Opcode::LLVMAtomicCmpXchg);
        let (pointer, mut data) = (self.get(operands[0])?, self.get(operands[1])?);
        let (operation, ty) = ((!is_swap).then(|| item.atomic_op()), self.new.ty(data[0]));
        let adds_floats =
            operation == Some(LLVMAtomicRMWBinOpFAdd) && adds_floats_atomically(self.target);
        let bits = match operands[1].ty().kind() {
            Kind::Integer(bits @ (32 | 64)) => bits,
            Kind::Float | Kind::Double if adds_floats => ty.bits(),
            _ => return self.refuse("this atomic is supported on 32-bit and 64-bit integers only"),
        };
        let kind = match operation {
            None => {
                data.extend(self.get(operands[2])?);
                AccessKind::CompareExchange
            }
            Some(LLVMAtomicRMWBinOpXchg) => AccessKind::Exchange,
            Some(LLVMAtomicRMWBinOpSub) => {
                let zero = self.new.int(ty, 0);
                data[0] = self.new.binary(Op::Sub, zero, data[0]);
                AccessKind::Atomic(Combine::Add)
            }
            Some(LLVMAtomicRMWBinOpAdd | LLVMAtomicRMWBinOpFAdd) => {
                AccessKind::Atomic(Combine::Add)
            }
            Some(LLVMAtomicRMWBinOpAnd) => AccessKind::Atomic(Combine::And),
            Some(LLVMAtomicRMWBinOpOr) => AccessKind::Atomic(Combine::Or),
            Some(LLVMAtomicRMWBinOpXor) => AccessKind::Atomic(Combine::Xor),
            Some(LLVMAtomicRMWBinOpMin) => AccessKind::Atomic(Combine::Min),
            Some(LLVMAtomicRMWBinOpMax) => AccessKind::Atomic(Combine::Max),
            Some(LLVMAtomicRMWBinOpUMin) => AccessKind::Atomic(Combine::MinUnsigned),
            Some(LLVMAtomicRMWBinOpUMax) => AccessKind::Atomic(Combine::MaxUnsigned),
            Some(other) => {
                return self
                    .refuse(format_args!("the atomic operation {other:?} is not supported"));
            }
        };
        let (ordering, expected) =
            (if is_swap { item.swap_ordering() } else { item.ordering() }, data[0]);
        self.fence_if(ordering);
        let access = Access { kind, data, ..self.access(&pointer, 0, bits / 8) };
        let mut results = self.new.access(access, ty, 1);
        self.fence_if(ordering);
        if is_swap {
            results.push(self.new.cmp(Compare::Eq, results[0], expected));
        }
        Ok(results)
    }
}

fn is_volatile(access: Item<'_>) -> bool {
    access.is_volatile() || access.ordering() != Ordering::LLVMAtomicOrderingNotAtomic
}

/// Whether a value is a 3-vector that clang gave an undefined fourth element, to store it.
fn is_padded_three(value: Item<'_>) -> bool {
    match (value.shuffle_mask().as_deref(), &value.operands()[..]) {
        (Some(&[.., last]), &[three, padding]) => {
            three.ty().member_count() == Some(3)
                && padding.is_undefined()
                && last.is_none_or(|place| place >= 3)
        }
        _ => value.member(3).is_some_and(Item::is_undefined),
    }
}
