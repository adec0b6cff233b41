//! From a line's truncation set to the result of its test.

use super::confidence;
use super::ties::Ties;
use crate::Result;
use crate::explore::selection::{Selection, Truncation};
use crate::inference::law::Law;
use crate::line::Line;
use crate::line::intervals::{Interval, IntervalSet};

/// Why a result is not an ordinary one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(u8)]
pub enum Remark {
    /// It is.
    #[default]
    None,
    /// The tested features have no variance, so there is no test.
    Constant,
    /// The clustering turns on a tie, so the p-value is 1.
    Tie,
    /// The budget ran out, so the p-value is a looser bound than was asked for.
    Exhausted,
}

/// The result of one test.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// z.
    pub statistic: f64,
    /// The independent features tested: r.
    pub df: usize,
    /// The difference in means of one tested feature; NaN for several.
    pub difference: f64,
    /// The difference that makes a statistic of 1, for one tested feature.
    pub standard_error: f64,
    /// The least and the most that the log p-value can be. The upper bound is the one to report.
    pub log_pvalue_bounds: (f64, f64),
    /// The log p-value that ignores the clustering.
    pub log_naive_pvalue: f64,
    /// The standard error of an estimated p-value, as a share of it.
    pub relative_error: Option<f64>,
    /// The interval at the first requested level, in the feature's units.
    pub interval: Option<Interval>,
    /// What is known of the set.
    pub truncation: Truncation,
    /// Anything unusual.
    pub remark: Remark,
}

impl Outcome {
    /// The result for features that do not vary.
    pub(super) fn constant(difference: f64) -> Self {
        Self {
            statistic: f64::NAN,
            df: 0,
            difference,
            standard_error: f64::NAN,
            log_pvalue_bounds: (f64::NAN, f64::NAN),
            log_naive_pvalue: f64::NAN,
            relative_error: None,
            interval: None,
            truncation: Truncation::default(),
            remark: Remark::Constant,
        }
    }

    /// The result for a difference of exactly 0 in several features, which has no direction.
    pub(super) fn no_difference(df: usize) -> Self {
        Self {
            statistic: 0.0,
            df,
            log_pvalue_bounds: (0.0, 0.0),
            log_naive_pvalue: 0.0,
            remark: Remark::None,
            ..Self::constant(f64::NAN)
        }
    }

    /// Tests along a line. For one feature, give its `standard_error` and the confidence levels.
    pub(super) fn along(
        selection: &dyn Selection,
        line: Line,
        (law, ties): (Law, Ties),
        standard_error: f64,
        levels: &[f64],
    ) -> Result<Self> {
        let mut explorer = selection.explorer(line)?;
        explorer.refine(&law, f64::NEG_INFINITY)?;
        let found = explorer.truncation();
        let everything = IntervalSet::from(Interval::ALL);
        let mut outcome = Self {
            statistic: law.statistic(),
            df: law.df(),
            difference: law.statistic() * standard_error,
            standard_error,
            log_pvalue_bounds: found.log_pvalue_bounds(&law),
            log_naive_pvalue: law.log_pvalue(&everything, &everything),
            relative_error: found.relative_error,
            interval: None,
            truncation: Truncation::default(),
            remark: Remark::None,
        };
        if ties.on_edge(found, line) {
            (outcome.remark, outcome.log_pvalue_bounds) = (Remark::Tie, (0.0, 0.0));
            outcome.interval = Some(Interval::ALL);
        } else {
            if found.exhausted {
                outcome.remark = Remark::Exhausted;
            }
            for level in levels {
                let interval = confidence::sharpen(explorer.as_mut(), &law, 1.0 - level)?;
                let interval = outcome.in_feature_units(interval, *level);
                outcome.interval.get_or_insert(interval);
            }
        }
        outcome.truncation = explorer.truncation().clone();
        Ok(outcome)
    }

    /// The interval at any level, from the set as far as it was explored.
    pub fn confidence_interval(&self, holdout_df: Option<f64>, level: f64) -> Interval {
        match self.remark {
            Remark::Constant => Interval::new(f64::NAN, f64::NAN),
            Remark::Tie => Interval::ALL,
            _ => {
                let law = Law::new(self.statistic, 1, holdout_df);
                let interval = confidence::interval(&self.truncation, &law, 1.0 - level);
                self.in_feature_units(interval, level)
            }
        }
    }

    fn in_feature_units(&self, mut interval: Interval, level: f64) -> Interval {
        // Exploring for the interval can tighten the bound at 0 past the reported p-value.
        if self.log_pvalue_bounds.1.exp() >= 1.0 - level {
            interval = interval.hull(Interval::new(0.0, 0.0));
        }
        let scale = self.standard_error;
        Interval::new(interval.low * scale, interval.high * scale)
    }
}
