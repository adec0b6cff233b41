//! The bounded search: explore the line piece by piece where the law has mass, until what is left
//! could not move the p-value.

use crate::Result;
use crate::compute::exec::Exec;
use crate::explore::comb::Comb;
use crate::explore::selection::{Explorer, Goal, Settings, Truncation};
use crate::inference::Remark;
use crate::inference::law::{Law, log_add, log_share};
use crate::line::intervals::{Interval, IntervalSet};

/// A sweep ends, and the masses are weighed again, once the log density has dropped this far.
const SWEEP_DEPTH: f64 = 1.0;
/// A probe follows its piece until the log density has dropped about this far.
const STRIDE_DEPTH: f64 = 10.0;
/// How far past a piece's end the next probe goes, as a share of the gap or of the law's scale.
const OVERSTEP: f64 = 1e-7;
/// In units of the data's radius: gaps below this are rounding error.
const RESOLUTION: f64 = 1e-13;
/// In units of the data's radius: past this, rounding swamps the data, so the last piece goes on.
pub const HORIZON: f64 = 1e5;

/// Below this p-value, its bounds need agree only to `rtol` in its logarithm.
const TINY_PVALUE: f64 = 1e-10;
/// Small problems find the ends of intervals in full.
const MIN_END_WORK: usize = 1_000_000;
/// Past this offset, the search for an interval's end probes before it cuts teeth. Each tooth there
/// would be a candidate for the end, where one long piece can rule out all.
const DISTANT: f64 = 10.0;
/// The most teeth of a comb that wait to be explored.
const MAX_OPEN_TEETH: usize = 1000;
/// In teeth from the start of the outer bound's longest part: where pieces are measured,
const NEAR_SOUNDINGS: [f64; 4] = [0.25, 0.75, 1.25, 1.75];
/// where the set is looked for next, and where a gap before it is too long to walk.
const MIDDLE_SOUNDING: f64 = 12.0;
const FAR_SOUNDINGS: [[f64; 2]; 2] = [[64.0, 66.0], [256.0, 258.0]];

/// A stretch of the line on which a clustering takes one course.
#[derive(Clone, Copy)]
pub struct Piece {
    /// The stretch, which holds the probed offset.
    pub stretch: Interval,
    /// Whether the selection event holds on it.
    pub selected: bool,
    /// 64 bits that stand for the course, unless the stretch was ruled out without a rerun.
    pub path: Option<u64>,
}

impl Piece {
    /// A piece, from its fields.
    pub fn new(stretch: Interval, selected: bool, path: Option<u64>) -> Self {
        Self {
            stretch,
            selected,
            path,
        }
    }
}

/// A clustering that can be rerun anywhere on a line.
pub trait Probe {
    /// A set that holds the truncation set. Within `reach` of 0, it must not depend on where on
    /// the line the data lie.
    fn outer(&mut self, reach: f64) -> Result<IntervalSet>;

    /// The piece at an offset, or a part of it. It need not be followed past `wanted`.
    fn probe(&mut self, offset: f64, wanted: Interval) -> Result<Piece>;

    /// The work done so far, in rows assigned.
    fn work(&self) -> usize;

    /// If a comb may be used, the standard errors in a unit of offset. Where the covariance is
    /// `held_out`, that unit changes along the line, so they must be measured some other way.
    fn comb_scale(&self, _held_out: bool) -> Option<f64> {
        None
    }

    /// Whether its sizes alone show that a comb will pay.
    fn needs_comb(&self) -> bool {
        false
    }
}

/// The state of a search along one line.
pub struct Search<'a, P> {
    probe: P,
    settings: Settings,
    unit: f64,
    exec: &'a Exec<'a>,
    truncation: Truncation,
    comb: Option<Comb>,
    budget: usize,
    /// The work at which the current search stops.
    limit: usize,
    /// Once intervals are sought: the work that the p-value took, and whether the end is the lower.
    interval: Option<(usize, bool)>,
    /// The factor on the next stride. It grows while pieces outlast their strides.
    haste: f64,
}

/// A stretch to explore, and the point to start from.
#[derive(Clone, Copy)]
struct Target {
    gap: Interval,
    start: f64,
}

impl<'a, P: Probe> Search<'a, P> {
    /// A search that does at most `budget` work. `unit` is the offset that moves rows by about the
    /// data's radius.
    pub fn new(probe: P, settings: Settings, budget: usize, unit: f64, exec: &'a Exec) -> Self {
        let (truncation, comb, interval) = Default::default();
        Self {
            probe,
            settings,
            unit,
            exec,
            truncation,
            comb,
            budget,
            limit: budget,
            interval,
            haste: 1.0,
        }
    }

    /// Finds the outer bound, decides on the comb, and visits the data's own piece.
    fn begin(&mut self, law: &Law) -> Result<()> {
        self.truncation.unknown = self.probe.outer(0.0)?;
        let held_out = law.support().reach().is_finite();
        if self.settings.rtol > 0.0
            && let Some(scale) = self.probe.comb_scale(held_out)
            && let Some(comb) = self.fit_comb(law, scale)?
        {
            self.try_comb(comb, law)?;
        }
        let stride = Interval::symmetric(self.stride(law, 0.0, law.statistic().signum()));
        let wanted = self.comb.as_ref().map_or(stride, Comb::own_tooth);
        self.visit(0.0, wanted).map(drop)
    }

    /// The comb for the outer bound, once that is settled wherever the comb looks at it.
    fn fit_comb(&mut self, law: &Law, scale: f64) -> Result<Option<Comb>> {
        loop {
            let Some((comb, reach)) = Comb::new(&self.truncation.unknown, law.statistic(), scale)
            else {
                return Ok(None);
            };
            let outer = self.probe.outer(reach)?;
            if outer == self.truncation.unknown {
                return Ok(Some(comb));
            }
            self.truncation.unknown = outer;
        }
    }

    /// Takes the comb if it saves reruns, and otherwise keeps what the soundings found.
    fn try_comb(&mut self, comb: Comb, law: &Law) -> Result<()> {
        let mut found = Vec::new();
        if self.probe.needs_comb() || self.has_many_pieces(&comb, law, &mut found)? {
            self.truncation.uncombed = self.truncation.unknown.part_at(0.0);
            self.truncation.remarks.insert(Remark::Comb);
            self.comb = Some(comb);
        } else {
            for (offset, piece) in found {
                self.record(offset, &piece);
            }
        }
        Ok(())
    }

    /// Whether pieces are narrow beside the teeth, or a long gap of them lies before the set. That is
    /// judged by whole reruns at points that the outer bound fixes, wherever the data lie.
    fn has_many_pieces(
        &mut self,
        comb: &Comb,
        law: &Law,
        found: &mut Vec<(f64, Piece)>,
    ) -> Result<bool> {
        let mut sound = |teeth: f64| -> Result<Piece> {
            let [offset, farther] = [teeth, teeth + 1.0].map(|teeth| comb.sounding(teeth));
            if found
                .last()
                .is_none_or(|(_, last)| !last.stretch.contains(offset))
            {
                let stride = self.stride(law, offset, (farther - offset).signum());
                found.push((
                    offset,
                    self.rerun(offset, Interval::symmetric(stride).shifted(offset))?,
                ));
            }
            Ok(found[found.len() - 1].1)
        };
        let differ = |a: Piece, b: Piece| a.path.zip(b.path).is_some_and(|(a, b)| a != b);
        let mut last = sound(NEAR_SOUNDINGS[0])?;
        // The best of three.
        let (mut votes, mut seen) = ([0; 2], last.selected);
        for teeth in &NEAR_SOUNDINGS[1..] {
            let next = sound(*teeth)?;
            votes[usize::from(differ(last, next))] += 1;
            (last, seen) = (next, seen || next.selected);
            match votes {
                [_, 2] => return Ok(true),
                [2, _] => break,
                _ => (),
            }
        }
        if seen || sound(MIDDLE_SOUNDING)?.selected {
            return Ok(false);
        }
        for [near, far] in FAR_SOUNDINGS {
            let (near, far) = (sound(near)?, sound(far)?);
            if near.selected || far.selected || differ(near, far) {
                return Ok(!(near.selected || far.selected));
            }
        }
        Ok(false)
    }

    fn exhausted(&self) -> bool {
        self.probe.work() >= self.limit
    }

    /// Gives each end of an interval about as much work as the p-value took. A distant end can
    /// call for far more, to narrow an interval that stays very wide.
    fn allow_for_end(&mut self, lower: bool) {
        let done = self.probe.work();
        let (first, was_lower) = self.interval.unwrap_or((done, !lower));
        if lower != was_lower {
            self.limit = self
                .budget
                .min(done.saturating_add(first.max(MIN_END_WORK)));
        }
        self.interval = Some((first, lower));
    }

    /// How far to follow a piece from `start`, in the direction of `sign`.
    fn stride(&self, law: &Law, start: f64, sign: f64) -> f64 {
        if self.settings.rtol == 0.0 {
            return f64::INFINITY;
        }
        let floor = law.log_density(start) - STRIDE_DEPTH;
        let mut strides = (0..16).map(|quarterings| 4.0 / f64::from(1 << (2 * quarterings)));
        let stride = strides.find(|stride| law.log_density(start + sign * 0.5 * stride) >= floor);
        stride.unwrap_or(1e-9)
    }

    fn rerun(&mut self, offset: f64, wanted: Interval) -> Result<Piece> {
        self.exec.check()?;
        if self.settings.counts_reruns {
            self.exec.advance();
        }
        self.probe.probe(offset, wanted)
    }

    /// Probes an offset, records its piece, and returns the stretch that this settled.
    fn visit(&mut self, offset: f64, wanted: Interval) -> Result<Interval> {
        let mut piece = self.rerun(offset, wanted)?;
        if let Some(comb) = self.comb.as_ref().filter(|_| piece.selected) {
            let combed = comb.cut(&mut self.truncation.unknown, offset);
            piece.stretch = piece.stretch.intersect(combed);
        }
        Ok(self.record(offset, &piece))
    }

    fn record(&mut self, offset: f64, piece: &Piece) -> Interval {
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
        stretch
    }

    /// Walks from the target's start towards the far end of its gap, while the law has mass there.
    fn sweep(&mut self, Target { gap, start }: Target, law: &Law) -> Result<()> {
        let rightwards = start - gap.low <= gap.high - start || start == gap.low;
        let (sign, end) = if rightwards {
            (1.0, gap.high)
        } else {
            (-1.0, gap.low)
        };
        let (stride, cutoff) = (
            self.stride(law, start, sign),
            law.log_density(start) - SWEEP_DEPTH,
        );
        let mut edge = start;
        loop {
            let room = sign * (end - edge);
            let blur = RESOLUTION * (self.unit + edge.abs());
            let step = (OVERSTEP * room.min(self.unit).min(1.0)).max(2.0 * blur);
            let offset = edge + sign * step.min(0.5 * room);
            let goal = offset + sign * self.haste * stride;
            let wanted = match self.interval {
                None => Interval::new(edge.min(goal), edge.max(goal)).intersect(gap),
                // The end of an interval can turn on distant parts of the line, where pieces are long.
                Some(_) => Interval::symmetric((goal - edge).abs().max(edge.abs())).shifted(edge),
            };
            let stretch = self.visit(offset, wanted)?;
            self.haste = if stretch.contains(goal) {
                4.0 * self.haste
            } else {
                1.0
            };
            edge = if rightwards {
                stretch.high
            } else {
                stretch.low
            };
            let worthwhile = self.settings.rtol == 0.0 || law.log_density(edge) >= cutoff;
            if !(gap.low < edge && edge < gap.high && worthwhile) || self.exhausted() {
                return Ok(());
            }
        }
    }

    /// The heaviest gaps of the tail and of the body, the more pressing first. There are none once
    /// the bounds on the p-value are good enough.
    fn next_targets(&self, law: &Law, log_floor: f64) -> [Option<Target>; 2] {
        let (
            Truncation {
                inside, unknown, ..
            },
            rtol,
        ) = (&self.truncation, self.settings.rtol);
        let within_horizon = 0.5 * HORIZON * self.unit;
        let from = |gap: Interval, point: f64| Target {
            gap,
            start: point
                .clamp(-within_horizon, within_horizon)
                .clamp(gap.low, gap.high),
        };
        if rtol == 0.0 {
            let targets = unknown.parts().iter().map(|gap| from(*gap, 0.0));
            return [
                targets.min_by(|a, b| a.start.abs().total_cmp(&b.start.abs())),
                None,
            ];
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
        let tolerance = if upper < TINY_PVALUE.ln() {
            -upper * rtol
        } else {
            rtol.ln_1p()
        };
        if upper - lower <= tolerance || upper < log_floor {
            return [None, None];
        }
        let known = log_share(tail, body);
        let gaps = if upper - known > known - lower || known == f64::NEG_INFINITY {
            [tail_gap, body_gap]
        } else {
            [body_gap, tail_gap]
        };
        gaps.map(|gap| gap.map(|gap| from(gap, law.mode())))
    }

    /// Cuts the teeth out of any target that is still whole, and says whether there was one.
    fn cut_teeth(&mut self, targets: [Option<Target>; 2]) -> bool {
        let (Some(comb), unknown) = (&self.comb, &mut self.truncation.unknown) else {
            return false;
        };
        let is_due = |target: &Target| self.interval.is_none() || target.start.abs() < DISTANT;
        let mut due = targets.into_iter().flatten().filter(is_due);
        due.any(|Target { gap, start }| {
            comb.cut(unknown, start);
            unknown.within(gap).next() != Some(gap)
        })
    }
}

impl<P: Probe> Explorer for Search<'_, P> {
    fn refine(&mut self, law: &Law, goal: Goal) -> Result<bool> {
        let log_floor = match goal {
            Goal::Pvalue => {
                self.begin(law)?;
                f64::NEG_INFINITY
            }
            Goal::End { lower, log_floor } => {
                self.allow_for_end(lower);
                log_floor
            }
        };
        let mut learnt = false;
        loop {
            let targets = self.next_targets(law, log_floor);
            let Some(target) = targets[0].or(targets[1]) else {
                return Ok(learnt);
            };
            let crowded =
                self.comb.is_some() && self.truncation.unknown.parts().len() > MAX_OPEN_TEETH;
            // Cutting teeth takes no reruns, so it goes on when the budget has run out.
            if crowded || !self.cut_teeth(targets) {
                if crowded || self.exhausted() {
                    self.truncation.remarks.insert(Remark::Exhausted);
                    return Ok(learnt);
                }
                self.sweep(target, law)?;
            }
            learnt = true;
        }
    }

    fn truncation(&self) -> &Truncation {
        &self.truncation
    }
}

/// The interval with each end past the horizon moved to infinity.
pub fn to_horizon(interval: Interval, unit: f64) -> Interval {
    let extend = |end: f64| {
        if end.abs() < HORIZON * unit {
            return end;
        }
        f64::INFINITY.copysign(end)
    };
    Interval::new(extend(interval.low), extend(interval.high))
}
