//! The text form of the lane IR. `parse` reads it back.

use std::fmt::{Display, Formatter, Result};

use super::names::{self, word};
use super::{Access, Block, Check, Def, Fault, Intent, Kernel, Region, Stmt, Suspect, Type, Value};
use crate::binary::{Bounds, Facts};

impl Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(&word(self))
    }
}

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "kernel {}", self.signature.name)?;
        if let Some([x, y, z]) = self.group {
            write!(f, " group {x} {y} {z}")?;
        }
        let Facts { words, bounds, distinct, aligned, small, .. } = &self.facts;
        let flags = [
            (distinct, " distinct"),
            (aligned, " aligned"),
            (small, " small"),
            (&self.waits, " waits"),
        ];
        flags.into_iter().filter(|it| *it.0).try_for_each(|(_, flag)| f.write_str(flag))?;
        words.iter().try_for_each(|(offset, value)| write!(f, " word {offset}={value}"))?;
        for (offset, Bounds { lo, hi, zeros }) in bounds {
            write!(f, " bounds {offset} {lo} {hi} {zeros}")?;
        }
        writeln!(f)?;
        let accesses = self.body.accesses();
        for (id, region) in self.regions.iter().enumerate() {
            if accesses.iter().any(|access| access.region.index() == id) {
                write_region(f, id, region)?;
            }
        }
        Printer { kernel: self, f, indent: 0 }.block(&self.body)?;
        writeln!(f)
    }
}

/// ` key value`, or nothing if there is no value.
fn field(key: &str, value: Option<impl Display>) -> String {
    value.map(|value| format!(" {key} {value}")).unwrap_or_default()
}

fn write_region(f: &mut Formatter<'_>, id: usize, region: &Region) -> Result {
    let Region { name, offset, align, .. } = region;
    write!(f, "region @{id} {} offset {offset} align {align}", word(&region.space))?;
    write!(f, "{}{}", field("slot", region.slot), field("size", region.size))?;
    let comment = field("#", Some(name).filter(|name| !name.is_empty()));
    writeln!(f, "{}{comment}", if region.writable { " writable" } else { "" })
}

struct Printer<'a, 'b> {
    kernel: &'a Kernel,
    f: &'a mut Formatter<'b>,
    indent: usize,
}

impl Printer<'_, '_> {
    fn value(&self, value: Value) -> String {
        let ty = self.kernel.ty(value);
        match *self.kernel.def(value) {
            Def::Const(bits) if ty == Type::F32 => {
                format!("{:?}:{ty}", f32::from_bits(bits as u32))
            }
            Def::Const(bits) if ty == Type::F64 => format!("{:?}:{ty}", f64::from_bits(bits)),
            Def::Const(bits) => format!("{}:{ty}", ty.signed(bits)),
            Def::Unused => format!("_:{ty}"),
            _ => format!("%{}", value.0),
        }
    }

    fn uses(&self, values: &[Value]) -> String {
        format!(
            "({})",
            values.iter().map(|&value| self.value(value)).collect::<Vec<_>>().join(", ")
        )
    }

    fn definitions(&self, values: &[Value]) -> String {
        let typed = values.iter().map(|&value| format!("%{}:{}", value.0, self.kernel.ty(value)));
        typed.collect::<Vec<_>>().join(", ")
    }

    fn new_line(&mut self) -> Result {
        write!(self.f, "\n{:1$}", "", 2 * self.indent)
    }

    fn block(&mut self, block: &Block) -> Result {
        write!(self.f, "{{")?;
        self.indent += 1;
        for stmt in &block.stmts {
            self.new_line()?;
            self.stmt(stmt)?;
        }
        if !block.yields.is_empty() {
            self.new_line()?;
            write!(self.f, "yield {}", self.uses(&block.yields))?;
        }
        self.indent -= 1;
        self.new_line()?;
        write!(self.f, "}}")
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result {
        if !stmt.results().is_empty() {
            write!(self.f, "{} = ", self.definitions(stmt.results()))?;
        }
        write!(self.f, "{}", self.head(stmt))?;
        for (position, block) in stmt.blocks().enumerate() {
            match position {
                0 => write!(self.f, " ")?,
                _ if *block == Block::default() => continue,
                _ => write!(self.f, " else ")?,
            }
            self.block(block)?;
        }
        Ok(())
    }

    /// What stands between a statement's results and its blocks.
    fn head(&self, stmt: &Stmt) -> String {
        let operands = self.uses(&stmt.operands(self.kernel));
        match stmt {
            Stmt::Let(value) => {
                let name = self.kernel.op(*value).map(|(op, _)| word(&op));
                format!("{} {operands}", name.unwrap_or_default())
            }
            Stmt::Access(access) => self.access(access),
            Stmt::Check(check) => self.check(check),
            Stmt::If(branch) => format!("if{} {operands}", if branch.cold { ".cold" } else { "" }),
            Stmt::Loop(repeat) => {
                let trips = field("trips", repeat.notes.max_trips);
                format!("loop {operands} as ({}){trips}", self.definitions(&repeat.params))
            }
            Stmt::Break(exit) => {
                format!("break {} if {}", self.uses(&exit.values), self.value(exit.condition))
            }
            Stmt::Barrier { global, .. } => {
                format!("barrier{}", if *global { ".global" } else { "" })
            }
            Stmt::Fence => "fence".to_owned(),
            Stmt::Collective(it) => format!("{}.{} {operands}", word(&it.kind), word(&it.combine)),
            Stmt::SubGroup(operation) => {
                let kind = names::of_sub_group(operation.kind, '.');
                format!("sub_group.{}.{kind} {operands}", operation.size)
            }
        }
    }

    fn access(&self, access: &Access) -> String {
        let Access { region, scale, displacement, width, align, mask, tokens, .. } = access;
        let (kind, index, data) =
            (word(&access.kind), self.value(access.index), self.uses(&access.data));
        let place = format!("@{} [{index} * {scale} + {displacement}]", region.0);
        let volatile = if access.volatile { " volatile" } else { "" };
        let intent = match access.intent {
            Intent::Needed => String::new(),
            other => format!(" {}", word(&other)),
        };
        let mask = field("where", (*mask != Value::TRUE).then(|| self.value(*mask)));
        let tokens = field("after", (!tokens.is_empty()).then(|| self.uses(tokens)));
        format!("{kind} {place} {data} width {width} align {align}{volatile}{intent}{mask}{tokens}")
    }

    fn check(&self, check: &Check) -> String {
        let text = format!("check {} else ", self.uses(&[check.holds]));
        let Some(Fault { site, scale, displacement, item, suspects }) = check.fault() else {
            return text + &word(&check.failure);
        };
        let text =
            format!("{text}fault {site} * {scale} + {displacement} item {}", self.uses(item));
        suspects.iter().fold(text, |text, &Suspect { active, holds, index, offset: [x, y, z] }| {
            format!("{text} suspect {} {x} {y} {z}", self.uses(&[active, holds, index]))
        })
    }
}
