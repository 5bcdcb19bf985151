//! Stores to some components of a vector, such as `v[i].x = a`, `.zw =` and `[k] =`.
//!
//! clang loads the vector, replaces the components and stores it whole, which would undo what another
//! work-item has stored to the rest meanwhile. Only the named components are stored here.

use super::{Importer, Result};
use crate::compiler::frontend::llvm::{Item, Opcode};
use crate::compiler::lanes::{Builder, Compare, Op, RegionId, Space, Type, Value, Values};

impl<'a> Importer<'a, '_> {
    /// If `code` starts with such a store, emits it and returns the instructions after it.
    pub(super) fn store_components<'i>(
        &mut self,
        code: &'i [Item<'a>],
    ) -> Result<Option<&'i [Item<'a>]>> {
        let is = |item: &Item<'a>, opcode: Opcode| item.opcode() == Some(opcode);
        // A swizzle's new components are first widened to the vector's length.
        let (load, widening, merge, store, rest) = match code {
            [load, ..] if !is(load, Opcode::LLVMLoad) => return Ok(None),
            [load, merge, store, rest @ ..] if is(store, Opcode::LLVMStore) => {
                (*load, None, *merge, *store, rest)
            }
            [load, widening, merge, store, rest @ ..]
                if is(store, Opcode::LLVMStore) && is(widening, Opcode::LLVMShuffleVector) =>
            {
                (*load, Some(*widening), *merge, *store, rest)
            }
            _ => return Ok(None),
        };
        let (place, operands) = (load.operands()[0], merge.operands());
        let is_merge =
            is(&merge, Opcode::LLVMInsertElement) || is(&merge, Opcode::LLVMShuffleVector);
        let is_update = is_merge
            && operands[0] == load
            && merge.ty() == load.ty()
            && store.operands() == [merge, place]
            && (load.users(), merge.users()) == (vec![merge], vec![store]);
        let Some(length) = load.ty().member_count().filter(|_| is_update) else { return Ok(None) };
        let pointer = self.get(place)?;
        let positions = match merge.shuffle_mask() {
            // No other item sees a private vector, and one that is stored whole can be in registers.
            _ if self.is_private(&pointer) => return Ok(None),
            Some(mask) => match replaced(&mask) {
                Some(positions) => Some(positions),
                None => return Ok(None),
            },
            None => None,
        };
        if let Some(widening) = widening {
            let widened = self.compute(widening, Opcode::LLVMShuffleVector)?;
            self.set(widening, widened);
        }
        let (scalar, values) = (load.ty().element(), self.get(operands[1])?);
        let width = self.layout.size(scalar);
        let Some(positions) = positions else {
            let index = self.get(operands[2])?[0];
            let index = self.widen(index, 1, false);
            self.store_at_subscript(store, &pointer, (index, length), values[0])?;
            return Ok(Some(rest));
        };
        for run in positions.chunk_by(|a, b| a.0 + 1 == b.0) {
            let data: Values = run.iter().map(|&(_, source)| values[source]).collect();
            self.store_run(store, &pointer, (run[0].0 as u64 * width, scalar), data)?;
        }
        Ok(Some(rest))
    }

    fn is_private(&self, pointer: &[Value]) -> bool {
        let kernel = &self.new.kernel;
        let region = kernel.constant(pointer[0]).map(|id| kernel.region(RegionId(id as u32)));
        region.is_some_and(|region| region.space == Space::Private)
    }

    /// A subscript past the vector's end stores nothing.
    fn store_at_subscript(
        &mut self,
        store: Item<'a>,
        pointer: &[Value],
        (index, length): (Value, u64),
        value: Value,
    ) -> Result<()> {
        let scalar = store.operands()[0].ty().element();
        let is_inside = self.new.cmp_int(Compare::Below, index, length as i64);
        let mut stored = Ok(());
        let mut build = |this: &mut Self, truth: bool| {
            if truth {
                let index = this.new.convert_unsigned(index, Type::I64);
                let distance = this.new.binary_int(Op::Mul, index, this.layout.size(scalar) as i64);
                let moved = [pointer[0], this.new.binary(Op::Add, pointer[1], distance)];
                stored = this.store_run(store, &moved, (0, scalar), Values::from_elem(value, 1));
            }
            Values::new()
        };
        Builder::branch_in(self, |this| &mut this.new, is_inside, false, &mut build);
        stored
    }
}

/// The positions that a shuffle takes from its second operand, each with its source there. `None`
/// if it also moves elements of the first.
fn replaced(mask: &[Option<usize>]) -> Option<Vec<(usize, usize)>> {
    let moved = mask.iter().enumerate().filter(|&(position, &source)| source != Some(position));
    moved.map(|(position, source)| Some((position, (*source)?.checked_sub(mask.len())?))).collect()
}
