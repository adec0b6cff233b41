//! The record of one run of Lloyd's algorithm, from which tests replay it.

use std::borrow::Cow;
use std::sync::OnceLock;

use super::frontier::{Frontier, cached};
use super::pairs;
use crate::Result;
use crate::compute::data::Data;
use crate::compute::exec::Exec;

/// The labels of every step are kept, once asked for, up to this many rows.
const MAX_KEPT_LABELS: usize = 1 << 15;

/// A row that changes cluster.
#[derive(Clone, Copy)]
pub struct Move {
    pub row: u32,
    pub from: u32,
    pub to: u32,
}

/// A cluster's size, and a 64-bit fingerprint of its rows that stands for them in comparisons.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Members {
    pub size: i64,
    fingerprint: u64,
}

impl Members {
    /// A cluster of one row. The fingerprint is SplitMix64's mixing of its index.
    #[inline(always)]
    pub fn of(row: u32) -> Self {
        let mut bits = (u64::from(row) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self {
            size: 1,
            fingerprint: bits ^ (bits >> 31),
        }
    }

    /// Adds other rows, or with `sign` −1 takes them away.
    #[inline(always)]
    pub fn add(&mut self, other: Self, sign: i64) {
        self.size += sign * other.size;
        let change = other.fingerprint.wrapping_mul(sign as u64);
        self.fingerprint = self.fingerprint.wrapping_add(change);
    }
}

impl Move {
    /// The clusters that gain and lose the row, with the sign of the change.
    #[inline(always)]
    pub fn changes(self) -> [(usize, f64); 2] {
        [(self.to as usize, 1.0), (self.from as usize, -1.0)]
    }

    #[inline(always)]
    pub fn apply(self, members: &mut [Members]) {
        let row = Members::of(self.row);
        members[self.to as usize].add(row, 1);
        members[self.from as usize].add(row, -1);
    }
}

/// One assignment of every row.
pub struct Step {
    /// The clusters after it.
    pub members: Vec<Members>,
    /// Their means, which are the next step's centres.
    pub means: Vec<f64>,
    /// How its labels differ from the step before; empty for the first.
    pub moves: Vec<Move>,
    /// The rows that it gave to emptied clusters.
    pub refills: Vec<Move>,
    pub frontier: Frontier,
    labels: OnceLock<Vec<u32>>,
    columns: OnceLock<Vec<f64>>,
}

impl Step {
    pub fn new(
        (members, means): (Vec<Members>, Vec<f64>),
        moves: Vec<Move>,
        refills: Vec<Move>,
        frontier: Frontier,
    ) -> Self {
        Self {
            members,
            means,
            moves,
            refills,
            frontier,
            labels: OnceLock::new(),
            columns: OnceLock::new(),
        }
    }
}

/// A run, from its starting centres to its last labels.
pub struct Run {
    pub start: Vec<f64>,
    pub steps: Vec<Step>,
    pub labels: Vec<u32>,
    pub converged: bool,
    /// The sum of squared distances to the centres of the last step.
    pub inertia: f64,
}

impl Run {
    pub fn last(&self) -> usize {
        self.steps.len() - 1
    }

    /// The centres to which a step assigned rows.
    pub fn centres(&self, step: usize) -> &[f64] {
        (step.checked_sub(1)).map_or(&self.start, |before| &self.steps[before].means)
    }

    /// The labels after a step.
    pub fn labels_after(&self, step: usize) -> Cow<'_, [u32]> {
        let rewind = || {
            let mut labels = self.labels.clone();
            for moved in self.steps[step + 1..]
                .iter()
                .rev()
                .flat_map(|step| &step.moves)
            {
                labels[moved.row as usize] = moved.from;
            }
            labels
        };
        if step == self.last() {
            Cow::Borrowed(&self.labels)
        } else if self.labels.len() <= MAX_KEPT_LABELS {
            Cow::Borrowed(self.steps[step].labels.get_or_init(rewind))
        } else {
            Cow::Owned(rewind())
        }
    }

    /// The squared distances from each centre of a step to every row.
    pub fn columns(&self, data: &Data, step: usize, exec: &Exec) -> Result<&[f64]> {
        let centres = self.centres(step).chunks(data.features());
        Ok(cached(&self.steps[step].columns, || {
            pairs::columns(data, centres, exec)
        })?)
    }
}
