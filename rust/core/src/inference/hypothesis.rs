//! From the two sides of a comparison to what all its lines share.

use ndarray::ArrayView1;

use crate::compute::partition::Partition;
use crate::inference::RowCovariance;
use crate::line::{Contrast, Motion, Sides};

/// The contrast between two sides.
pub fn contrast<'a>(
    partition: &'a Partition,
    sides: &'a Sides,
    row_covariance: RowCovariance,
) -> Contrast<'a> {
    let weights = sides.weights(&partition.sizes);
    let mut difference = vec![0.0; partition.mean(0).len()];
    for (side, sign) in [(&sides.a, 1.0), (&sides.b, -1.0)] {
        let size: usize = side.iter().map(|cluster| partition.sizes[*cluster]).sum();
        for &cluster in side {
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
        RowCovariance::General { products, .. } => {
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
            RowCovariance::General { .. } => Motion::ByRow(rates),
        },
        spread: most - least,
        scale: variance.sqrt(),
        difference,
    }
}
