//! What is to be tested, and under which covariances.
//!
//! Σ enters a test twice: its [`Shapes`] say in which direction the rows move, and its [`Scale`]
//! turns a difference into a statistic.

use ndarray::ArrayView2;

use crate::compute::factor::Factor;
use crate::inference::census::Census;
use crate::inference::shape::Shapes;
use crate::line::Sides;

/// A family of tests on one fit.
pub struct Request<'a> {
    /// The comparisons.
    pub comparisons: &'a [Sides],
    /// The tested columns, J.
    pub tested: &'a [usize],
    /// Whether to test each feature by itself. One feature always is.
    pub separately: bool,
    /// Σ, up to a factor.
    pub shapes: Shapes<'a>,
    /// The variances.
    pub scale: Scale<'a>,
    /// U.
    pub row_covariance: RowCovariance<'a>,
    /// The confidence levels to prepare intervals for, when features are tested one at a time.
    pub levels: &'a [f64],
}

/// Where the variances of the tested features come from.
#[derive(Clone, Copy)]
pub enum Scale<'a> {
    /// The caller has them.
    Given {
        /// One for each tested feature.
        variances: &'a [f64],
        /// The factor of Σ_JJ, for a joint test with a matrix.
        factor: Option<&'a Factor>,
        /// The degrees of freedom, if they were estimated from an independent sample.
        holdout_df: Option<f64>,
    },
    /// They follow from the rows compared, by the rule of [`spread`](super::spread).
    Compared(&'a Census),
}

/// The row covariance U, as far as contrasts of clusters see it.
#[derive(Clone, Copy)]
pub enum RowCovariance<'a> {
    /// U multiplies every contrast by this.
    Scaled(f64),
    /// Any other U.
    General {
        /// The n × K product of U and the clusters' indicators.
        products: ArrayView2<'a, f64>,
        /// The sum of U's diagonal over each cluster, and last over the rows in none.
        traces: &'a [f64],
    },
}

impl<'a> Scale<'a> {
    /// The given variances, if any.
    pub fn variances(self) -> &'a [f64] {
        match self {
            Self::Given { variances, .. } => variances,
            Self::Compared(_) => &[],
        }
    }

    /// The degrees of freedom of the beta law, if it applies.
    pub fn holdout_df(self) -> Option<f64> {
        match self {
            Self::Given { holdout_df, .. } => holdout_df,
            Self::Compared(_) => None,
        }
    }
}
