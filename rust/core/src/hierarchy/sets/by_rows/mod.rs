//! Sets for complete linkage, and for means of plain distances.
//!
//! No shift changes the part of a distance that lies across the line. The linkage of those parts
//! bounds the dissimilarity of two groups from below, and follows for all pairs from one [`walk`] up
//! both trees. The few pairs that the bound does not dismiss are left to [`solve`], row by row.

mod solve;
mod walk;

use std::ops::Range;

use fearless_simd::{f64x8, prelude::*};

use super::forest::{Forest, Team};
use super::removed::Removed;
use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::kernels::LANES;
use crate::hierarchy::Linkage;
use crate::hierarchy::groups::{Groups, Lanes, distances};
use crate::{Result, vectorized};

/// The blocks of rows that share one pass over the other team.
const BLOCKS_PER_TASK: usize = 2;

/// What the groups of two teams remove from each line, given by its rows' projections.
pub fn removed(
    data: &Data,
    forest: &Forest,
    teams: [&Team; 2],
    lines: &[&[f64]],
    exec: &Exec,
) -> Result<Vec<Removed>> {
    let squares = squared_distances(data, teams, exec)?;
    let work = teams[0].nodes.len() * teams[1].nodes.len() * LANES * lines.len();
    exec.map(lines.iter(), work, |line| {
        let [from, to] = teams.map(|team| Side::new(forest.linkage, team, line));
        let squares = &squares;
        walk::removed(&Pair {
            forest,
            exec,
            squares,
            from,
            to,
        })
    })
}

fn squared_distances(data: &Data, teams: [&Team; 2], exec: &Exec) -> Result<Vec<Vec<Lanes>>> {
    let [from, to] =
        teams.map(|team| Groups::of_rows(data, team.rows.iter().copied(), team.rows.len()));
    let [blocks, others] = teams.map(|team| team.rows.len().div_ceil(LANES));
    let work = blocks * others * LANES * LANES * (data.features() + LANES);
    let tasks = exec.map((0..blocks).step_by(BLOCKS_PER_TASK), work, |first| {
        let blocks = first..blocks.min(first + BLOCKS_PER_TASK);
        let mut squares: Vec<_> = blocks
            .clone()
            .map(|_| Vec::with_capacity(others * LANES))
            .collect();
        vectorized!(simd => for other in 0..others {
            for (block, squares) in blocks.clone().zip(&mut squares) {
                let tile = distances(simd, to.block(other), from.block(block));
                squares.extend(tile.iter().map(|square| Lanes(square.to_array())));
            }
        });
        Ok(squares)
    })?;
    Ok(tasks.into_iter().flatten().collect())
}

/// Two teams, seen along one line.
struct Pair<'a> {
    forest: &'a Forest,
    exec: &'a Exec<'a>,
    /// The squared distances from each block of the first team's rows to each row of the second.
    squares: &'a [Vec<Lanes>],
    from: Side<'a>,
    to: Side<'a>,
}

/// A team, seen along one line.
struct Side<'a> {
    team: &'a Team,
    /// The first row of each node, among the team's.
    firsts: Vec<usize>,
    /// The least and greatest projection in each node for complete linkage, else its mean twice.
    lows: Vec<Lanes>,
    highs: Vec<Lanes>,
}

impl<'a> Side<'a> {
    fn new(linkage: Linkage, team: &'a Team, line: &[f64]) -> Self {
        let project = |extreme: fn(f64, f64) -> f64| {
            let join = |a, b, share| match linkage {
                Linkage::Complete => extreme(a, b),
                _ => a + share * (b - a),
            };
            let values = team.fold(|place| line[team.rows[place]], join);
            Lanes::pack(values.into_iter(), 0.0)
        };
        Self {
            team,
            firsts: team.fold(|place| place, |first, _, _| first),
            lows: project(f64::min),
            highs: project(f64::max),
        }
    }

    fn rows(&self, node: usize) -> Range<usize> {
        self.firsts[node]..self.firsts[node] + self.team.nodes[node].size
    }

    #[inline(always)]
    fn extent(&self, node: usize) -> (f64, f64) {
        let (block, lane) = (node / LANES, node % LANES);
        (self.lows[block][lane], self.highs[block][lane])
    }
}

/// The part of squared distances that does not lie along the line.
#[inline(always)]
fn across<S: Simd>(simd: S, squares: &Lanes, gaps: f64x8<S>) -> f64x8<S> {
    (-gaps).mul_add(gaps, squares.load(simd))
}
