//! Cancellation and deadlines.

use std::time::{Duration, Instant};

use cruller::{Error, Grid, InOut, Result, Status};

use crate::support::{ADD, Add, Gate, Rig, contents};

const SOON: Duration = Duration::from_millis(20);

fn a_deadline_stops_an_endless_kernel_and_the_context_goes_on(rig: Rig) -> Result<()> {
    let source = "kernel void endless(global int *data) {
        while (data[0] == 0) barrier(CLK_GLOBAL_MEM_FENCE);
        data[1] = 1;
    }";
    let (endless, add): (_, Add) = (rig.kernel::<(InOut<i32>,)>(source)?, rig.kernel(ADD)?);
    let mut data = rig.ctx.svm(2)?;
    let event = rig.queue.launch(&endless, Grid::new(128).group(64), (&mut data,))?;
    assert_eq!(event.with_timeout(SOON).wait(), Err(Error::DeadlineExceeded));
    assert_eq!(contents(&data), Err(Error::Poisoned(Box::new(Error::DeadlineExceeded))));

    rig.queue.fill(&mut data, 1)?;
    rig.queue.launch(&add, 2, (&mut data, 2))?.with_timeout(Duration::MAX);
    assert_eq!(contents(&data)?, [3, 3]);
    Ok(())
}

fn a_queued_command_fails_at_once_but_keeps_its_place(rig: Rig) -> Result<()> {
    let mut data = rig.ctx.svm::<i32>(4)?;
    let gate = rig.gate(&data)?;
    let cancelled = rig.queue.fill(&mut data, 1)?;
    let late = rig.queue.fill(&mut data, 2)?.with_timeout(SOON);
    let expired = rig.queue.fill(&mut data, 3)?.with_deadline(Instant::now());
    let last = rig.queue.fill(&mut data, 4)?;
    cancelled.cancel();

    assert_eq!(cancelled.wait(), Err(Error::Cancelled));
    assert_eq!([late.wait(), expired.wait()], [const { Err(Error::DeadlineExceeded) }; 2]);
    assert_eq!(last.status(), Status::Queued);
    gate.open();
    assert_eq!(contents(&data)?, [4; 4]);
    assert_eq!(cancelled.history(), [Status::Queued, Status::Failed]);
    Ok(())
}

fn a_free_and_a_finished_command_cannot_be_cancelled(rig: Rig) -> Result<()> {
    let mut data = rig.ctx.svm::<i32>(4)?;
    let filled = rig.queue.fill(&mut data, 1)?;
    filled.wait()?;
    filled.cancel();
    assert_eq!((filled.wait(), contents(&data)?), (Ok(()), vec![1; 4]));

    let gate = rig.gate(&data)?;
    let freed = rig.queue.free(data);
    freed.cancel();
    gate.open();
    freed.wait()
}

on_every_device!(
    a_deadline_stops_an_endless_kernel_and_the_context_goes_on,
    a_queued_command_fails_at_once_but_keeps_its_place,
    a_free_and_a_finished_command_cannot_be_cancelled,
);

#[test]
fn a_vast_grid_without_loops_stops_between_groups() -> Result<()> {
    let rig = Rig::cpu()?;
    let kernel = rig.kernel::<(InOut<i32>,)>("kernel void k(global int *n) { atomic_inc(n); }")?;
    let gate = Gate(rig.queue.launch(&kernel, [1 << 30, 1 << 30], (&mut rig.ctx.svm(1)?,))?);
    assert_eq!(gate.0.clone().with_timeout(SOON).wait(), Err(Error::DeadlineExceeded));
    Ok(())
}
