//! Noise that fills the gaps in one column's values, which are not valleys between populations.

use super::Embedding;
use super::project::sorted_columns;
use crate::Result;
use crate::compute::random::bits_at;
use crate::valley::table::{Reader, Table};

/// Only the columns that weigh most in the coordinates can show their gaps there.
const MAX_COLUMNS: usize = 64;
const MAX_ROWS: usize = 2000;
/// A column with no ties in this many rows has no gaps or piles to speak of.
const GLANCE_ROWS: usize = 200;
/// Two spikes have one peak once blurred by a standard deviation of half their distance.
const BLUR_PER_GAP: f64 = 0.55;

/// The noise of one column.
pub struct Jitter {
    /// The column's place among those used.
    pub slot: u32,
    /// The width of uniform noise, which fills an even lattice exactly.
    pub step: f64,
    /// The standard deviation of bell-shaped noise, for uneven steps and for a pile at one end.
    pub blur: f64,
}

pub fn find(
    table: Table,
    sample: &[u32],
    embedding: &Embedding,
    spread: impl Fn(u32) -> f64,
) -> Result<Vec<Jitter>> {
    let loadings = embedding
        .loadings
        .rows()
        .into_iter()
        .zip(&embedding.columns);
    let weights: Vec<f32> = loadings
        .map(|(row, &j)| (row.dot(&row).sqrt() * spread(j)) as f32)
        .collect();
    let mut slots: Vec<usize> = (0..weights.len()).collect();
    slots.sort_by(|&i, &j| weights[j].total_cmp(&weights[i]));
    slots.truncate(MAX_COLUMNS);
    slots.sort_unstable();
    let sorted = |slots: &[usize], most: usize| {
        let columns: Vec<u32> = slots.iter().map(|&slot| embedding.columns[slot]).collect();
        sorted_columns(table, sample, most * slots.len().min(1), &columns)
    };
    let mut glance = sorted(&slots, GLANCE_ROWS)?.into_iter();
    slots.retain(|_| {
        glance
            .next()
            .is_some_and(|values| !values.is_sorted_by(|a, b| a < b))
    });
    let values = sorted(&slots, MAX_ROWS)?;
    let all = slots
        .iter()
        .zip(values)
        .map(|(&slot, values)| Jitter::new(slot as u32, &values));
    Ok(all
        .filter(|jitter| jitter.step + jitter.blur > 0.0)
        .collect())
}

/// Appends the noise of one row of the whole table to its entries.
pub fn add(jitter: &[Jitter], seed: u64, row: usize, entries: &mut Reader) {
    for (index, jitter) in jitter.iter().enumerate() {
        let bits = bits_at(seed, (row * MAX_COLUMNS + index) as u64);
        let uniform = |part: u32| (f64::from((bits >> (16 * part)) as u16) - 32767.5) / 65536.0;
        let bell = 2.0 * (uniform(1) + uniform(2) + uniform(3));
        entries.columns.push(jitter.slot);
        entries
            .values
            .push(jitter.step * uniform(0) + jitter.blur * bell);
    }
}

impl Jitter {
    fn new(slot: u32, sorted: &[f64]) -> Self {
        let levels: Vec<&[f64]> = sorted.chunk_by(|a, b| a == b).collect();
        let (mut step, mut gap) = (0.0, 0.0);
        if levels.len() > 1 && 2 * levels.len() <= sorted.len() {
            let gaps: Vec<f64> = levels
                .windows(2)
                .map(|pair| pair[1][0] - pair[0][0])
                .collect();
            let least = gaps.iter().copied().fold(f64::INFINITY, f64::min);
            let whole = |steps: f64| steps > 10.5 || (steps - steps.round()).abs() < 0.05;
            if gaps.iter().all(|gap| whole(gap / least)) {
                step = least;
            }
            gap = widest_step(&levels, &gaps, (sorted.len() / 100).max(2), step);
        }
        let (count, last) = (sorted.len(), levels.len() - 1);
        let inner = sorted
            .get(levels[0].len()..count - levels[last].len())
            .unwrap_or_default();
        // A floor or a ceiling, such as the zeros of counts, is a spike beside the other values.
        for (end, next) in [(0, 1), (last, last.saturating_sub(1))] {
            let pile = levels[end].len();
            if !inner.is_empty() && pile >= (count / 30).max(3) && pile > levels[next].len() {
                let distance = |eighths: usize| {
                    let rank = inner.len() * eighths / 8;
                    (inner[if end == 0 {
                        rank
                    } else {
                        inner.len() - 1 - rank
                    }] - levels[end][0])
                        .abs()
                };
                // It makes a valley only if the other values grow denser away from it.
                if 2.0 * distance(1) > distance(4) - distance(2) + step {
                    gap = gap.max((distance(2).powi(2) - step * step).sqrt());
                }
            }
        }
        Self {
            slot,
            step,
            blur: BLUR_PER_GAP * gap,
        }
    }
}

/// The widest gap between common values that `step` leaves open. One far wider than those beside
/// it may lie between populations, and counts only as twice theirs.
fn widest_step(levels: &[&[f64]], gaps: &[f64], common: usize, step: f64) -> f64 {
    let between_common = |&i: &usize| levels[i].len().min(levels[i + 1].len()) >= common;
    let widths = (0..gaps.len()).filter(between_common).filter_map(|i| {
        let beside = [i.wrapping_sub(1), i + 1].map(|j| gaps.get(j).copied().unwrap_or(0.0));
        let beside = beside[0].max(beside[1]);
        (beside > 1.5 * step && gaps[i] > 1.5 * step).then(|| gaps[i].min(2.0 * beside))
    });
    widths.fold(0.0, f64::max)
}
