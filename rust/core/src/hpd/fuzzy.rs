//! Fuzzy k-means (Bezdek), in any space that has distances and weighted means.
//!
//! Tables have a row for each subject and a column for each centre.

use fearless_simd::{f64x8, prelude::*};

use super::distance::{pairwise_distances, riemannian_squares};
use super::fit::{Options, Solution, farthest};
use super::karcher::{self, Centre, Members};
use super::lanes;
use super::stack::{chunk_size, rows};
use super::{Metric, Stack};
use crate::compute::exec::{Exec, runs};
use crate::compute::kernels::{self, LANES, Panel};
use crate::{Result, vectorized};

/// About the time of one power, in multiply-adds.
const POWER_WORK: usize = 20;
/// The rows in one item of a parallel pass over a table.
const CHUNK_ROWS: usize = 1024;

/// Subjects, and the centres that move among them.
pub trait Space {
    /// The squared distances.
    fn squares(&self, exec: &Exec) -> Result<Vec<f64>>;

    /// Moves each centre to the mean under its weights, to within `tolerance` of the spread, and
    /// returns the longest move.
    fn move_centres(&mut self, weights: &[f64], tolerance: f64, exec: &Exec) -> Result<f64>;

    /// The coordinates of the centres, and a bound on their distance from the true means.
    fn centres(&self) -> (Vec<f64>, f64);
}

/// Alternates memberships and means until the centres move by less than `tol` of the spread.
pub fn cluster(space: &mut dyn Space, options: &Options, exec: &Exec) -> Result<Solution> {
    let (clusters, fuzziness) = (options.runs.clusters, options.fuzziness);
    let (mut iterations, mut converged) = (0, false);
    while !converged && iterations < options.runs.max_iter {
        iterations += 1;
        let mut table = space.squares(exec)?;
        let (nearest, _) = to_memberships(&mut table, clusters, fuzziness, exec)?;
        let spread = (nearest.iter().sum::<f64>() / nearest.len() as f64).sqrt();
        to_weights(&mut table, nearest, fuzziness, exec)?;
        converged = space.move_centres(&table, options.tol / 10.0, exec)? <= options.tol * spread;
        if converged || iterations == options.runs.max_iter {
            space.move_centres(&table, 0.0, exec)?;
        }
    }
    let mut table = space.squares(exec)?;
    let labels = table.chunks(clusters).map(least).collect();
    let (_, objective) = to_memberships(&mut table, clusters, fuzziness, exec)?;
    let (centres, mean_error) = space.centres();
    Ok(Solution {
        labels,
        centres,
        memberships: Some(table),
        objective,
        iterations,
        converged,
        mean_error,
    })
}

/// The memberships of the subjects in clusters with the given centres.
pub fn memberships(
    stack: &Stack,
    centres: &Stack,
    metric: Metric,
    fuzziness: f64,
    exec: &Exec,
) -> Result<Vec<f64>> {
    let mut table = pairwise_distances(stack, Some(centres), metric, exec)?;
    table.iter_mut().for_each(|distance| *distance *= *distance);
    to_memberships(&mut table, centres.subjects(), fuzziness, exec)?;
    Ok(table)
}

/// Turns squared distances into memberships. Returns each row's least, and the objective.
///
/// Ratios to the least distance cannot overflow, however near 1 the fuzziness is, and a subject
/// that sits on several centres is shared equally among them.
fn to_memberships(
    table: &mut [f64],
    clusters: usize,
    fuzziness: f64,
    exec: &Exec,
) -> Result<(Vec<f64>, f64)> {
    let (work, exponent) = (table.len() * POWER_WORK, (fuzziness - 1.0).recip());
    let mut nearest = vec![0.0; table.len() / clusters];
    let chunks = table.chunks_mut(CHUNK_ROWS * clusters);
    let chunks = chunks.zip(nearest.chunks_mut(CHUNK_ROWS));
    let parts = exec.map(chunks, work, |(table, nearest)| {
        for (row, nearest) in table.chunks_exact_mut(clusters).zip(&mut *nearest) {
            *nearest = row.iter().copied().fold(f64::INFINITY, f64::min);
            row.iter_mut()
                .for_each(|value| *value = (*nearest / *value).min(1.0));
        }
        raise(table, exponent);
        let normalize = |row: &mut [f64]| {
            let share = row.iter().sum::<f64>().recip();
            row.iter_mut().for_each(|value| *value *= share);
            share
        };
        let mut shares: Vec<_> = table.chunks_exact_mut(clusters).map(normalize).collect();
        raise(&mut shares, fuzziness - 1.0);
        Ok(vectorized!(simd => kernels::dot(simd, nearest, &shares)))
    })?;
    Ok((nearest, parts.iter().sum()))
}

/// Turns memberships into weights whose greatest in each column is 1, so that they cannot all
/// underflow. A cluster without any members restarts at the subject farthest from its centre.
fn to_weights(table: &mut [f64], mut nearest: Vec<f64>, fuzziness: f64, exec: &Exec) -> Result<()> {
    let clusters = table.len() / nearest.len();
    let mut inverses = Vec::with_capacity(clusters);
    for k in 0..clusters {
        let mut greatest = table[k..]
            .iter()
            .step_by(clusters)
            .copied()
            .fold(0.0, f64::max);
        if greatest < f64::MIN_POSITIVE {
            let subject = farthest(&nearest, clusters)?;
            (table[subject * clusters + k], nearest[subject], greatest) = (1.0, 0.0, 1.0);
        }
        inverses.push(greatest.recip());
    }
    let work = table.len() * POWER_WORK / 2;
    exec.map(table.chunks_mut(CHUNK_ROWS * clusters), work, |table| {
        for row in table.chunks_exact_mut(clusters) {
            for (value, inverse) in row.iter_mut().zip(&inverses) {
                *value = (*value * inverse).min(1.0);
            }
        }
        raise(table, fuzziness);
        Ok(())
    })?;
    Ok(())
}

/// Raises numbers from 0 to 1 to a positive power.
fn raise(values: &mut [f64], exponent: f64) {
    const LEAST_LOG: f64 = -700.0;
    vectorized!(simd => for values in values.chunks_mut(LANES) {
        let bases = kernels::load(simd, values, 1.0);
        let logs = lanes::ln(bases) * exponent;
        let is_positive = bases.simd_ge(f64::MIN_POSITIVE) & logs.simd_gt(LEAST_LOG);
        let powers = is_positive.select(lanes::exp(logs), f64x8::splat(simd, 0.0));
        lanes::store(powers, values);
    });
}

/// The index of the first least value.
fn least(values: &[f64]) -> u32 {
    let first = (0..values.len()).min_by(|a, b| values[*a].total_cmp(&values[*b]));
    first.unwrap_or(0) as u32
}

/// Coordinates under a flat metric.
pub struct Flat<'a> {
    pub stack: &'a Stack,
    pub centres: Vec<f64>,
}

impl Flat<'_> {
    /// K, the subjects in one item of a parallel pass, and the work of the pass.
    fn layout(&self) -> (usize, usize, usize) {
        let (subjects, width) = (self.stack.subjects(), self.stack.width());
        let clusters = self.centres.len() / width;
        let work = (width + LANES) * clusters.next_multiple_of(LANES);
        (clusters, chunk_size(subjects, work), subjects * work)
    }
}

impl Space for Flat<'_> {
    fn squares(&self, exec: &Exec) -> Result<Vec<f64>> {
        let (stack, (clusters, size, work)) = (self.stack, self.layout());
        let panel = Panel::new(self.centres.chunks(stack.width()), stack.width());
        let mut table = vec![0.0; stack.subjects() * clusters];
        exec.map(table.chunks_mut(size * clusters).enumerate(), work, |(chunk, table)| {
            let mut squares = vec![[0.0; LANES]; clusters];
            let batches = runs(chunk * size..stack.subjects(), LANES);
            vectorized!(simd => for (batch, out) in batches.zip(table.chunks_mut(LANES * clusters)) {
                panel.squared_distances(simd, rows(&batch, |i| stack.subject(i)), &mut squares);
                for (lane, row) in out.chunks_exact_mut(clusters).enumerate() {
                    row.iter_mut().zip(&squares).for_each(|(out, squares)| *out = squares[lane]);
                }
            });
            Ok(())
        })?;
        Ok(table)
    }

    fn move_centres(&mut self, weights: &[f64], _: f64, exec: &Exec) -> Result<f64> {
        let (stack, (clusters, _, work)) = (self.stack, self.layout());
        let centres = self.centres.chunks_mut(stack.width()).enumerate();
        let moves = exec.map(centres, work, |(k, centre)| {
            let mean = stack.average(weights[k..].iter().step_by(clusters));
            let square = vectorized!(simd => kernels::squared_distance(simd, &mean, centre));
            centre.copy_from_slice(&mean);
            Ok(square.sqrt())
        })?;
        Ok(moves.into_iter().fold(0.0, f64::max))
    }

    fn centres(&self) -> (Vec<f64>, f64) {
        (self.centres.clone(), 0.0)
    }
}

/// Cholesky factors under the Riemannian metric.
pub struct Curved<'a> {
    pub stack: &'a Stack,
    pub centres: Vec<Centre>,
}

impl Space for Curved<'_> {
    fn squares(&self, exec: &Exec) -> Result<Vec<f64>> {
        let (subjects, clusters) = (self.stack.subjects(), self.centres.len());
        let pair = |index| (index / clusters, index % clusters);
        if self.centres[0].squares.is_empty() {
            let centres = karcher::positions_of(self.stack, &self.centres);
            return riemannian_squares([self.stack, &centres], subjects * clusters, pair, exec);
        }
        let pairs = (0..subjects * clusters).map(pair);
        Ok(pairs
            .map(|(subject, k)| self.centres[k].squares[subject])
            .collect())
    }

    fn move_centres(&mut self, weights: &[f64], tolerance: f64, exec: &Exec) -> Result<f64> {
        let (stack, clusters) = (self.stack, self.centres.len());
        let before: Vec<_> = self.centres.iter().map(|centre| centre.travelled).collect();
        let groups = self.centres.iter().enumerate().map(|(k, centre)| {
            let members = Members {
                subjects: (0..stack.subjects() as u32).collect(),
                weights: weights[k..].iter().step_by(clusters).copied().collect(),
            };
            (members.weights != centre.members.weights).then_some((members, None))
        });
        let groups = groups.collect();
        karcher::regroup(stack, &mut self.centres, groups, exec)?;
        karcher::settle(stack, &mut self.centres, tolerance, exec)?;
        let moves = self.centres.iter().zip(before);
        Ok(moves
            .map(|(centre, before)| centre.travelled - before)
            .fold(0.0, f64::max))
    }

    fn centres(&self) -> (Vec<f64>, f64) {
        karcher::summary(self.stack, &self.centres)
    }
}
