//! From source to kernels that a device has loaded.

use std::env;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::cache::{Compiled, Slot};
use super::factory::{BuildError, Factory};
use super::ice::catch_ice;
use super::{Built, Recipe, Switches};
use crate::binary::{CompiledKernel, Facts, Target};
use crate::compiler::{CompileError, Module, Settings, Translation};
use crate::device::{Device, load_constants};
use crate::exec::trace_build;

/// Loads every kernel's base variant, from the cache or the compiler. It needs a compiler thread.
pub fn build(device: Arc<dyn Device>, recipe: &Recipe) -> Result<Built, BuildError> {
    trace_build("program", &recipe.name, || load_base(device, recipe))
}

fn load_base(device: Arc<dyn Device>, recipe: &Recipe) -> Result<Built, BuildError> {
    let target = device.info().target;
    let slot = Slot::of(recipe, target);
    let (compiled, shelf, module) = match slot.as_ref().and_then(Slot::fetch) {
        Some((compiled, shelf)) => (compiled, Some(shelf), OnceLock::new()),
        None => {
            let (Translation { bitcode, warnings, includes }, module) = recipe.parse(target)?;
            let (kernels, refused) = compile_all(&module, &recipe.switches)?;
            let data = kernels.first().map(|kernel| kernel.data.clone()).unwrap_or_default();
            let compiled = Compiled { kernels, data, refused, warnings, bitcode };
            let shelf = slot.and_then(|slot| slot.store(&includes, &compiled));
            (compiled, shelf, module.into())
        }
    };
    let Compiled { kernels, data, refused, mut warnings, bitcode } = compiled;
    let (switches, is_wide, wide) = (recipe.switches.clone(), false, OnceLock::new());
    let constants = load_constants(&*device, &data)?;
    let factory = Arc::new(Factory {
        device,
        switches,
        data,
        constants,
        shelf,
        bitcode,
        module,
        is_wide,
        wide,
    });
    // CUDA loads no code while a kernel runs, and one that waits may be waiting for a later launch.
    let with_generic = target == Target::Nvidia && kernels.iter().any(|kernel| kernel.waits);
    let load = |kernel| factory.variants(kernel, with_generic).map(Arc::new);
    let kernels = kernels.into_par_iter().map(load).collect::<Result<_, _>>()?;
    for refusal in &refused {
        warnings = format!("{warnings}\n{refusal}").trim_start().into();
    }
    Ok(Built { kernels, refused, warnings })
}

/// The kernels that compile, and why each other does not. It fails if that leaves none.
fn compile_all(
    module: &Module,
    switches: &Switches,
) -> Result<(Vec<CompiledKernel>, Vec<CompileError>), CompileError> {
    let names: Vec<_> = module.signatures().map(|signature| &signature.name).collect();
    let compile = |(index, name): (usize, &String)| {
        trace_build("kernel", name, || compile_base(module, index, name, switches))
    };
    let results = names.into_par_iter().enumerate().map(compile).collect();
    CompileError::set_aside(results, module.refused().into())
}

/// The variant that serves nearly any launch, or failing that the generic one.
fn compile_base(
    module: &Module,
    index: usize,
    name: &str,
    switches: &Switches,
) -> Result<CompiledKernel, CompileError> {
    let settings = Settings { is_awaited: true, ..switches.settings.clone() };
    let compile = |facts: Facts| module.compile(index, &facts, &settings);
    if !switches.builds_generic() {
        match catch_ice(name, || compile(module.usual_facts(index).pop().unwrap_or_default())) {
            // A test must not pass over a fault in the compiler.
            error @ Err(CompileError::Internal { .. })
                if env::var_os("CRULLER_STRICT").is_some() =>
            {
                return error;
            }
            Err(error) => {
                tracing::debug!("kernel `{name}` falls back on its generic variant: {error}")
            }
            base => return base,
        }
    }
    catch_ice(name, || compile(Facts::default()))
}
