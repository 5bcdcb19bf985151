//! Where each generation keeps the fields that both have.

use crate::sim::Part;
use crate::sim::bits::Fields;

/// A field's highest and lowest bit.
pub type Bits = (u32, u32);

/// The fields of an operand of an instruction with one or two sources.
pub struct OperandLayout {
    pub ty: Bits,
    /// Set for a general register, clear for an architecture register.
    pub general: u32,
    pub indirect: u32,
    pub register: Bits,
    pub subregister: Bits,
    pub horizontal: Bits,
    pub address_word: Bits,
    /// The low nine bits of an indirect operand's offset, and its sign bit.
    pub address_offset: (Bits, u32),
}

/// The fields that only sources have.
pub struct SourceLayout {
    pub operand: OperandLayout,
    pub immediate: u32,
    pub vertical: Bits,
    pub width: Bits,
    pub absolute: u32,
    pub negate: u32,
}

pub struct Layout {
    pub lanes: Bits,
    /// The first channel, in fours.
    pub channel: Bits,
    pub no_mask: u32,
    pub predicate: Bits,
    pub inverted: u32,
    pub flag: Bits,
    /// The condition, math function, sync function or message target.
    pub function: Bits,
    pub saturate: u32,
    /// On a branch, this bit is the branch control instead.
    pub writes_accumulator: u32,
    pub destination: OperandLayout,
    pub sources: [SourceLayout; 2],
}

#[rustfmt::skip]
const GEN9: Layout = Layout {
    lanes: (23, 21), channel: (13, 11), no_mask: 34, predicate: (19, 16), inverted: 20,
    flag: (33, 32), function: (27, 24), saturate: 31, writes_accumulator: 28,
    destination: OperandLayout {
        ty: (40, 37), general: 35, indirect: 63, register: (60, 53), subregister: (52, 48),
        horizontal: (62, 61), address_word: (60, 57), address_offset: ((56, 48), 47),
    },
    sources: [
        SourceLayout {
            operand: OperandLayout {
                ty: (46, 43), general: 41, indirect: 79, register: (76, 69), subregister: (68, 64),
                horizontal: (81, 80), address_word: (76, 73), address_offset: ((72, 64), 95),
            },
            immediate: 42, vertical: (88, 85), width: (84, 82), absolute: 77, negate: 78,
        },
        SourceLayout {
            operand: OperandLayout {
                ty: (94, 91), general: 89, indirect: 111, register: (108, 101),
                subregister: (100, 96), horizontal: (113, 112), address_word: (108, 105),
                address_offset: ((104, 96), 121),
            },
            immediate: 90, vertical: (120, 117), width: (116, 114), absolute: 109, negate: 110,
        },
    ],
};

#[rustfmt::skip]
const GEN12: Layout = Layout {
    lanes: (18, 16), channel: (21, 19), no_mask: 31, predicate: (27, 24), inverted: 28,
    flag: (23, 22), function: (95, 92), saturate: 34, writes_accumulator: 33,
    destination: OperandLayout {
        ty: (39, 36), general: 50, indirect: 35, register: (63, 56), subregister: (55, 51),
        horizontal: (49, 48), address_word: (63, 60), address_offset: ((58, 50), 59),
    },
    sources: [
        SourceLayout {
            operand: OperandLayout {
                ty: (43, 40), general: 66, indirect: 80, register: (79, 72), subregister: (71, 67),
                horizontal: (65, 64), address_word: (79, 76), address_offset: ((74, 66), 75),
            },
            immediate: 46, vertical: (87, 84), width: (83, 81), absolute: 44, negate: 45,
        },
        SourceLayout {
            operand: OperandLayout {
                ty: (91, 88), general: 98, indirect: 112, register: (111, 104),
                subregister: (103, 99), horizontal: (97, 96), address_word: (111, 108),
                address_offset: ((106, 98), 107),
            },
            immediate: 47, vertical: (119, 116), width: (115, 113), absolute: 120, negate: 121,
        },
    ],
};

impl Layout {
    pub fn of(part: Part) -> &'static Self {
        if part.is_gen12() { &GEN12 } else { &GEN9 }
    }

    /// The encoded type of the instruction's immediate, if it has one.
    pub fn immediate_type(&self, bits: u128) -> Option<u32> {
        let source = self.sources.iter().find(|source| bits.bit(source.immediate))?;
        Some(bits.field(source.operand.ty.0, source.operand.ty.1))
    }
}
