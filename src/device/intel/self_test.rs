//! A known-answer launch, from code that needs no compiler.
//!
//! It covers what a wrong guess about the hardware would break first: the batch, both payload
//! blocks, group ids, the mask of a partly filled thread, loads, stores and the final flush.
#![allow(unsafe_code)]

use std::array;
use std::sync::Arc;

use super::part::Generation;
use crate::binary::block::{self, Slots};
use crate::binary::{
    CompiledKernel, DataType, Facts, GenLayout, Layout, Param, ParamKind, Scalar, Shape, Signature,
    Tiling,
};
use crate::device::{
    Binding, Block, Contents, Device, DeviceError, Executable, Launch, MemoryKind, Op, Range3, Span,
};

/// `self_test.gen9.asm`, assembled.
const GEN9: &[[u32; 4]] = &[
    [0x0000_0009, 0x2060_020c, 0x1600_0004, 0x0004_0004],
    [0x0080_0040, 0x2080_0208, 0x1200_0060, 0x00b1_0020],
    [0x0060_0009, 0x20c0_0308, 0x168d_0080, 0x0002_0002],
    [0x0060_1009, 0x2100_0308, 0x168d_00a0, 0x0002_0002],
    [0x0060_0040, 0x2140_4308, 0x4269_00c0, 0x0000_0040],
    [0x0060_1040, 0x2180_4308, 0x4269_0100, 0x0000_0040],
    [0x0060_0040, 0x21c0_4308, 0x4269_00c0, 0x0000_0048],
    [0x0060_1040, 0x2200_4308, 0x4269_0100, 0x0000_0048],
    [0x0c80_0031, 0x2280_0208, 0x0600_0140, 0x0824_11ff],
    [0x0080_0041, 0x22c0_0208, 0x168d_0280, 0x0003_0003],
    [0x0080_0040, 0x22c0_0208, 0x028d_02c0, 0x008d_0080],
    [0x0c80_0033, 0x0001_6010, 0x0000_01c2, 0x0806_91ff],
    [0x0060_0001, 0x2fe0_020c, 0x008d_0000, 0x0000_0000],
    [0x0760_0031, 0x2000_0204, 0x0600_0fe0, 0x8200_0010],
];

/// `self_test.gen12.asm`, assembled.
const GEN12: &[[u32; 4]] = &[
    [0x8000_0069, 0x0305_8220, 0x0100_0024, 0x0004_0004],
    [0x0004_0140, 0x0405_0220, 0x0100_0304, 0x0058_0105],
    [0x0004_0169, 0x0605_8220, 0x0146_0405, 0x0002_0002],
    [0x0003_0140, 0x0a06_0220, 0x0246_0605, 0x0000_0204],
    [0x0013_0040, 0x0c06_0220, 0x0246_0705, 0x0000_0204],
    [0x0003_0040, 0x0e06_0220, 0x0246_0605, 0x0000_0244],
    [0x0013_0040, 0x1006_0220, 0x0246_0705, 0x0000_0244],
    [0x0003_0161, 0x0a26_0220, 0x0000_0224, 0x0000_0000],
    [0x0013_0061, 0x0c26_0220, 0x0000_0224, 0x0000_0000],
    [0x0003_0061, 0x0e26_0220, 0x0000_0264, 0x0000_0000],
    [0x0013_0061, 0x1026_0220, 0x0000_0264, 0x0000_0000],
    [0x0004_9031, 0x1414_0000, 0xc3fe_0a24, 0x0104_0000],
    [0x0004_2041, 0x1605_8220, 0x0146_1405, 0x0003_0003],
    [0x0004_0140, 0x1605_0220, 0x0246_1605, 0x0046_0405],
    [0x0004_9131, 0x0000_0000, 0xc3fe_0e24, 0x01a4_1614],
    [0x8003_0061, 0x7f05_0220, 0x0046_0005, 0x0000_0000],
    [0x8003_4231, 0x180c_0000, 0xa000_000c, 0x0278_0000],
    [0x8003_2261, 0x0001_0220, 0x0046_1805, 0x0000_0000],
    [0x8003_0131, 0x0000_0004, 0x7020_7f0c, 0x0000_0000],
];

const SIMD_WIDTH: u32 = 16;
/// The code steps by [`SIMD_WIDTH`] per group, so idle lanes must leave gaps in the output.
const GROUP_ITEMS: u32 = 13;
const GROUPS: u32 = 5;
const WORDS: usize = (GROUPS * SIMD_WIDTH) as usize;
const UNTOUCHED: u32 = 0x5a5a_5a5a;

/// Runs the test on `device`.
pub fn run(device: &dyn Device, generation: Generation) -> Result<(), DeviceError> {
    let input: [u32; WORDS] = array::from_fn(|i| (i as u32 + 1).wrapping_mul(0x9e37_79b9));
    let arrays = [input, [UNTOUCHED; WORDS]];
    let bytes: &[u8] = bytemuck::cast_slice(&arrays);
    let memory = device.allocate(bytes.len(), MemoryKind::Shared, Contents::Copy(bytes))?;
    let half = size_of_val(&input);
    let spans = [0, half].map(|at| Span { memory: memory.clone(), range: at..at + half });
    let output = spans[1].host()?.cast::<[u32; WORDS]>();

    let kernel = Executable::load(device, compiled(generation), None)?;
    device.start(Op::Launch(launch(kernel, spans).into()))?.drive().transpose()?;

    // SAFETY: the launch has ended, and `memory` keeps the aligned array alive.
    let output = unsafe { output.read() };
    let expected = |i: usize| match i as u32 % SIMD_WIDTH {
        ..GROUP_ITEMS => input[i].wrapping_mul(3).wrapping_add(i as u32),
        _ => UNTOUCHED,
    };
    match (0..WORDS).find(|&i| output[i] != expected(i)) {
        None => Ok(()),
        Some(i) => Err(DeviceError::Failed(format!(
            "word {i} of the self-test's answer is {:#x}, not {:#x}",
            output[i],
            expected(i)
        ))),
    }
}

pub(super) fn compiled(generation: Generation) -> CompiledKernel {
    let shape = Shape::Vector(Scalar::U32, 1);
    let data = DataType::of::<u32>(Scalar::U32.name(), shape);
    let param = |name: &str, kind| Param { name: name.into(), kind, data: data.clone() };
    let written = ParamKind::Buffer { written: true };
    let params = vec![param("in", ParamKind::ReadOnly), param("out", written)];
    let signature = Signature {
        name: "self_test".into(),
        params,
        required_group: None,
        implicit: Vec::new(),
        updated: Vec::new(),
        printing: None,
    };
    let layout = GenLayout {
        simd_width: SIMD_WIDTH,
        local_ids: [true, false, false],
        cross_thread: Slots::of(&signature).offsets.iter().flat_map(|&at| [at, at + 4]).collect(),
        revision: GenLayout::REVISION,
        ..GenLayout::default()
    };
    CompiledKernel {
        target: generation.target(),
        signature,
        facts: Facts::default(),
        code: code(generation).to_vec(),
        data: Default::default(),
        wide_constants: Vec::new(),
        sites: Vec::new(),
        checked: false,
        precondition: Default::default(),
        waits: false,
        steps: None,
        local_bytes: 0,
        private_bytes: 0,
        tiling: Tiling { group: None, items_per_thread: [1; 3], regrid: None },
        untried: Vec::new(),
        notes: Vec::new(),
        layout: Layout::Gen(layout),
    }
}

fn code(generation: Generation) -> &'static [u8] {
    bytemuck::cast_slice(match generation {
        Generation::Gen9 => GEN9,
        Generation::Gen12Lp => GEN12,
    })
}

pub(super) fn launch(kernel: Executable, spans: [Span; 2]) -> Launch {
    let global = [GROUPS * GROUP_ITEMS, 1, 1];
    let range = Range3 { axes: 1, global, offset: [0; 3], group: [GROUP_ITEMS, 1, 1] };
    let signature = &kernel.compiled.signature;
    let slots = Slots::of(signature);
    let mut block = Block::new(&slots);
    block.set_range(&range);
    let mut buffers = smallvec::SmallVec::new();
    for ((span, &slot), param) in spans.into_iter().zip(&slots.offsets).zip(&signature.params) {
        block.set_u64(slot, span.address());
        block.set_u64(slot + block::SLOT_SIZE, span.range.len() as u64);
        buffers.push(Binding { slot, span, written: param.kind != ParamKind::ReadOnly });
    }
    Launch {
        kernel: Arc::new(kernel),
        range,
        window: None,
        block,
        buffers,
        local_bytes: 0,
        arbitration: None,
        stopwatch: None,
        turns: None,
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn the_code_is_what_iga_assembles() {
        let cases = [
            (Generation::Gen9, "-p=9", include_str!("self_test.gen9.asm")),
            (Generation::Gen12Lp, "-p=12p1", include_str!("self_test.gen12.asm")),
        ];
        for (generation, platform, text) in cases {
            let folder = tempfile::tempdir().unwrap();
            std::fs::write(folder.path().join("in.asm"), text).unwrap();
            let iga = Command::new("iga64")
                .args([platform, "-a", "-Wnone", "-Wregions", "in.asm", "-o", "out.bin"])
                .current_dir(folder.path())
                .output()
                .expect("install libigc-tools for iga64");
            assert!(
                iga.status.success() && iga.stdout.is_empty() && iga.stderr.is_empty(),
                "{iga:?}"
            );
            assert_eq!(std::fs::read(folder.path().join("out.bin")).unwrap(), code(generation));
        }
    }
}
