//! Eight matrices side by side, one in each SIMD lane.
//!
//! No lane's result depends on its neighbours, so equal matrices always give equal bits.

use std::ops::{Index, IndexMut};

use fearless_simd::{f64x8, prelude::*};

use crate::compute::kernels::{self, LANES};
use crate::hpd::solver::entry::Entry;

/// Eight d × d matrices, indexed by line and then by entry. A line is a row or a column.
pub struct Square<S: Simd, const P: usize> {
    entries: Vec<Entry<S, P>>,
    pub order: usize,
}

impl<S: Simd, const P: usize> Square<S, P> {
    pub fn new(simd: S, order: usize) -> Self {
        let entries = vec![Entry::zero(simd); order * (order | 1)];
        Self { entries, order }
    }

    /// An odd stride keeps a walk across the lines from landing in one set of the cache.
    #[inline(always)]
    fn start(&self, line: usize) -> usize {
        line * (self.order | 1)
    }

    /// Two lines, the first of which comes before the second.
    #[inline(always)]
    pub fn pair(&mut self, first: usize, second: usize) -> [&mut [Entry<S, P>]; 2] {
        let (first, second) = (self.start(first), self.start(second));
        let (before, after) = self.entries.split_at_mut(second);
        [&mut before[first..][..self.order], &mut after[..self.order]]
    }
}

impl<S: Simd, const P: usize> Index<usize> for Square<S, P> {
    type Output = [Entry<S, P>];

    #[inline(always)]
    fn index(&self, line: usize) -> &Self::Output {
        &self.entries[self.start(line)..][..self.order]
    }
}

impl<S: Simd, const P: usize> IndexMut<usize> for Square<S, P> {
    #[inline(always)]
    fn index_mut(&mut self, line: usize) -> &mut Self::Output {
        let start = self.start(line);
        &mut self.entries[start..][..self.order]
    }
}

/// Puts the values of each row into one lane of `out`, which is as long as a row.
#[inline(always)]
pub fn gather<S: Simd>(simd: S, rows: &[&[f64]; LANES], out: &mut [f64x8<S>]) {
    let Some(last) = out.len().checked_sub(LANES) else {
        for (index, out) in out.iter_mut().enumerate() {
            *out = f64x8::from_fn(simd, |lane| rows[lane][index]);
        }
        return;
    };
    for block in 0..out.len().div_ceil(LANES) {
        let start = last.min(block * LANES);
        let mut block = [f64x8::splat(simd, 0.0); LANES];
        for lane in 0..LANES {
            block[lane] = f64x8::from_slice(simd, &rows[lane][start..][..LANES]);
        }
        out[start..][..LANES].copy_from_slice(&kernels::transpose(block));
    }
}

/// Writes the first lanes of `values` to the consecutive rows of `out`.
#[inline(always)]
pub fn scatter<S: Simd>(values: &[f64x8<S>], out: &mut [f64]) {
    let width = values.len();
    match width.checked_sub(LANES) {
        Some(last) if out.len() == width * LANES => {
            for block in 0..width.div_ceil(LANES) {
                let start = last.min(block * LANES);
                let block =
                    kernels::transpose(*values[start..].first_chunk::<LANES>().expect("a block"));
                for (lane, row) in block.into_iter().enumerate() {
                    row.store_slice(&mut out[lane * width + start..][..LANES]);
                }
            }
        }
        _ => {
            for (lane, row) in out.chunks_exact_mut(width).enumerate() {
                for (out, value) in row.iter_mut().zip(values) {
                    *out = value[lane];
                }
            }
        }
    }
}
