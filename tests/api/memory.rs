//! Allocation, host access, views, copies and fills. None of this needs a kernel.

use cruller::{Advice, Context, Error, MemoryKind, Rect, Result, Svm};

use crate::support::{Rig, contents};

fn every_kind_starts_initialised_and_round_trips(rig: Rig) -> Result<()> {
    for kind in KINDS {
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
    assert_eq!(rig.ctx.adopt(Vec::<u32>::new())?.into_vec().wait()?, [0; 0]);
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

const KINDS: [MemoryKind; 3] = [MemoryKind::Shared, MemoryKind::Host, MemoryKind::Device];

/// New memory of a size that was just freed with other bytes in it.
fn recycled(rig: &Rig, len: usize) -> Result<Svm<u8>> {
    rig.queue.free(rig.ctx.svm_from(&vec![0xee_u8; len])?).wait()?;
    rig.ctx.svm(len)
}

fn recycled_memory_shows_no_old_data_whatever_comes_first(rig: Rig) -> Result<()> {
    let (queue, other) = (&rig.queue, Rig::cpu()?);
    let gate = other.gate(&other.ctx.svm::<i32>(1)?)?;
    let failed = gate.0.clone();
    gate.open();
    type Use<'a> = &'a dyn Fn(&mut Svm<u8>) -> Result<cruller::Event>;
    let first_uses: [Use<'_>; 7] = [
        &|data| queue.fill(data, 0),
        &|data| queue.fill(data.slice_mut(1..)?, 0),
        &|data| queue.fill_rect(data, Rect::new([1, 9]).row_pitch(7), 0),
        &|data| queue.after(&failed).fill(data, 1),
        &|data| other.queue.fill(data, 1),
        &|data| queue.copy(&other.ctx.svm(data.len())?, data),
        &|data| queue.copy(&recycled(&rig, data.len())?, data),
    ];
    for len in [100, 150_000, 300_000, 3 << 20] {
        for (number, first_use) in first_uses.iter().enumerate() {
            let mut data = recycled(&rig, len)?;
            drop(first_use(&mut data));
            assert!(contents(&data)? == vec![0; len], "use {number} of {len} bytes");
        }
        assert!(recycled(&rig, len)?.into_vec().wait()? == vec![0; len]);
    }
    Ok(())
}

fn rectangles_touch_exactly_their_rows(rig: Rig) -> Result<()> {
    const LEN: usize = 1 << 19;
    // Size, then origin, row pitch and layer pitch on each side.
    type Side = ([usize; 3], usize, usize);
    let cases: [([usize; 3], Side, Side); 5] = [
        ([3, 2, 1], ([1, 1, 0], 5, 50), ([0, 4, 0], 3, 30)),
        ([2, 3, 5], ([4, 1, 2], 7, 31), ([1, 0, 1], 4, 12)),
        ([1, 1, 1], ([5, 0, 0], usize::MAX, usize::MAX), ([0, 0, 0], 1, 1)),
        ([0, 3, 1], ([0, 0, 0], 9, 90), ([0, 0, 0], 9, 90)),
        ([701, 600, 1], ([3, 2, 0], 800, 0), ([9, 1, 0], 711, 0)),
    ];
    let original: Vec<[u16; 3]> = (0..LEN).map(|i| [i as u16, (i >> 16) as u16, 1]).collect();
    for (number, (size, from_side, to_side)) in cases.into_iter().enumerate() {
        let rect =
            |(at, row, layer): Side| Rect::new(size).at(at).row_pitch(row).layer_pitch(layer);
        let from = rig.ctx.svm_from_in(KINDS[number % 3], &original)?;
        let mut to = rig.ctx.svm_in(KINDS[number / 2], LEN)?;
        let mut filled = rig.ctx.svm(LEN)?;
        filled.write().wait()?.copy_from_slice(&original);
        rig.queue.copy_rect(&from, rect(from_side), &mut to, rect(to_side))?;
        rig.queue.fill_rect(&mut filled, rect(from_side), [7, 8, 9])?;

        let (mut copy_model, mut fill_model) = (vec![[0; 3]; LEN], original.clone());
        for item in 0..size.iter().product() {
            let [x, y, z] = [item % size[0], item / size[0] % size[1], item / size[0] / size[1]];
            let index =
                |(at, row, layer): Side| (at[2] + z) * layer + (at[1] + y) * row + at[0] + x;
            copy_model[index(to_side)] = original[index(from_side)];
            fill_model[index(from_side)] = [7, 8, 9];
        }
        assert!(contents(&to)? == copy_model && contents(&filled)? == fill_model, "{size:?}");
    }
    Ok(())
}

#[test]
fn a_rectangle_that_does_not_fit_is_refused() -> Result<()> {
    let rig = Rig::cpu()?;
    let (mut data, square) = (rig.ctx.svm::<i32>(16)?, Rect::new([2, 2]));
    let mut fill = |rect| rig.queue.fill_rect(&mut data, rect, 1);
    assert_fails!(fill(square.at([1, 0])), Error::Rect(_), "3 columns", "row pitch is 2");
    assert_fails!(fill(Rect::new([2, 2, 2]).layer_pitch(3)), Error::Rect(_), "layer pitch is 3");
    assert_fails!(fill(square.row_pitch(15)), Error::Range { end: 17, .. });
    assert_fails!(fill(square.at([0, usize::MAX])), Error::Range { .. });
    assert_fails!(fill(Rect::new([usize::MAX; 3])), Error::Range { .. });
    let copied = rig.queue.copy_rect(&data, square, &mut rig.ctx.svm(4)?, Rect::new([4]));
    assert_fails!(copied, Error::Rect(_), "[2, 2, 1] over [4, 1, 1]");
    Ok(())
}

fn advice_and_migration_change_no_byte(rig: Rig) -> Result<()> {
    let original: Vec<u32> = (0..3 << 19).collect();
    for data in [rig.ctx.svm_from(&original)?, rig.ctx.adopt(original.clone())?] {
        for advice in [Advice::Dense, Advice::Idle, Advice::Sparse, Advice::HostAccess] {
            rig.queue.advise(data.slice(1..)?, advice)?.wait()?;
        }
        rig.queue.migrate_to_host(data.slice(9..)?)?.wait()?;
        rig.queue.migrate(&data)?.wait()?;
        rig.ctx.trim();
        assert!(contents(&data)? == original);
    }
    Ok(())
}

on_every_device!(
    recycled_memory_shows_no_old_data_whatever_comes_first,
    rectangles_touch_exactly_their_rows,
    advice_and_migration_change_no_byte,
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
