//! The selection events of k-means: the same path, or the same labels.
//!
//! The [`walker`] follows k-means++ along a line with [`seeds`]. For the [`path`], the rest is read
//! from the [`recorded`] runs. For the labels, each run has a [`replay`] where it goes differently.

mod endings;
mod judge;
mod means;
mod memo;
mod path;
mod recorded;
mod replay;
mod seeds;
mod slide;
mod step;
mod walker;

use std::borrow::Cow;

use super::cache::Cached;
use super::fit::{Init, Start};
use crate::explore::search::{Probe, Search};
use crate::explore::selection::{Conditioning, Explorer, Selection, Settings, Truncation};
use crate::line::{Cloud, Contrast, Line, Motion};
use crate::{Error, Result};
use recorded::Recorded;
use slide::{STEP_OVERHEAD, Slide};
use walker::Walker;

/// The default budget is this many re-clusterings of all rows,
const DEFAULT_BUDGET: usize = 300;
/// or this many rows judged, if that is more.
const DEFAULT_ROWS: usize = 50_000_000;

/// What the lines of one comparison share.
pub struct Event<'a> {
    cached: Cached<'a>,
    rates: Cow<'a, [f64]>,
    spread: Cloud,
    scale: f64,
    mean_rates: Vec<Vec<f64>>,
    settings: Settings,
}

impl<'a> Event<'a> {
    /// The event of one comparison.
    pub fn new(cached: Cached<'a>, contrast: &'a Contrast, settings: Settings) -> Result<Self> {
        if let Init::Centres(_) = cached.fit.options().init {
            return Err(Error::Invalid(
                "a fit from given centres cannot be tested, since they may hide a selection made \
                 on the same data: start from row indices, 'random' or 'k-means++'"
                    .into(),
            ));
        }
        cached.exec.claim(8 * contrast.labels.len())?;
        let rates: Cow<[f64]> = match &contrast.motion {
            Motion::ByRow(rates) => rates.into(),
            Motion::ByCluster(of) => contrast.labels.iter().map(|k| of[*k as usize]).collect(),
        };
        let mean_rates = |start: &Start| recorded::mean_rates(&start.run, &rates);
        let mean_rates = cached.fit.starts.iter().map(mean_rates).collect();
        Ok(Self {
            cached,
            spread: Cloud::of(&rates),
            rates,
            scale: contrast.scale,
            mean_rates,
            settings,
        })
    }

    /// Reruns the fit at any offset on a line.
    pub fn probe<'l>(&'l self, line: Line<'l>) -> Result<impl Probe + 'l> {
        let slide = Slide {
            cached: self.cached,
            line,
            rates: &self.rates,
            spread: self.spread,
        };
        let runs = self.mean_rates.iter().enumerate();
        let runs = runs.map(|(index, rates)| Recorded::new(slide, index, rates));
        Walker::new(runs.collect(), self.settings.conditioning, self.scale)
    }

    /// The budget, in rows judged.
    fn budget(&self) -> usize {
        let passes = |start: &Start| start.run.steps.len() + start.seeding.rounds.len();
        let passes: usize = self.cached.fit.starts.iter().map(passes).sum();
        let refit = passes * (self.rates.len() + STEP_OVERHEAD);
        match self.settings.budget {
            Some(refits) => refit.saturating_mul(refits),
            None => refit.saturating_mul(DEFAULT_BUDGET).max(DEFAULT_ROWS),
        }
    }
}

impl Selection for Event<'_> {
    fn explorer<'a>(&'a self, line: Line<'a>) -> Result<Box<dyn Explorer + 'a>> {
        let (mut probe, Cached { fit, exec, .. }) = (self.probe(line)?, self.cached);
        let seeded = matches!(fit.options().init, Init::PlusPlus);
        if self.settings.conditioning == Conditioning::Path && !seeded {
            return Ok(Box::new(Truncation::from(probe.outer(0.0)?)));
        }
        let search = Search::new(probe, self.settings, self.budget(), line.unit, exec);
        Ok(Box::new(search))
    }
}
