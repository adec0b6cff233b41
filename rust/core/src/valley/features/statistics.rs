//! From the sums of a table to each comparison's statistics.

use ndarray::{Array1, Array2, ArrayView2, Zip, s};

use super::membership::Mixture;
use super::student::log_tails;
use crate::Result;
use crate::compute::exec::Exec;
use crate::valley::table::Moments;

/// Probabilities are never quite calibrated, so a bias may be off by this share of itself.
const BIAS_DOUBT: f64 = 0.15;
/// A difference between constants gets a statistic of one over this.
const LEAST_RELATIVE_ERROR: f64 = 1e-8;

/// One comparison, with a value for each feature. All but the difference are NaN for a feature
/// that does not vary in the rows compared.
#[allow(missing_docs)]
pub struct Statistics {
    pub difference: Vec<f64>,
    pub statistic: Vec<f64>,
    pub log_pvalue: Vec<f64>,
    pub log_naive_pvalue: Vec<f64>,
}

/// Estimates, with their variances and degrees of freedom.
struct Estimates {
    value: Array1<f64>,
    variance: Array1<f64>,
    df: Array1<f64>,
}

/// `plain` is by the labels, and `sums` by the drawn groups with their weights. With `capped`, no
/// statistic is beyond Welch's: a marker must also show in the clusters as they were labelled.
pub fn statistics(
    plain: &Moments,
    sums: ArrayView2<f64>,
    mixture: &Mixture,
    comparisons: &[[Vec<usize>; 2]],
    capped: bool,
    exec: &Exec,
) -> Result<Vec<Statistics>> {
    let drawn = Moments::new(sums, &mixture.counts);
    let (start, clusters) = (drawn.weighted_from(), mixture.counts.len());
    let biases = sums.slice(s![start + clusters.., ..]);
    let corrected = Corrected {
        sums: &sums.slice(s![start..start + clusters, ..]) - &biases,
        biases,
        drawn,
        mixture,
    };
    let work = comparisons.len() * sums.ncols() * (400 + 4 * clusters);
    exec.map(comparisons.iter(), work, |sides| {
        let (naive, ours) = (welch(plain, sides), corrected.estimate(sides));
        let mut table = Statistics {
            difference: naive.value.to_vec(),
            statistic: Vec::with_capacity(sums.ncols()),
            log_pvalue: Vec::with_capacity(sums.ncols()),
            log_naive_pvalue: Vec::with_capacity(sums.ncols()),
        };
        for feature in 0..sums.ncols() {
            let (welch, mut t) = (naive.statistic(feature), ours.statistic(feature));
            if welch.is_nan() || t.is_nan() {
                t = 0.0 * welch;
            } else if capped {
                t = t.clamp(welch.min(0.0), welch.max(0.0));
            }
            let log_pvalue = |t: f64, df: f64| {
                if t.is_nan() {
                    t
                } else {
                    log_tails(t, df.max(1.0))
                }
            };
            let log_naive = log_pvalue(welch, naive.df[feature]);
            let log_ours = log_pvalue(t, ours.df[feature]);
            table.statistic.push(t + 0.0);
            table.log_pvalue.push(if capped {
                log_ours.max(log_naive)
            } else {
                log_ours
            });
            table.log_naive_pvalue.push(log_naive);
        }
        Ok(table)
    })
}

impl Estimates {
    fn statistic(&self, feature: usize) -> f64 {
        let value = self.value[feature];
        value
            / self.variance[feature]
                .sqrt()
                .max(LEAST_RELATIVE_ERROR * value.abs())
    }

    /// From independent parts: multiples of sums of squares, each with its degrees of freedom.
    fn new(value: Array1<f64>, squares: &Array2<f64>, parts: &[(usize, f64, f64)]) -> Self {
        let (mut variance, mut df) = (Array1::zeros(value.len()), Array1::zeros(value.len()));
        for &(row, factor, freedom) in parts {
            variance.scaled_add(factor / freedom, &squares.row(row));
        }
        for &(row, factor, freedom) in parts {
            Zip::from(&mut df)
                .and(&variance)
                .and(squares.row(row))
                .for_each(|sum, total, square| {
                    let share: f64 = factor / freedom * square / total;
                    *sum += share * share / freedom;
                });
        }
        let least = parts
            .iter()
            .map(|part| part.2)
            .fold(f64::INFINITY, f64::min);
        // Satterthwaite's rule, which is undefined where nothing varies.
        df.mapv_inplace(|sum: f64| if sum > 0.0 { sum.recip() } else { least });
        Self {
            value,
            variance,
            df,
        }
    }
}

fn welch(plain: &Moments, sides: &[Vec<usize>; 2]) -> Estimates {
    let features = plain.means.ncols();
    let (mut means, mut squares) = (Array2::zeros((2, features)), Array2::zeros((2, features)));
    let mut parts = Vec::new();
    for (side, clusters) in sides.iter().enumerate() {
        let size: f64 = clusters.iter().map(|&k| plain.sizes[k]).sum();
        for &k in clusters {
            means
                .row_mut(side)
                .scaled_add(plain.sizes[k] / size, &plain.means.row(k));
        }
        for &k in clusters {
            let own = Zip::from(squares.row_mut(side)).and(plain.squares.row(k));
            own.and(plain.means.row(k))
                .and(means.row(side))
                .for_each(|sum, square, own, mean| {
                    *sum += square + plain.sizes[k] * beyond_rounding(*own, *mean).powi(2);
                });
        }
        parts.push((side, size.recip(), (size - 1.0).max(1.0)));
    }
    let difference = Zip::from(means.row(0)).and(means.row(1));
    Estimates::new(
        difference.map_collect(|&a, &b| beyond_rounding(a, b)),
        &squares,
        &parts,
    )
}

/// The difference of two means, or 0 if they may be those of one constant.
fn beyond_rounding(a: f64, b: f64) -> f64 {
    if (a - b).abs() <= 1e-12 * a.abs() {
        0.0
    } else {
        a - b
    }
}

struct Corrected<'a> {
    /// Each cluster's weighted sum, less its bias.
    sums: Array2<f64>,
    biases: ArrayView2<'a, f64>,
    drawn: Moments,
    mixture: &'a Mixture,
}

impl Corrected<'_> {
    fn estimate(&self, sides: &[Vec<usize>; 2]) -> Estimates {
        let Mixture {
            counts,
            sizes,
            neighbours,
            unmixing,
            strays,
            products,
        } = self.mixture;
        let mut factors = Array1::<f64>::zeros(counts.len());
        for (clusters, sign) in sides.iter().zip([1.0, -1.0]) {
            let size: f64 = clusters.iter().map(|&k| sizes[k]).sum();
            let is_seen = clusters.iter().any(|&k| counts[k] >= 2.0);
            for &k in clusters {
                let share = if is_seen { sizes[k] / size } else { f64::NAN };
                factors.scaled_add(sign * share, &unmixing.row(k));
            }
        }
        let features = self.sums.ncols();
        let (mut value, mut bias) = (Array1::zeros(features), Array1::zeros(features));
        let mut parts = Vec::new();
        for (group, neighbours) in neighbours.iter().enumerate() {
            let near: Array1<f64> = neighbours.iter().map(|&k| factors[k]).collect();
            if factors[group] != 0.0 {
                value.scaled_add(factors[group], &self.sums.row(group));
                bias.scaled_add(factors[group], &self.biases.row(group));
            }
            let weight = near.dot(&products[group].dot(&near));
            if weight > 0.0 {
                parts.push((group, weight, (counts[group] - 1.0).max(1.0)));
            }
        }
        let mut estimates = Estimates::new(value, &self.drawn.squares, &parts);
        // A rare feature that a small cluster happens to lack has no variance there.
        let compared = || sides.iter().flatten();
        let freedom: f64 = compared().map(|&k| (counts[k] - 1.0).max(0.0)).sum();
        let mut pooled = Array1::<f64>::zeros(features);
        compared().for_each(|&k| pooled.scaled_add(freedom.recip(), &self.drawn.squares.row(k)));
        let weight: f64 = parts.iter().map(|part| part.1).sum();
        let stray_share: f64 = compared().map(|&k| factors[k].abs() * strays[k]).sum();
        let all = Zip::from(&mut estimates.value).and(&mut estimates.variance);
        all.and(&pooled)
            .and(&bias)
            .for_each(|value, variance, pooled, bias: &f64| {
                *variance = variance.max(weight * pooled);
                // Only what neither a wrong bias nor stray rows could explain counts as a difference.
                let doubt = BIAS_DOUBT * bias.abs() + stray_share * pooled.sqrt();
                *value = (value.abs() - doubt).max(0.0).copysign(*value);
            });
        estimates
    }
}
