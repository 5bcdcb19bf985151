//! Each call keeps its own copy of a [tally](crate::compiler::lanes::passes::tallies), which needs
//! no locked instructions, and combines that into the real one at its end.

use super::Cpu;
use crate::compiler::backend::llvm::{Lowering, Reg, Ty};
use crate::compiler::lanes::AccessKind;
use crate::compiler::lanes::passes::Tally;

fn identity(tally: Tally) -> Reg {
    Ty::of(tally.ty).constant(tally.combine.identity(tally.ty))
}

impl Cpu<'_> {
    /// Points the tallies' regions at fresh copies, and returns where the real ones are.
    pub(super) fn open_tallies(&mut self) -> Vec<String> {
        // A tally whose atomics all proved dead has no base.
        self.tallies.retain(|tally| !self.bases[tally.region.index()].is_empty());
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
                cpu.out.line(format!("store {}, {cell}", identity(tally)));
            });
        }
        real
    }

    pub(super) fn close_tallies(&mut self, real: &[String]) {
        for (tally, base) in self.tallies.clone().into_iter().zip(real) {
            self.for_each_cell(tally, |cpu, cell, index| {
                let ty = Ty::of(tally.ty);
                let total = cpu.out.emit(ty, &format!("load {ty}, {cell}"));
                let has_changed = cpu.out.compare("ne", &total, &identity(tally));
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
        self.out.count_to(&header, &index[0], &Ty::I32.constant(tally.cells.into()));
    }
}
