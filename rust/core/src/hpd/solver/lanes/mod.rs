//! The solver for small matrices: eight at once, one in each SIMD lane. Each operation takes
//! milliseconds at most, so none looks for Ctrl-C.

mod eigen;
mod products;
mod square;

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use fearless_simd::{f64x8, prelude::*};

use self::eigen::Eigen;
use self::square::Square;
use super::entry::Entry;
use super::interface::{
    Health, Lanes, MAX_EXPONENT, MAX_FAST_CONDITION, Rows, Solver, with_features,
};
use crate::Result;
use crate::hpd::{Form, Shape, elementary};

pub struct Batch<S: Simd, const P: usize> {
    simd: S,
    shape: Shape,
    /// Input and output, as the caller lays them out.
    packed: Vec<f64x8<S>>,
    matrix: Square<S, P>,
    has_matrix: bool,
    /// A Cholesky factor, by rows.
    factor: Square<S, P>,
    has_factor: bool,
    /// A Cholesky factor, by columns.
    columns: Square<S, P>,
    eigen: Eigen<S, P>,
    line: Vec<Entry<S, P>>,
    /// The weighted logarithms since the last `take_sum`.
    sums: Vec<f64x8<S>>,
}

impl<S: Simd, const P: usize> Batch<S, P> {
    pub fn new(simd: S, shape: Shape) -> Self {
        Self {
            simd,
            shape,
            packed: vec![f64x8::splat(simd, 0.0); shape.values()],
            matrix: Square::new(simd, shape.order),
            has_matrix: false,
            factor: Square::new(simd, shape.order),
            has_factor: false,
            columns: Square::new(simd, shape.order),
            eigen: Eigen::new(simd, shape.order),
            line: vec![Entry::zero(simd); shape.order],
            sums: Vec::new(),
        }
    }

    fn gather(&mut self, rows: &Rows) {
        with_features!(self.simd, {
            square::gather(self.simd, rows, &mut self.packed[..rows[0].len()]);
        })
    }

    fn scatter(&self, width: usize, out: &mut [f64]) {
        with_features!(self.simd, {
            square::scatter(&self.packed[..width], out);
        })
    }

    fn need_factor(&mut self) {
        if !std::mem::replace(&mut self.has_factor, true) {
            products::cholesky(self.simd, &self.matrix, &mut self.factor);
        }
    }

    fn need_matrix(&mut self) {
        if !std::mem::replace(&mut self.has_matrix, true) {
            self.transpose_factor();
            self.multiply_columns();
        }
    }

    fn transpose_factor(&mut self) {
        with_features!(self.simd, {
            for j in 0..self.shape.order {
                self.columns[j][..j].fill(Entry::zero(self.simd));
                for i in j..self.shape.order {
                    self.columns[j][i] = self.factor[i][j];
                }
            }
        })
    }

    fn multiply_columns(&mut self) {
        let (matrix, line) = (&mut self.matrix, &mut self.line);
        products::outer_sum(self.simd, &self.columns, None, matrix, line)
    }

    /// Makes the matrix that has the current eigenvectors and eigenvalues.
    fn compose(&mut self) {
        let (vectors, values) = (&self.eigen.vectors, Some(&self.eigen.values[..]));
        let (matrix, line) = (&mut self.matrix, &mut self.line);
        products::outer_sum(self.simd, vectors, values, matrix, line)
    }

    /// Decomposes a positive-definite `matrix` whose factor is in `columns`.
    fn decompose_definite(&mut self, with_vectors: bool) {
        with_features!(self.simd, {
            let (simd, eigen) = (self.simd, &mut self.eigen);
            eigen::decompose(simd, &mut self.matrix, eigen, with_vectors);
            let (mut least, mut greatest) = (eigen.values[0], eigen.values[0]);
            for value in &eigen.values {
                (least, greatest) = (least.min(*value), greatest.max(*value));
            }
            let delicate = greatest.simd_gt(least * MAX_FAST_CONDITION);
            if delicate.any_true() {
                eigen::decompose_factor(simd, &mut self.columns, delicate, eigen);
            }
        })
    }
}

impl<S: Simd, const P: usize> Solver for Batch<S, P> {
    fn read(&mut self, rows: &Rows, shrinkage: f64) -> Result<Health> {
        with_features!(self.simd, {
            let (simd, order) = (self.simd, self.shape.order);
            self.gather(rows);
            let (packed, matrix) = (&self.packed, &mut self.matrix);
            let zero = f64x8::splat(simd, 0.0);
            let (mut asymmetry, mut not_finite) = (zero, zero);
            let (mut least, mut greatest) = (zero + f64::INFINITY, zero);
            let (half, inverses) = (zero + (1.0 - shrinkage) / 2.0, &mut self.eigen.values);
            for i in 0..order {
                let diagonal = packed[P * i * (order + 1)];
                (least, greatest) = (least.min(diagonal), greatest.max(diagonal));
                inverses[i] = diagonal.recip();
                let mut worst = zero;
                for (j, out) in matrix[i][..=i].iter_mut().enumerate() {
                    let lower = Entry::<S, P>::load(&packed[P * (i * order + j)..]);
                    let upper = Entry::load(&packed[P * (j * order + i)..]).conj();
                    let gap = lower.minus(upper);
                    not_finite += (gap.0[0] + gap.0[P - 1]) * 0.0;
                    worst = worst.max(gap.square() * inverses[j]);
                    *out = lower.scale(half).add_scaled(upper, half);
                }
                asymmetry = asymmetry.max(worst * inverses[i]);
                matrix[i][i] = Entry::real(diagonal);
            }
            let pivot = products::cholesky(simd, matrix, &mut self.factor);
            let eigenvalue = products::least_eigenvalue(simd, matrix, &self.factor, &mut self.line);
            let delicate = eigenvalue.simd_lt(MAX_FAST_CONDITION.recip());
            if delicate.any_true() {
                let room = [&mut self.columns, &mut self.eigen.vectors];
                products::refine_cholesky(simd, matrix, &mut self.factor, delicate, room);
            }
            (self.has_matrix, self.has_factor) = (true, true);
            let asymmetry = asymmetry.simd_gt(0.0).select(asymmetry, zero) + not_finite;
            Ok(Health {
                asymmetry: asymmetry.to_array(),
                diagonal: [least.to_array(), greatest.to_array()],
                definiteness: pivot
                    .simd_lt(eigenvalue)
                    .select(pivot, eigenvalue)
                    .to_array(),
            })
        })
    }

    fn load(&mut self, form: Form, rows: &Rows) -> Result<()> {
        with_features!(self.simd, {
            (self.has_matrix, self.has_factor) = (form != Form::Factor, form == Form::Factor);
            if form == Form::Factor {
                self.set_centres(rows);
                return Ok(());
            }
            self.gather(rows);
            unpack(&self.packed, FRAC_1_SQRT_2, &mut self.matrix);
            if form == Form::Entries {
                return Ok(());
            }
            eigen::decompose(self.simd, &mut self.matrix, &mut self.eigen, true);
            for value in &mut self.eigen.values {
                *value = match form {
                    Form::Root => *value * *value,
                    _ => elementary::exp(value.max(-MAX_EXPONENT).min(MAX_EXPONENT)),
                };
            }
            self.compose();
            Ok(())
        })
    }

    fn store(&mut self, form: Form, out: &mut [f64]) -> Result<()> {
        with_features!(self.simd, {
            if form == Form::Factor {
                self.need_factor();
                pack(&self.factor, 1.0, &mut self.packed);
            } else {
                self.need_matrix();
                if form != Form::Entries {
                    self.need_factor();
                    self.transpose_factor();
                    self.decompose_definite(true);
                    for value in &mut self.eigen.values {
                        *value = match form {
                            Form::Root => value.sqrt(),
                            _ => elementary::ln(*value),
                        };
                    }
                    self.compose();
                }
                pack(&self.matrix, SQRT_2, &mut self.packed);
            }
            self.scatter(self.shape.coordinates(), out);
            Ok(())
        })
    }

    fn write(&mut self, out: &mut [f64]) -> Result<()> {
        with_features!(self.simd, {
            self.need_matrix();
            let order = self.shape.order;
            for i in 0..order {
                self.matrix[i][i] = Entry::real(self.matrix[i][i].re());
                for (j, entry) in self.matrix[i][..=i].iter().enumerate() {
                    self.packed[P * (j * order + i)..][..P].copy_from_slice(&entry.conj().0);
                    self.packed[P * (i * order + j)..][..P].copy_from_slice(&entry.0);
                }
            }
            self.scatter(self.shape.values(), out);
            Ok(())
        })
    }

    fn transform(&mut self, factors: &Rows) -> Result<()> {
        self.need_factor();
        self.transpose_factor();
        self.load(Form::Factor, factors)?;
        products::multiply(self.simd, &mut self.factor, &self.columns);
        Ok(())
    }

    fn set_centres(&mut self, factors: &Rows) {
        with_features!(self.simd, {
            self.gather(factors);
            unpack(&self.packed, 1.0, &mut self.factor);
        })
    }

    fn compare(&mut self, factors: &Rows, weights: Option<Lanes>) -> Result<[Lanes; 2]> {
        with_features!(self.simd, {
            let simd = self.simd;
            self.gather(factors);
            for i in 0..self.shape.order {
                let row = &self.packed[row_start::<P>(i)..];
                for j in 0..i {
                    self.columns[j][i] = Entry::load(&row[P * j..]);
                }
                self.columns[i][..i].fill(Entry::zero(simd));
                self.columns[i][i] = Entry::real(row[P * i]);
            }
            products::whiten(simd, &self.factor, &mut self.columns);
            self.multiply_columns();
            self.decompose_definite(weights.is_some());
            let (mut square, mut trace) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 0.0));
            for value in &mut self.eigen.values {
                *value = elementary::ln(*value);
                square = value.mul_add(*value, square);
                trace += *value;
            }
            if let Some(weights) = weights {
                self.compose();
                pack(&self.matrix, SQRT_2, &mut self.packed);
                let weights = f64x8::load_array(simd, weights);
                self.sums
                    .resize(self.shape.coordinates(), f64x8::splat(simd, 0.0));
                for (sum, value) in self.sums.iter_mut().zip(&self.packed) {
                    *sum = value.mul_add(weights, *sum);
                }
            }
            Ok([square.to_array(), trace.to_array()])
        })
    }

    fn take_sum(&mut self, out: &mut Vec<f64>) {
        out.extend(
            self.sums
                .drain(..)
                .map(|lanes| lanes.as_slice().iter().sum::<f64>()),
        );
    }
}

/// The first coordinate of a row of the lower triangle.
#[inline(always)]
fn row_start<const P: usize>(row: usize) -> usize {
    P * (row * row - row) / 2 + row
}

/// Lists the lower triangle, with the entries off the diagonal times `scale`.
#[inline(always)]
fn pack<S: Simd, const P: usize>(rows: &Square<S, P>, scale: f64, packed: &mut [f64x8<S>]) {
    let scale = f64x8::splat(packed[0].simd, scale);
    for i in 0..rows.order {
        let out = &mut packed[row_start::<P>(i)..];
        for (out, entry) in out.as_chunks_mut().0.iter_mut().zip(&rows[i][..i]) {
            *out = entry.scale(scale).0;
        }
        out[P * i] = rows[i][i].re();
    }
}

/// Fills the lower triangle, with the entries off the diagonal times `scale`.
#[inline(always)]
fn unpack<S: Simd, const P: usize>(packed: &[f64x8<S>], scale: f64, rows: &mut Square<S, P>) {
    let scale = f64x8::splat(packed[0].simd, scale);
    for i in 0..rows.order {
        let row = &packed[row_start::<P>(i)..];
        for (out, parts) in rows[i][..i].iter_mut().zip(row.as_chunks().0) {
            *out = Entry(*parts).scale(scale);
        }
        rows[i][i] = Entry::real(row[P * i]);
    }
}
