//! Subjects as coordinates, and the changes between their forms.

use std::ops::Range;

use super::solver::{Pass, Solver, Solvers, rows};
use super::{Form, Shape};
use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::kernels;
use crate::{Result, vectorized};

/// The most that rounding in a decomposition makes of an entry that should be zero.
const DECOMPOSED_ZERO: f64 = 1e-10;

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

    /// The full matrices, laid out as [`Values`](super::Values) are.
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

    /// The weighted mean of the coordinates of some subjects.
    pub(super) fn average(&self, weights: impl Iterator<Item = (usize, f64)>) -> Vec<f64> {
        let (mut sums, mut total) = (vec![0.0; self.width()], 0.0);
        vectorized!(simd => for (subject, weight) in weights {
            kernels::add_scaled(simd, &mut sums, self.subject(subject), weight);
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
        Solvers::new(self.shape, Pass::Functions, count, exec).map(
            count,
            width,
            |solver, batch, out| {
                solver.load(self.form, &rows(&batch, |index| self.matrix(index)))?;
                finish(solver, batch, out)
            },
        )
    }
}
