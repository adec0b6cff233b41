//! The record of one run of Lloyd's algorithm, from which tests replay it.

use std::borrow::Cow;
use std::sync::OnceLock;

use super::blocks::{self, Rows};
use crate::data::Data;
use crate::exec::Exec;
use crate::kernels::{LANES, Panel};
use crate::{Result, vectorized};

/// Each wider frontier holds this many times more rows.
const WIDENING: usize = 8;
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

/// The rows of a step that are nearest to changing label.
#[derive(Default)]
pub struct Frontier {
    /// Every other row has at least this much slack.
    pub floor: f64,
    pub rows: Vec<u32>,
    pub labels: Vec<u32>,
    pub slacks: Vec<f64>,
}

impl Frontier {
    #[inline(always)]
    pub fn push(&mut self, row: u32, label: u32, slack: f64) {
        self.rows.push(row);
        self.labels.push(label);
        self.slacks.push(slack);
    }

    pub fn append(&mut self, mut later: Self) {
        self.rows.append(&mut later.rows);
        self.labels.append(&mut later.labels);
        self.slacks.append(&mut later.slacks);
    }

    /// The rows to keep of `rows`: none where replaying all of them is as cheap.
    pub fn target_size(rows: usize) -> usize {
        if rows < 256 { 0 } else { 8 * rows.isqrt() }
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
    frontier: Frontier,
    wider: [OnceLock<Frontier>; 2],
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
            wider: Default::default(),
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

    /// The frontier that the fit recorded for a step.
    pub fn frontier(&self, step: usize) -> &Frontier {
        &self.steps[step].frontier
    }

    /// A frontier that holds every row with less than `slack`, unless that is a good part of all.
    pub fn frontier_below(
        &self,
        data: &Data,
        step: usize,
        slack: f64,
        exec: &Exec,
    ) -> Result<Option<&Frontier>> {
        let (mut frontier, mut size) = (self.frontier(step), Frontier::target_size(data.rows()));
        for wider in &self.steps[step].wider {
            size *= WIDENING;
            if slack < frontier.floor || size == 0 || size / WIDENING > data.rows() / 4 {
                break;
            }
            frontier = match wider.get() {
                Some(frontier) => frontier,
                None => {
                    let found = self.find_frontier(data, step, size.min(data.rows() / 2), exec)?;
                    wider.get_or_init(|| found)
                }
            };
        }
        Ok((slack < frontier.floor).then_some(frontier))
    }

    fn find_frontier(
        &self,
        data: &Data,
        step: usize,
        size: usize,
        exec: &Exec,
    ) -> Result<Frontier> {
        let panel = Panel::new(self.centres(step).chunks(data.features()), data.features());
        let clusters = self.steps[step].members.len();
        let chunks = exec.map(data.chunks(), LANES * data.values().len(), |chunk| {
            let (rows, mut distances) = (Rows::Span(chunk), vec![[0.0; LANES]; clusters]);
            let mut slacks = Vec::with_capacity(rows.len());
            vectorized!(simd => for first in (0..rows.len()).step_by(LANES) {
                let block = rows.block(first);
                panel.squared_distances(simd, data.block(&block.rows), &mut distances);
                slacks.extend_from_slice(&blocks::nearest(simd, &distances).1[..block.count]);
            });
            Ok(slacks)
        })?;
        let slacks = chunks.concat();
        // A sample places the floor well enough.
        let stride = size / 128 + 1;
        let mut sample: Vec<_> = slacks.iter().copied().step_by(stride).collect();
        let floor = *sample
            .select_nth_unstable_by(size / stride, f64::total_cmp)
            .1;
        let (labels, mut rows) = (self.labels_after(step), Vec::new());
        vectorized!(simd => blocks::select_below(simd, &slacks, floor, 0, &mut rows));
        Ok(Frontier {
            floor,
            labels: rows.iter().map(|row| labels[*row as usize]).collect(),
            slacks: rows.iter().map(|row| slacks[*row as usize]).collect(),
            rows,
        })
    }

    /// The squared distances from each centre of a step to every row.
    pub fn columns(&self, data: &Data, step: usize) -> &[f64] {
        let centres = self.centres(step).chunks(data.features());
        (self.steps[step].columns).get_or_init(|| super::pairs::columns(data, centres))
    }
}
