//! The null law of the statistic, restricted to a truncation set.
//!
//! Positions are offsets from the observed statistic, and masses are logarithms relative to the
//! density there. So a set 1e-12 wide at z = 1,000 keeps its digits, and no normaliser is needed.

pub mod fractions;
mod magnitude;

use crate::line::intervals::{Interval, IntervalSet};
use magnitude::Magnitude;

/// The χ, normal or hold-out beta law, seen from an observed statistic.
#[derive(Clone, Copy, Debug)]
pub struct Law {
    statistic: f64,
    df: usize,
    holdout_df: Option<f64>,
    magnitude: Magnitude,
}

impl Law {
    /// The law of a statistic on `df` features: signed for one, and positive for more.
    /// `holdout_df`, at least `df`, is that of a covariance from an independent sample.
    pub fn new(statistic: f64, df: usize, holdout_df: Option<f64>) -> Self {
        Self {
            statistic,
            df,
            holdout_df,
            magnitude: Magnitude::new(statistic.abs(), df as f64, holdout_df),
        }
    }

    /// The same family, seen from another statistic.
    pub fn seen_from(&self, statistic: f64) -> Self {
        Self::new(statistic, self.df, self.holdout_df)
    }

    /// The observed statistic.
    pub fn statistic(&self) -> f64 {
        self.statistic
    }

    /// The number of features tested.
    pub fn df(&self) -> usize {
        self.df
    }

    /// The offsets that have any probability.
    pub fn support(&self) -> Interval {
        let (near, far) = (self.magnitude.end(), self.statistic.abs());
        let low = if self.df == 1 {
            -2.0 * far - near
        } else {
            -far
        };
        self.oriented(Interval::new(low, near))
    }

    /// The offset of highest density.
    pub fn mode(&self) -> f64 {
        self.magnitude.mode() * self.statistic.signum()
    }

    /// The offsets that are less extreme than the statistic.
    pub fn body(&self) -> Interval {
        let mirror = if self.df == 1 { 2.0 } else { 1.0 };
        self.oriented(Interval::new(-mirror * self.statistic.abs(), 0.0))
    }

    /// The offsets that are at least as extreme, below and above the body.
    pub fn tails(&self) -> [Interval; 2] {
        let (body, support) = (self.body(), self.support());
        [
            Interval::new(support.low, body.low),
            Interval::new(body.high, support.high),
        ]
    }

    /// The log density at an offset.
    pub fn log_density(&self, offset: f64) -> f64 {
        if !self.support().contains(offset) {
            return f64::NEG_INFINITY;
        }
        let offset = offset * self.statistic.signum();
        let mirrored = -2.0 * self.statistic.abs() - offset;
        self.magnitude.log_density(offset.max(mirrored))
    }

    /// The log mass of an interval.
    pub fn log_mass(&self, interval: Interval) -> f64 {
        let interval = self.oriented(interval.intersect(self.support()));
        let zero = -self.statistic.abs();
        let positive = interval.intersect(Interval::new(zero, f64::INFINITY));
        let negative = interval.intersect(Interval::new(f64::NEG_INFINITY, zero));
        let mass = |part: Interval, start: f64| {
            if part.is_empty() {
                return f64::NEG_INFINITY;
            }
            self.magnitude.log_mass(start, part.high - part.low)
        };
        log_add(
            mass(positive, positive.low),
            mass(negative, 2.0 * zero - negative.high),
        )
    }

    /// The log mass of the part of a set in the tails.
    pub fn log_tail_mass(&self, set: &IntervalSet) -> f64 {
        self.log_total(self.tails().into_iter().flat_map(|tail| set.within(tail)))
    }

    /// The log mass of the part of a set in the body.
    pub fn log_body_mass(&self, set: &IntervalSet) -> f64 {
        self.log_total(set.within(self.body()))
    }

    /// The log p-value with no restriction.
    pub fn log_naive_pvalue(&self) -> f64 {
        let everything = IntervalSet::from(Interval::ALL);
        self.log_pvalue(&everything, &everything)
    }

    /// The log p-value when the tails are restricted to one set and the body to another.
    /// The same set twice gives its p-value; an outer and an inner bound give a bound on it.
    pub fn log_pvalue(&self, tail_set: &IntervalSet, body_set: &IntervalSet) -> f64 {
        log_share(self.log_tail_mass(tail_set), self.log_body_mass(body_set))
    }

    /// The log mass of some intervals that do not overlap.
    pub fn log_total(&self, parts: impl Iterator<Item = Interval>) -> f64 {
        let masses = parts.map(|part| self.log_mass(part));
        masses.fold(f64::NEG_INFINITY, log_add)
    }

    /// Mirrors an interval when the statistic is negative.
    fn oriented(&self, interval: Interval) -> Interval {
        if self.statistic.is_sign_negative() {
            return Interval::new(-interval.high, -interval.low);
        }
        interval
    }
}

/// log(eᵃ + eᵇ).
pub fn log_add(a: f64, b: f64) -> f64 {
    let (high, low) = (a.max(b), a.min(b));
    if low == f64::NEG_INFINITY {
        return high;
    }
    high + (low - high).exp().ln_1p()
}

/// The log of the tail's share of two log masses. With an empty body it is 0.
pub fn log_share(tail: f64, body: f64) -> f64 {
    if body == f64::NEG_INFINITY {
        return 0.0;
    }
    -log_add(0.0, body - tail)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_features_give_the_closed_form() {
        // P(χ₂ > z) = exp(−z²/2).
        let all = IntervalSet::from(Interval::ALL);
        for z in [1e-4, 0.3, 2.0, 40.0, 1000.0] {
            let found = Law::new(z, 2, None).log_pvalue(&all, &all);
            assert!((found / (-0.5 * z * z) - 1.0).abs() < 1e-12, "{z}");
        }
    }

    #[test]
    fn masses_add_up() {
        let laws = [(-1.3, 1, None), (2.0, 1, Some(1.0)), (3.0, 7, Some(9.0))];
        for law in laws.map(|(z, df, holdout_df)| Law::new(z, df, holdout_df)) {
            let cell = |index: i32| Interval::new(0.0, 0.003).shifted(f64::from(index) * 0.003);
            let sum = law.log_total((-5000..5000).map(cell));
            assert!((sum - law.log_mass(Interval::ALL)).abs() < 1e-6, "{law:?}");
        }
    }
}
