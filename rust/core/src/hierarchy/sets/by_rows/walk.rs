//! Lower bounds for every two groups of two teams, by one walk up the trees of both.
//!
//! A bound is the greatest squared distance across the line for complete linkage, and otherwise the
//! mean distance across it. The walk is limited by the cache, so it holds bounds in single
//! precision, relative to the highest merge, and raises the heights by more than all its rounding.

use fearless_simd::{f32x16, f64x8, prelude::*};

use super::solve::Candidate;
use super::{Pair, across};
use crate::compute::kernels::{self, LANES};
use crate::hierarchy::Linkage;
use crate::hierarchy::sets::removed::Removed;
use crate::{Result, vectorized};

/// The pairs that wait to be solved, so that the widest can go first and spare the others.
const MOST_PENDING: usize = 1 << 14;
const WIDE: usize = 2 * LANES;
/// Relative squared distances between this and its inverse neither underflow nor overflow.
const TINY: f64 = 1e-36;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Bounds([f32; WIDE]);

impl Bounds {
    #[inline(always)]
    fn load<S: Simd>(&self, simd: S) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.0)
    }
}

pub fn removed(pair: &Pair) -> Result<Removed> {
    match pair.forest.linkage {
        Linkage::Complete => Walk::<true>::new(pair).run(),
        _ => Walk::<false>::new(pair).run(),
    }
}

struct Walk<'a, const COMPLETE: bool> {
    pair: &'a Pair<'a>,
    /// The height that counts as 1.
    unit: f64,
    /// The factor that covers rounding.
    margin: f64,
    /// The raised peaks of the second team's nodes.
    peaks: Vec<Bounds>,
    removed: Removed,
    pending: Vec<Candidate>,
}

impl<'a, const COMPLETE: bool> Walk<'a, COMPLETE> {
    fn new(pair: &'a Pair) -> Self {
        let nodes = || pair.from.team.nodes.iter().chain(&pair.to.team.nodes);
        let depth = nodes().map(|node| node.depth).max().unwrap_or(0);
        let mut walk = Self {
            pair,
            unit: nodes().map(|node| node.peak).fold(1e-150, f64::max),
            margin: 1.0 + (4 * depth + 4) as f64 * f64::from(f32::EPSILON),
            peaks: vec![Bounds::default(); pair.to.team.nodes.len().div_ceil(WIDE)],
            removed: Removed::new(),
            pending: Vec::new(),
        };
        for (index, node) in pair.to.team.nodes.iter().enumerate() {
            walk.peaks[index / WIDE].0[index % WIDE] = walk.raised(node.peak);
        }
        walk
    }

    fn raised(&self, peak: f64) -> f32 {
        let floor = if peak > 0.0 { TINY.sqrt() } else { 0.0 };
        (peak / self.unit * self.margin + floor) as f32
    }

    /// Goes up the first team's trees, with the bounds from each node to all of the second's.
    fn run(mut self) -> Result<Removed> {
        let (from, blocks) = (self.pair.from.team, self.peaks.len());
        let fresh = || vec![Bounds::default(); blocks];
        let mut by_node = vec![Bounds::default(); blocks * WIDE];
        let mut by_row: [Vec<Bounds>; WIDE] = std::array::from_fn(|_| fresh());
        let (mut finished, mut spare) = (Vec::<Vec<Bounds>>::new(), Vec::new());
        let mut unions = (from.rows.len()..).zip(&from.unions).peekable();
        for row in 0..from.rows.len() {
            if row % WIDE == 0 {
                vectorized!(simd => {
                    self.bound_rows(simd, row / LANES, &mut by_node);
                    transpose(simd, &by_node, &mut by_row);
                });
            }
            let mut node = row;
            let bounds = &mut by_row[row % WIDE];
            vectorized!(simd => loop {
                self.screen(simd, node, bounds);
                let Some((next, union)) = unions.next_if(|(_, union)| union.parts[1] == node) else {
                    break;
                };
                let first = finished.pop().expect("the first part came before");
                let share = union.share;
                for (first, second) in first.iter().zip(bounds.iter_mut()) {
                    *second = Self::join(simd, first, second, share);
                }
                spare.push(first);
                node = next;
            });
            if from.nodes[node].depth > 0 {
                finished.push(std::mem::replace(bounds, spare.pop().unwrap_or_else(fresh)));
            }
            if row % 256 == 0 {
                self.pair.exec.check()?;
            }
            if self.pending.len() > MOST_PENDING || row + 1 == from.rows.len() {
                self.pending
                    .sort_unstable_by_key(|candidate| candidate.height.to_bits());
                while let Some(candidate) = self.pending.pop() {
                    self.pair.solve(candidate, &mut self.removed)?;
                }
            }
        }
        Ok(self.removed)
    }

    /// The bounds for a union, from those for its parts.
    #[inline(always)]
    fn join<S: Simd>(simd: S, a: &Bounds, b: &Bounds, share: f64) -> Bounds {
        let (a, b) = (a.load(simd), b.load(simd));
        let joined = if COMPLETE {
            a.max(b)
        } else {
            a * (1.0 - share) as f32 + b * share as f32
        };
        Bounds(joined.to_array())
    }

    /// Finds the bounds from two blocks of rows to every node of the second team.
    #[inline(always)]
    fn bound_rows<S: Simd>(&self, simd: S, block: usize, by_node: &mut [Bounds]) {
        let Pair {
            from, to, squares, ..
        } = self.pair;
        let scale = self.unit.powi(if COMPLETE { -1 } else { -2 });
        let next = (block + 1).min(squares.len() - 1);
        let starts = [from.lows[block].load(simd), from.lows[next].load(simd)];
        let rows = by_node[..to.team.rows.len()]
            .iter_mut()
            .zip(squares[block].iter().zip(&squares[next]));
        for (row, (bounds, (first, second))) in rows.enumerate() {
            let end = to.lows[row / LANES][row % LANES];
            let first = across(simd, first, starts[0] - end) * scale;
            let second = across(simd, second, starts[1] - end) * scale;
            let squares = first.narrow(second).max(0.0).min(TINY.recip() as f32);
            if COMPLETE { squares } else { squares.sqrt() }.store_array(&mut bounds.0);
        }
        for (node, union) in (to.team.rows.len()..).zip(&to.team.unions) {
            let [a, b] = union.parts;
            by_node[node] = Self::join(simd, &by_node[a], &by_node[b], union.share);
        }
    }

    /// Looks among the pairs with the node `from` for those whose bound is below their height.
    #[inline(always)]
    fn screen<S: Simd>(&mut self, simd: S, from: usize, bounds: &[Bounds]) {
        let peak = self.raised(self.pair.from.team.nodes[from].peak);
        const AT_ONCE: usize = u64::BITS as usize;
        for first in (0..bounds.len()).step_by(AT_ONCE) {
            let blocks = first..bounds.len().min(first + AT_ONCE);
            let (some, peaks) = (&bounds[blocks.clone()], &self.peaks[blocks]);
            let mut close = 0_u64;
            for index in (0..some.len()).rev() {
                let under = some[index]
                    .load(simd)
                    .simd_lt(peaks[index].load(simd).min(peak));
                close = 2 * close + u64::from(under.any_true());
            }
            for block in kernels::ones(close).map(|bit| first + bit) {
                let (bounds, heights) = (
                    bounds[block].load(simd).widen(),
                    self.peaks[block].load(simd).min(peak).widen(),
                );
                self.set_aside(simd, from, 2 * block, bounds.0, heights.0);
                self.set_aside(simd, from, 2 * block + 1, bounds.1, heights.1);
            }
        }
    }

    /// Keeps the pairs of the node `from` with a block that may remove something new.
    #[inline(always)]
    fn set_aside<S: Simd>(
        &mut self,
        simd: S,
        from: usize,
        block: usize,
        bounds: f64x8<S>,
        heights: f64x8<S>,
    ) {
        let close = bounds.simd_lt(heights);
        if !close.any_true() {
            return;
        }
        let (side, to) = (&self.pair.from, &self.pair.to);
        let (least, most) = side.extent(from);
        let (first, last) = (
            to.lows[block].load(simd) - most,
            to.highs[block].load(simd) - least,
        );
        let (bounds, heights) = (bounds * self.unit, heights * self.unit);
        let (low, high) = if COMPLETE {
            // The rows that attain the bound meet somewhere between the first and the last to meet.
            let (reach, full) = ((heights - bounds).sqrt(), heights.sqrt());
            (
                (first - reach).max(last - full),
                (last + reach).min(first + full),
            )
        } else {
            // Minkowski's inequality extends the bound on a mean to any shift.
            let reach = ((heights - bounds) * (heights + bounds)).sqrt();
            (first - reach, last + reach)
        };
        let mut lanes = (close & low.simd_lt(high)).to_bitmask();
        while let Some((lane, bracket)) = self.removed.next_uncovered(&mut lanes, low, high) {
            let other = block * LANES + lane;
            let height = self
                .pair
                .forest
                .threshold(&side.team.nodes[from], &to.team.nodes[other]);
            if height > 0.0 {
                self.pending.push(Candidate {
                    from,
                    to: other,
                    height,
                    bracket,
                });
            }
        }
    }
}

#[inline(always)]
fn transpose<S: Simd>(simd: S, by_node: &[Bounds], by_row: &mut [Vec<Bounds>; WIDE]) {
    for (index, bounds) in by_node.as_chunks::<WIDE>().0.iter().enumerate() {
        let mut tile = [f32x16::splat(simd, 0.0); WIDE];
        for lane in 0..WIDE {
            tile[lane] = bounds[lane].load(simd);
        }
        for _ in 0..WIDE.ilog2() {
            let before = tile;
            for pair in 0..LANES {
                (tile[2 * pair], tile[2 * pair + 1]) =
                    before[pair].interleave(before[pair + LANES]);
            }
        }
        for lane in 0..WIDE {
            tile[lane].store_array(&mut by_row[lane][index].0);
        }
    }
}
