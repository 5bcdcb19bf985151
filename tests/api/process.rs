//! What only a whole process shows: the environment, logging and the disk cache.

use std::thread;
use std::time::Duration;

use cruller::{Context, DeviceKind, InOut};

use crate::child::{assert_says, in_child};
use crate::support::{ADD, Add, Rig, contents};

#[test]
fn the_environment_chooses_the_device() {
    let describe = || {
        let ctx = Context::new()?;
        let (info, passed_over) = (ctx.info(), ctx.passed_over().len());
        let simulated = info.kind == DeviceKind::Simulator;
        eprintln!("{} {} after {passed_over}; simulated: {simulated}", info.name, info.target);
        Ok(())
    };
    let run =
        |device, level| in_child(&[("CRULLER_DEVICE", device), ("CRULLER_CPU", level)], describe);
    assert_says(&run("", ""), 0, "simulated: false");
    assert_says(&run("cpu", "x86-64"), 0, "cpu x86-64 after 0");
    assert_says(&run("abacus", ""), 1, "no device called `abacus`");
    assert_says(&run("cpu", "gen9"), 1, "CRULLER_CPU is `gen9`");
}

#[test]
fn baseline_code_finds_the_functions_that_it_imports() {
    let output = in_child(&[("CRULLER_CPU", "x86-64")], || {
        let rig = Rig::cpu()?;
        let kernel = rig.kernel::<(InOut<f32>,)>(
            "kernel void k(global float *v) {
                float x = v[0];
                v[1] = floor(x); v[2] = ceil(x); v[3] = trunc(-x); v[4] = rint(x); v[5] = fma(x, x, x);
            }",
        )?;
        let mut values = rig.ctx.svm_from(&[2.5; 6])?;
        rig.queue.launch(&kernel, 1, (&mut values,))?;
        eprintln!("{:?}", contents(&values)?);
        Ok(())
    });
    assert_says(&output, 0, "[2.5, 2.0, 3.0, -2.0, 2.0, 8.75]");
}

#[test]
fn only_a_fault_that_nobody_saw_is_logged() {
    let output = in_child(&[], || {
        let rig = Rig::cpu()?;
        let (add, mut seen, mut unseen): (Add, _, _) =
            (rig.kernel(ADD)?, rig.ctx.svm(1)?, rig.ctx.svm(2)?);
        rig.queue.launch(&add, 2, (&mut seen, 1))?;
        rig.queue.launch(&add, 3, (&mut unseen, 1))?;
        assert!(contents(&seen).is_err());
        rig.queue.free(seen).wait()?;
        rig.queue.free(unseen).wait()?;
        // The thread that ran the launch may be the last to let go of it.
        thread::sleep(Duration::from_millis(200));
        Ok(())
    });
    assert_says(&output, 0, "nobody saw its result");
    assert_says(&output, 0, "data[2]");
    assert!(!String::from_utf8_lossy(&output.stderr).contains("data[1]"));
}

#[test]
fn a_later_process_has_the_cached_variant_at_its_first_launch() {
    let folder = tempfile::tempdir().unwrap();
    let run = || {
        in_child(&[("CRULLER_CACHE", folder.path().to_str().unwrap())], || {
            let ctx = Context::open("cpu")?;
            let add: Add = ctx.build(ADD).wait()?.kernel("add")?;
            let mut data = ctx.svm(3)?;
            ctx.queue().launch(&add, 3, (&mut data, 7))?;
            let ready = add.variant_count();
            add.optimised().wait();
            eprintln!("{:?} with {ready} ready", contents(&data)?);
            Ok(())
        })
    };
    assert_says(&run(), 0, "[7, 7, 7]");
    assert_says(&run(), 0, "[7, 7, 7] with 1 ready");
}

#[test]
fn a_cached_class_serves_the_first_launch_of_another_size() {
    // Only code that knows `stride` to be 1 has no scatter.
    const TEXT: &str =
        "kernel void k(global int *data, int stride) { data[get_global_id(0) * stride] = 1; }";
    let folder = tempfile::tempdir().unwrap();
    let run = |sizes| {
        in_child(&[("CRULLER_CACHE", folder.path().to_str().unwrap()), ("SIZES", sizes)], || {
            let ctx = Context::open("cpu")?;
            let kernel: Add = ctx.build(TEXT).wait()?.kernel("k")?;
            for items in std::env::var("SIZES").unwrap().split(" ").flat_map(str::parse::<usize>) {
                ctx.queue().launch(&kernel, items, (&mut ctx.svm(items)?, 1))?.wait()?;
            }
            eprintln!("{} notes", kernel.speed_notes().len());
            kernel.optimised().wait();
            Ok(())
        })
    };
    assert_says(&run("301 999"), 0, "1 notes");
    assert_says(&run("555"), 0, "0 notes");
}
