//! Local, private and recycled memory show nothing of an earlier launch.

use cruller::{Grid, InOut, Kernel, Local, MemoryKind, Result, Source};

use crate::support::{Rig, contents};

const SECRET: i32 = 0x5ec2e7;
const ITEMS: usize = 64;

/// Each kernel writes `value` to the first `count` of its 80 places, and then adds them all up.
const KERNELS: &str = "
    #define PEEK(name, declaration, first, step) \
        kernel void name(global int *out, local int *given, int value, int count) { \
            declaration; \
            for (int i = first; i < count; i += step) places[i] = value; \
            barrier(CLK_LOCAL_MEM_FENCE); \
            for (int i = 0; i < 80; i++) out[get_global_id(0)] |= places[i]; \
        }
    PEEK(local_array, local int places[80], get_local_id(0), 32)
    PEEK(local_argument, local int *places = given, get_local_id(0), 32)
    PEEK(private_array, int places[80], 0, 1)";

fn arrays_start_as_zeros(rig: Rig) -> Result<()> {
    for variant in ["generic", "specialised", "generic,spill"] {
        let program = rig.ctx.build(Source::new(KERNELS).debug(variant)).wait()?;
        let names: Vec<String> = program.signatures().map(|kernel| kernel.name.clone()).collect();
        let seen = |name: &str, value: i32, count: i32| {
            let kernel: Kernel<(InOut<i32>, Local<i32>, i32, i32)> = program.kernel(name)?;
            let (mut out, grid) = (rig.ctx.svm(ITEMS)?, Grid::new(ITEMS).group(32));
            rig.queue.launch(&kernel, grid, (&mut out, Local::new(80), value, count))?;
            contents(&out)
        };
        for (earlier, later) in names.iter().flat_map(|a| names.iter().map(move |b| (a, b))) {
            assert_eq!(seen(earlier, SECRET, 80)?, [SECRET; ITEMS]);
            // All but the last place is written, which must not pass for all.
            assert_eq!(seen(later, 1, 79)?, [1; ITEMS], "{later} after {earlier}, {variant}");
        }
    }
    Ok(())
}

fn recycled_buffers_start_as_zeros(rig: Rig) -> Result<()> {
    let source = "kernel void swap(global int *data, global int *seen, int value) {
        atomic_or(seen, atomic_xchg(data + get_global_id(0), value));
    }";
    let swap: Kernel<(InOut<i32>, InOut<i32>, i32)> = rig.kernel(source)?;
    let mut seen = rig.ctx.svm(1)?;
    for kind in [MemoryKind::Shared, MemoryKind::Host, MemoryKind::Device] {
        for len in [5, 7, 1000, 900, 1024, 5000, 4500, 5000] {
            let mut data = rig.ctx.svm_in(kind, len)?;
            rig.queue.launch(&swap, len, (&mut data, &mut seen, SECRET))?;
            rig.queue.free(data).wait()?;
        }
    }
    assert_eq!(contents(&seen)?, [0]);
    Ok(())
}

on_every_device!(arrays_start_as_zeros, recycled_buffers_start_as_zeros);
