//! Populations that the clustering has cut into pieces, and what those cuts ask of a covariance.
//!
//! A piece's mean is shifted from its population's by the cut alone. A test allows for that only if
//! its line closes the cut as fast as the population's own covariance would, and the rows compared
//! may have quite another. See docs/method.md.

use std::sync::OnceLock;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, aview1};

use crate::Result;
use crate::compute::data::Data;
use crate::compute::exec::{Exec, cached};
use crate::compute::partition::Partition;
use crate::inference::neighbours::{spanning_tree, squares_along};
use crate::line::Sides;

/// Neighbours with up to this ratio of scatter between them to scatter within are one population.
const WIDEST_CUT: f64 = 4.0;
/// The rows compared count in a blend as if they had at least this share of the variance.
const LEAST_OTHERS: f64 = 0.2;
/// A bias of this many standard errors is let pass.
const HARMLESS: f64 = 0.25;
/// The direction of a cut is known only roughly, so a shortfall is made up this many times over.
const MARGIN: f64 = 2.0;

/// The populations of one fit.
pub struct Populations {
    /// The clusters of each that has more than one.
    pub pieces: Vec<Vec<usize>>,
    /// Each cluster's mean less its population's.
    shifts: Array2<f64>,
    /// The variance of its population along that.
    variances: Vec<OnceLock<f64>>,
}

/// The cuts that one comparison moves.
pub struct Cuts {
    /// The part of the difference in means that they explain: b.
    bias: Array1<f64>,
    /// The vector g for which that would be Σg, if Σ were right for every population.
    pub normal: Array1<f64>,
}

impl Populations {
    /// Joins the clusters along the narrow gaps of their spanning tree.
    pub fn of(
        data: &Data,
        partition: &Partition,
        members: &[Vec<usize>],
        exec: &Exec,
    ) -> Result<Self> {
        let (clusters, sizes) = (partition.clusters(), &partition.sizes);
        let means = ArrayView2::from_shape((clusters, data.features()), &partition.means);
        let means = means.expect("one mean for each cluster");
        let members: Vec<_> = members.iter().map(Vec::as_slice).collect();
        let (mut pieces, mut homes) = (vec![vec![0]], vec![0; clusters]);
        // Two clusters are the rows compared, whatever lies between them.
        let edges = (clusters > 2).then(|| spanning_tree(data, means, &members, exec));
        for edge in edges.transpose()?.unwrap_or_default() {
            if edge.ratio <= WIDEST_CUT {
                homes[edge.child] = homes[edge.parent];
                pieces[homes[edge.child]].push(edge.child);
            } else {
                homes[edge.child] = pieces.len();
                pieces.push(vec![edge.child]);
            }
        }
        pieces.retain(|clusters| clusters.len() > 1);
        let mut shifts = means.to_owned();
        for clusters in &pieces {
            let size: usize = clusters.iter().map(|k| sizes[*k]).sum();
            let mut centre = Array1::zeros(data.features());
            for &k in clusters {
                centre.scaled_add(sizes[k] as f64 / size as f64, &means.row(k));
            }
            (clusters.iter()).for_each(|k| shifts.row_mut(*k).scaled_add(-1.0, &centre));
        }
        Ok(Self {
            pieces,
            shifts,
            variances: vec![OnceLock::new(); clusters],
        })
    }

    /// The populations whose pieces a comparison moves apart, each with its weight beside the rows
    /// compared: its share in the variance of the difference, over the share of all other rows.
    pub fn blend(&self, partition: &Partition, sides: &Sides) -> Vec<(usize, f64)> {
        let weights = sides.weights(&partition.sizes);
        let variance = |k: &usize| partition.sizes[*k] as f64 * weights[*k].powi(2);
        let total: f64 = sides.a.iter().chain(&sides.b).map(variance).sum();
        let share = |index: usize| self.pieces[index].iter().map(variance).sum::<f64>() / total;
        let others = (1.0 - self.moved(&weights).map(share).sum::<f64>()).max(LEAST_OTHERS);
        self.moved(&weights)
            .map(|index| (index, share(index) / others))
            .collect()
    }

    /// The populations in which the weights of a comparison differ. One that is just the rows
    /// compared is left out, since their covariance is right for it.
    fn moved(&self, weights: &[f64]) -> impl Iterator<Item = usize> {
        let compared = weights.iter().filter(|weight| **weight != 0.0).count();
        (0..self.pieces.len()).filter(move |index| {
            let own = || self.pieces[*index].iter().map(|k| weights[*k]);
            let is_compared = own().len() == compared && own().all(|weight| weight != 0.0);
            !is_compared && own().any(|weight| Some(weight) != own().next())
        })
    }

    /// The cuts of a comparison, if it moves any. `level` is the plain variance of a feature whose
    /// entry in Σ is 1.
    pub fn cuts(
        &self,
        (data, partition, members): (&Data, &Partition, &[Vec<usize>]),
        (sides, level): (&Sides, f64),
        exec: &Exec,
    ) -> Result<Option<Cuts>> {
        let size = |clusters: &[usize]| clusters.iter().map(|k| partition.sizes[*k]).sum::<usize>();
        let (weights, mut found) = (sides.weights(&partition.sizes), None);
        for clusters in self.moved(&weights).map(|index| &self.pieces[index]) {
            let shares = clusters.iter().map(|k| size(&[*k]) as f64 * weights[*k]);
            let mean_weight = shares.sum::<f64>() / size(clusters) as f64;
            let Cuts { bias, normal } = found.get_or_insert_with(|| Cuts {
                bias: Array1::zeros(data.features()),
                normal: Array1::zeros(data.features()),
            });
            for &k in clusters {
                let shift = self.shifts.row(k);
                let variance = cached(&self.variances[k], || {
                    let centre = &aview1(partition.mean(k)) - &shift;
                    let squares = clusters.iter().map(|piece| {
                        squares_along(data, &members[*piece], shift, centre.view(), exec)
                    });
                    Ok(squares.sum::<Result<f64>>()? / size(clusters) as f64 / shift.dot(&shift))
                })?;
                if *variance > 0.0 {
                    let share = size(&[k]) as f64 * (weights[k] - mean_weight);
                    bias.scaled_add(share, &shift);
                    normal.scaled_add(share * level / variance, &shift);
                }
            }
        }
        Ok(found)
    }
}

impl Cuts {
    /// The multiple of ggᵀ that Σ lacks for the test of a score wᵀx. `score` takes a vector to its
    /// inner product with w, `covariances` is Σw, and `error` is the score's standard error.
    pub fn shortfall(
        &self,
        score: impl Fn(ArrayView1<f64>) -> f64,
        (covariances, factor): (&[f64], f64),
        error: f64,
    ) -> f64 {
        let (bias, normal) = (score(self.bias.view()), score(self.normal.view()));
        let allowed = factor * self.normal.dot(&aview1(covariances));
        let missed = (bias - allowed) * bias.signum() - HARMLESS * error;
        if missed > 0.0 && bias * normal > 0.0 {
            return MARGIN * missed / (self.normal.dot(&self.normal) * normal.abs());
        }
        0.0
    }
}
