//! A recording does what its steps would do, as one command.

use std::time::Duration;

use cruller::Status::{Complete, Queued, Running, Submitted};
use cruller::{Error, InOut, Rect, Result, Source};

use crate::support::{ADD, Add, MOVE, Move, Rig, contents};

fn steps_run_in_order_and_see_the_hosts_changes(rig: Rig) -> Result<()> {
    // On `cpu`, the first length is brief work and the second is shared between threads.
    let wide = if rig.ctx.info().kind == cruller::DeviceKind::Simulator { 300 } else { 100_000 };
    let (queue, add, shift): (_, Add, Move) = (&rig.queue, rig.kernel(ADD)?, rig.kernel(MOVE)?);
    for len in [4, wide] {
        let (mut now, mut before) = (rig.ctx.svm::<i32>(len)?, rig.ctx.svm::<i32>(len)?);
        let recording = queue.record(|steps| {
            steps.launch(&shift, len, (&now, &mut before))?;
            steps.launch(&add, 0, (&mut now, 100))?;
            steps.launch(&add, len, (&mut now, 3))?;
            steps.fill(now.slice_mut(..1)?, -1)?;
            steps.copy(before.slice(1..2)?, now.slice_mut(2..3)?)
        })?;
        let mut model = vec![0; len];
        for round in 0..6 {
            now.slice_mut(1..2)?.write().wait()?[0] = round;
            model[1] = round;
            for _ in 0..2 {
                queue.replay(&recording, (&mut before, &mut now))?;
                let second = model[1];
                model.iter_mut().for_each(|element| *element += 3);
                (model[0], model[2]) = (-1, second);
            }
            assert!(contents(&now)? == model, "round {round} of length {len}");
            add.optimised().wait();
        }
        let replayed = queue.replay(&recording, (&mut before, &mut now))?;
        replayed.wait()?;
        assert_eq!(replayed.history(), [Queued, Submitted, Running, Complete]);
    }
    Ok(())
}

fn rectangles_and_long_patterns_are_recorded(rig: Rig) -> Result<()> {
    let (mut grid, mut copy) = (rig.ctx.svm::<u8>(6)?, rig.ctx.svm::<u8>(6)?);
    let mut triples = rig.ctx.svm::<[u8; 3]>(2)?;
    let column = Rect::new([1, 3]).row_pitch(2);
    let rectangles = rig.queue.record(|steps| {
        steps.fill_rect(&mut grid, column, 5)?;
        steps.copy_rect(&grid, column, copy.slice_mut(1..)?, column)
    })?;
    let pattern = rig.queue.record(|steps| steps.fill(&mut triples, [1, 2, 3]))?;
    rig.queue.replay(&rectangles, [&mut grid, &mut copy])?;
    rig.queue.replay(&pattern, &mut triples)?;
    assert_eq!(contents(&copy)?, [0, 5, 0, 5, 0, 5]);
    assert_eq!(contents(&triples)?, [[1, 2, 3]; 2]);
    rig.queue.replay(&rig.queue.record(|_| Ok(()))?, ())?.wait()
}

fn a_fault_names_its_step_and_poisons_every_output(rig: Rig) -> Result<()> {
    let (queue, add): (_, Add) = (&rig.queue, rig.kernel(ADD)?);
    let source = "kernel void poke(global const int *at, global int *out) { out[at[0]] = 1; }";
    let poke: Move = rig.kernel(source)?;
    let (mut at, mut poked, mut sum) = (rig.ctx.svm(1)?, rig.ctx.svm(2)?, rig.ctx.svm(1)?);
    let recording = queue.record(|steps| {
        steps.fill(&mut sum, 0)?;
        steps.fill(&mut poked, 0)?;
        steps.launch(&add, 1, (&mut sum, 1))?;
        steps.launch(&poke, 1, (&at, &mut poked))?;
        steps.launch(&add, 1, (&mut sum, 1))
    })?;
    for index in [1, 2, 0, 9, 1] {
        queue.fill(&mut at, index)?;
        let replayed = queue.replay(&recording, (&at, &mut poked, &mut sum))?.wait();
        if index < 2 {
            assert_eq!((replayed, contents(&sum)?), (Ok(()), vec![2]));
        } else {
            assert_fails!(replayed, Error::Fault(_), "`poke`", &format!("out[{index}]"));
            assert_fails!(contents(&sum), Error::Poisoned(_));
        }
        assert_eq!(contents(&at)?, [index]);
    }
    Ok(())
}

fn a_deadline_stops_a_replay_and_the_next_one_runs(rig: Rig) -> Result<()> {
    let source =
        "kernel void spin(volatile global int *flag) { while (flag[0] == 0) {} flag[0]++; }";
    let spin = rig.kernel::<(InOut<i32>,)>(Source::new(source).debug("generic"))?;
    let (queue, mut flag) = (&rig.queue, rig.ctx.svm::<i32>(1)?);
    let recording =
        queue.record(|steps| (0..2).try_for_each(|_| steps.launch(&spin, 1, (&mut flag,))))?;
    let stopped = queue.replay(&recording, &mut flag)?.with_timeout(Duration::from_millis(20));
    assert_eq!(stopped.wait(), Err(Error::DeadlineExceeded));
    assert_fails!(queue.replay(&recording, &mut flag)?.wait(), Error::Poisoned(_));
    queue.fill(&mut flag, 1)?;
    queue.replay(&recording, &mut flag)?.wait()
}

on_every_device!(
    steps_run_in_order_and_see_the_hosts_changes,
    rectangles_and_long_patterns_are_recorded,
    a_fault_names_its_step_and_poisons_every_output,
    a_deadline_stops_a_replay_and_the_next_one_runs,
);

#[test]
fn a_replay_must_be_lent_all_that_it_uses() -> Result<()> {
    let rig = Rig::cpu()?;
    let (queue, from, mut to) = (&rig.queue, rig.ctx.svm_from(&[1_u8; 4])?, rig.ctx.svm(8)?);
    let recording = queue.record(|steps| {
        steps.fill(to.slice_mut(6..)?, 2)?;
        steps.copy(&from, to.slice_mut(..4)?)
    })?;
    let missing = |step, bytes, mutably| Some(Error::NotLent { step, bytes, mutably });
    assert_eq!(queue.replay(&recording, &mut to).err(), missing(2, 0..4, false));
    assert_eq!(queue.replay(&recording, (&from, &to)).err(), missing(1, 6..8, true));
    assert_eq!(queue.replay(&recording, (&from, to.slice_mut(..7)?)).err(), missing(1, 7..8, true));
    assert_fails!(Rig::cpu()?.queue.replay(&recording, (&from, &mut to)), Error::WrongContext(_));

    // The host keeps the two elements that no step uses.
    let (front, rest) = to.split_at_mut(4)?;
    let (middle, back) = rest.split_at_mut(2)?;
    let held = middle.write().wait()?;
    queue.replay(&recording, (back, &from, front))?.wait()?;
    held.fill(3);
    assert_eq!(contents(&to)?, [1, 1, 1, 1, 3, 3, 2, 2]);

    // New memory never passes for what was freed.
    queue.free(to).wait()?;
    assert_fails!(
        queue.replay(&recording, (&from, &mut rig.ctx.svm::<u8>(8)?)),
        Error::NotLent { .. }
    );
    Ok(())
}

#[test]
fn recording_a_fill_leaves_recycled_memory_zero() -> Result<()> {
    const LEN: usize = 1 << 20;
    let rig = Rig::cpu()?;
    rig.queue.free(rig.ctx.svm_from(&vec![7_u8; LEN])?).wait()?;
    let mut data = rig.ctx.svm::<u8>(LEN)?;
    rig.queue.record(|steps| steps.fill(&mut data, 1))?;
    assert!(data.read().wait()?.iter().all(|&byte| byte == 0));
    Ok(())
}
