//! Finds the source lines where a variant loses speed, once its accesses have their checks.

use rustc_hash::FxHashSet;

use super::{Access, AccessKind, Block, If, Kernel, Scope, Space, Stmt, Variance};
use crate::binary::block::status;
use crate::binary::{SiteKind, Slowdown, SpeedNote, Target};

/// A file, a line and an array.
type Place<'a> = (&'a str, u32, &'a str);

/// The notes, in source order. Rarely taken branches give none.
pub fn speed_notes(kernel: &Kernel, target: Target) -> Vec<SpeedNote> {
    let variance = Variance::of(kernel, Scope::Thread);
    let mut finder = Finder { kernel, target, variance, found: FxHashSet::default() };
    let checks = finder.block(&kernel.body, false).checked;
    let checks = checks.into_iter().map(|place| (place, Slowdown::CheckInLoop));
    let note = |((file, line, name), cause): (Place<'_>, _)| SpeedNote {
        file: file.into(),
        line,
        cause,
        name: name.into(),
    };
    let mut notes: Vec<_> = finder.found.into_iter().chain(checks).map(note).collect();
    notes.sort();
    let mut spilled = FxHashSet::default();
    notes.retain(|note| note.cause != Slowdown::Spill || spilled.insert(note.name.clone()));
    notes
}

/// The places in a block's loops that are accessed, and those that are checked.
#[derive(Default)]
struct InLoops<'a> {
    accessed: FxHashSet<Place<'a>>,
    checked: FxHashSet<Place<'a>>,
}

impl InLoops<'_> {
    fn add(&mut self, other: Self) {
        self.accessed.extend(other.accessed);
        self.checked.extend(other.checked);
    }
}

struct Finder<'a> {
    kernel: &'a Kernel,
    target: Target,
    variance: Variance,
    found: FxHashSet<(Place<'a>, Slowdown)>,
}

impl<'a> Finder<'a> {
    fn block(&mut self, block: &Block, in_loop: bool) -> InLoops<'a> {
        let mut all = InLoops::default();
        for stmt in &block.stmts {
            match stmt {
                Stmt::Access(access) if access.is_fault_note() => {
                    all.checked.extend(self.check(access).filter(|_| in_loop));
                }
                Stmt::Access(access) => {
                    all.accessed.extend(self.access(access).filter(|_| in_loop))
                }
                Stmt::Loop(repeat) => all.add(self.block(&repeat.body, true)),
                Stmt::If(branch) => all.add(self.branch(branch, in_loop)),
                _ => {}
            }
        }
        all
    }

    fn branch(&mut self, branch: &If, in_loop: bool) -> InLoops<'a> {
        let mut otherwise = self.block(&branch.otherwise, in_loop);
        if branch.cold {
            let reports = branch.then.stmts.iter().filter_map(|stmt| match stmt {
                Stmt::Access(access) if in_loop && access.is_fault_note() => self.check(access),
                _ => None,
            });
            otherwise.checked.extend(reports);
            return otherwise;
        }
        // Where the compiler made two copies of an access, the one without a check is the usual one.
        let mut then = self.block(&branch.then, in_loop);
        let is_spared = |place, side: &InLoops<'_>| {
            side.accessed.contains(&place) && !side.checked.contains(&place)
        };
        then.checked.retain(|&place| !is_spared(place, &otherwise));
        otherwise.checked.retain(|&place| !is_spared(place, &then));
        then.add(otherwise);
        then
    }

    /// The place whose bounds a fault note is about.
    fn check(&self, note: &Access) -> Option<Place<'a>> {
        let number = self.kernel.constant(note.data[0])?.checked_sub(status::FIRST_SITE.into())?;
        let site = self.kernel.sites.get(number as usize)?;
        matches!(site.kind, SiteKind::LoadOutOfBounds | SiteKind::StoreOutOfBounds)
            .then_some((&site.file, site.line, &site.name))
    }

    /// Notes what is slow about an access, and gives its place. An image's layout is not the
    /// kernel's to change, so it has none.
    fn access(&mut self, access: &Access) -> Option<Place<'a>> {
        let (kernel, line) = (self.kernel, access.location.line);
        let region = kernel.region(access.region);
        let is_own = line > 0 && kernel.image_kind(access.region).is_none();
        let file = kernel.files.get(access.location.file as usize).filter(|_| is_own)?;
        let place = (file.as_str(), line, region.name.as_str());
        let cause = match (region.space, access.kind) {
            (Space::Private, _) => Some(Slowdown::Spill),
            (Space::Local, _) if !self.target.is_cpu() => None,
            _ if self.variance.is_dense(access) => None,
            (_, AccessKind::Load) => Some(Slowdown::Gather),
            (_, AccessKind::Store) => Some(Slowdown::Scatter),
            _ => None,
        };
        self.found.extend(cause.map(|cause| (place, cause)));
        Some(place)
    }
}
