//! What a result's note can say.

use std::collections::BTreeSet;
use std::fmt;

/// Why a result is not an ordinary one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Remark {
    /// The tested features have no variance, so there is no test.
    Constant,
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
    /// The hold-out sample is too small to give the line's direction.
    SmallHoldout,
}

impl Remark {
    /// Whether it sets the p-value to 1, and the interval to the whole line.
    pub fn voids_test(self) -> bool {
        matches!(self, Self::Tie | Self::Unstable)
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Constant => {
                "the feature does not vary, in the data or in the sample behind cov, so there is \
                 no test"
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
            Self::SmallHoldout => {
                "for only some features, so small a hold-out sample makes p somewhat too small"
            }
        })
    }
}

/// The remarks on one result.
pub type Remarks = BTreeSet<Remark>;
