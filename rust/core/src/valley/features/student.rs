//! Two-sided tails of Student's t, fast enough for a table of millions.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use crate::inference::law::fractions;

/// From this many degrees of freedom, a series turns t into a normal deviate to about ten digits.
const LARGE_DF: f64 = 100.0;

/// log P(|T| ≥ |t|).
pub fn log_tails(t: f64, df: f64) -> f64 {
    let log_ratio = (t * t / df).ln_1p();
    if df >= LARGE_DF && log_ratio < 0.5 {
        // Hill's expansion, from Algorithm 395 of the Communications of the ACM.
        let (y, b) = ((df - 0.5) * log_ratio, 48.0 * (df - 0.5).powi(2));
        let third = (((-0.4 * y - 3.3) * y - 24.0) * y - 85.5) / (0.8 * y * y + 100.0 + b);
        return log_normal_tails(((third + y + 3.0) / b + 1.0) * y.sqrt());
    }
    let (half, rest, share) = (0.5 * df, df / (df + t * t), t * t / (df + t * t));
    let log_beta = libm::lgamma(half) + 0.5 * PI.ln() - libm::lgamma(half + 0.5);
    let log_powers = 0.5 * share.ln() - half * log_ratio - log_beta;
    if rest < (half + 1.0) / (half + 2.5) {
        log_powers + fractions::beta(half, 0.5, rest).ln()
    } else {
        (-log_powers.exp() * fractions::beta(0.5, half, share)).ln_1p()
    }
}

fn log_normal_tails(z: f64) -> f64 {
    if z < 30.0 {
        return libm::erfc(z * FRAC_1_SQRT_2).ln();
    }
    let x = 0.5 * z * z;
    (fractions::upper_gamma(0.5, x) * (x / PI).sqrt()).ln() - x
}
