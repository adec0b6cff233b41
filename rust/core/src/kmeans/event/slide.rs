//! The data on a line.

use std::ops::Deref;

use crate::compute::kernels;
use crate::explore::search::HORIZON;
use crate::kmeans::cache::Cached;
use crate::kmeans::centre::Course;
use crate::line::allowed::Allowed;
use crate::line::intervals::Interval;
use crate::line::quadratic::Quadratic;
use crate::line::{Cloud, Line};

/// The set-up of a step, in rows judged.
pub const STEP_OVERHEAD: usize = 64;
/// An end this many times nearer to 0 than the judged offset has lost four digits to rounding.
const SIGHT: f64 = 100.0;

/// The rows, and how they move.
#[derive(Clone, Copy)]
pub struct Slide<'a> {
    pub cached: Cached<'a>,
    pub line: Line<'a>,
    /// a_i for every row.
    pub rates: &'a [f64],
    /// A summary of them.
    pub spread: Cloud,
}

impl<'a> Deref for Slide<'a> {
    type Target = Cached<'a>;

    fn deref(&self) -> &Cached<'a> {
        &self.cached
    }
}

impl Slide<'_> {
    #[inline(always)]
    pub fn course(&self, row: usize) -> Course {
        Course::of(row, &self.line, self.rates)
    }

    /// The squared distance along the line from a row that is a centre to any other.
    pub fn distance(&self, a: usize, b: usize) -> Quadratic {
        // Should the column be refused, the features give the same answer.
        let column = self.plan.pairs.then(|| self.point(a).ok()).flatten();
        let squared = column.map_or_else(|| self.data.squared_distance(a, b), |to| to[b]);
        let (a, b) = (self.course(a), self.course(b));
        let rate = (b.rate - a.rate) * self.line.speed;
        Quadratic::distance(squared, b.position - a.position, rate)
    }

    /// The most that the distance between a row and a centre changes per unit of offset.
    pub fn pace(&self) -> f64 {
        self.data.radius() / self.line.unit
    }

    /// The most slack that a row loses per unit of offset: its two greatest speeds against centres.
    pub fn loss_of_slack(&self, rates: impl Iterator<Item = f64> + Clone) -> f64 {
        let loss = |own: f64| kernels::two_largest(rates.clone().map(|rate| (own - rate).abs()));
        let [slowest, fastest] = [0.0, self.spread.extent].map(|up| loss(self.spread.least + up));
        (slowest[0] + slowest[1]).max(fastest[0] + fastest[1]) * self.line.speed
    }

    /// The line well past its horizon and an offset, so that no end is taken for a real one.
    pub fn extent(&self, offset: f64) -> Interval {
        Interval::symmetric(2.0 * (HORIZON * self.line.unit).max(offset.abs()))
    }

    /// All of it.
    pub fn everywhere(&self) -> Allowed {
        let line = Interval::new(self.line.start, f64::INFINITY);
        Allowed::Set(self.extent(0.0).intersect(line).into())
    }

    /// Where ends that were found from an offset keep their digits: from far out, not near 0.
    pub fn in_sight(&self, offset: f64) -> Interval {
        match offset / SIGHT {
            near if near.abs() < (self.line.unit / SIGHT).min(1.0) => Interval::ALL,
            near if near > 0.0 => Interval::new(near, f64::INFINITY),
            near => Interval::new(f64::NEG_INFINITY, near),
        }
    }
}
