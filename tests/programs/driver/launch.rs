//! Launches. OpenCL lets arguments alias freely, so most of the work is in lending each buffer once.

use std::sync::Arc;

use cruller::signature::ParamKind;
use cruller::{Arg, Args, Error, Grid, Local, Null, SameAs, SliceMut, Svm};
use opencl_sys::*;

use crate::abi::{Handle, Result, Shared, array, get};
use crate::capture::Capture;
use crate::kernel::{Argument, Kernel};
use crate::log::{self, refused};
use crate::memory::Memory;
use crate::queue::Command;

/// An argument that is a memory object.
struct Lent {
    position: usize,
    memory: Shared<Memory>,
    is_written: bool,
}

/// Sets the arguments that lie in one `Svm`, given in the order of their ranges. If any is written,
/// they must be the same or apart.
fn lend<'a>(args: &mut Args<'a>, svm: &'a mut Svm<u8>, all: &[Lent]) -> cruller::Result<()> {
    if all.iter().all(|it| !it.is_written) {
        let svm = &*svm;
        return all.iter().try_for_each(|Lent { position, memory, .. }| {
            let view = svm.slice(memory.range.clone())?;
            let image = memory.texels.map(|texels| texels.image().view(view)).transpose()?;
            args.set(*position, image.map_or(Arg::untyped(view), Arg::from)).map(drop)
        });
    }
    let (mut rest, mut passed): (SliceMut<'a, u8>, _) = (svm.as_slice_mut(), 0);
    for same in all.chunk_by(|a, b| a.memory.range == b.memory.range) {
        let (Lent { position, memory, .. }, view) = (&same[0], rest);
        let ahead = view.slice_mut(memory.range.start.wrapping_sub(passed)..)?;
        let own;
        ((own, rest), passed) = (ahead.split_at_mut(memory.range.len())?, memory.range.end);
        match memory.texels {
            Some(texels) => args.set(*position, texels.image().view_mut(own)?)?,
            None => args.set(*position, Arg::untyped(own))?,
        };
        same[1..]
            .iter()
            .try_for_each(|other| args.set(other.position, SameAs(*position)).map(drop))?;
    }
    Ok(())
}

fn launch(queue: &cruller::Queue, kernel: &Kernel, grid: Grid) -> Result<cruller::Event> {
    let (arguments, params) = (kernel.arguments.lock(), &kernel.code.signature().params);
    let mut lent = Vec::new();
    for (position, argument) in arguments.iter().enumerate() {
        if let Some(Argument::Memory(memory)) = argument {
            let is_written = params[position].kind == ParamKind::Buffer { written: true };
            lent.push(Lent {
                position,
                memory: memory.upgrade().ok_or(CL_INVALID_MEM_OBJECT)?,
                is_written,
            });
        }
    }
    // Locking in the order of addresses cannot deadlock with another launch.
    lent.sort_by_key(|it| {
        (Arc::as_ptr(&it.memory.storage), it.memory.range.start, it.memory.range.end)
    });
    let groups =
        Vec::from_iter(lent.chunk_by(|a, b| Arc::ptr_eq(&a.memory.storage, &b.memory.storage)));
    let mut locked = Vec::from_iter(groups.iter().map(|group| group[0].memory.storage.lock()));
    let enqueue = || {
        let mut args = kernel.code.args();
        for (position, argument) in arguments.iter().enumerate() {
            match argument {
                Some(Argument::Bytes(bytes)) => args.set(position, Arg::bytes(bytes))?,
                Some(Argument::Local(bytes)) => {
                    args.set(position, Arg::untyped(Local::<u8>::new(*bytes)))?
                }
                Some(Argument::Null) => args.set(position, Null)?,
                Some(Argument::Memory(_)) | None => continue,
            };
        }
        locked.iter_mut().zip(groups).try_for_each(|(svm, group)| lend(&mut args, svm, group))?;
        queue.launch(&kernel.code, grid, args)
    };
    let event = with_code(enqueue)?;
    log::watch(event.clone());
    Ok(event)
}

fn with_code<T>(call: impl FnOnce() -> cruller::Result<T>) -> Result<T> {
    call().map_err(|error| match error {
        Error::Grid { .. } => refused(CL_INVALID_WORK_GROUP_SIZE)(error),
        Error::Argument { .. } => refused(CL_INVALID_KERNEL_ARGS)(error),
        _ => refused(CL_OUT_OF_RESOURCES)(error),
    })
}

entry_points! {
    call clEnqueueNDRangeKernel(
        queue: Handle, kernel: Handle, axes: cl_uint, offset: *const usize, global: *const usize,
        group: *const usize, count: cl_uint, awaited: *const Handle, event: *mut Handle,
    ) {
        let (kernel, mut grid) = (get::<Kernel>(kernel)?, Grid::new(array(global, axes)));
        if !offset.is_null() {
            grid = grid.offset(array(offset, axes));
        }
        if !group.is_null() {
            grid = grid.group(array(group, axes));
        }
        let command = Command::new(queue, CL_COMMAND_NDRANGE_KERNEL, (count, awaited, event))?;
        let capture = Capture::before(&kernel, array(global, axes), array(group, axes));
        command.on_device(|queue| {
            let event = launch(queue, &kernel, grid)?;
            capture.into_iter().for_each(|capture| capture.after(&kernel, &event));
            Ok(event)
        })
    }
}
