//! Which restart is the best, along a line.

use super::recorded::Recorded;
use crate::Result;
use crate::kmeans::centre::{self, Centre, Centres};
use crate::kmeans::fit::record::Members;
use crate::kmeans::fit::restarts;
use crate::line::quadratic::Quadratic;

/// The clusters that a run ends with.
pub struct Ending {
    clusters: Vec<Members>,
    /// Their sum of squares along the line, less terms that all partitions share.
    squares: Quadratic,
}

impl Ending {
    /// The ending of a run at some means. Working from the recorded one, and only with the clusters
    /// that differ, keeps the digits that a distant cluster would swamp.
    pub fn new(recorded: &Recorded, means: &Centres) -> Result<Self> {
        // The mean of a column is the squared distance to the data's mean, plus a constant.
        let squared_length = |centre: &Centre| match recorded.slide.plan.pairs {
            true => centre.point.iter().sum::<f64>() / centre.point.len() as f64,
            false => centre.point.iter().map(|x| x * x).sum(),
        };
        let between = |own: &Centres, other: &Centres| -> f64 {
            let differs = |centre: &Centre| other.iter().all(|o| o.members != centre.members);
            let weight = |centre: &Centre| centre.members.size as f64 * squared_length(centre);
            own.iter().filter(|c| differs(c)).map(|c| weight(c)).sum()
        };
        let last = recorded.centres(usize::MAX)?;
        let at_0 = recorded.run.squares() + (between(last, means) - between(means, last));
        let mut squares = Quadratic::distance(at_0, 0.0, 0.0);
        for mean in means.iter() {
            let rate = mean.course.rate * recorded.slide.line.speed;
            let own = Quadratic::distance(0.0, mean.course.position, rate);
            squares = squares - own * mean.members.size as f64;
        }
        let clusters = centre::members(means).collect();
        Ok(Self { clusters, squares })
    }
}

/// The best ending at an offset.
pub fn best(endings: &[Ending], offset: f64) -> usize {
    restarts::best(&contenders(endings), |run, best| {
        lead(&endings[run], &endings[best]).at(offset) > 0.0
    })
}

/// The quadratics that stay at or above 0 while `winner` is the best.
pub fn leads(endings: &[Ending], winner: usize) -> impl Iterator<Item = Quadratic> {
    let mut rivals = contenders(endings);
    rivals.retain(|run| *run != winner);
    (rivals.into_iter()).map(move |rival| lead(&endings[winner], &endings[rival]))
}

fn contenders(endings: &[Ending]) -> Vec<usize> {
    restarts::contenders(endings.iter().map(|ending| &ending.clusters[..]))
}

/// By how much one ending is better than another.
fn lead(ending: &Ending, rival: &Ending) -> Quadratic {
    // Partitions that split the moving groups alike change at the same rate, but for rounding.
    let change = |a: f64, b: f64| (a - b) * f64::from((a - b).abs() > 1e-11 * a.abs());
    let (own, rival) = (ending.squares, rival.squares);
    let (constant, changes) = (rival.constant - own.constant, rival.zip(own, change));
    Quadratic {
        constant,
        ..changes
    }
}
