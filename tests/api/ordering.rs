//! Hazards order commands, across queues and threads, and nothing else does.

use std::task::{Context, Waker};

use cruller::{Error, Queue, Result, Status};
use futures::FutureExt;
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::support::{ADD, Add, Rig, contents};

const LEN: usize = 96;

/// Runs random commands on random views and queues, and the same in order on plain arrays.
fn follow_the_model(rig: &Rig, add: &Add, seed: u8, hold: bool) -> Result<()> {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let queues = [rig.ctx.queue(), rig.ctx.queue(), rig.ctx.queue()];
    let mut buffers = [(rig.ctx.svm(LEN)?, [0; LEN]), (rig.ctx.svm(LEN)?, [0; LEN])];
    let gate = hold.then(|| rig.gate(&buffers[0].0)).transpose()?;
    for step in 0..200 {
        buffers.rotate_left(random.random_range(0..2));
        let [(from, from_model), (to, to_model)] = &mut buffers;
        let len = random.random_range(0..=LEN / 2);
        let [source, target] =
            [(); 2].map(|()| random.random_range(0..=LEN - len)).map(|at| at..at + len);
        let queue = &queues[random.random_range(0..queues.len())];
        let (view, model) = (to.slice_mut(target.clone())?, &mut to_model[target]);
        match random.random_range(0..8) {
            0 => {
                queue.fill(view, step)?;
                model.fill(step);
            }
            1..4 => {
                queue.copy(from.slice(source.clone())?, view)?;
                model.copy_from_slice(&from_model[source]);
            }
            4 if !hold => assert_eq!(view.read().wait()?, model),
            _ => {
                queue.launch(add, len, (view, step))?;
                model.iter_mut().for_each(|element| *element += step);
            }
        }
    }
    drop(gate);
    for (buffer, model) in &buffers {
        assert_eq!(contents(buffer)?, model);
    }
    Ok(())
}

fn random_graphs_agree_with_a_sequential_model(rig: Rig) -> Result<()> {
    let (rig, add) = (&rig, &rig.kernel(ADD)?);
    follow_the_model(rig, add, 0, true)?;
    std::thread::scope(|scope| {
        let threads =
            [1, 2, 3].map(|seed| scope.spawn(move || follow_the_model(rig, add, seed, false)));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

on_every_device!(random_graphs_agree_with_a_sequential_model);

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
