//! The debug switches that a batch of random kernels is built with.

use cruller::Target;
use fastrand::Rng;

use super::generator::Sort;

/// One word is drawn from each line, where `-` stands for none.
const GEN: &str = "- simd8 simd16 simd32
    - - spill
    - - - unroll1 unroll2 unroll16";
const TILED: &str =
    "- - - tile1x1 tile2x1 tile3x1 tile4x1 tile1x2 tile2x2 tile1x4 tile2x6 tile16x16 tile2x1x2
    - - - unroll1 unroll2 unroll16
    - in-step
    - - interleave
    - - stream
    - tally no-tally";
const NVIDIA: &str = "pack
    - adjacent apart
    - - group16x4 group8x8";
const CPU: &str = "- - lanes1 lanes4 lanes16
    - - - group4x1 group2x3
    - - prefetch
    - gather no-gather
    - near near far
    - - - - hasty";
const CHECKING: &str = "- - - - no-preconditions check-all";
const POLICY: &str = "untuned untuned classes";
/// Nearly all of a tiny kernel's time goes to LLVM, so most get little code, made quickly.
const QUICK: &str = "tile1x1 tile1x1 tile1x1 tile1x1 tile2x1 tile1x2
    - - lanes1 lanes4
    unroll1 unroll1 unroll2
    hasty hasty hasty hasty hasty -";

pub fn choose(target: Target, sort: Sort, batch: u64) -> String {
    let tables: &[&str] = match target {
        Target::Gen9 | Target::Gen12Lp => &[GEN],
        Target::Nvidia => &[NVIDIA, TILED],
        _ if sort == Sort::Tiny => &[QUICK],
        _ => &[CPU, TILED],
    };
    let mut rng = Rng::with_seed(batch);
    let lines = tables.iter().flat_map(|table| table.lines()).chain([CHECKING, POLICY]);
    let words = lines.filter_map(|line| rng.choice(line.split_whitespace().collect::<Vec<_>>()));
    words.filter(|&word| word != "-").collect::<Vec<_>>().join(",")
}
