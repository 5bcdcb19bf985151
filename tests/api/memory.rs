//! Allocation, host access, views, copies and fills. None of this needs a kernel.

use cruller::{Context, MemoryKind, Result};

use crate::support::{Rig, contents};

fn every_kind_starts_initialised_and_round_trips(rig: Rig) -> Result<()> {
    for kind in [MemoryKind::Shared, MemoryKind::Host, MemoryKind::Device] {
        for len in [0, 1, 1000, 1 << 20] {
            // Whatever this leaves behind must not show in the next allocation.
            let mut used = rig.ctx.svm_in(kind, len)?;
            rig.queue.fill(&mut used, u32::MAX)?;
            rig.queue.free(used).wait()?;

            let (mut data, mut copy) = (rig.ctx.svm_in::<u32>(kind, len)?, rig.ctx.svm(len)?);
            assert_eq!((data.len(), data.kind()), (len, kind));
            assert!(contents(&data)? == vec![0; len]);
            let expected: Vec<u32> = (0..len as u32).collect();
            data.write().wait()?.copy_from_slice(&expected);
            rig.queue.migrate(&data)?;
            rig.queue.copy(&data, &mut copy)?;
            assert!(copy.into_vec().wait()? == expected);
        }
    }
    rig.ctx.self_test()
}

fn fills_and_copies_touch_exactly_their_view(rig: Rig) -> Result<()> {
    fn check<const N: usize>(rig: &Rig, len: usize) -> Result<()> {
        let pattern: [u8; N] = std::array::from_fn(|i| (i % 251) as u8 + 1);
        let (mut filled, mut copied) = (rig.ctx.svm(len + 2)?, rig.ctx.svm(len + 4)?);
        rig.queue.fill(filled.slice_mut(1..=len)?, pattern)?;
        rig.queue.copy(filled.slice(1..=len)?, copied.slice_mut(3..len + 3)?)?;
        for (data, start) in [(filled, 1), (copied, 3)] {
            let expected = |i| if (start..start + len).contains(&i) { pattern } else { [0; N] };
            assert!(data.read().wait()?.iter().enumerate().all(|(i, found)| *found == expected(i)));
        }
        Ok(())
    }
    for bytes in [5000, 100_000, 5 << 20] {
        check::<1>(&rig, bytes)?;
        check::<12>(&rig, bytes / 12)?;
        check::<5000>(&rig, bytes / 5000)?;
    }
    // Large enough to bypass the caches.
    check::<7>(&rig, 5 << 20)
}

fn a_host_slice_survives_work_on_its_neighbour(rig: Rig) -> Result<()> {
    let mut data = rig.ctx.svm::<u8>(10)?;
    let (front, mut back) = data.split_at_mut(3)?;
    let front = front.write().wait()?;
    front.fill(1);
    rig.queue.fill(&mut back, 2)?;
    assert_eq!(back.read().wait()?, [2; 7]);
    front[0] = 3;
    assert_eq!(contents(&data)?, [3, 1, 1, 2, 2, 2, 2, 2, 2, 2]);
    Ok(())
}

fn a_vec_is_adopted_and_given_back(rig: Rig) -> Result<()> {
    let original = vec![1u32; 5000];
    let address = original.as_ptr();
    let mut data = rig.ctx.adopt(original)?;
    rig.queue.fill(data.slice_mut(1..)?, 2)?;
    let back = data.into_vec().wait()?;
    assert_eq!((back.len(), back[0], back[4999]), (5000, 1, 2));
    assert!(rig.ctx.info().name != "cpu" || back.as_ptr() == address);
    assert_eq!(rig.ctx.adopt(Vec::<u32>::new())?.into_vec().wait()?, []);
    Ok(())
}

fn memory_and_events_outlive_their_context(rig: Rig) -> Result<()> {
    let mut data = rig.ctx.svm(1 << 20)?;
    let filled = rig.queue.fill(&mut data, 9u8)?;
    std::mem::forget(rig.queue.migrate(&data)?);
    drop(data.write());
    drop(rig);
    assert_eq!(std::thread::spawn(move || contents(&data)).join().unwrap()?.last(), Some(&9));
    filled.wait()
}

on_every_device!(
    every_kind_starts_initialised_and_round_trips,
    fills_and_copies_touch_exactly_their_view,
    a_host_slice_survives_work_on_its_neighbour,
    a_vec_is_adopted_and_given_back,
    memory_and_events_outlive_their_context,
);

#[test]
fn the_device_list_agrees_with_opening() {
    let devices = Context::devices();
    assert!(devices.iter().any(|device| device.name == "cpu" && device.info.is_ok()));
    for device in devices {
        let opened = Context::open(device.name).map(|ctx| ctx.info().clone());
        assert_eq!(opened, device.info.map_err(Into::into));
    }
}
