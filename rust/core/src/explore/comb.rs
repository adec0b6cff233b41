//! The comb: conditioning on a little more, so that a search needs few reruns however narrow the
//! pieces are.
//!
//! The line is cut into thin cells, and the test conditions on the number of the statistic's cell
//! modulo [`COMB_CELLS`]. The cells that remain are the teeth. Where the cells lie depends on the
//! outer bound and the null law alone, and never on the statistic, so the test stays exact.
//!
//! Teeth are spaced by depth: how far (|t| + 1)² / 2, which is about minus the log of the normal
//! tail, has risen from its least value on the outer bound.

use crate::inference::COMB_CELLS;
use crate::line::intervals::{Interval, IntervalSet};

/// The depth between teeth, where the law has its mass.
const SPACING: f64 = 0.5;
/// Past this depth, the spacing grows as its square root: there the p-value is small, and only its
/// order is read.
const EVEN_DEPTH: f64 = 2.25;
/// An outer bound with fewer teeth than this within [`SHALLOW`] gets a finer comb there.
const MIN_TEETH: f64 = 8.0;
const SHALLOW: f64 = 9.0;
/// The teeth that are cut at a time, on each side of a point.
const TEETH_PER_CUT: i32 = 6;
/// In standard errors: a narrower part is only rounding, as where two centres coincide.
const SLIVER: f64 = 1e-9;
/// Past this, rounding would blur the teeth.
const MAX_LEVEL: f64 = 1e8;

/// The teeth on one line.
pub struct Comb {
    statistic: f64,
    /// The standard errors in a unit of offset.
    scale: f64,
    /// The level of depth 0.
    floor: f64,
    /// The factor on the number of shallow teeth.
    fineness: f64,
    /// The longest shallow part of the outer bound.
    longest: Interval,
}

impl Comb {
    /// The comb for an outer bound, and the distance from the statistic within which that bound
    /// decided it.
    pub fn new(outer: &IntervalSet, statistic: f64, scale: f64) -> Option<(Self, f64)> {
        let mut comb = Self {
            statistic,
            scale,
            floor: 0.0,
            fineness: 1.0,
            longest: Interval::ALL,
        };
        let parts = outer
            .parts()
            .iter()
            .filter(|part| (part.high - part.low) * scale > SLIVER);
        let levels = parts.map(|part| comb.level((-statistic).clamp(part.low, part.high)));
        let floor = levels.reduce(f64::min);
        comb.floor = floor.filter(|floor| *floor <= comb.level(0.0).min(MAX_LEVEL))?;
        let (mut total, mut most, mut reach) = (0.0, 0.0, 0.0_f64);
        let deepest = comb.offset_at(teeth_within(SHALLOW)) + statistic;
        for low in [0.0, -deepest] {
            for part in outer.within(Interval::new(low, low + deepest).shifted(-statistic)) {
                let length = comb.teeth_to(part.high) - comb.teeth_to(part.low);
                // Of two parts that are as long but for rounding, the first is taken.
                if length > 1.001 * most {
                    (most, comb.longest) = (length, part);
                }
                (total, reach) = (total + length, reach.max(part.reach()));
            }
        }
        comb.fineness = (MIN_TEETH / total).max(1.0);
        (comb.fineness < MAX_LEVEL).then_some((comb, reach))
    }

    /// The offset that lies some teeth into the longest part, whatever the statistic is.
    pub fn sounding(&self, teeth: f64) -> f64 {
        let [low, high] = [self.longest.low, self.longest.high].map(|end| self.teeth_to(end));
        self.offset_at(if low + high > 0.0 {
            low + teeth
        } else {
            high - teeth
        })
    }

    /// The tooth that holds the statistic.
    pub fn own_tooth(&self) -> Interval {
        self.tooth(0.0)
    }

    /// Leaves only the teeth of a set around an offset, and returns how far that goes.
    pub fn cut(&self, set: &mut IntervalSet, offset: f64) -> Interval {
        let middle = (self.teeth_to(offset) - self.teeth_to(0.0)).round();
        let first = self.tooth(middle - f64::from(TEETH_PER_CUT));
        let mut last = first;
        for step in 1 - TEETH_PER_CUT..=TEETH_PER_CUT {
            let next = self.tooth(middle + f64::from(step));
            set.remove(Interval::new(last.high, next.low));
            last = next;
        }
        first.hull(last)
    }

    /// The tooth that is `number` teeth above the statistic's own.
    fn tooth(&self, number: f64) -> Interval {
        let low = (self.teeth_to(0.0) * COMB_CELLS).floor() / COMB_CELLS + number;
        // A tooth that ends at depth 0 keeps its side.
        let [low, high] =
            [low, (low + 1.0 / COMB_CELLS).copysign(low)].map(|teeth| self.offset_at(teeth));
        if number == 0.0 {
            Interval::new(low.min(0.0), high.max(0.0))
        } else {
            Interval::new(low, high)
        }
    }

    fn level(&self, offset: f64) -> f64 {
        0.5 * ((self.statistic + offset).abs() * self.scale + 1.0).powi(2)
    }

    /// The teeth from depth 0 to an offset, with the sign of t.
    fn teeth_to(&self, offset: f64) -> f64 {
        let plain = teeth_within((self.level(offset) - self.floor).max(0.0));
        let teeth = plain + (self.fineness - 1.0) * plain.min(teeth_within(SHALLOW));
        teeth.copysign(self.statistic + offset)
    }

    /// The inverse of `teeth_to`.
    fn offset_at(&self, teeth: f64) -> f64 {
        let added = (self.fineness - 1.0) * teeth_within(SHALLOW);
        let even = (teeth.abs() / self.fineness).max(teeth.abs() - added) * SPACING;
        let depth = if even > EVEN_DEPTH {
            (even + EVEN_DEPTH).powi(2) / (4.0 * EVEN_DEPTH)
        } else {
            even
        };
        let size = ((2.0 * (self.floor + depth)).sqrt() - 1.0) / self.scale;
        size.copysign(teeth) - self.statistic
    }
}

/// The teeth from depth 0 to some depth.
fn teeth_within(depth: f64) -> f64 {
    let even = if depth > EVEN_DEPTH {
        2.0 * (EVEN_DEPTH * depth).sqrt() - EVEN_DEPTH
    } else {
        depth
    };
    even / SPACING
}
