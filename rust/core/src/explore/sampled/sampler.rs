//! Where to re-cluster next: always in the gaps that leave the p-value most in doubt.

use super::NEARLY;
use super::survey::{Gap, Survey};
use crate::explore::selection::{Explorer, Goal, Truncation};
use crate::inference::Remark;
use crate::inference::law::Law;
use crate::line::Line;
use crate::line::intervals::Interval;
use crate::{Error, Result};

/// In units of the data's radius: an edge this near the data is a tie. Single precision sees it.
const TIE: f64 = 1e-6;
/// The most that a tie's distance may be in the statistic's units, where real edges come closer
/// as the rows grow in number.
const MAX_TIE: f64 = 1e-5;
/// In units of the data's radius: gaps below this are rounding error.
const RESOLUTION: f64 = 1e-13;
/// In units of the data's radius: methods are not asked about data moved farther than this.
const HORIZON: f64 = 100.0;
/// A round adds one point for this many known ones, so that choosing them takes linear time.
const POINTS_PER_PROBE: usize = 24;
/// One probe in this many repeats an earlier one, to catch a method that is random.
const PROBES_PER_REPEAT: usize = 50;
/// The share of the budget that the p-value of one feature leaves for its intervals.
const INTERVAL_SHARE: f64 = 0.25;
/// The relative error of the p-value at an interval's end, which moves that end by about a
/// hundredth of a standard error.
const INTERVAL_RTOL: f64 = 0.02;

const RANDOM: &str = "method gave different clusters when run again on the same moved data, so it \
    cannot be tested: seed it inside each call, or give it a random_state argument";

/// Reruns the method along one line.
pub trait Probe {
    /// Whether the event holds at each of the offsets.
    fn holds(&self, offsets: &[f64]) -> Result<Vec<bool>>;

    /// Whether the clusters differ between a few multiples of a tiny offset. Past a tie they do
    /// not, since every such nudge breaks it in the same way.
    fn keeps_changing(&self, nudge: f64) -> Result<bool>;
}

/// The search along one line.
pub struct Sampler<P> {
    probe: P,
    survey: Survey,
    truncation: Truncation,
    /// The offsets at which the event must hold, or there is a tie.
    beside: Vec<f64>,
    unit: f64,
    rtol: f64,
    budget: usize,
    /// What is left of the budget.
    left: usize,
    /// Set by the null law.
    horizon: f64,
    scale: f64,
    /// The interval's end being sought, and the probes that it must leave.
    end: Option<(Goal, usize)>,
}

impl<P: Probe> Sampler<P> {
    pub fn new(probe: P, line: Line, rtol: f64, budget: usize) -> Self {
        let Line { start, unit, .. } = line;
        let tie = (TIE * unit).min(MAX_TIE).max(10.0 * RESOLUTION * unit);
        Self {
            probe,
            survey: Survey::new(Interval::new(start, f64::INFINITY)),
            truncation: Truncation::default(),
            beside: vec![(-tie).max(start), tie],
            unit,
            rtol,
            budget,
            left: budget,
            horizon: 0.0,
            scale: 0.0,
            end: None,
        }
    }

    fn visit(&mut self, offsets: &[f64]) -> Result<Vec<bool>> {
        let holds = self.probe.holds(offsets)?;
        self.left -= offsets.len();
        self.survey
            .add(offsets.iter().copied().zip(holds.iter().copied()));
        self.truncation = self.survey.truncation(self.horizon);
        Ok(holds)
    }

    fn interval_budget(&self) -> usize {
        (INTERVAL_SHARE * self.budget as f64) as usize
    }

    /// Estimates the p-value under the null law, and returns its relative error.
    fn test(&mut self, law: &Law) -> Result<f64> {
        let size = law.statistic().abs();
        self.horizon = HORIZON * self.unit + 2.0 * size;
        self.scale = size.max(1.0).min(self.unit);
        let beside = self.visit(&self.beside.clone())?;
        if let Some(failed) = beside.iter().position(|holds| !holds) {
            // A set with nothing around the statistic is how a tie is reported.
            self.truncation = Truncation::default();
            if self.probe.keeps_changing(self.beside[failed])? {
                self.truncation.remarks.insert(Remark::Unstable);
            }
            return Ok(0.0);
        }
        let repeats = self.budget / PROBES_PER_REPEAT;
        let reserve = repeats + usize::from(law.df() == 1) * self.interval_budget();
        while self.round(law, self.rtol, self.budget - self.left, reserve)? {}
        self.repeat(repeats)?;
        Ok(error(&self.survey.gaps(&self.truncation, law, self.scale)))
    }

    /// Probes again beside the nearest edges. A random method can repeat itself on the data, but
    /// hardly where it is about to change.
    fn repeat(&mut self, most: usize) -> Result<()> {
        let sides = self.survey.edges().flat_map(|edge| [edge.low, edge.high]);
        let mut offsets: Vec<_> = sides.collect();
        offsets.sort_by(|a, b| a.abs().total_cmp(&b.abs()));
        offsets.truncate(most);
        self.left -= offsets.len();
        let mut again = self.probe.holds(&offsets)?.into_iter().zip(offsets);
        if again.any(|(holds, offset)| holds != self.survey.held_at(offset)) {
            return Err(Error::Invalid(RANDOM.into()));
        }
        Ok(())
    }

    /// Probes the most doubtful gaps, unless the error is within `rtol` or only `reserve` probes
    /// are left, and says whether it did. It takes more of them the more points are `known`.
    fn round(&mut self, law: &Law, rtol: f64, known: usize, reserve: usize) -> Result<bool> {
        let mut gaps = self.survey.gaps(&self.truncation, law, self.scale);
        if self.left <= reserve || error(&gaps) <= rtol {
            return Ok(false);
        }
        gaps.sort_by(|a, b| b.variance.total_cmp(&a.variance));
        let doubtful = gaps.iter().filter(|gap| gap.variance > 0.0);
        let offsets: Vec<_> = doubtful
            .filter_map(|gap| self.point_in(gap.stretch, law))
            .take((known / POINTS_PER_PROBE + 1).min(self.left - reserve))
            .collect();
        Ok(!self.visit(&offsets)?.is_empty())
    }

    /// Where to probe a gap, unless it is too narrow to split.
    fn point_in(&self, Interval { low, high }: Interval, law: &Law) -> Option<f64> {
        // Past the outermost point, double the distance, or go straight to the mass.
        let outwards =
            |from: f64, mode: f64| (2.0 * from + 1.0).max(NEARLY * mode).min(self.horizon);
        if high == f64::INFINITY {
            Some(outwards(low, law.mode()))
        } else if low == f64::NEG_INFINITY {
            Some(-outwards(-high, -law.mode()))
        } else if self
            .truncation
            .unknown
            .parts()
            .contains(&Interval::new(low, high))
        {
            Some(low)
        } else {
            (high - low > RESOLUTION * (self.unit + low.abs())).then_some(0.5 * (low + high))
        }
    }
}

impl<P: Probe> Explorer for Sampler<P> {
    fn refine(&mut self, law: &Law, goal: Goal) -> Result<bool> {
        if goal == Goal::Pvalue {
            self.truncation.relative_error = Some(self.test(law)?);
            return Ok(true);
        }
        let relative_error = self.truncation.relative_error;
        // Each end has its own allowance, or the first would take all that is left.
        let reserve = match self.end {
            Some((current, reserve)) if current == goal => reserve,
            _ => self.left.saturating_sub(self.interval_budget().div_ceil(3)),
        };
        self.end = Some((goal, reserve));
        // Every probe can move the end, and the law with it, so they go one by one if they can.
        let known = self.budget / POINTS_PER_PROBE;
        let learnt = self.round(law, self.rtol.max(INTERVAL_RTOL), known, reserve)?;
        self.truncation.relative_error = relative_error;
        Ok(learnt)
    }

    fn truncation(&self) -> &Truncation {
        &self.truncation
    }
}

/// The standard error of the log p-value.
fn error(gaps: &[Gap]) -> f64 {
    gaps.iter().map(|gap| gap.variance).sum::<f64>().sqrt()
}
