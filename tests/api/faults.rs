//! A bad access fails its event, says where it was, and changes no other memory.

use cruller::{Error, Fault, FaultKind, Grid, In, InOut, Local, Null, Result, Source, Status};

use crate::support::{ADD, Add, MOVE, Move, Rig, contents};

const CANARY: i32 = 0x5a5a_5a5a;

fn fault(result: Result<()>) -> Fault {
    match result {
        Err(Error::Fault(fault)) => *fault,
        other => panic!("expected a fault, not {other:?}"),
    }
}

fn a_fault_names_kernel_argument_index_and_line(rig: Rig) -> Result<()> {
    let text = "kernel void poke(global int *data, int at)\n{\n    data[at] = 1;\n}";
    let poke: Add = rig.kernel(Source::new(text).name("poke.cl"))?;
    for at in [4, -1, i32::MAX, i32::MIN] {
        let event = rig.queue.launch(&poke, 1, (&mut rig.ctx.svm(4)?, at))?;
        let expected = format!(
            "poke.cl:3: kernel `poke`: out-of-bounds write at `data[{at}]` (length 4), \
             work-item 0, in `data[at] = 1;`"
        );
        assert_eq!(fault(event.wait()).to_string(), expected);
        assert_eq!(
            event.history(),
            [Status::Queued, Status::Submitted, Status::Running, Status::Failed]
        );
    }
    Ok(())
}

fn an_overrun_stays_inside_its_view(rig: Rig) -> Result<()> {
    let text = "kernel void smear(global int *data, int before) {
        data[(int)get_global_id(0) - before] = 1;
    }";
    for switches in ["generic", "specialised"] {
        let smear: Add = rig.kernel(Source::new(text).debug(switches))?;
        for (start, before, items) in [(32, 0, 20), (32, 1, 19), (33, 30, 96)] {
            let (mut data, end) = (rig.ctx.svm_from(&[CANARY; 128])?, start + 19);
            let event = rig.queue.launch(&smear, items, (data.slice_mut(start..end)?, before))?;
            assert_eq!(fault(event.wait()).kind, FaultKind::StoreOutOfBounds);
            for outside in [data.slice(..start)?, data.slice(end..)?] {
                assert!(outside.read().wait()?.iter().all(|&word| word == CANARY));
            }
        }
    }
    Ok(())
}

fn each_kind_of_memory_is_checked(rig: Rig) -> Result<()> {
    use FaultKind::{LoadOutOfBounds, ReadOnly, StoreOutOfBounds};
    for (body, kind, name, len) in [
        ("out[0] = in[at];", LoadOutOfBounds, "in", 8),
        ("((global int *)in)[at - 8] = 1;", ReadOnly, "in", 8),
        ("shared[at] = 1; out[0] = shared[in[0]];", StoreOutOfBounds, "shared", 6),
        ("int own[5] = {1, 2, 3}; own[in[0]] = 4; out[0] = own[at];", LoadOutOfBounds, "own", 5),
        ("atomic_inc(out + at);", StoreOutOfBounds, "out", 2),
    ] {
        let head =
            "kernel void k(global const int *in, global int *out, local int *shared, int at)";
        let kernel =
            rig.kernel::<(In<i32>, InOut<i32>, Local<i32>, i32)>(format!("{head} {{ {body} }}"))?;
        let (input, mut output) = (rig.ctx.svm(8)?, rig.ctx.svm(2)?);
        let found =
            fault(rig.queue.launch(&kernel, 1, (&input, &mut output, Local::new(6), 8))?.wait());
        assert_eq!(
            (found.kind, found.name.as_deref(), found.len),
            (kind, Some(name), Some(len)),
            "{body}"
        );
        assert_eq!(contents(&input)?, [0; 8]);
    }
    Ok(())
}

fn an_access_through_null_is_a_fault(rig: Rig) -> Result<()> {
    let add: Add = rig.kernel(ADD)?;
    assert_eq!(fault(rig.queue.launch(&add, 1, (Null, 1))?.wait()).kernel, "add");
    Ok(())
}

fn poison_follows_the_data_until_it_is_overwritten(rig: Rig) -> Result<()> {
    let (queue, kernel): (_, Move) = (&rig.queue, rig.kernel(MOVE)?);
    let input = rig.ctx.svm_from(&[1, 2, 3, 4])?;
    let (mut bad, mut derived, mut other) = (rig.ctx.svm(4)?, rig.ctx.svm(4)?, rig.ctx.svm(4)?);
    queue.launch(&kernel, Grid::new(5), (&input, &mut bad))?;
    let spread = queue.launch(&kernel, 4, (&bad, &mut derived))?;
    queue.launch(&kernel, 4, (&input, &mut other))?;

    assert_fails!(spread.wait(), Error::Poisoned(_), "out-of-bounds");
    assert_eq!(spread.history(), [Status::Queued, Status::Failed]);
    assert_eq!(contents(&derived).unwrap_err().fault().map(|fault| fault.index), Some(Some(4)));
    assert_eq!([contents(&input)?, contents(&other)?], [[1, 2, 3, 4]; 2]);

    queue.fill(bad.slice_mut(..2)?, 7)?;
    assert_fails!(bad.write().wait(), Error::Poisoned(_));
    assert_eq!(bad.slice(..2)?.read().wait()?, [7, 7]);
    queue.copy(&input, &mut bad)?;
    assert_eq!(contents(&bad)?, [1, 2, 3, 4]);
    queue.after(&spread).free(derived).wait()
}

on_every_device!(
    a_fault_names_kernel_argument_index_and_line,
    an_overrun_stays_inside_its_view,
    each_kind_of_memory_is_checked,
    an_access_through_null_is_a_fault,
    poison_follows_the_data_until_it_is_overwritten,
);
