//! Bands of a grid, by which one launch is shared between two forms of its kernel.

use std::ops::Range;

use super::{Piece, Range3};
use crate::binary::{CompiledKernel, Regrid, Tiling};

/// A band keeps a device busy if it has this many groups for each core of a CPU, or this many
/// threads for each multiprocessor of a GPU.
const GROUPS_PER_CORE: u64 = 2;
const THREADS_PER_MULTIPROCESSOR: u64 = 1024;

/// The work-items whose place along one axis of the user's grid is in a range.
///
/// Each end is an end of the grid, or falls between the groups of the code that runs it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Band {
    pub axis: usize,
    pub items: Range<u32>,
}

impl Band {
    /// Two equal bands that meet in the middle of `range`. Each is about one part in `parts`, and
    /// keeps the device busy whichever of `forms` runs it.
    pub fn pair(
        range: &Range3,
        forms: [&CompiledKernel; 2],
        parts: u32,
        compute_units: u32,
    ) -> Option<[Self; 2]> {
        // Groups that wait must start in order, and one kernel renders all that a launch prints.
        if forms.iter().any(|form| form.waits || form.signature.printing.is_some()) {
            return None;
        }
        let least_items = |CompiledKernel { tiling, target, .. }: &CompiledKernel| {
            let per_unit = match target.is_cpu() {
                true => GROUPS_PER_CORE * volume(tiling.group.unwrap_or(range.group)),
                false => THREADS_PER_MULTIPROCESSOR * volume(tiling.items_per_thread),
            };
            per_unit * u64::from(compute_units)
        };
        let [a, b] = forms.map(least_items);
        Self::pair_of(range, forms.map(|form| &form.tiling), parts.into(), a.max(b))
    }

    fn pair_of(
        range: &Range3,
        tilings: [&Tiling; 2],
        parts: u64,
        least_items: u64,
    ) -> Option<[Self; 2]> {
        // The outermost axis that will do, as neighbours along the others share memory.
        (0..range.axes as usize).rev().find_map(|axis| {
            let [a, b] = tilings.map(|tiling| stride(tiling, range, axis));
            let ((_, a), (_, b)) = a.zip(b)?;
            let (stride, side) = ((a / gcd(a, b)).checked_mul(b)?, u64::from(range.global[axis]));
            let (strides, across) = (side / stride, volume(range.global) / side);
            let thickness =
                (strides / parts).max(least_items.div_ceil(stride.checked_mul(across)?)).max(1);
            let is_thin = thickness <= strides / 2 && thickness * parts <= 4 * strides;
            let middle = strides / 2;
            let band = |start: u64| Self {
                axis,
                items: (start * stride) as u32..((start + thickness) * stride) as u32,
            };
            is_thin.then(|| [band(middle - thickness), band(middle)])
        })
    }

    /// The part of `piece` that lies in the band, if any does.
    pub(super) fn clip(&self, mut piece: Piece, tiling: &Tiling, range: &Range3) -> Option<Piece> {
        let (axis, stride) = stride(tiling, range, self.axis)?;
        let groups = |items: u32| u64::from(items).div_ceil(stride) as u32;
        let start = piece.first[axis].max(groups(self.items.start));
        let end = (piece.first[axis] + piece.count[axis]).min(groups(self.items.end));
        (piece.first[axis], piece.count[axis]) = (start, end.saturating_sub(start));
        (start < end).then_some(piece)
    }
}

/// The axis of the dispatched groups that runs along `axis` of the user's grid, and the user's items
/// from one group to the next.
fn stride(tiling: &Tiling, range: &Range3, axis: usize) -> Option<(usize, u64)> {
    let group = tiling.group.unwrap_or(range.group).map(u64::from);
    let along = match tiling.regrid {
        Some(Regrid::Rows(row)) => return (axis == 0).then(|| (1, group[1] * u64::from(row))),
        Some(Regrid::Swapped(other)) if axis == 0 => other.into(),
        Some(Regrid::Swapped(other)) if axis == usize::from(other) => 0,
        Some(Regrid::Swapped(_)) | None => axis,
    };
    Some((along, group[along]))
}

fn volume(sides: [u32; 3]) -> u64 {
    sides.into_iter().fold(1, |all, side| all.saturating_mul(side.into()))
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The user's ids of the items that code with `tiling` runs in `band`.
    fn items(range: &Range3, tiling: &Tiling, band: &Band) -> Vec<[u32; 3]> {
        let group = tiling.group.unwrap_or(range.group);
        let global = tiling.regrid.map_or(range.global, |regrid| regrid.size(range.global));
        let mut ids = Vec::new();
        for piece in
            range.dispatched(tiling).into_iter().filter_map(|it| band.clip(it, tiling, range))
        {
            let along = |axis: usize| {
                let start = piece.first[axis] * group[axis];
                start..global[axis].min(start + piece.count[axis] * piece.size[axis])
            };
            ids.extend(
                along(2).flat_map(|z| along(1).flat_map(move |y| along(0).map(move |x| [x, y, z]))),
            );
        }
        let ids = ids.into_iter().map(|id| tiling.regrid.map_or(id, |regrid| regrid.user_id(id)));
        ids.filter(|id| (0..3).all(|axis| id[axis] < range.global[axis])).collect()
    }

    #[test]
    fn two_forms_run_each_item_once_between_them() {
        let tiling = |group, regrid| Tiling { group, items_per_thread: [1; 3], regrid };
        let plain = [tiling(None, None), tiling(Some([8, 3, 1]), None)];
        for (axes, global, regrid) in [
            (1, [5003, 1, 1], Regrid::Rows(20)),
            (2, [101, 203, 1], Regrid::Swapped(1)),
            (3, [150, 5, 3], Regrid::Swapped(2)),
        ] {
            let range = Range3 { axes, global, offset: [0; 3], group: [4, global[1].min(2), 1] };
            let tilings = [plain[0], plain[1], tiling(Some([16, 2, 1]), Some(regrid))];
            for (a, b) in tilings.iter().flat_map(|a| tilings.iter().map(move |b| (a, b))) {
                for parts in [2, 16] {
                    let [first, second] = Band::pair_of(&range, [a, b], parts, 10).unwrap();
                    let axis = first.axis;
                    let rest = [0..first.items.start, second.items.end..global[axis]];
                    let [before, after] = rest.map(|items| Band { axis, items });
                    let turns = [(a, before), (b, first), (a, second), (a, after)];
                    let mut ids = turns.map(|(tiling, band)| items(&range, tiling, &band));
                    assert_eq!(ids[1].len(), ids[2].len());
                    let mut ids = ids.iter_mut().flat_map(std::mem::take).collect::<Vec<_>>();
                    assert_eq!(ids.len() as u64, volume(global));
                    ids.sort_unstable();
                    ids.dedup();
                    assert_eq!(ids.len() as u64, volume(global));
                }
            }
        }
    }

    #[test]
    fn a_band_that_would_leave_the_device_idle_is_not_cut() {
        let tiling = Tiling { group: None, items_per_thread: [1; 3], regrid: None };
        let range = Range3 { global: [1024, 1, 1], ..Range3::ONE_ITEM };
        let thickness =
            |parts, least| Some(Band::pair_of(&range, [&tiling; 2], parts, least)?[0].items.len());
        assert_eq!([1, 200, 300].map(|least| thickness(16, least)), [Some(64), Some(200), None]);
        assert_eq!([512, 513].map(|least| thickness(2, least)), [Some(512), None]);
    }
}
