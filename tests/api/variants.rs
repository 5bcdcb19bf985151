//! A variant runs only the launches that it was compiled for.

use std::time::{Duration, Instant};

use cruller::{Error, Grid, In, InOut, Kernel, Local, Result, SameAs, Slowdown, Source};

use crate::support::{ADD, Add, MOVE, Move, Rig, contents};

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
        rig.kernel(Source::new(text).debug("usual"))?;
    let sums = |n: usize, length: usize| {
        let (from, mut to) = (rig.ctx.svm_from(&vec![1; length])?, rig.ctx.svm(n)?);
        rig.queue.launch(&kernel, n, (&from, &mut to, n as i32))?.wait()?;
        contents(&to)
    };
    // The code that the build made knows no sizes, and yet has no check in its loop.
    for n in [40, 17, 23] {
        assert_eq!(sums(n, n * n)?, Vec::from_iter((1..=n as i32).rev()));
    }
    assert_eq!(sums(9, 8 * 9 + 1)?[8], 1);
    assert!(causes(&kernel).iter().all(|it| *it == Slowdown::Gather), "{:?}", kernel.speed_notes());
    assert_fails!(sums(9, 8 * 9), Error::Fault(_), "read at `from[72]`", "work-item 8");
    assert_says(&kernel, "an index into `from` may be out of bounds");
    Ok(())
}

fn causes<P>(kernel: &Kernel<P>) -> Vec<Slowdown> {
    kernel.speed_notes().iter().map(|note| note.cause).collect()
}

#[track_caller]
fn assert_says<P>(kernel: &Kernel<P>, part: &str) {
    let notes: Vec<_> = kernel.speed_notes().iter().map(|note| note.to_string()).collect();
    assert!(notes.iter().any(|note| note.contains(part)), "no `{part}` in {notes:?}");
}

fn an_unusual_launch_waits_for_the_generic_variant(rig: Rig) -> Result<()> {
    let (add, mut data): (Add, _) = (rig.kernel(ADD)?, rig.ctx.svm(6)?);
    // Some of these are enqueued while it is compiled, and keep their order.
    rig.queue.launch(&add, Grid::new(2).offset(1), (data.slice_mut(1..)?, 1))?;
    rig.queue.launch(&add, 6, (&mut data, 10))?;
    rig.queue.fill(data.slice_mut(5..)?, 0)?;
    rig.queue.launch(&add, 3, (data.slice_mut(3..)?, 100))?;
    assert_eq!(contents(&data)?, [10, 10, 11, 111, 110, 100]);

    let add: Add = rig.kernel(ADD)?;
    let beyond = rig.queue.launch(&add, 7, (&mut data, 1))?;
    assert_fails!(beyond.wait(), Error::Fault(_), "`data[6]`", "work-item 6");
    Ok(())
}

fn a_launch_that_waits_for_its_code_can_be_stopped(rig: Rig) -> Result<()> {
    let text = "kernel void k(global int *data) { while (data[get_global_id(0)] == 0) {} }";
    for has_deadline in [false, true] {
        let (spin, mut data) = (rig.kernel::<(InOut<i32>,)>(text)?, rig.ctx.svm(2)?);
        let launched = rig.queue.launch(&spin, Grid::new(1).offset(1), (&mut data,))?;
        if has_deadline {
            let result = launched.with_timeout(Duration::from_millis(1)).wait();
            assert_eq!(result, Err(Error::DeadlineExceeded));
        } else {
            launched.cancel();
            assert_eq!(launched.wait(), Err(Error::Cancelled));
        }
        rig.queue.finish().wait();
    }
    Ok(())
}

fn a_recording_holds_code_that_suits_its_launches(rig: Rig) -> Result<()> {
    let (add, mut data): (Add, _) = (rig.kernel(ADD)?, rig.ctx.svm(4)?);
    let recording = rig.queue.record(|steps| {
        steps.launch(&add, 4, (&mut data, 1))?;
        steps.launch(&add, Grid::new(1).offset(2), (data.slice_mut(1..)?, 10))
    })?;
    for _ in 0..4 {
        rig.queue.replay(&recording, &mut data)?.wait()?;
        add.optimised().wait();
    }
    assert_eq!(contents(&data)?, [4, 4, 4, 44]);
    assert!(add.variant_count() >= 2, "each launch has an exact variant");
    Ok(())
}

fn each_kind_of_variant_gives_the_same_sums(rig: Rig) -> Result<()> {
    let text = "kernel void k(global const int *from, global int *sums, local int *part, int n) {
        int i = get_global_id(0), at = get_local_id(0), sum = 0;
        part[at] = i < n ? from[i] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; at == 0 && k < get_local_size(0); k++) sum += part[k];
        if (at == 0) sums[get_group_id(0)] = sum;
    }";
    // Two of the launches are in one class.
    for (switch, variants) in [("usual", 0), ("classes", 3), ("specialised", 4)] {
        let kernel =
            rig.kernel::<(In<i32>, InOut<i32>, Local<i32>, i32)>(Source::new(text).debug(switch))?;
        for (items, group, n) in [(320, 32, 301), (448, 32, 447), (100, 32, 100), (48, 16, 3)] {
            let values = Vec::from_iter(0..n);
            let (from, mut sums) = (rig.ctx.svm_from(&values)?, rig.ctx.svm(16)?);
            let arguments = (&from, &mut sums, Local::new(group), n);
            rig.queue.launch(&kernel, Grid::new(items).group(group), arguments)?;
            let mut expected: Vec<i32> = values.chunks(group).map(|it| it.iter().sum()).collect();
            expected.resize(16, 0);
            assert_eq!(contents(&sums)?, expected, "{switch}, {items}");
        }
        assert_eq!(kernel.variant_count(), variants, "{switch}");
    }
    Ok(())
}

fn local_memory_that_fits_the_generic_variant_is_never_refused(rig: Rig) -> Result<()> {
    // The base variant knows that there is no offset. So it lacks the first kernel's array, and unrolls
    // the second's loop, in which each copy of the collective takes local memory on a GPU.
    let bodies = [
        "if (get_global_offset(0)) { own[at] = at; barrier(CLK_LOCAL_MEM_FENCE); x = own[63 - at]; }",
        "own[at] = at; barrier(CLK_LOCAL_MEM_FENCE);
        #pragma unroll
        for (int n = 0; n < 3 + (int)get_global_offset(0) / 64; n++)
            x += work_group_reduce_add(x + own[63 - at]);",
    ];
    for body in bodies {
        let text = format!(
            "kernel void k(global long *out, local char *lent) {{
                local int own[64]; int at = get_local_id(0); long x = 0; {body}
                lent[at] = 1; out[at] = x + lent[at];
            }}"
        );
        let [generic, built] = ["generic", "usual"]
            .map(|it| rig.kernel::<(InOut<i64>, Local<i8>)>(Source::new(&text).debug(it)));
        let (generic, built) = (generic?, built?);
        let launch = |kernel, offset, bytes| {
            let grid = Grid::new(64).group(64).offset(offset);
            rig.queue.launch(kernel, grid, (&mut rig.ctx.svm(64)?, Local::new(bytes)))?.wait()
        };
        let limit = rig.ctx.info().target.max_local_bytes() as usize;
        let Err(Error::LocalMemory { bytes, .. }) = launch(&generic, 0, limit) else {
            panic!("the kernel's own array takes no room");
        };
        let most = 2 * limit - bytes as usize;
        launch(&built, 0, most)?;
        // Only the base variant could have room for this, and it takes no offset. The first waits
        // for the generic variant, and the second finds it made.
        for _ in 0..2 {
            let refused = launch(&built, 64, most + 1);
            assert_fails!(refused, Error::LocalMemory { .. } | Error::Device(_), "local memory");
        }
        launch(&built, 64, most)?;
    }
    Ok(())
}

on_every_device!(
    local_memory_that_fits_the_generic_variant_is_never_refused,
    an_unusual_launch_waits_for_the_generic_variant,
    a_launch_that_waits_for_its_code_can_be_stopped,
    a_recording_holds_code_that_suits_its_launches,
    each_kind_of_variant_gives_the_same_sums,
    a_launch_that_fails_a_precondition_is_checked,
    a_variant_is_not_used_once_a_fact_changes,
    aliased_arguments_do_not_get_the_variant_for_distinct_ones,
);

#[test]
fn floats_never_count() -> Result<()> {
    let rig = Rig::cpu()?;
    let kernel = rig.kernel::<(InOut<f32>, i32, f32)>(
        "kernel void k(global float *sum, int n, float x) { sum[0] += n * x; }",
    )?;
    let mut sum = rig.ctx.svm(1)?;
    for (n, x, variants) in [(1, 1.0, 1), (1, 2.0, 1), (2, 1.0, 2), (3, 1.0, 3), (1, 1.0, 3)] {
        rig.queue.launch(&kernel, 1, (&mut sum, n, x))?;
        kernel.optimised().wait();
        assert_eq!(kernel.variant_count(), variants);
    }
    assert_eq!(contents(&sum)?, [9.0]);
    Ok(())
}

#[test]
fn the_number_of_variants_is_bounded() -> Result<()> {
    const PARAMS: usize = 20;
    let rig = Rig::cpu()?;
    let params: Vec<_> = (0..PARAMS).map(|i| format!("int p{i}")).collect();
    let source = format!("kernel void k({}) {{}}", params.join(", "));
    let kernel = rig.ctx.build(source).wait()?.dynamic_kernel("k")?;
    for changed in 0..PARAMS {
        let set = |args: cruller::Args<'static>, i| args.with(i, i32::from(i == changed));
        rig.queue.launch(&kernel, 1, (0..PARAMS).try_fold(kernel.args(), set)?)?.wait()?;
        kernel.optimised().wait();
    }
    assert_eq!(kernel.variant_count(), 16);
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

/// It takes a millisecond or so, and its result depends on each argument.
const BUSY: &str = "kernel void k(global uint *data, int trips, int salt) {
    uint x = get_global_id(0);
    for (int k = 0; k < trips; k++) x = x * 1664525 + salt;
    data[get_global_id(0)] += x;
}";
type Busy = Kernel<(InOut<u32>, i32, i32)>;

/// Launches `BUSY` and checks that each item ran once.
fn run_busy(rig: &Rig, kernel: &Busy, items: usize, salt: i32) -> Result<()> {
    const TRIPS: i32 = 500;
    let mut data = rig.ctx.svm(items)?;
    rig.queue.launch(kernel, items, (&mut data, TRIPS, salt))?;
    let from =
        |x: u32| (0..TRIPS).fold(x, |x, _| x.wrapping_mul(1664525).wrapping_add(salt as u32));
    let (first, step) = (from(0), from(1).wrapping_sub(from(0)));
    let expected = (0..items as u32).map(|id| first.wrapping_add(id.wrapping_mul(step)));
    assert!(contents(&data)?.into_iter().eq(expected), "{items} items");
    Ok(())
}

#[test]
fn sizes_that_never_repeat_earn_a_variant_and_tune_it() -> Result<()> {
    let (rig, deadline) = (Rig::cpu()?, Instant::now() + Duration::from_secs(300));
    let kernel: Busy = rig.kernel(BUSY)?;
    let mut launches = 0;
    let mut run_while = |goes_on: &dyn Fn() -> bool| -> Result<()> {
        while goes_on() {
            assert!(Instant::now() < deadline, "it goes on after {launches} launches");
            launches += 1;
            run_busy(
                &rig,
                &kernel,
                70_000 + launches * 7919 % 60_000,
                1000 + launches as i32 % 3000,
            )?;
        }
        Ok(())
    };
    run_while(&|| !kernel.is_tuning())?;
    run_while(&|| kernel.is_tuning())?;
    // A few timed launches may all be even, say, and earn a narrower class. Sixteen would be one for
    // each size, up to the most that a kernel keeps.
    let count = kernel.variant_count();
    assert!((1..16).contains(&count), "{count} variants after {launches} launches");
    Ok(())
}

/// A trial that faults is repeated, so each way of running a launch meets a fault and then none.
#[test]
fn a_launch_that_two_forms_share_has_its_exact_fault() -> Result<()> {
    const SIDE: usize = 512;
    let rig = Rig::cpu()?;
    let kernel: Move = rig.kernel(
        "kernel void k(global const int *places, global int *counts) {
            int id = get_global_id(0) * get_global_size(1) + get_global_id(1), x = id;
            for (int k = 0; k < 50; k++) x = x * x + k;
            counts[places[id]] += 1 + (x == id);
        }",
    )?;
    let mut places = rig.ctx.svm_from(&Vec::from_iter(0..(SIDE * SIDE) as i32))?;
    let (mut first, mut launches) = (None, 0);
    while launches == 0 || kernel.is_tuning() {
        let [x, y] = [[0, 0], [250, 250], [260, 260], [511, 511]][launches % 4];
        let (id, mut counts) = (x * SIDE + y, rig.ctx.svm(SIDE * SIDE)?);
        places.write().wait()?[id] = -7;
        let launched = rig.queue.launch(&kernel, [SIDE; 2], (&places, &mut counts))?;
        assert_fails!(launched.wait(), Error::Fault(_), "`counts[-7]`", &format!("[{x}, {y}]"));

        places.write().wait()?[id] = id as i32;
        rig.queue.fill(&mut counts, 0)?;
        rig.queue.launch(&kernel, [SIDE; 2], (&places, &mut counts))?;
        let counts = contents(&counts)?;
        assert!(*first.get_or_insert_with(|| counts.clone()) == counts && !counts.contains(&0));
        kernel.optimised().wait();
        launches += 1;
    }
    assert!(launches > 4, "nothing was tried");
    Ok(())
}

#[test]
fn an_argument_can_be_specialised_on_always_or_never() -> Result<()> {
    let rig = Rig::cpu()?;
    let kernel: Busy = rig.kernel(Source::new(BUSY).debug("classes"))?;
    kernel.specialise_on(&["salt"])?;
    [20, 22, 26, 22].into_iter().try_for_each(|salt| run_busy(&rig, &kernel, 64, salt))?;
    assert_eq!(kernel.variant_count(), 3);

    let kernel: Busy = rig.kernel(Source::new(BUSY).debug("specialised"))?;
    run_busy(&rig, &kernel, 64, 1)?;
    kernel.never_specialise_on(&["salt"])?;
    assert_eq!(kernel.variant_count(), 0);
    [1, 2, -300].into_iter().try_for_each(|salt| run_busy(&rig, &kernel, 64, salt))?;
    assert_eq!(kernel.variant_count(), 1);

    assert_fails!(kernel.specialise_on(&["pepper"]), Error::Argument { .. }, "pepper", "no such");
    assert_fails!(kernel.never_specialise_on(&["data"]), Error::Argument { .. }, "only an integer");
    Ok(())
}

#[test]
fn notes_say_why_a_launch_missed_its_fast_code() -> Result<()> {
    let rig = Rig::cpu()?;
    let kernel: Move = rig.kernel(Source::new(MOVE).debug("usual"))?;
    let (from, mut to) = (rig.ctx.svm(64)?, rig.ctx.svm(64)?);
    rig.queue.launch(&kernel, 64, (&from, &mut to))?.wait()?;
    assert_eq!(causes(&kernel), []);
    rig.queue.launch(&kernel, 64, (SameAs(1), &mut to))?.wait()?;
    rig.queue.launch(&kernel, 8, (from.slice(1..)?, &mut to))?.wait()?;
    rig.queue.launch(&kernel, Grid::new(8).offset(8), (&from, &mut to))?.wait()?;
    assert_eq!(causes(&kernel), [Slowdown::Aliased, Slowdown::Unaligned, Slowdown::GridOffset]);
    assert_says(&kernel, "missed its fast code: `to` is written, and overlaps");
    assert_says(&kernel, "`from` does not start at a multiple of 64 bytes");
    Ok(())
}
