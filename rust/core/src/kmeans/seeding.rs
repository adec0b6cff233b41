//! Choosing the starting rows, at the data or anywhere on a line.
//!
//! k-means++ is the greedy kind: each centre is the best of a few candidates, by the sum of squared
//! distances to the nearest centre (the potential). A candidate is the row with the largest D / T,
//! where T is the row's first time in a Poisson process that the seed fixes. That is D² sampling,
//! and only the earliest arrivals need to be drawn.

use fearless_simd::{f64x8, prelude::*};

use super::blocks::{Centres, Rows};
use super::judge::{BATCH, Parabolas, Slide};
use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::kernels::{self, LANES, Panel};
use crate::compute::random::Stream;
use crate::{Result, vectorized};

/// An arrival whose D / T is within this factor of the winner's is followed along the line.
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
#[derive(Clone)]
pub struct Draw {
    pub winner: Arrival,
    pub close_rivals: Vec<Arrival>,
    /// No other row can win while no distance changes by more than this.
    pub leeway: f64,
}

/// The choice of one centre.
#[derive(Clone)]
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
    pub rounds: Vec<Round>,
}

impl Seeding {
    /// The first centre and every candidate, if there were any.
    pub fn considered(&self) -> impl Iterator<Item = usize> {
        let candidates = self.rounds.iter().flat_map(|round| &round.candidates);
        candidates.flat_map(|(row, _)| [*row, self.rows[0]])
    }
}

impl From<Vec<usize>> for Seeding {
    fn from(rows: Vec<usize>) -> Self {
        Self {
            rows,
            rounds: Vec::new(),
        }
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
    let chosen: Vec<_> = draws
        .filter(|row| seen.insert(*row))
        .take(clusters)
        .collect();
    chosen.into()
}

/// The data, or the data at an offset on a line.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub data: &'a Data,
    pub slide: Option<(&'a Slide<'a>, f64)>,
    pub exec: &'a Exec<'a>,
}

impl Place<'_> {
    /// Greedy k-means++.
    pub fn plus_plus(&self, clusters: usize, mut stream: Stream) -> Result<Seeding> {
        let trials = 2 + libm::log(clusters as f64) as usize;
        let mut seeding = Seeding::from(vec![stream.below(self.data.rows())]);
        // It lags by the newest centre, which is folded in by the next pass over the data.
        let mut nearest = vec![f64::INFINITY; self.data.rows()];
        let mut farthest = self.pass(&mut nearest, &seeding.rows, &seeding.rows)?[0].1;
        while seeding.rows.len() < clusters {
            let (newest, round) = (seeding.rows[seeding.rows.len() - 1], &mut stream);
            let round = self.round(&mut nearest, newest, &mut farthest, (round, trials))?;
            seeding.rows.push(round.chosen());
            seeding.rounds.push(round);
        }
        Ok(seeding)
    }

    /// A recorded round, with the same randomness, here and after the given centres.
    pub fn repeat(&self, recorded: &Round, centres: &[usize]) -> Result<Round> {
        let (mut nearest, newest) = (
            vec![f64::INFINITY; self.data.rows()],
            centres[centres.len() - 1],
        );
        let mut farthest = self.pass(&mut nearest, centres, &[newest])?[0].1;
        let draws = (&mut recorded.stream.clone(), recorded.draws.len());
        self.round(&mut nearest, newest, &mut farthest, draws)
    }

    /// The potentials of a round's candidates here, weighted for ties.
    pub fn potentials(&self, round: &Round, centres: &[usize]) -> Result<Vec<f64>> {
        let rows: Vec<_> = round.candidates.iter().map(|(row, _)| *row).collect();
        let scores = self.pass(&mut vec![f64::INFINITY; self.data.rows()], centres, &rows)?;
        Ok((0..rows.len())
            .map(|index| scores[index].0 * tie_weight(index))
            .collect())
    }

    /// Chooses a centre, and brings the squared distance of the `farthest` row up to date.
    fn round(
        &self,
        nearest: &mut [f64],
        newest: usize,
        farthest: &mut f64,
        (stream, trials): (&mut Stream, usize),
    ) -> Result<Round> {
        let (before, from_newest) = (stream.clone(), self.distance_from(newest)?);
        let distance = |row: usize| nearest[row].min(from_newest(row));
        let draws = (0..trials).map(|_| self.draw(distance, *farthest, stream.split()));
        let draws = draws.collect::<Result<Vec<_>>>()?;
        let mut rows = Vec::new();
        for draw in &draws {
            if !rows.contains(&draw.winner.row) {
                rows.push(draw.winner.row);
            }
        }
        let scores = self.pass(nearest, &[newest], &rows)?;
        let candidates: Vec<_> = (0..rows.len())
            .map(|i| (rows[i], scores[i].0 * tie_weight(i)))
            .collect();
        let best = (0..rows.len()).min_by(|a, b| candidates[*a].1.total_cmp(&candidates[*b].1));
        let best = best.expect("there is a candidate");
        *farthest = scores[best].1;
        Ok(Round {
            stream: before,
            draws,
            candidates,
            best,
        })
    }

    fn distance_from(&self, from: usize) -> Result<impl Fn(usize) -> f64> {
        let moved = self
            .slide
            .map(|(slide, offset)| Ok((slide.distance_from(from)?, offset)));
        let moved = moved.transpose()?;
        Ok(move |row| match &moved {
            Some((distance, offset)) => distance(row).at(*offset).max(0.0),
            None => self.data.squared_distance(from, row),
        })
    }

    /// Draws a row in proportion to `distance`, which is at most `farthest`.
    fn draw(
        &self,
        distance: impl Fn(usize) -> f64,
        farthest: f64,
        mut stream: Stream,
    ) -> Result<Draw> {
        let rows = self.data.rows();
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

    /// Folds some centres into `nearest`, and returns for each candidate the sum and the
    /// largest of the squared distances to the nearest centre, were it one.
    fn pass(
        &self,
        nearest: &mut [f64],
        folded: &[usize],
        candidates: &[usize],
    ) -> Result<Vec<(f64, f64)>> {
        let (data, points) = (self.data, [folded, candidates].concat());
        let mut panel = Panel::default();
        let centres = Centres::of_rows(
            data,
            self.slide.map(|(slide, _)| slide),
            &points,
            &mut panel,
        )?;
        let size = if self.slide.is_some_and(|(slide, _)| slide.pairs.is_some()) {
            data.rows()
        } else {
            data.chunk_rows()
        };
        let work = LANES * (data.values().len() + LANES * data.rows());
        let parts = self.exec.map(
            nearest.chunks_mut(size).enumerate(),
            work,
            |(index, nearest)| {
                Ok(vectorized!(simd => self.score(simd, &centres, (&points, folded.len()), index * size, nearest)))
            },
        )?;
        let score = |candidate: usize| {
            let parts = parts.iter().map(|part| part[candidate]);
            parts.fold((0.0, 0.0), |(sum, most), part| {
                (sum + part.0, part.1.max(most))
            })
        };
        Ok((0..candidates.len()).map(score).collect())
    }

    #[inline(always)]
    fn score<S: Simd>(
        &self,
        simd: S,
        centres: &Centres,
        (points, folded): (&[usize], usize),
        start: usize,
        nearest: &mut [f64],
    ) -> Vec<(f64, f64)> {
        let stride = points.len() + 2;
        let mut staged = vec![[0.0; LANES]; stride * BATCH];
        let mut scores = vec![[f64x8::splat(simd, 0.0); 2]; points.len() - folded];
        for (first, nearest) in (start..)
            .step_by(BATCH * LANES)
            .zip(nearest.chunks_mut(BATCH * LANES))
        {
            let rows = Rows::Span(first..first + nearest.len());
            if let Some((slide, offset)) = self.slide {
                slide.stage(simd, centres, &rows, &mut staged, stride);
                for (index, point) in points.iter().enumerate() {
                    let (course, shift) = (slide.course(*point), offset * slide.line.speed);
                    for block in staged
                        .chunks_exact_mut(stride)
                        .take(rows.len().div_ceil(LANES))
                    {
                        let moved = Parabolas::new(simd, block, index, course, shift);
                        moved.value.max(0.0).store_array(&mut block[2 + index]);
                    }
                }
            } else {
                centres.fill(simd, self.data, &rows, &mut staged[2..], stride);
            }
            for (nearest, block) in nearest.chunks_mut(LANES).zip(staged.chunks_exact(stride)) {
                // Spare lanes hold 0, and so add nothing.
                let mut least = kernels::load(simd, nearest, 0.0);
                for distance in &block[2..2 + folded] {
                    least = least.min(*distance);
                }
                match nearest.first_chunk_mut() {
                    Some(full) => least.store_array(full),
                    None => nearest.copy_from_slice(&least.to_array()[..nearest.len()]),
                }
                for ([sum, most], distance) in scores.iter_mut().zip(&block[2 + folded..]) {
                    let least = least.min(*distance);
                    (*sum, *most) = (*sum + least, most.max(least));
                }
            }
        }
        let totals = scores.iter();
        totals
            .map(|[sum, most]| (sum.reduce_sum(), most.reduce_max()))
            .collect()
    }
}
