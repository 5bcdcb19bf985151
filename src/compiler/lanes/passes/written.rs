//! Notes in the signature what a kernel may write, from which launches are ordered.

use std::collections::BTreeSet;

use crate::binary::ParamKind;
use crate::binary::block::{Role, Slots};
use crate::compiler::lanes::{Kernel, Space};

/// Pointers must have been resolved.
pub fn note_written_buffers(kernel: &mut Kernel) {
    let (mut used, mut written) = (BTreeSet::new(), BTreeSet::new());
    for access in kernel.body.accesses() {
        let slot = kernel.region(access.region).slot;
        used.extend(slot);
        written.extend(slot.filter(|_| access.writes()));
    }
    let slots = Slots::of(&kernel.signature).offsets;
    let signature = &mut kernel.signature;
    let mut unwritten = BTreeSet::new();
    for (position, &slot) in slots.iter().enumerate() {
        let kind = signature.param_mut(position).map(|param| &mut param.kind);
        if let Some(ParamKind::Buffer { written: is_written }) = kind {
            *is_written = written.contains(&slot);
            unwritten.extend((!*is_written).then_some(slot));
        }
    }
    for region in kernel.regions.iter_mut().filter(|region| region.space == Space::Global) {
        region.writable &= region.slot.is_none_or(|slot| !unwritten.contains(&slot));
    }
    // A kernel that touches no variable need not wait for those that do.
    for ((role, param), slot) in signature.implicit.iter_mut().zip(&slots[signature.params.len()..])
    {
        if *role == Role::Variables && !used.contains(slot) {
            (param.data.size, signature.variables) = (0, Vec::new());
        }
    }
}
