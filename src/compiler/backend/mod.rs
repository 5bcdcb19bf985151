//! Code generators, one per kind of device.

mod classes;
mod cpu;
pub mod genx;
mod llvm;
mod ptx;
mod tiles;

use std::sync::Arc;

pub use self::classes::usual_facts;
use self::llvm::Machine;
use super::lanes::opt::{better_grid, without_groups};
use super::lanes::{self, Checking, Job, Kernel, Plan, Space, Verified, chosen};
use super::{CompileError, Settings};
use crate::binary::{Choice, CompiledKernel, Facts, Layout, Target, Tiling};

/// One variant of a kernel, as far as the lane IR takes it.
#[derive(Debug)]
pub struct Variant<'a> {
    pub verified: Verified,
    plan: Plan,
    tiling: Tiling,
    target: Target,
    facts: &'a Facts,
    settings: &'a Settings,
    steps: Option<u32>,
}

impl<'a> Variant<'a> {
    pub fn new(
        source: &Kernel,
        target: Target,
        facts: &'a Facts,
        settings: &'a Settings,
    ) -> Result<Self, CompileError> {
        let mut job = Job::new(target, facts);
        let kernel = without_groups(source, facts).unwrap_or_else(|| job.specialise(source));
        let kernel = Kernel { example: settings.example[..].into(), ..kernel };
        let is_gen = matches!(target, Target::Gen9 | Target::Gen12Lp);
        let may_regrid = !is_gen && chosen!(settings.choices, Regrid) != Some(false);
        let (regrid, laid_out) = may_regrid.then(|| better_grid(&kernel)).flatten().unzip();
        let kernel = laid_out.unwrap_or(kernel);
        let (mut plan, lowering) = match target {
            Target::Gen9 | Target::Gen12Lp => (genx::plan(&kernel), genx::LOWERING),
            Target::Nvidia => (ptx::plan(&kernel, settings), ptx::LOWERING),
            _ => (cpu::plan(&kernel, target, settings), cpu::LOWERING),
        };
        if regrid.is_some() && settings.choices.is_empty() {
            plan.untried.insert(0, Choice::Regrid(false));
        }
        let checking = match settings.checking {
            // This variant must serve every launch.
            Checking::UnprovedAtLaunch if *facts == Facts::default() => Checking::Unproved,
            checking => checking,
        };
        let items_per_thread = if target.is_cpu() { [1; 3] } else { plan.parts };
        let tiling = Tiling { group: plan.group, items_per_thread, regrid };
        (job.plan, job.lowering, job.tiling, job.checking) = (plan, lowering, tiling, checking);
        job.is_final = settings.example.is_empty() && !settings.is_awaited;
        let (verified, steps) = (job.compile(&kernel)?, lanes::most_steps(&kernel));
        Ok(Self { verified, plan: job.plan, tiling, target, facts, settings, steps })
    }

    pub fn compile(self) -> Result<CompiledKernel, CompileError> {
        let kernel = &self.verified.kernel;
        let local_bytes = kernel.space_bytes(Space::Local) as u32;
        let (code, layout, local_bytes) = match self.target {
            Target::Gen9 | Target::Gen12Lp => {
                let compiled = genx::compile(kernel, self.target, self.settings)?;
                (compiled.code, Layout::Gen(compiled.layout), compiled.local_bytes)
            }
            Target::Nvidia => {
                let (polls, slice_items) =
                    (lanes::safety::polls(kernel), Some(self.verified.slice_items));
                let layout = Layout::Nvidia { polls, folds: true, slice_items };
                (self.through_llvm(true)?, layout, local_bytes)
            }
            _ => {
                let (workspace_bytes, zeroed) =
                    (cpu::workspace_bytes(kernel), self.verified.zeroed.clone());
                (self.through_llvm(false)?, Layout::Cpu { workspace_bytes, zeroed }, local_bytes)
            }
        };
        let Verified { kernel, precondition, notes, private_bytes, .. } = self.verified;
        Ok(CompiledKernel {
            target: self.target,
            signature: kernel.signature,
            facts: self.facts.clone(),
            precondition,
            code,
            data: kernel.data,
            wide_constants: Vec::new(),
            sites: Arc::unwrap_or_clone(kernel.sites),
            checked: self.settings.checking != Checking::Off,
            steps: self.steps,
            waits: kernel.waits,
            local_bytes,
            private_bytes,
            tiling: self.tiling,
            layout,
            untried: self.plan.untried,
            notes,
        })
    }

    pub fn assembly(self) -> Result<String, CompileError> {
        match self.target {
            target @ (Target::Gen9 | Target::Gen12Lp) => {
                Ok(genx::disassemble(&self.compile()?.code, target))
            }
            _ => Ok(String::from_utf8_lossy(&self.through_llvm(true)?).into_owned()),
        }
    }

    fn through_llvm(&self, as_text: bool) -> Result<Vec<u8>, CompileError> {
        let (kernel, plan) = (&self.verified.kernel, &self.plan);
        let (machine, ir) = match self.target {
            Target::Nvidia => (ptx::MACHINE, ptx::lower(kernel, plan)),
            target => {
                let joins_scalars = cpu::has_short_vectors(kernel, plan);
                let ir = cpu::lower(kernel, target, plan, &self.settings.choices);
                (Machine { joins_scalars, ..cpu::machine(target) }, ir)
            }
        };
        machine.generate(&ir, as_text, self.settings.hasty).map_err(|reason| {
            if cpu::is_frame_too_large(&reason) {
                return kernel.unsupported(format!(
                    "it needs more than {} bytes of stack",
                    cpu::MAX_FRAME_BYTES
                ));
            }
            CompileError::Internal { kernel: kernel.signature.name.clone(), reason }
        })
    }
}
