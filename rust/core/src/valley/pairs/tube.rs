//! A pair's axis, and the convex tube around it.

use fearless_simd::{f32x16, prelude::*};
use nalgebra::{DMatrix, DVector};

use super::contacts::Slopes;
use super::histogram::{BIN_WIDTH, FIRST_EDGE};
use crate::Result;
use crate::valley::discriminant::Discriminant;
use crate::valley::points::{Affine, padded};

/// A wall lies at least this many standard deviations of the narrower cluster from the axis: the
/// first for one wall, and up to the second for many, since each cuts off some of the pair's rows.
const WALL_SPREADS: (f64, f64) = (1.2, 1.645);
/// It makes as much room for the wider one, within these shares of the way to the third cluster.
const WALL_SHARES: (f64, f64) = (1.0 / 3.0, 0.5);

/// A part of one cluster's peak needs no wall, if it lies within this share of the way to the other.
const OWN_END: f64 = 0.2;

/// Every wall is parallel to the line through the two centres.
pub struct Tube {
    pub pair: [usize; 2],
    /// The pair, and the clusters that may join them into one population. No wall cuts these off:
    /// two tails would have a gap between them without their core.
    pub kin: Vec<usize>,
    /// The pair's discriminant: 0 at the first centre, and 1 at the second.
    pub axis: DVector<f64>,
    /// The same, in bins of a histogram.
    pub bin: Affine,
    /// Where each cluster's centre lies along the line.
    pub feet: Vec<f32>,
    /// How far a row may lie towards each cluster: the most of [`towards`].
    pub limits: Vec<f32>,
    /// A further wall. Rows are kept where it is not negative.
    pub bridge: Option<Affine>,
}

/// A row's score for a third cluster, less that for the cluster's foot on the pair's line.
#[inline(always)]
pub fn towards<S: Simd>(
    third: f32x16<S>,
    a: f32x16<S>,
    b: f32x16<S>,
    foot: f32x16<S>,
) -> f32x16<S> {
    foot.mul_add(a - b, third - a)
}

impl Tube {
    pub fn new(
        fit: &Discriminant,
        pair: [usize; 2],
        judged: &[bool],
        slopes: &Slopes,
    ) -> Result<Self> {
        let ([a, b], clusters) = (pair, judged.len());
        let step = fit.centres.column(b) - fit.centres.column(a);
        let mut axis = fit.pooled(&pair)?.solve(&step);
        axis /= axis.dot(&step).max(f64::MIN_POSITIVE);
        let start = -axis.dot(&fit.centres.column(a)) - FIRST_EDGE;
        let mut tube = Self {
            bin: Affine::new((&axis / BIN_WIDTH).as_slice(), start / BIN_WIDTH),
            feet: vec![0.0; padded(clusters)],
            limits: vec![f32::INFINITY; padded(clusters)],
            bridge: None,
            pair,
            kin: slopes.kin(pair),
            axis,
        };
        let needs_wall = |&other: &usize| {
            let along = tube
                .axis
                .dot(&(fit.centres.column(other) - fit.centres.column(a)));
            let is_part = |side: usize, way: f64| way < OWN_END && slopes.are_joined(side, other);
            judged[other]
                && !tube.kin.contains(&other)
                && !is_part(a, along)
                && !is_part(b, 1.0 - along)
        };
        let others: Vec<usize> = (0..clusters).filter(needs_wall).collect();
        if !others.is_empty() && fit.distances[(a, b)] > 0.0 {
            tube.add_walls(fit, &others);
        }
        Ok(tube)
    }

    fn add_walls(&mut self, fit: &Discriminant, others: &[usize]) {
        let ([a, b], distances, slopes) = (self.pair, &fit.distances, &fit.slopes);
        let length = distances[(a, b)];
        let room = (WALL_SPREADS.0 + 0.2 * (others.len() as f64).ln()).min(WALL_SPREADS.1);
        let foot = |&k: &usize| (distances[(a, k)] + length - distances[(b, k)]) / (2.0 * length);
        let feet: Vec<f64> = others.iter().map(foot).collect();
        let normals = DMatrix::from_fn(slopes.nrows(), others.len(), |j, wall| {
            let from_a = |cluster: usize| slopes[(j, cluster)] - slopes[(j, a)];
            from_a(others[wall]) - feet[wall] * from_a(b)
        });
        let images = self
            .pair
            .map(|side| &fit.scatters[side] * &normals / fit.sizes[side]);
        for (wall, (&other, &foot)) in others.iter().zip(&feet).enumerate() {
            let variance = |side: usize| images[side].column(wall).dot(&normals.column(wall));
            let spreads = [0, 1].map(|side| variance(side).max(0.0).sqrt());
            let (narrow, wide) = (spreads[0].min(spreads[1]), spreads[0].max(spreads[1]));
            let offset = distances[(a, other)] - foot * foot * length;
            let (least, most) = (WALL_SHARES.0 * offset, WALL_SHARES.1 * offset);
            let height = (room * wide).min(most).max(least).max(room * narrow);
            let cuts_off = |&kin: &usize| {
                let step = fit.centres.column(kin) - fit.centres.column(a);
                normals.column(wall).dot(&step) > height
            };
            // A cluster on the line cannot be walled off, and its direction is noise.
            if offset > 0.5 * narrow && !self.kin.iter().any(cuts_off) {
                let on_line = -0.5 * (distances[(a, other)] - foot * length);
                (self.feet[other], self.limits[other]) = (foot as f32, (on_line + height) as f32);
            }
        }
    }

    /// Whether a point with these padded scores lies within every wall.
    #[inline(always)]
    pub fn holds<S: Simd>(&self, simd: S, scores: &[f32], point: &[f32]) -> bool {
        let [a, b] = self.pair.map(|side| scores[side]);
        let (a, b) = (f32x16::splat(simd, a), f32x16::splat(simd, b));
        let walls = self
            .feet
            .as_chunks()
            .0
            .iter()
            .zip(self.limits.as_chunks().0);
        let mut beyond = 0;
        for (third, (foot, limit)) in scores.as_chunks().0.iter().zip(walls) {
            let (third, foot) = (
                f32x16::load_array_ref(simd, third),
                f32x16::load_array_ref(simd, foot),
            );
            let limit = f32x16::load_array_ref(simd, limit);
            beyond |= towards(third, a, b, foot).simd_gt(limit).to_bitmask();
        }
        match &self.bridge {
            Some(bridge) => beyond == 0 && bridge.at(simd, point) >= 0.0,
            None => beyond == 0,
        }
    }
}
