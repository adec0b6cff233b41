//! Noticing when ties in the data, and not evidence, have placed the statistic in its set.

use std::collections::HashSet;

use crate::Result;
use crate::data::Data;
use crate::exec::Exec;
use crate::line::Line;
use crate::random::Stream;
use crate::selection::Truncation;

/// An end is on the statistic if it moves the rows by less than this share of the data's radius,
/// which covers data that were rounded to single precision,
const EDGE: f64 = 1e-6;
/// and is nearer than this share of its stretch (or of 1), which chance alone rarely brings about.
const EDGE_SHARE: f64 = 2e-5;
/// A whole stretch that moves the rows by less than this share of the radius is a single point.
const SLIVER: f64 = 1e-11;

/// Whether the statistic is on an edge of its set. That has probability 0 under the model, and
/// its p-value, 0 or 1 by the order of the rows, would mean nothing.
pub fn is_tied(truncation: &Truncation, line: Line) -> bool {
    let Some(stretch) = truncation.possible().part_at(0.0) else {
        return true;
    };
    let width = stretch.high - stretch.low;
    let below = if stretch.low <= line.start {
        f64::INFINITY
    } else {
        -stretch.low
    };
    let near = (EDGE * line.unit).min(EDGE_SHARE * width.min(1.0));
    width < SLIVER * line.unit || below.min(stretch.high) < near.max(line.grain)
}

/// The least step between a column's values, if the rows are so coarse that most repeat an
/// earlier one; otherwise 0.
///
/// Such rows lack the close neighbours that would put an end of the set near the statistic, so
/// p-values come out too small. An end within one step is therefore taken as a tie.
pub fn grain(data: &Data, exec: &Exec) -> Result<f64> {
    let rows = data.rows();
    // A sample this large would hold at least 18 repeats on average, so most data stop here.
    let (size, mut stream) = (6 * rows.isqrt(), Stream::new(0));
    let sample = (0..size.min(rows)).map(|index| {
        if size < rows {
            stream.below(rows)
        } else {
            index
        }
    });
    let mut sample: Vec<_> = sample
        .map(|row| (fingerprint(data.row(row)), row))
        .collect();
    sample.sort_unstable();
    if !sample
        .windows(2)
        .any(|pair| pair[0].0 == pair[1].0 && pair[0].1 != pair[1].1)
    {
        return Ok(0.0);
    }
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
    row.iter().fold(0, |hash: u64, value| {
        let mixed = (hash ^ (value + 0.0).to_bits()).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mixed ^ (mixed >> 29)
    })
}
