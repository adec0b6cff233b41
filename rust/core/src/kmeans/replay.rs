//! Lloyd's algorithm anywhere on a line, as a difference from a recorded run.
//!
//! A step is taken again only when its centres changed or its stretch was left.

use super::judge::{Allowed, Slide};
use super::restarts::Ending;
use super::run::{Members, Run};
use super::step::{Clusters, Request, Stepper};
use crate::Result;
use crate::line::intervals::Interval;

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

/// One step on the line.
#[derive(Default)]
struct State {
    clusters: Clusters,
    /// Where it holds, given the step before. `None` once that has changed.
    stretch: Option<Interval>,
}

/// One run on one line. The recorded run is passed to each call.
pub struct Replay<'a> {
    pub stepper: Stepper<'a>,
    states: Vec<State>,
    spare: Clusters,
}

impl<'a> Replay<'a> {
    pub fn new(slide: Slide<'a>, run: &Run, seeds: &[usize], mean_rates: &[f64]) -> Self {
        Self {
            stepper: Stepper::new(slide, run, seeds, mean_rates),
            states: Vec::new(),
            spare: Clusters::default(),
        }
    }

    /// The distance from 0 within which the fit's own frontier settles a recorded step.
    pub fn settled_reach(&self, run: &Run, step: usize) -> f64 {
        0.999 * run.steps[step].frontier.floor / self.stepper.slide.slack_within(1.0)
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
        let request = Request {
            run,
            step,
            before: None,
            offset: 0.0,
            reach: reach.min(allowed.hull().reach()).max(f64::MIN_POSITIVE),
        };
        self.stepper.take(request, allowed, &mut self.spare)
    }

    /// Runs at an offset, and returns the last step, whether it converged, and the stretch on which
    /// every step is the same. That ends at most `reach` from 0.
    pub fn run_at(
        &mut self,
        run: &Run,
        (offset, reach): (f64, f64),
        max_iter: usize,
    ) -> Result<(usize, bool, Interval)> {
        self.stepper.slide.exec.check()?;
        let (mut shared, mut step) = (Interval::ALL, 0);
        loop {
            self.states
                .resize_with(self.states.len().max(step + 2), State::default);
            let (earlier, [state, next, ..]) = self.states.split_at_mut(step) else {
                unreachable!("there is room for two more states")
            };
            let before = earlier.last().map(|state| &state.clusters);
            if !state
                .stretch
                .is_some_and(|stretch| stretch.contains(offset))
            {
                let request = Request {
                    run,
                    step,
                    before,
                    offset,
                    reach,
                };
                let mut allowed = Allowed::Stretch(Interval::symmetric(reach).shifted(-offset));
                self.stepper.take(request, &mut allowed, &mut self.spare)?;
                let sight = self.stepper.slide.in_sight(offset);
                state.stretch = Some(allowed.hull().shifted(offset).intersect(sight));
                std::mem::swap(&mut state.clusters, &mut self.spare);
                if state.clusters.members != self.spare.members {
                    next.stretch = None;
                }
            }
            shared = shared.intersect(state.stretch.expect("it was just found"));
            let repeated = before.is_some_and(|before| before.members == state.clusters.members);
            if repeated || step == max_iter {
                return Ok((step, repeated, shared));
            }
            step += 1;
        }
    }

    /// The clusters after a step of the last `run_at`.
    pub fn members(&self, step: usize) -> &[Members] {
        &self.states[step].clusters.members
    }

    /// How the last `run_at` ended at `step`, or with `None` the recorded run.
    pub fn ending(&mut self, run: &Run, step: Option<usize>) -> Ending {
        let (stepper, last) = (&mut self.stepper, &run.steps[run.last()]);
        let clusters = step.map(|step| &self.states[step].clusters);
        stepper.place_centres(run, step.unwrap_or(run.last()) + 1, clusters, true);
        let (members, means) = clusters.map_or((&last.members, &last.means), |c| {
            (&c.members, &stepper.means)
        });
        Ending::new(run, members, means).along(members, &stepper.courses, stepper.slide.line.speed)
    }
}
