//! What a clustering method must supply to be tested: a way from a line to a truncation set.

use crate::Result;
use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::partition::Partition;
pub use crate::inference::Truncation;
use crate::inference::law::Law;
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
    /// Whether the search calls [`Exec::advance`] for each rerun. A table counts tests instead.
    pub counts_reruns: bool,
}

/// What a search is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// The p-value. It is sought first, and once.
    Pvalue,
    /// An end of a confidence interval.
    End {
        /// Whether it is the lower end.
        lower: bool,
        /// A log p-value that is known to be below this need not be known any better.
        log_floor: f64,
    },
}

/// A fitted clustering.
pub trait Clustering: Send + Sync {
    /// The rows that were clustered.
    fn data(&self) -> &Data;

    /// The clusters.
    fn partition(&self) -> &Partition;

    /// The events that its tests can condition on.
    fn conditionings(&self) -> &'static [Conditioning] {
        &[Conditioning::Labels]
    }

    /// Whether its selections gain from being given many lines at once, in [`Selection::on_lines`].
    fn batches_lines(&self) -> bool {
        false
    }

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
    /// Explores until the p-value under `law` is known closely enough for the goal, and says
    /// whether anything was learnt.
    fn refine(&mut self, law: &Law, goal: Goal) -> Result<bool>;

    /// What is known so far.
    fn truncation(&self) -> &Truncation;
}

/// A set found in full leaves nothing to explore.
impl Explorer for Truncation {
    fn refine(&mut self, _: &Law, _: Goal) -> Result<bool> {
        Ok(false)
    }

    fn truncation(&self) -> &Truncation {
        self
    }
}
