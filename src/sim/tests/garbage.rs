//! Any bytes at all must end in a fence, and never in a panic.

use super::rig::*;
use crate::sim::Config;
use crate::sim::bits::Noise;
use std::sync::atomic::Ordering;

const KERNEL: &str = "mov (16) a0.0<1>:uw 128:uw | mov (8) r10.0<1>:d r[a0.0]<1,0>:d | L: | \
    cmp (16) (lt)f0.0 null<1>:f r4.0<8;8,1>:f 1.0:f | (f0.0) if (16) E E | \
    mad (16) r12.0<1>:f r4.0<0;0>:f r5.0<0;0>:f r6.0<1>:f | E: | endif (16) F | F: | \
    addc (8) r11.0<1>:ud r4.0<8;8,1>:ud r5.0<8;8,1>:ud {AccWrEn} | \
    shl (8) r11.0<1>:d r4.0<8;8,1>:d r5.0<8;8,1>:d {Compacted} | \
    math.iqot (8) r14.0<1>:d r4.0<8;8,1>:d r5.0<8;8,1>:d | SEND 8 dc1 r10 r5 null 0 0x02106E00 | \
    SEND 8 dc1 r11 r5 r4 1 0x0210B7FE | SEND (W) 8 dc0 null r0 r4 1 0x020E0003 | \
    SEND (W) 8 dc1 null r2 r10 2 0x020D43FF";

#[test]
fn flipped_bits_never_panic() {
    let rounds =
        std::env::var("CRULLER_FUZZ_ROUNDS").map_or(1500, |rounds| rounds.parse().unwrap());
    for &part in BOTH {
        let code = assemble(part, &format!("{RAMP} | {KERNEL}"));
        let mut accepted = 0;
        for seed in 0..rounds {
            let config = Config { seed, hang_after_instructions: 2000, ..Config::new(part) };
            let mut rig = Rig::with_code(config, &code);
            flip_bits(&mut rig, code.len() as u64, &mut Noise(seed));
            match rig.run() {
                Ok(()) => accepted += 1,
                Err(reason) => assert!(!reason.contains("panicked"), "{part:?}, seed {seed}"),
            }
        }
        assert!((rounds / 20..rounds).contains(&accepted), "{part:?}: {accepted} accepted");
    }
}

/// Flips a few bits of one instruction, one command or one piece of state.
fn flip_bits(rig: &mut Rig, code_bytes: u64, noise: &mut Noise) {
    let command = noise.below(rig.batch.len() as u64) as usize;
    let (start, dwords) = match noise.below(8) {
        0 => (None, rig.batch[command].1.len() as u64),
        1 => (Some([DESCRIPTOR, SURFACE, BINDING_TABLE][command % 3]), 10),
        _ => (Some(CODE + noise.below(code_bytes / 8) as u32 * 8), 4),
    };
    for _ in 0..=noise.below(4) {
        let (dword, bit) = (noise.below(dwords) as u32, 1 << noise.below(32));
        match start {
            Some(start) => drop(rig.dword(start + 4 * dword).fetch_xor(bit, Ordering::SeqCst)),
            None => rig.batch[command].1[dword as usize] ^= bit,
        }
    }
}
