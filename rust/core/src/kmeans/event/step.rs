//! Assigning rows at an offset: the screen clears most, and the rest are judged exactly.

use super::judge::Judge;
use super::slide::{STEP_OVERHEAD, Slide};
use crate::Result;
use crate::kmeans::cache::Distances;
use crate::kmeans::cache::screen::{Listing, Screen};
use crate::kmeans::centre::Centres;
use crate::kmeans::fit::blocks::Rows;
use crate::line::allowed::Allowed;
use crate::line::intervals::Interval;

/// Screening this many rows counts as judging one.
const SCREENED_PER_JUDGED: usize = 8;
/// Leeways understate, so the first rows judged are those with up to this many times the least,
const FIRST_LEEWAYS: f64 = 16.0;
/// and each later batch goes this many times farther.
const LEEWAY_GROWTH: f64 = 8.0;
/// In `line.unit`: past this offset, single precision overflows.
const MAX_SCREENED_OFFSET: f64 = 1e12;

/// Where a step is taken.
#[derive(Clone, Copy)]
pub struct Query<'a, 'c> {
    pub centres: &'c Centres<'a>,
    pub offset: f64,
    /// How far its stretch should be followed.
    pub wanted: Interval,
}

/// Assigns rows for every run on one line.
pub struct Assigner<'a> {
    slide: Slide<'a>,
    /// Its labels are those of the last assignment.
    pub screen: Screen<'a>,
    /// The rows judged so far.
    pub work: usize,
}

impl<'a> Assigner<'a> {
    pub fn new(slide: Slide<'a>) -> Self {
        let screen = Screen::new(slide.cached, slide.line, slide.rates);
        Self {
            slide,
            screen,
            work: 0,
        }
    }

    /// Assigns some rows, and returns a stretch on which their labels hold. It ends only where one
    /// changes, at `limit`, or past what is wanted.
    pub fn assign(&mut self, query: Query, listing: Listing, limit: Interval) -> Result<Interval> {
        let (slide, rows, offset) = (&self.slide, listing.0.clone(), query.offset);
        let (limit, wanted) = (limit.shifted(-offset), query.wanted.shifted(-offset));
        let in_range = offset.abs() < MAX_SCREENED_OFFSET * slide.line.unit;
        self.work += STEP_OVERHEAD;
        if rows.len() == 0 || !slide.plan.screen || !in_range {
            let mut allowed = Allowed::Stretch(limit);
            self.work += rows.len();
            self.screen.labels = query.judge(slide).assign(rows, &mut allowed)?.labels;
            return Ok(allowed.hull().shifted(offset));
        }
        self.work += rows.len() / SCREENED_PER_JUDGED;
        let least = self.screen.run(&listing, query.centres, offset)?;
        let free = Interval::symmetric(0.999 * least);
        let mut allowed = Allowed::Stretch(wanted.hull(free).intersect(limit));
        let (mut judged, mut next, mut judge) = (f64::NEG_INFINITY, FIRST_LEEWAYS * least, None);
        while judged < allowed.hull().reach() {
            next = next.min(allowed.hull().reach());
            let places = self.screen.between(judged, next);
            if !places.is_empty() {
                let doubtful: Vec<_> = places.iter().map(|at| rows.get(*at as usize)).collect();
                let judge = judge.get_or_insert_with(|| query.judge(slide));
                let verdict = judge.assign(Rows::Listed(&doubtful), &mut allowed)?;
                for (at, label) in places.into_iter().zip(verdict.labels) {
                    self.screen.labels[at as usize] = label;
                }
                self.work += doubtful.len();
            }
            (judged, next) = (next, LEEWAY_GROWTH * next);
        }
        Ok(allowed.hull().shifted(offset))
    }

    /// After an assignment of all rows that holds on `stretch`: refills the empty clusters, and
    /// returns where that holds too.
    pub fn refill(&mut self, query: Query, stretch: Interval) -> Result<Interval> {
        let mut allowed = Allowed::Stretch(stretch.shifted(-query.offset));
        (query.judge(&self.slide)).refill(&mut self.screen.labels, &mut allowed)?;
        self.work += self.slide.rates.len();
        Ok(allowed.hull().shifted(query.offset))
    }
}

impl<'c> Query<'_, 'c> {
    fn judge(self, slide: &'c Slide) -> Judge<'c> {
        let points = self.centres.iter().map(|centre| centre.point[..].into());
        let distances = Distances::new(points.collect(), slide.plan.pairs);
        let courses = self.centres.iter().map(|centre| centre.course).collect();
        Judge(slide, (distances, courses), self.offset)
    }
}
