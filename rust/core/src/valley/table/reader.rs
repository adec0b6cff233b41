//! Reading a table's rows, whatever its form.

use std::ops::Range;

use ndarray::ArrayView2;

use super::{Indices, Table, Values};
use crate::{Error, Result, vectorized};

/// The slot of a column that is left out.
const UNUSED: u32 = u32::MAX;

/// Reads one row at a time as (column, value) entries, so that every kernel has one form.
pub struct Reader<'a> {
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
pub struct Slots {
    of_column: Vec<u32>,
    pub used: usize,
}

impl Slots {
    pub fn all(features: usize) -> Self {
        Self::new(&Vec::from_iter(0..features as u32), features)
    }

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

/// A sparse copy of some rows and columns.
pub struct Extract {
    values: Vec<f64>,
    columns: Vec<i32>,
    starts: Vec<i64>,
    features: usize,
}

impl Extract {
    pub fn new(table: Table, rows: &[u32], slots: &Slots) -> Result<Self> {
        let (mut values, mut columns, mut starts) = (Vec::new(), Vec::new(), vec![0]);
        let mut reader = Reader::new(table);
        for &row in rows {
            reader.read_slots(row as usize, slots)?;
            let entries = reader.columns.iter().zip(&reader.values);
            for (&slot, &value) in entries.filter(|(_, value)| **value != 0.0) {
                columns.push(slot as i32);
                values.push(value);
            }
            starts.push(values.len() as i64);
        }
        Ok(Self {
            values,
            columns,
            starts,
            features: slots.used,
        })
    }

    pub fn table(&self) -> Table<'_> {
        Table::Sparse {
            values: Values::Double(&self.values),
            columns: Indices::Short(&self.columns),
            starts: Indices::Long(&self.starts),
            features: self.features,
        }
    }
}
