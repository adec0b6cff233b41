//! Rows taken eight at a time, one in each lane, and their distances to centres.

use std::ops::Range;

use fearless_simd::{f64x8, prelude::*};

use crate::compute::data::Data;
use crate::compute::kernels::{LANES, Panel};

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
pub struct Block<'a> {
    pub rows: [u32; LANES],
    pub count: usize,
    /// The later rows of its list; `None` if its rows are eight in a row.
    later: Option<&'a [u32]>,
}

impl Block<'_> {
    /// The rows' entries of `values`.
    #[inline(always)]
    pub fn gather<S: Simd>(&self, simd: S, values: &[f64]) -> f64x8<S> {
        match self.later {
            None => f64x8::from_slice(simd, &values[self.rows[0] as usize..][..LANES]),
            Some(_) => f64x8::from_fn(simd, |lane| values[self.rows[lane] as usize]),
        }
    }

    /// Writes the rows' squared distances to some points, and starts to fetch the next block.
    #[inline(always)]
    pub fn measure<S: Simd>(&self, simd: S, data: &Data, to: &Panel, out: &mut [[f64; LANES]]) {
        match self.later {
            Some(later) => data.prefetch(later.iter().map(|row| *row as usize)),
            None => data.prefetch_from(self.rows[0] as usize + LANES),
        }
        to.squared_distances(simd, data.block(&self.rows), out);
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

    /// The block that starts at a position.
    #[inline(always)]
    pub fn block(&self, first: usize) -> Block<'_> {
        let (count, mut rows) = (LANES.min(self.len() - first), [0; LANES]);
        let mut later = Some(&[][..]);
        match self {
            Self::Listed(listed) if count == LANES => {
                rows.copy_from_slice(&listed[first..][..LANES]);
                later = Some(&listed[first + LANES..]);
            }
            Self::Span(span) if count == LANES => {
                (0..LANES).for_each(|lane| rows[lane] = (span.start + first + lane) as u32);
                later = None;
            }
            _ => (0..LANES).for_each(|lane| rows[lane] = self.get(first + lane.min(count - 1))),
        }
        Block { rows, count, later }
    }

    /// Tells `visit` of each row, its nearest centre, and its slack: how much farther the next
    /// centre is. A row keeps its label while two centres move by less than that in all.
    #[inline(always)]
    pub fn assign<S: Simd>(
        &self,
        simd: S,
        data: &Data,
        centres: &Panel,
        mut visit: impl FnMut(u32, u32, f64),
    ) {
        let mut distances = vec![[0.0; LANES]; centres.count()];
        for first in (0..self.len()).step_by(LANES) {
            let block = self.block(first);
            block.measure(simd, data, centres, &mut distances);
            let mut least = f64x8::load_array(simd, distances[0]);
            let (mut second, mut label) = (f64x8::splat(simd, f64::MAX), f64x8::splat(simd, 0.0));
            for (k, distance) in distances.iter().enumerate().skip(1) {
                let distance = f64x8::load_array_ref(simd, distance) * tie_weight(k as f64);
                label = distance
                    .simd_lt(least)
                    .select(f64x8::splat(simd, k as f64), label);
                (least, second) = (least.min(distance), second.min(least.max(distance)));
            }
            // A little is held back for the rounding of the distances.
            let slacks = (second.sqrt() * (1.0 - 1e-11) - least.sqrt()).to_array();
            let labels = to_labels(label);
            for lane in 0..block.count {
                visit(block.rows[lane], labels[lane], slacks[lane]);
            }
        }
    }
}

/// Lanes that hold small whole numbers, as integers.
#[inline(always)]
pub fn to_labels<S: Simd>(lanes: f64x8<S>) -> [u32; LANES] {
    // Adding 2⁵² leaves the number in the low bits, which is cheaper than a checked cast.
    let lanes = (lanes + (1_u64 << 52) as f64).to_array();
    std::array::from_fn(|lane| lanes[lane].to_bits() as u32)
}
