//! Random commands, from several threads to several queues, against plain arrays updated in order.

use std::ops::Range;

use cruller::{Advice, Error, Event, MemoryKind, Queue, Rect, Result, Svm};
use fastrand::Rng;
use parking_lot::{Mutex, RwLock};

use crate::support::{ADD, Add, MOVE, Move, Rig};

const LEN: usize = 48;
const BUFFERS: usize = 4;
const THREADS: u64 = 3;
const STEPS: i32 = 150;

/// What should become of a command.
#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    Complete,
    Fault,
    Cancelled,
    Poisoned,
    DependencyFailed,
}

impl End {
    fn of<T>(result: &Result<T>) -> Self {
        match result {
            Ok(_) => Self::Complete,
            Err(Error::Fault(_)) => Self::Fault,
            Err(Error::Cancelled) => Self::Cancelled,
            Err(Error::Poisoned(_)) => Self::Poisoned,
            Err(Error::DependencyFailed(_)) => Self::DependencyFailed,
            Err(other) => panic!("{other}"),
        }
    }
}

/// Real memory, and what each element should hold: `None` if it is poisoned.
struct Buffer {
    real: Svm<i32>,
    model: [Option<i32>; LEN],
}

/// One command, as the model sees it.
struct Effect {
    reads: Vec<Option<i32>>,
    /// Where it writes, and what if it completes.
    writes: Vec<(usize, Option<i32>)>,
    faults: bool,
}

struct World {
    rig: Rig,
    add: Add,
    shift: Move,
    queues: [Queue; 3],
    buffers: [RwLock<Buffer>; BUFFERS],
    events: Mutex<Vec<(Event, End)>>,
}

fn new_buffer(rig: &Rig, choice: usize) -> Result<Buffer> {
    let kinds = [MemoryKind::Shared, MemoryKind::Host, MemoryKind::Device];
    let real = match kinds.get(choice % 4) {
        Some(&kind) => rig.ctx.svm_in(kind, LEN)?,
        None => rig.ctx.adopt(vec![0; LEN])?,
    };
    Ok(Buffer { real, model: [Some(0); LEN] })
}

/// The elements of `range` that a column one element wide covers, and that column.
fn column(range: &Range<usize>, rows: usize, pitch: usize) -> (Vec<usize>, Rect) {
    let rect = Rect::new([1, rows]).row_pitch(pitch);
    (range.clone().step_by(pitch).take(rows).collect(), rect)
}

impl World {
    /// Enqueues a random command on `queue`, from one buffer to another.
    fn enqueue(
        &self,
        random: &mut Rng,
        queue: &Queue,
        (from, to): (&Buffer, &mut Buffer),
        value: i32,
    ) -> Result<(Event, Effect)> {
        let len = random.usize(0..=LEN / 2);
        let [source, target] = [(); 2].map(|()| random.usize(0..=LEN - len)).map(|at| at..at + len);
        let (input, output) =
            (from.real.slice(source.clone())?, to.real.slice_mut(target.clone())?);
        let (given, held) =
            (from.model[source.clone()].to_vec(), to.model[target.clone()].to_vec());
        let [(sources, from_rect), (targets, to_rect)] =
            [(&source, 2), (&target, 3)].map(|(range, pitch)| column(range, len / 3, pitch));
        let whole: Vec<usize> = target.collect();
        let (same, choice) = (vec![Some(value); len], random.usize(0..20));
        let faults = choice == 0;
        let (event, reads, places, values) = match choice {
            0..5 => {
                let event = queue.launch(&self.add, len + usize::from(faults), (output, value))?;
                let sums = held.iter().map(|old| Some((*old)? + value)).collect();
                (event, held, whole, sums)
            }
            5..7 => {
                let event = queue.launch(&self.shift, len, (input, output))?;
                (event, [&given[..], &held].concat(), whole, given)
            }
            7..9 => (queue.copy(input, output)?, given.clone(), whole, given),
            9 => {
                let recording = queue.record(|steps| steps.copy(input, output))?;
                (queue.replay(&recording, (&from.real, &mut to.real))?, given.clone(), whole, given)
            }
            10..15 => (queue.fill(output, value)?, vec![], whole, same),
            15 => (queue.fill_rect(output, to_rect, value)?, vec![], targets, same),
            16 => {
                let rows: Vec<_> = sources.iter().map(|&at| from.model[at]).collect();
                (queue.copy_rect(input, from_rect, output, to_rect)?, rows.clone(), targets, rows)
            }
            17 => (queue.migrate(input)?, given, vec![], vec![]),
            18 => (queue.migrate_to_host(input)?, given, vec![], vec![]),
            _ => (queue.advise(input, Advice::HostAccess)?, vec![], vec![], vec![]),
        };
        Ok((event, Effect { reads, writes: places.into_iter().zip(values).collect(), faults }))
    }

    /// Enqueues a command that may name an earlier event or be cancelled, and updates the model.
    fn command(&self, random: &mut Rng, buffers: (&Buffer, &mut Buffer), value: i32) -> Result<()> {
        let (from, to) = buffers;
        let named = {
            let events = self.events.lock();
            events.get(random.usize(0..=4 * events.len())).cloned()
        };
        let queue = self.queues[random.usize(0..3)].after_all(named.iter().map(|it| &it.0));
        let (event, effect) = self.enqueue(random, &queue, (from, to), value)?;
        let is_cancelled = random.usize(..25) == 0 && {
            event.cancel();
            event.wait() == Err(Error::Cancelled)
        };
        let end = match () {
            () if is_cancelled => End::Cancelled,
            () if effect.reads.contains(&None) => End::Poisoned,
            () if named.is_some_and(|(_, end)| end != End::Complete) => End::DependencyFailed,
            () if effect.faults => End::Fault,
            () => End::Complete,
        };
        for (at, value) in effect.writes.into_iter().filter(|_| end != End::DependencyFailed) {
            to.model[at] = value.filter(|_| end == End::Complete);
        }
        self.events.lock().push((event, end));
        Ok(())
    }

    fn host_access(random: &mut Rng, buffer: &mut Buffer, value: i32) -> Result<()> {
        let start = random.usize(0..LEN - 4);
        let model = &mut buffer.model[start..start + 4];
        let expected: Option<Vec<i32>> = model.iter().copied().collect();
        let found = buffer.real.slice_mut(start..start + 4)?.write().wait().ok();
        assert_eq!(found.as_deref(), expected.as_deref());
        if let Some(found) = found {
            (found[1], model[1]) = (value, Some(value));
        }
        Ok(())
    }

    /// The locks stand for whatever lets a program's threads share memory: readers go together.
    fn run(&self, seed: u64, may_wait: bool) -> Result<()> {
        let mut random = Rng::with_seed(seed);
        for step in 0..STEPS {
            let source = random.usize(0..BUFFERS);
            let target = (source + random.usize(1..BUFFERS)) % BUFFERS;
            let early = (source < target).then(|| self.buffers[source].read());
            let mut to = self.buffers[target].write();
            let from = early.unwrap_or_else(|| self.buffers[source].read());
            match random.usize(0..20) {
                0 if may_wait => *to = new_buffer(&self.rig, step as usize)?,
                1..4 if may_wait => Self::host_access(&mut random, &mut to, step)?,
                _ => self.command(&mut random, (&from, &mut to), step)?,
            }
        }
        Ok(())
    }

    fn run_threads(&self, seed: u64, may_wait: bool) -> Result<()> {
        std::thread::scope(|scope| {
            let spawn = |thread| scope.spawn(move || self.run(seed * THREADS + thread, may_wait));
            let threads: Vec<_> = (0..THREADS).map(spawn).collect();
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })
    }

    /// Enqueues a whole graph while every buffer is held back, so that it is all pending at once.
    fn run_held(&self, seed: u64) -> Result<()> {
        let other = Rig::cpu()?;
        let mut held = other.ctx.svm::<i32>(1)?;
        let gate = other.gate(&held)?;
        let pending = other.queue.fill(&mut held, 0)?;
        for buffer in &self.buffers {
            let mut buffer = buffer.write();
            self.rig.queue.after(&pending).fill(&mut buffer.real, 1)?;
            buffer.model = [Some(1); LEN];
        }
        self.run_threads(seed, false)?;
        gate.open();
        Ok(())
    }

    fn check(&self) -> Result<()> {
        let events = self.events.lock();
        for (number, (event, end)) in events.iter().enumerate() {
            assert_eq!(End::of(&event.wait()), *end, "command {number}");
        }
        for end in [End::Complete, End::Fault, End::Poisoned, End::DependencyFailed] {
            assert!(events.iter().any(|event| event.1 == end), "no command ended as {end:?}");
        }
        for buffer in self.buffers.iter().map(RwLock::read) {
            let element = |at| Some(buffer.real.slice(at..=at).ok()?.read().wait().ok()?[0]);
            assert_eq!(std::array::from_fn(element), buffer.model);
        }
        Ok(())
    }
}

fn random_graphs_agree_with_a_sequential_model(rig: Rig) -> Result<()> {
    let world = World {
        add: rig.kernel(ADD)?,
        shift: rig.kernel(MOVE)?,
        queues: [(); 3].map(|()| rig.ctx.queue()),
        buffers: std::array::from_fn(|choice| RwLock::new(new_buffer(&rig, choice).unwrap())),
        events: Mutex::default(),
        rig,
    };
    let rounds = std::env::var("CRULLER_TEST_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    for round in 0..rounds {
        world.run_held(2 * round)?;
        world.run_threads(2 * round + 1, true)?;
        world.check()?;
    }
    Ok(())
}

on_every_device!(random_graphs_agree_with_a_sequential_model);
