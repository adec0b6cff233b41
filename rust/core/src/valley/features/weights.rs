//! Each row's weights: its probabilities, and its shares in their bias.

use ndarray::{Array2, ArrayView2};

use crate::valley::table::Weigher;
use crate::vectorized;

/// The most clusters, so that a row's probabilities fit on the stack.
pub const MAX_CLUSTERS: usize = 256;

/// The weights of a block of rows, for as many sums of probabilities as clusters, then of biases.
pub struct Weights<'a> {
    scores: &'a [f32],
    /// For each group, its neighbours, with the slope and intercept of the bias in the lead.
    boundaries: Vec<Vec<(usize, f64, f64)>>,
}

impl<'a> Weights<'a> {
    /// From the fields of a [`Membership`](super::Membership), with the scores of these rows.
    pub fn new(scores: &'a [f32], slopes: ArrayView2<f64>, intercepts: ArrayView2<f64>) -> Self {
        let of_group = |group: usize| {
            let others = (0..slopes.ncols()).filter(|&other| slopes[[group, other]] != 0.0);
            others
                .map(|other| (other, slopes[[group, other]], intercepts[[group, other]]))
                .collect()
        };
        Self {
            boundaries: (0..slopes.nrows()).map(of_group).collect(),
            scores,
        }
    }

    /// A group, and then the clusters that it shares a boundary with.
    pub(super) fn neighbours(&self, group: usize) -> impl Iterator<Item = usize> {
        std::iter::once(group).chain(self.boundaries[group].iter().map(|boundary| boundary.0))
    }

    /// The sums of products of the corrected weights, over these rows of one group.
    pub(super) fn products(&self, group: usize, rows: &[u32]) -> Array2<f64> {
        let count = self.boundaries[group].len() + 1;
        let (mut both, mut corrected) =
            (vec![0.0; 2 * count], Vec::with_capacity(rows.len() * count));
        for &row in rows {
            self.weigh(row as usize, group, &mut both);
            corrected.extend(
                both[..count]
                    .iter()
                    .zip(&both[count..])
                    .map(|(chance, bias)| chance - bias),
            );
        }
        let corrected =
            ArrayView2::from_shape((rows.len(), count), &corrected).expect("whole rows");
        corrected.t().dot(&corrected)
    }
}

impl Weigher for Weights<'_> {
    fn sums(&self) -> usize {
        2 * self.boundaries.len()
    }

    fn targets(&self, group: usize) -> Vec<usize> {
        let biases = self
            .neighbours(group)
            .map(|cluster| self.boundaries.len() + cluster);
        self.neighbours(group).chain(biases).collect()
    }

    fn weigh(&self, row: usize, group: usize, weights: &mut [f64]) {
        let (clusters, boundaries) = (self.boundaries.len(), &self.boundaries[group]);
        let (scores, mut all) = (
            &self.scores[row * clusters..][..clusters],
            [0.0; MAX_CLUSTERS],
        );
        vectorized!(_ => probabilities(scores, &mut all));
        let (chances, biases) = weights.split_at_mut(boundaries.len() + 1);
        let (own_score, mut own_bias) = (f64::from(scores[group]), 0.0);
        let outputs = chances[1..].iter_mut().zip(&mut biases[1..]);
        for (&(other, slope, intercept), (chance, bias)) in boundaries.iter().zip(outputs) {
            *chance = f64::from(all[other]);
            *bias = intercept - slope * (own_score - f64::from(scores[other]));
            own_bias -= *bias;
        }
        (chances[0], biases[0]) = (f64::from(all[group]), own_bias);
    }
}

/// The probabilities of scores whose exponentials sum to 1.
#[inline(always)]
pub fn probabilities(scores: &[f32], out: &mut [f32]) {
    /// Below this a probability is 0, so that no product of two is subnormal.
    const LEAST_SCORE: f32 = -30.0;
    /// Adding this rounds to a whole number, and leaves it in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0;
    // A power of two times a series: unlike `exp`, this is vectorised.
    for (out, &score) in out.iter_mut().zip(scores) {
        let rounded = score * std::f32::consts::LOG2_E + ROUNDER;
        let x = score - (rounded - ROUNDER) * std::f32::consts::LN_2;
        let terms = [720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0_f32];
        let series = terms
            .iter()
            .fold(0.0, |sum, factorial| sum * x + factorial.recip());
        let power = f32::from_bits(rounded.to_bits().wrapping_add(127) << 23);
        *out = if score > LEAST_SCORE {
            series * power
        } else {
            0.0
        };
    }
}
