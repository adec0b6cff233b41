//! From a line's truncation set to the result of its test.

use std::f64::consts::LN_2;

use crate::inference::law::{Law, log_share};
use crate::inference::{COMB_CELLS, Remark, Remarks, Truncation};
use crate::line::intervals::{Interval, IntervalSet};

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
    /// Σ is its shape times this,
    pub shape_factor: f64,
    /// plus the outer product of this with itself, unless it is empty.
    pub bend: Vec<f64>,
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
    pub remarks: Remarks,
}

impl Outcome {
    /// The result for features that do not vary.
    pub fn constant(difference: f64) -> Self {
        Self {
            statistic: f64::NAN,
            df: 0,
            difference,
            standard_error: f64::NAN,
            shape_factor: f64::NAN,
            bend: Vec::new(),
            log_pvalue_bounds: (f64::NAN, f64::NAN),
            log_naive_pvalue: f64::NAN,
            relative_error: None,
            interval: None,
            truncation: Truncation::default(),
            remarks: [Remark::Constant].into(),
        }
    }

    /// The result for a difference of exactly 0 in several features, which has no direction.
    pub fn no_difference(df: usize) -> Self {
        Self {
            statistic: 0.0,
            df,
            log_pvalue_bounds: (0.0, 0.0),
            log_naive_pvalue: 0.0,
            remarks: Remarks::new(),
            ..Self::constant(f64::NAN)
        }
    }

    /// The result for features that vary, but not in the rows compared.
    pub fn constant_here(df: usize) -> Self {
        Self {
            difference: 0.0,
            interval: Some(Interval::ALL),
            remarks: [Remark::ConstantHere].into(),
            ..Self::no_difference(df)
        }
    }

    /// The result from a set that has been explored for the p-value. It keeps no copy of the set.
    pub fn new(law: &Law, found: &Truncation, standard_error: f64, tie: Option<Remark>) -> Self {
        let mut outcome = Self {
            statistic: law.statistic(),
            df: law.df(),
            difference: law.statistic() * standard_error,
            standard_error,
            shape_factor: f64::NAN,
            bend: Vec::new(),
            log_pvalue_bounds: found.log_pvalue_bounds(law),
            log_naive_pvalue: law.log_naive_pvalue(),
            relative_error: found.relative_error,
            interval: None,
            truncation: Truncation::default(),
            remarks: found.remarks.clone(),
        };
        // A search that voids the test itself knows the cause better.
        if let Some(tie) = tie.filter(|_| !outcome.is_void()) {
            outcome.remarks = [tie].into();
        }
        if outcome.is_void() {
            (outcome.log_pvalue_bounds, outcome.interval) = ((0.0, 0.0), Some(Interval::ALL));
        }
        outcome
    }

    /// Raises the p-value to what it would be if the set held all larger differences of the observed
    /// sign and, with `one_sign`, none of the other.
    ///
    /// Where the line does not suit all rows, those parts of the set mislead. Skewed data vary less
    /// on their short side than it supposes, and have no room there for their tail's mirror image.
    pub fn allow_for_misfit(&mut self, law: &Law, found: &Truncation, one_sign: bool) {
        let from_data = |end: f64| Interval::new(end.min(0.0), end.max(0.0));
        let larger = from_data(f64::INFINITY.copysign(self.statistic));
        let smaller = if one_sign {
            from_data(-self.statistic)
        } else {
            law.body()
        };
        let mass = |set: &IntervalSet, part| law.log_total(set.within(part));
        let teeth = found.uncombed.map_or(0.0, |_| -COMB_CELLS.ln());
        let tail = mass(&found.inside, larger).max(law.log_mass(larger) + teeth);
        let share = |set: &IntervalSet| log_share(tail, mass(set, smaller));
        let own = (share(&found.possible()), share(&found.inside));
        let (lower, upper) = self.log_pvalue_bounds;
        if own.1 > upper + LN_2 {
            self.remarks.insert(Remark::Misfit);
        }
        self.log_pvalue_bounds = (lower.max(own.0), upper.max(own.1));
    }

    /// Whether the p-value was set to 1.
    pub fn is_void(&self) -> bool {
        self.remarks.iter().any(|remark| remark.voids_test())
    }
}
