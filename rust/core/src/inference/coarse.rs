//! Noticing when the gap between two clusters is only a gap between the values that data can take.
//!
//! A test takes an empty stretch at the boundary as evidence. Where rows bunch along the separating
//! direction, one population has such stretches too, and they grow with the bunches. Then only a
//! dip over whole steps is evidence, or a p-value too small for one empty step to explain.

use std::collections::BTreeSet;
use std::f64::consts::TAU;
use std::iter::successors;

use crate::compute::data::Data;
use crate::compute::kernels;
use crate::compute::partition::Partition;
use crate::line::Sides;
use crate::vectorized;

/// How many of the boundaries between two unions of clusters are looked at.
const BOUNDARIES: usize = 3;
/// Only the columns that differ most can leave their steps in the projection.
const COLUMNS: usize = 4;
/// The rows of each side from which a column's step is found.
const SAMPLE: usize = 32;
/// A prime above the number of rows, so that its multiples visit them all, out of order.
const STRIDE: u64 = 2_654_435_761;
/// Values this close, as a share of their range, are equal but for arithmetic done on them.
const ROUNDING: f64 = 1e-6;
/// The bins across that range, in words of 64.
const BIN_WORDS: usize = 251;
/// With fewer rows than this at each place, gaps are no longer than among continuous values.
const BUNCH: f64 = 1.75;
/// The least amplitude of a ripple that matters, and the least in its standard errors.
const RIPPLE: f64 = 0.1;
const RIPPLE_ERRORS: f64 = 2.0;
/// A step this long, as a share of the way between the means, shapes the boundary even if other
/// columns blur it: linkages follow it row by row.
const LONG_STEP: f64 = 0.25;
/// An empty step where one population would have m rows gives a log p of about −m.
const MARGIN: f64 = 2.0;
/// The standard errors by which a dip must lie below both clusters.
const DIP_ERRORS: f64 = 2.0;

/// The size of log p that a lattice could explain, or 0 if the data are not coarse at any boundary
/// that the comparison turns on: the closest between its sides, and either side's closest with any
/// cluster. `repeats` says whether equal rows are common, and `copies` by what factor the variance
/// already allows for them.
pub fn explained(
    data: &Data,
    partition: &Partition,
    sides: &Sides,
    repeats: bool,
    copies: f64,
) -> f64 {
    let closest = |from: &[usize], to: &[usize], count: usize| {
        let mut pairs = Vec::new();
        vectorized!(simd => for (a, b) in from.iter().flat_map(|a| to.iter().map(move |b| (*a, *b))) {
            let distance = kernels::squared_distance(simd, partition.mean(a), partition.mean(b));
            pairs.push((distance, [a.min(b), a.max(b)]));
        });
        pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
        pairs.into_iter().take(count).map(|(_, pair)| pair)
    };
    let outside = |side: &[usize]| {
        (0..partition.clusters())
            .filter(|k| !side.contains(k))
            .collect::<Vec<_>>()
    };
    let Sides { a, b } = sides;
    let mut pairs: BTreeSet<_> = closest(a, b, BOUNDARIES).collect();
    pairs.extend(
        [a, b]
            .into_iter()
            .flat_map(|side| closest(side, &outside(side), 1)),
    );
    pairs
        .into_iter()
        .map(|pair| MARGIN * bunch_at(data, partition, pair, repeats, copies))
        .fold(0.0, f64::max)
}

/// The rows at each step of the boundary between two clusters, if they bunch and do not dip there.
fn bunch_at(
    data: &Data,
    partition: &Partition,
    pair: [usize; 2],
    repeats: bool,
    copies: f64,
) -> f64 {
    let means = partition.mean(pair[0]).iter().zip(partition.mean(pair[1]));
    let difference: &[f64] = &means.map(|(a, b)| a - b).collect::<Vec<_>>();
    let members = pair.map(|cluster| move |row: usize| partition.labels[row] as usize == cluster);
    let rows = data.rows() as u64;
    let stride = STRIDE % rows;
    let next = move |row: &u64| Some(row + stride - if row + stride < rows { 0 } else { rows });
    let shuffled = || {
        successors(Some(0), next)
            .take(data.rows())
            .map(|row| row as usize)
    };
    let samples = members
        .iter()
        .flat_map(|member| shuffled().filter(|row| member(*row)).take(SAMPLE));
    let sample: Vec<_> = samples.map(|row| data.row(row)).collect();
    let mut columns: Vec<_> = (0..data.features()).collect();
    if columns.len() > COLUMNS {
        columns.select_nth_unstable_by(COLUMNS, |a, b| {
            difference[*b].abs().total_cmp(&difference[*a].abs())
        });
    }
    let steps = columns.iter().take(COLUMNS).filter_map(|&column| {
        Some(difference[column].abs() * step(sample.iter().map(|row| row[column]).collect())?)
    });
    let steps: Vec<_> = steps.filter(|step| *step > 0.0).collect();
    if steps.is_empty() && !repeats {
        return 0.0;
    }
    let sides = members.map(|member| {
        let mut places = Vec::new();
        vectorized!(simd => for row in (0..data.rows()).filter(|row| member(*row)) {
            places.push(kernels::dot(simd, data.row(row), difference));
        });
        places
    });
    let along = Along {
        means: sides
            .each_ref()
            .map(|side| side.iter().sum::<f64>() / side.len() as f64),
        places: sides.concat(),
    };
    let rippling = steps
        .into_iter()
        .filter(|step| along.ripples(*step))
        .reduce(f64::max);
    let bunches = rippling.map(|step| (step, along.rows_per_step(step)));
    match bunches.or_else(|| along.piles(copies)) {
        Some((step, rows)) if !along.dips(step) => rows,
        _ => 0.0,
    }
}

/// The distance from the commonest value to the next, if values repeat. One repeat may be chance.
fn step(mut values: Vec<f64>) -> Option<f64> {
    let ends = (f64::INFINITY, f64::NEG_INFINITY);
    let (least, most) = (values.iter()).fold(ends, |(a, b), x| (a.min(*x), b.max(*x)));
    let (range, rounding) = (most - least, ROUNDING * (most - least));
    // Continuous values seldom share even a coarse bin, and that spares the sort.
    let (mut bins, mut shared) = ([0_u64; BIN_WORDS], 0);
    for value in &values {
        let bin = ((value - least) / range * (64 * BIN_WORDS - 1) as f64) as usize;
        shared += bins[bin / 64] >> (bin % 64) & 1;
        bins[bin / 64] |= 1 << (bin % 64);
    }
    if shared < 2 {
        return None;
    }
    values.sort_unstable_by(f64::total_cmp);
    let groups = || values.chunk_by(|a, b| b - a <= rounding);
    if groups().count() + 1 >= values.len() {
        return None;
    }
    let commonest = groups().max_by_key(|equal| equal.len())?[0];
    let distances = values.iter().map(|value| (value - commonest).abs());
    distances
        .filter(|distance| *distance > 2.0 * rounding)
        .reduce(f64::min)
}

/// The rows of two clusters, projected on the difference in their means.
struct Along {
    places: Vec<f64>,
    means: [f64; 2],
}

impl Along {
    fn middle(&self) -> f64 {
        0.5 * (self.means[0] + self.means[1])
    }

    /// The half-width of a window: a quarter of the way between the means, or else one step.
    fn reach(&self, step: f64) -> f64 {
        step.max(0.25 * (self.means[0] - self.means[1]).abs())
    }

    /// The rows in a triangular window. Steps as long as its reach leave no mark on that count.
    fn count(&self, centre: f64, reach: f64) -> f64 {
        let weights = self
            .places
            .iter()
            .map(|place| 1.0 - (place - centre).abs() / reach);
        weights.map(|weight| weight.max(0.0)).sum()
    }

    fn rows_per_step(&self, step: f64) -> f64 {
        let reach = self.reach(step);
        self.count(self.middle(), reach) * step / reach
    }

    /// Whether rows bunch at multiples of a step.
    fn ripples(&self, step: f64) -> bool {
        if self.rows_per_step(step) < BUNCH {
            return false;
        } else if step > LONG_STEP * (self.means[0] - self.means[1]).abs() {
            return true;
        }
        let middle = self.middle();
        let phases = self
            .places
            .iter()
            .map(|place| libm::sincos(TAU * ((place - middle) / step).fract()));
        let (sines, cosines) = phases.fold((0.0, 0.0), |(s, c), (sin, cos)| (s + sin, c + cos));
        let rows = self.places.len() as f64;
        f64::hypot(sines, cosines) > (RIPPLE * rows).max(RIPPLE_ERRORS * rows.sqrt())
    }

    /// If the rows around the boundary stand in piles, the mean distance between those, and the
    /// height of the average row's pile.
    fn piles(&self, copies: f64) -> Option<(f64, f64)> {
        let (middle, reach) = (self.middle(), 2.0 * self.reach(0.0));
        let near = self
            .places
            .iter()
            .filter(|place| (*place - middle).abs() <= reach);
        let mut near: Vec<f64> = near.copied().collect();
        near.sort_unstable_by(f64::total_cmp);
        // Many continuous values crowd far closer than a sample of them.
        let piles: Vec<_> = near
            .chunk_by(|a, b| b - a <= ROUNDING.powi(2) * reach)
            .map(|pile| pile.len() as f64)
            .collect();
        let pairs: f64 = piles.iter().map(|height| height * height).sum();
        let height = pairs / near.len() as f64;
        (height > BUNCH * copies).then(|| (2.0 * reach / piles.len() as f64, height))
    }

    /// Whether fewer rows lie between the clusters than at either, by more than chance.
    fn dips(&self, step: f64) -> bool {
        let reach = self.reach(step);
        let valley = self.count(self.middle(), reach);
        let peak = self
            .count(self.means[0], reach)
            .min(self.count(self.means[1], reach));
        // The variance of such a count is two thirds of its mean.
        valley == 0.0 || peak - valley > DIP_ERRORS * (2.0 / 3.0 * (peak + valley)).sqrt()
    }
}
