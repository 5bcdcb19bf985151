//! Turns structured markers into branches and labels.

use crate::binary::genx::isa::*;

/// An `if` or a loop whose end has not been reached.
#[derive(Clone, Copy)]
struct Open {
    /// Uses `jmpi`, which Gen12's fused threads cannot.
    jumps: bool,
    /// The `else` arm, or the top of the loop.
    inner: i32,
    end: i32,
    /// Whether a thread may run the code around it with no lanes on.
    outer_may_idle: bool,
}

struct Lowering {
    generation: Generation,
    width: u32,
    out: Vec<Inst>,
    open: Vec<Open>,
    labels: i32,
    may_idle: bool,
}

fn is_marker(inst: Option<&Inst>, marker: Pseudo) -> bool {
    inst.is_some_and(|inst| inst.opcode == Opcode::Pseudo(marker))
}

fn inverted(marker: Inst) -> Inst {
    Inst { predicate: marker.predicate.map(|predicate| !predicate), ..marker }
}

pub fn lower(mut insts: Vec<Inst>, generation: Generation, width: u32) -> Vec<Inst> {
    insts.retain(|inst| inst.opcode != Opcode::Pseudo(Pseudo::Declare));
    let out = Vec::with_capacity(insts.len());
    let mut lowering =
        Lowering { generation, width, out, open: Vec::new(), labels: 0, may_idle: false };
    let mut rest = &insts[..];
    while !rest.is_empty() {
        rest = &rest[lowering.lower_start(rest)..];
    }
    lowering.out
}

impl Lowering {
    /// Lowers the start of `rest`, and says how many instructions that took.
    fn lower_start(&mut self, rest: &[Inst]) -> usize {
        let inst = rest[0];
        match (inst.opcode, self.open.last().copied()) {
            (Opcode::Pseudo(Pseudo::If(flow)), _) => return self.begin_if(flow, rest),
            (Opcode::Pseudo(Pseudo::Loop(flow)), _) => {
                let open = self.begin(flow);
                self.label(open.inner);
            }
            (Opcode::Pseudo(Pseudo::Else), Some(open)) => {
                if !is_marker(rest.get(1), Pseudo::EndIf) {
                    let kind = if open.jumps { BranchKind::Jump } else { BranchKind::Else };
                    self.branch(kind, inst, open.end, open.end);
                }
                self.label(open.inner);
            }
            (Opcode::Pseudo(Pseudo::EndIf), Some(open)) => {
                self.label(open.end);
                if !open.jumps {
                    let next = self.new_label();
                    self.branch(BranchKind::EndIf, inst, next, next);
                    self.label(next);
                }
                self.close(open);
            }
            (Opcode::Pseudo(Pseudo::Leave), Some(open)) => return self.leave(open, rest),
            (Opcode::Pseudo(Pseudo::EndLoop), Some(open)) => self.repeat(open, inst, &[]),
            _ => self.push(inst),
        }
        1
    }

    fn push(&mut self, inst: Inst) {
        self.out.push(Inst { may_idle: self.may_idle, ..inst });
    }

    fn new_label(&mut self) -> i32 {
        self.labels += 1;
        self.labels - 1
    }

    fn label(&mut self, label: i32) {
        self.push(Inst::pseudo(Pseudo::Label(label)));
    }

    /// Emits a branch with the predicate of `marker`.
    fn branch(&mut self, kind: BranchKind, marker: Inst, jump: i32, join: i32) {
        let no_mask = kind == BranchKind::Jump;
        let lanes = if no_mask { 1 } else { self.width as u8 };
        self.push(Inst {
            opcode: Opcode::Branch(Branch { kind, jump, join }),
            lanes,
            no_mask,
            ..marker
        });
    }

    fn begin(&mut self, flow: Flow) -> Open {
        let jumps = (flow, self.generation) == (Flow::Uniform, Generation::Gen9);
        let (inner, end) = (self.new_label(), self.new_label());
        let open = Open { jumps, inner, end, outer_may_idle: self.may_idle };
        self.may_idle |= flow == Flow::Divergent;
        self.open.push(open);
        open
    }

    fn close(&mut self, open: Open) {
        self.may_idle = open.outer_may_idle;
        self.open.pop();
    }

    fn begin_if(&mut self, flow: Flow, rest: &[Inst]) -> usize {
        let skips_then = is_marker(rest.get(1), Pseudo::Else);
        if skips_then && is_marker(rest.get(2), Pseudo::EndIf) {
            return 3;
        }
        let open = self.begin(flow);
        let (marker, other) =
            if skips_then { (inverted(rest[0]), open.end) } else { (rest[0], open.inner) };
        if open.jumps {
            self.branch(BranchKind::Jump, inverted(marker), other, other);
        } else {
            self.branch(BranchKind::If, marker, other, open.end);
        }
        1 + usize::from(skips_then)
    }

    /// Lowers a break, with the copies that lead up to it.
    fn leave(&mut self, open: Open, rest: &[Inst]) -> usize {
        let length = rest.iter().take_while(|inst| !is_marker(Some(inst), Pseudo::Break)).count();
        let (mut copies, marker) = (&rest[1..length], rest[length]);
        if !open.jumps {
            for &copy in std::mem::take(&mut copies) {
                let is_spill_code = copy.message().is_some();
                let guarded = Inst { predicate: marker.predicate, flag: marker.flag, ..copy };
                self.push(if is_spill_code { copy } else { guarded });
            }
        }
        if marker.predicate.is_some() && is_marker(rest.get(length + 1), Pseudo::EndLoop) {
            self.repeat(open, inverted(marker), copies);
            return length + 2;
        }
        if copies.is_empty() {
            let kind = if open.jumps { BranchKind::Jump } else { BranchKind::Break };
            self.branch(kind, marker, open.end, open.end);
        } else {
            let stay = self.new_label();
            if marker.predicate.is_some() {
                self.branch(BranchKind::Jump, inverted(marker), stay, stay);
            }
            copies.iter().for_each(|&copy| self.push(copy));
            self.branch(BranchKind::Jump, Inst { predicate: None, ..marker }, open.end, open.end);
            self.label(stay);
        }
        length + 1
    }

    /// Ends a loop. A thread that falls out of one that jumps runs `copies`.
    fn repeat(&mut self, open: Open, marker: Inst, copies: &[Inst]) {
        if open.jumps {
            self.branch(BranchKind::Jump, marker, open.inner, open.inner);
            copies.iter().for_each(|&copy| self.push(copy));
            self.label(open.end);
        } else {
            self.label(open.end);
            self.branch(BranchKind::While, marker, open.inner, open.inner);
        }
        self.close(open);
    }
}
