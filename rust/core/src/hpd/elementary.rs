//! Logarithms and exponentials of eight numbers at once.

use fearless_simd::{f64x8, prelude::*, u64x8};

/// Adding this puts a whole number into the last bits of an `f64`.
const TWO_52: f64 = (1u64 << 52) as f64;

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

/// Writes as many lanes as fit in `out`.
#[inline(always)]
pub fn store<S: Simd>(values: f64x8<S>, out: &mut [f64]) {
    match out.first_chunk_mut() {
        Some(full) => values.store_array(full),
        None => out.copy_from_slice(&values.as_slice()[..out.len()]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compute::kernels::LANES;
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
