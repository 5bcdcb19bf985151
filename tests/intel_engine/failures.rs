//! Hangs, bans, cancels and deadlines.

use std::thread;
use std::time::Duration;

use cruller::sim::{Config, Injection};
use cruller::{DeviceError, Error, Event, InOut, Kernel};

use crate::{PARTS, Rig};

const ENDLESS: &str = "kernel void run(volatile global uint *data) { while (data[0] == 0) {} }";

fn assert_lost(event: &Event, words: &str) {
    match event.wait() {
        Err(Error::Device(DeviceError::Lost(reason))) => {
            assert!(reason.contains(words), "{reason}")
        }
        other => panic!("expected a lost device, got {other:?}"),
    }
}

fn assert_works(rig: &Rig, increment: &Kernel<(InOut<u32>,)>) {
    assert_eq!(rig.launch(increment, 50).1.read().wait().unwrap(), [1; 50]);
}

#[test]
fn a_reset_fails_one_launch_and_the_context_recovers() {
    let cases = [
        (Injection::Hang, "this launch hung the GPU"),
        (Injection::Bystander, "another client"),
        (Injection::Timeout, "time limit"),
    ];
    for rig in Rig::both() {
        let increment = rig.increment();
        for (injection, words) in cases {
            rig.simulator.set_paused(true);
            rig.simulator.inject(injection);
            let launches = [(); 3].map(|()| rig.launch(&increment, 50));
            rig.simulator.set_paused(false);

            let (failed, fine): (Vec<_>, Vec<_>) =
                launches.iter().partition(|(event, _)| event.wait().is_err());
            let [(event, output)] = failed[..] else { panic!("{} launches failed", failed.len()) };
            assert_lost(event, words);
            assert!(matches!(output.read().wait(), Err(Error::Poisoned(_))));
            assert!(fine.iter().all(|(_, data)| data.read().wait().unwrap() == [1; 50]));
            assert_works(&rig, &increment);
        }
    }
}

#[test]
fn an_endless_kernel_hangs_and_the_context_recovers() {
    for part in PARTS {
        let rig = Rig::new(Config { hang_after_instructions: 100_000, ..Config::new(part) });
        let error = rig.launch(&rig.kernel(ENDLESS), 1).0.wait().unwrap_err().to_string();
        // A batch that the simulator rejected would have the reason after this.
        assert!(error.ends_with("hung the GPU, which was reset"), "{error}");
        assert_works(&rig, &rig.increment());
    }
}

#[test]
fn a_banned_client_is_told_so() {
    let [rig, _] = Rig::both();
    let hang = || {
        rig.simulator.inject(Injection::Hang);
        rig.context.self_test().unwrap_err().to_string()
    };
    let errors: Vec<String> = (0..5).map(|_| hang()).collect();
    assert!(errors[0].contains("hung the GPU"), "{errors:?}");
    assert!(errors[4].contains("banned this client"), "{errors:?}");
}

#[test]
fn a_cancel_ends_an_endless_kernel_and_no_other() {
    for rig in Rig::both() {
        let increment = rig.increment();
        let endless = rig.kernel(ENDLESS);
        let (event, _data) = rig.launch(&endless, 1);
        while event.status() != cruller::Status::Running {
            thread::yield_now();
        }
        let (_, neighbour) = rig.launch(&increment, 50);
        event.cancel();
        assert_eq!(event.wait(), Err(Error::Cancelled));
        event.cancel();
        assert_eq!(neighbour.read().wait().unwrap(), [1; 50]);
    }
}

#[test]
fn a_deadline_ends_an_endless_kernel_and_a_launch_queued_behind_it() {
    for part in PARTS {
        let rig = Rig::new(Config { hang_after_instructions: u64::MAX, ..Config::new(part) });
        let (increment, endless) = (rig.increment(), rig.kernel(ENDLESS));
        let [first, second] = [(); 2].map(|()| rig.launch(&endless, 1).0);
        for event in [second, first] {
            let event = event.with_timeout(Duration::from_millis(100));
            assert_eq!(event.wait(), Err(Error::DeadlineExceeded));
        }
        assert_works(&rig, &increment);
    }
}
