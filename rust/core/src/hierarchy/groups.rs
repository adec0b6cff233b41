//! Summaries of groups of rows, laid out for SIMD, and the distances between their centres.

use std::ops::{Deref, DerefMut};

use fearless_simd::{f64x8, prelude::*};

use super::Linkage;
use crate::compute::data::Data;
use crate::compute::kernels::LANES;

/// The blocks that [`Groups::distances_from`] takes at once, to hide the latency of each sum.
pub const RUN: usize = 4;

/// One value for each group of a block, on a cache line of its own.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Lanes(pub [f64; LANES]);

impl Lanes {
    /// Values eight at a time, with `fill` after the last.
    pub fn pack(values: impl ExactSizeIterator<Item = f64>, fill: f64) -> Vec<Self> {
        let mut blocks = vec![Self([fill; LANES]); values.len().div_ceil(LANES)];
        for (slot, value) in values.enumerate() {
            blocks[slot / LANES][slot % LANES] = value;
        }
        blocks
    }

    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> f64x8<S> {
        f64x8::load_array_ref(simd, &self.0)
    }
}

impl Deref for Lanes {
    type Target = [f64; LANES];
    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Lanes {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// Groups in numbered slots, eight to a block. Unless the linkage needs a matrix, two groups have
///
/// ```text
/// dissimilarity = (‖centre − centre′‖² + spread + spread′) / (divisor + divisor′)
/// ```
pub struct Groups {
    features: usize,
    centres: Vec<Lanes>,
    /// Infinite in a vacant slot, which is therefore far from everything.
    pub spreads: Vec<Lanes>,
    pub divisors: Vec<Lanes>,
}

impl Groups {
    /// At least `slots` vacant slots.
    pub fn vacant(slots: usize, features: usize) -> Self {
        let blocks = slots.div_ceil(LANES).next_multiple_of(RUN);
        Self {
            features,
            centres: vec![Lanes::default(); blocks * features],
            spreads: vec![Lanes([f64::INFINITY; LANES]); blocks],
            divisors: vec![Lanes([0.5; LANES]); blocks],
        }
    }

    /// One group for each of `rows`, in the first of `slots` slots.
    pub fn of_rows(data: &Data, rows: impl Iterator<Item = usize>, slots: usize) -> Self {
        let mut groups = Self::vacant(slots, data.features());
        for (slot, row) in rows.enumerate() {
            groups.set_row(slot, data.row(row));
        }
        groups
    }

    /// Puts a group of one row in a slot.
    pub fn set_row(&mut self, slot: usize, row: &[f64]) {
        let centre = &mut self.centres[slot / LANES * self.features..];
        for (lanes, value) in centre.iter_mut().zip(row) {
            lanes[slot % LANES] = *value;
        }
        self.set_terms(slot, (0.0, 0.5));
    }

    /// Copies of the groups in `slots`.
    pub fn select(&self, slots: impl ExactSizeIterator<Item = usize>) -> Self {
        let mut selected = Self::vacant(slots.len(), self.features);
        for (to, from) in slots.enumerate() {
            let centre = &mut selected.centres[to / LANES * self.features..];
            for (lanes, source) in centre.iter_mut().zip(self.block(from / LANES)) {
                lanes[to % LANES] = source[from % LANES];
            }
            selected.set_terms(to, self.terms(from));
        }
        selected
    }

    /// Moves a group to another slot, and leaves its own vacant.
    pub fn relocate(&mut self, from: usize, to: usize) {
        let (source, target) = (from / LANES * self.features, to / LANES * self.features);
        for feature in 0..self.features {
            self.centres[target + feature][to % LANES] =
                self.centres[source + feature][from % LANES];
        }
        let terms = self.terms(from);
        self.vacate(from);
        self.set_terms(to, terms);
    }

    pub fn vacate(&mut self, slot: usize) {
        self.spreads[slot / LANES][slot % LANES] = f64::INFINITY;
    }

    /// Puts in `slot` the union of the groups in the slots `parts`, which have `sizes` rows.
    pub fn set_union(&mut self, slot: usize, parts: [usize; 2], sizes: [f64; 2], linkage: Linkage) {
        let share = linkage.share(sizes[0], sizes[1]);
        let [first, second, union] = [parts[0], parts[1], slot].map(|s| s / LANES * self.features);
        let mut distance = 0.0;
        for feature in 0..self.features {
            // A step from one centre to the other keeps the centre of equal rows exact.
            let start = self.centres[first + feature][parts[0] % LANES];
            let step = self.centres[second + feature][parts[1] % LANES] - start;
            self.centres[union + feature][slot % LANES] = start + share * step;
            distance += step * step;
        }
        let [first, second] = parts.map(|part| self.terms(part).0);
        let spread = match linkage {
            Linkage::MeanSquare(_) => (1.0 - share) * (first + share * distance) + share * second,
            _ => 0.0,
        };
        self.set_terms(slot, (spread, linkage.divisor(sizes[0] + sizes[1])));
    }

    /// The spread and the divisor of a group.
    #[inline(always)]
    pub fn terms(&self, slot: usize) -> (f64, f64) {
        let (block, lane) = (slot / LANES, slot % LANES);
        (self.spreads[block][lane], self.divisors[block][lane])
    }

    fn set_terms(&mut self, slot: usize, (spread, divisor): (f64, f64)) {
        self.spreads[slot / LANES][slot % LANES] = spread;
        self.divisors[slot / LANES][slot % LANES] = divisor;
    }

    pub fn features(&self) -> usize {
        self.features
    }

    /// The centres of eight groups, feature by feature.
    #[inline(always)]
    pub fn block(&self, block: usize) -> &[Lanes] {
        &self.centres[block * self.features..][..self.features]
    }

    /// The squared distances from one lane of the block `from` to the blocks of a run.
    #[inline(always)]
    pub fn distances_from<S: Simd>(
        &self,
        simd: S,
        (from, lane): (&[Lanes], usize),
        run: usize,
    ) -> [f64x8<S>; RUN] {
        let mut blocks = [from; RUN];
        for (index, block) in blocks.iter_mut().enumerate() {
            *block = &self.block(run * RUN + index)[..from.len()];
        }
        let mut sums = [f64x8::splat(simd, 0.0); RUN];
        for (feature, from) in from.iter().enumerate() {
            for (sum, block) in sums.iter_mut().zip(blocks) {
                *sum = add_square(*sum, block[feature].load(simd) - from[lane % LANES]);
            }
        }
        sums
    }
}

/// The squared distances from each centre of the block `from` to the block `to`.
#[inline(always)]
pub fn distances<S: Simd>(simd: S, from: &[Lanes], to: &[Lanes]) -> [f64x8<S>; LANES] {
    let mut sums = [f64x8::splat(simd, 0.0); LANES];
    // Narrower processors lack the registers for eight sums at once.
    let at_once = if S::f64s::LEN == LANES {
        LANES
    } else {
        LANES / 2
    };
    add_squares(simd, from, to, 0..at_once, &mut sums);
    add_squares(simd, from, to, at_once..LANES, &mut sums);
    sums
}

#[inline(always)]
fn add_squares<S: Simd>(
    simd: S,
    from: &[Lanes],
    to: &[Lanes],
    lanes: std::ops::Range<usize>,
    sums: &mut [f64x8<S>; LANES],
) {
    for (from, to) in from.iter().zip(to) {
        let to = to.load(simd);
        for lane in lanes.clone() {
            sums[lane] = add_square(sums[lane], to - from[lane]);
        }
    }
}

/// Rounds once on every processor: the last bit decides between tied merges.
#[inline(always)]
fn add_square<S: Simd>(sum: f64x8<S>, difference: f64x8<S>) -> f64x8<S> {
    difference.mul_add_precise(difference, sum)
}
