//! From source to the code that goes in a bundle.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::PathBuf;

use rayon::prelude::*;

use super::Recipe;
use super::ice::catch_ice;
use super::variants::{example_block, specificity};
use crate::binary::block::{Role, Slots};
use crate::binary::{
    Blueprint, BundledKernel, BundledWide, CompiledKernel, Facts, Signature, Target,
};
use crate::compiler::{CompileError, Module, Settings};

/// A kernel's usual variants may take this many times the room of its generic one, or else so many bytes.
const USUAL_ROOM: usize = 6;
const LEAST_ROOM: usize = 32 << 10;
/// What a step of a precondition takes in a bundle.
const STEP_BYTES: usize = 18;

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

/// Gives the further variants that a kernel is to have, from its generic one.
pub type Further<'a, E> = &'a (dyn Fn(&CompiledKernel) -> Result<Vec<Blueprint>, E> + Sync);

/// Compiles every kernel, or the `only` one, for each target. It needs a compiler thread.
pub fn precompile<E: From<CompileError> + Send>(
    recipe: &Recipe,
    targets: &[Target],
    only: Option<&str>,
    further: Further<'_, E>,
) -> Vec<Result<Precompiled, E>> {
    targets.par_iter().map(|&target| for_target(recipe, target, only, further)).collect()
}

fn for_target<E: From<CompileError> + Send>(
    recipe: &Recipe,
    target: Target,
    only: Option<&str>,
    further: Further<'_, E>,
) -> Result<Precompiled, E> {
    let (translation, module) = recipe.parse(target)?;
    let is_wanted = |refusal: &&CompileError| only.is_none() || refusal.kernel() == only;
    if let Some(refusal) = module.refused().iter().find(is_wanted) {
        return Err(refusal.clone().into());
    }
    let signatures: Vec<_> = module.signatures().cloned().collect();
    let wide = catch_ice(&recipe.name, || Module::import_wide(&translation.bitcode, target));
    let kernel = |(index, signature): (usize, &Signature)| {
        let compile = |blueprint: &Blueprint| {
            let mut settings = recipe.switches.settings.clone();
            settings.choices.extend(&blueprint.choices);
            settings.example = example_block(blueprint, signature);
            let code =
                catch_ice(&signature.name, || module.compile(index, &blueprint.facts, &settings));
            // Nothing in a bundle is tuned.
            code.map(|code| CompiledKernel { untried: Vec::new(), ..code })
        };
        let generic = compile(&Blueprint::default())?;
        // These are optional.
        let usual = module.usual_facts(index).into_par_iter();
        let usual =
            usual.filter_map(|facts| compile(&Blueprint { facts, ..Blueprint::default() }).ok());
        let mut variants = worth_keeping(usual.collect(), &generic);
        let mut blueprints = further(&generic)?;
        blueprints.sort_by_key(|it| Reverse(specificity(&it.facts)));
        blueprints.dedup_by(|a, b| a.facts == b.facts);
        for code in blueprints.par_iter().map(compile).collect::<Vec<_>>().into_iter().rev() {
            let code = code?;
            let flags = |code: &CompiledKernel| specificity(&code.facts).0;
            variants
                .insert(variants.iter().take_while(|it| flags(it) > flags(&code)).count(), code);
        }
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
    let kernels = kernels.into_iter().collect::<Result<_, E>>()?;
    let (warnings, headers) = (translation.warnings, translation.includes.read);
    Ok(Precompiled { kernels, signatures, warnings, headers })
}

/// Of the variants for a kernel's usual classes: the last, and as many of the others as there is room
/// for, the likeliest first. One is left out if a less specific one has the same code.
fn worth_keeping(usual: Vec<CompiledKernel>, generic: &CompiledKernel) -> Vec<CompiledKernel> {
    let size = |it: &CompiledKernel| it.code.len() + STEP_BYTES * it.precondition.steps.len();
    let repeats = |own: &CompiledKernel, later: &CompiledKernel| {
        (&own.code, own.tiling) == (&later.code, later.tiling) && own.facts.imply(&later.facts)
    };
    let mut room =
        (USUAL_ROOM * size(generic)).max(LEAST_ROOM).saturating_sub(usual.last().map_or(0, size));
    let mut is_kept = |(position, own): (usize, &CompiledKernel)| {
        let later = &usual[position + 1..];
        let is_new = !later.iter().chain([generic]).any(|later| repeats(own, later));
        is_new
            && (later.is_empty() || room.checked_sub(size(own)).map(|left| room = left).is_some())
    };
    let kept: Vec<bool> = usual.iter().enumerate().map(&mut is_kept).collect();
    usual
        .into_iter()
        .zip(kept)
        .filter_map(|(variant, is_kept)| is_kept.then_some(variant))
        .collect()
}

fn widen(wide: &Module, name: &str, settings: &Settings) -> Result<BundledWide, CompileError> {
    let index = wide.position(name)?;
    if wide.signatures().nth(index).and_then(|it| Slots::of_role(it, Role::Window)).is_none() {
        return Ok(BundledWide::Same);
    }
    Ok(BundledWide::Code(wide.compile(index, &Facts::default(), settings)?.into()))
}
