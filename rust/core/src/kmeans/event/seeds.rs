//! How far along a line k-means++ keeps choosing the same rows.

use std::borrow::Cow;

use fearless_simd::{f64x8, prelude::*};

use super::judge::{Allowed, Judge, Targets, Verdict};
use super::slide::{STEP_OVERHEAD, Slide};
use crate::Result;
use crate::compute::kernels::{LANES, Lanes};
use crate::kmeans::fit::blocks::{Block, Rows};
use crate::kmeans::fit::seeding::{self, Draw, Round, Seeder, Seeding, Space};
use crate::line::intervals::Interval;
use crate::line::quadratic::Quadratic;

/// Some row changes its nearest centre within about radius / n, so the exact stretch of a choice
/// is only worth finding when the bounds give less than this many times that.
const EXACT_BELOW: f64 = 4.0;

/// The share of a lead that a chord's sag may use up, which sets its length.
const SAG: f64 = 0.7;

/// A round that has been repeated this often, and once more for every two centres before it, has
/// cost as much as its chords would.
const REPEATS_PER_CHORD: usize = 4;

/// The data at an offset.
#[derive(Clone, Copy)]
struct Moved<'a>(&'a Slide<'a>, f64);

impl<'a> Space for Moved<'a> {
    type Points = Targets<'a>;

    fn shape(&self) -> (usize, usize) {
        let (rows, features) = self.0.data.shape();
        (rows, if self.0.plan.columns { LANES } else { features })
    }

    fn squared_distance(&self, a: usize, b: usize) -> f64 {
        self.0.distance(a, b).at(self.1).max(0.0)
    }

    fn points(&self, rows: &[usize]) -> Result<Targets<'a>> {
        let courses = rows.iter().map(|row| self.0.course(*row)).collect();
        Ok((self.0.to_rows(rows)?, courses))
    }

    #[inline(always)]
    fn measure<S: Simd>(&self, simd: S, to: &Targets, block: &Block, out: &mut [Lanes]) {
        let (Slide { line, rates, .. }, (distances, courses)) = (self.0, to);
        distances.measure(simd, self.0.data, block, out);
        let positions = block.gather(simd, line.projection);
        let rates = block.gather(simd, rates);
        for (distance, course) in out.iter_mut().zip(courses) {
            let travelled = (rates - course.rate) * (self.1 * line.speed);
            let gaps = (positions - course.position) * 2.0 + travelled;
            let moved = travelled.mul_add(gaps, f64x8::load_array_ref(simd, distance));
            moved.max(0.0).store_array(distance);
        }
    }
}

/// The starting rows of one run, followed along a line. A round is repeated only when its own
/// stretch is left or an earlier centre changes.
pub struct Follower<'a> {
    slide: Slide<'a>,
    recorded: &'a Seeding,
    pub rows: Vec<usize>,
    /// Where each round holds, given the centres before it, and how often it was repeated on them.
    rounds: Vec<(Interval, usize)>,
}

impl<'a> Follower<'a> {
    /// Starts at the data, where the recorded rounds often settle all that a search will ask.
    pub fn new(slide: Slide<'a>, recorded: &'a Seeding) -> Result<Self> {
        let (rows, data) = (recorded.rows.clone(), Interval::symmetric(0.0));
        let rounds = vec![(data, 0); recorded.rounds.len()];
        let mut follower = Self {
            slide,
            recorded,
            rows,
            rounds,
        };
        follower.advance(0.0, data, &mut 0).map(|_| follower)
    }

    /// Whether the rows are those of the fit.
    pub fn is_recorded(&self) -> bool {
        self.rows == self.recorded.rows
    }

    /// Brings the rows up to an offset, and returns a stretch on which they hold, which need not
    /// go past `wanted`. Adds the rows visited to `work`.
    pub fn advance(&mut self, offset: f64, wanted: Interval, work: &mut usize) -> Result<Interval> {
        let (at, mut seeder) = (Moved(&self.slide, offset), None);
        let (mut shared, mut changed) = (Interval::ALL, false);
        for (index, (stretch, repeats)) in self.rounds.iter_mut().enumerate() {
            if changed || stretch.is_empty() || !stretch.contains(offset) {
                let (recorded, centres) = (&self.recorded.rounds[index], &self.rows[..=index]);
                let round = &if offset == 0.0 && *centres == self.recorded.rows[..=index] {
                    Cow::Borrowed(recorded)
                } else {
                    *work += self.slide.rates.len() + STEP_OVERHEAD;
                    let seeder = match &mut seeder {
                        Some(seeder) => seeder,
                        None => seeder.insert(Seeder::new(&at, self.slide.exec)?),
                    };
                    Cow::Owned(seeder.repeat(recorded, centres)?)
                };
                *repeats = if changed { 1 } else { *repeats + 1 };
                let often = *repeats % (REPEATS_PER_CHORD + index / 2) == 0;
                *stretch = Stability { at, round, centres }.stretch(wanted, often)?;
                changed |= self.rows[index + 1] != round.chosen();
                self.rows[index + 1] = round.chosen();
            }
            shared = shared.intersect(*stretch);
        }
        Ok(shared)
    }
}

/// A round that was played somewhere on the line, after some centres.
struct Stability<'a> {
    at: Moved<'a>,
    round: &'a Round,
    centres: &'a [usize],
}

impl Stability<'_> {
    /// A stretch around the offset on which the round is the same. `wanted` is long enough, unless
    /// the round is repeated `often`.
    fn stretch(&self, wanted: Interval, often: bool) -> Result<Interval> {
        let (Moved(slide, offset), radius) = (self.at, self.at.0.data.radius());
        // Far out, steps must grow with the offset, or the search would never reach the horizon.
        let travelled = offset.abs() * slide.pace();
        let far_leeway = f64::from(travelled > radius) * travelled / 8.0;
        let (mut stretch, mut rival_pace) = (Interval::ALL, None);
        for draw in &self.round.draws {
            if rival_pace.is_none() && draw.leeway < far_leeway {
                rival_pace = Some(self.potential(&[], None)?.steepest.sqrt());
            }
            stretch = stretch.intersect(self.draw(draw, rival_pace));
        }
        let rivals = self.round.candidates.iter().enumerate();
        let rivals = rivals.filter(|(index, _)| *index != self.round.best);
        let Some(second) = rivals.map(|(_, rival)| rival.1).min_by(f64::total_cmp) else {
            return Ok(stretch);
        };
        // Three ways to show that the same candidate wins, each dearer than the last.
        let (wanted, rows) = (wanted.intersect(stretch), slide.rates.len() as f64);
        let is_short = |found: Interval| found.intersect(wanted) != wanted;
        let lead = (second - self.round.candidates[self.round.best].1) / rows;
        let mut choice = self.choice_by_slopes(lead, second / rows);
        if (often || is_short(choice)) && lead > 0.0 {
            let sides = [wanted.low < choice.low, wanted.high > choice.high];
            choice = choice.hull(self.choice_by_chords(lead, sides.map(|short| short || often))?);
        }
        let room = (choice.high - offset).min(offset - choice.low) * slide.pace();
        if is_short(choice) && room < far_leeway.max(EXACT_BELOW * radius / rows) {
            choice = choice.hull(self.exact_choice(choice)?);
        }
        Ok(stretch.intersect(choice))
    }

    /// The offsets at which no distance has changed by more than `leeway`.
    fn within(&self, leeway: f64) -> Interval {
        Interval::symmetric(leeway / self.at.0.pace()).shifted(self.at.1)
    }

    /// Where a draw has the same winner. No row leaves its nearest centre faster than `rival_pace`.
    fn draw(&self, draw: &Draw, rival_pace: Option<f64>) -> Interval {
        let Moved(slide, offset) = self.at;
        let distances = |row| self.centres.iter().map(move |k| slide.distance(*k, row));
        let nearer = |a: &Quadratic, b: &Quadratic| a.at(offset).total_cmp(&b.at(offset));
        let nearest = |row| distances(row).min_by(nearer).expect("there is a centre");
        let mut stretch = self.within(draw.leeway);
        if let Some(pace) = rival_pace {
            let least = nearest(draw.winner.row).at(offset).max(0.0);
            let mut longer = Interval::symmetric(draw.leeway / pace).shifted(offset);
            for mut distance in distances(draw.winner.row) {
                distance.constant -= (least.sqrt() - draw.leeway).powi(2);
                longer = longer.intersect(distance.holds_around(offset));
            }
            stretch = stretch.hull(longer);
        }
        // A rival is never farther from the centres than from the one nearest to it now.
        let rivals = draw.close_rivals.iter();
        let rivals: Vec<_> = rivals
            .map(|rival| (nearest(rival.row), rival.time))
            .collect();
        for distance in distances(draw.winner.row).take_while(|_| !rivals.is_empty()) {
            for (rival, time) in &rivals {
                let lead = distance * *time - *rival * draw.winner.time;
                stretch = stretch.intersect(lead.holds_around(offset));
            }
        }
        stretch
    }

    /// A stretch on which the best candidate keeps its `lead` over one with potential `second`,
    /// both per row, from a bound on the slopes of all distances.
    fn choice_by_slopes(&self, lead: f64, second: f64) -> Interval {
        let (line, candidates) = (self.at.0.line, self.round.candidates.iter());
        // A move of ε changes a squared distance by at most 2ε·gap + ε², where the gap is the part
        // of the distance that lies along the line, and the ε² only ever adds.
        let points = self.centres.iter().chain(candidates.map(|(row, _)| row));
        let outlying = points.map(|row| (line.projection[*row] - line.cloud.mean).abs());
        let gap = line.cloud.deviation + outlying.fold(0.0, f64::max);
        let gap = 2.0 * (gap + self.at.1.abs() * self.at.0.pace()).min(second.sqrt());
        self.within(lead / (gap + (gap * gap + lead).sqrt()).max(f64::MIN_POSITIVE))
    }

    /// The same, from the rivals' potentials at a point on some `sides`. A potential is a sum of
    /// minima of parabolas, so it cannot sag below its chord by more than the steepest would.
    fn choice_by_chords(&self, lead: f64, sides: [bool; 2]) -> Result<Interval> {
        let (Moved(slide, offset), round) = (self.at, self.round);
        let points = self
            .centres
            .iter()
            .chain(round.candidates.iter().map(|(row, _)| row));
        let farthest = points
            .map(|row| (slide.rates[*row] - slide.spread.mean).abs())
            .fold(0.0, f64::max);
        let pace = (slide.line.speed * (slide.spread.deviation + farthest)).min(slide.pace());
        let bend = slide.rates.len() as f64 * pace * pace;
        let least = self.potential(&[round.chosen()], None)?.total;
        let least = least * seeding::tie_weight(round.best);
        let length = 2.0 * (SAG * lead).sqrt() / pace;
        let mut ends = [-length * f64::from(sides[0]), length * f64::from(sides[1])];
        for end in ends.iter_mut().filter(|end| **end != 0.0) {
            let length = *end;
            let moved = Moved(slide, offset + length);
            let there = Seeder::new(&moved, slide.exec)?.potentials(round, self.centres)?;
            for index in (0..there.len()).filter(|index| *index != round.best) {
                let here = round.candidates[index].1;
                let below = Quadratic {
                    constant: here,
                    linear: (there[index] - here) / length - bend * length,
                    square: bend,
                };
                let holds = (below - least).holds_around(0.0);
                *end = end.max(holds.low).min(holds.high);
            }
        }
        Ok(Interval::new(ends[0], ends[1]).shifted(offset))
    }

    /// The same, as far as every row keeps its nearest centre, whichever candidate is added. It
    /// gives up once that is no farther than what is `known`.
    fn exact_choice(&self, known: Interval) -> Result<Interval> {
        let Moved(slide, offset) = self.at;
        let mut allowed = Allowed::Stretch(slide.extent(offset).shifted(-offset));
        let mut potentials = Vec::new();
        for (index, (candidate, _)) in self.round.candidates.iter().enumerate() {
            let potential = self.potential(&[*candidate], Some(&mut allowed))?.total;
            potentials.push(potential * seeding::tie_weight(index));
            if known.hull(allowed.hull().shifted(offset)) == known {
                return Ok(known);
            }
        }
        for potential in &potentials {
            allowed.require(*potential - potentials[self.round.best]);
        }
        Ok(allowed.hull().shifted(offset))
    }

    /// The potential about the offset with some rows `added` to the centres, were each row to keep
    /// its nearest one. Narrows `allowed` to where they do.
    fn potential(&self, added: &[usize], allowed: Option<&mut Allowed>) -> Result<Verdict> {
        let (Moved(slide, offset), mut nowhere) = (self.at, Allowed::NOWHERE);
        let targets = self.at.points(&[self.centres, added].concat())?;
        let rows = Rows::Span(0..slide.rates.len());
        Judge::new(slide, targets, offset).assign(rows, allowed.unwrap_or(&mut nowhere))
    }
}
