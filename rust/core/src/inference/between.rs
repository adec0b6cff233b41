//! How much of the scatter between clusters belongs in their covariance.
//!
//! Cutting one population in two moves part of its scatter between the halves, so that part must
//! count. But a real gap says nothing of how features vary together, and would bend the line towards
//! itself. So clusters are first drawn together until no gap is wider than a cut could make it.

use ndarray::{Array1, Array2};

use crate::Result;
use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::inference::census::Census;
use crate::inference::neighbours::{Edge, harmonic, spanning_tree, squared_separation};

/// The most scatter between two neighbours, as a multiple of that within them. The halves of a flat
/// population reach it.
const MOST_BETWEEN: f64 = 3.0;

/// The scatter between some clusters.
pub struct Between {
    /// Vectors whose outer products sum to it.
    pub gaps: Array2<f64>,
    /// Where each cluster's mean was put, relative to the first's.
    pub places: Array2<f64>,
}

impl Between {
    /// With `draw_together`, the edges of the means' minimum spanning tree are shortened.
    pub fn of(
        data: &Data,
        census: &Census,
        clusters: &[usize],
        draw_together: bool,
        exec: &Exec,
    ) -> Result<Self> {
        let shape = (clusters.len(), data.features());
        let means = Array2::from_shape_fn(shape, |(i, j)| {
            census.moments.within(&clusters[i..=i], j).mean
        });
        let mut places = &means - &means.row(0);
        if draw_together {
            for Edge { parent, child, .. } in spanning_tree(means.view(), exec)? {
                let [a, b] =
                    [parent, child].map(|i| (&census.members[clusters[i]][..], means.row(i)));
                let weight = harmonic(a.0.len(), b.0.len()) / (a.0.len() + b.0.len()) as f64;
                let ratio = weight * squared_separation(data, a, b, exec)?;
                let share = if ratio.is_finite() {
                    (MOST_BETWEEN / ratio).min(1.0)
                } else {
                    1.0
                };
                let gap = (&means.row(child) - &means.row(parent)) * share.sqrt();
                let place = &places.row(parent) + &gap;
                places.row_mut(child).assign(&place);
            }
        }
        let mut gaps = Array2::zeros((shape.0 - 1, shape.1));
        let (mut mean, mut joined) = (Array1::zeros(shape.1), census.members[clusters[0]].len());
        for (index, mut gap) in (1..).zip(gaps.rows_mut()) {
            let size = census.members[clusters[index]].len();
            gap.assign(&(&places.row(index) - &mean));
            mean.scaled_add(size as f64 / (joined + size) as f64, &gap);
            gap *= harmonic(joined, size).sqrt();
            joined += size;
        }
        Ok(Self { gaps, places })
    }
}
