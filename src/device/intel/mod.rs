//! Intel Gen9 and Gen12LP GPUs, through i915's ioctls or their simulation.
//!
//! Host and GPU share every page, so copies and fills run on the host and exposing memory is free.

mod address;
mod batch;
mod commands;
mod context;
mod engine;
mod gpu;
mod kernel;
mod node;
mod object;
mod part;
mod payload;
#[cfg(feature = "sim")]
mod recorder;
mod self_test;
mod slices;
mod state;
#[cfg(all(test, feature = "sim"))]
mod tests;

use std::any::Any;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::Arc;

use super::{
    Contents, Device, DeviceError, DeviceInfo, DeviceKind, HostMemory, Memory, MemoryKind, Op,
    Work, host_copy, host_fill, host_migrate, task,
};
use crate::binary::CompiledKernel;
use crate::device::Pages;
#[cfg(feature = "sim")]
use crate::sim::{self, Simulator};
use engine::Engine;
use gpu::Gpu;
use kernel::Kernel;
use node::{Node, RenderNode};
use object::Object;
use part::Generation;
#[cfg(feature = "sim")]
pub use recorder::Tape;

/// Opens the first render node that has a supported GPU.
pub fn open() -> Result<Arc<dyn Device>, DeviceError> {
    open_through(|node| node)
}

fn open_through(
    wrap: impl Fn(Arc<dyn Node>) -> Arc<dyn Node>,
) -> Result<Arc<dyn Device>, DeviceError> {
    let mut reasons = Vec::new();
    for path in node::render_nodes(Path::new(node::FOLDER)) {
        let node = RenderNode::open(&path).map_err(DeviceError::Unavailable);
        match node.and_then(|node| Intel::open(wrap(Arc::new(node)))) {
            Ok(device) => return Ok(device),
            Err(reason) => reasons.push(format!("{}: {reason}", path.display())),
        }
    }
    if reasons.is_empty() {
        reasons.push(format!("there is no render node in {}", node::FOLDER));
    }
    Err(DeviceError::Unavailable(reasons.join("; ")))
}

/// Opens a new simulated Skylake.
#[cfg(feature = "sim")]
pub fn simulate_gen9() -> Result<Arc<dyn Device>, DeviceError> {
    Intel::open(simulate(sim::Part::Skylake)?)
}

/// Opens a new simulated Tiger Lake.
#[cfg(feature = "sim")]
pub fn simulate_gen12() -> Result<Arc<dyn Device>, DeviceError> {
    Intel::open(simulate(sim::Part::TigerLake)?)
}

#[cfg(feature = "sim")]
fn simulate(part: sim::Part) -> Result<Arc<Simulator>, DeviceError> {
    let unavailable = |error| DeviceError::Unavailable(format!("the simulator failed: {error}"));
    Simulator::new(sim::Config::for_users(part)).map_err(unavailable)
}

#[cfg(feature = "sim")]
impl Tape {
    /// Opens the device called `name` with this tape running, if it is one of this module's.
    pub(crate) fn open(
        self: &Arc<Self>,
        name: &str,
    ) -> Option<Result<Arc<dyn Device>, DeviceError>> {
        let simulated = |part| simulate(part).and_then(|node| Intel::open(self.record(node)));
        match name {
            "intel" => Some(open_through(|node| self.record(node))),
            "sim-gen9" => Some(simulated(sim::Part::Skylake)),
            "sim-gen12" => Some(simulated(sim::Part::TigerLake)),
            _ => None,
        }
    }
}

/// Opens the device on a simulator that the caller can also steer.
#[cfg(all(feature = "sim", feature = "test-hooks"))]
pub fn on_simulator(simulator: Arc<Simulator>) -> Result<Arc<dyn Device>, DeviceError> {
    Intel::open(simulator)
}

struct Intel {
    info: DeviceInfo,
    gpu: Arc<Gpu>,
    engine: Arc<Engine>,
}

impl Intel {
    fn open(node: Arc<dyn Node>) -> Result<Arc<dyn Device>, DeviceError> {
        let gpu = Arc::new(Gpu::identify(node).map_err(DeviceError::Unavailable)?);
        Ok(Arc::new(Self { info: describe(&gpu), engine: Arc::new(Engine::new(&gpu)?), gpu }))
    }
}

fn describe(gpu: &Gpu) -> DeviceInfo {
    let generation = gpu.part.generation;
    let (name, kind) = match (gpu.node.counts(), generation) {
        (None, _) => ("intel", DeviceKind::Gpu),
        (Some(_), Generation::Gen9) => ("sim-gen9", DeviceKind::Simulator),
        (Some(_), Generation::Gen12Lp) => ("sim-gen12", DeviceKind::Simulator),
    };
    let maker = if kind == DeviceKind::Gpu { "Intel" } else { "simulated Intel" };
    DeviceInfo {
        name,
        model: format!("{maker} {} graphics ({:#06x})", gpu.part.name, gpu.pci_id),
        kind,
        target: generation.target(),
        compute_units: gpu.execution_units,
        memory: Pages::host_memory(),
        max_allocation: gpu.max_allocation,
        zero_copy: true,
        arbitration: batch::arbitration_policies(generation),
    }
}

impl Device for Intel {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// One sleeps on the GPU while the other copies and fills.
    fn workers(&self) -> usize {
        2
    }

    fn self_test(&self) -> Result<(), DeviceError> {
        self_test::run(self, self.gpu.part.generation)
    }

    fn allocate(
        &self,
        bytes: usize,
        _: MemoryKind,
        contents: Contents<'_>,
    ) -> Result<Arc<dyn Memory>, DeviceError> {
        Ok(Arc::new(Object::pooled(&self.gpu, bytes, contents)?))
    }

    fn adopt(&self, start: NonNull<u8>, bytes: usize) -> Option<Arc<dyn Memory>> {
        if bytes as u64 > self.info.max_allocation {
            return None;
        }
        Some(Arc::new(Object::over(&self.gpu, HostMemory::adopt(start), bytes).ok()?))
    }

    fn trim(&self) {
        self.engine.trim();
        self.gpu.pool.trim();
    }

    fn load(&self, kernel: &CompiledKernel) -> Result<Box<dyn Any + Send + Sync>, DeviceError> {
        Ok(Box::new(Kernel::load(&self.gpu, kernel)?))
    }

    fn start(&self, op: Op) -> Result<Box<dyn Work>, DeviceError> {
        Ok(match op {
            Op::Launch(launch) => self.engine.start(*launch),
            Op::Copy { from, to } => host_copy(from, to),
            Op::Fill { to, pattern } => host_fill(to, &pattern),
            Op::CopyRect { from, to } => host_copy(from, to),
            Op::FillRect { to, pattern } => host_fill(to, &pattern),
            Op::Advise(span, advice) => task(move || span.memory.advise(&span.range, advice)),
            Op::Migrate(span) => host_migrate(span),
            Op::Expose { .. } => task(|| Ok(())),
            Op::Free(memory) => task(move || {
                drop(memory);
                Ok(())
            }),
        })
    }
}
