//! The near rows of a recorded step in order of slack, so that any change needs only the first few.

use std::slice::Chunks;

use super::pages::{self, Pages};
use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::kernels::{LANES, Panel};
use crate::kmeans::fit::blocks::Rows;
use crate::kmeans::fit::record::NearRows;
use crate::{Result, vectorized};

/// Every row with less slack than a floor.
pub struct Band {
    pub floor: f64,
    pub rows: Vec<u32>,
    /// Their recorded labels.
    pub labels: Vec<u32>,
    slacks: Vec<f64>,
    pub pages: Pages,
}

impl Band {
    /// The nearest `size` of some rows.
    pub(super) fn nearest(near: &NearRows, size: usize, exec: &Exec) -> Result<Self> {
        exec.claim(32 * near.rows.len())?;
        // The bits of a number that is not negative sort as it does.
        let bits = |slack: &f64| slack.max(0.0).abs().to_bits();
        let mut order: Vec<_> = near.slacks.iter().map(bits).zip(0..).collect();
        let mut floor = near.floor;
        if size < order.len() {
            floor = f64::from_bits(order.select_nth_unstable(size).1.0);
            order.truncate(size);
        }
        order.sort_unstable_by_key(|(bits, _)| *bits);
        Ok(Self {
            floor,
            rows: order.iter().map(|(_, at)| near.rows[*at]).collect(),
            labels: order.iter().map(|(_, at)| near.labels[*at]).collect(),
            slacks: order.iter().map(|key| f64::from_bits(key.0)).collect(),
            pages: pages::blank(order.len()),
        })
    }

    /// How many rows have up to some slack.
    pub fn count(&self, slack: f64) -> usize {
        self.slacks.partition_point(|own| *own <= slack)
    }

    /// The least slack of any row but the first `count`.
    pub fn slack_after(&self, count: usize) -> f64 {
        self.slacks.get(count).copied().unwrap_or(self.floor)
    }
}

/// The rows with less slack than `floor` among some centres.
pub fn below(data: &Data, centres: Chunks<f64>, floor: f64, exec: &Exec) -> Result<NearRows> {
    let (centres, work) = (
        Panel::new(centres, data.features()),
        LANES * data.values().len(),
    );
    exec.reduce(data.chunks(), work, NearRows::join, |chunk| {
        let mut near = NearRows::new(floor, 0);
        let note = |row, label, slack| near.note(row, label, slack);
        vectorized!(simd => Rows::Span(chunk).assign(simd, data, &centres, note));
        exec.claim(32 * near.rows.len()).map(|()| near)
    })
}
