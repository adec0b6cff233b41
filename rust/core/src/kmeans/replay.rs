//! Lloyd's algorithm anywhere on a line, as a difference from a recorded run.
//!
//! A step revisits only the rows whose recorded slack the line and the changed centres could use
//! up, and is itself redone only when its centres changed or its stretch was left.

use super::blocks::{self, Centres, Rows};
use super::judge::{Allowed, Assignment, Course, Slide, Verdict};
use super::lloyd;
use super::restarts::Ending;
use super::run::{Members, Move, Run};
use crate::data::Data;
use crate::intervals::Interval;
use crate::kernels::{self, Panel};
use crate::search::HORIZON;
use crate::{Result, vectorized};

/// The set-up of a step, in rows judged.
pub const STEP_OVERHEAD: usize = 64;

/// The mean rate of each cluster after each step of a run: what a comparison's lines share.
pub fn mean_rates(run: &Run, rates: &[f64]) -> Vec<f64> {
    let clusters = run.steps[0].members.len();
    let mut sums = vec![0.0; clusters];
    for (label, rate) in run.labels.iter().zip(rates) {
        sums[*label as usize] += rate;
    }
    let mut means = vec![0.0; run.steps.len() * clusters];
    for (step, means) in run.steps.iter().zip(means.chunks_mut(clusters)).rev() {
        for ((mean, sum), members) in means.iter_mut().zip(&sums).zip(&step.members) {
            *mean = sum / members.size as f64;
        }
        for moved in &step.moves {
            for (cluster, sign) in moved.changes() {
                sums[cluster] -= sign * rates[moved.row as usize];
            }
        }
    }
    means
}

/// The result of one step on the line.
#[derive(Default)]
struct State {
    /// How its labels differ from the recorded step's.
    moves: Vec<Move>,
    members: Vec<Members>,
    /// Where it holds, given the step before. `None` once that has changed.
    stretch: Option<Interval>,
}

/// Buffers that one step after another reuses.
#[derive(Default)]
struct Scratch {
    courses: Vec<Course>,
    centres: Vec<f64>,
    panel: Panel,
    rows: Vec<u32>,
    recorded: Vec<u32>,
    verdict: Verdict,
}

/// One run on one line. The recorded run is passed to each call.
pub struct Replay<'a> {
    slide: Slide<'a>,
    /// The courses of the starting rows, then of the recorded means after each step.
    courses: Vec<Course>,
    states: Vec<State>,
    scratch: Scratch,
    /// The rows judged so far.
    pub work: usize,
}

impl<'a> Replay<'a> {
    pub fn new(slide: Slide<'a>, run: &Run, seeds: &[usize], mean_rates: &[f64]) -> Self {
        let mut courses = Vec::with_capacity(seeds.len() + mean_rates.len());
        courses.extend(seeds.iter().map(|row| slide.course(*row)));
        let means = run.steps.iter();
        let means = means.flat_map(|step| step.means.chunks(slide.data.features()));
        vectorized!(simd => for (mean, &rate) in means.zip(mean_rates) {
            let position = kernels::dot(simd, mean, slide.line.direction);
            courses.push(Course { position, rate });
        });
        Self {
            slide,
            courses,
            states: Vec::new(),
            scratch: Scratch::default(),
            work: 0,
        }
    }

    /// The offsets within which the fit's own frontier settles a recorded step.
    pub fn settled_reach(&self, run: &Run, step: usize) -> f64 {
        run.frontier(step).floor / (2.0 * self.slide.pace())
    }

    /// Narrows `allowed` to where a recorded step is the same, at least within `reach` of 0.
    /// Returns the distance from 0 within which that is settled.
    pub fn restrict(
        &mut self,
        run: &Run,
        step: usize,
        reach: f64,
        allowed: &mut Allowed,
    ) -> Result<f64> {
        let reach = reach.min(allowed.hull().reach()).max(f64::MIN_POSITIVE);
        self.assign(run, step, &[], (0.0, reach), allowed, &mut State::default())
    }

    /// Runs at an offset, and returns the last step, whether it converged, and the stretch on which
    /// every step is the same. That may be cut short at `reach` from 0.
    pub fn run_at(
        &mut self,
        run: &Run,
        (offset, reach): (f64, f64),
        max_iter: usize,
    ) -> Result<(usize, bool, Interval)> {
        let (mut shared, mut states) = (Interval::ALL, std::mem::take(&mut self.states));
        let mut before = Vec::new();
        for step in 0.. {
            if states.len() < step + 2 {
                states.resize_with(step + 2, State::default);
            }
            let (earlier, [state, next, ..]) = states.split_at_mut(step) else {
                unreachable!("there is room for two more states")
            };
            if !state
                .stretch
                .is_some_and(|stretch| stretch.contains(offset))
            {
                before.clone_from(&state.members);
                let moves = earlier.last().map_or(&[][..], |state| &state.moves);
                let far = (2.0 * HORIZON * self.slide.line.unit).max(offset.abs());
                let mut allowed = Allowed::Stretch(Interval::symmetric(far).shifted(-offset));
                let settled =
                    self.assign(run, step, moves, (offset, reach), &mut allowed, state)?;
                let stretch = allowed.hull().shifted(offset);
                state.stretch = Some(stretch.intersect(Interval::symmetric(settled)));
                if state.members != before {
                    next.stretch = None;
                }
            }
            shared = shared.intersect(state.stretch.expect("it was just found"));
            let repeated = earlier
                .last()
                .is_some_and(|last| last.members == state.members);
            if repeated || step == max_iter {
                self.states = states;
                return Ok((step, repeated, shared));
            }
        }
        unreachable!("max_iter ends the loop")
    }

    /// The clusters after a step of the last `run_at`.
    pub fn members(&self, step: usize) -> &[Members] {
        &self.states[step].members
    }

    /// How the last `run_at` ended at `step`, or with `None` the recorded run.
    pub fn ending(&self, run: &Run, step: Option<usize>) -> Ending {
        let recorded = step.unwrap_or(usize::MAX).min(run.last());
        let moves = step.map_or(&[][..], |step| &self.states[step].moves);
        let (mut courses, mut means) = (Vec::new(), Vec::new());
        let members = step.map_or(&run.steps[recorded].members[..], |step| self.members(step));
        self.move_courses(run, recorded + 1, moves, &mut courses);
        move_means(self.slide.data, run, recorded, moves, &mut means);
        Ending::new(run, members, &means).along(members, &courses, self.slide.line.speed)
    }

    /// The courses of the centres of `step`, when the step before it made other `moves`.
    fn move_courses(&self, run: &Run, step: usize, moves: &[Move], out: &mut Vec<Course>) {
        let (clusters, step) = (run.steps[0].members.len(), step.min(run.steps.len()));
        let recorded = &self.courses[step * clusters..][..clusters];
        out.clear();
        out.extend_from_slice(recorded);
        if moves.is_empty() {
            return;
        }
        let shares = shares(&run.steps[step - 1].members, moves);
        for moved in moves {
            let row = self.slide.course(moved.row as usize);
            for (k, sign) in moved.changes() {
                out[k].position += sign * shares[k] * (row.position - recorded[k].position);
                out[k].rate += sign * shares[k] * (row.rate - recorded[k].rate);
            }
        }
    }

    /// Does one step at an offset, given the `moves` of the step before. Narrows `allowed`, and
    /// returns the distance from 0, at least `reach`, within which no skipped row can change.
    fn assign(
        &mut self,
        run: &Run,
        step: usize,
        moves: &[Move],
        (offset, reach): (f64, f64),
        allowed: &mut Allowed,
        state: &mut State,
    ) -> Result<f64> {
        let (slide, mut scratch) = (self.slide, std::mem::take(&mut self.scratch));
        let Slide { data, exec, .. } = slide;
        exec.check()?;
        // A run that outlasts the recorded one is compared with that one's fixed point.
        let (anchor, (rows, features)) = (step.min(run.last()), data.view().dim());
        let made_by = step.saturating_sub(1).min(run.last());
        self.move_courses(run, step, moves, &mut scratch.courses);
        let (centres, mut frontier);
        let mut slack = 2.0 * reach * slide.pace() * (1.0 - 4.0 * f64::EPSILON);
        if let Some(pairs) = slide.pairs {
            let recorded = run.columns(data, anchor).chunks(rows);
            scratch.centres.resize(recorded.len() * rows, 0.0);
            let columns = recorded.zip(scratch.centres.chunks_mut(rows)).enumerate();
            let columns = columns.map(|(k, (recorded, moved))| {
                if !moves
                    .iter()
                    .any(|m| m.from as usize == k || m.to as usize == k)
                {
                    return recorded;
                }
                let size = run.steps[made_by].members[k].size as f64;
                pairs.move_mean(data, (k, size), moves, recorded, moved);
                moved
            });
            (centres, frontier) = (Centres::Columns(columns.collect()), None);
        } else {
            let mut points = run.centres(anchor);
            if !moves.is_empty() {
                move_means(data, run, made_by, moves, &mut scratch.centres);
                slack += lloyd::two_largest_shifts(points, &scratch.centres, features);
                points = &scratch.centres;
            }
            scratch.panel.reset(points.chunks(features), features);
            centres = Centres::Points(&scratch.panel);
            frontier = run.frontier_below(data, anchor, slack, exec)?;
        }
        let assignment = Assignment {
            centres,
            courses: &scratch.courses,
            offset,
        };
        let mut refilling = !run.steps[anchor].refills.is_empty();
        loop {
            if refilling {
                (frontier, scratch.verdict) = (None, Verdict::with_distances());
            }
            let all_labels;
            let (judged, recorded) = if let Some(frontier) = frontier {
                let (rows, labels) = (&mut scratch.rows, &mut scratch.recorded);
                vectorized!(simd => blocks::select_below(simd, &frontier.slacks, slack, 0, rows));
                labels.clear();
                labels.extend(rows.iter().map(|at| frontier.labels[*at as usize]));
                rows.iter_mut()
                    .for_each(|at| *at = frontier.rows[*at as usize]);
                (Rows::Listed(rows), &labels[..])
            } else {
                all_labels = run.labels_after(anchor);
                (Rows::Span(0..rows), &all_labels[..])
            };
            self.work += judged.len() + STEP_OVERHEAD;
            slide.judge(&assignment, judged.clone(), allowed, &mut scratch.verdict)?;
            let members = &run.steps[anchor].members;
            state.compare(&judged, recorded, &scratch.verdict.labels, members);
            if let Some(distances) = scratch.verdict.distances.take() {
                let labels = &mut scratch.verdict.labels;
                let now: Vec<_> = distances.iter().map(|distance| distance.constant).collect();
                lloyd::refill(labels, &mut state.members, &now, |chosen, other| {
                    allowed.require(distances[chosen] - distances[other]);
                });
                state.compare(&judged, recorded, labels, members);
            }
            refilling = state.members.iter().any(|members| members.size == 0);
            if !refilling {
                break;
            }
        }
        self.scratch = scratch;
        Ok(frontier.map_or(f64::INFINITY, |_| reach))
    }
}

impl State {
    /// Records how `labels` differ from the `recorded` ones, which made the clusters `members`.
    fn compare(&mut self, rows: &Rows, recorded: &[u32], labels: &[u32], members: &[Members]) {
        const RUN: usize = 16;
        self.moves.clear();
        self.members.clear();
        self.members.extend_from_slice(members);
        for (index, (old, new)) in recorded.chunks(RUN).zip(labels.chunks(RUN)).enumerate() {
            if old.iter().zip(new).fold(0, |bits, (a, b)| bits | (a ^ b)) == 0 {
                continue;
            }
            for (position, (&from, &to)) in (index * RUN..).zip(old.iter().zip(new)) {
                if from != to {
                    let row = rows.get(position);
                    self.moves.push(Move { row, from, to });
                    Move { row, from, to }.apply(&mut self.members);
                }
            }
        }
    }
}

/// One over the size of each cluster after some moves.
fn shares(members: &[Members], moves: &[Move]) -> Vec<f64> {
    let mut sizes: Vec<_> = members.iter().map(|members| members.size as f64).collect();
    for (cluster, sign) in moves.iter().flat_map(|moved| moved.changes()) {
        sizes[cluster] += sign;
    }
    sizes.iter_mut().for_each(|size| *size = size.recip());
    sizes
}

/// The means after a recorded step, had it made some more moves.
fn move_means(data: &Data, run: &Run, step: usize, moves: &[Move], out: &mut Vec<f64>) {
    let (step, features) = (&run.steps[step], data.features());
    let shares = shares(&step.members, moves);
    out.clone_from(&step.means);
    vectorized!(simd => {
        for ((mean, members), share) in out.chunks_mut(features).zip(&step.members).zip(&shares) {
            let kept = members.size as f64 / share.recip().round();
            mean.iter_mut().for_each(|value| *value *= kept);
        }
        for moved in moves {
            for (k, sign) in moved.changes() {
                let mean = &mut out[k * features..][..features];
                kernels::add_scaled(simd, mean, data.row(moved.row as usize), sign * shares[k]);
            }
        }
    });
}
