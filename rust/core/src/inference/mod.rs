//! The statistics of a test, whatever the clustering: hypothesis → line, and set → p-value.

pub mod confidence;
pub mod hypothesis;
pub mod law;
mod outcome;
mod remark;
pub mod ties;
mod truncation;

use crate::line::Sides;
pub use hypothesis::{Covariance, Features, RowCovariance, Source, check_covariance};
pub use outcome::Outcome;
pub use remark::{Remark, Remarks};
pub use truncation::Truncation;

/// A family of tests on one fit.
pub struct Request<'a> {
    /// The comparisons.
    pub comparisons: &'a [Sides],
    /// The features, and Σ.
    pub features: Features<'a>,
    /// Whether to test each feature by itself. One feature always is.
    pub separately: bool,
    /// Where Σ came from.
    pub source: Source,
    /// U.
    pub row_covariance: RowCovariance<'a>,
    /// The confidence levels to prepare intervals for, when features are tested one at a time.
    pub levels: &'a [f64],
}
