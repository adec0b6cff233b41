//! Real or complex arithmetic on the lanes of a vector.

use fearless_simd::{f64x8, mask64x8, prelude::*};

/// Eight numbers: real if they have `P = 1` part, complex if they have two.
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

    /// Eight copies of one lane.
    #[inline(always)]
    pub fn spread(&self, lane: usize) -> Self {
        let mut entry = *self;
        for part in 0..P {
            entry.0[part] = f64x8::splat(entry.0[0].simd, self.0[part].as_slice()[lane]);
        }
        entry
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
