//! Code that records a launch's first fault in its status record.

use crate::binary::block::{ENQUEUED_SIZE, GLOBAL_OFFSET, axis_word, status};
use crate::binary::{Site, SiteKind};
use crate::compiler::lanes::{
    Access, AccessKind, Builder, Compare, Kernel, Location, Op, RegionId, Type, Value,
};

/// A check that may have failed.
#[derive(Debug)]
pub(super) struct Fault {
    pub failed: Value,
    pub kind: SiteKind,
    pub location: Location,
    /// The access that was checked, if any.
    pub access: Option<Access>,
}

/// An access to the state word of the status record.
pub(super) fn state_access(new: &mut Builder, kind: AccessKind) -> Access {
    let index = new.word(status::STATE / 4);
    Access { volatile: true, ..Access::new(kind, RegionId::STATUS, index, 4) }
}

/// Appends one rarely taken branch that reports the first of `faults` that failed.
pub(super) fn report(new: &mut Builder, faults: &[Fault]) {
    let any = faults.iter().fold(Value::FALSE, |any, fault| new.or(any, fault.failed));
    new.when(any, true, |new| {
        let (mut state, mut offset) = (new.unused(Type::I32), new.unused(Type::I64));
        for fault in faults.iter().rev() {
            let site = site_number(new, fault);
            let site = new.word(status::FIRST_SITE + site);
            let at = match &fault.access {
                Some(access) => new.byte_offset(access),
                None => new.int(Type::I64, 0),
            };
            (state, offset) =
                (new.select(fault.failed, site, state), new.select(fault.failed, at, offset));
        }
        let running = new.word(status::RUNNING);
        let claim = Access {
            data: [running, state].as_slice().into(),
            ..state_access(new, AccessKind::CompareExchange)
        };
        let before = new.access(claim, Type::I32, 1)[0];
        let (is_first, index) =
            (new.cmp(Compare::Eq, before, running), new.word(status::OFFSET / 8));
        new.store(RegionId::STATUS, index, offset, is_first);
        let (data, index) =
            ((0..3).map(|axis| global_id(new, axis)).collect(), new.word(status::ITEM / 4));
        let item = Access::new(AccessKind::Store, RegionId::STATUS, index, 4);
        new.access(Access { data, mask: is_first, ..item }, Type::I32, 0);
    });
}

fn global_id(new: &mut Builder, axis: usize) -> Value {
    let (group, local) = (new.group_id(axis), new.local_id(axis));
    let [side, offset] =
        [ENQUEUED_SIZE, GLOBAL_OFFSET].map(|field| new.launch(Type::I32, axis_word(field, axis)));
    let id = new.multiply_add(group, side, local);
    new.binary(Op::Add, id, offset)
}

impl Kernel {
    /// Describes a check of `region`, which is [`RegionId::NOWHERE`] if it checks no memory.
    pub fn site(&self, kind: SiteKind, location: Location, region: RegionId) -> Site {
        let region = (region != RegionId::NOWHERE).then(|| self.region(region));
        let array = region.filter(|region| region.param.is_none());
        Site {
            kind,
            name: region.map(|region| region.name.clone()).unwrap_or_default(),
            param: region.and_then(|region| region.param),
            element_bytes: region.map_or(1, |region| region.element_bytes),
            array_bytes: array.and_then(|region| region.size),
            file: self.files.get(location.file as usize).cloned().unwrap_or_default(),
            line: location.line,
            text: String::new(),
        }
    }
}

fn site_number(new: &mut Builder, fault: &Fault) -> u32 {
    let kernel = &mut new.kernel;
    let region = fault.access.as_ref().map_or(RegionId::NOWHERE, |access| access.region);
    let site = kernel.site(fault.kind, fault.location, region);
    if kernel.sites.last() != Some(&site) {
        kernel.sites.push(site);
    }
    kernel.sites.len() as u32 - 1
}

/// Whether the kernel reads the status record, to find out if it should stop.
pub fn polls(kernel: &Kernel) -> bool {
    kernel
        .body
        .accesses()
        .iter()
        .any(|access| access.region == RegionId::STATUS && !access.writes())
}
