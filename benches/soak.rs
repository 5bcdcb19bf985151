//! Many tasks, mixed commands and random cancellation, for long enough to show a leak.
//!
//!     cargo bench --features sim --bench soak -- [DEVICE [COMMANDS [CHAIN]]]
//!
//! It fails if a result is wrong, a task is never woken, memory keeps growing, a descriptor leaks,
//! or the context uses the processor once it is idle.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use cruller::{Context, Error, Event, InOut, Kernel, Queue, Recording, Result, Source, Svm};
use fastrand::Rng;
use rustix::time::{ClockId, clock_gettime};

const TASKS: u64 = 64;
const CHECKPOINTS: u64 = 10;
/// A task that waits this long has lost its wake-up.
const PATIENCE: Duration = Duration::from_secs(60);
/// How far memory may grow after the first checkpoint.
const MOST_GROWTH_MIB: f64 = 16.0;
const IDLE: Duration = Duration::from_secs(1);
const MOST_IDLE_CPU: Duration = Duration::from_millis(5);

const SOURCE: &str = "
kernel void add(global int *data, int amount) { data[get_global_id(0)] += amount; }
kernel void spin(volatile global int *data, int never) { while (data[0] != never) {} }";

#[derive(Clone)]
struct Shared {
    ctx: Context,
    queue: Queue,
    add: Kernel<(InOut<i32>, i32)>,
    spin: Kernel<(InOut<i32>, i32)>,
    commands: Arc<AtomicU64>,
}

/// One task's buffers. Every element of `data` is `value`, unless a failure has poisoned them.
struct Task {
    shared: Shared,
    random: Rng,
    data: Svm<i32>,
    spare: Svm<i32>,
    add_twice: Recording,
    value: i32,
    /// The commands since the last check, and whether any was meant to fail.
    events: Vec<Event>,
    harmed: bool,
}

impl Task {
    fn new(shared: Shared, seed: u64) -> Result<Self> {
        // A few tasks have work that is too large for the enqueueing thread to run itself.
        let is_large =
            seed.is_multiple_of(8) && shared.ctx.info().kind != cruller::DeviceKind::Simulator;
        let len = if is_large { 20_000 } else { 16 };
        let (mut data, spare) = (shared.ctx.svm(len)?, shared.ctx.svm(len)?);
        let add_twice = shared.queue.record(|steps| {
            (0..2).try_for_each(|_| steps.launch(&shared.add, len, (&mut data, 1)))
        })?;
        let (random, events) = (Rng::with_seed(seed), Vec::new());
        Ok(Self { shared, random, data, spare, add_twice, value: 0, events, harmed: false })
    }

    fn enqueue(&mut self) -> Result<Event> {
        let Shared { ctx, queue, add, spin, .. } = &self.shared;
        let named = self.events.last().filter(|_| self.random.bool());
        let (queue, len) = (queue.after_all(named), self.data.len());
        match self.random.u32(..1000) {
            0..400 => {
                self.value += 1;
                queue.launch(add, len, (&mut self.data, 1))
            }
            400..500 => {
                self.value += 2;
                queue.replay(&self.add_twice, &mut self.data)
            }
            500..600 => {
                self.value = self.random.i32(0..100);
                queue.fill(&mut self.data, self.value)
            }
            600..800 => queue.copy(&self.data, &mut self.spare),
            800..900 => queue.migrate(&self.data),
            900..995 => Ok(queue.free(std::mem::replace(&mut self.spare, ctx.svm(len)?))),
            995..999 => {
                self.harmed = true;
                queue.launch(add, len + 1, (&mut self.data, 1))
            }
            _ => {
                self.harmed = true;
                let timeout = Duration::from_micros(self.random.u64(..200));
                Ok(queue.launch(spin, 1, (&mut self.data, -1))?.with_timeout(timeout))
            }
        }
    }

    /// Enqueues a few commands, cancels some, and checks what comes of them.
    async fn round(&mut self) -> Result<()> {
        self.shared.queue.ready().await;
        let count = self.random.usize(1..16);
        for _ in 0..count {
            let event = self.enqueue()?;
            self.events.push(event);
        }
        if self.random.u32(..8) == 0 {
            self.events[self.random.usize(..count)].cancel();
            self.harmed = true;
        }
        let mut all_complete = true;
        for event in self.events.drain(..) {
            let result = event.await;
            all_complete &= result.is_ok();
            assert!(result.is_ok() || self.harmed, "{result:?}");
            assert!(!matches!(result, Err(Error::Device(_))), "{result:?}");
        }
        if all_complete {
            assert!(self.data.read().await?.iter().all(|&element| element == self.value));
        } else {
            self.shared.queue.fill(&mut self.data, self.value)?;
        }
        self.harmed = false;
        self.shared.commands.fetch_add(count as u64 + 1, Relaxed);
        Ok(())
    }

    async fn run(mut self, commands: u64) -> Result<Self> {
        while self.shared.commands.load(Relaxed) < commands {
            tokio::time::timeout(PATIENCE, self.round()).await.expect("a wake-up was lost")?;
            tokio::task::yield_now().await;
        }
        Ok(self)
    }
}

fn resident_mib() -> f64 {
    let statm = fs::read_to_string("/proc/self/statm").unwrap();
    let pages: usize = statm.split(' ').nth(1).unwrap().parse().unwrap();
    (pages * rustix::param::page_size()) as f64 / f64::from(1 << 20)
}

fn descriptors() -> usize {
    fs::read_dir("/proc/self/fd").unwrap().count()
}

async fn soak(shared: &Shared, commands: u64) -> Result<()> {
    let mut tasks: Vec<_> =
        (0..TASKS).map(|seed| Task::new(shared.clone(), seed)).collect::<Result<_>>()?;
    let (start, mut first) = (Instant::now(), None);
    println!("{:>12}{:>10}{:>14}{:>13}", "commands", "seconds", "resident MiB", "descriptors");
    for checkpoint in 1..=CHECKPOINTS {
        let goal = commands * checkpoint / CHECKPOINTS;
        let running = tasks.into_iter().map(|task| tokio::spawn(task.run(goal)));
        tasks = futures::future::try_join_all(running)
            .await
            .unwrap()
            .into_iter()
            .collect::<Result<_>>()?;
        shared.queue.finish().await;
        shared.add.optimised().await;
        shared.spin.optimised().await;
        let (done, seconds) = (shared.commands.load(Relaxed), start.elapsed().as_secs_f64());
        let (memory, open) = (resident_mib(), descriptors());
        println!("{done:>12}{seconds:>10.1}{memory:>14.1}{open:>13}");
        let (first_memory, first_open) = *first.get_or_insert((memory, open));
        assert!(memory < first_memory + MOST_GROWTH_MIB, "memory keeps growing");
        assert!(open <= first_open, "a descriptor leaked");
    }
    Ok(())
}

/// Builds a chain of events behind an endless kernel, and lets it complete or fail. The thread has
/// so small a stack that recursion over the chain would overflow it.
fn chain(shared: &Shared, links: u64, fail: bool) -> Result<()> {
    const STACK_BYTES: usize = 256 << 10;
    let Shared { ctx, queue, spin, .. } = shared;
    let run = || {
        let (mut held, mut data, start) = (ctx.svm(1)?, ctx.svm(1)?, Instant::now());
        let gate = queue.launch(spin, 1, (&mut held, -1))?;
        let first = queue.fill(&mut held, 0)?;
        let link = |last: Event, _| queue.after(&last).fill(&mut data, 1);
        let last = (0..links).try_fold(first.clone(), link)?;
        if fail {
            first.cancel();
        }
        gate.cancel();
        assert_eq!(gate.wait(), Err(Error::Cancelled));
        assert_eq!(
            last.wait().err(),
            fail.then(|| Error::DependencyFailed(Error::Cancelled.into()))
        );
        let verb = if fail { "failed" } else { "completed" };
        println!("a chain of {links} events {verb} in {:.2} s", start.elapsed().as_secs_f64());
        Ok(())
    };
    thread::scope(|scope| {
        thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, run)
            .unwrap()
            .join()
            .unwrap()
    })
}

fn idle() {
    let used = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap();
    thread::sleep(IDLE / 4);
    let before = used();
    thread::sleep(IDLE);
    let used = used() - before;
    println!("idle for {IDLE:?}, the process used {used:?} of processor time");
    assert!(used < MOST_IDLE_CPU, "an idle context is busy");
}

fn main() -> Result<()> {
    let mut words = env::args().skip(1).filter(|word| word != "--bench");
    let ctx = Context::open(&words.next().unwrap_or("cpu".into()))?;
    let mut number = |default| words.next().map_or(default, |it| it.parse().expect("a count"));
    let (commands, links) = (number(10_000_000), number(1_000_000));
    let program = ctx.build(Source::new(SOURCE).name("soak.cl")).wait()?;
    let (add, spin) = (program.kernel("add")?, program.kernel("spin")?);
    let shared = Shared { queue: ctx.queue(), ctx, add, spin, commands: Arc::default() };
    tokio::runtime::Runtime::new().unwrap().block_on(soak(&shared, commands))?;
    chain(&shared, links, false)?;
    chain(&shared, links, true)?;
    idle();
    Ok(())
}
