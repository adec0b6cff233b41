//! Rows rounded to sixteen bits, sixty-four to a page, with one row in each lane.

use std::sync::{Arc, OnceLock};

use fearless_simd::{f32x16, i32x16, prelude::*};

use crate::compute::data::Data;
use crate::compute::kernels;
use crate::compute::partition::Partition;
use crate::kmeans::centre::{self, Centre, Centres};
use crate::kmeans::fit::blocks::Rows;
use crate::kmeans::fit::record::Members;

/// The rows of a page, and of a vector.
pub const PAGE: usize = 64;
pub const WIDTH: usize = 16;
/// The features whose products are summed as integers, before they go over to single precision.
pub const RUN: usize = 64;
/// Short shifts are left out while they could take no more than this share of a page's margins.
const SPARED_LEAD: f64 = 0.7;
/// Adding this leaves the nearest integer in the low bits. Unlike a checked cast, it vectorises.
const BIAS: f32 = (3 << 22) as f32;

/// One number for each row of a page.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Strip<T = f32, const N: usize = PAGE>(pub [T; N]);

impl Strip {
    pub const ZERO: Self = Self([0.0; PAGE]);

    #[inline(always)]
    pub fn vector<S: Simd>(&self, simd: S, index: usize) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.0.as_chunks().0[index])
    }
}

/// Coordinates about the data's mean, in units of its radius, so that single precision holds them.
pub struct Frame {
    pub mean: Vec<f64>,
    pub scale: f64,
}

impl Frame {
    pub fn new(data: &Data, partition: &Partition) -> Self {
        let (mut mean, scale) = (vec![0.0; data.features()], data.radius().recip());
        for (cluster, size) in partition.sizes.iter().enumerate() {
            let share = *size as f64 / data.rows() as f64;
            (mean.iter_mut().zip(partition.mean(cluster))).for_each(|(sum, x)| *sum += share * x);
        }
        Self { mean, scale }
    }

    /// The differences within up to `N` pairs of points, feature by feature.
    #[inline(always)]
    fn gaps<'p, const N: usize>(
        &self,
        pairs: impl Iterator<Item = [&'p [f64]; 2]>,
    ) -> Vec<[f32; N]> {
        let mut features = vec![[0.0; N]; self.mean.len().next_multiple_of(2)];
        for (lane, [to, from]) in (0..N).zip(pairs) {
            for (lanes, (to, from)) in features.iter_mut().zip(to.iter().zip(from)) {
                lanes[lane] = ((to - from) * self.scale) as f32;
            }
        }
        features
    }
}

/// `N` vectors in whole steps, with two features to a word.
pub struct Rounded<const N: usize> {
    words: Vec<Strip<i32, N>>,
    step: f32,
    /// The greatest length of a vector, and of its rounding error.
    pub length: f64,
    pub error: f64,
}

impl<const N: usize> Rounded<N> {
    #[inline(always)]
    fn new(features: &[[f32; N]]) -> Self {
        // A value must fit sixteen bits, and the product of two runs thirty-two.
        let [mut steps, mut squares, mut errors] = [[0.0_f32; N]; 3];
        for run in features.chunks(RUN) {
            let [mut own, mut size] = [[0.0_f32; N]; 2];
            for lanes in run {
                (0..N).for_each(|lane| own[lane] += lanes[lane] * lanes[lane]);
                (0..N).for_each(|lane| size[lane] = size[lane].max(lanes[lane].abs()));
            }
            for lane in 0..N {
                let least = f32::max(size[lane] / 32e3, own[lane].sqrt() / 46e3);
                steps[lane] = steps[lane].max(least);
                squares[lane] += own[lane];
            }
        }
        let step = steps.into_iter().fold(1e-17, f32::max);
        let mut words = vec![Strip([0; N]); features.len() / 2];
        for (words, [first, second]) in words.iter_mut().zip(features.as_chunks().0) {
            for (lane, word) in words.0.iter_mut().enumerate() {
                let [low, high] = [first[lane], second[lane]].map(|x| x * step.recip() + BIAS);
                errors[lane] += (first[lane] - (low - BIAS) * step).powi(2);
                errors[lane] += (second[lane] - (high - BIAS) * step).powi(2);
                *word = (low.to_bits() & 0xffff | high.to_bits() << 16) as i32;
            }
        }
        let longest = |squares: [f32; N]| squares.into_iter().fold(1e-36, f32::max).sqrt();
        let error = 1.01 * f64::from(longest(errors));
        let length = 1.01 * f64::from(longest(squares)) + error;
        Self {
            words,
            step,
            length,
            error,
        }
    }
}

/// How some centres differ from the known ones, or else from the first.
#[derive(Default)]
pub struct Shifts {
    members: Vec<Members>,
    /// Those that need new scores, with their lengths, from the shortest.
    pub centres: Vec<(f64, usize)>,
    /// Each length plus the one before it.
    sums: Vec<f64>,
    groups: Vec<Rounded<WIDTH>>,
    /// The greatest length and rounding error of any shift behind the scores.
    pub length: f64,
    pub error: f64,
}

impl Shifts {
    /// Changes to the shifts of the next centres that are scored in the same place.
    #[inline(always)]
    pub fn aim<S: Simd>(&mut self, simd: S, frame: &Frame, known: &[Arc<Centre>], now: &Centres) {
        // Scores count only against each other, so with none known, the first centre's are 0.
        let from = |k: usize| known.get(k).unwrap_or(&now[0]);
        let ends = |k: usize| [&*now[k].point, &from(k).point];
        if self.members.first() != Some(&now[0].members) {
            *self = Self::default();
        }
        let before = std::mem::replace(&mut self.members, centre::members(now).collect());
        (self.centres, self.sums, self.groups) = Default::default();
        for (k, own) in centre::members(now).enumerate() {
            if own != from(k).members && before.get(k) != Some(&own) {
                let squared = kernels::squared_distance(simd, ends(k)[0], ends(k)[1]);
                self.centres.push((squared.sqrt() * frame.scale, k));
            }
        }
        self.centres.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let sum = |last: &mut f64, (own, _): &(f64, _)| Some(own + std::mem::replace(last, *own));
        self.sums.extend(self.centres.iter().scan(0.0, sum));
        for some in self.centres.chunks(WIDTH) {
            let group = Rounded::new(&frame.gaps(some.iter().map(|(_, k)| ends(*k))));
            self.length = self.length.max(group.length);
            self.error = self.error.max(group.error);
            self.groups.push(group);
        }
    }
}

/// The pages of one list of rows, each made when first needed.
pub type Pages = Vec<OnceLock<Page>>;

pub fn blank(rows: usize) -> Pages {
    (0..rows.div_ceil(PAGE)).map(|_| OnceLock::new()).collect()
}

/// Some rows, and their scores: −2 times their inner products with centres.
pub struct Page {
    pub rows: Rounded<PAGE>,
    /// The scores of some known centres, with no rounding to speak of.
    known: Vec<Strip>,
    /// The least margin between the nearest two of those.
    lead: f64,
}

impl Page {
    #[inline(always)]
    pub fn new(data: &Data, frame: &Frame, rows: Rows, known: &[Arc<Centre>]) -> Self {
        let pair = |at: usize| [data.row(rows.get(at) as usize), &frame.mean];
        let (features, mut scores) = (frame.gaps((0..rows.len()).map(pair)), Vec::new());
        let [mut best, mut second] = [[f64::MAX; PAGE]; 2];
        for centre in known {
            let (mut sums, mut square) = ([0.0; PAGE], 0.0);
            for (lanes, (x, mean)) in features.iter().zip(centre.point.iter().zip(&frame.mean)) {
                let x = (x - mean) * frame.scale;
                (0..PAGE).for_each(|lane| sums[lane] -= f64::from(lanes[lane]) * (2.0 * x));
                square += x * x;
            }
            for (lane, own) in sums.iter().map(|sum| sum + square).enumerate() {
                second[lane] = second[lane].min(best[lane].max(own));
                best[lane] = best[lane].min(own);
            }
            scores.push(Strip(sums.map(|sum| sum as f32)));
        }
        let lead = (0..PAGE).fold(f64::MAX, |lead, lane| lead.min(second[lane] - best[lane]));
        let (rows, known) = (Rounded::new(&features), scores);
        Self { rows, known, lead }
    }

    /// Writes the scores after some shifts, and returns the error in a margin from leaving out
    /// those too short to matter here. It waits on memory, so it also fetches the next page.
    #[inline(always)]
    pub fn score<S: Simd>(&self, simd: S, shifts: &Shifts, next: &Self, out: &mut [Strip]) -> f64 {
        match self.known.is_empty() {
            true => (shifts.centres.iter()).for_each(|(_, k)| out[*k] = Strip::ZERO),
            false => out.copy_from_slice(&self.known),
        }
        kernels::prefetch(&next.known);
        let factor = 2.0 * self.rows.length;
        let short = (shifts.sums).partition_point(|sum| factor * sum < SPARED_LEAD * self.lead);
        let share = (RUN / 2).div_ceil((shifts.centres.len() - short).max(1));
        for (run, words) in self.rows.words.chunks(RUN / 2).enumerate() {
            let mut shares = next.rows.words[run * RUN / 2..][..words.len()].chunks(share);
            for (index, (_, k)) in shifts.centres.iter().enumerate().skip(short) {
                kernels::prefetch(shares.next().unwrap_or_default());
                let group = &shifts.groups[index / WIDTH];
                let mut sums = [i32x16::splat(simd, 0); PAGE / WIDTH];
                for (words, own) in words.iter().zip(&group.words[run * RUN / 2..]) {
                    let own = i32x16::splat(simd, own.0[index % WIDTH]).bitcast();
                    for (sum, words) in sums.iter_mut().zip(words.0.as_chunks().0) {
                        let words = i32x16::load_array_ref(simd, words).bitcast();
                        *sum += simd.pairwise_dot_product_i16x32(words, own);
                    }
                }
                for (sum, lanes) in sums.into_iter().zip(out[*k].0.as_chunks_mut().0) {
                    let sum: f32x16<S> = sum.to_float();
                    (sum.mul_add(-2.0 * self.rows.step * group.step, *lanes)).store_array(lanes);
                }
            }
        }
        factor * shifts.sums[..short].last().unwrap_or(&0.0)
    }
}
