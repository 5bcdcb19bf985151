//! Each driver call fails in turn, with each error that CUDA documents for it.

use std::collections::BTreeSet;
use std::hint::black_box;
use std::time::Duration;

use cruller::{Bundle, Bundler, Context, DeviceError, Error, Event, InOut, Kernel, MemoryKind};
use cruller::{Program, Queue, Rect, Result, Target};
use tracing::span::{Attributes, Id, Record};
use tracing::{Level, Metadata, Subscriber};

use crate::{Behaviour, Fake, MIB, scatter};

/// What `cuda.h` of CUDA 12.9 lists for each entry point, bar `CUDA_ERROR_NOT_READY` from a query.
const DOCUMENTED: &[(&str, &[i32])] = &[
    ("cuCtxGetLimit", &[1, 215]),
    ("cuCtxPopCurrent_v2", &[3, 4, 201]),
    ("cuCtxPushCurrent_v2", &[1, 3, 4, 201]),
    ("cuCtxSetLimit", &[1, 2, 201, 215]),
    ("cuDeviceGet", &[1, 3, 4, 101, 201]),
    ("cuDeviceGetAttribute", &[1, 3, 4, 101, 201]),
    ("cuDeviceGetName", &[1, 3, 4, 101, 201]),
    ("cuDevicePrimaryCtxRelease_v2", &[3, 4, 101, 201]),
    ("cuDevicePrimaryCtxRetain", &[1, 2, 3, 4, 101, 201, 999]),
    ("cuDeviceTotalMem_v2", &[1, 3, 4, 101, 201]),
    ("cuEventCreate", &[1, 2, 3, 4, 201]),
    ("cuEventDestroy_v2", &[3, 4, 201, 400]),
    ("cuEventQuery", &[1, 3, 4, 400]),
    ("cuEventRecord", &[1, 3, 4, 201, 400]),
    ("cuFuncGetAttribute", &[1, 3, 4, 201, 400, 913]),
    ("cuGraphAddKernelNode", &[1, 3, 4]),
    ("cuGraphCreate", &[1, 2, 3, 4]),
    ("cuGraphDestroy", &[1, 3, 4]),
    ("cuGraphExecDestroy", &[1, 3, 4]),
    ("cuGraphExecKernelNodeSetParams", &[1]),
    ("cuGraphInstantiate_v2", &[1, 3, 4]),
    ("cuGraphLaunch", &[1, 3, 4]),
    ("cuInit", &[1, 101, 803, 804]),
    ("cuLaunchKernel", &[1, 3, 4, 200, 201, 303, 400, 500, 701, 702, 703, 719]),
    ("cuLinkAddData_v2", &[1, 2, 200, 209, 218, 222, 400]),
    ("cuLinkComplete", &[2, 400]),
    ("cuLinkCreate_v2", &[1, 2, 3, 4, 201, 221]),
    ("cuLinkDestroy", &[400]),
    ("cuMemAlloc_v2", &[1, 2, 3, 4, 201]),
    ("cuMemFreeHost", &[1, 3, 4, 201]),
    ("cuMemFree_v2", &[1, 3, 4, 201]),
    ("cuMemGetInfo_v2", &[1, 3, 4, 201]),
    ("cuMemHostAlloc", &[1, 2, 3, 4, 201]),
    ("cuMemHostRegister_v2", &[1, 2, 3, 4, 201, 712, 800, 801]),
    ("cuMemHostUnregister", &[1, 2, 3, 4, 201, 713]),
    ("cuMemcpy3DAsync_v2", &[1, 3, 4, 201, 400]),
    ("cuMemcpyAsync", &[1, 3, 4, 201, 400]),
    ("cuMemcpyHtoDAsync_v2", &[1, 3, 4, 201, 400]),
    ("cuMemsetD16Async", &[1, 3, 4, 201]),
    ("cuMemsetD32Async", &[1, 3, 4, 201]),
    ("cuMemsetD8Async", &[1, 3, 4, 201]),
    ("cuModuleGetFunction", &[1, 3, 4, 201, 500]),
    ("cuModuleLoadData", &[1, 2, 3, 4, 201, 209, 218, 221, 222, 302, 303]),
    ("cuModuleUnload", &[1, 3, 4, 201, 800]),
    ("cuStreamBeginCapture_v2", &[1, 3, 4]),
    ("cuStreamCreate", &[1, 2, 3, 4, 201]),
    ("cuStreamDestroy_v2", &[1, 3, 4, 201, 400]),
    ("cuStreamEndCapture", &[1, 3, 4, 908]),
    ("cuStreamSynchronize", &[3, 4, 201, 400]),
    ("cuStreamWaitEvent", &[3, 4, 201, 400]),
    ("cuThreadExchangeStreamCaptureMode", &[1, 3, 4]),
];
/// Only the tuner makes this call, so it has a test of its own.
const ELAPSED_TIME: (&str, &[i32]) = ("cuEventElapsedTime", &[3, 201, 400, 600, 999, 4]);
/// Any call may also give an earlier launch's error, a capture's refusal, or an unknown error. The
/// stand-in's `cuGetErrorString` fails for the last.
const FROM_ANY_CALL: [i32; 3] = [700, 900, 999];

const SOURCE: &str = "
    kernel void count(global uint *data) { data[data[1]]++; }
    kernel void spin(global uint *data) { while (data[data[0]] == 0) {} }
    kernel void deep(global uint *data) { uint a[2000]; a[data[1]] = 1; data[0] = a[data[2]]; }";

pub fn bundle() -> Bundle {
    let (bytes, _) = Bundler::new(SOURCE).targets([Target::Nvidia]).build().unwrap();
    // SAFETY: the bytes came from the compiler.
    unsafe { Bundle::from_bytes(bytes) }
}

/// What the workloads use. Each checks every value that it is given, and gives up at an error.
pub struct Rig<'a> {
    fake: &'a Fake,
    context: Context,
    queue: Queue,
    program: Program,
}

pub const WORKLOADS: [fn(&Rig) -> Result<()>; 7] =
    [launches, transfers, replays, partial_mirror, faults, large_stack, stop_under_pressure];

impl<'a> Rig<'a> {
    pub fn open(fake: &'a Fake, bundle: &Bundle) -> Result<Self> {
        let context = Context::open("nvidia")?;
        Ok(Self { fake, queue: context.queue(), program: context.load(bundle).wait()?, context })
    }

    fn kernel(&self, name: &str, behaviour: Behaviour) -> Kernel<(InOut<u32>,)> {
        self.fake.behave(behaviour);
        self.program.kernel(name).unwrap()
    }
}

fn launches(rig @ Rig { context, queue, .. }: &Rig) -> Result<()> {
    let kernel = rig.kernel("count", Behaviour::Count);
    // The second chain is long enough to go through graphs.
    for (kind, launches) in [(MemoryKind::Host, 2), (MemoryKind::Shared, 16)] {
        let mut data = context.svm_in(kind, 4)?;
        data.write().wait()?[0] = 100;
        (0..launches).try_for_each(|_| queue.launch(&kernel, 1, (&mut data,)).map(drop))?;
        assert_eq!(data.read().wait()?, [100 + launches, 0, 0, 0]);
    }
    Ok(())
}

fn transfers(Rig { context, queue, .. }: &Rig) -> Result<()> {
    let (mut from, mut to) = (context.svm_from(&[[9_u8; 2]; 6])?, context.svm::<[u8; 2]>(6)?);
    let (mut words, mut triples) = (context.svm::<u32>(2)?, context.svm::<[u8; 3]>(2)?);
    for at in [0, 2] {
        from.slice_mut(at..=at)?.write().wait()?[0] = [7; 2];
    }
    let column = Rect::new([1, 2]).row_pitch(2);
    queue.copy_rect(&from, column, &mut to, column)?;
    queue.fill(to.slice_mut(4..)?, [1, 2])?;
    queue.fill(&mut words, 0x0102_0304)?;
    queue.fill(&mut triples, [1, 2, 3])?;
    // A read that fails must not leave the next one stale bytes.
    let (first, _) = (to.slice(2..3)?.read().wait().map(|_| ()), to.read().wait());
    assert_eq!(to.read().wait()?, [[7; 2], [0; 2], [7; 2], [0; 2], [1, 2], [1, 2]]);
    assert_eq!(words.read().wait()?, [0x0102_0304; 2]);
    assert_eq!(triples.read().wait()?, [[1, 2, 3]; 2]);
    first
}

fn replays(rig @ Rig { context, queue, .. }: &Rig) -> Result<()> {
    let kernel = rig.kernel("count", Behaviour::Count);
    let (mut data, mut copy) = (context.svm_from(&[5, 0])?, context.svm_from(&[0, 1])?);
    let recording = queue.record(|steps| {
        steps.launch(&kernel, 1, (&mut data,))?;
        steps.copy(&data, &mut copy)
    })?;
    (0..2).try_for_each(|_| queue.replay(&recording, (&mut data, &mut copy)).map(drop))?;
    assert_eq!(copy.read().wait()?, [7, 0]);
    Ok(())
}

fn partial_mirror(Rig { context, queue, .. }: &Rig) -> Result<()> {
    let mut data = context.svm::<u8>(3 * MIB)?;
    // As the first use, and of every byte, this spares the clearing.
    queue.fill(&mut data, 6)?;
    assert_eq!(data.slice(..4)?.read().wait()?, [6; 4]);
    assert_eq!(data.slice(MIB - 2..MIB + 2)?.read().wait()?, [6; 4]);
    queue.free(data).wait()?;
    context.trim();
    Ok(())
}

fn faults(rig @ Rig { context, queue, .. }: &Rig) -> Result<()> {
    let launch = |behaviour| {
        queue.launch(&rig.kernel("count", behaviour), 1, (&mut context.svm_from(&[0; 2])?,))?.wait()
    };
    let faulty = launch(Behaviour::Fault).unwrap_err();
    let next = launch(Behaviour::Finish);
    assert!(!matches!(next, Err(Error::Fault(_))), "a fault reached the next launch");
    if faulty.fault().is_some() { next } else { Err(faulty) }
}

fn large_stack(rig @ Rig { context, queue, .. }: &Rig) -> Result<()> {
    let mut data = context.svm_from(&[0; 3])?;
    queue.launch(&rig.kernel("deep", Behaviour::Count), 1, (&mut data,))?;
    assert_eq!(data.read().wait()?[0], 1);
    context.trim();
    Ok(())
}

fn stop_under_pressure(rig @ Rig { context, queue, .. }: &Rig) -> Result<()> {
    let (mut flag, large) = (context.svm_from(&[0])?, context.svm::<u8>(9 * MIB)?);
    let endless = queue.launch(&rig.kernel("spin", Behaviour::Loop), 1, (&mut flag,))?;
    // An allocation may wait for it.
    let endless = endless.with_timeout(Duration::from_millis(50));
    queue.free(large).wait()?;
    assert!(context.svm::<u8>(64 * MIB).is_err());
    endless.cancel();
    match endless.wait().unwrap_err() {
        Error::Cancelled | Error::DeadlineExceeded => Ok(()),
        other => Err(other),
    }
}

fn is_lost<T>(result: &Result<T>) -> bool {
    matches!(result, Err(Error::Device(DeviceError::Lost(_))))
}

fn assert_blames_device(result: Result<()>) {
    result.inspect_err(|error| assert!(matches!(error.root(), Error::Device(_)), "{error}")).ok();
}

/// Runs `scenario` with each of its calls failing in turn, once and then for good. The first call
/// of an entry point gets every error, and the later ones take turns. Gives those that it reached.
///
/// The scenario calls its first argument where errors may start, and its second where they end.
fn sweep(fake: &Fake, scenario: impl Fn(&dyn Fn(), &dyn Fn())) -> Vec<&'static str> {
    let counts = std::cell::Cell::new(Vec::new());
    let count = || counts.set(DOCUMENTED.iter().map(|(name, _)| fake.calls(name)).collect());
    scenario(&|| fake.mend(), &count);
    fake.forgive_leaks();
    let reached = DOCUMENTED.iter().zip(counts.take()).filter(|(_, count)| *count > 0);
    let fail_each = |(&(name, documented), count): (&(&'static str, &[i32]), i64)| {
        let errors = [documented, &FROM_ANY_CALL].concat();
        let later = (1..count).zip(errors.iter().cycle());
        for (first, &error) in errors.iter().map(|error| (0, error)).chain(later) {
            for last in [first, i64::MAX] {
                let _context = Blame(format!("calls {first}..={last} of {name} give {error}"));
                scenario(&|| fake.plant(name, first..=last, error), &|| fake.mend());
                fake.forgive_leaks();
            }
        }
        name
    };
    reached.map(fail_each).collect()
}

/// Takes the thousands of failures that nobody sees, which would else go to standard error.
struct Silent;

impl Subscriber for Silent {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() == Level::ERROR
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &tracing::Event<'_>) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

/// Says which case a panic came from.
struct Blame(String);

impl Drop for Blame {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("when {}", self.0);
        }
    }
}

#[test]
fn no_error_counts_as_completion_or_gives_a_wrong_value() {
    let (bundle, fake) = (bundle(), Fake::new());
    tracing::subscriber::set_global_default(Silent).unwrap();
    let mut reached = BTreeSet::from([ELAPSED_TIME.0, "cuGetErrorString"]);
    reached.extend(sweep(&fake, |begin, end| {
        begin();
        assert_blames_device(Rig::open(&fake, &bundle).and_then(|rig| replays(&rig)));
        fake.wait_for("fake_retained", 0);
        end();
    }));
    for workload in WORKLOADS {
        reached.extend(sweep(&fake, |begin, end| {
            let rig = Rig::open(&fake, &bundle).unwrap();
            begin();
            assert_blames_device(workload(&rig));
            rig.queue.finish().wait();
            end();
            fake.mend();
            // Every command has ended. So the GPU has finished too, or nothing is handed out again.
            let pending = fake.call("fake_pending");
            if !is_lost(&rig.context.svm_from(&[0_u8])) {
                assert_eq!(pending, 0);
                // A background thread may have met the planted error, and not yet have reported it.
                let again = workload(&rig);
                assert!(again.is_ok() || is_lost(&again), "{:?}", again.err());
            }
        }));
    }
    let declared = include_str!("../../src/device/nvidia/api.rs").split('"');
    let is_entry_point = |text: &&str| text.starts_with("cu") && !text.contains(' ');
    assert_eq!(reached, declared.filter(is_entry_point).collect());
}

#[test]
fn memory_is_neither_reused_nor_handed_over_while_a_lost_kernel_may_write_it() {
    let (fake, context) = Fake::open();
    let (queue, kernel) = (context.queue(), scatter(&context));
    let [mut kept, mut freed, unrelated] =
        [(); 3].map(|()| context.svm_from_in(MemoryKind::Host, &[1_u32; 4]).unwrap());
    fake.pause(true);
    fake.behave(Behaviour::Count);
    let events = [&mut kept, &mut freed].map(|data| queue.launch(&kernel, 1, (data,)).unwrap());
    fake.plant("cuEventQuery", 0..=0, 400);
    assert!(events.iter().map(Event::wait).all(|result| is_lost(&result)));

    queue.free(freed).wait().unwrap();
    context.trim();
    assert!(is_lost(&context.svm_in::<u32>(MemoryKind::Host, 4)));
    assert!(is_lost(&queue.fill(&mut kept, 2).unwrap().wait()));
    assert!(matches!(kept.read().wait(), Err(Error::Poisoned(_))));
    // The stand-in aborts if a kernel writes memory that was freed.
    let slice = unrelated.read().wait().unwrap();
    fake.pause(false);
    assert_eq!((fake.call("fake_run"), black_box(slice)), (1, &[1; 4][..]));
    drop((context, queue, kernel, kept, unrelated, events));
    fake.forgive_leaks();
}

#[test]
fn a_launch_whose_time_cannot_be_read_still_completes() {
    let ((fake, context), (name, errors)) = (Fake::open(), ELAPSED_TIME);
    let (queue, mut data) = (context.queue(), context.svm::<u32>(1 << 16).unwrap());
    for &error in errors {
        let text = "kernel void run(global uint *data) { data[get_global_id(0)]++; }";
        let kernel: Kernel<(InOut<u32>,)> =
            context.build(text).wait().unwrap().kernel("run").unwrap();
        fake.plant(name, 0..=0, error);
        let is_timed = |_| {
            kernel.optimised().wait();
            queue.launch(&kernel, data.len(), (&mut data,)).unwrap().wait().unwrap();
            fake.calls(name) > 0
        };
        assert!((0..100).any(is_timed));
    }
    drop((context, queue, data));
    fake.forgive_leaks();
}
