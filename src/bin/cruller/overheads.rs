//! `cruller overheads`: the rows of `benches/overheads.c`, by the same method, and a few
//! that OpenCL has no counterpart for.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::Args;
use cruller::{Context, DeviceKind, Grid, InOut, Kernel, Queue, Svm};
use serde_json::{Map, Value, json};

use crate::{files, say};

/// The launches in a chain.
const CHAIN: u32 = 10_000;
/// The elements that a short kernel goes over: some tens of microseconds of work for a few cores.
const SHORT_ITEMS: usize = 1 << 20;
/// Enough launches for a kernel to settle on its variant.
const WARM_LAUNCHES: u32 = 32;
const SOURCE: &str = "
kernel void nop() {}
kernel void bump(global uint *data) { data[get_global_id(0)] += 1; }";
const PATTERN: u32 = 0x0102_0304;

#[derive(Args)]
pub struct Options {
    /// Also write the results to this file
    #[arg(long, value_name = "F")]
    json: Option<PathBuf>,
}

pub fn run(options: &Options, context: &Context) -> Result<bool> {
    let mut table = Table::default();
    say!("{:<32}{:>14}{:>14}", "operation", "median us", "min us")?;
    let program = context.build(SOURCE).wait()?;
    time_launches(&mut table, context, &program.kernel("nop")?)?;
    time_results(&mut table, context, &program.kernel("bump")?)?;
    time_memory(&mut table, context, 4 << 10, "4KiB", 1000)?;
    time_memory(&mut table, context, 256 << 20, "256MiB", 9)?;
    files::write_json(options.json.as_deref(), &table.0.into())?;
    Ok(true)
}

#[derive(Default)]
struct Table(Map<String, Value>);

impl Table {
    /// Runs `body` once untimed and `repeats` times timed, and reports one of its `operations`.
    fn row(
        &mut self,
        name: &str,
        repeats: usize,
        operations: u32,
        mut body: impl FnMut() -> cruller::Result<()>,
    ) -> Result<()> {
        body()?;
        let mut times = Vec::with_capacity(repeats);
        for _ in 0..repeats {
            let start = Instant::now();
            body()?;
            times.push(start.elapsed().as_secs_f64() * 1e6 / f64::from(operations));
        }
        times.sort_by(f64::total_cmp);
        let (median, min) = (times[repeats / 2], times[0]);
        self.0.insert(name.into(), json!({ "median_us": median, "min_us": min }));
        Ok(say!("{name:<32}{median:>14.3}{min:>14.3}")?)
    }
}

fn time_launches(table: &mut Table, context: &Context, nop: &Kernel<()>) -> Result<()> {
    let one = || Grid::new(1).group(1);
    let launch = |queue: &Queue| queue.launch(nop, one(), ());
    let queue = context.queue();
    launch(&queue)?.wait()?;
    nop.optimised().wait();
    table.row("round_trip", 2000, 1, || launch(&queue)?.wait())?;
    table.row("chained_launch", 9, CHAIN, || {
        (1..CHAIN).try_for_each(|_| launch(&queue).map(drop))?;
        launch(&queue)?.wait()?;
        queue.finish().wait();
        Ok(())
    })?;
    table.row("chained_launch_with_events", 9, CHAIN, || {
        (1..CHAIN).try_fold(launch(&queue)?, |previous, _| launch(&queue.after(&previous)))?.wait()
    })?;
    let chain = queue.record(|steps| (0..CHAIN).try_for_each(|_| steps.launch(nop, one(), ())))?;
    table.row("replayed_launch", 9, CHAIN, || queue.replay(&chain, ())?.wait())
}

/// Launches that write memory, up to the moment when the host can use the result.
fn time_results(table: &mut Table, context: &Context, bump: &Kernel<(InOut<u32>,)>) -> Result<()> {
    let (queue, mut scalar) = (context.queue(), context.svm::<u32>(1)?);
    let launch = |data: &mut Svm<u32>| queue.launch(bump, data.len(), (data,));
    launch(&mut scalar)?.wait()?;
    bump.optimised().wait();
    table.row("dependent_launch", 9, CHAIN, || {
        (1..CHAIN).try_for_each(|_| launch(&mut scalar).map(drop))?;
        launch(&mut scalar)?.wait()
    })?;
    table.row("scalar_read", 2000, 1, || {
        launch(&mut scalar)?;
        scalar.read().wait().map(drop)
    })?;
    let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build()?;
    table.row("scalar_read_await", 2000, 1, || {
        tokio.block_on(async {
            launch(&mut scalar)?;
            scalar.read().await.map(drop)
        })
    })?;
    if context.info().kind == DeviceKind::Simulator {
        return Ok(());
    }
    let mut data = context.svm::<u32>(SHORT_ITEMS)?;
    for _ in 0..WARM_LAUNCHES {
        launch(&mut data)?.wait()?;
        bump.optimised().wait();
    }
    table.row("short_kernel", 1000, 1, || launch(&mut data)?.wait())
}

fn time_memory(
    table: &mut Table,
    context: &Context,
    bytes: usize,
    suffix: &str,
    repeats: usize,
) -> Result<()> {
    let queue = context.queue();
    let mut row = |name: &str, body: &mut dyn FnMut() -> cruller::Result<()>| {
        table.row(&format!("{name}_{suffix}"), repeats, 1, body)
    };
    let allocate = || context.svm::<u32>(bytes / size_of::<u32>());
    let mut allocate_and_free = || queue.free(allocate()?).wait();

    row("buffer_alloc_free", &mut allocate_and_free)?;
    row("buffer_alloc_fill_free", &mut || {
        let mut buffer = allocate()?;
        queue.fill(&mut buffer, PATTERN)?.wait()?;
        queue.free(buffer).wait()
    })?;
    // OpenCL has two kinds of allocation on a CPU, and both are an `Svm` here.
    if context.info().kind == DeviceKind::Cpu {
        row("svm_alloc_free", &mut allocate_and_free)?;
    }

    let (mut source, mut target) = (allocate()?, allocate()?);
    queue.fill(&mut source, PATTERN)?.wait()?;
    row("fill", &mut || queue.fill(&mut target, PATTERN)?.wait())?;
    row("copy", &mut || queue.copy(&source, &mut target)?.wait())?;
    if context.info().zero_copy {
        return Ok(());
    }
    // Borrowing for writing makes every byte dirty, and a fill makes the host's copy stale.
    row("upload", &mut || {
        target.write().wait()?;
        queue.migrate(&target)?.wait()
    })?;
    row("fill_and_download", &mut || {
        queue.fill(&mut target, PATTERN)?;
        target.read().wait().map(drop)
    })
}
