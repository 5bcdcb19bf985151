//! Hazards order commands, across queues and threads, and nothing else does.

use std::task::{Context, Waker};

use cruller::{Error, Queue, Result, Status};
use futures::FutureExt;

use crate::support::{Rig, contents};

#[test]
fn unrelated_work_and_other_readers_do_not_wait() -> Result<()> {
    let rig = Rig::cpu()?;
    let mut data = rig.ctx.svm::<i32>(8)?;
    let (mut front, back) = data.split_at_mut(4)?;
    let gate = rig.gate(&front)?;
    rig.queue.copy(&front, back)?.wait()?;
    assert_eq!(front.read().wait()?, [0; 4]);
    assert_eq!(rig.queue.fill(&mut front, 1)?.status(), Status::Queued);
    gate.open();
    Ok(())
}

#[test]
fn an_event_orders_work_in_another_context() -> Result<()> {
    let (first, second) = (Rig::cpu()?, Rig::cpu()?);
    let (mut held, mut data) = (first.ctx.svm::<i32>(1)?, second.ctx.svm::<i32>(1)?);
    let gate = first.gate(&held)?;
    let later = second.queue.after(&first.queue.fill(&mut held, 1)?).fill(&mut data, 2)?;
    assert_eq!(later.status(), Status::Queued);
    gate.open();
    assert_eq!(contents(&data)?, [2]);
    Ok(())
}

#[test]
fn long_chains_complete_and_fail_without_recursion() -> Result<()> {
    let rig = Rig::cpu()?;
    for fail in [false, true] {
        let (input, mut data) = (rig.ctx.svm_from(&[7])?, rig.ctx.svm(1)?);
        let gate = rig.gate(&data)?;
        let first = rig.queue.fill(&mut data, 1)?;
        let mut last = first.clone();
        for _ in 0..100_000 {
            last = rig.queue.after(&last).copy(&input, &mut data)?;
        }
        if fail {
            first.cancel();
        }
        gate.open();
        assert_eq!(
            last.wait().err(),
            fail.then(|| Error::DependencyFailed(Error::Cancelled.into()))
        );
    }
    Ok(())
}

#[test]
fn a_full_queue_is_not_ready_until_it_drains() -> Result<()> {
    let rig = Rig::cpu()?;
    let (queue, mut data) = (rig.ctx.queue(), rig.ctx.svm::<i32>(1)?);
    let gate = rig.gate(&data)?;
    for _ in 0..Queue::DEPTH {
        assert_eq!(queue.ready().now_or_never(), Some(()));
        queue.fill(&mut data, 1)?;
    }
    let (mut ready, finished) = (queue.ready(), queue.finish());
    assert!(ready.poll_unpin(&mut Context::from_waker(Waker::noop())).is_pending());

    // Enqueued after `finish`, on the same queue, so it is not waited for.
    let (other, mut held) = (Rig::cpu()?, rig.ctx.svm::<i32>(1)?);
    let endless = other.gate(&other.ctx.svm::<i32>(1)?)?;
    queue.after(&endless.0).fill(&mut held, 1)?;
    gate.open();
    futures::executor::block_on(ready);
    finished.wait();
    Ok(())
}
