//! The NVIDIA device over a stand-in driver, `fake_cuda.c`. This checks what the device asks of
//! CUDA, and says nothing of the PTX or of a real GPU.
#![allow(unsafe_code)]

mod atomics;
#[path = "../shared/cuda.rs"]
mod cuda;
mod errors;
mod fake;
mod guest;
mod room;
mod streams;
mod tuning;
mod waiting;

use std::time::Duration;

use cruller::{Context, DeviceError, Element, Error, Grid, InOut, Kernel, MemoryKind, Source};
use fake::{Behaviour, Fake};

const MIB: usize = 1 << 20;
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

/// The stand-in aborts if a block is too deep.
#[test]
fn a_group_deeper_than_cudas_blocks_is_folded() {
    let (fake, context) = Fake::open();
    let (kernel, mut data) = (scatter(&context), context.svm(1).unwrap());
    let start = fake.counter("fake_threads");
    for grid in [Grid::new([1, 1, 256]), Grid::new([4, 6, 300]).group([2, 4, 128])] {
        context.queue().launch(&kernel, grid, (&mut data,)).unwrap().wait().unwrap();
    }
    assert_eq!(fake.counter("fake_threads") - start, 256 + 4 * 6 * 300);
}

/// What a private array or an atomic gives differs along every axis, even one that the grid lacks.
#[test]
fn no_thread_is_spent_on_an_axis_that_the_kernel_ignores() {
    let (fake, context) = Fake::open();
    let sorts = "uint v[5];
        for (int a = 0; a < 5; a++) {
            uint t = data[i + a], b = a;
            for (; b > 0 && v[b - 1] > t; b--) v[b] = v[b - 1];
            v[b] = t;
        }
        data[i] = v[data[i] % 5];";
    let line = ("get_global_id(0)", Grid::new(4096));
    let plane = ("get_global_id(1) * 128 + get_global_id(0)", Grid::new([128, 32]));
    for body in [sorts, "data[atomic_inc(data) % 64] = 3 * i;"] {
        for (id, grid) in [&line, &plane] {
            let source = format!("kernel void k(global uint *data) {{ int i = {id}; {body} }}");
            let program = context.build(Source::new(source).debug("usual")).wait().unwrap();
            let kernel = program.kernel::<(InOut<u32>,)>("k").unwrap();
            let (mut data, start) = (context.svm(8192).unwrap(), fake.counter("fake_threads"));
            context.queue().launch(&kernel, *grid, (&mut data,)).unwrap().wait().unwrap();
            assert!(fake.counter("fake_threads") - start <= 4096, "{id}: {body}");
        }
    }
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
    let program = context.build(Source::new(ENDLESS).debug("generic")).wait().unwrap();
    let kernel = program.kernel::<(InOut<u32>,)>("run").unwrap();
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
    drop((context, program, kernel));
    fake.forgive_leaks();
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
