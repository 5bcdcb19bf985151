//! Machine code for Intel Gen9 and Gen12LP.
//!
//! | Stage | Job |
//! |---|---|
//! | [`lower`] | rewrites, in the lane IR, what the hardware lacks |
//! | [`select`] | makes a [`program`] on virtual registers, at one SIMD width |
//! | [`regalloc`] | makes its registers physical, or says that the width is too great |
//! | [`finish`] | schedules, and adds branches, [errata] and Gen12's scoreboard |
//! | [`isa`] | encodes and disassembles |
//!
//! [errata]: crate::binary::genx::errata

mod finish;
mod lower;
mod plan;
mod program;
mod regalloc;
mod select;

use std::fs;
use std::hash::BuildHasher;
use std::path::Path;

use rustc_hash::FxBuildHasher;

use crate::binary::genx::isa::{self, Generation};
use crate::binary::{GenLayout, Target};
use crate::compiler::lanes::{Kernel, Space};
use crate::compiler::{CompileError, Settings};
#[cfg(test)]
pub use lower::ALL_PASSES;
pub use plan::{LOWERING, plan};
use regalloc::Spilling;
use select::{RegisterPressure, Selection};

const WIDTHS: [u32; 3] = [32, 16, 8];
const MIN_SCRATCH_BYTES: u32 = 1 << 10;
const MAX_SCRATCH_BYTES: u32 = 2 << 20;
/// The most private memory for which a thread is made wider than SIMD8. Every hardware thread has
/// a scratch space, so this keeps their total within reason.
const WIDE_PRIVATE_BYTES: u64 = 64 << 10;

/// A kernel's machine code, and what the engine must know to run it.
#[derive(Debug)]
pub struct Compiled {
    pub code: Vec<u8>,
    pub layout: GenLayout,
    /// The kernel's local arrays, and then what the back end adds.
    pub local_bytes: u32,
}

/// The positions of the ones in `mask`, lowest first.
fn set_bits(mask: u128) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(mask), |rest| Some(rest & rest.wrapping_sub(1)))
        .take_while(|&rest| rest != 0)
        .map(u128::trailing_zeros)
}

/// Compiles at the greatest width that needs no spills, or else at the least.
pub fn compile(
    kernel: &Kernel,
    target: Target,
    settings: &Settings,
) -> Result<Compiled, CompileError> {
    let name = &kernel.signature.name;
    let internal = |reason: String| CompileError::Internal { kernel: name.clone(), reason };
    let lowered = lower::lower(kernel, Generation::of(target));
    for (width, pressure, spilling) in attempts(kernel, settings) {
        let mut selection = select::select(&lowered, Generation::of(target), width, pressure)
            .map_err(|_| internal("an operation has no Gen instruction".into()))?;
        if selection.local_bytes > target.max_local_bytes() {
            return Err(kernel.unsupported(format!("with what its collectives and atomics need, it takes {} bytes of local memory, and {target} has {}", selection.local_bytes, target.max_local_bytes())));
        }
        if let Some(spill_bytes) = regalloc::allocate(&mut selection.program, spilling)
            && spill_bytes + selection.private_bytes <= MAX_SCRATCH_BYTES
        {
            let compiled = assemble(selection, spill_bytes).map_err(internal)?;
            dump(name, &compiled.code, target);
            return Ok(compiled);
        }
    }
    Err(kernel.unsupported(
        "it keeps more values alive at once than a thread's scratch memory holds".into(),
    ))
}

/// The text of code that [`compile`] gave, in the syntax of Intel's `iga64`.
pub fn disassemble(code: &[u8], target: Target) -> String {
    isa::listing(code, Generation::of(target))
}

/// Saves code and its text in the folder that `CRULLER_DUMP_GEN` names, if it is set.
fn dump(name: &str, code: &[u8], target: Target) {
    let Some(folder) = std::env::var_os("CRULLER_DUMP_GEN") else { return };
    let stem = Path::new(&folder).join(format!("{name}-{:016x}", FxBuildHasher.hash_one(code)));
    let saved = fs::write(stem.with_extension("bin"), code)
        .and_then(|()| fs::write(stem.with_extension("asm"), disassemble(code, target)));
    if let Err(error) = saved {
        tracing::warn!("could not save {}: {error}", stem.display());
    }
}

/// The ways to compile a kernel, best first.
fn attempts(kernel: &Kernel, settings: &Settings) -> Vec<(u32, RegisterPressure, Spilling)> {
    let items = kernel.group.map_or(u32::MAX, |group| group.iter().product());
    let private_bytes = kernel.space_bytes(Space::Private);
    let least = kernel.body.sub_group_size().unwrap_or(0).max(8);
    let suits = |&width: &u32| match settings.simd_width.filter(|forced| WIDTHS.contains(forced)) {
        // The items of a thread cannot wait for each other, so every variant must have the same.
        _ if kernel.waits => width == least,
        Some(forced) => width == forced.max(least),
        None if width <= least => width == least,
        None => items > width / 2 && private_bytes * u64::from(width) <= WIDE_PRIVATE_BYTES,
    };
    let widths: Vec<u32> = WIDTHS.into_iter().filter(suits).collect();
    let (widest, narrowest) = (widths[0], widths[widths.len() - 1]);
    if settings.force_spills {
        return vec![(widest, RegisterPressure::Low, Spilling::Forced)];
    }
    let pressures = |width| {
        [RegisterPressure::Low, RegisterPressure::High]
            .map(|pressure| (width, pressure, Spilling::Forbidden))
    };
    let mut attempts: Vec<_> = widths.into_iter().flat_map(pressures).collect();
    attempts.pop();
    attempts.push((narrowest, RegisterPressure::High, Spilling::Allowed));
    attempts
}

fn assemble(selection: Selection, spill_bytes: u32) -> Result<Compiled, String> {
    let Selection { program, inputs, mut layout, local_bytes, private_bytes } = selection;
    inputs.describe(&mut layout, spill_bytes);
    layout.scratch_bytes = match spill_bytes + private_bytes {
        0 => 0,
        bytes => bytes.next_power_of_two().max(MIN_SCRATCH_BYTES),
    };
    let generation = program.generation;
    let code = isa::encode(&finish::finish(program), generation)?;
    Ok(Compiled { code, layout, local_bytes })
}
