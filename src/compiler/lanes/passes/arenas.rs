//! Lets a kernel that follows stored pointers reach the arenas that a launch lends it.

use crate::binary::block::{self, Role, Slots};
use crate::binary::{DataType, Param, ParamKind, Shape};
use crate::compiler::lanes::{Kernel, Op, Stmt};

/// Adds the implicit parameters for arenas, if the kernel turns an address into a pointer.
pub fn add_arenas(kernel: &mut Kernel) {
    let is_open = |stmt: &Stmt| matches!(stmt, Stmt::Let(value) if matches!(kernel.op(*value), Some((Op::RegionOf, _))));
    let kinds = [ParamKind::ReadOnly, ParamKind::Buffer { written: true }].repeat(block::ARENAS);
    let bytes = Slots::of(&kernel.signature).bytes + kinds.len() as u32 * 2 * block::SLOT_SIZE;
    if bytes > block::MAX_BYTES || !kernel.body.any(&mut |stmt| is_open(stmt)) {
        return;
    }
    for kind in kinds {
        let data = DataType::new("void", 1, block::ARENA_ALIGN, Shape::Opaque);
        kernel.add_implicit(Role::Arena, Param { name: "arena".into(), kind, data });
    }
}
