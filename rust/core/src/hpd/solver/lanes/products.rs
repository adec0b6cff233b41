//! Cholesky factors and products of eight matrices at once.
//!
//! Of a Hermitian matrix only the lower triangle is held, by rows.

use std::cmp::Ordering;
use std::ops::Range;

use fearless_simd::{f64x8, mask64x8, prelude::*};
use fearless_simd_macros::simd;

use super::square::Square;
use crate::hpd::solver::entry::Entry;
use crate::hpd::solver::interface::irregular;

/// Covers a range with tiles of `N` = 4, 2 or 1 from `start`. Several sums at once hide the
/// latency of each.
macro_rules! in_tiles {
    ($range:expr, |$start:ident, $n:ident| $body:block) => {{
        let std::ops::Range { start: mut $start, end } = $range;
        in_tiles!(@size 4, end, $start, $n, $body);
        in_tiles!(@size 2, end, $start, $n, $body);
        in_tiles!(@size 1, end, $start, $n, $body);
    }};
    (@size $size:literal, $end:ident, $start:ident, $n:ident, $body:block) => {
        while $end - $start >= $size {
            const $n: usize = $size;
            $body
            $start += $size;
        }
    };
}
pub(super) use in_tiles;

/// The sums over `span` of `lines[first + n] * other`, with `other` conjugated if `conjugate`.
#[inline(always)]
pub fn dots<S: Simd, const P: usize, const N: usize>(
    simd: S,
    (lines, first): (&Square<S, P>, usize),
    other: &[Entry<S, P>],
    span: Range<usize>,
    conjugate: bool,
) -> [Entry<S, P>; N] {
    let other = &other[span.clone()];
    let mut trimmed = [other; N];
    for (n, line) in trimmed.iter_mut().enumerate() {
        *line = &lines[first + n][span.start..][..other.len()];
    }
    let mut sums = [Entry::zero(simd); N];
    for (k, other) in other.iter().enumerate() {
        let other = if conjugate { other.conj() } else { *other };
        for n in 0..N {
            sums[n] = sums[n].add_product(trimmed[n][k], other);
        }
    }
    sums
}

/// Writes the rows of the Cholesky factor, and returns the least pivot as a share of its diagonal
/// entry. A pivot that rounding has wiped out is raised, so that the factor stays invertible.
#[simd]
pub fn cholesky<S: Simd, const P: usize>(
    simd: S,
    matrix: &Square<S, P>,
    factor: &mut Square<S, P>,
) -> f64x8<S> {
    let order = matrix.order;
    let mut least = f64x8::splat(simd, 1.0);
    in_tiles!(0..order, |first, N| {
        for j in 0..first + N {
            let sums = dots::<S, P, N>(simd, (factor, first), &factor[j], 0..j, true);
            let mut root = factor[j][j].re();
            for (n, sum) in sums.into_iter().enumerate() {
                let (i, rest) = (first + n, matrix[first + n][j].minus(sum));
                if i == j {
                    let diagonal = matrix[j][j].re();
                    least = least.min(rest.re() / diagonal);
                    root = rest.re().max(diagonal * f64::EPSILON).sqrt();
                }
                factor[i][j] = match i.cmp(&j) {
                    Ordering::Less => Entry::zero(simd),
                    Ordering::Equal => Entry::real(root),
                    Ordering::Greater => rest.scale(root.recip()),
                };
            }
        }
    });
    least
}

/// The least eigenvalue of `matrix` scaled to a unit diagonal, from above, by one step of inverse
/// iteration. It is sharp when the matrix is nearly singular, which its pivots need not show.
#[simd]
pub fn least_eigenvalue<S: Simd, const P: usize>(
    simd: S,
    matrix: &Square<S, P>,
    factor: &Square<S, P>,
    vector: &mut [Entry<S, P>],
) -> f64x8<S> {
    let zero = f64x8::splat(simd, 0.0);
    let (mut once, mut twice) = (zero, zero);
    for i in 0..matrix.order {
        let start = matrix[i][i].re().sqrt() * irregular(i);
        let [sum] = dots(simd, (factor, i), vector, 0..i, false);
        vector[i] = Entry::real(start).minus(sum).divide(factor[i][i].re());
        once += vector[i].square();
    }
    for i in (0..matrix.order).rev() {
        let solved = vector[i].divide(-factor[i][i].re());
        twice += solved.square() * matrix[i][i].re();
        for (value, entry) in vector[..i].iter_mut().zip(&factor[i]) {
            *value = value.add_product(entry.conj(), solved);
        }
    }
    once / twice
}

/// Multiplies the lower triangular `columns` from the left by the inverse of `factor`.
/// Dividing, and not multiplying by reciprocals, makes equal factors give exactly the identity.
#[simd]
pub fn whiten<S: Simd, const P: usize>(simd: S, factor: &Square<S, P>, columns: &mut Square<S, P>) {
    let order = factor.order;
    in_tiles!(0..order, |j, N| {
        for i in j..order {
            let row = &factor[i];
            let sums = dots::<S, P, N>(simd, (columns, j), row, j..i, false);
            for (n, sum) in sums.into_iter().enumerate() {
                let entry = &mut columns[j + n][i];
                *entry = entry.minus(sum).divide(row[i].re());
            }
        }
    });
}

/// Multiplies `factor` from the right by the lower triangular `columns`.
#[simd]
pub fn multiply<S: Simd, const P: usize>(
    simd: S,
    factor: &mut Square<S, P>,
    columns: &Square<S, P>,
) {
    for i in 0..factor.order {
        for j in 0..=i {
            [factor[i][j]] = dots(simd, (columns, j), &factor[i], j..i + 1, false);
        }
    }
}

/// Writes the sum of `weights[k] * columns[k] * columns[k]ᴴ`. Without weights, the columns are
/// those of a lower triangular factor.
#[simd]
pub fn outer_sum<S: Simd, const P: usize>(
    simd: S,
    columns: &Square<S, P>,
    weights: Option<&[f64x8<S>]>,
    matrix: &mut Square<S, P>,
    line: &mut [Entry<S, P>],
) {
    let order = matrix.order;
    for i in 0..order {
        for (k, entry) in line.iter_mut().enumerate() {
            *entry = match weights {
                Some(weights) => columns[k][i].scale(weights[k]),
                None => columns[k][i],
            };
        }
        in_tiles!(0..i + 1, |j, N| {
            let terms = if weights.is_some() { order } else { j + N };
            let mut sums = [Entry::zero(simd); N];
            for (k, left) in line[..terms].iter().enumerate() {
                for (sum, right) in sums.iter_mut().zip(&columns[k][j..j + N]) {
                    *sum = sum.add_product(*left, right.conj());
                }
            }
            matrix[i][j..j + N].copy_from_slice(&sums);
        });
    }
}

/// Redoes `factor` in the lanes of `chosen` with twice the digits, as the sums `high + low`.
/// A plain factorisation loses as many digits as the condition number has, and this one half.
#[simd]
pub fn refine_cholesky<S: Simd, const P: usize>(
    simd: S,
    matrix: &Square<S, P>,
    factor: &mut Square<S, P>,
    chosen: mask64x8<S>,
    [high, low]: [&mut Square<S, P>; 2],
) {
    for i in 0..matrix.order {
        for j in 0..=i {
            let (mut sum, mut error) = (matrix[i][j], Entry::zero(simd));
            for k in 0..j {
                let (a, b) = (high[i][k], high[j][k]);
                let cross = a.times(low[j][k].conj()).add_product(low[i][k], b.conj());
                error = error.minus(cross);
                subtract_exactly(&mut sum.0[0], &mut error.0[0], a.0[0], b.0[0]);
                if P == 2 {
                    subtract_exactly(&mut sum.0[0], &mut error.0[0], a.0[1], b.0[1]);
                    subtract_exactly(&mut sum.0[1], &mut error.0[1], a.0[1], b.0[0]);
                    subtract_exactly(&mut sum.0[1], &mut error.0[1], -a.0[0], b.0[1]);
                }
            }
            if i == j {
                let floor = matrix[i][i].re() * f64::EPSILON;
                let root = (sum.re() + error.re()).max(floor).sqrt();
                let rest = (-root).mul_add_precise(root, sum.re()) + error.re();
                (high[i][i], low[i][i]) = (Entry::real(root), Entry::real(rest / (root + root)));
            } else {
                let (root, root_rest) = (high[j][j].re(), low[j][j].re());
                for part in 0..P {
                    let quotient = (sum.0[part] + error.0[part]) / root;
                    let rest = (-quotient).mul_add_precise(root, sum.0[part]) + error.0[part];
                    high[i][j].0[part] = quotient;
                    low[i][j].0[part] = (rest - quotient * root_rest) / root;
                }
            }
            factor[i][j] = high[i][j].or_else(chosen, factor[i][j]);
        }
    }
}

/// Subtracts `a * b` from `sum`, and adds what rounding took to `error`.
#[inline(always)]
fn subtract_exactly<S: Simd>(sum: &mut f64x8<S>, error: &mut f64x8<S>, a: f64x8<S>, b: f64x8<S>) {
    let product = a * b;
    let next = *sum - product;
    let taken = *sum - next;
    *error += (*sum - (next + taken)) + (taken - product) - a.mul_sub_precise(b, product);
    *sum = next;
}
