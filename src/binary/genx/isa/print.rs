//! Machine code as text, in the syntax that Intel's `iga64` assembles.

use std::collections::BTreeSet;

use super::fields;
use super::*;

/// The disassembly of `code`. What the compiler never emits is shown as a comment with its bits.
pub fn listing(code: &[u8], generation: Generation) -> String {
    let words = code.as_chunks::<INST_BYTES>().0;
    let placed = || (0i64..).step_by(INST_BYTES).zip(words);
    let mut labels = BTreeSet::new();
    for (at, &word) in placed() {
        if let Some(Inst { opcode: Opcode::Branch(branch), .. }) = decode(word, generation) {
            labels.extend([branch.jump, branch.join].map(|distance| at + i64::from(distance)));
        }
    }
    let mut text = String::new();
    for (at, &word) in placed() {
        if labels.contains(&at) {
            text += &format!("L{at}:\n");
        }
        text += &match decode(word, generation) {
            Some(inst) => Line { inst, generation, at }.text(),
            None => format!("// unknown: {:032x}", u128::from_le_bytes(word)),
        };
        text.push('\n');
    }
    text
}

fn flag_name(flag: Flag) -> String {
    format!("f{}.{}", flag.number / 2, flag.number % 2)
}

/// A register without its region or type.
fn reg_name(reg: Reg) -> String {
    let (offset, bytes) = (u32::from(reg.offset), fields::register_bytes(reg.file));
    let file = match reg.file {
        File::Null => return "null".into(),
        File::General => "r",
        file => fields::ARCHITECTURE.name(file),
    };
    let (negate, abs) = (if reg.negate { "-" } else { "" }, if reg.abs { "(abs)" } else { "" });
    format!("{negate}{abs}{file}{}.{}", offset / bytes, offset % bytes / reg.ty.bytes())
}

fn payload_name(reg: Option<Reg>) -> String {
    match reg {
        Some(reg) if reg.file == File::General => format!("r{}", u32::from(reg.offset) / REG_BYTES),
        _ => "null".into(),
    }
}

fn immediate(ty: Ty, bits: u32) -> String {
    let value = match ty {
        Ty::D => (bits as i32).to_string(),
        Ty::W => (bits as i16).to_string(),
        _ => format!("{bits:#X}"),
    };
    format!("{value}:{}", fields::IMMEDIATE_TYPES.name(ty))
}

struct Line {
    inst: Inst,
    generation: Generation,
    /// The instruction's offset in the code.
    at: i64,
}

impl Line {
    fn text(&self) -> String {
        let (name, operands) = self.operation();
        let size = match self.inst.opcode {
            Opcode::Nop | Opcode::Wait | Opcode::Sync(_) => String::new(),
            Opcode::Branch(Branch { kind: BranchKind::Jump, .. }) => String::new(),
            _ => format!("({}|M{})", self.inst.lanes, self.inst.first_lane),
        };
        let line =
            format!("{:<16} {name:<10} {size:<9} {operands}{}", self.guard(), self.options());
        line.trim_end().into()
    }

    fn guard(&self) -> String {
        let predicate = self.inst.predicate.map(|predicate| {
            let invert = if predicate.invert { "~" } else { "" };
            format!("{invert}{}{}", flag_name(self.inst.flag), fields::VOTES.name(predicate.vote))
        });
        match (self.inst.no_mask, predicate) {
            (false, None) => String::new(),
            (true, None) => "(W)".into(),
            (false, Some(predicate)) => format!("({predicate})"),
            (true, Some(predicate)) => format!("(W&{predicate})"),
        }
    }

    fn operation(&self) -> (String, String) {
        match self.inst.opcode {
            Opcode::Send(message) => self.send(message),
            Opcode::Branch(branch) => {
                let targets = [branch.jump, branch.join];
                let targets = &targets[..=usize::from(fields::has_join(branch.kind))];
                let label = |&distance: &i32| format!("L{}", self.at + i64::from(distance));
                let labels: Vec<_> = targets.iter().map(label).collect();
                let control = if branch.has_branch_control() { ".b" } else { "" };
                (format!("{}{control}", fields::BRANCHES.name(branch.kind)), labels.join(" "))
            }
            Opcode::Sync(kind) => (format!("sync.{}", fields::SYNCS.name(kind)), self.token_list()),
            Opcode::Math(function) => {
                (format!("math.{}", fields::FUNCTIONS.name(function)), self.operands())
            }
            Opcode::Nop => ("nop".into(), String::new()),
            Opcode::Wait => ("wait".into(), self.source(0)),
            opcode => (fields::OPCODES.name(opcode).into(), self.operands()),
        }
    }

    fn token_list(&self) -> String {
        let Operand::Imm(_, mask) = self.inst.src[0] else { return "null".into() };
        let tokens = (0..u32::BITS).filter(|token| mask >> token & 1 == 1);
        format!("({})", tokens.map(|token| format!("${token}")).collect::<Vec<_>>().join(","))
    }

    fn send(&self, message: Message) -> (String, String) {
        let result = payload_name(Some(self.inst.dst));
        let [address, data, _] = self.inst.src.map(|source| payload_name(source.reg()));
        let (lengths, descriptor) = (message.data_regs() << 6, message.descriptor);
        if self.generation == Generation::Gen12 {
            let name = format!("send.{}", fields::UNITS.name(message.unit));
            return (name, format!("{result} {address} {data} {lengths:#X} {descriptor:#010X}"));
        }
        let extended = lengths | u32::from(message.ends_thread) << 5 | message.unit as u32;
        let (name, payloads) = match message.data {
            0 => ("send", address),
            _ => ("sends", format!("{address} {data}")),
        };
        (name.into(), format!("{result}:ud {payloads} {extended:#X} {descriptor:#010X}"))
    }

    fn operands(&self) -> String {
        let Inst { dst, condition, flag, .. } = self.inst;
        let mut text = String::new();
        if let Some(condition) = condition {
            text += &format!("({}){} ", fields::CONDITIONS.name(condition), flag_name(flag));
        }
        text += &format!("{}<{}>:{}", reg_name(dst), dst.stride, fields::TYPES.name(dst.ty));
        for index in 0..self.inst.src.iter().filter(|&&source| source != Operand::None).count() {
            text += &format!(" {}", self.source(index));
        }
        text
    }

    fn source(&self, index: usize) -> String {
        let reg = match self.inst.src[index] {
            Operand::None => return String::new(),
            Operand::Imm(ty, bits) => return immediate(ty, bits),
            Operand::Reg(reg) => reg,
        };
        let [vertical, width, horizontal] = reg.region(self.inst.lanes.into());
        let row = match self.generation {
            Generation::Gen9 => 2,
            Generation::Gen12 => self.inst.lanes.min(8),
        };
        let region = match self.inst.opcode {
            opcode if opcode.is_ternary() && index == 2 => reg.stride.to_string(),
            opcode if opcode.is_ternary() => format!("{};{}", row * reg.stride, reg.stride),
            _ => format!("{vertical};{width},{horizontal}"),
        };
        let name = reg_name(reg);
        let is_logic =
            matches!(self.inst.opcode, Opcode::And | Opcode::Or | Opcode::Xor | Opcode::Not);
        let name = if is_logic { name.replace('-', "~") } else { name };
        format!("{name}<{region}>:{}", fields::TYPES.name(reg.ty))
    }

    fn options(&self) -> String {
        let Inst { opcode, waits, .. } = self.inst;
        let switches = self.generation == Generation::Gen9 && self.inst.switches_thread();
        let options = [
            self.inst.ends_thread().then(|| "EOT".into()),
            (opcode == Opcode::Mach).then(|| "AccWrEn".into()),
            switches.then(|| "Switch".into()),
            (waits.distance > 0).then(|| format!("@{}", waits.distance)),
            waits.token.map(|token| match token {
                Token::Set(token) => format!("${token}"),
                Token::AwaitResult(token) => format!("${token}.dst"),
                Token::AwaitSources(token) => format!("${token}.src"),
            }),
        ];
        let options: Vec<String> = options.into_iter().flatten().collect();
        if options.is_empty() { String::new() } else { format!(" {{{}}}", options.join(",")) }
    }
}
