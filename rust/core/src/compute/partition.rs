//! The outcome of a clustering, as every test needs it.

use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::kernels;
use crate::{Result, vectorized};

/// The label of a row that belongs to no cluster.
pub const NOISE: u32 = u32::MAX;

/// Labels, with the size and mean of each cluster.
#[derive(Clone)]
pub struct Partition {
    /// The cluster of each row, or [`NOISE`].
    pub labels: Vec<u32>,
    /// The rows in each cluster.
    pub sizes: Vec<usize>,
    /// The K × q cluster means, relative to the data's origin.
    pub means: Vec<f64>,
}

impl Partition {
    /// Summarises labels, each below `clusters` or [`NOISE`].
    pub fn new(data: &Data, labels: Vec<u32>, clusters: usize, exec: &Exec) -> Result<Self> {
        let features = data.features();
        let mut sizes = vec![0; clusters];
        let mut means = vec![0.0; clusters * features];
        for chunk in data.chunks() {
            exec.check()?;
            vectorized!(simd => for row in chunk.filter(|row| labels[*row] != NOISE) {
                let label = labels[row] as usize;
                sizes[label] += 1;
                let sum = &mut means[label * features..][..features];
                kernels::add_scaled(simd, sum, data.row(row), 1.0);
            });
        }
        for (mean, size) in means.chunks_exact_mut(features).zip(&sizes) {
            mean.iter_mut()
                .for_each(|sum| *sum /= (*size).max(1) as f64);
        }
        Ok(Self {
            labels,
            sizes,
            means,
        })
    }

    /// The number of clusters, K.
    pub fn clusters(&self) -> usize {
        self.sizes.len()
    }

    /// Says of a row whether it lies in one of some clusters.
    pub fn membership(&self, clusters: &[usize]) -> impl Fn(usize) -> bool + use<'_> {
        let mut chosen = vec![false; self.clusters()];
        clusters.iter().for_each(|cluster| chosen[*cluster] = true);
        move |row| chosen.get(self.labels[row] as usize) == Some(&true)
    }

    /// The mean of one cluster.
    pub fn mean(&self, cluster: usize) -> &[f64] {
        let features = self.means.len() / self.clusters();
        &self.means[cluster * features..][..features]
    }
}

/// The new number of each of `clusters` labels, when they are numbered by first appearance.
/// Labels that never appear come last.
pub fn order_of_appearance(labels: &[u32], clusters: usize) -> Vec<u32> {
    let mut numbers = vec![NOISE; clusters];
    let mut next = 0;
    for label in labels.iter().copied().chain(0..clusters as u32) {
        if next as usize == clusters {
            break;
        }
        if label != NOISE && numbers[label as usize] == NOISE {
            numbers[label as usize] = next;
            next += 1;
        }
    }
    numbers
}

/// Each cluster's `width` values, moved to the place of its new number.
pub fn renumbered<T: Copy>(values: &[T], width: usize, numbers: &[u32]) -> Vec<T> {
    let mut moved = values.to_vec();
    for (values, number) in values.chunks(width).zip(numbers) {
        moved[*number as usize * width..][..width].copy_from_slice(values);
    }
    moved
}
