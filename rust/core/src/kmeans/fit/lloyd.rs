//! Lloyd's algorithm, skipping the rows whose slack the centres have not used up (Hamerly).

use fearless_simd::Simd;

use super::blocks::Rows;
use super::record::{Members, Move, NearRows, Run, Step};
use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::kernels::{self, LANES, Panel};
use crate::compute::partition::NOISE;
use crate::{Result, vectorized};

/// Near rows that fit a first allocation, which on short data is the only one.
const NEAR_ROOM: usize = 128;
const LEAST_CHUNK: usize = 192;

/// Runs from the K × q centres `start` until the labels repeat, or for `max_iter` moves of them.
pub fn run(data: &Data, start: Vec<f64>, max_iter: usize, exec: &Exec) -> Result<Run> {
    let (rows, features) = (data.rows(), data.features());
    let (clusters, wanted) = (start.len() / features, NearRows::target_size(rows) as f64);
    exec.claim(24 * rows)?;
    let mut labels = vec![NOISE; rows];
    // A row is due again once the centres' total drift reaches its deadline.
    let mut deadlines = vec![0.0; rows];
    let (mut drift, mut floor) = (0.0, 0.1 * data.radius() * wanted / rows as f64);
    let (mut totals, mut visited) = (Tally::new(clusters, features), rows);
    // Each chunk has sums of its own, which a few wide rows would not repay.
    let size = data.chunk_rows().max(LEAST_CHUNK.min(rows / 16));
    let mut steps = Vec::<Step>::new();
    let converged = loop {
        let centres = steps.last().map_or(&start, |step| &step.means);
        let pass = Pass {
            data,
            panel: Panel::new(centres.chunks(features), features),
            first: steps.is_empty(),
            drift,
            floor,
        };
        let chunks = labels.chunks_mut(size).zip(deadlines.chunks_mut(size));
        let work = visited * (features + 8) * clusters.next_multiple_of(LANES) + 8 * rows;
        exec.check()?;
        let part = exec.reduce(chunks.enumerate(), work, Part::join, |(index, chunk)| {
            Ok(vectorized!(simd => pass.assign(simd, index * size, chunk)))
        })?;
        let (mut moves, mut near) = (part.moves, part.near);
        totals.merge(&part.tally);
        visited = part.visited;
        let mut refills = Vec::new();
        if totals.members.iter().any(|members| members.size == 0) {
            let distances = own_distances(data, centres, &labels, exec, |all| all)?.concat();
            let mut members = totals.members.clone();
            refills = refill(&mut labels, &mut members, &distances, |_, _| ());
            for moved in &refills {
                vectorized!(simd => totals.shift(simd, data, *moved));
                deadlines[moved.row as usize] = 0.0;
                match moves.iter_mut().find(|other| other.row == moved.row) {
                    Some(earlier) => earlier.to = moved.to,
                    None if pass.first => (),
                    None => moves.push(*moved),
                }
            }
            near.floor = 0.0;
        }
        floor *= (wanted / (near.rows.len() + 1) as f64).clamp(0.1, 4.0);
        floor = floor.min(data.radius());
        let means = totals.means();
        let pairs = centres.chunks(features).zip(means.chunks(features));
        drift += slack_used(pairs);
        exec.claim(32 * (near.rows.len() + moves.len()) + 8 * means.len())?;
        let repeated = steps.last().map(|step| &step.members) == Some(&totals.members);
        steps.push(Step {
            members: totals.members.clone(),
            means,
            moves,
            refills,
            near,
        });
        if repeated || steps.len() > max_iter {
            break repeated;
        }
    };
    let mut run = Run {
        start,
        steps,
        labels,
        converged,
        inertia: 0.0,
    };
    let total = |distances: Vec<f64>| distances.iter().sum::<f64>();
    let sums = own_distances(data, run.centres(run.last()), &run.labels, exec, total)?;
    run.inertia = sums.iter().sum();
    Ok(run)
}

/// Gives each empty cluster the row that is farthest from its centre, among those whose cluster
/// can spare one. `beaten` is told each chosen row with each row that it was chosen over.
pub fn refill(
    labels: &mut [u32],
    members: &mut [Members],
    distances: &[f64],
    mut beaten: impl FnMut(usize, usize),
) -> Vec<Move> {
    let mut refills = Vec::new();
    while let Some(empty) = members.iter().position(|members| members.size == 0) {
        let spare = (0..labels.len()).filter(|row| members[labels[*row] as usize].size > 1);
        let farthest = spare.clone().rev();
        let farthest = farthest.max_by(|a, b| distances[*a].total_cmp(&distances[*b]));
        let row = farthest.expect("there are at least as many rows as clusters");
        spare.for_each(|other| beaten(row, other));
        let moved = Move {
            row: row as u32,
            from: std::mem::replace(&mut labels[row], empty as u32),
            to: empty as u32,
        };
        moved.apply(members);
        refills.push(moved);
    }
    refills
}

/// The most slack that a row loses when each centre moves from the first of a pair to the second:
/// the two longest moves.
pub fn slack_used<'a>(pairs: impl Iterator<Item = (&'a [f64], &'a [f64])>) -> f64 {
    let shift = |(old, new)| vectorized!(simd => kernels::squared_distance(simd, old, new));
    kernels::two_largest(pairs.map(shift))
        .map(f64::sqrt)
        .iter()
        .sum()
}

/// What `summarise` makes of each chunk's squared distances from rows to their own centres.
fn own_distances<T: Send>(
    data: &Data,
    centres: &[f64],
    labels: &[u32],
    exec: &Exec,
    summarise: impl Fn(Vec<f64>) -> T + Sync,
) -> Result<Vec<T>> {
    let features = data.features();
    exec.map(data.chunks(), 4 * data.values().len(), |chunk| {
        let mut distances = vec![0.0; chunk.len()];
        vectorized!(simd => for (distance, row) in distances.iter_mut().zip(chunk) {
            let centre = &centres[labels[row] as usize * features..][..features];
            *distance = kernels::squared_distance(simd, data.row(row), centre);
        });
        Ok(summarise(distances))
    })
}

/// The members and the sum of the rows of each cluster, or changes to them.
struct Tally {
    members: Vec<Members>,
    sums: Vec<f64>,
}

impl Tally {
    fn new(clusters: usize, features: usize) -> Self {
        Self {
            members: vec![Members::default(); clusters],
            sums: vec![0.0; clusters * features],
        }
    }

    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, data: &Data, row: u32, cluster: u32, sign: i64) {
        self.members[cluster as usize].add(Members::of(row), sign);
        let sum = &mut self.sums[cluster as usize * data.features()..][..data.features()];
        kernels::add_scaled(simd, sum, data.row(row as usize), sign as f64);
    }

    #[inline(always)]
    fn shift<S: Simd>(&mut self, simd: S, data: &Data, moved: Move) {
        self.add(simd, data, moved.row, moved.to, 1);
        self.add(simd, data, moved.row, moved.from, -1);
    }

    fn merge(&mut self, other: &Self) {
        let members = self.members.iter_mut().zip(&other.members);
        members.for_each(|(members, other)| members.add(*other, 1));
        let sums = self.sums.iter_mut().zip(&other.sums);
        sums.for_each(|(sum, other)| *sum += other);
    }

    fn means(&self) -> Vec<f64> {
        let mut means = self.sums.clone();
        let features = means.len() / self.members.len();
        for (mean, members) in means.chunks_mut(features).zip(&self.members) {
            mean.iter_mut().for_each(|sum| *sum /= members.size as f64);
        }
        means
    }
}

/// One assignment step.
struct Pass<'a> {
    data: &'a Data,
    panel: Panel,
    first: bool,
    drift: f64,
    /// Rows with less slack than this are recorded, so they are visited that much early.
    floor: f64,
}

/// The labels and deadlines of some rows.
type Chunk<'a> = (&'a mut [u32], &'a mut [f64]);

/// What a step did to one chunk of rows.
struct Part {
    tally: Tally,
    moves: Vec<Move>,
    near: NearRows,
    visited: usize,
}

impl Part {
    fn join(mut self, later: Self) -> Self {
        self.tally.merge(&later.tally);
        self.moves.extend(later.moves);
        (self.near, self.visited) = (self.near.join(later.near), self.visited + later.visited);
        self
    }
}

impl Pass<'_> {
    #[inline(always)]
    fn assign<S: Simd>(&self, simd: S, start: usize, (labels, deadlines): Chunk) -> Part {
        let mut due = Vec::new();
        let rows = if self.first {
            Rows::Span(start..start + labels.len())
        } else {
            let limit = (self.drift + self.floor) * (1.0 + 1e-11) + f64::MIN_POSITIVE;
            due.reserve(labels.len());
            kernels::select_below(simd, deadlines, limit, start, &mut due);
            Rows::Listed(&due)
        };
        let mut part = Part {
            tally: Tally::new(self.panel.count(), self.data.features()),
            moves: Vec::new(),
            near: NearRows::new(self.floor, rows.len().min(NEAR_ROOM)),
            visited: rows.len(),
        };
        rows.assign(
            simd,
            self.data,
            &self.panel,
            #[inline(always)]
            |row, to, slack| {
                deadlines[row as usize - start] = self.drift + slack;
                let from = std::mem::replace(&mut labels[row as usize - start], to);
                if self.first {
                    part.tally.add(simd, self.data, row, to, 1);
                } else if from != to {
                    part.moves.push(Move { row, from, to });
                    part.tally.shift(simd, self.data, Move { row, from, to });
                }
                part.near.note(row, to, slack);
            },
        );
        part
    }
}
