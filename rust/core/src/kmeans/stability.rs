//! How far along a line k-means++ keeps choosing the same rows.

use super::blocks::{Centres, Rows};
use super::judge::{Allowed, Assignment, Detail, Slide, Verdict};
use super::seeding::{self, Draw, Round, Seeding};
use crate::Result;
use crate::intervals::Interval;
use crate::kernels::Panel;
use crate::quadratic::Quadratic;
use crate::search::HORIZON;

/// Some row changes its nearest centre within about radius / n, so the exact stretch of a choice
/// is only worth finding when the bounds give less than this many times that.
const EXACT_BELOW: f64 = 4.0;

/// Chords end this many times farther out than is needed now, to serve later probes too.
const CHORD_REACH: f64 = 2.0;

impl Slide<'_> {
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

/// A seeding that was made at `offset`, to be followed for about `reach` from 0.
pub struct Stability<'a> {
    pub slide: &'a Slide<'a>,
    pub seeding: &'a Seeding,
    pub offset: f64,
    pub reach: f64,
}

impl Stability<'_> {
    /// A stretch around the offset on which the seeding is the same.
    pub fn stretch(&self) -> Result<Interval> {
        let mut stretch = Interval::ALL;
        if self.seeding.rounds.is_empty() {
            return Ok(stretch);
        }
        let (mut distances, data) = (Vec::new(), self.slide.data);
        // Far out, steps must grow with the offset, or the search would never reach the horizon.
        let travelled = self.offset.abs() * self.slide.pace();
        let far_leeway = if travelled > data.radius() {
            travelled / 8.0
        } else {
            0.0
        };
        for (index, round) in self.seeding.rounds.iter().enumerate() {
            self.slide.exec.check()?;
            let (centres, chosen) = (&self.seeding.rows[..=index], self.seeding.rows[index + 1]);
            let wanted = Interval::symmetric(self.reach).intersect(stretch);
            let is_short = |found: Interval| found.intersect(wanted) != wanted;
            distances.push(self.slide.distance_from(centres[index])?);
            let mut rival_pace = None;
            for draw in &round.draws {
                if rival_pace.is_none() && draw.leeway < far_leeway {
                    rival_pace = Some(self.potential(centres, self.offset, None)?.1.sqrt());
                }
                stretch = stretch.intersect(self.draw(draw, &distances, rival_pace));
            }
            // Three ways to show that the same candidate wins, each dearer than the last.
            let mut choice = self.within(self.choice_leeway(round, centres, chosen));
            if is_short(choice) {
                choice = choice.hull(self.choice_by_chords(round, centres, chosen)?);
            }
            let room =
                (choice.high - self.offset).min(self.offset - choice.low) * self.slide.pace();
            if is_short(choice)
                && room < far_leeway.max(EXACT_BELOW * data.radius() / data.rows() as f64)
            {
                choice = choice.hull(self.exact_choice(round, centres, chosen)?);
            }
            stretch = stretch.intersect(choice);
        }
        Ok(stretch)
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

    /// How much distances may change before another candidate could have the least potential.
    fn choice_leeway(&self, round: &Round, centres: &[usize], chosen: usize) -> f64 {
        let (slide, rows) = (self.slide, self.slide.data.rows() as f64);
        let (mut least, mut second) = (0.0, f64::INFINITY);
        for &(row, potential) in &round.candidates {
            if row == chosen {
                least = potential;
            } else {
                second = second.min(potential);
            }
        }
        if second == f64::INFINITY {
            return f64::INFINITY;
        }
        // A move of ε changes a squared distance by at most 2ε·gap + ε², where the gap is the part
        // of the distance that lies along the line, and the ε² only ever adds.
        let points = centres
            .iter()
            .chain(round.candidates.iter().map(|(row, _)| row));
        let outlying =
            points.map(|row| (slide.line.projection[*row] - slide.line.cloud.mean).abs());
        let gap = slide.line.cloud.deviation
            + outlying.fold(0.0, f64::max)
            + self.offset.abs() * slide.pace();
        let (gap, lead) = (
            2.0 * gap.min((second / rows).sqrt()),
            (second - least) / rows,
        );
        lead / (gap + (gap * gap + lead).sqrt()).max(f64::MIN_POSITIVE)
    }

    /// A stretch on which the chosen candidate keeps its lead, from the rivals' potentials at two
    /// distant offsets. A potential is a sum of minima of parabolas, so it is concave but for the
    /// bend of the steepest one, and cannot sag further than that below its chord.
    fn choice_by_chords(
        &self,
        round: &Round,
        centres: &[usize],
        chosen: usize,
    ) -> Result<Interval> {
        let bend = self.slide.data.rows() as f64 * self.slide.pace().powi(2);
        let candidates = round.candidates.iter().enumerate();
        let (winner, rivals): (Vec<_>, Vec<_>) =
            candidates.partition(|(_, (row, _))| *row == chosen);
        let potential = |index: usize, offset| -> Result<Quadratic> {
            let points = [centres, &[round.candidates[index].0]].concat();
            Ok(self.potential(&points, offset, None)?.0 * seeding::tie_weight(index))
        };
        let least = potential(winner[0].0, self.offset)?;
        let mut ends =
            [-CHORD_REACH * self.reach, CHORD_REACH * self.reach].map(|end| end - self.offset);
        for end in &mut ends {
            for &(index, &(_, here)) in &rivals {
                if *end == 0.0 {
                    break;
                }
                let there = potential(index, self.offset + *end)?.constant;
                let below = Quadratic {
                    constant: here,
                    linear: (there - here) / *end - bend * *end,
                    square: bend,
                };
                let holds = (below - least).holds_around(0.0);
                *end = end.clamp(holds.low, holds.high);
            }
        }
        Ok(Interval::new(ends[0], ends[1]).shifted(self.offset))
    }

    /// The stretch on which every row keeps its nearest centre, whichever candidate is added, and
    /// the chosen candidate keeps its lead.
    fn exact_choice(&self, round: &Round, centres: &[usize], chosen: usize) -> Result<Interval> {
        let mut allowed =
            Allowed::Stretch(Interval::symmetric(4.0 * HORIZON * self.slide.line.unit));
        let (mut potentials, mut least) = (Vec::new(), Quadratic::default());
        for (index, (candidate, _)) in round.candidates.iter().enumerate() {
            let points = [centres, &[*candidate]].concat();
            let potential = self.potential(&points, self.offset, Some(&mut allowed))?.0;
            potentials.push(potential * seeding::tie_weight(index));
            if *candidate == chosen {
                least = potentials[index];
            }
        }
        potentials
            .into_iter()
            .for_each(|potential| allowed.require(potential - least));
        Ok(allowed.hull().shifted(self.offset))
    }

    /// The potential of some centres about an offset, were each row to keep its nearest one, and
    /// the largest coefficient of τ² in it. Narrows `allowed` to where they do.
    fn potential(
        &self,
        points: &[usize],
        offset: f64,
        allowed: Option<&mut Allowed>,
    ) -> Result<(Quadratic, f64)> {
        let (slide, mut panel) = (self.slide, Panel::default());
        let courses: Vec<_> = points.iter().map(|row| slide.course(*row)).collect();
        let assignment = Assignment {
            centres: Centres::of_rows(slide.data, Some(slide), points, &mut panel)?,
            courses: &courses,
            offset,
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
