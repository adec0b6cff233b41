//! The stretches of a line on which the clustering comes out the same.

use crate::inference::Remarks;
use crate::inference::law::Law;
use crate::line::intervals::{Interval, IntervalSet};

/// The cells from one tooth of a comb to the next: so many that a tooth nearly always lies in one
/// piece.
pub const COMB_CELLS: f64 = 65_536.0;

/// What is known of the truncation set, in offsets from the observed statistic.
#[derive(Clone, Debug, Default)]
pub struct Truncation {
    /// Shown to lie in the set.
    pub inside: IntervalSet,
    /// Not explored.
    pub unknown: IntervalSet,
    /// If the set was cut down to a comb, the stretch of its outer bound that holds the statistic.
    pub uncombed: Option<Interval>,
    /// The standard error of the last refined p-value as a share of it, if the set is an estimate.
    pub relative_error: Option<f64>,
    /// What the search has to tell the user. Those made for the p-value are shown.
    pub remarks: Remarks,
}

impl Truncation {
    /// The outer bound on the set.
    pub fn possible(&self) -> IntervalSet {
        self.inside.union(&self.unknown)
    }

    /// The least and the most that the log p-value can be.
    pub fn log_pvalue_bounds(&self, law: &Law) -> (f64, f64) {
        let possible = self.possible();
        let upper = law.log_pvalue(&possible, &self.inside);
        if self.unknown.parts().is_empty() {
            return (upper, upper);
        }
        (law.log_pvalue(&self.inside, &possible).min(upper), upper)
    }
}

impl From<IntervalSet> for Truncation {
    fn from(inside: IntervalSet) -> Self {
        Self {
            inside,
            ..Self::default()
        }
    }
}
