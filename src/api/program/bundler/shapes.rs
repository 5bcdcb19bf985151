//! The launches that a bundle is to have variants for: those that are named, and those of profiles.

use std::collections::BTreeMap;

use crate::api::launch::args::position_of;
use crate::api::launch::validate::argument_error;
use crate::api::signature::Signature;
use crate::api::{Error, Grid, Profile, ProfileError, Result};
use crate::binary::block::{MAX_GLOBAL_END, SLOT_SIZE, Slots};
use crate::binary::{Blueprint, CompiledKernel, Param, ParamKind, ProfiledKernel, Scalar, Shape};
use crate::program::{blueprint_fits, blueprint_for};

/// A launch that a bundle is to have a variant for: a kernel, its grid, and any of its integer
/// arguments and buffer lengths. The variant serves any value of those that are left out.
///
/// ```
/// use cruller::{Bundler, LaunchShape, Target};
///
/// let source = "kernel void shift(global int *data, int by) { data[get_global_id(0)] <<= by; }";
/// let shape = LaunchShape::new("shift", 4096).argument("data", 4096).argument("by", 3);
/// Bundler::new(source).targets([Target::Nvidia]).shape(shape).build()?;
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "pass it to `Bundler::shape`"]
pub struct LaunchShape {
    pub(super) kernel: String,
    grid: Grid,
    arguments: Vec<(String, Option<i128>)>,
}

impl LaunchShape {
    /// A launch of `kernel` on `grid`.
    pub fn new(kernel: impl Into<String>, grid: impl Into<Grid>) -> Self {
        Self { kernel: kernel.into(), grid: grid.into(), arguments: Vec::new() }
    }

    /// Gives the value of an integer parameter, or the elements of a buffer or `local` one.
    pub fn argument(mut self, name: impl Into<String>, number: impl TryInto<i128>) -> Self {
        self.arguments.push((name.into(), number.try_into().ok()));
        self
    }

    /// `generic` is that variant of its kernel.
    pub(super) fn blueprint(&self, generic: &CompiledKernel) -> Result<Blueprint> {
        let CompiledKernel { signature, target, .. } = generic;
        let refuse = |reason| Error::Grid { kernel: self.kernel.clone(), reason };
        let range = self.grid.resolve(signature.required_group, target.max_group_items());
        let range = range.map_err(refuse)?.and_then(|range| range.narrow(MAX_GLOBAL_END));
        let range = range.ok_or_else(|| {
            refuse(format!("a shape's grid must have work-items, and end by {MAX_GLOBAL_END}"))
        })?;
        let (declared, slots) = (Signature::of(signature), Slots::of(signature));
        let mut words = BTreeMap::new();
        for (name, number) in &self.arguments {
            let position = position_of(&declared, name.as_str())?;
            let param = &signature.params[position];
            let (offset, bits, bytes) =
                encode(param, *number).map_err(|why| argument_error(&self.kernel, param, why))?;
            let offset = slots.offsets[position] + offset;
            words.insert(offset, bits as u32);
            words.extend((bytes > 4).then_some((offset + 4, (bits >> u32::BITS) as u32)));
        }
        Ok(blueprint_for(generic, &range, &words))
    }
}

/// Where in its slot `number` goes, as what bits, and in how many bytes.
fn encode(param: &Param, number: Option<i128>) -> Result<(u32, u64, u32), String> {
    let (offset, number, bytes, is_signed) = match (param.kind, &param.data.shape) {
        (ParamKind::Value, &Shape::Vector(scalar, 1)) if !scalar.is_float() => {
            let is_signed = matches!(scalar, Scalar::I8 | Scalar::I16 | Scalar::I32 | Scalar::I64);
            (0, number, scalar.size(), is_signed)
        }
        (ParamKind::Value, _) | (_, Shape::Image(_)) => {
            return Err(format!("a shape gives only integers and lengths, and this is `{param}`"));
        }
        _ => (SLOT_SIZE, number.and_then(|it| it.checked_mul(param.data.size.into())), 8, false),
    };
    let values = 1_i128 << (bytes * u8::BITS);
    let least = if is_signed { -values / 2 } else { 0 };
    let number = number.filter(|number| (least..least + values).contains(number));
    let number =
        number.ok_or_else(|| format!("the shape's number is out of range for `{param}`"))?;
    Ok((offset, number.rem_euclid(values) as u64, bytes))
}

/// The variants that `profiles` have of a kernel, whose generic one is given.
pub fn profiled(profiles: &[Profile], generic: &CompiledKernel) -> Result<Vec<Blueprint>> {
    let signature = &generic.signature;
    let recorded = profiles.iter().filter_map(|profile| {
        let profile = &profile.0;
        let kernel = profile.kernels.iter().find(|kernel| kernel.name == signature.name)?;
        Some((profile.target == generic.target.name(), kernel))
    });
    let has_own = recorded.clone().any(|(is_own, _)| is_own);
    let mut blueprints = Vec::new();
    for (is_own, ProfiledKernel { name, params, variants }) in recorded {
        if *params != ProfiledKernel::params_of(signature) {
            return Err(stale(
                name,
                format!("it was recorded with the parameters ({})", params.join(", ")),
            ));
        } else if !variants.iter().all(|variant| blueprint_fits(variant, signature)) {
            return Err(stale(name, "the recorded launches are not ones that it can have".into()));
        }
        // Another target's launches are of use if there are no others, but its choices are not.
        let adapt = |it: &Blueprint| Blueprint {
            choices: if is_own { it.choices.clone() } else { Vec::new() },
            ..it.clone()
        };
        blueprints.extend(variants.iter().filter(|_| is_own == has_own).map(adapt));
    }
    Ok(blueprints)
}

pub fn stale(kernel: &str, reason: String) -> Error {
    Error::Profile(ProfileError::Stale { kernel: kernel.into(), reason })
}
