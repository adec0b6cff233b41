//! The means and spreads of a fit's clusters, from which those of any union follow.

use std::sync::OnceLock;

use crate::Result;
use crate::compute::data::Data;
use crate::compute::exec::{Exec, cached, runs};
use crate::compute::partition::Partition;
use crate::inference::copies;
use crate::inference::population::Populations;
use crate::vectorized;

/// Each task has sums of its own for every cluster.
const MOST_TASKS: usize = 16;

/// Some rows' values in one column.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    /// How many there are.
    pub count: f64,
    /// Their mean, which is exact if they are all equal.
    pub mean: f64,
    /// Their sum of squares about it.
    pub squares: f64,
}

impl Moment {
    /// The values of both.
    pub fn join(self, other: Self) -> Self {
        if other.count == 0.0 {
            return self;
        }
        let (count, gap) = (self.count + other.count, other.mean - self.mean);
        let share = other.count / count;
        Self {
            count,
            mean: self.mean + share * gap,
            squares: self.squares + other.squares + self.count * share * gap * gap,
        }
    }
}

/// The moments of each column in each cluster.
pub struct Moments {
    columns: usize,
    clusters: Vec<Moment>,
    /// Over all rows, those in no cluster included.
    totals: Vec<Moment>,
}

impl Moments {
    /// From row-major values, one row for each label.
    pub fn of(values: &[f64], partition: &Partition, exec: &Exec) -> Result<Self> {
        let (labels, groups) = (&partition.labels, partition.clusters() + 1);
        let columns = values.len() / labels.len();
        let size = labels
            .len()
            .div_ceil(MOST_TASKS)
            .max((1 << 16) / columns)
            .max(16 * groups);
        let parts = exec.map(runs(0..labels.len(), size), 8 * values.len(), |rows| {
            let row = |index: usize| &values[index * columns..][..columns];
            let (mut sums, mut squares) = (vec![0.0; groups * columns], vec![0.0; groups * columns]);
            // Sums about a cluster's first row keep their digits, wherever the cluster lies.
            let (mut firsts, mut counts) = (vec![0; groups], vec![0.0; groups]);
            vectorized!(_simd => for index in rows {
                let group = (labels[index] as usize).min(groups - 1);
                if counts[group] == 0.0 {
                    firsts[group] = index;
                }
                counts[group] += 1.0;
                let totals = sums[group * columns..].iter_mut().zip(&mut squares[group * columns..]);
                for ((sum, square), (value, first)) in totals.zip(row(index).iter().zip(row(firsts[group]))) {
                    *sum += value - first;
                    *square += (value - first) * (value - first);
                }
            });
            let moments = (0..groups * columns).map(|place| {
                let (group, column) = (place / columns, place % columns);
                let shift = sums[place] / f64::max(counts[group], 1.0);
                Moment {
                    count: counts[group],
                    mean: row(firsts[group])[column] + shift,
                    squares: (squares[place] - shift * sums[place]).max(0.0),
                }
            });
            Ok(moments.collect::<Vec<_>>())
        })?;
        let add = |sums: &mut [Moment], more: &[Moment]| {
            sums.iter_mut()
                .zip(more)
                .for_each(|(sum, more)| *sum = sum.join(*more));
        };
        let mut clusters = vec![Moment::default(); groups * columns];
        parts.iter().for_each(|part| add(&mut clusters, part));
        let mut totals = vec![Moment::default(); columns];
        clusters
            .chunks(columns)
            .for_each(|group| add(&mut totals, group));
        Ok(Self {
            columns,
            clusters,
            totals,
        })
    }

    /// A column in a union of clusters.
    pub fn within(&self, clusters: &[usize], column: usize) -> Moment {
        let parts = clusters
            .iter()
            .map(|k| self.clusters[k * self.columns + column]);
        parts.fold(Moment::default(), Moment::join)
    }

    /// A column in each cluster.
    pub fn each(&self, column: usize) -> impl Iterator<Item = Moment> {
        let clusters = self.clusters[column..].iter().step_by(self.columns);
        clusters
            .copied()
            .take(self.clusters.len() / self.columns - 1)
    }

    /// A column in all rows.
    pub fn overall(&self, column: usize) -> Moment {
        self.totals[column]
    }
}

/// What the default covariance needs to know of a fit.
pub struct Census {
    /// Of the features.
    pub moments: Moments,
    /// The rows of each cluster.
    pub members: Vec<Vec<usize>>,
    /// For each cluster, the sum over its rows of the other rows that are copies of them.
    pub copies: Vec<f64>,
    populations: OnceLock<Populations>,
}

impl Census {
    /// Takes two passes over the data, unless rows repeat.
    pub fn of(data: &Data, partition: &Partition, exec: &Exec) -> Result<Self> {
        let mut by_cluster = vec![0.0; partition.clusters()];
        for rows in copies::find(data, exec)? {
            for row in &rows {
                if let Some(sum) = by_cluster.get_mut(partition.labels[*row] as usize) {
                    *sum += (rows.len() - 1) as f64;
                }
            }
        }
        let mut members: Vec<_> = partition
            .sizes
            .iter()
            .map(|size| Vec::with_capacity(*size))
            .collect();
        for (row, label) in partition.labels.iter().enumerate() {
            if let Some(members) = members.get_mut(*label as usize) {
                members.push(row);
            }
        }
        Ok(Self {
            members,
            moments: Moments::of(data.values(), partition, exec)?,
            copies: by_cluster,
            populations: OnceLock::new(),
        })
    }

    /// The populations that the clusters are pieces of.
    pub fn populations(
        &self,
        data: &Data,
        partition: &Partition,
        exec: &Exec,
    ) -> Result<&Populations> {
        cached(&self.populations, || {
            Populations::of(data, partition, &self.members, exec)
        })
    }
}
