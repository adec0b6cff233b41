//! How far along a line k-means++ keeps choosing the same rows.

use fearless_simd::{f64x8, prelude::*};

use super::judge::{Judge, Targets, Verdict};
use super::memo::Memo;
use super::slide::{STEP_OVERHEAD, Slide};
use crate::Result;
use crate::compute::kernels::{LANES, Lanes};
use crate::kmeans::fit::blocks::{Block, Rows};
use crate::kmeans::fit::record::Members;
use crate::kmeans::fit::seeding::{self, Draw, Round, Seeder, Seeding, Space};
use crate::line::allowed::Allowed;
use crate::line::intervals::Interval;
use crate::line::quadratic::Quadratic;

/// Some row changes its nearest centre within about radius / n, so the exact stretch of a choice
/// is only worth finding when the bounds give less than this many times that.
const EXACT_BELOW: f64 = 4.0;

/// The share of a lead that a chord's sag may use up, which sets its length.
const SAG: f64 = 0.7;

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

/// The starting rows of one run, followed along a line.
pub struct Follower<'a> {
    slide: Slide<'a>,
    pub recorded: &'a Seeding,
    pub rows: Vec<usize>,
    /// The row that each round chooses after some centres.
    chosen: Memo<usize>,
}

impl<'a> Follower<'a> {
    /// Starts at the data, where the recorded rounds often settle all that a search will ask.
    pub fn new(slide: Slide<'a>, recorded: &'a Seeding) -> Result<Self> {
        let (rows, chosen) = (recorded.rows.clone(), Memo::EMPTY);
        let mut follower = Self {
            slide,
            recorded,
            rows,
            chosen,
        };
        follower.advance(0.0, Interval::symmetric(0.0), &mut 0)?;
        Ok(follower)
    }

    /// Brings the rows up to an offset, and returns a stretch on which they hold, which need not
    /// go past `wanted`. Adds the rows visited to `work`.
    pub fn advance(&mut self, offset: f64, wanted: Interval, work: &mut usize) -> Result<Interval> {
        let at = Moved(&self.slide, offset);
        let mut seeder = Seeder::new(&at, self.slide.exec);
        let (mut shared, mut given) = (Interval::ALL, 0);
        self.chosen.age(64 * self.slide.fit.starts.len());
        for (index, recorded) in self.recorded.rounds.iter().enumerate() {
            let centres = &self.rows[..=index];
            given = Members::digest([Members::of(centres[index] as u32)], given);
            let (chosen, holds) = self.chosen.recall(given, offset, || {
                let is_new = offset != 0.0 || *centres != self.recorded.rows[..=index];
                let repeated = is_new.then(|| seeder.repeat(recorded, centres));
                let repeated = repeated.transpose()?;
                let round = repeated.as_ref().unwrap_or(recorded);
                *work += usize::from(is_new) * (self.slide.rates.len() + STEP_OVERHEAD);
                let stretch = Stability { at, round, centres }.stretch(wanted)?;
                Ok((round.chosen(), stretch))
            })?;
            (self.rows[index + 1], shared) = (chosen, shared.intersect(holds));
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
    /// A stretch around the offset on which the round is the same. `wanted` is long enough.
    fn stretch(&self, wanted: Interval) -> Result<Interval> {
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
        if is_short(choice) && lead > 0.0 {
            let sides = [wanted.low < choice.low, wanted.high > choice.high];
            choice = choice.hull(self.choice_by_chords(lead, sides)?);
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

    /// How far from their `mean` the `values` of the centres and candidates lie, at most.
    fn farthest(&self, values: &[f64], mean: f64) -> f64 {
        let rows = self
            .centres
            .iter()
            .chain(self.round.candidates.iter().map(|(row, _)| row));
        rows.fold(0.0, |most, row| most.max((values[*row] - mean).abs()))
    }

    /// A stretch on which the best candidate keeps its `lead` over one with potential `second`,
    /// both per row, from a bound on the slopes of all distances.
    fn choice_by_slopes(&self, lead: f64, second: f64) -> Interval {
        let line = self.at.0.line;
        // A move of ε changes a squared distance by at most 2ε·gap + ε², where the gap is the part
        // of the distance that lies along the line, and the ε² only ever adds.
        let gap = line.cloud.deviation + self.farthest(line.projection, line.cloud.mean);
        let gap = 2.0 * (gap + self.at.1.abs() * self.at.0.pace()).min(second.sqrt());
        self.within(lead / (gap + (gap * gap + lead).sqrt()).max(f64::MIN_POSITIVE))
    }

    /// The same, from the rivals' potentials at a point on some `sides`. A potential is a sum of
    /// minima of parabolas, so it cannot sag below its chord by more than the steepest would.
    fn choice_by_chords(&self, lead: f64, sides: [bool; 2]) -> Result<Interval> {
        let (Moved(slide, offset), round) = (self.at, self.round);
        let candidates: Vec<_> = round.candidates.iter().map(|(row, _)| *row).collect();
        let farthest = self.farthest(slide.rates, slide.spread.mean);
        let pace = (slide.line.speed * (slide.spread.deviation + farthest)).min(slide.pace());
        let bend = slide.rates.len() as f64 * pace * pace;
        let least = self.potential(&[round.chosen()], None)?.total;
        let least = least * seeding::tie_weight(round.best);
        let length = 2.0 * (SAG * lead).sqrt() / pace;
        let mut ends = [-length * f64::from(sides[0]), length * f64::from(sides[1])];
        for end in ends.iter_mut().filter(|end| **end != 0.0) {
            let length = *end;
            let moved = Moved(slide, offset + length);
            let there = Seeder::new(&moved, slide.exec).pass(self.centres, &candidates)?;
            for index in (0..there.len()).filter(|index| *index != round.best) {
                let here = round.candidates[index].1;
                let below = Quadratic {
                    constant: here,
                    linear: (there[index].0 - here) / length - bend * length,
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
        Judge(slide, targets, offset).assign(rows, allowed.unwrap_or(&mut nowhere))
    }
}
