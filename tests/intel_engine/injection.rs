//! A failure at each ioctl and each allocation in turn, and a GPU that goes away.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use cruller::sim::{Config, Simulator};
use cruller::{Context, DeviceError, Error, In, InOut, Kernel, Result, Source, Status};
use rustix::io::Errno;

use crate::child::{assert_says, in_child};
use crate::{PARTS, Rig};

/// Its private array needs scratch space.
const REVERSE: &str = "kernel void run(global const uint *from, global uint *to) {
    uint own[40];
    for (int i = 0; i < 40; i++) own[39 - from[i]] = from[i];
    to[get_global_id(0)] = own[from[get_global_id(0)]];
}";

type Reverse = Kernel<(In<u32>, InOut<u32>)>;

fn build(context: &Context) -> Result<Reverse> {
    context.build(Source::new(REVERSE).debug("generic")).wait()?.kernel("run")
}

/// Uses every kind of command. Whatever fails, no event hangs and no result is wrong.
fn work(context: &Context, reverse: &Reverse) -> Result<()> {
    let (queue, ascending) = (context.queue(), (0..40).collect::<Vec<u32>>());
    let input = context.adopt(ascending.clone())?;
    let (mut once, mut twice, mut copy) = (context.svm(40)?, context.svm(40)?, context.svm(40)?);
    let events = [
        queue.fill(&mut once, 1)?,
        queue.launch(reverse, 40, (&input, &mut once))?,
        queue.migrate(&once)?,
        queue.launch(reverse, 40, (&once, &mut twice))?,
        queue.copy(&twice, &mut copy)?,
    ];
    let ended = events.map(|event| event.wait());
    assert_eq!(input.read().wait().as_deref(), Ok(&ascending[..]));
    let result = copy.read().wait().map(|copy| assert_eq!(copy, ascending));
    assert_eq!(result.is_ok(), ended.iter().all(Result::is_ok));
    [input, once, twice, copy].into_iter().try_for_each(|data| queue.free(data).wait())?;
    result
}

/// Opens a context and works in it, and again if that fails. `disarm` ends the injected failure.
fn open_and_work(simulator: &std::sync::Arc<Simulator>, disarm: impl Fn()) -> Option<Error> {
    let mut context = None;
    let mut attempt = || {
        let context = match &context {
            Some(context) => context,
            None => context.insert(Context::on_simulator(simulator.clone())?),
        };
        context.self_test()?;
        work(context, &build(context)?)
    };
    let error = attempt().err();
    disarm();
    if let Some(error) = &error {
        assert!(matches!(error.root(), Error::Device(_)), "{error}");
        attempt().unwrap_or_else(|again| panic!("after `{error}`: {again}"));
    }
    assert_eq!(simulator.take_rejections(), [""; 0]);
    error
}

/// Waits until the context's threads have let go of all but `most` objects.
fn assert_released(simulator: &Simulator, most: usize) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while simulator.open_objects() > most {
        assert!(Instant::now() < deadline, "{} objects leaked", simulator.open_objects());
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn each_ioctl_of_a_whole_program_may_fail() {
    let mut reported = 0;
    for skip in 0.. {
        let simulator = Simulator::new(Config::new(PARTS[skip % 2])).unwrap();
        simulator.fail_ioctl(skip, Errno::NOMEM);
        let unused = std::cell::Cell::new(false);
        let error = open_and_work(&simulator, || unused.set(simulator.spare_ioctls()));
        reported += usize::from(error.is_some());
        // If closing an object is what failed, the driver keeps it until the node is closed.
        assert_released(&simulator, error.is_none().into());
        if unused.get() {
            break;
        }
    }
    assert!(reported >= 15, "only {reported} failures were reported");
}

#[test]
fn each_ioctl_of_a_request_may_fail_in_each_way() {
    for rig in Rig::both() {
        let reverse = build(&rig.context).unwrap();
        for errno in [Errno::NOMEM, Errno::IO, Errno::NODEV, Errno::FAULT, Errno::INTR] {
            let mut reported = 0;
            for skip in 0.. {
                rig.simulator.fail_ioctl(skip, errno);
                let result = work(&rig.context, &reverse);
                if rig.simulator.spare_ioctls() {
                    result.unwrap();
                    break;
                }
                if let Err(error) = result {
                    assert!(matches!(error.root(), Error::Device(_)), "{errno} at {skip}: {error}");
                    reported += 1;
                }
            }
            // An interrupted call is made again.
            assert!(if errno == Errno::INTR { reported == 0 } else { reported >= 5 }, "{errno}");
        }
    }
}

/// Refuses some of the allocations that are aligned to a page, which are the GPU's objects.
struct Stingy;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
static REFUSED: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

fn refuse(numbers: Range<usize>) {
    REFUSED[0].store(numbers.start, SeqCst);
    REFUSED[1].store(numbers.end, SeqCst);
}

// SAFETY: it gives what the system's allocator gives, or nothing.
unsafe impl GlobalAlloc for Stingy {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let refused = REFUSED[0].load(SeqCst)..REFUSED[1].load(SeqCst);
        if layout.align() == 4096 && refused.contains(&ALLOCATIONS.fetch_add(1, SeqCst)) {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Stingy = Stingy;

#[test]
fn memory_may_run_out_at_each_allocation() {
    let output = in_child(&[], || {
        let fails_from = |&first: &usize| {
            let simulator = Simulator::new(Config::new(PARTS[first % 2])).unwrap();
            refuse(ALLOCATIONS.load(SeqCst) + first..usize::MAX);
            let error = open_and_work(&simulator, || refuse(0..0));
            assert_released(&simulator, 0);
            error
                .inspect(|error| assert!(error.to_string().contains("out of memory"), "{error}"))
                .is_some()
        };
        let failures = (0..).take_while(fails_from).count();
        assert!(failures >= 6, "only {failures} allocations failed");
        eprintln!("survived");
        Ok(())
    });
    assert_says(&output, 0, "survived");
}

#[test]
fn a_lost_gpu_fails_every_pending_event_and_leaves_host_slices_valid() -> Result<()> {
    for rig in Rig::both() {
        let (increment, queue) = (rig.increment(), rig.context.queue());
        let (_, kept) = rig.launch(&increment, 50);
        let slice = kept.read().wait()?;

        rig.simulator.set_paused(true);
        let (mut events, mut outputs): (Vec<_>, Vec<_>) =
            (0..4).map(|_| rig.launch(&increment, 50)).unzip();
        let mut named = rig.context.svm_from(&[7; 50])?;
        events.push(queue.launch(&increment, 50, (&mut outputs[0],))?);
        events.push(queue.after(&events[1]).fill(&mut named, 0)?);
        while events.iter().all(|event| event.status() != Status::Running) {
            std::thread::yield_now();
        }
        rig.simulator.unplug();

        let is_lost = |error: Error| matches!(error.root(), Error::Device(DeviceError::Lost(_)));
        assert!(events.iter().all(|event| event.wait().is_err_and(is_lost)));
        assert!(outputs.iter().all(|data| data.read().wait().is_err_and(is_lost)));
        assert!(rig.context.svm::<u32>(1).is_err_and(is_lost));
        assert_eq!((slice, named.read().wait()?), (&[1; 50][..], &[7; 50][..]));
        outputs.into_iter().try_for_each(|data| queue.free(data).wait())?;
        queue.finish().wait();
    }
    Ok(())
}
