//! The screen: a rough assignment that also says how far each label is sure to hold.
//!
//! Lengths are in units of the data's radius, rates in units of their spread, and so offsets in
//! `line.unit`. At offset x, a row at position p with rate a is at a squared distance from centre k
//! of sₖ + αₖ·a + βₖ·p + γₖ, plus terms that all centres share. The score sₖ is free of the line.

use std::collections::BTreeMap;
use std::sync::Arc;

use fearless_simd::{f32x16, prelude::*, u32x16};

use super::Cached;
use super::pages::{PAGE, Page, Pages, RUN, Shifts, Strip, WIDTH};
use crate::compute::exec::cached;
use crate::compute::kernels::{self, LANES};
use crate::kmeans::centre::{Centre, Centres};
use crate::kmeans::fit::blocks::{Rows, TIE};
use crate::line::Line;
use crate::{Result, vectorized};

/// The relative error of one operation.
const ROUNDING: f64 = f32::EPSILON as f64 / 2.0;
/// The values in one item of a parallel pass.
const ITEM_VALUES: usize = 1 << 17;

/// The first rows of a list in whole pages; the centres, if any, whose scores those hold; and a
/// slot in which to keep the scores, so that next time only the centres that changed are scored.
pub type Listing<'a> = (Rows<'a>, &'a Pages, &'a [Arc<Centre<'a>>], Option<usize>);

/// The screen of one line.
pub struct Screen<'a> {
    cached: Cached<'a>,
    line: Line<'a>,
    rates: &'a [f64],
    /// The positions and rates of each list that has been screened, by the address of its pages.
    courses: BTreeMap<usize, Vec<[Strip; 2]>>,
    /// For each slot, the last shifts and their scores, page by page.
    kept: BTreeMap<usize, (Shifts, Vec<Strip>)>,
    /// The label of each row that was screened last.
    pub labels: Vec<u32>,
    /// How far from the offset each is sure to hold; 0 if it is in doubt even there.
    leeways: Vec<Strip>,
}

/// What the ranking of every page shares.
struct Terms {
    /// α, β and γ of each centre.
    centres: Vec<[f32; 3]>,
    offset: f32,
    /// No margin changes faster than `slope[0]·|p + x·a − middle| + slope[1]`.
    slope: [f32; 2],
    middle: f32,
    /// The error of a margin: a constant, and factors on the length and the error of its page.
    error: [f64; 3],
}

impl<'a> Screen<'a> {
    pub fn new(cached: Cached<'a>, line: Line<'a>, rates: &'a [f64]) -> Self {
        let (courses, kept, labels, leeways) = Default::default();
        Self {
            cached,
            line,
            rates,
            courses,
            kept,
            labels,
            leeways,
        }
    }

    /// Sets the labels and leeways, and returns the least leeway that is above 0.
    pub fn run(&mut self, listing: &Listing, centres: &Centres, offset: f64) -> Result<f64> {
        let ((rows, pages, known, slot), Cached { data, exec, .. }) = (listing, self.cached);
        let (frame, pairs) = (&self.cached.cache.frame, self.cached.plan.pairs);
        let kept = slot.and_then(|slot| self.kept.remove(&slot));
        let (mut shifts, mut strips) = kept.unwrap_or_default();
        if !pairs {
            vectorized!(simd => shifts.aim(simd, frame, known, centres));
        }
        let key = self.place(rows, pages)?;
        let terms = self.terms(centres, &shifts, offset);
        let (courses, count) = (&self.courses[&key], rows.len().div_ceil(PAGE));
        self.labels.resize(count * PAGE, 0);
        self.leeways.resize(count, Strip::ZERO);
        let page = |index: usize| {
            cached(&pages[index], || {
                exec.claim(2 * PAGE * (data.features() + 2 + 2 * known.len()))?;
                let rows = rows.slice(index * PAGE..rows.len());
                Ok(vectorized!(_ => Page::new(data, frame, rows, known)))
            })
        };
        let work = rows.len() * (data.features() * shifts.centres.len() / 8 + centres.len());
        let size = ITEM_VALUES.div_ceil(PAGE * (usize::from(!pairs) * data.features() + 8));
        // Scores that are not kept take one page's room in each item.
        let stride = centres.len() * usize::from(slot.is_some());
        let room = centres.len().max(size * stride);
        exec.claim(size_of::<Strip>() * (room * count.div_ceil(size) - strips.len()))?;
        strips.resize(room * count.div_ceil(size), Strip::ZERO);
        let items = (self.labels.chunks_mut(size * PAGE)).zip(self.leeways.chunks_mut(size));
        let items = items.zip(strips.chunks_mut(room)).enumerate();
        let least = exec.reduce(items, work, f32::min, |(item, (outputs, strips))| {
            let outputs = outputs.0.as_chunks_mut().0.iter_mut().zip(outputs.1);
            vectorized!(simd => {
                let mut least = f32x16::splat(simd, f32::INFINITY);
                for (within, out) in outputs.enumerate() {
                    let scores = &mut strips[within * stride..][..centres.len()];
                    let index = item * size + within;
                    let [mut error, by_length, by_error] = terms.error;
                    if pairs {
                        for (centre, Strip(out)) in centres.iter().zip(&mut *scores) {
                            narrow(&centre.point[index * PAGE..], frame.scale.powi(2), out);
                        }
                    } else {
                        let (page, next) = (page(index)?, page((index + 1).min(count - 1))?);
                        error += page.score(simd, &shifts, next, scores);
                        error += by_length * page.rows.length + by_error * page.rows.error;
                    }
                    least = least.min(terms.rank(simd, scores, &courses[index], error as f32, out));
                }
                Ok(least.reduce_min())
            })
        })?;
        self.kept.extend(slot.map(|slot| (slot, (shifts, strips))));
        self.labels.truncate(rows.len());
        Ok(f64::from(least) * self.line.unit)
    }

    /// Where in the list the rows are whose leeway is above `low` and at most `high`.
    pub fn between(&self, low: f64, high: f64) -> Vec<u32> {
        let [low, high] = [low, high].map(|end| (end / self.line.unit) as f32);
        let mut found = Vec::with_capacity(PAGE);
        vectorized!(simd => for (page, leeways) in self.leeways.iter().enumerate() {
            let mut bits = 0;
            for at in 0..PAGE / WIDTH {
                let leeways = leeways.vector(simd, at);
                bits |= (leeways.simd_gt(low) & leeways.simd_le(high)).to_bitmask() << (at * WIDTH);
            }
            kernels::ones(bits).for_each(|lane| found.push((page * PAGE + lane) as u32));
        });
        found.retain(|at| (*at as usize) < self.labels.len());
        found
    }

    /// The factors on lengths and on rates.
    fn scales(&self) -> [f64; 2] {
        let scale = self.cached.cache.frame.scale;
        [scale, self.line.speed * self.line.unit * scale]
    }

    /// Makes sure of the courses of some rows, and returns their key.
    fn place(&mut self, rows: &Rows, pages: &Pages) -> Result<usize> {
        let (key, [scale, pace]) = (pages.as_ptr().addr(), self.scales());
        let courses = self.courses.entry(key).or_default();
        let (known, count) = (courses.len() * PAGE, rows.len().div_ceil(PAGE));
        (self.cached.exec).claim(32 * rows.len().saturating_sub(known))?;
        courses.resize(count.max(courses.len()), [Strip::ZERO; 2]);
        vectorized!(simd => for first in (known..rows.len()).step_by(LANES) {
            let (block, [positions, rates]) = (rows.block(first), &mut courses[first / PAGE]);
            let own = (block.gather(simd, self.line.projection) - self.line.cloud.mean) * scale;
            narrow(own.as_slice(), 1.0, &mut positions.0[first % PAGE..]);
            narrow(block.gather(simd, self.rates).as_slice(), pace, &mut rates.0[first % PAGE..]);
        });
        Ok(key)
    }

    fn terms(&self, centres: &Centres, shifts: &Shifts, offset: f64) -> Terms {
        let (frame, x) = (&self.cached.cache.frame, offset / self.line.unit);
        let [scale, pace] = self.scales();
        let (mut terms, mut square) = (Vec::with_capacity(centres.len()), 0.0_f64);
        let [mut positions, mut rates] = [(f64::INFINITY, f64::NEG_INFINITY); 2];
        vectorized!(simd => for centre in centres.iter() {
            let position = (centre.course.position - self.line.cloud.mean) * scale;
            let rate = centre.course.rate * pace;
            let (now, mut own) = (position + x * rate, 0.0);
            if !self.cached.plan.pairs {
                own = kernels::squared_distance(simd, &centre.point, &frame.mean) * scale * scale;
            }
            positions = (positions.0.min(now), positions.1.max(now));
            (rates, square) = ((rates.0.min(rate), rates.1.max(rate)), square.max(own));
            let constant = own + x * rate * (position + now);
            terms.push([-2.0 * x * now, -2.0 * x * rate, constant].map(|term| term as f32));
        });
        let (span, rate_span) = (positions.1 - positions.0, rates.1 - rates.0);
        let extent = self.line.cloud.extent * scale;
        let steady = (2.0 + rate_span) * span + 1e-5 * (extent + x.abs());
        // A margin has the errors of two scores, of the line's terms in them, and of the weights
        // that break ties. No row is farther from the mean than √n.
        let (longest, error) = (shifts.length, shifts.error);
        let length = square.sqrt() + 2.0 * longest;
        let product = 2.0 * ROUNDING * (2 * frame.mean.len() / RUN + 14) as f64 * length;
        let line = 16.0 * ROUNDING * x.abs() * (6.0 * extent + 3.0 * x.abs());
        let fixed = product * length + line + 4.0 * TIE * (centres.len() * self.rates.len()) as f64;
        Terms {
            centres: terms,
            offset: x as f32,
            slope: [2.0 * rate_span, steady].map(|term| (1.01 * term + 1e-30) as f32),
            middle: (0.5 * (positions.0 + positions.1)) as f32,
            error: [fixed, 2.0 * product + 4.0 * error, 4.0 * longest],
        }
    }
}

impl Terms {
    /// Finds the labels and leeways of a page, and returns the least leeways above 0.
    #[inline(always)]
    fn rank<S: Simd>(
        &self,
        simd: S,
        scores: &[Strip],
        [positions, rates]: &[Strip; 2],
        error: f32,
        (labels, leeways): (&mut [u32; PAGE], &mut Strip),
    ) -> f32x16<S> {
        let infinity = f32x16::splat(simd, f32::INFINITY);
        let (mut least, mut margins) = (infinity, [infinity; PAGE / WIDTH]);
        for (at, margin) in margins.iter_mut().enumerate() {
            let (positions, rates) = (positions.vector(simd, at), rates.vector(simd, at));
            let (mut best, mut second, mut nearest) = (infinity, infinity, u32x16::splat(simd, 0));
            for (k, (&[alpha, beta, gamma], scores)) in (0..).zip(self.centres.iter().zip(scores)) {
                let score = positions.mul_add(beta, scores.vector(simd, at) + gamma);
                let score = rates.mul_add(alpha, score);
                nearest = score.simd_lt(best).select(u32x16::splat(simd, k), nearest);
                (best, second) = (best.min(score), second.min(best.max(score)));
            }
            let errors = (best.abs() + second.abs()).mul_add(8.0 * ROUNDING as f32, error);
            *margin = (second - best - errors).max(0.0);
            nearest.store_array(&mut labels.as_chunks_mut().0[at]);
        }
        for (at, margin) in margins.into_iter().enumerate() {
            let position = positions.vector(simd, at) - self.middle;
            let now = rates.vector(simd, at).mul_add(self.offset, position);
            let slope = now.abs().mul_add(self.slope[0], self.slope[1]);
            // Over this distance, the slope and a curvature of 1 use up no more than the margin.
            // Halving a number's bits gives its root, or up to 7% more, and far sooner.
            let root: f32x16<S> = ((margin.bitcast::<u32x16<S>>() >> 1) + 0x1fc0_0000).bitcast();
            let leeway = margin / root.mul_add(1.01, slope);
            least = least.min(leeway.simd_gt(0.0).select(leeway, infinity));
            leeway.store_array(&mut leeways.0.as_chunks_mut().0[at]);
        }
        least
    }
}

/// Writes as many values as there are and fit, times a factor, in single precision.
#[inline(always)]
fn narrow(values: &[f64], factor: f64, out: &mut [f32]) {
    let write = |(out, value): (&mut f32, &f64)| *out = (value * factor) as f32;
    match values.first_chunk::<PAGE>() {
        Some(full) => out.iter_mut().zip(full).for_each(write),
        None => out.iter_mut().zip(values).for_each(write),
    }
}
