//! The default variance along a tested direction: the largest of four estimates, each of which
//! guards against one way in which the rows compared can mislead. See docs/method.md.

use crate::compute::partition::Partition;
use crate::inference::RowCovariance;
use crate::inference::census::{Census, Moment, Moments};
use crate::line::Contrast;

/// How far the other rows can raise the variance of those compared.
const MOST_WIDENING: f64 = 2.0;
/// A variance from n rows is raised by the share FEW_ROWS / n, as Student's t would have it at 5%.
const FEW_ROWS: f64 = 4.0;
/// Past this multiple of the pooled variance, the sides are lopsided.
const LOPSIDED: f64 = 1.25;

/// The variance along one direction.
#[derive(Clone, Copy)]
pub struct Variance {
    /// σ².
    pub value: f64,
    /// Whether the smaller side is wide or far out, as the tail of a skewed population would be.
    pub lopsided: bool,
    /// Whether a side may at least be a slice of such a tail.
    pub in_tail: bool,
}

impl From<f64> for Variance {
    fn from(value: f64) -> Self {
        Self {
            value,
            lopsided: false,
            in_tail: false,
        }
    }
}

/// What U and copied rows mean for one side.
#[derive(Clone, Copy)]
struct Side {
    /// The mean of U's diagonal.
    level: f64,
    /// The variance of the side's mean, for a feature with variance 1.
    noise: f64,
}

/// The rule for one comparison.
pub struct Spread<'a> {
    clusters: [&'a [usize]; 2],
    /// The side of each cluster.
    places: Vec<Option<usize>>,
    sides: [Side; 2],
    /// The expected sums of squares of a feature with variance 1, in the rows compared and in all.
    pooled_df: f64,
    overall_df: f64,
    reciprocal_sizes: f64,
    /// The plain variance, in the rows compared, of a feature whose entry in Σ is 1.
    pub level: f64,
    /// The factor by which copied rows raise the variance of the difference.
    pub copies: f64,
}

impl<'a> Spread<'a> {
    /// Works out what does not depend on the direction.
    pub fn new(
        contrast: &Contrast<'a>,
        partition: &Partition,
        census: &Census,
        row_covariance: RowCovariance,
    ) -> Self {
        let clusters = [&contrast.sides.a[..], &contrast.sides.b];
        let total = |of: &dyn Fn(usize) -> f64| {
            clusters.map(|side| side.iter().map(|k| of(*k)).sum::<f64>())
        };
        let (sizes, rows) = (
            total(&|k| partition.sizes[k] as f64),
            partition.labels.len() as f64,
        );
        // U's diagonal and all its entries, summed over each side, and its mean diagonal entry.
        let (traces, sums, level) = match row_covariance {
            RowCovariance::Scaled(scale) => {
                (sizes.map(|n| n * scale), sizes.map(|n| n * scale), scale)
            }
            RowCovariance::General { products, traces } => {
                let sums = clusters.map(|side| {
                    let member = partition.membership(side);
                    let rows = (0..products.nrows()).filter(|row| member(*row));
                    rows.flat_map(|row| side.iter().map(move |k| products[[row, *k]]))
                        .sum()
                });
                (
                    total(&|k| traces[k]),
                    sums,
                    traces.iter().sum::<f64>() / rows,
                )
            }
        };
        let noises = [0, 1].map(|side| sums[side] / sizes[side].powi(2));
        let across = sizes[0] * sizes[1] * (noises[0] + noises[1] - contrast.scale.powi(2));
        let copies = total(&|k| census.copies[k]);
        let sides = [0, 1].map(|side| Side {
            level: traces[side] / sizes[side],
            noise: noises[side] * (1.0 + copies[side] / sizes[side]),
        });
        let pooled_df =
            traces[0] + traces[1] - (sums[0] + sums[1] + across) / (sizes[0] + sizes[1]);
        let copies = (sides[0].noise + sides[1].noise) / (noises[0] + noises[1]);
        let mut places = vec![None; partition.clusters()];
        for (index, side) in clusters.iter().enumerate() {
            side.iter().for_each(|k| places[*k] = Some(index));
        }
        Self {
            clusters,
            places,
            sides,
            pooled_df,
            level: pooled_df / (sizes[0] + sizes[1] - 1.0) / copies,
            reciprocal_sizes: sizes[0].recip() + sizes[1].recip(),
            overall_df: level * (rows - 1.0),
            copies,
        }
    }

    /// σ² for a column of `moments`. `whitened` is its variance in the rows compared, if that is
    /// known by generalised least squares.
    pub fn variance(&self, moments: &Moments, column: usize, whitened: Option<f64>) -> Variance {
        let values = self.clusters.map(|side| moments.within(side, column));
        let both = values[0].join(values[1]);
        let pooled = whitened.unwrap_or(both.squares / self.pooled_df);
        let overall = moments.overall(column).squares / self.overall_df;
        let difference = values[0].mean - values[1].mean;
        // Welch's weights: each side counts by its share in the variance of the difference.
        let [mut welch, mut narrow, mut wide, mut level] = [0.0; 4];
        for (index, side) in self.sides.into_iter().enumerate() {
            let (own_level, noise) = (side.level, side.noise);
            let variance = |values: Moment| values.squares / (values.count * own_level);
            let (own, outwards) = (values[index], [difference, -difference][index]);
            let weight = noise / (self.sides[0].noise + self.sides[1].noise);
            let offset = (own.mean - both.mean).powi(2) * noise / own_level.powi(2);
            // A slice of a tail is narrower than the tail.
            let clusters = moments.each(column).zip(&self.places);
            let beyond = clusters.filter(|(other, place)| {
                **place != Some(index) && (other.mean - own.mean) * outwards > 0.0
            });
            let whole = variance(beyond.map(|(other, _)| other).fold(own, Moment::join));
            welch += weight * ((1.0 + FEW_ROWS * noise / own_level) * variance(own) + offset);
            narrow += weight * variance(own);
            wide += weight
                * (1.0 + FEW_ROWS / own.count)
                * whole.min(MOST_WIDENING * pooled).max(variance(own));
            level += weight * own_level;
        }
        let [slice, tail] = [narrow, wide].map(|own| difference.abs() * (own / level).sqrt());
        let widened = overall.min(MOST_WIDENING * pooled).max(pooled);
        Variance {
            value: self.copies * widened.max(welch).max(tail),
            lopsided: welch.max(slice) > LOPSIDED * pooled || tail > LOPSIDED * widened,
            in_tail: welch.max(tail) > LOPSIDED * pooled,
        }
    }

    /// The statistic of two sides that each sit at one point. By plain moments, none is larger.
    pub fn largest_statistic(&self, contrast: &Contrast) -> f64 {
        (self.pooled_df * self.reciprocal_sizes / self.copies).sqrt() / contrast.scale
    }
}
