//! The bounded search: explore the line piece by piece where the law has mass, until what is left
//! could not move the p-value.

use crate::Result;
use crate::explore::selection::{Explorer, Goal, Truncation};
use crate::inference::Remark;
use crate::inference::law::{Law, log_add, log_share};
use crate::line::intervals::{Interval, IntervalSet};

/// A sweep ends, and the masses are weighed again, once the log density has dropped this far.
const SWEEP_DEPTH: f64 = 1.0;
/// How far past a piece's end the next probe goes, as a share of the gap or of the law's scale.
const OVERSTEP: f64 = 1e-7;
/// In units of the data's radius: gaps below this are rounding error.
const RESOLUTION: f64 = 1e-13;
/// In units of the data's radius: past this, rounding swamps the data, so the last piece goes on.
pub const HORIZON: f64 = 1e5;

/// Small problems find the ends of intervals in full.
const MIN_END_WORK: usize = 1_000_000;

/// A stretch of the line on which a clustering takes one course.
pub struct Piece {
    /// The stretch, which holds the probed offset.
    pub stretch: Interval,
    /// Whether the selection event holds on it.
    pub selected: bool,
}

/// A clustering that can be rerun anywhere on a line.
pub trait Probe {
    /// The piece at an offset.
    fn probe(&mut self, offset: f64) -> Result<Piece>;

    /// The work done so far, and the most that is allowed, in rows assigned.
    fn work(&self) -> (usize, usize);
}

/// The state of a search along one line.
pub struct Search<P> {
    probe: P,
    truncation: Truncation,
    rtol: f64,
    unit: f64,
    /// The work at which the current search stops.
    limit: usize,
    /// Once intervals are sought: the work that the p-value took, and whether the end is the lower.
    interval: Option<(usize, bool)>,
}

/// A stretch to explore, and the point to start from.
#[derive(Clone, Copy)]
struct Target {
    gap: Interval,
    start: f64,
}

impl<P: Probe> Search<P> {
    /// Starts a search in `outer`, a set known to hold the truncation set. `unit` is the offset
    /// that moves rows by about the data's radius.
    pub fn new(probe: P, outer: &IntervalSet, rtol: f64, unit: f64) -> Result<Self> {
        let mut search = Self {
            limit: probe.work().1,
            interval: None,
            probe,
            truncation: Truncation {
                unknown: clip_to_horizon(outer, unit),
                ..Truncation::default()
            },
            rtol,
            unit,
        };
        search.visit(0.0)?;
        Ok(search)
    }

    fn exhausted(&self) -> bool {
        self.probe.work().0 >= self.limit
    }

    /// Gives each end of an interval about as much work as the p-value took. A distant end can
    /// call for far more, to narrow an interval that stays very wide.
    fn allow_for_end(&mut self, lower: bool) {
        let (done, budget) = self.probe.work();
        let (first, was_lower) = self.interval.unwrap_or((done, !lower));
        if lower != was_lower {
            self.limit = budget.min(done.saturating_add(first.max(MIN_END_WORK)));
        }
        self.interval = Some((first, lower));
    }

    /// Probes an offset, records its piece, and returns the stretch that this settled.
    fn visit(&mut self, offset: f64) -> Result<Interval> {
        let piece = self.probe.probe(offset)?;
        let Truncation {
            inside, unknown, ..
        } = &mut self.truncation;
        let mut stretch = to_horizon(piece.stretch, self.unit);
        let blur = RESOLUTION * (self.unit + offset.abs());
        if let Some(gap) = unknown.part_at(offset) {
            // Neighbouring pieces find their shared end to within rounding; close the crack.
            let crack = 4.0 * blur;
            if stretch.low - gap.low <= crack {
                stretch.low = stretch.low.min(gap.low);
            }
            if gap.high - stretch.high <= crack {
                stretch.high = stretch.high.max(gap.high);
            }
        }
        if stretch.is_empty() && offset != 0.0 {
            stretch = Interval::new(offset - blur, offset + blur);
        }
        if piece.selected {
            unknown.within(stretch).for_each(|part| inside.insert(part));
        }
        unknown.remove(stretch);
        Ok(stretch)
    }

    /// Walks from the target's start towards the far end of its gap, while `worthwhile`.
    fn sweep(&mut self, target: Target, worthwhile: impl Fn(f64) -> bool) -> Result<()> {
        let Target { gap, start } = target;
        let rightwards = start - gap.low <= gap.high - start || start == gap.low;
        let (sign, end) = if rightwards {
            (1.0, gap.high)
        } else {
            (-1.0, gap.low)
        };
        let mut edge = start;
        loop {
            let room = sign * (end - edge);
            let blur = RESOLUTION * (self.unit + edge.abs());
            let step = (OVERSTEP * room.min(self.unit).min(1.0)).max(2.0 * blur);
            let stretch = self.visit(edge + sign * step.min(0.5 * room))?;
            edge = if rightwards {
                stretch.high
            } else {
                stretch.low
            };
            if !(gap.low < edge && edge < gap.high && worthwhile(edge)) || self.exhausted() {
                return Ok(());
            }
        }
    }

    /// Where to look next, or `None` once the bounds on the p-value are good enough.
    fn next_target(&self, law: &Law, log_floor: f64) -> Option<Target> {
        let Truncation {
            inside, unknown, ..
        } = &self.truncation;
        let from = |gap: Interval, point: f64| Target {
            gap,
            start: point.clamp(gap.low, gap.high),
        };
        if self.rtol == 0.0 {
            let targets = unknown.parts().iter().map(|gap| from(*gap, 0.0));
            return targets.min_by(|a, b| a.start.abs().total_cmp(&b.start.abs()));
        }
        let weigh = |regions: &[Interval]| {
            let (mut total, mut most, mut heaviest) = (f64::NEG_INFINITY, f64::NEG_INFINITY, None);
            for gap in regions.iter().flat_map(|region| unknown.within(*region)) {
                let mass = law.log_mass(gap);
                total = log_add(total, mass);
                if mass > most {
                    (most, heaviest) = (mass, Some(gap));
                }
            }
            (total, heaviest)
        };
        let (open_tail, tail_gap) = weigh(&law.tails());
        let (open_body, body_gap) = weigh(&[law.body()]);
        let (tail, body) = (law.log_tail_mass(inside), law.log_body_mass(inside));
        let upper = log_share(log_add(tail, open_tail), body);
        let lower = log_share(tail, log_add(body, open_body));
        if upper - lower <= self.rtol.ln_1p() || upper < log_floor {
            return None;
        }
        let known = log_share(tail, body);
        let gap = if upper - known > known - lower || known == f64::NEG_INFINITY {
            tail_gap.or(body_gap)
        } else {
            body_gap.or(tail_gap)
        };
        gap.map(|gap| from(gap, law.mode()))
    }
}

impl<P: Probe> Explorer for Search<P> {
    fn refine(&mut self, law: &Law, goal: Goal) -> Result<bool> {
        let log_floor = match goal {
            Goal::Pvalue => f64::NEG_INFINITY,
            Goal::End { lower, log_floor } => {
                self.allow_for_end(lower);
                log_floor
            }
        };
        let mut learnt = false;
        while let Some(target) = self.next_target(law, log_floor) {
            if self.exhausted() {
                self.truncation.remarks.insert(Remark::Exhausted);
                break;
            }
            let cutoff = match self.rtol {
                0.0 => f64::NEG_INFINITY,
                _ => law.log_density(target.start) - SWEEP_DEPTH,
            };
            self.sweep(target, |edge| law.log_density(edge) >= cutoff)?;
            learnt = true;
        }
        Ok(learnt)
    }

    fn truncation(&self) -> &Truncation {
        &self.truncation
    }
}

/// The set as far as the horizon, and from there on as it is at the horizon.
pub fn clip_to_horizon(set: &IntervalSet, unit: f64) -> IntervalSet {
    let parts = set.parts().iter();
    parts.map(|part| to_horizon(*part, unit)).collect()
}

/// The interval with each end past the horizon moved to infinity.
fn to_horizon(interval: Interval, unit: f64) -> Interval {
    let extend = |end: f64| {
        if end.abs() < HORIZON * unit {
            return end;
        }
        f64::INFINITY.copysign(end)
    };
    Interval::new(extend(interval.low), extend(interval.high))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Pieces 0.1 wide, of which every third is not selected.
    struct Comb(usize, usize);

    impl Probe for Comb {
        fn probe(&mut self, offset: f64) -> Result<Piece> {
            self.0 += 1;
            let cell = (offset * 10.0).round();
            Ok(Piece {
                stretch: Interval::new((cell - 0.5) / 10.0, (cell + 0.5) / 10.0),
                selected: cell.rem_euclid(3.0) != 1.0,
            })
        }

        fn work(&self) -> (usize, usize) {
            (self.0, self.1)
        }
    }

    #[test]
    fn bounds_hold_the_exact_pvalue_whenever_the_search_stops() {
        for law in [Law::new(-2.0, 1, None), Law::new(9.0, 4, Some(30.0))] {
            let explore = |rtol, budget| {
                let outer = Interval::new(-9.0, 12.0).into();
                let mut search = Search::new(Comb(0, budget), &outer, rtol, 1.0).unwrap();
                search.refine(&law, Goal::Pvalue).unwrap();
                search.truncation
            };
            let all = explore(0.0, 1000);
            assert!(all.unknown.parts().is_empty());
            let exact = law.log_pvalue(&all.inside, &all.inside);
            for budget in [1, 5, 30, 1000] {
                let found = explore(1e-3, budget);
                let (lower, upper) = found.log_pvalue_bounds(&law);
                assert!(lower <= exact + 1e-12 && exact <= upper + 1e-12);
                assert_eq!(
                    found.remarks.contains(&Remark::Exhausted),
                    upper - lower > 1e-3
                );
                assert!(!found.unknown.parts().is_empty());
            }
        }
    }
}
