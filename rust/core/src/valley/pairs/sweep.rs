//! One pass over points, giving the histogram along each tube of the points inside it.

use fearless_simd::{f32x16, prelude::*};

use super::histogram::{BINS, Histogram};
use super::tube::{Tube, towards};
use crate::compute::exec::Exec;
use crate::compute::kernels;
use crate::valley::discriminant::{Discriminant, relative};
use crate::valley::points::{PADDING, Points, padded};
use crate::valley::split::Part;
use crate::{Result, vectorized};

const BLOCK_ROWS: usize = 256;
const MAX_TASKS: usize = 8;
/// Each task keeps histograms of its own, so it must have enough rows to pay for them.
const MIN_TASK_BLOCKS: usize = 16;

/// Rows of one group, with their scores by row and by cluster.
struct Block<'a> {
    points: Points<'a>,
    group: usize,
    rows: &'a [u32],
    weight: u32,
    by_row: &'a [f32],
    by_cluster: &'a [[f32; BLOCK_ROWS]],
}

pub fn histograms(
    points: Points,
    fit: &Discriminant,
    parts: &[Part],
    tubes: &[Tube],
    exec: &Exec,
) -> Result<Vec<Histogram>> {
    let blocks = parts.iter().enumerate().flat_map(|(group, part)| {
        part.rows
            .chunks(BLOCK_ROWS)
            .map(move |rows| (group, rows, part.weight))
    });
    let (blocks, clusters): (Vec<_>, _) = (blocks.collect(), fit.sizes.len());
    let rows: usize = parts.iter().map(|part| part.rows.len()).sum();
    let tasks = (rows / (MIN_TASK_BLOCKS * BLOCK_ROWS)).clamp(1, MAX_TASKS);
    let tasks = blocks.chunks(blocks.len().div_ceil(tasks).max(1));
    let work = rows * (clusters + tubes.len()) * (points.dims + PADDING);
    let empty = || vec![[[0; BINS]; 3]; tubes.len()];
    let parts = exec.map(tasks, work, |blocks| {
        let (mut histograms, width) = (empty(), padded(clusters));
        let (mut by_row, mut by_cluster) = (
            vec![0.0; BLOCK_ROWS * width],
            vec![[0.0; BLOCK_ROWS]; clusters],
        );
        for &(group, rows, weight) in blocks {
            exec.check()?;
            let scores = fit.scores(points, rows);
            let scores = scores
                .as_slice()
                .expect("a standard layout")
                .chunks_exact(clusters);
            vectorized!(simd => {
                for (row, (scores, out)) in scores.zip(by_row.chunks_exact_mut(width)).enumerate() {
                    relative(scores, out);
                    by_cluster.iter_mut().zip(out).for_each(|(column, score)| column[row] = *score);
                }
                let (by_row, by_cluster) = (&by_row[..], &by_cluster[..]);
                let block = Block { points, group, rows, weight, by_row, by_cluster };
                for (tube, histogram) in tubes.iter().zip(&mut histograms) {
                    block.count(simd, tube, histogram);
                }
            });
        }
        Ok(histograms)
    })?;
    let total = parts.into_iter().reduce(|mut total, part| {
        let counts = total.as_flattened_mut().as_flattened_mut().iter_mut();
        counts
            .zip(part.as_flattened().as_flattened())
            .for_each(|(total, count)| *total += count);
        total
    });
    Ok(total.unwrap_or_else(empty))
}

impl Block<'_> {
    #[inline(always)]
    fn count<S: Simd>(&self, simd: S, tube: &Tube, histogram: &mut Histogram) {
        let class = tube
            .pair
            .iter()
            .position(|&side| side == self.group)
            .unwrap_or(2);
        let (counts, width) = (&mut histogram[class], tube.feet.len());
        for start in (0..self.rows.len()).step_by(64) {
            let mut near = u64::MAX >> (64 - (self.rows.len() - start).min(64));
            if class == 2 && self.group < self.by_cluster.len() {
                near &= !self.behind_own_wall(simd, tube, start);
            }
            for row in kernels::ones(near).map(|bit| start + bit) {
                let point = self.points.row(self.rows[row]);
                let is_inside = tube.holds(simd, &self.by_row[row * width..][..width], point);
                let bin = (tube.bin.at(simd, point) as u32 as usize).min(BINS - 1);
                counts[bin] += self.weight * u32::from(is_inside);
            }
        }
    }

    /// A mask of 64 rows. Most rows of a third cluster need only this one wall to be ruled out.
    #[inline(always)]
    fn behind_own_wall<S: Simd>(&self, simd: S, tube: &Tube, start: usize) -> u64 {
        let foot = f32x16::splat(simd, tube.feet[self.group]);
        let limit = f32x16::splat(simd, tube.limits[self.group]);
        let mut behind = 0;
        for offset in (0..64).step_by(PADDING) {
            let lanes = start + offset..start + offset + PADDING;
            let third = f32x16::from_slice(simd, &self.by_cluster[self.group][lanes.clone()]);
            let a = f32x16::from_slice(simd, &self.by_cluster[tube.pair[0]][lanes.clone()]);
            let b = f32x16::from_slice(simd, &self.by_cluster[tube.pair[1]][lanes]);
            behind |= towards(third, a, b, foot).simd_gt(limit).to_bitmask() << offset;
        }
        behind
    }
}
