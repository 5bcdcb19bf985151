//! Rows of bytes with gaps between them.

use std::ops::Range;

use super::Span;

/// Layers of rows, counted from the first byte of the first. None is empty, and none overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rect {
    /// The bytes in a row.
    pub width: usize,
    /// The rows in a layer.
    pub rows: usize,
    /// The layers.
    pub layers: usize,
    /// The bytes from the start of one row to that of the next.
    pub row_pitch: usize,
    /// The bytes from the start of one layer to that of the next.
    pub layer_pitch: usize,
}

impl Rect {
    /// One row.
    pub fn line(width: usize) -> Self {
        Self { width, rows: 1, layers: 1, row_pitch: width, layer_pitch: width }
    }

    /// The rows of all the layers.
    pub fn row_count(&self) -> usize {
        self.rows * self.layers
    }

    /// Where a row starts, counting through all the layers.
    pub fn row_start(&self, row: usize) -> usize {
        row / self.rows * self.layer_pitch + row % self.rows * self.row_pitch
    }

    /// The bytes of each row, when the first starts at `origin`.
    pub fn ranges(self, origin: usize) -> impl Iterator<Item = Range<usize>> {
        let starts = (0..self.row_count()).map(move |row| origin + self.row_start(row));
        starts.map(move |start| start..start + self.width)
    }
}

/// A rectangle in an allocation. The bytes between its rows keep their values.
#[derive(Clone)]
pub struct Pitched {
    /// From the first byte of the first row to the last of the last.
    pub span: Span,
    /// The rows.
    pub rect: Rect,
}

impl From<Span> for Pitched {
    fn from(span: Span) -> Self {
        Self { rect: Rect::line(span.range.len()), span }
    }
}
