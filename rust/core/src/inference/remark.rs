//! What a result's note can say.

use std::collections::BTreeSet;
use std::fmt;

/// Why a result is not an ordinary one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Remark {
    /// The tested features have no variance, so there is no test.
    Constant,
    /// They have none in the rows compared.
    ConstantHere,
    /// The clusters part at a gap between the few values that the data can take.
    Coarse,
    /// The clustering turns on a tie.
    Tie,
    /// The method's clusters change with every tiny move of the data.
    Unstable,
    /// The budget ran out, so the p-value is a looser bound than was asked for.
    Exhausted,
    /// The search conditioned on a comb too.
    Comb,
    /// The test conditions on the path, though that was not asked for.
    NotConverged,
    /// The tested features span fewer dimensions than their number.
    Collinear {
        /// The dimensions.
        df: usize,
        /// The features.
        tested: usize,
    },
    /// Even the largest statistic that the default covariance allows is too small.
    TooManyFeatures,
    /// The allowance for skew or unlike populations has made the p-value much larger.
    Misfit,
    /// Copied rows have raised the variance by more than a little.
    Copies,
}

impl Remark {
    /// Whether it sets the p-value to 1, and the interval to the whole line.
    pub fn voids_test(self) -> bool {
        matches!(
            self,
            Self::ConstantHere | Self::Coarse | Self::Tie | Self::Unstable
        )
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Constant => {
                "the feature does not vary, in the data or in the sample behind cov, so there is \
                 no test"
            }
            Self::ConstantHere => "all the rows compared have the same value: p is set to 1",
            Self::Coarse => {
                "the data are too coarse along the direction that separates the clusters: tied \
                 values, as in a yes/no column, leave such a gap in one population too, so p is \
                 set to 1"
            }
            Self::Tie => {
                "the clustering turns on a tie in the data, so no difference can be shown: p is \
                 set to 1"
            }
            Self::Unstable => {
                "the method is unstable: its clusters keep changing when the data move by a \
                 millionth, so p is set to 1. Test its labels with from_labels"
            }
            Self::Exhausted => {
                "the search used up its budget, so p is a valid but loose upper bound: raise budget="
            }
            Self::Comb => {
                "the search used a comb, which keeps p valid but adds some noise to it: rtol=0 \
                 turns that off"
            }
            Self::NotConverged => "the fit did not converge, so the test conditions on its path",
            Self::Collinear { df, tested } => {
                return write!(
                    out,
                    "constant or collinear columns leave {df} of {tested} dimensions to test"
                );
            }
            Self::TooManyFeatures => {
                "with so few rows for its features this test cannot reject at 1%, whatever the \
                 difference: test fewer features, give cov=, or use test_features (test_channels \
                 for matrices)"
            }
            Self::Misfit => {
                "the sides may be skewed tails or pieces of unlike populations, and the allowance \
                 for that has more than doubled p"
            }
            Self::Copies => "some rows are copies of others, and do not count as new evidence",
        })
    }
}

/// The remarks on one result.
pub type Remarks = BTreeSet<Remark>;
