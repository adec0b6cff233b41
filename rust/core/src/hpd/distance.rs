//! Distances between subjects.

use fearless_simd::{f64x8, prelude::*};

use super::solver::{Pass, Solvers, rows};
use super::{Metric, Stack, elementary};
use crate::compute::exec::{Exec, runs};
use crate::compute::kernels::{self, LANES, Panel};
use crate::{Result, vectorized};

/// The most pairs of matrices whose distances are held before they are summed over positions.
const MAX_HELD: usize = 1 << 20;
/// From this many coordinates, copying a distance across the diagonal beats computing it again.
const MIN_MIRRORED_WIDTH: usize = 48;

/// The squared Riemannian distances of `count` pairs, from `a[pair(i).0]` to `b[pair(i).1]`.
pub fn riemannian_squares(
    [a, b]: [&Stack; 2],
    count: usize,
    pair: impl Fn(usize) -> (usize, usize) + Sync,
    exec: &Exec,
) -> Result<Vec<f64>> {
    let positions = a.positions;
    let solvers = Solvers::new(a.shape, Pass::Plain, count * positions, exec);
    let mut totals = Vec::with_capacity(count);
    for run in runs(0..count, MAX_HELD.div_ceil(positions)) {
        let squares = solvers.map(run.len() * positions, 1, |solver, batch, out| {
            let mut matrices = [(0, 0); LANES];
            for (matrices, index) in matrices.iter_mut().zip(batch) {
                let ((i, j), position) = (pair(run.start + index / positions), index % positions);
                *matrices = (i * positions + position, j * positions + position);
            }
            solver.set_centres(&rows(&(0..out.len()), |lane| b.matrix(matrices[lane].1)));
            let subjects = rows(&(0..out.len()), |lane| a.matrix(matrices[lane].0));
            out.copy_from_slice(&solver.compare(&subjects, None)?[0][..out.len()]);
            Ok(())
        })?;
        totals.extend(squares.chunks(positions).map(|run| run.iter().sum::<f64>()));
    }
    Ok(totals)
}

/// The distances from `a[left[i]]` to `b[right[i]]`.
pub fn paired_distances(
    [a, b]: [&Stack; 2],
    [left, right]: [&[usize]; 2],
    metric: Metric,
    exec: &Exec,
) -> Result<Vec<f64>> {
    let mut squares = match metric {
        Metric::Riemannian => {
            riemannian_squares([a, b], left.len(), |i| (left[i], right[i]), exec)?
        }
        Metric::Flat(_) => {
            let mut squares = Vec::with_capacity(left.len());
            for run in runs(0..left.len(), MAX_HELD.div_ceil(a.width())) {
                exec.check()?;
                vectorized!(simd => for i in run {
                    let (a, b) = (a.subject(left[i]), b.subject(right[i]));
                    squares.push(kernels::squared_distance(simd, a, b));
                });
            }
            squares
        }
    };
    squares.iter_mut().for_each(|value| *value = value.sqrt());
    Ok(squares)
}

/// The distance from each subject of `a` to each of `b`, or of `a` itself, in row-major order.
pub fn pairwise_distances(
    a: &Stack,
    b: Option<&Stack>,
    metric: Metric,
    exec: &Exec,
) -> Result<Vec<f64>> {
    let mirrored = b.is_none() && (metric == Metric::Riemannian || a.width() >= MIN_MIRRORED_WIDTH);
    let b = b.unwrap_or(a);
    let columns = b.subjects();
    let mut distances = vec![0.0; a.subjects() * columns];
    if metric == Metric::Riemannian {
        let height = (MAX_HELD / 16).div_ceil(columns);
        for block in runs(0..a.subjects(), height) {
            let row = |i| (if mirrored { i + 1 } else { 0 }..columns).map(move |j| (i, j));
            let pairs: Vec<_> = block.flat_map(row).collect();
            let squares = riemannian_squares([a, b], pairs.len(), |index| pairs[index], exec)?;
            for ((i, j), square) in pairs.into_iter().zip(squares) {
                distances[i * columns + j] = square.sqrt();
            }
        }
    } else {
        let height = (4096 / a.width()).clamp(1, 32).next_multiple_of(LANES);
        let blocks = distances.chunks_mut(height * columns).enumerate();
        exec.map(blocks, a.values.len() * columns, |(block, out)| {
            let points = (0..out.len() / columns).map(|row| a.subject(block * height + row));
            let panel = Panel::new(points, a.width());
            let first = if mirrored { block * height } else { 0 };
            vectorized!(simd => fill_rows(simd, &panel, b, first, out));
            Ok(())
        })?;
    }
    if mirrored {
        mirror(&mut distances, columns, exec)?;
    }
    Ok(distances)
}

/// Writes the distances from each point of `panel` to the subjects from `first` on.
#[inline(always)]
fn fill_rows<S: Simd>(simd: S, panel: &Panel, b: &Stack, first: usize, out: &mut [f64]) {
    let columns = b.subjects();
    let mut squares = vec![[0.0; LANES]; out.len() / columns];
    for batch in runs(first..columns, LANES) {
        panel.squared_distances(simd, rows(&batch, |j| b.subject(j)), &mut squares);
        for (row, squares) in squares.iter().enumerate() {
            let distances = f64x8::load_array_ref(simd, squares).sqrt();
            elementary::store(distances, &mut out[row * columns..][batch.clone()]);
        }
    }
}

/// Copies the upper triangle of a square matrix to the lower, in tiles that stay in the cache.
fn mirror(matrix: &mut [f64], size: usize, exec: &Exec) -> Result<()> {
    const TILE: usize = 32;
    for rows in runs(0..size, TILE) {
        exec.check()?;
        for columns in runs(0..rows.end, TILE) {
            for i in rows.clone() {
                for j in columns.start..columns.end.min(i) {
                    matrix[i * size + j] = matrix[j * size + i];
                }
            }
        }
    }
    Ok(())
}
