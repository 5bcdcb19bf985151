//! The host's half of the `host-*` cases.

use cruller::{Error, In, InOut, MemoryKind, Result, Status};

use crate::support::{Add, Rig, contents};

const FAILED_DEPENDENCY: &str = include_str!("../cases/host-failed-dependency.cl");
const EARLY_RELEASE: &str = include_str!("../cases/host-release-with-pending-user.cl");
const BEFORE: [i32; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

/// Runs two launches after one over 8 items of `len` elements, and returns their results and data.
fn depend(rig: &Rig, len: usize, hold: bool) -> Result<[(Result<()>, Vec<i32>); 2]> {
    let run: Add = rig.kernel(FAILED_DEPENDENCY)?;
    let grid = cruller::Grid::new(8).group(4);
    let mut separate = rig.ctx.svm(len)?;
    let (mut data, mut more) = (rig.ctx.svm_from(&BEFORE)?, rig.ctx.svm_from(&BEFORE)?);

    let gate = hold.then(|| rig.gate(&separate)).transpose()?;
    let dependency = rig.queue.launch(&run, grid, (&mut separate, 5))?;
    if !hold {
        assert_eq!(dependency.wait().is_ok(), len == 8);
    }
    let first = rig.queue.after(&dependency).launch(&run, grid, (&mut data, 5))?;
    let second = rig.queue.after(&first).launch(&run, grid, (&mut more, 5))?;
    if let Some(gate) = gate {
        assert_eq!(dependency.status(), Status::Queued);
        gate.open();
    }
    Ok([(first.wait(), contents(&data)?), (second.wait(), contents(&more)?)])
}

fn a_failed_dependency_fails_its_waiters_and_leaves_their_data(rig: Rig) -> Result<()> {
    for hold in [true, false] {
        for (result, data) in depend(&rig, 4, hold)? {
            assert_fails!(result, Error::DependencyFailed(_), "out-of-bounds", "data[");
            assert_eq!(data, BEFORE);
        }
    }
    Ok(())
}

fn a_sound_dependency_lets_its_waiters_run(rig: Rig) -> Result<()> {
    for hold in [true, false] {
        for (result, data) in depend(&rig, 8, hold)? {
            assert_eq!((result, data), (Ok(()), vec![5, 7, 9, 11, 13, 15, 17, 19]));
        }
    }
    Ok(())
}

fn a_release_waits_for_a_pending_user(rig: Rig) -> Result<()> {
    let run = rig.kernel::<(InOut<i32>, In<i32>)>(EARLY_RELEASE)?;
    let input = [10, 11, 12, 13, 14, 15, 16, 17];
    let kinds = [MemoryKind::Shared, MemoryKind::Host, MemoryKind::Device];
    let sources = kinds.map(|kind| rig.ctx.svm_from_in(kind, &input));
    for source in sources.into_iter().chain([rig.ctx.adopt(input.to_vec())]) {
        let (source, mut result) = (source?, rig.ctx.svm(8)?);
        let gate = rig.gate(&result)?;
        let launch = rig.queue.launch(&run, 8, (&mut result, &source))?;
        let kind = source.kind();
        drop(source);
        let _heap: Vec<_> = (0..8).map(|_| vec![-1; 8]).collect();
        let mut others = (0..8).map(|_| rig.ctx.svm_in(kind, 8)).collect::<Result<Vec<_>>>()?;
        for other in &mut others {
            rig.queue.fill(other, -1)?;
        }
        assert_eq!(launch.status(), Status::Queued);
        gate.open();
        assert_eq!(contents(&result)?, [17, 16, 15, 14, 13, 12, 11, 10]);
    }
    Ok(())
}

on_every_device!(
    a_failed_dependency_fails_its_waiters_and_leaves_their_data,
    a_sound_dependency_lets_its_waiters_run,
    a_release_waits_for_a_pending_user,
);
