//! Building and timing one workload.

use std::time::Instant;

use anyhow::{Context as _, Result};
use cruller::{
    Arg, Bundle, Bundler, Context, Counts, DeviceKind, Grid, Kernel, Local, Program, Queue, Source,
    SpeedNote, Svm,
};
use serde::Serialize;

use super::Options;
use super::contents::Init;
use super::manifest::{self, Buffer, Role, Workload};
use crate::files;

/// The launches that tune a kernel may take this many times as long as the timed ones.
const WARM_UP_FACTOR: f64 = 2.0;
const MAX_WARM_UPS: usize = 160;

#[derive(Serialize)]
pub struct Timing {
    #[serde(skip)]
    pub notes: Vec<SpeedNote>,
    /// The build, plus the first launch's excess over the median.
    pub build_ms: f64,
    pub first_ms: f64,
    pub median_ms: f64,
    pub min_ms: f64,
    pub launches: usize,
    /// The untimed launches on which the kernel was tuned.
    pub warm_ups: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sends: Option<u64>,
}

pub fn milliseconds_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

pub fn measure(context: &Context, workload: &Workload, options: &Options) -> Result<Timing> {
    let source = options.prepare(Source::from_file(&workload.source)?.options(&workload.options));
    let start = Instant::now();
    let profile_name = format!("{}.profile", workload.name);
    let program = build(context, source, options, &profile_name)?;
    let kernel = program.dynamic_kernel(&workload.kernel)?;
    let build_ms = milliseconds_since(start);

    let simulated = context.info().kind == DeviceKind::Simulator;
    let dump_last = options.dump_last || simulated;
    let mut rig = Rig::new(context, workload, kernel)?;
    let (first_ms, _) = rig.launch()?;
    if !dump_last {
        rig.dump(options)?;
    }
    let warm_ups = rig.warm_up(options.seconds * WARM_UP_FACTOR)?;

    let (repeats, limit_ms) = (if simulated { 1 } else { options.repeats }, options.seconds * 1e3);
    let (mut times, mut total_ms) = (Vec::new(), 0.0);
    let counts = loop {
        // Stale outputs would hide a variant that writes nothing.
        rig.restore(|role| role == Role::InOut || dump_last && times.is_empty())?;
        let (ms, counts) = rig.launch()?;
        times.push(ms);
        total_ms += ms;
        // If the warm-up ran out of time, the next two launches may be trials of a slow form.
        let may_be_trials = times.len() <= 2 && rig.kernel.is_tuning();
        if times.len() >= repeats || total_ms >= limit_ms && !may_be_trials {
            break counts;
        }
    };
    if dump_last {
        rig.dump(options)?;
    }

    if let Some(folder) = &options.save_profiles {
        files::write(&folder.join(profile_name), &program.profile().to_bytes())?;
    }

    times.sort_by(f64::total_cmp);
    let median_ms = f64::midpoint(times[(times.len() - 1) / 2], times[times.len() / 2]);
    Ok(Timing {
        notes: rig.kernel.speed_notes(),
        build_ms: build_ms + (first_ms - median_ms).max(0.0),
        first_ms,
        median_ms,
        min_ms: times[0],
        launches: times.len(),
        warm_ups,
        instructions: counts.map(|counts| counts.instructions),
        sends: counts.map(|counts| counts.sends),
    })
}

#[allow(unsafe_code)]
fn build(
    context: &Context,
    source: Source,
    options: &Options,
    profile_name: &str,
) -> Result<Program> {
    let program = if options.bundled {
        let mut bundler = Bundler::new(source).targets([context.info().target]);
        if let Some(folder) = &options.profiles {
            bundler = bundler.profile(files::read_profile(&folder.join(profile_name))?);
        }
        let (bytes, _) = bundler.build()?;
        // SAFETY: the compiler has just made these bytes, with its checks.
        context.load(&unsafe { Bundle::from_bytes(bytes) })
    } else if options.unchecked {
        // SAFETY: by passing `--unchecked` the user vouches for the workload's accesses.
        unsafe { context.build_unchecked(source) }
    } else {
        context.build(source)
    };
    Ok(program.wait()?)
}

/// A kernel with its buffers on the device.
struct Rig<'a> {
    workload: &'a Workload,
    kernel: Kernel,
    queue: Queue,
    /// One for each buffer argument, in order.
    buffers: Vec<Resident<'a>>,
}

struct Resident<'a> {
    buffer: &'a Buffer,
    data: Svm<u8>,
    /// The initial contents of an output, unless they are zeros.
    initial: Option<Svm<u8>>,
}

impl<'a> Resident<'a> {
    fn new(context: &Context, buffer: &'a Buffer, position: usize) -> Result<Self> {
        let bytes = buffer.len.saturating_mul(buffer.element.size());
        let (queue, mut data) = (context.queue(), context.svm(bytes)?);
        let mut initial = None;
        if let Init::Zero = buffer.init {
            // Fresh pages may not exist yet, and the first launch should not pay for that.
            queue.fill(&mut data, 0)?.wait()?;
        } else {
            buffer.init.fill(buffer.element, position, data.write().wait()?);
            queue.migrate(&data)?.wait()?;
            if buffer.role != Role::In {
                queue.copy(&data, initial.insert(context.svm(bytes)?))?.wait()?;
            }
        }
        Ok(Self { buffer, data, initial })
    }

    fn argument(&mut self) -> Result<Arg<'_>> {
        Ok(match &self.buffer.image {
            Some(entry) => entry.image()?.view_mut(&mut self.data)?.into(),
            None => Arg::untyped(&mut self.data),
        })
    }
}

impl<'a> Rig<'a> {
    fn new(context: &Context, workload: &'a Workload, kernel: Kernel) -> Result<Self> {
        let mut buffers = Vec::new();
        for (position, arg) in workload.args.iter().enumerate() {
            if let manifest::Arg::Buffer(buffer) = arg {
                let resident = Resident::new(context, buffer, position);
                buffers.push(resident.with_context(|| format!("buffer `{}`", buffer.name))?);
            }
        }
        Ok(Self { workload, kernel, queue: context.queue(), buffers })
    }

    /// Launches until the kernel has found its fastest form, and returns how often.
    fn warm_up(&mut self, seconds: f64) -> Result<usize> {
        let (mut launches, mut total_ms) = (0, 0.0);
        loop {
            self.kernel.optimised().wait();
            if !self.kernel.is_tuning() || launches == MAX_WARM_UPS || total_ms >= seconds * 1e3 {
                return Ok(launches);
            }
            self.restore(|role| role == Role::InOut)?;
            total_ms += self.launch()?.0;
            launches += 1;
        }
    }

    /// Launches and waits. The clock runs from the enqueue to the completion.
    fn launch(&mut self) -> Result<(f64, Option<Counts>)> {
        let mut grid = Grid::new(&self.workload.global[..]);
        if let Some(local) = &self.workload.local {
            grid = grid.group(&local[..]);
        }
        let (mut args, mut buffers) = (self.kernel.args(), self.buffers.iter_mut());
        for (position, arg) in self.workload.args.iter().enumerate() {
            let arg = match arg {
                manifest::Arg::Scalar(bytes) => Arg::bytes(bytes),
                manifest::Arg::Local(bytes) => Arg::untyped(Local::<u8>::new(*bytes)),
                manifest::Arg::Buffer(_) => {
                    buffers.next().context("a buffer is missing")?.argument()?
                }
            };
            args.set(position, arg)?;
        }
        let start = Instant::now();
        let event = self.queue.launch(&self.kernel, grid, args)?;
        event.wait()?;
        Ok((milliseconds_since(start), event.counts()))
    }

    /// Gives the outputs with a `chosen` role their initial contents again.
    fn restore(&mut self, chosen: impl Fn(Role) -> bool) -> Result<()> {
        for Resident { buffer, data, initial } in &mut self.buffers {
            if buffer.role != Role::In && chosen(buffer.role) {
                match initial {
                    Some(initial) => self.queue.copy(&*initial, data)?.wait()?,
                    None => self.queue.fill(data, 0)?.wait()?,
                }
            }
        }
        Ok(())
    }

    fn dump(&self, options: &Options) -> Result<()> {
        let Some(folder) = &options.dump else { return Ok(()) };
        for output in self.buffers.iter().filter(|resident| resident.buffer.role != Role::In) {
            let name =
                format!("{}.{}.{}.bin", self.workload.name, options.size, output.buffer.name);
            files::write(&folder.join(name), output.data.read().wait()?)?;
        }
        Ok(())
    }
}
