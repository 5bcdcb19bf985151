//! Cutting a grid into pieces that a device can dispatch.

use std::array;

use smallvec::SmallVec;

use crate::binary::Tiling;

/// A checked grid. An axis that is not used has size 1 and offset 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range3 {
    /// How many axes the user gave.
    pub axes: u32,
    /// The work-items along each axis, at least 1.
    pub global: [u32; 3],
    /// The first global id.
    pub offset: [u32; 3],
    /// The size of a whole work-group.
    pub group: [u32; 3],
}

impl Range3 {
    /// The smallest grid.
    pub const ONE_ITEM: Self = Self { axes: 1, global: [1; 3], offset: [0; 3], group: [1; 3] };

    /// The groups along each axis, a ragged last one included.
    pub fn group_count(&self) -> [u32; 3] {
        array::from_fn(|axis| self.global[axis].div_ceil(self.group[axis]))
    }

    /// Whether the last group along `axis` is smaller than the others.
    pub fn is_ragged(&self, axis: usize) -> bool {
        !self.global[axis].is_multiple_of(self.group[axis])
    }

    /// The groups that code with `tiling` runs as: its own if it has chosen them, or else the user's.
    pub(super) fn dispatched(&self, tiling: &Tiling) -> SmallVec<[Piece; 1]> {
        let Some(size) = tiling.group else { return self.pieces() };
        let global = tiling.regrid.map_or(self.global, |regrid| regrid.size(self.global));
        let count = Self { group: size, global, ..*self }.group_count();
        SmallVec::from_buf([Piece { first: [0; 3], count, size }])
    }

    /// The user's groups, as up to eight pieces.
    fn pieces(&self) -> SmallVec<[Piece; 1]> {
        let count = array::from_fn(|axis| self.global[axis] / self.group[axis]);
        let mut pieces = SmallVec::from_buf([Piece { first: [0; 3], count, size: self.group }]);
        for axis in (0..3).filter(|&axis| self.is_ragged(axis)) {
            for index in 0..pieces.len() {
                let mut edge = pieces[index];
                edge.first[axis] = count[axis];
                edge.count[axis] = 1;
                edge.size[axis] = self.global[axis] % self.group[axis];
                pieces.push(edge);
            }
        }
        pieces.retain(|piece| !piece.count.contains(&0));
        pieces
    }

    /// The same, cut so that running one piece after another starts the groups in linear order.
    pub(super) fn pieces_in_order(&self) -> SmallVec<[Piece; 1]> {
        let innermost = (0..3).find(|&axis| self.is_ragged(axis)).unwrap_or(2);
        let limit = array::from_fn(|axis| if axis > innermost { 1 } else { u32::MAX });
        let mut pieces: SmallVec<_> =
            self.pieces().into_iter().flat_map(|piece| piece.split(limit)).collect();
        pieces.sort_unstable_by_key(|&Piece { first: [x, y, z], .. }| [z, y, x]);
        pieces
    }
}

/// A box of groups that all have the same size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    /// The id of the first group.
    pub first: [u32; 3],
    /// The groups along each axis, at least 1.
    pub count: [u32; 3],
    /// The work-items of one group along each axis.
    pub size: [u32; 3],
}

impl Piece {
    /// Cuts the piece into pieces of at most `limit` groups along each axis.
    pub fn split(self, limit: [u32; 3]) -> impl Iterator<Item = Self> {
        let starts = move |axis: usize| (0..self.count[axis]).step_by(limit[axis] as usize);
        let plane = move |z| starts(1).flat_map(move |y| starts(0).map(move |x| [x, y, z]));
        starts(2).flat_map(plane).map(move |start| Self {
            first: array::from_fn(|axis| self.first[axis] + start[axis]),
            count: array::from_fn(|axis| limit[axis].min(self.count[axis] - start[axis])),
            size: self.size,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn items(piece: Piece, group: [u32; 3]) -> Vec<[u32; 3]> {
        let along = |axis: usize| {
            let groups = piece.first[axis]..piece.first[axis] + piece.count[axis];
            groups.flat_map(move |id| (0..piece.size[axis]).map(move |i| id * group[axis] + i))
        };
        along(2)
            .flat_map(|z| along(1).flat_map(move |y| along(0).map(move |x| [x, y, z])))
            .collect()
    }

    #[test]
    fn pieces_cover_each_item_once() {
        for global in [[1, 1, 1], [8, 6, 4], [9, 7, 5], [3, 2, 1], [17, 3, 3]] {
            for limit in [[1, 1, 1], [2, 1, 3], [1000; 3]] {
                let range = Range3 { axes: 3, global, offset: [0; 3], group: [4, 3, 2] };
                let cut = range.pieces().into_iter().flat_map(|p| p.split(limit));
                let mut seen: Vec<_> = cut
                    .inspect(|piece| assert!((0..3).all(|axis| piece.count[axis] <= limit[axis])))
                    .flat_map(|piece| items(piece, range.group))
                    .collect();
                let mut all = items(Piece { first: [0; 3], count: global, size: [1; 3] }, [1; 3]);
                seen.sort_unstable();
                all.sort_unstable();
                assert_eq!(seen, all);
            }
        }
    }
}
