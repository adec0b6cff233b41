//! Building the tree: at each step, the two least dissimilar groups merge.

mod centres;
mod matrix;
mod search;
mod spanning;

use std::cmp::Reverse;

use fearless_simd::{f64x8, prelude::*};

use super::{Linkage, Merge};
use crate::Result;
use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::kernels::LANES;

/// The n − 1 merges, in order.
pub fn merges(data: &Data, linkage: Linkage, exec: &Exec) -> Result<Vec<Merge>> {
    let mut merges = match linkage {
        _ if linkage.needs_matrix() || matrix_is_faster(data, linkage) => {
            matrix::merges(data, linkage, exec)
        }
        Linkage::Single => spanning::merges(data, exec),
        _ => centres::merges(data, linkage, exec),
    }?;
    if !matches!(linkage, Linkage::Centre(_)) {
        // These linkages have no inversions but those of rounding.
        for step in 1..merges.len() {
            merges[step].height = merges[step].height.max(merges[step - 1].height);
        }
    }
    Ok(merges)
}

/// A matrix finds each distance once, which pays on few or long rows. It is then at most 1 MiB, or
/// 8 times the size of the data and 1 GiB.
fn matrix_is_faster(data: &Data, linkage: Linkage) -> bool {
    let (rows, features) = (data.rows(), data.features());
    let wide = rows <= (16 * features).min(1 << 14);
    match linkage {
        // Prim's algorithm finds each once too, but needs the rows to stay in the cache.
        Linkage::Single => wide && rows * features > 1 << 15,
        _ => wide || rows <= 500,
    }
}

/// A group's nearest among those before it. Once that one has merged, `height` is a lower bound.
#[derive(Clone, Copy)]
struct Neighbour {
    height: f64,
    index: usize,
}

impl Neighbour {
    const NONE: Self = Self {
        height: f64::INFINITY,
        index: 0,
    };

    /// Takes the last of the least heights in a block of slots, if it is lower.
    #[inline(always)]
    fn improve<S: Simd>(&mut self, block: usize, heights: f64x8<S>) {
        let height = heights.reduce_min();
        if height < self.height {
            let index = block * LANES + heights.simd_eq(height).to_bitmask().ilog2() as usize;
            *self = Self { height, index };
        }
    }

    /// The place of its owner in the queue. Ties go to the last group, whose neighbour is the most
    /// recently found, so that many equal rows do not cause many searches.
    fn priority(self, owner: usize) -> Priority {
        (Reverse(self.height.to_bits()), owner)
    }
}

type Priority = (Reverse<u64>, usize);
