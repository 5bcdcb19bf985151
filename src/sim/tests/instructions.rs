//! Known answers for instructions.

use super::rig::*;

const NONE: u32 = !0;

/// Runs `text` after the ramp has been set up, and `r10` cleared.
#[track_caller]
fn check(parts: &[crate::sim::Part], text: &str, expected: &[u32]) {
    assert_results(&[(parts, &format!("{RAMP} | (W) mov (16) r10.0<1>:d 0:d | {text}"), expected)]);
}

#[test]
#[rustfmt::skip]
fn integer_operations() {
    check(BOTH, "avg (4) r10.0<1>:d r4.0<4;4,1>:d -4:w", &[-2i32 as u32, NONE, NONE, 0]);
    check(BOTH, "add (4) (sat)r10.0<1>:ud r4.0<4;4,1>:d -2:w", &[0, 0, 0, 1]);
    check(BOTH, "mov (4) (sat)r10.0<4>:b 300:w", &[127; 4]);
    check(BOTH, "and (4) r10.0<1>:d ~r4.0<4;4,1>:d 3:w", &[3, 2, 1, 0]);
    check(BOTH, "fbh (4) r10.0<1>:ud r4.0<4;4,1>:ud", &[NONE, 31, 30, 30]);
    check(BOTH, "fbl (4) r10.0<1>:ud r5.0<4;4,1>:ud", &[NONE, 2, 3, 2]);
    check(BOTH, "bfrev (2) r10.0<1>:ud r4.1<2;2,1>:ud", &[1 << 31, 1 << 30]);
    check(BOTH, "bfi1 (4) r10.0<1>:ud r4.0<4;4,1>:ud 4:ud", &[0, 0x10, 0x30, 0x70]);
    check(BOTH, "mov (8) r6.0<1>:d 0xf0:d | bfi2 (4) r10.0<1>:d r6.0<0;0>:d r4.3<0;0>:d r4.0<1>:d", &[0x30, 0x31]);
    check(BOTH, "bfe (4) r10.0<1>:d r4.2<0;0>:d r4.2<0;0>:d r5.0<1>:d", &[0, 1, -2i32 as u32, NONE]);
    check(BOTH, "math.idiv (8) r10.0<1>:d r5.0<8;8,1>:d r4.3<0;1,0>:d", &[0, 1, 2, 4, 5, 6, 8, 9, 0, 1, 2, 0]);
    check(GEN12, "ror (2) r10.0<1>:ud r4.2<2;2,1>:ud 2:uw", &[1 << 31, 3 << 30]);
    check(GEN12, "mad (4) r10.0<1>:d r5.0<4;1>:d r4.0<4;1>:d -3:w", &[0, 1, 2, 3]);
    check(GEN9, "mul (2) r10.0<1>:q r4.2<2;2,1>:d -1:d", &[NONE - 1, NONE, NONE - 2, NONE]);
}

#[test]
#[rustfmt::skip]
fn the_accumulator_keeps_carries_and_wide_products() {
    let keep = "mov (4) r10.4<1>:ud acc0.0<4;4,1>:ud";
    check(BOTH, &format!("subb (4) r10.0<1>:ud r4.0<4;4,1>:ud 2:ud {{AccWrEn}} | {keep}"), &[NONE - 1, NONE, 0, 1, 1, 1, 0, 0]);
    let product = "mov (8) r6.0<1>:d 0xc0000001:ud | mul (4) acc0.0<1>:ud r4.0<4;4,1>:ud r6.0<2;1,0>:uw | \
                   mach (4) r10.0<1>:ud r4.0<4;4,1>:ud r6.0<4;4,1>:ud";
    check(BOTH, &format!("{product} {{AccWrEn}} | {keep}"), &[0, 0, 1, 2, 0, 0xc000_0001, 0x8000_0002, 0x4000_0003]);
    check(GEN12, product, &[0, 0xc000_0001, 0x8000_0002, 0x4000_0003]);
    let sum = "mov (4) acc0.0<1>:f 1.0:f | mov (4) r6.0<1>:f r4.0<4;4,1>:d | mac (4) r10.0<1>:f r6.0<4;4,1>:f 2.0:f";
    check(BOTH, sum, &[1f32, 3.0, 5.0, 7.0].map(f32::to_bits));
}

#[test]
#[rustfmt::skip]
fn floats_round_and_flush_as_cr0_says() {
    let set = |bits: u32| format!("(W) or (1) cr0.0<1>:ud cr0.0<0;1,0>:ud {bits}:uw");
    let sum = "mov (1) r6.0<1>:f 1.0:f | add (1) r10.0<1>:f r6.0<0;1,0>:f 1e-30:f | add (1) r10.1<1>:f -r6.0<0;1,0>:f 1e-30:f";
    let (one, minus_one) = (1f32.to_bits(), (-1f32).to_bits());
    for (mode, expected) in [[one, minus_one], [one + 1, minus_one - 1], [one, minus_one], [one, minus_one - 1]].iter().enumerate() {
        check(BOTH, &format!("{} | {sum}", set((mode as u32) << 4)), expected);
    }
    let tiny = "mul (1) r10.0<1>:f r4.3<0;1,0>:f 2.0:f | mov (1) r10.1<1>:f r4.3<0;1,0>:f";
    check(BOTH, tiny, &[0, 3]);
    check(BOTH, &format!("{} | {tiny}", set(0x80)), &[6, 3]);
    let half = "add (1) r10.0<1>:hf r4.0<0;1,0>:hf 0x40:hf";
    check(BOTH, half, &[0]);
    check(BOTH, &format!("{} | {half}", set(0x400)), &[0x40]);
    check(BOTH, "mov (4) r10.0<1>:f 0xb0003038:vf", &[1.5, 1.0, 0.0, -1.0].map(f32::to_bits));
    check(BOTH, "mov (1) r6.0<1>:f -1.25:f | frc (1) r10.0<1>:f r6.0<0;1,0>:f", &[0.75f32.to_bits()]);
    check(BOTH, "mov (1) r10.0<1>:d 3e10:f | mov (1) r10.1<1>:ud -1.5:f | mov (1) r10.2<1>:d qnan(0x1):f", &[NONE >> 1, 0, 0]);
    check(BOTH, "mov (1) r6.0<1>:f qnan(0x1):f | sel (1) (ge)f0.0 r10.0<1>:f r6.0<0;1,0>:f 1.0:f", &[one]);
}

#[test]
#[rustfmt::skip]
fn predicates_combine_flags() {
    let flags = "(W) mov (1) f0.0<1>:ud 0x1f:ud | (W) mov (1) f1.0<1>:ud 0x33:ud";
    for (predicate, expected) in [
        ("~f1.0", [0, 0, 1, 1, 0, 0, 1, 1]),
        ("f0.0.any2h", [1, 1, 1, 1, 1, 1, 0, 0]),
        ("f0.0.all4h", [1, 1, 1, 1, 0, 0, 0, 0]),
        ("~f0.0.all8h", [1; 8]),
        ("f0.0.anyv", [1, 1, 1, 1, 1, 1, 0, 0]),
        ("f0.0.allv", [1, 1, 0, 0, 1, 0, 0, 0]),
    ] {
        check(BOTH, &format!("{flags} | ({predicate}) mov (8) r10.0<1>:d 1:d"), &expected);
    }
    check(BOTH, &format!("{flags} | add (4|M8) (ov)f0.0 null<1>:d r4.0<4;4,1>:d 0x7ffffffe:d | mov (1) r10.0<1>:ud f0.0<0;1,0>:ud"), &[0xc1f]);
}

#[test]
#[rustfmt::skip]
fn lanes_leave_and_rejoin() {
    // Lane `n` counts the even numbers from 1 to `n`.
    check(BOTH, "mov (8) r6.0<1>:d 0:d | L: | add (8) r6.0<1>:d r6.0<8;8,1>:d 1:w | \
        cmp (8) (gt)f0.0 null<1>:d r6.0<8;8,1>:d r4.0<8;8,1>:d | (f0.0) break (8) W W | \
        and (8) (ne)f0.0 null<1>:d r6.0<8;8,1>:d 1:w | (f0.0) cont (8) W W | \
        add (8) r10.0<1>:d r10.0<8;8,1>:d 1:w | W: | while (8) L", &[0, 0, 1, 1, 2, 2, 3, 3]);
    let low = "(W) mov (1) f0.0<1>:ud 3:ud";
    check(BOTH, &format!("{low} | (f0.0) if (16) E E | (W) mov (1) r10.0<1>:ud ce0.0<0;1,0>:ud | E: | endif (16) F | F:"), &[0xffff_0003]);
    let skip = format!("{low} | (f0.0) goto (16) J J | mov (4) r10.0<1>:d 1:d | J: | join (16) K | K:");
    check(GEN9, &skip, &[1, 1, 0, 0]);
    check(GEN12, &skip, &[0, 0, 1, 1]);
    check(BOTH, &format!("{low} | (f0.0) call (16) r6.0 S | (W) jmpi E | S: | mov (4) r10.0<1>:d 1:d | ret (16) r6.0 | E:"), &[1, 1, 0, 0]);
    let lost = "(~f0.0) if (16) A A | (f0.0) if (16) B B | nop | A: | endif (16) B | B: | endif (16) C | C:";
    assert_rejected(&[(BOTH, &format!("{low} | {lost}"), "jumps over a place where lanes wait")]);
}

#[test]
#[rustfmt::skip]
fn indirect_operands() {
    check(BOTH, "add (8) a0.0<1>:uw -r5.0<2;1,0>:w 160:w | mov (8) r10.0<1>:d r[a0.0,-4]<1,0>:d", &[7, 6, 5, 4, 3, 2, 1, 0]);
    check(BOTH, "mov (1) a0.1<1>:uw 320:uw | mov (2) r[a0.1,4]<2>:d r4.5<2;2,1>:d", &[0, 5, 0, 6]);
}
