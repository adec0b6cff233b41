//! The arms of a curve pile up at the ends of its chord, and would pass for two peaks.

use nalgebra::DVector;

use super::histogram::Histogram;
use super::tube::Tube;
use super::windows::{self, Windows};
use crate::valley::discriminant::Discriminant;
use crate::valley::points::{Affine, Points};
use crate::valley::split::Fold;
use crate::{Result, vectorized};

/// A bridge has at least this share of the thinner cluster's rows per unit of the axis,
const MIN_DENSITY: f64 = 0.3;
/// and at least this many training rows.
const MIN_ROWS: usize = 4;
const MAX_ROWS: usize = 4000;

/// If many rows cross the valley to one side of the axis, a wall that keeps the tube to them.
pub fn wall(
    points: Points,
    fold: &Fold,
    fit: &Discriminant,
    tube: &Tube,
    histogram: &Histogram,
    windows: &Windows,
) -> Result<Option<Affine>> {
    let sides = windows::sides(
        histogram,
        tube.pair.map(|side| &fold.training[side]),
        points.dims,
    );
    let density = sides.map(|side| side.rows() / (12_f64.sqrt() * side.spread));
    let crossing: u32 = histogram[..2]
        .iter()
        .flat_map(|counts| &counts[windows[1].clone()])
        .sum();
    let least = MIN_DENSITY * density[0].min(density[1]) * windows[1].len() as f64;
    // Other clusters that join the pair are a bridge, however thin they look along the axis.
    if tube.kin.len() == 2 && f64::from(crossing) < least {
        return Ok(None);
    }
    let parts = || tube.kin.iter().map(|&cluster| &fold.training[cluster]);
    let total: usize = parts()
        .map(|part| part.rows.len() * part.weight as usize)
        .sum();
    let mut members = [(); 3].map(|()| Vec::new());
    let mut sums = [(); 3].map(|()| vec![0.0_f32; points.row(0).len()]);
    vectorized!(simd => for part in parts() {
        for &row in part.rows.iter().step_by(total.div_ceil(MAX_ROWS * part.weight as usize)) {
            let point = points.row(row);
            let bin = tube.bin.at(simd, point) as usize;
            if let Some(window) = windows.iter().position(|bins| bins.contains(&bin)) {
                members[window].push(row);
                sums[window].iter_mut().zip(point).for_each(|(sum, x)| *sum += x);
            }
        }
    });
    if members[1].len() < MIN_ROWS || members.iter().any(Vec::is_empty) {
        return Ok(None);
    }
    let mean = |window: usize, j: usize| f64::from(sums[window][j]) / members[window].len() as f64;
    let mut offset = DVector::from_fn(points.dims, |j, _| {
        mean(1, j) - 0.5 * (mean(0, j) + mean(2, j))
    });
    let step = fit.centres.column(tube.pair[1]) - fit.centres.column(tube.pair[0]);
    offset -= step * tube.axis.dot(&offset);
    let outwards = fit.pooled(&tube.pair)?.solve(&offset);
    let dims = points.dims as f64;
    // Twice the 99.9% point of χ², or near it, which a straight bridge's offset would follow.
    let by_chance = 2.0 * (dims + 4.4 * dims.sqrt() + 6.0);
    let noise = members.each_ref().map(|rows| (rows.len() as f64).recip());
    if offset.dot(&outwards) <= by_chance * (noise[1] + 0.25 * (noise[0] + noise[2])) {
        return Ok(None);
    }
    let mut wall = Affine::new(outwards.as_slice(), 0.0);
    let mut heights = Vec::with_capacity(members[1].len());
    vectorized!(simd => for &row in &members[1] {
        heights.push(wall.at(simd, points.row(row)));
    });
    wall.intercept = -*heights
        .select_nth_unstable_by(members[1].len() / 4, f32::total_cmp)
        .1;
    Ok(Some(wall))
}
