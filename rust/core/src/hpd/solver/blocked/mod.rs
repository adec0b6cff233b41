//! The solver for large matrices, one at a time.
//!
//! Factors and products are faer's. Logarithms and roots come from a tridiagonal form, with no
//! eigenvectors, unless the matrix is so ill-conditioned that it needs Jacobi rotations.

mod factor;
mod field;
mod jacobi;
mod products;
mod resolvent;
mod tiles;

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use faer::Mat;
use fearless_simd::{f64x8, prelude::*};

use self::field::{Field, pack, unpack};
use self::products::{FULL, LOWER};
use self::resolvent::Function;
use self::tiles::{Reduction, Tiles};
use super::interface::{Health, Lanes, MAX_FAST_CONDITION, Rows, Solver, with_features};
use crate::compute::exec::Exec;
use crate::compute::kernels::LANES;
use crate::hpd::Form;
use crate::{Error, Result};

/// How exactly a function of a matrix is wanted.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    /// All of its entries.
    Entries,
    /// Only its norm and trace, in which errors are of the second order or average out.
    Norm,
}

pub struct Blocked<'a, S: Simd, T, const P: usize> {
    simd: S,
    exec: &'a Exec<'a>,
    matrix: Mat<T>,
    has_matrix: bool,
    factor: Mat<T>,
    has_factor: bool,
    /// The factor of the centre. Empty until one is set.
    centre: Mat<T>,
    /// A function of the matrix, and the room to compute it. Absent until one is needed.
    spectral: Option<(Tiles<S, P>, Reduction<S, P>)>,
    /// The weighted logarithms since the last `take_sum`.
    sum: Vec<f64>,
}

impl<'a, S: Simd, T: Field, const P: usize> Blocked<'a, S, T, P> {
    pub fn new(simd: S, order: usize, exec: &'a Exec) -> Self {
        Self {
            simd,
            exec,
            matrix: Mat::zeros(order, order),
            has_matrix: false,
            factor: Mat::zeros(order, order),
            has_factor: false,
            centre: Mat::new(),
            spectral: None,
            sum: Vec::new(),
        }
    }

    fn order(&self) -> usize {
        self.matrix.nrows()
    }

    fn need_factor(&mut self) -> Result<()> {
        let had_factor = std::mem::replace(&mut self.has_factor, true);
        if had_factor || factor::cholesky(&self.matrix, &mut self.factor) {
            return Ok(());
        }
        Err(Error::Invalid(
            "a matrix is singular to within rounding: set shrinkage, such as shrinkage=0.01".into(),
        ))
    }

    fn need_matrix(&mut self) {
        if !std::mem::replace(&mut self.has_matrix, true) {
            products::expand(&self.factor, &mut self.matrix);
        }
    }

    fn load_factor(&mut self, coordinates: &[f64]) {
        (self.has_matrix, self.has_factor) = (false, true);
        unpack(coordinates, 1.0, &mut self.factor);
    }

    /// Leaves a function of the matrix in the tiles, and returns its squared norm and its trace.
    fn evaluate(&mut self, function: Function, need: Need) -> Result<[f64; 2]> {
        self.need_matrix();
        let (simd, order, exec) = (self.simd, self.order(), self.exec);
        let room = || (Tiles::new(simd, order), Reduction::new(simd, order));
        let (tiles, reduction) = self.spectral.get_or_insert_with(room);
        let scale = (0..order)
            .map(|i| self.matrix[(i, i)].re())
            .fold(0.0, f64::max);
        with_features!(simd, { tiles.fill(simd, &self.matrix, scale.recip()) });
        tiles::reduce(simd, tiles, reduction, exec)?;
        let condition = match need {
            Need::Entries => MAX_FAST_CONDITION,
            Need::Norm => resolvent::MAX_CONDITION,
        };
        let Some(bound) = resolvent::normalize(reduction, condition) else {
            return self.evaluate_delicate(function, need);
        };
        resolvent::apply(simd, function, scale * bound, reduction, tiles);
        let summary = with_features!(simd, { norm_and_trace(simd, tiles) });
        if need == Need::Entries {
            tiles::restore(simd, tiles, reduction, exec)?;
        }
        Ok(summary)
    }

    fn evaluate_delicate(&mut self, function: Function, need: Need) -> Result<[f64; 2]> {
        self.need_factor()?;
        // The cosine that may be left between two eigenvectors.
        let tolerance = if need == Need::Norm { 1e-7 } else { 1e-14 };
        let mut columns = self.factor.clone();
        let squares = jacobi::orthogonalize(&mut columns, &mut self.matrix, tolerance, self.exec)?;
        let values: Vec<_> = squares.iter().map(|square| function.at(*square)).collect();
        if let (Need::Entries, Some((tiles, _))) = (need, &mut self.spectral) {
            let weighted = |i, k| columns[(i, k)] * (values[k] / squares[k]);
            let weighted = Mat::from_fn(tiles.order, tiles.order, weighted);
            let parts = ((weighted.as_ref(), FULL), (columns.adjoint(), FULL));
            products::multiply(&mut self.matrix, parts.0, parts.1);
            tiles.fill(self.simd, &self.matrix, 1.0);
        }
        Ok([
            values.iter().map(|value| value * value).sum(),
            values.iter().sum(),
        ])
    }

    /// Gives `put` the coordinates of the function that was last evaluated.
    fn pack_function(&self, out: &mut [f64], put: impl Fn(&mut f64, f64)) {
        let (tiles, _) = self.spectral.as_ref().expect("a function was evaluated");
        pack(self.order(), |i, j| tiles.get::<T>(i, j), SQRT_2, out, put);
    }
}

/// The squared norm and the trace of a real matrix.
#[inline(always)]
fn norm_and_trace<S: Simd, const P: usize>(simd: S, matrix: &Tiles<S, P>) -> [f64; 2] {
    let mut square = f64x8::splat(simd, 0.0);
    for column in 0..matrix.blocks {
        for row in column..matrix.blocks {
            let mut sum = f64x8::splat(simd, 0.0);
            for entry in &matrix.tiles[matrix.place(row, column)] {
                sum = entry.re().mul_add(entry.re(), sum);
            }
            square += sum * if row == column { 1.0 } else { 2.0 };
        }
    }
    let trace = (0..matrix.order).map(|i| matrix.get::<f64>(i, i));
    [square.reduce_sum(), trace.sum()]
}

impl<S: Simd, T: Field, const P: usize> Solver for Blocked<'_, S, T, P> {
    fn read(&mut self, rows: &Rows, shrinkage: f64) -> Result<Health> {
        let (order, entries) = (self.order(), rows[0]);
        let diagonal: Vec<_> = entries.iter().step_by(P * (order + 1)).copied().collect();
        let inverses: Vec<_> = diagonal.iter().map(|entry| entry.recip()).collect();
        let (mut asymmetry, mut not_finite) = (0.0, 0.0);
        for j in 0..order {
            let (column, mut worst) = (&mut self.matrix.col_as_slice_mut(j)[j..], 0.0);
            for (i, out) in (j..).zip(&mut *column) {
                let lower = T::load(&entries[P * (i * order + j)..]);
                let upper = T::load(&entries[P * (j * order + i)..]).bar();
                let gap = lower - upper;
                // Most matrices are exactly Hermitian, and skip these sums.
                if gap != T::of(0.0) {
                    not_finite += (gap * 0.0).square();
                    worst = f64::max(worst, gap.square() * inverses[i]);
                }
                *out = (lower + upper) * ((1.0 - shrinkage) / 2.0);
            }
            column[0] = T::of(diagonal[j]);
            asymmetry = f64::max(asymmetry, worst * inverses[j]);
        }
        (self.has_matrix, self.has_factor) = (true, true);
        let mut definiteness = 0.0;
        if factor::cholesky(&self.matrix, &mut self.factor) {
            definiteness = factor::least_eigenvalue(&self.matrix, &self.factor);
            let is_delicate = definiteness < MAX_FAST_CONDITION.recip();
            if is_delicate && !factor::refine(&self.matrix, &mut self.factor) {
                definiteness = 0.0;
            }
        }
        let bound = |pick: fn(f64, f64) -> f64| diagonal.iter().copied().fold(diagonal[0], pick);
        Ok(Health {
            asymmetry: [asymmetry + not_finite; LANES],
            diagonal: [[bound(f64::min); LANES], [bound(f64::max); LANES]],
            definiteness: [definiteness; LANES],
        })
    }

    fn load(&mut self, form: Form, rows: &Rows) -> Result<()> {
        if form == Form::Factor {
            self.load_factor(rows[0]);
            return Ok(());
        }
        (self.has_matrix, self.has_factor) = (true, false);
        unpack(rows[0], FRAC_1_SQRT_2, &mut self.matrix);
        if form != Form::Entries {
            products::mirror(&mut self.matrix);
            match form {
                Form::Root => {
                    products::multiply_commuting(&mut self.matrix, None, &mut self.factor)
                }
                _ => products::exponentiate(&mut self.matrix, &mut self.factor, self.exec)?,
            }
            self.factor.fill(T::of(0.0));
        }
        Ok(())
    }

    fn store(&mut self, form: Form, out: &mut [f64]) -> Result<()> {
        let (order, set) = (self.order(), |out: &mut f64, value| *out = value);
        match form {
            Form::Factor => {
                self.need_factor()?;
                pack(order, |i, j| self.factor[(i, j)], 1.0, out, set);
            }
            Form::Entries => {
                self.need_matrix();
                pack(order, |i, j| self.matrix[(i, j)], SQRT_2, out, set);
            }
            Form::Log | Form::Root => {
                let function = if form == Form::Log {
                    Function::Log
                } else {
                    Function::Root
                };
                self.evaluate(function, Need::Entries)?;
                self.pack_function(out, set);
            }
        }
        Ok(())
    }

    fn write(&mut self, out: &mut [f64]) -> Result<()> {
        self.need_matrix();
        products::mirror(&mut self.matrix);
        for (i, row) in out.chunks_exact_mut(P * self.order()).enumerate() {
            for (out, entry) in row.chunks_exact_mut(P).zip(self.matrix.col_as_slice(i)) {
                out.copy_from_slice(&entry.bar().parts()[..P]);
            }
        }
        Ok(())
    }

    fn transform(&mut self, factors: &Rows) -> Result<()> {
        self.need_factor()?;
        self.set_centres(factors);
        let parts = ((self.centre.as_ref(), LOWER), (self.factor.as_ref(), LOWER));
        products::multiply(&mut self.matrix, parts.0, parts.1);
        self.factor.copy_from_triangular_lower(&self.matrix);
        self.has_matrix = false;
        Ok(())
    }

    fn set_centres(&mut self, factors: &Rows) {
        let order = self.order();
        self.centre.resize_with(order, order, |_, _| T::of(0.0));
        unpack(factors[0], 1.0, &mut self.centre);
    }

    fn compare(&mut self, factors: &Rows, weights: Option<Lanes>) -> Result<[Lanes; 2]> {
        let mut sum = std::mem::take(&mut self.sum);
        if weights.is_some() {
            sum.resize(factors[0].len(), 0.0);
        }
        self.load_factor(factors[0]);
        let mut summary = [0.0; 2];
        // A matrix is at a distance of exactly zero from itself.
        if self.factor != self.centre {
            products::whiten(&self.centre, &mut self.factor);
            let need = weights.map_or(Need::Norm, |_| Need::Entries);
            summary = self.evaluate(Function::Log, need)?;
            if let Some([weight, ..]) = weights {
                self.pack_function(&mut sum, |sum, value| *sum += weight * value);
            }
        }
        self.sum = sum;
        Ok(summary.map(|value| [value; LANES]))
    }

    fn take_sum(&mut self, out: &mut Vec<f64>) {
        out.append(&mut self.sum);
    }
}
