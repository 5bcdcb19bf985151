//! Constants, and the variables that stand outside any function.

use super::memory::ARRAY_ALIGN;
use super::{Importer, Result};
use crate::binary::block;
use crate::compiler::frontend::llvm::{Item, Kind};
use crate::compiler::frontend::signature::space;
use crate::compiler::lanes::passes::synthetic_address;
use crate::compiler::lanes::{Region, RegionId, Space, Values};

const MAX_CONSTANT_BYTES: u64 = 64 << 20;

impl<'a> Importer<'a, '_> {
    pub(super) fn constant(&mut self, item: Item<'a>) -> Result<Values> {
        let ty = item.ty();
        if item.is_undefined() || item.is_zero() {
            return self.zero(ty);
        }
        if item.is_variable() {
            let region = self.global(item)?;
            return Ok(self.start_of(region));
        }
        if let Some(opcode) = item.opcode().filter(|_| item.is_expression()) {
            return self.compute(item, opcode);
        }
        if let Some(count) = ty.member_count() {
            self.scalars(ty)?;
            let members = (0..count).filter_map(|index| item.member(index));
            let parts: Result<Vec<Values>> = members.map(|member| self.constant(member)).collect();
            return Ok(parts?.into_iter().flatten().collect());
        }
        if matches!(ty.kind(), Kind::Pointer(_)) {
            return self.refuse("pointers to functions or labels are not supported");
        }
        let (lane_type, width) = self.scalar_type(ty)?;
        match item.integer().or_else(|| item.float_bits(width)) {
            Some(bits) => Ok(Values::from_elem(self.new.constant(lane_type, bits), 1)),
            None => self.refuse("a constant used here is not supported"),
        }
    }

    /// Gives each `local` array of the program its region now.
    pub(super) fn declare_local_arrays(&mut self) -> Result<()> {
        let mut arrays = self.modules.user.variables();
        arrays.retain(|variable| variable.ty().kind() == Kind::Pointer(space::LOCAL));
        arrays.into_iter().try_for_each(|array| self.global(array).map(drop))
    }

    /// The region of a `local` array or a constant table.
    fn global(&mut self, variable: Item<'a>) -> Result<RegionId> {
        if let Some(&known) = self.variables.get(&variable) {
            return Ok(known);
        }
        // clang names a function's variable `function.variable`, and numbers any namesakes.
        let symbol = variable.name();
        let name = symbol
            .rsplit('.')
            .find(|part| !part.starts_with(|first: char| first.is_ascii_digit()))
            .unwrap_or(&symbol);
        let is_local = variable.ty().kind() == Kind::Pointer(space::LOCAL);
        let (Some(ty), contents) = (variable.pointee(), variable.constant_contents()) else {
            unreachable!("a variable has a type")
        };
        if !is_local && contents.is_none() {
            return self.refuse(format_args!("`{name}` is a program-scope variable that is not a defined constant, which is not supported"));
        }
        let (size, offset) = (
            self.layout.size(ty),
            (self.new.kernel.constants.len() as u64).next_multiple_of(ARRAY_ALIGN.into()),
        );
        let (what, used, limit) = if is_local {
            ("local", 0, self.target.max_local_bytes().into())
        } else {
            ("constant", offset, MAX_CONSTANT_BYTES)
        };
        if size.saturating_add(used) > limit {
            return self.refuse(format_args!(
                "`{name}` takes {size} bytes, and {what} memory has {limit}"
            ));
        }
        let mut region = self.array(name, Space::Local, ty);
        if !is_local {
            region = Region {
                space: Space::Global,
                slot: Some(block::CONSTANTS),
                offset,
                writable: false,
                ..region
            };
            self.new.kernel.constants.resize((offset + size) as usize, 0);
        }
        let id = self.new.kernel.add_region(region);
        self.variables.insert(variable, id);
        if let Some(contents) = contents.filter(|_| !is_local) {
            self.write_table(contents, offset)?;
        }
        Ok(id)
    }

    fn write_table(&mut self, contents: Item<'a>, offset: u64) -> Result<()> {
        let ty = contents.ty();
        if contents.is_undefined() || contents.is_zero() {
            return Ok(());
        }
        if let Some(count) = ty.member_count() {
            let mut members = (0..count).filter_map(|index| Some((contents.member(index)?, index)));
            return members.try_for_each(|(member, index)| {
                self.write_table(member, offset + self.layout.offset(ty, index))
            });
        }
        let parts = self.constant(contents)?;
        let bits: Option<Vec<u64>> =
            parts.iter().map(|&part| self.new.kernel.constant(part)).collect();
        let bits = match bits.as_deref() {
            Some(&[bits]) => bits,
            Some(&[region, offset]) => {
                synthetic_address(RegionId(region as u32)).wrapping_add(offset)
            }
            _ => {
                return self.refuse(
                    "a constant table holds a value that is not known until the kernel runs",
                );
            }
        };
        let size = self.layout.size(ty) as usize;
        self.new.kernel.constants[offset as usize..][..size]
            .copy_from_slice(&bits.to_le_bytes()[..size]);
        Ok(())
    }
}
