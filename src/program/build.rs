//! From source to kernels that a device has loaded.

use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::cache::{Compiled, Slot};
use super::factory::{BuildError, Factory};
use super::ice::{catch_ice, if_possible};
use super::{Built, Recipe, Switches};
use crate::binary::{CompiledKernel, Facts, ParamKind};
use crate::compiler::{CompileError, Module, Translation};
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
    let load = |kernel| factory.variants(kernel).map(Arc::new);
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
    let compile = |facts: Facts| module.compile(index, &facts, &switches.settings);
    let base = || compile(module.usual_facts(index).pop().unwrap_or_default());
    let base = if switches.builds_generic() { None } else { if_possible(name, base)? };
    let generic = || compile(Facts::default());
    match base {
        None => catch_ice(name, generic),
        // The variant that a build makes decides which launches fit, so it must not be the larger.
        Some(base) if may_crowd_out_a_launch(&base) => {
            let smaller =
                if_possible(name, generic)?.filter(|it| it.local_bytes < base.local_bytes);
            Ok(smaller.unwrap_or(base))
        }
        Some(base) => Ok(base),
    }
}

/// Whether the code's own local memory could be what leaves a launch with too little.
fn may_crowd_out_a_launch(code: &CompiledKernel) -> bool {
    let takes_local = code.signature.params.iter().any(|param| param.kind == ParamKind::Local);
    code.local_bytes > if takes_local { 0 } else { code.target.max_local_bytes() }
}
