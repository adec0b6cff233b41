//! Fuzzy k-means (Bezdek), in any space that has distances and weighted means.
//!
//! Tables have a row for each subject and a column for each centre.

use super::memberships::{to_memberships, to_weights};
use super::solution::{Options, Solution};
use crate::compute::exec::{Exec, runs};
use crate::compute::kernels::{self, LANES, Panel};
use crate::hpd::Stack;
use crate::hpd::distance::riemannian_squares;
use crate::hpd::mean::{self, Centre, Members};
use crate::hpd::solver::{chunk_size, rows};
use crate::{Result, vectorized};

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
        (
            clusters,
            chunk_size(subjects, work).next_multiple_of(LANES),
            subjects * work,
        )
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
            let mean = stack.average(weights[k..].iter().step_by(clusters).copied().enumerate());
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
            let centres = mean::positions_of(self.stack, &self.centres);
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
        mean::regroup(stack, &mut self.centres, groups, exec)?;
        mean::settle(stack, &mut self.centres, tolerance, exec)?;
        let moves = self.centres.iter().zip(before);
        Ok(moves
            .map(|(centre, before)| centre.travelled - before)
            .fold(0.0, f64::max))
    }

    fn centres(&self) -> (Vec<f64>, f64) {
        mean::summary(self.stack, &self.centres)
    }
}
