//! Gen12 hazards: each is rejected without its wait, and accepted with it.

use super::rig::*;
use crate::sim::Part;

const WRITE: &str = "mov (8) r4.0<1>:d 1:d {}";
const OTHER: &str = "mov (8) r20.0<1>:d 1:d";
/// Reads `r2`, and writes `r10`.
const LOAD: &str = "SEND (W) 8 dc1 r10 r2 null 0 0x021D02FF {$1}";

/// `WAITS` in `text` stands for an annotation.
#[track_caller]
fn assert_needs(text: &str, too_weak: &str, enough: &str, reason: &str) {
    Rig::new(Part::TigerLake, &text.replace("WAITS", too_weak)).assert_rejects(reason, text);
    assert_eq!(Rig::new(Part::TigerLake, &text.replace("WAITS", enough)).run(), Ok(()), "{text}");
}

#[test]
fn in_order_results_need_a_distance() {
    let read = "mov (8) r10.0<1>:d r4.0<8;8,1>:d {WAITS}";
    assert_needs(&format!("{WRITE} | {read}"), "@2", "@1", "r4 is read with no wait for 0x0");
    assert_needs(&format!("{WRITE} | {OTHER} | sync.nop null | {read}"), "@3", "@2", "r4 is read");
    let others = [OTHER; 9].join(" | ");
    assert_needs(&format!("{WRITE} | {others} | {read}"), "", "@7", "r4 is read");
    let indirect = "mov (1) a0.0<1>:uw 128:uw | mov (8) r10.0<1>:d r[a0.0]<8;8,1>:d {WAITS}";
    assert_needs(&format!("{WRITE} | {indirect}"), "", "@2", "r4 is read");
}

#[test]
fn out_of_order_work_needs_its_token() {
    let read = "mov (8) r11.0<1>:d r10.0<8;8,1>:d {WAITS}";
    assert_needs(&format!("{LOAD} | {read}"), "", "$1.dst", "r10 is read");
    assert_needs(&format!("{LOAD} | {read}"), "$1.src", "$1.dst", "r10 is read");
    assert_needs(
        &format!("{LOAD} | mov (8) r10.0<1>:d 0:d {{WAITS}}"),
        "$2.dst",
        "$1.dst",
        "r10 is written",
    );
    assert_needs(
        &format!("{LOAD} | mov (8) r2.0<1>:d 0:d {{WAITS}}"),
        "",
        "$1.src",
        "r2 is written",
    );
    assert_needs(
        &format!("{LOAD} | sync.allwr (WAITS) | {}", read.replace("WAITS", "")),
        "$0,$2",
        "$0,$1",
        "r10",
    );
    let root = "math.sqt (8) r10.0<1>:f r4.0<8;8,1>:f {$3}";
    assert_needs(&format!("{root} | {read}"), "@1", "$3.dst", "r10 is read");
}

#[test]
fn out_of_order_work_waits_for_in_order_readers_and_writers() {
    let load = LOAD.replace("$1", "WAITS");
    assert_needs(
        &format!("mov (8) r11.0<1>:d r10.0<8;8,1>:d | {load}"),
        "$1",
        "@1,$1",
        "where it is read",
    );
    assert_needs(&format!("mov (8) r10.0<1>:d 0:d | {load}"), "$1", "@1,$1", "where it is written");
}

#[test]
fn a_math_result_clashes_only_with_its_own_lanes() {
    let text = "(W) mov (1) f0.0<1>:ud 3:ud | (f0.0) if (16) A B | \
                math.inv (8) r10.0<1>:f r4.0<8;8,1>:f {$3} | else (16) B B | A: | \
                WAITS mov (8) r11.0<1>:d r10.0<8;8,1>:d | B: | endif (16) C | C:";
    assert_needs(text, "(W)", "", "r10 is read");
}

#[test]
fn control_registers_need_a_drained_pipeline() {
    let text = format!("{WRITE} | (W) or (1) cr0.0<1>:ud cr0.0<0;1,0>:ud 0x80:uw {{WAITS}}");
    assert_needs(&text, "", "@1", "cr0 and sr0 need @1");
}

#[test]
fn tokens_and_the_last_wait_are_compulsory() {
    assert_needs(&LOAD.replace("$1", "WAITS"), "@1", "$0", "must take a scoreboard token");
    let end = "(W) mov (8) r126.0<1>:ud r0.0<8;8,1>:ud | sync.nop null {@1} | \
               SEND (W) 8 ts null r126 null 0 0x02000010 {EOTWAITS}";
    assert_needs(end, "", ",@1", "end of thread needs @1");
}

#[test]
fn disjoint_bytes_of_a_register_do_not_clash() {
    let text = "mov (8) r4.0<2>:d 1:d {} | mov (8) r10.0<1>:d r4.1<2;1,0>:d";
    assert_eq!(Rig::new(Part::TigerLake, text).run(), Ok(()));
}
