//! Products and exponentials of one matrix, by faer's blocked routines.
//!
//! A Hermitian matrix is held as its lower triangle. A factor has zeros above its diagonal.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Accum, Mat, MatRef, Par, traits::Conjugate};

use super::field::Field;
use crate::Result;
use crate::compute::exec::{Exec, runs};
use crate::hpd::solver::interface::MAX_EXPONENT;

pub const FULL: BlockStructure = BlockStructure::Rectangular;
pub const LOWER: BlockStructure = BlockStructure::TriangularLower;
pub const UPPER: BlockStructure = BlockStructure::TriangularUpper;

/// The columns in one triangular solve, which skips the zeros above them.
const PANEL: usize = 48;

/// Writes the lower triangle of a product.
pub fn multiply<T: Field, A: Conjugate<Canonical = T>, B: Conjugate<Canonical = T>>(
    out: &mut Mat<T>,
    (a, a_shape): (MatRef<A>, BlockStructure),
    (b, b_shape): (MatRef<B>, BlockStructure),
) {
    matmul(
        out,
        LOWER,
        Accum::Replace,
        a,
        a_shape,
        b,
        b_shape,
        T::of(1.0),
        Par::Seq,
    );
}

/// Writes L Lᴴ for a factor L.
pub fn expand<T: Field>(factor: &Mat<T>, out: &mut Mat<T>) {
    multiply(out, (factor.as_ref(), LOWER), (factor.adjoint(), UPPER));
}

/// Multiplies the factor `other` from the left by the inverse of `factor`.
pub fn whiten<T: Field>(factor: &Mat<T>, other: &mut Mat<T>) {
    for panel in runs(0..factor.nrows(), PANEL) {
        let first = panel.start;
        solve_lower_triangular_in_place(
            factor.get(first.., first..),
            other.get_mut(first.., panel),
            Par::Seq,
        );
    }
}

/// Fills the upper triangle of a Hermitian matrix.
pub fn mirror<T: Field>(matrix: &mut Mat<T>) {
    for j in 0..matrix.ncols() {
        matrix[(j, j)] = T::of(matrix[(j, j)].re());
        for i in 0..j {
            matrix[(i, j)] = matrix[(j, i)].bar();
        }
    }
}

/// Multiplies a full Hermitian `matrix` by one that commutes with it, or else by itself.
pub fn multiply_commuting<T: Field>(
    matrix: &mut Mat<T>,
    other: Option<&Mat<T>>,
    room: &mut Mat<T>,
) {
    multiply(
        room,
        (matrix.as_ref(), FULL),
        (other.unwrap_or(matrix).as_ref(), FULL),
    );
    mirror(room);
    std::mem::swap(matrix, room);
}

/// Replaces a full Hermitian matrix by its exponential: a Taylor series at a fraction of it, squared
/// until it is whole. A short step of a mean takes two or three products.
pub fn exponentiate<T: Field>(matrix: &mut Mat<T>, room: &mut Mat<T>, exec: &Exec) -> Result<()> {
    let order = matrix.nrows();
    let level = (0..order).map(|i| matrix[(i, i)].re()).sum::<f64>() / order as f64;
    (0..order).for_each(|i| matrix[(i, i)] = T::of(matrix[(i, i)].re() - level));
    // A greater norm overflows, and the next factorisation reports that.
    let squarings = matrix.norm_l2().log2().ceil().clamp(0.0, 16.0) as i32;
    *matrix *= 0.5f64.powi(squarings);
    let (fraction, mut term) = (matrix.clone(), matrix.clone());
    let norm = fraction.norm_l2();
    for degree in 2..20 {
        exec.check()?;
        if term.norm_l2() * norm <= f64::EPSILON {
            break;
        }
        multiply_commuting(&mut term, Some(&fraction), room);
        term *= f64::from(degree).recip();
        *matrix += &term;
    }
    (0..order).for_each(|i| matrix[(i, i)] = T::of(matrix[(i, i)].re() + 1.0));
    *matrix *= (level.clamp(-MAX_EXPONENT, MAX_EXPONENT) * 0.5f64.powi(squarings)).exp();
    for _ in 0..squarings {
        exec.check()?;
        multiply_commuting(matrix, None, room);
    }
    Ok(())
}
