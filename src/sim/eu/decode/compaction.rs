//! Expands an 8-byte instruction to its 16-byte form.

use super::layout::{Bits, Layout};
use super::tables::*;
use crate::sim::Part;
use crate::sim::bits::{Fields, sign_extend};

/// A field of the compact form, an optional table that it indexes, and the fields of the full
/// form that take the resulting bits, lowest bits first.
struct Spread(Bits, Option<&'static [u64]>, &'static [Bits]);

#[rustfmt::skip]
const GEN9: &[Spread] = &[
    Spread((6, 0), None, &[(6, 0)]),
    Spread((12, 8), Some(GEN9_CONTROL), &[(8, 8), (34, 34), (10, 9), (23, 12), (33, 31)]),
    Spread((17, 13), Some(GEN9_TYPES), &[(46, 35), (94, 89), (63, 61)]),
    Spread((22, 18), Some(GEN9_SUBREGISTERS), &[(52, 48), (68, 64), (100, 96)]),
    Spread((27, 23), None, &[(28, 28), (27, 24)]),
    Spread((34, 30), Some(GEN9_SOURCE), &[(88, 77)]),
    Spread((39, 35), Some(GEN9_SOURCE), &[(120, 109)]),
    Spread((63, 40), None, &[(60, 53), (76, 69), (108, 101)]),
];

#[rustfmt::skip]
const GEN9_TERNARY: &[Spread] = &[
    Spread((6, 0), None, &[(6, 0)]),
    Spread((9, 8), Some(GEN9_TERNARY_CONTROL), &[(28, 8), (34, 32), (36, 35)]),
    Spread((11, 10), Some(GEN9_TERNARY_SOURCES),
        &[(55, 37), (72, 65), (93, 86), (114, 107), (84, 83), (105, 104), (126, 125)]),
    Spread((18, 12), None, &[(62, 56)]),
    Spread((28, 28), None, &[(64, 64)]),
    Spread((42, 31), None, &[(31, 31), (85, 85), (106, 106), (75, 73), (96, 94), (117, 115)]),
    Spread((63, 43), None, &[(82, 76), (103, 97), (124, 118)]),
];

#[rustfmt::skip]
const GEN12: &[Spread] = &[
    Spread((6, 0), None, &[(6, 0)]),
    Spread((23, 8), None, &[(15, 8), (63, 56)]),
    Spread((28, 24), Some(GEN12_CONTROL), &[(28, 16), (34, 31), (95, 92)]),
    Spread((34, 30), Some(GEN12_TYPES), &[(43, 35), (50, 46), (66, 66), (91, 88), (98, 98)]),
    Spread((39, 35), Some(GEN12_SUBREGISTERS), &[(55, 51), (71, 67), (103, 99)]),
    Spread((47, 40), None, &[(79, 72)]),
    Spread((51, 48), Some(GEN12_SOURCE0), &[(45, 44), (65, 64), (87, 80)]),
    Spread((55, 52), Some(GEN12_SOURCE1), &[(97, 96), (121, 112)]),
    Spread((63, 56), None, &[(111, 104)]),
];

#[rustfmt::skip]
const GEN12_TERNARY: &[Spread] = &[
    Spread((6, 0), None, &[(6, 0)]),
    Spread((23, 8), None, &[(15, 8), (63, 56)]),
    Spread((28, 24), Some(GEN12_TERNARY_CONTROL),
        &[(28, 16), (34, 31), (42, 36), (48, 48), (50, 50), (82, 80), (90, 88), (95, 92)]),
    Spread((34, 30), Some(GEN12_TERNARY_SOURCES),
        &[(35, 35), (47, 43), (66, 64), (87, 83), (91, 91), (98, 96), (114, 112)]),
    Spread((39, 35), Some(GEN12_TERNARY_SUBREGISTERS), &[(55, 51), (71, 67), (103, 99), (119, 115)]),
    Spread((63, 40), None, &[(79, 72), (127, 120), (111, 104)]),
];

/// The full form of `compact`, which has three sources if `ternary`.
pub fn expand(part: Part, compact: u128, ternary: bool) -> u128 {
    let spreads = match (part.is_gen12(), ternary) {
        (false, false) => GEN9,
        (false, true) => GEN9_TERNARY,
        (true, false) => GEN12,
        (true, true) => GEN12_TERNARY,
    };
    let mut full = 0;
    for Spread((high, low), table, fields) in spreads {
        let index = compact.field(*high, *low);
        let mut value = u128::from(table.map_or(index.into(), |table| table[index as usize]));
        for (high, low) in *fields {
            full |= u128::from(value.field(high - low, 0)) << low;
            value >>= high - low + 1;
        }
    }
    match Layout::of(part).immediate_type(full).filter(|_| !ternary) {
        Some(ty) => (full << 32 >> 32) | u128::from(immediate(part, compact, ty)) << 96,
        None => full,
    }
}

/// Widens a compact immediate whose type has the encoding `ty`.
fn immediate(part: Part, compact: u128, ty: u32) -> u32 {
    if !part.is_gen12() {
        return sign_extend(compact.field(39, 35) << 8 | compact.field(63, 56), 13) as u32;
    }
    let value = compact.field(63, 52);
    let twice = |word: u32| (word & 0xffff) * 0x1_0001;
    let (float, signed, log_bytes) = (ty.bit(3), ty.bit(2), ty.field(1, 0));
    let extended = if signed { sign_extend(value, 12) as u32 } else { value };
    match (float, log_bytes) {
        (_, 0) => value,
        (true, 1) => twice(value << 4),
        (true, _) => value << 20,
        (false, 1) => twice(extended),
        (false, _) => extended,
    }
}
