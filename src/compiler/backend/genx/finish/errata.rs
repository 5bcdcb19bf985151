//! Instructions that exist only to avoid faults of the hardware.
//!
//! Three more of Gen12's are handled where they arise: selection guards unmasked sends in divergent
//! code and fences before the end of the thread, and the scoreboard gives that end its wait.

use crate::compiler::backend::genx::isa::*;

pub fn work_around(insts: Vec<Inst>, generation: Generation) -> Vec<Inst> {
    let mut out: Vec<Inst> = Vec::with_capacity(insts.len());
    let uses_accumulator = insts.iter().any(|inst| inst.opcode == Opcode::Mach);
    for inst in insts {
        match generation {
            Generation::Gen9 if follows_division(&out, &inst) => out.push(Inst::bare(Opcode::Nop)),
            Generation::Gen12 if may_be_skipped(&inst) => {
                // Breaks must name the `while` itself, so its label stays with it.
                let is_while =
                    matches!(inst.opcode, Opcode::Branch(Branch { kind: BranchKind::While, .. }));
                out.insert(out.len() - usize::from(is_while), flush_read_suppression());
            }
            Generation::Gen12 if uses_accumulator && ends_thread(&inst) => {
                let accumulator = Reg::new(File::Accumulator, Ty::F);
                out.push(Inst::unmasked(Opcode::Mov, 16, accumulator, &[Operand::Imm(Ty::F, 0)]));
            }
            _ => {}
        }
        out.push(inst);
    }
    out
}

fn ends_thread(inst: &Inst) -> bool {
    inst.message().is_some_and(|message| message.ends_thread)
}

/// On Gen9, what directly follows a float division may not write two registers.
fn follows_division(earlier: &[Inst], inst: &Inst) -> bool {
    let is_real = |inst: &&Inst| !matches!(inst.opcode, Opcode::Pseudo(_));
    let previous = earlier.iter().rev().find(is_real);
    previous.is_some_and(|previous| previous.opcode == Opcode::Math(Math::Divide))
        && inst.written().registers().len() > 1
}

/// Whether one thread of a fused pair may run this while the other does not.
fn may_be_skipped(inst: &Inst) -> bool {
    let is_branch = matches!(inst.opcode, Opcode::Branch(_)) && inst.may_idle;
    let is_load = inst.message().is_some_and(Message::is_load) && !inst.no_mask;
    inst.predicate.is_some() && (is_branch || is_load)
}

/// Reads `r0` through all three source ports, so that none keeps a stale register (Gen12).
fn flush_read_suppression() -> Inst {
    let header = Reg::HEADER.typed(Ty::W);
    let inst = Inst::unmasked(Opcode::Csel, 4, header, &[header.into(); 3]);
    Inst { condition: Some(Condition::Eq), ..inst }
}
