//! Eight matrices side by side, one in each SIMD lane.
//!
//! No lane's result depends on its neighbours, so equal matrices always give equal bits.

use std::ops::{Index, IndexMut};

use fearless_simd::{f64x8, mask64x8, prelude::*, u64x8};

use crate::compute::kernels::{self, LANES};

/// Adding this puts a whole number into the last bits of an `f64`.
const TWO_52: f64 = (1u64 << 52) as f64;

/// One entry of eight matrices: real if it has `P = 1` part, complex if it has two.
#[derive(Clone, Copy)]
pub struct Entry<S: Simd, const P: usize>(pub [f64x8<S>; P]);

impl<S: Simd, const P: usize> Entry<S, P> {
    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self([f64x8::splat(simd, 0.0); P])
    }

    #[inline(always)]
    pub fn real(value: f64x8<S>) -> Self {
        let mut entry = Self::zero(value.simd);
        entry.0[0] = value;
        entry
    }

    /// The entry at the start of `parts`.
    #[inline(always)]
    pub fn load(parts: &[f64x8<S>]) -> Self {
        Self(*parts.first_chunk().expect("a whole entry"))
    }

    #[inline(always)]
    pub fn re(self) -> f64x8<S> {
        self.0[0]
    }

    #[inline(always)]
    pub fn conj(mut self) -> Self {
        if P == 2 {
            self.0[1] = -self.0[1];
        }
        self
    }

    #[inline(always)]
    pub fn scale(mut self, factor: f64x8<S>) -> Self {
        for part in 0..P {
            self.0[part] *= factor;
        }
        self
    }

    #[inline(always)]
    pub fn divide(mut self, divisor: f64x8<S>) -> Self {
        for part in 0..P {
            self.0[part] /= divisor;
        }
        self
    }

    #[inline(always)]
    pub fn minus(mut self, other: Self) -> Self {
        for part in 0..P {
            self.0[part] -= other.0[part];
        }
        self
    }

    /// `self + other * factor`.
    #[inline(always)]
    pub fn add_scaled(mut self, other: Self, factor: f64x8<S>) -> Self {
        for part in 0..P {
            self.0[part] = other.0[part].mul_add(factor, self.0[part]);
        }
        self
    }

    /// `self + a * b`.
    #[inline(always)]
    pub fn add_product(self, a: Self, b: Self) -> Self {
        self.add_scaled(a, b.re()).add_imaginary_product(a, b)
    }

    #[inline(always)]
    pub fn times(self, other: Self) -> Self {
        self.scale(other.re()).add_imaginary_product(self, other)
    }

    #[inline(always)]
    fn add_imaginary_product(mut self, a: Self, b: Self) -> Self {
        if P == 2 {
            self.0[0] = (-a.0[1]).mul_add(b.0[1], self.0[0]);
            self.0[1] = a.0[0].mul_add(b.0[1], self.0[1]);
        }
        self
    }

    /// The real part of `self * conj(other)`.
    #[inline(always)]
    pub fn inner(self, other: Self) -> f64x8<S> {
        match P {
            2 => self.0[1].mul_add(other.0[1], self.re() * other.re()),
            _ => self.re() * other.re(),
        }
    }

    /// The squared modulus.
    #[inline(always)]
    pub fn square(self) -> f64x8<S> {
        self.inner(self)
    }

    /// `self` in the lanes of `mask`, and `other` in the rest.
    #[inline(always)]
    pub fn or_else(mut self, mask: mask64x8<S>, other: Self) -> Self {
        for part in 0..P {
            self.0[part] = mask.select(self.0[part], other.0[part]);
        }
        self
    }
}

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

/// The natural logarithm of positive, normal numbers.
#[inline(always)]
pub fn ln<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    // Split x into 2^exponent × m with m in [√½, √2), and sum the series of 2 atanh((m−1)/(m+1)).
    let bits: u64x8<S> = x.bitcast();
    let biased = (bits + (1f64.to_bits() - std::f64::consts::FRAC_1_SQRT_2.to_bits())) >> 52;
    let m: f64x8<S> = (bits + 1f64.to_bits() - (biased << 52)).bitcast();
    let exponent = (biased | TWO_52.to_bits()).bitcast::<f64x8<S>>() - (TWO_52 + 1023.0);
    let ratio = (m - 1.0) / (m + 1.0);
    let mut series = f64x8::splat(x.simd, 2.0 / 21.0);
    for term in (0..10).rev() {
        series = series.mul_add(ratio * ratio, 2.0 / f64::from(2 * term + 1));
    }
    exponent.mul_add(std::f64::consts::LN_2, ratio * series)
}

/// The exponential of numbers from −708 to 709.
#[inline(always)]
pub fn exp<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    // ln 2 in two parts, the first of which has exact multiples.
    const LN_2: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
    let biased = x * std::f64::consts::LOG2_E + (TWO_52 + 1023.0);
    let exponent = biased - (TWO_52 + 1023.0);
    let rest = x - exponent * LN_2[0] - exponent * LN_2[1];
    let mut series = f64x8::splat(x.simd, 1.0);
    for term in (1..=13).rev() {
        series = series.mul_add(rest * f64::from(term).recip(), 1.0);
    }
    series * (biased.bitcast::<u64x8<S>>() << 52).bitcast::<f64x8<S>>()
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

/// Writes as many lanes as fit in `out`.
#[inline(always)]
pub fn store<S: Simd>(values: f64x8<S>, out: &mut [f64]) {
    match out.first_chunk_mut() {
        Some(full) => values.store_array(full),
        None => out.copy_from_slice(&values.as_slice()[..out.len()]),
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
                let block = kernels::transpose(*values[start..].first_chunk().expect("a block"));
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compute::random::Stream;
    use crate::vectorized;

    #[test]
    fn logarithms_and_exponentials_agree_with_the_standard_ones() {
        let mut stream = Stream::new(0);
        for reach in [1e-9, 1.0, 700.0].repeat(200) {
            let powers = [(); LANES].map(|()| (2.0 * stream.uniform() - 1.0) * reach);
            let x = vectorized!(simd => exp(f64x8::load_array(simd, powers)).to_array());
            let found = vectorized!(simd => ln(f64x8::load_array(simd, x)).to_array());
            for ((power, x), found) in powers.into_iter().zip(x).zip(found) {
                assert!((x / power.exp() - 1.0).abs() <= 2.0 * f64::EPSILON);
                assert!((found - x.ln()).abs() <= 4.0 * f64::EPSILON * x.ln().abs());
            }
        }
    }
}
