//! Checked matrices, and the changes between their forms.

use std::ops::Range;

use super::solver::{Health, Rows, Solver, Solvers};
use super::{Form, Shape};
use crate::compute::data::Data;
use crate::compute::exec::{Exec, runs};
use crate::compute::kernels::{self, LANES};
use crate::{Error, Result, vectorized};

/// Asymmetry up to this share of the entries' scale is single-precision rounding.
const MAX_ASYMMETRY: f64 = 2e-5;
/// The quotient of two matrices must fit an `f64`, whatever their condition.
const DIAGONAL_LIMITS: Range<f64> = 1e-100..1e100;

/// The most that rounding in a decomposition makes of an entry that should be zero.
const DECOMPOSED_ZERO: f64 = 1e-10;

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
    /// The share by which each matrix is moved to the multiple of the identity with its trace.
    pub shrinkage: f64,
    /// The name of the argument, for errors.
    pub name: &'a str,
    /// The lengths of the argument's axes before the last two, for errors.
    pub axes: &'a [usize],
}

/// Subjects, as the coordinates of their matrices.
#[derive(Clone)]
pub struct Stack {
    /// The size and field of each matrix.
    pub shape: Shape,
    /// The matrices of one subject.
    pub positions: usize,
    /// What the coordinates list.
    pub form: Form,
    /// One row of [`width`](Self::width) coordinates for each subject.
    pub values: Vec<f64>,
}

impl Stack {
    /// Checks that every matrix is Hermitian and positive definite, and takes its coordinates.
    pub fn read(input: &Input, form: Form, exec: &Exec) -> Result<Self> {
        let (shape, count) = (input.shape, input.axes.iter().product());
        let values = in_batches(
            shape,
            count,
            shape.coordinates(),
            exec,
            |solver, batch, out| {
                let health = input.read(solver, batch.clone(), input.shrinkage)?;
                match (0..batch.len()).find_map(|lane| Some((lane, input.fault(&health, lane)?))) {
                    Some((lane, fault)) => Err(input.explain(solver, batch.start + lane, fault)?),
                    None => solver.store(form, out),
                }
            },
        )?;
        Ok(Self {
            shape,
            positions: input.positions,
            form,
            values,
        })
    }

    /// Other subjects of the same shape and form.
    pub fn with_values(&self, values: Vec<f64>) -> Self {
        Self { values, ..*self }
    }

    /// The same matrices in another form.
    pub fn convert(&self, form: Form, exec: &Exec) -> Result<Self> {
        if form == self.form {
            return Ok(self.clone());
        }
        let width = self.shape.coordinates();
        let values = self.map(width, exec, |solver, _, out| solver.store(form, out))?;
        Ok(Self {
            form,
            ..self.with_values(values)
        })
    }

    /// The coordinates, as rows to cluster or to test, from input of precision `epsilon`.
    ///
    /// A coordinate that varies only by rounding, such as the diagonal of correlation matrices, is
    /// made constant, so that no test takes the rounding for data.
    pub fn into_data(mut self, epsilon: f64) -> Result<Data> {
        let width = self.width();
        let (first, others) = self.values.split_at_mut(width);
        let diagonal = self.shape.diagonal().map(|j| first[j]);
        let zero = match self.form {
            Form::Entries | Form::Factor => 0.0,
            Form::Log => DECOMPOSED_ZERO,
            Form::Root => DECOMPOSED_ZERO * diagonal.fold(f64::INFINITY, f64::min),
        };
        let rounding = |value: f64| {
            if value < zero {
                zero
            } else {
                8.0 * epsilon * value
            }
        };
        let mut constant: Vec<_> = (0..width).collect();
        for row in others.chunks(width) {
            constant.retain(|j| (row[*j] - first[*j]).abs() <= rounding(first[*j].abs()));
            if constant.is_empty() {
                return Data::from_vec(self.values, width);
            }
        }
        for row in others.chunks_mut(width) {
            constant.iter().for_each(|j| row[*j] = first[*j]);
        }
        Data::from_vec(self.values, width)
    }

    /// The full matrices, laid out as [`Values`] are.
    pub fn matrices(&self, exec: &Exec) -> Result<Vec<f64>> {
        self.map(self.shape.values(), exec, |solver, _, out| {
            solver.write(out)
        })
    }

    /// The coordinates of one subject.
    pub fn width(&self) -> usize {
        self.positions * self.shape.coordinates()
    }

    /// The number of subjects, S.
    pub fn subjects(&self) -> usize {
        self.values.len() / self.width()
    }

    /// One subject.
    pub fn subject(&self, index: usize) -> &[f64] {
        &self.values[index * self.width()..][..self.width()]
    }

    /// The weighted mean of the subjects' coordinates.
    pub(super) fn average<'a>(&self, weights: impl IntoIterator<Item = &'a f64>) -> Vec<f64> {
        let (mut sums, mut total) = (vec![0.0; self.width()], 0.0);
        vectorized!(simd => for (subject, weight) in self.values.chunks(self.width()).zip(weights) {
            kernels::add_scaled(simd, &mut sums, subject, *weight);
            total += weight;
        });
        sums.iter_mut().for_each(|sum| *sum /= total);
        sums
    }

    /// One matrix, counted over all subjects and positions.
    pub(super) fn matrix(&self, index: usize) -> &[f64] {
        let width = self.shape.coordinates();
        &self.values[index * width..][..width]
    }

    /// Loads each batch of matrices, and lets `finish` write `width` numbers for each matrix.
    pub(super) fn map(
        &self,
        width: usize,
        exec: &Exec,
        finish: impl Fn(&mut dyn Solver, Range<usize>, &mut [f64]) -> Result<()> + Sync,
    ) -> Result<Vec<f64>> {
        let count = self.subjects() * self.positions;
        in_batches(self.shape, count, width, exec, |solver, batch, out| {
            solver.load(self.form, &rows(&batch, |index| self.matrix(index)))?;
            finish(solver, batch, out)
        })
    }
}

/// The matrices of a batch. Spare lanes repeat the last.
pub fn rows<'a>(batch: &Range<usize>, matrix: impl Fn(usize) -> &'a [f64]) -> Rows<'a> {
    std::array::from_fn(|lane| matrix((batch.start + lane).min(batch.end - 1)))
}

/// How many of `count` things, each of `work` multiply-adds, make one item of a parallel pass.
pub fn chunk_size(count: usize, work: usize) -> usize {
    let total = (count * work / 64).clamp(1 << 17, 1 << 25);
    total.div_ceil(work).next_multiple_of(LANES)
}

/// Runs `task` on `count` matrices, eight at a time, and joins the `width` numbers of each.
pub fn in_batches(
    shape: Shape,
    count: usize,
    width: usize,
    exec: &Exec,
    task: impl Fn(&mut dyn Solver, Range<usize>, &mut [f64]) -> Result<()> + Sync,
) -> Result<Vec<f64>> {
    let mut values = vec![0.0; count * width];
    let (solvers, size) = (Solvers::new(shape, exec), chunk_size(count, shape.work()));
    let chunks = values.chunks_mut(size * width).enumerate();
    exec.map(chunks, count * shape.work(), |(chunk, out)| {
        let batches = runs(chunk * size..count, LANES);
        let mut batches = batches.zip(out.chunks_mut(LANES * width));
        solvers.lend(|solver| batches.try_for_each(|(batch, out)| task(solver, batch, out)))
    })?;
    Ok(values)
}

enum Fault {
    NotFinite,
    NotHermitian(f64),
    NotDefinite,
    OutOfRange,
}

impl Input<'_> {
    fn read(&self, solver: &mut dyn Solver, batch: Range<usize>, shrinkage: f64) -> Result<Health> {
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
                let health = self.read(solver, index..index + 1, shrinkage)?;
                let cause = if health.diagonal.map(|bound| bound[0]) == [0.0; 2] {
                    "has only zeros on its diagonal"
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
