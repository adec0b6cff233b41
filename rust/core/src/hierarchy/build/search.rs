//! Finding the group that is nearest to another.

use fearless_simd::{f64x8, prelude::*};

use super::Neighbour;
use crate::compute::exec::Exec;
use crate::compute::kernels::LANES;
use crate::hierarchy::groups::{Groups, Lanes, RUN, distances};
use crate::{Result, vectorized};

/// The searches that share one pass over the groups.
const SEARCHES_PER_TASK: usize = 2 * LANES;

/// The search for the last of the nearest groups in the slots before `slot`, `skipped` aside.
pub struct Search {
    slot: usize,
    skipped: [usize; 2],
    pub best: Neighbour,
}

impl Search {
    pub fn new(slot: usize, skipped: [usize; 2]) -> Self {
        Self {
            slot,
            skipped,
            best: Neighbour::NONE,
        }
    }

    /// Runs searches, which are in the order of their slots.
    pub fn run_all(searches: &mut [Self], groups: &Groups, exec: &Exec) -> Result<()> {
        let pairs: usize = searches.iter().map(|search| search.slot).sum();
        let tasks = searches.chunks_mut(SEARCHES_PER_TASK);
        exec.map(tasks, pairs * groups.features() / 2, |searches| {
            match searches {
                [_] | [_, _] => {
                    for search in searches {
                        vectorized!(simd => search.run(simd, groups));
                    }
                }
                _ => vectorized!(simd => Self::run_together(simd, searches, groups)),
            }
            Ok(())
        })?;
        Ok(())
    }

    #[inline(always)]
    fn run<S: Simd>(&mut self, simd: S, groups: &Groups) {
        let from = (groups.block(self.slot / LANES), self.slot % LANES);
        let (spread, divisor) = groups.terms(self.slot);
        let terms = groups
            .spreads
            .as_chunks::<RUN>()
            .0
            .iter()
            .zip(groups.divisors.as_chunks::<RUN>().0);
        for (run, (spreads, divisors)) in terms
            .take(self.slot.div_ceil(RUN * LANES))
            .enumerate()
            .rev()
        {
            let distances = groups.distances_from(simd, from, run);
            for index in (0..RUN).rev() {
                let sums = distances[index] + (spreads[index].load(simd) + spread);
                let divisors = divisors[index].load(simd) + divisor;
                if sums.simd_lt(divisors * self.best.height).any_true() {
                    self.improve(simd, run * RUN + index, sums / divisors);
                }
            }
        }
    }

    #[inline(always)]
    fn run_together<S: Simd>(simd: S, searches: &mut [Self], groups: &Groups) {
        let seekers = groups.select(searches.iter().map(|search| search.slot));
        // A seeker's bar is 0, which nothing gets under, until the pass reaches its slot.
        let mut bars = [Lanes::default(); SEARCHES_PER_TASK / LANES];
        let mut waiting = searches.len();
        for block in (0..searches[waiting - 1].slot.div_ceil(LANES)).rev() {
            while waiting > 0 && searches[waiting - 1].slot > block * LANES {
                waiting -= 1;
                bars[waiting / LANES][waiting % LANES] = f64::INFINITY;
            }
            let spreads = groups.spreads[block].load(simd);
            let divisors = groups.divisors[block].load(simd);
            for index in waiting / LANES..searches.len().div_ceil(LANES) {
                let mut sums = distances(simd, seekers.block(index), groups.block(block));
                let (own_spreads, own_divisors) =
                    (&seekers.spreads[index], &seekers.divisors[index]);
                let mut nearer = 0_u64;
                for lane in 0..LANES {
                    sums[lane] += spreads + own_spreads[lane];
                    let under =
                        sums[lane].simd_lt((divisors + own_divisors[lane]) * bars[index][lane]);
                    nearer |= u64::from(under.any_true()) << lane;
                }
                while let Some(lane) = nearer.checked_ilog2().map(|lane| lane as usize % LANES) {
                    nearer ^= 1 << lane;
                    let search = &mut searches[index * LANES + lane];
                    search.improve(simd, block, sums[lane] / (divisors + own_divisors[lane]));
                    bars[index][lane] = search.best.height;
                }
            }
        }
    }

    /// Takes in the dissimilarities to a block.
    #[inline(always)]
    fn improve<S: Simd>(&mut self, simd: S, block: usize, heights: f64x8<S>) {
        let slots = f64x8::from_fn(simd, |lane| lane as f64) + (block * LANES) as f64;
        let [a, b] = self.skipped;
        let allowed =
            slots.simd_lt(self.slot as f64) & slots.simd_ne(a as f64) & slots.simd_ne(b as f64);
        self.best.improve(
            block,
            allowed.select(heights, f64x8::splat(simd, f64::INFINITY)),
        );
    }
}
