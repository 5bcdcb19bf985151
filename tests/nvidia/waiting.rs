//! A running kernel that waits keeps no launch from its code. The stand-in aborts if a module is
//! loaded meanwhile.

use std::slice;
use std::time::Duration;

use cruller::{Bundle, Bundler, Context, Error, Event, InOut, Kernel, Program, Target};

use crate::{Behaviour, Fake};

const WAIT: &str = "kernel void wait(volatile global uint *flag) { while (*flag == 0) {} }";
const TELL: &str = "kernel void tell(global uint *data) { data[get_global_id(0)] = 1; }";

fn kernel(program: &Program, name: &str) -> Kernel<(InOut<u32>,)> {
    program.kernel(name).unwrap()
}

fn launch_wait(context: &Context, program: &Program) -> Event {
    context.queue().launch(&kernel(program, "wait"), 1, (&mut context.svm(1).unwrap(),)).unwrap()
}

/// Calls `wait`, and then launches each `tell` on a view that its base variant cannot take.
fn tell_while(fake: &Fake, wait: impl FnOnce() -> Event, context: &Context, tellers: &[Program]) {
    let mut data = context.svm(2).unwrap();
    fake.behave(Behaviour::Loop);
    let (groups, waiting) = (fake.counter("fake_groups"), wait());
    fake.wait_for("fake_groups", groups + 1);
    fake.behave(Behaviour::Finish);
    let tell = |program| {
        let view = data.slice_mut(1..).unwrap();
        let told = context.queue().launch(&kernel(program, "tell"), 1, (view,)).unwrap();
        told.with_timeout(Duration::from_secs(30)).wait()
    };
    let told = tellers.iter().try_for_each(tell);
    waiting.cancel();
    assert_eq!((told, waiting.wait()), (Ok(()), Err(Error::Cancelled)));
}

#[test]
fn in_one_program() {
    let (fake, context) = Fake::open();
    let program = context.build(format!("{WAIT} {TELL}")).wait().unwrap();
    tell_while(&fake, || launch_wait(&context, &program), &context, slice::from_ref(&program));
}

#[test]
fn in_programs_of_another_context_built_before_and_after() {
    let (fake, context) = Fake::open();
    let other = Context::open("nvidia").unwrap();
    let [before, waiter, after] = [(&other, TELL), (&context, WAIT), (&other, TELL)]
        .map(|(context, text)| context.build(text).wait().unwrap());
    tell_while(&fake, || launch_wait(&context, &waiter), &other, &[before, after]);
}

#[test]
fn in_programs_built_at_once() {
    let (fake, context) = Fake::open();
    let building = [TELL, TELL, WAIT, TELL, WAIT, TELL].map(|text| context.build(text));
    let [a, b, waiter, c, _other, d] = building.map(|program| program.wait().unwrap());
    tell_while(&fake, || launch_wait(&context, &waiter), &context, &[a, b, c, d]);
}

#[test]
fn when_a_bundle_has_the_kernel_that_waits() {
    let (fake, context) = Fake::open();
    let (bytes, _) = Bundler::new(WAIT).targets([Target::Nvidia]).build().unwrap();
    // SAFETY: the bytes came from the compiler.
    let bundle = unsafe { Bundle::from_bytes(bytes) };
    let teller = context.build(TELL).wait().unwrap();
    let waiter = context.load(&bundle).wait().unwrap();
    tell_while(&fake, || launch_wait(&context, &waiter), &context, &[teller]);
}

#[test]
fn when_only_a_recording_has_the_kernel_that_waits() {
    let (fake, context) = Fake::open();
    let (queue, mut flag) = (context.queue(), context.svm(1).unwrap());
    let wait = kernel(&context.build(WAIT).wait().unwrap(), "wait");
    let recording = queue.record(|steps| steps.launch(&wait, 1, (&mut flag,))).unwrap();
    drop(wait);
    let teller = context.build(TELL).wait().unwrap();
    tell_while(&fake, || queue.replay(&recording, &mut flag).unwrap(), &context, &[teller]);
}

#[test]
fn generic_variants_are_loaded_only_for_live_kernels_beside_one_that_waits() {
    let (fake, context) = Fake::open();
    let build = |text, loads| {
        fake.mend();
        let program = context.build(text).wait().unwrap();
        assert_eq!(fake.calls("cuModuleLoadData"), loads, "{text}");
        program
    };
    let _live = build(TELL, 1);
    drop(build(TELL, 1));
    // Its own two, and the generic variant of the live kernel.
    let waiter = build(WAIT, 3);
    build(TELL, 2);
    drop(waiter);
    build(TELL, 1);
}
