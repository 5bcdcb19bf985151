//! Constants, and the variables that stand outside any function.

use super::memory::ARRAY_ALIGN;
use super::variables::is_changeable;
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

    /// The region of a `local` array, a constant table or a program-scope variable.
    pub(super) fn global(&mut self, variable: Item<'a>) -> Result<RegionId> {
        if let Some(&known) = self.variables.get(&variable) {
            return Ok(known);
        }
        // clang names a function's variable `function.variable`, and numbers any namesakes.
        let symbol = variable.name();
        let name = symbol
            .rsplit('.')
            .find(|part| !part.starts_with(|first: char| first.is_ascii_digit()))
            .unwrap_or(&symbol);
        let Some(ty) = variable.pointee() else { unreachable!("a variable has a type") };
        let array = self.array(name, Space::Global, ty);
        let region = if variable.ty().kind() == Kind::Pointer(space::LOCAL) {
            self.check_room(&array, "local", self.target.max_local_bytes().into())?;
            Region { space: Space::Local, ..array }
        } else if variable.constant_contents().is_some() {
            self.place_table(array)?
        } else if is_changeable(variable) {
            self.place_variable(array)?
        } else {
            return self.refuse(format_args!("`{name}` is declared, but not defined"));
        };
        let (id, offset) = (self.new.kernel.add_region(region.clone()), region.offset);
        self.variables.insert(variable, id);
        if let Some(contents) = variable.initial_contents().filter(|_| region.slot.is_some()) {
            self.write_table(contents, offset, region.writable)?;
        }
        Ok(id)
    }

    fn check_room(&self, region: &Region, memory: &str, limit: u64) -> Result<()> {
        let (name, size) = (&region.name, region.size.unwrap_or(0));
        if size.saturating_add(region.offset) > limit {
            return self.refuse(format_args!(
                "`{name}` takes {size} bytes, and {memory} memory has {limit}"
            ));
        }
        Ok(())
    }

    fn place_table(&mut self, array: Region) -> Result<Region> {
        let offset = (self.new.kernel.constants.len() as u64).next_multiple_of(ARRAY_ALIGN.into());
        let table = Region { slot: Some(block::CONSTANTS), offset, writable: false, ..array };
        self.check_room(&table, "constant", MAX_CONSTANT_BYTES)?;
        self.new.kernel.constants.resize((offset + table.size.unwrap_or(0)) as usize, 0);
        Ok(table)
    }

    /// Puts `contents` among the constants, or if it is `changeable`, among what variables start as.
    fn write_table(&mut self, contents: Item<'a>, offset: u64, changeable: bool) -> Result<()> {
        let ty = contents.ty();
        if contents.is_undefined() || contents.is_zero() {
            return Ok(());
        }
        if let Some(count) = ty.member_count() {
            let mut members = (0..count).filter_map(|index| Some((contents.member(index)?, index)));
            return members.try_for_each(|(member, index)| {
                self.write_table(member, offset + self.layout.offset(ty, index), changeable)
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
        let kernel = &mut self.new.kernel;
        let bytes =
            if changeable { &mut kernel.signature.variables } else { &mut kernel.constants };
        let end = offset as usize + size;
        bytes.resize(bytes.len().max(end), 0);
        bytes[offset as usize..end].copy_from_slice(&bits.to_le_bytes()[..size]);
        Ok(())
    }
}
