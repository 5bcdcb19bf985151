//! Views that are as awkward as safe Rust can make them: odd starts, odd ends, empty and vast.

use cruller::{Advice, Error, FaultKind, In, InOut, Result, Source};

use crate::support::{Rig, contents};

const VARIANTS: [&str; 2] = ["generic", "specialised"];

fn alignment_is_that_of_the_address_not_of_the_offset(rig: Rig) -> Result<()> {
    let text = "kernel void k(global uchar *bytes, int at) { *(global uint *)(bytes + at) += 1; }";
    for switches in VARIANTS {
        let kernel = rig.kernel::<(InOut<u8>, i32)>(Source::new(text).debug(switches))?;
        let mut data = rig.ctx.svm::<u8>(9)?;
        rig.queue.launch(&kernel, 1, (data.slice_mut(1..)?, 3))?;
        assert_eq!(contents(&data)?, [0, 0, 0, 0, 1, 0, 0, 0, 0]);
        let error = rig.queue.launch(&kernel, 1, (data.slice_mut(1..)?, 0))?.wait().unwrap_err();
        assert_eq!(error.fault().map(|fault| fault.kind), Some(FaultKind::Misaligned));
    }
    Ok(())
}

fn a_kernel_never_writes_back_the_bytes_beside_its_view(rig: Rig) -> Result<()> {
    let text = "kernel void k(global uchar *bytes) { bytes[get_global_id(0)] += 1; }";
    for switches in VARIANTS {
        let kernel = rig.kernel::<(InOut<u8>,)>(Source::new(text).debug(switches))?;
        let mut data = rig.ctx.svm::<u8>(64)?;
        let (before, rest) = data.split_at_mut(3)?;
        let (mut middle, after) = rest.split_at_mut(38)?;
        let (before, after) = (before.write().wait()?, after.write().wait()?);
        let mut count = 0_u8;
        for _ in 0..20 {
            let event = rig.queue.launch(&kernel, 38, (&mut middle,))?;
            while event.timings().ended.is_none() {
                assert_eq!(std::hint::black_box([before[2], after[0]]), [count; 2]);
                count = count.wrapping_add(1);
                (before[2], after[0]) = (count, count);
                std::thread::yield_now();
            }
        }
        assert_eq!(contents(&data)?[2..42], [&[count][..], &[20; 38], &[count]].concat());
    }
    Ok(())
}

fn an_empty_view_has_no_element(rig: Rig) -> Result<()> {
    let text = "kernel void k(global const uchar *from, global uchar *to) { to[0] = from[0]; }";
    for switches in VARIANTS {
        let kernel = rig.kernel::<(In<u8>, InOut<u8>)>(Source::new(text).debug(switches))?;
        let (one, mut data) = (rig.ctx.svm_from(&[1])?, rig.ctx.svm::<u8>(2)?);
        let stored = rig.queue.launch(&kernel, 1, (&one, data.slice_mut(1..1)?))?;
        assert_fails!(stored.wait(), Error::Fault(_), "`to[0]` (length 0)");
        assert_eq!(contents(&data)?, [0, 0]);
        let loaded = rig.queue.launch(&kernel, 1, (one.slice(1..)?, &mut data))?;
        assert_fails!(loaded.wait(), Error::Fault(_), "`from[0]` (length 0)");
    }
    Ok(())
}

fn offsets_past_four_gibibytes_do_not_wrap(rig: Rig) -> Result<()> {
    const FAR: usize = (1 << 32) + 5;
    let text = "kernel void k(global uchar *bytes, long at) { bytes[at + get_global_id(0)] = 7; }";
    // Only the pages that are touched take memory.
    let mut data = rig.ctx.svm::<u8>(FAR + 2)?;
    rig.queue.advise(&data, Advice::Sparse)?;
    for switches in VARIANTS {
        let kernel = rig.kernel::<(InOut<u8>, i64)>(Source::new(text).debug(switches))?;
        rig.queue.launch(&kernel, 2, (&mut data, FAR as i64))?;
        assert_eq!(data.slice(FAR - 1..)?.read().wait()?, [0, 7, 7]);
        assert_eq!(data.slice(..8)?.read().wait()?, [0; 8]);
        rig.queue.fill(data.slice_mut(FAR..)?, 0)?;
        let wrapped = rig.queue.launch(&kernel, 1, (&mut rig.ctx.svm(8)?, FAR as i64))?;
        assert_fails!(wrapped.wait(), Error::Fault(_), "bytes[4294967301]");
    }
    Ok(())
}

on_every_device!(
    alignment_is_that_of_the_address_not_of_the_offset,
    a_kernel_never_writes_back_the_bytes_beside_its_view,
    an_empty_view_has_no_element,
    offsets_past_four_gibibytes_do_not_wrap,
);
