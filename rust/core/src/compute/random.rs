//! Random streams that stay the same across versions and platforms.

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

/// A seeded stream of random numbers.
#[derive(Clone)]
pub struct Stream(Xoshiro256PlusPlus);

impl Stream {
    /// The stream of a seed.
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// An independent stream, so that one task's draws never shift another's.
    pub fn split(&mut self) -> Self {
        Self::new(self.0.next_u64())
    }

    /// Uniform on 0..bound.
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.0.next_u64()) * bound as u128) >> 64) as usize
    }

    /// Uniform on the open interval (0, 1).
    pub fn uniform(&mut self) -> f64 {
        ((self.0.next_u64() >> 12) as f64 + 0.5) / (1u64 << 52) as f64
    }

    /// Exponential with mean 1. `libm` rounds alike on every platform.
    pub fn exponential(&mut self) -> f64 {
        -libm::log(self.uniform())
    }
}

/// SplitMix64's draw number `index`, for draws that must not depend on how rows are cut in blocks.
#[inline(always)]
pub fn bits_at(seed: u64, index: u64) -> u64 {
    let mut bits = seed.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// [`bits_at`], as a uniform draw from [0, 1).
#[inline(always)]
pub fn uniform_at(seed: u64, index: usize) -> f64 {
    (bits_at(seed, index as u64) >> 11) as f64 / (1u64 << 53) as f64
}
