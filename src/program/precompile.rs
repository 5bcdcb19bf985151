//! From source to the code that goes in a bundle.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::PathBuf;

use rayon::prelude::*;

use super::Recipe;
use super::ice::{catch_ice, if_possible};
use super::variants::{example_block, specificity};
use crate::binary::block::{ENQUEUED_SIZE, Role, Slots};
use crate::binary::{
    Blueprint, BundledKernel, BundledWide, Choice, CompiledKernel, Facts, Signature, Target,
};
use crate::compiler::{CompileError, Module, Settings};

/// A kernel's usual variants may take this many times the room of its generic one, or else so many bytes.
const USUAL_ROOM: usize = 10;
const LEAST_ROOM: usize = 64 << 10;
/// The choices that make the least code.
const SMALL_CODE: [Choice; 3] = [Choice::Tile([1; 3]), Choice::InStep(false), Choice::Unroll(2)];
/// What a node of a precondition takes in a bundle.
const NODE_BYTES: usize = 18;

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
        let name = &signature.name;
        let usual = |choices: &[Choice]| {
            let blueprint =
                |facts| Blueprint { facts, choices: choices.into(), ..Blueprint::default() };
            let all = module.usual_facts(index).into_par_iter().map(blueprint);
            let all: Vec<_> = all.map(|it| if_possible(name, || compile(&it))).collect();
            all.into_iter().filter_map(Result::transpose).collect::<Result<Vec<_>, _>>()
        };
        let (mut variants, has_every_group) = worth_keeping(usual(&[])?, &generic);
        if !has_every_group {
            // Plain code for a launch's group is much faster than tiled code for any group.
            variants = worth_keeping(usual(&SMALL_CODE)?, &generic).0;
        }
        let mut blueprints = further(&generic)?;
        blueprints.sort_by_key(|it| Reverse(specificity(&it.facts)));
        blueprints.dedup_by(|a, b| a.facts == b.facts);
        for code in blueprints.par_iter().map(compile).collect::<Vec<_>>().into_iter().rev() {
            let code = code?;
            let flags = |code: &CompiledKernel| specificity(&code.facts).0;
            variants
                .insert(variants.iter().take_while(|it| flags(it) > flags(&code)).count(), code);
        }
        let wide = if_possible(name, || {
            widen(wide.as_ref().map_err(Clone::clone)?, name, &recipe.switches.settings)
        })?;
        // The error is not kept, as it may name the builder's folders.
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
/// for. The least specific for each group size come first, and then the likeliest. Also says whether
/// every group size has one.
fn worth_keeping(
    mut usual: Vec<CompiledKernel>,
    generic: &CompiledKernel,
) -> (Vec<CompiledKernel>, bool) {
    for position in (0..usual.len()).rev() {
        let own = &usual[position];
        let is_same = |later: &CompiledKernel| {
            (&own.code, own.tiling) == (&later.code, later.tiling) && own.facts.imply(&later.facts)
        };
        if usual[position + 1..].iter().chain([generic]).any(is_same) {
            usual.remove(position);
        }
    }
    let size = |it: &CompiledKernel| it.code.len() + NODE_BYTES * it.precondition.nodes.len();
    let group = |it: &CompiledKernel| it.facts.triple(ENQUEUED_SIZE);
    let has_fallback = |at: usize| usual[at + 1..].iter().any(|it| group(it) == group(&usual[at]));
    let mut order: Vec<usize> = (0..usual.len()).collect();
    order.sort_by_key(|&at| (at + 1 < usual.len(), has_fallback(at)));
    let (mut room, mut kept) = ((USUAL_ROOM * size(generic)).max(LEAST_ROOM), BTreeSet::new());
    for at in order {
        if kept.is_empty() || size(&usual[at]) <= room {
            room = room.saturating_sub(size(&usual[at]));
            kept.insert(at);
        }
    }
    let has_every_group = (0..usual.len()).all(|at| kept.contains(&at) || has_fallback(at));
    let usual = usual.into_iter().enumerate();
    (usual.filter_map(|(at, it)| kept.contains(&at).then_some(it)).collect(), has_every_group)
}

fn widen(wide: &Module, name: &str, settings: &Settings) -> Result<BundledWide, CompileError> {
    let index = wide.position(name)?;
    if wide.signatures().nth(index).and_then(|it| Slots::of_role(it, Role::Window)).is_none() {
        return Ok(BundledWide::Same);
    }
    Ok(BundledWide::Code(wide.compile(index, &Facts::default(), settings)?.into()))
}
