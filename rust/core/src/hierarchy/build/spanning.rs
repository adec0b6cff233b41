//! Single linkage from Prim's minimum spanning tree, in O(nq) memory.

use fearless_simd::{f64x8, prelude::*};

use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::kernels::LANES;
use crate::hierarchy::Merge;
use crate::hierarchy::groups::{Groups, Lanes, RUN};
use crate::{Result, vectorized};

pub fn merges(data: &Data, exec: &Exec) -> Result<Vec<Merge>> {
    let rows = data.rows();
    let groups = Groups::of_rows(data, 0..rows, rows);
    let mut outside = Outside {
        rows: (0..rows).collect(),
        gaps: vec![Lanes([f64::INFINITY; LANES]); groups.spreads.len()],
        groups,
    };
    let mut latest = Groups::vacant(1, data.features());
    let mut edges = Vec::with_capacity(rows);
    let mut row = outside.take(0);
    let steps_per_check = (1_usize << 20).div_ceil(data.values().len());
    while !outside.rows.is_empty() {
        if edges.len() % steps_per_check == 0 {
            exec.check()?;
        }
        latest.set_row(0, data.row(row));
        let (slot, gap) = vectorized!(simd => outside.nearest(simd, latest.block(0)));
        // Rows that are joined at a height come in one stretch of Prim's order, so an edge to
        // the latest row gives the same tree as one to the nearest.
        let next = outside.take(slot);
        edges.push((row, next, gap));
        row = next;
    }
    edges.sort_by(|a, b| a.2.total_cmp(&b.2));
    let mut parents: Vec<usize> = (0..2 * rows).collect();
    let merges = edges.into_iter().enumerate().map(|(step, (a, b, height))| {
        let [a, b] = [a, b].map(|mut node| {
            while parents[node] != node {
                parents[node] = parents[parents[node]];
                node = parents[node];
            }
            parents[node] = rows + step;
            node
        });
        Merge::new(a, b, height)
    });
    Ok(merges.collect())
}

/// The rows that the spanning tree has yet to reach.
struct Outside {
    rows: Vec<usize>,
    groups: Groups,
    /// The squared distance from each to the tree.
    gaps: Vec<Lanes>,
}

impl Outside {
    fn take(&mut self, slot: usize) -> usize {
        let last = self.rows.len() - 1;
        self.groups.relocate(last, slot);
        self.groups.vacate(last);
        self.gaps[slot / LANES][slot % LANES] = self.gaps[last / LANES][last % LANES];
        self.gaps[last / LANES][last % LANES] = f64::INFINITY;
        self.rows.swap_remove(slot)
    }

    /// The slot nearest to the tree and its gap, once the tree has the first row of `latest`.
    #[inline(always)]
    fn nearest<S: Simd>(&mut self, simd: S, latest: &[Lanes]) -> (usize, f64) {
        let (mut least, mut runs) = (f64x8::splat(simd, f64::INFINITY), f64x8::splat(simd, 0.0));
        let gaps = self.gaps.as_chunks_mut::<RUN>().0;
        let used = self.rows.len().div_ceil(RUN * LANES);
        for (run, gaps) in gaps[..used].iter_mut().enumerate() {
            let mut distances = self.groups.distances_from(simd, (latest, 0), run);
            let before = least;
            for index in 0..RUN {
                if run + 1 == used {
                    distances[index] += self.groups.spreads[run * RUN + index].load(simd);
                }
                let gap = distances[index].min(gaps[index].load(simd));
                gap.store_array(&mut gaps[index]);
                least = least.min(gap);
            }
            runs = least
                .simd_lt(before)
                .select(f64x8::splat(simd, run as f64), runs);
        }
        let gap = least.reduce_min();
        let lane = least.simd_eq(gap).to_bitmask().trailing_zeros() as usize;
        let run = runs[lane] as usize;
        let index = gaps[run].iter().position(|gaps| gaps[lane] == gap);
        (
            (run * RUN + index.expect("it was seen there")) * LANES + lane,
            gap,
        )
    }
}
