//! A screen that clears most rows of a frontier without visiting them.
//!
//! A row's slack allows for centres that move straight at it, but in q dimensions they move about
//! √q times less that way. So each row is filed under its centre and a rival, where one
//! single-precision inner product gives the change in its margin, to within a known error.

use fearless_simd::{f32x16, prelude::*};

use super::blocks::{Rows, tie_weight};
use super::frontier::Frontier;
use super::judge::{Course, Slide};
use crate::data::Data;
use crate::exec::Exec;
use crate::kernels::{self, LANES, Panel};
use crate::{Result, vectorized};

const WIDTH: usize = 16;
/// From this many features, looking up a row's own course is much cheaper than judging it.
const MIN_FEATURES_TO_RECHECK: usize = 24;
/// With fewer rows than this to a pair of centres, setting the pairs up costs more than it saves.
const MIN_ROWS_PER_PAIR: usize = 12;

/// Up to sixteen rows of one side, in order of slack. Lengths are in units of the data's radius.
struct Tile {
    /// Where the rows are in the frontier.
    positions: [u32; WIDTH],
    /// The squared distance to the rival less that to their own centre; ∞ in spare lanes.
    margins: [f32; WIDTH],
    least_margin: f64,
    least_slack: f64,
    /// The greatest distance from the midpoint of the two centres.
    extent: f64,
}

/// The rows of one centre that are near one rival.
struct Side {
    own: usize,
    rival: usize,
    tiles: Vec<Tile>,
    /// For each tile, its rows less the midpoint, feature by feature.
    coordinates: Vec<[f32; WIDTH]>,
}

/// The rows of a frontier, by side.
pub struct Boundary(Vec<Side>);

/// How the centres differ from the recorded ones, and how far the line goes.
pub struct Disturbance<'a> {
    pub slide: &'a Slide<'a>,
    /// The rows of the frontier.
    pub rows: &'a [u32],
    pub recorded: &'a [f64],
    pub centres: &'a [f64],
    /// The distance between the two, for each centre.
    pub shifts: &'a [f64],
    pub courses: &'a [Course],
    /// The farthest that a rate of 1 carries a row, either way.
    pub travel: f64,
}

/// Buffers for screening.
#[derive(Default)]
pub struct Sieve {
    flags: Vec<u64>,
    turn: Vec<f32>,
}

impl Boundary {
    /// Files the rows of a frontier, unless they are too few.
    pub fn new(
        data: &Data,
        frontier: &Frontier,
        centres: &[f64],
        exec: &Exec,
    ) -> Result<Option<Self>> {
        let (features, radius) = (data.features(), data.radius());
        let (panel, rows) = (
            Panel::new(centres.chunks(features), features),
            Rows::Listed(&frontier.rows),
        );
        let mut distances = vec![[0.0; LANES]; centres.len() / features];
        // By own centre and rival, then by slack, whose bits sort as it does.
        let mut entries = Vec::with_capacity(2 * rows.len());
        for first in (0..rows.len()).step_by(LANES) {
            if first % data.chunk_rows() == 0 {
                exec.check()?;
            }
            let block = rows.block(first);
            vectorized!(simd => panel.squared_distances(simd, data.block(&block.rows), &mut distances));
            for (lane, position) in (first..first + block.count).enumerate() {
                let own = frontier.labels[position] as usize;
                let distance = |centre: usize| distances[centre][lane] * tie_weight(centre);
                let near = distance(own).sqrt();
                let limit = ((near + frontier.floor) * (1.0 + 1e-9)).powi(2);
                for rival in (0..distances.len()).filter(|k| *k != own && distance(*k) < limit) {
                    let slack = ((distance(rival).sqrt() - near) / radius * 0.999).max(0.0) as f32;
                    let margin =
                        ((distance(rival) - distance(own)) / radius / radius * 0.999) as f32;
                    let key =
                        ((own * distances.len() + rival) as u64) << 32 | u64::from(slack.to_bits());
                    entries.push((key, position as u32, margin));
                }
            }
            if entries.len() > 4 * rows.len() {
                return Ok(None);
            }
        }
        entries.sort_unstable_by_key(|entry| entry.0);
        let sides: Vec<_> = entries.chunk_by(|a, b| a.0 >> 32 == b.0 >> 32).collect();
        if sides.len() * MIN_ROWS_PER_PAIR > rows.len() || distances.len() > 1 << 16 {
            return Ok(None);
        }
        let sides = exec.map(
            sides.into_iter(),
            16 * entries.len() * features,
            |entries| {
                let pair = (entries[0].0 >> 32) as usize;
                let (own, rival) = (pair / distances.len(), pair % distances.len());
                Ok(Side::new(data, frontier, centres, (own, rival), entries))
            },
        )?;
        Ok(Some(Self(sides)))
    }

    /// Sets `positions` to those in the frontier whose label may change. Returns
    /// the number of rows screened.
    #[inline(always)]
    pub fn screen<S: Simd>(
        &self,
        simd: S,
        change: &Disturbance,
        sieve: &mut Sieve,
        positions: &mut Vec<u32>,
    ) -> usize {
        let (data, size) = (change.slide.data, change.rows.len());
        sieve
            .flags
            .resize(size.div_ceil(64).max(sieve.flags.len()), 0);
        sieve.turn.resize(data.features(), 0.0);
        let mut screened = 0;
        for side in &self.0 {
            screened += side.screen(simd, data.radius(), change, sieve);
        }
        positions.clear();
        for (word, flags) in sieve.flags[..size.div_ceil(64)].iter_mut().enumerate() {
            while *flags != 0 {
                positions.push(word as u32 * 64 + flags.trailing_zeros());
                *flags &= *flags - 1;
            }
        }
        screened
    }
}

impl Side {
    fn new(
        data: &Data,
        frontier: &Frontier,
        centres: &[f64],
        (own, rival): (usize, usize),
        entries: &[(u64, u32, f32)],
    ) -> Self {
        let (features, scale) = (data.features(), data.radius().recip());
        let ends = centres[own * features..]
            .iter()
            .zip(&centres[rival * features..]);
        let midpoint: Vec<_> = ends.take(features).map(|(a, b)| 0.5 * (a + b)).collect();
        let mut coordinates = vec![[0.0; WIDTH]; entries.len().div_ceil(WIDTH) * features];
        let tiles = entries.chunks(WIDTH).zip(coordinates.chunks_mut(features));
        let tiles = tiles.map(|(entries, coordinates)| {
            let mut tile = Tile {
                positions: [0; WIDTH],
                margins: [f32::INFINITY; WIDTH],
                least_margin: f64::INFINITY,
                least_slack: f32::from_bits(entries[0].0 as u32).into(),
                extent: 0.0,
            };
            for (lane, &(_, position, margin)) in entries.iter().enumerate() {
                let row = data.row(frontier.rows[position as usize] as usize);
                for ((lanes, value), middle) in coordinates.iter_mut().zip(row).zip(&midpoint) {
                    lanes[lane] = ((value - middle) * scale) as f32;
                }
                let squared = vectorized!(simd => kernels::squared_distance(simd, row, &midpoint));
                tile.extent = tile.extent.max(squared);
                tile.least_margin = tile.least_margin.min(margin.into());
                (tile.positions[lane], tile.margins[lane]) = (position, margin);
            }
            tile.extent = tile.extent.sqrt() * scale;
            tile
        });
        Self {
            own,
            rival,
            tiles: tiles.collect(),
            coordinates,
        }
    }

    /// With y a row less the recorded midpoint, δ a centre's shift and c its new place, the margin
    /// grows by 2y·(δ_own − δ_rival) − (δ_own + δ_rival)·(c_own − c_rival), and by the line's part.
    #[inline(always)]
    fn screen<S: Simd>(
        &self,
        simd: S,
        radius: f64,
        change: &Disturbance,
        sieve: &mut Sieve,
    ) -> usize {
        let (features, scale) = (sieve.turn.len(), radius.recip());
        let (own, rival) = (change.courses[self.own], change.courses[self.rival]);
        let (travel, spread) = (change.travel * scale, change.slide.spread);
        let shifts = (change.shifts[self.own] + change.shifts[self.rival]) * scale;
        let slack = shifts + 2.0 * travel * spread.rate;
        if self.tiles[0].least_slack > slack {
            return 0;
        }
        let (mut turn_length, mut constant) = (0.0, 0.0);
        if shifts > 0.0 {
            let [[old, old_rival], [new, new_rival]] = [change.recorded, change.centres]
                .map(|all| [self.own, self.rival].map(|k| &all[k * features..][..features]));
            let (mut squares, mut products) = ([0.0; LANES], [0.0; LANES]);
            let mut add = |j: usize, lane: usize| {
                let (shift, rival_shift) = (new[j] - old[j], new_rival[j] - old_rival[j]);
                let turn = 2.0 * (shift - rival_shift) * scale;
                squares[lane] += turn * turn;
                products[lane] += (shift + rival_shift) * (new[j] - new_rival[j]);
                sieve.turn[j] = turn as f32;
            };
            for first in (0..features / LANES).map(|block| block * LANES) {
                (0..LANES).for_each(|lane| add(first + lane, lane));
            }
            (features / LANES * LANES..features).for_each(|j| add(j, 0));
            turn_length = squares.iter().sum::<f64>().sqrt();
            constant = products.iter().sum::<f64>() * scale * scale;
        }
        let rates = (own.rate - rival.rate).abs();
        let gap = (own.position - rival.position).abs() * scale + travel * rates;
        let constant = constant + 1e-6 * constant.abs() + 1e-30;
        let rounding = f64::from(f32::EPSILON) * (features + 8) as f64 * turn_length;
        let mut screened = 0;
        for (tile, coordinates) in self
            .tiles
            .iter()
            .zip(self.coordinates.chunks_exact(features))
        {
            if tile.least_slack > slack {
                break;
            }
            let position = (spread.position * scale).min(tile.extent + shifts);
            let still = constant + rounding * tile.extent;
            let limit = still + 2.0 * travel * (rates * position + spread.rate * gap);
            if tile.least_margin > limit + turn_length * tile.extent {
                continue;
            }
            let mut margins = f32x16::load_array(simd, tile.margins);
            if shifts > 0.0 {
                margins += inner_products(simd, coordinates, &sieve.turn);
            }
            let limit = (limit + 1e-6 * limit.abs()).min(f32::MAX.into()) as f32;
            let mut suspects = !margins.simd_gt(limit).to_bitmask() & 0xffff;
            while suspects != 0 {
                let lane = suspects.trailing_zeros() as usize;
                let position = tile.positions[lane] as usize;
                let cleared = features >= MIN_FEATURES_TO_RECHECK && {
                    let row = change.slide.course(change.rows[position] as usize);
                    let along = (row.position - 0.5 * (own.position + rival.position)) * scale;
                    let rate = row.rate - 0.5 * (own.rate + rival.rate);
                    let limit = still + 2.0 * travel * (rates * along.abs() + rate.abs() * gap);
                    f64::from(margins[lane]) > limit + 1e-6 * limit.abs()
                };
                sieve.flags[position / 64] |= u64::from(!cleared) << (position % 64);
                suspects &= suspects - 1;
            }
            screened += WIDTH;
        }
        screened
    }
}

#[inline(always)]
fn inner_products<S: Simd>(simd: S, coordinates: &[[f32; WIDTH]], vector: &[f32]) -> f32x16<S> {
    let ((fours, rest), (factors, last)) = (coordinates.as_chunks::<4>(), vector.as_chunks::<4>());
    let mut sums = [f32x16::splat(simd, 0.0); 4];
    for (lanes, factors) in fours.iter().zip(factors) {
        for index in 0..4 {
            sums[index] =
                f32x16::load_array_ref(simd, &lanes[index]).mul_add(factors[index], sums[index]);
        }
    }
    let mut sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (lanes, factor) in rest.iter().zip(last) {
        sum = f32x16::load_array_ref(simd, lanes).mul_add(*factor, sum);
    }
    sum
}
