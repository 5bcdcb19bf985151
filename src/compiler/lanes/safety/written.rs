//! Notes in the signature what a kernel may write, from which launches are ordered and checked.

use std::collections::BTreeSet;

use crate::binary::ParamKind;
use crate::binary::block::{Role, Slots};
use crate::compiler::lanes::{Access, AccessKind, Kernel, Space, Values};

/// The volatile load or store that an atomic on a buffer amounts to, if it changes nothing or
/// nothing looks at the old value. That is how `atomic_or(p, 0)` and `atomic_store` arrive here.
pub fn as_load_or_store(kernel: &Kernel, access: &Access) -> Option<Access> {
    let region = kernel.region(access.region);
    let changes_nothing = match access.kind {
        _ if region.space != Space::Global || region.param.is_none() => return None,
        AccessKind::Exchange if access.results.is_empty() => {
            return Some(Access { kind: AccessKind::Store, volatile: true, ..access.clone() });
        }
        AccessKind::Atomic(combine) => {
            let ty = kernel.element_type(access);
            ty.is_integer() && kernel.constant(access.data[0]) == Some(combine.identity(ty))
        }
        AccessKind::CompareExchange => access.data[0] == access.data[1],
        AccessKind::Load | AccessKind::Store | AccessKind::Exchange => false,
    };
    let (kind, data) = (AccessKind::Load, Values::new());
    changes_nothing.then(|| Access { kind, data, volatile: true, ..access.clone() })
}

/// Pointers must have been resolved.
pub fn note_written_buffers(mut kernel: Kernel) -> Kernel {
    let [mut used, mut written, mut updated] = [(); 3].map(|()| BTreeSet::new());
    for access in kernel.body.accesses() {
        let slot = kernel.region(access.region).slot;
        used.extend(slot);
        written.extend(slot.filter(|_| access.writes()));
        let is_atomic = access.is_atomic();
        updated.extend(slot.filter(|_| is_atomic && as_load_or_store(&kernel, access).is_none()));
    }
    let slots = Slots::of(&kernel.signature).offsets;
    let signature = &mut kernel.signature;
    signature.updated = (0..slots.len()).filter(|&at| updated.contains(&slots[at])).collect();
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
            param.data.size = 0;
        }
    }
    kernel
}
