//! Choosing the starting rows.
//!
//! k-means++ is the greedy kind: each centre is the best of a few candidates, by the sum of squared
//! distances to the nearest centre (the potential). A candidate is the row with the largest D / T,
//! where T is the row's first time in a Poisson process that the seed fixes. That is D² sampling,
//! and only the earliest arrivals need to be drawn.

use fearless_simd::{f64x8, prelude::*};

use super::blocks::{Block, Rows};
use crate::compute::data::{self, Data};
use crate::compute::exec::Exec;
use crate::compute::kernels::{self, LANES, Lanes, Panel};
use crate::compute::random::Stream;
use crate::{Result, vectorized};

/// An arrival whose D / T is within this factor of the winner's is recorded.
const CLOSE: f64 = 2.0;
/// Potentials are inflated by this much per candidate, so that ties go to the first.
const TIE: f64 = 1e-11;

/// A row, and the time at which it came up.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub row: usize,
    pub time: f64,
}

/// The drawing of one candidate.
pub struct Draw {
    pub winner: Arrival,
    pub close_rivals: Vec<Arrival>,
    /// No other row can win while no distance changes by more than this.
    pub leeway: f64,
}

/// The choice of one centre.
pub struct Round {
    /// The stream as it stood before the draws.
    stream: Stream,
    pub draws: Vec<Draw>,
    /// The distinct winners of the draws, with their potentials, weighted for ties.
    pub candidates: Vec<(usize, f64)>,
    /// The index of the candidate with the least potential.
    pub best: usize,
}

impl Round {
    pub fn chosen(&self) -> usize {
        self.candidates[self.best].0
    }
}

/// The starting rows, and how all but the first were chosen, if that looked at the data.
pub struct Seeding {
    pub rows: Vec<usize>,
    pub(crate) rounds: Vec<Round>,
}

impl From<Vec<usize>> for Seeding {
    fn from(rows: Vec<usize>) -> Self {
        let rounds = Vec::new();
        Self { rows, rounds }
    }
}

/// The factor on the potential of a round's candidate.
pub fn tie_weight(candidate: usize) -> f64 {
    1.0 + TIE * candidate as f64
}

/// Distinct rows, all equally likely.
pub fn random(rows: usize, clusters: usize, mut stream: Stream) -> Seeding {
    let mut seen = std::collections::BTreeSet::new();
    let draws = std::iter::repeat_with(|| stream.below(rows));
    let distinct = draws.filter(|row| seen.insert(*row));
    Vec::from_iter(distinct.take(clusters)).into()
}

/// Rows with distances between them: the data, or a moved copy that is never written out.
pub trait Space: Sync {
    /// Some rows, ready to be measured against all.
    type Points: Sync;

    /// The rows, and about how many values are read for each in a pass.
    fn shape(&self) -> (usize, usize);

    fn squared_distance(&self, a: usize, b: usize) -> f64;

    fn points(&self, rows: &[usize]) -> Result<Self::Points>;

    /// Writes a block's squared distances to each of the points.
    fn measure<S: Simd>(&self, simd: S, to: &Self::Points, block: &Block, out: &mut [Lanes]);
}

impl Space for Data {
    type Points = Panel;

    fn shape(&self) -> (usize, usize) {
        (self.rows(), self.features())
    }

    fn squared_distance(&self, a: usize, b: usize) -> f64 {
        Data::squared_distance(self, a, b)
    }

    fn points(&self, rows: &[usize]) -> Result<Panel> {
        let points = rows.iter().map(|row| self.row(*row));
        Ok(Panel::new(points, self.features()))
    }

    #[inline(always)]
    fn measure<S: Simd>(&self, simd: S, to: &Panel, block: &Block, out: &mut [Lanes]) {
        block.measure(simd, self, to, out);
    }
}

/// Greedy k-means++.
pub fn plus_plus(data: &Data, clusters: usize, mut stream: Stream, exec: &Exec) -> Result<Seeding> {
    let trials = 2 + libm::log(clusters as f64) as usize;
    let mut seeding = Seeding::from(vec![stream.below(data.rows())]);
    let mut seeder = Seeder::new(data, exec);
    while seeding.rows.len() < clusters {
        let round = seeder.round(&seeding.rows, &mut stream, trials)?;
        seeding.rows.push(round.chosen());
        seeding.rounds.push(round);
    }
    Ok(seeding)
}

/// Plays rounds of k-means++. The centres of each call must extend those of the one before.
pub struct Seeder<'a, P> {
    space: &'a P,
    exec: &'a Exec<'a>,
    /// Each row's squared distance to the nearest of the first `folded` centres.
    nearest: Vec<f64>,
    folded: usize,
    /// A number of centres, and the largest squared distance from a row to the nearest of them.
    farthest: (usize, f64),
}

impl<'a, P: Space> Seeder<'a, P> {
    pub fn new(space: &'a P, exec: &'a Exec<'a>) -> Self {
        let (nearest, folded, farthest) = Default::default();
        Self {
            space,
            exec,
            nearest,
            folded,
            farthest,
        }
    }

    /// A recorded round again, with the same randomness, after the given centres.
    pub fn repeat(&mut self, recorded: &Round, centres: &[usize]) -> Result<Round> {
        self.round(centres, &mut recorded.stream.clone(), recorded.draws.len())
    }

    fn round(&mut self, centres: &[usize], stream: &mut Stream, trials: usize) -> Result<Round> {
        // The newest centre is folded in by the pass that scores the candidates.
        let (&newest, earlier) = centres.split_last().expect("the first centre is given");
        if self.farthest.0 != centres.len() {
            self.farthest.1 = self.pass(earlier, &[newest])?[0].1;
        }
        let before = stream.clone();
        let distance = |row: usize| self.nearest[row].min(self.space.squared_distance(newest, row));
        let draws = (0..trials).map(|_| self.draw(distance, stream.split()));
        let draws = draws.collect::<Result<Vec<_>>>()?;
        let mut rows = Vec::new();
        for draw in &draws {
            if !rows.contains(&draw.winner.row) {
                rows.push(draw.winner.row);
            }
        }
        let scores = self.pass(centres, &rows)?;
        let best = (0..rows.len()).min_by(|a, b| scores[*a].0.total_cmp(&scores[*b].0));
        let best = best.expect("there is a candidate");
        self.farthest = (centres.len() + 1, scores[best].1);
        let potentials = scores.iter().map(|score| score.0);
        Ok(Round {
            stream: before,
            draws,
            candidates: rows.into_iter().zip(potentials).collect(),
            best,
        })
    }

    /// Draws a row in proportion to `distance`.
    fn draw(&self, distance: impl Fn(usize) -> f64, mut stream: Stream) -> Result<Draw> {
        let (rows, farthest) = (self.nearest.len(), self.farthest.1);
        let mut arrive = |time: f64| Arrival {
            time: time + stream.exponential(),
            row: stream.below(rows),
        };
        let (mut next, mut arrivals, mut best) = (arrive(0.0), Vec::new(), (0.0, 0));
        // By the time limit every row has come up, short of a chance of n·e⁻⁴⁰.
        while arrivals.is_empty()
            || (CLOSE * farthest > best.0 * next.time && next.time < 40.0 * rows as f64)
        {
            if arrivals.len() % 4096 == 4095 {
                self.exec.check()?;
            }
            let squared = distance(next.row);
            if squared / next.time > best.0 {
                best = (squared / next.time, arrivals.len());
            }
            arrivals.push((next, squared));
            next = arrive(next.time);
        }
        let (winner, winning) = arrivals[best.1];
        let leeway = |squared: f64, time: f64| {
            let ratio = (time / winner.time).sqrt();
            (winning.sqrt() * ratio - squared.sqrt()).max(0.0) / (1.0 + ratio)
        };
        let mut draw = Draw {
            winner,
            close_rivals: Vec::new(),
            leeway: leeway(farthest, next.time),
        };
        for (rival, squared) in arrivals.into_iter().filter(|(a, _)| a.row != winner.row) {
            if CLOSE * squared > best.0 * rival.time {
                draw.close_rivals.push(rival);
            } else {
                draw.leeway = draw.leeway.min(leeway(squared, rival.time));
            }
        }
        Ok(draw)
    }

    /// Folds the centres into `nearest`, and returns for each candidate its weighted potential and
    /// the largest squared distance to the nearest centre, were it one.
    pub fn pass(&mut self, centres: &[usize], candidates: &[usize]) -> Result<Vec<(f64, f64)>> {
        let (space, fresh) = (self.space, &centres[self.folded..]);
        self.folded = centres.len();
        let points = space.points(&[fresh, candidates].concat())?;
        let (rows, width) = space.shape();
        self.exec.claim(8 * (rows - self.nearest.len()))?;
        self.nearest.resize(rows, f64::INFINITY);
        let width = (width + LANES) * (fresh.len() + candidates.len()).div_ceil(LANES);
        let (size, work) = (data::chunk_rows(rows, width - LANES), LANES * rows * width);
        let chunks = self.nearest.chunks_mut(size).enumerate();
        let join = |mut all: Vec<(f64, f64)>, part: Vec<(f64, f64)>| {
            (all.iter_mut().zip(part)).for_each(|(a, b)| *a = (a.0 + b.0, a.1.max(b.1)));
            all
        };
        let mut scores = self.exec.reduce(chunks, work, join, |(index, nearest)| {
            let rows = Rows::Span(index * size..index * size + nearest.len());
            let mut distances = vec![[0.0; LANES]; fresh.len() + candidates.len()];
            Ok(vectorized!(simd => {
                let mut scores = vec![[f64x8::splat(simd, 0.0); 2]; candidates.len()];
                for (first, nearest) in (0..).step_by(LANES).zip(nearest.chunks_mut(LANES)) {
                    space.measure(simd, &points, &rows.block(first), &mut distances);
                    score(simd, distances.split_at(fresh.len()), nearest, &mut scores);
                }
                let totals = scores.iter().map(|[sum, most]| (sum.reduce_sum(), most.reduce_max()));
                totals.collect::<Vec<_>>()
            }))
        })?;
        (scores.iter_mut().enumerate()).for_each(|(index, score)| score.0 *= tie_weight(index));
        Ok(scores)
    }
}

/// One block of a pass, from its distances to the fresh centres and to the candidates.
#[inline(always)]
fn score<S: Simd>(
    simd: S,
    (fresh, candidates): (&[Lanes], &[Lanes]),
    nearest: &mut [f64],
    scores: &mut [[f64x8<S>; 2]],
) {
    // Spare lanes hold 0, and so add nothing.
    let mut least = kernels::load(simd, nearest, 0.0);
    for distance in fresh {
        least = least.min(*distance);
    }
    match nearest.first_chunk_mut() {
        Some(full) => least.store_array(full),
        None => nearest.copy_from_slice(&least.to_array()[..nearest.len()]),
    }
    for ([sum, most], distance) in scores.iter_mut().zip(candidates) {
        let least = least.min(*distance);
        (*sum, *most) = (*sum + least, most.max(least));
    }
}
