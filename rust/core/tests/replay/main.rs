//! Every cache of the k-means engine, held equal to a naive replay that writes the moved data out.

mod naive;

use std::sync::Arc;

use postclust_core::compute::data::Data;
use postclust_core::compute::exec::Exec;
use postclust_core::explore::search::Probe;
use postclust_core::explore::selection::{Conditioning, Goal, Selection, Settings};
use postclust_core::inference::law::Law;
use postclust_core::kmeans::{Event, Init, KMeans, Options, Plan};
use postclust_core::line::intervals::{Interval, IntervalSet};
use postclust_core::line::{Cloud, Contrast, Line, Motion, Sides};

use naive::{Case, dot};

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

impl Case {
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
