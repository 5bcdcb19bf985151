//! A running kernel keeps no launch from its code. The stand-in aborts if a module is
//! loaded meanwhile.

use std::slice;
use std::time::Duration;

use cruller::{Context, Error, Event, InOut, Kernel, Program};

use crate::{Behaviour, Fake};

const WAIT: &str =
    "kernel void wait(global uint *seed) { for (uint n = *seed; n != 1; n *= 3) {} }";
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
