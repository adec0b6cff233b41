//! The objective and its gradient at a centre, summed over members.

use crate::compute::exec::{Exec, runs};
use crate::compute::kernels::{self, LANES};
use crate::hpd::solver::{Pass, Solver, Solvers, chunk_size, rows};
use crate::hpd::{Shape, Stack};
use crate::{Result, vectorized};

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

    /// The weighted mean of their coordinates.
    pub fn average(&self, stack: &Stack) -> Vec<f64> {
        let subjects = self.subjects.iter().map(|subject| *subject as usize);
        stack.average(subjects.zip(self.weights.iter().copied()))
    }
}

/// Weighted sums over members, as seen from one centre.
#[derive(Default)]
pub struct Pull {
    pub weight: f64,
    /// Of squared distances.
    pub objective: f64,
    /// Of the coordinates of logarithms.
    pub gradient: Vec<f64>,
    /// Of the estimated curvature of the objective, for each position.
    pub curvature: Vec<f64>,
}

/// The pull of some members, and their squared distances.
pub type Measured = (Pull, Vec<f64>);

impl Pull {
    pub fn add(&mut self, other: Self) {
        if self.gradient.is_empty() {
            *self = other;
            return;
        }
        self.weight += other.weight;
        self.objective += other.objective;
        add_scaled(&mut self.gradient, &other.gradient, 1.0);
        add_scaled(&mut self.curvature, &other.curvature, 1.0);
    }

    pub fn error(&self) -> f64 {
        dot(&self.gradient, &self.gradient).sqrt() / self.weight
    }
}

/// Measures each set of members from its centre.
pub fn measure(
    stack: &Stack,
    views: Vec<(&[f64], &Members)>,
    exec: &Exec,
) -> Result<Vec<Measured>> {
    let counts = || views.iter().map(|(_, members)| members.subjects.len());
    let (total, work) = (counts().sum(), stack.positions * stack.shape.work());
    let solvers = Solvers::new(stack.shape, Pass::Functions, total * stack.positions, exec);
    // Each item returns a gradient as large as a subject. With an item of at least one member for
    // each centre, those never outweigh the subjects.
    let size = chunk_size(total, work)
        .max(views.len())
        .next_multiple_of(solvers.batch);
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
            let pull = solvers.lend(|solver| {
                let members = (&subjects[..squares.len()], &weights[..squares.len()]);
                measure_run(
                    (solver, solvers.batch),
                    stack,
                    centre,
                    members,
                    squares,
                    exec,
                )
            });
            Ok((view, pull?))
        },
    )?;
    let mut pulls: Vec<_> = views.iter().map(|_| Pull::default()).collect();
    parts
        .into_iter()
        .for_each(|(view, part)| pulls[view].add(part));
    Ok(pulls.into_iter().zip(squares).collect())
}

/// The pull of some members, whose squared distances are added to `squares`.
fn measure_run(
    (solver, batch_size): (&mut dyn Solver, usize),
    stack: &Stack,
    centre: &[f64],
    (subjects, weights): (&[u32], &[f64]),
    squares: &mut [f64],
    exec: &Exec,
) -> Result<Pull> {
    let shape = stack.shape;
    let mut pull = Pull::default();
    for (position, factor) in centre.chunks(shape.coordinates()).enumerate() {
        exec.check()?;
        solver.set_centres(&[factor; LANES]);
        let mut curvature = 0.0;
        for batch in runs(0..squares.len(), batch_size) {
            let matrix =
                |member| stack.matrix(subjects[member] as usize * stack.positions + position);
            let mut shares = [0.0; LANES];
            shares[..batch.len()].copy_from_slice(&weights[batch.clone()]);
            let [square, trace] = solver.compare(&rows(&batch, matrix), Some(shares))?;
            for (lane, total) in squares[batch].iter_mut().enumerate() {
                *total += square[lane];
            }
            let curvatures = mean_curvatures(shape, square, trace);
            curvature += (0..LANES)
                .map(|lane| shares[lane] * curvatures[lane])
                .sum::<f64>();
        }
        solver.take_sum(&mut pull.gradient);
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

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    vectorized!(simd => kernels::dot(simd, a, b))
}

pub fn add_scaled(sum: &mut [f64], values: &[f64], factor: f64) {
    for (sum, value) in sum.iter_mut().zip(values) {
        *sum += factor * value;
    }
}
