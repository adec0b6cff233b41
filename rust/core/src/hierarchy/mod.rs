//! Agglomerative clustering, and its exact truncation sets.

mod build;
mod groups;
mod linkage;
mod sets;

use std::sync::Arc;

pub use linkage::{Linkage, Weights};

use crate::Result;
use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::partition::{Partition, order_of_appearance};
use crate::explore::sampled;
use crate::explore::selection::{Clustering, Selection, Settings};
use crate::line::{Contrast, Motion};
use sets::Sets;

/// One step of a tree. Row i is node i, and step s makes node n + s.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Merge {
    /// The nodes that merge, in increasing order.
    pub parts: [usize; 2],
    /// Their dissimilarity.
    pub height: f64,
}

impl Merge {
    fn new(a: usize, b: usize, height: f64) -> Self {
        let parts = [a.min(b), a.max(b)];
        Self { parts, height }
    }
}

/// A tree, cut into K clusters after its first n − K merges.
pub struct Hierarchy {
    data: Arc<Data>,
    linkage: Linkage,
    merges: Vec<Merge>,
    partition: Partition,
}

impl Hierarchy {
    /// Builds the tree and cuts it into one cluster or more.
    pub fn fit(data: Arc<Data>, linkage: Linkage, clusters: usize, exec: &Exec) -> Result<Self> {
        data.check_distinct_rows(clusters, exec)?;
        let merges = build::merges(&data, linkage, exec)?;
        Self::from_merges(data, linkage, merges, clusters, exec)
    }

    /// Cuts the [`merges`](Self::merges) of an earlier fit.
    pub fn from_merges(
        data: Arc<Data>,
        linkage: Linkage,
        merges: Vec<Merge>,
        clusters: usize,
        exec: &Exec,
    ) -> Result<Self> {
        let partition = Partition::new(&data, cut(&merges, clusters), clusters, exec)?;
        Ok(Self {
            data,
            linkage,
            merges,
            partition,
        })
    }

    /// All n − 1 merges, in order.
    pub fn merges(&self) -> &[Merge] {
        &self.merges
    }

    /// The rows of SciPy's linkage matrix: two nodes, their plain or `squared` distance, and the
    /// size of their union.
    pub fn linkage_matrix(&self, squared: bool) -> Vec<[f64; 4]> {
        let take_root = !squared && !matches!(self.linkage, Linkage::Mean(_));
        let sizes = sizes(&self.merges);
        let rows = self.merges.iter().zip(&sizes[self.data.rows()..]);
        rows.map(|(&Merge { parts, height }, &size)| {
            let height = if take_root { height.sqrt() } else { height };
            [parts[0] as f64, parts[1] as f64, height, size as f64]
        })
        .collect()
    }
}

impl Clustering for Hierarchy {
    fn data(&self) -> &Data {
        &self.data
    }

    fn partition(&self) -> &Partition {
        &self.partition
    }

    fn batches_lines(&self) -> bool {
        true
    }

    fn selection<'a>(
        &'a self,
        contrast: &'a Contrast,
        settings: Settings,
        exec: &'a Exec,
    ) -> Result<Box<dyn Selection + 'a>> {
        match &contrast.motion {
            Motion::ByCluster(rates) => Ok(Box::new(Sets {
                hierarchy: self,
                rates,
                exec,
            })),
            Motion::ByRow(_) => {
                let recluster = |moved: Data, exec: &Exec| {
                    let merges = build::merges(&moved, self.linkage, exec)?;
                    Ok(Some(cut(&merges, self.partition.clusters())))
                };
                sampled::selection(&self.data, contrast, settings, exec, recluster)
            }
        }
    }
}

/// The rows under each node.
fn sizes(merges: &[Merge]) -> Vec<usize> {
    let mut sizes = vec![1; merges.len() + 1];
    for merge in merges {
        sizes.push(sizes[merge.parts[0]] + sizes[merge.parts[1]]);
    }
    sizes
}

/// The labels of the rows, numbered by first appearance.
fn cut(merges: &[Merge], clusters: usize) -> Vec<u32> {
    let rows = merges.len() + 1;
    let mut labels = vec![0; rows + merges.len()];
    for (step, merge) in merges.iter().enumerate().rev() {
        let label = labels[rows + step];
        let undone = merges.len() - step;
        labels[merge.parts[0]] = label;
        labels[merge.parts[1]] = if undone < clusters {
            undone as u32
        } else {
            label
        };
    }
    labels.truncate(rows);
    let numbers = order_of_appearance(&labels, clusters);
    labels.iter().map(|old| numbers[*old as usize]).collect()
}
