//! A recorded run, seen along a line.

use std::cell::OnceCell;

use super::judge::Judge;
use super::slide::Slide;
use crate::compute::kernels;
use crate::kmeans::centre::{Centre, Centres, Course};
use crate::kmeans::fit::blocks::Rows;
use crate::kmeans::fit::record::{Members, Run, Step};
use crate::line::allowed::Allowed;
use crate::{Result, vectorized};

/// The mean rate of each cluster after each step of a run: what a comparison's lines share.
pub fn mean_rates(run: &Run, rates: &[f64]) -> Vec<f64> {
    let clusters = run.clusters().len();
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

/// One restart of the fit, on one line.
pub struct Recorded<'a> {
    pub slide: Slide<'a>,
    /// Which restart it is.
    pub index: usize,
    pub run: &'a Run,
    /// The courses of the starting rows, then of the means after each step.
    courses: Vec<Course>,
    centres: Vec<OnceCell<Centres<'a>>>,
}

impl<'a> Recorded<'a> {
    pub fn new(slide: Slide<'a>, index: usize, mean_rates: &[f64]) -> Self {
        let (start, features) = (&slide.fit.starts[index], slide.data.features());
        let mut courses = Vec::from_iter(start.seeding.rows.iter().map(|row| slide.course(*row)));
        let means = (start.run.steps.iter()).flat_map(|step| step.means.chunks(features));
        vectorized!(simd => for (mean, &rate) in means.zip(mean_rates) {
            let position = kernels::dot(simd, mean, slide.line.direction);
            courses.push(Course { position, rate });
        });
        let centres = vec![OnceCell::new(); start.run.steps.len() + 1];
        Self {
            slide,
            index,
            run: &start.run,
            courses,
            centres,
        }
    }

    /// The courses of the centres of a step. One past the last has the final means.
    fn courses(&self, step: usize) -> &[Course] {
        let clusters = self.run.clusters().len();
        &self.courses[step * clusters..][..clusters]
    }

    /// The centres of a step. Past the last, they are the final means.
    pub fn centres(&self, step: usize) -> Result<&Centres<'a>> {
        let step = step.min(self.run.last() + usize::from(!self.run.converged));
        if let Some(centres) = self.centres[step].get() {
            return Ok(centres);
        }
        let members = |k: usize| match step {
            0 => Members::of(self.slide.fit.starts[self.index].seeding.rows[k] as u32),
            _ => self.run.steps[step - 1].members[k],
        };
        let points = self.slide.points(self.index, step)?.enumerate();
        let centres =
            points.map(|(k, point)| Centre::new(members(k), self.courses(step)[k], point));
        Ok(self.centres[step].get_or_init(|| centres.collect()))
    }

    /// The distance from 0 within which a step's near rows settle it.
    pub fn settled_reach(&self, step: usize) -> f64 {
        0.999 * self.run.steps[step].near.floor / self.loss_of_slack(step)
    }

    fn loss_of_slack(&self, step: usize) -> f64 {
        (self.slide).loss_of_slack(self.courses(step).iter().map(|course| course.rate))
    }

    /// Narrows `allowed` to where a step is the same, at least within `reach` of 0. Returns the
    /// distance from 0 within which that is settled.
    pub fn restrict(&self, step: usize, reach: f64, allowed: &mut Allowed) -> Result<f64> {
        let (slide, Step { near, refills, .. }) = (&self.slide, &self.run.steps[step]);
        let distances = slide.to_centres(self.index, step)?;
        let judge = Judge(slide, (distances, self.courses(step).to_vec()), 0.0);
        let reach = reach.min(allowed.hull().reach());
        let slack = (reach * self.loss_of_slack(step)).max(f64::MIN_POSITIVE);
        if !slide.plan.near_rows || slack >= near.floor {
            let mut verdict = judge.assign(Rows::Span(0..slide.rates.len()), allowed)?;
            if !refills.is_empty() {
                judge.refill(&mut verdict.labels, allowed)?;
            }
            return Ok(f64::INFINITY);
        }
        let mut rows = Vec::new();
        vectorized!(simd => kernels::select_below(simd, &near.slacks, slack, 0, &mut rows));
        rows.iter_mut().for_each(|at| *at = near.rows[*at as usize]);
        judge.assign(Rows::Listed(&rows), allowed)?;
        let is_partial = reach < allowed.hull().reach();
        Ok(if is_partial { reach } else { f64::INFINITY })
    }
}
