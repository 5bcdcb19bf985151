//! Small arrays that a kernel only ever combines into, such as a histogram's bins. Each call keeps
//! its own copy, which needs no locked instructions, and adds that to the real one at its end.

use super::Cpu;
use crate::compiler::backend::llvm::{Lowering, Reg, Ty};
use crate::compiler::lanes::{AccessKind, Combine, Kernel, RegionId, Space, Stmt, Type};

/// The most stack that the copies may take.
const MAX_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy)]
pub struct Tally {
    pub region: RegionId,
    combine: Combine,
    ty: Type,
    pub cells: u64,
}

/// The arguments that nothing can see changing before the kernel ends.
pub fn tallies(kernel: &Kernel) -> Vec<Tally> {
    let accesses = kernel.body.accesses();
    let is_alone =
        kernel.facts.distinct && !kernel.body.any(&mut |stmt| matches!(stmt, Stmt::Fence));
    let (mut tallies, mut room) = (Vec::new(), MAX_BYTES);
    for (region, id) in kernel.regions.iter().zip((0..).map(RegionId)) {
        let is_argument = is_alone && region.space == Space::Global && region.param.is_some();
        let Some(size) = region.size.filter(|&size| is_argument && size <= room) else { continue };
        let mut own = accesses.iter().filter(|access| access.region == id).peekable();
        let Some(&&first) = own.peek() else { continue };
        let AccessKind::Atomic(combine) = first.kind else { continue };
        let is_alike =
            own.all(|it| (it.kind, it.width) == (first.kind, first.width) && it.results.is_empty());
        let cells = size / u64::from(first.width);
        if is_alike && cells > 0 && region.align >= first.width {
            tallies.push(Tally { region: id, combine, ty: kernel.element_type(first), cells });
            room -= size;
        }
    }
    tallies
}

impl Tally {
    fn identity(self) -> Reg {
        Ty::of(self.ty).constant(self.combine.identity(self.ty))
    }
}

impl Cpu<'_> {
    /// Points the tallies' regions at fresh copies, and returns where the real ones are.
    pub(super) fn open_tallies(&mut self) -> Vec<String> {
        let tallies = self.tallies.clone();
        let swap = |tally: &Tally| {
            let copy = self.out.untyped(&format!(
                "alloca [{} x {}], align 64",
                tally.cells,
                Ty::of(tally.ty)
            ));
            std::mem::replace(&mut self.bases[tally.region.index()], copy)
        };
        let real = tallies.iter().map(swap).collect();
        for tally in tallies {
            self.for_each_cell(tally, |cpu, cell, _| {
                cpu.out.line(format!("store {}, {cell}", tally.identity()));
            });
        }
        real
    }

    pub(super) fn close_tallies(&mut self, real: &[String]) {
        for (tally, base) in self.tallies.clone().into_iter().zip(real) {
            self.for_each_cell(tally, |cpu, cell, index| {
                let ty = Ty::of(tally.ty);
                let total = cpu.out.emit(ty, &format!("load {ty}, {cell}"));
                let has_changed = cpu.out.compare("ne", &total, &tally.identity());
                cpu.choose(&has_changed, None, |cpu, truth| {
                    if truth {
                        let place =
                            cpu.out.untyped(&format!("getelementptr {ty}, ptr {base}, {index}"));
                        let (kind, data) = (AccessKind::Atomic(tally.combine), [total.clone()]);
                        cpu.out.atomic(kind, &format!("ptr {place}"), &data, "");
                    }
                    Vec::new()
                });
            });
        }
    }

    /// Emits a loop over a copy's cells. `body` gets a typed pointer and an index.
    fn for_each_cell(&mut self, tally: Tally, body: impl FnOnce(&mut Self, &str, &Reg)) {
        let (header, index) = self.out.open_loop(vec![Ty::I32.constant(0)]);
        let (ty, base) = (Ty::of(tally.ty), &self.bases[tally.region.index()]);
        let cell = self.out.untyped(&format!("getelementptr {ty}, ptr {base}, {}", index[0]));
        body(self, &format!("ptr {cell}"), &index[0]);
        self.out.count_to(&header, &index[0], &Ty::I32.constant(tally.cells));
    }
}
