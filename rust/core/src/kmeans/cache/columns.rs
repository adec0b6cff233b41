//! Columns: the squared distances from one point to every row. On wide data, fetching one spares a
//! pass over the features.

use std::borrow::Cow;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fearless_simd::prelude::*;
use ndarray::{Array2, Axis};

use crate::compute::data::Data;
use crate::compute::exec::{Exec, cached};
use crate::compute::kernels::{LANES, Lanes, Panel};
use crate::kmeans::fit::blocks::{Block, Rows};
use crate::{Result, vectorized};

/// The columns of rows may take this many bytes, or as many as the data if that is more.
pub const MIN_ROOM: usize = 1 << 27;

/// Some points, in either of the forms that give their squared distances to rows.
pub struct Distances<'a> {
    points: Vec<Cow<'a, [f64]>>,
    /// Unless the points are columns.
    panel: Option<Panel>,
}

impl<'a> Distances<'a> {
    /// From the columns of some points, or else their coordinates.
    pub fn new(points: Vec<Cow<'a, [f64]>>, are_columns: bool) -> Self {
        let panel = || Panel::new(points.iter().map(|point| &**point), points[0].len());
        let panel = (!are_columns).then(panel);
        Self { points, panel }
    }

    /// About how many values are read for each row.
    pub fn width(&self) -> usize {
        self.panel.as_ref().map_or(LANES, |_| self.points[0].len())
    }

    /// Writes a block's squared distances to each point.
    #[inline(always)]
    pub fn measure<S: Simd>(&self, simd: S, data: &Data, block: &Block, out: &mut [Lanes]) {
        if let Some(panel) = &self.panel {
            return block.measure(simd, data, panel, out);
        }
        for (column, out) in self.points.iter().zip(out) {
            block.gather(simd, column).store_array(out);
        }
    }
}

/// The columns of rows, kept while there is room.
pub struct RowColumns {
    kept: OnceLock<Vec<OnceLock<Vec<f64>>>>,
    room: AtomicUsize,
}

impl RowColumns {
    pub fn new(data: &Data) -> Self {
        let room = MIN_ROOM.max(8 * data.values().len()) / (8 * data.rows());
        let (kept, room) = (OnceLock::new(), room.into());
        Self { kept, room }
    }

    /// The columns of some rows.
    pub fn columns(&self, data: &Data, rows: &[usize], exec: &Exec) -> Result<Vec<Cow<'_, [f64]>>> {
        let kept = cached(&self.kept, || {
            exec.claim(32 * data.rows())?;
            Ok(vec![OnceLock::new(); data.rows()])
        })?;
        let (mut missing, mut computed) = (rows.to_vec(), Vec::new());
        missing.retain(|row| kept[*row].get().is_none());
        if let Some(&last) = missing.last() {
            // In full vectors, a column is rounded alike whichever others come with it.
            missing.resize(missing.len().next_multiple_of(LANES), last);
            computed = compute(data, missing.iter().map(|row| data.row(*row)), exec)?;
        }
        let column = |row: &usize| {
            if let Some(column) = kept[*row].get() {
                return Cow::from(column);
            }
            let place = missing.iter().take_while(|other| *other != row).count();
            let column = computed[place * data.rows()..][..data.rows()].to_vec();
            let take = |room: usize| room.checked_sub(1);
            match self.room.fetch_update(Relaxed, Relaxed, take) {
                Ok(_) => kept[*row].get_or_init(|| column).into(),
                Err(_) => column.into(),
            }
        };
        Ok(rows.iter().map(column).collect())
    }

    /// The column of one row. The pass that finds it finds seven more at no cost.
    pub fn with_neighbours(&self, data: &Data, row: usize, exec: &Exec) -> Result<Cow<'_, [f64]>> {
        if let Some(column) = self.kept.get().and_then(|kept| kept[row].get()) {
            return Ok(column.into());
        }
        let first = row / LANES * LANES;
        let rows: Vec<_> = (first..data.rows().min(first + LANES)).collect();
        Ok(self.columns(data, &rows, exec)?.swap_remove(row - first))
    }
}

/// The columns of some points, one after another.
pub fn compute<'a>(
    data: &Data,
    points: impl ExactSizeIterator<Item = &'a [f64]>,
    exec: &Exec,
) -> Result<Vec<f64>> {
    exec.claim(16 * points.len() * data.rows())?;
    let mut columns = Array2::zeros((points.len(), data.rows()));
    let panel = Panel::new(points, data.features());
    let chunks = columns.axis_chunks_iter_mut(Axis(1), data.chunk_rows());
    let work = LANES * data.values().len();
    exec.map(chunks.zip(data.chunks()), work, |(mut columns, chunk)| {
        let (rows, mut distances) = (Rows::Span(chunk), vec![[0.0; LANES]; columns.nrows()]);
        vectorized!(simd => for first in (0..rows.len()).step_by(LANES) {
            let block = rows.block(first);
            block.measure(simd, data, &panel, &mut distances);
            for (point, lanes) in distances.iter().enumerate() {
                (0..block.count).for_each(|lane| columns[[point, first + lane]] = lanes[lane]);
            }
        });
        Ok(())
    })?;
    Ok(columns.into_raw_vec_and_offset().0)
}
