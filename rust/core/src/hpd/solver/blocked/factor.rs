//! The Cholesky factor of one matrix, and what it says about that matrix's condition.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::{Col, Mat, Par};

use super::field::Field;
use super::products::{LOWER, UPPER, expand, mirror, multiply};
use crate::hpd::solver::interface::irregular;

/// Writes the factor, and says whether every pivot was positive.
pub fn cholesky<T: Field>(matrix: &Mat<T>, factor: &mut Mat<T>) -> bool {
    let order = matrix.nrows();
    factor.copy_from_triangular_lower(matrix);
    let mut room = MemBuffer::new(cholesky_in_place_scratch::<T>(
        order,
        Par::Seq,
        Default::default(),
    ));
    let room = MemStack::new(&mut room);
    let outcome = cholesky_in_place(
        factor.as_mut(),
        Default::default(),
        Par::Seq,
        room,
        Default::default(),
    );
    for j in 0..order {
        factor.col_as_slice_mut(j)[..j].fill(T::of(0.0));
        factor[(j, j)] = T::of(factor[(j, j)].re());
    }
    outcome.is_ok()
}

/// The least eigenvalue of `matrix` scaled to a unit diagonal, from above: the least pivot, or one
/// step of inverse iteration if that gives less.
pub fn least_eigenvalue<T: Field>(matrix: &Mat<T>, factor: &Mat<T>) -> f64 {
    let (order, diagonal) = (matrix.nrows(), |i| matrix[(i, i)].re());
    let mut vector = Col::from_fn(order, |i| T::of(diagonal(i).sqrt() * irregular(i)));
    factor.solve_lower_triangular_in_place(&mut vector);
    let once = vector.squared_norm_l2();
    factor
        .adjoint()
        .solve_upper_triangular_in_place(&mut vector);
    let twice: f64 = (0..order).map(|i| vector[i].square() * diagonal(i)).sum();
    let pivots = (0..order).map(|i| factor[(i, i)].square() / diagonal(i));
    pivots.fold(once / twice, f64::min)
}

/// Corrects the factor L by the residual R = A − L Lᴴ, to L chol(I + L⁻¹ R L⁻ᴴ), and says whether
/// that exists. A plain factor loses as many digits as the condition number has, and this one half.
pub fn refine<T: Field>(matrix: &Mat<T>, factor: &mut Mat<T>) -> bool {
    let order = matrix.nrows();
    // The leading 25 bits of each row of L, below its norm, have sums of products without rounding.
    let anchor = |i| 1.5 * 2f64.powi(matrix[(i, i)].re().sqrt().log2().ceil() as i32 + 52 - 25);
    let anchors: Vec<_> = (0..order).map(anchor).collect();
    let head = Mat::from_fn(order, order, |i, j| {
        T::join(
            factor[(i, j)]
                .parts()
                .map(|part| (part + anchors[i]) - anchors[i]),
        )
    });
    let (tail, mut product) = (&*factor - &head, Mat::zeros(order, order));
    expand(&head, &mut product);
    let mut residual = matrix - &product;
    for (left, right) in [(&head, &tail), (&tail, factor)] {
        multiply(
            &mut product,
            (left.as_ref(), LOWER),
            (right.adjoint(), UPPER),
        );
        residual -= &product;
    }
    mirror(&mut residual);
    factor.solve_lower_triangular_in_place(&mut residual);
    factor
        .conjugate()
        .solve_lower_triangular_in_place(residual.as_mut().transpose_mut());
    (0..order).for_each(|i| residual[(i, i)] = T::of(residual[(i, i)].re() + 1.0));
    let mut correction = head;
    let exists = cholesky(&residual, &mut correction);
    multiply(
        &mut product,
        (factor.as_ref(), LOWER),
        (correction.as_ref(), LOWER),
    );
    *factor = product;
    exists
}
