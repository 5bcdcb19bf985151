//! Launch, copy, fill and free pass the same states, whatever they have to wait for.

use cruller::Status::{Complete, Queued, Running, Submitted};
use cruller::{Event, Queue, Result, Svm};

use crate::support::{ADD, Add, Rig};

/// Enqueues one command of each kind. Each writes its own buffer.
fn one_of_each(rig: &Rig, queue: &Queue, add: &Add, buffers: [Svm<i32>; 4]) -> Result<[Event; 4]> {
    let [mut launched, mut copied, mut filled, freed] = buffers;
    Ok([
        queue.launch(add, 4, (&mut launched, 1))?,
        queue.copy(&rig.ctx.svm(4)?, &mut copied)?,
        queue.fill(&mut filled, 1)?,
        queue.free(freed),
    ])
}

fn buffers(rig: &Rig) -> Result<[Svm<i32>; 4]> {
    Ok([rig.ctx.svm(4)?, rig.ctx.svm(4)?, rig.ctx.svm(4)?, rig.ctx.svm(4)?])
}

/// Checks that each event passes every state in order, starting after `earlier` has ended.
fn assert_full_path(events: &[Event], earlier: Option<&Event>) -> Result<()> {
    for event in events {
        event.wait()?;
        assert_eq!(event.history(), [Queued, Submitted, Running, Complete]);
        let at = event.timings();
        assert!([Some(at.queued), at.submitted, at.running, at.ended].is_sorted(), "{at:?}");
        assert!(earlier.is_none_or(|earlier| earlier.timings().ended <= at.submitted));
    }
    Ok(())
}

fn assert_queued(events: &[Event]) {
    for event in events {
        assert_eq!(event.history(), [Queued]);
        assert_eq!(event.timings().duration(), None);
    }
}

fn with_no_dependency(rig: Rig) -> Result<()> {
    assert_full_path(&one_of_each(&rig, &rig.queue, &rig.kernel(ADD)?, buffers(&rig)?)?, None)
}

fn with_finished_dependencies(rig: Rig) -> Result<()> {
    let (add, mut buffers) = (rig.kernel(ADD)?, buffers(&rig)?);
    let fills = buffers.iter_mut().map(|buffer| rig.queue.fill(buffer, 5));
    let fills = fills.collect::<Result<Vec<_>>>()?;
    rig.queue.finish().wait();
    assert!(fills.iter().all(|fill| fill.status() == Complete));
    let events = one_of_each(&rig, &rig.queue.after_all(&fills), &add, buffers)?;
    assert_full_path(&events, fills.last())
}

fn with_a_pending_named_event(rig: Rig) -> Result<()> {
    let (add, mut held) = (rig.kernel(ADD)?, rig.ctx.svm::<i32>(1)?);
    let gate = rig.gate(&held)?;
    let pending = rig.queue.fill(&mut held, 1)?;
    let events = one_of_each(&rig, &rig.queue.after(&pending), &add, buffers(&rig)?)?;
    assert_queued(&events);
    gate.open();
    assert_full_path(&events, Some(&pending))
}

fn with_pending_hazards(rig: Rig) -> Result<()> {
    let (add, mut held, mut buffers) = (rig.kernel(ADD)?, rig.ctx.svm::<i32>(4)?, buffers(&rig)?);
    let gate = rig.gate(&held)?;
    let pending = rig.queue.fill(&mut held, 1)?;
    for buffer in &mut buffers {
        rig.queue.copy(&held, buffer)?;
    }
    let events = one_of_each(&rig, &rig.ctx.queue(), &add, buffers)?;
    assert_queued(&events);
    gate.open();
    assert_full_path(&events, Some(&pending))
}

fn with_nothing_to_do(rig: Rig) -> Result<()> {
    let (add, mut empty): (Add, _) = (rig.kernel(ADD)?, rig.ctx.svm(0)?);
    let read = empty.read().event().clone();
    let events = [
        rig.queue.launch(&add, empty.len(), (&mut empty, 1))?,
        rig.queue.copy(&rig.ctx.svm(0)?, &mut empty)?,
        rig.queue.fill(&mut empty, 1)?,
        read,
        rig.queue.free(empty),
    ];
    assert_full_path(&events, None)
}

fn only_simulators_count_instructions(rig: Rig) -> Result<()> {
    let add: Add = rig.kernel(ADD)?;
    let event = rig.queue.launch(&add, 4, (&mut rig.ctx.svm(4)?, 1))?;
    event.wait()?;
    let counted =
        event.counts().map(|counts| 0 < counts.sends && counts.sends < counts.instructions);
    assert_eq!(counted, (rig.ctx.info().kind == cruller::DeviceKind::Simulator).then_some(true));
    Ok(())
}

on_every_device!(
    with_no_dependency,
    with_finished_dependencies,
    with_a_pending_named_event,
    with_pending_hazards,
    with_nothing_to_do,
    only_simulators_count_instructions,
);
