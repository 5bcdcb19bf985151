//! Launch, copy, fill and free pass the same states, whatever they have to wait for.

use std::thread;
use std::time::{Duration, Instant};

use cruller::Status::{Complete, Failed, Queued, Running, Submitted};
use cruller::{Context, DeviceKind, Event, Queue, Result, Source, Svm};

use crate::support::{ADD, Add, Gate, Rig};

/// Enqueues one command of each kind. Each writes its own buffer.
fn one_of_each(rig: &Rig, queue: &Queue, add: &Add, buffers: [Svm<i32>; 4]) -> Result<[Event; 4]> {
    let [mut launched, mut copied, mut filled, freed] = buffers;
    Ok([
        queue.launch(add, 4, (&mut launched, 1))?,
        queue.copy(&rig.ctx.svm(copied.len())?, &mut copied)?,
        queue.fill(&mut filled, 1)?,
        queue.free(freed),
    ])
}

fn buffers(rig: &Rig) -> Result<[Svm<i32>; 4]> {
    Ok([rig.ctx.svm(4)?, rig.ctx.svm(4)?, rig.ctx.svm(4)?, rig.ctx.svm(4)?])
}

/// Checks that each event has been in every state, starting after `earlier` has ended. A history is
/// always in order, so `each_state_begins_when_its_stamp_says` checks the order as it happens.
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

/// Holds one command of each kind in each state in turn, and compares its stamps with our own
/// clock.
fn hold_in_each_state(rig: Rig) -> Result<()> {
    // This much memory, and a loop with no bound, are too much for the thread that finds them
    // ready.
    const LEN: usize = 1 << 20;
    let add: Add = rig.kernel(
        "kernel void k(volatile global int *data, int to) {
            while (data[get_global_id(0)] != to) data[get_global_id(0)]++;
        }",
    )?;
    let endless = Source::new("kernel void k() { for (;;) {} }").debug("generic");
    let endless = rig.kernel::<()>(endless)?;
    let buffers = [rig.ctx.svm(LEN)?, rig.ctx.svm(LEN)?, rig.ctx.svm(LEN)?, rig.ctx.svm(LEN)?];
    let other = Rig::cpu()?;
    let mut held = other.ctx.svm::<i32>(1)?;
    let gate = other.gate(&held)?;
    let pending = other.queue.fill(&mut held, 1)?;
    let workers = thread::available_parallelism().unwrap().get().max(2);
    let hogs = (0..workers).map(|_| rig.queue.launch(&endless, 1, ()).map(Gate));
    let hogs = hogs.collect::<Result<Vec<_>>>()?;
    let stays = |events: &[Event], history: &[_]| {
        while events.iter().any(|event| event.history().len() < history.len()) {
            thread::yield_now();
        }
        thread::sleep(Duration::from_millis(5));
        events.iter().for_each(|event| assert_eq!(event.history(), history));
        Some(Instant::now())
    };

    let events = one_of_each(&rig, &rig.queue.after(&pending), &add, buffers)?;
    let still_queued = stays(&events, &[Queued]);
    gate.open();
    let still_submitted = stays(&events, &[Queued, Submitted]);
    let hog = hogs[0].0.clone();
    let still_running = stays(std::slice::from_ref(&hog), &[Queued, Submitted, Running]);
    drop(hogs);

    for event in events {
        event.wait()?;
        let (at, ended) = (event.timings(), Some(Instant::now()));
        let (queued, submitted) =
            ([Some(at.queued), still_queued], [at.submitted, still_submitted]);
        assert!([queued, submitted, [at.running, at.ended], [ended; 2]].as_flattened().is_sorted());
    }
    assert!(hog.wait().is_err());
    assert_eq!(hog.history(), [Queued, Submitted, Running, Failed]);
    assert!([hog.timings().running, still_running, hog.timings().ended].is_sorted());
    Ok(())
}

/// On `nvidia` the host cannot see a command begin, so it counts as running once it is submitted.
#[test]
fn each_state_begins_when_its_stamp_says() -> Result<()> {
    let devices = Context::devices().into_iter().filter(|device| device.kind != DeviceKind::Gpu);
    devices.map(|device| Rig::open(device.name)).try_for_each(|rig| hold_in_each_state(rig?))
}

fn only_simulators_count_instructions(rig: Rig) -> Result<()> {
    let add: Add = rig.kernel(ADD)?;
    let event = rig.queue.launch(&add, 4, (&mut rig.ctx.svm(4)?, 1))?;
    event.wait()?;
    let counted =
        event.counts().map(|counts| 0 < counts.sends && counts.sends < counts.instructions);
    assert_eq!(counted, (rig.ctx.info().kind == DeviceKind::Simulator).then_some(true));
    Ok(())
}

fn a_launch_is_counted_whether_it_waits_for_its_code_or_is_cut(rig: Rig) -> Result<()> {
    let add: Add = rig.kernel(cruller::Source::new(ADD).debug("usual,window64"))?;
    let mut data = rig.ctx.svm(257)?;
    let mut sends = |items| -> Result<_> {
        let grid = cruller::Grid::new(items).group(32);
        let event = rig.queue.launch(&add, grid, (data.slice_mut(1..)?, 1))?;
        event.wait().map(|()| event.counts().map(|counts| counts.sends))
    };
    // The first waits for the generic variant, and the third for the wide kernel.
    let [deferred, one, deferred_two, two, four] = [64, 64, 128, 128, 256].map(&mut sends);
    let (one, two) = (one?, two?);
    assert_eq!(one.is_some(), rig.ctx.info().kind == DeviceKind::Simulator);
    assert_eq!((deferred?, deferred_two?, four?), (one, two, two.map(|sends| 2 * sends)));
    assert_eq!(two.is_some(), one.is_some());
    Ok(())
}

on_every_device!(
    a_launch_is_counted_whether_it_waits_for_its_code_or_is_cut,
    with_no_dependency,
    with_finished_dependencies,
    with_a_pending_named_event,
    with_pending_hazards,
    with_nothing_to_do,
    only_simulators_count_instructions,
);
