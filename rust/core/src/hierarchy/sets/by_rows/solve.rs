//! The interval that two groups remove, from the distances between their rows.

use std::ops::Range;

use fearless_simd::{f64x8, prelude::*};

use super::{Pair, Side, across};
use crate::compute::kernels::LANES;
use crate::hierarchy::groups::Lanes;
use crate::hierarchy::sets::removed::Removed;
use crate::hierarchy::{Linkage, Weights};
use crate::line::intervals::Interval;
use crate::line::quadratic::Quadratic;
use crate::{Result, vectorized};

/// The error in a mean distance, as a share of it, that an end may stand for.
const TOLERANCE: f64 = 1e-10;
/// A step does at least as well as Newton's, which at worst halves the distance to the end.
const MOST_STEPS: usize = 64;
/// Pairs of rows that take well under a millisecond.
const UNCHECKED_PAIRS: usize = 1 << 12;

/// Two nodes, and an interval that holds all the shifts at which they are closer than `height`.
pub struct Candidate {
    pub from: usize,
    pub to: usize,
    pub height: f64,
    pub bracket: Interval,
}

impl Pair<'_> {
    /// Adds to `removed` whatever it lacks of the candidate's interval.
    pub fn solve(&self, mut candidate: Candidate, removed: &mut Removed) -> Result<()> {
        candidate.bracket = removed.trim(candidate.bracket);
        if !candidate.bracket.is_empty() {
            self.check(&candidate)?;
            removed.insert(match self.forest.linkage {
                Linkage::Complete => vectorized!(simd => self.solve_maximum(simd, &candidate)),
                _ => self.solve_mean(&candidate, removed)?,
            });
        }
        Ok(())
    }

    fn check(&self, candidate: &Candidate) -> Result<()> {
        let pairs = self.from.rows(candidate.from).len() * self.to.rows(candidate.to).len();
        if pairs > UNCHECKED_PAIRS {
            self.exec.check()
        } else {
            Ok(())
        }
    }

    /// The shifts in the bracket at which all rows are within the height of each other.
    #[inline(always)]
    fn solve_maximum<S: Simd>(&self, simd: S, candidate: &Candidate) -> Interval {
        let (rows, mut interval) = (self.from.rows(candidate.from), candidate.bracket);
        for block in blocks_of(&rows) {
            let starts = self.from.lows[block].load(simd);
            let mut low = f64x8::splat(simd, interval.low);
            let mut high = f64x8::splat(simd, interval.high);
            for row in self.to.rows(candidate.to) {
                let meetings = -starts + self.to.extent(row).0;
                let slacks = self.squares[block][row].load(simd) - candidate.height;
                let reach = meetings.mul_sub(meetings, slacks).max(0.0).sqrt();
                (low, high) = (low.max(meetings - reach), high.min(meetings + reach));
            }
            for lane in (0..LANES).filter(|lane| rows.contains(&(block * LANES + lane))) {
                interval = interval.intersect(Interval::new(low[lane], high[lane]));
            }
            if interval.is_empty() {
                break;
            }
        }
        interval
    }

    /// The shifts in the bracket at which the mean distance is below the height. It closes in on
    /// each end from outside.
    fn solve_mean(&self, candidate: &Candidate, removed: &Removed) -> Result<Interval> {
        let (rows, others) = (self.from.rows(candidate.from), self.to.rows(candidate.to));
        let (linkage, blocks) = (self.forest.linkage, blocks_of(&rows));
        let slots = blocks.start * LANES..blocks.end * LANES;
        let weights = Lanes::pack(
            slots.map(|row| self.from.weight(linkage, candidate.from, row)),
            0.0,
        );
        let other = |row| {
            (
                self.to.extent(row).0,
                self.to.weight(linkage, candidate.to, row),
            )
        };
        let ends: Vec<(f64, f64)> = others.clone().map(other).collect();
        let means_at = |shift: f64| {
            let mut means = [0.0; 5];
            for (block, weights) in blocks.clone().zip(&weights) {
                let squares = &self.squares[block][others.clone()];
                vectorized!(simd => {
                    let sums = sums(simd, self.from.lows[block].load(simd), squares, &ends, shift);
                    for (mean, sum) in means.iter_mut().zip(sums) {
                        *mean += (sum * weights.load(simd)).reduce_sum();
                    }
                });
            }
            Expansion(means)
        };

        let (height, mut bracket) = (candidate.height, candidate.bracket);
        for upper in [false, true] {
            for _ in 0..MOST_STEPS {
                self.check(candidate)?;
                let shift = if upper { bracket.high } else { bracket.low };
                let (expansion, before) = (means_at(shift), bracket);
                let (inner, found) = expansion.close_in(height, upper);
                bracket = removed.trim(bracket.intersect(inner.shifted(shift)));
                if bracket.is_empty() {
                    return Ok(bracket);
                } else if found || bracket == before {
                    break;
                }
            }
        }
        Ok(bracket)
    }
}

/// Over the pairs of rows, with distances d that change at rates c, the means of
/// d, c, c², (1 − c²)/d and 1/d².
struct Expansion([f64; 5]);

impl Expansion {
    /// The further shifts y at which the mean may be below `height`, and whether their lower or
    /// `upper` end is the true one.
    fn close_in(&self, height: f64, upper: bool) -> (Interval, bool) {
        let [distance, slope, squared_slope, curvature, inverse_square] = self.0;
        // A distance becomes the length of (d + cy, y√(1 − c²)), and the length of the mean of those
        // is at most their mean length. 1 − c² stands in for its root, which is larger.
        let bound = Quadratic {
            constant: (distance - height) * (distance + height),
            linear: 2.0 * distance * slope,
            square: slope.powi(2) + (1.0 - squared_slope).powi(2),
        };
        let taylor = Quadratic {
            constant: distance - height,
            linear: slope,
            square: curvature.max(0.0) / 2.0,
        };
        let ([mut outer, _], [close, _]) = (bound.negative(), taylor.negative());
        let (end, step) = if upper {
            (&mut outer.high, close.high)
        } else {
            (&mut outer.low, close.low)
        };
        // Taylor's quadratic is within |y|³/3d² of a distance, for any y.
        let found =
            !close.is_empty() && step.abs().powi(3) * inverse_square / 3.0 <= TOLERANCE * height;
        if found {
            *end = step;
        }
        (outer, found)
    }
}

impl Side<'_> {
    /// What a row counts for in a node; 0 if it is not among the node's rows.
    fn weight(&self, linkage: Linkage, node: usize, row: usize) -> f64 {
        let nodes = &self.team.nodes;
        match linkage {
            _ if !self.rows(node).contains(&row) => 0.0,
            Linkage::Mean(Weights::Equal) => {
                libm::scalbn(1.0, -((nodes[row].depth - nodes[node].depth) as i32))
            }
            _ => 1.0 / nodes[node].size as f64,
        }
    }
}

fn blocks_of(rows: &Range<usize>) -> Range<usize> {
    rows.start / LANES..rows.end.div_ceil(LANES)
}

/// The sums of an [`Expansion`] for a block of rows that are moved by `shift`, over some other
/// rows, given as (projection, weight).
#[inline(always)]
fn sums<S: Simd>(
    simd: S,
    starts: f64x8<S>,
    squares: &[Lanes],
    others: &[(f64, f64)],
    shift: f64,
) -> [f64x8<S>; 5] {
    let mut sums = [f64x8::splat(simd, 0.0); 5];
    for (squares, &(projection, weight)) in squares.iter().zip(others) {
        let gaps = starts - projection;
        let (across, along) = (across(simd, squares, gaps).max(0.0), gaps + shift);
        let distances = along.mul_add(along, across).max(f64::MIN_POSITIVE).sqrt();
        // Division would wait for the unit that takes the roots. The estimate has 8 bits or more,
        // and each refinement doubles them.
        let mut inverses = distances.approximate_recip();
        for _ in 0..3 {
            inverses = (-distances)
                .mul_add(inverses, 1.0)
                .mul_add(inverses, inverses);
        }
        let slopes = along * inverses;
        let (shares, steepness) = (inverses * weight, slopes * slopes);
        sums[0] = distances.mul_add(weight, sums[0]);
        sums[1] = slopes.mul_add(weight, sums[1]);
        sums[2] = steepness.mul_add(weight, sums[2]);
        sums[3] = (-steepness + 1.0).mul_add(shares, sums[3]);
        sums[4] = inverses.mul_add(shares, sums[4]);
    }
    sums
}
