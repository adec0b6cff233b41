//! The logarithm or square root of a tridiagonal matrix T, without its eigenvalues.
//!
//! For x > 0, log x = ∫ (1/(1 + t) − 1/(x + t)) dt, and √x − 1 is the same integral weighted by
//! √t / π. A quadrature rule makes f(T) a sum of the inverses of T + t I. In such an inverse each
//! entry is a multiple of its neighbour, so all of f(T) costs O(d²).

use std::f64::consts::PI;
use std::sync::LazyLock;

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;

use super::tiles::{Reduction, Tiles, only};
use crate::compute::kernels::LANES;
use crate::hpd::solver::entry::Entry;

/// The rules are accurate to rounding for eigenvalues from the inverse of this to 1.
pub const MAX_CONDITION: f64 = 1e8;
/// The vectors that the nodes of a rule fill.
const GROUPS: usize = 9;
/// Entries of an inverse that have decayed below this are dropped, before they become subnormal.
const DECAYED: f64 = 1e-40;

type Nodes = [[f64; LANES]; GROUPS];

#[derive(Clone, Copy, PartialEq)]
pub enum Function {
    Log,
    Root,
}

impl Function {
    pub fn at(self, x: f64) -> f64 {
        match self {
            Self::Log => x.ln(),
            Self::Root => x.sqrt(),
        }
    }
}

/// The nodes t, and the weights of each function: the trapezoid rule in log t, with its tails
/// stretched. The constants were fitted to give the least error.
static RULE: LazyLock<[Nodes; 3]> = LazyLock::new(|| {
    const STEP: f64 = 0.48;
    const RATE: f64 = 0.64;
    let (stretch, mut rule) = (libm::exp(-6.36), [[[0.0; LANES]; GROUPS]; 3]);
    for node in 0..GROUPS * LANES {
        let u = STEP * (node as f64 - 34.28);
        let t = libm::exp(u - 9.53 + stretch * libm::sinh(RATE * u));
        let weight = STEP * t * (1.0 + stretch * RATE * libm::cosh(RATE * u));
        for (list, value) in rule.iter_mut().zip([t, weight, weight * t.sqrt() / PI]) {
            list[node / LANES][node % LANES] = value;
        }
    }
    rule
});

/// Scales T so that its eigenvalues are at most 1, and returns the old bound, unless the least of
/// them is then below 1 / `condition`.
pub fn normalize<S: Simd, const P: usize>(
    reduction: &mut Reduction<S, P>,
    condition: f64,
) -> Option<f64> {
    let Reduction {
        diagonal, below, ..
    } = reduction;
    let (mut bound, mut above) = (0.0, 0.0);
    for (entry, below) in diagonal.iter().zip(&*below) {
        bound = f64::max(bound, entry + above + below.abs());
        above = below.abs();
    }
    let mut taken = 0.0;
    for (entry, below) in diagonal.iter_mut().zip(below) {
        (*entry, *below) = (*entry / bound, *below / bound);
        let pivot = Some(*entry - condition.recip() - taken).filter(|pivot| *pivot > 0.0)?;
        taken = *below * *below / pivot;
    }
    Some(bound)
}

/// Writes f(`scale` T), for a normalized T.
#[simd]
pub fn apply<S: Simd, const P: usize>(
    simd: S,
    function: Function,
    scale: f64,
    reduction: &Reduction<S, P>,
    out: &mut Tiles<S, P>,
) {
    let Reduction {
        diagonal, below, ..
    } = reduction;
    let (order, zero) = (out.order, f64x8::splat(simd, 0.0));
    let (weights, factor) = match function {
        Function::Log => (&RULE[1], 1.0),
        Function::Root => (&RULE[2], scale.sqrt()),
    };
    out.tiles.fill([Entry::zero(simd); LANES]);
    // For each row and node: the ratio of an entry of the inverse to the one on its right, and
    // the entry on the diagonal times minus the weight.
    let mut ratios = vec![[zero; GROUPS]; out.blocks * LANES];
    let mut seeds = ratios.clone();
    let (mut nodes, mut taken) = ([zero; GROUPS], [zero; GROUPS]);
    for (vector, values) in nodes.iter_mut().zip(&RULE[0]) {
        *vector = f64x8::load_array_ref(simd, values);
    }
    for i in 0..order {
        for g in 0..GROUPS {
            seeds[i][g] = -taken[g] + diagonal[i];
            ratios[i][g] = (zero - below[i]) / (seeds[i][g] + nodes[g]);
            taken[g] = ratios[i][g] * -below[i];
        }
    }
    // Eliminating from the last row up as well leaves 1 / (rest + t) on the inverse's diagonal.
    let (mut pivots, mut own) = ([zero + 1.0; GROUPS], vec![0.0; order]);
    for i in (0..order).rev() {
        let mut sum = zero;
        for g in 0..GROUPS {
            let taken = (zero + below[i] * below[i]) / pivots[g];
            let rest = seeds[i][g] - taken;
            pivots[g] = -taken + diagonal[i] + nodes[g];
            seeds[i][g] = f64x8::load_array_ref(simd, &weights[g]) * -factor / (rest + nodes[g]);
            sum += seeds[i][g] * (-rest + 1.0) / (nodes[g] + 1.0);
        }
        own[i] = sum.reduce_sum() + function.at(scale);
    }
    for row in 0..out.blocks {
        for g in 0..GROUPS {
            fill_strip(simd, out, row, DECAYED * factor, |j| {
                (&ratios[j][g], &seeds[j][g])
            });
        }
    }
    for (i, value) in own.into_iter().enumerate() {
        let place = out.place(i / LANES, i / LANES);
        out.tiles[place][i % LANES].0[0][i % LANES] = value;
    }
    out.mirror(simd);
}

/// Adds the entries of eight inverses to one row of tiles, from the diagonal leftwards.
#[inline(always)]
fn fill_strip<'a, S: Simd + 'a, const P: usize>(
    simd: S,
    out: &mut Tiles<S, P>,
    row: usize,
    floor: f64,
    ratios_and_seeds: impl Fn(usize) -> (&'a f64x8<S>, &'a f64x8<S>),
) {
    let zero = f64x8::splat(simd, 0.0);
    let mut entries = [zero; LANES];
    for column in (0..=row).rev() {
        let place = out.place(row, column);
        for (j, out) in out.tiles[place].iter_mut().enumerate().rev() {
            let (ratios, seeds) = ratios_and_seeds(column * LANES + j);
            for (entry, ratio) in entries.iter_mut().zip(ratios.as_slice()) {
                *entry *= *ratio;
            }
            let [a, b, c, d, e, f, g, h] = entries;
            out.0[0] += ((a + b) + (c + d)) + ((e + f) + (g + h));
            if column == row {
                for (entry, seed) in entries.iter_mut().zip(seeds.as_slice()) {
                    *entry = only(simd, j, j + 1).select(zero + *seed, *entry);
                }
            }
        }
        for entry in &mut entries {
            *entry = entry.abs().simd_gt(floor).select(*entry, zero);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rules_are_accurate_over_their_whole_range() {
        let [nodes, logs, roots] = RULE.each_ref().map(|list| list.as_flattened());
        for step in 0..=1000 {
            let x = MAX_CONDITION.powf(f64::from(-step) / 1000.0);
            let integral = |weights: &[f64]| -> f64 {
                let terms = nodes.iter().zip(weights);
                terms
                    .map(|(t, w)| w * (x - 1.0) / ((1.0 + t) * (x + t)))
                    .sum()
            };
            assert!((integral(logs) - x.ln()).abs() < 2e-14, "{x}");
            assert!((integral(roots) + 1.0 - x.sqrt()).abs() < 1e-14, "{x}");
        }
    }
}
