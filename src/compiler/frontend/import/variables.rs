//! Program-scope variables that can change. All of a program's lie in one buffer, which every
//! kernel that uses any of them takes as an implicit parameter.

use super::memory::ARRAY_ALIGN;
use super::{Importer, Result};
use crate::binary::block::{self, Role, Slots};
use crate::binary::{DataType, Param, ParamKind, Shape};
use crate::compiler::frontend::llvm::{Item, Kind};
use crate::compiler::frontend::signature::space;
use crate::compiler::lanes::Region;

const MAX_BYTES: u64 = 1 << 30;

pub(super) fn is_changeable(variable: Item<'_>) -> bool {
    let is_defined = variable.initial_contents().is_some();
    let is_global = variable.ty().kind() == Kind::Pointer(space::GLOBAL);
    is_defined && is_global && variable.constant_contents().is_none()
}

impl Importer<'_, '_> {
    /// Lays out the program's variables, if it has any. This comes before any other region is made:
    /// an address holds its region's number, and one kernel may leave it for another.
    pub(super) fn declare_variables(&mut self) -> Result<()> {
        let mut variables = self.modules.user.variables();
        if !variables.iter().copied().any(is_changeable) {
            return Ok(());
        }
        let data = DataType::new("variables", 0, ARRAY_ALIGN, Shape::Opaque);
        let kind = ParamKind::Buffer { written: true };
        let signature = &mut self.new.kernel.signature;
        signature.implicit.push((Role::Variables, Param { name: data.name.clone(), kind, data }));
        if Slots::of(signature).bytes > block::MAX_BYTES {
            return self.refuse("its arguments leave no room for the program's variables");
        }
        variables.retain(|variable| {
            let is_shared =
                matches!(variable.ty().kind(), Kind::Pointer(space::GLOBAL | space::CONSTANT));
            is_shared && variable.initial_contents().is_some()
        });
        variables.into_iter().try_for_each(|variable| self.global(variable).map(drop))
    }

    /// Gives a variable its place in the buffer.
    pub(super) fn place_variable(&mut self, region: Region) -> Result<Region> {
        let signature = &mut self.new.kernel.signature;
        let slot = Slots::of(signature).offsets[signature.params.len()];
        let buffer = &mut signature.implicit[0].1.data;
        let offset = u64::from(buffer.size.next_multiple_of(ARRAY_ALIGN));
        let end = offset.saturating_add(region.size.unwrap_or(0).max(1));
        if end > MAX_BYTES {
            let name = region.name;
            return self.refuse(format_args!(
                "with `{name}`, program-scope variables take more than {MAX_BYTES} bytes"
            ));
        }
        buffer.size = end.next_multiple_of(ARRAY_ALIGN.into()) as u32;
        Ok(Region { slot: Some(slot), offset, ..region })
    }
}
