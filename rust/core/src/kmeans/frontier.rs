//! The rows of a recorded step that are nearest to changing label.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::blocks::{self, Rows};
use super::boundary::Boundary;
use super::judge::Slide;
use super::run::Run;
use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::kernels::{LANES, Panel};
use crate::{Result, vectorized};

/// Each wider frontier holds this many times more rows.
const WIDENING: usize = 6;
/// Building a screen costs about as much as judging its rows this many times.
const SCREEN_COST: usize = 8;
/// Frontiers of one width take at most about this much over all steps.
const MAX_BYTES: usize = 1 << 28;

/// Every row with less slack than a floor.
#[derive(Default)]
pub struct Frontier {
    pub floor: f64,
    pub rows: Vec<u32>,
    pub labels: Vec<u32>,
    pub slacks: Vec<f64>,
    /// How many of its rows were judged without a screen.
    pub judged: AtomicUsize,
    boundary: OnceLock<Option<Boundary>>,
    wider: OnceLock<Box<Frontier>>,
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

    /// The rows that a fit should record of `rows`: none where replaying all is as cheap.
    pub fn target_size(rows: usize) -> usize {
        if rows < 256 { 0 } else { 8 * rows.isqrt() }
    }
}

impl Run {
    /// A step's narrowest frontier with every row of less than `slack`, if one is worth keeping.
    pub fn frontier_below(
        &self,
        data: &Data,
        step: usize,
        slack: f64,
        exec: &Exec,
    ) -> Result<Option<&Frontier>> {
        let (mut frontier, mut size) = (
            &self.steps[step].frontier,
            Frontier::target_size(data.rows()),
        );
        while slack >= frontier.floor {
            size = data.rows().min(size * WIDENING);
            if size == 0 || slack >= data.radius() || 16 * size * self.steps.len() > MAX_BYTES {
                return Ok(None);
            }
            frontier = cached(&frontier.wider, || {
                self.find_frontier(data, step, size, exec).map(Box::new)
            })?;
        }
        Ok(Some(frontier))
    }

    /// The screen for one of a step's frontiers, once the rows that were judged for want of it
    /// have cost about as much as building it, and if there is room.
    pub fn boundary<'a>(
        &self,
        slide: &Slide,
        step: usize,
        frontier: &'a Frontier,
    ) -> Result<Option<&'a Boundary>> {
        if frontier.judged.load(Ordering::Relaxed) < SCREEN_COST * frontier.rows.len() {
            return Ok(None);
        }
        let file = || Boundary::new(slide, frontier, self.centres(step));
        Ok(cached(&frontier.boundary, file)?.as_ref())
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
        let floor = match size / stride + 1 < sample.len() {
            true => {
                *sample
                    .select_nth_unstable_by(size / stride, f64::total_cmp)
                    .1
            }
            false => f64::INFINITY,
        };
        let (labels, mut rows) = (self.labels_after(step), Vec::new());
        vectorized!(simd => blocks::select_below(simd, &slacks, floor, 0, &mut rows));
        Ok(Frontier {
            floor,
            labels: rows.iter().map(|row| labels[*row as usize]).collect(),
            slacks: rows.iter().map(|row| slacks[*row as usize]).collect(),
            rows,
            ..Frontier::default()
        })
    }
}

/// The cell's value, made if need be. Threads may race to make it, so that none waits unstoppably.
pub fn cached<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    if let Some(value) = cell.get() {
        return Ok(value);
    }
    let value = make()?;
    Ok(cell.get_or_init(|| value))
}
