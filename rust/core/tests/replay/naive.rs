//! Data on a line, and k-means rerun on them in the plainest way.

use std::sync::Arc;

use postclust_core::compute::data::Data;
use postclust_core::compute::exec::Exec;
use postclust_core::compute::random::Stream;
use postclust_core::explore::selection::Clustering;
use postclust_core::kmeans::{KMeans, Options};
use postclust_core::line::intervals::{Interval, IntervalSet};
use postclust_core::line::quadratic::Quadratic;

/// A point that moves: where it is, and its velocity along `Case::direction`.
#[derive(Clone)]
struct Point(Vec<f64>, f64);

pub struct Case {
    pub data: Arc<Data>,
    pub options: Options,
    pub labels: Vec<u32>,
    pub direction: Vec<f64>,
    pub rates: Vec<f64>,
}

/// What the naive replay finds at an offset.
pub struct Truth {
    pub seeds: Vec<Vec<usize>>,
    pub selected: bool,
    /// Where every step is the same, and so is the best run, relative to that offset.
    pub same_steps: IntervalSet,
}

impl Case {
    /// Uniform noise around `groups` means, moving by cluster or, if `ragged`, by row.
    pub fn new(
        (rows, features): (usize, usize),
        groups: usize,
        options: Options,
        ragged: bool,
    ) -> Self {
        let mut stream = Stream::new(options.seed + 100);
        let mut draw =
            |count: usize| -> Vec<f64> { (0..count).map(|_| stream.uniform() - 0.5).collect() };
        let (means, mut values) = (draw(groups * features), draw(rows * features));
        for (index, value) in values.iter_mut().enumerate() {
            *value += 3.0 / (features as f64).sqrt() * means[index % means.len()];
        }
        let data = Arc::new(Data::from_vec(values, features).unwrap());
        let fit = KMeans::new(Arc::clone(&data), options.clone(), &Exec::unwatched(1)).unwrap();
        let (partition, noise) = (fit.partition(), draw(rows));
        let mut direction: Vec<_> = match ragged {
            true => draw(features),
            false => partition
                .mean(0)
                .iter()
                .zip(partition.mean(1))
                .map(|(a, b)| a - b)
                .collect(),
        };
        let length = dot(&direction, &direction).sqrt();
        direction.iter_mut().for_each(|x| *x /= length);
        let rate = |(label, noise): (&u32, f64)| {
            [0.6, -0.4, 0.0][2.min(*label as usize)] + 0.1 * f64::from(ragged) * noise
        };
        let rates = partition.labels.iter().zip(noise).map(rate).collect();
        Self {
            data,
            options,
            labels: partition.labels.clone(),
            direction,
            rates,
        }
    }

    fn distance(&self, a: &Point, b: &Point) -> Quadratic {
        let gap = || a.0.iter().zip(&b.0).map(|(a, b)| a - b);
        let along = gap().zip(&self.direction).map(|(gap, d)| gap * d).sum();
        Quadratic::distance(gap().map(|gap| gap * gap).sum(), along, a.1 - b.1)
    }

    /// The labels that Lloyd's algorithm ends with, their sum of squares, and whether it converged.
    fn lloyd(
        &self,
        rows: &[Point],
        seeds: &[usize],
        same: &mut IntervalSet,
    ) -> (Vec<usize>, Quadratic, bool) {
        let mut centres: Vec<_> = seeds.iter().map(|row| rows[*row].clone()).collect();
        let mut path: Vec<Vec<usize>> = Vec::new();
        loop {
            let (mut labels, mut owns) = (Vec::new(), Vec::new());
            for row in rows {
                let distances: Vec<_> = centres
                    .iter()
                    .map(|centre| self.distance(row, centre))
                    .collect();
                let label = least(&distances);
                distances
                    .iter()
                    .for_each(|rival| (*rival - distances[label]).cut(same));
                labels.push(label);
                owns.push(distances[label] * -1.0);
            }
            while let Some(empty) = (0..seeds.len()).find(|k| !labels.contains(k)) {
                let size = |k: usize| labels.iter().filter(|label| **label == k).count();
                let spare: Vec<_> = (0..rows.len())
                    .filter(|row| size(labels[*row]) > 1)
                    .collect();
                let farthest =
                    spare[least(&spare.iter().map(|row| owns[*row]).collect::<Vec<_>>())];
                spare
                    .iter()
                    .for_each(|row| (owns[*row] - owns[farthest]).cut(same));
                labels[farthest] = empty;
            }
            for (k, centre) in centres.iter_mut().enumerate() {
                let members: Vec<_> = rows
                    .iter()
                    .zip(&labels)
                    .filter(|(_, label)| **label == k)
                    .collect();
                let mean = |value: &dyn Fn(&Point) -> f64| {
                    members.iter().map(|(row, _)| value(row)).sum::<f64>() / members.len() as f64
                };
                *centre = Point(
                    (0..centre.0.len()).map(|j| mean(&|row| row.0[j])).collect(),
                    mean(&|row| row.1),
                );
            }
            let converged = path.last() == Some(&labels);
            if converged || path.len() == self.options.max_iter {
                let distances = rows
                    .iter()
                    .zip(&labels)
                    .map(|(row, k)| self.distance(row, &centres[*k]));
                let squares = distances.fold(Quadratic::default(), |sum, next| sum + next);
                return (labels, squares, converged);
            }
            path.push(labels);
        }
    }

    fn rows_at(&self, offset: f64) -> Vec<Point> {
        let moved = |(row, rate): (usize, &f64)| {
            let values = self.data.row(row).iter().zip(&self.direction);
            Point(values.map(|(x, d)| x + offset * rate * d).collect(), *rate)
        };
        self.rates.iter().enumerate().map(moved).collect()
    }

    pub fn seeds_at(&self, offset: f64) -> Vec<Vec<usize>> {
        let values = self
            .rows_at(offset)
            .into_iter()
            .flat_map(|row| row.0)
            .collect();
        let moved = Data::from_vec(values, self.data.features()).unwrap();
        let seeds = |stream| {
            self.options
                .seeding(&moved, stream, &Exec::unwatched(1))
                .unwrap()
                .rows
        };
        self.options.streams().into_iter().map(seeds).collect()
    }

    pub fn truth(&self, offset: f64) -> Truth {
        let (rows, seeds, mut same_steps) = (
            self.rows_at(offset),
            self.seeds_at(offset),
            Interval::ALL.into(),
        );
        let mut ends: Vec<(Vec<usize>, Quadratic, bool)> = Vec::new();
        for seeds in &seeds {
            let (labels, squares, converged) = self.lloyd(&rows, seeds, &mut same_steps);
            let labels = if self.options.is_explicit() {
                labels
            } else {
                by_appearance(&labels)
            };
            if ends.iter().all(|end| end.0 != labels) {
                ends.push((labels, squares, converged));
            }
        }
        let (labels, squares, converged) =
            &ends[least(&ends.iter().map(|end| end.1).collect::<Vec<_>>())];
        ends.iter()
            .for_each(|end| (end.1 - *squares).cut(&mut same_steps));
        let selected = *converged
            && labels
                .iter()
                .zip(&self.labels)
                .all(|(a, b)| *a == *b as usize);
        Truth {
            seeds,
            selected,
            same_steps,
        }
    }
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The first of the quadratics that is least at 0.
fn least(quadratics: &[Quadratic]) -> usize {
    (0..quadratics.len())
        .min_by(|a, b| quadratics[*a].constant.total_cmp(&quadratics[*b].constant))
        .unwrap()
}

fn by_appearance(labels: &[usize]) -> Vec<usize> {
    let mut seen = Vec::new();
    let number = |label: &usize| {
        seen.iter()
            .position(|other| other == label)
            .unwrap_or_else(|| {
                seen.push(*label);
                seen.len() - 1
            })
    };
    labels.iter().map(number).collect()
}
