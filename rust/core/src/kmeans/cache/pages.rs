//! Rows rounded to sixteen bits, sixty-four to a page, with one row in each lane.

use std::sync::OnceLock;

use fearless_simd::{f32x16, i32x16, prelude::*};

use crate::compute::data::Data;
use crate::compute::exec::{Exec, cached};
use crate::compute::partition::Partition;
use crate::kmeans::fit::blocks::Rows;
use crate::{Result, vectorized};

/// The rows of a page.
pub const PAGE: usize = WIDTH * VECTORS;
pub const WIDTH: usize = 16;
pub const VECTORS: usize = 4;
/// The points whose inner products with a page are summed in registers at once.
pub const GROUP: usize = 4;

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
    pub fn place(&self, point: &[f64]) -> impl Iterator<Item = f64> {
        (point.iter().zip(&self.mean)).map(|(x, mean)| (x - mean) * self.scale)
    }
}

/// The coordinates of a page's rows. Screening waits on memory, so two share a word: the word
/// itself is the first, and its low half, shifted up, is the second.
pub struct Page {
    words: Vec<Strip<i32>>,
    /// What 1 stands for.
    unit: f32,
    /// The greatest length of a row, and of its rounding error.
    pub lengths: [f64; 2],
}

impl Page {
    #[inline(always)]
    fn new(data: &Data, frame: &Frame, rows: Rows) -> Self {
        let mut features = vec![[0.0_f32; PAGE]; data.features().next_multiple_of(2)];
        for lane in 0..rows.len().min(PAGE) {
            let values = frame.place(data.row(rows.get(lane) as usize));
            (features.iter_mut().zip(values)).for_each(|(lanes, x)| lanes[lane] = x as f32);
        }
        let (mut squares, mut sizes) = ([0.0_f32; PAGE], [1e-20_f32; PAGE]);
        for lanes in &features {
            (0..PAGE).for_each(|lane| squares[lane] += lanes[lane] * lanes[lane]);
            (0..PAGE).for_each(|lane| sizes[lane] = sizes[lane].max(lanes[lane].abs()));
        }
        let [square, size] = [squares, sizes].map(|lanes| lanes.into_iter().fold(0.0, f32::max));
        let step = size / 32_000.0;
        let mut words = vec![Strip::<i32>::default(); features.len() / 2];
        for (words, [first, second]) in words.iter_mut().zip(features.as_chunks().0) {
            for (lane, word) in words.0.as_flattened_mut().iter_mut().enumerate() {
                let low = rounded(second[lane] / step) & 0xffff;
                *word = rounded(first[lane] / step - low as f32 / 65_536.0) << 16 | low;
            }
        }
        let error = 0.51 * step * (data.features() as f32).sqrt();
        let lengths = [square.sqrt() + error, error].map(f64::from);
        let unit = step / 65_536.0;
        Self {
            words,
            unit,
            lengths,
        }
    }

    /// Writes to `out[places[i]]` the inner products with point `i`, for `N` points from `first`.
    #[inline(always)]
    pub fn products<S: Simd, const N: usize>(
        &self,
        simd: S,
        (points, first): (&[[f32; GROUP]], usize),
        places: &[usize],
        out: &mut [Strip],
    ) {
        let mut sums = [[f32x16::splat(simd, 0.0); VECTORS]; N];
        for (words, [even, odd]) in self.words.iter().zip(points.as_chunks().0) {
            for (vector, words) in words.0.iter().enumerate() {
                let words = i32x16::load_array_ref(simd, words);
                let (a, b): (f32x16<S>, f32x16<S>) = (words.to_float(), (words << 16).to_float());
                for (point, sums) in (first..).zip(&mut sums) {
                    sums[vector] = a.mul_add(even[point], b.mul_add(odd[point], sums[vector]));
                }
            }
        }
        for (point, sums) in (first..).zip(sums) {
            for (sum, lanes) in sums.into_iter().zip(&mut out[places[point]].0) {
                (sum * self.unit).store_array(lanes);
            }
        }
    }
}

/// The nearest integer, by the low bits of a sum. Unlike a checked cast, that is vectorised.
#[inline(always)]
fn rounded(value: f32) -> i32 {
    const BIAS: f32 = (3 << 22) as f32;
    (value + BIAS).to_bits() as i32 - BIAS.to_bits() as i32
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
