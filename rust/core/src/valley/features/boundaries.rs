//! What the rows on each boundary do to the clusters' weighted sums.

use nalgebra::DMatrix;
use ndarray::{Array1, Array2, Array3, ArrayView2, Axis};

use crate::{Error, Result};

/// Two clusters with less flux than this share no boundary.
const MIN_FLUX: f64 = 1e-6;
/// A covariance is taken to miss at most this share of the bias.
const MAX_MISSED: f64 = 0.7;
/// Making up for that never takes a cluster's flux past this share of its size, where the means
/// could no longer be unmixed.
const MAX_FLUX_SHARE: f64 = 0.4;
/// The rows that stray over a boundary, as a multiple of its flux times the lead's skewness.
const STRAYS_PER_SKEW: f64 = 2.5;
/// A lead is taken to be at most this skewed.
const MAX_SKEWNESS: f64 = 1.5;

/// Sums over rows.
pub struct Tally {
    /// Of each cluster's probability.
    pub sizes: Array1<f64>,
    flux: Array2<f64>,
    /// Of the first three powers of each drawn group's lead over each cluster.
    leads: Array3<f64>,
}

/// The fields of a [`Membership`](super::Membership) that have these names.
pub struct Boundaries {
    pub slopes: Array2<f64>,
    pub intercepts: Array2<f64>,
    pub unmixing: Array2<f64>,
    pub strays: Vec<f64>,
}

impl Tally {
    pub fn new(clusters: usize) -> Self {
        Self {
            sizes: Array1::zeros(clusters),
            flux: Array2::zeros((clusters, clusters)),
            leads: Array3::zeros((clusters, 3, clusters)),
        }
    }

    pub fn add(self, other: Self) -> Self {
        Self {
            sizes: self.sizes + other.sizes,
            flux: self.flux + other.flux,
            leads: self.leads + other.leads,
        }
    }

    pub fn add_probabilities(&mut self, by_row: &Array2<f64>) {
        self.flux += &by_row.t().dot(by_row);
        self.sizes += &by_row.sum_axis(Axis(0));
    }

    #[inline(always)]
    pub fn add_leads(&mut self, group: usize, scores: &[f32]) {
        let leads = self.leads.as_slice_mut().expect("a standard layout");
        let (first, rest) = leads[3 * scores.len() * group..].split_at_mut(scores.len());
        let (second, third) = rest.split_at_mut(scores.len());
        let own = f64::from(scores[group]);
        for (((first, second), third), &score) in
            first.iter_mut().zip(second).zip(third).zip(scores)
        {
            let lead = own - f64::from(score);
            (*first, *second, *third) = (
                *first + lead,
                *second + lead * lead,
                *third + lead * lead * lead,
            );
        }
    }

    /// The mean and the skewness of a group's lead over another cluster.
    fn lead(&self, own: usize, other: usize, counts: &[f64]) -> (f64, f64) {
        let [mean, square, cube] =
            [0, 1, 2].map(|power| self.leads[[own, power, other]] / counts[own].max(1.0));
        let (variance, third) = (
            square - mean * mean,
            cube - 3.0 * mean * square + 2.0 * mean.powi(3),
        );
        let varies = variance > 1e-9 * square;
        (
            mean,
            if varies {
                third / variance.powf(1.5)
            } else {
                0.0
            },
        )
    }
}

impl Boundaries {
    /// `counts` are the sizes of the drawn groups, and `apart` the pairs with a valley.
    pub fn new(tally: &Tally, counts: &[f64], apart: ArrayView2<bool>) -> Result<Self> {
        let (mut slopes, mut intercepts) = (Array2::zeros(apart.dim()), Array2::zeros(apart.dim()));
        // The small term is for a cluster that no row is likely to belong to.
        let mut mixing = DMatrix::from_diagonal(&(&tally.sizes + 1e-9).to_vec().into());
        let totals = tally.flux.sum_axis(Axis(0)) - tally.flux.diag();
        let most = |k: usize| MAX_FLUX_SHARE * tally.sizes[k] / totals[k];
        let mut strays = vec![0.0; counts.len()];
        for ((own, other), &flux) in tally.flux.indexed_iter() {
            if own == other || flux < MIN_FLUX {
                continue;
            }
            let (lead, skewness) = tally.lead(own, other, counts);
            let (other_lead, other_skewness) = tally.lead(other, own, counts);
            let both = (counts[own] + counts[other]).max(1.0);
            let (slope, centre) = if apart[[own, other]] {
                // Each side has its own covariance. That misses the part of the bias that has
                // already moved the sides apart.
                let missed = (flux * (lead + other_lead) / both).clamp(0.0, MAX_MISSED);
                let flux = flux
                    * (1.0 - missed)
                        .recip()
                        .min(most(own).min(most(other)))
                        .max(1.0);
                mixing[(own, own)] -= flux;
                mixing[(own, other)] += flux;
                (0.5 * flux / counts[own].max(1.0), lead)
            } else {
                (
                    flux / both,
                    (counts[own] * lead - counts[other] * other_lead) / both,
                )
            };
            (slopes[[own, other]], intercepts[[own, other]]) = (slope, slope * centre);
            let skewness = skewness.abs().max(other_skewness.abs());
            strays[own] += STRAYS_PER_SKEW * flux * skewness.min(MAX_SKEWNESS);
        }
        let singular = || Error::Invalid("the clusters overlap too much to be told apart".into());
        let unmixing = mixing.try_inverse().ok_or_else(singular)?;
        Ok(Self {
            unmixing: Array2::from_shape_fn(apart.dim(), |pair| unmixing[pair]),
            slopes,
            intercepts,
            strays,
        })
    }
}
