//! One step of Lloyd's algorithm on a line, as a difference from a recorded step.

use std::borrow::Cow;
use std::sync::atomic::Ordering;

use super::blocks::{self, Centres, Rows};
use super::boundary::{Disturbance, Sieve};
use super::frontier::Frontier;
use super::judge::{Allowed, Assignment, Course, Detail, Slide, Verdict};
use super::lloyd;
use super::run::{Members, Move, Run};
use crate::compute::kernels::{self, Panel};
use crate::{Result, vectorized};

/// The set-up of a step, in rows judged.
pub const STEP_OVERHEAD: usize = 64;
/// Small steps take less time than reading the clock for an interrupt warrants.
const STEPS_PER_CHECK: usize = 16;
/// A frontier costs about as much as judging one in this many of its rows. Work is counted so,
/// and not as it is done, since results must not depend on which screens there was room for.
const FRONTIER_ROWS_PER_JUDGED: usize = 16;

/// The clusters after a step.
#[derive(Default)]
pub struct Clusters {
    /// How the labels differ from the recorded step's.
    pub moves: Vec<Move>,
    pub members: Vec<Members>,
}

/// Which step to take, and where.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub run: &'a Run,
    pub step: usize,
    /// The outcome of the step before, unless it is as recorded.
    pub before: Option<&'a Clusters>,
    pub offset: f64,
    /// The distance from 0 within which skipped rows must keep their labels.
    pub reach: f64,
}

/// Takes steps of one run on one line.
pub struct Stepper<'a> {
    pub slide: Slide<'a>,
    /// The rows judged so far.
    pub work: usize,
    /// The courses of the starting rows, then of the recorded means after each step.
    recorded: Vec<Course>,
    /// Those of the current centres.
    pub courses: Vec<Course>,
    /// The current centres, if they are not the recorded ones.
    pub means: Vec<f64>,
    columns: Vec<f64>,
    shifts: Vec<f64>,
    panel: Panel,
    sieve: Sieve,
    rows: Vec<u32>,
    labels: Vec<u32>,
    verdict: Verdict,
}

impl<'a> Stepper<'a> {
    pub fn new(slide: Slide<'a>, run: &Run, seeds: &[usize], mean_rates: &[f64]) -> Self {
        let mut recorded = Vec::with_capacity(seeds.len() + mean_rates.len());
        recorded.extend(seeds.iter().map(|row| slide.course(*row)));
        let means = run.steps.iter();
        let means = means.flat_map(|step| step.means.chunks(slide.data.features()));
        vectorized!(simd => for (mean, &rate) in means.zip(mean_rates) {
            let position = kernels::dot(simd, mean, slide.line.direction);
            recorded.push(Course { position, rate });
        });
        Self {
            slide,
            work: 0,
            recorded,
            courses: Vec::new(),
            means: Vec::new(),
            columns: Vec::new(),
            shifts: Vec::new(),
            panel: Panel::default(),
            sieve: Sieve::default(),
            rows: Vec::new(),
            labels: Vec::new(),
            verdict: Verdict::default(),
        }
    }

    /// Sets `courses` to those of the centres of a step, and with `coordinates` sets `means` too.
    /// A run that outlasts the recorded one differs from that one's fixed point.
    pub fn place_centres(
        &mut self,
        run: &Run,
        step: usize,
        before: Option<&Clusters>,
        coordinates: bool,
    ) {
        let (slide, step) = (&self.slide, step.min(run.steps.len()));
        let (clusters, features) = (run.steps[0].members.len(), slide.data.features());
        let (courses, means) = (&mut self.courses, &mut self.means);
        courses.clear();
        courses.extend_from_slice(&self.recorded[step * clusters..][..clusters]);
        let Some(Clusters { moves, members }) = before else {
            return;
        };
        let recorded = &run.steps[step - 1];
        let kept = |k: usize| recorded.members[k].size as f64 / members[k].size as f64;
        self.shifts.clear();
        self.shifts
            .extend(members.iter().map(|members| 1.0 / members.size as f64));
        let shares = &self.shifts;
        for (k, course) in courses.iter_mut().enumerate() {
            course.position *= kept(k);
            course.rate *= kept(k);
        }
        for moved in moves {
            let row = slide.course(moved.row as usize);
            for (k, sign) in moved.changes() {
                courses[k].position += sign * shares[k] * row.position;
                courses[k].rate += sign * shares[k] * row.rate;
            }
        }
        if !coordinates {
            return;
        }
        means.clone_from(&recorded.means);
        vectorized!(simd => {
            for (k, mean) in means.chunks_mut(features).enumerate() {
                let kept = kept(k);
                mean.iter_mut().for_each(|value| *value *= kept);
            }
            for moved in moves {
                let row = slide.data.row(moved.row as usize);
                for (k, sign) in moved.changes() {
                    kernels::add_scaled(simd, &mut means[k * features..][..features], row, sign * shares[k]);
                }
            }
        });
    }

    /// Takes a step, and narrows `allowed` to where it is the same. Returns the distance from 0
    /// within which that is settled: `reach`, or ∞ if no row was skipped.
    pub fn take(
        &mut self,
        request: Request,
        allowed: &mut Allowed,
        after: &mut Clusters,
    ) -> Result<f64> {
        let Request {
            run,
            step,
            offset,
            reach,
            ..
        } = request;
        let (slide, anchor) = (self.slide, step.min(run.last()));
        let (rows, features) = slide.data.view().dim();
        let before = request.before.filter(|before| !before.moves.is_empty());
        if step % STEPS_PER_CHECK == STEPS_PER_CHECK - 1 {
            slide.exec.check()?;
        }
        self.place_centres(run, step, before, slide.pairs.is_none());
        let mut refilling = !run.steps[anchor].refills.is_empty();
        let mut skipping = slide.pairs.is_none()
            && !refilling
            && self.select(Request { before, ..request }, allowed)?;
        let centres = if let Some(pairs) = slide.pairs {
            let recorded = run.columns(slide.data, anchor, slide.exec)?.chunks(rows);
            self.columns.resize(recorded.len() * rows, 0.0);
            let columns = recorded.zip(self.columns.chunks_mut(rows)).enumerate();
            let columns = columns.map(|(k, (recorded, moved))| {
                let made_by = &run.steps[step.saturating_sub(1).min(run.last())].members[k];
                match before.filter(|before| before.members[k] != *made_by) {
                    Some(before) => pairs
                        .move_mean(
                            &slide,
                            (k, made_by.size as f64),
                            &before.moves,
                            recorded,
                            moved,
                        )
                        .map(|()| &*moved),
                    None => Ok(recorded),
                }
            });
            Centres::Columns(columns.collect::<Result<_>>()?)
        } else {
            let points = before.map_or(run.centres(anchor), |_| &self.means);
            self.panel.reset(points.chunks(features), features);
            Centres::Points(&self.panel)
        };
        let assignment = Assignment {
            centres,
            courses: &self.courses,
            offset,
        };
        loop {
            let (judged, recorded) = match skipping {
                true => (Rows::Listed(&self.rows), Cow::Borrowed(&self.labels[..])),
                false => (Rows::Span(0..rows), run.labels_after(anchor)),
            };
            self.work += STEP_OVERHEAD
                + if skipping {
                    before.map_or(0, |before| before.moves.len())
                } else {
                    rows
                };
            self.verdict.detail = if refilling {
                Detail::Each(Vec::new())
            } else {
                Detail::Labels
            };
            slide.judge(&assignment, judged.clone(), allowed, &mut self.verdict)?;
            let (labels, members) = (&mut self.verdict.labels, &run.steps[anchor].members);
            after.compare(&judged, &recorded, labels, members);
            if let Detail::Each(distances) = &self.verdict.detail {
                let now: Vec<_> = distances.iter().map(|distance| distance.constant).collect();
                lloyd::refill(labels, &mut after.members, &now, |chosen, other| {
                    allowed.require(distances[chosen] - distances[other]);
                });
                after.compare(&judged, &recorded, labels, members);
            }
            if after.members.iter().all(|members| members.size > 0) {
                return Ok(if skipping { reach } else { f64::INFINITY });
            }
            (refilling, skipping) = (true, false);
        }
    }

    /// Lists the rows that can differ from the recorded step, and their labels there. False if
    /// that may be any row.
    fn select(&mut self, request: Request, allowed: &Allowed) -> Result<bool> {
        let Request {
            run, before, reach, ..
        } = request;
        let (Slide { data, exec, .. }, anchor) = (self.slide, request.step.min(run.last()));
        let recorded = run.centres(anchor);
        let centres = before.map_or(recorded, |_| &self.means);
        lloyd::find_shifts(recorded, centres, data.features(), &mut self.shifts);
        let slack = self.slide.slack_within(reach) + lloyd::slack_used(&self.shifts);
        let Some(frontier) = run.frontier_below(data, anchor, slack, exec)? else {
            return Ok(false);
        };
        let Frontier {
            rows,
            labels,
            slacks,
            ..
        } = frontier;
        self.work += rows.len() / FRONTIER_ROWS_PER_JUDGED;
        // A screen would leave the distant parts of a whole set depending on whether it was built.
        let boundary = matches!(allowed, Allowed::Stretch(_))
            .then(|| run.boundary(&self.slide, anchor, frontier));
        let positions = &mut self.rows;
        if let Some(boundary) = boundary.transpose()?.flatten() {
            let change = Disturbance {
                slide: &self.slide,
                rows,
                recorded,
                centres,
                shifts: &self.shifts,
                courses: &self.courses,
                travel: reach * self.slide.line.speed,
            };
            let sieve = &mut self.sieve;
            vectorized!(simd => boundary.screen(simd, &change, sieve, positions));
        } else {
            vectorized!(simd => blocks::select_below(simd, slacks, slack, 0, positions));
            frontier
                .judged
                .fetch_add(positions.len(), Ordering::Relaxed);
        }
        self.labels.clear();
        self.labels
            .extend(positions.iter().map(|at| labels[*at as usize]));
        positions.iter_mut().for_each(|at| *at = rows[*at as usize]);
        Ok(true)
    }
}

impl Clusters {
    /// Records how `labels` differ from the `recorded` ones, which made the clusters `members`.
    fn compare(&mut self, rows: &Rows, recorded: &[u32], labels: &[u32], members: &[Members]) {
        self.moves.clear();
        self.members.clear();
        self.members.extend_from_slice(members);
        vectorized!(_ => for (index, (old, new)) in recorded.chunks(64).zip(labels.chunks(64)).enumerate() {
            let pairs = old.iter().zip(new).enumerate();
            let mut changed = pairs.fold(0, |bits, (lane, (a, b))| bits | u64::from(a != b) << lane);
            while changed != 0 {
                let lane = changed.trailing_zeros() as usize;
                let moved = Move {
                    row: rows.get(index * 64 + lane),
                    from: old[lane],
                    to: new[lane],
                };
                moved.apply(&mut self.members);
                self.moves.push(moved);
                changed &= changed - 1;
            }
        });
    }
}
