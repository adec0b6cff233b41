//! Weighted means, and the descent to the Riemannian (Karcher) mean.
//!
//! At a centre F Fᴴ the gradient is G = Σ w log(F⁻¹ A F⁻ᴴ) / Σ w, and a step X leads to
//! F exp(X) Fᴴ. The objective is 1-strongly convex, so the centre is within ‖G‖ of the mean.

use std::collections::VecDeque;

use super::solver::{Solver, Solvers};
use super::stack::{chunk_size, rows};
use super::{Form, Metric, Shape, Stack};
use crate::compute::exec::{Exec, runs};
use crate::compute::kernels::{self, LANES};
use crate::{Result, vectorized};

/// The gradient norm at which a mean is finished.
const PRECISION: f64 = 1e-10;
/// The longest step apart from rescaling. Its exponential is well conditioned.
const MAX_REACH: f64 = 8.0;
/// The steps that L-BFGS remembers.
const MEMORY: usize = 8;
/// A step turns the frame F, and with it the gradient. Past this gradient norm, that turn would be
/// mistaken for curvature.
const MAX_REMEMBERED: f64 = 1.0;
/// After this many steps without progress, rounding has the last word.
const PATIENCE: usize = 10;

/// Subjects with weights.
#[derive(Default)]
pub struct Members {
    pub subjects: Vec<u32>,
    pub weights: Vec<f64>,
}

impl Members {
    pub fn push(&mut self, subject: usize, weight: f64) {
        self.subjects.push(subject as u32);
        self.weights.push(weight);
    }
}

/// Weighted sums over members, as seen from one centre.
#[derive(Default)]
struct Pull {
    weight: f64,
    /// Of squared distances.
    objective: f64,
    /// Of the coordinates of logarithms.
    gradient: Vec<f64>,
    /// Of the estimated curvature of the objective, for each position.
    curvature: Vec<f64>,
}

/// The pull of some members, and their squared distances.
type Measured = (Pull, Vec<f64>);

impl Pull {
    fn add(&mut self, other: Self) {
        if self.gradient.is_empty() {
            *self = other;
            return;
        }
        self.weight += other.weight;
        self.objective += other.objective;
        add_scaled(&mut self.gradient, &other.gradient, 1.0);
        add_scaled(&mut self.curvature, &other.curvature, 1.0);
    }

    fn error(&self) -> f64 {
        dot(&self.gradient, &self.gradient).sqrt() / self.weight
    }
}

/// A centre on its way to the mean of its members.
pub struct Centre {
    /// The Cholesky factor at each position.
    pub factors: Vec<f64>,
    pub members: Members,
    /// The squared distance of each member; empty from a change of members until the next step.
    pub squares: Vec<f64>,
    /// The length of all steps so far.
    pub travelled: f64,
    pull: Pull,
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
    fn propose(&self, shape: Shape) -> Vec<f64> {
        let mut step = vec![0.0; self.factors.len()];
        add_scaled(&mut step, &self.pull.gradient, 1.0 / self.pull.weight);
        let rescaling = remove_traces(&mut step, shape);
        let mut shares = Vec::with_capacity(MEMORY);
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

    /// Takes a step, given what was measured at its end, unless it overshot.
    fn advance(
        &mut self,
        mut step: Vec<f64>,
        end: &[f64],
        (pull, squares): Measured,
        shape: Shape,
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
            if self.history.len() == MEMORY {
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

/// A centre's new members, and perhaps how they differ from the old: weights to add.
pub type Regrouping = (Members, Option<Members>);

/// Gives new members to each centre for which there are any.
pub fn regroup(
    stack: &Stack,
    centres: &mut [Centre],
    groups: Vec<Option<Regrouping>>,
    exec: &Exec,
) -> Result<()> {
    let mut changed = Vec::new();
    for (centre, group) in centres.iter_mut().zip(groups) {
        let Some((members, changes)) = group else {
            continue;
        };
        let changes = changes.filter(|changes| {
            !centre.members.subjects.is_empty() && changes.subjects.len() < members.subjects.len()
        });
        (centre.members, centre.squares) = (members, Vec::new());
        (centre.reach, centre.least_error, centre.idle_steps) = (MAX_REACH, f64::INFINITY, 0);
        changed.push((centre, changes));
    }
    let views = changed.iter().map(|(centre, changes)| {
        (
            &centre.factors[..],
            changes.as_ref().unwrap_or(&centre.members),
        )
    });
    let measured = measure(stack, views.collect(), exec)?;
    for ((centre, changes), (pull, squares)) in changed.into_iter().zip(measured) {
        match changes {
            Some(_) => centre.pull.add(pull),
            None => (centre.pull, centre.squares) = (pull, squares),
        }
    }
    Ok(())
}

/// Moves the centres until each [is settled](Centre::is_settled).
pub fn settle(stack: &Stack, centres: &mut [Centre], tolerance: f64, exec: &Exec) -> Result<()> {
    let mut moving: Vec<_> = centres.iter_mut().collect();
    loop {
        moving.retain(|centre| !centre.is_settled(tolerance));
        if moving.is_empty() {
            return Ok(());
        }
        let steps = moving.iter().flat_map(|centre| centre.propose(stack.shape));
        let steps = Stack {
            form: Form::Log,
            ..stack.with_values(steps.collect())
        };
        let starts = positions_of(stack, moving.iter().map(|centre| &**centre));
        let ends = steps.map(stack.shape.coordinates(), exec, |solver, batch, out| {
            solver.transform(&rows(&batch, |index| starts.matrix(index)))?;
            solver.store(Form::Factor, out)
        })?;
        let ends = ends.chunks(stack.width());
        let views = ends
            .clone()
            .zip(moving.iter().map(|centre| &centre.members));
        let outcomes = ends.zip(measure(stack, views.collect(), exec)?);
        for (index, (end, measured)) in outcomes.enumerate() {
            moving[index].advance(steps.subject(index).to_vec(), end, measured, stack.shape);
        }
    }
}

/// Where the centres are, as subjects like those of `stack`.
pub fn positions_of<'a>(stack: &Stack, centres: impl IntoIterator<Item = &'a Centre>) -> Stack {
    let factors = centres.into_iter().flat_map(|centre| &centre.factors);
    stack.with_values(factors.copied().collect())
}

/// The factors of all centres, and their greatest error.
pub fn summary(stack: &Stack, centres: &[Centre]) -> (Vec<f64>, f64) {
    let error = centres.iter().map(Centre::error).fold(0.0, f64::max);
    (positions_of(stack, centres).values, error)
}

/// The weighted mean of the subjects, and a bound on its distance from the true one.
pub fn mean(stack: &Stack, weights: &[f64], metric: Metric, exec: &Exec) -> Result<(Stack, f64)> {
    let average = stack.average(weights);
    if metric != Metric::Riemannian {
        return Ok((stack.with_values(average), 0.0));
    }
    let mut members = Members::default();
    for (subject, weight) in weights
        .iter()
        .enumerate()
        .filter(|(_, weight)| **weight > 0.0)
    {
        members.push(subject, *weight);
    }
    let mut centres = [Centre::new(&average)];
    regroup(stack, &mut centres, vec![Some((members, None))], exec)?;
    settle(stack, &mut centres, 0.0, exec)?;
    Ok((positions_of(stack, &centres), centres[0].error()))
}

/// Measures each set of members from its centre.
fn measure(stack: &Stack, views: Vec<(&[f64], &Members)>, exec: &Exec) -> Result<Vec<Measured>> {
    let counts = || views.iter().map(|(_, members)| members.subjects.len());
    let (total, work) = (counts().sum(), stack.positions * stack.shape.work());
    let (solvers, size) = (Solvers::new(stack.shape, exec), chunk_size(total, work));
    let mut squares: Vec<_> = counts().map(|count| vec![0.0; count]).collect();
    let mut items = Vec::new();
    for (view, squares) in squares.iter_mut().enumerate() {
        items.extend(
            squares
                .chunks_mut(size)
                .enumerate()
                .map(|chunk| (view, chunk)),
        );
    }
    let parts = exec.map(
        items.into_iter(),
        total * work,
        |(view, (chunk, squares))| {
            let (centre, members) = views[view];
            let (subjects, weights) = (
                &members.subjects[chunk * size..],
                &members.weights[chunk * size..],
            );
            Ok((
                view,
                solvers.lend(|solver| {
                    measure_run(solver, stack, centre, subjects, weights, squares, exec)
                })?,
            ))
        },
    )?;
    let mut pulls: Vec<_> = views.iter().map(|_| Pull::default()).collect();
    parts
        .into_iter()
        .for_each(|(view, part)| pulls[view].add(part));
    Ok(pulls.into_iter().zip(squares).collect())
}

/// The pull of as many of the subjects as there are `squares` to fill.
fn measure_run(
    solver: &mut dyn Solver,
    stack: &Stack,
    centre: &[f64],
    subjects: &[u32],
    weights: &[f64],
    squares: &mut [f64],
    exec: &Exec,
) -> Result<Pull> {
    let (shape, weights) = (stack.shape, &weights[..squares.len()]);
    let mut pull = Pull::default();
    for (position, factor) in centre.chunks(shape.coordinates()).enumerate() {
        exec.check()?;
        solver.set_centres(&[factor; LANES]);
        let (mut sums, mut curvature) = (vec![[0.0; LANES]; factor.len()], 0.0);
        for batch in runs(0..squares.len(), LANES) {
            let matrix =
                |member| stack.matrix(subjects[member] as usize * stack.positions + position);
            let mut shares = [0.0; LANES];
            shares[..batch.len()].copy_from_slice(&weights[batch.clone()]);
            let [square, trace] =
                solver.compare(&rows(&batch, matrix), Some((shares, &mut sums)))?;
            for (lane, total) in squares[batch].iter_mut().enumerate() {
                *total += square[lane];
            }
            let curvatures = mean_curvatures(shape, square, trace);
            curvature += (0..LANES)
                .map(|lane| shares[lane] * curvatures[lane])
                .sum::<f64>();
        }
        pull.gradient
            .extend(sums.iter().map(|lanes| lanes.iter().sum::<f64>()));
        pull.curvature.push(curvature);
    }
    (pull.weight, pull.objective) = (weights.iter().sum(), dot(weights, squares));
    Ok(pull)
}

/// About the mean eigenvalue of the Hessian of half a squared distance, over traceless directions.
///
/// It is 1 on the diagonal, and (x/2) coth(x/2) ≈ √(1 + x²/6) where two logarithms differ by x.
fn mean_curvatures(shape: Shape, square: [f64; LANES], trace: [f64; LANES]) -> [f64; LANES] {
    let order = shape.order as f64;
    let off_diagonal = 1.0 / (1.0 + 2.0 / (shape.parts() as f64 * order));
    let (per_order, per_pair) = (order.recip(), (3.0 * (order - 1.0).max(1.0)).recip());
    std::array::from_fn(|lane| {
        let scatter = square[lane] - trace[lane] * trace[lane] * per_order;
        1.0 + off_diagonal * ((1.0 + scatter * per_pair).sqrt() - 1.0)
    })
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

fn dot(a: &[f64], b: &[f64]) -> f64 {
    vectorized!(simd => kernels::dot(simd, a, b))
}

fn add_scaled(sum: &mut [f64], values: &[f64], factor: f64) {
    for (sum, value) in sum.iter_mut().zip(values) {
        *sum += factor * value;
    }
}
