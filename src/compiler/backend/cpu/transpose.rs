//! Turns memory's order, where each item's elements lie together, into one vector for each element,
//! and back.

use super::Cpu;
use crate::binary::Target;
use crate::compiler::backend::llvm::{Reg, Ty};

/// The 32-bit elements in the part of a register within which shuffles are cheapest.
const QUAD: u32 = 4;

impl Cpu<'_> {
    /// Whether rows of this type are best turned round in squares, rather than by general shuffles.
    pub(super) fn turns_squares(&self, row: Ty) -> bool {
        self.target != Target::X86V4 && row.bits == 32 && row.lanes > 2 && self.lanes >= QUAD
    }

    /// The first element of each row as one vector, then the second of each, and so on.
    pub(super) fn columns(&mut self, rows: Vec<Reg>) -> Vec<Reg> {
        let (lanes, count) = (self.lanes, rows[0].ty.lanes);
        if count == 1 {
            let empty = rows[0].ty.with_lanes(lanes).constant(0);
            let insert = |vector: Reg, (row, lane): (&Reg, u64)| {
                self.out.insert(&vector, row, &Ty::I32.constant(lane))
            };
            return vec![rows.iter().zip(0..).fold(empty, insert)];
        }
        if self.turns_squares(rows[0].ty) {
            let quads = [0, 1, 2, 3].map(|first: usize| {
                let pad = |row: &Reg| self.out.shuffle(row, row, (0..QUAD).map(|at| at.min(count)));
                let every_fourth = rows[first..].iter().step_by(QUAD as usize).map(pad).collect();
                self.concatenate(every_fourth)
            });
            return self.turn_squares(&quads)[..count as usize].to_vec();
        }
        let whole = self.concatenate(rows);
        self.deinterleave(&whole, count, count)
    }

    /// The inverse of [`Self::columns`].
    pub(super) fn rows(&mut self, columns: &[Reg]) -> Vec<Reg> {
        let (lanes, count) = (self.lanes, columns.len() as u32);
        if let [column] = columns {
            return (0..lanes)
                .map(|at| self.out.extract(column, &Ty::I32.constant(at.into())))
                .collect();
        }
        if self.turns_squares(columns[0].ty.with_lanes(count)) {
            let quads =
                self.turn_squares(&[0, 1, 2, 3].map(|at| columns[at % columns.len()].clone()));
            let row = |lane: u32| {
                let (quad, start) = (&quads[(lane % QUAD) as usize], lane / QUAD * QUAD);
                self.out.shuffle(quad, quad, start..start + count)
            };
            return (0..lanes).map(row).collect();
        }
        let whole = self.interleave(columns);
        (0..lanes)
            .map(|lane| self.out.shuffle(&whole, &whole, lane * count..(lane + 1) * count))
            .collect()
    }

    /// The first `count` of every `spacing` elements, as one vector each.
    pub(super) fn deinterleave(&mut self, whole: &Reg, spacing: u32, count: u32) -> Vec<Reg> {
        let lanes = self.lanes;
        let column = |element: u32| {
            self.out.shuffle(whole, whole, (0..lanes).map(|lane| lane * spacing + element))
        };
        (0..count).map(column).collect()
    }

    /// The first lane of each vector, then the second of each, and so on.
    pub(super) fn interleave(&mut self, vectors: &[Reg]) -> Reg {
        let (lanes, count) = (self.lanes, vectors.len() as u32);
        let [low, high] = [0, 2].map(|start| {
            let [a, b] =
                [start, start + 1].map(|place: usize| &vectors[place.min(vectors.len() - 1)]);
            self.out.shuffle(a, b, 0..2 * lanes)
        });
        self.out.shuffle(
            &low,
            &high,
            (0..lanes * count).map(|place| place % count * lanes + place / count),
        )
    }

    /// Joins a number of vectors that is a power of two.
    fn concatenate(&mut self, mut vectors: Vec<Reg>) -> Reg {
        while vectors.len() > 1 {
            let join = |pair: &[Reg]| self.out.shuffle(&pair[0], &pair[1], 0..2 * pair[0].ty.lanes);
            vectors = vectors.chunks(2).map(join).collect();
        }
        vectors.swap_remove(0)
    }

    /// Transposes each 4 x 4 square that the vectors make when laid one above another.
    fn turn_squares(&mut self, [a, b, c, d]: &[Reg; 4]) -> [Reg; 4] {
        let lanes = self.lanes;
        let mut mix = |x: &Reg, y: &Reg, places: [u32; 4]| {
            let place = |lane: u32| {
                let within = places[(lane % QUAD) as usize];
                lane / QUAD * QUAD + within % QUAD + within / QUAD * lanes
            };
            self.out.shuffle(x, y, (0..lanes).map(place))
        };
        let (low, high) = ([0, 4, 1, 5], [2, 6, 3, 7]);
        let [p, q, r, s] = [mix(a, b, low), mix(c, d, low), mix(a, b, high), mix(c, d, high)];
        let (low, high) = ([0, 1, 4, 5], [2, 3, 6, 7]);
        [mix(&p, &q, low), mix(&p, &q, high), mix(&r, &s, low), mix(&r, &s, high)]
    }
}
