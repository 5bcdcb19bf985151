//! Events, their times and their callbacks.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Instant;

use cruller::Status;
use opencl_sys::*;

use crate::abi::{Answer, Handle, Result, Shared, array, get, handle};
use crate::log::failed;
use crate::queue::Queue;

/// The zero of all times, which is before any command.
pub static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

pub struct Event {
    pub queue: Shared<Queue>,
    pub command: cl_command_type,
    /// The library's command. For one that the host carried out, the last before it in the queue.
    pub work: Option<cruller::Event>,
    /// When the host carried it out, if it did.
    pub on_host: Option<Range<Instant>>,
}

impl Event {
    fn wait(&self) -> Result {
        let outcome = self.work.as_ref().map_or(Ok(()), cruller::Event::wait);
        outcome.map_err(failed(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST))
    }

    fn status(&self) -> cl_int {
        match self.work.as_ref().map_or(Status::Complete, cruller::Event::status) {
            Status::Queued => CL_QUEUED,
            Status::Submitted => CL_SUBMITTED,
            Status::Running => CL_RUNNING,
            Status::Complete => CL_COMPLETE,
            _ => CL_OUT_OF_RESOURCES,
        }
    }

    /// When it was queued, submitted, started and ended.
    fn times(&self) -> Option<[Instant; 4]> {
        if let Some(Range { start, end }) = self.on_host {
            return Some([start, start, start, end]);
        }
        let times = self.work.as_ref()?.timings();
        let (running, ended) = (times.running?, times.ended?);
        Some([
            times.queued,
            times.submitted?,
            running,
            times.on_device.map_or(ended, |it| running + it),
        ])
    }
}

type Callback = unsafe extern "C" fn(Handle, cl_int, *mut c_void);

/// One thread makes every callback, each with its data's address.
static CALLBACKS: LazyLock<Sender<(Shared<Event>, Callback, usize)>> = LazyLock::new(|| {
    let (sender, due) = mpsc::channel::<(Shared<Event>, Callback, usize)>();
    thread::spawn(move || {
        for (event, callback, data) in due {
            _ = event.wait();
            // SAFETY: the program gave the function for this event and data.
            unsafe { callback(handle(&event), event.status(), data as *mut c_void) };
        }
    });
    sender
});

entry_points! {
    call clWaitForEvents(count: cl_uint, events: *const Handle) {
        array(events, count).iter().try_for_each(|&event| get::<Event>(event)?.wait())
    }

    query clGetEventInfo(event: Handle, what: cl_event_info) {
        let event = get::<Event>(event)?;
        Ok(match what {
            CL_EVENT_COMMAND_QUEUE => Answer::object(&event.queue),
            CL_EVENT_CONTEXT => Answer::object(&event.queue.context),
            CL_EVENT_COMMAND_TYPE => Answer::uint(event.command),
            CL_EVENT_COMMAND_EXECUTION_STATUS => Answer::list(&[event.status()]),
            CL_EVENT_REFERENCE_COUNT => Answer::references(&event),
            _ => return Err(CL_INVALID_VALUE),
        })
    }

    query clGetEventProfilingInfo(event: Handle, what: cl_profiling_info) {
        let times = get::<Event>(event)?.times().ok_or(CL_PROFILING_INFO_NOT_AVAILABLE)?;
        let time = times.get(what.wrapping_sub(CL_PROFILING_COMMAND_QUEUED) as usize);
        Ok(Answer::ulong((*time.ok_or(CL_INVALID_VALUE)? - *EPOCH).as_nanos() as u64))
    }

    call clSetEventCallback(event: Handle, _status: cl_int, callback: Option<Callback>, data: *mut c_void) {
        let due = (get(event)?, callback.ok_or(CL_INVALID_VALUE)?, data as usize);
        CALLBACKS.send(due).map_err(|_| CL_OUT_OF_HOST_MEMORY)
    }
}
