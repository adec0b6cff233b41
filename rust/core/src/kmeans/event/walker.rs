//! Rerunning the fit anywhere on a line, for a search.

use super::endings::{self, Ending};
use super::path;
use super::recorded::Recorded;
use super::replay::Replay;
use super::seeds::Follower;
use super::slide::{STEP_OVERHEAD, Slide};
use super::step::Assigner;
use crate::Result;
use crate::explore::search::{Piece, Probe, to_horizon};
use crate::explore::selection::Conditioning;
use crate::kmeans::centre;
use crate::line::allowed::Allowed;
use crate::line::intervals::{Interval, IntervalSet};

/// With fewer rows than this, finding every piece is quick enough, and a comb is never used.
const MIN_COMB_ROWS: usize = 2000;
/// With this many clusters, pieces are narrow somewhere, even if no sounding shows it.
const MANY_CLUSTERS: usize = 16;

/// Every restart, as it went at the last offset.
pub struct Walker<'a> {
    slide: Slide<'a>,
    conditioning: Conditioning,
    /// s.
    scale: f64,
    seeds: Vec<Follower<'a>>,
    replays: Vec<Replay<'a>>,
    assigner: Assigner<'a>,
    /// The farthest offset that they have been to.
    farthest: f64,
    /// For the labels, where they are a fixed point of Lloyd's step, as a converged result must be.
    /// For the path, where the steps are the same, which leaves only the seeding to follow.
    outer: Allowed,
    /// Past this distance from 0, that may still be narrowed.
    settled: f64,
}

impl<'a> Walker<'a> {
    pub fn new(runs: Vec<Recorded<'a>>, conditioning: Conditioning, scale: f64) -> Result<Self> {
        let slide = runs[0].slide;
        let (mut outer, mut settled) = (slide.everywhere(), f64::INFINITY);
        if conditioning == Conditioning::Path {
            outer = path::same_steps(&runs)?;
        } else {
            let (best, last) = (&runs[slide.fit.best], slide.fit.run().last());
            settled = best.restrict(last, best.settled_reach(last), &mut outer)?;
        }
        Ok(Self {
            slide,
            conditioning,
            scale,
            seeds: Vec::new(),
            replays: runs.into_iter().map(Replay::new).collect(),
            assigner: Assigner::new(slide),
            farthest: 0.0,
            outer,
            settled,
        })
    }

    /// Runs from the current starting rows, which hold on `stretch`.
    fn rerun(&mut self, at: (f64, Interval), mut stretch: Interval) -> Result<Piece> {
        let (mut reruns, mut endings, mut path) = (Vec::new(), Vec::new(), 0_u64);
        for (seeds, replay) in self.seeds.iter().zip(&mut self.replays) {
            let (means, piece) = replay.run(&seeds.rows, at, &mut self.assigner)?;
            stretch = stretch.intersect(piece.stretch);
            path = path.wrapping_mul(3).wrapping_add(piece.path.unwrap_or(0));
            if self.seeds.len() > 1 {
                endings.push(Ending::new(&replay.recorded, &means)?);
            }
            reruns.push((means, piece.selected));
        }
        let best = endings::best(&endings, at.0);
        for lead in endings::leads(&endings, best) {
            stretch = stretch.intersect(lead.holds_around(at.0));
        }
        let (means, converged) = &reruns[best];
        let clusters: Vec<_> = centre::members(means).collect();
        let selected = *converged && self.slide.fit.has_clusters(&clusters);
        Ok(Piece::new(stretch, selected, Some(path)))
    }
}

impl<'a> Probe for Walker<'a> {
    fn outer(&mut self, reach: f64) -> Result<IntervalSet> {
        let (fit, unit) = (self.slide.fit, self.slide.line.unit);
        if reach > self.settled {
            let best = &self.replays[fit.best].recorded;
            self.settled = best.restrict(best.run.last(), 2.0 * reach, &mut self.outer)?;
        }
        let parts = self.outer.parts().iter();
        Ok(parts.map(|part| to_horizon(*part, unit)).collect())
    }

    fn probe(&mut self, offset: f64, wanted: Interval) -> Result<Piece> {
        self.assigner.work += STEP_OVERHEAD;
        let holds = |part: &Interval| part.contains(offset);
        if (offset.abs() > self.settled || !self.outer.parts().iter().any(holds))
            && let Some(gap) = self.outer(offset.abs())?.gap_at(offset)
        {
            return Ok(Piece::new(gap, false, None));
        }
        let slide = self.slide;
        if self.seeds.is_empty() || !slide.in_sight(self.farthest).contains(offset) {
            let follow = |start| Follower::new(slide, start);
            let seedings = slide.fit.starts.iter().map(|start| &start.seeding);
            self.seeds = seedings.map(follow).collect::<Result<_>>()?;
            let afresh = |replay: Replay<'a>| Replay::new(replay.recorded);
            self.replays = self.replays.drain(..).map(afresh).collect();
            self.farthest = 0.0;
        }
        if offset.abs() > self.farthest.abs() {
            self.farthest = offset;
        }
        let mut stretch = slide.in_sight(self.farthest);
        for seeds in &mut self.seeds {
            stretch = stretch.intersect(seeds.advance(offset, wanted, &mut self.assigner.work)?);
        }
        if self.conditioning == Conditioning::Labels {
            return self.rerun((offset, wanted), stretch);
        }
        let selected = self.seeds.iter().all(|own| own.rows == own.recorded.rows);
        Ok(Piece::new(stretch, selected, None))
    }

    fn work(&self) -> usize {
        self.assigner.work
    }

    fn needs_comb(&self) -> bool {
        self.slide.fit.options().clusters >= MANY_CLUSTERS
    }

    fn comb_scale(&self, held_out: bool) -> Option<f64> {
        let (Slide { line, rates, .. }, spread) = (self.slide, self.slide.spread);
        if rates.len() < MIN_COMB_ROWS || self.conditioning == Conditioning::Path {
            return None;
        } else if !held_out {
            return Some(1.0);
        }
        // The spread of the rows about their regression on the rates is the same all along a line.
        let product = |(a, p): (&f64, &f64)| (a - spread.mean) * (p - line.cloud.mean);
        let products: f64 = rates.iter().zip(line.projection).map(product).sum();
        let explained = products / rates.len() as f64 / spread.deviation;
        let variance = line.cloud.deviation.powi(2) - explained.powi(2);
        Some(line.speed / (self.scale * variance.sqrt()))
    }
}
