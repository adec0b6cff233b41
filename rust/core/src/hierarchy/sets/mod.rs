//! Exact truncation sets, for lines on which every cluster moves as a whole.
//!
//! The clusters stay the same exactly when the merges below the cut do (Gao, Bien and Witten), and
//! the heights of those do not move. So any two groups that existed together must stay above the
//! highest merge of that time. Their dissimilarity is convex, so they remove one interval at most.

mod by_centres;
mod by_rows;
mod forest;
mod removed;

use self::forest::Forest;
use super::Hierarchy;
use crate::Result;
use crate::data::Data;
use crate::exec::Exec;
use crate::intervals::{Interval, IntervalSet};
use crate::line::Line;

/// What the lines of one comparison share.
pub struct Sets<'a> {
    data: &'a Data,
    forest: Forest,
    exec: &'a Exec<'a>,
}

impl<'a> Sets<'a> {
    /// For clusters that move at `rates`.
    pub fn new(hierarchy: &'a Hierarchy, rates: &[f64], exec: &'a Exec) -> Result<Self> {
        let (data, forest) = (&hierarchy.data, Forest::new(hierarchy, rates));
        Ok(Self { data, forest, exec })
    }

    /// The truncation set of each line.
    pub fn along(&self, lines: &[Line]) -> Result<Vec<IntervalSet>> {
        let Self { data, forest, exec } = self;
        let find = if forest.linkage.needs_matrix() {
            by_rows::removed
        } else {
            by_centres::removed
        };
        let whole = |line: &Line| Interval::new(line.start, f64::INFINITY).into();
        let mut sets: Vec<IntervalSet> = lines.iter().map(whole).collect();
        for (index, to) in forest.teams.iter().enumerate() {
            for from in &forest.teams[..index] {
                let removed = find(data, forest, [from, to], lines, exec)?;
                for ((removed, line), set) in removed.iter().zip(lines).zip(&mut sets) {
                    removed.cut(set, (from.rate - to.rate) * line.speed);
                }
            }
        }
        Ok(sets)
    }
}
