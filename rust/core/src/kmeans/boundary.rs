//! A screen that clears most rows of a frontier without visiting them.
//!
//! A row's slack allows for centres that move straight at it, but in q dimensions they move about
//! √q times less that way. So each row is filed under its centre and a rival, where one
//! single-precision inner product gives the change in its margin, to within a known error.

use std::sync::atomic::Ordering;

use fearless_simd::{f32x16, f64x8, prelude::*};

use super::blocks::{Rows, tie_weight};
use super::frontier::Frontier;
use super::judge::{Course, Slide};
use crate::compute::data::Data;
use crate::compute::kernels::{self, LANES, Panel};
use crate::{Result, vectorized};

const WIDTH: usize = 16;
/// From this many features, rows are screened one at a time, since few in a tile need a product.
const MIN_WIDE_FEATURES: usize = 32;
/// Rows that are near more rivals than this, on average, are judged directly.
const MAX_RIVALS: usize = 8;
/// With fewer rows than this to a pair of centres, setting the pairs up costs more than it saves.
const MIN_ROWS_PER_PAIR: usize = 12;

/// Up to sixteen rows of one side, in order of slack. Lengths are in units of the data's radius.
struct Tile {
    /// Where the rows are in the frontier.
    positions: [u32; WIDTH],
    /// The squared distance to the rival less that to their own centre; ∞ in spare lanes.
    margins: [f32; WIDTH],
    least_slack: f64,
    /// The greatest distance from their own centre.
    extent: f64,
}

/// The rows of one centre that are near one rival.
struct Side {
    own: usize,
    rival: usize,
    tiles: Vec<Tile>,
    /// For each tile of narrow data, its rows less their centre, feature by feature.
    coordinates: Vec<[f32; WIDTH]>,
}

/// The rows of a frontier, by side.
pub struct Boundary {
    sides: Vec<Side>,
    /// For wide data, each row less its centre, padded to whole vectors.
    coordinates: Vec<[f32; WIDTH]>,
}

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
    /// 2(δ_own − δ_rival), padded to whole vectors.
    turn: Vec<f32>,
    suspects: Vec<Suspect>,
}

/// A wide row that its tile's bounds did not clear.
#[derive(Clone, Copy)]
struct Suspect {
    position: usize,
    margin: f32,
    /// The most margin that it can lose without the turn, and to it.
    still: f64,
    turning: f64,
}

impl Boundary {
    /// Files the rows of a frontier, unless they are too few or there is no room.
    pub fn new(slide: &Slide, frontier: &Frontier, centres: &[f64]) -> Result<Option<Self>> {
        let Slide { data, exec, .. } = *slide;
        let (features, radius) = (data.features(), data.radius());
        let (panel, rows) = (
            Panel::new(centres.chunks(features), features),
            Rows::Listed(&frontier.rows),
        );
        let mut distances = vec![[0.0; LANES]; centres.len() / features];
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
                    entries.push(Entry {
                        key,
                        position: position as u32,
                        margin,
                        distance: (near / radius * 1.001) as f32,
                    });
                }
            }
            if entries.len() > MAX_RIVALS * rows.len() {
                return Ok(None);
            }
        }
        entries.sort_unstable_by_key(|entry| entry.key);
        let sides: Vec<_> = entries
            .chunk_by(|a, b| a.key >> 32 == b.key >> 32)
            .collect();
        if sides.len() * MIN_ROWS_PER_PAIR > rows.len() || distances.len() > 1 << 16 {
            return Ok(None);
        }
        let (wide, vectors) = (features >= MIN_WIDE_FEATURES, features.div_ceil(WIDTH));
        let bytes =
            4 * features * if wide { rows.len() } else { entries.len() } + 12 * entries.len();
        let take = |room: usize| room.checked_sub(bytes);
        if (slide
            .room
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, take))
        .is_err()
        {
            return Ok(None);
        }
        let relative = Relative {
            data,
            frontier,
            centres,
        };
        let mut coordinates = vec![[0.0; WIDTH]; if wide { rows.len() * vectors } else { 0 }];
        let chunks = coordinates
            .chunks_mut(data.chunk_rows() * vectors)
            .enumerate();
        exec.map(chunks, 8 * rows.len() * features, |(index, chunk)| {
            for (position, out) in (index * data.chunk_rows()..).zip(chunk.chunks_mut(vectors)) {
                let pairs = out
                    .as_flattened_mut()
                    .iter_mut()
                    .zip(relative.row(position));
                pairs.for_each(|(out, value)| *out = value);
            }
            Ok(())
        })?;
        let sides = exec.map(
            sides.into_iter(),
            16 * entries.len() * features,
            |entries| {
                let pair = (entries[0].key >> 32) as usize;
                Ok(Side::new(
                    &relative,
                    (pair / distances.len(), pair % distances.len()),
                    entries,
                ))
            },
        )?;
        Ok(Some(Self { sides, coordinates }))
    }

    /// Sets `positions` to those in the frontier whose label may change.
    #[inline(always)]
    pub fn screen<S: Simd>(
        &self,
        simd: S,
        change: &Disturbance,
        sieve: &mut Sieve,
        positions: &mut Vec<u32>,
    ) {
        let words = change.rows.len().div_ceil(64);
        sieve.flags.resize(words.max(sieve.flags.len()), 0);
        sieve
            .turn
            .resize(change.slide.data.features().next_multiple_of(WIDTH), 0.0);
        for side in &self.sides {
            side.screen(simd, &self.coordinates, change, sieve);
        }
        positions.clear();
        for (word, flags) in sieve.flags[..words].iter_mut().enumerate() {
            while *flags != 0 {
                positions.push(word as u32 * 64 + flags.trailing_zeros());
                *flags &= *flags - 1;
            }
        }
    }
}

/// A row and one of its rivals.
struct Entry {
    /// Its centre and rival, then its slack, whose bits sort as it does.
    key: u64,
    position: u32,
    margin: f32,
    distance: f32,
}

/// A frontier's rows less their centres, in units of the data's radius.
struct Relative<'a> {
    data: &'a Data,
    frontier: &'a Frontier,
    centres: &'a [f64],
}

impl Relative<'_> {
    fn row(&self, position: usize) -> impl Iterator<Item = f32> {
        let (row, scale) = (
            self.data.row(self.frontier.rows[position] as usize),
            self.data.radius().recip(),
        );
        let centre = &self.centres[self.frontier.labels[position] as usize * row.len()..];
        row.iter()
            .zip(centre)
            .map(move |(value, centre)| ((value - centre) * scale) as f32)
    }
}

impl Side {
    fn new(relative: &Relative, (own, rival): (usize, usize), entries: &[Entry]) -> Self {
        let tiles = entries.chunks(WIDTH).map(|entries| Tile {
            positions: std::array::from_fn(|lane| entries.get(lane).map_or(0, |e| e.position)),
            margins: std::array::from_fn(|lane| {
                entries.get(lane).map_or(f32::INFINITY, |e| e.margin)
            }),
            least_slack: f32::from_bits(entries[0].key as u32).into(),
            extent: entries
                .iter()
                .fold(0.0, |most, e| e.distance.max(most))
                .into(),
        });
        let (features, mut coordinates) = (relative.data.features(), Vec::new());
        if features < MIN_WIDE_FEATURES {
            coordinates.resize(tiles.len() * features, [0.0; WIDTH]);
            for (index, entry) in entries.iter().enumerate() {
                let tile = coordinates[index / WIDTH * features..].iter_mut();
                let pairs = tile.zip(relative.row(entry.position as usize));
                pairs.for_each(|(lanes, value)| lanes[index % WIDTH] = value);
            }
        }
        Self {
            own,
            rival,
            tiles: tiles.collect(),
            coordinates,
        }
    }

    /// When the centres shift by δ, the margin of a row that is y from its own grows by
    /// y·`turn` less a constant. Sets `turn`, and returns its length and that constant.
    #[inline(always)]
    fn turn<S: Simd>(&self, simd: S, change: &Disturbance, turn: &mut [f32]) -> (f64, f64) {
        let (features, scale) = (
            change.slide.data.features(),
            change.slide.data.radius().recip(),
        );
        let [mut squares, mut constant] = [f64x8::splat(simd, 0.0); 2];
        for (first, turn) in (0..features)
            .step_by(LANES)
            .zip(turn.as_chunks_mut::<LANES>().0)
        {
            let (own, rival) = (self.own * features, self.rival * features);
            let (own, rival) = (own + first..own + features, rival + first..rival + features);
            let old = kernels::load(simd, &change.recorded[own.clone()], 0.0);
            let old_rival = kernels::load(simd, &change.recorded[rival.clone()], 0.0);
            let shift = kernels::load(simd, &change.centres[own], 0.0) - old;
            let rival_shift = kernels::load(simd, &change.centres[rival], 0.0) - old_rival;
            let lanes = (shift - rival_shift) * (2.0 * scale);
            squares = lanes.mul_add(lanes, squares);
            constant += shift * shift + rival_shift * ((old - old_rival) * 2.0 - rival_shift);
            for (turn, lane) in turn.iter_mut().zip(lanes.to_array()) {
                *turn = lane as f32;
            }
        }
        (
            squares.reduce_sum().sqrt(),
            constant.reduce_sum() * scale * scale,
        )
    }

    /// Flags the rows whose margin could fall to 0. `wide` is the boundary's coordinates.
    #[inline(always)]
    fn screen<S: Simd>(
        &self,
        simd: S,
        wide: &[[f32; WIDTH]],
        change: &Disturbance,
        sieve: &mut Sieve,
    ) {
        let (features, scale) = (
            change.slide.data.features(),
            change.slide.data.radius().recip(),
        );
        let (own, rival) = (change.courses[self.own], change.courses[self.rival]);
        let (travel, spread) = (change.travel * scale, change.slide.spread);
        let shifts = (change.shifts[self.own] + change.shifts[self.rival]) * scale;
        let slack = shifts + 2.0 * travel * spread.rate;
        if self.tiles[0].least_slack > slack {
            return;
        }
        let (turn_length, constant) = self.turn(simd, change, &mut sieve.turn);
        let rates = (own.rate - rival.rate).abs();
        let gap = (own.position - rival.position).abs() * scale + travel * rates;
        // The most margin that the line takes from a row this far from the centres' midpoint.
        let line = |position: f64, rate: f64| 2.0 * travel * (rates * position + rate * gap);
        let rounded_up =
            |limit: f64| (limit + 1e-6 * limit.abs() + 1e-30).min(f32::MAX.into()) as f32;
        let rounding = f64::from(f32::EPSILON) * (features + 8) as f64;
        for (index, tile) in self.tiles.iter().enumerate() {
            if tile.least_slack > slack {
                break;
            }
            let turning = turn_length * tile.extent;
            let still = constant + 1e-6 * constant.abs() + rounding * turning;
            let position = (spread.position * scale).min(tile.extent + shifts + gap);
            let mut limit = still + line(position, spread.rate);
            let mut margins = f32x16::load_array(simd, tile.margins);
            if !wide.is_empty() {
                limit += turning;
            } else if turn_length > 0.0 {
                margins += across_rows(
                    simd,
                    &self.coordinates[index * features..][..features],
                    &sieve.turn,
                );
            }
            let mut suspects = !margins.simd_gt(rounded_up(limit)).to_bitmask() & 0xffff;
            while suspects != 0 {
                let lane = suspects.trailing_zeros() as usize;
                let position = tile.positions[lane] as usize;
                suspects &= suspects - 1;
                if wide.is_empty() {
                    sieve.flags[position / 64] |= 1 << (position % 64);
                } else {
                    sieve.suspects.push(Suspect {
                        position,
                        margin: tile.margins[lane],
                        still,
                        turning,
                    });
                }
            }
        }
        // Separate loops without branches let the loads of many scattered rows overlap.
        let mut kept = 0;
        for index in 0..sieve.suspects.len() {
            let mut suspect = sieve.suspects[index];
            let row = change.slide.course(change.rows[suspect.position] as usize);
            let along = (row.position - 0.5 * (own.position + rival.position)) * scale;
            suspect.still += line(
                along.abs(),
                (row.rate - 0.5 * (own.rate + rival.rate)).abs(),
            );
            sieve.suspects[kept] = suspect;
            kept += usize::from(suspect.margin <= rounded_up(suspect.still + suspect.turning));
        }
        let turn = sieve.turn.as_chunks().0;
        for Suspect {
            position,
            margin,
            still,
            ..
        } in sieve.suspects.drain(..).take(kept)
        {
            let margin = margin + along_row(simd, &wide[position * turn.len()..], turn);
            sieve.flags[position / 64] |= u64::from(margin <= rounded_up(still)) << (position % 64);
        }
    }
}

/// The inner products of a tile's rows with a vector.
#[inline(always)]
fn across_rows<S: Simd>(simd: S, coordinates: &[[f32; WIDTH]], vector: &[f32]) -> f32x16<S> {
    let mut sum = f32x16::splat(simd, 0.0);
    for (lanes, factor) in coordinates.iter().zip(vector) {
        sum = f32x16::load_array_ref(simd, lanes).mul_add(*factor, sum);
    }
    sum
}

/// The inner product of one row with a vector.
#[inline(always)]
fn along_row<S: Simd>(simd: S, row: &[[f32; WIDTH]], vector: &[[f32; WIDTH]]) -> f32 {
    let mut sum = f32x16::splat(simd, 0.0);
    for (values, factors) in row.iter().zip(vector) {
        sum = f32x16::load_array_ref(simd, values).mul_add(*factors, sum);
    }
    sum.reduce_sum()
}
