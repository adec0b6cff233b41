//! Choosing among restarts, by the sum of squares within the clusters that each ends with.

use super::judge::Course;
use super::run::{Members, Run};
use crate::line::quadratic::Quadratic;

/// The clusters that a run ends with.
pub struct Ending {
    /// In an order that does not depend on their labels.
    clusters: Vec<Members>,
    /// Their sum of squares along a line, less terms that all partitions share.
    squares: Quadratic,
}

/// The clusters in an order that does not depend on their labels.
pub fn unlabelled(members: &[Members]) -> Vec<Members> {
    let mut clusters = members.to_vec();
    clusters.sort_unstable();
    clusters
}

impl Ending {
    /// The ending of a recorded run.
    pub fn of(run: &Run) -> Self {
        let last = &run.steps[run.last()];
        Self::new(run, &last.members, &last.means)
    }

    /// Clusters that differ from the run's own by some rows. Working from the run's inertia, one
    /// cluster at a time, keeps the digits that a distant cluster would swamp.
    pub fn new(run: &Run, members: &[Members], means: &[f64]) -> Self {
        let (last, features) = (&run.steps[run.last()], means.len() / members.len());
        let mut constant = run.inertia;
        for (index, centre) in run.centres(run.last()).iter().enumerate() {
            let cluster = index / features;
            let (size, mean) = (last.members[cluster].size as f64, last.means[index]);
            constant -= size * (mean - centre).powi(2);
            if members[cluster] != last.members[cluster] {
                constant +=
                    size * mean * mean - members[cluster].size as f64 * means[index].powi(2);
            }
        }
        Self {
            clusters: unlabelled(members),
            squares: Quadratic {
                constant,
                ..Quadratic::default()
            },
        }
    }

    /// The same on a line, given the courses of the clusters' means.
    pub fn along(mut self, members: &[Members], courses: &[Course], speed: f64) -> Self {
        for (members, mean) in members.iter().zip(courses) {
            let between = Quadratic::distance(0.0, mean.position, mean.rate * speed);
            self.squares = self.squares - between * members.size as f64;
        }
        self
    }
}

/// The best ending at an offset. Among runs that reach the same clusters, it is the first.
pub fn best(endings: &[Ending], offset: f64) -> usize {
    let distinct = (0..endings.len()).filter(|run| is_first(endings, *run));
    let beats = |run: usize, best: usize| lead(&endings[run], &endings[best]).at(offset) > 0.0;
    distinct.fold(0, |best, run| if beats(run, best) { run } else { best })
}

/// The quadratics that stay at or above 0 while `winner` is the best.
pub fn leads(endings: &[Ending], winner: usize) -> impl Iterator<Item = Quadratic> {
    let rivals = (0..endings.len()).filter(move |run| *run != winner && is_first(endings, *run));
    rivals.map(move |rival| lead(&endings[winner], &endings[rival]))
}

/// By how much one ending is better than another.
fn lead(ending: &Ending, rival: &Ending) -> Quadratic {
    // Partitions that split the moving groups alike change at the same rate, but for rounding.
    let change = |a: f64, b: f64| {
        if (a - b).abs() > 1e-11 * a.abs() {
            a - b
        } else {
            0.0
        }
    };
    let (own, rival) = (ending.squares, rival.squares);
    Quadratic {
        constant: rival.constant - own.constant,
        linear: change(rival.linear, own.linear),
        square: change(rival.square, own.square),
    }
}

fn is_first(endings: &[Ending], run: usize) -> bool {
    (endings[..run].iter()).all(|earlier| earlier.clusters != endings[run].clusters)
}
