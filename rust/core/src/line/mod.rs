//! The line along which a test slides the data: row i moves by `offset · a_i · speed · direction`.

pub mod allowed;
pub mod intervals;
pub mod quadratic;

use fearless_simd::{f64x8, prelude::*};

use crate::compute::kernels::{self, LANES};
use crate::vectorized;

/// The two sides of a comparison, each a list of clusters.
#[derive(Clone, Debug)]
pub struct Sides {
    /// The clusters whose mean counts positively.
    pub a: Vec<usize>,
    /// The clusters whose mean counts negatively.
    pub b: Vec<usize>,
}

impl Sides {
    /// The entry of ν for the rows of each cluster, given the clusters' sizes.
    pub fn weights(&self, sizes: &[usize]) -> Vec<f64> {
        let mut weights = vec![0.0; sizes.len()];
        for (side, sign) in [(&self.a, 1.0), (&self.b, -1.0)] {
            let size: usize = side.iter().map(|cluster| sizes[*cluster]).sum();
            side.iter()
                .for_each(|cluster| weights[*cluster] = sign / size as f64);
        }
        weights
    }
}

/// How fast each row moves: a = Uν / s².
pub enum Motion {
    /// One rate for each cluster, when rows are independent or compound symmetric. Noise stays put.
    ByCluster(Vec<f64>),
    /// One rate for each row.
    ByRow(Vec<f64>),
}

/// What the lines of one comparison share, whichever features they test.
pub struct Contrast<'a> {
    /// The clusters compared.
    pub sides: &'a Sides,
    /// The cluster of each row.
    pub labels: &'a [u32],
    /// How fast the rows move.
    pub motion: Motion,
    /// The most by which the rates of two rows differ.
    pub spread: f64,
    /// The standard deviation of the difference in means of a feature with variance 1: s.
    pub scale: f64,
    /// The difference in means of every feature: m.
    pub difference: Vec<f64>,
}

impl Contrast<'_> {
    /// How fast one row moves: a_i.
    #[inline(always)]
    pub fn rate(&self, row: usize) -> f64 {
        match &self.motion {
            Motion::ByCluster(rates) => rates.get(self.labels[row] as usize).map_or(0.0, |a| *a),
            Motion::ByRow(rates) => rates[row],
        }
    }
}

/// How the rows lie along a direction.
#[derive(Clone, Copy)]
pub struct Cloud {
    /// Their mean.
    pub mean: f64,
    /// Their standard deviation, rounded up.
    pub deviation: f64,
    /// The least.
    pub least: f64,
    /// The greatest less the least.
    pub extent: f64,
}

impl Cloud {
    /// Summarises the rows' projections.
    pub fn of(projection: &[f64]) -> Self {
        vectorized!(simd => {
            let first = projection[0];
            let [mut sum, mut squares, mut least, mut most] = [f64x8::splat(simd, 0.0); 4];
            for chunk in projection.chunks(LANES) {
                let values = kernels::load(simd, chunk, first) - first;
                (sum, squares) = (sum + values, values.mul_add(values, squares));
                (least, most) = (least.min(values), most.max(values));
            }
            let [mean, square] = [sum, squares].map(|sum| sum.reduce_sum() / projection.len() as f64);
            Self {
                mean: first + mean,
                deviation: (square * (1.0 + 1e-9) - mean * mean).sqrt(),
                least: first + least.reduce_min(),
                extent: most.reduce_max() - least.reduce_min(),
            }
        })
    }
}

/// The data as a function of the offset τ from the observed statistic.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    /// The unit vector along which rows move.
    pub direction: &'a [f64],
    /// The inner product of each row with `direction`.
    pub projection: &'a [f64],
    /// A summary of `projection`.
    pub cloud: Cloud,
    /// How far a row with a_i = 1 moves per unit of offset: ‖d‖, above 0.
    pub speed: f64,
    /// The least offset on the line: −z for a χ statistic, and −∞ for a signed one.
    pub start: f64,
    /// The offset that moves rows, relative to each other, by the data's radius.
    pub unit: f64,
}
