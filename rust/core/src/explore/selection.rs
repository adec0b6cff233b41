//! What a clustering method must supply to be tested: a way from a line to a truncation set.

use crate::Result;
use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::partition::Partition;
use crate::inference::law::Law;
use crate::line::intervals::IntervalSet;
use crate::line::{Contrast, Line};

/// What must come out the same along the line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conditioning {
    /// The final labels.
    Labels,
    /// Every step that led to them. Only k-means tells the two apart.
    Path,
}

/// How hard to look for the truncation set.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The selection event.
    pub conditioning: Conditioning,
    /// How closely the bounds on a p-value must agree; 0 explores everything.
    pub rtol: f64,
    /// The most work for one test, in re-clusterings of all rows; `None` leaves it to the method.
    pub budget: Option<usize>,
}

/// What is known of the truncation set, in offsets from the observed statistic.
#[derive(Clone, Debug, Default)]
pub struct Truncation {
    /// Shown to lie in the set.
    pub inside: IntervalSet,
    /// Not explored.
    pub unknown: IntervalSet,
    /// The standard error of the last refined p-value as a share of it, if the set is an estimate.
    pub relative_error: Option<f64>,
    /// Whether the budget ended the search before the tolerance did.
    pub exhausted: bool,
}

/// A fitted clustering.
pub trait Clustering: Send + Sync {
    /// The rows that were clustered.
    fn data(&self) -> &Data;

    /// The clusters.
    fn partition(&self) -> &Partition;

    /// Does the work that all lines of one comparison share.
    fn selection<'a>(
        &'a self,
        contrast: &'a Contrast,
        settings: Settings,
        exec: &'a Exec,
    ) -> Result<Box<dyn Selection + 'a>>;
}

/// The selection event of one comparison.
pub trait Selection: Send + Sync {
    /// Starts the search along one line.
    fn explorer<'a>(&'a self, line: Line<'a>) -> Result<Box<dyn Explorer + 'a>>;

    /// For a method that is faster on many lines at once: the event on each of the lines with these
    /// projections, to be explored along that line only. Other methods return none.
    fn on_lines(&self, _projections: &[&[f64]]) -> Result<Vec<Box<dyn Selection>>> {
        Ok(Vec::new())
    }
}

/// A search for the truncation set on one line.
pub trait Explorer {
    /// Explores until the p-value under `law` is known closely enough, or known to be below
    /// `exp(log_floor)`, and says whether anything was learnt. The first call is for the null law;
    /// a confidence interval makes more.
    fn refine(&mut self, law: &Law, log_floor: f64) -> Result<bool>;

    /// What is known so far.
    fn truncation(&self) -> &Truncation;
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

/// A set found in full leaves nothing to explore.
impl Explorer for Truncation {
    fn refine(&mut self, _: &Law, _: f64) -> Result<bool> {
        Ok(false)
    }

    fn truncation(&self) -> &Truncation {
        self
    }
}
