//! Squared distances between rows, for data so wide that a replay should never touch its features.

use std::sync::OnceLock;

use super::blocks::Rows;
use super::run::Move;
use crate::data::Data;
use crate::kernels::{self, LANES, Panel};
use crate::vectorized;

/// Updating a centre costs n operations here and q in coordinates, but a distance 1 and q.
const MIN_FEATURES: usize = 96;
/// At most 128 MiB.
const MAX_ROWS: usize = 4096;

/// The n × n squared distances, each block of eight rows computed when first needed.
pub struct Pairs(Vec<OnceLock<Vec<f64>>>);

impl Pairs {
    /// The table, for data of a shape that gains from it.
    pub fn if_worthwhile(data: &Data) -> Option<Self> {
        let blocks = data.rows().div_ceil(LANES);
        (data.features() >= MIN_FEATURES && data.rows() <= MAX_ROWS)
            .then(|| Self((0..blocks).map(|_| OnceLock::new()).collect()))
    }

    /// The squared distances from one row to all.
    pub fn column(&self, data: &Data, row: usize) -> &[f64] {
        let first = row / LANES * LANES;
        let rows = first..data.rows().min(first + LANES);
        let block =
            self.0[row / LANES].get_or_init(|| columns(data, rows.map(|row| data.row(row))));
        &block[(row - first) * data.rows()..][..data.rows()]
    }

    /// Writes the squared distances to a cluster's mean after some moves, given those `before`
    /// them, when it had `size` rows.
    pub fn move_mean(
        &self,
        data: &Data,
        (cluster, size): (usize, f64),
        moves: &[Move],
        before: &[f64],
        out: &mut [f64],
    ) {
        // A row's squared distances to a cluster's rows add up to size × its squared distance to
        // the mean, plus a constant.
        let changes = moves.iter().flat_map(|moved| {
            let own = moved.changes().into_iter().find(|(k, _)| *k == cluster);
            own.map(|(_, sign)| (moved.row as usize, sign))
        });
        out.fill(0.0);
        vectorized!(simd => {
            let (mut gained, mut squares, mut cross) = (0.0, 0.0, 0.0);
            for (row, sign) in changes.clone() {
                kernels::add_scaled(simd, out, self.column(data, row), sign);
            }
            for (row, sign) in changes {
                gained += sign;
                squares += sign * before[row];
                cross += sign * out[row];
            }
            let scale = 1.0 / (size + gained);
            let constant = (gained * squares - 0.5 * cross) * scale - squares;
            for (out, before) in out.iter_mut().zip(before) {
                *out = (size * before + *out + constant) * scale;
            }
        });
    }
}

/// The squared distances from each point to every row, point by point.
pub fn columns<'a>(data: &Data, points: impl ExactSizeIterator<Item = &'a [f64]>) -> Vec<f64> {
    let (rows, mut distances) = (Rows::Span(0..data.rows()), vec![[0.0; LANES]; points.len()]);
    let mut columns = vec![0.0; points.len() * rows.len()];
    let panel = Panel::new(points, data.features());
    vectorized!(simd => for first in (0..rows.len()).step_by(LANES) {
        let block = rows.block(first);
        panel.squared_distances(simd, data.block(&block.rows), &mut distances);
        for (column, lanes) in columns.chunks_mut(rows.len()).zip(&distances) {
            column[first..][..block.count].copy_from_slice(&lanes[..block.count]);
        }
    });
    columns
}
