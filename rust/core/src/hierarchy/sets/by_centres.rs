//! Sets for the linkages whose dissimilarity is a quadratic in the shift.
//!
//! Two centres must stay a radius apart. The slack, their squared distance less the squared radius,
//! is the same for every line. With `gap` the difference of their projections, a line removes the
//! shifts within √(gap² − slack) of −gap. So one pass over the pairs serves all lines.

use fearless_simd::{f64x8, prelude::*};

use super::forest::{Forest, Team};
use super::removed::Removed;
use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::kernels::LANES;
use crate::hierarchy::Linkage;
use crate::hierarchy::groups::{Groups, Lanes, distances};
use crate::line::intervals::Interval;
use crate::{Result, vectorized};

const MOST_TASKS: usize = 16;
/// The blocks of one team that share a pass over the other.
const BLOCKS_PER_PASS: usize = 4;

/// What the groups of two teams remove from each line, given by its rows' projections.
pub fn removed(
    data: &Data,
    forest: &Forest,
    teams: [&Team; 2],
    lines: &[&[f64]],
    exec: &Exec,
) -> Result<Vec<Removed>> {
    let [from, to] = teams.map(|team| Side::new(data, forest.linkage, team, lines));
    let pair = Pair {
        forest,
        from,
        to,
        exec,
    };
    // The latest groups remove the widest intervals. Once those are known, the rest are dismissed
    // quickly, so they go first and every task starts from their result.
    let blocks: Vec<usize> = (0..pair.from.lives.len()).rev().collect();
    let mut all = vec![Removed::new(); lines.len()];
    pair.pass(&blocks[..1], &mut all)?;
    let passes = blocks[1..].chunks(BLOCKS_PER_PASS);
    let work = teams[0].nodes.len() * teams[1].nodes.len() * (data.features() + lines.len());
    let tasks = (work >> 18).clamp(1, MOST_TASKS);
    let found = exec.map(0..tasks, work, |task| {
        let mut removed = all.clone();
        for blocks in passes.clone().skip(task).step_by(tasks) {
            pair.pass(blocks, &mut removed)?;
        }
        Ok(removed)
    })?;
    for removed in found {
        all.iter_mut()
            .zip(removed)
            .for_each(|(all, more)| all.extend(&more));
    }
    Ok(all)
}

/// A team, seen along every line.
struct Side<'a> {
    team: &'a Team,
    groups: Groups,
    /// For each block, the projections of its centres on each line.
    projections: Vec<Lanes>,
    /// For each block, the first and last step at which any of its groups existed.
    lives: Vec<(usize, usize)>,
}

impl<'a> Side<'a> {
    fn new(data: &Data, linkage: Linkage, team: &'a Team, lines: &[&[f64]]) -> Self {
        let mut groups = Groups::of_rows(data, team.rows.iter().copied(), team.nodes.len());
        for (slot, union) in (team.rows.len()..).zip(&team.unions) {
            let sizes = union.parts.map(|part| team.nodes[part].size as f64);
            groups.set_union(slot, union.parts, sizes, linkage);
        }
        let mut projections = vec![Lanes::default(); team.peaks.len() * lines.len()];
        for (index, line) in lines.iter().enumerate() {
            let mean = |a, b, share| a + share * (b - a);
            let values = team.fold(|place| line[team.rows[place]], mean);
            for (block, values) in values.chunks(LANES).enumerate() {
                projections[block * lines.len() + index][..values.len()].copy_from_slice(values);
            }
        }
        let lives = team.nodes.chunks(LANES).map(|nodes| {
            let lives = nodes.iter().map(|node| &node.life);
            lives.fold((usize::MAX, 0), |(a, b), life| {
                (a.min(life.start), b.max(life.end))
            })
        });
        Self {
            team,
            groups,
            projections,
            lives: lives.collect(),
        }
    }
}

struct Pair<'a> {
    forest: &'a Forest,
    from: Side<'a>,
    to: Side<'a>,
    exec: &'a Exec<'a>,
}

impl Pair<'_> {
    /// Compares some blocks of the first team with all of the second.
    fn pass(&self, blocks: &[usize], removed: &mut [Removed]) -> Result<()> {
        for (to, to_life) in self.to.lives.iter().enumerate().rev() {
            if to % 256 == 0 {
                self.exec.check()?;
            }
            vectorized!(simd => for &from in blocks {
                let life = self.from.lives[from];
                if life.0 < to_life.1 && to_life.0 < life.1 {
                    self.compare(simd, from, to, removed);
                }
            });
        }
        Ok(())
    }

    #[inline(always)]
    fn compare<S: Simd>(&self, simd: S, from: usize, to: usize, removed: &mut [Removed]) {
        let (first, second) = (&self.from.groups, &self.to.groups);
        let mut sums = distances(simd, first.block(from), second.block(to));
        let mut slacks = sums;
        for lane in 0..LANES {
            sums[lane] += second.spreads[to].load(simd) + first.spreads[from][lane];
            let divisors = second.divisors[to].load(simd) + first.divisors[from][lane];
            // The lower peak is the threshold, or with inversions a bound on it.
            let peaks = self.to.team.peaks[to]
                .load(simd)
                .min(self.from.team.peaks[from][lane]);
            slacks[lane] = sums[lane] - peaks * divisors;
        }
        let lines = removed.len();
        let starts = &self.from.projections[from * lines..][..lines];
        let ends = &self.to.projections[to * lines..][..lines];
        for ((starts, ends), removed) in starts.iter().zip(ends).zip(removed) {
            let ends = ends.load(simd);
            let mut excesses = slacks;
            let mut most = f64x8::splat(simd, 0.0);
            for lane in 0..LANES {
                let meetings = ends - starts[lane];
                excesses[lane] = meetings.mul_sub(meetings, slacks[lane]);
                most = most.max(excesses[lane]);
            }
            if !most.simd_gt(0.0).any_true() {
                continue;
            }
            for lane in 0..LANES {
                let (meetings, reaches) = (ends - starts[lane], excesses[lane].sqrt());
                let (low, high) = (meetings - reaches, meetings + reaches);
                let mut lanes = excesses[lane].simd_gt(0.0).to_bitmask();
                while let Some((other, _)) = removed.next_uncovered(&mut lanes, low, high) {
                    let nodes = (from * LANES + lane, to * LANES + other);
                    self.remove(nodes, sums[lane][other], meetings[other], removed);
                }
            }
        }
    }

    /// Removes the interval of two nodes, whose projections meet at the shift `meeting`.
    #[cold]
    fn remove(&self, (from, to): (usize, usize), sum: f64, meeting: f64, removed: &mut Removed) {
        let height = self
            .forest
            .threshold(&self.from.team.nodes[from], &self.to.team.nodes[to]);
        let divisor = self.from.groups.terms(from).1 + self.to.groups.terms(to).1;
        let excess = meeting.mul_add(meeting, height * divisor - sum);
        if height > 0.0 && excess > 0.0 {
            removed.insert(Interval::new(
                meeting - excess.sqrt(),
                meeting + excess.sqrt(),
            ));
        }
    }
}
