//! Noticing when ties in the data, and not evidence, have placed the statistic in its set.

use std::collections::HashSet;

use crate::Result;
use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::random::Stream;
use crate::inference::Truncation;
use crate::line::Line;

/// An end is on the statistic if it moves the rows by less than this share of the data's radius,
/// which covers data that were rounded to single precision,
const EDGE: f64 = 2e-6;
/// and is nearer than this share of its stretch (or of 1). Chance alone can bring that about on
/// many rows, so the share is tiny unless the data have the repeated values that ties need.
const EDGE_SHARE: f64 = 1e-8;
const DISCRETE_EDGE_SHARE: f64 = 2e-3;
/// A whole stretch that moves the rows by less than this share of the radius is a single point.
const SLIVER: f64 = 1e-11;

/// How prone the data are to ties.
#[derive(Clone, Copy)]
pub struct Ties {
    /// Whether values repeat within columns.
    discrete: bool,
    /// The least step between a column's values, if the rows are so coarse that most repeat an
    /// earlier one; otherwise 0.
    ///
    /// Such rows lack the close neighbours that would put an end of the set near the statistic, so
    /// p-values come out too small. An end within one step is therefore taken as a tie.
    pub grain: f64,
}

impl Ties {
    /// Looks at a sample of the rows, and at all of them if some repeat.
    pub fn of(data: &Data, exec: &Exec) -> Result<Self> {
        let rows = data.rows();
        // Of coarse data, a sample this large holds at least 18 repeats on average.
        let (size, mut stream) = (6 * rows.isqrt(), Stream::new(0));
        let sample: Vec<_> = match size < rows {
            true => (0..size).map(|_| stream.below(rows)).collect(),
            false => (0..rows).collect(),
        };
        // Constant columns and the blanks of sparse data are 0, and make no ties by themselves.
        let discrete = sample.windows(2).any(|pair| {
            let values = data.row(pair[0]).iter().zip(data.row(pair[1]));
            pair[0] != pair[1] && values.fold(false, |any, (a, b)| any | (a == b && *a != 0.0))
        });
        let mut prints: Vec<_> = sample
            .iter()
            .map(|row| (fingerprint(data.row(*row)), row))
            .collect();
        prints.sort_unstable();
        let repeats = prints
            .windows(2)
            .any(|pair| pair[0].0 == pair[1].0 && pair[0].1 != pair[1].1);
        let grain = if repeats { grain(data, exec)? } else { 0.0 };
        Ok(Self { discrete, grain })
    }

    /// Whether the statistic is on an edge of its set. That has probability 0 under the model, and
    /// its p-value, 0 or 1 by the order of the rows, would mean nothing.
    pub fn on_edge(self, truncation: &Truncation, line: Line) -> bool {
        let Some(stretch) = (truncation.uncombed).or_else(|| truncation.possible().part_at(0.0))
        else {
            return true;
        };
        let width = stretch.high - stretch.low;
        let below = if stretch.low <= line.start {
            f64::INFINITY
        } else {
            -stretch.low
        };
        let share = if self.discrete {
            DISCRETE_EDGE_SHARE
        } else {
            EDGE_SHARE
        };
        let near = (EDGE * line.unit).min(share * width.min(1.0));
        width < SLIVER * line.unit || below.min(stretch.high) < near.max(line.grain)
    }
}

fn grain(data: &Data, exec: &Exec) -> Result<f64> {
    let rows = data.rows();
    let (mut seen, mut distinct) = (HashSet::new(), Vec::new());
    for chunk in data.chunks() {
        exec.check()?;
        distinct.extend(
            chunk
                .map(|row| data.row(row))
                .filter(|row| seen.insert(fingerprint(row))),
        );
        if 2 * distinct.len() >= rows {
            return Ok(0.0);
        }
    }
    let mut least = f64::INFINITY;
    for feature in 0..data.features() {
        exec.check()?;
        let mut values: Vec<_> = distinct.iter().map(|row| row[feature]).collect();
        values.sort_unstable_by(f64::total_cmp);
        let steps = values.windows(2).map(|pair| pair[1] - pair[0]);
        least = steps.filter(|step| *step > 0.0).fold(least, f64::min);
    }
    Ok(least)
}

/// 64 bits that stand for a row.
fn fingerprint(row: &[f64]) -> u64 {
    // Each value is mixed with its position, not with the hash so far, so none waits for another.
    row.iter()
        .zip(1_u64..)
        .fold(0, |hash: u64, (value, position)| {
            let bits = (value + 0.0).to_bits() ^ position.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let product = u128::from(bits) * 0xbf58_476d_1ce4_e5b9;
            let mixed = u128::from(product as u64 ^ (product >> 64) as u64) * 0x94d0_49bb_1331_11eb;
            hash.wrapping_add(mixed as u64 ^ (mixed >> 64) as u64)
        })
}
