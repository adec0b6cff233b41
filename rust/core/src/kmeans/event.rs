//! The selection events of k-means: the same path, or the same labels.

use std::borrow::Cow;
use std::sync::Arc;

use super::judge::{Allowed, Course, Slide};
use super::replay::{self, Replay};
use super::restarts::{self, Ending};
use super::run::Run;
use super::stability::Follower;
use super::step::STEP_OVERHEAD;
use super::{Init, KMeans, Start};
use crate::Result;
use crate::compute::exec::Exec;
use crate::explore::search::{HORIZON, Piece, Probe, Search, clip_to_horizon};
use crate::explore::selection::{Conditioning, Explorer, Selection, Settings, Truncation};
use crate::line::intervals::{Interval, IntervalSet};
use crate::line::{Contrast, Line, Motion};

/// The default budget is this many re-clusterings of all rows,
const DEFAULT_BUDGET: usize = 300;
/// or this many rows judged, if that is more.
const DEFAULT_ROWS: usize = 50_000_000;
/// Steps are settled this many times farther from 0 than the probe, to serve the next probes too.
const LOOKAHEAD: f64 = 1.5;

/// What the lines of one comparison share.
pub struct Event<'a> {
    fit: &'a KMeans,
    rates: Cow<'a, [f64]>,
    spread: f64,
    mean_rates: Vec<Vec<f64>>,
    settings: Settings,
    exec: &'a Exec<'a>,
}

impl<'a> Event<'a> {
    pub fn new(
        fit: &'a KMeans,
        contrast: &'a Contrast,
        settings: Settings,
        exec: &'a Exec,
    ) -> Self {
        let rates: Cow<[f64]> = match &contrast.motion {
            Motion::ByRow(rates) => rates.into(),
            Motion::ByCluster(rates) => {
                contrast.labels.iter().map(|k| rates[*k as usize]).collect()
            }
        };
        let runs = fit.starts.iter();
        Self {
            fit,
            mean_rates: runs
                .map(|start| replay::mean_rates(&start.run, &rates))
                .collect(),
            rates,
            spread: contrast.spread,
            settings,
            exec,
        }
    }

    /// The budget, in rows judged.
    fn budget(&self) -> usize {
        let steps: usize = self
            .fit
            .starts
            .iter()
            .map(|start| start.run.steps.len())
            .sum();
        let refit = steps * (self.fit.data.rows() + STEP_OVERHEAD);
        match self.settings.budget {
            Some(refits) => refit.saturating_mul(refits),
            None => refit.saturating_mul(DEFAULT_BUDGET).max(DEFAULT_ROWS),
        }
    }
}

impl Selection for Event<'_> {
    fn explorer<'a>(&'a self, line: Line<'a>) -> Result<Box<dyn Explorer + 'a>> {
        let (fit, rtol) = (self.fit, self.settings.rtol);
        let slide = Slide {
            data: &fit.data,
            pairs: fit.pairs.as_ref(),
            landmarks: &fit.landmarks,
            room: &fit.room,
            line,
            rates: &self.rates,
            spread: Course {
                position: line.cloud.extent,
                rate: self.spread,
            },
            exec: self.exec,
        };
        let tracks = fit
            .starts
            .iter()
            .zip(&self.mean_rates)
            .map(|(start, mean_rates)| Track {
                start,
                seeds: Follower::new(&start.seeding),
                other_run: None,
                replay: Replay::new(slide, &start.run, &start.seeding.rows, mean_rates),
            });
        let mut walker = Walker {
            fit,
            slide,
            tracks: tracks.collect(),
            fixed_point: None,
            min_reach: 0.0,
            work: 0,
            budget: self.budget(),
        };
        let outer = if self.settings.conditioning == Conditioning::Labels && fit.converged() {
            let mut fixed_point = FixedPoint::new(fit, slide, &self.mean_rates[fit.best]);
            fixed_point.settle(
                fit,
                fixed_point
                    .replay
                    .settled_reach(fit.run(), fit.run().last()),
            )?;
            walker.fixed_point.insert(fixed_point).set()
        } else {
            let path = walker.same_steps()?;
            if !matches!(fit.options.init, Init::PlusPlus) {
                return Ok(Box::new(Truncation::from(path)));
            }
            path
        };
        walker.min_reach = outer.part_at(0.0).map_or(0.0, Interval::reach).min(1.0);
        Ok(Box::new(Search::new(walker, &outer, rtol, line.unit)?))
    }
}

/// The line as far as its horizon, and a little more so that no end is taken for a real one.
fn whole(line: Line) -> Allowed {
    let far = 2.0 * HORIZON * line.unit;
    Allowed::Set(Interval::new(line.start.max(-far), far).into())
}

fn finish(allowed: &Allowed, line: Line) -> IntervalSet {
    clip_to_horizon(&allowed.parts().iter().copied().collect(), line.unit)
}

/// Where the fit's labels are a fixed point of Lloyd's step, as a converged result must be.
struct FixedPoint<'a> {
    replay: Replay<'a>,
    line: Line<'a>,
    allowed: Allowed,
    /// Past this distance from 0, `allowed` is only an outer bound.
    reach: f64,
}

impl<'a> FixedPoint<'a> {
    fn new(fit: &KMeans, slide: Slide<'a>, mean_rates: &[f64]) -> Self {
        let seeds = &fit.starts[fit.best].seeding.rows;
        Self {
            replay: Replay::new(slide, fit.run(), seeds, mean_rates),
            line: slide.line,
            allowed: whole(slide.line),
            reach: 0.0,
        }
    }

    fn settle(&mut self, fit: &KMeans, reach: f64) -> Result<()> {
        self.reach = self
            .replay
            .restrict(fit.run(), fit.run().last(), reach, &mut self.allowed)?;
        Ok(())
    }

    fn set(&self) -> IntervalSet {
        finish(&self.allowed, self.line)
    }

    /// The stretch around an offset on which the labels are no fixed point, if they are not there.
    fn gap_at(&mut self, fit: &KMeans, offset: f64) -> Result<Option<Interval>> {
        if offset.abs() > self.reach {
            self.settle(fit, f64::INFINITY)?;
        }
        let holds = self
            .allowed
            .parts()
            .iter()
            .any(|part| part.contains(offset));
        Ok(if holds {
            None
        } else {
            self.set().gap_at(offset)
        })
    }
}

/// One restart on the line.
struct Track<'a> {
    start: &'a Start,
    seeds: Follower<'a>,
    /// The run from those rows on the data itself, if they are not the fit's.
    other_run: Option<Arc<Run>>,
    replay: Replay<'a>,
}

/// Reruns the fit anywhere on a line.
struct Walker<'a> {
    fit: &'a KMeans,
    slide: Slide<'a>,
    tracks: Vec<Track<'a>>,
    /// For the labels event. Without it, the search stays where the steps are the same.
    fixed_point: Option<FixedPoint<'a>>,
    min_reach: f64,
    work: usize,
    budget: usize,
}

impl Walker<'_> {
    /// Where every step of every run is the same, and so is the best run, given the starting rows.
    fn same_steps(&mut self) -> Result<IntervalSet> {
        let mut allowed = whole(self.slide.line);
        // The recorded frontiers nearly always narrow the set so far that no other row matters.
        let mut open = Vec::new();
        for (index, track) in self.tracks.iter_mut().enumerate() {
            let run = &track.start.run;
            // The first step is the likeliest to rule out distant parts, which slow the others.
            for step in 0..run.steps.len() {
                let reach = track.replay.settled_reach(run, step);
                open.push((
                    index,
                    step,
                    track.replay.restrict(run, step, reach, &mut allowed)?,
                ));
            }
        }
        for (index, step, reach) in open {
            let Track { start, replay, .. } = &mut self.tracks[index];
            if reach < allowed.hull().reach() {
                replay.restrict(&start.run, step, f64::INFINITY, &mut allowed)?;
            }
        }
        if self.tracks.len() > 1 {
            let endings = self.tracks.iter_mut();
            let endings: Vec<_> = endings
                .map(|t| t.replay.ending(&t.start.run, None))
                .collect();
            restarts::leads(&endings, self.fit.best).for_each(|lead| allowed.require(lead));
        }
        Ok(finish(&allowed, self.slide.line))
    }

    fn same_labels(&mut self, offset: f64, reach: f64, mut stretch: Interval) -> Result<Piece> {
        let (mut ends, mut endings) = (Vec::new(), Vec::<Ending>::new());
        for track in &mut self.tracks {
            let run = track.other_run.as_deref().unwrap_or(&track.start.run);
            let max_iter = self.fit.options.max_iter;
            let (last, converged, shared) = track.replay.run_at(run, (offset, reach), max_iter)?;
            self.work += std::mem::take(&mut track.replay.stepper.work) + last;
            stretch = stretch.intersect(shared);
            ends.push((last, converged));
            if self.fit.starts.len() > 1 {
                endings.push(track.replay.ending(run, Some(last)));
            }
        }
        let mut best = 0;
        if !endings.is_empty() {
            best = restarts::best(&endings, offset);
            for lead in restarts::leads(&endings, best) {
                stretch = stretch.intersect(lead.holds_around(offset));
            }
        }
        let (last, converged) = ends[best];
        Ok(Piece {
            stretch,
            selected: converged
                && self
                    .fit
                    .has_clusters(self.tracks[best].replay.members(last)),
        })
    }
}

impl<'a> Track<'a> {
    /// Switches to the run from the current starting rows, and returns the work that took.
    fn restart(&mut self, fit: &KMeans, slide: Slide<'a>) -> Result<usize> {
        let (seeds, other) = (&self.seeds.rows, !self.seeds.is_recorded());
        let run = || fit.other_run(seeds, slide.exec);
        self.other_run = other.then(run).transpose()?;
        let run = self.other_run.as_deref().unwrap_or(&self.start.run);
        self.replay = Replay::new(slide, run, seeds, &replay::mean_rates(run, slide.rates));
        Ok(run.steps.len() * slide.data.rows())
    }
}

impl Probe for Walker<'_> {
    fn probe(&mut self, offset: f64) -> Result<Piece> {
        self.work += STEP_OVERHEAD;
        let reach = (LOOKAHEAD * offset.abs()).max(self.min_reach);
        if let Some(fixed_point) = &mut self.fixed_point
            && let Some(stretch) = fixed_point.gap_at(self.fit, offset)?
        {
            let selected = false;
            return Ok(Piece { stretch, selected });
        }
        let mut stretch = Interval::ALL;
        for track in &mut self.tracks {
            let (shared, changed) =
                track
                    .seeds
                    .advance(&self.slide, (offset, reach), &mut self.work)?;
            if changed && self.fixed_point.is_some() {
                self.work += track.restart(self.fit, self.slide)?;
            }
            stretch = stretch.intersect(shared);
        }
        if self.fixed_point.is_some() {
            return self.same_labels(offset, reach, stretch);
        }
        let selected = self.tracks.iter().all(|t| t.seeds.is_recorded());
        Ok(Piece { stretch, selected })
    }

    fn work(&self) -> (usize, usize) {
        (self.work, self.budget)
    }
}
