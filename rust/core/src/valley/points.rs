//! The rows in the few coordinates where valleys are looked for.

use fearless_simd::{f32x16, prelude::*};
use ndarray::Array2;

use crate::vectorized;

/// Points and scores are padded with zeros to a multiple of this many single-precision values.
pub const PADDING: usize = 16;

/// Row-major points, each padded to a whole number of vectors.
#[derive(Clone, Copy)]
pub struct Points<'a> {
    /// All the coordinates.
    pub values: &'a [f32],
    /// The coordinates of a point, without its padding.
    pub dims: usize,
}

/// The length of a padded row.
pub fn padded(length: usize) -> usize {
    length.next_multiple_of(PADDING)
}

impl<'a> Points<'a> {
    /// One point, with its padding.
    #[inline(always)]
    pub(super) fn row(&self, row: u32) -> &'a [f32] {
        let width = padded(self.dims);
        &self.values[row as usize * width..][..width]
    }

    /// Some of the points, in double precision.
    pub(super) fn gather(&self, rows: &[u32]) -> Array2<f64> {
        let mut values = vec![0.0; rows.len() * self.dims];
        vectorized!(_ => for (&row, out) in rows.iter().zip(values.chunks_exact_mut(self.dims)) {
            out.iter_mut().zip(self.row(row)).for_each(|(out, &x)| *out = f64::from(x));
        });
        Array2::from_shape_vec((rows.len(), self.dims), values).expect("whole rows")
    }
}

/// An affine function of a point.
#[derive(Clone)]
pub(super) struct Affine {
    slopes: Vec<f32>,
    pub intercept: f32,
}

impl Affine {
    pub fn new(slopes: &[f64], intercept: f64) -> Self {
        let mut slopes: Vec<f32> = slopes.iter().map(|&slope| slope as f32).collect();
        slopes.resize(padded(slopes.len()), 0.0);
        Self {
            slopes,
            intercept: intercept as f32,
        }
    }

    #[inline(always)]
    pub fn at<S: Simd>(&self, simd: S, point: &[f32]) -> f32 {
        let mut sum = f32x16::splat(simd, 0.0);
        for (x, slope) in point.as_chunks().0.iter().zip(self.slopes.as_chunks().0) {
            sum = f32x16::load_array_ref(simd, x).mul_add(f32x16::load_array_ref(simd, slope), sum);
        }
        sum.reduce_sum() + self.intercept
    }
}
