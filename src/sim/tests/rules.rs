//! A planted fault for each static rule.

use super::rig::*;
use crate::sim::{Config, Part};

#[test]
#[rustfmt::skip]
fn illegal_regions_are_rejected() {
    assert_rejected(&[
        (BOTH, "mov (4) r10.0<1>:d r4.0<8;8,1>:d", "width is above the execution size"),
        (BOTH, "mov (8) r10.0<1>:d r4.0<4;8,1>:d", "vertical stride must span the row"),
        (BOTH, "mov (8) r10.0<1>:d r4.4<8;8,1>:d", "row of the region crosses a register"),
        (BOTH, "mov (32) r10.0<1>:d r4.0<8;8,1>:d", "more than two registers"),
        (BOTH, "mov (8) r10.0<1>:d r4.0<1;1,1>:d", "width 1 needs horizontal stride 0"),
        (BOTH, "mov (16) r10.0<2>:d r4.0<8;8,1>:d", "more than two registers"),
        (BOTH, "mov (8) r10.0<1>:d r4.0<0;4,0>:d", "scalar region must be"),
        (BOTH, "mov (8) r10.0<1>:w r4.0<8;8,1>:d", "needs a 4-byte stride"),
        (BOTH, "mov (8) r10.0<1>:b r4.0<8;8,1>:d", "needs a 4-byte stride"),
        (BOTH, "add (8) r10.0<1>:b r4.0<8;8,1>:b 1:w", "needs a 2-byte stride"),
        (BOTH, "mov (8) r10.1<2>:w r4.0<8;8,1>:d", "needs 4-byte alignment"),
        (BOTH, "mov (8) r10.0<1>:hf r4.0<8;8,1>:w", "needs a 4-byte stride"),
        (BOTH, "mov (16) r10.0<1>:d r127.0<8;8,1>:d", "runs past r127"),
        (BOTH, "mov (16) r127.0<1>:d r4.0<8;8,1>:d", "runs past r127"),
        (BOTH, "mov (2) f0.0<1>:ud r4.0<2;2,1>:ud", "runs past its register"),
        (BOTH, "mov (8) r10.2<1>:w 0x76543210:v", "vector immediate needs an aligned"),
        (GEN12, "add (16) r4.0<1>:d r4.0<0;1,0>:d 1:w", "first half overwrites"),
    ]);
}

#[test]
#[rustfmt::skip]
fn illegal_types_are_rejected() {
    assert_rejected(&[
        (BOTH, "add (8) r10.0<1>:f r4.0<8;8,1>:f r5.0<8;8,1>:d", "integer and float sources"),
        (BOTH, "and (8) r10.0<1>:f r4.0<8;8,1>:f r5.0<8;8,1>:f", "integers only"),
        (BOTH, "rndd (8) r10.0<1>:d r4.0<8;8,1>:d", "floats only"),
        (BOTH, "bfrev (8) r10.0<1>:uw r4.0<8;8,1>:uw", "dwords only"),
        (BOTH, "mul (8) r10.0<1>:d r4.0<8;8,1>:w r5.0<8;8,1>:d", "dword factor must be src0"),
        (GEN9, "add (4) r10.0<1>:df r4.0<4;4,1>:df r5.0<4;4,1>:f", "double and narrower"),
        (GEN9, "mov (4) r10.0<1>:q r4.0<4;4,1>:b", "no direct conversion"),
        (GEN9, "mov (4) r10.0<4>:hf r4.0<4;4,1>:df", "no direct conversion"),
        (GEN9, "mul (4) r10.0<1>:q r4.0<4;4,1>:q r5.0<4;4,1>:q", "no 64-bit source"),
        (GEN9, "mad (8) r10.0<1>:d r4.0<2;1>:d r5.0<2;1>:d r6.0<1>:d", "floats only"),
        (GEN12, "mul (8) r10.0<1>:d r4.0<8;8,1>:d r5.0<8;8,1>:d", "dword by a dword"),
        (GEN12, "mad (8) r10.0<1>:d r4.0<8;1>:d r5.0<8;1>:d r6.0<1>:d", "dword by a dword"),
        (GEN12, "mul (8) r10.0<1>:d r4.0<8;8,1>:d -r5.0<8;8,1>:w", "takes no modifier"),
        (GEN12, "add (8) r10.0<1>:w r4.0<8;8,1>:w r5.0<8;8,1>:b", "only src0 may be a byte"),
    ]);
}

#[test]
#[rustfmt::skip]
fn illegal_operations_are_rejected() {
    assert_rejected(&[
        (BOTH, "math.iqot (16) r10.0<1>:d r4.0<8;8,1>:d r6.0<8;8,1>:d", "SIMD8 at most"),
        (BOTH, "math.irem (8) r10.0<1>:d -r4.0<8;8,1>:d r6.0<8;8,1>:d", "takes no modifier"),
        (BOTH, "addc (8) r10.0<1>:ud r4.0<8;8,1>:ud 1:ud", "needs AccWrEn"),
        (BOTH, "addc (16) r10.0<1>:ud r4.0<8;8,1>:ud 1:ud {AccWrEn}", "eight dwords"),
        (BOTH, "cmp (8) null<1>:d r4.0<8;8,1>:d 1:d", "needs a condition"),
        (BOTH, "(f0.0) sel (8) (lt)f0.0 r10.0<1>:d r4.0<8;8,1>:d 1:d", "predicate or a condition"),
        (BOTH, "(f0.1) mov (16|M16) r10.0<1>:d 1:d", "flag bits run past"),
        (BOTH, "mov (16|M8) r10.0<1>:d 1:d", "multiple of the execution size"),
        (BOTH, "(W) mov (1) tm0.0<1>:ud 1:ud", "read-only"),
        (BOTH, "illegal", "opcode 0x0 is illegal"),
        (BOTH, "L: | break (16) E E | while (16) L | E:", "must name the loop's while"),
        (GEN9, "math.pow (8) r10.0<1>:f r4.0<8;8,1>:f r5.0<8;8,1>:f | mov (16) r12.0<1>:f 1.0:f", "follows math.pow"),
    ]);
}

#[test]
#[rustfmt::skip]
fn illegal_indirect_operands_are_rejected() {
    assert_rejected(&[
        (BOTH, "mov (1) a0.0<1>:uw 4090:uw | mov (8) r10.0<1>:w r[a0.0]<8;8,1>:w", "runs past r127"),
        (BOTH, "mov (1) a0.0<1>:uw 130:uw | mov (8) r[a0.0]<1>:d 0:d", "misaligned"),
        (BOTH, "mov (1) a0.0<1>:uw 132:uw | mov (16) r10.0<1>:d r[a0.0]<8;8,1>:d", "more than two registers"),
        (BOTH, "mov (16) a0.0<1>:uw 128:uw | mov (16) r10.0<1>:w r[a0.8]<1,0>:w", "runs past a0"),
    ]);
}

/// Faults that the assembler refuses to encode, made by flipping bits of a legal instruction.
#[test]
#[rustfmt::skip]
fn illegal_encodings_are_rejected() {
    let copy = "mov (4) r10.0<1>:d r4.0<4;4,1>:d";
    let sum = "add (8) r10.0<1>:w r4.0<8;8,1>:w 1:w";
    let cases: &[(Part, &str, u128, &str)] = &[
        (Part::TigerLake, copy, 1 << 36 | 1 << 40, "no 64-bit types"),
        (Part::TigerLake, copy, 1 << 48, "stride is 0"),
        (Part::TigerLake, copy, 1 << 67, "misaligned"),
        (Part::TigerLake, copy, 1 << 11, "scoreboard byte"),
        (Part::TigerLake, "math.inv (8) r10.0<1>:f r4.0<8;8,1>:f", 1 << 95, "lacks this operation"),
        (Part::Skylake, copy, 1 << 76, "runs past r127"),
        (Part::Skylake, copy, 1 << 8, "Align16"),
        (Part::Skylake, "add (8) r10.0<1>:f r4.0<8;8,1>:f r32.0<8;8,1>:f", 1 << 89, "may be the accumulator"),
        (Part::TigerLake, "sync.nop null {$1.src}", 7 << 12, "only send and math may take"),
        (Part::Skylake, "(W) jmpi L | L: | nop", 1 << 99, "no instruction starts at"),
        (Part::Skylake, "math.inv (8) r10.0<1>:f r32.0<8;8,1>:f", 1 << 41, "general registers only"),
        (Part::Skylake, sum, 1 << 112, "fill both halves"),
        (Part::Skylake, sum, 1 << 42, "only the last source"),
        (Part::Skylake, sum, 64 ^ 15, "no rotation"),
        (Part::Skylake, "and (8) r10.0<1>:d r4.0<8;8,1>:d 1:d", 1 << 77, "no absolute modifier"),
        (Part::Skylake, "mad (4) r10.0<1>:df r4.0<2;1>:df r5.0<2;1>:df r6.0<1>:df", 1 << 64, "replicate"),
    ];
    for &(part, text, flipped, reason) in cases {
        let mut code = assemble(part, text);
        assert_eq!(Rig::with_code(Config::new(part), &code).run(), Ok(()), "{text}");
        code.iter_mut().zip(flipped.to_le_bytes()).for_each(|(byte, flip)| *byte ^= flip);
        Rig::with_code(Config::new(part), &code).assert_rejects(reason, text);
    }
}

#[test]
fn a_rejection_names_the_offset_the_instruction_and_the_rule() {
    let rig = Rig::new(Part::Skylake, "nop | mov (8|M8) r10.0<1>:w -r4.0<8;8,1>:d");
    let reason = "GPGPU_WALKER: kernel offset 0x10, `mov (8|M8) r10.0:w -r4.0:d`: \
                  a narrowed destination needs a 4-byte stride";
    assert_eq!(rig.run(), Err(reason.into()));
}
