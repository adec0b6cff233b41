//! One pass over a block: the sums of every column within groups of rows.

use fearless_simd::{f64x8, prelude::*};
use ndarray::{Array2, ArrayView2, s};

use super::{Reader, Table};
use crate::compute::exec::{Exec, runs};
use crate::compute::kernels::LANES;
use crate::{Result, vectorized};

/// Every group has sums of the values, of their squares, and of those that are not zero.
const PLAIN: usize = 3;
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
    // Long enough to pay for emptying each group's sums, and short enough to stay in the cache.
    let run = (groups * (features / 64).max(256)).max(1024);
    let tasks = (MAX_HELD_VALUES / (shape.0 * features)).clamp(2, MAX_TASKS);
    let tasks = tasks.min(group_of.len().div_ceil(run)).max(1);
    let tasks = group_of.chunks(group_of.len().div_ceil(tasks).max(1));
    let parts = exec.map(tasks, table.work(group_of.len(), LANES), |rows| {
        let (mut reader, mut sums) = (Reader::new(table), Array2::zeros(shape));
        let (mut members, mut by_column) = (vec![Vec::new(); groups], Vec::new());
        for part in runs(0..rows.len(), run) {
            for &(row, group) in &rows[part] {
                members[group as usize].push(row as usize);
            }
            for (group, members) in members.iter_mut().enumerate() {
                if members.is_empty() {
                    continue;
                }
                let mut targets = Vec::from_iter((0..PLAIN).map(|kind| kind * groups + group));
                let weighted = weigher.iter().flat_map(|weigher| weigher.targets(group));
                targets.extend(weighted.map(|target| PLAIN * groups + target));
                let mut weights = vec![0.0; targets.len().next_multiple_of(LANES)];
                weights[0] = 1.0;
                by_column.resize(features * weights.len(), 0.0);
                for (count, row) in members.drain(..).enumerate() {
                    if count % 256 == 0 {
                        exec.check()?;
                    }
                    if let Some(weigher) = weigher {
                        weigher.weigh(row, group, &mut weights[PLAIN..targets.len()]);
                    }
                    reader.read(row)?;
                    vectorized!(simd => add_row(simd, &reader, origin, &weights, &mut by_column));
                }
                let by_target = ArrayView2::from_shape((features, weights.len()), &by_column);
                let by_target = by_target.expect("whole columns");
                for columns in runs(0..features, 128) {
                    for (lane, &target) in targets.iter().enumerate() {
                        let mut sum = sums.slice_mut(s![target, columns.clone()]);
                        sum += &by_target.slice(s![columns.clone(), lane]);
                    }
                }
                by_column.clear();
            }
        }
        Ok(sums)
    })?;
    let total = parts.into_iter().reduce(|total, part| total + part);
    Ok(total.unwrap_or_else(|| Array2::zeros(shape)))
}

#[inline(always)]
fn add_row<S: Simd>(simd: S, row: &Reader, origin: &[f64], weights: &[f64], sums: &mut [f64]) {
    let unit = |index| f64x8::from_fn(simd, |lane| f64::from(u8::from(lane == index)));
    let (square, count, zero) = (unit(1), unit(2), f64x8::splat(simd, 0.0));
    let (weights, sums) = (weights.as_chunks::<LANES>().0, sums.as_chunks_mut().0);
    let first = f64x8::load_array_ref(simd, &weights[0]);
    for (&column, &value) in row.columns.iter().zip(&row.values) {
        let x = f64x8::splat(simd, value - origin[column as usize]);
        let sums = &mut sums[column as usize * weights.len()..][..weights.len()];
        let counted = f64x8::splat(simd, value).simd_eq(zero).select(zero, count);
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
