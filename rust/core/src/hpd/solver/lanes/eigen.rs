//! Eigenvalues and eigenvectors of eight Hermitian matrices at once.
//!
//! Householder reflections and QL steps are fast, and accurate relative to the largest eigenvalue.
//! Jacobi rotations of a factor are slower, and keep the digits of the smallest too.

use fearless_simd::{f64x8, mask64x8, prelude::*};
use fearless_simd_macros::simd;

use super::products::{dots, in_tiles};
use super::square::Square;
use crate::hpd::solver::entry::Entry;
use crate::hpd::solver::interface::{MAX_SWEEPS, NEGLIGIBLE};

/// A decomposition, and the room to compute it.
pub struct Eigen<S: Simd, const P: usize> {
    /// The eigenvalues, in no order.
    pub values: Vec<f64x8<S>>,
    /// The eigenvectors, one in each line.
    pub vectors: Square<S, P>,
    off_diagonal: Vec<f64x8<S>>,
    /// The unit factors that make the tridiagonal matrix real.
    phases: Vec<Entry<S, P>>,
    line: Vec<Entry<S, P>>,
}

impl<S: Simd, const P: usize> Eigen<S, P> {
    pub fn new(simd: S, order: usize) -> Self {
        Self {
            values: vec![f64x8::splat(simd, 0.0); order],
            vectors: Square::new(simd, order),
            off_diagonal: vec![f64x8::splat(simd, 0.0); order],
            phases: vec![Entry::zero(simd); order],
            line: vec![Entry::zero(simd); order],
        }
    }
}

/// Decomposes `matrix`, which is overwritten.
#[simd]
pub fn decompose<S: Simd, const P: usize>(
    simd: S,
    matrix: &mut Square<S, P>,
    eigen: &mut Eigen<S, P>,
    with_vectors: bool,
) {
    let mut scale = f64x8::splat(simd, NEGLIGIBLE);
    for i in 0..matrix.order {
        for entry in &matrix[i][..=i] {
            scale = scale.max(entry.0[0].abs().max(entry.0[P - 1].abs()));
        }
    }
    let inverse = scale.recip();
    for i in 0..matrix.order {
        for entry in &mut matrix[i][..=i] {
            *entry = entry.scale(inverse);
        }
    }
    tridiagonalize(simd, matrix, eigen);
    if with_vectors {
        accumulate_reflections(simd, matrix, eigen);
    }
    diagonalize(simd, eigen, with_vectors);
    for value in &mut eigen.values {
        *value *= scale;
    }
}

/// Reduces `matrix` from its last row up. Row i is left holding the vector v of its reflection
/// I − β v vᴴ, and then β.
#[inline(always)]
fn tridiagonalize<S: Simd, const P: usize>(
    simd: S,
    matrix: &mut Square<S, P>,
    eigen: &mut Eigen<S, P>,
) {
    let order = matrix.order;
    let (zero, one) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 1.0));
    eigen.phases[order - 1] = Entry::real(one);
    for i in (1..order).rev() {
        eigen.values[i] = matrix[i][i].re();
        let mut square = zero;
        for entry in &mut matrix[i][..i] {
            *entry = entry.conj();
            square += entry.square();
        }
        let last = matrix[i][i - 1];
        let (norm, modulus) = (square.sqrt(), last.square().sqrt());
        let has_phase = last.square().simd_gt(NEGLIGIBLE);
        let phase = last.divide(modulus).or_else(has_phase, Entry::real(one));
        eigen.off_diagonal[i - 1] = if i == 1 { norm } else { -norm };
        eigen.phases[i - 1] = eigen.phases[i].times(phase);
        if i > 1 {
            let beta = norm.mul_add(modulus, square).recip();
            matrix[i][i - 1] = last.add_scaled(phase, norm);
            matrix[i][i] = Entry::real(square.simd_gt(NEGLIGIBLE).select(beta, zero));
            reflect(simd, matrix, i, &mut eigen.line[..i]);
        }
    }
    eigen.values[0] = matrix[0][0].re();
}

/// Applies the reflection held in row `size` to both sides of the block above it.
#[inline(always)]
fn reflect<S: Simd, const P: usize>(
    simd: S,
    matrix: &mut Square<S, P>,
    size: usize,
    image: &mut [Entry<S, P>],
) {
    let (v, beta) = (&matrix[size][..size], matrix[size][size].re());
    in_tiles!(0..size, |first, N| {
        let mut rows = [v; N];
        for (n, row) in rows.iter_mut().enumerate() {
            *row = &matrix[first + n][..first];
        }
        let own: [_; N] = *v[first..].first_chunk().expect("a whole tile");
        let mut sums = [Entry::zero(simd); N];
        for (k, (image, v)) in image[..first].iter_mut().zip(&v[..first]).enumerate() {
            for n in 0..N {
                sums[n] = sums[n].add_product(rows[n][k], *v);
                *image = image.add_product(rows[n][k].conj(), own[n]);
            }
        }
        for n in 0..N {
            let corner = &matrix[first + n][first..];
            sums[n] = sums[n].add_scaled(own[n], corner[n].re());
            for k in 0..n {
                sums[n] = sums[n].add_product(corner[k], own[k]);
                sums[k] = sums[k].add_product(corner[k].conj(), own[n]);
            }
        }
        image[first..first + N].copy_from_slice(&sums);
    });
    let mut along = f64x8::splat(simd, 0.0);
    for (image, v) in image.iter().zip(v) {
        along += image.inner(*v);
    }
    for (image, v) in image.iter_mut().zip(v) {
        *image = image.add_scaled(*v, along * beta * -0.5).scale(-beta);
    }
    for i in 0..size {
        let [row, v] = matrix.pair(i, size);
        let (own, own_image) = (v[i], image[i]);
        for ((entry, v), image) in row[..=i].iter_mut().zip(&*v).zip(&*image) {
            let half = entry.add_product(own, image.conj());
            *entry = half.add_product(own_image, v.conj());
        }
    }
}

/// Starts the eigenvectors as the basis in which the matrix is real and tridiagonal.
#[inline(always)]
fn accumulate_reflections<S: Simd, const P: usize>(
    simd: S,
    reflections: &Square<S, P>,
    eigen: &mut Eigen<S, P>,
) {
    let (order, vectors) = (reflections.order, &mut eigen.vectors);
    in_tiles!(0..order, |first, N| {
        for k in first..first + N {
            vectors[k].fill(Entry::zero(simd));
            vectors[k][k] = eigen.phases[k];
        }
        for i in (first + 1).max(2)..order {
            let (v, beta) = (&reflections[i][..i], reflections[i][i].re());
            let sums = dots::<S, P, N>(simd, (vectors, first), v, 0..i, true);
            for (n, sum) in sums.into_iter().enumerate() {
                let factor = sum.scale(-beta);
                for (entry, v) in vectors[first + n].iter_mut().zip(v) {
                    *entry = entry.add_product(*v, factor);
                }
            }
        }
    });
}

/// QL steps with Wilkinson's shift. The shift is explicit, so a step passes over zeros off the
/// diagonal and all lanes can share one loop. A lane that has converged waits, unchanged.
#[inline(always)]
fn diagonalize<S: Simd, const P: usize>(simd: S, eigen: &mut Eigen<S, P>, with_vectors: bool) {
    let order = eigen.values.len();
    let (diagonal, off) = (&mut eigen.values[..], &mut eigen.off_diagonal[..order]);
    let (zero, one) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 1.0));
    for top in 0..order - 1 {
        for _ in 0..MAX_SWEEPS {
            let active = off[top].abs().simd_gt(f64::EPSILON);
            if active.all_false() {
                break;
            }
            let (gap, square) = (
                (diagonal[top + 1] - diagonal[top]) * 0.5,
                off[top] * off[top],
            );
            let root = gap.mul_add(gap, square).sqrt().copysign(gap);
            let shift = diagonal[top] - square / (gap + root);
            let (mut cos, mut sin, mut pivot) = (one, zero, diagonal[order - 1] - shift);
            for i in (top..order - 1).rev() {
                let (entry, shifted) = (off[i], diagonal[i] - shift);
                let (turned, settled) = (cos * entry, cos * pivot);
                let square = pivot.mul_add(pivot, entry * entry);
                let (turns, length) = (active & square.simd_gt(NEGLIGIBLE), square.sqrt());
                off[i + 1] = active.select(sin * length, off[i + 1]);
                cos = turns.select(pivot / length, one);
                sin = turns.select(entry / length, zero);
                pivot = cos.mul_sub(shifted, sin * turned);
                let value = sin.mul_add(cos.mul_add(turned, sin * shifted), settled) + shift;
                diagonal[i + 1] = active.select(value, diagonal[i + 1]);
                if with_vectors {
                    let [upper, lower] = eigen.vectors.pair(i, i + 1);
                    for (a, b) in upper.iter_mut().zip(lower) {
                        (*a, *b) = (
                            a.scale(cos).add_scaled(*b, -sin),
                            b.scale(cos).add_scaled(*a, sin),
                        );
                    }
                }
            }
            off[top] = active.select(sin * pivot, off[top]);
            diagonal[top] = active.select(cos.mul_add(pivot, shift), diagonal[top]);
        }
    }
}

/// Replaces the decomposition in the lanes of `chosen` by that of B Bᴴ, found by making the
/// `columns` of B orthogonal.
#[simd]
pub fn decompose_factor<S: Simd, const P: usize>(
    simd: S,
    columns: &mut Square<S, P>,
    chosen: mask64x8<S>,
    eigen: &mut Eigen<S, P>,
) {
    let order = columns.order;
    let mut largest = f64x8::splat(simd, 0.0);
    for value in &eigen.values {
        largest = largest.max(*value);
    }
    let inverse = largest.sqrt().recip();
    for k in 0..order {
        for entry in &mut columns[k] {
            *entry = entry.scale(inverse);
        }
    }
    for _ in 0..MAX_SWEEPS {
        let mut turned = false;
        for first in 0..order {
            for second in first + 1..order {
                turned |= orthogonalize(simd, columns.pair(first, second), chosen);
            }
        }
        if !turned {
            break;
        }
    }
    for k in 0..order {
        let [square] = dots(simd, (columns, k), &columns[k], 0..order, true);
        let square = square.re().max(f64::MIN_POSITIVE);
        let value = (square * largest).max(f64::MIN_POSITIVE);
        eigen.values[k] = chosen.select(value, eigen.values[k]);
        let inverse = square.sqrt().recip();
        for (out, entry) in eigen.vectors[k].iter_mut().zip(&columns[k]) {
            *out = entry.scale(inverse).or_else(chosen, *out);
        }
    }
}

/// Rotates two columns until they are orthogonal, and says whether any lane needed it.
#[inline(always)]
fn orthogonalize<S: Simd, const P: usize>(
    simd: S,
    [first, second]: [&mut [Entry<S, P>]; 2],
    chosen: mask64x8<S>,
) -> bool {
    let (zero, one) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 1.0));
    let (mut alpha, mut beta, mut overlap) = (zero, zero, Entry::zero(simd));
    for (a, b) in first.iter().zip(&*second) {
        alpha += a.square();
        beta += b.square();
        overlap = overlap.add_product(*b, a.conj());
    }
    let rounding = alpha * beta * (4.0 * first.len() as f64 * f64::EPSILON * f64::EPSILON);
    let turns = chosen & overlap.square().simd_gt(rounding.max(NEGLIGIBLE));
    if turns.all_false() {
        return false;
    }
    let gap = (beta - alpha) * 0.5;
    let root = gap.mul_add(gap, overlap.square()).sqrt().copysign(gap);
    let tan = overlap.divide(gap + root).or_else(turns, Entry::zero(simd));
    let cos = (one + tan.square()).sqrt().recip();
    let (sin, minus_sin) = (tan.scale(cos), tan.conj().scale(-cos));
    for (a, b) in first.iter_mut().zip(second) {
        (*a, *b) = (
            a.scale(cos).add_product(*b, minus_sin),
            b.scale(cos).add_product(*a, sin),
        );
    }
    true
}
