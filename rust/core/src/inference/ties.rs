//! Noticing when ties in the data, and not evidence, have placed the statistic in its set.

use crate::Result;
use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::random::Stream;
use crate::inference::{Truncation, copies};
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
    /// Whether whole rows do, often.
    pub repeats: bool,
}

impl Ties {
    /// Looks at a sample of the rows.
    pub fn of(data: &Data, exec: &Exec) -> Result<Self> {
        let rows = data.rows();
        // If rows come in twos, a sample this large holds 18 repeats on average.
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
        let repeat_in = |columns: usize| -> Result<bool> {
            let prints = copies::keyed(data, &sample, 0..columns, exec)?;
            Ok(prints
                .windows(2)
                .any(|pair| pair[0].0 == pair[1].0 && pair[0].1 != pair[1].1))
        };
        // One continuous column rules it out.
        let repeats = repeat_in(1)? && repeat_in(data.features())?;
        Ok(Self { discrete, repeats })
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
        width < SLIVER * line.unit || below.min(stretch.high) < near
    }
}
