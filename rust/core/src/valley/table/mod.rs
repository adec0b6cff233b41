//! A block of the user's table, dense or sparse, read in place.

mod sums;

use std::ops::Range;

use ndarray::ArrayView2;

pub use sums::{Moments, Weigher, group_sums};

use crate::{Error, Result, vectorized};

/// The slot of a column that is left out.
pub(super) const UNUSED: u32 = u32::MAX;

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

/// Reads one row at a time as (column, value) entries, so that every kernel has one form.
pub(super) struct Reader<'a> {
    table: Table<'a>,
    pub columns: Vec<u32>,
    pub values: Vec<f64>,
    /// Where each column was last seen in a row whose columns are out of order.
    seen_at: Vec<u32>,
}

impl<'a> Reader<'a> {
    pub fn new(table: Table<'a>) -> Self {
        Self {
            table,
            columns: Vec::new(),
            values: Vec::new(),
            seen_at: Vec::new(),
        }
    }

    pub fn read(&mut self, row: usize) -> Result<()> {
        self.columns.clear();
        self.values.clear();
        match self.table {
            Table::Double(matrix) => self.read_dense(matrix, row),
            Table::Single(matrix) => self.read_dense(matrix, row),
            Table::Sparse {
                values,
                columns,
                starts,
                features,
            } => {
                let stored = starts.get(row)..starts.get(row + 1);
                let read = vectorized!(_ => self.read_sparse(values, columns, stored, features));
                let Some(ascending) = read else {
                    let cause = "the sparse matrix is corrupt: an index is out of range";
                    return Err(Error::Invalid(cause.into()));
                };
                if !ascending {
                    self.sum_repeats(features);
                }
            }
        }
        Ok(())
    }

    /// As [`read`](Self::read), with each column replaced by its slot, or dropped if [`UNUSED`].
    pub fn read_slots(&mut self, row: usize, slots: &Slots) -> Result<()> {
        self.read(row)?;
        if slots.used == slots.of_column.len() {
            return Ok(());
        }
        // Otherwise a NaN could hide in a column that is dropped.
        if !vectorized!(_ => self.values.iter().fold(true, |all, x| all & x.is_finite())) {
            return Err(Error::NotFinite);
        }
        let (columns, mut kept) = (&mut self.columns[..], 0);
        let values = &mut self.values[..columns.len()];
        for entry in 0..columns.len() {
            let slot = slots.of_column[columns[entry] as usize];
            (columns[kept], values[kept]) = (slot, values[entry]);
            kept += usize::from(slot != UNUSED);
        }
        self.columns.truncate(kept);
        self.values.truncate(kept);
        Ok(())
    }

    fn read_dense<T: Copy + Into<f64>>(&mut self, matrix: ArrayView2<T>, row: usize) {
        let row = matrix.row(row);
        vectorized!(_ => {
            self.columns.extend(0..row.len() as u32);
            match row.as_slice() {
                Some(row) => self.values.extend(row.iter().map(|&x| x.into())),
                None => self.values.extend((0..row.len()).map(|j| row[j].into())),
            }
        });
    }

    /// Whether the columns ascend; `None` if an index is out of range.
    #[inline(always)]
    fn read_sparse(
        &mut self,
        values: Values,
        columns: Indices,
        stored: Range<usize>,
        features: usize,
    ) -> Option<bool> {
        match values {
            Values::Double(all) => self.values.extend(all.get(stored.clone())?),
            Values::Single(all) => {
                (self.values).extend(all.get(stored.clone())?.iter().map(|&x| f64::from(x)));
            }
        }
        match columns {
            Indices::Short(all) => {
                (self.columns).extend(all.get(stored)?.iter().map(|&j| j as u32))
            }
            Indices::Long(all) => {
                let narrow = |&j: &i64| (j as u64).min(u64::from(u32::MAX)) as u32;
                self.columns.extend(all.get(stored)?.iter().map(narrow));
            }
        }
        let largest = self.columns.iter().fold(0, |largest, &j| j.max(largest));
        let steps = self.columns.iter().zip(self.columns.iter().skip(1));
        ((largest as usize) < features).then(|| steps.fold(true, |all, (i, j)| all & (i < j)))
    }

    fn sum_repeats(&mut self, features: usize) {
        self.seen_at.resize(features, 0);
        let mut kept = 0;
        for entry in 0..self.columns.len() {
            let (column, value) = (self.columns[entry], self.values[entry]);
            let seen = &mut self.seen_at[column as usize];
            if (self.columns[kept.min(*seen as usize)] == column) & ((*seen as usize) < kept) {
                self.values[*seen as usize] += value;
            } else {
                (*seen, self.columns[kept], self.values[kept]) = (kept as u32, column, value);
                kept += 1;
            }
        }
        self.columns.truncate(kept);
        self.values.truncate(kept);
    }
}

/// A choice of columns, numbered in order.
pub(super) struct Slots {
    of_column: Vec<u32>,
    pub used: usize,
}

impl Slots {
    /// `columns` must ascend.
    pub fn new(columns: &[u32], features: usize) -> Self {
        let mut of_column = vec![UNUSED; features];
        for (slot, &column) in columns.iter().enumerate() {
            of_column[column as usize] = slot as u32;
        }
        Self {
            of_column,
            used: columns.len(),
        }
    }
}
