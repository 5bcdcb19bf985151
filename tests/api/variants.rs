//! A variant runs only the launches that it was compiled for.

use cruller::{Error, Grid, In, InOut, Kernel, Result, SameAs, Source};

use crate::support::{ADD, Add, Move, Rig, contents};

fn a_variant_is_not_used_once_a_fact_changes(rig: Rig) -> Result<()> {
    // Each case starts afresh, so that it meets the variant that assumes everything.
    for (items, offset, view, amount) in [
        (64, 0, 0..64, 5),
        (64, 0, 1..65, 1),
        (60, 0, 0..64, 1),
        (64, 0, 0..63, 1),
        (80, 0, 0..64, 1),
        (64, 1, 0..64, 1),
    ] {
        let (add, mut data): (Add, _) = (rig.kernel(ADD)?, rig.ctx.svm(128)?);
        rig.queue.launch(&add, Grid::new(64).group(16), (&mut rig.ctx.svm(64)?, 1))?;
        add.optimised().wait();
        assert_eq!(add.variant_count(), 1);

        let grid = Grid::new(items).group(16).offset(offset);
        let result = rig.queue.launch(&add, grid, (data.slice_mut(view.clone())?, amount))?.wait();
        if items + offset > view.len() {
            assert_fails!(result, Error::Fault(_));
        } else {
            assert_eq!(contents(&data)?.iter().sum::<i32>(), items as i32 * amount);
        }
        assert!(data.slice(view.end..)?.read().wait()?.iter().all(|&word| word == 0));
    }
    Ok(())
}

fn aliased_arguments_do_not_get_the_variant_for_distinct_ones(rig: Rig) -> Result<()> {
    let kernel: Move = rig.kernel(
        "kernel void k(global const int *from, global int *to) { to[0] = from[0] + 1; to[1] = from[0]; }",
    )?;
    let mut data = rig.ctx.svm(2)?;
    rig.queue.launch(&kernel, 1, (&rig.ctx.svm(2)?, &mut data))?;
    kernel.optimised().wait();
    assert_eq!(contents(&data)?, [1, 0]);
    rig.queue.launch(&kernel, 1, (SameAs(1), &mut data))?;
    assert_eq!(contents(&data)?, [2, 2]);
    Ok(())
}

fn a_launch_that_fails_a_precondition_is_checked(rig: Rig) -> Result<()> {
    let text = "kernel void k(global const int *from, global int *to, int n) {
        int i = get_global_id(0);
        for (int k = 0; k < n - i; k++) to[i] += from[i * n + k];
    }";
    let kernel: Kernel<(In<i32>, InOut<i32>, i32)> =
        rig.kernel(Source::new(text).debug("untuned"))?;
    let sums = |n: usize, length: usize| {
        let (from, mut to) = (rig.ctx.svm_from(&vec![1; length])?, rig.ctx.svm(n)?);
        rig.queue.launch(&kernel, n, (&from, &mut to, n as i32))?.wait()?;
        kernel.optimised().wait();
        contents(&to)
    };
    // Sizes that change leave a variant that knows none of them, and yet has no check in its loop.
    for n in [40, 17, 23] {
        assert_eq!(sums(n, n * n)?, Vec::from_iter((1..=n as i32).rev()));
    }
    let notes = format!("{:?}", kernel.speed_notes());
    assert!(kernel.variant_count() == 2 && !notes.contains("Check"), "{notes}");
    assert_eq!(sums(9, 8 * 9 + 1)?[8], 1);
    assert_fails!(sums(9, 8 * 9), Error::Fault(_), "read at `from[72]`", "work-item 8");
    Ok(())
}

on_every_device!(
    a_launch_that_fails_a_precondition_is_checked,
    a_variant_is_not_used_once_a_fact_changes,
    aliased_arguments_do_not_get_the_variant_for_distinct_ones,
);

#[test]
fn what_keeps_changing_is_dropped_and_floats_never_count() -> Result<()> {
    let rig = Rig::cpu()?;
    let kernel = rig.kernel::<(InOut<f32>, i32, f32)>(
        "kernel void k(global float *sum, int n, float x) { sum[0] += n * x; }",
    )?;
    let mut sum = rig.ctx.svm(1)?;
    for (n, x, variants) in [(1, 1.0, 1), (1, 2.0, 1), (2, 1.0, 2), (3, 1.0, 2), (1, 1.0, 2)] {
        rig.queue.launch(&kernel, 1, (&mut sum, n, x))?;
        kernel.optimised().wait();
        assert_eq!(kernel.variant_count(), variants);
    }
    assert_eq!(contents(&sum)?, [9.0]);
    Ok(())
}

#[test]
fn the_number_of_variants_is_bounded() -> Result<()> {
    const PARAMS: usize = 12;
    let rig = Rig::cpu()?;
    let params: Vec<_> = (0..PARAMS).map(|i| format!("int p{i}")).collect();
    let source = format!("kernel void k({}) {{}}", params.join(", "));
    let kernel = rig.ctx.build(source).wait()?.dynamic_kernel("k")?;
    for changed in 0..PARAMS {
        let set = |args: cruller::Args<'static>, i| args.with(i, i32::from(i == changed));
        rig.queue.launch(&kernel, 1, (0..PARAMS).try_fold(kernel.args(), set)?)?.wait()?;
    }
    kernel.optimised().wait();
    assert_eq!(kernel.variant_count(), 8);
    Ok(())
}

#[test]
fn switches_turn_variants_off_or_make_launches_wait() -> Result<()> {
    let rig = Rig::cpu()?;
    for (switches, variants) in [("generic", 0), ("specialised", 3)] {
        let source = cruller::Source::new("kernel void k(global const int *data, int n) {}");
        let kernel = rig.kernel::<(In<i32>, i32)>(source.debug(switches))?;
        for n in [1, 2, 3, 1] {
            rig.queue.launch(&kernel, 1, (cruller::Null, n))?;
        }
        assert_eq!(kernel.variant_count(), variants);
    }
    Ok(())
}

#[test]
fn a_shape_that_keeps_coming_back_gets_its_own_variant() -> Result<()> {
    let rig = Rig::cpu()?;
    let (add, mut data): (Add, _) = (rig.kernel(ADD)?, rig.ctx.svm(4)?);
    // The first shape has an exact variant at once, and the other two share a narrower one.
    for variants in [2, 2, 2, 3, 4, 4] {
        for items in [4, 3, 2] {
            rig.queue.launch(&add, items, (&mut data, 1))?;
        }
        add.optimised().wait();
        assert_eq!(add.variant_count(), variants);
    }
    assert_eq!(contents(&data)?, [18, 18, 12, 6]);
    Ok(())
}
