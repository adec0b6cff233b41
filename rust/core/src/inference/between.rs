//! How much of the scatter between clusters belongs in their covariance.
//!
//! Cutting one population in two moves part of its scatter between the halves, so that part must
//! count. But a real gap says nothing of how features vary together, and would bend the line towards
//! itself. So clusters are first drawn together until no gap is wider than a cut could make it.

use ndarray::{Array1, Array2};

use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::kernels;
use crate::inference::census::Census;
use crate::{Result, vectorized};

/// The most scatter between two neighbours, as a multiple of that within them. The halves of a flat
/// population reach it.
const MOST_BETWEEN: f64 = 3.0;

/// The scatter between some clusters.
pub struct Between {
    /// Vectors whose outer products sum to it.
    pub gaps: Array2<f64>,
    /// Where each cluster's mean was put, relative to the first's.
    pub places: Array2<f64>,
}

impl Between {
    /// With `draw_together`, the edges of the means' minimum spanning tree are shortened.
    pub fn of(
        data: &Data,
        census: &Census,
        clusters: &[usize],
        draw_together: bool,
        exec: &Exec,
    ) -> Result<Self> {
        let shape = (clusters.len(), data.features());
        let means = Array2::from_shape_fn(shape, |(i, j)| {
            census.moments.within(&clusters[i..=i], j).mean
        });
        let mut places = &means - &means.row(0);
        if draw_together {
            for (parent, child) in spanning_tree(&means, exec)? {
                let edge = &means.row(child) - &means.row(parent);
                let members = [parent, child].map(|i| &census.members[clusters[i]][..]);
                let mut within = 0.0;
                for (rows, i) in members.into_iter().zip([parent, child]) {
                    within += squares_along(data, rows, &edge, means.row(i).dot(&edge), exec)?;
                }
                let between =
                    harmonic(members[0].len(), members[1].len()) * edge.dot(&edge).powi(2);
                let share = if within > 0.0 {
                    (MOST_BETWEEN * within / between).min(1.0)
                } else {
                    1.0
                };
                let place = &places.row(parent) + &(edge * share.sqrt());
                places.row_mut(child).assign(&place);
            }
        }
        let mut gaps = Array2::zeros((shape.0 - 1, shape.1));
        let (mut mean, mut joined) = (Array1::zeros(shape.1), census.members[clusters[0]].len());
        for (index, mut gap) in (1..).zip(gaps.rows_mut()) {
            let size = census.members[clusters[index]].len();
            gap.assign(&(&places.row(index) - &mean));
            mean.scaled_add(size as f64 / (joined + size) as f64, &gap);
            gap *= harmonic(joined, size).sqrt();
            joined += size;
        }
        Ok(Self { gaps, places })
    }
}

fn harmonic(a: usize, b: usize) -> f64 {
    a as f64 * b as f64 / (a + b) as f64
}

/// The sum of squares of some rows' inner products with a vector, about `centre`.
fn squares_along(
    data: &Data,
    rows: &[usize],
    vector: &Array1<f64>,
    centre: f64,
    exec: &Exec,
) -> Result<f64> {
    let vector = vector.as_slice().expect("a new array");
    let sums = exec.map(
        rows.chunks(data.chunk_rows()),
        4 * rows.len() * vector.len(),
        |rows| {
            let mut sum = 0.0;
            vectorized!(simd => for row in rows {
                sum += (kernels::dot(simd, data.row(*row), vector) - centre).powi(2);
            });
            Ok(sum)
        },
    )?;
    Ok(sums.iter().sum())
}

/// The edges by which Prim's algorithm reaches each point from the first.
fn spanning_tree(points: &Array2<f64>, exec: &Exec) -> Result<Vec<(usize, usize)>> {
    let point = |index| points.row(index).to_slice().expect("a new array");
    let mut open: Vec<_> = (1..points.nrows())
        .map(|child| (f64::INFINITY, 0, child))
        .collect();
    let (mut edges, mut last) = (Vec::new(), 0);
    while !open.is_empty() {
        exec.check()?;
        vectorized!(simd => for (least, parent, child) in &mut open {
            let distance = kernels::squared_distance(simd, point(last), point(*child));
            if distance < *least {
                (*least, *parent) = (distance, last);
            }
        });
        let nearest = (0..open.len()).min_by(|a, b| open[*a].0.total_cmp(&open[*b].0));
        let (_, parent, child) = open.swap_remove(nearest.expect("some are open"));
        edges.push((parent, child));
        last = child;
    }
    Ok(edges)
}
