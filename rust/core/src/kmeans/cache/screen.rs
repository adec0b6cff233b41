//! The screen: a rough assignment that also says how far each label is sure to hold.
//!
//! Lengths are in units of the data's radius, rates in units of their spread, and so offsets in
//! `line.unit`. At offset x, a row at position p with rate a is at a squared distance from centre k
//! of sₖ + αₖ·a + βₖ·p + γₖ, plus terms that all centres share. The score sₖ is free of the line.

use std::collections::BTreeMap;
use std::sync::Arc;

use fearless_simd::{f32x16, prelude::*, u32x16};

use super::Cached;
use super::pages::{PAGE, Page, Pages, RUN, Rounded, Strip, WIDTH};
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

/// The first rows of a list in whole pages, and the centres, if any, whose scores those keep.
pub type Listing<'a> = (Rows<'a>, &'a Pages, &'a [Arc<Centre<'a>>]);

/// The screen of one line.
pub struct Screen<'a> {
    cached: Cached<'a>,
    line: Line<'a>,
    rates: &'a [f64],
    /// The positions and rates of each list that has been screened, by the address of its pages.
    courses: BTreeMap<usize, Vec<[Strip; 2]>>,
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
        let (courses, labels, leeways) = Default::default();
        Self {
            cached,
            line,
            rates,
            courses,
            labels,
            leeways,
        }
    }

    /// Sets the labels and leeways, and returns the least leeway that is above 0.
    pub fn run(
        &mut self,
        (rows, pages, known): &Listing,
        centres: &Centres,
        offset: f64,
    ) -> Result<f64> {
        let (
            Cached {
                data, exec, plan, ..
            },
            frame,
        ) = (self.cached, &self.cached.cache.frame);
        let has_moved = |k: &usize| {
            known
                .get(*k)
                .is_none_or(|old| old.members != centres[*k].members)
        };
        let moved: Vec<_> = (0..centres.len())
            .filter(|k| !plan.pairs && has_moved(k))
            .collect();
        // Scores count only against each other, so the last move can be taken from all.
        let shared = moved.len() == centres.len() && moved.len() < WIDTH;
        let from = |k: usize| known.get(k).map_or(&*frame.mean, |old| &old.point);
        let mut moves = Vec::new();
        vectorized!(_ => for some in moved.chunks(WIDTH) {
            let mut gaps = frame.gaps(some.iter().map(|k| [&*centres[*k].point, from(*k)]));
            for lanes in gaps.iter_mut().take_while(|_| shared) {
                let last = lanes[some.len() - 1];
                lanes.iter_mut().for_each(|lane| *lane -= last);
            }
            moves.push(Rounded::new(&gaps));
        });
        let moved = &moved[..moved.len() - usize::from(shared)];
        let (terms, key) = (
            self.terms(centres, &moves, offset),
            self.place(rows, pages)?,
        );
        let (courses, count) = (&self.courses[&key], rows.len().div_ceil(PAGE));
        self.labels.resize(count * PAGE, 0);
        self.leeways.resize(count, Strip::ZERO);
        let page = |index: usize| {
            cached(&pages[index], || {
                exec.claim(2 * PAGE * (data.features() + 2 + 2 * known.len()))?;
                Ok(
                    vectorized!(_ => Page::new(data, frame, rows.slice(index * PAGE..rows.len()), known)),
                )
            })
        };
        let cost = data.features() * moved.len() + 8 * centres.len();
        let size = ITEM_VALUES.div_ceil(PAGE * (usize::from(!plan.pairs) * data.features() + 8));
        let items = (self.labels.chunks_mut(size * PAGE)).zip(self.leeways.chunks_mut(size));
        let least = exec.reduce(items.enumerate(), rows.len() * cost / 8, f32::min, |(item, (labels, leeways))| {
            let mut scores = vec![Strip::ZERO; centres.len()];
            vectorized!(simd => {
                let mut least = f32x16::splat(simd, f32::INFINITY);
                for (index, out) in (item * size..).zip(labels.as_chunks_mut().0.iter_mut().zip(leeways)) {
                    let mut error = terms.error[0];
                    if plan.pairs {
                        for (centre, scores) in centres.iter().zip(&mut scores) {
                            narrow(&centre.point[index * PAGE..], frame.scale.powi(2), &mut scores.0);
                        }
                    } else {
                        let (page, next) = (page(index)?, page((index + 1).min(count - 1))?);
                        page.score(simd, (moved, &moves), next, &mut scores);
                        error += terms.error[1] * page.rows.length + terms.error[2] * page.rows.error;
                    }
                    least = least.min(terms.rank(simd, &scores, &courses[index], error as f32, out));
                }
                Ok(least.reduce_min())
            })
        })?;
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
        let key = pages.as_ptr().addr();
        let mut courses = std::mem::take(self.courses.entry(key).or_default());
        let (known, [scale, pace]) = (courses.len() * PAGE, self.scales());
        self.cached
            .exec
            .claim(32 * rows.len().saturating_sub(known))?;
        courses.resize(
            courses.len().max(rows.len().div_ceil(PAGE)),
            [Strip::ZERO; 2],
        );
        vectorized!(simd => for first in (known..rows.len()).step_by(LANES) {
            let (block, [positions, rates]) = (rows.block(first), &mut courses[first / PAGE]);
            let own = (block.gather(simd, self.line.projection) - self.line.cloud.mean) * scale;
            narrow(own.as_slice(), 1.0, &mut positions.0[first % PAGE..]);
            narrow(block.gather(simd, self.rates).as_slice(), pace, &mut rates.0[first % PAGE..]);
        });
        self.courses.insert(key, courses);
        Ok(key)
    }

    fn terms(&self, centres: &Centres, moves: &[Rounded<WIDTH>], offset: f64) -> Terms {
        let (frame, x) = (&self.cached.cache.frame, offset / self.line.unit);
        let [scale, pace] = self.scales();
        let (mut terms, mut square) = (Vec::with_capacity(centres.len()), 0.0_f64);
        let [mut positions, mut rates] = [(f64::INFINITY, f64::NEG_INFINITY); 2];
        vectorized!(simd => for centre in centres.iter() {
            let (position, rate) = ((centre.course.position - self.line.cloud.mean) * scale, centre.course.rate * pace);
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
        let longest = moves.iter().map(|moves| moves.length).fold(0.0, f64::max);
        let error = moves.iter().map(|moves| moves.error).fold(0.0, f64::max);
        let length = square.sqrt() + 2.0 * longest;
        let product = 2.0 * ROUNDING * (2 * frame.mean.len() / RUN + 14) as f64 * length;
        let line = 16.0 * ROUNDING * x.abs() * (6.0 * extent + 3.0 * x.abs());
        let ties = 4.0 * TIE * (centres.len() * self.rates.len()) as f64;
        Terms {
            centres: terms,
            offset: x as f32,
            slope: [2.0 * rate_span, steady].map(|term| (1.01 * term + 1e-30) as f32),
            middle: (0.5 * (positions.0 + positions.1)) as f32,
            error: [
                product * length + line + ties,
                2.0 * product + 4.0 * error,
                4.0 * longest,
            ],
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
                let score = rates.mul_add(
                    alpha,
                    positions.mul_add(beta, scores.vector(simd, at) + gamma),
                );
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
