//! From a hypothesis and a covariance to a statistic and a direction.

use ndarray::{ArrayView1, ArrayView2};

use crate::compute::exec::Exec;
use crate::compute::factor::Factor;
use crate::compute::partition::Partition;
use crate::line::{Contrast, Motion, Sides};
use crate::{Error, Result};

/// How far from symmetric a covariance may be, in correlation: float32 rounding passes.
const ASYMMETRY: f64 = 1e-6;

/// The feature covariance Σ.
#[derive(Clone, Copy)]
pub enum Covariance<'a> {
    /// One variance for all features.
    Scalar(f64),
    /// The variance of every feature.
    Diagonal(ArrayView1<'a, f64>),
    /// One row of Σ for each tested feature.
    Rows(ArrayView2<'a, f64>),
}

/// Where Σ came from.
#[derive(Clone, Copy)]
pub enum Source {
    /// It is taken as known.
    Known,
    /// The clustered rows themselves, with these degrees of freedom.
    Sample(usize),
    /// An independent sample, with these degrees of freedom.
    Holdout(usize),
}

/// The row covariance U, as far as contrasts of clusters see it.
#[derive(Clone, Copy)]
pub enum RowCovariance<'a> {
    /// U multiplies every contrast by this.
    Scaled(f64),
    /// The n × K product of U and the clusters' indicators.
    Products(ArrayView2<'a, f64>),
}

impl Source {
    /// From the degrees of freedom of an estimate, and whether its sample is independent.
    pub fn new(df: Option<usize>, held_out: bool) -> Self {
        df.map_or(
            Self::Known,
            if held_out {
                Self::Holdout
            } else {
                Self::Sample
            },
        )
    }

    /// The degrees of freedom of the beta law, if it applies.
    pub fn holdout_df(self) -> Option<f64> {
        match self {
            Self::Holdout(df) => Some(df as f64),
            _ => None,
        }
    }

    /// Refuses an estimate that the tested features leave no residual degrees of freedom.
    pub fn check_rank(self, rank: usize, varying: usize) -> Result<()> {
        match self {
            Self::Sample(df) if rank >= df => Err(df),
            Self::Holdout(df) if rank >= df && varying > df => Err(df),
            _ => Ok(()),
        }
        .map_err(|df| {
            Error::Invalid(format!(
                "too few rows to estimate the covariance of the tested features: the estimate has \
                 {df} degree(s) of freedom, and they leave none over. Test fewer features with \
                 features=, one at a time with test_features, or give a known covariance as cov="
            ))
        })
    }
}

/// Factors a matrix, and refuses it unless it is symmetric and positive definite.
pub fn check_covariance(matrix: ArrayView2<f64>, name: &str, exec: &Exec) -> Result<Factor> {
    let refuse = |rule: String| Err(Error::Invalid(format!("{name} must be {rule}")));
    for ((i, j), &entry) in matrix.indexed_iter() {
        if !entry.is_finite() || (i == j && entry <= 0.0) {
            return refuse(format!(
                "finite and positive definite, but entry [{i}, {j}] is {entry}"
            ));
        }
        let mirror = matrix[[j, i]];
        if j < i
            && entry != mirror
            && (entry - mirror).abs() > ASYMMETRY * matrix[[i, i]].sqrt() * matrix[[j, j]].sqrt()
        {
            return refuse(format!(
                "symmetric, but entry [{j}, {i}] is {mirror} and entry [{i}, {j}] is {entry}"
            ));
        }
    }
    let factor = Factor::new(matrix.nrows(), |i, j| matrix[[i, j]], exec)?;
    if factor.pivots().len() < matrix.nrows() {
        return refuse("positive definite, but it has a zero or negative eigenvalue".into());
    }
    Ok(factor)
}

/// The contrast between two sides.
pub fn contrast<'a>(
    partition: &'a Partition,
    sides: &'a Sides,
    row_covariance: RowCovariance,
) -> Contrast<'a> {
    let mut weights = vec![0.0; partition.clusters()];
    let mut difference = vec![0.0; partition.mean(0).len()];
    for (side, sign) in [(&sides.a, 1.0), (&sides.b, -1.0)] {
        let size: usize = side.iter().map(|cluster| partition.sizes[*cluster]).sum();
        for &cluster in side {
            weights[cluster] = sign / size as f64;
            let share = sign * (partition.sizes[cluster] as f64 / size as f64);
            let means = difference.iter_mut().zip(partition.mean(cluster));
            means.for_each(|(difference, mean)| *difference += share * mean);
        }
    }
    let (mut rates, variance): (Vec<f64>, f64) = match row_covariance {
        RowCovariance::Scaled(scale) => {
            let sized = weights.iter().zip(&partition.sizes);
            let squares: f64 = sized.map(|(w, size)| w * w * *size as f64).sum();
            (weights.iter().map(|w| w * scale).collect(), scale * squares)
        }
        RowCovariance::Products(products) => {
            let rates = products.dot(&ArrayView1::from(&weights)).to_vec();
            let weight = |label: &u32| weights.get(*label as usize).unwrap_or(&0.0);
            let terms = rates.iter().zip(&partition.labels);
            let variance = terms.map(|(rate, label)| rate * weight(label)).sum();
            (rates, variance)
        }
    };
    let (mut least, mut most) = (0.0_f64, 0.0_f64);
    for rate in &mut rates {
        *rate /= variance;
        (least, most) = (least.min(*rate), most.max(*rate));
    }
    Contrast {
        sides,
        labels: &partition.labels,
        motion: match row_covariance {
            RowCovariance::Scaled(_) => Motion::ByCluster(rates),
            RowCovariance::Products(_) => Motion::ByRow(rates),
        },
        spread: most - least,
        fastest: most.max(-least),
        scale: variance.sqrt(),
        difference,
    }
}

/// The tested features and their covariance with all features.
#[derive(Clone, Copy)]
pub struct Features<'a> {
    /// The tested columns, J.
    pub tested: &'a [usize],
    /// Σ.
    pub covariance: Covariance<'a>,
    /// The factor of Σ_JJ, for a joint test with a matrix.
    pub factor: Option<&'a Factor>,
}

impl Features<'_> {
    /// The variance of the tested feature at a position in `tested`.
    pub fn variance(&self, position: usize) -> f64 {
        match self.covariance {
            Covariance::Scalar(variance) => variance,
            Covariance::Diagonal(variances) => variances[self.tested[position]],
            Covariance::Rows(rows) => rows[[position, self.tested[position]]],
        }
    }

    /// Adds `weight` times that feature's column of Σ to `sum`.
    pub fn add_column(&self, position: usize, weight: f64, sum: &mut [f64]) {
        match self.covariance {
            Covariance::Rows(rows) => {
                let pairs = sum.iter_mut().zip(rows.row(position));
                pairs.for_each(|(sum, entry)| *sum += weight * entry);
            }
            _ => sum[self.tested[position]] += weight * self.variance(position),
        }
    }
}

/// Several features, tested together within their span.
pub struct Joint<'a> {
    features: Features<'a>,
    /// The positions in `tested` of the independent features.
    pub independent: Vec<usize>,
}

impl<'a> Joint<'a> {
    /// Refuses an estimate with too few degrees of freedom.
    pub fn new(features: Features<'a>, source: Source) -> Result<Self> {
        let independent = match features.factor {
            Some(factor) => {
                source.check_rank(factor.pivots().len(), factor.varying())?;
                factor.pivots().to_vec()
            }
            None => (0..features.tested.len()).collect(),
        };
        Ok(Self {
            features,
            independent,
        })
    }

    /// The length √(m_Jᵀ Σ_JJ⁻¹ m_J) of a difference, and the vector Σ_·J Σ_JJ⁻¹ m_J.
    pub fn solve(&self, difference: &[f64]) -> (f64, Vec<f64>) {
        let features = &self.features;
        let tested = features.tested.iter().map(|feature| difference[*feature]);
        let mut direction = vec![0.0; difference.len()];
        let length = if let Some(factor) = features.factor {
            let (length, solution) = factor.solve(tested);
            if self.independent.len() < difference.len() {
                for (position, weight) in self.independent.iter().zip(solution) {
                    features.add_column(*position, weight, &mut direction);
                }
            }
            length
        } else {
            let squares = tested
                .enumerate()
                .map(|(i, m)| m * m / features.variance(i));
            squares.sum::<f64>().sqrt()
        };
        // On the solved features it is the difference itself, free of the solution's rounding.
        for feature in self.independent.iter().map(|i| features.tested[*i]) {
            direction[feature] = difference[feature];
        }
        (length, direction)
    }
}
