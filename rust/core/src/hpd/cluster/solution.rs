//! What hard and fuzzy fits share: their parameters, their outcome and the rule for empty clusters.

use crate::compute::partition::{order_of_appearance, renumbered};
use crate::hpd::Metric;
use crate::kmeans;
use crate::{Error, Result};

/// The parameters of a fit.
#[derive(Clone, Debug)]
pub struct Options {
    /// K, the starts and the cap on moves. Given centres are in the metric's form.
    pub runs: kmeans::Options,
    /// The metric.
    pub metric: Metric,
    /// 1 for hard clustering, or more.
    pub fuzziness: f64,
    /// A fuzzy fit ends when no centre moves by more than this share of the clusters' spread.
    pub tol: f64,
}

/// The outcome of a fit.
pub struct Solution {
    /// The nearest centre of each subject.
    pub labels: Vec<u32>,
    /// The coordinates of the K centres.
    pub centres: Vec<f64>,
    /// The S × K memberships of a fuzzy fit.
    pub memberships: Option<Vec<f64>>,
    /// The sum of squared distances, each times its membership to the power of the fuzziness.
    pub objective: f64,
    /// How often the centres moved.
    pub iterations: usize,
    /// Whether the fit ended before `max_iter` was used up.
    pub converged: bool,
    /// A bound on the distance from each centre to the mean that it stands for.
    pub mean_error: f64,
}

impl Solution {
    /// Numbers the clusters by first appearance.
    pub(super) fn renumber(&mut self, clusters: usize) {
        let numbers = order_of_appearance(&self.labels, clusters);
        self.labels
            .iter_mut()
            .for_each(|label| *label = numbers[*label as usize]);
        self.centres = renumbered(&self.centres, self.centres.len() / clusters, &numbers);
        for row in self
            .memberships
            .iter_mut()
            .flat_map(|table| table.chunks_mut(clusters))
        {
            row.copy_from_slice(&renumbered(row, 1, &numbers));
        }
    }
}

/// The subject farthest from its centre, where an emptied cluster restarts.
pub fn farthest(distances: &[f64], clusters: usize) -> Result<usize> {
    match distances
        .iter()
        .enumerate()
        .rev()
        .max_by(|a, b| a.1.total_cmp(b.1))
    {
        Some((subject, distance)) if *distance > 0.0 => Ok(subject),
        _ => Err(too_few_distinct(clusters)),
    }
}

pub fn too_few_distinct(clusters: usize) -> Error {
    Error::Invalid(format!(
        "n_clusters={clusters} is more than the number of distinct subjects"
    ))
}
