//! How far along a line k-means++ keeps choosing the same rows.

use std::borrow::Cow;

use super::blocks::{Centres, Rows};
use super::judge::{Allowed, Assignment, Detail, Slide, Verdict};
use super::seeding::{self, Draw, Place, Round, Seeding};
use super::step::STEP_OVERHEAD;
use crate::Result;
use crate::compute::kernels::Panel;
use crate::explore::search::HORIZON;
use crate::line::intervals::Interval;
use crate::line::quadratic::Quadratic;

/// Some row changes its nearest centre within about radius / n, so the exact stretch of a choice
/// is only worth finding when the bounds give less than this many times that.
const EXACT_BELOW: f64 = 4.0;

/// The share of a lead that a chord's sag may use up, which sets its length.
const SAG: f64 = 0.7;

/// About how often repeating a round, and finding its stretch, goes over the rows.
const PASSES_PER_ROUND: usize = 4;

impl Slide<'_> {
    fn place(&self, offset: f64) -> Place<'_> {
        Place {
            data: self.data,
            slide: Some((self, offset)),
            exec: self.exec,
        }
    }

    /// The squared distance along the line from one row to any other.
    pub fn distance_from(&self, from: usize) -> Result<impl Fn(usize) -> Quadratic> {
        let column = self
            .pairs
            .map(|pairs| pairs.column(self, from))
            .transpose()?;
        let (start, speed) = (self.course(from), self.line.speed);
        Ok(move |row: usize| {
            let squared = column.map_or_else(|| self.data.squared_distance(from, row), |c| c[row]);
            let end = self.course(row);
            Quadratic::distance(
                squared,
                end.position - start.position,
                (end.rate - start.rate) * speed,
            )
        })
    }
}

/// The starting rows of one run, followed along a line. A round is repeated only when its own
/// stretch is left or an earlier centre changes.
pub struct Follower<'a> {
    recorded: &'a Seeding,
    pub rows: Vec<usize>,
    /// Where each round holds, given the centres before it.
    stretches: Vec<Option<Interval>>,
}

impl<'a> Follower<'a> {
    pub fn new(recorded: &'a Seeding) -> Self {
        Self {
            recorded,
            rows: recorded.rows.clone(),
            stretches: vec![None; recorded.rounds.len()],
        }
    }

    /// Whether the rows are those of the fit.
    pub fn is_recorded(&self) -> bool {
        self.rows == self.recorded.rows
    }

    /// Brings the rows up to an offset. Returns a stretch on which they hold, which need not go
    /// past `reach` from 0, and whether they changed. Adds the rows judged to `work`.
    pub fn advance(
        &mut self,
        slide: &Slide,
        (offset, reach): (f64, f64),
        work: &mut usize,
    ) -> Result<(Interval, bool)> {
        let (mut shared, mut changed) = (Interval::ALL, false);
        for (index, recorded) in self.recorded.rounds.iter().enumerate() {
            let known = self.stretches[index].filter(|known| !changed && known.contains(offset));
            let stretch = match known {
                Some(stretch) => stretch,
                None => {
                    let centres = &self.rows[..=index];
                    let round = if offset == 0.0 && *centres == self.recorded.rows[..=index] {
                        Cow::Borrowed(recorded)
                    } else {
                        *work += PASSES_PER_ROUND * (slide.data.rows() + STEP_OVERHEAD);
                        Cow::Owned(slide.place(offset).repeat(recorded, centres)?)
                    };
                    let stability = Stability {
                        slide,
                        round: &round,
                        centres,
                        offset,
                    };
                    let stretch = stability.stretch(Interval::symmetric(reach))?;
                    changed |= std::mem::replace(&mut self.rows[index + 1], round.chosen())
                        != round.chosen();
                    *self.stretches[index].insert(stretch.intersect(slide.in_sight(offset)))
                }
            };
            shared = shared.intersect(stretch);
        }
        Ok((shared, changed))
    }
}

/// A round that was played at `offset`, after some centres.
struct Stability<'a> {
    slide: &'a Slide<'a>,
    round: &'a Round,
    centres: &'a [usize],
    offset: f64,
}

impl Stability<'_> {
    /// A stretch around the offset on which the round is the same; `wanted` is long enough.
    fn stretch(&self, wanted: Interval) -> Result<Interval> {
        let (data, pace) = (self.slide.data, self.slide.pace());
        self.slide.exec.check()?;
        // Far out, steps must grow with the offset, or the search would never reach the horizon.
        let travelled = self.offset.abs() * pace;
        let far_leeway = if travelled > data.radius() {
            travelled / 8.0
        } else {
            0.0
        };
        let distances = self
            .centres
            .iter()
            .map(|centre| self.slide.distance_from(*centre));
        let distances = distances.collect::<Result<Vec<_>>>()?;
        let (mut stretch, mut rival_pace) = (Interval::ALL, None);
        for draw in &self.round.draws {
            if rival_pace.is_none() && draw.leeway < far_leeway {
                rival_pace = Some(self.potential(&[], None)?.1.sqrt());
            }
            stretch = stretch.intersect(self.draw(draw, &distances, rival_pace));
        }
        let rivals = self.round.candidates.iter().enumerate();
        let rivals = rivals.filter(|(index, _)| *index != self.round.best);
        let Some(second) = rivals.map(|(_, rival)| rival.1).min_by(f64::total_cmp) else {
            return Ok(stretch);
        };
        // Three ways to show that the same candidate wins, each dearer than the last.
        let (wanted, rows) = (wanted.intersect(stretch), data.rows() as f64);
        let is_short = |found: Interval| found.intersect(wanted) != wanted;
        let lead = (second - self.round.candidates[self.round.best].1) / rows;
        let mut choice = self.choice_by_slopes(lead, second / rows);
        if is_short(choice) && lead > 0.0 {
            choice = choice.hull(self.choice_by_chords(2.0 * (SAG * lead).sqrt() / pace)?);
        }
        let room = (choice.high - self.offset).min(self.offset - choice.low) * pace;
        if is_short(choice) && room < far_leeway.max(EXACT_BELOW * data.radius() / rows) {
            choice = choice.hull(self.exact_choice()?);
        }
        Ok(stretch.intersect(choice))
    }

    /// The offsets at which no distance has changed by more than `leeway`.
    fn within(&self, leeway: f64) -> Interval {
        Interval::symmetric(leeway / self.slide.pace()).shifted(self.offset)
    }

    /// Where a draw has the same winner. No row leaves its nearest centre faster than `rival_pace`.
    fn draw(
        &self,
        draw: &Draw,
        centres: &[impl Fn(usize) -> Quadratic],
        rival_pace: Option<f64>,
    ) -> Interval {
        let distances = |row| centres.iter().map(move |from| from(row));
        let mut stretch = self.within(draw.leeway);
        if draw.close_rivals.is_empty() && rival_pace.is_none() {
            return stretch;
        }
        let winning: Vec<_> = distances(draw.winner.row).collect();
        if let Some(pace) = rival_pace {
            let least = winning
                .iter()
                .fold(f64::INFINITY, |least, d| d.at(self.offset).min(least));
            let floor = (least.max(0.0).sqrt() - draw.leeway).powi(2);
            let mut longer = Interval::symmetric(draw.leeway / pace).shifted(self.offset);
            for mut distance in winning.iter().copied() {
                distance.constant -= floor;
                longer = longer.intersect(distance.holds_around(self.offset));
            }
            stretch = stretch.hull(longer);
        }
        for rival in &draw.close_rivals {
            // The rival is never farther from the centres than from the one nearest to it now.
            let nearest = distances(rival.row)
                .min_by(|a, b| a.at(self.offset).total_cmp(&b.at(self.offset)))
                .expect("there is a centre");
            for distance in &winning {
                let lead = *distance * rival.time - nearest * draw.winner.time;
                stretch = stretch.intersect(lead.holds_around(self.offset));
            }
        }
        stretch
    }

    /// A stretch on which the best candidate keeps its `lead` over one with potential `second`,
    /// both per row, from a bound on the slopes of all distances.
    fn choice_by_slopes(&self, lead: f64, second: f64) -> Interval {
        let (line, candidates) = (self.slide.line, self.round.candidates.iter());
        // A move of ε changes a squared distance by at most 2ε·gap + ε², where the gap is the part
        // of the distance that lies along the line, and the ε² only ever adds.
        let points = self.centres.iter().chain(candidates.map(|(row, _)| row));
        let outlying = points.map(|row| (line.projection[*row] - line.cloud.mean).abs());
        let gap = line.cloud.deviation + outlying.fold(0.0, f64::max);
        let gap = 2.0 * (gap + self.offset.abs() * self.slide.pace()).min(second.sqrt());
        self.within(lead / (gap + (gap * gap + lead).sqrt()).max(f64::MIN_POSITIVE))
    }

    /// The same, from the rivals' potentials `length` away on either side. A potential is a sum of
    /// minima of parabolas, so it cannot sag below its chord by more than the steepest would.
    fn choice_by_chords(&self, length: f64) -> Result<Interval> {
        let (round, bend) = (
            self.round,
            self.slide.data.rows() as f64 * self.slide.pace().powi(2),
        );
        let least = self.potential(&[round.chosen()], None)?.0 * seeding::tie_weight(round.best);
        let mut ends = [-length, length];
        for end in &mut ends {
            let length = *end;
            let there = self
                .slide
                .place(self.offset + length)
                .potentials(round, self.centres)?;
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
        Ok(Interval::new(ends[0], ends[1]).shifted(self.offset))
    }

    /// The same, as far as every row keeps its nearest centre, whichever candidate is added.
    fn exact_choice(&self) -> Result<Interval> {
        let mut allowed =
            Allowed::Stretch(Interval::symmetric(4.0 * HORIZON * self.slide.line.unit));
        let mut potentials = Vec::new();
        for (index, (candidate, _)) in self.round.candidates.iter().enumerate() {
            let potential = self.potential(&[*candidate], Some(&mut allowed))?.0;
            potentials.push(potential * seeding::tie_weight(index));
        }
        for potential in &potentials {
            allowed.require(*potential - potentials[self.round.best]);
        }
        Ok(allowed.hull().shifted(self.offset))
    }

    /// The potential about the offset with some rows `added` to the centres, were each row to keep
    /// its nearest one, and the largest coefficient of τ² in it. Narrows `allowed` to where they do.
    fn potential(
        &self,
        added: &[usize],
        allowed: Option<&mut Allowed>,
    ) -> Result<(Quadratic, f64)> {
        let (slide, points, mut panel) =
            (self.slide, [self.centres, added].concat(), Panel::default());
        let courses: Vec<_> = points.iter().map(|row| slide.course(*row)).collect();
        let assignment = Assignment {
            centres: Centres::of_rows(slide.data, Some(slide), &points, &mut panel)?,
            courses: &courses,
            offset: self.offset,
        };
        let mut verdict = Verdict {
            labels: Vec::new(),
            detail: Detail::Total {
                sum: Quadratic::default(),
                steepest: 0.0,
            },
        };
        let mut nowhere = Allowed::Stretch(Interval::symmetric(0.0));
        let rows = Rows::Span(0..slide.data.rows());
        slide.judge(
            &assignment,
            rows,
            allowed.unwrap_or(&mut nowhere),
            &mut verdict,
        )?;
        let Detail::Total { sum, steepest } = verdict.detail else {
            unreachable!("the kind of detail is kept")
        };
        Ok((sum, steepest))
    }
}
