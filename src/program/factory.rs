//! Making any variant of any kernel in one program, from the cache or the compiler.

use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use super::cache::Shelf;
use super::ice::catch_ice;
use super::variants::{History, Origin, Policy, Standing, Wide};
use super::{Switches, Variants};
use crate::binary::{Choice, CompiledKernel, Facts, ProgramData};
use crate::compiler::{CompileError, Module};
use crate::device::{Constants, Device, DeviceError, Executable};
use crate::exec::trace_build;

/// So many of a kernel's latest variants are loaded with it, to be ready for the first launch. So is
/// the latest that serves a class.
const PRELOADED: usize = 2;

/// `exit` waits for any library that is being loaded, so after a cached build a program must last
/// this long to ask for LLVM.
const BRIEF_PROGRAM: Duration = Duration::from_millis(20);

/// Why a build failed.
#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    /// The source could not be compiled.
    #[error(transparent)]
    Compile(#[from] CompileError),
    /// The device could not load the code.
    #[error(transparent)]
    Device(#[from] DeviceError),
}

/// What one program's variants are made from.
pub struct Factory {
    pub device: Arc<dyn Device>,
    pub switches: Switches,
    /// What the program's kernels share, and its constants on the device.
    pub data: Arc<ProgramData>,
    pub constants: Constants,
    pub shelf: Option<Shelf>,
    pub bitcode: Vec<u8>,
    /// After a cached build, this is empty until a variant has to be compiled.
    pub module: OnceLock<Module>,
    /// Whether it makes the program's wide kernels, and if not, what does.
    pub is_wide: bool,
    pub wide: OnceLock<Arc<Self>>,
}

impl Factory {
    /// Loads one kernel, which then gets its other variants from here. `with_generic` says that the
    /// `generic` one, which may have been compiled already, cannot be left until a launch needs it.
    pub fn variants(
        self: &Arc<Self>,
        base: CompiledKernel,
        generic: Option<CompiledKernel>,
        with_generic: bool,
    ) -> Result<Variants, BuildError> {
        let mut others = Vec::new();
        if self.switches.policy == Policy::Bundled {
            let name = &base.signature.name;
            let usual = catch_ice(name, || {
                self.module().and_then(|module| Ok(module.usual_facts(module.position(name)?)))
            })?;
            for facts in usual.iter().filter(|facts| **facts != base.facts) {
                others.push(self.make(name, facts, &[], &[])?);
            }
        }
        if !with_generic || base.facts == Facts::default() {
            return Ok(self.kernel(self.load(base)?, others));
        }
        let name = base.signature.name.clone();
        let load_generic = || match generic {
            Some(generic) => self.load(generic),
            None => self.make(&name, &Facts::default(), &[], &[]),
        };
        let (base, generic) = rayon::join(|| self.load(base), load_generic);
        others.push(base?);
        Ok(self.kernel(generic?, others))
    }

    fn kernel(self: &Arc<Self>, base: Executable, others: Vec<Executable>) -> Variants {
        let (factory, name) = (self.clone(), base.compiled.signature.name.clone());
        let Switches { policy, window, .. } = self.switches;
        let wide = if self.is_wide { Wide::Same } else { self.clone().widen(name.clone()) };
        let history = (policy == Policy::Background).then(|| self.history(name.clone())).flatten();
        let specialise = Box::new(move |facts: &Facts, choices: &[Choice], example: &[u8]| {
            trace_build("variant", &name, || factory.make(&name, facts, choices, example))
                .map_err(|error| error.to_string())
        });
        let compute_units = self.device.info().compute_units;
        let origin = Origin { policy, specialise, history, wide, compute_units };
        let mut kernel = Variants::new(base, others, origin);
        kernel.narrow_end = window.unwrap_or(kernel.narrow_end);
        kernel
    }

    fn widen(self: Arc<Self>, name: String) -> Wide {
        Wide::Later(Box::new(move || {
            let factory = self.wide.get_or_init(|| {
                Arc::new(Self {
                    device: self.device.clone(),
                    switches: self.switches.clone(),
                    data: self.data.clone(),
                    constants: self.constants.clone(),
                    shelf: self.shelf.as_ref().map(Shelf::wide),
                    bitcode: self.bitcode.clone(),
                    module: OnceLock::new(),
                    is_wide: true,
                    wide: OnceLock::new(),
                })
            });
            let generic =
                trace_build("variant", &name, || factory.make(&name, &Facts::default(), &[], &[]));
            Ok(factory.kernel(generic.map_err(|error| error.to_string())?, Vec::new()))
        }))
    }

    fn history(self: &Arc<Self>, name: String) -> Option<History> {
        let standings = self.shelf.as_ref()?.standings(&name);
        let latest_class = standings.iter().position(|it| !it.facts.bounds.is_empty());
        let with_champion = |(age, standing): (usize, Standing)| {
            let fetch = || self.load(self.fetch(&name, &standing.facts, &standing.choices)?).ok();
            let champion = (age < PRELOADED || Some(age) == latest_class).then(fetch).flatten();
            (standing, champion)
        };
        let known = standings.into_iter().enumerate().map(with_champion).collect();
        let factory = self.clone();
        let keep = move |standing| factory.shelf.as_ref().map_or((), |it| it.keep(&name, standing));
        Some(History { known, keep: Box::new(keep) })
    }

    fn fetch(&self, name: &str, facts: &Facts, choices: &[Choice]) -> Option<CompiledKernel> {
        self.shelf.as_ref()?.fetch(name, facts, choices)
    }

    fn make(
        &self,
        name: &str,
        facts: &Facts,
        choices: &[Choice],
        example: &[u8],
    ) -> Result<Executable, BuildError> {
        // What the cache has may have been made for another example.
        let serves = |it: &CompiledKernel| example.is_empty() || it.precondition.holds(example);
        if let Some(variant) = self.fetch(name, facts, choices).filter(serves) {
            return self.load(variant);
        }
        // A launch waits for a generic variant.
        if self.module.get().is_none() && *facts != Facts::default() {
            thread::sleep(BRIEF_PROGRAM);
        }
        let mut settings = self.switches.settings.clone();
        settings.choices.extend(choices);
        settings.example = example.into();
        let variant = catch_ice(name, || {
            let module = self.module()?;
            let variant = module.compile(module.position(name)?, facts, &settings)?;
            self.shelf.iter().for_each(|shelf| shelf.store(&variant, choices));
            Ok::<_, CompileError>(variant)
        })?;
        self.load(variant)
    }

    fn module(&self) -> Result<&Module, CompileError> {
        if let Some(module) = self.module.get() {
            return Ok(module);
        }
        // Two threads may both import: one that waited here could hold up the other's jobs.
        let import = if self.is_wide { Module::import_wide } else { Module::import };
        let module = import(&self.bitcode, self.device.info().target)?;
        Ok(self.module.get_or_init(|| module))
    }

    fn load(&self, kernel: CompiledKernel) -> Result<Executable, BuildError> {
        let name = kernel.signature.name.clone();
        let kernel = CompiledKernel { data: self.data.clone(), ..kernel };
        let load = || Ok(Executable::load(&*self.device, kernel, self.constants.clone())?);
        trace_build("load", &name, || catch_ice(&name, load))
    }
}
