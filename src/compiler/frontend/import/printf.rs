//! `printf`: the format is parsed here, and the kernel leaves a [record](printing) of the values.

use super::{Importer, Result, is_pointer};
use crate::binary::block::{self, Role, Slots};
use crate::binary::printing::{self, CELL, Class, Conversion, Piece};
use crate::binary::{DataType, Param, ParamKind, Shape};
use crate::compiler::frontend::format;
use crate::compiler::frontend::llvm::{Item, Kind};
use crate::compiler::lanes::{
    Access, AccessKind, Builder, Combine, Compare, Kernel, Location, Op, RegionId, Stmt, Type,
    Value, Values,
};

/// A format may be chosen at run time, by conditions nested this deep.
const MAX_CHOICES: u32 = 8;

impl<'a> Importer<'a, '_> {
    pub(super) fn printf(&mut self, call: Item<'a>, operands: &[Item<'a>]) -> Result<Values> {
        let Some((&format, arguments)) =
            operands.split_first().filter(|(first, _)| is_pointer(first.ty()))
        else {
            return self.refuse("`printf` needs a format");
        };
        let pointer = self.get(format)?;
        let result = self.print([pointer[0], pointer[1]], arguments, Value::TRUE, MAX_CHOICES)?;
        self.results_for(call, Values::from_elem(result, 1))
    }

    /// Prints where `chosen` is true, with each format that the pointer may stand for.
    fn print(
        &mut self,
        [region, offset]: [Value; 2],
        arguments: &[Item<'a>],
        chosen: Value,
        choices: u32,
    ) -> Result<Value> {
        if let (Some((Op::Select, &[condition, a, b])), 1..) = (self.new.kernel.op(region), choices)
        {
            let (first, second) =
                (self.new.and(chosen, condition), self.new.and_not(chosen, condition));
            let first = self.print([a, offset], arguments, first, choices - 1)?;
            let second = self.print([b, offset], arguments, second, choices - 1)?;
            return Ok(self.new.select(condition, first, second));
        }
        let Some(text) = literal(&self.new.kernel, &self.statics.data.constants, [region, offset])
        else {
            return self.refuse("the format of `printf` must be a string literal");
        };
        let mut pieces = format::parse(text)
            .or_else(|reason| self.refuse(format_args!("in the format of `printf`, {reason}")))?;
        let cells = self.cells(&mut pieces, arguments)?;
        let (buffer, linear_id) = (self.buffer()?, self.wide_linear_id()?);
        let messages = &mut self.new.kernel.signature.printing.get_or_insert_default().messages;
        messages.push(pieces);
        let message = messages.len() as u32 - 1;
        let record = Record { buffer, message, linear_id, cells, location: self.location };
        Ok(record.append(&mut self.new, chosen))
    }

    /// The work-item's global linear id, if the kernel is wide.
    fn wide_linear_id(&mut self) -> Result<Option<Value>> {
        if !self.is_wide {
            return Ok(None);
        }
        let builtin = self.modules.builtins.function("each_get_global_linear_id_void");
        Ok(Some(self.inline(builtin.expect("it is in `work_items.cl`"), Vec::new())?[0]))
    }

    /// The region of the buffer, whose size is fixed so that its accesses need no checks.
    fn buffer(&mut self) -> Result<RegionId> {
        let kernel = &mut self.new.kernel;
        if let Some(slot) = Slots::of_role(&kernel.signature, Role::Printing) {
            let known = kernel.regions.iter().position(|region| region.slot == Some(slot));
            return Ok(RegionId(known.expect("the slot came with a region") as u32));
        }
        let (data, kind) =
            (DataType::of::<u64>("ulong", Shape::Opaque), ParamKind::Buffer { written: true });
        let id = kernel.add_implicit(Role::Printing, Param { name: "printf".into(), kind, data });
        let region = &mut kernel.regions[id.index()];
        (region.param, region.size) = (None, Some(printing::BYTES.into()));
        self.check_block("the buffer of `printf`")?;
        Ok(id)
    }

    /// The cells for the conversions, whose `bits` this fills in. Surplus arguments are ignored.
    fn cells(&mut self, pieces: &mut [Piece], arguments: &[Item<'a>]) -> Result<Values> {
        let (mut cells, mut arguments) = (Values::new(), arguments.iter().zip(2..));
        for piece in pieces {
            let Piece::Conversion(conversion) = piece else { continue };
            let Some((&argument, position)) = arguments.next() else {
                return self.refuse("`printf` has fewer arguments than its format has conversions");
            };
            let Some(elements) = self.printed_elements(conversion, argument)? else {
                let Conversion { count, letter, .. } = *conversion;
                let vector = if count > 1 { format!("v{count}") } else { String::new() };
                return self.refuse(format_args!(
                    "argument {position} of `printf` does not suit `%{vector}{letter}`"
                ));
            };
            cells.extend(elements);
        }
        if cells.len() > printing::MAX_ELEMENTS as usize {
            return self.refuse(format_args!(
                "`printf` prints more than {} numbers",
                printing::MAX_ELEMENTS
            ));
        }
        Ok(cells)
    }

    /// An argument's cells, if it suits the conversion. An integer of any size does, and keeps it.
    fn printed_elements(
        &mut self,
        conversion: &mut Conversion,
        argument: Item<'a>,
    ) -> Result<Option<Values>> {
        let (ty, mut values) = (argument.ty(), self.get_widened(argument)?);
        if ty.member_count().unwrap_or(1) != u64::from(conversion.count) {
            return Ok(None);
        }
        match (conversion.class(), ty.element().kind()) {
            (Some(Class::Signed | Class::Unsigned | Class::Character), Kind::Integer(bits)) => {
                // A `char` or `short` arrives as an `int`, so only its conversion knows its size.
                let may_be_promoted = conversion.count == 1 && bits == i32::BITS;
                if !(may_be_promoted && (1..bits).contains(&conversion.bits)) {
                    conversion.bits = bits;
                }
                for value in &mut values {
                    let whole = self.widen(*value, bits, false);
                    *value = self.new.convert_unsigned(whole, Type::I64);
                }
            }
            (Some(Class::Real), Kind::Half | Kind::Float | Kind::Double) => {
                for value in &mut values {
                    conversion.bits = self.new.ty(*value).bits();
                    let bits = self.new.bitcast(*value, self.new.ty(*value).integer());
                    *value = self.new.convert_unsigned(bits, Type::I64);
                }
            }
            (Some(Class::String), Kind::Pointer(_))
                if may_be_literal(&self.new.kernel, values[0]) =>
            {
                let region = self.new.convert(values[0], Type::I64);
                let high = self.new.binary_int(Op::Shl, region, u32::BITS.into());
                let low = self.new.binary_int(Op::MinUnsigned, values[1], u32::MAX.into());
                values = Values::from_elem(self.new.or(high, low), 1);
            }
            (Some(Class::Pointer), Kind::Pointer(_)) => {
                values = Values::from_elem(self.address(&values), 1)
            }
            _ => return Ok(None),
        }
        Ok(Some(values))
    }
}

/// Completes what the host knows of an imported kernel's printing, if it does any.
pub fn describe_printing(kernel: &mut Kernel) {
    let Some(mut printing) = kernel.signature.printing.take() else { return };
    let ids = 0..kernel.regions.len() as u32;
    printing.arrays = ids.filter_map(|id| Some((id, constant_array(kernel, id.into())?))).collect();
    printing.has_barriers = kernel.body.any(&mut |stmt| matches!(stmt, Stmt::Barrier { .. }));
    kernel.signature.printing = Some(printing);
}

/// What one call leaves in the buffer.
struct Record {
    buffer: RegionId,
    message: u32,
    /// What a wide kernel records in place of the global id.
    linear_id: Option<Value>,
    cells: Values,
    location: Location,
}

impl Record {
    /// Returns what `printf` does: 0, or -1 if the buffer is full.
    fn append(&self, new: &mut Builder, chosen: Value) -> Value {
        let (zero, capacity) = (new.word(0), new.word(printing::CAPACITY));
        // Looking first keeps the count from wrapping, however many calls are refused.
        let look =
            Access { volatile: true, mask: chosen, ..self.access(AccessKind::Load, zero, 0, &[]) };
        let claimed = new.access(look, Type::I32, 1)[0];
        let has_room = new.cmp(Compare::Below, claimed, capacity);
        let claims = new.and(chosen, has_room);
        // In a branch of its own, no earlier fault can end the kernel between claim and record.
        let kept = new.branch(claims, false, |new, truth| {
            Values::from_elem(if truth { self.claim(new) } else { Value::FALSE }, 1)
        })[0];
        let (refused, failure) = (new.and_not(chosen, kept), new.int(Type::I32, -1));
        let note = Access {
            mask: refused,
            displacement: 4,
            ..self.access(AccessKind::Store, zero, 0, &[failure])
        };
        new.access(note, Type::I32, 0);
        new.select(kept, zero, failure)
    }

    /// Returns whether there was still room.
    fn claim(&self, new: &mut Builder) -> Value {
        let (zero, size) =
            (new.word(0), new.word(printing::RECORD_HEADER + self.cells.len() as u32));
        let claim = self.access(AccessKind::Atomic(Combine::Add), zero, 0, &[size]);
        let start = new.access(claim, Type::I32, 1)[0];
        let fits = new.cmp_int(Compare::Below, start, printing::CAPACITY.into());
        new.when(fits, false, |new| self.write(new, start));
        fits
    }

    fn write(&self, new: &mut Builder, start: Value) {
        let mut header = Values::from_elem(new.word(self.message), 1);
        if let Some(id) = self.linear_id {
            let high = new.binary_int(Op::ShrUnsigned, id, u32::BITS.into());
            header.extend([new.convert(id, Type::I32), new.convert(high, Type::I32), new.word(0)]);
        } else {
            header.extend((0..3).map(|axis| new.op(Op::GlobalId(axis), Type::I32, &[])));
        }
        let store = self.access(AccessKind::Store, start, printing::FIRST_RECORD, &header);
        new.access(store, Type::I32, 0);
        for (&value, cell) in
            self.cells.iter().zip(printing::FIRST_RECORD + printing::RECORD_HEADER..)
        {
            let store = Access {
                width: CELL,
                align: CELL,
                ..self.access(AccessKind::Store, start, cell, &[value])
            };
            new.access(store, Type::I64, 0);
        }
    }

    /// An access to words, `cell` cells after the cell `start`.
    fn access(&self, kind: AccessKind, start: Value, cell: u32, data: &[Value]) -> Access {
        Access {
            scale: CELL,
            displacement: (cell * CELL) as i32,
            data: data.into(),
            location: self.location,
            ..Access::new(kind, self.buffer, start, 4)
        }
    }
}

/// Where a region lies in the kernel's constants, if it does.
fn constant_array(kernel: &Kernel, id: u64) -> Option<std::ops::Range<usize>> {
    let region =
        kernel.regions.get(id as usize).filter(|region| region.slot == Some(block::CONSTANTS))?;
    Some(region.offset as usize..(region.offset + region.size?) as usize)
}

fn may_be_literal(kernel: &Kernel, region: Value) -> bool {
    kernel.constant(region).is_none_or(|id| constant_array(kernel, id).is_some())
}

fn literal<'t>(
    kernel: &Kernel,
    tables: &'t [u8],
    [region, offset]: [Value; 2],
) -> Option<&'t [u8]> {
    let array = &tables[constant_array(kernel, kernel.constant(region)?)?];
    Some(printing::string_at(array, kernel.constant(offset)? as usize)?.to_bytes())
}
