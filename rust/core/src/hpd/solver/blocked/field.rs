//! Real and complex entries, and the lists of real numbers that hold them.

use std::ops::{Add, Mul, Sub};

use faer::traits::ComplexField;
use faer::{Mat, c64};

/// `f64` or `c64`.
pub trait Field:
    ComplexField<Real = f64>
    + Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Mul<f64, Output = Self>
{
    /// The real numbers in one entry.
    const PARTS: usize;

    /// A real field drops the imaginary part.
    fn join(parts: [f64; 2]) -> Self;

    fn parts(self) -> [f64; 2];

    #[inline(always)]
    fn of(real: f64) -> Self {
        Self::join([real, 0.0])
    }

    /// The entry at the start of `parts`.
    #[inline(always)]
    fn load(parts: &[f64]) -> Self {
        Self::join([parts[0], parts[Self::PARTS - 1]])
    }

    #[inline(always)]
    fn re(self) -> f64 {
        self.parts()[0]
    }

    #[inline(always)]
    fn bar(self) -> Self {
        Self::join([self.re(), -self.parts()[1]])
    }

    /// The squared modulus.
    #[inline(always)]
    fn square(self) -> f64 {
        self.parts()[..Self::PARTS]
            .iter()
            .map(|part| part * part)
            .sum()
    }
}

impl Field for f64 {
    const PARTS: usize = 1;

    #[inline(always)]
    fn join(parts: [f64; 2]) -> Self {
        parts[0]
    }

    #[inline(always)]
    fn parts(self) -> [f64; 2] {
        [self, 0.0]
    }
}

impl Field for c64 {
    const PARTS: usize = 2;

    #[inline(always)]
    fn join([re, im]: [f64; 2]) -> Self {
        Self { re, im }
    }

    #[inline(always)]
    fn parts(self) -> [f64; 2] {
        [self.re, self.im]
    }
}

/// Gives `put` each coordinate of a lower triangle, with the entries off the diagonal times `scale`.
#[inline(always)]
pub fn pack<T: Field>(
    order: usize,
    entry: impl Fn(usize, usize) -> T,
    scale: f64,
    mut out: &mut [f64],
    put: impl Fn(&mut f64, f64),
) {
    for i in 0..order {
        let (row, rest) = out.split_at_mut(T::PARTS * i + 1);
        for (j, out) in row.chunks_exact_mut(T::PARTS).take(i).enumerate() {
            for (out, part) in out.iter_mut().zip(entry(i, j).parts()) {
                put(out, part * scale);
            }
        }
        put(&mut row[T::PARTS * i], entry(i, i).re());
        out = rest;
    }
}

/// Fills the lower triangle from coordinates, with the entries off the diagonal times `scale`.
pub fn unpack<T: Field>(mut coordinates: &[f64], scale: f64, matrix: &mut Mat<T>) {
    for (i, mut out) in matrix.row_iter_mut().enumerate() {
        let (row, rest) = coordinates.split_at(T::PARTS * i + 1);
        for (j, parts) in row.chunks_exact(T::PARTS).take(i).enumerate() {
            out[j] = T::load(parts) * scale;
        }
        out[i] = T::of(row[T::PARTS * i]);
        coordinates = rest;
    }
}
