//! What the points probed so far say of the set, and how far each gap between them could be wrong.

use crate::explore::selection::Truncation;
use crate::inference::law::{Law, log_add};
use crate::line::intervals::{Interval, IntervalSet};

// These were chosen on the exact sets of k-means, for 60 to 10,000 rows, so that two standard
// errors cover nearly every error.
/// The chance that a piece hides in a gap as wide as the line's scale.
const ANYWHERE: f64 = 0.004;
/// The same beside an edge, for each edge found: a clustering about to change often flickers first.
const BESIDE_EDGE: f64 = 0.002;
/// Hidden pieces come in crowds, so they do more harm than their chance suggests.
const CROWDING: f64 = 3.0;

/// An offset, and whether the event holds there.
pub type Point = (f64, bool);

/// The stretch between two neighbouring points, or beyond the outermost.
#[derive(Clone, Copy)]
pub struct Gap {
    pub stretch: Interval,
    /// The expected square of the error that it causes in the log p-value.
    pub variance: f64,
}

/// The points probed on one line, in order.
pub struct Survey {
    points: Vec<Point>,
    line: Interval,
}

impl Survey {
    /// Starts from the data themselves, where the event holds.
    pub fn new(line: Interval) -> Self {
        let points = vec![(0.0, true)];
        Self { points, line }
    }

    pub fn add(&mut self, points: impl Iterator<Item = Point>) {
        self.points.extend(points);
        self.points.sort_by(|a, b| a.0.total_cmp(&b.0));
    }

    /// The estimate: an edge lies midway between points that differ, and nothing is known beyond
    /// the outermost, unless they are past the `horizon`.
    pub fn truncation(&self, horizon: f64) -> Truncation {
        let mut truncation = Truncation::default();
        for (stretch, [low, high]) in self.neighbours() {
            let middle = 0.5 * (stretch.low + stretch.high);
            truncation.inside.insert(match (low, high) {
                (true, true) => stretch,
                (true, false) => Interval::new(stretch.low, middle),
                (false, true) => Interval::new(middle, stretch.high),
                (false, false) => continue,
            });
        }
        for (stretch, (offset, holds)) in self.ends() {
            if offset.abs() < horizon {
                truncation.unknown.insert(stretch);
            } else if holds {
                truncation.inside.insert(stretch);
            }
        }
        truncation
    }

    /// Every gap, weighed under a law. `scale` is the offset over which a smooth set changes.
    pub fn gaps(&self, truncation: &Truncation, law: &Law, scale: f64) -> Vec<Gap> {
        let leverage = leverage(&truncation.inside, law);
        let edges: Vec<_> = self.edges().map(|edge| edge.low).collect();
        let inner = self.neighbours().map(|(stretch, [low, high])| {
            let effect = leverage(stretch);
            let harm = (CROWDING * effect).min(1.0);
            let hidden = chance_of_piece(stretch, effect, &edges, scale) * harm.powi(2);
            // An edge is uniform on its gap.
            let misplaced = f64::from(low != high) * effect.ln_1p().powi(2) / 12.0;
            let variance = hidden + misplaced;
            Gap { stretch, variance }
        });
        let outer = truncation.unknown.parts().iter().map(|&stretch| Gap {
            stretch,
            variance: leverage(stretch).ln_1p().powi(2),
        });
        inner.chain(outer).collect()
    }

    /// The gaps between points that differ.
    pub fn edges(&self) -> impl Iterator<Item = Interval> {
        let differing = self.neighbours().filter(|(_, [low, high])| low != high);
        differing.map(|(stretch, _)| stretch)
    }

    /// Whether the event held at an offset that was probed.
    pub fn held_at(&self, offset: f64) -> bool {
        self.points.contains(&(offset, true))
    }

    fn neighbours(&self) -> impl Iterator<Item = (Interval, [bool; 2])> {
        let pairs = self.points.iter().zip(&self.points[1..]);
        pairs.map(|(low, high)| (Interval::new(low.0, high.0), [low.1, high.1]))
    }

    fn ends(&self) -> [(Interval, Point); 2] {
        let (first, last) = (self.points[0], self.points[self.points.len() - 1]);
        [
            (Interval::new(self.line.low, first.0), first),
            (Interval::new(last.0, self.line.high), last),
        ]
    }
}

/// The chance that a gap hides a piece unlike its ends, given its leverage and the edges, in order.
fn chance_of_piece(gap: Interval, leverage: f64, edges: &[f64], scale: f64) -> f64 {
    let width = gap.high - gap.low;
    let next = edges.partition_point(|edge| *edge < gap.low);
    let nearest = edges[next.saturating_sub(1)..].iter().take(2);
    let distances = nearest.map(|edge| (edge - edge.clamp(gap.low, gap.high)).abs());
    let closeness = width / (width + distances.fold(f64::INFINITY, f64::min));
    let ragged = BESIDE_EDGE * edges.len().max(2) as f64 * closeness.powi(2);
    // A gap that far outweighs the set is far from it in the law's own units.
    let chance = ANYWHERE * (width / scale).powi(2) + ragged / (1.0 + leverage.ln_1p());
    chance.min(1.0)
}

/// How far adding a stretch to the set would move the log p-value, to first order.
fn leverage(inside: &IntervalSet, law: &Law) -> impl Fn(Interval) -> f64 {
    /// Keeps the exponential finite.
    const MAX_LOG: f64 = 700.0;
    let (tail, body) = (law.log_tail_mass(inside), law.log_body_mass(inside));
    let total = log_add(tail, body);
    move |stretch| {
        let set = stretch.into();
        let relative = |mass: f64, log_factor: f64| match mass {
            f64::NEG_INFINITY => 0.0,
            _ => (mass + log_factor).min(MAX_LOG).exp(),
        };
        relative(law.log_tail_mass(&set), body - total - tail)
            + relative(law.log_body_mass(&set), -total)
    }
}
