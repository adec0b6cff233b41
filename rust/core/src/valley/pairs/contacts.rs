//! A rough look at the density from each cluster's centre to every other's.

use std::collections::VecDeque;

use nalgebra::DMatrix;

use crate::compute::exec::Exec;
use crate::valley::discriminant::Discriminant;
use crate::valley::points::Points;
use crate::valley::split::{Fold, Labels};
use crate::{Result, vectorized};

/// A path is level if it keeps this share of its first density: a bend alone costs some.
const LEVEL: f64 = 0.8;
/// It need keep only this share, if its fall is within so many standard errors.
const NOISY_LEVEL: f64 = 0.35;
const CLEAR_FALL: f64 = 2.5;
/// A path that starts from fewer rows than this is judged as if from this many.
const MIN_ROWS: f64 = 10.0;

/// For each two clusters, the first one's rows near its own centre, halfway, and near the other's.
pub struct Contacts {
    counts: Vec<[Vec<u32>; 3]>,
    weights: Vec<f64>,
    sizes: Vec<f64>,
    /// Squared distances between the centres.
    pub distances: DMatrix<f64>,
}

/// The fewest steps from each cluster to each other without going downhill.
pub struct Slopes(Vec<Vec<u32>>);

const NO_WAY: u32 = 1 << 16;

impl Contacts {
    /// From all the rows that have labels: halves would often break a long path by chance.
    pub fn count(points: Points, labels: &Labels, exec: &Exec) -> Result<Self> {
        let fold = Fold::new(
            &labels.known_rows(),
            Vec::new(),
            vec![true; labels.clusters],
        );
        let fit = Discriminant::fit(points, &fold, exec)?;
        let clusters = fold.judged.len();
        let work = fit.sizes.iter().sum::<f64>() as usize * clusters * (points.dims + 8);
        let counts = exec.map(0..clusters, work, |own| {
            let scales: Vec<f64> = fit
                .distances
                .column(own)
                .iter()
                .map(|d| d.recip())
                .collect();
            let mut counts = [(); 3].map(|()| vec![0; clusters]);
            let scores = fit.scores(points, &fold.training[own].rows);
            let scores = scores.as_slice().expect("a standard layout");
            vectorized!(_ => for row in scores.chunks_exact(clusters) {
                for (counts, middle) in counts.iter_mut().zip([-0.5, 0.0, 0.5]) {
                    for ((count, score), scale) in counts.iter_mut().zip(row).zip(&scales) {
                        let position = (score - row[own]) * scale;
                        *count += u32::from((position - middle).abs() < 1.0 / 6.0);
                    }
                }
            });
            Ok(counts)
        })?;
        let weights = fold
            .training
            .iter()
            .map(|part| f64::from(part.weight))
            .collect();
        let sizes = fold
            .training
            .iter()
            .map(|part| f64::from(part.weight) * part.rows.len() as f64);
        Ok(Self {
            counts,
            weights,
            sizes: sizes.collect(),
            distances: fit.distances,
        })
    }

    /// The rows of both clusters at each of the three places from `a` to `b`, and their variance.
    fn path(&self, a: usize, b: usize) -> [(f64, f64); 3] {
        [0, 1, 2].map(|place| {
            let (x, y) = (self.weights[a], self.weights[b]);
            let of_a = x * f64::from(self.counts[a][place][b]);
            let of_b = y * f64::from(self.counts[b][2 - place][a]);
            (of_a + of_b, x * of_a + y * of_b)
        })
    }

    /// The density halfway, over that at the denser centre. Two halves of a peak have the most.
    pub fn ridge(&self, a: usize, b: usize) -> f64 {
        let [start, middle, end] = self.path(a, b).map(|(rows, _)| rows);
        middle / start.max(end).max(1.0)
    }

    pub fn slopes(&self) -> Slopes {
        let clusters = self.counts.len();
        let climbs = |a: usize, b: usize| {
            let [(start, noise), rest @ ..] = self.path(a, b);
            // Outliers can pull a centre away from its rows.
            let start = start
                .max(0.25 * self.sizes[a])
                .max(MIN_ROWS * self.weights[a]);
            rest.iter().all(|&(rows, variance)| {
                let is_chance = start - rows < CLEAR_FALL * (noise + variance).sqrt();
                rows > start * if is_chance { NOISY_LEVEL } else { LEVEL }
            })
        };
        let steps: Vec<Vec<usize>> = (0..clusters)
            .map(|a| (0..clusters).filter(|&b| climbs(a, b)).collect())
            .collect();
        let hops_from = |start: usize| {
            let (mut hops, mut queue) = (vec![NO_WAY; clusters], VecDeque::from([start]));
            hops[start] = 0;
            while let Some(cluster) = queue.pop_front() {
                for &next in &steps[cluster] {
                    if hops[next] == NO_WAY {
                        hops[next] = hops[cluster] + 1;
                        queue.push_back(next);
                    }
                }
            }
            hops
        };
        Slopes((0..clusters).map(hops_from).collect())
    }
}

impl Slopes {
    /// Whether one of two clusters climbs straight to the other.
    pub fn are_joined(&self, a: usize, b: usize) -> bool {
        self.0[a][b].min(self.0[b][a]) <= 1
    }

    /// The fewest steps in all that take both clusters up to one place.
    pub fn hops_to_meet(&self, [a, b]: [usize; 2]) -> Option<u32> {
        let both = self.0[a].iter().zip(&self.0[b]).map(|(x, y)| x + y);
        both.min().filter(|&hops| hops < NO_WAY)
    }

    /// The pair, and if both climb to one place, the clusters on the shortest ways there.
    pub fn kin(&self, pair: [usize; 2]) -> Vec<usize> {
        let (hops, everyone, fewest) = (&self.0, 0..self.0.len(), self.hops_to_meet(pair));
        let meets = |&place: &usize| Some(hops[pair[0]][place] + hops[pair[1]][place]) == fewest;
        let places: Vec<usize> = everyone.clone().filter(meets).collect();
        let is_on_way = |&k: &usize| {
            let passes = |from: usize, to: usize| hops[from][k] + hops[k][to] == hops[from][to];
            pair.iter()
                .any(|&from| from == k || places.iter().any(|&to| passes(from, to)))
        };
        everyone.filter(is_on_way).collect()
    }
}
