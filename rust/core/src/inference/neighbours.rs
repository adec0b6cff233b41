//! Which clusters are neighbours, and how wide the gap between them is.

use ndarray::{Array1, ArrayView1, ArrayView2};

use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::kernels::{self, LANES};
use crate::{Result, vectorized};

/// Two neighbours, by their places in a list of means.
pub struct Edge {
    /// The one that an earlier edge has reached, or else the first.
    pub parent: usize,
    /// The other.
    pub child: usize,
    /// The squared distance between them.
    pub squared: f64,
}

/// The minimum spanning tree of some means, in the order in which Prim's algorithm finds it.
pub fn spanning_tree(means: ArrayView2<f64>, exec: &Exec) -> Result<Vec<Edge>> {
    let mean = |index| means.row(index).to_slice().expect("rows are contiguous");
    let edge = |child| Edge {
        parent: 0,
        child,
        squared: f64::INFINITY,
    };
    let mut open: Vec<_> = (1..means.nrows()).map(edge).collect();
    let (mut edges, mut last) = (Vec::new(), 0);
    while !open.is_empty() {
        exec.check()?;
        vectorized!(simd => for edge in &mut open {
            let squared = kernels::squared_distance(simd, mean(last), mean(edge.child));
            if squared < edge.squared {
                (edge.squared, edge.parent) = (squared, last);
            }
        });
        let nearest = (0..open.len()).min_by(|a, b| open[*a].squared.total_cmp(&open[*b].squared));
        let edge = open.swap_remove(nearest.expect("some are open"));
        last = edge.child;
        edges.push(edge);
    }
    Ok(edges)
}

/// Some rows, and their mean.
pub type Group<'a> = (&'a [usize], ArrayView1<'a, f64>);

/// The squared distance between two groups, in units of the variance within them along it. That is
/// 7 for the halves of a Gaussian, and 12 for those of a flat population.
pub fn squared_separation(data: &Data, a: Group, b: Group, exec: &Exec) -> Result<f64> {
    let gap: Array1<f64> = &a.1 - &b.1;
    let within =
        squares_along(data, a, gap.view(), exec)? + squares_along(data, b, gap.view(), exec)?;
    Ok(gap.dot(&gap).powi(2) * (a.0.len() + b.0.len()) as f64 / within)
}

/// The weight of the squared gap between two groups in their joint scatter.
pub fn harmonic(a: usize, b: usize) -> f64 {
    a as f64 * b as f64 / (a + b) as f64
}

/// The sum of squares of a group's inner products with a vector, about their mean.
pub fn squares_along(
    data: &Data,
    (rows, mean): Group,
    vector: ArrayView1<f64>,
    exec: &Exec,
) -> Result<f64> {
    let (centre, work) = (mean.dot(&vector), 4 * rows.len() * vector.len());
    let vector = vector.to_slice().expect("rows are contiguous");
    let sums = exec.map(rows.chunks(data.chunk_rows()), work, |rows| {
        let mut sum = 0.0;
        vectorized!(simd => for (index, row) in rows.iter().enumerate() {
            data.prefetch(rows.get(index + LANES).into_iter().copied());
            sum += (kernels::dot(simd, data.row(*row), vector) - centre).powi(2);
        });
        Ok(sum)
    })?;
    Ok(sums.iter().sum())
}
