//! Assigning rows at one position on a line, and finding how far their labels hold.

use fearless_simd::{f64x8, prelude::*};

use super::slide::Slide;
use crate::compute::data::chunk_rows;
use crate::compute::exec::runs;
use crate::compute::kernels::{self, LANES};
use crate::kmeans::cache::Distances;
use crate::kmeans::centre::Course;
use crate::kmeans::fit::blocks::{self, Rows, tie_weight};
use crate::kmeans::fit::lloyd;
use crate::kmeans::fit::record::Members;
use crate::line::intervals::{Interval, IntervalSet};
use crate::line::quadratic::Quadratic;
use crate::{Result, vectorized};

/// The positions, relative to the judged one, at which the constraints met so far hold.
#[derive(Clone)]
pub enum Allowed {
    /// Only the stretch around the judged position.
    Stretch(Interval),
    /// All of them.
    Set(IntervalSet),
}

impl Allowed {
    /// For an assignment whose stretch is of no interest.
    pub const NOWHERE: Self = Self::Stretch(Interval::symmetric(0.0));

    /// The whole of a line.
    pub fn everywhere(slide: &Slide) -> Self {
        let line = Interval::new(slide.line.start, f64::INFINITY);
        Self::Set(slide.extent(0.0).intersect(line).into())
    }

    #[inline(always)]
    pub fn parts(&self) -> &[Interval] {
        match self {
            Self::Stretch(stretch) => std::slice::from_ref(stretch),
            Self::Set(set) => set.parts(),
        }
    }

    pub fn hull(&self) -> Interval {
        match self {
            Self::Stretch(stretch) => *stretch,
            Self::Set(set) => set.hull(),
        }
    }

    /// Requires a quadratic to stay at or above 0.
    pub fn require(&mut self, margin: Quadratic) {
        match self {
            Self::Stretch(stretch) => *stretch = stretch.intersect(margin.holds_around(0.0)),
            Self::Set(set) => margin.cut(set),
        }
    }

    fn merge(&mut self, other: Self) {
        match (self, other) {
            (Self::Set(set), Self::Set(other)) => *set = set.intersect(&other),
            (this, other) => *this = Self::Stretch(this.hull().intersect(other.hull())),
        }
    }
}

/// Some centres: the distances to them, and their courses.
pub type Targets<'a> = (Distances<'a>, Vec<Course>);

/// Some centres, at one offset on a line.
pub struct Judge<'a> {
    slide: &'a Slide<'a>,
    distances: Distances<'a>,
    courses: Vec<Course>,
    /// How far a rate of 1 has carried a row.
    shift: f64,
}

/// The nearest centre of each judged row, and its squared distance about the offset, summed.
#[derive(Default)]
pub struct Verdict {
    pub labels: Vec<u32>,
    pub total: Quadratic,
    /// The largest coefficient of τ² in that sum.
    pub steepest: f64,
}

/// A block's squared distances to one centre as `value + 2·slope·x + curvature·x²`, where x is the
/// distance that a rate of 1 covers.
#[derive(Clone, Copy)]
struct Parabolas<S: Simd> {
    value: f64x8<S>,
    slope: f64x8<S>,
    curvature: f64x8<S>,
}

impl<S: Simd> Parabolas<S> {
    /// Applies a function to each coefficient of two.
    #[inline(always)]
    fn zip(self, other: Self, join: impl Fn(f64x8<S>, f64x8<S>) -> f64x8<S>) -> Self {
        Self {
            value: join(self.value, other.value),
            slope: join(self.slope, other.slope),
            curvature: join(self.curvature, other.curvature),
        }
    }

    /// Narrows `allowed` to where these distances stay below a rival's.
    #[inline(always)]
    fn require_lead(&self, rival: &Self, speed: f64, allowed: &mut Allowed) {
        let margin = rival.zip(*self, |a, b| a - b);
        let mut suspects = may_cut(&margin, allowed.parts(), speed);
        while suspects != 0 {
            allowed.require(margin.lane(suspects.trailing_zeros() as usize, speed));
            suspects &= suspects - 1;
            if suspects != 0 {
                suspects &= may_cut(&margin, allowed.parts(), speed);
            }
        }
    }

    #[inline(always)]
    fn lane(&self, lane: usize, speed: f64) -> Quadratic {
        Quadratic {
            constant: self.value[lane],
            linear: 2.0 * speed * self.slope[lane],
            square: speed * speed * self.curvature[lane],
        }
    }
}

impl<'a> Judge<'a> {
    pub fn new(slide: &'a Slide, (distances, courses): Targets<'a>, offset: f64) -> Self {
        Self {
            slide,
            distances,
            courses,
            shift: offset * slide.line.speed,
        }
    }

    /// Assigns some rows, and narrows `allowed` to where their labels stay the same.
    pub fn assign(&self, rows: Rows, allowed: &mut Allowed) -> Result<Verdict> {
        let exec = self.slide.exec;
        let width = (self.distances.width() + LANES) * self.courses.len().div_ceil(LANES);
        let size = chunk_rows(self.slide.rates.len(), width);
        if rows.len() <= size {
            return Ok(vectorized!(simd => self.assign_blocks(simd, &rows, allowed)));
        }
        exec.claim(12 * rows.len())?;
        let work = rows.len() * width * LANES;
        let parts = exec.map(runs(0..rows.len(), size), work, |run| {
            let mut allowed = allowed.clone();
            Ok((self.assign(rows.slice(run), &mut allowed)?, allowed))
        })?;
        let mut all = Verdict::default();
        for (part, narrowed) in parts {
            allowed.merge(narrowed);
            all.labels.extend(part.labels);
            (all.total, all.steepest) = (all.total + part.total, all.steepest.max(part.steepest));
        }
        Ok(all)
    }

    /// Refills the empty clusters as the fit would, and narrows `allowed` to where it is the same.
    pub fn refill(&self, labels: &mut [u32], allowed: &mut Allowed) -> Result<()> {
        self.slide.exec.claim(32 * labels.len())?;
        let mut members = vec![Members::default(); self.courses.len()];
        let (mut owns, mut nowhere) = (Vec::new(), Allowed::NOWHERE);
        for (row, label) in labels.iter().enumerate() {
            members[*label as usize].add(Members::of(row as u32), 1);
            owns.push(self.assign(Rows::Span(row..row + 1), &mut nowhere)?.total);
        }
        let now: Vec<_> = owns.iter().map(|distance| distance.constant).collect();
        let beaten = |chosen: usize, other: usize| allowed.require(owns[chosen] - owns[other]);
        lloyd::refill(labels, &mut members, &now, beaten);
        Ok(())
    }

    #[inline(always)]
    fn assign_blocks<S: Simd>(&self, simd: S, rows: &Rows, allowed: &mut Allowed) -> Verdict {
        let (slide, speed, zero) = (self.slide, self.slide.line.speed, f64x8::splat(simd, 0.0));
        let mut squared = vec![[0.0; LANES]; self.courses.len()];
        let mut total = Parabolas {
            value: zero,
            slope: zero,
            curvature: zero,
        };
        let (mut labels, mut steepest) = (Vec::with_capacity(rows.len() + LANES), zero);
        let mut all = vec![total; self.courses.len()];
        let judging = !allowed.hull().is_empty();
        for first in (0..rows.len()).step_by(LANES) {
            let block = rows.block(first);
            if !slide.plan.pairs {
                rows.prefetch(slide.data, first);
            }
            (self.distances).measure(simd, slide.data, &block, &mut squared);
            let positions = block.gather(simd, slide.line.projection);
            let rates = block.gather(simd, slide.rates);
            let (mut least, mut label) = (f64x8::splat(simd, f64::INFINITY), zero);
            let (mut slope, mut curvature, mut k) = (zero, zero, 0.0);
            for ((centre, squared), this) in self.courses.iter().zip(&squared).zip(&mut all) {
                let (gap, rate) = (positions - centre.position, rates - centre.rate);
                let now = rate.mul_add(self.shift, gap);
                let value = (rate * self.shift).mul_add(gap + now, *squared) * tie_weight(k);
                *this = Parabolas {
                    value,
                    slope: rate * now,
                    curvature: rate * rate,
                };
                let closer = value.simd_lt(least);
                (least, slope) = (least.min(value), closer.select(rate * now, slope));
                curvature = closer.select(rate * rate, curvature);
                (label, k) = (closer.select(f64x8::splat(simd, k), label), k + 1.0);
            }
            let own = Parabolas {
                value: least,
                slope,
                curvature,
            };
            for rival in all.iter().filter(|_| judging) {
                own.require_lead(rival, speed, allowed);
            }
            labels.extend(blocks::to_labels(label));
            let real = kernels::load(simd, &[1.0; LANES][..block.count], 0.0);
            total = own.zip(total, |own, total| own.mul_add(real, total));
            steepest = steepest.max(own.curvature);
        }
        labels.truncate(rows.len());
        let total = total.zip(total, |sums, _| f64x8::splat(simd, sums.reduce_sum()));
        Verdict {
            labels,
            total: total.lane(0, speed),
            steepest: steepest.reduce_max() * speed * speed,
        }
    }
}

/// The lanes whose margin may be negative somewhere in `parts`. Few are, once those are narrow.
#[inline(always)]
fn may_cut<S: Simd>(margin: &Parabolas<S>, parts: &[Interval], speed: f64) -> u64 {
    let mut suspects = 0;
    for part in parts {
        let (low, high) = (part.low * speed, part.high * speed);
        // Bounding an upward bend by its tangent leaves a concave function, least at an end.
        let touch = 0.0_f64.max(low).min(high);
        let (down, up) = (margin.curvature.min(0.0), margin.curvature.max(0.0));
        let slope = up.mul_add(touch, margin.slope) * 2.0;
        let value = up.mul_add(-touch * touch, margin.value);
        let at_low = down.mul_add(low, slope).mul_add(low, value);
        let at_high = down.mul_add(high, slope).mul_add(high, value);
        suspects |= at_low.min(at_high).simd_lt(0.0).to_bitmask();
    }
    if suspects == 0 {
        return 0;
    }
    let has_roots = (margin.slope * margin.slope).simd_ge(margin.value * margin.curvature);
    suspects & has_roots.to_bitmask()
}
