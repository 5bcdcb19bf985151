//! Known answers and planted faults for messages.

use super::rig::*;

/// Sets `r6` to a header with the offset `offset`.
fn header(offset: u32) -> String {
    format!("(W) mov (8) r6.0<1>:ud 0:ud | (W) mov (1) r6.2<1>:ud {offset}:ud")
}

/// Sets `r6` and `r7` to eight 64-bit addresses, `r5` bytes past the data plus `offset`.
fn addresses(offset: u32) -> String {
    let first = BASE + DATA + offset;
    format!(
        "{RAMP} | (W) mov (16) r6.0<1>:ud 0:ud | (W) add (8) r6.0<2>:ud r5.0<8;8,1>:ud {first}:ud"
    )
}

#[test]
#[rustfmt::skip]
fn reads_find_the_data() {
    // The data holds 100, 101 and so on from byte 64.
    let from = |offset: u32| format!("{RAMP} | add (8) r6.0<1>:ud r5.0<8;8,1>:ud {offset}:ud");
    let dwords = format!("{RAMP} | add (8) r6.0<1>:ud r4.0<8;8,1>:ud 17:ud");
    assert_results(&[
        (BOTH, &format!("{} | SEND (W) 8 dc0 r10 r6 null 0 0x02180200", header(5)), &[104, 105]),
        (BOTH, &format!("{} | SEND (W) 8 dcro r10 r6 null 0 0x02184200", header(68)), &[101, 102]),
        (BOTH, &format!("{dwords} | SEND 8 dc0 r10 r6 null 0 0x0210C200"), &[101, 102]),
        (BOTH, &format!("{dwords} | SEND 8 dcro r10 r6 null 0 0x0210C200"), &[101, 102]),
        (BOTH, &format!("{} | SEND 8 dc1 r10 r6 null 0 0x02106E00", from(248)), &[146, 147, 0, 0]),
        (BOTH, &format!("{} | SEND 8 dc1 r10 r6 null 0 0x02106DFF", from(DATA + 64)), &[101, 102]),
        (BOTH, &format!("{} | SEND 8 dc1 r10 r6 null 0 0x04146EFF", addresses(64)), &[100, 101]),
    ]);
}

#[test]
#[rustfmt::skip]
fn writes_can_be_read_back() {
    let masked = "(W) mov (1) f0.0<1>:ud 5:ud | SEND (f0.0) 8 dc0 null r0 r5 1 0x020F0003";
    assert_results(&[
        (GEN12, &format!("{RAMP} | {} | SEND (W) 8 dc0 null r6 r5 1 0x020A02FE | SEND (W) 8 dc0 r10 r6 null 0 0x021802FE", header(3)), &[0, 4, 8]),
        (BOTH, &format!("{RAMP} | SEND (W) 8 dc0 null r0 r4 1 0x020E0003 | {masked} | SEND (W) 8 dc0 r10 r0 null 0 0x021C0003"), &[0, 1, 8, 3]),
        (BOTH, &format!("{RAMP} | SEND 8 dc0 null r4 r5 1 0x0202C200 | SEND 8 dc1 r10 r5 null 0 0x02106E00"), &[0, 4, 8]),
    ]);
}

#[test]
fn atomics_return_the_old_value_and_store_the_new() {
    // Memory holds 100 and the operand is -4.
    let minus = |value: i32| -value as u32;
    let cases = [(1, 100), (2, minus(4)), (3, minus(104)), (4, minus(4)), (7, 96), (8, 104)];
    let orders = [(9, minus(104)), (10, 100), (11, minus(4)), (12, minus(4)), (13, 100)];
    for (operation, stored) in cases.into_iter().chain(orders) {
        let text = format!(
            "{} | mov (8) r8.0<1>:d -4:d | SEND 1 dc1 r10 r6 r8 1 {:#x} | \
             SEND 1 dc1 r11 r6 null 0 0x04146EFF | mov (1) r10.1<1>:d r11.0<0;1,0>:d",
            addresses(64),
            0x0414_a0ff | operation << 8,
        );
        assert_results(&[(BOTH, &text, &[100, stored])]);
    }
}

#[test]
#[rustfmt::skip]
fn malformed_sends_are_rejected() {
    let copy = "(W) mov (8) r100.0<1>:ud r0.0<8;8,1>:ud";
    assert_rejected(&[
        (BOTH, &format!("{copy} | SEND (W) 8 ts null r100 null 0 0x02000010 {{EOT,@1}}"), "r112 or above"),
        (BOTH, "SEND (W) 8 ts null r120 null 0 0x02000010 {EOT,@1}", "a copy of r0"),
        (BOTH, "SEND (W) 8 ts null r120 null 0 0x02000010", "EOT goes with"),
        (BOTH, "SEND 8 dc1 r10 r4 null 0 0x02206E00", "must send 1 registers and get 1 back"),
        (BOTH, "SEND 16 dc1 r10 r4 null 0 0x02106E00", "above the message's"),
        (BOTH, "SEND 16 dc1 null r4 r5 2 0x04025E00", "halves of a split send overlap"),
        (BOTH, "SEND 16 dc1 r127 r4 null 0 0x04205E00", "runs past r127"),
        (BOTH, "SEND 16 dc1 r126 r126 null 0 0x04205E00", "reply in r127 overlaps"),
        (BOTH, "SEND 8 dc1 null r4 r5 1 0x02026D00", "must start at x"),
        (BOTH, "SEND 8 dc1 r10 r4 null 0 0x04146E00", "must be stateless"),
        (BOTH, "SEND (W) 8 dc0 r10 r4 null 0 0x02100200", "needs a header"),
        (GEN9, "SEND (W) 8 dc0 r10 r4 null 0 0x021802FE", "cannot reach local memory on Gen9"),
        (GEN12, "SEND (W) 8 dc0 r10 r4 null 0 0x021842FE", "no unaligned block read"),
        (BOTH, "SEND 8 dc0 r10 r4 null 0 0x0210C2FE", "cannot reach local memory"),
        (BOTH, "SEND 8 dc1 r10 r4 null 0 0x02114000", "not modelled"),
    ]);
}

#[test]
#[rustfmt::skip]
fn bad_addresses_are_rejected() {
    let at = |offset: u32| format!("mov (8) r6.0<1>:ud {offset}:ud");
    let neighbour = "and (8) r6.0<1>:ud r0.5<0;1,0>:ud -1024:d | add (8) r6.0<1>:ud r6.0<8;8,1>:ud 1024:uw";
    assert_rejected(&[
        (BOTH, &format!("{} | SEND 8 dc1 r10 r6 null 0 0x04146EFF", addresses(BYTES)), "is unmapped"),
        (BOTH, &format!("{} | SEND 8 dc1 null r6 r4 1 0x04066EFF", addresses(BYTES)), "is unmapped"),
        (BOTH, &format!("{} | SEND 8 dc1 r10 r6 null 0 0x04146EFF", addresses(2)), "not 4-byte aligned"),
        (BOTH, &format!("{} | SEND 8 dc1 r10 r6 null 0 0x02106EFE", at(1024)), "outside 1024 bytes of local"),
        (BOTH, &format!("{} | SEND 8 dc1 r10 r6 null 0 0x02106EFF", at(BYTES)), "past its heap's size"),
        (BOTH, &format!("{} | SEND 8 dc1 r10 r6 null 0 0x02106E01", at(0)), "surface 1: it is not a raw buffer"),
        (BOTH, &format!("{neighbour} | SEND 8 dc1 r10 r6 null 0 0x02106EFF"), "another thread's scratch"),
        (BOTH, "SEND (W) 8 dc0 r10 r0 null 0 0x021C0020", "outside the thread's scratch"),
        (BOTH, "SEND (W) 8 dc0 r10 r1 null 0 0x021C0000", "must carry r0.5"),
    ]);
}
