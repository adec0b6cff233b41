//! From squared distances to fuzzy memberships, and from those to the weights of the means.

use fearless_simd::{f64x8, prelude::*};

use super::solution::farthest;
use crate::compute::exec::Exec;
use crate::compute::kernels::{self, LANES};
use crate::hpd::{Metric, Stack, elementary, pairwise_distances};
use crate::{Result, vectorized};

/// About the time of one power, in multiply-adds.
const POWER_WORK: usize = 20;
/// The rows in one item of a parallel pass over a table.
const CHUNK_ROWS: usize = 1024;

/// The memberships of the subjects in clusters with the given centres.
pub fn memberships(
    stack: &Stack,
    centres: &Stack,
    metric: Metric,
    fuzziness: f64,
    exec: &Exec,
) -> Result<Vec<f64>> {
    let mut table = pairwise_distances(stack, Some(centres), metric, exec)?;
    table.iter_mut().for_each(|distance| *distance *= *distance);
    to_memberships(&mut table, centres.subjects(), fuzziness, exec)?;
    Ok(table)
}

/// Turns squared distances into memberships. Returns each row's least, and the objective.
///
/// Ratios to the least distance cannot overflow, however near 1 the fuzziness is, and a subject
/// that sits on several centres is shared equally among them.
pub fn to_memberships(
    table: &mut [f64],
    clusters: usize,
    fuzziness: f64,
    exec: &Exec,
) -> Result<(Vec<f64>, f64)> {
    let (work, exponent) = (table.len() * POWER_WORK, (fuzziness - 1.0).recip());
    let mut nearest = vec![0.0; table.len() / clusters];
    let chunks = table.chunks_mut(CHUNK_ROWS * clusters);
    let chunks = chunks.zip(nearest.chunks_mut(CHUNK_ROWS));
    let parts = exec.map(chunks, work, |(table, nearest)| {
        for (row, nearest) in table.chunks_exact_mut(clusters).zip(&mut *nearest) {
            *nearest = row.iter().copied().fold(f64::INFINITY, f64::min);
            row.iter_mut()
                .for_each(|value| *value = (*nearest / *value).min(1.0));
        }
        raise(table, exponent);
        let normalize = |row: &mut [f64]| {
            let share = row.iter().sum::<f64>().recip();
            row.iter_mut().for_each(|value| *value *= share);
            share
        };
        let mut shares: Vec<_> = table.chunks_exact_mut(clusters).map(normalize).collect();
        raise(&mut shares, fuzziness - 1.0);
        Ok(vectorized!(simd => kernels::dot(simd, nearest, &shares)))
    })?;
    Ok((nearest, parts.iter().sum()))
}

/// Turns memberships into weights whose greatest in each column is 1, so that they cannot all
/// underflow. A cluster without any members restarts at the subject farthest from its centre.
pub fn to_weights(
    table: &mut [f64],
    mut nearest: Vec<f64>,
    fuzziness: f64,
    exec: &Exec,
) -> Result<()> {
    let clusters = table.len() / nearest.len();
    let mut inverses = Vec::with_capacity(clusters);
    for k in 0..clusters {
        let mut greatest = table[k..]
            .iter()
            .step_by(clusters)
            .copied()
            .fold(0.0, f64::max);
        if greatest < f64::MIN_POSITIVE {
            let subject = farthest(&nearest, clusters)?;
            (table[subject * clusters + k], nearest[subject], greatest) = (1.0, 0.0, 1.0);
        }
        inverses.push(greatest.recip());
    }
    let work = table.len() * POWER_WORK / 2;
    exec.map(table.chunks_mut(CHUNK_ROWS * clusters), work, |table| {
        for row in table.chunks_exact_mut(clusters) {
            for (value, inverse) in row.iter_mut().zip(&inverses) {
                *value = (*value * inverse).min(1.0);
            }
        }
        raise(table, fuzziness);
        Ok(())
    })?;
    Ok(())
}

/// Raises numbers from 0 to 1 to a positive power.
fn raise(values: &mut [f64], exponent: f64) {
    const LEAST_LOG: f64 = -700.0;
    vectorized!(simd => for values in values.chunks_mut(LANES) {
        let bases = kernels::load(simd, values, 1.0);
        let logs = elementary::ln(bases) * exponent;
        let is_positive = bases.simd_ge(f64::MIN_POSITIVE) & logs.simd_gt(LEAST_LOG);
        let powers = is_positive.select(elementary::exp(logs), f64x8::splat(simd, 0.0));
        elementary::store(powers, values);
    });
}
