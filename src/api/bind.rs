//! Checking a launch and turning it into a plan.

use std::sync::Arc;

use smallvec::SmallVec;

use super::arg::Value;
use super::suit::{arenas, argument_error, is_written, settle};
use super::{Arg, Error, Grid, Result, Svm};
use crate::binary::block::{ARENAS, Role, SLOT_SIZE};
use crate::binary::image::ImageDescriptor;
use crate::binary::{Param, ParamKind};
use crate::device::{Arbitration, Binding, Block, Executable, Launch};
use crate::exec::{Engine, Plan, Region};
use crate::program::{Observed, Variants};

/// Checks everything about a launch but its arguments' types, and picks the variant to run it.
pub fn plan_launch(
    engine: &Arc<Engine>,
    kernel: &Arc<Variants>,
    variables: Option<&Svm<u8>>,
    grid: &Grid,
    arguments: &[Arg<'_>],
    arbitration: Option<Arbitration>,
) -> Result<Plan> {
    let signature = kernel.signature();
    let target = engine.device().info().target;
    let range = grid
        .resolve(signature.required_group, target.max_group_items())
        .map_err(|reason| Error::Grid { kernel: signature.name.clone(), reason })?;
    let mut bound = bind(engine, kernel, arguments)?;
    if let Some(memory) = variables {
        for (param, slot) in implicit(kernel, Role::Variables) {
            bound.add_buffer(slot, &memory.as_slice().region(), is_written(param));
        }
    }
    let Bound { mut block, buffers, regions } = bound;

    // The generic variant decides whether local memory fits, so that timing cannot.
    let limit = target.max_local_bytes();
    let place_locals = |variant: &Executable, block: &mut Block| {
        let bytes = variant.place_locals(block);
        let too_much = || Error::LocalMemory { kernel: signature.name.clone(), bytes, limit };
        u32::try_from(bytes).ok().filter(|&bytes| bytes <= limit).ok_or_else(too_much)
    };
    place_locals(kernel.generic(), &mut block)?;
    let Some(range) = range else { return Ok(Plan::launch(engine.clone(), None, regions)) };

    block.set_range(&range);
    let (best, stopwatch) = kernel.select(&Observed::new(&block, &range, &buffers))?;
    let (kernel, local_bytes, stopwatch) = match place_locals(&best, &mut block) {
        Ok(bytes) => (best, bytes, stopwatch),
        Err(_) => (kernel.generic().clone(), place_locals(kernel.generic(), &mut block)?, None),
    };
    let launch = Launch { kernel, range, block, buffers, local_bytes, arbitration, stopwatch };
    Ok(Plan::launch(engine.clone(), Some(launch), regions))
}

/// Gives a recorded launch the best variant that is ready now. Says whether that is another.
pub fn refresh_variant(kernel: &Arc<Variants>, launch: &mut Launch) -> bool {
    let observed = Observed::new(&launch.block, &launch.range, &launch.buffers);
    // The first choice may be a form on trial, and no other is tried while that one is held.
    let (_trial, Ok((best, _))) = (kernel.select(&observed), kernel.select(&observed)) else {
        return false;
    };
    let mut block = launch.block.clone();
    let local_bytes = best.place_locals(&mut block);
    let fits = local_bytes <= best.compiled.target.max_local_bytes().into();
    let is_better = fits && !Arc::ptr_eq(&best, &launch.kernel);
    if is_better {
        (launch.kernel, launch.block, launch.local_bytes) = (best, block, local_bytes as u32);
    }
    is_better
}

/// Arguments in their places.
struct Bound {
    block: Block,
    buffers: SmallVec<[Binding; 3]>,
    regions: SmallVec<[(Region, bool); 4]>,
}

fn bind(engine: &Arc<Engine>, kernel: &Variants, arguments: &[Arg<'_>]) -> Result<Bound> {
    let (signature, slots) = (kernel.signature(), kernel.slots());
    let (arguments, lent) = arguments.split_at(signature.params.len());
    let mut bound =
        Bound { block: Block::new(slots), buffers: SmallVec::new(), regions: SmallVec::new() };
    for ((param, &slot), argument) in signature.params.iter().zip(&slots.offsets).zip(arguments) {
        let mut followed = None;
        let argument = settle(param, argument, (arguments, lent), &mut followed)
            .map_err(|reason| argument_error(signature, param, reason))?;
        match &argument.value {
            Value::Bytes(bytes) => bound.block.set(slot, bytes),
            Value::Local { bytes } => bound.block.set_u64(slot + SLOT_SIZE, *bytes),
            Value::Buffer { region, .. } | Value::Image { region, .. }
                if !Arc::ptr_eq(region.engine(), engine) =>
            {
                return Err(Error::WrongContext(format!("the buffer for `{}`", param.name)));
            }
            Value::Buffer { region, .. } => bound.add_buffer(slot, region, is_written(param)),
            Value::Image { region, layout, .. } => {
                bound.add_buffer(slot, region, is_written(param));
                bound
                    .block
                    .set(slot + ImageDescriptor::OFFSET, bytemuck::bytes_of(&layout.descriptor));
            }
            Value::Pointer { address, .. } => bound.block.set_u64(slot, *address),
            Value::Null | Value::SameAs(_) | Value::Arena { .. } => {}
        }
    }
    if !lent.is_empty() {
        bound.add_arenas(engine, kernel, lent)?;
    }
    Ok(bound)
}

impl Bound {
    fn add_buffer(&mut self, slot: u32, region: &Region, written: bool) {
        let span = region.span().clone();
        self.block.set_u64(slot, span.address());
        self.block.set_u64(slot + SLOT_SIZE, span.range.len() as u64);
        self.buffers.push(Binding { slot, span, written });
        self.regions.push((region.clone(), written));
    }

    /// Gives each arena an implicit parameter. A kernel that follows no stored pointer has none.
    fn add_arenas(
        &mut self,
        engine: &Arc<Engine>,
        kernel: &Variants,
        lent: &[Arg<'_>],
    ) -> Result<()> {
        let signature = kernel.signature();
        if arenas(lent).any(|(region, _)| !Arc::ptr_eq(region.engine(), engine)) {
            return Err(Error::WrongContext("the arena".into()));
        }
        for mutably in [false, true] {
            let regions = arenas(lent).filter(|&(_, writable)| writable == mutably);
            let slots = implicit(kernel, Role::Arena)
                .filter(|(param, _)| (param.kind != ParamKind::ReadOnly) == mutably);
            if regions.clone().count() > ARENAS {
                let reason = format!("at most {ARENAS} may be lent, and {ARENAS} more mutably");
                let (kernel, name) = (signature.name.clone(), "arena".into());
                return Err(Error::Argument { kernel, name, reason });
            }
            for ((param, slot), (region, _)) in slots.zip(regions) {
                self.add_buffer(slot, region, is_written(param));
            }
        }
        Ok(())
    }
}

/// The kernel's implicit parameters with this role, and their slots.
fn implicit(kernel: &Variants, role: Role) -> impl Iterator<Item = (&Param, u32)> {
    let signature = kernel.signature();
    let placed = signature.implicit.iter().zip(&kernel.slots().offsets[signature.params.len()..]);
    placed.filter(move |((its, _), _)| *its == role).map(|((_, param), &slot)| (param, slot))
}
