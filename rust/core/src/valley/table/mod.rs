//! A block of the user's table, dense or sparse, read in place.

mod reader;
mod sums;

use ndarray::ArrayView2;

pub(super) use reader::{Extract, Reader, Slots};
pub use sums::{Moments, Weigher, group_sums};

/// Stored values, in either precision.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Values<'a> {
    Double(&'a [f64]),
    Single(&'a [f32]),
}

/// Stored positions, in either width.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Indices<'a> {
    Short(&'a [i32]),
    Long(&'a [i64]),
}

/// Rows of numbers.
#[derive(Clone, Copy)]
pub enum Table<'a> {
    /// A dense matrix of any layout.
    Double(ArrayView2<'a, f64>),
    /// The same in single precision.
    Single(ArrayView2<'a, f32>),
    /// Compressed sparse rows. A row's columns may be in any order, and repeats are summed.
    Sparse {
        /// The stored values, row by row.
        values: Values<'a>,
        /// The column of each.
        columns: Indices<'a>,
        /// Where each row starts, and where the last one ends.
        starts: Indices<'a>,
        /// The number of columns.
        features: usize,
    },
}

impl Table<'_> {
    /// The number of columns.
    pub fn features(&self) -> usize {
        match self {
            Self::Double(matrix) => matrix.ncols(),
            Self::Single(matrix) => matrix.ncols(),
            Self::Sparse { features, .. } => *features,
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        match self {
            Self::Double(matrix) => matrix.nrows(),
            Self::Single(matrix) => matrix.nrows(),
            Self::Sparse { starts, .. } => starts.len().saturating_sub(1),
        }
    }

    /// The same table, for a shorter time.
    pub(super) fn reborrow(&self) -> Table<'_> {
        match *self {
            Self::Double(ref matrix) => Table::Double(matrix.view()),
            Self::Single(ref matrix) => Table::Single(matrix.view()),
            Self::Sparse {
                values,
                columns,
                starts,
                features,
            } => Table::Sparse {
                values,
                columns,
                starts,
                features,
            },
        }
    }

    /// The multiply-adds of reading `rows` rows into `lanes` sums.
    pub(super) fn work(&self, rows: usize, lanes: usize) -> usize {
        let stored = match self {
            Self::Sparse { columns, .. } => columns.len() / self.rows().max(1),
            _ => self.features(),
        };
        rows * (stored + 8) * lanes
    }
}

impl Indices<'_> {
    fn len(&self) -> usize {
        match self {
            Self::Short(indices) => indices.len(),
            Self::Long(indices) => indices.len(),
        }
    }

    fn get(&self, position: usize) -> usize {
        match self {
            Self::Short(indices) => indices[position] as usize,
            Self::Long(indices) => indices[position] as usize,
        }
    }
}
