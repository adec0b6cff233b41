//! Squared distances between rows, for data so wide that a replay should never touch its features.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use ndarray::{Array2, Axis};

use super::blocks::Rows;
use super::frontier::cached;
use super::judge::Slide;
use super::run::Move;
use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::kernels::{self, LANES, Panel};
use crate::{Result, vectorized};

/// Updating a centre costs n operations here and q in coordinates, but a distance 1 and q.
const MIN_FEATURES: usize = 96;
/// At most 128 MiB.
const MAX_ROWS: usize = 4096;

/// The n × n squared distances, each block of eight rows computed when first needed.
pub struct Pairs(Vec<OnceLock<Vec<f64>>>);

impl Pairs {
    /// The table, for data of a shape that gains from it.
    pub fn if_worthwhile(data: &Data) -> Option<Self> {
        let blocks = data.rows().div_ceil(LANES);
        (data.features() >= MIN_FEATURES && data.rows() <= MAX_ROWS)
            .then(|| Self((0..blocks).map(|_| OnceLock::new()).collect()))
    }

    /// The squared distances from one row to all.
    pub fn column(&self, slide: &Slide, row: usize) -> Result<&[f64]> {
        let (data, first) = (slide.data, row / LANES * LANES);
        let rows = (first..data.rows().min(first + LANES)).map(|row| data.row(row));
        let block = cached(&self.0[row / LANES], || columns(data, rows, slide.exec))?;
        Ok(&block[(row - first) * data.rows()..][..data.rows()])
    }

    /// Writes the squared distances to a cluster's mean after some moves, given those `before`
    /// them, when it had `size` rows.
    pub fn move_mean(
        &self,
        slide: &Slide,
        (cluster, size): (usize, f64),
        moves: &[Move],
        before: &[f64],
        out: &mut [f64],
    ) -> Result<()> {
        // A row's squared distances to a cluster's rows add up to size × its squared distance to
        // the mean, plus a constant.
        let changes = moves.iter().flat_map(|moved| {
            let own = moved.changes().into_iter().find(|(k, _)| *k == cluster);
            own.map(|(_, sign)| (moved.row as usize, sign))
        });
        out.fill(0.0);
        vectorized!(simd => {
            let (mut gained, mut squares, mut cross) = (0.0, 0.0, 0.0);
            for (row, sign) in changes.clone() {
                kernels::add_scaled(simd, out, self.column(slide, row)?, sign);
            }
            for (row, sign) in changes {
                gained += sign;
                squares += sign * before[row];
                cross += sign * out[row];
            }
            let scale = 1.0 / (size + gained);
            let constant = (gained * squares - 0.5 * cross) * scale - squares;
            for (out, before) in out.iter_mut().zip(before) {
                *out = (size * before + *out + constant) * scale;
            }
            Ok(())
        })
    }
}

/// The squared distances from a few rows to all, computed together when first needed. On long, wide
/// data, they spare the tests of a table from going over the features for each k-means++ candidate.
pub struct Landmarks {
    rows: Vec<usize>,
    columns: OnceLock<Vec<f64>>,
}

impl Landmarks {
    /// Keeps no rows if their distances would take more than half as much memory as the data.
    pub fn new(data: &Data, rows: BTreeSet<usize>) -> Self {
        let fits = 2 * rows.len() <= data.features();
        Self {
            rows: rows.into_iter().filter(|_| fits).collect(),
            columns: OnceLock::new(),
        }
    }

    /// The columns of `rows`, if all are landmarks.
    pub fn columns(&self, slide: &Slide, rows: &[usize]) -> Result<Option<Vec<&[f64]>>> {
        let places = rows.iter().map(|row| self.rows.binary_search(row).ok());
        let Some(places) = places.collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let (points, length) = (
            self.rows.iter().map(|row| slide.data.row(*row)),
            slide.data.rows(),
        );
        let all = cached(&self.columns, || columns(slide.data, points, slide.exec))?;
        Ok(Some(
            places
                .iter()
                .map(|place| &all[place * length..][..length])
                .collect(),
        ))
    }
}

/// The squared distances from each point to every row, point by point.
pub fn columns<'a>(
    data: &Data,
    points: impl ExactSizeIterator<Item = &'a [f64]>,
    exec: &Exec,
) -> Result<Vec<f64>> {
    let mut columns = Array2::zeros((points.len(), data.rows()));
    let (panel, size) = (Panel::new(points, data.features()), data.chunk_rows());
    let chunks = columns
        .axis_chunks_iter_mut(Axis(1), size)
        .zip(data.chunks());
    exec.map(
        chunks,
        LANES * data.values().len(),
        |(mut columns, chunk)| {
            let (rows, mut distances) = (Rows::Span(chunk), vec![[0.0; LANES]; columns.nrows()]);
            vectorized!(simd => for first in (0..rows.len()).step_by(LANES) {
                let block = rows.block(first);
                panel.squared_distances(simd, data.block(&block.rows), &mut distances);
                for (point, lanes) in distances.iter().enumerate() {
                    (0..block.count).for_each(|lane| columns[[point, first + lane]] = lanes[lane]);
                }
            });
            Ok(())
        },
    )?;
    Ok(columns.into_raw_vec_and_offset().0)
}
