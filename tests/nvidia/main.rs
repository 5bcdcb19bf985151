//! The NVIDIA device over a stand-in driver, `fake_cuda.c`. This checks what the device asks of
//! CUDA, and says nothing of the PTX or of a real GPU.
#![allow(unsafe_code)]

mod lanes;

use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicI64};
use std::time::{Duration, Instant};

use cruller::{Context, DeviceError, Element, Error, Grid, InOut, Kernel, MemoryKind, Source};
use libloading::Library;
use parking_lot::{Mutex, MutexGuard};

/// What the next kernels do, as `fake_cuda.c` numbers it.
#[derive(Clone, Copy)]
enum Behaviour {
    Finish,
    Fault,
    Loop,
    Crash,
}

/// Loaded under the driver's name, which makes it the one that the device finds.
static DRIVER: LazyLock<Mutex<Library>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("libcuda.so.1");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/nvidia/fake_cuda.c");
    let flags = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", source, "-o"];
    assert!(Command::new("cc").args(flags).arg(&library).status().expect("install gcc").success());
    // SAFETY: the library has no initialisers.
    Mutex::new(unsafe { Library::new(&library) }.unwrap())
});

/// Sole use of the stand-in driver.
struct Fake(MutexGuard<'static, Library>);

impl Fake {
    fn open() -> (Self, Context) {
        let fake = Self(DRIVER.lock());
        fake.behave(Behaviour::Finish);
        fake.pause(false);
        (fake, Context::open("nvidia").unwrap())
    }

    fn counter(&self, name: &str) -> i64 {
        // SAFETY: the symbol is a `long`.
        unsafe { self.0.get::<&AtomicI64>(name) }.unwrap().load(SeqCst)
    }

    fn set(&self, name: &str, value: i32) {
        // SAFETY: the symbol is an `int`.
        unsafe { self.0.get::<&AtomicI32>(name) }.unwrap().store(value, SeqCst);
    }

    fn behave(&self, behaviour: Behaviour) {
        self.set("fake_behaviour", behaviour as i32);
    }

    /// While paused, no kernel ends.
    fn pause(&self, paused: bool) {
        self.set("fake_paused", paused.into());
    }
}

impl Drop for Fake {
    /// Checks that the test's context gave everything back, which its threads do as they end.
    fn drop(&mut self) {
        let deadline = Instant::now() + Duration::from_secs(30);
        while self.counter("fake_live_objects") > 0 && !std::thread::panicking() {
            assert!(Instant::now() < deadline, "driver objects were leaked");
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

const ENDLESS: &str = "kernel void run(global uint *data) { while (data[data[0]] == 0) {} }";

fn endless(context: &Context) -> Kernel<(InOut<u32>,)> {
    context.build(ENDLESS).wait().unwrap().kernel("run").unwrap()
}

fn scatter(context: &Context) -> Kernel<(InOut<u32>,)> {
    let text = "kernel void run(global uint *data) { data[data[0]] = get_group_id(1); }";
    context.build(Source::new(text).debug("generic")).wait().unwrap().kernel("run").unwrap()
}

#[test]
fn a_second_context_takes_no_more_streams() {
    let (fake, first) = Fake::open();
    let objects = fake.counter("fake_live_objects");
    let second = Context::open("nvidia").unwrap();
    assert_eq!(fake.counter("fake_live_objects"), objects);

    let jobs = [first, second].map(|context| (endless(&context), context.svm(1).unwrap(), context));
    fake.behave(Behaviour::Loop);
    let events = jobs.map(|(kernel, mut data, context)| {
        context.queue().launch(&kernel, 1, (&mut data,)).unwrap()
    });
    events.iter().for_each(|event| event.cancel());
    assert_eq!(events.map(|event| event.wait()), [const { Err(Error::Cancelled) }; 2]);
}

#[test]
fn recycled_memory_is_zero() {
    let (_fake, context) = Fake::open();
    for kind in [MemoryKind::Shared, MemoryKind::Host, MemoryKind::Device].repeat(2) {
        let mut data = context.svm_in::<u8>(kind, 1001).unwrap();
        assert_eq!(data.read().wait().unwrap(), [0; 1001]);
        context.queue().fill(&mut data, 7).unwrap();
        assert_eq!(data.read().wait().unwrap(), [7; 1001]);
        context.queue().free(data).wait().unwrap();
    }
}

#[test]
fn fills_take_any_pattern() {
    fn check<const N: usize>(context: &Context, pattern: [u8; N])
    where
        [u8; N]: Element,
    {
        for len in [1, 3, 9000] {
            let mut data = context.svm::<[u8; N]>(len + 2).unwrap();
            context.queue().fill(data.slice_mut(1..=len).unwrap(), pattern).unwrap();
            let expected = [vec![[0; N]], vec![pattern; len], vec![[0; N]]].concat();
            assert!(data.read().wait().unwrap() == expected, "{len} of {pattern:?}");
        }
    }
    let (_fake, context) = Fake::open();
    check(&context, [1, 2]);
    check(&context, [1, 2, 1]);
    check(&context, [5, 5, 5]);
    check(&context, [1, 2, 3, 4]);
    check(&context, [1, 2, 3, 4, 1, 2]);
    check(&context, [1, 2, 3, 4, 1, 2, 3, 4]);
    check(&context, [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]);
}

#[test]
fn only_stale_bytes_cross_the_bus() {
    let (fake, context) = Fake::open();
    let (queue, start) = (context.queue(), fake.counter("fake_copied_bytes"));
    let moved = || fake.counter("fake_copied_bytes") - start;
    let mut data = context.svm_from(&[1_u8; 1000]).unwrap();
    data.slice_mut(100..110).unwrap().write().wait().unwrap().fill(2);
    assert_eq!(moved(), 10);
    queue.migrate(&data).unwrap().wait().unwrap();
    queue.migrate(&data).unwrap().wait().unwrap();
    assert_eq!(moved(), 20);
    assert_eq!(data.read().wait().unwrap()[99..102], [1, 2, 2]);
    assert_eq!(moved(), 1010);
    queue.fill(data.slice_mut(..5).unwrap(), 3).unwrap();
    assert_eq!(data.read().wait().unwrap()[4..6], [3, 1]);
    assert_eq!(moved(), 1015);
}

#[test]
fn a_transfer_for_one_view_leaves_its_neighbour_alone() {
    let (_fake, context) = Fake::open();
    let queue = context.queue();
    let (mut data, mut copy) = (context.svm::<u8>(6).unwrap(), context.svm::<u8>(6).unwrap());
    let (mut left, right) = data.split_at_mut(3).unwrap();
    let right = right.write().wait().unwrap();
    right[0] = 8;
    queue.fill(&mut left, 1).unwrap();
    assert_eq!(left.read().wait().unwrap(), [1; 3]);
    right[1] = 9;
    queue.copy(&data, &mut copy).unwrap();
    assert_eq!(copy.read().wait().unwrap(), [1, 1, 1, 8, 9, 0]);
}

#[test]
fn spare_memory_is_returned_under_pressure() {
    const MIB: usize = 1 << 20;
    let (_fake, context) = Fake::open();
    context.queue().free(context.svm::<u8>(8 * MIB).unwrap()).wait().unwrap();
    let _most = context.svm::<u8>(60 * MIB).unwrap();
    let error = context.svm::<u8>(8 * MIB).unwrap_err();
    assert_eq!(error, Error::Device(DeviceError::OutOfMemory { bytes: 8 * MIB as u64 }));
}

#[test]
fn a_grid_past_cudas_limits_is_split() {
    let (fake, context) = Fake::open();
    let (start, mut data) = (fake.counter("fake_groups"), context.svm(1).unwrap());
    let grid = Grid::new([2, 70_000]).group([1, 1]);
    context.queue().launch(&scatter(&context), grid, (&mut data,)).unwrap().wait().unwrap();
    assert_eq!(fake.counter("fake_groups") - start, 140_000);
}

#[test]
fn a_fault_or_a_stop_does_not_reach_the_next_launch() {
    let (fake, context) = Fake::open();
    let kernel = endless(&context);
    let launch = |behaviour| {
        fake.behave(behaviour);
        context.queue().launch(&kernel, 1, (&mut context.svm(1).unwrap(),)).unwrap()
    };
    for _ in 0..40 {
        assert!(launch(Behaviour::Fault).wait().unwrap_err().fault().is_some());
        let endless = launch(Behaviour::Loop);
        launch(Behaviour::Finish).wait().unwrap();
        endless.cancel();
        assert_eq!(endless.wait(), Err(Error::Cancelled));
        launch(Behaviour::Finish).wait().unwrap();
    }
    // The loss may be seen first by the fill that clears its buffer.
    let crashed = launch(Behaviour::Crash).wait().unwrap_err();
    assert!(matches!(crashed.root(), Error::Device(DeviceError::Lost(_))), "{crashed:?}");
}

/// The stand-in aborts where the real driver would hang.
#[test]
fn nothing_is_loaded_or_freed_while_a_kernel_may_not_end() {
    let (fake, context) = Fake::open();
    let kernel = endless(&context);
    let (unwanted, large) =
        (context.build(ENDLESS).wait().unwrap(), context.svm::<u8>(32 << 20).unwrap());
    fake.behave(Behaviour::Loop);
    let running = context.queue().launch(&kernel, 1, (&mut context.svm(1).unwrap(),)).unwrap();
    drop(unwanted);
    context.queue().free(large).wait().unwrap();
    let later = context.build(ENDLESS);
    assert_eq!(running.with_timeout(Duration::from_secs(1)).wait(), Err(Error::DeadlineExceeded));
    later.wait().unwrap();
    kernel.optimised().wait();
}
