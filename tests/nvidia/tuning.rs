//! Launches that two forms share. The stand-in says that each kernel takes a millisecond.

use cruller::{Error, InOut, Kernel};

use crate::fake::{Behaviour, Fake};

const SOURCE: &str = "kernel void run(global uint *data) { data[data[get_global_id(0) & 1]]++; }";

/// Tunes the kernel on a grid of `items`, and gives the kernels that each launch took.
fn kernels_per_launch(items: usize) -> Vec<u32> {
    let (fake, context) = Fake::open();
    let kernel: Kernel<(InOut<u32>,)> =
        context.build(SOURCE).wait().unwrap().kernel("run").unwrap();
    let launch = |behaviour| -> Result<u32, Error> {
        fake.behave(behaviour);
        let mut data = context.svm(2)?;
        context.queue().launch(&kernel, items, (&mut data,))?.wait()?;
        Ok(data.read().wait()?[0])
    };
    let mut counts = Vec::new();
    while counts.is_empty() || kernel.is_tuning() {
        assert!(launch(Behaviour::Fault).unwrap_err().fault().is_some());
        counts.push(launch(Behaviour::Count).unwrap());
        kernel.optimised().wait();
        assert!(counts.len() < 200, "tuning goes on");
    }
    counts
}

#[test]
fn a_form_is_first_tried_on_a_band_of_a_large_grid() {
    let counts = kernels_per_launch(1 << 26);
    assert!(counts.contains(&4) && counts.iter().all(|count| [1, 4].contains(count)), "{counts:?}");
}

#[test]
fn a_grid_that_barely_fills_the_gpu_is_not_cut() {
    let counts = kernels_per_launch(1 << 10);
    assert!(counts.len() > 4 && counts.iter().all(|&count| count == 1), "{counts:?}");
}
