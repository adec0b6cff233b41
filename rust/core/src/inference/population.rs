//! Populations that the clustering has cut into pieces, and what those cuts ask of a covariance.
//!
//! A piece's mean is shifted from its population's by the cut alone. A test allows for that only if
//! its line closes the cut as fast as the population's own covariance would, and the rows compared
//! may have quite another. See docs/method.md.

use std::sync::OnceLock;

use ndarray::{Array1, ArrayView1, ArrayView2, aview1};

use crate::Result;
use crate::compute::data::Data;
use crate::compute::exec::{Exec, cached};
use crate::compute::partition::Partition;
use crate::inference::neighbours::{
    Group, harmonic, spanning_tree, squared_separation, squares_along,
};
use crate::line::Sides;

/// Neighbours with up to this squared separation are one population,
const WIDEST_CUT: f64 = 15.0;
/// or more by the share FEW_ROWS / n where one has few rows, since a method picks the widest gap.
const FEW_ROWS: f64 = 5.0;
/// The rows compared count in a blend as if they had at least this share of the variance.
const LEAST_OTHERS: f64 = 0.2;
/// A bias of this many standard errors is let pass.
const HARMLESS: f64 = 0.25;
/// The direction of a cut is known only roughly, so a shortfall is made up this many times over.
const MARGIN: f64 = 2.0;

/// Clusters with no real gap between them.
#[derive(Default)]
struct Population {
    clusters: Vec<usize>,
    rows: Vec<usize>,
    mean: Array1<f64>,
}

impl Population {
    fn group(&self) -> Group<'_> {
        (&self.rows, self.mean.view())
    }

    fn join(&mut self, other: Self) {
        self.clusters.extend(other.clusters);
        self.rows.extend(&other.rows);
        let share = other.rows.len() as f64 / self.rows.len() as f64;
        self.mean += &((other.mean - &self.mean) * share);
    }
}

/// The populations of one fit that have more than one cluster.
pub struct Populations {
    all: Vec<Population>,
    /// For each cluster, the variance of its population along the difference in their means.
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
    /// Joins the clusters along their spanning tree. A gap is judged between all that lies on either
    /// side so far, so that a few rows in the middle cannot bridge it.
    pub fn of(
        data: &Data,
        partition: &Partition,
        members: &[Vec<usize>],
        exec: &Exec,
    ) -> Result<Self> {
        let shape = (partition.clusters(), data.features());
        let means = ArrayView2::from_shape(shape, &partition.means).expect("one for each cluster");
        let alone = |k: usize| Population {
            clusters: vec![k],
            rows: members[k].clone(),
            mean: means.row(k).to_owned(),
        };
        let (mut all, mut homes): (Vec<_>, Vec<_>) = (0..shape.0).map(|k| (alone(k), k)).unzip();
        let mut edges = spanning_tree(means, exec)?;
        // Two clusters are the rows compared, whatever lies between them.
        edges.retain(|_| shape.0 > 2);
        edges.sort_by(|a, b| a.squared.total_cmp(&b.squared));
        // An edge is tried once more if either side has grown since.
        let mut tried = vec![0; edges.len()];
        for index in (0..edges.len()).chain(0..edges.len()) {
            let [a, b] = [edges[index].parent, edges[index].child].map(|k| homes[k]);
            let sizes = [a, b].map(|home| all[home].rows.len());
            if a == b
                || std::mem::replace(&mut tried[index], sizes[0] + sizes[1]) == sizes[0] + sizes[1]
            {
                continue;
            }
            let widest =
                WIDEST_CUT * (1.0 + FEW_ROWS / harmonic(sizes[0], sizes[1]).max(FEW_ROWS / 2.0));
            if squared_separation(data, all[a].group(), all[b].group(), exec)? <= widest {
                let other = std::mem::take(&mut all[b]);
                other.clusters.iter().for_each(|k| homes[*k] = a);
                all[a].join(other);
            }
        }
        all.retain(|population| population.clusters.len() > 1);
        Ok(Self {
            all,
            variances: vec![OnceLock::new(); shape.0],
        })
    }

    /// The clusters of each.
    pub fn clusters(&self) -> Vec<Vec<usize>> {
        self.all.iter().map(|each| each.clusters.clone()).collect()
    }

    /// The populations whose pieces a comparison moves apart, each with its weight beside the rows
    /// compared: its share in the variance of the difference, over the share of all other rows.
    pub fn blend(&self, partition: &Partition, sides: &Sides) -> Vec<(usize, f64)> {
        let weights = sides.weights(&partition.sizes);
        let variance = |k: &usize| partition.sizes[*k] as f64 * weights[*k].powi(2);
        let total: f64 = sides.a.iter().chain(&sides.b).map(variance).sum();
        let share =
            |index: usize| self.all[index].clusters.iter().map(variance).sum::<f64>() / total;
        let others = (1.0 - self.moved(&weights).map(share).sum::<f64>()).max(LEAST_OTHERS);
        self.moved(&weights)
            .map(|index| (index, share(index) / others))
            .collect()
    }

    /// The populations in which the weights of a comparison differ. One that is just the rows
    /// compared is left out, since their covariance is right for it.
    fn moved(&self, weights: &[f64]) -> impl Iterator<Item = usize> {
        let compared = weights.iter().filter(|weight| **weight != 0.0).count();
        (0..self.all.len()).filter(move |index| {
            let own = || self.all[*index].clusters.iter().map(|k| weights[*k]);
            let is_compared = own().len() == compared && own().all(|weight| weight != 0.0);
            !is_compared && own().any(|weight| Some(weight) != own().next())
        })
    }

    /// The cuts of a comparison, if it moves any. `level` is the plain variance of a feature whose
    /// entry in Σ is 1.
    pub fn cuts(
        &self,
        data: &Data,
        partition: &Partition,
        (sides, level): (&Sides, f64),
        exec: &Exec,
    ) -> Result<Option<Cuts>> {
        let (weights, mut found) = (sides.weights(&partition.sizes), None);
        for population in self.moved(&weights).map(|index| &self.all[index]) {
            let (size, rows) = (
                |k: usize| partition.sizes[k] as f64,
                population.rows.len() as f64,
            );
            let shares = population.clusters.iter().map(|k| size(*k) * weights[*k]);
            let mean_weight = shares.sum::<f64>() / rows;
            let Cuts { bias, normal } = found.get_or_insert_with(|| Cuts {
                bias: Array1::zeros(data.features()),
                normal: Array1::zeros(data.features()),
            });
            for &k in &population.clusters {
                let shift = &aview1(partition.mean(k)) - &population.mean;
                let variance = cached(&self.variances[k], || {
                    let squares = squares_along(data, population.group(), shift.view(), exec)?;
                    Ok(squares / rows / shift.dot(&shift))
                })?;
                if *variance > 0.0 {
                    let share = size(k) * (weights[k] - mean_weight);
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
