//! From the table's columns to a few coordinates: the columns themselves, or principal components.
//!
//! Labels only see to it that small clusters are in the sample. So the coordinates cannot be fitted
//! to the labels, and one set of them serves every split.

mod components;
mod jitter;
mod project;

use ndarray::Array2;

pub use jitter::Jitter;

use super::Draw;
use super::points::padded;
use super::split::Labels;
use super::table::{Extract, Moments, Reader, Slots, Table, group_sums};
use crate::compute::exec::Exec;
use crate::compute::random::uniform_at;
use crate::{Error, Result};

/// The coordinates kept: one for each cluster, within these bounds.
const MIN_DIMS: usize = 30;
const MAX_DIMS: usize = 64;
/// The components come from this many of the most variable columns.
const MAX_COLUMNS: usize = 2000;
/// The sample is a tenth of the rows, within these bounds, and about this many of a small cluster.
const MIN_SAMPLE: f64 = 4000.0;
const MAX_SAMPLE: f64 = 20_000.0;
const SMALL_CLUSTER_SAMPLE: f64 = 100.0;
/// Fourth powers of the values must neither overflow nor vanish.
const SPREADS: std::ops::RangeInclusive<f64> = 1e-60..=1e60;

/// The rows that the coordinates are learned from. None of them is held out.
pub fn sample(labels: &Labels) -> Vec<u32> {
    let sizes: Vec<f64> = labels
        .known_rows()
        .iter()
        .map(|rows| rows.len() as f64)
        .collect();
    let total: f64 = sizes.iter().sum();
    let share = (0.1 * total).clamp(MIN_SAMPLE, MAX_SAMPLE) / total;
    let seed = Draw::Sample.seed(labels.seed);
    let chosen = |&row: &usize| {
        let small_share = SMALL_CLUSTER_SAMPLE / sizes[labels.group(row)];
        !labels.is_held_out(row) && uniform_at(seed, row) < share.max(small_share)
    };
    (0..labels.codes.len())
        .filter(chosen)
        .map(|row| row as u32)
        .collect()
}

/// An affine map from a row of the table, with its jitter, to a point.
pub struct Embedding {
    /// The columns that are used, in order.
    pub columns: Vec<u32>,
    /// Those columns by the padded coordinates.
    pub loadings: Array2<f64>,
    /// What is subtracted from each padded coordinate.
    pub centre: Vec<f64>,
    /// Each coordinate of a row of the sample times this is about what a new row would have had.
    pub shrinkage: Vec<f64>,
    /// The noise for columns with gaps between their values.
    pub jitter: Vec<Jitter>,
}

impl Embedding {
    /// Learns from the `sample` of rows, using only `allowed` columns.
    pub fn fit(
        table: Table,
        origin: &[f64],
        sample: &[u32],
        allowed: Option<&[u32]>,
        labels: &Labels,
        exec: &Exec,
    ) -> Result<Self> {
        let rows: Vec<_> = sample.iter().map(|&row| (row, 0)).collect();
        let sums = group_sums(table, origin, &rows, 1, None, exec)?;
        let size = sample.len() as f64;
        let moments = Moments::new(sums.view(), &[size]);
        let spread = |column: u32| (moments.squares[[0, column as usize]] / size).sqrt();
        let mut columns = allowed.map_or_else(|| (0..origin.len() as u32).collect(), <[_]>::to_vec);
        let means = columns
            .iter()
            .map(|&column| moments.means[[0, column as usize]]);
        if !means.sum::<f64>().is_finite() {
            return Err(Error::NotFinite);
        }
        let widest = columns
            .iter()
            .map(|&column| spread(column))
            .max_by(f64::total_cmp);
        let extreme = |spread: f64| spread != 0.0 && !SPREADS.contains(&spread);
        if columns.iter().any(|&column| spread(column).is_nan()) || widest.is_some_and(extreme) {
            let cause = "the data's spread must be between 1e-60 and 1e60: change their units";
            return Err(Error::Invalid(cause.into()));
        }
        if columns.len() > MAX_COLUMNS {
            // Rounded, so that equal variances tie whatever the order of their sums.
            let rank = |column: u32| (spread(column) / widest.unwrap_or(1.0)) as f32;
            let order = |&a: &u32, &b: &u32| rank(b).total_cmp(&rank(a)).then(a.cmp(&b));
            columns.select_nth_unstable_by(MAX_COLUMNS, order);
            columns.truncate(MAX_COLUMNS);
        }
        columns.sort_unstable();

        let dims = labels.clusters.clamp(MIN_DIMS, MAX_DIMS).min(columns.len());
        let mut embedding = if dims == columns.len() {
            Self::of_columns(table, sample, columns, spread)?
        } else {
            let mean = |&j: &u32| origin[j as usize] + moments.means[[0, j as usize]];
            let (slots, nonzero) = (
                Slots::new(&columns, origin.len()),
                moments.nonzero(sums.view()),
            );
            let entries = columns
                .iter()
                .map(|&j| nonzero[[0, j as usize]])
                .sum::<f64>() as usize;
            // A copy spares every step the entries that it would drop, if those are most of them.
            let is_small = 3 * entries < table.work(sample.len(), 1);
            let copy = is_small
                .then(|| Extract::new(table, sample, &slots))
                .transpose()?;
            let scatter = components::Scatter {
                table: copy.as_ref().map_or(table.reborrow(), Extract::table),
                sample: if is_small {
                    (0..sample.len() as u32).collect()
                } else {
                    sample.to_vec()
                },
                slots: if is_small {
                    Slots::all(columns.len())
                } else {
                    slots
                },
                means: columns.iter().map(mean).collect(),
                trace: columns
                    .iter()
                    .map(|&j| moments.squares[[0, j as usize]])
                    .sum(),
            };
            scatter.embedding(columns, dims, Draw::Components.seed(labels.seed), exec)?
        };
        embedding.jitter = jitter::find(table, sample, &embedding, spread)?;
        Ok(embedding)
    }

    /// The columns themselves, centred and scaled so that single precision can hold them.
    fn of_columns(
        table: Table,
        sample: &[u32],
        columns: Vec<u32>,
        spread: impl Fn(u32) -> f64,
    ) -> Result<Self> {
        let width = padded(columns.len());
        let (mut loadings, mut centre) = (Array2::zeros((columns.len(), width)), vec![0.0; width]);
        let values = project::sorted_columns(table, sample, 31, &columns)?;
        for (slot, (&column, values)) in columns.iter().zip(values).enumerate() {
            if spread(column) > 0.0 {
                // A power of two, so that it does not depend on how the spread was rounded.
                loadings[[slot, slot]] = (-(1.1 * spread(column)).log2().round()).exp2();
                centre[slot] = values[values.len() / 2] * loadings[[slot, slot]];
            }
        }
        Ok(Self {
            shrinkage: vec![1.0; columns.len()],
            jitter: Vec::new(),
            columns,
            loadings,
            centre,
        })
    }

    /// The padded points of a block that starts at row `first_row` of the whole table.
    pub fn apply(
        &self,
        table: Table,
        first_row: usize,
        seed: u64,
        exec: &Exec,
    ) -> Result<Array2<f32>> {
        /// Far enough out for any window, and near enough for products to stay finite.
        const FARTHEST: f64 = 1e12;
        let (width, slots) = (
            self.centre.len(),
            Slots::new(&self.columns, table.features()),
        );
        let loadings = self.loadings.as_slice().expect("a standard layout");
        let (seed, mut points) = (Draw::Jitter.seed(seed), vec![0.0; table.rows() * width]);
        let size = ((1 << 18) / table.work(1, 1)).clamp(1, 2048);
        let blocks = points.chunks_mut(size * width).enumerate();
        exec.map(
            blocks,
            table.work(table.rows(), width),
            |(block, points)| {
                let (mut reader, mut sums) = (Reader::new(table), vec![0.0; width]);
                for (row, point) in (block * size..).zip(points.chunks_exact_mut(width)) {
                    reader.read_slots(row, &slots)?;
                    jitter::add(&self.jitter, seed, first_row + row, &mut reader);
                    project::project(&reader, loadings, &self.centre, &mut sums);
                    // Any NaN or infinity of the row reaches every sum, even through a loading of 0.
                    if !sums[0].is_finite() {
                        return Err(Error::NotFinite);
                    }
                    for (coordinate, sum) in point.iter_mut().zip(&sums) {
                        *coordinate = sum.clamp(-FARTHEST, FARTHEST) as f32;
                    }
                }
                Ok(())
            },
        )?;
        Ok(Array2::from_shape_vec((table.rows(), width), points).expect("whole rows"))
    }
}
