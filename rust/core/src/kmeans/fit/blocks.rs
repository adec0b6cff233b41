//! Rows taken eight at a time, one in each lane, and their distances to centres.

use std::ops::Range;

use fearless_simd::{f64x8, prelude::*, u32x8};

use crate::compute::data::Data;
use crate::compute::kernels::{self, LANES};

/// Distances are inflated by this much per index, so that ties go to the lowest index even when
/// rounding differs. The rule stays a quadratic inequality along a line.
pub const TIE: f64 = 64.0 * f64::EPSILON;

/// The factor on squared distances to the centre with an index.
#[inline(always)]
pub fn tie_weight(index: f64) -> f64 {
    1.0 + TIE * index
}

/// Some rows.
#[derive(Clone)]
pub enum Rows<'a> {
    Span(Range<usize>),
    Listed(&'a [u32]),
}

/// Up to eight rows. Spare lanes repeat the last one.
#[derive(Clone, Copy)]
pub struct Block {
    pub rows: [u32; LANES],
    pub count: usize,
}

impl Block {
    /// The rows' entries of `values`.
    #[inline(always)]
    pub fn gather<S: Simd>(&self, simd: S, values: &[f64]) -> f64x8<S> {
        f64x8::from_fn(simd, |lane| values[self.rows[lane] as usize])
    }
}

impl Rows<'_> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        match self {
            Self::Span(span) => span.len(),
            Self::Listed(rows) => rows.len(),
        }
    }

    #[inline(always)]
    pub fn get(&self, position: usize) -> u32 {
        match self {
            Self::Span(span) => (span.start + position) as u32,
            Self::Listed(rows) => rows[position],
        }
    }

    /// The rows at some positions.
    pub fn slice(&self, positions: Range<usize>) -> Self {
        match self {
            Self::Span(span) => {
                Self::Span(span.start + positions.start..span.start + positions.end)
            }
            Self::Listed(rows) => Self::Listed(&rows[positions]),
        }
    }

    /// Starts to fetch the block after the one at a position.
    #[inline(always)]
    pub fn prefetch(&self, data: &Data, first: usize) {
        if let Self::Listed(rows) = self {
            data.prefetch(rows.iter().skip(first + LANES).map(|row| *row as usize));
        }
    }

    /// The block that starts at a position.
    #[inline(always)]
    pub fn block(&self, first: usize) -> Block {
        let count = LANES.min(self.len() - first);
        let mut rows = [0; LANES];
        match self {
            Self::Listed(listed) if count == LANES => {
                rows.copy_from_slice(&listed[first..][..LANES])
            }
            Self::Span(span) if count == LANES => {
                rows = [0, 1, 2, 3, 4, 5, 6, 7].map(|lane| (span.start + first) as u32 + lane);
            }
            _ => {
                for (lane, row) in rows.iter_mut().enumerate() {
                    *row = self.get(first + lane.min(count - 1));
                }
            }
        }
        Block { rows, count }
    }
}

/// The nearest centre of each lane, and how much farther the next one is: the row's slack.
/// A row keeps its label while two centres move by less than that in all.
#[inline(always)]
pub fn nearest<S: Simd>(simd: S, distances: &[[f64; LANES]]) -> ([u32; LANES], [f64; LANES]) {
    let mut least = f64x8::load_array(simd, distances[0]);
    let (mut second, mut label) = (f64x8::splat(simd, f64::MAX), f64x8::splat(simd, 0.0));
    for (centre, distance) in distances.iter().enumerate().skip(1) {
        let distance = f64x8::load_array_ref(simd, distance) * tie_weight(centre as f64);
        let closer = distance.simd_lt(least);
        label = closer.select(f64x8::splat(simd, centre as f64), label);
        second = second.min(least.max(distance));
        least = least.min(distance);
    }
    // A little is held back for the rounding of the distances.
    let slack = second.sqrt() * (1.0 - 1e-11) - least.sqrt();
    (to_labels(label), slack.to_array())
}

/// Lanes that hold small whole numbers, as integers.
#[inline(always)]
pub fn to_labels<S: Simd>(lanes: f64x8<S>) -> [u32; LANES] {
    // Adding 2⁵² leaves the number in the low bits, which is cheaper than a checked cast.
    let lanes = (lanes + (1_u64 << 52) as f64).to_array();
    let mut labels = [0; LANES];
    for (label, lane) in labels.iter_mut().zip(lanes) {
        *label = lane.to_bits() as u32;
    }
    labels
}

/// Sets `positions` to `first` plus the position of each value below `limit`.
#[inline(always)]
pub fn select_below<S: Simd>(
    simd: S,
    values: &[f64],
    limit: f64,
    first: usize,
    positions: &mut Vec<u32>,
) {
    /// Output is staged in batches, so that it is written without branches or zeroing.
    const STAGED: usize = 32 * LANES;
    positions.clear();
    let mut staged = [0; STAGED + LANES];
    let mut indices = u32x8::load_array(simd, [0, 1, 2, 3, 4, 5, 6, 7]) + first as u32;
    for batch in values.chunks(STAGED) {
        let mut count = 0;
        for values in batch.chunks(LANES) {
            let below = kernels::load(simd, values, f64::NAN).simd_lt(limit);
            let bits = below.to_bitmask();
            let kept = indices.compress(SimdMask::from_bitmask(simd, bits));
            kept.store_slice(&mut staged[count..count + LANES]);
            count += bits.count_ones() as usize;
            indices += LANES as u32;
        }
        positions.extend_from_slice(&staged[..count]);
    }
}
