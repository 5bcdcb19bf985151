//! From source to kernels that a device has loaded.

use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::cache::{Compiled, Slot};
use super::factory::{BuildError, Factory};
use super::ice::{catch_ice, if_possible};
use super::{Built, Recipe, Switches};
use crate::binary::{CompiledKernel, Facts, ParamKind, Target};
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
    let mut generics = Vec::new();
    let (compiled, shelf, module) = match slot.as_ref().and_then(Slot::fetch) {
        Some((compiled, shelf)) => (compiled, Some(shelf), OnceLock::new()),
        None => {
            let (Translation { bitcode, warnings, includes }, module) = recipe.parse(target)?;
            let (pairs, refused) = compile_all(&module, &recipe.switches)?;
            let kernels: Vec<_>;
            (kernels, generics) = pairs.into_iter().unzip();
            let data = kernels.first().map(|kernel| kernel.data.clone()).unwrap_or_default();
            let compiled = Compiled { kernels, data, refused, warnings, bitcode };
            let shelf = slot.and_then(|slot| slot.store(&includes, &compiled));
            if let Some(shelf) = &shelf {
                generics.iter().flatten().for_each(|generic| shelf.store(generic, &[]));
            }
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
    generics.resize(kernels.len(), None);
    let load =
        |(base, generic)| factory.variants(base, generic, needs_generic(target)).map(Arc::new);
    let kernels = kernels.into_par_iter().zip(generics).map(load).collect::<Result<_, _>>()?;
    for refusal in &refused {
        warnings = format!("{warnings}\n{refusal}").trim_start().into();
    }
    Ok(Built { kernels, refused, warnings })
}

/// Whether a build makes generic variants too. CUDA loads no code while a kernel runs, and that kernel may
/// run for as long as the host waits for the launch that needs the code.
fn needs_generic(target: Target) -> bool {
    target == Target::Nvidia
}

/// A kernel's base variant, and its generic one if that is another and is needed now.
type Pair = (CompiledKernel, Option<CompiledKernel>);

/// The kernels that compile, and why each other does not. It fails if that leaves none.
fn compile_all(
    module: &Module,
    switches: &Switches,
) -> Result<(Vec<Pair>, Vec<CompileError>), CompileError> {
    let names: Vec<_> = module.signatures().map(|signature| &signature.name).collect();
    let compile = |(index, name): (usize, &String)| {
        trace_build("kernel", name, || compile_one(module, index, name, switches))
    };
    let results = names.into_par_iter().enumerate().map(compile).collect();
    CompileError::set_aside(results, module.refused().into())
}

/// The base is the variant that serves nearly any launch, or failing that the generic one.
fn compile_one(
    module: &Module,
    index: usize,
    name: &str,
    switches: &Switches,
) -> Result<Pair, CompileError> {
    let settings = Settings { is_awaited: true, ..switches.settings.clone() };
    let compile = |facts: Facts| module.compile(index, &facts, &settings);
    let usual = || compile(module.usual_facts(index).pop().unwrap_or_default());
    let base = || if switches.builds_generic() { Ok(None) } else { if_possible(name, usual) };
    let generic = || compile(Facts::default());
    let (base, early) =
        rayon::join(base, || needs_generic(module.target()).then(|| catch_ice(name, generic)));
    Ok(match (base?, early.transpose()?) {
        (None, Some(generic)) => (generic, None),
        (None, None) => (catch_ice(name, generic)?, None),
        // The variant that a build makes decides which launches fit, so it must not be the larger.
        (Some(base), None) if may_crowd_out_a_launch(&base) => {
            let is_smaller = |it: &CompiledKernel| it.local_bytes < base.local_bytes;
            (if_possible(name, generic)?.filter(is_smaller).unwrap_or(base), None)
        }
        (Some(base), generic) => (base, generic),
    })
}

/// Whether the code's own local memory could be what leaves a launch with too little.
fn may_crowd_out_a_launch(code: &CompiledKernel) -> bool {
    let takes_local = code.signature.params.iter().any(|param| param.kind == ParamKind::Local);
    code.local_bytes > if takes_local { 0 } else { code.target.max_local_bytes() }
}
