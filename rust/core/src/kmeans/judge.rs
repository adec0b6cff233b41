//! Assigning rows at one position on a line, and finding how far their labels hold.

use fearless_simd::{f64x8, prelude::*};

use super::blocks::{self, Block, Centres, Rows, tie_weight};
use super::pairs::Pairs;
use crate::data::Data;
use crate::exec::Exec;
use crate::intervals::{Interval, IntervalSet};
use crate::kernels::{self, LANES};
use crate::line::Line;
use crate::quadratic::Quadratic;
use crate::{Result, vectorized};

/// The data on a line.
#[derive(Clone, Copy)]
pub struct Slide<'a> {
    pub data: &'a Data,
    pub pairs: Option<&'a Pairs>,
    pub line: Line<'a>,
    /// a_i for every row.
    pub rates: &'a [f64],
    /// The most by which the positions of two rows differ, and their rates.
    pub spread: Course,
    pub exec: &'a Exec<'a>,
}

/// Where a row or centre lies along the line's direction at offset 0, and its rate a.
#[derive(Clone, Copy, Default)]
pub struct Course {
    pub position: f64,
    pub rate: f64,
}

/// The positions, relative to the judged one, at which the constraints met so far hold.
#[derive(Clone)]
pub enum Allowed {
    /// Only the stretch around the judged position.
    Stretch(Interval),
    /// All of them.
    Set(IntervalSet),
}

impl Allowed {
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

/// The nearest centre of each judged row, and its squared distance about the judged position.
#[derive(Default)]
pub struct Verdict {
    pub labels: Vec<u32>,
    /// The sum of the squared distances.
    pub total: Quadratic,
    /// The largest coefficient of τ² among them.
    pub steepest: f64,
    /// Each of them, if asked for.
    pub distances: Option<Vec<Quadratic>>,
}

/// One assignment step at one offset.
pub struct Assignment<'a> {
    pub centres: Centres<'a>,
    pub courses: &'a [Course],
    pub offset: f64,
}

/// A block's squared distances to one centre as `value + 2·slope·x + curvature·x²`.
#[derive(Clone, Copy)]
pub struct Parabolas<S: Simd> {
    pub value: f64x8<S>,
    slope: f64x8<S>,
    curvature: f64x8<S>,
}

impl<S: Simd> Parabolas<S> {
    /// From the squared distances at offset 0, and the rows' positions and rates. The unit of x
    /// is the distance that a rate of 1 covers, and `shift` is the judged x.
    #[inline(always)]
    pub fn new(distance: f64x8<S>, rows: [f64x8<S>; 2], centre: Course, shift: f64) -> Self {
        let (gap, rate) = (rows[0] - centre.position, rows[1] - centre.rate);
        let travelled = rate * shift;
        let gap_now = gap + travelled;
        Self {
            value: travelled.mul_add(gap + gap_now, distance),
            slope: rate * gap_now,
            curvature: rate * rate,
        }
    }

    /// The values at half of `doubled`.
    #[inline(always)]
    fn at_half(&self, doubled: f64) -> f64x8<S> {
        let slope = self.curvature.mul_add(0.25 * doubled, self.slope);
        slope.mul_add(doubled, self.value)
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

impl Slide<'_> {
    pub fn course(&self, row: usize) -> Course {
        Course {
            position: self.line.projection[row],
            rate: self.rates[row],
        }
    }

    /// The positions and rates of a block's rows.
    #[inline(always)]
    pub fn courses<S: Simd>(&self, simd: S, block: &Block) -> [f64x8<S>; 2] {
        [
            block.gather(simd, self.line.projection),
            block.gather(simd, self.rates),
        ]
    }

    /// The most that the distance between a row and a centre changes per unit of offset.
    pub fn pace(&self) -> f64 {
        self.line.speed * self.spread.rate
    }

    /// The most slack that a row loses within `reach` of 0.
    pub fn slack_within(&self, reach: f64) -> f64 {
        2.0 * reach * self.pace()
    }

    /// Assigns `rows`, and narrows `allowed` to where their labels stay the same.
    pub fn judge(
        &self,
        step: &Assignment,
        rows: Rows,
        allowed: &mut Allowed,
        verdict: &mut Verdict,
    ) -> Result<()> {
        verdict.labels.clear();
        (verdict.total, verdict.steepest) = Default::default();
        let size = self.data.chunk_rows();
        if rows.len() <= size || matches!(step.centres, Centres::Columns(_)) {
            vectorized!(simd => self.judge_blocks(simd, step, &rows, allowed, verdict));
            return Ok(());
        }
        let work = rows.len() * (self.data.features() + 8) * LANES;
        let parts = self
            .exec
            .map((0..rows.len()).step_by(size), work, |first| {
                let rows = rows.slice(first..rows.len().min(first + size));
                let (mut allowed, mut part) = (allowed.clone(), Verdict::default());
                part.distances = verdict.distances.as_ref().map(|_| Vec::new());
                self.judge(step, rows, &mut allowed, &mut part)?;
                Ok((allowed, part))
            })?;
        for (narrowed, part) in parts {
            allowed.merge(narrowed);
            verdict.labels.extend(part.labels);
            verdict.total = verdict.total + part.total;
            verdict.steepest = verdict.steepest.max(part.steepest);
            if let Some(distances) = &mut verdict.distances {
                distances.extend(part.distances.into_iter().flatten());
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn judge_blocks<S: Simd>(
        &self,
        simd: S,
        step: &Assignment,
        rows: &Rows,
        allowed: &mut Allowed,
        verdict: &mut Verdict,
    ) {
        let (speed, zero) = (self.line.speed, f64x8::splat(simd, 0.0));
        let shift = step.offset * speed;
        let mut distances = vec![[0.0; LANES]; step.courses.len()];
        let (mut sums, mut steepest) = ([zero; 3], zero);
        let doubled = |hull: Interval| [2.0 * speed * hull.low, 2.0 * speed * hull.high];
        let mut ends = doubled(allowed.hull());
        verdict.labels.resize(rows.len().next_multiple_of(LANES), 0);
        for (index, labels) in verdict.labels.as_chunks_mut().0.iter_mut().enumerate() {
            let block = rows.block(index * LANES);
            step.centres.fill(simd, self.data, &block, &mut distances);
            let courses = self.courses(simd, &block);
            let mut centres = distances.iter().zip(step.courses).enumerate();
            let (_, (distance, centre)) = centres.next().expect("there is a centre");
            let mut own = Parabolas::new(
                f64x8::load_array_ref(simd, distance),
                courses,
                *centre,
                shift,
            );
            // The least of the rivals' tangents at each end of the allowed offsets.
            let (mut label, mut rivals) = (zero, [f64x8::splat(simd, f64::INFINITY); 2]);
            for (index, (distance, centre)) in centres {
                let mut next = Parabolas::new(
                    f64x8::load_array_ref(simd, distance),
                    courses,
                    *centre,
                    shift,
                );
                next.value *= tie_weight(index);
                let closer = next.value.simd_lt(own.value);
                let (value, slope) = (
                    own.value.max(next.value),
                    closer.select(own.slope, next.slope),
                );
                rivals[0] = rivals[0].min(slope.mul_add(ends[0], value));
                rivals[1] = rivals[1].min(slope.mul_add(ends[1], value));
                label = closer.select(f64x8::splat(simd, index as f64), label);
                own = Parabolas {
                    value: own.value.min(next.value),
                    slope: closer.select(next.slope, own.slope),
                    curvature: closer.select(next.curvature, own.curvature),
                };
            }
            *labels = blocks::to_labels(label);
            let real = kernels::load(simd, &[1.0; LANES][..block.count], 0.0);
            sums[0] = own.value.mul_add(real, sums[0]);
            sums[1] = own.slope.mul_add(real, sums[1]);
            sums[2] = own.curvature.mul_add(real, sums[2]);
            steepest = steepest.max(own.curvature);
            if let Some(distances) = &mut verdict.distances {
                distances.extend((0..block.count).map(|lane| own.lane(lane, speed)));
            }
            let lead = (rivals[0] - own.at_half(ends[0])).min(rivals[1] - own.at_half(ends[1]));
            if lead.simd_ge(0.0).all_true() {
                continue;
            }
            for (index, (distance, centre)) in distances.iter().zip(step.courses).enumerate() {
                let rival = Parabolas::new(
                    f64x8::load_array_ref(simd, distance),
                    courses,
                    *centre,
                    shift,
                );
                let margin = Parabolas {
                    value: rival.value * tie_weight(index) - own.value,
                    slope: rival.slope - own.slope,
                    curvature: rival.curvature - own.curvature,
                };
                let mut suspects = may_cut(&margin, allowed.parts(), speed);
                while suspects != 0 {
                    allowed.require(margin.lane(suspects.trailing_zeros() as usize, speed));
                    suspects &= suspects - 1;
                    if suspects != 0 {
                        suspects &= may_cut(&margin, allowed.parts(), speed);
                    }
                }
            }
            ends = doubled(allowed.hull());
        }
        verdict.labels.truncate(rows.len());
        verdict.steepest = steepest.reduce_max() * speed * speed;
        verdict.total = Quadratic {
            constant: sums[0].reduce_sum(),
            linear: sums[1].reduce_sum() * 2.0 * speed,
            square: sums[2].reduce_sum() * speed * speed,
        };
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
