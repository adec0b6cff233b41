//! The law of |T|, in offsets from the observed |z|.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2};

use super::{fractions, log_add};

/// An interval with less than about this share of its tail is integrated, not subtracted.
const NARROW: f64 = 0.01;
/// One this narrow, over which the log density changes by as little, needs no tails at all.
const THIN: f64 = 5e-4;
/// `erfc` underflows a little past this many standard deviations.
const ERFC_LIMIT: f64 = 30.0;

#[derive(Clone, Copy, Debug)]
pub struct Magnitude {
    observed: f64,
    df: f64,
    holdout_df: Option<f64>,
    end: f64,
    /// Lower tails converge quickly below this offset, and upper tails above it.
    pivot: f64,
}

impl Magnitude {
    pub fn new(observed: f64, df: f64, holdout_df: Option<f64>) -> Self {
        let (end, pivot_squared) = match holdout_df {
            None => (f64::INFINITY, if df == 1.0 { 0.0 } else { df + 2.0 }),
            Some(f) => {
                let total = observed * observed + f;
                (
                    f / (total.sqrt() + observed),
                    total * (df + 2.0) / (f + 5.0),
                )
            }
        };
        Self {
            observed,
            df,
            holdout_df,
            end,
            pivot: pivot_squared.sqrt() - observed,
        }
    }

    /// The largest offset with any probability.
    pub fn end(&self) -> f64 {
        self.end
    }

    pub fn mode(&self) -> f64 {
        let squared = match self.holdout_df {
            None => self.df - 1.0,
            Some(f) => {
                let share = (self.df - 1.0) / (f - 2.0).max(self.df - 1.0).max(1.0);
                (self.observed * self.observed + f) * share
            }
        };
        squared.sqrt() - self.observed
    }

    pub fn log_density(&self, offset: f64) -> f64 {
        let power = |exponent: f64, relative_change: f64| {
            if exponent == 0.0 {
                return 0.0;
            }
            exponent * relative_change.max(-1.0).ln_1p()
        };
        let growth = self.growth(offset);
        power(self.df - 1.0, offset / self.observed)
            + match self.holdout_df {
                None => -0.5 * growth,
                Some(f) => power(0.5 * (f - self.df - 1.0), -growth / f),
            }
    }

    /// The log mass from `start` over `width`, which is given apart so that it keeps its digits.
    pub fn log_mass(&self, start: f64, width: f64) -> f64 {
        // The teeth of a comb are many, and Simpson's rule on them is exact to rounding.
        if width < THIN && start + width < self.end {
            let middle = self.log_density(start + 0.5 * width);
            let [low, high] = [start, start + width].map(|end| self.log_density(end) - middle);
            if low.abs().max(high.abs()) < THIN && (low + high).abs() < THIN * THIN {
                return middle + width.ln() + (low + high + 0.5 * (low * low + high * high)) / 6.0;
            }
        }
        let stop = start + width;
        if start < self.pivot && self.pivot < stop {
            let below = self.pivot - start;
            return log_add(
                self.one_sided(start, below, false),
                self.one_sided(self.pivot, width - below, true),
            );
        }
        self.one_sided(start, width, start >= self.pivot)
    }

    fn one_sided(&self, start: f64, width: f64, upper: bool) -> f64 {
        let tails = [start, start + width].map(|offset| self.log_tail(offset, upper));
        let (larger, smaller) = (tails[0].max(tails[1]), tails[0].min(tails[1]));
        if larger == f64::NEG_INFINITY || width <= 0.0 {
            return f64::NEG_INFINITY;
        }
        if larger - smaller > NARROW {
            return larger + (-(smaller - larger).exp_m1()).ln();
        }
        // Three-point Gauss-Legendre, exact to rounding where the density is this flat.
        let (middle, node) = (start + 0.5 * width, 0.5 * 0.6_f64.sqrt() * width);
        let centre = self.log_density(middle);
        let ratio = |offset| (self.log_density(offset) - centre).exp();
        centre + (width * (8.0 + 5.0 * (ratio(middle - node) + ratio(middle + node))) / 18.0).ln()
    }

    /// The log mass above an offset, or below it.
    fn log_tail(&self, offset: f64, upper: bool) -> f64 {
        let value = (self.observed + offset).max(0.0);
        let (half_df, half_square) = (0.5 * self.df, 0.5 * value * value);
        if offset >= self.end * (1.0 - 4.0 * f64::EPSILON) || half_square == f64::INFINITY {
            return f64::NEG_INFINITY;
        }
        let tail_over_density = match self.holdout_df {
            None if self.df == 1.0 && value < ERFC_LIMIT => {
                FRAC_PI_2.sqrt() * libm::erfc(value * FRAC_1_SQRT_2) * half_square.exp()
            }
            None if upper => 0.5 * value * fractions::upper_gamma(half_df, half_square),
            None => 0.5 * value * fractions::lower_gamma(half_df, half_square),
            Some(f) => {
                let total = self.observed * self.observed + f;
                let (share, rest) = (value * value / total, (f - self.growth(offset)) / total);
                if rest <= 0.0 {
                    return f64::NEG_INFINITY;
                }
                let half_residual_df = 0.5 * (f - self.df + 1.0);
                let fraction = if upper {
                    fractions::beta(half_residual_df, half_df, rest)
                } else {
                    fractions::beta(half_df, half_residual_df, share)
                };
                0.5 * value * rest * fraction
            }
        };
        self.log_density(offset) + tail_over_density.ln()
    }

    /// How much the square of the statistic grows over an offset.
    fn growth(&self, offset: f64) -> f64 {
        offset * (2.0 * self.observed + offset)
    }
}
