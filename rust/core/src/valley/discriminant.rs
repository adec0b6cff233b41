//! What a fold's training rows say of the clusters: their centres, spreads and linear scores.

use nalgebra::{Cholesky, DMatrix, DVector, Dyn};
use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::points::Points;
use super::split::Fold;
use crate::compute::exec::Exec;
use crate::{Error, Result};

/// The least variance of a coordinate, as a share of the squared distances between the centres.
const RELATIVE_FLOOR: f64 = 1e-10;
/// The same for a coordinate in which nothing varies.
const FLOOR: f64 = 1e-24;

/// The diagonal of a covariance counts as this many rows for each coordinate. It is more than
/// estimation needs: a gap that a clustering found by chance is lost with the exact direction.
const SHRINKAGE_ROWS: f64 = 5.0;

pub struct Discriminant {
    /// The training rows of each cluster.
    pub sizes: Vec<f64>,
    /// A column for each cluster.
    pub centres: DMatrix<f64>,
    /// Each cluster's sums of products about its centre.
    pub scatters: Vec<DMatrix<f64>>,
    /// The centres, times the inverse of the covariance pooled over all clusters.
    pub slopes: DMatrix<f64>,
    /// Squared Mahalanobis distances between the centres, by that covariance.
    pub distances: DMatrix<f64>,
    intercepts: Vec<f64>,
}

impl Discriminant {
    pub fn fit(points: Points, fold: &Fold, exec: &Exec) -> Result<Self> {
        let (dims, clusters) = (points.dims, fold.judged.len());
        let parts = &fold.training[..clusters];
        let sizes: Vec<f64> = parts.iter().map(|part| part.rows.len() as f64).collect();
        let work = sizes.iter().sum::<f64>() as usize * dims * dims;
        let moments = exec.map(parts.iter(), work, |part| {
            let mut rows = points.gather(&part.rows);
            let centre = rows
                .mean_axis(Axis(0))
                .unwrap_or_else(|| Array1::zeros(dims));
            rows -= &centre;
            Ok((
                centre,
                DMatrix::from_iterator(dims, dims, rows.t().dot(&rows)),
            ))
        })?;
        let centres = DMatrix::from_fn(dims, clusters, |j, k| moments[k].0[j]);
        let mut fit = Self {
            scatters: moments.into_iter().map(|(_, scatter)| scatter).collect(),
            slopes: DMatrix::zeros(0, 0),
            distances: DMatrix::zeros(0, 0),
            intercepts: Vec::new(),
            sizes,
            centres,
        };
        fit.slopes = fit
            .pooled(&Vec::from_iter(0..clusters))?
            .solve(&fit.centres);
        let products = fit.slopes.tr_mul(&fit.centres);
        fit.intercepts = products
            .diagonal()
            .iter()
            .map(|square| -0.5 * square)
            .collect();
        fit.distances = DMatrix::from_fn(clusters, clusters, |a, b| {
            (products[(a, a)] - products[(a, b)]) + (products[(b, b)] - products[(b, a)])
        });
        Ok(fit)
    }

    /// The covariance pooled over `clusters`, shrunk towards its diagonal where rows are few.
    pub fn pooled(&self, clusters: &[usize]) -> Result<Cholesky<f64, Dyn>> {
        let dims = self.centres.nrows();
        let (mut pooled, mut floor) = (DMatrix::zeros(dims, dims), DVector::repeat(dims, FLOOR));
        for &cluster in clusters {
            pooled += &self.scatters[cluster];
            let step = self.centres.column(cluster) - self.centres.column(clusters[0]);
            floor += step.map(|x| RELATIVE_FLOOR * x * x);
        }
        let rows: f64 = clusters.iter().map(|&cluster| self.sizes[cluster]).sum();
        let variances = pooled.diagonal() / rows.max(1.0) + floor;
        pooled /= rows + SHRINKAGE_ROWS * dims as f64;
        pooled.set_diagonal(&variances);
        let singular = || Error::Invalid("the clusters' covariance could not be inverted".into());
        pooled.cholesky().ok_or_else(singular)
    }

    /// Each row's score for each cluster: minus half its squared distance, up to a constant.
    pub fn scores(&self, points: Points, rows: &[u32]) -> Array2<f64> {
        let (dims, clusters) = self.slopes.shape();
        let slopes = ArrayView2::from_shape((clusters, dims), self.slopes.as_slice());
        let intercepts = self.intercepts.repeat(rows.len());
        let mut scores =
            Array2::from_shape_vec((rows.len(), clusters), intercepts).expect("whole rows");
        let (rows, slopes) = (points.gather(rows), slopes.expect("column-major"));
        ndarray::linalg::general_mat_mul(1.0, &rows, &slopes.t(), 1.0, &mut scores);
        scores
    }
}

/// Writes scores less their largest, so that single precision keeps the differences that matter.
#[inline(always)]
pub fn relative(scores: &[f64], out: &mut [f32]) {
    let mut largest = [f64::NEG_INFINITY; 8];
    for chunk in scores.chunks(8) {
        for (largest, &score) in largest.iter_mut().zip(chunk) {
            *largest = if score > *largest { score } else { *largest };
        }
    }
    let largest = largest.into_iter().fold(f64::NEG_INFINITY, f64::max);
    for (out, score) in out.iter_mut().zip(scores) {
        *out = (score - largest).max(-1e30) as f32;
    }
}
