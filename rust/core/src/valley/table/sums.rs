//! One pass over a block: the sums of every column within groups of rows.

use fearless_simd::{f64x8, prelude::*};
use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, s};

use super::{Reader, Table};
use crate::compute::exec::{Exec, runs};
use crate::compute::kernels::LANES;
use crate::{Result, vectorized};

/// Every group has sums of the values, of their squares, and of those that are not zero.
const PLAIN: usize = 3;
/// The most rows, and values, of a dense table in one product.
const DENSE_ROWS: usize = 128;
const DENSE_VALUES: usize = 1 << 15;
const MAX_TASKS: usize = 16;
/// Tasks keep sums of their own, so there are fewer once those pass this many values in all.
const MAX_HELD_VALUES: usize = 1 << 22;

/// Gives each row of a group some weights, each for a weighted sum.
pub trait Weigher: Sync {
    /// The number of weighted sums.
    fn sums(&self) -> usize;
    /// The sums that a group's rows add to.
    fn targets(&self, group: usize) -> Vec<usize>;
    /// A row's weight in each of those.
    fn weigh(&self, row: usize, group: usize, weights: &mut [f64]);
}

/// Sums of each column less its `origin`, which must be 0 in a sparse table.
///
/// The result has `groups` rows of sums, as many of squares and of counts of non-zeros, and then
/// the weighted sums. `group_of` lists the rows to read, in order, with their groups.
pub fn group_sums(
    table: Table,
    origin: &[f64],
    group_of: &[(u32, u32)],
    groups: usize,
    weigher: Option<&dyn Weigher>,
    exec: &Exec,
) -> Result<Array2<f64>> {
    let features = table.features();
    let shape = (PLAIN * groups + weigher.map_or(0, Weigher::sums), features);
    let tasks = (MAX_HELD_VALUES / (shape.0 * features)).clamp(2, MAX_TASKS);
    // A task needs rows enough to pay for sums of its own.
    let tasks = tasks
        .min(group_of.len() / (groups * (features / 128).max(128)))
        .max(1);
    let tasks = group_of.chunks(group_of.len().div_ceil(1 << tasks.ilog2()).max(1));
    let is_sparse = matches!(table, Table::Sparse { .. });
    // Sorting a dense table's rows by group within short runs keeps any layout in the cache.
    let run = if is_sparse {
        usize::MAX
    } else {
        groups * 2 * DENSE_ROWS
    };
    let parts = exec.map(tasks, table.work(group_of.len(), LANES), |rows| {
        let (mut reader, mut sums) = (Reader::new(table), Array2::zeros(shape));
        let mut members = vec![Vec::new(); groups];
        for run in rows.chunks(run) {
            run.iter()
                .for_each(|&(row, group)| members[group as usize].push(row as usize));
            for (group, rows) in members
                .iter_mut()
                .enumerate()
                .filter(|(_, rows)| !rows.is_empty())
            {
                let mut targets = Vec::from_iter((0..PLAIN).map(|kind| kind * groups + group));
                let weighted = weigher.iter().flat_map(|weigher| weigher.targets(group));
                targets.extend(weighted.map(|target| PLAIN * groups + target));
                let group = Group {
                    group,
                    rows,
                    origin,
                    weigher,
                    count: targets.len(),
                };
                let found = if is_sparse {
                    group.sum_sparse(&mut reader, exec)?
                } else {
                    group.sum_dense(&mut reader, exec)?
                };
                for columns in runs(0..features, 256) {
                    for (lane, &target) in targets.iter().enumerate() {
                        let mut sum = sums.slice_mut(s![target, columns.clone()]);
                        sum += &found.slice(s![lane, columns.clone()]);
                    }
                }
                rows.clear();
            }
        }
        Ok(sums)
    })?;
    let total = parts.into_iter().reduce(|total, part| total + part);
    Ok(total.unwrap_or_else(|| Array2::zeros(shape)))
}

/// Some rows of one group, to be summed in `count` ways: the plain ones, and then the weighted.
struct Group<'a> {
    group: usize,
    rows: &'a [usize],
    origin: &'a [f64],
    weigher: Option<&'a dyn Weigher>,
    count: usize,
}

impl Group<'_> {
    /// All the sums of a column lie together, so that an entry touches one place in memory.
    fn sum_sparse(&self, reader: &mut Reader, exec: &Exec) -> Result<Array2<f64>> {
        let mut weights = vec![0.0; self.count.next_multiple_of(LANES)];
        let mut sums = Array2::zeros((self.origin.len(), weights.len()));
        let by_column = sums.as_slice_mut().expect("a standard layout");
        weights[0] = 1.0;
        for rows in self.rows.chunks(256) {
            exec.check()?;
            for &row in rows {
                if let Some(weigher) = self.weigher {
                    weigher.weigh(row, self.group, &mut weights[PLAIN..self.count]);
                }
                reader.read(row)?;
                vectorized!(simd => add_row(simd, reader, &weights, by_column));
            }
        }
        Ok(sums.reversed_axes())
    }

    /// The weighted sums of a few rows at a time are one matrix product.
    fn sum_dense(&self, reader: &mut Reader, exec: &Exec) -> Result<Array2<f64>> {
        let (features, weighted) = (self.origin.len(), self.count - PLAIN);
        let size = (DENSE_VALUES / features)
            .clamp(8, DENSE_ROWS)
            .min(self.rows.len());
        let mut sums = Array2::zeros((self.count, features));
        let (mut values, mut weights) = (vec![0.0; size * features], vec![0.0; size * weighted]);
        for rows in self.rows.chunks(size) {
            exec.check()?;
            let (totals, rest) = sums
                .as_slice_mut()
                .expect("a standard layout")
                .split_at_mut(features);
            let (squares, counts) = rest.split_at_mut(features);
            for (&row, shifted) in rows.iter().zip(values.chunks_exact_mut(features)) {
                reader.read(row)?;
                vectorized!(_ => add_plain(&reader.values, self.origin, shifted, totals, squares, counts));
            }
            if let Some(weigher) = self.weigher {
                for (&row, weights) in rows.iter().zip(weights.chunks_exact_mut(weighted)) {
                    weigher.weigh(row, self.group, weights);
                }
                let view = |all, width| {
                    ArrayView2::from_shape((rows.len(), width), all).expect("whole rows")
                };
                let (weights, values) = (view(&weights[..], weighted), view(&values[..], features));
                general_mat_mul(
                    1.0,
                    &weights.t(),
                    &values,
                    1.0,
                    &mut sums.slice_mut(s![PLAIN.., ..]),
                );
            }
        }
        Ok(sums)
    }
}

#[inline(always)]
fn add_plain(
    row: &[f64],
    origin: &[f64],
    shifted: &mut [f64],
    totals: &mut [f64],
    squares: &mut [f64],
    counts: &mut [f64],
) {
    let sums = totals.iter_mut().zip(squares).zip(counts);
    for (((&value, origin), x), ((total, square), count)) in
        row.iter().zip(origin).zip(shifted).zip(sums)
    {
        *x = value - origin;
        *total += *x;
        *square += *x * *x;
        *count += f64::from(u8::from(value != 0.0));
    }
}

#[inline(always)]
fn add_row<S: Simd>(simd: S, row: &Reader, weights: &[f64], sums: &mut [f64]) {
    let unit = |index| f64x8::from_fn(simd, |lane| f64::from(u8::from(lane == index)));
    let (square, count, zero) = (unit(1), unit(2), f64x8::splat(simd, 0.0));
    let (weights, sums) = (weights.as_chunks::<LANES>().0, sums.as_chunks_mut().0);
    let first = f64x8::load_array_ref(simd, &weights[0]);
    for (&column, &value) in row.columns.iter().zip(&row.values) {
        let x = f64x8::splat(simd, value);
        let sums = &mut sums[column as usize * weights.len()..][..weights.len()];
        let counted = x.simd_eq(zero).select(zero, count);
        let plain = x.mul_add(x.mul_add(square, first), counted);
        (f64x8::load_array_ref(simd, &sums[0]) + plain).store_array(&mut sums[0]);
        for (sum, weight) in sums[1..].iter_mut().zip(&weights[1..]) {
            let (weight, before) = (f64x8::load_array_ref(simd, weight), *sum);
            x.mul_add(weight, f64x8::load_array(simd, before))
                .store_array(sum);
        }
    }
}

/// Each group's mean of every column, less the origin, and its sum of squares about that mean.
pub struct Moments {
    /// The rows in each group.
    pub sizes: Vec<f64>,
    /// Groups by columns; 0 for an empty group.
    pub means: Array2<f64>,
    /// Groups by columns; exactly 0 where a column is constant in a group.
    pub squares: Array2<f64>,
}

impl Moments {
    /// From the result of [`group_sums`].
    pub fn new(sums: ArrayView2<f64>, sizes: &[f64]) -> Self {
        let shape = (sizes.len(), sums.ncols());
        let means = Array2::from_shape_fn(shape, |(k, j)| sums[[k, j]] / sizes[k].max(1.0));
        let squares = Array2::from_shape_fn(shape, |(k, j)| {
            let raw = sums[[sizes.len() + k, j]];
            let centred = raw - sums[[k, j]] * means[[k, j]];
            let rounding = f64::EPSILON * (sizes[k].min(1e4) + 4.0) * raw;
            if centred <= rounding && raw.is_finite() {
                0.0
            } else {
                centred
            }
        });
        Self {
            sizes: sizes.to_vec(),
            means,
            squares,
        }
    }

    /// Each group's count of values that are not zero, from the same `sums`.
    pub fn nonzero(&self, sums: ArrayView2<f64>) -> Array2<f64> {
        sums.slice(s![2 * self.sizes.len()..self.weighted_from(), ..])
            .to_owned()
    }

    /// The rows in the weighted sums of [`group_sums`] start here.
    pub fn weighted_from(&self) -> usize {
        PLAIN * self.sizes.len()
    }
}
