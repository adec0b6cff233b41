//! Rows rounded to sixteen bits, sixty-four to a page, with one row in each lane.

use std::sync::OnceLock;

use fearless_simd::{f32x16, i32x16, prelude::*};

use crate::compute::data::Data;
use crate::compute::exec::{Exec, cached};
use crate::compute::kernels;
use crate::compute::partition::Partition;
use crate::kmeans::fit::blocks::Rows;
use crate::{Result, vectorized};

/// The rows of a page.
pub const PAGE: usize = WIDTH * VECTORS;
pub const WIDTH: usize = 16;
pub const VECTORS: usize = 4;
/// The features whose products are summed as integers, before they go over to single precision.
pub const RUN: usize = 16;

/// One number for each row of a page.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Strip<T = f32>(pub [[T; WIDTH]; VECTORS]);

/// Coordinates about the data's mean, in units of its radius, so that single precision holds them.
pub struct Frame {
    mean: Vec<f64>,
    pub scale: f64,
}

impl Frame {
    pub fn new(data: &Data, partition: &Partition) -> Self {
        let mut mean = vec![0.0; data.features()];
        for (cluster, size) in partition.sizes.iter().enumerate() {
            let share = *size as f64 / data.rows() as f64;
            (mean.iter_mut().zip(partition.mean(cluster))).for_each(|(sum, x)| *sum += share * x);
        }
        let scale = data.radius().recip();
        Self { mean, scale }
    }

    #[inline(always)]
    pub fn squared_length<S: Simd>(&self, simd: S, point: &[f64]) -> f64 {
        kernels::squared_distance(simd, point, &self.mean) * self.scale * self.scale
    }

    #[inline(always)]
    fn place(&self, point: &[f64]) -> impl Iterator<Item = f64> {
        (point.iter().zip(&self.mean)).map(|(x, mean)| (x - mean) * self.scale)
    }
}

/// Coordinates in whole steps, with two features to a word.
pub struct Rounded<Word> {
    words: Vec<Word>,
    step: f32,
    /// The greatest length of a row, and of its rounding error.
    pub lengths: [f64; 2],
}

pub type Page = Rounded<Strip<i32>>;
pub type Point = Rounded<i32>;

impl Point {
    #[inline(always)]
    pub fn new<S: Simd>(simd: S, frame: &Frame, point: &[f64]) -> Self {
        let mut values = vec![0.0; point.len().next_multiple_of(RUN)];
        (values.iter_mut().zip(frame.place(point))).for_each(|(value, x)| *value = x as f32);
        let runs = || {
            values
                .as_chunks()
                .0
                .iter()
                .map(|run| f32x16::load_array_ref(simd, run))
        };
        let (mut sizes, mut longest, mut square) = (f32x16::splat(simd, 0.0), 0.0_f32, 0.0);
        for run in runs() {
            let own = (run * run).reduce_sum();
            (sizes, longest, square) = (sizes.max(run.abs()), longest.max(own), square + own);
        }
        let (step, mut errors) = (step(sizes.reduce_max(), longest), f32x16::splat(simd, 0.0));
        for run in runs() {
            let error = ((run * step.recip() + BIAS) - BIAS).mul_add(-step, run);
            errors = error.mul_add(error, errors);
        }
        let words = values
            .as_chunks()
            .0
            .iter()
            .map(|[a, b]| word(*a, *b, step).0);
        Self::from_parts(words.collect(), step, [square, errors.reduce_sum()])
    }
}

impl<Word> Rounded<Word> {
    fn from_parts(words: Vec<Word>, step: f32, squares: [f32; 2]) -> Self {
        let [length, error] = squares.map(|square| 1.01 * f64::from(square).sqrt() + 1e-18);
        let lengths = [length + error, error];
        Self {
            words,
            step,
            lengths,
        }
    }
}

impl Page {
    #[inline(always)]
    fn new(data: &Data, frame: &Frame, rows: Rows) -> Self {
        let mut features = vec![[0.0_f32; PAGE]; data.features().next_multiple_of(2)];
        for lane in 0..rows.len().min(PAGE) {
            let values = frame.place(data.row(rows.get(lane) as usize));
            (features.iter_mut().zip(values)).for_each(|(lanes, x)| lanes[lane] = x as f32);
        }
        let [mut sizes, mut longest, mut squares, mut errors] = [[0.0_f32; PAGE]; 4];
        for run in features.chunks(RUN) {
            let mut own = [0.0; PAGE];
            for lanes in run {
                (0..PAGE).for_each(|lane| own[lane] += lanes[lane] * lanes[lane]);
                (0..PAGE).for_each(|lane| sizes[lane] = sizes[lane].max(lanes[lane].abs()));
            }
            (0..PAGE).for_each(|lane| longest[lane] = longest[lane].max(own[lane]));
            (0..PAGE).for_each(|lane| squares[lane] += own[lane]);
        }
        let most = |lanes: [f32; PAGE]| lanes.into_iter().fold(0.0, f32::max);
        let step = step(most(sizes), most(longest));
        let mut words = vec![Strip::<i32>::default(); features.len() / 2];
        for (words, [first, second]) in words.iter_mut().zip(features.as_chunks().0) {
            for (lane, out) in words.0.as_flattened_mut().iter_mut().enumerate() {
                let (word, error) = word(first[lane], second[lane], step);
                (*out, errors[lane]) = (word, errors[lane] + error);
            }
        }
        Self::from_parts(words, step, [most(squares), most(errors)])
    }

    /// Writes −2 times the inner products with some points to their places in `out`. Screening waits
    /// on memory, so the `next` page is fetched meanwhile, a little at a time.
    #[inline(always)]
    pub fn products<S: Simd>(
        &self,
        simd: S,
        points: &[(usize, Point)],
        next: &Self,
        out: &mut [Strip],
    ) {
        points
            .iter()
            .for_each(|(place, _)| out[*place] = Strip::default());
        // Narrower processors have the registers for one point only.
        let group = if S::f32s::LEN == WIDTH { 4 } else { 1 };
        let share = (RUN / 2).div_ceil(points.len().div_ceil(group).max(1));
        for (run, next) in next.words.chunks(RUN / 2).enumerate() {
            let mut shares = next.chunks(share);
            for points in points.chunks(group) {
                kernels::prefetch(shares.next().unwrap_or_default());
                match points.len() {
                    1 => self.add_run::<_, 1>(simd, run, points, out),
                    2 => self.add_run::<_, 2>(simd, run, points, out),
                    3 => self.add_run::<_, 3>(simd, run, points, out),
                    _ => self.add_run::<_, 4>(simd, run, points, out),
                }
            }
        }
    }

    #[inline(always)]
    fn add_run<S: Simd, const N: usize>(
        &self,
        simd: S,
        run: usize,
        points: &[(usize, Point)],
        out: &mut [Strip],
    ) {
        let points: &[_; N] = points.first_chunk().expect("there are that many");
        let own: [&[_; RUN / 2]; N] = points
            .each_ref()
            .map(|(_, point)| &point.words.as_chunks().0[run]);
        let mut sums = [[i32x16::splat(simd, 0); VECTORS]; N];
        for (index, words) in self.words[run * RUN / 2..].iter().enumerate().take(RUN / 2) {
            for (sums, own) in sums.iter_mut().zip(own) {
                let own = i32x16::splat(simd, own[index]).bitcast();
                for (sum, words) in sums.iter_mut().zip(&words.0) {
                    let words = i32x16::load_array_ref(simd, words).bitcast();
                    *sum += simd.pairwise_dot_product_i16x32(words, own);
                }
            }
        }
        for ((place, point), sums) in points.iter().zip(sums) {
            for (sum, lanes) in sums.into_iter().zip(&mut out[*place].0) {
                let sum: f32x16<S> = sum.to_float();
                (sum.mul_add(-2.0 * self.step * point.step, *lanes)).store_array(lanes);
            }
        }
    }
}

/// Adding this leaves the nearest integer in the low bits. Unlike a checked cast, that is vectorised.
const BIAS: f32 = (3 << 22) as f32;

/// The least step at which a value fits sixteen bits, and the product of two runs thirty-two.
#[inline(always)]
fn step(size: f32, squared_run: f32) -> f32 {
    (size / 32_000.0)
        .max(squared_run.sqrt() / 46_000.0)
        .max(1e-17)
}

/// Two values in whole steps, and their squared error.
#[inline(always)]
fn word(first: f32, second: f32, step: f32) -> (i32, f32) {
    let [low, high] = [first, second].map(|value| value * step.recip() + BIAS);
    let errors = [first - (low - BIAS) * step, second - (high - BIAS) * step];
    let word = low.to_bits() & 0xffff | high.to_bits() << 16;
    (word as i32, errors[0] * errors[0] + errors[1] * errors[1])
}

/// The pages of one list of rows, each made when first needed.
pub struct Pages(Vec<OnceLock<Page>>);

impl Pages {
    pub fn new(rows: usize) -> Self {
        Self((0..rows.div_ceil(PAGE)).map(|_| OnceLock::new()).collect())
    }

    /// A page of the list, which `rows` must hold whole.
    #[inline(always)]
    pub fn get(&self, index: usize, rows: &Rows, on: (&Data, &Frame, &Exec)) -> Result<&Page> {
        cached(&self.0[index], || {
            let ((data, frame, exec), rows) = (on, rows.slice(index * PAGE..rows.len()));
            exec.claim(2 * PAGE * (data.features() + 2))?;
            Ok(vectorized!(_ => Page::new(data, frame, rows)))
        })
    }
}
