//! Checking a launch and turning it into a request.

use std::sync::Arc;

use smallvec::SmallVec;

use super::arg::Value;
use super::validate::{arenas, argument_error, check_atomics, is_written, resolve};
use crate::api::{Arg, Error, ForeignObject, Grid, Result, Svm};
use crate::binary::block::{ARENAS, Role, SLOT_SIZE};
use crate::binary::image::ImageDescriptor;
use crate::binary::{CompiledKernel, Param, ParamKind};
use crate::device::{Arbitration, Binding, Block, DeviceError, Executable, Launch, Range3, Window};
use crate::exec::{Deferred, Engine, Request, SubBuffer};
use crate::program::Variants;

/// The work-items of a checked launch.
#[derive(Clone, Copy)]
pub enum Items {
    None,
    Narrow(Range3),
    /// The first window of a wide grid.
    Wide(Window),
}

impl Items {
    /// Checks `grid` for `kernel`.
    pub fn of(grid: &Grid, kernel: &Variants) -> Result<Self> {
        let CompiledKernel { signature, target, .. } = &kernel.base().compiled;
        let range = grid
            .resolve(signature.required_group, target.max_group_items())
            .map_err(|reason| Error::Grid { kernel: signature.name.clone(), reason })?;
        let Some(range) = range else { return Ok(Self::None) };
        let wide = || Self::Wide(Window::first(range, kernel.narrow_end));
        Ok(range.narrow(kernel.narrow_end).map_or_else(wide, Self::Narrow))
    }
}

/// The memory that a launch uses, and whether it may write each part.
pub type SubBuffers = SmallVec<[(SubBuffer, bool); 4]>;

/// Checks everything about a launch but its arguments' types, and picks the variant to run it. For
/// wide `items`, `kernel` is a wide one. If the launch needs the generic variant and that has yet to
/// be made, the command waits for it.
pub fn prepare_launch(
    engine: &Arc<Engine>,
    kernel: &Arc<Variants>,
    variables: Option<&Svm<u8>>,
    items: &Items,
    arguments: &[Arg<'_>],
    arbitration: Option<Arbitration>,
) -> Result<Request> {
    let (variables, mut used) = (variables.map(|it| it.as_slice().sub_buffer()), SubBuffers::new());
    let mut launch =
        bind_launch(engine, kernel, variables.as_ref(), items, arguments, arbitration, &mut used)?;
    let (engine, used) = (engine.clone(), used.drain(..));
    if let Items::None = items {
        return Ok(Request::launch(engine, None, used));
    } else if kernel.assign(&mut launch, true)? {
        return Ok(Request::launch(engine, Some(launch), used));
    } else if kernel.generic().is_some() {
        return assign_generic(kernel, &mut launch)
            .map(|()| Request::launch(engine, Some(launch), used));
    }
    let (name, compiled) = (kernel.signature().name.clone(), kernel.make_generic().clone());
    let (may_have_steps, may_print, kernel) =
        (launch.has_next_step(), launch.prints(), kernel.clone());
    let bind =
        Box::new(move || assign_generic(&kernel, &mut launch).map(|()| launch).map_err(too_late));
    Ok(Request::deferred(
        engine,
        Deferred { name, compiled, may_have_steps, may_print, bind },
        used,
    ))
}

/// An error that is found only as a command starts.
pub fn too_late(error: Error) -> DeviceError {
    if let Error::Device(error) = error { error } else { DeviceError::Failed(error.to_string()) }
}

/// Checks and binds a launch, and adds its memory to `sub_buffers`. It must not run until it has
/// been [assigned](assign) its code.
pub fn bind_launch(
    engine: &Arc<Engine>,
    kernel: &Arc<Variants>,
    variables: Option<&SubBuffer>,
    items: &Items,
    arguments: &[Arg<'_>],
    arbitration: Option<Arbitration>,
    sub_buffers: &mut SubBuffers,
) -> Result<Box<Launch>> {
    // It is large, so it is made where it will stay.
    let mut launch = Box::new(Launch {
        kernel: kernel.base().clone(),
        range: Range3::ONE_ITEM,
        window: None,
        block: Block::new(kernel.slots()),
        buffers: SmallVec::new(),
        local_bytes: 0,
        arbitration,
        stopwatch: None,
        turns: None,
    });
    let Launch { block, buffers, .. } = &mut *launch;
    let mut bound = Bound { block, buffers, sub_buffers };
    bind(&mut bound, engine, kernel, arguments)?;
    if let Some(memory) = variables {
        for (param, slot) in implicit(kernel, Role::Variables) {
            bound.add_buffer(slot, memory, is_written(param));
        }
    }
    check_atomics(kernel, buffers)?;
    // The base variant decides whether local memory fits, so that timing cannot.
    check_room(kernel.base(), block)?;
    match items {
        Items::None => {}
        Items::Narrow(range) => {
            launch.range = *range;
            launch.block.set_range(range);
        }
        Items::Wide(window) => launch.set_window(*window),
    }
    Ok(launch)
}

fn check_room(code: &Executable, block: &Block) -> Result<()> {
    let CompiledKernel { signature, target, .. } = &code.compiled;
    code.has_room(block).then_some(()).ok_or_else(|| Error::LocalMemory {
        kernel: signature.name.clone(),
        bytes: code.local_bytes(block),
        limit: target.max_local_bytes(),
    })
}

/// Gives a launch that will not be timed the best variant that is ready. If none may run it, this
/// blocks until the generic one has been made.
pub fn assign(kernel: &Arc<Variants>, launch: &mut Launch) -> Result<()> {
    if kernel.assign(launch, false)? { Ok(()) } else { assign_generic(kernel, launch) }
}

fn assign_generic(kernel: &Arc<Variants>, launch: &mut Launch) -> Result<()> {
    if kernel.generic().is_none() {
        // A gate has no work, and so cannot fail.
        _ = kernel.make_generic().wait();
    }
    let generic = kernel.generic().expect("the gate has opened").map_err(|reason| {
        let name = &kernel.signature().name;
        DeviceError::Failed(format!(
            "this launch of kernel `{name}` needs its fully checked code: {reason}"
        ))
    })?;
    check_room(generic, &launch.block).map(|()| launch.set_kernel(generic.clone()))
}

/// The places for arguments.
struct Bound<'l> {
    block: &'l mut Block,
    buffers: &'l mut SmallVec<[Binding; 3]>,
    sub_buffers: &'l mut SubBuffers,
}

fn bind(
    bound: &mut Bound<'_>,
    engine: &Arc<Engine>,
    kernel: &Variants,
    arguments: &[Arg<'_>],
) -> Result<()> {
    let (signature, slots) = (kernel.signature(), kernel.slots());
    let (arguments, lent) = arguments.split_at(signature.params.len());
    for ((param, &slot), argument) in signature.params.iter().zip(&slots.offsets).zip(arguments) {
        let mut followed = None;
        let argument = resolve(param, argument, (arguments, lent), &mut followed)
            .map_err(|reason| argument_error(&signature.name, param, reason))?;
        match &argument.value {
            Value::Bytes(bytes) => bound.block.set(slot, bytes),
            Value::Local { bytes } => bound.block.set_u64(slot + SLOT_SIZE, *bytes),
            Value::Buffer { sub_buffer, .. } | Value::Image { sub_buffer, .. }
                if !Arc::ptr_eq(sub_buffer.engine(), engine) =>
            {
                return Err(Error::WrongContext(ForeignObject::Argument {
                    name: param.name.clone(),
                }));
            }
            Value::Buffer { sub_buffer, .. } => {
                bound.add_buffer(slot, sub_buffer, is_written(param))
            }
            Value::Image { sub_buffer, layout, .. } => {
                bound.add_buffer(slot, sub_buffer, is_written(param));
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
    Ok(())
}

impl Bound<'_> {
    fn add_buffer(&mut self, slot: u32, sub_buffer: &SubBuffer, written: bool) {
        let span = sub_buffer.span().clone();
        self.block.set_u64(slot, span.address());
        self.block.set_u64(slot + SLOT_SIZE, span.range.len() as u64);
        self.buffers.push(Binding { slot, span, written });
        self.sub_buffers.push((sub_buffer.clone(), written));
    }

    /// Gives each arena an implicit parameter. A kernel that follows no stored pointer has none.
    fn add_arenas(
        &mut self,
        engine: &Arc<Engine>,
        kernel: &Variants,
        lent: &[Arg<'_>],
    ) -> Result<()> {
        let signature = kernel.signature();
        if arenas(lent).any(|(sub_buffer, _)| !Arc::ptr_eq(sub_buffer.engine(), engine)) {
            return Err(Error::WrongContext(ForeignObject::Arena));
        }
        for mutably in [false, true] {
            let sub_buffers = arenas(lent).filter(|&(_, writable)| writable == mutably);
            let slots = implicit(kernel, Role::Arena)
                .filter(|(param, _)| (param.kind != ParamKind::ReadOnly) == mutably);
            if sub_buffers.clone().count() > ARENAS {
                let reason = format!("at most {ARENAS} may be lent, and {ARENAS} more mutably");
                let (kernel, name) = (signature.name.clone(), "arena".into());
                return Err(Error::Argument { kernel, name, reason });
            }
            for ((param, slot), (sub_buffer, _)) in slots.zip(sub_buffers) {
                self.add_buffer(slot, sub_buffer, is_written(param));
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
