//! Every cache of the k-means engine, held equal to a naive replay that writes the moved data out.

use std::sync::Arc;

use postclust_core::compute::data::Data;
use postclust_core::compute::exec::Exec;
use postclust_core::compute::random::Stream;
use postclust_core::explore::search::Probe;
use postclust_core::explore::selection::{Clustering, Conditioning, Goal, Selection, Settings};
use postclust_core::inference::law::Law;
use postclust_core::kmeans::{Event, Init, KMeans, Options, Plan};
use postclust_core::line::intervals::{Interval, IntervalSet};
use postclust_core::line::quadratic::Quadratic;
use postclust_core::line::{Cloud, Contrast, Line, Motion, Sides};

fn plans() -> [Plan; 6] {
    let none = Plan::default();
    let bands = Plan {
        near_rows: true,
        wide_bands: true,
        ..none
    };
    [
        none,
        bands,
        Plan {
            screen: true,
            ..none
        },
        Plan {
            screen: true,
            columns: true,
            ..bands
        },
        Plan {
            columns: true,
            pairs: true,
            ..none
        },
        Plan {
            near_rows: true,
            screen: true,
            columns: true,
            pairs: true,
            ..none
        },
    ]
}

/// A point that moves: where it is, and its velocity along `Case::direction`.
#[derive(Clone)]
struct Point(Vec<f64>, f64);

struct Case {
    data: Arc<Data>,
    options: Options,
    labels: Vec<u32>,
    direction: Vec<f64>,
    rates: Vec<f64>,
}

/// What the naive replay finds at an offset.
struct Truth {
    seeds: Vec<Vec<usize>>,
    selected: bool,
    /// Where every step is the same, and so is the best run, relative to that offset.
    same_steps: IntervalSet,
}

impl Case {
    /// Uniform noise around `groups` means, moving by cluster or, if `ragged`, by row.
    fn new(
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

    fn seeds_at(&self, offset: f64) -> Vec<Vec<usize>> {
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

    fn truth(&self, offset: f64) -> Truth {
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

    /// Calls `check` with the event and the line, under a plan.
    fn on_line<T>(
        &self,
        plan: Plan,
        conditioning: Conditioning,
        check: impl Fn(&Event, Line) -> T,
    ) -> T {
        let exec = Exec::unwatched(2);
        let fit = KMeans::new(Arc::clone(&self.data), self.options.clone(), &exec)
            .unwrap()
            .with_plan(plan);
        let projection: Vec<_> = (0..self.rates.len())
            .map(|row| dot(self.data.row(row), &self.direction))
            .collect();
        let (least, most) = self.rates.iter().fold((0.0_f64, 0.0_f64), |(a, b), rate| {
            (a.min(*rate), b.max(*rate))
        });
        let contrast = Contrast {
            sides: &Sides {
                a: vec![0],
                b: vec![1],
            },
            labels: &self.labels,
            motion: Motion::ByRow(self.rates.clone()),
            spread: most - least,
            scale: 1.0,
            difference: Vec::new(),
        };
        let line = Line {
            direction: &self.direction,
            projection: &projection,
            cloud: Cloud::of(&projection),
            speed: 1.0,
            start: f64::NEG_INFINITY,
            unit: self.data.radius() / contrast.spread,
        };
        let settings = Settings {
            conditioning,
            rtol: 0.0,
            budget: None,
            counts_reruns: false,
        };
        check(
            &Event::new(fit.cached(&exec), &contrast, settings).unwrap(),
            line,
        )
    }

    /// Offsets at which the labels are a fixed point: near the data, far from them, and near again.
    fn offsets(&self) -> Vec<f64> {
        let outer = self.on_line(Plan::default(), Conditioning::Labels, |event, line| {
            event.probe(line).unwrap().outer(f64::INFINITY).unwrap()
        });
        let own = outer
            .part_at(0.0)
            .unwrap()
            .intersect(Interval::symmetric(1.0));
        let near = [0.1, 0.5, 0.9].map(|share| [share * own.low, share * own.high]);
        let far = [0.3, 2.0, -5.0, 40.0, 3000.0]
            .into_iter()
            .filter(|offset| outer.part_at(*offset).is_some());
        near.into_iter()
            .flatten()
            .chain(far)
            .chain([0.7 * own.low])
            .collect()
    }

    /// Returns, for each plan, how many pieces were followed to an end of the naive one.
    fn check(&self) -> [usize; 6] {
        let (offsets, tolerance) = (self.offsets(), |offset: f64| 1e-8 * (1e-2 + offset.abs()));
        // After each offset comes one just past its piece, as in a sweep.
        let mut truths = Vec::new();
        for mut offset in offsets {
            for _ in 0..2 {
                let truth = self.truth(offset);
                let piece = truth.same_steps.part_at(0.0).unwrap().shifted(offset);
                truths.push((offset, piece, truth));
                offset = piece.high.min(offset + 1.0) + 100.0 * tolerance(offset);
            }
        }
        let paths = plans().map(|plan| {
            self.on_line(plan, Conditioning::Labels, |event, line| {
                let (mut probe, mut paths, mut exact) = (event.probe(line).unwrap(), Vec::new(), 0);
                for (index, (offset, expected, truth)) in truths.iter().enumerate() {
                    let wanted = if index % 4 < 2 {
                        Interval::ALL
                    } else {
                        Interval::new(*offset, *offset)
                    };
                    let piece = probe.probe(*offset, wanted).unwrap();
                    let (found, context) = (
                        piece.stretch,
                        format!("{plan:?} at {offset}: {:?} in {expected:?}", piece.stretch),
                    );
                    assert_eq!(piece.selected, truth.selected, "{context}");
                    paths.push(piece.path);
                    if piece.path.is_none() {
                        continue;
                    }
                    assert!(found.contains(*offset), "{context}");
                    assert!(
                        found.low >= expected.low - tolerance(*offset) - tolerance(found.low)
                            && found.high
                                <= expected.high + tolerance(*offset) + tolerance(found.high),
                        "{context}"
                    );
                    exact += usize::from(
                        (found.low - expected.low).min(expected.high - found.high)
                            < tolerance(*offset),
                    );
                    for end in [found.low, found.high]
                        .into_iter()
                        .filter(|_| matches!(self.options.init, Init::PlusPlus))
                    {
                        assert_eq!(
                            self.seeds_at(offset + 0.999 * (end - offset).clamp(-1e3, 1e3)),
                            truth.seeds,
                            "{context}"
                        );
                    }
                }
                (paths, exact)
            })
        });
        assert!(paths.iter().all(|found| found.0 == paths[0].0));
        if !matches!(self.options.init, Init::PlusPlus) {
            self.check_path();
        }
        paths.map(|found| found.1)
    }

    fn check_path(&self) {
        let ends = |set: &IntervalSet| -> Vec<f64> {
            set.within(Interval::symmetric(1e3))
                .flat_map(|part| [part.low, part.high])
                .collect()
        };
        let expected = ends(&self.truth(0.0).same_steps);
        for plan in plans() {
            self.on_line(plan, Conditioning::Path, |event, line| {
                let sets = (0..10).map(|_| {
                    let mut explorer = event.explorer(line).unwrap();
                    explorer
                        .refine(&Law::new(1.0, 1, None), Goal::Pvalue)
                        .unwrap();
                    ends(&explorer.truncation().inside)
                });
                let sets: Vec<_> = sets.collect();
                assert_eq!(
                    sets[0], sets[9],
                    "{plan:?}: earlier tests changed the answer"
                );
                assert_eq!(sets[0].len(), expected.len(), "{plan:?}");
                for (found, expected) in sets[0].iter().zip(&expected) {
                    assert!(
                        (found - expected).abs() < 1e-10 + 1e-7 * expected.abs(),
                        "{plan:?}"
                    );
                }
            });
        }
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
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

fn check_shape(shape: (usize, usize), seeds: u64) {
    let mut exact = [0; 6];
    for seed in 0..seeds {
        let (init, restarts) = [
            (Init::Random, 1),
            (Init::PlusPlus, 1),
            (Init::Random, 2),
            (Init::PlusPlus, 2),
        ][seed as usize % 4]
            .clone();
        let clusters = [3, 2, 5, 4, 9][seed as usize % 5];
        let options = Options {
            clusters,
            init,
            restarts,
            max_iter: 300,
            seed,
        };
        let groups = [clusters, 1, clusters + 1][seed as usize % 3];
        let found = Case::new(shape, groups, options, seed % 7 % 2 == 1).check();
        (0..6).for_each(|plan| exact[plan] += found[plan]);
    }
    assert!(
        exact.iter().all(|count| *count as u64 > 4 * seeds),
        "{exact:?}"
    );
}

#[test]
fn small_data() {
    check_shape((24, 2), 120);
    check_shape((150, 5), 30);
}

#[test]
fn long_data() {
    check_shape((2500, 3), 10);
}

#[test]
fn wide_data() {
    check_shape((130, 90), 20);
}

#[test]
fn long_and_wide_data() {
    check_shape((3200, 36), 4);
}

/// Along a new, constant feature no margin has a slope at the data, and only curvature ends a piece.
#[test]
fn rows_that_leave_their_cluster_sideways() {
    for seed in 0..10 {
        let options = Options {
            clusters: 2,
            init: Init::Random,
            restarts: 1,
            max_iter: 300,
            seed,
        };
        let mut case = Case::new((100, 3), 2, options, false);
        let rows = case.data.values().chunks(3);
        let values = rows.flat_map(|row| [row, &[0.0]].concat()).collect();
        case.data = Arc::new(Data::from_vec(values, 4).unwrap());
        case.direction = vec![0.0, 0.0, 0.0, 1.0];
        for rate in case.rates.iter_mut().step_by(7) {
            *rate = 0.2 - *rate;
        }
        case.check();
    }
}
