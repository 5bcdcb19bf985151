//! The tables and variables that stand outside functions. They are laid out once for the whole
//! program, each when a kernel first needs it: tables among the constants, and variables in one
//! buffer that kernels take as an implicit parameter.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::memory::ARRAY_ALIGN;
use super::{Importer, Result};
use crate::binary::block::{self, Role};
use crate::binary::{DataType, Param, ParamKind, ProgramData, Shape};
use crate::compiler::CompileError;
use crate::compiler::frontend::llvm::{Item, Kind, Module};
use crate::compiler::frontend::signature::space;
use crate::compiler::lanes::safety::{addressed_statics, static_address};
use crate::compiler::lanes::{Kernel, Region, RegionId, Space};

/// The most bytes of one kernel's tables.
const MAX_KERNEL_BYTES: u64 = 64 << 20;
/// The most bytes of a program's tables, and of its variables.
const MAX_PROGRAM_BYTES: u64 = 1 << 30;

pub struct Statics<'a> {
    has_variables: bool,
    /// Each one's region, or why it has none.
    placed: FxHashMap<Item<'a>, std::result::Result<Region, String>>,
    pub data: ProgramData,
    /// Whether the variables' memory has its final size.
    is_sealed: bool,
    /// Those whose address is in the initial value of another, by that address.
    held: BTreeMap<Option<u64>, Region>,
}

impl Statics<'_> {
    pub fn new(user: &Module<'_>) -> Self {
        Self {
            has_variables: user.variables().into_iter().any(is_changeable),
            placed: FxHashMap::default(),
            data: ProgramData::default(),
            is_sealed: false,
            held: BTreeMap::new(),
        }
    }

    /// Lets no more variables be placed. Gives the size of the tables so far.
    pub fn seal(&mut self) -> usize {
        self.is_sealed = true;
        self.data.constants.len()
    }

    /// Gives the program's kernels what they share, now that all are imported.
    pub fn share<'k>(&mut self, kernels: impl Iterator<Item = &'k mut Kernel>) {
        let data = Arc::new(std::mem::take(&mut self.data));
        for kernel in kernels {
            kernel.data = data.clone();
            if let Some((Role::Variables, buffer)) = kernel.signature.implicit.first_mut() {
                buffer.data.size = data.variable_bytes;
            }
        }
    }

    /// Those whose address may be found in memory.
    pub fn escaped<'k>(mut self, kernels: impl Iterator<Item = &'k Kernel>) -> Vec<Region> {
        self.held.extend(kernels.flat_map(addressed_statics).map(|it| (it.address, it.clone())));
        self.held.into_values().collect()
    }
}

fn is_changeable(variable: Item<'_>) -> bool {
    let is_defined = variable.initial_contents().is_some();
    let is_global = variable.ty().kind() == Kind::Pointer(space::GLOBAL);
    is_defined && is_global && variable.constant_contents().is_none()
}

impl<'a> Importer<'a, '_> {
    /// Adds the parameter for the program's variables, if it has any.
    pub(super) fn declare_variables(&mut self) -> Result<()> {
        if !self.statics.has_variables {
            return Ok(());
        }
        let data = DataType::new("variables", 0, ARRAY_ALIGN, Shape::Opaque);
        let kind = ParamKind::Buffer { written: true };
        let signature = &mut self.new.kernel.signature;
        signature.implicit.push((Role::Variables, Param { name: data.name.clone(), kind, data }));
        self.check_block("the program's variables")
    }

    /// Gives each `local` array of the program its region now. One that is too large may be another
    /// kernel's, so it is refused only where it is used.
    pub(super) fn declare_local_arrays(&mut self) {
        let mut arrays = self.modules.user.variables();
        arrays.retain(|variable| variable.ty().kind() == Kind::Pointer(space::LOCAL));
        arrays.into_iter().for_each(|array| _ = self.global(array));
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
        let (array, size) = (self.array(name, Space::Global, ty), self.layout.size(ty));
        let is_table = variable.constant_contents().is_some();
        if variable.ty().kind() == Kind::Pointer(space::LOCAL) {
            self.check_room(&array, 0, "local", self.target.max_local_bytes().into())?;
            let id = self.new.kernel.add_region(Region { space: Space::Local, ..array });
            self.variables.insert(variable, id);
            return Ok(id);
        } else if is_table {
            self.check_room(&array, self.table_bytes, "constant", MAX_KERNEL_BYTES)?;
            self.table_bytes += size;
        } else if !is_changeable(variable) {
            return self.refuse(format_args!("`{name}` is declared, but not defined"));
        }
        let (region, is_new) = match self.statics.placed.get(&variable) {
            Some(Ok(region)) => (region.clone(), false),
            Some(Err(reason)) => {
                return Err(self.new.kernel.unsupported(reason.clone()));
            }
            None => (self.place_static(variable, Region { writable: !is_table, ..array })?, true),
        };
        let id = self.new.kernel.add_static(region.clone());
        self.variables.insert(variable, id);
        if let Some(contents) = variable.initial_contents().filter(|_| is_new) {
            let written = self.initialise(contents, region.offset, region.writable);
            if let Err(CompileError::Unsupported { reason, .. }) = &written {
                self.statics.placed.insert(variable, Err(reason.clone()));
            }
            written?;
        }
        Ok(id)
    }

    /// Fails unless `region` fits a kind of memory, of whose `limit` some bytes are `used`.
    pub(super) fn check_room(
        &self,
        region: &Region,
        used: u64,
        memory: &str,
        limit: u64,
    ) -> Result<()> {
        let (name, size) = (&region.name, region.size.unwrap_or(0));
        if size.saturating_add(used) > limit {
            return self.refuse(format_args!(
                "`{name}` takes {size} bytes, and {memory} memory has {limit}"
            ));
        }
        Ok(())
    }

    fn place_static(&mut self, variable: Item<'a>, array: Region) -> Result<Region> {
        if array.writable && self.statics.is_sealed {
            return self.refuse(format_args!(
                "the variable `{}` has no memory, since only ids or sizes above {} reach it",
                array.name,
                block::MAX_GLOBAL_END
            ));
        }
        let (offset, what) = match array.writable {
            true => (self.statics.data.variable_bytes.into(), "program-scope variables"),
            false => (self.statics.data.constants.len() as u64, "the program's constant tables"),
        };
        let size = array.size.unwrap_or(0).max(1);
        if offset.saturating_add(size) > MAX_PROGRAM_BYTES {
            let name = array.name;
            return self.refuse(format_args!(
                "with `{name}`, {what} take more than {MAX_PROGRAM_BYTES} bytes"
            ));
        }
        let (statics, end) =
            (&mut self.statics, offset + size.next_multiple_of(ARRAY_ALIGN.into()));
        if array.writable {
            statics.data.variable_bytes = end as u32;
        } else {
            statics.data.constants.resize(end as usize, 0);
        }
        let region =
            Region { offset, address: Some(static_address(statics.placed.len())), ..array };
        statics.placed.insert(variable, Ok(region.clone()));
        Ok(region)
    }

    /// Puts `contents` among the constants, or if it is `changeable`, among what variables start as.
    fn initialise(&mut self, contents: Item<'a>, offset: u64, changeable: bool) -> Result<()> {
        let ty = contents.ty();
        if contents.is_undefined() || contents.is_zero() {
            return Ok(());
        }
        if let Some(count) = ty.member_count() {
            let mut members = (0..count).filter_map(|index| Some((contents.member(index)?, index)));
            return members.try_for_each(|(member, index)| {
                self.initialise(member, offset + self.layout.offset(ty, index), changeable)
            });
        }
        let size = self.layout.size(ty) as usize;
        let bits = match contents.integer().or_else(|| contents.float_bits(8 * size as u32)) {
            Some(bits) => bits,
            None => self.initial_value(contents)?,
        };
        let data = &mut self.statics.data;
        let bytes = if changeable { &mut data.variables } else { &mut data.constants };
        let end = offset as usize + size;
        bytes.resize(bytes.len().max(end), 0);
        bytes[offset as usize..end].copy_from_slice(&bits.to_le_bytes()[..size]);
        Ok(())
    }

    /// The bits of a pointer or a constant expression.
    fn initial_value(&mut self, contents: Item<'a>) -> Result<u64> {
        let (parts, kernel) = (self.constant(contents)?, &self.new.kernel);
        let bits: Option<Vec<u64>> = parts.iter().map(|&part| kernel.constant(part)).collect();
        match bits.as_deref() {
            Some(&[bits] | &[0, bits]) => Ok(bits),
            Some(&[id, offset])
                if let region @ Region { address: Some(start), .. } =
                    kernel.region(RegionId(id as u32)) =>
            {
                self.statics.held.insert(region.address, region.clone());
                Ok(start.wrapping_add(offset))
            }
            _ => self
                .refuse("a constant table holds a value that is not known until the kernel runs"),
        }
    }
}
