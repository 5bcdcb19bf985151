//! How much memory the device takes, and what it does when there is too little.

use std::time::Duration;

use cruller::{Advice, Context, DeviceError, Error, Event, InOut, Kernel, Source, Status, Svm};

use crate::{Behaviour, ENDLESS, Fake, MIB};

#[test]
fn spare_memory_is_returned_under_pressure() {
    let (_fake, context) = Fake::open();
    context.queue().free(context.svm::<u8>(8 * MIB).unwrap()).wait().unwrap();
    let _most = context.svm::<u8>(60 * MIB).unwrap();
    let error = context.svm::<u8>(8 * MIB).unwrap_err();
    assert_eq!(error, Error::Device(DeviceError::OutOfMemory { bytes: 8 * MIB as u64 }));
}

#[test]
fn only_the_parts_that_the_host_uses_are_pinned() {
    let (fake, context) = Fake::open();
    let (queue, start) = (context.queue(), fake.counter("fake_pinned_bytes"));
    let pinned = || (fake.counter("fake_pinned_bytes") - start) as usize / MIB;
    let pattern: Vec<u8> = (0..20 * MIB).map(|at| (at % 251) as u8).collect();
    let (mut data, mut copy) =
        (context.svm_from(&pattern).unwrap(), context.svm(20 * MIB).unwrap());
    let held = data.slice(5 * MIB..5 * MIB + 4).unwrap().read().wait().unwrap();
    assert_eq!(pinned(), 1);
    queue
        .advise(data.slice(9 * MIB..11 * MIB).unwrap(), Advice::HostAccess)
        .unwrap()
        .wait()
        .unwrap();
    assert_eq!(pinned(), 3);
    // The stand-in aborts if one copy spans two registrations.
    assert!(data.read().wait().unwrap() == pattern);
    assert_eq!((held, pinned()), (&pattern[5 * MIB..][..4], 20));
    data.write().wait().unwrap().reverse();
    queue.copy(&data, &mut copy).unwrap();
    assert!(copy.read().wait().unwrap().iter().eq(pattern.iter().rev()));
}

/// Starts a kernel on `data` that runs until it is stopped.
fn spin(fake: &Fake, context: &Context, data: &mut Svm<u32>) -> Event {
    let program = context.build(Source::new(ENDLESS).debug("generic")).wait().unwrap();
    let kernel: Kernel<(InOut<u32>,)> = program.kernel("run").unwrap();
    fake.behave(Behaviour::Loop);
    let launched = context.queue().launch(&kernel, 1, (data,)).unwrap();
    // It may be behind the fill that clears its buffer.
    while launched.status() == Status::Queued {
        std::thread::yield_now();
    }
    launched
}

#[test]
fn memory_that_cannot_go_back_to_the_driver_yet_is_used_again() {
    let (fake, context) = Fake::open();
    let running = spin(&fake, &context, &mut context.svm(1).unwrap());
    for mebibytes in [40, 36, 40, 30] {
        context.queue().free(context.svm::<u8>(mebibytes * MIB).unwrap()).wait().unwrap();
    }
    assert_eq!(running.status(), Status::Running);
    running.cancel();
}

#[test]
fn an_allocation_waits_for_frees_that_wait_for_a_kernel() {
    let (fake, context) = Fake::open();
    for uses_the_memory in [false, true] {
        let mut data = context.svm_from(&vec![0; 20 * MIB / size_of::<u32>()]).unwrap();
        let mut other = context.svm_from(&[0]).unwrap();
        let running = spin(&fake, &context, if uses_the_memory { &mut data } else { &mut other });
        context.queue().free(data);
        let running = running.with_timeout(Duration::from_millis(50));
        context.svm::<u8>(56 * MIB).unwrap();
        assert_eq!(running.wait(), Err(Error::DeadlineExceeded));
    }
}

#[test]
fn an_allocation_that_the_waiting_frees_would_not_help_fails_at_once() {
    let (fake, context) = Fake::open();
    let (_held, freed) =
        (context.svm::<u8>(30 * MIB).unwrap(), context.svm::<u8>(10 * MIB).unwrap());
    let mut flag = context.svm(1).unwrap();
    let running = spin(&fake, &context, &mut flag);
    context.queue().free(freed).wait().unwrap();
    let error = context.svm::<u8>(40 * MIB).unwrap_err();
    assert_eq!(error, Error::Device(DeviceError::OutOfMemory { bytes: 40 * MIB as u64 }));
    running.cancel();
}

#[test]
fn an_allocation_does_not_wait_for_ever() {
    let (fake, context) = Fake::open();
    let freed = context.svm::<u8>(20 * MIB).unwrap();
    let running = spin(&fake, &context, &mut context.svm(1).unwrap());
    drop(freed);
    let error = context.svm::<u8>(56 * MIB).unwrap_err();
    assert_eq!(error, Error::Device(DeviceError::MemoryHeld { bytes: 56 * MIB as u64 }));
    running.cancel();
}
