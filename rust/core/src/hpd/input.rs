//! Matrices as the user gave them, their checks, and the errors that explain a bad one.

use std::ops::Range;

use super::solver::{Health, Pass, Solver, Solvers, rows};
use super::{Form, Shape, Stack};
use crate::compute::exec::Exec;
use crate::{Error, Result};

/// Asymmetry up to this share of the entries' scale is single-precision rounding.
const MAX_ASYMMETRY: f64 = 2e-5;
/// The quotient of two matrices must fit an `f64`, whatever their condition.
const DIAGONAL_LIMITS: Range<f64> = 1e-100..1e100;

/// Full matrices in row-major order, with the parts of complex entries interleaved.
#[derive(Clone, Copy)]
pub enum Values<'a> {
    /// In double precision.
    Double(&'a [f64]),
    /// In single precision.
    Single(&'a [f32]),
}

/// Matrices as the user gave them.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    /// The entries.
    pub values: Values<'a>,
    /// The size and field of each matrix.
    pub shape: Shape,
    /// The matrices of one subject.
    pub positions: usize,
    /// The share by which each matrix is moved to its own diagonal.
    pub shrinkage: f64,
    /// The name of the argument, for errors.
    pub name: &'a str,
    /// The lengths of the argument's axes before the last two, for errors.
    pub axes: &'a [usize],
}

enum Fault {
    NotFinite,
    NotHermitian(f64),
    NotDefinite,
    OutOfRange,
}

impl Input<'_> {
    /// Checks that every matrix is Hermitian and positive definite, and takes its coordinates.
    pub fn read(&self, form: Form, exec: &Exec) -> Result<Stack> {
        let (shape, count) = (self.shape, self.axes.iter().product());
        let pass = match form {
            Form::Entries | Form::Factor => Pass::Plain,
            Form::Log | Form::Root => Pass::Functions,
        };
        // The solver does not depend on the count, so that equal matrices get equal coordinates.
        let solvers = Solvers::new(shape, pass, usize::MAX, exec);
        let values = solvers.map(count, shape.coordinates(), |solver, batch, out| {
            let health = self.load(solver, batch.clone(), self.shrinkage)?;
            match (0..batch.len()).find_map(|lane| Some((lane, self.fault(&health, lane)?))) {
                Some((lane, fault)) => Err(self.explain(solver, batch.start + lane, fault)?),
                None => solver.store(form, out),
            }
        })?;
        Ok(Stack {
            shape,
            positions: self.positions,
            form,
            values,
        })
    }

    fn load(&self, solver: &mut dyn Solver, batch: Range<usize>, shrinkage: f64) -> Result<Health> {
        let size = self.shape.values();
        let span = batch.start * size..batch.end * size;
        let widened: Vec<f64>;
        let values = match self.values {
            Values::Double(values) => &values[span],
            Values::Single(values) => {
                widened = values[span].iter().copied().map(f64::from).collect();
                &widened
            }
        };
        let rows = rows(&(0..batch.len()), |index| &values[index * size..][..size]);
        solver.read(&rows, shrinkage)
    }

    /// The precision of the entries.
    pub fn epsilon(&self) -> f64 {
        match self.values {
            Values::Double(_) => f64::EPSILON,
            Values::Single(_) => f32::EPSILON.into(),
        }
    }

    fn fault(&self, health: &Health, lane: usize) -> Option<Fault> {
        let asymmetry = health.asymmetry[lane];
        let diagonal = health.diagonal.map(|bound| bound[lane]);
        let rounding = 2.0 * self.epsilon() * (self.shape.order as f64).sqrt();
        if asymmetry.is_nan() {
            Some(Fault::NotFinite)
        } else if diagonal[0] <= 0.0 {
            Some(Fault::NotDefinite)
        } else if !diagonal.iter().all(|bound| DIAGONAL_LIMITS.contains(bound)) {
            Some(Fault::OutOfRange)
        } else if asymmetry > MAX_ASYMMETRY * MAX_ASYMMETRY {
            Some(Fault::NotHermitian(asymmetry.sqrt()))
        } else if health.definiteness[lane] > rounding {
            None
        } else {
            Some(Fault::NotDefinite)
        }
    }

    fn explain(&self, solver: &mut dyn Solver, index: usize, fault: Fault) -> Result<Error> {
        let cause = match fault {
            Fault::NotFinite => "has NaN or infinite entries".into(),
            Fault::NotHermitian(asymmetry) => format!(
                "is not Hermitian (symmetric, if real): it differs from its conjugate transpose \
                 by {asymmetry:.1e} of its scale"
            ),
            Fault::OutOfRange => format!(
                "must have its diagonal between {:e} and {:e}: rescale it",
                DIAGONAL_LIMITS.start, DIAGONAL_LIMITS.end
            ),
            Fault::NotDefinite => {
                // What a little shrinkage mends has no eigenvalue far below zero.
                let shrinkage = self.shrinkage.max(1e-4);
                let health = self.load(solver, index..index + 1, shrinkage)?;
                let cause = if health.diagonal.map(|bound| bound[0]) == [0.0; 2] {
                    "has only zeros on its diagonal"
                } else if health.diagonal[0][0] == 0.0 {
                    "has a zero on its diagonal, as a flat channel gives. Shrinkage cannot mend \
                     that: drop the channel, or this subject"
                } else if health.diagonal[0][0] > 0.0 && health.definiteness[0] > 0.0 {
                    "is singular (rank-deficient) to within rounding, as the covariance of \
                     average-referenced channels or of too few samples is. Set shrinkage, such as \
                     shrinkage=0.01, or drop the redundant channels"
                } else {
                    "is indefinite, with a negative eigenvalue"
                };
                format!("is not positive definite: it {cause}")
            }
        };
        let mut stride: usize = self.axes.iter().product();
        let subscripts = self.axes.iter().map(|length| {
            stride /= length;
            (index / stride % length).to_string()
        });
        let name = match subscripts.collect::<Vec<_>>().join(", ") {
            subscripts if subscripts.is_empty() => self.name.into(),
            subscripts => format!("{}[{subscripts}]", self.name),
        };
        Ok(Error::Invalid(format!("{name} {cause}")))
    }
}
