//! Exact truncation sets, for lines on which every cluster moves as a whole.
//!
//! The clusters stay the same exactly when the merges below the cut do (Gao, Bien and Witten), and
//! the heights of those do not move. So any two groups that existed together must stay above the
//! highest merge of that time. Their dissimilarity is convex, so they remove one interval at most.

mod by_centres;
mod by_rows;
mod forest;
mod removed;

use self::forest::Forest;
use self::removed::Removed;
use super::Hierarchy;
use crate::Result;
use crate::compute::exec::Exec;
use crate::explore::selection::{Explorer, Selection, Truncation};
use crate::line::Line;
use crate::line::intervals::{Interval, IntervalSet};

/// The selection event, for clusters that move at `rates`.
pub struct Sets<'a> {
    pub hierarchy: &'a Hierarchy,
    pub rates: &'a [f64],
    pub exec: &'a Exec<'a>,
}

impl Sets<'_> {
    /// The event on each of the lines with these projections.
    fn find(&self, lines: &[&[f64]]) -> Result<Vec<Event>> {
        let (data, forest) = (
            &self.hierarchy.data,
            Forest::new(self.hierarchy, self.rates),
        );
        let search = if forest.linkage.needs_matrix() {
            by_rows::removed
        } else {
            by_centres::removed
        };
        let mut events = vec![Event::default(); lines.len()];
        for (index, to) in forest.teams.iter().enumerate() {
            for from in &forest.teams[..index] {
                let removed = search(data, &forest, [from, to], lines, self.exec)?;
                for (event, removed) in events.iter_mut().zip(removed) {
                    event.pairs.push((from.rate - to.rate, removed));
                }
            }
        }
        Ok(events)
    }
}

impl Selection for Sets<'_> {
    fn explorer<'a>(&'a self, line: Line<'a>) -> Result<Box<dyn Explorer + 'a>> {
        Ok(Box::new(self.find(&[line.projection])?[0].truncation(line)))
    }

    fn on_lines(&self, projections: &[&[f64]]) -> Result<Vec<Box<dyn Selection>>> {
        let events = self.find(projections)?.into_iter();
        Ok(events.map(|event| Box::new(event) as _).collect())
    }
}

/// The selection event on one line.
#[derive(Clone, Default)]
struct Event {
    /// For every two teams, the difference in their rates and what they remove.
    pairs: Vec<(f64, Removed)>,
}

impl Event {
    fn truncation(&self, line: Line) -> Truncation {
        let mut set = IntervalSet::from(Interval::new(line.start, f64::INFINITY));
        for (rate, removed) in &self.pairs {
            removed.cut(&mut set, rate * line.speed);
        }
        set.into()
    }
}

impl Selection for Event {
    fn explorer<'a>(&'a self, line: Line<'a>) -> Result<Box<dyn Explorer + 'a>> {
        Ok(Box::new(self.truncation(line)))
    }
}
