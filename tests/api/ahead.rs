//! A GPU may be given a command while its predecessors run. Nothing but the speed may show that.

use cruller::Status::{Failed, Queued};
use cruller::{DeviceKind, Error, Event, InOut, Result, Source, Svm};

use crate::support::{ADD, Add, MOVE, Move, Rig, contents};

/// Launches a kernel that stores 1 at `data[at]`, and on a GPU takes milliseconds to get there.
/// `bound` is the most trips that the compiler can prove, or all ones for none.
fn slowly(rig: &Rig, bound: &str) -> Result<impl Fn(&mut Svm<i32>, i32) -> Result<Event> + use<>> {
    let text = format!(
        "kernel void slow(global int *data, int at, ulong trips) {{
            float x = at;
            for (ulong trip = 0; trip < (trips & {bound}); trip++) x = x * 0.5f + 1;
            data[at + (x > 1e9f)] = 1;
        }}"
    );
    let kernel = rig.kernel::<(InOut<i32>, i32, u64)>(Source::new(text).debug("generic"))?;
    let trips = if rig.ctx.info().kind == DeviceKind::Gpu { 2_000_000 } else { 10 };
    let queue = rig.queue.clone();
    Ok(move |data: &mut Svm<i32>, at| queue.launch(&kernel, 1, (data, at, trips)))
}

fn a_late_fault_reaches_only_what_it_should(rig: Rig) -> Result<()> {
    let (queue, add, shift): (_, Add, Move) = (&rig.queue, rig.kernel(ADD)?, rig.kernel(MOVE)?);
    let spin = "kernel void spin(volatile global int *data) { while (data[0] == 0) {} }";
    let spin = rig.kernel::<(InOut<i32>,)>(Source::new(spin).debug("generic"))?;
    for bound in ["0x3fffff", "~0ul"] {
        let slow = slowly(&rig, bound)?;
        let [mut bad, mut derived, mut named, mut filled, mut far] =
            [(); 5].map(|()| rig.ctx.svm_from(&[0, 5]).unwrap());
        let faults = slow(&mut bad, 2)?;
        let spread = queue.after(&faults).launch(&shift, 2, (&bad, &mut derived))?;
        let would_spin = queue.launch(&spin, 1, (&mut derived,))?;
        let would_fault = queue.launch(&shift, 3, (&derived, &mut far))?;
        let vetoed = [
            queue.after(&faults).launch(&add, 2, (&mut named, 1))?,
            queue.after(&spread).fill(&mut filled, 9)?,
        ];
        queue.fill(&mut bad, 3)?;
        queue.launch(&add, 2, (&mut bad, 1))?;

        assert_fails!(faults.wait(), Error::Fault(_));
        for event in [spread, would_spin, would_fault] {
            assert_fails!(event.wait(), Error::Poisoned(_), "`slow`");
            assert_eq!(event.history(), [Queued, Failed]);
        }
        for event in vetoed {
            assert_fails!(event.wait(), Error::DependencyFailed(_), "`slow`");
        }
        assert_eq!([contents(&named)?, contents(&filled)?], [[0, 5]; 2]);
        assert_eq!(contents(&bad)?, [4, 4]);
    }
    Ok(())
}

fn a_cancel_in_the_middle_of_a_chain_fails_the_rest(rig: Rig) -> Result<()> {
    let (queue, add): (_, Add) = (&rig.queue, rig.kernel(ADD)?);
    let (mut data, mut named) = (rig.ctx.svm::<i32>(1)?, rig.ctx.svm::<i32>(1)?);
    let gate = rig.gate(&data)?;
    let chain: Vec<_> = (0..3).map(|_| queue.launch(&add, 1, (&mut data, 1)).unwrap()).collect();
    let vetoed = queue.after(&chain[1]).launch(&add, 1, (&mut named, 1))?;
    chain[1].cancel();
    assert_eq!(chain[1].wait(), Err(Error::Cancelled));
    gate.open();
    chain[0].wait()?;
    assert_eq!(chain[2].wait(), Err(Error::Poisoned(Error::Cancelled.into())));
    assert_eq!(vetoed.wait(), Err(Error::DependencyFailed(Error::Cancelled.into())));
    assert_eq!(contents(&named)?, [0]);
    Ok(())
}

fn each_link_of_a_deep_chain_keeps_its_own_arguments(rig: Rig) -> Result<()> {
    let source = "kernel void mix(global uint *data, uint salt) {
        data[get_global_id(0)] = data[get_global_id(0)] * 31 + salt;
    }";
    let mix = rig.kernel::<(InOut<u32>, u32)>(source)?;
    let (slow, links) = (
        slowly(&rig, "0x3fffff")?,
        if rig.ctx.info().kind == DeviceKind::Simulator { 20 } else { 2000 },
    );
    let (mut data, mut model) = (rig.ctx.svm::<u32>(7)?, [0_u32; 7]);
    let mut last = slow(&mut rig.ctx.svm(1)?, 0)?;
    for salt in 0..links {
        let len = 1 + salt as usize % model.len();
        last = rig.queue.after(&last).launch(&mix, len, (&mut data, salt))?;
        model[..len].iter_mut().for_each(|word| *word = word.wrapping_mul(31).wrapping_add(salt));
    }
    assert_eq!(contents(&data)?, model);
    Ok(())
}

on_every_device!(
    a_late_fault_reaches_only_what_it_should,
    a_cancel_in_the_middle_of_a_chain_fails_the_rest,
    each_link_of_a_deep_chain_keeps_its_own_arguments,
);
