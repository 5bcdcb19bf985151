//! From source to the code that goes in a bundle.

use std::collections::BTreeSet;
use std::path::PathBuf;

use rayon::prelude::*;

use super::Recipe;
use super::ice::catch_ice;
use crate::binary::block::{Role, Slots};
use crate::binary::{BundledKernel, BundledWide, Facts, Signature, Target};
use crate::compiler::{CompileError, Module, Settings};

/// A source, compiled for one target.
pub struct Precompiled {
    /// The kernels that were asked for.
    pub kernels: Vec<BundledKernel>,
    /// The signatures of all of the source's.
    pub signatures: Vec<Signature>,
    pub warnings: String,
    /// The files that it includes.
    pub headers: BTreeSet<PathBuf>,
}

/// Compiles every kernel, or the `only` one, for each target. It needs a compiler thread.
pub fn precompile(
    recipe: &Recipe,
    targets: &[Target],
    only: Option<&str>,
) -> Vec<Result<Precompiled, CompileError>> {
    targets.par_iter().map(|&target| for_target(recipe, target, only)).collect()
}

fn for_target(
    recipe: &Recipe,
    target: Target,
    only: Option<&str>,
) -> Result<Precompiled, CompileError> {
    let (translation, module) = recipe.parse(target)?;
    let is_wanted = |refusal: &&CompileError| only.is_none() || refusal.kernel() == only;
    if let Some(refusal) = module.refused().iter().find(is_wanted) {
        return Err(refusal.clone());
    }
    let signatures: Vec<_> = module.signatures().cloned().collect();
    let wide = catch_ice(&recipe.name, || Module::import_wide(&translation.bitcode, target));
    let kernel = |(index, signature): (usize, &Signature)| {
        let compile = |facts| {
            catch_ice(&signature.name, || module.compile(index, &facts, &recipe.switches.settings))
        };
        let generic = compile(Facts::default())?;
        // These are optional.
        let usual = module.usual_facts(index).into_par_iter().filter_map(|it| compile(it).ok());
        let variants = usual.filter(|usual| usual.code != generic.code).collect();
        let name = &signature.name;
        let wide = catch_ice(name, || {
            widen(wide.as_ref().map_err(Clone::clone)?, name, &recipe.switches.settings)
        });
        // This is optional too. The error is not kept, as it may name the builder's folders.
        let wide = wide.unwrap_or(BundledWide::Refused);
        Ok(BundledKernel { generic, variants, wide })
    };
    let wanted = |(_, signature): &(_, &Signature)| only.is_none_or(|name| signature.name == name);
    // Collected in two steps, so that the error is always that of the first kernel to have one.
    let kernels: Vec<_> = signatures.par_iter().enumerate().filter(wanted).map(kernel).collect();
    let kernels = kernels.into_iter().collect::<Result<_, CompileError>>()?;
    let (warnings, headers) = (translation.warnings, translation.includes.read);
    Ok(Precompiled { kernels, signatures, warnings, headers })
}

fn widen(wide: &Module, name: &str, settings: &Settings) -> Result<BundledWide, CompileError> {
    let index = wide.position(name)?;
    if wide.signatures().nth(index).and_then(|it| Slots::of_role(it, Role::Window)).is_none() {
        return Ok(BundledWide::Same);
    }
    Ok(BundledWide::Code(wide.compile(index, &Facts::default(), settings)?.into()))
}
