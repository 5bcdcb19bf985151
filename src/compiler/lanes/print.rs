//! The text form of the lane IR. `parse` reads it back.

use std::fmt::{Display, Formatter, Result};

use super::names::{self, word};
use super::{Access, Block, Def, Kernel, Region, Stmt, Type, Value};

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

fn write_region(f: &mut Formatter<'_>, id: usize, region: &Region) -> Result {
    write!(
        f,
        "region @{id} {} offset {} align {}",
        word(&region.space),
        region.offset,
        region.align
    )?;
    if let Some(slot) = region.slot {
        write!(f, " slot {slot}")?;
    }
    if let Some(size) = region.size {
        write!(f, " size {size}")?;
    }
    let comment = if region.name.is_empty() { "" } else { " # " };
    writeln!(f, "{}{comment}{}", if region.writable { " writable" } else { "" }, region.name)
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
        let operands = self.uses(&stmt.operands(self.kernel));
        match stmt {
            Stmt::Let(value) => {
                let name = self.kernel.op(*value).map(|(op, _)| word(&op));
                write!(self.f, "{} {operands}", name.unwrap_or_default())
            }
            Stmt::Access(access) => self.access(access),
            Stmt::If(branch) => {
                write!(self.f, "if{} {operands} ", if branch.cold { ".cold" } else { "" })?;
                self.block(&branch.then)?;
                if branch.otherwise == Block::default() {
                    return Ok(());
                }
                write!(self.f, " else ")?;
                self.block(&branch.otherwise)
            }
            Stmt::Loop(repeat) => {
                write!(self.f, "loop {operands} as ({}) ", self.definitions(&repeat.params))?;
                if let Some(trips) = repeat.notes.max_trips {
                    write!(self.f, "trips {trips} ")?;
                }
                self.block(&repeat.body)
            }
            Stmt::Break(exit) => write!(
                self.f,
                "break {} if {}",
                self.uses(&exit.values),
                self.value(exit.condition)
            ),
            Stmt::Barrier { global, .. } => {
                write!(self.f, "barrier{}", if *global { ".global" } else { "" })
            }
            Stmt::Fence => write!(self.f, "fence"),
            Stmt::Collective(collective) => write!(
                self.f,
                "{}.{} {operands}",
                word(&collective.kind),
                word(&collective.combine)
            ),
            Stmt::SubGroup(operation) => {
                let kind = names::of_sub_group(operation.kind, '.');
                write!(self.f, "sub_group.{}.{kind} {operands}", operation.size)
            }
        }
    }

    fn access(&mut self, access: &Access) -> Result {
        let Access { region, scale, displacement, width, align, .. } = access;
        let (kind, index, data) =
            (word(&access.kind), self.value(access.index), self.uses(&access.data));
        write!(
            self.f,
            "{kind} @{} [{index} * {scale} + {displacement}] {data} width {width} align {align}",
            region.0
        )?;
        if access.volatile {
            write!(self.f, " volatile")?;
        }
        if access.mask != Value::TRUE {
            write!(self.f, " where {}", self.value(access.mask))?;
        }
        Ok(())
    }
}
