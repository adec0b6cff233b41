//! One centre, and its L-BFGS steps towards the mean of its members.

use std::collections::VecDeque;

use super::pull::{Measured, Members, Pull, add_scaled, dot};
use crate::hpd::Shape;

/// The gradient norm at which a mean is finished.
const PRECISION: f64 = 1e-10;
/// The longest step apart from rescaling. Its exponential is well conditioned.
const MAX_REACH: f64 = 8.0;
/// A step turns the frame F, and with it the gradient. Past this gradient norm, that turn would be
/// mistaken for curvature.
const MAX_REMEMBERED: f64 = 1.0;
/// After this many steps without progress, rounding has the last word.
const PATIENCE: usize = 10;

/// A centre on its way to the mean of its members.
pub struct Centre {
    /// The Cholesky factor at each position.
    pub factors: Vec<f64>,
    pub members: Members,
    /// The squared distance of each member; empty from a change of members until the next step.
    pub squares: Vec<f64>,
    /// The length of all steps so far.
    pub travelled: f64,
    pub(super) pull: Pull,
    /// Recent steps, each with the fall in the gradient that it brought.
    history: VecDeque<[Vec<f64>; 2]>,
    reach: f64,
    least_error: f64,
    idle_steps: usize,
}

impl Centre {
    /// A centre without members.
    pub fn new(factors: &[f64]) -> Self {
        Self {
            factors: factors.to_vec(),
            members: Members::default(),
            squares: Vec::new(),
            travelled: 0.0,
            pull: Pull::default(),
            history: VecDeque::new(),
            reach: MAX_REACH,
            least_error: f64::INFINITY,
            idle_steps: 0,
        }
    }

    /// Takes new members. The caller brings `pull` up to date.
    pub(super) fn adopt(&mut self, members: Members) {
        (self.members, self.squares) = (members, Vec::new());
        (self.reach, self.least_error, self.idle_steps) = (MAX_REACH, f64::INFINITY, 0);
    }

    /// A bound on the distance to the mean.
    pub fn error(&self) -> f64 {
        self.pull.error()
    }

    /// Whether the error is within `tolerance` of the members' spread, or as small as it gets.
    pub fn is_settled(&self, tolerance: f64) -> bool {
        let spread = (self.pull.objective / self.pull.weight).sqrt();
        let rounding = 8.0 * f64::EPSILON * (self.factors.len() as f64).sqrt();
        let goal = (tolerance * spread).max(PRECISION * spread.min(1.0));
        !self.squares.is_empty() && (self.error() <= goal + rounding || self.idle_steps >= PATIENCE)
    }

    /// The L-BFGS step. Rescaling a matrix is a flat direction, in which the gradient is exact.
    pub(super) fn propose(&self, shape: Shape) -> Vec<f64> {
        let mut step = vec![0.0; self.factors.len()];
        add_scaled(&mut step, &self.pull.gradient, 1.0 / self.pull.weight);
        let rescaling = remove_traces(&mut step, shape);
        let mut shares = Vec::with_capacity(self.history.len());
        for [past, fall] in self.history.iter().rev() {
            let share = dot(past, &step) / dot(past, fall);
            add_scaled(&mut step, fall, -share);
            shares.push(share);
        }
        for (step, curvature) in step
            .chunks_mut(shape.coordinates())
            .zip(&self.pull.curvature)
        {
            let inverse = (self.pull.weight / curvature).clamp(0.0, 1.0);
            step.iter_mut().for_each(|value| *value *= inverse);
        }
        for ([past, fall], share) in self.history.iter().zip(shares.into_iter().rev()) {
            let correction = share - dot(fall, &step) / dot(past, fall);
            add_scaled(&mut step, past, correction);
        }
        let length = longest(&step, shape);
        if length > self.reach {
            step.iter_mut()
                .for_each(|value| *value *= self.reach / length);
        }
        for (step, rescaling) in step.chunks_mut(shape.coordinates()).zip(rescaling) {
            shape.diagonal().for_each(|index| step[index] += rescaling);
        }
        step
    }

    /// Takes a step, given what was measured at its end, unless it overshot. L-BFGS remembers
    /// the last `memory` steps.
    pub(super) fn advance(
        &mut self,
        mut step: Vec<f64>,
        end: &[f64],
        (pull, squares): Measured,
        shape: Shape,
        memory: usize,
    ) {
        let (error, distance) = (pull.error(), dot(&step, &step).sqrt());
        let gain = self.pull.objective - pull.objective;
        let noise = 1e-8 * pull.objective + PRECISION * PRECISION * pull.weight;
        // Near the mean, rounding hides the gain, and only the gradient shows progress.
        let is_better = match dot(&self.pull.gradient, &step) {
            expected if expected > noise => gain > 0.4 * expected,
            _ => error < self.error(),
        };
        remove_traces(&mut step, shape);
        self.idle_steps += 1;
        if !is_better && !self.squares.is_empty() {
            self.reach = longest(&step, shape) / 3.0;
            self.history.clear();
            return;
        }
        let mut fall = vec![0.0; step.len()];
        add_scaled(&mut fall, &self.pull.gradient, 1.0 / self.pull.weight);
        add_scaled(&mut fall, &pull.gradient, -1.0 / pull.weight);
        remove_traces(&mut fall, shape);
        if self.error() > MAX_REMEMBERED {
            self.history.clear();
        } else if dot(&step, &fall) > 0.5 * dot(&step, &step) {
            // The curvature is at least 1, so a pair that shows much less is rounding.
            if self.history.len() == memory {
                self.history.pop_front();
            }
            self.history.push_back([step, fall]);
        }
        if error < 0.9 * self.least_error || gain > noise {
            (self.least_error, self.idle_steps) = (error.min(self.least_error), 0);
        }
        self.factors.copy_from_slice(end);
        (self.pull, self.squares) = (pull, squares);
        self.reach = MAX_REACH.min(1.5 * self.reach);
        self.travelled += distance;
    }
}

/// Subtracts from each matrix its mean diagonal entry, and returns those.
fn remove_traces(matrices: &mut [f64], shape: Shape) -> Vec<f64> {
    let remove = |matrix: &mut [f64]| {
        let mean = shape.diagonal().map(|index| matrix[index]).sum::<f64>() / shape.order as f64;
        shape.diagonal().for_each(|index| matrix[index] -= mean);
        mean
    };
    matrices
        .chunks_mut(shape.coordinates())
        .map(remove)
        .collect()
}

/// The greatest norm of the matrices.
fn longest(matrices: &[f64], shape: Shape) -> f64 {
    let squares = matrices
        .chunks(shape.coordinates())
        .map(|matrix| dot(matrix, matrix));
    squares.fold(0.0, f64::max).sqrt()
}
