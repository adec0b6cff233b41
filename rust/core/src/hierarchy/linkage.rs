//! The rules for the dissimilarity of two groups of rows.

/// How far apart two groups are. Dissimilarities are squared distances, except for [`Self::Mean`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Linkage {
    /// The closest two rows.
    Single,
    /// The farthest two rows.
    Complete,
    /// The mean distance between rows: average or weighted linkage.
    Mean(Weights),
    /// The mean squared distance between rows.
    MeanSquare(Weights),
    /// The distance between centres: centroid or median linkage.
    Centre(Weights),
    /// Twice the rise in the sum of squares.
    Ward,
}

/// What the two parts of a group count for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weights {
    /// Their numbers of rows.
    BySize,
    /// Half each.
    Equal,
}

impl Linkage {
    /// The linkage that SciPy calls `name`, applied to plain or to squared distances.
    pub fn named(name: &str, squared: bool) -> Option<Self> {
        let mean = if squared {
            Self::MeanSquare
        } else {
            Self::Mean
        };
        Some(match name {
            "single" => Self::Single,
            "complete" => Self::Complete,
            "average" => mean(Weights::BySize),
            "weighted" => mean(Weights::Equal),
            "centroid" => Self::Centre(Weights::BySize),
            "median" => Self::Centre(Weights::Equal),
            "ward" => Self::Ward,
            _ => return None,
        })
    }

    /// Whether it takes the distances between all rows, which no summary of a group can replace.
    pub fn needs_matrix(self) -> bool {
        matches!(self, Self::Complete | Self::Mean(_))
    }

    /// What the second of two parts counts for in their union.
    #[inline(always)]
    pub(super) fn share(self, first_size: f64, second_size: f64) -> f64 {
        use Weights::Equal;
        match self {
            Self::Mean(Equal) | Self::MeanSquare(Equal) | Self::Centre(Equal) => 0.5,
            _ => second_size / (first_size + second_size),
        }
    }

    /// A group's term in the divisor of a dissimilarity: see [`super::groups::Groups`].
    pub(super) fn divisor(self, size: f64) -> f64 {
        if self == Self::Ward { 0.5 / size } else { 0.5 }
    }
}
