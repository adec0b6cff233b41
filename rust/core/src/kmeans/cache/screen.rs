//! The screen: a rough assignment that also says how far each label is sure to hold.
//!
//! Lengths are in units of the data's radius, rates in units of their spread, and so offsets in
//! `line.unit`. At offset x, a row at position p with rate a is at a squared distance from centre k
//! of sₖ + αₖ·a + βₖ·p + γₖ, plus terms that all centres share. The score sₖ is free of the line.

use std::collections::BTreeMap;

use fearless_simd::{f32x16, prelude::*, u32x16};

use super::Cached;
use super::pages::{PAGE, Pages, Point, RUN, Strip, VECTORS, WIDTH};
use crate::kmeans::centre::{Centres, Course};
use crate::kmeans::fit::blocks::{Rows, TIE};
use crate::kmeans::fit::record::Members;
use crate::line::Line;
use crate::{Result, vectorized};

/// The relative error of one operation.
const ROUNDING: f64 = f32::EPSILON as f64 / 2.0;
/// The values in one item of a parallel pass.
const ITEM_VALUES: usize = 1 << 17;

/// The first rows of a list, in whole pages.
pub struct Listing<'a> {
    pub rows: Rows<'a>,
    pub pages: &'a Pages,
    /// If given, only the centres that changed since it was last used are scored.
    pub scores: Option<&'a mut Scores>,
}

/// The scores of some rows against each centre.
#[derive(Default)]
pub struct Scores {
    /// Which they were, with their squared lengths and rounding errors.
    centres: Vec<(Members, f64, f64)>,
    /// Page by page.
    strips: Vec<Strip>,
}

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
    /// The error of a margin: a constant, and factors on the `lengths` of its page.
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
    pub fn run(&mut self, listing: Listing, centres: &Centres, offset: f64) -> Result<f64> {
        let (Cached { data, exec, .. }, frame) = (self.cached, &self.cached.cache.frame);
        let (rows, pages, pairs) = (&listing.rows, listing.pages, self.cached.plan.pairs);
        let (count, clusters) = (rows.len().div_ceil(PAGE), centres.len());
        let width = usize::from(!pairs) * data.features().next_multiple_of(2);
        let size = ITEM_VALUES.div_ceil(PAGE * (width + 8));
        // Scores that are not kept take one page's room in each item.
        let (mut passing, stride) = (
            Scores::default(),
            clusters * usize::from(listing.scores.is_some()),
        );
        let scores = listing.scores.unwrap_or(&mut passing);
        let strips = (stride * count).max(clusters * count.div_ceil(size));
        exec.claim(size_of::<Strip>() * strips.saturating_sub(scores.strips.len()))?;
        scores.strips.resize(strips, Strip::default());
        scores.centres.resize(clusters, Default::default());
        let is_fresh = |k: &usize| scores.centres[*k].0 != centres[*k].members;
        let fresh: Vec<_> = (0..clusters).filter(is_fresh).collect();
        let mut points = Vec::new();
        vectorized!(simd => for &k in &fresh {
            scores.centres[k] = (centres[k].members, 0.0, 0.0);
            if !pairs {
                let point = Point::new(simd, frame, &centres[k].point);
                let squared = frame.squared_length(simd, &centres[k].point);
                scores.centres[k] = (centres[k].members, squared, point.lengths[1]);
                points.push((k, point));
            }
        });
        let terms = self.terms(centres, &scores.centres, offset);
        let key = self.place(rows, pages)?;
        let courses = &self.courses[&key];
        self.labels.resize(count * PAGE, 0);
        self.leeways.resize(count, Strip::default());

        type Item<'i> = (usize, ((&'i mut [u32], &'i mut [Strip]), &'i mut [Strip]));
        let screen = |(item, ((labels, leeways), scores)): Item| {
            vectorized!(simd => {
                let mut least = f32x16::splat(simd, f32::INFINITY);
                for (within, out) in labels.chunks_mut(PAGE).zip(leeways).enumerate() {
                    let (index, mut lengths) = (item * size + within, [0.0; 2]);
                    let scores = &mut scores[within * stride..][..clusters];
                    if pairs {
                        for &k in &fresh {
                            narrow(&centres[k].point[index * PAGE..], frame.scale, &mut scores[k]);
                        }
                    } else {
                        let page = pages.get(index, rows, (data, frame, exec))?;
                        let next = pages.get((index + 1).min(count - 1), rows, (data, frame, exec))?;
                        page.products(simd, &points, next, scores);
                        lengths = page.lengths;
                    }
                    least = least.min(terms.rank(simd, scores, &courses[index], lengths, out));
                }
                Ok(least.reduce_min())
            })
        };
        let outputs = (self.labels.chunks_mut(size * PAGE)).zip(self.leeways.chunks_mut(size));
        let strips = scores.strips.chunks_mut(clusters.max(size * stride));
        let mut items = outputs.zip(strips).enumerate();
        let least = if count <= size {
            items.next().map_or(Ok(f32::INFINITY), screen)?
        } else {
            let work = rows.len() * (width * fresh.len().max(4) + 8 * clusters) / 8;
            let leasts = exec.map(items, work, screen)?;
            leasts.into_iter().fold(f32::INFINITY, f32::min)
        };
        self.labels.truncate(rows.len());
        Ok(f64::from(least) * self.line.unit)
    }

    /// Where in the list the rows are whose leeway is above `low` and at most `high`.
    pub fn between(&self, low: f64, high: f64) -> Vec<u32> {
        let [low, high] = [low, high].map(|end| (end / self.line.unit) as f32);
        let mut found = Vec::with_capacity(PAGE);
        vectorized!(simd => for (page, leeways) in self.leeways.iter().enumerate() {
            let mut bits = 0;
            for (vector, lanes) in leeways.0.iter().enumerate() {
                let leeways = f32x16::load_array_ref(simd, lanes);
                let within = leeways.simd_gt(low) & leeways.simd_le(high);
                bits |= within.to_bitmask() << (vector * WIDTH);
            }
            while bits != 0 {
                found.push((page * PAGE) as u32 + bits.trailing_zeros());
                bits &= bits - 1;
            }
        });
        found.retain(|at| (*at as usize) < self.labels.len());
        found
    }

    fn scaled(&self, course: Course) -> Course {
        let (line, scale) = (&self.line, self.cached.cache.frame.scale);
        Course {
            position: (course.position - line.cloud.mean) * scale,
            rate: course.rate * (line.speed * line.unit * scale),
        }
    }

    /// Makes sure of the courses of some rows, and returns their key.
    fn place(&mut self, rows: &Rows, pages: &Pages) -> Result<usize> {
        let key = std::ptr::from_ref(pages).addr();
        let (known, mut new) = (self.courses.entry(key).or_default().len(), Vec::new());
        (self.cached.exec).claim(32 * rows.len().saturating_sub(known * PAGE))?;
        for first in (known * PAGE..rows.len()).step_by(PAGE) {
            let [mut positions, mut rates] = [Strip::default(); 2];
            for lane in 0..PAGE.min(rows.len() - first) {
                let row = rows.get(first + lane) as usize;
                let course = self.scaled(Course::of(row, &self.line, self.rates));
                positions.0.as_flattened_mut()[lane] = course.position as f32;
                rates.0.as_flattened_mut()[lane] = course.rate as f32;
            }
            new.push([positions, rates]);
        }
        self.courses.entry(key).or_default().append(&mut new);
        Ok(key)
    }

    fn terms(&self, centres: &Centres, scored: &[(Members, f64, f64)], offset: f64) -> Terms {
        let (x, mut terms, mut length) = (offset / self.line.unit, Vec::new(), 0.0_f64);
        let extent = self.line.cloud.extent * self.cached.cache.frame.scale;
        let error = scored.iter().map(|centre| centre.2).fold(0.0, f64::max);
        let [mut positions, mut rates] = [(f64::INFINITY, f64::NEG_INFINITY); 2];
        terms.reserve(centres.len());
        for (centre, (_, squared_length, _)) in centres.iter().zip(scored) {
            let Course { position, rate } = self.scaled(centre.course);
            let now = position + x * rate;
            positions = (positions.0.min(now), positions.1.max(now));
            rates = (rates.0.min(rate), rates.1.max(rate));
            length = length.max(squared_length.sqrt());
            let constant = squared_length + x * rate * (position + now);
            terms.push([-2.0 * x * now, -2.0 * x * rate, constant].map(|term| term as f32));
        }
        let (span, rate_span) = (positions.1 - positions.0, rates.1 - rates.0);
        let slope = [
            2.0 * rate_span,
            (2.0 + rate_span) * span + 1e-5 * (extent + x.abs()),
        ];
        // A margin has the errors of two scores, of the line's terms in them, and of the weights
        // that break ties. No row is farther from the mean than √n.
        let (rows, features) = (self.rates.len(), self.line.direction.len());
        let product = 2.0 * ROUNDING * (features / RUN + 12) as f64;
        let line = 16.0 * ROUNDING * x.abs() * (6.0 * extent + 3.0 * x.abs());
        let ties = 4.0 * TIE * (centres.len() * rows) as f64;
        let constant = product * length * length + line + ties;
        Terms {
            centres: terms,
            offset: x as f32,
            slope: slope.map(|term| (1.01 * term + 1e-30) as f32),
            middle: (0.5 * (positions.0 + positions.1)) as f32,
            error: [constant, 2.0 * product * length + 4.0 * error, 4.0 * length],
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
        lengths: [f64; 2],
        (labels, leeways): (&mut [u32], &mut Strip),
    ) -> f32x16<S> {
        let error = self.error[0] + self.error[1] * lengths[0] + self.error[2] * lengths[1];
        let infinity = f32x16::splat(simd, f32::INFINITY);
        let (mut best, mut second) = ([infinity; VECTORS], [infinity; VECTORS]);
        let (mut nearest, mut least) = ([u32x16::splat(simd, 0); VECTORS], infinity);
        for (label, (&[alpha, beta, gamma], scores)) in (0..).zip(self.centres.iter().zip(scores)) {
            for at in 0..VECTORS {
                let mut score = f32x16::load_array_ref(simd, &scores.0[at]) + gamma;
                score = f32x16::load_array_ref(simd, &rates.0[at]).mul_add(alpha, score);
                score = f32x16::load_array_ref(simd, &positions.0[at]).mul_add(beta, score);
                let closer = score.simd_lt(best[at]);
                nearest[at] = closer.select(u32x16::splat(simd, label), nearest[at]);
                second[at] = second[at].min(best[at].max(score));
                best[at] = best[at].min(score);
            }
        }
        for (at, labels) in (0..VECTORS).zip(labels[..PAGE].as_chunks_mut().0) {
            let sizes = best[at].abs() + second[at].abs();
            let errors = sizes.mul_add(8.0 * ROUNDING as f32, error as f32);
            let margin = (second[at] - best[at] - errors).max(0.0);
            let position = f32x16::load_array_ref(simd, &positions.0[at]) - self.middle;
            let now = f32x16::load_array_ref(simd, &rates.0[at]).mul_add(self.offset, position);
            let slope = now.abs().mul_add(self.slope[0], self.slope[1]);
            // Over this distance, the slope and a curvature of 1 use up no more than the margin.
            // Halving a number's bits gives its root, or up to 7% more, and far sooner.
            let root: f32x16<S> = ((margin.bitcast::<u32x16<S>>() >> 1) + 0x1fc0_0000).bitcast();
            let leeway = margin / root.mul_add(1.01, slope);
            least = least.min(leeway.simd_gt(0.0).select(leeway, infinity));
            leeway.store_array(&mut leeways.0[at]);
            nearest[at].store_array(labels);
        }
        least
    }
}

/// Writes the first of some squared distances in single precision, with lengths times `scale`.
#[inline(always)]
fn narrow(values: &[f64], scale: f64, out: &mut Strip) {
    let write = |(out, value): (&mut f32, &f64)| *out = (value * (scale * scale)) as f32;
    let out = out.0.as_flattened_mut().iter_mut();
    match values.first_chunk::<PAGE>() {
        Some(full) => out.zip(full).for_each(write),
        None => out.zip(values).for_each(write),
    }
}
