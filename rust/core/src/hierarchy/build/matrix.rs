//! Trees from a triangular matrix of dissimilarities, by Lance and Williams's updates.

use std::collections::BinaryHeap;

use fearless_simd::{f64x8, prelude::*};

use super::search::Search;
use super::{Neighbour, Priority};
use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::kernels::LANES;
use crate::hierarchy::groups::{Groups, distances};
use crate::hierarchy::{Linkage, Merge};
use crate::{Result, vectorized};

/// The blocks of rows that share one pass over the data.
const BLOCKS_PER_TASK: usize = 2;
/// Ordering the rows finds every distance twice. That pays if the matrix outgrows the cache and
/// distances are cheap.
const FEWEST_ROWS_TO_ORDER: usize = 1000;
const MOST_FEATURES_TO_ORDER: usize = 200;

pub fn merges(data: &Data, linkage: Linkage, exec: &Exec) -> Result<Vec<Merge>> {
    let rows = data.rows();
    let mut nodes = order(data, exec)?;
    let groups = Groups::of_rows(data, nodes.iter().copied(), rows);
    let mut builder = Builder::new(&groups, rows, linkage, exec)?;
    let mut merges = Vec::with_capacity(rows);
    while merges.len() + 1 < rows {
        if merges.len() % 64 == 0 {
            exec.check()?;
        }
        vectorized!(simd => {
            let (low, high, height) = builder.closest(simd);
            builder.merge(linkage, low, high, height);
            builder.search(simd, high);
            merges.push(Merge::new(nodes[low], nodes[high], height));
            nodes[high] = rows + merges.len() - 1;
        });
    }
    Ok(merges)
}

/// The row for each slot. A merge misses the cache once for each later slot in use, so the rows
/// that have near neighbours, and will merge first, go last.
fn order(data: &Data, exec: &Exec) -> Result<Vec<usize>> {
    let rows = data.rows();
    let mut order: Vec<usize> = (0..rows).collect();
    if rows >= FEWEST_ROWS_TO_ORDER && data.features() <= MOST_FEATURES_TO_ORDER {
        let mut searches: Vec<_> = (0..rows).map(|row| Search::new(row, [row; 2])).collect();
        Search::run_all(&mut searches, &Groups::of_rows(data, 0..rows, rows), exec)?;
        let mut gaps = vec![f64::INFINITY; rows];
        for (row, Search { best, .. }) in searches.into_iter().enumerate() {
            gaps[row] = best.height;
            gaps[best.index] = gaps[best.index].min(best.height);
        }
        order.sort_by(|a, b| gaps[*b].total_cmp(&gaps[*a]));
    }
    Ok(order)
}

/// Where a row starts. It holds the dissimilarities to the slots before it, in whole vectors.
#[inline(always)]
fn start(row: usize) -> usize {
    let block = row / LANES;
    (block + 1) * (block * LANES / 2 + row % LANES) * LANES
}

/// A union takes the higher slot of its parts, whose row has more of its entries side by side.
struct Builder {
    matrix: Vec<f64>,
    /// The slots in use, in increasing order.
    living: Vec<usize>,
    sizes: Vec<f64>,
    /// 0 for a slot in use, and ∞ for any other.
    penalties: Vec<f64>,
    neighbours: Vec<Neighbour>,
    queue: BinaryHeap<Priority>,
}

impl Builder {
    fn new(groups: &Groups, rows: usize, linkage: Linkage, exec: &Exec) -> Result<Self> {
        let slots = rows.next_multiple_of(LANES);
        let penalties = vec![0.0; slots];
        let mut matrix = vec![0.0; start(slots)];
        let mut rest = &mut matrix[..];
        let tasks = (0..slots).step_by(BLOCKS_PER_TASK * LANES).map(|first| {
            let end = slots.min(first + BLOCKS_PER_TASK * LANES);
            let part = rest.split_off_mut(..start(end) - start(first));
            (first..end, part.expect("the rows fill the matrix"))
        });
        let tasks: Vec<_> = tasks.collect();
        let work = rows * rows * (groups.features() + LANES) / 2;
        let plain = matches!(linkage, Linkage::Mean(_));
        let neighbours = exec.map(tasks.into_iter(), work, |(slots, part)| {
            let mut neighbours = Vec::with_capacity(slots.len());
            vectorized!(simd => {
                fill(simd, groups, slots.clone(), plain, part);
                for row in slots.clone() {
                    let entries = &part[start(row) - start(slots.start)..];
                    neighbours.push(nearest(simd, entries, &penalties, row));
                }
            });
            Ok(neighbours)
        })?;
        let neighbours = neighbours.concat();
        Ok(Self {
            matrix,
            living: (0..rows).collect(),
            sizes: vec![1.0; rows],
            penalties,
            queue: (1..rows).map(|row| neighbours[row].priority(row)).collect(),
            neighbours,
        })
    }

    /// The slots of the two least dissimilar groups, and their dissimilarity.
    #[inline(always)]
    fn closest<S: Simd>(&mut self, simd: S) -> (usize, usize, f64) {
        loop {
            let priority @ (_, high) = self.queue.pop().expect("two groups remain");
            let neighbour @ Neighbour { height, index } = self.neighbours[high];
            if self.penalties[high] == 0.0 && priority == neighbour.priority(high) {
                if self.matrix[start(high) + index] + self.penalties[index] == height {
                    return (index, high, height);
                }
                self.search(simd, high);
            }
        }
    }

    #[inline(always)]
    fn search<S: Simd>(&mut self, simd: S, row: usize) {
        let neighbour = nearest(simd, &self.matrix[start(row)..], &self.penalties, row);
        self.set_neighbour(row, neighbour);
    }

    fn set_neighbour(&mut self, row: usize, neighbour: Neighbour) {
        self.neighbours[row] = neighbour;
        if neighbour.height.is_finite() {
            self.queue.push(neighbour.priority(row));
        }
    }

    #[inline(always)]
    fn merge(&mut self, linkage: Linkage, low: usize, high: usize, height: f64) {
        let (low_size, high_size) = (self.sizes[low], self.sizes[high]);
        let share = linkage.share(low_size, high_size);
        let mean = |a: f64, b: f64| a + share * (b - a);
        match linkage {
            Linkage::Single => self.update(low, high, |a, b, _| a.min(b)),
            Linkage::Complete => self.update(low, high, |a, b, _| a.max(b)),
            Linkage::Mean(_) | Linkage::MeanSquare(_) => {
                self.update(low, high, |a, b, _| mean(a, b))
            }
            Linkage::Centre(_) => {
                let spread = share * (1.0 - share) * height;
                self.update(low, high, |a, b, _| mean(a, b) - spread);
            }
            Linkage::Ward => self.update(low, high, |a, b, size| {
                ((low_size + size) * a + (high_size + size) * b - size * height)
                    / (low_size + high_size + size)
            }),
        }
        self.sizes[high] += low_size;
        self.penalties[low] = f64::INFINITY;
    }

    /// Sets each dissimilarity to the union by `rule(to low, to high, size of the other group)`.
    #[inline(always)]
    fn update(&mut self, low: usize, high: usize, rule: impl Fn(f64, f64, f64) -> f64) {
        let position = self.living.partition_point(|slot| *slot < low);
        self.living.remove(position);
        let after = self.living.partition_point(|slot| *slot <= high);
        let (before, row) = self.matrix.split_at_mut(start(high));
        // Passing over vacant slots too costs less than skipping them.
        let entries = row.iter_mut().zip(&before[start(low)..]);
        for ((entry, to_low), size) in entries.zip(&self.sizes[..low]) {
            *entry = rule(*to_low, *entry, *size);
        }
        for &slot in &self.living[position..after - 1] {
            row[slot] = rule(before[start(slot) + low], row[slot], self.sizes[slot]);
        }
        for position in after..self.living.len() {
            let slot = self.living[position];
            let row = &mut self.matrix[start(slot)..];
            let height = rule(row[low], row[high], self.sizes[slot]);
            row[high] = height;
            if height < self.neighbours[slot].height {
                let index = high;
                self.set_neighbour(slot, Neighbour { height, index });
            }
        }
    }
}

/// Writes the rows `slots` of the matrix to `part`.
#[inline(always)]
fn fill<S: Simd>(
    simd: S,
    groups: &Groups,
    slots: std::ops::Range<usize>,
    plain: bool,
    part: &mut [f64],
) {
    let blocks = slots.start / LANES..slots.end / LANES;
    for to in 0..blocks.end {
        for from in blocks.start.max(to)..blocks.end {
            let squares = distances(simd, groups.block(from), groups.block(to));
            let first = start(from * LANES) - start(slots.start) + to * LANES;
            for (lane, squares) in squares.into_iter().enumerate() {
                let entries = if plain { squares.sqrt() } else { squares };
                entries.store_slice(&mut part[first + lane * (from + 1) * LANES..][..LANES]);
            }
        }
    }
}

/// The last of the least among the first `count` entries of a row.
#[inline(always)]
fn nearest<S: Simd>(simd: S, row: &[f64], penalties: &[f64], count: usize) -> Neighbour {
    let (blocks, rest) = row[..count].as_chunks::<LANES>();
    let mut best = Neighbour::NONE;
    for (index, entry) in (count - rest.len()..count).zip(rest).rev() {
        let height = entry + penalties[index];
        if height < best.height {
            best = Neighbour { height, index };
        }
    }
    for (block, (entries, penalties)) in
        blocks.iter().zip(penalties.as_chunks().0).enumerate().rev()
    {
        let heights = f64x8::load_array_ref(simd, entries) + f64x8::load_array_ref(simd, penalties);
        if heights.simd_lt(best.height).any_true() {
            best.improve(block, heights);
        }
    }
    best
}
