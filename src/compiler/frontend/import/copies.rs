//! Copies and fills of many bytes, as words.

use super::Importer;
use crate::compiler::lanes::{Compare, LoopNotes, Op, RegionId, Type, Value, Values};

/// A longer copy or fill becomes a loop.
const MAX_INLINE_COPY: u64 = 1024;

/// What a copy or fill writes.
#[derive(Clone, Copy)]
pub(super) enum Contents<'p> {
    From(&'p [Value]),
    Byte(Value),
}

impl Importer<'_, '_> {
    /// Cuts `size` bytes at `pointer` into words, as offset and width. A private variable's 64-bit
    /// fields stay whole, so that its pointers are still recognised after a copy.
    pub(super) fn words(&self, pointer: &[Value], size: u64, align: u32) -> Vec<(u64, u32)> {
        let constant = |value: Value| self.new.kernel.constant(value);
        let declared = constant(pointer[0])
            .and_then(|id| self.declared.get(&RegionId(id as u32)))
            .zip(constant(pointer[1]));
        let fields = declared.and_then(|(&ty, start)| Some((self.scalars(ty).ok()?, start)));
        let is_64_bit = |offset: u64| {
            fields.as_ref().is_some_and(|(fields, start)| {
                let at = start.wrapping_add(offset);
                at % 8 == 0
                    && fields.iter().any(|&(field, ty)| field == at && self.layout.size(ty) == 8)
            })
        };
        let (mut words, mut offset) = (Vec::new(), 0);
        while offset < size {
            let widest =
                if align >= 8 && offset % 8 == 0 && is_64_bit(offset) { 8 } else { align.min(4) };
            let width = widest.min(1 << (size - offset).ilog2());
            words.push((offset, width));
            offset += u64::from(width);
        }
        words
    }

    /// `memcpy` or `memset`, where both pointers are aligned to `align`.
    pub(super) fn fill(
        &mut self,
        target: &[Value],
        contents: Contents<'_>,
        size: Value,
        align: u32,
    ) {
        if let Some(size) = self.new.kernel.constant(size).filter(|&size| size <= MAX_INLINE_COPY) {
            let mut words = self.words(target, size, align);
            if let Contents::From(source) = contents {
                words = [words, self.words(source, size, align)]
                    .into_iter()
                    .min_by_key(Vec::len)
                    .unwrap_or_default();
            }
            let values: Values = words
                .iter()
                .map(|&(offset, width)| self.word_of(contents, offset, width))
                .collect();
            return words.into_iter().zip(values).for_each(|((offset, width), value)| {
                let place = self.access(target, offset, width);
                self.write(place, &[value]);
            });
        }
        let width = align.min(4).min(1 << self.new.range(size).zeros);
        let (size, zero) = (self.new.convert_unsigned(size, Type::I64), self.new.int(Type::I64, 0));
        let offset = self.new.open_loop(&[zero], &[])[0];
        let done = self.new.cmp(Compare::BelowEq, size, offset);
        self.new.break_if(done, &[]);
        let mut moved =
            |pointer: &[Value]| [pointer[0], self.new.binary(Op::Add, pointer[1], offset)];
        let target = moved(target);
        let contents = match contents {
            Contents::From(source) => Contents::From(&moved(source)),
            byte => byte,
        };
        let (value, place) = (self.word_of(contents, 0, width), self.access(&target, 0, width));
        self.write(place, &[value]);
        let next = self.new.binary_int(Op::Add, offset, width.into());
        self.new.close_loop(&[next], &[], LoopNotes::default());
    }

    fn word_of(&mut self, contents: Contents<'_>, offset: u64, width: u32) -> Value {
        let ty = if width == 8 { Type::I64 } else { Type::I32 };
        match contents {
            Contents::From(source) => {
                let load = self.access(source, offset, width);
                self.new.access(load, ty, 1)[0]
            }
            Contents::Byte(byte) => {
                let byte = self.new.convert_unsigned(byte, ty);
                self.new.binary_int(Op::Mul, byte, 0x0101_0101_0101_0101)
            }
        }
    }
}
