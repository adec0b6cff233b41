//! Assigning rows at one position on a line, and finding how far their labels hold.

use std::sync::atomic::AtomicUsize;

use fearless_simd::{f64x8, prelude::*};

use fearless_simd_macros::simd;

use super::blocks::{self, Centres, Rows, tie_weight};
use super::pairs::{Landmarks, Pairs};
use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::kernels::{self, LANES};
use crate::line::Line;
use crate::line::intervals::{Interval, IntervalSet};
use crate::line::quadratic::Quadratic;
use crate::{Result, vectorized};

/// The blocks that are staged at a time.
pub const BATCH: usize = 16;

/// An end this many times nearer to 0 than the judged offset has lost four digits to rounding.
const SIGHT: f64 = 100.0;

/// The data on a line.
#[derive(Clone, Copy)]
pub struct Slide<'a> {
    pub data: &'a Data,
    pub pairs: Option<&'a Pairs>,
    pub landmarks: &'a Landmarks,
    /// The bytes that the fit may still spend on screens.
    pub room: &'a AtomicUsize,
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

/// The nearest centre of each judged row, and what was asked for of its squared distance.
#[derive(Clone, Default)]
pub struct Verdict {
    pub labels: Vec<u32>,
    pub detail: Detail,
}

/// The squared distances of rows to their nearest centres, about the judged position.
#[derive(Clone, Default)]
pub enum Detail {
    #[default]
    Labels,
    /// Their sum, and the largest coefficient of τ² among them.
    Total {
        sum: Quadratic,
        steepest: f64,
    },
    Each(Vec<Quadratic>),
}

impl Detail {
    fn merge(&mut self, later: Self) {
        match (self, later) {
            (Self::Each(all), Self::Each(more)) => all.extend(more),
            (
                Self::Total { sum, steepest },
                Self::Total {
                    sum: more,
                    steepest: other,
                },
            ) => {
                (*sum, *steepest) = (*sum + more, steepest.max(other));
            }
            _ => (),
        }
    }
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
    /// For the centre at `index` of a staged block. The unit of x is the distance that a rate of 1
    /// covers, and `shift` is the judged x.
    #[inline(always)]
    pub fn new(simd: S, staged: &[[f64; LANES]], index: usize, centre: Course, shift: f64) -> Self {
        let rows = [
            f64x8::load_array_ref(simd, &staged[0]),
            f64x8::load_array_ref(simd, &staged[1]),
        ];
        let distance = f64x8::load_array_ref(simd, &staged[2 + index]);
        let (gap, rate) = (rows[0] - centre.position, rows[1] - centre.rate);
        let travelled = rate * shift;
        let gap_now = gap + travelled;
        Self {
            value: travelled.mul_add(gap + gap_now, distance),
            slope: rate * gap_now,
            curvature: rate * rate,
        }
    }

    /// Narrows `allowed` to where these distances stay below a rival's.
    #[inline(always)]
    fn require_lead(&self, rival: &Self, speed: f64, allowed: &mut Allowed) {
        let margin = Self {
            value: rival.value - self.value,
            slope: rival.slope - self.slope,
            curvature: rival.curvature - self.curvature,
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

    /// Writes, for each block, the rows' positions and rates, then their distances to the centres.
    /// Staging a batch at a time keeps these loads apart from the arithmetic on them.
    #[inline(always)]
    pub fn stage<S: Simd>(
        &self,
        simd: S,
        centres: &Centres,
        rows: &Rows,
        out: &mut [[f64; LANES]],
        stride: usize,
    ) {
        rows.gather(self.line.projection, out, stride);
        rows.gather(self.rates, &mut out[1..], stride);
        centres.fill(simd, self.data, rows, &mut out[2..], stride);
    }

    /// The most that the distance between a row and a centre changes per unit of offset.
    pub fn pace(&self) -> f64 {
        self.line.speed * self.spread.rate
    }

    /// Where ends that were found from an offset keep their digits: from far out, not near 0.
    pub fn in_sight(&self, offset: f64) -> Interval {
        match offset / SIGHT {
            near if near.abs() < (self.line.unit / SIGHT).min(1.0) => Interval::ALL,
            near if near > 0.0 => Interval::new(near, f64::INFINITY),
            near => Interval::new(f64::NEG_INFINITY, near),
        }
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
        let size = self.data.chunk_rows();
        if rows.len() <= size || self.pairs.is_some() {
            vectorized!(simd => self.judge_blocks(simd, step, &rows, allowed, verdict));
            return Ok(());
        }
        let work = rows.len() * (self.data.features() + 8) * LANES;
        let parts = self
            .exec
            .map((0..rows.len()).step_by(size), work, |first| {
                let rows = rows.slice(first..rows.len().min(first + size));
                let (mut allowed, mut part) = (allowed.clone(), verdict.clone());
                self.judge(step, rows, &mut allowed, &mut part)?;
                Ok((allowed, part))
            })?;
        for (narrowed, part) in parts {
            allowed.merge(narrowed);
            verdict.labels.extend(part.labels);
            verdict.detail.merge(part.detail);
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
        let (shift, stride) = (step.offset * speed, step.courses.len() + 2);
        let blocks = rows.len().div_ceil(LANES);
        let mut staged = vec![[0.0; LANES]; stride * BATCH.min(blocks)];
        let mut owns = [Parabolas {
            value: zero,
            slope: zero,
            curvature: zero,
        }; BATCH];
        let (mut sums, mut steepest) = ([zero; 3], zero);
        verdict.labels.resize(blocks * LANES, 0);
        let mut first = 0;
        while first < rows.len() {
            // Batches start small, while the first rows are still narrowing what is allowed.
            let batch =
                rows.slice(first..rows.len().min(first + first.clamp(LANES, BATCH * LANES)));
            self.stage(simd, &step.centres, &batch, &mut staged, stride);
            let staged = &staged[..batch.len().div_ceil(LANES) * stride];
            let labels = verdict.labels[first..].as_chunks_mut().0;
            let ends = [allowed.hull().low, allowed.hull().high].map(|end| 2.0 * speed * end);
            let mut doubtful = assign(simd, staged, step.courses, shift, ends, labels, &mut owns);
            while doubtful != 0 {
                let block = doubtful.trailing_zeros() as usize;
                let (staged, own) = (&staged[block * stride..][..stride], &owns[block]);
                for (index, centre) in step.courses.iter().enumerate() {
                    let mut rival = Parabolas::new(simd, staged, index, *centre, shift);
                    rival.value *= tie_weight(index);
                    own.require_lead(&rival, speed, allowed);
                }
                doubtful &= doubtful - 1;
            }
            match &mut verdict.detail {
                Detail::Labels => (),
                Detail::Each(distances) => {
                    distances
                        .extend((0..batch.len()).map(|i| owns[i / LANES].lane(i % LANES, speed)));
                }
                Detail::Total { .. } => {
                    for (own, start) in owns.iter().zip((0..batch.len()).step_by(LANES)) {
                        let real = kernels::load(
                            simd,
                            &[1.0; LANES][..LANES.min(batch.len() - start)],
                            0.0,
                        );
                        sums[0] = own.value.mul_add(real, sums[0]);
                        sums[1] = own.slope.mul_add(real, sums[1]);
                        sums[2] = own.curvature.mul_add(real, sums[2]);
                        steepest = steepest.max(own.curvature);
                    }
                }
            }
            first += batch.len();
        }
        verdict.labels.truncate(rows.len());
        verdict.detail.merge(Detail::Total {
            sum: Quadratic {
                constant: sums[0].reduce_sum(),
                linear: sums[1].reduce_sum() * 2.0 * speed,
                square: sums[2].reduce_sum() * speed * speed,
            },
            steepest: steepest.reduce_max() * speed * speed,
        });
    }
}

/// Finds each staged row's nearest centre and its distance. Returns one bit for each block in
/// which a rival may overtake between the halves of `ends`.
#[simd]
#[inline(never)]
fn assign<S: Simd>(
    simd: S,
    staged: &[[f64; LANES]],
    centres: &[Course],
    shift: f64,
    ends: [f64; 2],
    labels: &mut [[u32; LANES]],
    owns: &mut [Parabolas<S>; BATCH],
) -> u32 {
    let mut doubtful = 0;
    let blocks = staged.chunks_exact(centres.len() + 2).zip(labels).zip(owns);
    for (block, ((staged, labels), out)) in blocks.enumerate() {
        let mut own = Parabolas::new(simd, staged, 0, centres[0], shift);
        // The least of the rivals' tangents at each end.
        let mut rivals = [f64x8::splat(simd, f64::INFINITY); 2];
        let [mut label, mut number] = [f64x8::splat(simd, 0.0); 2];
        for (index, centre) in centres.iter().enumerate().skip(1) {
            let mut next = Parabolas::new(simd, staged, index, *centre, shift);
            number += 1.0;
            next.value *= number * blocks::TIE + 1.0;
            let closer = next.value.simd_lt(own.value);
            let (value, slope) = (
                own.value.max(next.value),
                closer.select(own.slope, next.slope),
            );
            rivals[0] = rivals[0].min(slope.mul_add(ends[0], value));
            rivals[1] = rivals[1].min(slope.mul_add(ends[1], value));
            label = closer.select(number, label);
            own = Parabolas {
                value: own.value.min(next.value),
                slope: closer.select(next.slope, own.slope),
                curvature: closer.select(next.curvature, own.curvature),
            };
        }
        let lead = (rivals[0] - own.at_half(ends[0])).min(rivals[1] - own.at_half(ends[1]));
        doubtful |= u32::from(lead.simd_lt(0.0).any_true()) << block;
        (*labels, *out) = (blocks::to_labels(label), own);
    }
    doubtful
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
