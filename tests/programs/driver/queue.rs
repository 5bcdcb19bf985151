//! Queues. The library orders only commands that share memory, so each is made to follow the last.

use std::sync::LazyLock;
use std::time::Instant;

use cruller::Status;
use opencl_sys::*;
use parking_lot::Mutex;

use crate::abi::{Answer, Handle, Result, Shared, array, create, get};
use crate::device::{Context, DEVICE};
use crate::event::{EPOCH, Event};
use crate::log::failed;

pub struct Queue {
    pub context: Shared<Context>,
    properties: cl_command_queue_properties,
    commands: cruller::Queue,
    last: Mutex<Option<cruller::Event>>,
}

impl Queue {
    /// The last command, unless it has ended. One that failed thus fails only those already queued.
    fn unfinished(&self) -> Option<cruller::Event> {
        let mut last = self.last.lock();
        last.take_if(|last| matches!(last.status(), Status::Complete | Status::Failed));
        last.clone()
    }

    fn finish(&self) -> Result {
        self.unfinished().map_or(Ok(()), |last| last.wait()).map_err(failed(CL_OUT_OF_RESOURCES))
    }
}

/// What every call that enqueues is given.
pub struct Command {
    queue: Shared<Queue>,
    kind: cl_command_type,
    awaited: Vec<cruller::Event>,
    event: *mut Handle,
}

impl Command {
    pub unsafe fn new(
        queue: Handle,
        kind: cl_command_type,
        (count, awaited, event): (cl_uint, *const Handle, *mut Handle),
    ) -> Result<Self> {
        let work = |&event| get::<Event>(event).map(|event| event.work.clone()).transpose();
        let awaited = array(awaited, count).iter().filter_map(work).collect::<Result<_>>()?;
        Ok(Self { queue: get(queue)?, kind, awaited, event })
    }

    /// Has the library carry it out.
    pub unsafe fn on_device(
        self,
        enqueue: impl FnOnce(&cruller::Queue) -> Result<cruller::Event>,
    ) -> Result {
        let last = self.queue.unfinished();
        let work = enqueue(&self.queue.commands.after_all(self.awaited.iter().chain(&last)))?;
        *self.queue.last.lock() = Some(work.clone());
        self.announce(Some(work), None);
        Ok(())
    }

    /// Carries it out now. `run` itself waits for the commands that use its memory.
    pub unsafe fn on_host<T>(self, blocks: cl_bool, run: impl FnOnce() -> Result<T>) -> Result<T> {
        let outcome = self.awaited.iter().try_for_each(cruller::Event::wait);
        outcome.map_err(failed(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST))?;
        if blocks != CL_FALSE {
            self.queue.finish()?;
        }
        let (start, result) = (Instant::now(), run()?);
        let last = self.queue.unfinished();
        self.announce(last, Some(start..Instant::now()));
        Ok(result)
    }

    unsafe fn announce(
        self,
        work: Option<cruller::Event>,
        on_host: Option<std::ops::Range<Instant>>,
    ) {
        if !self.event.is_null() {
            self.event.write(create(Event {
                queue: self.queue,
                command: self.kind,
                work,
                on_host,
            }));
        }
    }
}

entry_points! {
    create clCreateCommandQueue(context: Handle, _device: Handle, properties: cl_command_queue_properties) {
        LazyLock::force(&EPOCH);
        Ok(create(Queue { context: get(context)?, properties, commands: DEVICE.queue(), last: Mutex::default() }))
    }

    create clCreateCommandQueueWithProperties(context: Handle, device: Handle, properties: *const cl_queue_properties) {
        let has_flags = !properties.is_null() && *properties == CL_QUEUE_PROPERTIES.into();
        let (flags, mut code) = (if has_flags { *properties.add(1) } else { 0 }, CL_SUCCESS);
        let queue = clCreateCommandQueue(context, device, flags, &mut code);
        (code == CL_SUCCESS).then_some(queue).ok_or(code)
    }

    query clGetCommandQueueInfo(queue: Handle, what: cl_command_queue_info) {
        let queue = get::<Queue>(queue)?;
        Ok(match what {
            CL_QUEUE_CONTEXT => Answer::object(&queue.context),
            CL_QUEUE_DEVICE => Answer::object(&DEVICE),
            CL_QUEUE_REFERENCE_COUNT => Answer::references(&queue),
            CL_QUEUE_PROPERTIES => Answer::ulong(queue.properties),
            _ => return Err(CL_INVALID_VALUE),
        })
    }

    call clFlush(_queue: Handle) { Ok(()) }

    call clFinish(queue: Handle) { get::<Queue>(queue)?.finish() }

    call clEnqueueMarkerWithWaitList(queue: Handle, count: cl_uint, awaited: *const Handle, event: *mut Handle) {
        Command::new(queue, CL_COMMAND_MARKER, (count, awaited, event))?.on_host(CL_FALSE, || Ok(()))
    }

    call clEnqueueBarrierWithWaitList(queue: Handle, count: cl_uint, awaited: *const Handle, event: *mut Handle) {
        Command::new(queue, CL_COMMAND_BARRIER, (count, awaited, event))?.on_host(CL_FALSE, || Ok(()))
    }

    call clEnqueueMarker(queue: Handle, event: *mut Handle) {
        Command::new(queue, CL_COMMAND_MARKER, (0, std::ptr::null(), event))?.on_host(CL_FALSE, || Ok(()))
    }

    call clEnqueueBarrier(_queue: Handle) { Ok(()) }
}
