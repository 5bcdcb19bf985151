//! `cruller bench`: the manifest, method, JSON and dumps of `benches/run_opencl.py run`.

mod contents;
mod manifest;
mod measure;

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context as _, Result};
use clap::Args;
use cruller::{Context, DeviceKind, Grid, Source};
use serde_json::{Map, json};

use crate::{files, open, progress, say};
use measure::{Timing, milliseconds_since};

#[derive(Args)]
pub struct Options {
    /// A TOML manifest, with each workload's source beside it
    manifest: PathBuf,
    /// One of the manifest's sizes, such as small, cpu or gpu
    size: String,
    /// Run only these workloads
    #[arg(long, num_args = 1.., value_name = "NAMES")]
    only: Vec<String>,
    /// Also write the results to this file
    #[arg(long, value_name = "F")]
    json: Option<PathBuf>,
    /// Write the first launch's outputs to this folder
    #[arg(long, value_name = "DIR")]
    dump: Option<PathBuf>,
    /// Dump the outputs of the variant that was timed instead, as a simulator always does
    #[arg(long, requires = "dump")]
    dump_last: bool,
    /// Leave out bounds checks; a kernel that goes out of bounds may then do anything
    #[arg(long)]
    unchecked: bool,
    /// Use the disk cache, so that a second run times builds from it
    #[arg(long)]
    cached: bool,
    /// Time the code that a bundle has
    #[arg(long, conflicts_with_all = ["cached", "unchecked"])]
    bundled: bool,
    /// Write each workload's profile to this folder
    #[arg(long, value_name = "DIR", conflicts_with = "bundled")]
    save_profiles: Option<PathBuf>,
    /// Make each workload's bundle with its profile from this folder
    #[arg(long, value_name = "DIR", requires = "bundled")]
    profiles: Option<PathBuf>,
    /// Also print why launches missed their fast code, and where each timed variant loses speed
    #[arg(long)]
    notes: bool,
    /// The most timed launches of a workload
    #[arg(long, default_value_t = 20)]
    repeats: usize,
    /// The time after which a workload's timed launches stop
    #[arg(long, default_value_t = 1.0)]
    seconds: f64,
}

impl Options {
    fn prepare(&self, source: Source) -> Source {
        if self.cached { source } else { source.uncached() }
    }
}

pub fn run(options: &Options, device: Option<&str>) -> Result<bool> {
    let workloads = manifest::load(&options.manifest, &options.size, &options.only)?;
    for folder in options.dump.iter().chain(&options.save_profiles) {
        fs::create_dir_all(folder)
            .with_context(|| format!("could not make {}", folder.display()))?;
    }
    if !options.cached {
        // SAFETY: no other thread has started yet.
        #[allow(unsafe_code)]
        unsafe {
            std::env::set_var("CUDA_CACHE_DISABLE", "1")
        };
    }
    let start = Instant::now();
    let context = open(device)?;
    let open_ms = milliseconds_since(start);
    let first_build_ms = first_build_ms(&context, options)?;

    let (model, size) = (&context.info().model, &options.size);
    let driver = format!("cruller {} ({})", env!("CARGO_PKG_VERSION"), context.info().name);
    say!("{model}, driver {driver}, size {size}")?;
    say!("open {open_ms:.0} ms, first build {first_build_ms:.0} ms")?;
    say!("{:<16}{}", "workload", heading(context.info().kind))?;

    let (mut results, mut all_ran) = (Map::new(), true);
    let bar = progress::bar(workloads.len());
    for workload in bar.wrap_iter(workloads.into_iter()) {
        bar.set_message(workload.name.clone());
        let (row, result) = match measure::measure(&context, &workload, options) {
            Ok(timing) => {
                let notes = timing.notes.iter().filter(|_| options.notes);
                let notes: String = notes.map(|note| format!("\n    {note}")).collect();
                (row(&timing) + &notes, serde_json::to_value(timing)?)
            }
            Err(error) => {
                all_ran = false;
                let reason = crate::explain(&error);
                (format!("  failed: {reason}"), json!({ "error": reason }))
            }
        };
        say!("{:<16}{row}", workload.name)?;
        results.insert(workload.name, result);
    }
    let report = json!({
        "device": model, "driver": driver, "size": size,
        "open_ms": open_ms, "first_build_ms": first_build_ms, "workloads": results,
    });
    files::write_json(options.json.as_deref(), &report)?;
    Ok(all_ran)
}

/// Pays for the compiler's one-off start-up, so that the first workload does not.
fn first_build_ms(context: &Context, options: &Options) -> Result<f64> {
    let start = Instant::now();
    let nop = context
        .build(options.prepare("kernel void nop() {}".into()))
        .wait()?
        .kernel::<()>("nop")?;
    context.queue().launch(&nop, Grid::new(1).group(1), ())?.wait()?;
    let elapsed = milliseconds_since(start);
    nop.optimised().wait();
    Ok(elapsed)
}

fn heading(kind: DeviceKind) -> String {
    let mut titles = vec!["build ms", "first ms", "median ms", "min ms", "launches"];
    if kind == DeviceKind::Simulator {
        titles.extend(["instructions", "sends"]);
    }
    columns(titles)
}

fn row(timing: &Timing) -> String {
    let mut cells = vec![format!("{:.1}", timing.build_ms)];
    cells.extend([timing.first_ms, timing.median_ms, timing.min_ms].map(|ms| format!("{ms:.3}")));
    cells.push(timing.launches.to_string());
    cells.extend([timing.instructions, timing.sends].iter().flatten().map(u64::to_string));
    columns(cells)
}

fn columns(cells: Vec<impl std::fmt::Display>) -> String {
    cells.iter().map(|cell| format!("{cell:>13}")).collect()
}
