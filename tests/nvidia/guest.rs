//! Other CUDA code in the process neither disturbs the device nor is disturbed by it.

use std::time::Duration;

use cruller::{Context, DeviceError, Error, InOut, Kernel, Source};

use crate::cuda::{GLOBAL, THREAD_LOCAL, as_host, cuda, under_each_capture, written};
use crate::errors::{Rig, WORKLOADS, bundle};
use crate::{Behaviour, Fake, MIB, endless};

const DEFAULT_STACK: i64 = 1024;

#[test]
fn a_capture_on_any_thread_and_our_work_both_succeed() {
    let (bundle, fake) = (bundle(), Fake::new());
    under_each_capture(fake.library(), || {
        let rig = Rig::open(&fake, &bundle)?;
        WORKLOADS.iter().try_for_each(|workload| workload(&rig))
    });
}

#[test]
fn the_threads_own_context_and_capture_mode_are_left_as_they_were() {
    const OTHER_CONTEXT: usize = 0x1234;
    let (bundle, fake) = (bundle(), Fake::new());
    let driver = fake.library();
    let swap = |mode| written(mode, |to| cuda(driver, "cuThreadExchangeStreamCaptureMode", to, 0));
    cuda(driver, "cuCtxPushCurrent_v2", OTHER_CONTEXT, 0);
    swap(THREAD_LOCAL);
    let rig = Rig::open(&fake, &bundle).unwrap();
    WORKLOADS.iter().try_for_each(|workload| workload(&rig)).unwrap();
    drop(rig);
    assert_eq!(swap(GLOBAL), THREAD_LOCAL);
    assert_eq!(written(0, |to| cuda(driver, "cuCtxPopCurrent_v2", to, 0)), OTHER_CONTEXT);
}

fn with_private_array(context: &Context) -> Kernel<(InOut<u32>,)> {
    let text = "kernel void run(global uint *v) { uint a[15000]; a[v[0]] = 1; v[1] = a[v[2]]; }";
    context.build(Source::new(text).debug("generic")).wait().unwrap().kernel("run").unwrap()
}

#[test]
fn the_stack_limit_is_raised_only_from_a_launch_until_its_memory_is_wanted() {
    let (fake, context) = Fake::open();
    let (kernel, mut data) = (with_private_array(&context), context.svm(3).unwrap());
    let (queue, stack) = (context.queue(), || fake.counter("fake_stack"));
    let recording = queue.record(|steps| steps.launch(&kernel, 1, (&mut data,))).unwrap();
    assert_eq!(stack(), DEFAULT_STACK);
    let borrow_most = || queue.free(context.svm::<u8>(56 * MIB).unwrap()).wait().unwrap();
    let ways_back: [&dyn Fn(); 2] = [&|| context.trim(), &borrow_most];
    for give_back in ways_back {
        queue.launch(&kernel, 1, (&mut data,)).unwrap().wait().unwrap();
        assert!(stack() >= 60_000);
        give_back();
        assert_eq!(stack(), DEFAULT_STACK);
        (0..2).try_for_each(|_| queue.replay(&recording, &mut data)?.wait()).unwrap();
        give_back();
    }
    queue.launch(&kernel, 1, (&mut data,)).unwrap().wait().unwrap();
    drop((kernel, recording));
    fake.wait_for("fake_stack", DEFAULT_STACK);
}

#[test]
fn a_stack_limit_that_other_code_has_set_is_kept() {
    let (fake, context) = Fake::open();
    let (kernel, mut data) = (with_private_array(&context), context.svm(3).unwrap());
    let driver = fake.library();
    let set = |bytes| as_host(driver, || cuda(driver, "cuCtxSetLimit", 0, bytes));
    let mut launch = || context.queue().launch(&kernel, 1, (&mut data,)).unwrap().wait().unwrap();
    set(4096);
    launch();
    context.trim();
    assert_eq!(fake.counter("fake_stack"), 4096);
    launch();
    set(80_000);
    context.trim();
    assert_eq!(fake.counter("fake_stack"), 80_000);
}

#[test]
fn a_launch_that_cannot_have_its_stack_says_so_or_can_be_cancelled() {
    let (fake, context) = Fake::open();
    let (kernel, spin) = (with_private_array(&context), endless(&context));
    let launch =
        |kernel| context.queue().launch(kernel, 1, (&mut context.svm(3).unwrap(),)).unwrap();
    let most = context.svm::<u8>(56 * MIB).unwrap();
    let error = launch(&kernel).wait().unwrap_err();
    assert!(
        matches!(&error, Error::Device(DeviceError::Failed(text)) if text.contains("private memory"))
    );

    context.queue().free(most).wait().unwrap();
    fake.behave(Behaviour::Loop);
    let running = launch(&spin);
    let waiting = launch(&kernel).with_timeout(Duration::from_millis(20));
    assert_eq!(waiting.wait(), Err(Error::DeadlineExceeded));
    fake.behave(Behaviour::Finish);
    running.cancel();
    launch(&kernel).wait().unwrap();
    spin.optimised().wait();
}
